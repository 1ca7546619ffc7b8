"""Load the table that ranks a city's stations and counties by AQI."""

from collections.abc import Mapping
from datetime import datetime
from math import isnan
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from airq_app.web.context import AppContext
from airq_core.aqi.index import (
    compute_overall_aqi,
    compute_primary_mask,
    compute_sub_indices,
    get_edition_for_timestamp,
)
from airq_core.clock import DAY, HOUR, floor_day, floor_hour, get_last_complete_day
from airq_core.domain.places import Place, is_background_station
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.forecasting.issue_values import IssuedDay, extract_issued_days
from airq_core.history import Panel
from airq_core.store.history import load_history
from airq_core.store.issues import Issue, find_newest_issues
from airq_core.store.stations import find_newest_child_observation, list_child_places


class ObservedAqi(NamedTuple):
    observed_at: datetime
    aqi: int
    primary: str


class StationRow(NamedTuple):
    place: Place
    is_background: bool
    is_forecast: bool  # it is watched, or has a forecast for tomorrow
    hourly: ObservedAqi | None
    daily: ObservedAqi | None
    issue: Issue | None
    forecast: IssuedDay | None  # for tomorrow


class StationTable(NamedTuple):
    rows: list[StationRow]
    newest_hour: datetime | None  # over all rows
    is_stale: bool  # whether `newest_hour` is older than the setting `alerts.lost_after_hours`
    newest_day: datetime | None
    forecast_day: datetime


def load_station_table(connection: Connection, context: AppContext, city: str, time: datetime) -> StationTable | None:
    """Load the stations and counties of `city` as of `time`, by descending hourly and then daily AQI.

    A place without recent observations is omitted unless it is watched or forecast. Returns None if no row remains.
    """
    names = list_child_places(connection, city)
    if not names:
        return None
    watched = context.list_watched_cities()
    max_age_hours = context.settings.alerts.lost_after_hours
    tomorrow = floor_day(time) + DAY
    last_hour = find_newest_child_observation(connection, city, "hourly", time)
    last_day = find_newest_child_observation(connection, city, "daily", get_last_complete_day(time))
    last_day_end = last_day + DAY if last_day else None
    end = max(filter(None, [last_hour, last_day_end]), default=time)
    history = load_history(connection, end, 1, names, include_covariates=False)
    hourly: dict[str, ObservedAqi] = {}
    for age_hours in range(max_age_hours, -1, -1):  # oldest first, so that each place keeps its newest hour
        hourly |= _compute_observed_aqi(history.hourly, (last_hour or end) - age_hours * HOUR)
    daily = _compute_observed_aqi(history.daily, get_last_complete_day(end))
    issues = find_newest_issues(connection, "daily", time, names)

    rows = []
    for name in names:
        forecast = extract_issued_days(issues.get(name)).get(tomorrow)
        is_forecast = name in watched or forecast is not None
        if is_forecast or name in hourly or name in daily:
            row = StationRow(
                place=history.get_place(name),
                is_background=is_background_station(name, city),
                is_forecast=is_forecast,
                hourly=hourly.get(name),
                daily=daily.get(name),
                issue=issues.get(name),
                forecast=forecast,
            )
            rows.append(row)
    if not rows:
        return None
    rows.sort(key=lambda row: [observed.aqi if observed else -1 for observed in (row.hourly, row.daily)], reverse=True)
    newest_hour = _get_newest_time(hourly)
    is_stale = newest_hour is not None and newest_hour < floor_hour(time) - max_age_hours * HOUR
    return StationTable(rows, newest_hour, is_stale, _get_newest_time(daily), tomorrow)


def _get_newest_time(observations: Mapping[str, ObservedAqi]) -> datetime | None:
    return max((observed.observed_at for observed in observations.values()), default=None)


def _compute_observed_aqi(panel: Panel, time: datetime) -> dict[str, ObservedAqi]:
    """Compute the AQI and primary pollutants of each place in `panel` at `time`, omitting places without an AQI."""
    edition = get_edition_for_timestamp(np.datetime64(time), panel.resolution)
    sub_indices = compute_sub_indices(panel.get_marked_window(time, 1)[0], panel.resolution, edition)
    aqi_values = compute_overall_aqi(sub_indices).tolist()
    primary_names = format_pollutant_names(compute_primary_mask(sub_indices))
    return {
        name: ObservedAqi(time, int(aqi), primary)
        for name, aqi, primary in zip(panel.cities, aqi_values, primary_names, strict=True)
        if not isnan(aqi)
    }
