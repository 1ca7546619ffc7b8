"""Check the settings, and probe each feed once through the service's own client. The database need not exist."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place, find_city, infer_place
from airq_core.errors import FeedError, StoreError, UsageError
from airq_core.operations.settings_check import ServiceConfig, find_unknown_cities
from airq_core.settings.places import build_declared_places
from airq_core.settings.root import Settings
from airq_core.sources.feed_contract import FeedCheck, find_disabling_setting, list_feed_checks
from airq_core.sources.http.client import UnreachableError
from airq_core.store.database import Database
from airq_core.store.watched_places import load_gazetteer

DEFAULT_CITY = "北京"


@dataclass(frozen=True)
class FeedCheckResult:
    """The outcome of probing one feed. `detail` is the feed's summary, or why it failed or was not probed."""

    check: FeedCheck
    outcome: Literal["ok", "failed", "skipped", "off"]
    detail: str


def check_settings(config: ServiceConfig) -> list[str]:
    """Return the errors in the settings. The store is opened only to look up a name that is not listed or declared."""
    settings = config.settings
    problems = find_unknown_cities(settings, Gazetteer(build_declared_places(settings.places), settings.groups))
    if problems:
        with suppress(StoreError), Database(settings.database, create=False) as database:
            problems = find_unknown_cities(settings, load_gazetteer(database, settings))
    return [*config.problems, *problems]


def check_feeds(settings: Settings, now: datetime, city_name: str | None = None) -> Iterator[FeedCheckResult]:
    """Probe each enabled feed once about `city_name`, without retries, and yield one result for every feed.

    Results are yielded as they arrive, since an unresponsive feed takes its whole timeout. After a URL has been
    unreachable, the other feeds at that URL are skipped.
    """
    settings = settings.model_copy(update={"feeds": settings.feeds.model_copy(update={"retries": 0})})
    unreachable_url_settings: set[str] = set()
    for check in list_feed_checks():
        if disabling_setting := find_disabling_setting(settings, check.enabling_settings):
            yield FeedCheckResult(check, "off", f"Turned off by {disabling_setting}.")
        elif check.url_setting in unreachable_url_settings:
            yield FeedCheckResult(check, "skipped", f"Not asked, since {check.url_setting} could not be reached.")
        else:
            city = _choose_probe_city(settings, city_name)
            try:
                yield FeedCheckResult(check, "ok", check.probe(settings, city, now))
            except FeedError as error:
                if isinstance(error, UnreachableError):
                    unreachable_url_settings.add(check.url_setting)
                yield FeedCheckResult(check, "failed", str(error))


def _choose_probe_city(settings: Settings, name: str | None) -> Place:
    """Return the city `name`, or else the first in `settings.cities` with a CNEMC code and position, or DEFAULT_CITY.

    Raises:
        UsageError: The named city lacks either, so it cannot be used to test the feeds.
    """
    candidates = [find_city(name)] if name else map(infer_place, [*settings.cities, DEFAULT_CITY])
    for city in candidates:
        if city.code and city.latitude:
            return city
    raise UsageError(f"{name} has no known CNEMC code or position. Ask about another city, such as {DEFAULT_CITY}.")
