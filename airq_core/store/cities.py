"""Read and write the places that the store knows. Their table and columns are called `city` for every kind of place."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, bindparam, func, insert, select, update

from airq_core.clock import from_unix, to_unix
from airq_core.domain.places import Place, infer_place
from airq_core.domain.variables import Resolution
from airq_core.store.schema.base import cities
from airq_core.store.schema.forecasts import issues
from airq_core.store.schema.observations import observations

IS_NOT_STATION = cities.c.kind != "station"
# PostgreSQL would evaluate an EXISTS here by reading every issue.
_FIRST_MODEL = select(func.min(issues.c.model)).where(issues.c.city_id == cities.c.id).correlate(cities)
# Listings of all places omit the many stations, except those that have a forecast.
IS_IN_LISTINGS = IS_NOT_STATION | _FIRST_MODEL.scalar_subquery().is_not(None)
_PLACE_COLUMNS = ("kind", "parent", "label", "latitude", "longitude")


def load_city_ids(connection: Connection, *conditions: ColumnElement[bool]) -> dict[str, int]:
    """Load the ids, by name, of the stored places that meet all SQL `conditions`."""
    return dict(connection.execute(select(cities.c.name, cities.c.id).where(*conditions)).all())


def find_city_ids(connection: Connection, names: Collection[str]) -> dict[str, int]:
    """Return the ids of `names`, by name. Names that are not stored are omitted."""
    return load_city_ids(connection, cities.c.name.in_(names))


def build_city_id_subquery(city: str | ColumnElement[str]) -> ColumnElement[int]:
    """Build a scalar subquery for the id of `city`, which is a name or a bound parameter for one."""
    return select(cities.c.id).where(cities.c.name == city).correlate(None).scalar_subquery()


def register_cities(connection: Connection, names: Iterable[str]) -> dict[str, int]:
    """Insert those of `names` that are not stored yet, and return the ids of all stored places, by name."""
    city_ids = load_city_ids(connection)
    new_names = sorted(set(names) - set(city_ids))
    if not new_names:
        return city_ids
    connection.execute(insert(cities), [{"name": name} | _to_column_values(infer_place(name)) for name in new_names])
    return load_city_ids(connection)


def load_located_places(connection: Connection, names: Collection[str]) -> dict[str, Place]:
    """Return a place for each of `names`, stored or not. One without a position gets that of its parent city."""
    recorded_places = load_recorded_places(connection, names)
    places = {name: recorded_places.get(name) or infer_place(name) for name in names}
    parent_names = {place.parent for place in places.values() if place.parent and not place.position}
    parents = load_recorded_places(connection, parent_names)
    return {name: place.inherit_position(parents.get(place.parent or "")) for name, place in places.items()}


def load_recorded_places(connection: Connection, names: Collection[str] | None = None) -> dict[str, Place]:
    """Load the stored places among `names` (by default all), with built-in attributes where the store has none."""
    query = select(cities.c.name, *cities.c[_PLACE_COLUMNS])
    if names is not None:
        if not names:
            return {}
        query = query.where(cities.c.name.in_(names))
    return {row[0]: _build_place(*row) for row in connection.execute(query).all()}


def find_outdated_places(connection: Connection, places: Collection[Place]) -> list[Place]:
    """Return those of `places` that are not stored, or are stored with different attributes."""
    recorded_places = load_recorded_places(connection, [place.name for place in places])
    return [place for place in places if recorded_places.get(place.name) != place]


def record_places(connection: Connection, places: Collection[Place]) -> None:
    """Insert or update `places`, so that the store has their kind, parent, label and position."""
    outdated_places = find_outdated_places(connection, places)
    if not outdated_places:
        return
    register_cities(connection, (place.name for place in outdated_places))
    rows = [{"place_name": place.name} | _to_column_values(place) for place in outdated_places]
    connection.execute(update(cities).where(cities.c.name == bindparam("place_name")), rows)


def list_cities_with_data(connection: Connection) -> list[str]:
    """List the sorted names of the places that have observations, including declared places but not stations."""
    has_data = select(observations.c.city_id).where(observations.c.city_id == cities.c.id).exists()
    return sorted(connection.scalars(select(cities.c.name).where(IS_NOT_STATION, has_data)))


def find_places_observed_at(connection: Connection, hour: datetime) -> set[str]:
    """Return the names of the places that have an hourly observation with the timestamp `hour`."""
    rows_at_hour = select(observations.c.city_id).where(
        observations.c.city_id == cities.c.id,
        observations.c.resolution == "hourly",
        observations.c.observed_at == to_unix(hour),
    )
    return set(connection.scalars(select(cities.c.name).where(rows_at_hour.exists())))


def load_newest_observation_times(connection: Connection, resolution: Resolution) -> dict[str, datetime]:
    """Load the timestamp of the newest observation of `resolution`, by name, for each place that has one."""
    newest_time = select(func.max(observations.c.observed_at)).where(
        observations.c.city_id == cities.c.id, observations.c.resolution == resolution
    )
    rows = connection.execute(select(cities.c.name, newest_time.scalar_subquery()))
    return {name: from_unix(seconds) for name, seconds in rows if seconds is not None}


def _to_column_values(place: Place) -> dict[str, object]:
    """Return the values of _PLACE_COLUMNS for `place`. A position equal to the built-in one is stored as NULL."""
    values = {column: getattr(place, column) for column in _PLACE_COLUMNS}
    if place.position == infer_place(place.name).position:
        values |= {"latitude": None, "longitude": None}
    return values


@lru_cache(maxsize=8192)  # pages read every station's row
def _build_place(name: str, *column_values: Any) -> Place:
    """Build the built-in place called `name`, overridden by its non-NULL `column_values` of _PLACE_COLUMNS."""
    values = zip(_PLACE_COLUMNS, column_values, strict=True)
    overrides = {column: value for column, value in values if value is not None}
    return replace(infer_place(name), name=name, **overrides)
