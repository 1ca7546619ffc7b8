"""Queries for the dashboard's navigation. None reads many observations or issues, however long the history."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, Row, func, select

from airq_core.clock import DAY, HOUR, floor_day, from_unix, to_unix
from airq_core.domain.variables import PUBLISHED, Resolution
from airq_core.store.alerts import COLOUR_RANK
from airq_core.store.cities import build_city_id_subquery
from airq_core.store.schema.alerts import alerts
from airq_core.store.schema.base import cities
from airq_core.store.schema.forecasts import issues
from airq_core.store.schema.observations import batches, observations

BEFORE_ANY_OBSERVATION = datetime(1900, 1, 1)
_SELECT_DATA_VERSION = select(
    select(func.max(batches.c.id)).scalar_subquery(),
    select(func.count(batches.c.undone_at)).scalar_subquery(),
    select(func.max(issues.c.id)).scalar_subquery(),
    select(func.max(cities.c.id)).scalar_subquery(),
)


def list_published_cities(connection: Connection) -> list[str]:
    """List the sorted names of the cities that have a published issue."""
    published_issues = select(issues.c.id).where(issues.c.city_id == cities.c.id, issues.c.model == PUBLISHED)
    return sorted(connection.scalars(select(cities.c.name).where(published_issues.exists())))


def load_data_version(connection: Connection) -> tuple:
    """Return a value that changes whenever a batch is stored or undone, or an issue or a place is stored."""
    return tuple(connection.execute(_SELECT_DATA_VERSION).one())


def find_first_observation_time(
    connection: Connection, city: str, resolution: Resolution, since: datetime | None
) -> datetime | None:
    """Return the first hour or day, at or after `since`, for which `city` has a stored observation.

    A day counts if it has a daily row or any hourly row.
    """
    since = since or BEFORE_ANY_OBSERVATION
    if resolution == "hourly":
        return _find_first_row_time(connection, city, "hourly", since)
    start_day = since if since == floor_day(since) else floor_day(since) + DAY
    first_day = _find_first_row_time(connection, city, "daily", start_day)
    first_hour = _find_first_row_time(connection, city, "hourly", start_day + HOUR)
    if first_hour is None:
        return first_day
    day_of_first_hour = floor_day(first_hour - HOUR)  # an hour's timestamp is its end
    return min(first_day or datetime.max, day_of_first_hour)


def list_open_alerts(connection: Connection) -> Sequence[Row]:
    """List the `id`, `city` and `acknowledged_by` of open episodes: unacknowledged first, then by falling severity."""
    order = (alerts.c.acknowledged_by.is_not(None), COLOUR_RANK.desc(), alerts.c.threshold.desc(), alerts.c.id)
    query = select(*alerts.c["id", "city", "acknowledged_by"]).where(alerts.c.closed_at.is_(None))
    return connection.execute(query.order_by(*order)).all()


def _find_first_row_time(connection: Connection, city: str, resolution: Resolution, start: datetime) -> datetime | None:
    """Return the earliest `observed_at`, at or after `start`, among the rows of `city` and `resolution`."""
    query = select(func.min(observations.c.observed_at)).where(
        observations.c.city_id == build_city_id_subquery(city),
        observations.c.resolution == resolution,
        observations.c.observed_at >= to_unix(start),
    )
    seconds = connection.scalar(query)
    return None if seconds is None else from_unix(seconds)
