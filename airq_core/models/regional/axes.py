"""The step axis, the log scale and the time encodings that all of `regional` shares.

A step is one of the leads that the networks forecast: first `HOURLY_LEADS`, then `DAILY_LEADS`. "Logs" are the logs of
shifted concentrations, with `POLLUTANTS` on the last axis. Times are `datetime64` arrays.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.models.regional.config import CONFIG
from airq_core.numerics.log_scale import LogScale

POLLUTANT_COUNT = len(POLLUTANTS)
POLLUTANT_WEIGHTS = np.array(CONFIG.training.pollutant_weights, np.float32)

HOURLY_LEADS = np.array(CONFIG.axes.hourly_leads)
DAILY_LEADS = np.arange(CONFIG.axes.daily_lead_count)
STEP_COUNT = len(HOURLY_LEADS) + len(DAILY_LEADS)
HOURLY_STEPS = slice(0, len(HOURLY_LEADS))
DAILY_STEPS = slice(len(HOURLY_LEADS), STEP_COUNT)
TODAY_STEP = DAILY_STEPS.start
STEPS_BY_RESOLUTION: dict[Resolution, slice] = {"hourly": HOURLY_STEPS, "daily": DAILY_STEPS}

ALL_HOURLY_LEADS = np.arange(1, HOURLY_LEADS[-1] + 1)
# [lead, hourly step]: linear interpolation from `HOURLY_LEADS` to `ALL_HOURLY_LEADS`.
HOURLY_INTERPOLATION = np.array(
    [np.interp(ALL_HOURLY_LEADS, HOURLY_LEADS, unit_vector) for unit_vector in np.eye(len(HOURLY_LEADS))], np.float32
).T

LOG_SHIFTS = np.array(CONFIG.axes.log_shifts, np.float32)
_LOG_SCALE = LogScale(LOG_SHIFTS, np.float32)
to_logs = _LOG_SCALE.to_logs
from_logs = _LOG_SCALE.from_logs
TYPICAL_LOGS = to_logs(np.array(CONFIG.axes.typical_concentrations))

_OZONE_INDEX = POLLUTANTS.index("o3")
_HOURS_PER_YEAR = 24 * 365.2425
# [window, hour]: the weights of each 8-hour mean that lies within one day.
_EIGHT_HOUR_WINDOWS = np.array([np.roll(np.arange(24) < 8, first_hour) / 8 for first_hour in range(17)], np.float32)


def encode_phase(cycle_fraction: ArrayLike) -> NDArray:
    """Return the cosine and sine of `cycle_fraction`, where 1 is a full cycle, on a new last axis."""
    angles = 2 * np.pi * np.asarray(cycle_fraction, np.float32)
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def encode_season(times: NDArray) -> NDArray:
    """Return the cosine and sine of the time of year of `times`, on a new last axis."""
    return encode_phase(times.astype("M8[h]").astype(np.int64) / _HOURS_PER_YEAR % 1)


def get_hour_of_day(times: NDArray) -> NDArray:
    """Return the hour, from 0 to 23, of each of `times`."""
    return times.astype("M8[h]").astype(np.int64) % 24


def compute_lead_hours(origins: NDArray) -> NDArray:
    """Return the [origin, step] hours from each origin to each hourly step, and to the noon of each daily step."""
    hourly = np.tile(HOURLY_LEADS, (len(origins), 1))
    daily = 12 - get_hour_of_day(origins)[:, None] + 24 * DAILY_LEADS
    return np.hstack([hourly, daily])


def aggregate_daily_logs(hourly_logs: NDArray) -> NDArray:
    """Reduce complete days of [..., 24, pollutant] logs to unrounded [..., pollutant] daily logs.

    As in `compute_daily_values`, a daily value is the mean concentration, or for ozone the highest 8-hour mean.
    """
    hourly = from_logs(hourly_logs)
    daily = hourly.mean(axis=-2)
    daily[..., _OZONE_INDEX] = (hourly[..., _OZONE_INDEX] @ _EIGHT_HOUR_WINDOWS.T).max(axis=-1)
    return to_logs(daily)


def compute_finite_mean(values: NDArray, axis: int = 0) -> NDArray:
    """Return the mean of the finite `values` along `axis`: NaN, without a warning, where there are none."""
    is_finite = np.isfinite(values)
    count = is_finite.sum(axis=axis, dtype=np.float32)
    return np.where(is_finite, values, 0).sum(axis=axis) / np.where(count > 0, count, np.nan)
