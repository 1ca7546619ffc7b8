"""What a bulletin adds on a day led by ozone: the 8-hour concentration's range, and the hours of the peak."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.aqi.daily_values import compute_mean_with_min_count
from airq_core.aqi.index import BREAKPOINTS, INDEX_BREAKPOINTS
from airq_core.clock import floor_day
from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import POLLUTANTS
from airq_core.forecasting.issuing import load_hourly_forecasts
from airq_core.store.history import load_history
from airq_core.store.issues import Issue

OZONE_INDEX = POLLUTANTS.index("o3")
PEAK_HOUR_COUNT = 4
DAYTIME_HOURS = range(10, 20)  # the clock hours at whose start an hour of the peak may begin
PROFILE_DAYS = 7
MIN_PROFILE_DAYS = 3

HourRange = tuple[int, int]  # the clock hours at which a period starts and ends


def compute_ozone_range(low_aqi: int, high_aqi: int) -> tuple[int, int]:
    """Return the daily maximum 8-hour ozone, in µg/m³, whose sub-indices are `low_aqi` and `high_aqi`.

    >>> compute_ozone_range(100, 140)
    (160, 204)
    """
    breakpoints = BREAKPOINTS[2026, "daily"]["o3"]  # the editions agree up to its end
    low, high = np.interp([low_aqi, high_aqi], INDEX_BREAKPOINTS[: len(breakpoints)], breakpoints)
    return round(low), round(high)


def find_peak_hours(daytime_ozone: NDArray) -> HourRange | None:
    """Return the `PEAK_HOUR_COUNT` consecutive hours with the highest mean, or None for missing or flat values.

    `daytime_ozone` has one value for each of `DAYTIME_HOURS`.

    >>> find_peak_hours(np.array([90, 120, 150, 180, 200, 210, 190, 170, 130, 100]))
    (13, 17)
    >>> find_peak_hours(np.full(10, 150)), find_peak_hours(np.append(np.arange(9), np.nan))
    (None, None)
    """
    if not np.ptp(daytime_ozone) > 0:  # persistence is flat
        return None
    start = DAYTIME_HOURS[np.convolve(daytime_ozone, np.ones(PEAK_HOUR_COUNT), "valid").argmax()]
    return start, start + PEAK_HOUR_COUNT


def load_ozone_peak_hours(connection: Connection, issues: Iterable[Issue]) -> dict[str, dict[datetime, HourRange]]:
    """Return the hours of the ozone peak by city and forecast day, from the data available to each daily issue.

    They come from the hourly forecast where it covers the daytime, and otherwise from the mean of the last
    `PROFILE_DAYS` observed days. A day with neither is omitted.
    """
    issues_by_run = defaultdict(list)
    for issue in issues:
        issues_by_run[issue.origin, issue.issued_at].append(issue)
    peak_hours: dict[str, dict[datetime, HourRange]] = defaultdict(dict)
    for (origin, issued_at), run_issues in issues_by_run.items():
        cities = [issue.city for issue in run_issues]
        hourly_forecasts = load_hourly_forecasts(connection, cities, origin, issued_at)
        profiles = _load_daytime_profiles(connection, cities, origin)
        for issue, profile in zip(run_issues, profiles, strict=True):
            usual_hours = find_peak_hours(profile)
            for day in map(issue.get_valid_time, issue.leads):
                hours = _find_forecast_peak_hours(hourly_forecasts.get(issue.city), day) or usual_hours
                if hours:
                    peak_hours[issue.city][day] = hours
    return dict(peak_hours)


def _load_daytime_profiles(connection: Connection, cities: list[str], origin: datetime) -> NDArray:
    """Return the [city, hour] mean ozone of each of `DAYTIME_HOURS` over the `PROFILE_DAYS` before `origin`'s date."""
    history = load_history(connection, origin, PROFILE_DAYS + 1, cities, include_covariates=False)
    ozone = history.hourly.get_window(floor_day(origin), 24 * PROFILE_DAYS, cities)[..., OZONE_INDEX]
    daytime_ozone = ozone.reshape(PROFILE_DAYS, 24, -1)[:, DAYTIME_HOURS]
    return compute_mean_with_min_count(daytime_ozone, axis=0, min_count=MIN_PROFILE_DAYS).T


def _find_forecast_peak_hours(hourly_forecast: Forecast | None, day: datetime) -> HourRange | None:
    """Return the peak hours of `day` in `hourly_forecast`, or None unless it covers all `DAYTIME_HOURS`."""
    if hourly_forecast is None:
        return None
    hour_ends = np.datetime64(day, "h") + np.array(DAYTIME_HOURS) + 1
    is_daytime = np.isin(hourly_forecast.valid_at[0], hour_ends.astype("M8[s]"))
    if is_daytime.sum() < len(DAYTIME_HOURS):
        return None
    return find_peak_hours(hourly_forecast.value[0, 0, is_daytime, OZONE_INDEX])
