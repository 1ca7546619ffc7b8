"""CNEMC's steps in the flows, and its checks for `airq doctor`."""

from collections.abc import Sequence
from datetime import datetime
from functools import partial

from airq_core.clock import floor_hour
from airq_core.domain.places import Place
from airq_core.domain.variables import Resolution
from airq_core.errors import FeedError
from airq_core.settings.root import Settings
from airq_core.sources.cnemc import fetching
from airq_core.sources.cnemc.client import CnemcClient
from airq_core.sources.feed_contract import SAFE_HOURLY_LAG, FeedCheck, FeedStep, describe_observations
from airq_core.store.database import Database

# The forecast waits for this many missed hours of all stations. Older ones are left to the catch-up stage.
MAX_MISSED_HOURS_BEFORE_FORECAST = 3


def _fetch_cities(
    resolution: Resolution, database: Database, settings: Settings, cities: Sequence[str], now: datetime
) -> None:
    """Fetch and store CNEMC's published values for `cities`."""
    fetching.fetch_cities(database, settings, cities, resolution, now)


def _fetch_stations(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> None:
    """Fetch and store the latest hour of all stations, and the most recent missed hours. `cities` is ignored."""
    fetching.fetch_stations(database, settings, now)
    fetching.fetch_missed_stations(database, settings, now, max_hours=MAX_MISSED_HOURS_BEFORE_FORECAST)


def _fetch_missed_stations(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> None:
    """Fetch and store every missed hour of all stations that CNEMC still has. `cities` is ignored."""
    fetching.fetch_missed_stations(database, settings, now)


def _probe_city(resolution: Resolution, settings: Settings, city: Place, now: datetime) -> str:
    """Fetch and describe the values of `city`, without storing them. Raise FeedError if they are stale."""
    with CnemcClient(settings, now) as client:
        table = client.fetch_city(city.name, resolution)
    fetching.check_data_age(table, resolution, now)
    return describe_observations(table, city.name)


def _probe_latest_stations(settings: Settings, city: Place, now: datetime) -> str:
    """Fetch and describe the latest hour of all stations. Raise FeedError if it is stale."""
    with CnemcClient(settings, now) as client:
        table = client.fetch_stations()
    fetching.check_data_age(table, "hourly", now)
    return describe_observations(table)


def _probe_past_stations(settings: Settings, city: Place, now: datetime) -> str:
    """Fetch and describe an earlier hour of all stations. Raise FeedError if the response is for another hour."""
    hour = floor_hour(now) - SAFE_HOURLY_LAG
    with CnemcClient(settings, now) as client:
        table = client.fetch_stations(hour)
    if not (table["observed_at"] == hour).any():
        raise FeedError(f"{client.service} sent another hour when asked for {hour:%Y-%m-%d %H:%M}. Try in an hour.")
    return describe_observations(table)


_define_step = partial(FeedStep, enabling_settings=["feeds.enabled"])
_define_check = partial(FeedCheck, url_setting="feeds.cnemc_url", enabling_settings=["feeds.enabled"])

STEPS = (
    _define_step("fetch_cities_daily", partial(_fetch_cities, "daily"), ["daily"], timeout_minutes=30),
    _define_step("fetch_cities_hourly", partial(_fetch_cities, "hourly"), ["hourly", "daily"], timeout_minutes=30),
    _define_step("fetch_stations", _fetch_stations, ["hourly"], timeout_minutes=15),
    _define_step("fetch_missed_stations", _fetch_missed_stations, ["catch-up"], timeout_minutes=20),
)
CHECKS = (
    _define_check(
        "CNEMC city hours",
        probe=partial(_probe_city, "hourly"),
        failure_impact="watched cities rely on the mean of their stations",
    ),
    _define_check(
        "CNEMC city days", probe=partial(_probe_city, "daily"), failure_impact="days are worked out from stored hours"
    ),
    _define_check("CNEMC stations", probe=_probe_latest_stations, failure_impact="the air upwind is not known"),
    _define_check(
        "CNEMC earlier stations", probe=_probe_past_stations, failure_impact="missed hours wait for the archive"
    ),
)
