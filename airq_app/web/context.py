"""The state that all requests share: settings, database and clock, and the resolution of place and model names."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from math import inf
from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request
from sqlalchemy import Connection

from airq_app.web.data_cache import DataCache
from airq_app.web.live_settings import LiveSettings
from airq_core.clock import now, to_unix
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place, find_matching_cities, infer_place, is_all_keyword
from airq_core.domain.variables import PUBLISHED
from airq_core.errors import UnknownCityError, UsageError
from airq_core.forecasting.model_names import list_known_models, validate_model_name
from airq_core.i18n.messages import Message, prefix_with_name
from airq_core.operations.health import HealthReport, check_health
from airq_core.settings.root import Settings
from airq_core.store.browsing import list_published_cities, load_data_version
from airq_core.store.cities import load_located_places
from airq_core.store.database import Database, NoStoreError, TemporaryDatabase
from airq_core.store.issues import Issue, get_issue
from airq_core.store.watched_places import load_gazetteer

ValueT = TypeVar("ValueT")

DATA_CACHE_SIZE = 256
# Cached values also expire, because time alone makes guidance available and forecasts stale.
DATA_CACHE_MINUTES = 10
MEMO_CACHE_SIZE = 4096  # about ten daily runs of every city

get_cached_place = lru_cache(maxsize=4096)(infer_place)  # a page can name every city, several times


class NoSuchPlaceError(HTTPException):
    """A 404 for an unknown place. The error page uses `requested_name` to suggest similar names."""

    def __init__(self, requested_name: str, reason: str) -> None:
        super().__init__(404, prefix_with_name("city", reason))
        self.requested_name = requested_name


class AppContext:
    """The installation as the routes see it. The `resolve_` methods raise HTTP errors for invalid names."""

    def __init__(self, settings: Settings, database: Database, clock: Callable[[], datetime]) -> None:
        self._database = database
        self.clock = clock
        self._data_cache = DataCache(DATA_CACHE_SIZE)
        self._memo_cache = DataCache(MEMO_CACHE_SIZE)
        self.live_settings = LiveSettings(settings, lambda loaded: load_gazetteer(self.database, loaded, lazy=True))

    @property
    def settings(self) -> Settings:
        """The current settings, reloaded when `airq.toml` changes, as they are for flow runs."""
        return self.live_settings.get_checked_config().settings

    @property
    def settings_problems(self) -> tuple[str, ...]:
        """The error messages about `airq.toml`, which every page shows."""
        return self.live_settings.get_checked_config().problems

    @property
    def database(self) -> Database:
        """The installation's store, or an empty temporary one until that exists. The dashboard never creates it."""
        if isinstance(self._database, TemporaryDatabase):
            with suppress(NoStoreError):
                self._database = Database(self.live_settings.reload_config().settings.database, create=False)
        return self._database

    @property
    def is_replay(self) -> bool:
        """Whether the clock is simulated."""
        return self.clock is not now

    def get_gazetteer(self) -> Gazetteer:
        """Return a gazetteer for the current settings, which reads stored names only when it needs them."""
        return load_gazetteer(self.database, self.settings, lazy=True)

    def get_cached(self, connection: Connection, key: Hashable, compute_value: Callable[[], ValueT]) -> ValueT:
        """Return the result of `compute_value` for `key`, reusing it until the stored data or the settings change.

        The result is shared between requests, and must not be modified.
        """
        time_bucket = to_unix(self.clock()) // (60 * DATA_CACHE_MINUTES)
        version = (load_data_version(connection), time_bucket, self.settings)
        return self._data_cache.get_value(version, key, compute_value)

    def get_memoized(self, key: Hashable, compute_value: Callable[[], ValueT]) -> ValueT:
        """Like `get_cached`, for a result that `key` and the settings determine, so that it outlasts other writes."""
        return self._memo_cache.get_value((self.settings,), key, compute_value)

    def get_place(self, name: str) -> Place:
        """Return the place with the canonical `name`. Only an unlisted station needs the store, for its label."""
        place = get_cached_place(name)
        if place.kind != "station" or place.label:
            return place
        with self.database.read() as connection:
            return load_located_places(connection, [name])[name]

    def resolve_city(self, text: str) -> str:
        """Return the canonical name of the one place that `text` names. Raise a 404 if unknown, and a 422 for "all"."""
        if is_all_keyword(text):
            raise HTTPException(422, Message("web.single_city_required"))
        matches = find_matching_cities(text)
        if len(matches) == 1:
            return matches[0].name
        try:
            return self.get_gazetteer().find_place(text).name
        except UnknownCityError as error:
            raise NoSuchPlaceError(text, str(error)) from None

    def resolve_name(self, text: str) -> str:
        """Return the canonical name of the place, province or group that `text` names."""
        return self.get_gazetteer().find_group_name(text) or self.resolve_city(text)

    def resolve_cities(self, text: str) -> list[str]:
        """Return the cities of the province or group that `text` names, or a list of the one place that it names."""
        gazetteer = self.get_gazetteer()
        return gazetteer.resolve_arguments([text]) if gazetteer.find_group_name(text) else [self.resolve_city(text)]

    def resolve_name_or_default(self, text: str | None) -> str | None:
        """Resolve `text` as `resolve_name` does, or return the default if `text` is empty.

        The default is the first entry of the `cities` setting if that is a province or group, and otherwise the first
        watched city, or None if there is none.
        """
        if text:
            return self.resolve_name(text)
        configured_names = self.settings.cities
        group = self.get_gazetteer().find_group_name(configured_names[0]) if configured_names else None
        return group or self.resolve_city_or_default(None)

    def resolve_city_or_default(self, text: str | None) -> str | None:
        """Resolve `text` as `resolve_city` does, or default to the first watched city. Return None if there is none."""
        return self.resolve_city(text) if text else next(iter(self.list_watched_cities()), None)

    def list_watched_cities(self) -> list[str]:
        """Return the cities in the settings or, if there are none, the cities that have published forecasts.

        Configured cities keep their order, unless the setting includes "all". Otherwise the cities are sorted by
        administrative code.
        """
        configured_names = self.settings.cities
        if configured_names and not any(map(is_all_keyword, configured_names)):
            return self.get_gazetteer().resolve_setting(configured_names, "cities", [])
        with self.database.read() as connection:

            def load_cities() -> list[str]:
                if configured_names:
                    return _sort_by_code(self.get_gazetteer().resolve_setting(configured_names, "cities", []))
                return _sort_by_code(list_published_cities(connection))

            return list(self.get_cached(connection, "watched cities", load_cities))

    def resolve_model(self, name: str) -> str:
        """Return `name` if it is a known model or source. Otherwise raise a 422."""
        try:
            with self.database.read() as connection:
                return validate_model_name(connection, name)
        except UsageError as error:
            raise HTTPException(422, prefix_with_name("model", str(error))) from None

    def list_models(self) -> list[str]:
        """Return the names of all known models and imported forecast sources."""
        with self.database.read() as connection:
            return list_known_models(connection)

    def get_health(self, time: datetime | None = None) -> HealthReport:
        """Run the health check of `airq status` at `time`, by default the current time."""
        time = time or self.clock()
        return check_health(self.database, self.settings, time, settings_problems=self.settings_problems)


def require_published_issue(connection: Connection, issue_id: int, city: str | None = None) -> Issue:
    """Load the issue `issue_id`. Raise a 404 unless it exists, is published, and is for `city` if that is given."""
    issue = get_issue(connection, issue_id)
    if issue and issue.model == PUBLISHED and city in (None, issue.city):
        return issue
    if city:
        raise HTTPException(404, Message("web.city_issue_not_found", id=issue_id, city=city))
    raise HTTPException(404, Message("web.issue_not_found", id=issue_id))


def _sort_by_code(cities: list[str]) -> list[str]:
    """Sort `cities` by administrative code, so 北京 is first and provinces are together. Uncoded places go last."""
    return sorted(cities, key=lambda name: get_cached_place(name).code or inf)


async def _get_context(request: Request) -> AppContext:
    return request.app.state.context


CurrentContext = Annotated[AppContext, Depends(_get_context)]
