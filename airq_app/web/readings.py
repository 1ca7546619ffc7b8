"""Load each city's latest observed hour or day, with its AQI."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_app.web.context import AppContext
from airq_core.aqi.index import (
    compute_overall_aqi,
    compute_primary_mask,
    compute_sub_indices,
    get_edition_for_timestamp,
)
from airq_core.aqi.monitoring import IS_OPTIONAL, MonitoringGaps, replace_unmonitored_with_nan
from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.freshness import STOPPED_AFTER
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import Resolution
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.history import load_history
from airq_core.store.newest_hours import load_newest_hours

MAX_DAY_AGE = 2 * DAY


class LatestReading(NamedTuple):
    """A city's latest observed hour or day."""

    city: str
    observed_at: datetime
    age: timedelta  # since the end of the hour or day
    is_stale: bool  # older than the setting `alerts.lost_after_hours`, or for a day than MAX_DAY_AGE
    aqi: int | None
    primary: str  # pollutant names, such as "pm25 pm10"
    missing: str  # the pollutants without a sub-index, in the same format
    values: list[float]  # concentrations, in the order of POLLUTANTS
    resolution: Resolution


def load_latest_readings(
    connection: Connection, context: AppContext, city: str | None = None, as_of: datetime | None = None
) -> dict[str, LatestReading]:
    """Load, by name, the latest hour of `city`, or of every city if it is None, up to `as_of` or the current time."""
    as_of = as_of or context.clock()
    stale_before = floor_hour(as_of) - context.settings.alerts.lost_after_hours * HOUR
    cities, times, values = load_newest_hours(connection, as_of, city)
    return _build_readings(
        cities, times, _mark_unmonitored(connection, cities, times, values), "hourly", as_of, stale_before
    )


def load_daily_substitutes(
    connection: Connection, cities: Collection[str], hourly_readings: dict[str, LatestReading], as_of: datetime
) -> dict[str, LatestReading]:
    """Load the latest observed day of those `cities` whose `hourly_readings` are absent, or stopped long before it."""
    candidates = [city for city in cities if city not in hourly_readings or hourly_readings[city].is_stale]
    cities_by_day_end = defaultdict(list)
    for city, timestamps in load_newest_timestamps(connection, candidates, as_of).items():
        day_end = max((time for (resolution, _), time in timestamps.items() if resolution == "daily"), default=None)
        hourly = hourly_readings.get(city)
        if day_end and (hourly is None or day_end - DAY - hourly.observed_at > STOPPED_AFTER):
            cities_by_day_end[day_end].append(city)
    readings: dict[str, LatestReading] = {}
    for day_end, names in cities_by_day_end.items():
        history = load_history(connection, day_end, 1, names, include_covariates=False)
        values = history.daily.get_marked_window(day_end - DAY, 1, names)[0]
        times = np.full(len(names), np.datetime64(day_end - DAY, "s"))
        readings |= _build_readings(names, times, values, "daily", as_of, as_of - MAX_DAY_AGE - DAY)
    return readings


def _build_readings(
    cities: list[str],
    times: NDArray,
    marked_values: NDArray,
    resolution: Resolution,
    as_of: datetime,
    stale_before: datetime,
) -> dict[str, LatestReading]:
    """Build the readings of `cities` from their [city] timestamps and [city, pollutant] `marked_values`."""
    sub_indices = compute_sub_indices(marked_values, resolution, get_edition_for_timestamp(times, resolution))
    values = replace_unmonitored_with_nan(marked_values)
    time_to_end = DAY if resolution == "daily" else timedelta()
    aqi_values = compute_overall_aqi(sub_indices).tolist()
    primary_names = format_pollutant_names(compute_primary_mask(sub_indices))
    missing_names = format_pollutant_names(np.isnan(sub_indices))
    rows = zip(cities, times.tolist(), aqi_values, primary_names, missing_names, values.tolist(), strict=True)
    return {
        name: LatestReading(
            city=name,
            observed_at=observed_at,
            age=as_of - observed_at - time_to_end,
            is_stale=observed_at < stale_before,
            aqi=None if isnan(aqi) else int(aqi),
            primary=primary,
            missing=missing,
            values=concentrations,
            resolution=resolution,
        )
        for name, observed_at, aqi, primary, missing, concentrations in rows
    }


def _mark_unmonitored(connection: Connection, cities: list[str], times: NDArray, values: NDArray) -> NDArray:
    """Return a copy of `values` [city, pollutant] with `MonitoringGaps.mark_unmonitored` applied to each row.

    `times` [city] holds each row's hour. Only rows that lack an optional pollutant can change.
    """
    marked_values = values.copy()
    is_incomplete = np.isnan(values[:, IS_OPTIONAL]).any(axis=1)
    for time in np.unique(times[is_incomplete]):
        row_indices = {cities[index]: index for index in np.flatnonzero(is_incomplete & (times == time)).tolist()}
        for city, timestamps in load_newest_timestamps(connection, row_indices, time.item()).items():
            index = row_indices[city]
            gaps = MonitoringGaps.from_observations([], timestamps)
            marked_values[[index]] = gaps.mark_unmonitored([time], values[[index]], "hourly")
    return marked_values
