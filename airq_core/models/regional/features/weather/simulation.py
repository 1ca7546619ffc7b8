"""Simulate calibrated weather forecasts from observed weather, for the training days that have no stored forecast.

The error is the anomaly of a few weeks earlier or later, so it has the extent and duration of a real weather system.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_series import ObservedSeries, pool_to_steps
from airq_core.models.regional.features.weather.fusion import WeatherEstimate


def simulate_forecasts(
    series: Sequence[ObservedSeries], typical_correlation: NDArray, origins: NDArray, rng: np.random.Generator
) -> WeatherEstimate:
    """Return what `fuse_sources` would give at the ascending `origins`, from sources of about the given skill.

    Each origin gets its own skill and bias, so that the networks also serve a source that is better or worse.

    Args:
        series: One or more sources of observed weather. Each value comes from the first that has it.
        typical_correlation: [padded step, field] correlation of the forecasts with the observed anomalies.
        origins: [origin] datetime64[h].
        rng: The source of all random draws.
    """
    config = CONFIG.simulation
    anomalies, usual_values = _read_observed(series, origins)
    errors = np.full_like(anomalies, np.nan)
    offset_hours = 24 * rng.integers(*config.error_offset_days)
    for shifted_origins in (origins - offset_hours, origins + offset_hours):
        is_missing = np.isnan(errors) & np.isfinite(anomalies)
        if is_missing.mean() > config.max_missing_error_fraction * np.isfinite(anomalies).mean():
            errors = np.where(is_missing, _read_observed(series, shifted_origins)[0], errors)
    # A random sign keeps the seasonal trend, which both periods share, from acting as a signal.
    errors = np.nan_to_num(errors) * rng.choice(np.array([-1, 1], np.float32), (len(origins), 1, 1, 1))

    field_shape = (len(origins), 1, 1, anomalies.shape[-1])
    skill_shift = rng.normal(0, config.origin_skill_std, (len(origins), 1, 1, 1))
    skill_shift = skill_shift + rng.normal(0, config.field_skill_std, field_shape)
    correlation = np.tanh(np.arctanh(typical_correlation) * np.exp(skill_shift), dtype=np.float32)
    forecast = correlation * anomalies + np.sqrt(1 - correlation**2) * errors
    return WeatherEstimate(
        anomalies=correlation * forecast,
        correlation=np.where(np.isnan(anomalies), np.nan, correlation),
        usual_values=usual_values + rng.normal(0, config.bias_std, field_shape).astype(np.float32),
        disagreement=np.ones_like(anomalies[..., 0]),
    )


def _read_observed(series: Sequence[ObservedSeries], origins: NDArray) -> tuple[NDArray, NDArray]:
    """Return the [origin, place, padded step, field] anomalies and rolling means, from the first source with each."""
    first, *others = series
    rolling_mean = first.compute_rolling_mean(origins)
    anomalies = pool_to_steps(first.read_outcomes(origins) - rolling_mean, first.resolution)
    usual_values = np.broadcast_to(pool_to_steps(rolling_mean, first.resolution), anomalies.shape)
    is_missing = np.isnan(anomalies)
    if not others or not is_missing.any():
        return anomalies, usual_values
    other_anomalies, other_usual_values = _read_observed(others, origins)
    return np.where(is_missing, other_anomalies, anomalies), np.where(is_missing, other_usual_values, usual_values)
