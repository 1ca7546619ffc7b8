"""The city page: observations, the daily and hourly forecasts with their members, and any past issue."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from math import isnan
from typing import Annotated, Any

import pandas as pd
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel
from sqlalchemy import Connection

from airq_app.web import evidence
from airq_app.web.city_charts import build_daily_history_figure, build_forecast_figure
from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.headlines import find_main_event, format_city_headline
from airq_app.web.issue_navigation import IssueView, get_step_parameters
from airq_app.web.page_translator import PageTranslator
from airq_app.web.parameters import CityName, PositiveId
from airq_app.web.readings import LatestReading, load_daily_substitutes, load_latest_readings
from airq_app.web.rendering import (
    MISSING_TEXT,
    create_page_translator,
    format_concentration,
    format_number,
    render_page,
)
from airq_app.web.stations import load_station_table
from airq_app.web.timeline import Timeline, list_timeline_dates
from airq_app.web.view import CurrentView, PageView
from airq_app.web.warning_days import load_warning_days
from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import LEADS, POLLUTANTS, THRESHOLDS, Variable
from airq_core.forecasting.explanation import CAUTION, load_explanation
from airq_core.forecasting.issue_values import extract_hourly_aqi, extract_issued_days, has_issue_ended
from airq_core.history import History
from airq_core.store.alerts import list_episodes
from airq_core.store.amendments import find_amendments, get_effective_amendments
from airq_core.store.browsing import find_first_observation_time
from airq_core.store.dispersion import load_dispersion
from airq_core.store.history import load_history
from airq_core.store.issues import Issue, find_next_issue, find_previous_issue

router = APIRouter()
CHART_HOURS_BEFORE_ORIGIN = 72
OBSERVED_DAYS_AFTER_ORIGIN = len(LEADS["daily"]) + 1
MIN_SHOWN_DUST_PROBABILITY = 0.05
TAB_VARIABLES = ("aqi", *POLLUTANTS)


class CityQuery(BaseModel):
    issue: PositiveId | None = None
    step: PositiveId | None = None  # the displayed issue, reached by Earlier or Later from `issue` or `at`
    variable: Variable = "aqi"  # the tab of the hourly chart
    days: Variable | None = None  # the tab of the chart of all observed days; setting it shows that chart


@dataclass(frozen=True)
class HourlyOutlook:
    """The key times and the peak of an hourly AQI forecast. An hour is polluted if its AQI exceeds 100."""

    is_polluted: bool
    starts_at: datetime | None  # the first polluted hour, unless it is the first hour
    clears_at: datetime | None  # the hour after the last polluted one, unless that is beyond the forecast
    peak: float
    peak_at: datetime
    peak_change: float | None  # since the previous issue, over the same hours


@dataclass(frozen=True)
class DustOutlook:
    """What an hourly forecast says of dust."""

    probability: float  # that it has arrived by the last hour
    alert_at: datetime | None  # the first hour at which the default dust rule fires


@router.get("/cities")
def redirect_to_city(
    request: Request, context: CurrentContext, view: CurrentView, city: CityName | None = None
) -> Response:
    """Redirect the search box to the page of `city`, or by default to that of the first watched city."""
    is_group = city and context.get_gazetteer().find_group_name(city)
    name = city if is_group else context.resolve_city_or_default(city)
    if not name:
        return render_page(request, "empty", section="city")
    return RedirectResponse(view.build_url(f"/cities/{name}"))


@router.get("/cities/{city:path}")
def show_city_page(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    city: CityName,
    query: Annotated[CityQuery, Query()],
) -> Response:
    """Render the page of `city` for the issues that `view` and `query` select. A group redirects to its overview."""
    gazetteer = context.get_gazetteer()
    if group := gazetteer.find_group_name(city):
        return RedirectResponse(view.build_url("/", city=group))
    city = context.resolve_city(city)
    with context.database.read() as connection:
        if query.issue:
            start_view = IssueView.from_issue(connection, city, query.issue)
        else:
            start_view = IssueView.from_page_view(connection, city, view)
        issue_view = IssueView.from_issue(connection, city, query.step) if query.step else start_view
        is_issue_selected = bool(query.issue or query.step)
        if is_issue_selected:
            view = replace(view, at=issue_view.as_of)
        readings = load_latest_readings(connection, context, city, view.as_of)
        reading = (readings | load_daily_substitutes(connection, [city], readings, view.as_of)).get(city)
        has_only_days = reading is not None and reading.resolution == "daily"
        forecast_view = _choose_forecast_view(view, issue_view, reading)
        daily = issue_view.issues["daily"]
        hourly = issue_view.issues["hourly"]
        if hourly and has_issue_ended(hourly, forecast_view.as_of):
            hourly = None
        issues = {"hourly": hourly, "daily": daily}
        previous_issues = {name: issue and find_previous_issue(connection, issue) for name, issue in issues.items()}
        next_issues = {name: issue and find_next_issue(connection, issue) for name, issue in issues.items()}
        history = load_history(
            connection,
            min(forecast_view.as_of + OBSERVED_DAYS_AFTER_ORIGIN * DAY, forecast_view.observed_until),
            evidence.REVIEW_DAY_COUNT + 1 + OBSERVED_DAYS_AFTER_ORIGIN * forecast_view.shows_outcome,
            [city],
            include_covariates=False,
            declared_places=gazetteer.declared,
        )
        # An issue is amended after it takes effect, and is shown with its amendments when it is selected by its ID.
        amended_until = view.now if is_issue_selected else view.observed_until
        daily_values = _load_daily_values(connection, context, history, daily, forecast_view.as_of, amended_until)
        hourly_members = evidence.load_member_issues(connection, hourly) if hourly else {}
        episodes = list_episodes(connection, [city], only_open=True, as_of=view.as_of if view.is_past else None)
        review_rows = evidence.build_review_rows(connection, history, city, forecast_view.as_of)
        stations = load_station_table(connection, context, city, forecast_view.as_of)
        observed_days = None
        if query.days or (has_only_days and not daily_values["days"]):
            observed_days = _load_observed_days(connection, city, view.observed_until)

    translator = create_page_translator(request)
    models = context.list_models()
    origin = floor_hour(hourly.origin if hourly else forecast_view.as_of)
    last_hour = hourly.get_valid_time(hourly.last_lead) if hourly else origin
    hour_count = (last_hour - origin) // HOUR + CHART_HOURS_BEFORE_ORIGIN
    observed_hours = evidence.get_observed_window(history, city, "hourly", last_hour, hour_count)
    previous_hourly = previous_issues["hourly"]
    hourly_figures = {
        variable: build_forecast_figure(
            translator, variable, observed_hours, hourly, previous_hourly, hourly_members, models
        )
        for variable in TAB_VARIABLES
    }
    daily_figures = {}
    if observed_days is not None:
        daily_figures = {name: build_daily_history_figure(translator, name, observed_days) for name in TAB_VARIABLES}
    return render_page(
        request,
        "city",
        city=city,
        watched=context.list_watched_cities(),
        query=query,
        view=view,
        forecast_view=forecast_view,
        has_lapsed=forecast_view != view and any(issue_view.issues.values()),
        has_only_days=has_only_days,
        reading=reading,
        episodes=episodes,
        issues=issues,
        previous_issues=previous_issues,
        next_issues=next_issues,
        get_step_parameters=partial(get_step_parameters, start_view=start_view, current_view=issue_view),
        **daily_values,
        previous_days=extract_issued_days(previous_issues["daily"]),
        format_city_headline=format_city_headline,
        hourly_figures=hourly_figures,
        hourly_rows=_format_hourly_rows(translator, hourly) if hourly else [],
        outlook=_compute_hourly_outlook(hourly, previous_hourly, forecast_view.as_of) if hourly else None,
        dust_outlook=_extract_dust_outlook(hourly) if hourly else None,
        observed_days=observed_days,
        daily_figures=daily_figures,
        stations=stations,
        review_rows=review_rows,
    )


def _choose_forecast_view(view: PageView, issue_view: IssueView, reading: LatestReading | None) -> PageView:
    """Return the moment around which the forecasts and observations are shown. It is `view` if a forecast is current.

    If every issue has ended, it is their newest origin. Without an issue, it is the end of a stale `reading`. What
    was observed between that moment and `view` is then shown as the outcome.
    """
    issues = [issue for issue in issue_view.issues.values() if issue]
    if not all(has_issue_ended(issue, view.as_of) for issue in issues):
        return view
    if issues:
        return PageView(view.observed_until, max(issue.origin for issue in issues), shows_outcome=True)
    return (
        PageView(view.observed_until, view.as_of - reading.age, shows_outcome=True)
        if reading and reading.is_stale
        else view
    )


def _load_daily_values(
    connection: Connection,
    context: AppContext,
    history: History,
    issue: Issue | None,
    since: datetime,
    amended_until: datetime,
) -> dict[str, Any]:
    """Load the template variables for the days of the daily `issue` from the date of `since` on.

    They are the days, with their main event, timeline, amendments, members, weather, explanation and dispersion. If
    there are no such days, only an empty `days` is returned.
    """
    days = extract_issued_days(issue, since)
    if issue is None or not days:
        return {"days": {}}
    dates = list_timeline_dates(days)
    amendment_log = find_amendments(connection, [issue.city], min(days), max(days))
    amendments = get_effective_amendments(entry for entry in amendment_log if entry.amended_at <= amended_until)
    members = evidence.load_member_issues(connection, issue)
    warnings = load_warning_days(connection, context, {issue.city: issue})[issue.city]
    observed_aqi = evidence.get_observed_daily_aqi(history, issue.city, dates[-1], len(dates))
    return {
        "days": days,
        "event": find_main_event(days, warnings),
        "timeline": Timeline(dates, days, observed_aqi, warnings),
        "values_by_day": {issue.get_valid_time(lead): values for lead, values in issue.decode_by_lead().items()},
        "amendments": {day: amendment for (issue_id, day), amendment in amendments.items() if issue_id == issue.id},
        "comparison": evidence.compare_members(issue, members, list(days)),
        "weather": evidence.load_issue_weather(connection, issue, dates),
        "explanation": load_explanation(connection, [issue]),
        "explanation_caution": CAUTION,
        "dispersion_by_day": context.get_cached(
            connection, ("dispersion", issue.id), lambda: load_dispersion(connection, [issue])[issue.city]
        ),
    }


def _load_observed_days(connection: Connection, city: str, now: datetime) -> pd.DataFrame | None:
    """Load the daily values of `city`, indexed by date over its observed period. Return None if it has none."""
    first = find_first_observation_time(connection, city, "daily", None)
    if first is None:
        return None
    history = load_history(connection, now, max((now - first).days, 0), [city], include_covariates=False)
    table = history.daily.table(city)
    observed_dates = table.dropna(how="all").index
    return table.loc[observed_dates[0] : observed_dates[-1]] if len(observed_dates) else None


def _format_hourly_rows(translator: PageTranslator, issue: Issue) -> list[tuple[str, list[str]]]:
    """Format each hour of `issue` as its time and its table cells: the AQI, its 80% range and each pollutant."""
    forecast = issue.forecast
    times = forecast.valid_at[0].tolist()
    values = forecast.value[0, 0].tolist()
    lows = forecast.q10[0, 0, :, AQI_INDEX].tolist()
    highs = forecast.q90[0, 0, :, AQI_INDEX].tolist()
    rows = []
    for time, (*concentrations, aqi), low, high in zip(times, values, lows, highs, strict=True):
        range_text = MISSING_TEXT if isnan(low) else f"{format_number(low)}–{format_number(high)}"
        cells = [format_number(aqi), range_text, *map(format_concentration, concentrations, POLLUTANTS)]
        rows.append((translator.format_time(time), cells))
    return rows


def _compute_hourly_outlook(issue: Issue, previous_issue: Issue | None, since: datetime) -> HourlyOutlook | None:
    """Summarise the hours of `issue` after `since`. Return None if their AQI is constant, as persistence's is."""
    aqi_by_hour = {hour: aqi for hour, aqi in extract_hourly_aqi(issue).items() if hour > since}
    if len(set(aqi_by_hour.values())) < 2:
        return None
    polluted_hours = [hour for hour, aqi in aqi_by_hour.items() if aqi > THRESHOLDS[0]]
    peak_at = max(aqi_by_hour, key=lambda hour: aqi_by_hour[hour])
    peak = aqi_by_hour[peak_at]
    previous_aqi_by_hour = extract_hourly_aqi(previous_issue) if previous_issue else {}
    previous_peak = max((aqi for hour, aqi in previous_aqi_by_hour.items() if hour in aqi_by_hour), default=None)
    return HourlyOutlook(
        is_polluted=bool(polluted_hours),
        starts_at=polluted_hours[0] if polluted_hours and polluted_hours[0] > min(aqi_by_hour) else None,
        clears_at=polluted_hours[-1] + HOUR if polluted_hours and polluted_hours[-1] < max(aqi_by_hour) else None,
        peak=peak,
        peak_at=peak_at,
        peak_change=None if previous_peak is None else peak - previous_peak,
    )


def _extract_dust_outlook(issue: Issue) -> DustOutlook | None:
    """Summarise the dust in the hourly `issue`. Return None if its probability is missing or negligible."""
    forecast = issue.forecast
    probability = float(forecast.dust[0, 0, -1])
    if not probability >= MIN_SHOWN_DUST_PROBABILITY:
        return None
    alert_times = forecast.valid_at[0, forecast.dust_alerts[0, 0] > 0].tolist()
    return DustOutlook(probability, min(alert_times, default=None))
