"""Corrections to a network's spread, estimated from its errors on held-out days.

A network is overconfident outside its training days. Both sides of an interval get the same correction, because the
sign of a few weeks' errors says little about the following weeks. Throughout, `errors` is [row, step, pollutant]
observed minus forecast logs, NaN where missing, and `spread` is that of `LogForecast`.
"""

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.axes import compute_finite_mean
from airq_core.models.regional.config import CONFIG
from airq_core.numerics.interval_calibration import compute_calibration_factor, compute_required_factors
from airq_core.numerics.ridge import fit_ridge


def fit_spread_offsets(errors: NDArray, spread: NDArray) -> NDArray:
    """Return the [step, pollutant] offsets to add to `spread` so that the intervals cover 80% of `errors`.

    Each offset is the log of a width factor, which is clipped to the range from `min_factor` to `max_factor`.
    """
    config = CONFIG.calibration
    factors = compute_calibration_factor(_compute_spread_factors(errors, spread), axis=0, method="higher")
    return np.log(factors.clip(config.min_factor, config.max_factor), dtype=np.float32)


def fit_seasonal_spread(errors: NDArray, spread: NDArray, season_phase: NDArray) -> NDArray:
    """Regress the size of `errors`, relative to their intervals, on the [row, 2] `season_phase`. It peaks in winter.

    Returns:
        [2, step, pollutant] coefficients for `compute_seasonal_spread`.
    """
    config = CONFIG.calibration
    required = np.minimum(_compute_spread_factors(errors, spread), config.max_factor)
    relative_excess = np.nan_to_num(required / (compute_finite_mean(required) + 1e-6) - 1).reshape(len(required), -1)
    centred_phase = season_phase - season_phase.mean(axis=0)
    coefficients = fit_ridge(centred_phase, relative_excess, config.seasonal_penalty * len(season_phase))
    return coefficients.reshape(-1, *errors.shape[1:]).astype(np.float32)


def compute_seasonal_spread(season_phase: NDArray, coefficients: NDArray) -> NDArray:
    """Return the [row, 1, step, pollutant] term to add to the spread at each row's [row, 2] `season_phase`."""
    return np.tensordot(season_phase.astype(np.float32), coefficients, 1)[:, None]


def _compute_spread_factors(errors: NDArray, spread: NDArray) -> NDArray:
    """Apply `compute_required_factors` to intervals whose widths are given as `spread`."""
    return compute_required_factors(errors, np.exp(spread[:, 0]), np.exp(spread[:, 1]))
