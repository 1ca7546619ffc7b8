"""The overview of the watched cities, a province or a group: what is coming, where, and what needs attention."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from math import ceil
from typing import Any, NamedTuple, TypeVar

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.evidence import get_observed_daily_aqi
from airq_app.web.headlines import MainEvent, find_main_event, format_region_headline
from airq_app.web.parameters import CityName, OptionalTime, PositiveId
from airq_app.web.readiness import load_readiness_card
from airq_app.web.readings import load_daily_substitutes, load_latest_readings
from airq_app.web.rendering import render_page
from airq_app.web.search import get_regions
from airq_app.web.view import CurrentView, PageView
from airq_app.web.warning_days import WarningDays, load_warning_days
from airq_core.clock import DAY, floor_day
from airq_core.domain.variables import LEADS, RESOLUTIONS, WARNING_COLOURS
from airq_core.forecasting.issue_values import IssuedDay, extract_issued_days
from airq_core.operations.health import HealthReport, split_city_problem
from airq_core.store.alerts import list_episodes
from airq_core.store.amendments import Amendment, find_amendments, get_effective_amendments
from airq_core.store.browsing import list_open_alerts
from airq_core.store.cities import list_cities_with_data
from airq_core.store.history import load_history
from airq_core.store.issues import Issue, find_newest_issues, is_made_without_weather, preload_forecasts

NoteT = TypeVar("NoteT")

router = APIRouter()
CITIES_PER_PAGE = 21  # every province fits on one page
MAX_DISPLAYED_ALERTS = 4


class CityOutlook(NamedTuple):
    """One row of the list of watched cities."""

    name: str
    issues: list[Issue]  # the newest at each resolution
    days: dict[datetime, IssuedDay]
    amendments: dict[datetime, Amendment]


@dataclass(frozen=True)
class RegionSummary:
    """The issue, the warnings and the main event of each city that has a current daily forecast."""

    issues: dict[str, Issue]
    warnings: dict[str, WarningDays]
    events: dict[str, MainEvent]

    def count_cities_by_colour(self) -> dict[str, int]:
        """Count the cities by their highest warning colour, from red down."""
        counts = Counter(event.warning.colour for event in self.events.values() if event.warning)
        return {colour: counts[colour] for colour in reversed(WARNING_COLOURS) if counts[colour]}


@router.get("/")
def show_overview_page(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    page: PositiveId = 1,
    city: CityName | None = None,
    day: OptionalTime = None,
) -> Response:
    """Render the overview of the watched cities, or of the province or group `city`.

    `day` is only validated here. The map starts on it, if it has that day.
    """
    group = context.resolve_name(city) if city else None
    watched = context.list_watched_cities()
    cities = context.resolve_cities(group) if group else watched
    dates = [floor_day(view.as_of) + lead * DAY for lead in LEADS["daily"]]
    page_count = max(ceil(len(cities) / CITIES_PER_PAGE), 1)
    page = min(page, page_count)
    page_cities = cities[(page - 1) * CITIES_PER_PAGE : page * CITIES_PER_PAGE]
    with context.database.read() as connection:
        stored_cities = list_cities_with_data(connection)
        if not stored_cities:
            return render_page(request, "empty", section="overview", city=next(iter(watched), None))
        readings = load_latest_readings(connection, context, as_of=view.as_of)
        readings |= load_daily_substitutes(connection, page_cities or stored_cities[:1], readings, view.as_of)
        alert_values = _load_alert_values(connection, view, cities, only_cities=bool(group))
        outlooks = _load_city_outlooks(connection, page_cities, dates, view)
        summary = context.get_cached(
            connection,
            ("region summary", view.at, dates[0], *cities),
            lambda: _load_region_summary(connection, context, cities, view),
        )
        outcomes = _load_outcomes(connection, context, page_cities, dates, view)
    own_readings = [readings[name] for name in cities if name in readings]
    relevant_readings = own_readings if group else own_readings or readings.values()
    current_readings = [reading for reading in relevant_readings if reading.aqi and not reading.is_stale]
    issues = [issue for outlook in outlooks for issue in outlook.issues]
    return render_page(
        request,
        "overview",
        city=group,
        group=group,
        watched=watched,
        cities=cities,
        regions=list(get_regions(context, stored_cities)),
        has_configured_cities=bool(context.settings.cities),
        dates=dates,
        summary=summary,
        format_region_headline=format_region_headline,
        outlooks=outlooks,
        outcomes=outcomes,
        page=page,
        has_more=page < page_count,
        readings=readings,
        newest_reading=min(relevant_readings, key=lambda reading: reading.age, default=None),
        highest_reading=max(current_readings, key=lambda reading: reading.aqi or 0, default=None),
        is_all_stale=bool(readings) and all(reading.is_stale for reading in readings.values()),
        is_all_without_weather=bool(issues) and all(map(is_made_without_weather, issues)),
        **alert_values,
        readiness_card=load_readiness_card(context, view.as_of),
        **_get_health_values(_restrict_health(context.get_health(view.as_of), set(cities) if group else None, view)),
    )


def _load_alert_values(
    connection: Connection, view: PageView, cities: Sequence[str], *, only_cities: bool
) -> dict[str, Any]:
    """Load the template variables `alerts` and `episodes`.

    `alerts` has the open alerts of `cities` and then, unless `only_cities`, the others. `episodes` has the first
    `MAX_DISPLAYED_ALERTS`.
    """
    as_of = view.as_of if view.is_past else None
    alerts: Sequence[Any] = (
        list_episodes(connection, only_open=True, as_of=as_of) if as_of else list_open_alerts(connection)
    )
    city_set = set(cities)
    alerts = [alert for alert in alerts if alert.city in city_set or not only_cities]
    alerts = sorted(alerts, key=lambda alert: alert.city not in city_set)
    displayed_alerts = alerts[:MAX_DISPLAYED_ALERTS]
    episodes = list_episodes(connection, [alert.city for alert in displayed_alerts], only_open=True, as_of=as_of)
    episodes_by_id = {episode.id: episode for episode in episodes}
    return {"alerts": alerts, "episodes": [episodes_by_id[alert.id] for alert in displayed_alerts]}


def _load_city_outlooks(
    connection: Connection, cities: Sequence[str], dates: Sequence[datetime], view: PageView
) -> list[CityOutlook]:
    """Load the issues of each of `cities` as of `view`, with the days and the amendments within `dates`."""
    newest_issues = {name: find_newest_issues(connection, name, view.as_of, cities) for name in RESOLUTIONS}
    preload_forecasts(newest_issues["daily"].values())
    amendment_log = find_amendments(connection, cities, dates[0], dates[-1])
    amendments = get_effective_amendments(entry for entry in amendment_log if entry.amended_at <= view.as_of)
    outlooks = []
    for city in cities:
        issues = [by_city[city] for by_city in newest_issues.values() if city in by_city]
        daily = newest_issues["daily"].get(city)
        city_amendments = {
            day: entry for (issue_id, day), entry in amendments.items() if daily and issue_id == daily.id
        }
        outlooks.append(CityOutlook(city, issues, extract_issued_days(daily, dates[0]), city_amendments))
    return outlooks


def _load_region_summary(
    connection: Connection, context: AppContext, cities: Sequence[str], view: PageView
) -> RegionSummary:
    """Summarise the daily issues of `cities` that still have a day to come at `view.as_of`."""
    issues = find_newest_issues(connection, "daily", view.as_of, cities)
    preload_forecasts(issues.values())
    days_by_city = {city: extract_issued_days(issue, view.as_of) for city, issue in issues.items()}
    current_issues = {city: issue for city, issue in issues.items() if days_by_city[city]}
    warnings = load_warning_days(connection, context, current_issues)
    events = {city: find_main_event(days_by_city[city], warnings[city]) for city in current_issues}
    return RegionSummary(current_issues, warnings, events)


def _load_outcomes(
    connection: Connection, context: AppContext, cities: Sequence[str], dates: Sequence[datetime], view: PageView
) -> dict[str, dict[datetime, float]]:
    """Load the observed AQI of `cities` on `dates`, by city and date, or return {} unless `view` shows the outcome."""
    if not (view.is_past and view.shows_outcome):
        return {}
    end = min(dates[-1] + DAY, view.now)
    declared = context.get_gazetteer().declared
    history = load_history(connection, end, len(dates), cities, include_covariates=False, declared_places=declared)
    return {city: get_observed_daily_aqi(history, city, dates[-1], len(dates)) for city in cities}


def _restrict_health(health: HealthReport, cities: Collection[str] | None, view: PageView) -> HealthReport:
    """Keep what `health` says of `cities`, or of all if None, and of the service unless `view` is past.

    The store holds only the current state of the service's runs, fits and deliveries.
    """

    def is_relevant(city: str | None) -> bool:
        return not view.is_past if city is None else cities is None or city in cities

    return replace(
        health,
        problems=[problem for problem in health.problems if is_relevant(split_city_problem(problem)[0])],
        cities=[city_health for city_health in health.cities if is_relevant(city_health.city)],
    )


def _get_health_values(health: HealthReport) -> dict[str, Any]:
    """Return the template variables for the problems, fallbacks and gaps in `health`."""
    problems = [split_city_problem(problem) for problem in health.problems]
    # A failed run or channel comes first, so that the per-city problems that it causes cannot displace it.
    problems.sort(key=lambda city_and_problem: city_and_problem[0] is not None)
    latest_gaps = []
    for city_health in health.cities:
        if city_health.gaps:
            first_hour, last_hour = city_health.gaps[-1]
            earlier_gap_count = len(city_health.gaps) - 1
            latest_gaps.append((city_health.city, (first_hour, last_hour, earlier_gap_count)))
    return {
        "problems": _group_cities_by_note(problems),
        "fallbacks": [city_health for city_health in health.cities if city_health.fallbacks],
        "gaps": _group_cities_by_note(latest_gaps),
    }


def _group_cities_by_note(notes: Iterable[tuple[str | None, NoteT]]) -> list[tuple[NoteT, list[str]]]:
    """Group (city, note) pairs into (note, cities) pairs, in order of first occurrence.

    A pair whose city is None contributes its note but no city.
    """
    cities_by_note: dict[NoteT, list[str]] = {}
    for city, note in notes:
        cities = cities_by_note.setdefault(note, [])
        if city:
            cities.append(city)
    return list(cities_by_note.items())
