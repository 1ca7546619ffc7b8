"""Derive the AQI and the primary pollutant from joint samples of the six pollutants.

The AQI is the maximum of six uncertain sub-indices, so its median lies above the maximum of their medians, and the
pollutant that is most often the maximum need not have the highest median.
"""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import INDEX_BREAKPOINTS, compute_overall_aqi, compute_sub_indices
from airq_core.aqi.monitoring import mark_missing_optional_as_unmonitored
from airq_core.domain.forecast import AQI_INDEX, QUANTILES, Forecast
from airq_core.domain.variables import POLLUTANTS
from airq_core.models.regional.config import CONFIG
from airq_core.numerics.copula import draw_copula_samples
from airq_core.numerics.log_scale import LogScale

SAMPLE_BATCH_SIZE = 200_000  # this many values fit in the CPU cache
_LOG_SCALE = LogScale(np.array(10, np.float32), np.float32)
_MAX_CLEAN_AQI = INDEX_BREAKPOINTS[1]  # up to this AQI there is no primary pollutant
_MIN_PRIMARY_LOG = np.nextafter(_LOG_SCALE.to_logs(np.array(_MAX_CLEAN_AQI)), np.inf)


def fit_error_correlation(residuals: NDArray) -> NDArray:
    """Return the [pollutant, pollutant] uncentred correlation of standardised [sample, pollutant] `residuals`.

    They are clipped to `max_residual`, and NaN counts as 0. A small prior keeps the matrix positive definite.
    """
    limit = CONFIG.aqi.max_residual
    clipped = np.nan_to_num(residuals).clip(-limit, limit).astype(float)
    covariance = clipped.T @ clipped + np.eye(len(POLLUTANTS))
    return covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))


def fill_aqi(forecast: Forecast, correlation: NDArray) -> None:
    """Write the AQI's quantiles and the most likely primary pollutant into `forecast`, in place.

    They are computed from its pollutants' quantiles and the [pollutant, pollutant] `correlation` of their errors.
    Nothing is written where the pollutants' medians are too incomplete for an AQI.
    """
    quantile_arrays = [forecast.quantiles[probability] for probability in QUANTILES]
    # NumPy is slow along a short last axis, so each pollutant's values are made contiguous.
    by_pollutant = np.array([np.moveaxis(array[..., :AQI_INDEX], -1, 0) for array in quantile_arrays])
    editions = get_forecast_editions(forecast)
    sub_indices = compute_sub_indices(
        mark_missing_optional_as_unmonitored(np.moveaxis(by_pollutant, 1, -1)), forecast.resolution, editions
    )
    has_aqi = np.isfinite(compute_overall_aqi(sub_indices[1]))
    logs = _LOG_SCALE.to_logs(np.fmax(np.moveaxis(sub_indices, -1, 1), 0, dtype=np.float32))
    logs = logs.reshape(*logs.shape[:2], -1).compress(has_aqi.ravel(), axis=-1)  # [quantile, pollutant, case]

    draws = draw_copula_samples(correlation, CONFIG.aqi.sample_count[forecast.resolution]).T
    sample_weights = np.stack([np.ones_like(draws), np.minimum(draws, 0), np.maximum(draws, 0)], axis=-1)
    case_count = logs.shape[-1]
    aqi_logs = np.empty((len(QUANTILES), case_count))
    primary_indices = np.empty(case_count, int)
    batch_size = SAMPLE_BATCH_SIZE // draws.size
    for start in range(0, case_count, batch_size):
        batch = slice(start, start + batch_size)
        aqi_logs[:, batch], primary_indices[batch] = _sample_maximum(logs[..., batch], sample_weights)

    aqi_quantiles = np.rint(np.minimum(_LOG_SCALE.from_logs(aqi_logs), INDEX_BREAKPOINTS[-1]))
    for array, aqi in zip(quantile_arrays, aqi_quantiles, strict=True):
        array[..., AQI_INDEX][has_aqi] = aqi
    has_primary = forecast.value[..., AQI_INDEX] > _MAX_CLEAN_AQI
    forecast.primary[has_primary, primary_indices[has_primary[has_aqi]]] = True


def _sample_maximum(quantiles: NDArray, sample_weights: NDArray) -> tuple[NDArray, NDArray]:
    """Estimate the distribution of the highest sub-index from joint samples.

    Each quantile lies the fraction `lift` of the way from the highest pollutant's quantile to the samples' quantile.

    Args:
        quantiles: [quantile, pollutant, case] logs of the sub-indices at q10, the median and q90.
        sample_weights: [pollutant, sample, 3] weights of the median, and of its distances to q10 and to q90.

    Returns:
        The [quantile, case] logs of the AQI, and the [case] index of the pollutant that is most often primary.
    """
    low, median, high = quantiles
    samples = sample_weights @ np.stack([median, median - low, high - median], axis=1)  # [pollutant, sample, case]
    maxima = samples.max(axis=0)
    is_primary = samples >= np.maximum(maxima, _MIN_PRIMARY_LOG)  # never true in a clean sample
    primary_indices = is_primary.view(np.uint8).sum(axis=1, dtype=np.uint8).argmax(axis=0)
    ranks = np.rint(np.array(QUANTILES) * len(maxima) - 0.5).astype(int)
    sorted_maxima = maxima.T.copy()
    sorted_maxima.sort()
    lower_bound = quantiles.max(axis=1)
    return lower_bound + CONFIG.aqi.lift * np.maximum(sorted_maxima[:, ranks].T - lower_bound, 0), primary_indices
