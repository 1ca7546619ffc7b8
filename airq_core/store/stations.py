"""Query the places inside a city, and prune the rows of stations, the only observations that are ever pruned."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select, update

from airq_core.clock import from_unix, to_unix
from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.store.cities import IS_IN_LISTINGS
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import batches, observations, other_observations

_OBSERVATION_TABLES = (other_observations, observations)
_IS_PRUNABLE = (cities.c.kind == "station") & ~cities.c.retained


def list_child_places(connection: Connection, city: str) -> list[str]:
    """List the sorted names of the stations, counties and declared places whose parent is `city`."""
    return list(connection.scalars(select(cities.c.name).where(cities.c.parent == city).order_by(cities.c.name)))


def list_forecast_stations(connection: Connection, requested_places: Collection[str] = ()) -> list[str]:
    """List the names of the stored stations that have a stored forecast, or are among `requested_places`."""
    is_forecast = IS_IN_LISTINGS | cities.c.name.in_(requested_places)
    return list(connection.scalars(select(cities.c.name).where(cities.c.kind == "station", is_forecast)))


def find_newest_child_observation(
    connection: Connection, city: str, resolution: Resolution, last: datetime
) -> datetime | None:
    """Return the newest observation time, up to `last`, of any place whose parent is `city`."""
    newest_time = select(func.max(observations.c.observed_at)).where(
        observations.c.city_id == cities.c.id,
        observations.c.resolution == resolution,
        observations.c.observed_at <= to_unix(last),
    )
    seconds = connection.scalar(select(func.max(newest_time.scalar_subquery())).where(cities.c.parent == city))
    return None if seconds is None else from_unix(seconds)


def retain_stations(connection: Connection, names: Collection[str]) -> None:
    """Permanently exempt from pruning the stations among `names`, and every station that has a stored forecast."""
    is_selected = cities.c.name.in_(names) | IS_IN_LISTINGS  # a station is in the listings once it has a forecast
    connection.execute(update(cities).where(_IS_PRUNABLE, is_selected).values(retained=True))


def prune_stations(connection: Connection, before: datetime, *, include_imported: bool) -> int:
    """Delete the rows observed earlier than `before` at stations that are not retained, and return the row count.

    Without `include_imported`, every hour or day that has an imported row is kept.
    """
    station_ids = select(cities.c.id).where(_IS_PRUNABLE)
    row_count = 0
    for table in _OBSERVATION_TABLES:
        statement = delete(table).where(
            table.c.city_id.in_(station_ids), table.c.resolution.in_(RESOLUTIONS), table.c.observed_at < to_unix(before)
        )
        if not include_imported:
            statement = statement.where(*_build_not_imported_filters(table))
        row_count += connection.execute(statement).rowcount
    return row_count


def _build_not_imported_filters(table: Table) -> list[ColumnElement[bool]]:
    """Build the conditions that neither a row of `table` nor any other row with its key was imported.

    A fetched row may outrank an imported one, and both must then be kept.
    """
    import_ids = select(batches.c.id).where(batches.c.kind == "import")
    conditions: list[ColumnElement[bool]] = [table.c.batch_id.not_in(import_ids)]
    for observation_table in _OBSERVATION_TABLES:
        sibling = observation_table.alias()
        has_same_key = (sibling.c[column.name] == table.c[column.name] for column in observations.primary_key)
        conditions.append(~select(sibling.c.city_id).where(*has_same_key, sibling.c.batch_id.in_(import_ids)).exists())
    return conditions
