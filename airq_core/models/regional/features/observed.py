"""The network inputs that are computed from observations.

A pollutant's past is read from hourly data, or from daily data at a place that has no recent hours. Both are expressed
as anomalies from the rolling mean, whose window ends at the origin's last midnight. Constant factors bring each input
to a magnitude of about one.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history import History
from airq_core.models.regional.axes import (
    DAILY_LEADS,
    DAILY_STEPS,
    HOURLY_LEADS,
    HOURLY_STEPS,
    POLLUTANT_COUNT,
    STEP_COUNT,
    TODAY_STEP,
    TYPICAL_LOGS,
    aggregate_daily_logs,
    compute_lead_hours,
    encode_phase,
    encode_season,
    get_hour_of_day,
)
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.augmentation import ObservationGaps
from airq_core.models.regional.features.recent_past import RecentPast
from airq_core.models.regional.features.series import ObservationWindow, SpanSummary, compute_span_mean_weights
from airq_core.models.regional.features.spatial import SECTOR_COUNT, SpatialKernels
from airq_core.models.regional.row_arrays import RowArrays, concatenate_rows

_FIRST_DAY_LEADS = HOURLY_LEADS[HOURLY_LEADS < 24]
_TRANSPORTED_INDICES = [POLLUTANTS.index(name) for name in CONFIG.observed.transported_pollutants]
# China's centre and extent, in degrees of latitude and longitude.
_POSITION_CENTRE = [33, 112]
_POSITION_SCALE = [6, 8]
# [statistic, span]: a neighbour's current anomaly, its last day's mean, and its changes over hours and over a day.
_NEIGHBOUR_STATISTICS = np.array(
    [
        compute_span_mean_weights(0, 2),
        compute_span_mean_weights(0, 24),
        compute_span_mean_weights(0, 1) - compute_span_mean_weights(2, 3),
        compute_span_mean_weights(0, 2) - compute_span_mean_weights(4, 9),
        compute_span_mean_weights(0, 6) - compute_span_mean_weights(18, 36),
    ]
)


@dataclass(frozen=True)
class PlaceFeatures(RowArrays):
    """Inputs that describe the place itself. Both networks read every field, flattened, so a new input goes here."""

    past_anomalies: NDArray  # [row, span + 1, pollutant]: each span's mean, then today's expected anomaly
    observation_age: NDArray  # [row, pollutant]: log1p(hours) / 2
    uses_daily_data: NDArray  # [row, pollutant]: 1.0 where the past was read from daily data
    mean_level: NDArray  # [row, pollutant]: the rolling mean of the daily logs, relative to `TYPICAL_LOGS`
    mean_absolute_anomaly: NDArray  # [row, pollutant]
    diurnal_change: NDArray  # [row, lead under 24 hours, pollutant]: the diurnal cycle's change from the origin
    hour_phase: NDArray  # [row, 4]: cosine and sine of the origin in 24-hour and 12-hour cycles; 0 without hours
    position: NDArray  # [row, 2]: standardised latitude and longitude; 0 if unknown


@dataclass(frozen=True)
class ObservedFeatures(RowArrays):
    """Everything that training and prediction need from the observations."""

    place: PlaceFeatures
    sector_means: NDArray  # [row, sector, statistic * pollutant + 1]: the neighbours' anomalies, then the coverage
    smoothed_air: NDArray  # [row, scale, 3, 2 * transported pollutant]: see `_smooth_transported_air`
    season_phase: NDArray  # [row, 2]: cosine and sine of the time of year
    unobserved_fraction: NDArray  # [row, pollutant]: the fraction of today that is still to be observed
    rolling_mean: NDArray  # [row, step, pollutant] logs
    initial_median: NDArray  # [row, step, pollutant] logs: the forecast that the unguided network corrects
    origin: NDArray  # [row] datetime64[h]
    place_index: NDArray  # [row] index into `History.cities`


@dataclass(frozen=True)
class ObservedRows(RowArrays):
    """The features, with two arrays that the training data does not retain."""

    features: ObservedFeatures
    diurnal_cycle: NDArray  # [row, 24, pollutant]: the rolling mean logs from 01:00 to 24:00
    is_forecastable: NDArray  # [row, step, pollutant]: whether there is enough recent data for a forecast


def compute_observed_rows(
    history: History,
    kernels: SpatialKernels,
    origins: NDArray,
    place_indices: NDArray,
    *,
    reads_hours: bool,
    gap_rng: np.random.Generator | None = None,
) -> ObservedRows:
    """Compute the float32 features of each origin at each of its selected places.

    Args:
        history: The observations.
        kernels: The spatial weights of `history.cities`.
        origins: [origin] datetime64[h], ascending.
        place_indices: [origin, selected place] indices into `history.cities`.
        reads_hours: If False, hourly observations are ignored.
        gap_rng: In training, the generator of random gaps in the observations.
    """
    dates = origins.astype("M8[D]")
    first_date, last_date = dates[[0, -1]].astype("M8[s]").tolist()
    window = ObservationWindow.from_history(history, first_date, last_date, reads_hours=reads_hours)
    day_offsets = (dates - dates[0]).astype(int)

    def iter_dates() -> Iterator[ObservedRows]:
        for day_offset in np.unique(day_offsets):
            is_on_date = day_offsets == day_offset
            gaps = ObservationGaps.sample_random(len(history.cities), gap_rng) if gap_rng else None
            yield _compute_date_rows(
                window.select_date(day_offset), kernels, origins[is_on_date], place_indices[is_on_date], gaps
            )

    return concatenate_rows(iter_dates())


def _compute_date_rows(
    window: ObservationWindow,
    kernels: SpatialKernels,
    origins: NDArray,
    place_indices: NDArray,
    gaps: ObservationGaps | None,
) -> ObservedRows:
    """Compute the rows of `origins` that all lie on the one date of `window`.

    Until the final reshape, every array here and in the helpers starts with the axes [origin, selected place].
    """
    hour = get_hour_of_day(origins)
    past = RecentPast.from_window(window, hour, gaps)
    has_hourly = _select_places(past.has_hourly, place_indices)
    has_daily = _select_places(past.has_daily, place_indices)
    diurnal_cycle = past.diurnal_cycle[place_indices]

    rolling_mean = np.empty((*place_indices.shape, STEP_COUNT, POLLUTANT_COUNT), np.float32)
    rolling_mean[:, :, HOURLY_STEPS] = _sample_diurnal_cycle(diurnal_cycle, hour, HOURLY_LEADS)
    rolling_mean[:, :, DAILY_STEPS] = past.daily_mean[place_indices][:, :, None]
    initial_median = rolling_mean + _extrapolate_anomaly(past, origins, place_indices)
    today = _estimate_today(past, hour, place_indices)
    initial_median[:, :, TODAY_STEP] = np.where(has_hourly, today, initial_median[:, :, TODAY_STEP])
    today_anomaly = initial_median[:, :, [TODAY_STEP]] - rolling_mean[:, :, [TODAY_STEP]]

    place_count = place_indices.shape[1]
    features = ObservedFeatures(
        place=_build_place_features(past, kernels, hour, place_indices, today_anomaly),
        sector_means=_compute_neighbour_means(past, kernels, place_indices),
        smoothed_air=3 * _smooth_transported_air(past, kernels, place_indices),
        season_phase=np.repeat(encode_season(origins)[:, None], place_count, axis=1),
        unobserved_fraction=np.where(has_hourly, 1.04 - hour[:, None, None] / 24, 1),
        rolling_mean=rolling_mean,
        initial_median=initial_median,
        origin=np.repeat(origins[:, None], place_count, axis=1),
        place_index=place_indices,
    )
    step_counts = [len(HOURLY_LEADS), len(DAILY_LEADS)]
    is_forecastable = np.repeat(np.stack([has_hourly, has_daily], axis=2), step_counts, axis=2)
    rows = ObservedRows(features, diurnal_cycle, is_forecastable)
    return rows.map_arrays(lambda array: array.reshape(-1, *array.shape[2:])).cast_floats(np.float32)


def _build_place_features(
    past: RecentPast, kernels: SpatialKernels, hour: NDArray, place_indices: NDArray, today_anomaly: NDArray
) -> PlaceFeatures:
    """Compute each field of `PlaceFeatures`, with [origin, selected place] in place of the row axis.

    `hour` is each origin's hour of day, and `today_anomaly` is [origin, selected place, 1, pollutant].
    """
    has_hourly = _select_places(past.has_hourly, place_indices)

    def select_by_resolution(hourly: NDArray, daily: NDArray) -> NDArray:
        return np.where(has_hourly, _select_places(hourly, place_indices), daily[0, place_indices])

    age_hours = select_by_resolution(past.hourly.age_hours, past.daily.age_hours)
    absolute_anomaly = select_by_resolution(past.hourly.mean_absolute_anomaly, past.daily.mean_absolute_anomaly)
    diurnal_cycle = past.diurnal_cycle[place_indices]
    cycle_at_origin = _sample_diurnal_cycle(diurnal_cycle, hour, np.array([0]))
    diurnal_change = _sample_diurnal_cycle(diurnal_cycle, hour, _FIRST_DAY_LEADS) - cycle_at_origin
    return PlaceFeatures(
        past_anomalies=2 * np.concatenate([_select_places(past.anomalies, place_indices), today_anomaly], axis=2),
        observation_age=np.log1p(np.minimum(age_hours, CONFIG.observed.max_age_hours["hourly"])) / 2,
        uses_daily_data=(~has_hourly).astype(np.float32),
        mean_level=2 * (past.daily_mean[place_indices] - TYPICAL_LOGS),
        mean_absolute_anomaly=3 * absolute_anomaly,
        diurnal_change=3 * (diurnal_change * has_hourly[:, :, None]),
        hour_phase=encode_phase(hour[:, None] / [24, 12]).reshape(-1, 1, 4) * has_hourly.any(axis=-1, keepdims=True),
        position=np.nan_to_num((kernels.positions[place_indices] - _POSITION_CENTRE) / _POSITION_SCALE),
    )


def _select_places(values: NDArray, place_indices: NDArray) -> NDArray:
    """Index [origin, place, ...] `values` with each origin's own `place_indices`."""
    return values[np.arange(len(place_indices))[:, None], place_indices]


def _sample_diurnal_cycle(diurnal_cycle: NDArray, hour: NDArray, leads: NDArray) -> NDArray:
    """Return the [origin, place, lead, pollutant] values of `diurnal_cycle` at `leads` hours after each `hour`."""
    hour_indices = (hour[:, None] + leads - 1) % 24
    return np.take_along_axis(diurnal_cycle, hour_indices[:, None, :, None], axis=2)


def _extrapolate_anomaly(past: RecentPast, origins: NDArray, place_indices: NDArray) -> NDArray:
    """Return [origin, place, step, pollutant] log anomalies: the current one, decaying to part of the weekly mean."""
    config = CONFIG.observed
    has_hourly = _select_places(past.has_hourly, place_indices)
    anomalies = _select_places(past.anomalies, place_indices)
    # A daily observation is dated to yesterday's noon.
    age_hours = np.where(has_hourly, 0, get_hour_of_day(origins)[:, None, None] + 12)[:, :, None]
    elapsed_hours = np.maximum(compute_lead_hours(origins)[:, None, :, None] + age_hours, 0)
    decay_hours = np.where(has_hourly, config.anomaly_decay_hours["hourly"], config.anomaly_decay_hours["daily"])
    decay = np.exp(-elapsed_hours / decay_hours[:, :, None], dtype=np.float32)
    weekly_anomaly = (compute_span_mean_weights(0, 7 * 24) @ anomalies)[:, :, None]
    return decay * anomalies[:, :, :1] + (1 - decay) * weekly_anomaly / config.weekly_anomaly_divisor


def _estimate_today(past: RecentPast, hour: NDArray, place_indices: NDArray) -> NDArray:
    """Estimate today's [origin, place, pollutant] daily logs from the hours up to `hour`, extrapolating the rest."""
    logs = past.today.logs.swapaxes(0, 1)[place_indices]
    mask = past.today.mask.swapaxes(0, 1)[place_indices]
    current_anomaly = _select_places(past.anomalies, place_indices)[:, :, :1]
    leads = (np.arange(1, 25) - hour[:, None])[:, None, :, None]
    decay = np.exp(-np.maximum(leads, 0) / CONFIG.observed.today_decay_hours, dtype=np.float32)
    expected = past.diurnal_cycle[place_indices] + decay * current_anomaly
    return aggregate_daily_logs(np.where((mask > 0) & (leads <= 0), logs, expected))


def _compute_neighbour_means(past: RecentPast, kernels: SpatialKernels, place_indices: NDArray) -> NDArray:
    """Return the [origin, place, sector, field] sector means of `_NEIGHBOUR_STATISTICS`.

    A place that has no recent hourly data reads its neighbours' daily data.
    """

    def average_sectors(summary: SpanSummary, resolution: Resolution, indices: NDArray) -> NDArray:
        statistics = 2 * (_NEIGHBOUR_STATISTICS @ summary.anomalies).reshape(*summary.age_hours.shape[:2], -1)
        is_reporting = summary.age_hours.min(axis=-1) < CONFIG.observed.max_neighbour_age_hours[resolution]
        return kernels.compute_sector_means(statistics, is_reporting, indices)

    has_hourly = _select_places(past.has_hourly, place_indices).any(axis=-1)
    if not has_hourly.any():
        means = average_sectors(past.daily, "daily", place_indices.reshape(1, -1))
        return means.reshape(*place_indices.shape, SECTOR_COUNT, -1)
    means = average_sectors(past.hourly, "hourly", place_indices)
    if not has_hourly.all():
        means[~has_hourly] = average_sectors(past.daily, "daily", place_indices[None, ~has_hourly])[0]
    return means


def _smooth_transported_air(past: RecentPast, kernels: SpatialKernels, place_indices: NDArray) -> NDArray:
    """Apply `smooth_fields` to the pollutants that wind transports.

    The last axis holds their anomalies over the last six hours, then their mean levels relative to the place's own.
    """
    current_anomalies = np.where(past.has_daily, compute_span_mean_weights(0, 6) @ past.anomalies, np.nan)
    mean_levels = past.daily_mean - TYPICAL_LOGS
    reported_levels = np.where(np.isnan(current_anomalies), np.nan, mean_levels)
    fields = np.dstack([current_anomalies[..., _TRANSPORTED_INDICES], reported_levels[..., _TRANSPORTED_INDICES]])
    smoothed = kernels.smooth_fields(fields, place_indices)
    has_position = np.isfinite(kernels.positions[place_indices][..., :1])
    local_levels = mean_levels[place_indices][..., _TRANSPORTED_INDICES] * has_position
    smoothed[..., 0, len(_TRANSPORTED_INDICES) :] -= local_levels[:, :, None]
    return smoothed
