"""The Pelican Optimization Algorithm (Trojovský and Dehghani, Sensors 22(3):855, 2022)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.numerics.search import Objective, SearchProgress, sample_population

INITIAL_RADIUS = 0.2  # of the exploitation step, as a fraction of the position


def minimize_with_pelicans(
    objective: Objective, lower: ArrayLike, upper: ArrayLike, population: int, rounds: int, rng: np.random.Generator
) -> SearchProgress:
    """Minimise `objective` between `lower` and `upper`, in `population + rounds * (2 * population + 1)` evaluations.

    Returns the best point and its cost after initialisation and after each round.
    """
    points, costs = sample_population(objective, lower, upper, population, rng)

    def try_move(index: int, step: NDArray) -> None:
        """Move point `index` by `step`, within the bounds, unless that raises its cost."""
        candidate = np.clip(points[index] + step, lower, upper)
        cost = objective(candidate)
        if cost <= costs[index]:
            points[index] = candidate
            costs[index] = cost

    best_points = [points[costs.argmin()].copy()]
    best_costs = [costs.min()]
    for round_number in range(1, rounds + 1):
        [prey], [prey_cost] = sample_population(objective, lower, upper, 1, rng)
        radius = INITIAL_RADIUS * (1 - round_number / rounds)
        for index, point in enumerate(points):  # `point` is a view, so the second move starts from the first
            direction = prey - rng.integers(1, 3) * point if prey_cost < costs[index] else point - prey
            try_move(index, rng.random(len(point)) * direction)
            try_move(index, radius * rng.uniform(-1, 1, len(point)) * point)
        best_points.append(points[costs.argmin()].copy())
        best_costs.append(costs.min())
    return SearchProgress(np.array(best_points), np.array(best_costs))
