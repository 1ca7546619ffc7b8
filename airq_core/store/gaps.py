"""Find the hours for which a city has no stored observation."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import pairwise

from sqlalchemy import Connection, bindparam, func, select

from airq_core.clock import HOUR, from_unix, to_unix
from airq_core.store.cities import build_city_id_subquery
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import observations

Gap = tuple[datetime, datetime]  # the first and the last missing hour

# These are built once, because a health check can run them for hundreds of cities.
_SELECT_HOURS = select(observations.c.observed_at).where(
    observations.c.city_id == build_city_id_subquery(bindparam("city")),
    observations.c.resolution == "hourly",
    observations.c.observed_at.between(bindparam("first"), bindparam("last")),
)
_COUNT_CITY_HOURS = select(func.count()).where(
    observations.c.city_id == cities.c.id,
    observations.c.resolution == "hourly",
    observations.c.observed_at.between(bindparam("first"), bindparam("last")),
)
_COUNT_HOURS = select(cities.c.name, _COUNT_CITY_HOURS.correlate(cities).scalar_subquery()).where(
    cities.c.name.in_(bindparam("names", expanding=True))
)


def find_hourly_gaps(connection: Connection, city: str, first: datetime, last: datetime) -> list[Gap]:
    """Return the runs of hours from `first` to `last` inclusive for which `city` has no hourly row, oldest first."""
    first_seconds = to_unix(first)
    last_seconds = to_unix(last)
    step = HOUR.seconds
    stored_hours = connection.scalars(_SELECT_HOURS, {"city": city, "first": first_seconds, "last": last_seconds}).all()
    # A sentinel on each side exposes the gaps at the ends.
    pairs = pairwise([first_seconds - step, *sorted(stored_hours), last_seconds + step])
    return [(from_unix(before + step), from_unix(after - step)) for before, after in pairs if after - before > step]


def find_recent_gaps(
    connection: Connection, last_hours: Mapping[str, datetime], lookback: timedelta
) -> dict[str, list[Gap]]:
    """Return, by city, the gaps within `lookback` before its hour in `last_hours`.

    The hours are counted first, in one query for each distinct last hour, because most cities have no gap.
    """
    cities_by_last_hour = defaultdict(list)
    for city, last in last_hours.items():
        cities_by_last_hour[last].append(city)
    gaps = {}
    for last, names in cities_by_last_hour.items():
        parameters = {"names": names, "first": to_unix(last - lookback), "last": to_unix(last)}
        for city, hour_count in connection.execute(_COUNT_HOURS, parameters).all():
            is_complete = hour_count > lookback // HOUR
            gaps[city] = [] if is_complete else find_hourly_gaps(connection, city, last - lookback, last)
    return gaps


def describe_gap(gap: Gap) -> str:
    """Format `gap` in English as its single hour, or as its first and last hour and its length."""
    first, last = gap
    if first == last:
        return f"{first:%Y-%m-%d %H:%M}"
    return f"{first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} ({(last - first) // HOUR + 1} hours)"
