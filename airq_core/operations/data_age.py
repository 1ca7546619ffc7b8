"""Check the age of imported data, which takes the place of a feed that is turned off."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection

from airq_core.clock import DAY, HOUR, format_age
from airq_core.domain.freshness import Freshness, find_stopped_places
from airq_core.forecasting.provenance import MAX_GUIDANCE_AGE_HOURS
from airq_core.settings.root import Settings
from airq_core.store.database import Database, NoStoreError
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.guidance.usage import list_source_usages
from airq_core.store.watched_places import list_watched_cities, load_gazetteer

# A source that has given nothing for this long counts as retired, and not as late.
FORECAST_LOOKBACK = 30 * DAY
MAX_LISTED_CITIES = 5


@dataclass(frozen=True)
class DataAgeCheck:
    """The outcome of checking one kind of imported data."""

    name: str
    outcome: Literal["ok", "failed", "off"]
    detail: str


def check_imported_data(settings: Settings, now: datetime, city_name: str | None = None) -> Iterator[DataAgeCheck]:
    """Check the observations if the feeds are off, and the forecasts if Open-Meteo is off.

    The checks cover `city_name`, or else the watched cities. No database is created.
    """
    if settings.feeds.enabled and settings.weather.enabled:
        return
    try:
        database = Database(settings.database, create=False)
    except NoStoreError:
        if not settings.feeds.enabled:
            yield DataAgeCheck("Imported observations", "failed", "Nothing is stored. Run `airq import`.")
        return
    with database:
        gazetteer = load_gazetteer(database, settings, lazy=True)
        cities = gazetteer.resolve_arguments([city_name]) if city_name else list_watched_cities(database, settings, now)
        explicit_cities = gazetteer.resolve_explicit_names([city_name] if city_name else settings.cities)
        with database.read() as connection:
            if not settings.feeds.enabled:
                yield _check_observations(connection, settings, cities, explicit_cities, now)
            if not settings.weather.enabled:
                yield from _check_forecasts(connection, cities, now)


def _check_observations(
    connection: Connection, settings: Settings, cities: Sequence[str], explicit_cities: Collection[str], now: datetime
) -> DataAgeCheck:
    """Fail if the observations of any of `cities` are stale, by the rule of `airq status`."""
    name = "Imported observations"
    if not cities:
        return DataAgeCheck(name, "failed", "No city is watched. Put cities in airq.toml.")
    timestamps_by_city = load_newest_timestamps(connection, cities, now)
    stopped_cities = find_stopped_places(timestamps_by_city, explicit_cities)
    newest_times = []
    stale_cities = []
    for city, timestamps in timestamps_by_city.items():
        freshness = Freshness.from_timestamps(city, timestamps, now, settings.alerts.lost_after_hours * HOUR)
        if freshness.newest and not freshness.is_stale:
            newest_times.append(freshness.newest)
        elif city not in stopped_cities:
            age = f"{format_age(now - freshness.newest)} old" if freshness.newest else "none"
            stale_cities.append(f"{city} ({age})")
    if stale_cities:
        listing = ", ".join(stale_cities[:MAX_LISTED_CITIES])
        detail = f"Old or missing in {len(stale_cities)} of {len(cities)} places: {listing}."
        return DataAgeCheck(name, "failed", detail)
    return DataAgeCheck(name, "ok", f"At most {format_age(now - min(newest_times))} old.")


def _check_forecasts(connection: Connection, cities: Sequence[str], now: datetime) -> Iterator[DataAgeCheck]:
    """Check the recent imported forecasts of weather and of pollutants for `cities`. Having none is no failure."""
    usages = list_source_usages(connection, cities, now, now - FORECAST_LOOKBACK)
    for kind, name in (("weather", "Imported weather forecasts"), ("pollutants", "Imported pollutant forecasts")):
        forecasts = [usage for usage in usages if usage.kind == kind and not usage.is_fetched]
        if forecasts:
            newest = max(forecasts, key=lambda usage: usage.last_issued_at)
            age = now - newest.last_issued_at
            detail = f"The newest, from {newest.source}, is {format_age(age)} old."
            yield DataAgeCheck(name, "failed" if age > MAX_GUIDANCE_AGE_HOURS * HOUR else "ok", detail)
        elif kind == "weather":
            yield DataAgeCheck(name, "off", f"None in the last {FORECAST_LOOKBACK.days} days, so no front is foreseen.")
