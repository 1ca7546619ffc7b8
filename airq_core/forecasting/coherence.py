"""Make the AQI, the concentrations and their intervals consistent, because each is blended separately."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import (
    BREAKPOINTS,
    INDEX_BREAKPOINTS,
    compute_overall_aqi,
    compute_sub_indices,
    get_steps_per_unit,
)
from airq_core.aqi.monitoring import mark_missing_optional_as_unmonitored
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import POLLUTANTS, Resolution


def enforce_coherence(forecast: Forecast, overrides: Mapping[str, str]) -> Forecast:
    """Return a rounded copy of `forecast` whose AQI is at least every sub-index, with its primary pollutant set.

    The AQI is a maximum, so each of its quantiles is raised to that quantile of every sub-index. If `overrides` names a
    model for the AQI, the pollutants that have no override are lowered instead.
    """
    forecast = forecast.round_values()
    editions = get_forecast_editions(forecast)
    _reconcile_quantile(forecast.q10, overrides, forecast.resolution, editions)
    _reconcile_quantile(forecast.q90, overrides, forecast.resolution, editions)
    sub_indices = _reconcile_quantile(forecast.value, overrides, forecast.resolution, editions)

    # With a pollutant missing, the AQI may be defined at one quantile and not at another.
    forecast.q10[..., AQI_INDEX] = np.fmin(forecast.q10[..., AQI_INDEX], forecast.value[..., AQI_INDEX])
    is_missing = np.isnan(forecast.value)
    forecast.q10[is_missing] = np.nan
    forecast.q90[is_missing] = np.nan

    is_highest = sub_indices == np.fmax.reduce(sub_indices, axis=-1, keepdims=True)
    forecast.primary[...] = is_highest & (forecast.value[..., [AQI_INDEX]] > INDEX_BREAKPOINTS[1])
    return forecast


def _reconcile_quantile(
    values: NDArray, overrides: Mapping[str, str], resolution: Resolution, editions: NDArray
) -> NDArray:
    """Make one quantile's [..., variable] `values` consistent in place, and return the [..., pollutant] sub-indices.

    The AQI is capped at the top of its scale and raised to the highest sub-index, or derived from the sub-indices if it
    is NaN. If the AQI has an override, the pollutants without one are first lowered to fit it.
    """
    aqi = np.minimum(values[..., AQI_INDEX], INDEX_BREAKPOINTS[-1])
    for index, pollutant in enumerate(POLLUTANTS):
        if "aqi" in overrides and pollutant not in overrides:
            limit = _compute_max_concentration(pollutant, aqi, resolution, editions)
            values[..., index] = np.where(values[..., index] > limit, limit, values[..., index])
    concentrations = mark_missing_optional_as_unmonitored(values[..., :AQI_INDEX])
    sub_indices = compute_sub_indices(concentrations, resolution, editions)
    raised_aqi = np.fmax(aqi, np.fmax.reduce(sub_indices, axis=-1))
    values[..., AQI_INDEX] = np.where(np.isnan(aqi), compute_overall_aqi(sub_indices), raised_aqi)
    return sub_indices


def _compute_max_concentration(pollutant: str, aqi: NDArray, resolution: Resolution, editions: NDArray) -> NDArray:
    """Return the highest reportable concentration of `pollutant` whose sub-index does not exceed `aqi`.

    It is infinite where `aqi` is NaN or has reached the pollutant's highest sub-index.
    """
    limits = np.full_like(aqi, np.inf)
    for edition in np.unique(editions):
        breakpoints = BREAKPOINTS[edition, resolution][pollutant]
        index_breakpoints = INDEX_BREAKPOINTS[: len(breakpoints)]
        limit = np.where(aqi < index_breakpoints[-1], np.interp(aqi, index_breakpoints, breakpoints), np.inf)
        limits = np.where(editions == edition, limit, limits)
    steps_per_unit = get_steps_per_unit(pollutant)
    return np.floor(limits * steps_per_unit + 1e-9) / steps_per_unit
