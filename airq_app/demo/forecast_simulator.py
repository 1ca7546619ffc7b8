"""Simulate forecasts of an observed time series, with a chosen skill at each lead.

This is the one source of synthetic weather forecasts for the demonstration, the benchmarks and the models' tests.
"""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY

DAYS_PER_YEAR = 365.25
# The range of ages of the anomalies that serve as a run's error.
MIN_ERROR_LAG_DAYS = 14
MAX_ERROR_LAG_DAYS = 42


class ForecastSimulator:
    """Simulate forecasts whose anomalies have a given correlation r with the observed anomalies.

    A forecast is `climatology + r * anomaly + sqrt(1 - r²) * lagged_anomaly`. The lag is two to six weeks, drawn once
    for each run date, so that errors have the variance and autocorrelation of real weather. The series is treated as
    periodic: times outside it wrap around.
    """

    def __init__(self, observed: pd.DataFrame, correlations: pd.DataFrame, step: timedelta, seed: int = 0) -> None:
        """Split `observed` into climatology and anomalies.

        Args:
            observed: A column for each variable and a row every `step`, indexed by time, without gaps.
            correlations: r, with a column for each variable to simulate and a row for each whole day of lead. The
                last row applies to all longer leads.
            step: The interval between the rows of `observed`. It must divide a day.
            seed: It selects the lags. Simulators with one seed and period have spatially coherent errors.
        """
        self._start = observed.index[0]
        self._step = step
        self._steps_per_day = DAY // step
        self._correlations = correlations
        values = observed[correlations.columns].to_numpy()
        self._climatology = _fit_climatology(values, self._steps_per_day)
        self._anomalies = values - self._climatology
        day_count = len(values) // self._steps_per_day + 1
        self._error_lag_days = np.random.default_rng(seed).integers(
            MIN_ERROR_LAG_DAYS, MAX_ERROR_LAG_DAYS + 1, day_count
        )

    def simulate_values(self, valid_times: pd.DatetimeIndex, run_times: datetime | pd.DatetimeIndex) -> pd.DataFrame:
        """Return a forecast of every variable, indexed by `valid_times`.

        `run_times` is the start of the forecast run: one time for all rows, or one for each.
        """
        valid_rows = np.asarray((valid_times - self._start) // self._step)
        run_rows = np.asarray((run_times - self._start) // self._step)
        lead_days = (valid_rows - run_rows) // self._steps_per_day
        correlation = self._correlations.to_numpy()[lead_days.clip(0, len(self._correlations) - 1)]

        lag_days = self._error_lag_days.take(run_rows // self._steps_per_day, mode="wrap")
        lagged_rows = valid_rows - self._steps_per_day * lag_days
        row_count = len(self._anomalies)
        climatology = self._climatology[valid_rows % row_count]
        anomalies = self._anomalies[valid_rows % row_count]
        lagged_anomalies = self._anomalies[lagged_rows % row_count]

        values = climatology + correlation * anomalies + np.sqrt(1 - correlation**2) * lagged_anomalies
        return pd.DataFrame(values, valid_times, self._correlations.columns)


def _fit_climatology(values: NDArray, steps_per_day: int) -> NDArray:
    """Fit a mean and two annual harmonics to `values` [time, variable], separately for each time of day.

    Returns:
        The fitted values [time, variable].
    """
    row_count = len(values)
    phase = 2 * np.pi * np.arange(row_count) / (DAYS_PER_YEAR * steps_per_day)
    basis = np.column_stack([np.ones(row_count), np.sin(phase), np.cos(phase), np.sin(2 * phase), np.cos(2 * phase)])
    climatology = np.empty_like(values)
    for offset in range(steps_per_day):
        rows = slice(offset, None, steps_per_day)
        coefficients = np.linalg.lstsq(basis[rows], values[rows])[0]
        climatology[rows] = basis[rows] @ coefficients
    return climatology
