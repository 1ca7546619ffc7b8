"""Find when each pollutant was last observed, without importing NumPy or pandas."""

from collections.abc import Collection
from datetime import datetime
from functools import cache
from itertools import product

from sqlalchemy import Connection, ScalarSelect, Select, bindparam, select

from airq_core.clock import DAY, from_unix, to_unix
from airq_core.domain.freshness import OPTIONAL_POLLUTANTS, UNMONITORED_AFTER, LatestTimestamps
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS, Resolution
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import observations

_SERIES_KEYS = list(product(RESOLUTIONS, POLLUTANTS))


def load_newest_timestamps(
    connection: Connection, names: Collection[str], as_of: datetime
) -> dict[str, LatestTimestamps]:
    """Load, for each city in `names`, the end time of its newest observation by resolution and pollutant.

    Only hours and days that had ended by `as_of` count, whether or not their values are flagged. SO2 and CO are
    searched only as far back as UNMONITORED_AFTER. A series without an observation is omitted.
    """
    parameters = {"names": list(names), "last": to_unix(as_of), "first": to_unix(as_of - UNMONITORED_AFTER)}
    timestamps_by_city = {
        name: {key: from_unix(end) for key, end in zip(_SERIES_KEYS, end_times, strict=True) if end is not None}
        for name, *end_times in connection.execute(_build_timestamps_query(), parameters)
    }
    return {name: timestamps_by_city.get(name, {}) for name in names}


@cache
def _build_timestamps_query() -> Select:
    """Build the query of each named city's name, followed by one end time for each of _SERIES_KEYS."""
    end_times = (_build_end_time_subquery(resolution, pollutant) for resolution, pollutant in _SERIES_KEYS)
    return select(cities.c.name, *end_times).where(cities.c.name.in_(bindparam("names", expanding=True)))


def _build_end_time_subquery(resolution: Resolution, pollutant: str) -> ScalarSelect:
    """Build the subquery for the Unix time at which the outer city's newest hour or day with `pollutant` ended."""
    timestamp = observations.c.observed_at
    # An hour's timestamp is its end, and a day's is its start.
    seconds_to_end = int(DAY.total_seconds()) if resolution == "daily" else 0
    first = bindparam("first", type_=timestamp.type) - seconds_to_end
    last = bindparam("last", type_=timestamp.type) - seconds_to_end
    query = select(timestamp + seconds_to_end).where(
        observations.c.city_id == cities.c.id,
        observations.c.resolution == resolution,
        timestamp.between(first, last) if pollutant in OPTIONAL_POLLUTANTS else timestamp <= last,
        observations.c[pollutant].is_not(None),
    )
    return query.order_by(timestamp.desc()).limit(1).scalar_subquery()
