"""Apply the alert rules to a forecast as the forecaster has amended it. The result is advisory, and is never sent."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.alerts.colour_rule import ColourDays
from airq_core.alerts.reviews import is_persistence_forecast, load_recent_observations, resolve_daily_aqi_rules
from airq_core.alerts.rules import RuleEvaluation, apply_rule
from airq_core.aqi.dust import DUST_PM10_THRESHOLD, PM10_INDEX, PM25_INDEX
from airq_core.aqi.filing_range import LAST_FILED_LEAD, compute_filing_range
from airq_core.aqi.levels import LEVELS, get_aqi_level
from airq_core.domain.episode import Finding
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.variables import POLLUTANTS, THRESHOLDS
from airq_core.forecasting.recent_observations import RecentObservations, is_exempt_from_colour
from airq_core.settings.alerts import AlertRule, AlertSettings
from airq_core.store.amendments import Amendment
from airq_core.store.issues import Issue

# A probability this high only reflects that amended days are treated as certain, so it is not shown.
MIN_CERTAIN_PROBABILITY = 0.99


class FindingComparison(NamedTuple):
    """One city's findings without and with the forecaster's amendments."""

    model: Finding
    amended: Finding | None  # None if no day is amended
    colour_days: ColourDays | None  # of the forecast as it is filed. None if the city's rule has no colours

    @property
    def filed(self) -> Finding:
        """The finding on the forecast as it is filed."""
        return self.amended or self.model


def compare_amended_findings(
    connection: Connection,
    settings: AlertSettings,
    gazetteer: Gazetteer,
    issues: Mapping[str, Issue],
    amendments: Mapping[str, Iterable[Amendment]],
) -> dict[str, FindingComparison]:
    """Apply each city's daily AQI rule to its daily issue, without and with its amendments. Mappings are by city.

    A rule that sets no `lead` covers every filed day, which is further ahead than an alert looks.
    """
    rules = resolve_daily_aqi_rules(gazetteer, settings, list(issues))
    recent_by_issue = load_recent_observations(connection, issues.values())
    comparisons = {}
    for city, issue in issues.items():
        recent = recent_by_issue[issue.id]
        model = evaluate_filed_days(rules[city], issue, recent)
        if city_amendments := list(amendments.get(city, ())):
            fallback = is_persistence_forecast(issue, "aqi")
            amended = evaluate_amendments(rules[city], issue.forecast, recent, city_amendments, fallback=fallback)
            comparisons[city] = FindingComparison(model.finding, amended.finding, amended.colour_days)
        else:
            comparisons[city] = FindingComparison(model.finding, None, model.colour_days)
    return comparisons


def evaluate_filed_days(rule: AlertRule, issue: Issue, recent: RecentObservations) -> RuleEvaluation:
    """Evaluate `rule` on the filed days of the daily `issue`, without amendments."""
    fallback = is_persistence_forecast(issue, "aqi")
    return apply_rule(rule, issue.forecast, recent, fallback=fallback, default_max_lead=LAST_FILED_LEAD)


def evaluate_amendments(
    rule: AlertRule,
    forecast: Forecast,
    recent: RecentObservations,
    amendments: Iterable[Amendment],
    *,
    fallback: bool = False,
) -> RuleEvaluation:
    """Evaluate `rule` on the filed days of `forecast` with `amendments`. The other arguments are those of `apply_rule`.

    An amendment at or above the model's AQI affects only the colour fields and the primary pollutant. `colour_chance`
    is None from `MIN_CERTAIN_PROBABILITY` up, where the amended days alone meet the colour's condition.
    """
    amended_forecast, minimum_aqi = _apply_amendments(forecast, amendments)
    evaluation = apply_rule(
        rule, amended_forecast, recent, fallback=fallback, minimum_aqi=minimum_aqi, default_max_lead=LAST_FILED_LEAD
    )
    if (evaluation.finding.colour_chance or 0) >= MIN_CERTAIN_PROBABILITY:
        return replace(evaluation, finding=evaluation.finding.model_copy(update={"colour_chance": None}))
    return evaluation


def _compute_midpoint_aqi(low: float, high: float, level_number: int) -> float:
    """Return the midpoint of the range from `low` to `high`, rounded up and clipped to the level `level_number`."""
    level_bounds = [0, *(level.max_aqi for level in LEVELS)]
    midpoint = np.ceil((low + high) / 2)
    return float(np.clip(midpoint, level_bounds[level_number - 1] + 1, level_bounds[level_number]))


def _is_at_least_model(amended_aqi: float, model_aqi: float) -> bool:
    """Return whether `amended_aqi` reaches the model's central value or the midpoint of its filing range."""
    if np.isnan(model_aqi):
        return False
    low, high = compute_filing_range(model_aqi)
    filed_midpoint = _compute_midpoint_aqi(float(low), float(high), get_aqi_level(model_aqi).number)
    return amended_aqi >= min(model_aqi, filed_midpoint)


def _set_dust_signature(concentrations: NDArray, is_dust: bool) -> None:
    """Overwrite the particles in [variable] `concentrations`, so that `has_dust_signature` returns `is_dust`."""
    concentrations[PM10_INDEX] = DUST_PM10_THRESHOLD + 1
    concentrations[PM25_INDEX] = 0 if is_dust else concentrations[PM10_INDEX]


def _apply_amendments(original: Forecast, amendments: Iterable[Amendment]) -> tuple[Forecast, NDArray]:
    """Return an amended copy of the `original` forecast, and the [lead] lower bounds of its AQI.

    An amendment at or above the model's value is a lower bound, and the day keeps the model's probability of exceeding
    it. An amendment below the model's value replaces the day's distribution. Every sample path is thus non-decreasing
    in the amended value, and so are the colour and its probability.
    """
    forecast = deepcopy(original)
    minimum_aqi = np.zeros(len(forecast.leads))
    lead_index_by_day = {day: index for index, day in enumerate(forecast.valid_at[0].tolist())}
    for amendment in amendments:
        lead_index = lead_index_by_day.get(amendment.day)
        if lead_index is None:
            continue
        aqi = _compute_midpoint_aqi(amendment.low, amendment.high, amendment.level)
        forecast.primary[0, 0, lead_index] = np.isin(POLLUTANTS, amendment.primary_pollutant.split())
        if amendment.dust is not None:
            _set_dust_signature(forecast.value[0, 0, lead_index], amendment.dust)
        if _is_at_least_model(aqi, original.value[0, 0, lead_index, AQI_INDEX]):
            minimum_aqi[lead_index] = aqi
            continue
        for quantile in forecast.quantiles.values():
            quantile[0, 0, lead_index, AQI_INDEX] = aqi
        exceeds_threshold = aqi > np.array(THRESHOLDS)
        forecast.exceedance[0, 0, lead_index] = exceeds_threshold
        forecast.alerts[0, 0, lead_index] = exceeds_threshold
        forecast.colours[...] = np.nan  # the stored probabilities no longer apply

    was_exempt = is_exempt_from_colour(original.value, original.primary)
    is_exempt = is_exempt_from_colour(forecast.value, forecast.primary)
    if (is_exempt & ~was_exempt).any():
        forecast.colours[...] = np.nan
    return forecast, minimum_aqi
