"""The weighted form, w × Prophet + (1 − w) × LSTM (equation 7), and the search for w."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.numerics.particle_swarm import minimize_with_particle_swarm

WEIGHT_GRID = np.linspace(0, 1, 11)


def fuse_forecasts(weight: ArrayLike, prophet: NDArray, lstm: NDArray) -> NDArray:
    """Return `weight` × `prophet` + (1 − `weight`) × `lstm`."""
    return lstm + np.asarray(weight) * (prophet - lstm)


def find_fusion_weight(prophet: NDArray, lstm: NDArray, observed: NDArray, search: str, seed: int) -> float:
    """Find Prophet's weight, from 0 to 1, that minimises the MAE of the fused forecast. The arrays are [day].

    `search` is "grid" or "pso" (particle swarm). Days with a missing value are ignored; if none is left, it returns 0.
    """
    is_complete = np.isfinite(prophet + lstm + observed)
    if not is_complete.any():
        return 0.0
    prophet = prophet[is_complete]
    lstm = lstm[is_complete]
    observed = observed[is_complete]

    def compute_errors(weights: NDArray) -> NDArray:
        """Compute the MAE of each candidate in `weights` [candidate, 1]."""
        return np.abs(fuse_forecasts(weights, prophet, lstm) - observed).mean(axis=1)

    if search == "grid":
        return float(WEIGHT_GRID[compute_errors(WEIGHT_GRID[:, None]).argmin()])
    return float(minimize_with_particle_swarm(compute_errors, 0, 1, np.random.default_rng(seed))[0])
