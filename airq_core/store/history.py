"""Loading stored observations, guidance and emissions as a `History`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

import numpy as np
from sqlalchemy import ColumnElement, Connection, func, select

from airq_core.clock import DAY, HOUR, floor_day, floor_hour, get_last_complete_day, to_unix
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history import OFFICIAL_DAILY_SOURCES, TIME_STEPS, CitiesLike, History, Panel, list_city_names
from airq_core.history.guidance import Guidance
from airq_core.history.quality import FLAG_LOOKBACK_STEPS
from airq_core.store.bulk import select_numbers
from airq_core.store.cities import (
    IS_NOT_STATION,
    find_city_ids,
    list_cities_with_data,
    load_located_places,
    load_recorded_places,
)
from airq_core.store.covariates import EMISSIONS_STORE
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.guidance.records import load_guidance
from airq_core.store.neighbours import load_neighbour_evidence
from airq_core.store.schema.base import cities as cities_table
from airq_core.store.schema.observations import observations
from airq_core.tabular.schemas import TimeLike, convert_time

# Quality flags depend on a few earlier days, so those are loaded too. Flags then do not depend on where a read begins.
FLAG_LOOKBACK_MARGIN = (FLAG_LOOKBACK_STEPS["daily"] + 3) * DAY
READ_ROW_BATCH_SIZE = 200_000
# A live origin is the current hour or the previous one, so its forecast is made less than two hours after it.
MAX_LIVE_DELAY = 2 * HOUR


def load_history(
    connection: Connection,
    end: TimeLike,
    days: int,
    cities: CitiesLike | None = None,
    *,
    include_covariates: bool = True,
    include_other_cities: bool = False,
    guidance_days: int | None = None,
    hourly_days: int | None = None,
    live_time: datetime | None = None,
    last_batch_id: int | None = None,
    declared_places: Sequence[Place] = (),
) -> History:
    """Load what was known at `end`, for at least the last `days` days.

    Args:
        connection: A connection to the store.
        end: The origin of the history. It is rounded down to the hour.
        days: The length of the period.
        cities: Places and provinces, by any of their names. None implies `include_other_cities`.
        include_covariates: Whether to load guidance and emissions.
        include_other_cities: Whether to add every place with an observation in the period, except stations.
        guidance_days: If given, load only the issues that origins and valid times in this many last days need.
        hourly_days: If given, load hourly observations for this many last days only. Earlier days are then not
            aggregated from hours.
        live_time: When a live forecast from `end` is made. Guidance issued up to that time is included.
        last_batch_id: If given, omit the guidance that later fetches and imports stored.
        declared_places: The places from the settings, which `cities` may name.

    Raises:
        UnknownCityError: If a name is not listed, stored or declared.
    """
    end = floor_hour(convert_time(end))
    start = floor_day(end - days * DAY - FLAG_LOOKBACK_MARGIN)
    name_set = set() if cities is None else set(_resolve_names(connection, list_city_names(cities), declared_places))
    if include_other_cities or cities is None:
        name_set.update(_list_observed_cities(connection, start, end))
    names = tuple(sorted(name_set))
    city_ids = find_city_ids(connection, names)

    guidance_start = start if guidance_days is None else floor_day(end - guidance_days * DAY)
    hourly_start = start if hourly_days is None else end - hourly_days * DAY - FLAG_LOOKBACK_STEPS["hourly"] * HOUR
    last_day = get_last_complete_day(end)
    is_official = observations.c.source.in_(OFFICIAL_DAILY_SOURCES)
    history = History.from_panels(
        end,
        _load_panel(connection, "hourly", names, city_ids, hourly_start, end),
        _load_panel(connection, "daily", names, city_ids, start, last_day, is_official),
        _load_panel(connection, "daily", names, city_ids, start, last_day, ~is_official),
        guidance=load_origin_guidance(connection, names, guidance_start, end, live_time, last_batch_id)
        if include_covariates
        else None,
        emissions=EMISSIONS_STORE.load_rows(connection, names, start, end) if include_covariates else None,
        earlier_timestamps=load_newest_timestamps(connection, names, start),
        evidence=load_neighbour_evidence(connection, names),
    )
    return replace(history, places=load_located_places(connection, names))


def load_origin_guidance(
    connection: Connection,
    places: Sequence[str],
    first: datetime,
    origin: datetime,
    live_time: datetime | None,
    last_batch_id: int | None = None,
) -> Guidance:
    """Load the guidance for valid times from `first` on that a forecast from `origin` may read.

    A live forecast reads all that was issued by `live_time`, when it is made, clipped to between `origin` and
    MAX_LIVE_DELAY after it. With None, the cutoff is `origin`. `last_batch_id` is that of `load_guidance`.
    """
    cutoff = min(max(live_time or origin, origin), origin + MAX_LIVE_DELAY)
    guidance = load_guidance(connection, places, first, cutoff, last_batch_id)
    return replace(guidance, live_origin=origin if live_time else None)


def _resolve_names(connection: Connection, names: list[str], declared_places: Sequence[Place]) -> list[str]:
    """Return the store's names for `names`, with provinces expanded. A stored name is never reinterpreted."""
    stored_ids = find_city_ids(connection, names)
    unresolved_names = [name for name in names if name not in stored_ids]
    if not unresolved_names:
        return names
    gazetteer = Gazetteer(
        declared_places, stored=load_recorded_places(connection).values(), with_data=list_cities_with_data(connection)
    )
    return [*stored_ids, *gazetteer.resolve_names(unresolved_names)]


def _list_observed_cities(connection: Connection, start: datetime, end: datetime) -> Sequence[str]:
    """Return the places, except stations, with an observed hour or a complete observed day from `start` to `end`."""

    def has_observation(resolution: Resolution, last: datetime) -> ColumnElement[bool]:
        """Build the condition that the outer query's place has an observation from `start` to `last`."""
        conditions = [observations.c.city_id == cities_table.c.id, *_build_period_filter(resolution, start, last)]
        return select(observations.c.city_id).where(*conditions).exists()

    is_observed = has_observation("hourly", end) | has_observation("daily", get_last_complete_day(end))
    return connection.scalars(select(cities_table.c.name).where(IS_NOT_STATION, is_observed)).all()


def _build_period_filter(resolution: Resolution, first: datetime, last: datetime) -> list[ColumnElement[bool]]:
    """Return the conditions that select the observations of `resolution` from `first` to `last`, inclusive."""
    return [observations.c.resolution == resolution, observations.c.observed_at.between(to_unix(first), to_unix(last))]


def _load_panel(
    connection: Connection,
    resolution: Resolution,
    names: tuple[str, ...],
    city_ids: Mapping[str, int],
    first: datetime,
    last: datetime,
    *extra_conditions: ColumnElement[bool],
) -> Panel:
    """Load the unscreened observations of `names` from `first` to `last` that meet `extra_conditions`.

    The panel starts at the earliest of them and ends at `last`. A name that `city_ids` lacks gets only NaN.
    """
    conditions = [*_build_period_filter(resolution, first, last), *extra_conditions]
    columns_by_id = {city_ids[name]: column for column, name in enumerate(names) if name in city_ids}
    first_times = _find_first_observation_times(connection, list(columns_by_id), conditions)
    step_seconds = int(TIME_STEPS[resolution].total_seconds())
    start_seconds = min(first_times.values(), default=to_unix(last) + step_seconds)
    step_count = (to_unix(last) - start_seconds) // step_seconds + 1

    column_lookup = np.zeros(max(columns_by_id, default=0) + 1, int)  # indexed by city ID
    column_lookup[list(columns_by_id)] = list(columns_by_id.values())
    values = np.full((step_count, len(names), len(POLLUTANTS)), np.nan)
    observed_ids = list(first_times)
    cities_per_query = max(READ_ROW_BATCH_SIZE // max(step_count, 1), 1)
    for offset in range(0, len(observed_ids), cities_per_query):
        is_in_batch = observations.c.city_id.in_(observed_ids[offset : offset + cities_per_query])
        query = select(*observations.c[("city_id", "observed_at", *POLLUTANTS)]).where(is_in_batch, *conditions)
        rows = select_numbers(connection, query)
        row_indices = (rows[:, 1].astype(np.int64) - start_seconds) // step_seconds
        values[row_indices, column_lookup[rows[:, 0].astype(int)]] = rows[:, 2:]
    return Panel(resolution, last - (step_count - 1) * TIME_STEPS[resolution], names, values)


def _find_first_observation_times(
    connection: Connection, city_ids: list[int], conditions: Sequence[ColumnElement[bool]]
) -> dict[int, int]:
    """Return, by city ID, the Unix time of its first observation that meets `conditions`, if it has one."""
    first_time = select(func.min(observations.c.observed_at)).where(
        observations.c.city_id == cities_table.c.id, *conditions
    )
    query = select(cities_table.c.id, first_time.scalar_subquery()).where(cities_table.c.id.in_(city_ids))
    return {city_id: seconds for city_id, seconds in connection.execute(query) if seconds is not None}
