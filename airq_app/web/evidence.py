"""Load what a city's page shows beside a forecast: its members, its weather input and the observations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from math import isnan

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.aqi.index import append_aqi, get_edition_for_timestamp
from airq_core.clock import DAY, floor_day, get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import BASELINE, PUBLISHED, WEATHER_VARIABLES, Resolution
from airq_core.forecasting.issue_values import IssuedDay, extract_issued_days
from airq_core.history import History
from airq_core.store.explanations import load_last_batch_ids
from airq_core.store.history import load_origin_guidance
from airq_core.store.issues import Issue, find_issues, list_stored_models, preload_forecasts

REVIEW_DAY_COUNT = 10


@dataclass(frozen=True)
class MemberComparison:
    """The members' daily forecasts and their disagreement."""

    days_by_model: dict[str, dict[datetime, IssuedDay]]
    spreads: dict[datetime, tuple[int, bool]]  # the highest minus the lowest AQI, and whether the levels differ


@dataclass(frozen=True)
class ReviewRow:
    """An observed day, with the last forecasts from the day before it."""

    day: datetime
    observed_aqi: float
    published_issue: Issue | None
    published: IssuedDay | None
    persistence: IssuedDay | None


def load_member_issues(connection: Connection, issue: Issue) -> dict[str, Issue]:
    """Load, by model, each member's and external source's newest issue as of `issue.issued_at`.

    They have the city, resolution and origin of `issue`. A model without such an issue is omitted.
    """
    # Prefer the recorded members, because another issue from the same origin may have had different ones.
    models = issue.details.get("members") or [model for model in list_stored_models(connection) if model != PUBLISHED]
    members = {}
    for model in [*models, *issue.details.get("sources", ())]:
        newest_first = find_issues(
            connection, issue.city, issue.resolution, model, first=issue.origin, last=issue.origin
        )
        member = next((candidate for candidate in newest_first if candidate.issued_at <= issue.issued_at), None)
        if member:
            members[model] = member
    return members


def get_observed_window(
    history: History, city: str, resolution: Resolution, last: datetime, length: int
) -> tuple[list[datetime], NDArray]:
    """Return the `length` times up to `last`, and the pollutants and AQI observed in `city` as [time, variable]."""
    panel = history.get_panel(resolution)
    times = panel.get_window_times(last, length)
    concentrations = panel.get_marked_window(last, length, [city])[:, 0]
    return times.tolist(), append_aqi(concentrations, resolution, get_edition_for_timestamp(times, resolution))


def get_observed_daily_aqi(history: History, city: str, last: datetime, length: int) -> dict[datetime, float]:
    """Return the observed AQI of `city` for the `length` days up to `last`, omitting days without an AQI."""
    days, values = get_observed_window(history, city, "daily", last, length)
    return {day: aqi for day, aqi in zip(days, values[:, AQI_INDEX].tolist(), strict=True) if not isnan(aqi)}


def compare_members(issue: Issue, members: Mapping[str, Issue], days: Sequence[datetime]) -> MemberComparison:
    """Collect the daily forecasts of the `members` of `issue`, and compute their spread on each of `days`.

    The spread excludes persistence and external sources, and is omitted for a day with fewer than two other members.
    """
    days_by_model = {}
    for model, member in members.items():
        if member_days := extract_issued_days(member):
            days_by_model[model] = member_days
    excluded_models = {BASELINE, *issue.details.get("sources", ())}
    compared = [member_days for model, member_days in days_by_model.items() if model not in excluded_models]
    spreads = {}
    for day in days:
        forecasts = [member_days[day] for member_days in compared if day in member_days]
        if len(forecasts) > 1:
            aqi_values = [forecast.aqi for forecast in forecasts]
            levels = {forecast.level for forecast in forecasts}
            spreads[day] = (max(aqi_values) - min(aqi_values), len(levels) > 1)
    return MemberComparison(days_by_model, spreads)


def load_issue_weather(
    connection: Connection, issue: Issue, days: Sequence[datetime]
) -> dict[str, dict[datetime, float]]:
    """Load the weather forecast for `days` that `issue` could read, by variable and day. Empty variables are omitted.

    A live issue read the guidance issued up to its issue time, and a replay only that issued up to its origin.
    """
    origin_day = floor_day(issue.origin)
    last_batch_id = load_last_batch_ids(connection, [issue]).get(issue.id)
    guidance = load_origin_guidance(
        connection, [issue.city], min(days) - DAY, issue.origin, issue.live_time, last_batch_id
    )
    leads = [(day - origin_day).days for day in days]
    weather = guidance.weather.get_values([issue.origin], [issue.city], leads, "daily")[0, 0].astype(float)
    return {
        variable: dict(zip(days, values, strict=True))
        for variable, values in zip(WEATHER_VARIABLES, weather.T, strict=True)
        if np.isfinite(values).any()
    }


def build_review_rows(connection: Connection, history: History, city: str, time: datetime) -> list[ReviewRow]:
    """Build a row for each of the `REVIEW_DAY_COUNT` complete days before `time` that has an AQI, newest first."""
    last_day = get_last_complete_day(time)
    published_issues = _load_day_ahead_issues(connection, city, PUBLISHED, last_day)
    persistence_issues = _load_day_ahead_issues(connection, city, BASELINE, last_day)
    preload_forecasts([*published_issues.values(), *persistence_issues.values()])
    rows = []
    for day, aqi in reversed(get_observed_daily_aqi(history, city, last_day, REVIEW_DAY_COUNT).items()):
        issue = published_issues.get(day)
        published = extract_issued_days(issue).get(day)
        persistence = extract_issued_days(persistence_issues.get(day)).get(day)
        rows.append(ReviewRow(day, aqi, issue, published, persistence))
    return rows


def _load_day_ahead_issues(connection: Connection, city: str, model: str, last_day: datetime) -> dict[datetime, Issue]:
    """Map each review day up to `last_day` to the last daily issue of `model` with an origin on the day before."""
    first_origin = last_day - REVIEW_DAY_COUNT * DAY
    newest_first = find_issues(connection, city, "daily", model, first=first_origin, last=last_day)
    return {floor_day(issue.origin) + DAY: issue for issue in reversed(newest_first)}
