"""Apply an alert rule to one city's forecast. This module evaluates its thresholds, and `colour_rule` its colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from airq_core.alerts.colour_rule import ColourDays, evaluate_colours
from airq_core.alerts.hysteresis import HOLDING_DAYS, HOLDING_FRACTION, HOLDING_PROBABILITY
from airq_core.alerts.mask_runs import find_true_runs
from airq_core.aqi.dust import is_dust_dominated
from airq_core.domain.episode import COLOURS_BY_RANK, Finding, Severity
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import THRESHOLDS, VARIABLES
from airq_core.forecasting.exceedance import compute_exceedance_probabilities
from airq_core.forecasting.recent_observations import RecentObservations
from airq_core.settings.alerts import AlertRule

# The last lead of a rule that sets no `lead`. Later days are little more accurate than the seasonal climatology.
DEFAULT_MAX_LEAD = {"hourly": 72, "daily": 5}
# A day beyond DEFAULT_MAX_LEAD opens no alert, but it extends an alert's period from this exceedance probability.
EXTENSION_PROBABILITY = 0.5


@dataclass(frozen=True)
class RuleEvaluation:
    """The result of one rule on one forecast, with what `compute_transition` needs to advance an episode."""

    finding: Finding  # present even if the rule does not fire
    fires: bool
    holding_severity: Severity  # the highest that fires or is within the margins of `hysteresis`
    observed_severity: Severity  # the highest that the newest observed hours exceed
    colour_days: ColourDays | None = None  # None for a rule without colours

    @property
    def fired_finding(self) -> Finding | None:
        """The finding if the rule fires, and otherwise None."""
        return self.finding if self.fires else None


def apply_rule(
    rule: AlertRule,
    forecast: Forecast,
    recent: RecentObservations,
    *,
    fallback: bool = False,
    minimum_aqi: NDArray | None = None,
    default_max_lead: int | None = None,
) -> RuleEvaluation:
    """Find the highest threshold and colour of `rule` that fire on `forecast`, and those that hold.

    Args:
        rule: The thresholds and the colour ladder to apply.
        forecast: The forecast of one origin and one city.
        recent: That city's observations before the origin.
        fallback: Whether the values come from persistence, and so are not medians. Other fallback labels do not count.
        minimum_aqi: [lead] lower bounds on the daily AQI of the sample paths on which colours are evaluated.
        default_max_lead: Replaces `DEFAULT_MAX_LEAD` for a rule that sets no `lead`.
    """
    variable_index = VARIABLES.index(rule.variable)
    thresholds = np.sort(rule.thresholds)
    in_horizon = np.array(forecast.leads) <= get_max_lead(rule, default_max_lead)
    values = np.where(in_horizon, forecast.value[0, 0, :, variable_index], np.nan)
    all_probabilities = _compute_probabilities(forecast, variable_index, thresholds.tolist(), fallback)
    probabilities = np.where(in_horizon[:, None], all_probabilities, np.nan)
    is_fired = _compute_fired_mask(rule, forecast, thresholds.tolist(), values, probabilities)

    fields: dict[str, Any] = {"origin": forecast.origins[0].to_pydatetime()}
    if rule.resolution == "daily" and np.isfinite(recent.yesterday[variable_index]):
        fields["yesterday"] = recent.yesterday[variable_index]
    if is_fired.any():
        highest_index = np.flatnonzero(is_fired.any(axis=0))[-1]
        fields["threshold"] = thresholds[highest_index]
        fields |= _build_period_fields(
            is_fired[:, highest_index],
            all_probabilities[:, highest_index],
            forecast.valid_at[0].tolist(),
            in_horizon,
            is_extendable=~in_horizon & (rule.lead is None),
        )
    holding_colour_rank = 0
    colour_days = None
    if rule.ladder and (rule.resolution, rule.variable) == ("daily", "aqi"):
        colour_evaluation = evaluate_colours(rule, forecast, recent, in_horizon, fallback, minimum_aqi)
        colour_fields, holding_colour_rank, colour_days = colour_evaluation
        fields |= colour_fields
    finding = Finding(resolution=rule.resolution, variable=rule.variable, **fields)
    finding = _add_peak(finding, forecast, in_horizon, np.any(is_fired, axis=1))

    is_holding = is_fired | (values[:, None] > HOLDING_FRACTION * thresholds)
    if rule.resolution == "daily":
        is_holding[:HOLDING_DAYS] |= probabilities[:HOLDING_DAYS] >= HOLDING_PROBABILITY
    holding_threshold = max(thresholds[is_holding.any(axis=0)].tolist(), default=0)
    return RuleEvaluation(
        finding,
        fires=finding.severity != Severity(),
        holding_severity=Severity(holding_threshold, holding_colour_rank),
        observed_severity=_compute_observed_severity(rule, thresholds, recent.present[variable_index]),
        colour_days=colour_days,
    )


def get_max_lead(rule: AlertRule, default: int | None = None) -> int:
    """Return the last lead, in hours or days, at which `rule` can fire. `default` replaces `DEFAULT_MAX_LEAD`."""
    if rule.lead is not None:
        return rule.lead
    return DEFAULT_MAX_LEAD[rule.resolution] if default is None else default


def _compute_probabilities(forecast: Forecast, variable_index: int, thresholds: list[float], fallback: bool) -> NDArray:
    """Return the [lead, threshold] exceedance probabilities.

    Those stored in `forecast` take precedence, so that a message agrees with the pages.
    """
    probabilities = compute_exceedance_probabilities(forecast, variable_index, thresholds, fallback=fallback)[0, 0]
    for index, threshold in enumerate(thresholds):
        if variable_index == AQI_INDEX and threshold in THRESHOLDS:
            stored = forecast.exceedance[0, 0, :, THRESHOLDS.index(threshold)]
            probabilities[:, index] = np.where(np.isnan(stored), probabilities[:, index], stored)
    return probabilities


def _compute_fired_mask(
    rule: AlertRule, forecast: Forecast, thresholds: list[float], values: NDArray, probabilities: NDArray
) -> NDArray:
    """Return where each threshold fires, as [lead, threshold]. Nothing fires where the [lead] `values` are NaN.

    With `rule.chance`, `probabilities` decide, and the value only where they are NaN. Otherwise a threshold fires if
    the value exceeds it or the forecast's alert flag is set.
    """
    is_fired = values[:, None] > np.array(thresholds)
    if rule.chance is not None:
        is_fired = np.where(np.isnan(probabilities), is_fired, probabilities >= rule.chance)
    elif rule.variable == "aqi":
        for index, threshold in enumerate(thresholds):
            if threshold in THRESHOLDS:
                is_fired[:, index] |= forecast.alerts[0, 0, :, THRESHOLDS.index(threshold)] == 1
    return is_fired & np.isfinite(values)[:, None]


def _build_period_fields(
    is_fired: NDArray, probabilities: NDArray, times: Sequence[datetime], in_horizon: NDArray, is_extendable: NDArray
) -> dict[str, Any]:
    """Return the `Finding` fields for the period and the highest probability of a threshold that fires.

    All arguments are [lead]. The period also includes any lead in the horizon that is more probable than one that
    fires, such as today, whose trigger is higher. A span that reaches the end of the horizon continues into the
    `is_extendable` leads while they keep `EXTENSION_PROBABILITY`.
    """
    min_fired_probability = np.fmin.reduce(probabilities[is_fired])
    in_period = is_fired | (in_horizon & (probabilities > min_fired_probability))
    for index in np.flatnonzero(is_extendable & (probabilities >= EXTENSION_PROBABILITY)):
        in_period[index] = in_period[index - 1]
    spans = [(times[run[0]], times[run[-1]]) for run in find_true_runs(in_period)]
    max_probability = np.fmax.reduce(probabilities[in_period])
    return {
        "starts_at": spans[0][0],
        "ends_at": spans[-1][1],
        "spans": spans,
        "chance": None if np.isnan(max_probability) else max_probability,
    }


def _add_peak(finding: Finding, forecast: Forecast, in_horizon: NDArray, is_fired: NDArray) -> Finding:
    """Return a copy of `finding` with the highest central value in the rule's horizon or in the finding's period.

    The copy also has the peak's time and primary pollutants, and whether dust dominates at the peak or at a lead that
    fires. The masks are [lead]. Without any value, `finding` is returned unchanged.
    """
    variable_index = VARIABLES.index(finding.variable)
    times = forecast.valid_at[0].tolist()
    period = finding.period
    in_period = np.array([period is not None and period[0] <= time <= period[1] for time in times])
    values = np.where(in_horizon | in_period, forecast.value[0, 0, :, variable_index], np.nan)
    if np.isnan(values).all():
        return finding
    peak_index = np.nanargmax(values)
    is_dust = is_dust_dominated(forecast.value[0, 0], forecast.primary[0, 0])
    if finding.resolution == "daily":  # the median of such a day may still be clean
        is_dust |= forecast.dust_alerts[0, 0] == 1
    peak_fields = {
        "peak": float(values[peak_index]),
        "peak_at": times[peak_index],
        "primary": format_pollutant_names(forecast.primary[0, 0, peak_index]) if variable_index == AQI_INDEX else "",
        "dust": finding.variable in ("aqi", "pm25", "pm10") and bool(is_dust[peak_index] or is_fired[is_dust].any()),
    }
    return finding.model_copy(update=peak_fields)


def _compute_observed_severity(rule: AlertRule, thresholds: NDArray, observed_value: float) -> Severity:
    """Return the highest of `thresholds`, and the highest colour of `rule`, whose limit `observed_value` exceeds."""
    threshold = max(thresholds[observed_value > thresholds].tolist(), default=0)
    colour_ranks = [COLOURS_BY_RANK.index(step.colour) for step in rule.ladder if observed_value > step.over]
    return Severity(threshold, max(colour_ranks, default=0))
