"""The HMM forward algorithm as a Numba kernel. Import this module lazily, because Numba loads slowly."""

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(cache=True)
def run_forward_algorithm(density: NDArray, transitions: NDArray) -> NDArray:
    """Compute filtered state probabilities [day, state], starting from a uniform prior.

    hmmlearn offers only smoothed probabilities, which depend on later days.

    Args:
        density: [day, state] emission densities, up to a factor for each day.
        transitions: [state, next state] probabilities.
    """
    day_count, state_count = density.shape
    probabilities = np.empty((day_count, state_count))
    for day in range(day_count):
        total = 0.0
        for state in range(state_count):
            if day == 0:
                prior = 1.0
            else:
                prior = 0.0
                for previous_state in range(state_count):
                    prior += probabilities[day - 1, previous_state] * transitions[previous_state, state]
            probabilities[day, state] = prior * density[day, state]
            total += probabilities[day, state]
        for state in range(state_count):
            probabilities[day, state] /= total
    return probabilities
