"""Check whether anything needs attention. It reads only the database, so it is quick and works with Prefect down."""

import shutil
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection, Row

from airq_core.clock import DAY, HOUR, format_age
from airq_core.domain.freshness import Freshness, LatestTimestamps, find_stopped_places
from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.i18n.formatting import RESOLUTION_NAMES
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.store import outbox
from airq_core.store.database import Database
from airq_core.store.fits import format_fit_name
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.gaps import Gap, find_recent_gaps
from airq_core.store.issues import Issue, find_newest_issues, is_forecast_stale
from airq_core.store.runs import find_last_live_run
from airq_core.store.trainings import FitStatus, list_fit_statuses
from airq_core.store.watched_places import list_watched_cities, load_gazetteer

GAP_LOOKBACK = 7 * DAY
MIN_FREE_DISK_BYTES = 1_000_000_000
MAX_PROBLEMS_PER_RUN = 3
MONITORED_FLOWS = ("hourly", "daily", "backfill", "train")


@dataclass(frozen=True)
class CityHealth:
    """The state of one city's data and forecasts. Its fields are part of `airq status --json`."""

    city: str
    newest_hour: datetime | None
    newest_day: datetime | None  # among the daily rows, without days derived from hours
    data_is_old: bool
    lost_pollutants: list[str]  # those that have stopped while others continue
    stopped: bool  # it stopped reporting long ago and is not named explicitly, so it raises no problem
    forecast_origins: dict[Resolution, datetime]
    old_forecasts: list[Resolution]  # those that are stale or missing
    fallbacks: dict[Resolution, str]
    gaps: list[Gap]  # within GAP_LOOKBACK before the newest hour


@dataclass(frozen=True)
class HealthReport:
    """The state of an installation. Its fields are part of `airq status --json`."""

    checked_at: datetime
    problems: list[str]
    cities: list[CityHealth]
    models: list[FitStatus]
    last_runs: dict[str, dict]  # by flow
    undelivered_alerts: int
    disk_free_bytes: int

    @property
    def ok(self) -> bool:
        """Whether there are no problems."""
        return not self.problems


def check_health(
    database: Database,
    settings: Settings,
    now: datetime,
    cities: Sequence[str] | None = None,
    settings_problems: Sequence[str] = (),
) -> HealthReport:
    """Check the data, forecasts, fits, runs, alert deliveries and disk space, and report every problem.

    Args:
        cities: The cities to check. The default is the watched cities or, without any, those that have a forecast.
        settings_problems: Errors in the settings, which come first in the report.
    """
    gazetteer = load_gazetteer(database, settings, lazy=True)
    names = gazetteer.resolve_arguments(cities) if cities else gazetteer.resolve_setting(settings.cities, "cities", [])
    names = names or list_watched_cities(database, settings, now)
    explicit_names = gazetteer.resolve_explicit_names(cities or settings.cities)
    staleness_threshold = settings.alerts.lost_after_hours * HOUR
    with database.read() as connection:
        city_states, city_problems = _check_cities(connection, names, explicit_names, now, staleness_threshold)
        fit_statuses = list_fit_statuses(connection, [state.city for state in city_states])
        last_runs = _load_last_runs(connection, now)
        undelivered = outbox.list_undelivered_messages(connection, now - DAY)
    free_bytes = _get_free_disk_bytes(settings.home)

    problems = [*settings_problems, *city_problems]
    if not city_states:
        problems.append(Message("health.no_watched_cities"))
    stopped_cities = {state.city for state in city_states if state.stopped}
    problems += _describe_fit_problems([fit for fit in fit_statuses if fit.city not in stopped_cities], now)
    if not settings.feeds.enabled and not settings.weather.enabled:
        last_runs.pop("backfill", None)  # it has nothing to fetch, so an earlier failure no longer matters
    problems += _describe_run_problems(last_runs)
    problems += _describe_delivery_problems(undelivered)
    if free_bytes < MIN_FREE_DISK_BYTES:
        problems.append(Message("health.low_disk_space", count=round(free_bytes / 1e6), folder=settings.home))
    return HealthReport(now, problems, city_states, fit_statuses, last_runs, len(undelivered), free_bytes)


def split_city_problem(problem: str) -> tuple[str | None, str]:
    """Split one of a report's problems into its city, or None if it concerns no city, and the remaining text."""
    if isinstance(problem, Message) and "problem" in problem.arguments:
        return problem.arguments["city"], problem.arguments["problem"]
    return None, problem


def _check_cities(
    connection: Connection,
    names: list[str],
    explicit_names: Collection[str],
    now: datetime,
    staleness_threshold: timedelta,
) -> tuple[list[CityHealth], list[str]]:
    """Return the state of each city in `names` (if empty, of each city with a forecast), and their problems.

    A city that stopped reporting long ago has no problems, unless it is among `explicit_names`.
    """
    issues_by_city: defaultdict[str, dict[Resolution, Issue]] = defaultdict(dict)
    for resolution in RESOLUTIONS:
        for city, issue in find_newest_issues(connection, resolution, now, names or None).items():
            issues_by_city[city][resolution] = issue
    timestamps_by_city = load_newest_timestamps(connection, names or sorted(issues_by_city), now)
    stopped_cities = find_stopped_places(timestamps_by_city, explicit_names)
    newest_hours = {city: _get_newest_end_time(timestamps, "hourly") for city, timestamps in timestamps_by_city.items()}
    last_hours = {city: hour for city, hour in newest_hours.items() if hour and city not in stopped_cities}
    gaps = find_recent_gaps(connection, last_hours, GAP_LOOKBACK)

    states = []
    problems: list[str] = []
    for city, timestamps in timestamps_by_city.items():
        freshness = Freshness.from_timestamps(city, timestamps, now, staleness_threshold)
        is_stopped = city in stopped_cities
        state = _build_city_health(
            city, timestamps, freshness, issues_by_city[city], gaps.get(city, []), is_stopped, now
        )
        states.append(state)
        if not is_stopped:
            for problem in _describe_city_problems(state, freshness, now):
                problems.append(Message("health.city_problem", city=city, problem=problem))
    return states, problems


def _build_city_health(
    city: str,
    timestamps: LatestTimestamps,
    freshness: Freshness,
    issues: Mapping[Resolution, Issue],
    gaps: list[Gap],
    is_stopped: bool,
    now: datetime,
) -> CityHealth:
    """Summarise one city from its newest observation `timestamps`, published `issues` and `gaps`.

    No fallbacks are listed if it `is_stopped`.
    """
    newest_hour = _get_newest_end_time(timestamps, "hourly")
    newest_day_end = _get_newest_end_time(timestamps, "daily")
    has_only_daily_data = freshness.newest and not freshness.hourly
    expected_resolutions: Sequence[Resolution] = ["daily"] if has_only_daily_data else RESOLUTIONS
    fallbacks = {}
    if not is_stopped:
        fallbacks = {resolution: issue.fallback for resolution, issue in issues.items() if issue.fallback}
    return CityHealth(
        city=city,
        newest_hour=newest_hour,
        newest_day=newest_day_end - DAY if newest_day_end else None,
        data_is_old=freshness.is_stale,
        lost_pollutants=list(freshness.lost),
        stopped=is_stopped,
        forecast_origins={resolution: issue.origin for resolution, issue in issues.items()},
        old_forecasts=[
            resolution
            for resolution in expected_resolutions
            if resolution not in issues or is_forecast_stale(issues[resolution], now)
        ],
        fallbacks=fallbacks,
        gaps=gaps,
    )


def _get_newest_end_time(timestamps: LatestTimestamps, resolution: Resolution) -> datetime | None:
    """Return the latest of the pollutants' `timestamps` at `resolution`, if there is one."""
    end_times = (time for (series_resolution, _), time in timestamps.items() if series_resolution == resolution)
    return max(end_times, default=None)


def _load_last_runs(connection: Connection, now: datetime) -> dict[str, dict]:
    """Load the state, start time and problems of the last ended live run of each monitored flow that has one."""
    last_runs = {}
    for flow in MONITORED_FLOWS:
        if run := find_last_live_run(connection, now, flow):
            last_runs[flow] = {"state": run.state, "started_at": run.started_at, "problems": run.problems}
    return last_runs


def _get_free_disk_bytes(path: Path) -> int:
    """Return the free space on the disk of `path`, or of its nearest existing parent."""
    existing_path = next(candidate for candidate in (path, *path.parents) if candidate.exists())
    return shutil.disk_usage(existing_path).free


def _describe_city_problems(state: CityHealth, freshness: Freshness, now: datetime) -> Iterator[str]:
    """Yield a message for missing, stale or lost data, and for each missing, stale or fallback forecast."""
    if not freshness.newest:
        yield Message("health.no_data")
    elif freshness.is_stale:
        yield Message("health.stale_data", age=format_age(now - freshness.newest))
    yield from freshness.describe_lost()
    for resolution in state.old_forecasts:
        resolution_name = RESOLUTION_NAMES[resolution]
        if origin := state.forecast_origins.get(resolution):
            yield Message("health.stale_forecast", resolution=resolution_name, age=format_age(now - origin))
        else:
            yield Message("health.no_forecast", resolution=resolution_name)
    for resolution, label in state.fallbacks.items():
        yield join_sentences(Message("health.fallback_forecast", resolution=RESOLUTION_NAMES[resolution]), label)


def _describe_fit_problems(fit_statuses: Sequence[FitStatus], now: datetime) -> Iterator[str]:
    """Yield a message for each fit whose training failed, or that is stale."""
    for fit in fit_statuses:
        name = format_fit_name(fit.model, fit.city)
        if fit.broken:
            yield join_sentences(Message("health.fit_failed", model=name), fit.problem)
        elif fit.trained_through and fit.is_stale(now):
            yield Message("health.stale_fit", model=name, age=format_age(now - fit.trained_through))


def _describe_run_problems(last_runs: Mapping[str, dict]) -> Iterator[str]:
    """Yield a message, with its first problems, for each flow whose last run failed or was interrupted."""
    for flow, run in last_runs.items():
        if run["state"] == "completed":
            continue
        if run["state"] == "failed":
            summary = Message("health.run_failed", flow=flow)
        else:
            summary = Message("health.run_interrupted", flow=flow)
        yield join_sentences(summary, *run["problems"][:MAX_PROBLEMS_PER_RUN])


def _describe_delivery_problems(undelivered: Sequence[Row]) -> Iterator[str]:
    """Yield one message for each channel in the oldest-first `undelivered` rows, with their count and last error."""
    last_errors = {row.channel: row.error for row in undelivered if row.error}
    for channel, count in Counter(row.channel for row in undelivered).items():
        summary = Message("health.undelivered_messages", name=channel, count=count)
        yield join_sentences(summary, last_errors.get(channel, ""))
