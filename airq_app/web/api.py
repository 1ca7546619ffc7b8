"""The `/api/v1` routes: paginated tables with the columns of `airq export`.

A route's `name` sets its OpenAPI operation ID, and its docstring is shown to users, so both are public interface.
"""

from collections.abc import Sequence
from datetime import datetime
from operator import itemgetter
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from sqlalchemy import Connection

from airq_app.web.context import CurrentContext
from airq_app.web.downloads import build_page_response, reject_repeated_parameters
from airq_app.web.filing.advice_record import AdviceRecord, build_advice_record
from airq_app.web.pages.advice import require_advice
from airq_app.web.parameters import parse_month
from airq_app.web.query_models import (
    MAX_DAYS_PER_PAGE,
    MAX_HOURS_PER_PAGE,
    AdviceQuery,
    AlertQuery,
    AmendmentQuery,
    ComparisonQuery,
    ForecastQuery,
    ObservationQuery,
    OffsetQuery,
    ScoreQuery,
)
from airq_app.web.readings import load_latest_readings
from airq_app.web.response_models import (
    RESPONSES,
    AlertRow,
    AmendmentRow,
    CityRow,
    ComparisonRow,
    ForecastRow,
    ObservationRow,
    Page,
    ScoreRow,
)
from airq_app.web.score_tables import SCORE_HEADER, iter_comparison_rows, iter_score_rows
from airq_core.clock import format_iso, to_end_of_minute
from airq_core.domain.variables import Resolution
from airq_core.export.alerts import build_alert_table
from airq_core.export.forecasts import ISSUE_HEADER, build_issue_table
from airq_core.export.observations import OBSERVATION_HEADER, iter_observation_tables
from airq_core.history import TIME_STEPS
from airq_core.store.alerts import list_episodes
from airq_core.store.amendments import find_amendments
from airq_core.store.browsing import find_first_observation_time
from airq_core.store.cities import list_cities_with_data
from airq_core.store.issues import Issue, find_issues, get_issue
from airq_core.store.scores import list_scored_months
from airq_core.verification.live_scores import load_monthly_sums, load_pooled_sums

router = APIRouter(prefix="/api/v1", dependencies=[Depends(reject_repeated_parameters)], responses=RESPONSES)
CITY_HEADER = list(CityRow.model_fields)
AMENDMENT_HEADER = list(AmendmentRow.model_fields)
FORECAST_HEADER = [*ISSUE_HEADER, "issue"]
MAX_ISSUES_PER_PAGE = 120  # over all cities of a group


@router.get("/cities", name="cities", response_model=Page[CityRow])
def get_cities(request: Request, context: CurrentContext, query: Annotated[OffsetQuery, Query()]) -> Response:
    """Every city that is watched or has data, with its newest hour."""
    watched = set(context.list_watched_cities())
    with context.database.read() as connection:
        names = sorted(watched.union(list_cities_with_data(connection)))[query.offset :]
        readings = load_latest_readings(connection, context)
    gazetteer = context.get_gazetteer()
    rows = []
    for name in names[: query.limit]:
        place = gazetteer.get_place(name).inherit_position()
        reading = readings[name]._asdict() if name in readings else {}
        rows.append(vars(place) | reading | {"city": name, "watched": int(name in watched)})
    dtypes = {"code": "Int64", "aqi": "Int64", "observed_at": "datetime64[s]"}
    table = pd.DataFrame(rows, columns=CITY_HEADER).astype(dtypes)
    return build_page_response(request, query, table, offset=query.get_next_offset(len(names)))


@router.get("/observations", name="observations", response_model=Page[ObservationRow])
def get_observations(
    request: Request, context: CurrentContext, query: Annotated[ObservationQuery, Query()]
) -> Response:
    """Hours or days, the oldest first. An hour is stamped with its end."""
    cities = context.resolve_cities(query.city)
    resolution = query.resolution
    end = query.end or datetime.max
    max_rows = MAX_HOURS_PER_PAGE if resolution == "hourly" else MAX_DAYS_PER_PAGE
    max_rows_per_city = max_rows // max(len(cities), 1)
    step_count = max(min(query.limit, max_rows_per_city), 1)
    step = TIME_STEPS[resolution]
    tables = []
    next_start = None
    with context.database.read() as connection:
        first = _find_next_observation_time(connection, cities, resolution, query.start)
        if first:
            last = min(first + (step_count - 1) * step, end)
            now = context.clock()
            for city in cities:
                (city_table,) = iter_observation_tables(connection, city, [resolution], now, first, last)
                if len(city_table):
                    tables.append(city_table)
            next_start = _find_next_observation_time(connection, cities, resolution, first + step_count * step)
    table = _concat_tables(tables, OBSERVATION_HEADER).sort_values("observed_at", kind="stable")
    next_page_start = format_iso(next_start) if next_start and next_start <= end else None
    return build_page_response(request, query, table, start=next_page_start)


@router.get("/forecasts", name="forecasts", response_model=Page[ForecastRow])
def get_forecasts(request: Request, context: CurrentContext, query: Annotated[ForecastQuery, Query()]) -> Response:
    """Issues as they were given, the newest first. `start` and `end` bound their origins."""
    cities = context.resolve_cities(query.city)
    model = context.resolve_model(query.model)
    page_size = max(min(query.limit * len(cities), MAX_ISSUES_PER_PAGE), len(cities))
    issues: list[Issue] = []
    with context.database.read() as connection:
        before = _load_cursor_issue(connection, query.before, cities, query.resolution, model) if query.before else None
        for city in cities:
            issues += find_issues(
                connection,
                city,
                query.resolution,
                model,
                first=query.start,
                last=query.end,
                before=before,
                limit=page_size + 1,
            )
    issues.sort(key=lambda issue: (issue.origin, issue.id), reverse=True)
    page_issues = issues[:page_size]
    tables = [build_issue_table([issue]).assign(issue=issue.id) for issue in page_issues]
    table = _concat_tables(tables, FORECAST_HEADER)
    if query.variable:
        table = table[table["variable"] == query.variable]
    return build_page_response(request, query, table, before=page_issues[-1].id if len(issues) > page_size else None)


@router.get("/amendments", name="amendments", response_model=Page[AmendmentRow])
def get_amendments(request: Request, context: CurrentContext, query: Annotated[AmendmentQuery, Query()]) -> Response:
    """The forecaster's amendments, in the order in which they were made. `start` and `end` bound their days."""
    cities = context.resolve_cities(query.city)
    with context.database.read() as connection:
        amendments = find_amendments(connection, cities, query.start or datetime.min, query.end or datetime.max)
    amendments = amendments[query.offset :]
    rows = [
        vars(entry) | {"issue": entry.issue_id, "day": f"{entry.day:%Y-%m-%d}", "primary": entry.primary_pollutant}
        for entry in amendments[: query.limit]
    ]
    table = pd.DataFrame(rows, columns=AMENDMENT_HEADER).astype({"amended_at": "datetime64[s]", "dust": "Int64"})
    return build_page_response(request, query, table, offset=query.get_next_offset(len(amendments)))


@router.get("/advice", name="advice")
def get_advice(request: Request, context: CurrentContext, query: Annotated[AdviceQuery, Query()]) -> AdviceRecord:
    """The warning that is advised for a province, group or city, from its forecast as amended. It is one object."""
    now = context.clock()
    as_of = min(to_end_of_minute(query.at), now) if query.at else now
    return build_advice_record(require_advice(request, context, query.city, as_of))


@router.get("/scores", name="scores", response_model=Page[ScoreRow])
def get_scores(request: Request, context: CurrentContext, query: Annotated[ScoreQuery, Query()]) -> Response:
    """Scores by month, model, lead and observed AQI, beside persistence on the same cases. The newest month first."""
    if query.model is not None:
        context.resolve_model(query.model)  # rejects an unknown model
    cities = context.resolve_cities(query.city)
    rows = []
    with context.database.read() as connection:
        page_months, next_month = _select_page_months(connection, cities, query)
        if page_months:
            for city in cities:
                monthly_sums = load_monthly_sums(connection, city, query.resolution, page_months[-1], page_months[0])
                labels = {"city": city, "resolution": query.resolution}
                rows += [labels | row for row in iter_score_rows(monthly_sums, query.variable, query.model)]
    rows.sort(key=itemgetter("month"), reverse=True)
    table = pd.DataFrame(rows, columns=SCORE_HEADER).round(4)
    return build_page_response(request, query, table, month=next_month)


@router.get("/comparison", name="comparison", response_model=Page[ComparisonRow])
def get_comparison(request: Request, context: CurrentContext, query: Annotated[ComparisonQuery, Query()]) -> Response:
    """The models side by side on the same `n` cases, by month and lead. A group's cities are pooled."""
    cities = context.resolve_cities(query.city)
    labels = {"city": context.resolve_name(query.city), "resolution": query.resolution}
    rows = []
    with context.database.read() as connection:
        page_months, next_month = _select_page_months(connection, cities, query)
        if page_months:
            monthly_sums = load_pooled_sums(connection, cities, query.resolution, page_months[-1], page_months[0])
            rows = [labels | row for row in iter_comparison_rows(monthly_sums, query.variable, query.resolution)]
    table = pd.DataFrame(rows, columns=["row", *SCORE_HEADER]).round(4)
    return build_page_response(request, query, table, month=next_month)


@router.get("/alerts", name="alerts", response_model=Page[AlertRow])
def get_alerts(request: Request, context: CurrentContext, query: Annotated[AlertQuery, Query()]) -> Response:
    """One row for each episode, the newest first."""
    cities = context.resolve_cities(query.city) if query.city else None
    with context.database.read() as connection:
        episodes = list_episodes(
            connection, cities, only_open=query.state == "open", limit=query.limit + 1, offset=query.offset
        )
    table = build_alert_table(episodes[: query.limit])
    return build_page_response(request, query, table, offset=query.get_next_offset(len(episodes)))


def _select_page_months(
    connection: Connection, cities: Sequence[str], query: ComparisonQuery
) -> tuple[list[datetime], str | None]:
    """Return the scored months on the page that `query` selects, newest first, and the `month` of the next page."""
    newest_month = parse_month(query.month) if query.month else datetime.max
    scored_months = {month for city in cities for month in list_scored_months(connection, city, query.resolution)}
    months = sorted((month for month in scored_months if month <= newest_month), reverse=True)
    next_month = f"{months[query.limit]:%Y-%m}" if len(months) > query.limit else None
    return months[: query.limit], next_month


def _find_next_observation_time(
    connection: Connection, cities: Sequence[str], resolution: Resolution, start: datetime | None
) -> datetime | None:
    """Return the earliest observation time of any of `cities` at or after `start`, or None if there is none."""
    times = [find_first_observation_time(connection, city, resolution, start) for city in cities]
    return min(filter(None, times), default=None)


def _load_cursor_issue(
    connection: Connection, issue_id: int, cities: Sequence[str], resolution: Resolution, model: str
) -> Issue:
    """Load the issue that the `before` parameter names. Raise a 404 unless it has the requested city and series."""
    issue = get_issue(connection, issue_id)
    if issue is None or issue.city not in cities or issue.resolution != resolution or issue.model != model:
        raise HTTPException(404, f"before: there is no issue {issue_id} of this city, resolution and model.")
    return issue


def _concat_tables(tables: Sequence[pd.DataFrame], header: Sequence[str]) -> pd.DataFrame:
    """Concatenate `tables`, or return an empty table with the columns `header` if there are none."""
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=header)
