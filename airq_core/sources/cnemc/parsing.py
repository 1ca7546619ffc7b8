"""Converting the rows of CNEMC's JSON responses into tables of observations."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import pandas as pd

from airq_core.clock import floor_day, floor_hour, from_unix, to_beijing
from airq_core.domain.places import (
    STATION_CODE_PATTERN,
    Place,
    find_matching_cities,
    infer_place,
    is_background_station,
    resolve_station,
)
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.errors import FeedError
from airq_core.history.neighbours import make_station_lookup
from airq_core.history.quality import compute_quality_flags
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema
from airq_core.tabular.validation.tables import validate_table

# In the order of POLLUTANTS. The rolling ozone fields are not read: their meaning differs from feed to feed.
POLLUTANT_FIELDS: dict[Resolution, tuple[str, ...]] = {
    "hourly": ("PM2_5", "PM10", "SO2", "NO2", "CO", "O3"),
    "daily": ("PM2_5_24h", "PM10_24h", "SO2_24h", "NO2_24h", "CO_24h", "O3_8h_24h"),
}
MIN_ROWS_FOR_UNIT_CHECK = 6  # in a shorter response, one faulty analyser would look like a change of unit
MIN_YEAR = 2013

JsonRows = list[dict[str, Any]]


class NoDataError(FeedError):
    """CNEMC responded, but has no data for the request."""


def parse_city_rows(rows: JsonRows, city: str, resolution: Resolution) -> pd.DataFrame:
    """Return the response `rows` for `city` as a table of observations, sorted by time. The last duplicate is kept.

    Raises:
        NoDataError: If they are for another city, or have no value.
        FeedError: If their format or units are invalid.
    """
    other_cities = {match.name for row in rows for match in find_matching_cities(parse_city_name(row))} - {city}
    if other_cities:
        raise NoDataError(f"CNEMC sent the values of {other_cities.pop()} when asked for {city}.")
    table = _parse_measurements(rows, resolution).assign(city=city, source="cnemc")
    table = table.drop_duplicates("observed_at", keep="last")
    _check_units(table)
    return _to_observation_table(table)


def parse_station_rows(rows: JsonRows) -> pd.DataFrame:
    """Return the response `rows` for all stations as a table with one row for each station that names its city.

    `city` is the station's city. The added columns are `station`, a Place or None, and `background`, which marks the
    background stations that a city's mean excludes.

    Raises:
        NoDataError: If they have no value.
        FeedError: If their format or units are invalid.
    """
    _check_fields_present(rows, "Area")
    table = _parse_measurements(rows, "hourly")
    cities = [parse_city_name(row) for row in rows]
    table = table.assign(city=cities, source="stations")
    table["station"] = pd.Series(list(map(_parse_station, rows, cities)), dtype=object)
    table["background"] = list(map(_is_background_row, rows, cities))
    _check_has_values(table)
    table = table[table["city"] != ""]
    _check_units(table)
    return table


def compute_city_means(stations: pd.DataFrame) -> pd.DataFrame:
    """Average the result of `parse_station_rows` by city and hour, without background stations and flagged values.

    Means are rounded to two decimals, and the added column `readings` counts the stations' values in each row. Raise
    NoDataError if no value remains.
    """
    keys = ["city", "resolution", "observed_at"]
    table = stations.loc[~stations["background"], [*keys, *POLLUTANTS]]
    values = table[list(POLLUTANTS)]
    get_neighbours = make_station_lookup(values.to_numpy(), table.groupby(keys).ngroup().to_numpy())
    # A mean would hide a station's fault. The response has no earlier hours, so each row is a series of one hour.
    is_flagged = compute_quality_flags(values.to_numpy()[None], "hourly", get_neighbours=get_neighbours)[0] > 0
    groups = table.assign(**values.mask(is_flagged)).groupby(keys)
    means = _to_observation_table(groups.mean().round(2).reset_index().assign(source="stations"))
    return means.assign(readings=groups.count().sum(axis=1).to_numpy())


def parse_time_point(value: Any) -> datetime:
    """Parse either format of CNEMC's `TimePoint` as Beijing time, whatever this server's time zone.

    >>> parse_time_point("/Date(1794232800000)/") == parse_time_point("2026-11-09T22:00:00")
    True
    """
    try:
        if match := re.fullmatch(r"/Date\((\d+)(?:[+-]\d{4})?\)/", value):
            return from_unix(int(match[1]) / 1000)
        return to_beijing(datetime.fromisoformat(value))
    except (TypeError, ValueError, OverflowError):
        raise FeedError(f"CNEMC sent the TimePoint {str(value)[:40]!r}, which is not a time.") from None


def parse_city_name(row: Mapping[str, Any]) -> str:
    """Return the short name of the city in the `Area` of `row`, or an empty string if it has none."""
    return infer_place(str(row.get("Area") or "")).name


def _parse_measurements(rows: JsonRows, resolution: Resolution) -> pd.DataFrame:
    """Return the pollutants, `observed_at` and `resolution` of `rows`. Raise FeedError for an invalid time."""
    fields = POLLUTANT_FIELDS[resolution]
    _check_fields_present(rows, "TimePoint", *fields)
    times = [parse_time_point(row.get("TimePoint")) for row in rows]
    floor_time = floor_hour if resolution == "hourly" else floor_day
    for time in times:
        if time != floor_time(time) or time.year < MIN_YEAR:
            raise FeedError(f"CNEMC stamped {resolution} values {time}. Its format may have changed.")
    values = [[_parse_positive_number(row.get(field)) for field in fields] for row in rows]
    return pd.DataFrame(values, columns=POLLUTANTS).assign(observed_at=times, resolution=resolution)


def _parse_station(row: Mapping[str, Any], city: str) -> Place | None:
    """Return the station of `city` that `row` describes, or None if it has neither a code nor a name."""
    code = str(row.get("StationCode") or "").strip()
    name = str(row.get("PositionName") or "").strip()
    if not (code or name):
        return None
    station = infer_place(code) if STATION_CODE_PATTERN.fullmatch(code) else resolve_station(city, name or code)
    latitude = _parse_positive_number(row.get("Latitude"))
    longitude = _parse_positive_number(row.get("Longitude"))
    if latitude <= 90 and longitude <= 180:
        station = replace(station, latitude=latitude, longitude=longitude)
    return replace(station, parent=city, label=name or station.label)


def _is_background_row(row: Mapping[str, Any], city: str) -> bool:
    """Return whether the code or the name in `row` is that of a background station of `city`."""
    return any(is_background_station(str(row.get(key)), city) for key in ("StationCode", "PositionName"))


def _parse_positive_number(value: Any) -> float:
    """Return `value` as a finite positive float, or else NaN. `NA`, `—`, `<3` and zero all mean missing."""
    try:
        number = float(str(value))
    except ValueError:
        return math.nan
    return number if 0 < number < math.inf else math.nan


def _to_observation_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return `table` in the observation layout, sorted by city and time. Raise NoDataError if it has no value."""
    _check_has_values(table)
    return conform_to_schema(table.sort_values(["city", "observed_at"], ignore_index=True), OBSERVATION_COLUMNS)


def _check_fields_present(rows: JsonRows, *fields: str) -> None:
    """Raise FeedError if one of `fields` is in none of `rows`, which means that it was renamed."""
    absent_fields = [field for field in fields if not any(field in row for row in rows)]
    if absent_fields:
        raise FeedError(f"CNEMC sent rows without the field {', '.join(absent_fields)}. Its format may have changed.")


def _check_has_values(table: pd.DataFrame) -> None:
    """Raise NoDataError if every concentration in `table` is missing."""
    if table[list(POLLUTANTS)].isna().to_numpy().all():
        raise NoDataError("CNEMC sent rows in which every concentration is missing.")


def _check_units(table: pd.DataFrame) -> None:
    """Raise FeedError if a whole pollutant of `table` seems to be in another unit. Single values are flagged later.

    A table with fewer than `MIN_ROWS_FOR_UNIT_CHECK` rows is not checked.
    """
    if len(table) < MIN_ROWS_FOR_UNIT_CHECK:
        return
    if problems := validate_table(table, units={}).problems:
        causes = "; ".join(f"{problem.variable} {problem.cause}" for problem in problems)
        raise FeedError(f"CNEMC sent values that look like another unit: {causes}. Its format may have changed.")
