"""Find the warning colour that each city's forecast meets on each day, by the rules that the alerts use."""

from collections.abc import Mapping
from datetime import datetime
from math import isnan
from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection

from airq_app.web.context import AppContext
from airq_core.alerts.amendments import evaluate_filed_days
from airq_core.alerts.colour_rule import COLOUR_TRIGGERS, EARLY_COLOUR_TRIGGERS
from airq_core.alerts.reviews import load_recent_observations, resolve_daily_aqi_rules
from airq_core.alerts.rules import get_max_lead
from airq_core.clock import DAY, floor_day
from airq_core.domain.colour_ladder import DEFAULT_LADDER
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import WARNING_COLOURS, Colour
from airq_core.forecasting.recent_observations import OBSERVED_DAYS, RecentObservations
from airq_core.settings.alerts import AlertRule
from airq_core.store.issues import Issue


class DayWarning(NamedTuple):
    """The highest colour whose condition is likely on one day."""

    colour: Colour
    probability: float | None  # None if the forecast has no interval
    episode_probability: float | None = None  # that of any colour
    is_beyond_alerts: bool = False  # whether `colour` is likely only after the last day on which an alert can fire

    @property
    def rank(self) -> int:
        """1 for yellow, 2 for orange and 3 for red."""
        return WARNING_COLOURS.index(self.colour) + 1


WarningDays = dict[datetime, DayWarning]


def load_warning_days(
    connection: Connection, context: AppContext, issues: Mapping[str, Issue]
) -> dict[str, WarningDays]:
    """Return the warnings of the daily `issues`, by city. They include the observed days of an episode in progress."""

    def evaluate_issues() -> dict[str, WarningDays]:
        rules = resolve_daily_aqi_rules(context.get_gazetteer(), context.settings.alerts, list(issues))
        candidates = [issue for city, issue in issues.items() if _can_reach_colour(rules[city], issue)]
        recent_by_issue = load_recent_observations(connection, candidates)
        warnings: dict[str, WarningDays] = {city: {} for city in issues}
        for issue in candidates:
            warnings[issue.city] = _get_warning_days(context, rules[issue.city], issue, recent_by_issue[issue.id])
        return warnings

    key = ("warning days", *(issue.id for issue in issues.values()))
    return context.get_cached(connection, key, evaluate_issues) if issues else {}


def _get_warning_days(context: AppContext, rule: AlertRule, issue: Issue, recent: RecentObservations) -> WarningDays:
    """Return the warnings of `issue`. Sampling is slow, so it is repeated only if `recent` has been revised."""
    profile_bytes = None if recent.hourly_profiles is None else recent.hourly_profiles.tobytes()
    key = ("warning days", issue.id, issue.issued_at, recent.daily_aqi.tobytes(), profile_bytes)
    return context.get_memoized(key, lambda: _compute_warning_days(rule, issue, recent))


def _can_reach_colour(rule: AlertRule, issue: Issue) -> bool:
    """Return False if the stored values of `issue` rule out every colour, which spares loading its city's history."""
    if (rule.ladder, rule.lead, rule.chance) != (list(DEFAULT_LADDER), None, None):
        return True
    forecast = issue.forecast
    is_improbable = (forecast.colours < np.minimum(COLOUR_TRIGGERS, EARLY_COLOUR_TRIGGERS)).all()
    is_low = (forecast.value[..., AQI_INDEX] <= min(step.over for step in DEFAULT_LADDER)).all()
    return not (is_improbable and is_low)


def _compute_warning_days(rule: AlertRule, issue: Issue, recent: RecentObservations) -> WarningDays:
    """Return the highest likely colour of `issue` by date, omitting dates without one."""
    colour_days = evaluate_filed_days(rule, issue, recent).colour_days
    if colour_days is None:
        return {}
    first_day = floor_day(issue.origin) - OBSERVED_DAYS * DAY
    alert_days = slice(OBSERVED_DAYS, OBSERVED_DAYS + get_max_lead(rule) + 1)
    is_beyond_alerts = np.asarray(~colour_days.is_likely[alert_days].any(axis=0)).tolist()  # [colour]
    # An observed day of the episode has the colour that it met, which may be above any that is still likely.
    is_observed = np.arange(len(colour_days.is_likely)) < OBSERVED_DAYS
    is_observed_in_episode = is_observed & colour_days.is_likely.any(axis=1)
    is_shown = colour_days.is_likely | (is_observed_in_episode[:, None] & (colour_days.probabilities == 1))
    warnings = {}
    # Row-major order, so each day's highest colour is assigned last.
    for day_index, colour_index in zip(*is_shown.nonzero(), strict=True):
        probabilities = [None if isnan(value) else value for value in colour_days.probabilities[day_index].tolist()]
        warnings[first_day + int(day_index) * DAY] = DayWarning(
            WARNING_COLOURS[colour_index], probabilities[colour_index], probabilities[0], is_beyond_alerts[colour_index]
        )
    return warnings
