"""Combine the two stages into a forecast in logs: the unguided one, corrected as far as recent guidance reaches."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.history import History
from airq_core.models.regional.axes import (
    ALL_HOURLY_LEADS,
    DAILY_STEPS,
    HOURLY_INTERPOLATION,
    HOURLY_STEPS,
    STEPS_BY_RESOLUTION,
    aggregate_daily_logs,
    get_hour_of_day,
)
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.ablation import Ablation
from airq_core.models.regional.features.guidance import GuidanceReader
from airq_core.models.regional.features.observed import ObservedFeatures, ObservedRows, compute_observed_rows
from airq_core.models.regional.features.spatial import SpatialKernels
from airq_core.models.regional.guided import GuidedStage
from airq_core.models.regional.networks import LogForecast
from airq_core.models.regional.unguided import UnguidedStage

# The number of dates, from the origin's, that the hourly leads can fall on.
_HOURLY_DATE_COUNT = len(ALL_HOURLY_LEADS) // 24 + 1


def predict_logs(
    unguided_stage: UnguidedStage,
    guided_stages: Mapping[Resolution, GuidedStage],
    history: History,
    origins: NDArray,
    city_indices: NDArray,
    resolution: Resolution,
    ablation: Ablation | None = None,
) -> LogForecast:
    """Forecast the log concentrations at every lead of `resolution`, with a row for each city of each origin in turn.

    The unguided forecast is corrected by `guided_stages` where there is recent guidance. The result's step axis holds
    every lead: hourly ones are interpolated, and daily ones are adjusted towards the hourly corrections.

    `origins` is ascending datetime64[h], and `city_indices` index `history.cities`. The median is NaN where a
    pollutant has too little recent data. An `ablation` removes groups of inputs from some rows.
    """
    place_indices = np.tile(city_indices, (len(origins), 1))
    kernels = SpatialKernels.from_history(history)
    rows = compute_observed_rows(history, kernels, origins, place_indices, reads_hours=unguided_stage.reads_hours)
    rows = replace(rows, features=rows.features.zero_fields(unguided_stage.ignored_inputs))
    if ablation:
        rows = replace(rows, features=ablation.ablate_observed(rows.features))
    unguided = unguided_stage.predict(rows.features, history.cities)

    median_shift = np.zeros_like(unguided.median)
    spread_shift = np.zeros_like(unguided.spread)
    guidance_weight = np.zeros(unguided.median.shape[:2])
    for stage in guided_stages.values():
        if resolution == "hourly" and stage.resolution == "daily":
            continue
        steps = STEPS_BY_RESOLUTION[stage.resolution]
        guided, weight = _run_guided_stage(stage, history, origins, place_indices, rows.features, unguided, ablation)
        guidance_weight[:, steps] = weight
        median_shift[:, steps] = guidance_weight[:, steps, None] * (guided.median - unguided.median[:, steps])
        spread_shift[:, :, steps] = guidance_weight[:, None, steps, None] * (
            guided.spread - unguided.spread[:, :, steps]
        )
    median = np.where(rows.is_forecastable, unguided.median + median_shift, np.nan)
    forecast = LogForecast(median, unguided.spread + spread_shift)

    if resolution == "hourly":
        return _interpolate_hours(forecast, rows)
    daily = forecast.select_steps(DAILY_STEPS)
    has_hourly_guidance = guidance_weight[:, HOURLY_STEPS] > 0
    if has_hourly_guidance.any():
        daily.median[:, :_HOURLY_DATE_COUNT] += _compute_adjustment_from_hours(rows, median_shift, has_hourly_guidance)
    return daily


def _run_guided_stage(
    stage: GuidedStage,
    history: History,
    origins: NDArray,
    place_indices: NDArray,
    observed: ObservedFeatures,
    unguided: LogForecast,
    ablation: Ablation | None,
) -> tuple[LogForecast, NDArray]:
    """Return the forecast of `stage`, and the [row, step] weight that its correction gets.

    The weight is 0 without guidance or at an untrained step, and decays from 1 as the guidance ages. Every origin must
    have the same `place_indices`.
    """
    config = CONFIG.guidance
    reader = GuidanceReader(history, stage.resolution, stage.layout, stage.weather_skill)
    smoothed_air = observed.smoothed_air.reshape(*place_indices.shape, *observed.smoothed_air.shape[1:])
    kernels = SpatialKernels.from_history(history)
    guidance = reader.compute_features(kernels, origins, place_indices, smoothed_air, ablation=ablation)
    age_hours = reader.compute_age_hours(origins, place_indices[0]).reshape(-1, 1)
    days_late = np.maximum(age_hours - config.fresh_hours, 0) / 24
    weight = guidance.has_guidance * stage.is_step_trained * config.weight_decay_per_day**days_late
    return stage.predict(observed, unguided, guidance), weight


def _get_hour_indices(origins: NDArray) -> NDArray:
    """Return the [row, lead] index of each hourly lead, counted from 01:00 of its origin's date."""
    return get_hour_of_day(origins)[:, None] + ALL_HOURLY_LEADS - 1


def _interpolate_hours(forecast: LogForecast, rows: ObservedRows) -> LogForecast:
    """Interpolate the hourly steps of `forecast` to every hourly lead, as anomalies from the diurnal cycle."""
    hour_indices = _get_hour_indices(rows.features.origin)
    cycle = np.take_along_axis(rows.diurnal_cycle, hour_indices[..., None] % 24, axis=1)
    anomalies = (forecast.median - rows.features.rolling_mean)[:, HOURLY_STEPS]
    return LogForecast(
        median=cycle + HOURLY_INTERPOLATION @ anomalies,
        spread=HOURLY_INTERPOLATION @ forecast.spread[:, :, HOURLY_STEPS],
    )


def _compute_adjustment_from_hours(rows: ObservedRows, median_shift: NDArray, has_hourly_guidance: NDArray) -> NDArray:
    """Return the [row, date, pollutant] change that moves each day's shift towards the shift that its hours imply.

    It is zero for a day of which hourly guidance covers too little.

    Args:
        rows: The observed rows.
        median_shift: [row, step, pollutant] corrections from guidance, at all steps.
        has_hourly_guidance: [row, hourly step] mask.
    """
    config = CONFIG.guidance
    row_count, _, pollutant_count = median_shift.shape
    row_indices = np.arange(row_count)[:, None]
    hour_indices = _get_hour_indices(rows.features.origin)
    hour_count = 24 * _HOURLY_DATE_COUNT

    hourly_shift = np.zeros((row_count, hour_count, pollutant_count), np.float32)
    hourly_shift[row_indices, hour_indices] = HOURLY_INTERPOLATION @ median_shift[:, HOURLY_STEPS]
    cycle = rows.diurnal_cycle[:, None]
    shifted_cycle = cycle + hourly_shift.reshape(row_count, _HOURLY_DATE_COUNT, 24, -1)
    implied_shift = aggregate_daily_logs(shifted_cycle) - aggregate_daily_logs(cycle)

    # Today's past hours count as covered if the first lead is.
    is_past_hour = np.arange(hour_count) < hour_indices[:, :1]
    coverage = is_past_hour * has_hourly_guidance[:, :1].astype(np.float32)
    coverage[row_indices, hour_indices] = has_hourly_guidance @ HOURLY_INTERPOLATION.T
    is_covered = coverage.reshape(row_count, _HOURLY_DATE_COUNT, 24).mean(axis=-1) > config.min_hourly_coverage
    is_adjusted = is_covered[..., None] & rows.is_forecastable[:, :1]

    daily_shift = median_shift[:, DAILY_STEPS][:, :_HOURLY_DATE_COUNT]
    return config.hourly_share * is_adjusted * (implied_shift - daily_shift)
