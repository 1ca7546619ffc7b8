"""The network inputs that are computed from guidance: the weather at and around a place, and pollutant forecasts.

Every field is expressed as an anomaly from the rolling mean of the same source's values. That removes the source's
bias, and puts mountain and coastal places on one scale.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.history import History
from airq_core.models.regional.axes import compute_finite_mean
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.ablation import Ablation
from airq_core.models.regional.features.augmentation import sample_guidance_gaps
from airq_core.models.regional.features.guidance_fields import WEATHER_FIELDS, WEATHER_SOURCE
from airq_core.models.regional.features.guidance_layout import GuidanceLayout
from airq_core.models.regional.features.guidance_series import (
    PADDED_LEADS,
    ObservedSeries,
    SourceSeries,
    create_observed_series,
    create_weather_series,
)
from airq_core.models.regional.features.spatial import SpatialKernels
from airq_core.models.regional.features.weather.fusion import WeatherEstimate, compute_fused_correlation, fuse_sources
from airq_core.models.regional.features.weather.simulation import simulate_forecasts
from airq_core.models.regional.features.weather.skill import WeatherSkill
from airq_core.models.regional.row_arrays import RowArrays


@dataclass(frozen=True)
class GuidanceFeatures(RowArrays):
    """The guided network's inputs at one resolution. Missing values are 0.

    The padded steps are the present, the resolution's steps, and one step after the last.
    """

    anomalies: NDArray  # [row, padded step, field of each source]
    # [row, padded step, feature]: missing-value flags, and the weather's reliability, levels, pattern and advection.
    auxiliary: NDArray
    has_guidance: NDArray  # [row, step]: whether any source has a value
    disagreement: NDArray  # [row, step]: that of `WeatherEstimate`, or 1 without weather


@dataclass(frozen=True)
class GuidanceReader:
    """Computes `GuidanceFeatures` at one resolution. Successive calls are fastest with ascending origins."""

    history: History
    resolution: Resolution
    layout: GuidanceLayout
    skill: WeatherSkill

    def compute_features(
        self,
        kernels: SpatialKernels,
        origins: NDArray,
        place_indices: NDArray,
        smoothed_air: NDArray,
        training_rng: np.random.Generator | None = None,
        ablation: Ablation | None = None,
    ) -> GuidanceFeatures:
        """Compute the float32 features of each origin at each of its selected places.

        Args:
            kernels: The spatial weights of `history.cities`.
            origins: [origin] datetime64[h], ascending.
            place_indices: [origin, selected place] indices into `history.cities`.
            smoothed_air: `ObservedFeatures.smoothed_air`, with [origin, selected place] in place of the row axis.
            training_rng: Only in training: the generator of random gaps, and of the forecasts that are simulated from
                the weather that was observed after each origin.
            ablation: For one origin, the rows in which a kind of source is hidden.
        """
        selection = (np.arange(len(origins))[:, None], place_indices)
        anomaly_parts = []
        auxiliary_parts = []
        disagreement = np.ones((*place_indices.shape, len(PADDED_LEADS[self.resolution])), np.float32)
        for source in self.layout:
            is_weather = source == WEATHER_SOURCE
            weather = self._estimate_weather(origins, training_rng) if is_weather else None
            anomalies = weather.anomalies if weather else self._read_pollutant_anomalies(source, origins)
            if training_rng:
                is_hidden = sample_guidance_gaps(anomalies.shape, training_rng, is_only_source=len(self.layout) == 1)
                anomalies = np.where(is_hidden, np.nan, anomalies)
            gain = ablation.get_anomaly_gain(is_weather=is_weather) if ablation else np.ones(1, np.float32)
            anomaly_parts.append(gain * anomalies[selection])
            auxiliary_parts.append(np.isnan(anomaly_parts[-1]))
            if weather:
                weather = replace(weather, anomalies=anomalies)
                auxiliary_parts += self._describe_weather(weather, kernels, place_indices, smoothed_air, gain)
                disagreement = weather.disagreement[selection]
        has_guidance = np.any([np.isfinite(part[:, :, 1:-1]).any(axis=-1) for part in anomaly_parts], axis=0)
        return GuidanceFeatures(
            anomalies=_concatenate_features(anomaly_parts),
            auxiliary=_concatenate_features(auxiliary_parts),
            has_guidance=has_guidance.reshape(place_indices.size, -1),
            disagreement=disagreement[..., 1:-1].reshape(place_indices.size, -1),
        )

    def compute_age_hours(self, origins: NDArray, city_indices: NDArray) -> NDArray:
        """Return the [origin, place] age of the guidance in use for `city_indices`, or 0 where there is none.

        It is the age of the newest weather source or, without weather, of the first pollutant source that has values.
        """
        places = [self.history.cities[index] for index in city_indices]
        groups = [list(self._weather_series.values()), *([series] for series in self._pollutant_series.values())]
        age_hours = np.full((len(origins), len(places)), np.nan, np.float32)
        for group in filter(None, groups):
            ages = [member.get_value_ages(origins, places, self.resolution) for one in group for member in one.members]
            age_hours = np.where(np.isnan(age_hours), np.fmin.reduce(ages), age_hours)
        return np.nan_to_num(age_hours)

    def _estimate_weather(self, origins: NDArray, training_rng: np.random.Generator | None) -> WeatherEstimate:
        """Fuse the stored forecasts. With `training_rng`, simulate them where only observed weather is stored."""
        field_names = self.layout[WEATHER_SOURCE]
        shape = (len(origins), len(self.history.cities), len(PADDED_LEADS[self.resolution]), len(field_names))

        def read_stored() -> WeatherEstimate:
            return fuse_sources(self._weather_series, self.skill, origins) or WeatherEstimate.create_missing(shape)

        if training_rng is None or not self._observed_series:
            return read_stored()
        correlation = compute_fused_correlation(self.skill, field_names, self.resolution)
        simulate = partial(simulate_forecasts, self._observed_series, correlation, origins, training_rng)
        is_old = origins[-1] < np.datetime64(self.history.end, "D") - CONFIG.dataset.preferred_forecast_days
        read_preferred, read_fallback = (simulate, read_stored) if is_old else (read_stored, simulate)
        preferred = read_preferred()
        return preferred if preferred.has_forecast.all() else preferred.fill_missing(read_fallback())

    def _read_pollutant_anomalies(self, source: str, origins: NDArray) -> NDArray:
        """Return the [origin, place, padded step, field] anomalies of `source`, which are NaN if it is not stored."""
        if source in self._pollutant_series:
            return self._pollutant_series[source].read_anomalies(origins)
        shape = (len(origins), len(self.history.cities), len(PADDED_LEADS[self.resolution]), len(self.layout[source]))
        return np.full(shape, np.nan, np.float32)

    def _describe_weather(
        self,
        weather: WeatherEstimate,
        kernels: SpatialKernels,
        place_indices: NDArray,
        smoothed_air: NDArray,
        gain: NDArray,
    ) -> list[NDArray]:
        """Return the [origin, selected place, padded step, ...] reliability, levels, spatial pattern and advection.

        `gain` is 1, or NaN where the weather is hidden, and broadcasts to [origin, selected place, 1, 1].
        """
        field_names = self.layout[WEATHER_SOURCE]
        local = weather.map_arrays(lambda array: array[np.arange(len(place_indices))[:, None], place_indices])
        explained_variance = compute_finite_mean(local.correlation**2, axis=-1)
        levels = dict(zip(field_names, np.moveaxis(local.usual_values + gain * local.anomalies, -1, 0), strict=True))
        parts = [np.where(np.isfinite(gain * local.anomalies).any(axis=-1), 3 * (explained_variance - 0.5), 0)]
        parts += [levels[name] for name in field_names if WEATHER_FIELDS[name].centre is not None]
        parts.append(gain[..., None, None] * _smooth_weather(kernels, place_indices, field_names, weather.anomalies))
        if "east" in levels:
            parts.append(_compute_advection(levels["east"], levels["north"], smoothed_air))
        return parts

    @cached_property
    def _weather_series(self) -> Mapping[str, SourceSeries]:
        if WEATHER_SOURCE not in self.layout:
            return {}
        return create_weather_series(self.history, self.history.cities, self.layout[WEATHER_SOURCE], self.resolution)

    @cached_property
    def _observed_series(self) -> Sequence[ObservedSeries]:
        return create_observed_series(self.history, self.history.cities, self.layout[WEATHER_SOURCE], self.resolution)

    @cached_property
    def _pollutant_series(self) -> Mapping[str, SourceSeries]:
        groups = self.history.guidance.group_forecast_sources("pollutants", CONFIG.guidance.max_member_number)
        return {
            name: SourceSeries(groups[name], self.history.cities, field_names, self.resolution)
            for name, field_names in self.layout.items()
            if name in groups
        }


def _smooth_weather(
    kernels: SpatialKernels, place_indices: NDArray, field_names: Sequence[str], anomalies: NDArray
) -> NDArray:
    """Apply `smooth_fields` to the [origin, place, step, field] `anomalies` of the fields with a `gradient_factor`.

    If no field has one, all are smoothed, with zero gradients.

    Returns:
        [origin, selected place, step, scale, 3, field].
    """
    gradient_factors = np.array([WEATHER_FIELDS[name].gradient_factor for name in field_names], np.float32)
    is_smoothed = gradient_factors > 0 if gradient_factors.any() else np.ones(len(field_names), bool)
    values = anomalies[..., is_smoothed]
    smoothed = kernels.smooth_fields(values.reshape(*values.shape[:2], -1), place_indices)
    smoothed = np.moveaxis(smoothed.reshape(*smoothed.shape[:-1], *values.shape[2:]), -2, 2)
    smoothed[..., 1:, :] *= gradient_factors[is_smoothed]
    return smoothed


def _compute_advection(eastward_wind: NDArray, northward_wind: NDArray, smoothed_air: NDArray) -> NDArray:
    """Return the dot product of the [origin, place, step] wind with each gradient in `smoothed_air`.

    The result is [origin, place, step, gradient], and is negative where the wind comes from more polluted places.
    """
    wind = np.stack([eastward_wind, northward_wind], axis=-1)
    gradients = smoothed_air[..., 1:, :].swapaxes(2, 3).reshape(*wind.shape[:2], 2, -1)
    return wind @ gradients


def _concatenate_features(parts: Sequence[NDArray]) -> NDArray:
    """Join [origin, place, step, ...] `parts` into one clipped float32 [row, step, feature] array, with 0 for NaN."""
    origin_count, place_count, step_count = parts[0].shape[:3]
    flattened = [part.reshape(origin_count * place_count, step_count, part[0, 0, 0].size) for part in parts]
    features = np.concatenate(flattened, axis=-1, dtype=np.float32)
    features[np.isnan(features)] = 0
    limit = CONFIG.guidance.max_feature_magnitude
    return features.clip(-limit, limit, out=features)
