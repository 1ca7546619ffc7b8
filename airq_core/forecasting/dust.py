"""Add the dust model's probabilities to the published forecast, and make its ranges and chances agree with them.

The members learn little about dust, which is rare. So the probability of exceeding any PM10 becomes the higher of the
blend's and that of a dust event. This only ever raises a quantile of PM10 or the AQI, or an exceedance probability.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import DUST_PM10_THRESHOLD, PM10_INDEX
from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import MAX_AQI_WITHOUT_PRIMARY, compute_sub_index
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import DUST_MIN_PM10, POLLUTANTS, THRESHOLDS
from airq_core.history import History
from airq_core.models.dust.model import DustModel
from airq_core.models.dust.particles import read_particle_hours
from airq_core.models.dust.prior import DUST_LEADS
from airq_core.models.dust.samples import (
    SAMPLE_COUNT,
    SAMPLE_HOURS,
    interpolate_arrival_probabilities,
    sample_dust_pm10,
)

# The default rule fires when dust has this probability within this many hours. The trigger was chosen on 2022 and 2024.
DUST_TRIGGER = 0.2
DUST_ALERT_HOURS = 24
# Below these probabilities of an event, it changes no rounded hourly quantile or daily probability.
_MIN_EVENT_PROBABILITY = {"hourly": 0.1, "daily": 0.005}
_SAMPLED_DAY_COUNT = SAMPLE_HOURS // 24


def add_dust(forecast: Forecast, model: DustModel, history: History, overrides: Mapping[str, str]) -> None:
    """Fill `forecast.dust` and `forecast.dust_alerts`, and raise PM10, the AQI and its exceedance, all in place.

    Nothing changes for a place without hourly particle observations nearby. If `overrides` names a model for PM10 or
    the AQI, that model's values are published as they are.
    """
    if not len(history.hourly.values):
        return
    prediction = model.predict(history, forecast.cities, forecast.origins)
    leads = np.arange(DUST_LEADS[-1] + 1)
    arrived = interpolate_arrival_probabilities(prediction.exceedance, prediction.present_pm10, leads)
    event_probabilities = arrived[..., -1]
    if forecast.resolution == "hourly":
        forecast.dust[...] = arrived[..., np.minimum(forecast.leads, leads[-1])].round(2)
    else:
        forecast.dust[:, :, :_SAMPLED_DAY_COUNT] = 0 * event_probabilities[..., None]

    editions = get_forecast_editions(forecast)
    for origin_index, probabilities in enumerate(event_probabilities):
        city_indices = np.flatnonzero(probabilities >= _MIN_EVENT_PROBABILITY[forecast.resolution])
        if not len(city_indices):
            continue
        index = (origin_index, city_indices)
        pm10 = sample_dust_pm10(prediction.exceedance[index], prediction.present_pm10[index])
        if forecast.resolution == "daily":
            pm10, has_dust_hour = _aggregate_days(pm10, forecast, history, origin_index, city_indices)
            day_probabilities = has_dust_hour.mean(axis=1) * probabilities[city_indices, None]
            forecast.dust[*index, :_SAMPLED_DAY_COUNT] = day_probabilities.round(2)
        if not {"pm10", "aqi"} & set(overrides):
            _raise_values(forecast, index, pm10, probabilities[city_indices], editions[origin_index])

    if forecast.resolution == "hourly":
        is_alert = arrived[..., np.minimum(forecast.leads, DUST_ALERT_HOURS)].round(2) >= DUST_TRIGGER
    else:
        is_alert = _find_alert_days(forecast.dust, arrived[..., DUST_ALERT_HOURS].round(2) >= DUST_TRIGGER)
    forecast.dust_alerts[...] = np.where(np.isnan(forecast.dust), np.nan, is_alert)


def _find_alert_days(day_probabilities: NDArray, is_rule_fired: NDArray) -> NDArray:
    """Return the [origin, city, day] mask of the days that reach the trigger where the [origin, city] rule fires.

    If the arrival is split between days so that none reaches it, the likeliest day counts.
    """
    highest = np.fmax.reduce(day_probabilities, axis=-1, keepdims=True)
    return is_rule_fired[..., None] & (day_probabilities >= np.minimum(highest, DUST_TRIGGER))


def _aggregate_days(
    samples: NDArray, forecast: Forecast, history: History, origin_index: int, city_indices: NDArray
) -> tuple[NDArray, NDArray]:
    """Return [city, sample, day] mean PM10, and whether each day has a dust hour, from [city, sample, hour] `samples`.

    Today starts with its observed hours, which count for the mean only. Hours outside the event take the day's median
    in `forecast`, up to `DUST_PM10_THRESHOLD`. A day that the event does not affect has the mean 0.
    """
    origins = forecast.origins[origin_index : origin_index + 1]
    observed_count = origins[0].hour
    cities = [forecast.cities[index] for index in city_indices]
    observed = read_particle_hours(history, cities, origins, np.arange(1 - observed_count, 1))[:, 0]
    hours = np.zeros_like(samples)
    hours[..., observed_count:] = samples[..., : SAMPLE_HOURS - observed_count]
    hours = hours.reshape(len(cities), SAMPLE_COUNT, _SAMPLED_DAY_COUNT, 24)
    medians = forecast.value[origin_index, city_indices, :_SAMPLED_DAY_COUNT, PM10_INDEX]
    background = np.fmin(medians, DUST_PM10_THRESHOLD).astype(np.float32)[:, None, :, None]
    filled_hours = np.maximum(hours, background)
    observed_pm10 = observed[..., PM10_INDEX].T[:, None]
    filled_hours[:, :, 0, :observed_count] = np.where(np.isnan(observed_pm10), background[:, :, 0], observed_pm10)
    peaks = hours.max(axis=-1)
    return np.where(peaks > DUST_PM10_THRESHOLD, filled_hours.mean(axis=-1), 0), peaks > DUST_MIN_PM10


def _raise_values(
    forecast: Forecast, index: tuple[int, NDArray], samples: NDArray, event_probabilities: NDArray, editions: NDArray
) -> None:
    """Raise the quantiles and exceedance of `forecast` at the (origin, cities) `index` to those of a dust event.

    `samples` is [city, sample, lead] PM10 given the event, `event_probabilities` is [city], and `editions` is
    [1, lead]. Missing values stay missing.
    """
    lead_count = min(samples.shape[-1], len(forecast.leads))
    target = (*index, slice(lead_count))
    editions = editions[:, :lead_count]
    samples = np.where(samples[..., :lead_count] > DUST_PM10_THRESHOLD, samples[..., :lead_count], 0)
    descending = np.sort(samples, axis=1)[:, ::-1].astype(float).round()
    for level, values in forecast.quantiles.items():
        ranks = ((1 - level) / event_probabilities * SAMPLE_COUNT).astype(int)
        pm10 = descending[np.arange(len(ranks)), np.minimum(ranks, SAMPLE_COUNT - 1)] * (ranks < SAMPLE_COUNT)[:, None]
        sub_index = compute_sub_index("pm10", pm10, forecast.resolution, editions)
        if values is forecast.value:
            is_leading = sub_index > np.maximum(values[*target, AQI_INDEX], MAX_AQI_WITHOUT_PRIMARY)
            is_pm10 = np.arange(len(POLLUTANTS)) == PM10_INDEX
            forecast.primary[target] = np.where(is_leading[..., None], is_pm10, forecast.primary[target])
        values[*target, PM10_INDEX] = np.maximum(values[*target, PM10_INDEX], pm10)
        values[*target, AQI_INDEX] = np.maximum(values[*target, AQI_INDEX], sub_index)
    if forecast.resolution == "daily":
        sub_indices = compute_sub_index("pm10", descending, "daily", editions)
        exceedance = (sub_indices[..., None] > THRESHOLDS).mean(axis=1) * event_probabilities[:, None, None]
        forecast.exceedance[target] = np.maximum(forecast.exceedance[target], exceedance.round(2))
