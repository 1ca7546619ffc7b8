"""Compute daily concentrations from hourly ones, under the validity rules of GB 3095 and HJ 663."""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.index import get_steps_per_unit, to_reporting_steps
from airq_core.domain.variables import POLLUTANTS

MIN_HOURS_PER_DAY = 20

OZONE_INDEX = POLLUTANTS.index("o3")
OZONE_WINDOW_HOURS = 8
OZONE_WINDOWS_PER_DAY = 24 - OZONE_WINDOW_HOURS + 1
MIN_HOURS_PER_OZONE_WINDOW = 6
MIN_OZONE_WINDOWS_PER_DAY = 14
OZONE_DAILY_LIMIT = 160  # µg/m³


def compute_daily_values(hourly_values: NDArray) -> NDArray:
    """Convert [..., hour, pollutant] concentrations, stamped 01:00 to 24:00, to [..., pollutant] daily ones.

    A mean needs 20 hours, and is NaN with fewer. Ozone is the highest of the 17 eight-hour means that end from 08:00 to
    24:00. The results are rounded as published.
    """
    daily_values = compute_mean_with_min_count(hourly_values, axis=-2, min_count=MIN_HOURS_PER_DAY)
    daily_values[..., OZONE_INDEX] = _compute_max_8_hour_mean(hourly_values[..., OZONE_INDEX])
    rounded_columns = [
        to_reporting_steps(daily_values[..., index], pollutant) / get_steps_per_unit(pollutant)
        for index, pollutant in enumerate(POLLUTANTS)
    ]
    return np.stack(rounded_columns, axis=-1)


def _compute_max_8_hour_mean(ozone: NDArray) -> NDArray:
    """Return the [...] highest 8-hour mean of [..., hour] `ozone`. A window needs MIN_HOURS_PER_OZONE_WINDOW hours.

    With fewer than MIN_OZONE_WINDOWS_PER_DAY valid windows the result is NaN, unless it exceeds OZONE_DAILY_LIMIT.
    """
    windows = (ozone[..., start : start + OZONE_WINDOW_HOURS] for start in range(OZONE_WINDOWS_PER_DAY))
    means = np.stack(
        [compute_mean_with_min_count(window, axis=-1, min_count=MIN_HOURS_PER_OZONE_WINDOW) for window in windows],
        axis=-1,
    )
    max_mean = np.fmax.reduce(means, axis=-1)
    has_enough_windows = np.isfinite(means).sum(axis=-1) >= MIN_OZONE_WINDOWS_PER_DAY
    # The standard counts an exceedance however few windows are valid.
    exceeds_limit = np.rint(max_mean) > OZONE_DAILY_LIMIT
    return np.where(has_enough_windows | exceeds_limit, max_mean, np.nan)


def compute_mean_with_min_count(values: NDArray, axis: int, min_count: int) -> NDArray:
    """Return the mean along `axis` without NaNs, or NaN where fewer than `min_count` values are finite."""
    count = np.isfinite(values).sum(axis=axis)
    mean = np.nansum(values, axis=axis, dtype=float) / np.maximum(count, 1)
    return np.where(count >= min_count, mean, np.nan)
