"""Read one city's daily data, and convert it to the series that `ghmm` and `forest` model."""

from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.index import compute_overall_aqi, compute_sub_indices
from airq_core.aqi.monitoring import mark_missing_optional_as_unmonitored
from airq_core.clock import DAY
from airq_core.domain.variables import EMISSION_VARIABLES, POLLUTANTS, VARIABLES
from airq_core.history import History

SERIES_NAMES = (*VARIABLES, *(f"emitted_{name}" for name in EMISSION_VARIABLES))
LEVEL_WINDOW_DAYS = 30
# A forecast starts from the last observed day, unless more than this many days are missing after it.
MAX_TRAILING_MISSING_DAYS = 3


def read_daily_window(history: History, city: str, last_day: datetime, length: int) -> NDArray:
    """Read the `length` days of `city` up to and including `last_day`, with NaN for missing values.

    Returns:
        [day, column]: the concentrations of POLLUTANTS, followed by EMISSION_VARIABLES.
    """
    emissions = np.full((length, len(EMISSION_VARIABLES)), np.nan)
    if not history.emissions.empty:
        table = history.emissions[history.emissions["city"] == city]
        age_days = ((last_day - table["date"]) // DAY).to_numpy(int)
        in_window = (age_days >= 0) & (age_days < length)
        emissions[length - 1 - age_days[in_window]] = table[list(EMISSION_VARIABLES)].to_numpy(float)[in_window]
    concentrations = history.daily.get_window(last_day, length, [city])[:, 0]
    return np.hstack([concentrations, emissions])


def to_model_series(window: NDArray, edition: int) -> NDArray:
    """Convert a `read_daily_window` result to [day, SERIES_NAMES].

    The columns are the logs of the sub-indices and the AQI, all under `edition`, followed by the unchanged emissions.
    """
    sub_indices = compute_sub_indices(window[:, : len(POLLUTANTS)], "daily", edition)
    aqi = compute_overall_aqi(mark_missing_optional_as_unmonitored(sub_indices))
    log_indices = np.log(np.maximum(np.column_stack([sub_indices, aqi]), 1))
    return np.hstack([log_indices, window[:, len(POLLUTANTS) :]])


def compute_trailing_mean(values: NDArray) -> NDArray:
    """Compute the mean of `values` [day] over the LEVEL_WINDOW_DAYS that end at each day, ignoring NaNs."""
    is_observed = np.isfinite(values)
    kernel = np.ones(LEVEL_WINDOW_DAYS)
    sums = np.convolve(np.where(is_observed, values, 0), kernel)[: len(values)]
    counts = np.convolve(is_observed, kernel)[: len(values)]
    return sums / np.where(counts > 0, counts, np.nan)


def count_trailing_missing_days(values: NDArray) -> int | None:
    """Count the NaNs at the end of `values` [day]. Return None (stale) if they exceed MAX_TRAILING_MISSING_DAYS."""
    is_observed = np.isfinite(values[::-1][: MAX_TRAILING_MISSING_DAYS + 1])
    return int(is_observed.argmax()) if is_observed.any() else None
