"""The dust rule: apply it to one city's published hourly forecast. Its finding never has a colour."""

import numpy as np

from airq_core.alerts.rules import RuleEvaluation
from airq_core.aqi.dust import PM10_INDEX
from airq_core.domain.episode import Finding, Severity
from airq_core.domain.variables import DUST, DUST_MIN_PM10
from airq_core.forecasting.dust import DUST_ALERT_HOURS, DUST_TRIGGER
from airq_core.forecasting.recent_observations import RecentObservations
from airq_core.settings.alerts import AlertRule, AlertSettings
from airq_core.store.issues import Issue

# An episode holds while dust keeps this probability.
HOLDING_DUST_PROBABILITY = DUST_TRIGGER / 2
# The likely arrival lies between these quantiles of the arrival time, given that dust arrives within the horizon.
ARRIVAL_QUANTILES = np.array([0.2, 0.8])


def has_dust_rule(settings: AlertSettings, daily_aqi_rule: AlertRule) -> bool:
    """Return whether a city gets dust alerts. One whose `daily_aqi_rule` is empty has been silenced."""
    return settings.dust and bool(daily_aqi_rule.thresholds or daily_aqi_rule.ladder)


def apply_dust_rule(issue: Issue, recent: RecentObservations) -> RuleEvaluation | None:
    """Evaluate the hourly `issue`, or return None if it has no dust probabilities.

    The finding's period is the likely arrival, or the origin if dust is present. Its peak is the observed PM10 if dust
    is present, and otherwise the highest median within `DUST_ALERT_HOURS`.
    """
    forecast = issue.forecast
    horizon = (0, 0, slice(DUST_ALERT_HOURS))
    probabilities = forecast.dust[horizon]
    if np.isnan(probabilities).any():
        return None
    fires = bool((forecast.dust_alerts[horizon] == 1).any())
    is_present = probabilities[0] == 1
    peak = recent.present[PM10_INDEX] if is_present else np.fmax.reduce(forecast.value[*horizon, PM10_INDEX])
    finding = Finding(
        resolution="hourly", variable=DUST, origin=issue.origin, dust=True, peak=None if np.isnan(peak) else peak
    )
    if fires:
        lead_indices = np.searchsorted(probabilities, ARRIVAL_QUANTILES * probabilities[-1])
        starts_at, ends_at = [issue.origin] * 2 if is_present else forecast.valid_at[0, lead_indices].tolist()
        fields = {
            "threshold": float(DUST_MIN_PM10),
            "starts_at": starts_at,
            "ends_at": ends_at,
            "chance": float(probabilities[-1]),
            "upwind": [(city, pm10) for city, pm10 in issue.details.get("dust_upwind", ())],
        }
        finding = finding.model_copy(update=fields)
    holding_severity = Severity(DUST_MIN_PM10 if probabilities[-1] >= HOLDING_DUST_PROBABILITY else 0)
    return RuleEvaluation(finding, fires, holding_severity, observed_severity=Severity())
