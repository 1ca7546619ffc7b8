"""Split a published daily forecast into additive factors. Only `issuing` calls this, so backtests do not pay for it."""

import logging
from collections.abc import Sequence
from datetime import datetime
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.daily_values import compute_mean_with_min_count
from airq_core.aqi.dust import PM10_INDEX
from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import get_last_complete_day
from airq_core.domain.contributions import FACTORS, INPUT_GROUPS
from airq_core.domain.forecast import AQI_INDEX, ROUNDING_SCALES, Forecast
from airq_core.domain.variables import EVERY_CITY, PUBLISHED, VARIABLES
from airq_core.forecasting.external_forecasts import SourceMember
from airq_core.forecasting.publication import Publication
from airq_core.history import History
from airq_core.models.contract import Model
from airq_core.numerics.shapley import compute_shapley_values, list_coalitions

log = logging.getLogger(__name__)

USUAL_LEVEL_DAYS = 30
CITY_BATCH_SIZE = 100  # each city takes up to 16 rows of one `predict_ablated` call
_IS_RAISED_BY_DUST = np.isin(VARIABLES, ("pm10", "aqi"))


def attribute_publication(publication: Publication) -> NDArray:
    """Return the [city, lead, variable, factor] contributions to a daily `publication` from one origin.

    Each member's contributions count with its blend weight. Whatever changed the value after blending is `dust` or
    `other`, so the factors sum to the published value. They are NaN where that is.
    """
    published = publication.forecasts[PUBLISHED]
    cities = np.array(published.cities)
    contributions = np.zeros((*published.value.shape[1:], len(FACTORS)))
    for (name, fit_city), model in publication.ensemble.models.items():
        if name not in publication.weights:
            continue
        weights = publication.weights[name][0]
        is_weighted = weights.any(axis=(1, 2)) & ((cities == fit_city) | (fit_city == EVERY_CITY))
        city_indices = np.flatnonzero(is_weighted)
        for start in range(0, len(city_indices), CITY_BATCH_SIZE):
            batch = city_indices[start : start + CITY_BATCH_SIZE]
            member_parts = _attribute_member(model, publication.history, publication.forecasts[name], batch)
            contributions[batch] += weights[batch, ..., None] * np.nan_to_num(member_parts)
    residual = published.value[0] - contributions.sum(axis=-1)
    # After blending, only rounding and the dust model can raise PM10.
    is_dust_day = residual[..., [PM10_INDEX]] > 1 / ROUNDING_SCALES[PM10_INDEX]
    is_dust = is_dust_day & _IS_RAISED_BY_DUST & (residual > 0)
    contributions[..., FACTORS.index("dust")] = np.where(is_dust, residual, 0)
    contributions[..., FACTORS.index("other")] += np.where(is_dust, 0, residual)
    contributions[np.isnan(residual)] = np.nan
    return contributions


def attribute_by_ablation(model: Model, history: History, cities: Sequence[str], origin: datetime) -> NDArray | None:
    """Return the [city, lead, variable, factor] Shapley values of the input groups in the daily forecast of `model`.

    `baseline` is the forecast with every group usual or unknown. The result is None if `model` has no ablation.
    """
    is_read = _get_read_mask(model, cities)
    coalitions = list_coalitions(sum(is_read))
    is_kept = np.ones((len(coalitions), len(INPUT_GROUPS)), bool)
    is_kept[:, is_read] = coalitions
    row_cities = list(cities) * len(coalitions)
    forecast = model.predict_ablated(history, row_cities, origin, is_kept.repeat(len(cities), axis=0))
    if forecast is None:
        return None
    values = Forecast.create_empty("daily", [origin], row_cities).fill_from_columns(
        forecast.get_columns(), forecast.leads
    )
    coalition_values = values.value.reshape(len(coalitions), len(cities), *values.value.shape[2:])
    parts = np.zeros((*coalition_values.shape[1:], len(FACTORS)))
    parts[..., FACTORS.index("baseline")] = coalition_values[0]
    factor_indices = [FACTORS.index(group) for group in compress(INPUT_GROUPS, is_read)]
    parts[..., factor_indices] = compute_shapley_values(coalition_values)
    return parts


def _attribute_member(model: Model, history: History, forecast: Forecast, city_indices: NDArray) -> NDArray:
    """Return the [city, lead, variable, factor] contributions to the `forecast` of `model`, at `city_indices`.

    Without an ablation, the departure from the usual level is `local` if the model reads only the city's own past,
    `guidance` if it is a blended source, and otherwise `other`.
    """
    cities = [forecast.cities[index] for index in city_indices]
    (origin,) = forecast.origins.to_pydatetime()
    try:
        parts = attribute_by_ablation(model, history, cities, origin)
    except Exception:  # a model's library may raise anything, and the forecast must still be issued
        log.warning("%s failed to attribute its forecast.", model.name, exc_info=True)
        parts = None
    if parts is not None:
        return parts

    values = forecast.value[0, city_indices]
    usual_values = _compute_usual_values(history, cities, origin)
    usual_values = np.where(np.isnan(usual_values), values, usual_values)
    factor = "other" if sum(_get_read_mask(model, cities)) > 1 else "local"
    if isinstance(model, SourceMember):
        factor = "guidance"
    parts = np.zeros((*values.shape, len(FACTORS)))
    parts[..., FACTORS.index("baseline")] = usual_values
    parts[..., FACTORS.index(factor)] = values - usual_values
    return parts


def _get_read_mask(model: Model, cities: Sequence[str]) -> list[bool]:
    """Return, for each of `INPUT_GROUPS`, whether `model` reads it for any of `cities`."""
    is_read = {
        "local": True,
        "upwind": model.requirements.reads_other_cities,
        "weather": any(map(model.uses_weather, cities)),
        "guidance": bool(model.guidance_sources),
    }
    return [is_read[group] for group in INPUT_GROUPS]


def _compute_usual_values(history: History, cities: Sequence[str], origin: datetime) -> NDArray:
    """Return [city, lead, variable]: the mean concentrations of the last `USUAL_LEVEL_DAYS`, and their AQI."""
    days = history.daily.get_window(get_last_complete_day(origin), USUAL_LEVEL_DAYS, cities)
    usual = Forecast.create_empty("daily", [origin], cities)
    usual.value[0, ..., :AQI_INDEX] = compute_mean_with_min_count(days, axis=0, min_count=1)[:, None]
    return derive_aqi(usual).value[0]
