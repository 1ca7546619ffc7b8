"""A ridge regression on the guidance, which learns more than a network does from a few months of a few places."""

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.axes import DAILY_LEADS, HOURLY_LEADS, POLLUTANT_COUNT, compute_finite_mean
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.networks import GuidedInputs, LogForecast
from airq_core.numerics.ridge import solve_ridge


def build_linear_features(inputs: GuidedInputs) -> NDArray:
    """Return the float32 [row, step, feature] regressors, which are derived from the guided network's `inputs`."""
    config = CONFIG.linear
    anomalies = inputs.anomalies.astype(np.float32)
    step_anomalies = anomalies[:, 1:-1]
    next_step_anomalies = anomalies[:, 2:]
    is_hourly = inputs.outlook.shape[1] == len(HOURLY_LEADS)
    step_times = HOURLY_LEADS if is_hourly else config.daily_step_hours * (DAILY_LEADS + 1)
    lead_hours = HOURLY_LEADS if is_hourly else 24 * DAILY_LEADS + 12

    parts = [step_anomalies, next_step_anomalies, inputs.auxiliary[:, 1:-1], inputs.outlook[..., :POLLUTANT_COUNT]]
    parts += [_compute_smoothing_weights(step_times, hours) @ step_anomalies for hours in config.smoothing_hours]
    decay = np.exp(-lead_hours / config.current_decay_hours, dtype=np.float32)
    parts.append(anomalies[:, :1] * 2 * decay[:, None])
    if is_hourly:  # the same weather has different effects by day and by night
        diurnal_phase = inputs.outlook[..., POLLUTANT_COUNT : POLLUTANT_COUNT + 2]
        parts += [step_anomalies * diurnal_phase[..., :1], step_anomalies * diurnal_phase[..., 1:]]
    return np.concatenate(parts, axis=-1, dtype=np.float32)


def compute_standardized_residuals(unguided: LogForecast, targets: NDArray, origins: NDArray) -> NDArray:
    """Return the [row, step, pollutant] errors of `unguided` in units of its width, minus their trend over weeks.

    An error is `targets` minus the median, in logs. All places and steps share each pollutant's trend. A short record
    has few such slow variations, so any slowly varying field of the guidance would appear to explain them.
    """
    config = CONFIG.linear
    residuals = (targets.astype(np.float32) - unguided.median) / unguided.cast_floats(np.float32).compute_width()
    row_means = compute_finite_mean(residuals.clip(-config.max_residual, config.max_residual), axis=1)
    day_numbers, day_indices = np.unique(origins.astype("M8[D]").astype(int), return_inverse=True)
    sums = np.zeros((len(day_numbers), POLLUTANT_COUNT))
    counts = np.zeros_like(sums)
    np.add.at(sums, day_indices, np.nan_to_num(row_means))
    np.add.at(counts, day_indices, np.isfinite(row_means))
    kernel = np.exp(-(((day_numbers[:, None] - day_numbers) / config.trend_days) ** 2) / 2)
    trend = (kernel @ sums / (kernel @ counts + 1e-9)).astype(np.float32)
    return residuals - trend[day_indices, None]


def fit_linear_correction(features: NDArray, residuals: NDArray, penalty: float) -> NDArray:
    """Regress the clipped [row, step, pollutant] `residuals` on [row, step, feature] `features`, ignoring NaN.

    `penalty` is the ridge penalty per sample. Returns the [feature, pollutant] coefficients, which are zero for a
    pollutant with less than `min_observed_fraction` of its residuals.
    """
    config = CONFIG.linear
    has_residual = np.isfinite(residuals).any(axis=-1)
    features = features[has_residual]
    residuals = residuals[has_residual]
    observed_counts = np.isfinite(residuals).sum(axis=0)
    clipped = np.nan_to_num(residuals).clip(-config.max_residual, config.max_residual)
    # All pollutants share the Gram matrix of all samples, which approximates that of a pollutant with missing values.
    gram = (features.T @ features).astype(float) / max(len(features), 1)
    moments = features.T @ clipped / np.maximum(observed_counts, 1)
    moments *= observed_counts >= config.min_observed_fraction * len(residuals)
    return solve_ridge(gram, moments, penalty).astype(np.float32)


def compute_linear_shift(inputs: GuidedInputs, coefficients: NDArray) -> NDArray:
    """Return the [row, step, pollutant] change, in logs, to the unguided median that the regression gives.

    It is the output of the [feature, pollutant] `coefficients`, times the width of the unguided interval.
    """
    return inputs.unguided.compute_width() * (build_linear_features(inputs) @ coefficients)


def _compute_smoothing_weights(times: NDArray, time_constant: float) -> NDArray:
    """Return the [step, earlier step] weights of an exponential moving average at unevenly spaced `times`."""
    decay = np.tril(np.exp(-np.abs(times[:, None] - times) / time_constant))
    gain = 1 - np.exp(-np.diff(times, prepend=0) / time_constant)
    return (decay * gain).astype(np.float32)
