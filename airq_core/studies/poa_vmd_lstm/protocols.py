"""Three protocols for one-hour forecasts: without decomposition, with the paper's leaking VMD, and with causal VMD.

Each takes `series` [hour], which has no gaps, and returns a forecast for each hour of `series[training_hours:]`.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from airq_core.models.poa_vmd_lstm.inputs import DECOMPOSED_HOURS
from airq_core.numerics.filter_bank import build_filter_bank
from airq_core.numerics.vmd import decompose
from airq_core.studies.poa_vmd_lstm.learners import LOOKBACK_HOURS, Learner


def forecast_undecomposed(series: NDArray, training_hours: int, learner: Learner) -> NDArray:
    """Forecast each hour of `series[training_hours:]` from the `LOOKBACK_HOURS` before it, with one `learner`."""
    return _forecast_next_hours(sliding_window_view(series, LOOKBACK_HOURS), len(series) - training_hours, learner)


def forecast_with_leaking_modes(
    series: NDArray, training_hours: int, learner: Learner, modes: int, alpha: float
) -> NDArray:
    """Decompose all of `series` by VMD, forecast each mode over the test hours, and sum the forecasts.

    This is the paper's protocol. It leaks: the test hours are decomposed too, so each input depends on its target.
    """
    mode_values = decompose(series, modes, alpha).modes
    return np.sum([forecast_undecomposed(mode, training_hours, learner) for mode in mode_values], axis=0)


def forecast_with_causal_modes(
    series: NDArray, training_hours: int, learner: Learner, modes: int, alpha: float
) -> NDArray:
    """Forecast each VMD mode and the residual of `series` over the test hours without leakage, and sum the forecasts.

    The centre frequencies come from the training hours. Every input, in training too, is filtered from the window
    that ends at its own hour.
    """
    centres = decompose(series[:training_hours], modes, alpha).centres
    windows = sliding_window_view(series, DECOMPOSED_HOURS)
    test_hours = len(series) - training_hours
    forecasts = []
    for component_filter in build_filter_bank(centres, alpha, DECOMPOSED_HOURS):
        component_windows = windows @ component_filter[-LOOKBACK_HOURS:].T
        forecasts.append(_forecast_next_hours(component_windows, test_hours, learner))
    return np.sum(forecasts, axis=0)


def _forecast_next_hours(windows: NDArray, test_hours: int, learner: Learner) -> NDArray:
    """Fit `learner` to predict the last value of each row of `windows` from the previous row, on standardised data.

    Args:
        windows: [hour, lag]. Row t holds the newest values of a series as known at hour t.
        test_hours: The number of final rows that are held out.

    Returns:
        The forecasts [test hour] for the held-out rows, in the unit of `windows`.
    """
    mean = windows[:-test_hours].mean()
    scale = windows[:-test_hours].std() or 1
    standardized = (windows - mean) / scale
    inputs = standardized[:-1]
    targets = standardized[1:, -1]
    return mean + scale * learner(inputs[:-test_hours], targets[:-test_hours], inputs[-test_hours:])
