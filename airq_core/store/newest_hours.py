"""Load each city's newest hourly observation through an index, so that it stays quick as the history grows."""

from datetime import datetime
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, bindparam, func, select

from airq_core.clock import HOUR, to_unix
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import quality
from airq_core.store.bulk import from_unix_seconds, select_numbers
from airq_core.store.cities import IS_IN_LISTINGS, load_city_ids
from airq_core.store.neighbours import load_neighbour_evidence
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import observations


def load_newest_hours(
    connection: Connection, now: datetime, city: str | None = None
) -> tuple[list[str], NDArray, NDArray]:
    """Load the newest hourly observation up to `now` of `city`, or by default of all places in IS_IN_LISTINGS.

    Returns:
        The places' names, their timestamps as [place], and their concentrations as [place, pollutant], with NaN for
        missing and flagged values. Places without an hourly observation are omitted.
    """
    query = _build_recent_hours_query(filter_by_city=city is not None)
    rows = select_numbers(connection, query, now=to_unix(now), city=city)
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    row_city_ids = rows[:, 0].astype(int)
    times = from_unix_seconds(rows[:, 1])
    values = rows[:, 2:]

    newest_indices = np.flatnonzero(np.diff(row_city_ids, append=-1))
    city_ids = row_city_ids[newest_indices]
    ids_by_name = load_city_ids(connection, cities.c.id.in_(city_ids.tolist()))
    names_by_id = {city_id: name for name, city_id in ids_by_name.items()}
    names = [names_by_id[city_id] for city_id in city_ids.tolist()]

    evidence = load_neighbour_evidence(connection, names)
    get_neighbours = evidence.make_row_lookup("hourly", np.searchsorted(city_ids, row_city_ids), times)
    flags = quality.compute_quality_flags(values, "hourly", times, row_city_ids, get_neighbours)
    values = np.where(flags, np.nan, values)
    return names, times[newest_indices], values[newest_indices]


@cache
def _build_recent_hours_query(*, filter_by_city: bool) -> Select:
    """Build the query of each place's newest hour and the earlier hours that its quality flags depend on.

    Its columns are the city id, `observed_at` and the pollutants. Its parameters are `now` and, if filtered, `city`.
    """
    hours = observations.alias()
    newest_time = select(func.max(hours.c.observed_at)).where(
        hours.c.city_id == cities.c.id, hours.c.resolution == "hourly", hours.c.observed_at <= bindparam("now")
    )
    is_selected = cities.c.name == bindparam("city") if filter_by_city else IS_IN_LISTINGS
    # OFFSET 0 prevents subquery flattening. Without it and the outer join, the planner may scan every observation.
    newest = select(cities.c.id, newest_time.scalar_subquery().label("end_time")).where(is_selected).offset(0).cte()
    lookback_seconds = int((quality.FLAG_LOOKBACK_STEPS["hourly"] * HOUR).total_seconds())
    is_recent_hour = (
        (observations.c.city_id == newest.c.id)
        & observations.c.observed_at.between(newest.c.end_time - lookback_seconds, newest.c.end_time)
        & (observations.c.resolution == "hourly")
    )
    query = select(newest.c.id, *observations.c[("observed_at", *POLLUTANTS)]).where(newest.c.end_time.is_not(None))
    return query.outerjoin_from(newest, observations, is_recent_hour)
