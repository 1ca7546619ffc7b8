"""Store the official lists of dust days."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, delete, insert, select

from airq_core.domain.dust_list import DustList
from airq_core.store.cities import find_city_ids, register_cities
from airq_core.store.schema.base import cities
from airq_core.store.schema.dust_lists import dust_lists


def load_dust_lists(connection: Connection, city_names: Sequence[str] | None = None) -> list[DustList]:
    """Load the lists of `city_names`, or by default of every city, in order of city and year."""
    query = select(cities.c.name, dust_lists.c.last_day, dust_lists.c.days).join_from(dust_lists, cities)
    if city_names is not None:
        query = query.where(cities.c.name.in_(city_names))
    rows = sorted(map(tuple, connection.execute(query)))
    return [DustList(city, last_day, tuple(map(datetime.fromisoformat, days))) for city, last_day, days in rows]


def save_dust_lists(connection: Connection, lists: Sequence[DustList], *, replace: bool) -> list[DustList]:
    """Merge each of `lists` with the stored list of its city and year, or `replace` that. Return what is now stored."""
    city_ids = register_cities(connection, (entry.city for entry in lists))
    stored = {} if replace else {(entry.city, entry.year): entry for entry in load_dust_lists(connection)}
    saved = []
    for entry in lists:
        earlier = stored.get((entry.city, entry.year), entry)
        days = sorted({*earlier.days, *entry.days})
        last_day = max(earlier.last_day, entry.last_day)
        key = {"city_id": city_ids[entry.city], "year": entry.year}
        connection.execute(delete(dust_lists).filter_by(**key))
        iso_days = [day.date().isoformat() for day in days]
        connection.execute(insert(dust_lists).values(**key, last_day=last_day, days=iso_days))
        saved.append(DustList(entry.city, last_day, tuple(days)))
    return saved


def delete_dust_lists(connection: Connection, city_names: Sequence[str], year: int) -> int:
    """Delete and count the lists of `city_names` for `year`."""
    city_ids = list(find_city_ids(connection, city_names).values())
    statement = delete(dust_lists).where(dust_lists.c.city_id.in_(city_ids), dust_lists.c.year == year)
    return connection.execute(statement).rowcount
