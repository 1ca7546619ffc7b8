"""The Whale Optimization Algorithm (Mirjalili and Lewis, Advances in Engineering Software 95, 2016)."""

import numpy as np
from numpy.typing import ArrayLike

from airq_core.numerics.search import Objective, SearchProgress, sample_population


def minimize_with_whales(
    objective: Objective, lower: ArrayLike, upper: ArrayLike, population: int, rounds: int, rng: np.random.Generator
) -> SearchProgress:
    """Minimise `objective` between `lower` and `upper`, in `population * (rounds + 1)` evaluations.

    Returns the best point and its cost after initialisation and after each round.
    """
    points, costs = sample_population(objective, lower, upper, population, rng)
    best_point = points[costs.argmin()].copy()
    best_cost = costs.min()
    best_points = [best_point]
    best_costs = [best_cost]
    for round_index in range(rounds):
        max_step = 2 * (1 - round_index / rounds)
        for index, point in enumerate(points):
            if rng.random() < 0.5:  # encircle the best point or, for a long step, explore around a random one
                step = max_step * rng.uniform(-1, 1)
                leader = best_point if abs(step) < 1 else points[rng.integers(population)]
                moved = leader - step * np.abs(rng.uniform(0, 2) * leader - point)
            else:  # the bubble-net spiral
                turn = rng.uniform(-1, 1)
                moved = best_point + np.abs(best_point - point) * np.exp(turn) * np.cos(2 * np.pi * turn)
            points[index] = np.clip(moved, lower, upper)
            cost = objective(points[index])
            if cost < best_cost:
                best_point = points[index].copy()
                best_cost = cost
        best_points.append(best_point)
        best_costs.append(best_cost)
    return SearchProgress(np.array(best_points), np.array(best_costs))
