"""Particle swarm optimisation, with inertia and acceleration coefficients that change over the run.

Inertia falls linearly (Shi and Eberhart, 1998), and acceleration shifts from the cognitive to the social term
(Ratnaweera, Halgamuge and Watson, 2004), so the swarm explores first and converges later. It can converge on a bound
when the minimum lies just inside it: by under 1% of the range in one dimension, and by more in several.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

PARTICLE_COUNT = 20
# Each pair holds the value in the first round and in the last.
INERTIA = (0.9, 0.4)
COGNITIVE_COEFFICIENT = (2.5, 0.5)
SOCIAL_COEFFICIENT = (0.5, 2.5)
MAX_SPEED_FRACTION = 0.2  # of the range between the bounds, per round


def minimize_with_particle_swarm(
    objective: Callable[[NDArray], NDArray],
    lower: ArrayLike,
    upper: ArrayLike,
    rng: np.random.Generator,
    *,
    rounds: int = 40,
) -> NDArray:
    """Minimise `objective` between the bounds `lower` and `upper`, and return the best point found, as [dimension].

    `objective` evaluates the whole swarm: it maps positions [particle, dimension] to costs [particle].
    """
    lower = np.atleast_1d(lower)
    upper = np.atleast_1d(upper)
    max_speed = MAX_SPEED_FRACTION * (upper - lower)
    positions = rng.uniform(lower, upper, (PARTICLE_COUNT, len(lower)))
    velocities = rng.uniform(-max_speed, max_speed, positions.shape)
    best_positions = positions.copy()
    best_costs = np.array(objective(positions), float)
    first_coefficients, last_coefficients = np.transpose([INERTIA, COGNITIVE_COEFFICIENT, SOCIAL_COEFFICIENT])
    for inertia, cognitive, social in np.linspace(first_coefficients, last_coefficients, rounds):
        cognitive_noise, social_noise = rng.random((2, *positions.shape))
        global_best = best_positions[best_costs.argmin()]
        cognitive_term = cognitive * cognitive_noise * (best_positions - positions)
        social_term = social * social_noise * (global_best - positions)
        acceleration = cognitive_term + social_term
        velocities = np.clip(inertia * velocities + acceleration, -max_speed, max_speed)
        positions = np.clip(positions + velocities, lower, upper)
        costs = objective(positions)
        improved = costs < best_costs
        best_positions[improved] = positions[improved]
        best_costs[improved] = costs[improved]
    return best_positions[best_costs.argmin()]
