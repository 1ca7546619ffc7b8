"""Fetching the latest weather and CAMS forecasts. Problems are returned, not raised, since forecasting can continue."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from math import ceil
from typing import NamedTuple

import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.places import Place
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.sources.open_meteo.client import WILL_RETRY_MESSAGE, OpenMeteoClient
from airq_core.sources.open_meteo.model_runs import (
    ModelRun,
    choose_issue_time,
    describe_stall,
    fetch_latest_run,
    find_unchanged_places,
)
from airq_core.sources.open_meteo.places import WeatherPlaces
from airq_core.sources.open_meteo.products import CAMS_FORECAST, WEATHER_FORECAST, Product, get_model_name
from airq_core.sources.open_meteo.quota import CallQuota
from airq_core.sources.open_meteo.request_records import format_batch_name, list_requested_spans
from airq_core.store.database import Database
from airq_core.store.guidance.records import load_issues_between
from airq_core.tabular.schemas import TIME_DTYPE

PLACE_BATCH_SIZE = 50
MAX_NAMES_IN_MESSAGE = 5
# CAMS, and the weather of places that are not forecast, are fetched at most this often.
MIN_SLOW_REFRESH_HOURS = 12
# Refresh intervals are aligned to these times. The weather models' runs of 00 and 12 UTC have arrived by 17:00 and
# 05:00, and CAMS's arrive at about 17:45 and 05:45.
WEATHER_REFRESH_ANCHOR = datetime(2024, 1, 1, 5)
CAMS_REFRESH_ANCHOR = datetime(2024, 1, 1, 6)


class _RefreshGroup(NamedTuple):
    """Places whose forecasts are fetched at the same interval."""

    places: list[Place]
    interval_hours: int


@dataclass
class _FetchOutcome:
    """What the requests of one fetch have found."""

    errors: list[str] = field(default_factory=list)
    short_forecast_places: list[str] = field(default_factory=list)  # their forecasts end before the minimum horizon
    run_times: list[datetime] = field(default_factory=list)  # for each place, since when its run has been served


def fetch_weather(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> list[str]:
    """Fetch and store the latest weather forecast for each place that is due, and return the problems to report.

    A response that repeats the stored run is not stored. Nothing is done unless `weather.enabled`.
    """
    if not settings.weather.enabled:
        return []
    places = WeatherPlaces.from_store(database, settings, cities, now)
    return places.problems + _fetch_product(database, settings, WEATHER_FORECAST, places, now)


def fetch_cams(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> list[str]:
    """Fetch and store the latest CAMS forecast for each forecast place that is due, and return the problems to report.

    Nothing is done unless `weather.enabled` and `weather.cams`.
    """
    if not (settings.weather.enabled and settings.weather.cams):
        return []
    places = WeatherPlaces.from_store(database, settings, cities, now)
    return _fetch_product(database, settings, CAMS_FORECAST, places, now)


def estimate_live_calls(settings: Settings, places: WeatherPlaces) -> tuple[float, float]:
    """Return the maximum number of calls that fetching the latest forecasts costs in an hour, and in a day."""
    products = [WEATHER_FORECAST, CAMS_FORECAST] if settings.weather.cams else [WEATHER_FORECAST]
    hourly_calls = []
    daily_calls = []
    for product in products:
        for group in _list_refresh_groups(settings, product, places):
            calls_per_refresh = len(group.places) * product.compute_call_weight()
            hourly_calls.append(calls_per_refresh)
            daily_calls.append(calls_per_refresh * ceil(24 / group.interval_hours))
    return sum(hourly_calls), sum(daily_calls)


def abbreviate_names(names: list[str], max_count: int) -> list[str]:
    """Return the first `max_count` of `names`, followed by an ellipsis if there are more."""
    return [*names[:max_count], "…"] if len(names) > max_count else names


def _list_refresh_groups(settings: Settings, product: Product, places: WeatherPlaces) -> list[_RefreshGroup]:
    """Return the places that get `product`, grouped by refresh interval, in order of priority."""
    refresh_hours = settings.weather.refresh_hours
    slow_refresh_hours = max(refresh_hours, MIN_SLOW_REFRESH_HOURS)
    if product is WEATHER_FORECAST:
        return [_RefreshGroup(places.forecast, refresh_hours), _RefreshGroup(places.non_forecast, slow_refresh_hours)]
    return [_RefreshGroup(places.forecast, slow_refresh_hours)]


def _fetch_product(
    database: Database, settings: Settings, product: Product, places: WeatherPlaces, now: datetime
) -> list[str]:
    """Store a forecast for each place that is due, unless it repeats the stored run. Return the problems to report.

    A forecast that ends before `product.min_horizon` is not stored either. The first failed request ends the fetch.
    """
    groups = _list_refresh_groups(settings, product, places)
    all_places = [place for group in groups for place in group.places]
    if not all_places:
        return []
    model = get_model_name(product, settings)
    last_issued = _load_last_issue_times(database, product, model, all_places, now)
    run = fetch_latest_run(product, settings, now)
    queues = [_select_due_places(product, group, last_issued, run, now) for group in groups]
    horizon_time = floor_hour(now) + product.min_horizon

    outcome = _FetchOutcome()
    with OpenMeteoClient(product, settings, CallQuota(database, now)) as client:
        while batch := _pop_batch(queues):
            try:
                table = client.fetch_forecasts(batch, now)
            except FeedError as error:
                outcome.errors.append(str(error))
                break

            previous_times = {place.name: last_issued[place.name] for place in batch if place.name in last_issued}
            unchanged = find_unchanged_places(product, table, _load_issues(database, product, previous_times))
            outcome.run_times += [previous_times[name] for name in unchanged]
            if unchanged and unchanged == previous_times.keys():
                # Every place that was fetched since then has this run too, so its request would be wasted.
                served_since = min(previous_times.values())
                queues = [_select_issued_before(queue, last_issued, served_since) for queue in queues]

            changed = [place.name for place in batch if place.name not in unchanged]
            long_enough = set(table.loc[table["valid_at"] == horizon_time, "city"])
            outcome.short_forecast_places += [name for name in changed if name not in long_enough]
            issue_times = {
                name: choose_issue_time(run, previous_times.get(name), now) for name in changed if name in long_enough
            }
            outcome.run_times += issue_times.values()
            new_rows = _select_new_rows(table, issue_times, previous_times)
            places.save_forecasts(database, new_rows, format_batch_name(product.source, model, batch), now)
    return _list_problems(outcome, product, settings, run, now)


def _pop_batch(queues: list[list[Place]]) -> list[Place]:
    """Remove and return up to PLACE_BATCH_SIZE places from the first of `queues` that is not empty."""
    queue = next(filter(None, queues), [])
    batch = queue[:PLACE_BATCH_SIZE]
    del queue[:PLACE_BATCH_SIZE]
    return batch


def _list_problems(
    outcome: _FetchOutcome, product: Product, settings: Settings, run: ModelRun | None, now: datetime
) -> list[str]:
    """Return the messages for the errors in `outcome`, for a stalled model, and for forecasts that end too soon."""
    problems = list(outcome.errors)
    run_times = list(outcome.run_times)
    if outcome.short_forecast_places and run:
        run_times.append(run.available_at)
    stall = describe_stall(product, settings, min(run_times), now) if run_times else None
    if stall:
        problems.append(stall)
    if outcome.short_forecast_places:
        names = abbreviate_names(outcome.short_forecast_places, MAX_NAMES_IN_MESSAGE)
        horizon_day = (floor_hour(now) + product.min_horizon).date()
        message = Message("weather.forecast_too_short", source=product.source, names=names, day=horizon_day)
        problems.append(join_sentences(message, WILL_RETRY_MESSAGE))
    return problems


def _load_last_issue_times(
    database: Database, product: Product, model: str, places: Sequence[Place], now: datetime
) -> dict[str, datetime]:
    """Return, by place name, the time of its last complete live issue from `model` for its present position.

    Issues that end too early to overlap a new response are ignored.
    """
    with database.read() as connection:
        spans = list_requested_spans(connection, places, product.source, model, now - product.past_days * DAY)
    is_live = (spans["issued_at"] == spans["last_issued_at"]) & (spans["issued_at"] <= now)
    is_complete = spans["last_valid_at"] - spans["first_valid_at"] >= product.min_horizon - DAY
    times = spans[spans["is_current"] & is_live & is_complete].groupby("city")["issued_at"].max()
    return {str(name): time.to_pydatetime() for name, time in times.items()}


def _select_due_places(
    product: Product, group: _RefreshGroup, last_issued: Mapping[str, datetime], run: ModelRun | None, now: datetime
) -> list[Place]:
    """Return the places of `group` that have no issue from the current refresh interval.

    If `run` is known and not overdue, places that already have it are not due. If the model runs no more often than the
    interval, all others are.
    """
    anchor = CAMS_REFRESH_ANCHOR if product is CAMS_FORECAST else WEATHER_REFRESH_ANCHOR
    interval = group.interval_hours * HOUR
    fresh_since = now - (now - anchor) % interval
    if run and not run.is_overdue(now):
        # If the model runs no more often than it is fetched, each run is fetched as soon as it is available.
        fresh_since = run.available_at if run.update_interval >= interval else min(fresh_since, run.available_at)
    return _select_issued_before(group.places, last_issued, fresh_since)


def _select_issued_before(places: Sequence[Place], last_issued: Mapping[str, datetime], time: datetime) -> list[Place]:
    """Return the `places` whose time in `last_issued` is before `time`, or absent."""
    return [place for place in places if last_issued.get(place.name, datetime.min) < time]


def _load_issues(database: Database, product: Product, issue_times: Mapping[str, datetime]) -> pd.DataFrame:
    """Load the stored rows of the one issue of `product` that `issue_times` gives for each place name."""
    # Without places any period will do, and the result is an empty table with the right columns.
    first = min(issue_times.values(), default=WEATHER_REFRESH_ANCHOR)
    last = max(issue_times.values(), default=WEATHER_REFRESH_ANCHOR)
    with database.read() as connection:
        rows = load_issues_between(connection, list(issue_times), [product.source], first, last)
    return rows[rows["issued_at"] == _look_up_place_times(rows, issue_times)]


def _select_new_rows(
    table: pd.DataFrame, issue_times: Mapping[str, datetime], last_issued: Mapping[str, datetime]
) -> pd.DataFrame:
    """Return the rows of `table` to store for the places in `issue_times`, with those times as `issued_at`.

    Hours that were already past at a place's time in `last_issued` have not changed, and are omitted.
    """
    was_past = table["valid_at"] <= _look_up_place_times(table, last_issued)
    rows = table[table["city"].isin(list(issue_times)) & ~was_past]
    return rows.assign(issued_at=_look_up_place_times(rows, issue_times))


def _look_up_place_times(table: pd.DataFrame, times: Mapping[str, datetime]) -> NDArray:
    """Return [row]: the time that `times` gives for the `city` of each row of `table`, or NaT."""
    return pd.Series(times, dtype=TIME_DTYPE).reindex(table["city"]).to_numpy()
