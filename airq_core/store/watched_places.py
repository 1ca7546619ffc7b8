"""Resolve the place names in the settings and in commands to the names that the store uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime

from sqlalchemy import Connection

from airq_core.clock import DAY
from airq_core.domain.freshness import find_stopped_places
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place, is_all_keyword
from airq_core.errors import UsageError
from airq_core.settings.places import build_declared_places
from airq_core.settings.root import SETTINGS_FILE_NAME, Settings
from airq_core.store.cities import find_outdated_places, list_cities_with_data, load_recorded_places, record_places
from airq_core.store.database import Database
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.runs import list_cities_watched_since


def load_gazetteer(database: Database, settings: Settings, *, lazy: bool = False) -> Gazetteer:
    """Build the gazetteer of the built-in, declared and stored places.

    With `lazy`, the store's thousands of places are read only when a name first needs them.
    """
    stored_places: Iterable[Place] = _query_lazily(
        database, lambda connection: load_recorded_places(connection).values()
    )
    cities_with_data: Iterable[str] = _query_lazily(database, list_cities_with_data)
    if not lazy:
        stored_places = list(stored_places)
        cities_with_data = list(cities_with_data)
    return Gazetteer(build_declared_places(settings.places), settings.groups, stored_places, cities_with_data)


def resolve_selected_cities(database: Database, settings: Settings, names: Sequence[str] | None) -> list[str]:
    """Resolve `names`, or if there are none the setting `cities` without its unknown names, to stored names.

    It also writes changed place declarations to the store, because later steps read positions from there.

    Raises:
        UsageError: No city is selected, or one of `names` is unknown.
    """
    if not (names or settings.cities):
        raise UsageError(
            f'No city is chosen. Pass --city 北京, or put cities = ["北京"] in {settings.home / SETTINGS_FILE_NAME}.'
        )
    gazetteer = load_gazetteer(database, settings)
    cities = gazetteer.resolve_arguments(names) if names else gazetteer.resolve_setting(settings.cities, "cities", [])
    if not cities:
        gazetteer.resolve_names(names or settings.cities)  # raises UnknownCityError if an unknown name is the cause
        raise UsageError("No city has data yet. Name one with --city, or import some history first.")
    with database.read() as connection:
        outdated_places = find_outdated_places(connection, gazetteer.declared)
    if outdated_places:
        with database.write() as connection:
            record_places(connection, outdated_places)
    return cities


def list_watched_cities(
    database: Database, settings: Settings, now: datetime, gazetteer: Gazetteer | None = None
) -> list[str]:
    """List the cities in `settings`, and then those that the service's runs watched in the day before `now`.

    The service may have its own AIRQ_CITIES, which only the record of its runs reveals. Pass the
    `gazetteer` if it is already loaded.
    """
    with database.read() as connection:
        service_cities = list_cities_watched_since(connection, now - DAY)
    gazetteer = gazetteer or load_gazetteer(database, settings)
    configured_cities = gazetteer.resolve_setting(settings.cities, "cities", [])
    return list(dict.fromkeys([*configured_cities, *service_cities]))


def filter_unwatched_names(database: Database, settings: Settings, names: Sequence[str]) -> list[str]:
    """Return those of `names` that would add a city to the setting `cities`, normalised for writing there."""
    gazetteer = load_gazetteer(database, settings)
    watched_cities = set(gazetteer.resolve_setting(settings.cities, "cities", []))
    unwatched_names = [
        name
        for name in names
        if name not in settings.cities
        and (is_all_keyword(name) or not watched_cities.issuperset(gazetteer.resolve_arguments([name])))
    ]
    return list(dict.fromkeys(map(gazetteer.normalize_name, unwatched_names)))


def find_stopped_cities(database: Database, settings: Settings, now: datetime) -> set[str]:
    """Return the cities that stopped reporting long before the others, and that only `all` or a province includes."""
    gazetteer = load_gazetteer(database, settings)
    cities = gazetteer.resolve_setting(settings.cities, "cities", [])
    with database.read() as connection:
        timestamps = load_newest_timestamps(connection, cities, now)
    return find_stopped_places(timestamps, gazetteer.resolve_explicit_names(settings.cities))


def _query_lazily(database: Database, query: Callable[[Connection], Iterable]) -> Iterator:
    """Yield the results of `query`, which runs in its own read transaction when the first one is requested."""
    with database.read() as connection:
        results = query(connection)
    yield from results
