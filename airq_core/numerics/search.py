"""Types and initialisation shared by the population-based optimisers in `pelican` and `whale`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Objective = Callable[[NDArray], float]


@dataclass(frozen=True)
class SearchProgress:
    """The best point so far and its cost: after initialisation, and after each round."""

    points: NDArray  # [round, dimension]
    costs: NDArray  # [round]


# (objective, lower, upper, population, rounds, rng)
SearchAlgorithm = Callable[[Objective, ArrayLike, ArrayLike, int, int, np.random.Generator], SearchProgress]


def sample_population(
    objective: Objective, lower: ArrayLike, upper: ArrayLike, count: int, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Draw `count` points uniformly between the bounds. Return them as [point, dimension], and their costs."""
    points = rng.uniform(np.asarray(lower), np.asarray(upper), (count, np.size(lower)))
    return points, np.array([objective(point) for point in points])
