"""Export the weather-normalized series, and the split of a period's change."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime

import pandas as pd
from sqlalchemy import Connection

from airq_core.assessment.change import Period
from airq_core.assessment.loading import normalize_stored_city
from airq_core.assessment.normalization import CityNormalization
from airq_core.assessment.period_changes import PlaceChange, split_place_changes
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import InsufficientDataError

log = logging.getLogger(__name__)

NORMALIZED_HEADER = ["city", "observed_at", "variable", "observed", "normalized"]
# By column: the attribute of `ChangeSplit`.
_CHANGE_COLUMNS = {
    "days": "day_count",
    "baseline_days": "baseline_day_count",
    "observed": "observed_mean",
    "baseline_observed": "baseline_observed_mean",
    **{f"{name}_percent": name for name in ("total", "weather", "rest", "rest_low", "rest_high")},
}
_DATE_COLUMNS = ["start", "end", "baseline_start", "baseline_end"]
CHANGE_HEADER = ["city", "variable", "baseline", *_DATE_COLUMNS, *_CHANGE_COLUMNS, "includes_zero"]


def build_normalized_table(
    city: str, normalization: CityNormalization, first: datetime, last: datetime
) -> pd.DataFrame:
    """Return a row of `NORMALIZED_HEADER` for each day from `first` to `last` and each pollutant that has a value."""
    tables = [
        pd.DataFrame({"variable": pollutant, "observed": series.observed, "normalized": series.normalized.round(3)})
        for pollutant, series in normalization.series.items()
    ]
    if not tables:
        return pd.DataFrame(columns=NORMALIZED_HEADER)
    table = pd.concat(tables).dropna().sort_index(kind="stable")
    table = table[(table.index >= first) & (table.index <= last)]
    return table.assign(city=city, observed_at=table.index.strftime("%Y-%m-%d"))[NORMALIZED_HEADER]


def build_change_table(changes: Sequence[PlaceChange]) -> pd.DataFrame:
    """Return a row of `CHANGE_HEADER` for each of `changes` that has a split."""
    rows = []
    for change in changes:
        if split := change.split:
            dates = [f"{day:%Y-%m-%d}" for day in (*split.period, *split.baseline_period)]
            numbers = [getattr(split, attribute) for attribute in _CHANGE_COLUMNS.values()]
            rows.append([change.name, change.pollutant, change.baseline, *dates, *numbers, int(split.includes_zero)])
    return pd.DataFrame(rows, columns=CHANGE_HEADER).round(2)


def iter_normalized_tables(
    connection: Connection, cities: Sequence[str], now: datetime, first: datetime, last: datetime
) -> Iterator[pd.DataFrame]:
    """Yield each city's series from `first` to `last`, fitted on its whole record, and log what a city lacks.

    Raises:
        InsufficientDataError: If no city can be normalized.
    """
    has_series = False
    for city in cities:
        normalization = normalize_stored_city(connection, city, now)
        has_series |= bool(normalization.series)
        for problem in normalization.list_main_problems():
            log.warning("%s: %s", city, problem)
        yield build_normalized_table(city, normalization, first, last)
    if not has_series:
        raise InsufficientDataError("No city has enough observations and weather to be normalized.")


def iter_change_tables(
    connection: Connection, cities: Sequence[str], groups: Mapping[str, Sequence[str]], now: datetime, period: Period
) -> Iterator[pd.DataFrame]:
    """Yield the change in `period` for `cities` and for `groups` of them, by name, and log what a place lacks.

    Raises:
        InsufficientDataError: If no change can be split.
    """
    normalizations = {city: normalize_stored_city(connection, city, now) for city in cities}
    changes = [change for name in POLLUTANTS for change in split_place_changes(normalizations, groups, name, period)]
    table = build_change_table(changes)
    problems = {change.name: change.problem for change in reversed(changes) if change.name not in set(table["city"])}
    for name, problem in problems.items():
        log.warning("%s: %s", name, problem)
    if table.empty:
        raise InsufficientDataError("No city has enough observations and weather in both periods.")
    yield table
