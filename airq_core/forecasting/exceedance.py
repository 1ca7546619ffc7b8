"""The probability that a forecast exceeds each threshold, and the trigger probability of the default alert.

CSI is the critical success index: hits / (hits + misses + false alarms).
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.aqi.index import get_steps_per_unit
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import THRESHOLDS, VARIABLES
from airq_core.forecasting.intervals import LOG_SCALE, MIN_LOG_WIDTH
from airq_core.numerics.exceedance import compute_exceedance_probability

# With calibrated probabilities, CSI is highest when the trigger is CSI / (1 + CSI). For each of THRESHOLDS, these lie
# between that and the best trigger of February to October 2023.
DEFAULT_TRIGGERS = np.array([0.28, 0.16, 0.12])
# Weather forecasts make CSI far higher. These gave about the best CSI before the scored periods.
TRIGGERS_WITH_WEATHER = np.array([0.35, 0.35, 0.3])
MIN_TODAY_TRIGGER = 0.4  # today is partly observed, so its CSI is far higher
MAX_TRIGGER = 0.5
# A trigger is at least this multiple of the lowest probability among the last leads.
MIN_BACKGROUND_RATIO = 1.1
BACKGROUND_LEAD_COUNT = 3
# A fitted trigger weighs as much as the default once this many days had an exceedance.
PRIOR_WEIGHT_DAYS = 30
# However polluted today is, tomorrow may be clean: persistence has no information about the coming wind.
MAX_FALLBACK_PROBABILITY = 0.9
_CANDIDATE_TRIGGERS = np.arange(5, 51) / 100
_CSI_PLATEAU_RATIO = 0.95


def compute_exceedance_probabilities(
    forecast: Forecast,
    variable: int = AQI_INDEX,
    thresholds: Sequence[float] = THRESHOLDS,
    *,
    fallback: ArrayLike = False,
) -> NDArray:
    """Return the [origin, city, lead, threshold] probability that a variable exceeds each threshold, to two decimals.

    The distribution is fitted to the three quantiles in logs, so the probabilities agree with the interval and fall
    as the threshold rises.

    Args:
        forecast: The quantiles.
        variable: An index into `VARIABLES`.
        thresholds: In that variable's unit.
        fallback: [origin, city, lead] mask of persistence values. They are observations and not medians, so the
            distribution is centred on the interval, and after today is capped at `MAX_FALLBACK_PROBABILITY`.
    """
    shift = LOG_SCALE.shift[variable]
    low = np.log(forecast.q10[..., [variable]] + shift)
    high = np.log(forecast.q90[..., [variable]] + shift)
    is_fallback = np.asarray(fallback)[..., None]
    median = np.where(is_fallback, (low + high) / 2, np.log(forecast.value[..., [variable]] + shift))
    half_step = 0.5 / get_steps_per_unit(VARIABLES[variable])  # a rounded value exceeds 150 from 150.5 up
    distance = np.log(np.array(thresholds) + half_step + shift) - median
    lower_width = np.maximum(median - low, MIN_LOG_WIDTH / 10)
    upper_width = np.maximum(high - median, MIN_LOG_WIDTH / 10)
    is_after_today = forecast.valid_at.astype("M8[D]") > forecast.origins.to_numpy().astype("M8[D]")[:, None]
    max_probability = np.where(is_fallback & is_after_today[:, None, :, None], MAX_FALLBACK_PROBABILITY, 1)
    return np.minimum(compute_exceedance_probability(distance, lower_width, upper_width), max_probability).round(2)


def compute_alert_flags(probabilities: NDArray, triggers: NDArray) -> NDArray:
    """Return 1 where the [..., lead, threshold] `probabilities` reach their trigger, else 0, or NaN if missing.

    An alert at one threshold implies an alert at every lower one. The last leads approximate the season's background
    probability, and `triggers` are raised above it, or a polluted city would have an alert all winter.

    The triggers are capped at `MAX_TRIGGER`, and today's are at least `MIN_TODAY_TRIGGER`.
    """
    background = np.fmin.reduce(probabilities[..., -BACKGROUND_LEAD_COUNT:, :], axis=-2, keepdims=True)
    lead_triggers = np.clip(MIN_BACKGROUND_RATIO * background, triggers, MAX_TRIGGER) * np.ones_like(probabilities)
    lead_triggers[..., 0, :] = np.maximum(lead_triggers[..., 0, :], MIN_TODAY_TRIGGER)
    is_triggered = probabilities >= lead_triggers
    is_alert = np.logical_or.accumulate(is_triggered[..., ::-1], axis=-1)[..., ::-1]
    return np.where(np.isnan(probabilities), np.nan, is_alert)


def fit_triggers(forecast: Forecast, observed: Forecast) -> NDArray:
    """Return the [threshold] alert triggers that give the daily `forecast` about the best next-day CSI.

    Each is shrunk towards `DEFAULT_TRIGGERS`, the more so the fewer days exceeded its threshold in `observed`.
    """
    triggers = DEFAULT_TRIGGERS.copy()
    observed_aqi = observed.value[:, :, 1, AQI_INDEX]
    for index, threshold in enumerate(THRESHOLDS):
        probabilities = forecast.exceedance[:, :, 1, index]
        is_valid = np.isfinite(probabilities + observed_aqi)
        is_event = is_valid & (observed_aqi > threshold)
        if not is_event.any():
            continue
        is_alert = probabilities[is_valid] >= _CANDIDATE_TRIGGERS[:, None]
        csi = (is_alert & is_event[is_valid]).sum(axis=1) / (is_alert | is_event[is_valid]).sum(axis=1)
        # The centre of the plateau, because its exact peak is noise.
        best_trigger = _CANDIDATE_TRIGGERS[csi >= _CSI_PLATEAU_RATIO * csi.max()].mean()
        event_days = observed.origins[is_event.any(axis=1)].normalize().nunique()
        triggers[index] += (best_trigger - triggers[index]) * event_days / (event_days + PRIOR_WEIGHT_DAYS)
    return triggers.round(2)
