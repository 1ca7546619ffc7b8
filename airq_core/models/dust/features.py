"""The inputs of the dust model: the particles at each place and in the regions around it, the time, and guidance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.history import History
from airq_core.models.dust.guidance import compute_bearing_weights, compute_guidance_loads, compute_wind_alignments
from airq_core.models.dust.particles import ParticleFields, compute_load
from airq_core.models.dust.regions import (
    BROAD_REGIONS,
    NEIGHBOURHOOD,
    PATH_BEARINGS,
    PATH_DISTANCES_KM,
    PATH_REGIONS,
    PRIOR_REGION_WEIGHT,
    Region,
    SourceGeometry,
)

FEATURE_COUNT = 110  # the length of the last axis of `DustFeatures.to_matrix`
PATH_FIELD_COUNT = 3  # paths average only the first fields of `ParticleFields.concentrations`


@dataclass(frozen=True)
class DustFeatures:
    """The inputs for each origin and place. Every array starts with the axes [origin, place]."""

    is_observed: NDArray  # whether the place or its neighbourhood reports both particle sizes
    dust_pm10: NDArray  # see `ParticleFields`
    loads: NDArray  # [..., region, field]: of `ParticleFields.concentrations`, at the place and in BROAD_REGIONS
    anomalies: NDArray  # [..., region, field]: `ParticleFields.anomalies`, in the same regions
    # [..., distance, field]: the highest load on a path up to each of PATH_DISTANCES_KM, averaged over usual bearings
    transport_loads: NDArray
    wind_changes: NDArray  # [..., distance, field]: how the forecast wind changes `transport_loads`; 0 without one
    guidance_loads: NDArray  # [..., lead]: see `compute_guidance_loads`
    time_phases: NDArray  # [..., 4]: the sines and cosines of the time of day and of year

    @classmethod
    def from_history(cls, history: History, places: Sequence[str], origins: pd.DatetimeIndex) -> Self:
        """Compute the features of `places` from what was known at each of `origins`."""
        geometry = SourceGeometry.from_history(history, places)
        own = ParticleFields.from_history(history, places, origins)
        sources = ParticleFields.from_history(history, geometry.sources, origins)
        is_reporting = sources.is_reporting.astype(np.float32)

        def average_regions(fields: NDArray, regions: Sequence[Region]) -> NDArray:
            """Average the sources' [field, origin, source] `fields`, giving [region, field, origin, place]."""
            means = []
            for region in regions:
                weights = geometry.compute_weights(region).T
                means.append(fields @ weights / (is_reporting @ weights + PRIOR_REGION_WEIGHT))
            return np.array(means)

        own_fields = np.concatenate([own.concentrations, own.anomalies])[None]
        source_fields = np.concatenate([sources.concentrations, sources.anomalies])
        broad_fields = np.concatenate([own_fields, average_regions(source_fields, BROAD_REGIONS)]).transpose(2, 3, 0, 1)
        concentrations, anomalies = np.split(broad_fields, [len(own.concentrations)], axis=-1)

        shape = own.is_reporting.shape
        path_means = average_regions(sources.concentrations[:PATH_FIELD_COUNT], PATH_REGIONS)
        path_means = path_means.reshape(len(PATH_BEARINGS), len(PATH_DISTANCES_KM), *path_means.shape[1:])
        for index in range(1, len(PATH_DISTANCES_KM)):  # several times as fast as `np.maximum.accumulate`
            np.maximum(path_means[:, index], path_means[:, index - 1], out=path_means[:, index])
        path_loads = compute_load(path_means)
        alignments = compute_wind_alignments(history, places, origins)
        usual_weights = compute_bearing_weights(np.zeros_like(alignments))
        weight_changes = compute_bearing_weights(alignments) - usual_weights
        has_reporting_neighbour = is_reporting @ geometry.compute_weights(NEIGHBOURHOOD).T > PRIOR_REGION_WEIGHT
        return cls(
            is_observed=own.is_reporting | has_reporting_neighbour,
            dust_pm10=own.dust_pm10,
            loads=compute_load(concentrations),
            anomalies=anomalies,
            transport_loads=_sum_bearings(path_loads, usual_weights),
            wind_changes=_sum_bearings(path_loads, weight_changes),
            guidance_loads=compute_guidance_loads(history, places, origins),
            time_phases=np.broadcast_to(_compute_time_phases(origins)[:, None], (*shape, 4)),
        )

    def to_matrix(self) -> NDArray:
        """Return the network's inputs as float32 [origin, place, feature]."""
        blocks = [self.loads, self.anomalies, self.transport_loads, self.wind_changes]
        blocks += [self.guidance_loads, self.time_phases]
        return np.concatenate([block.reshape(*self.is_observed.shape, -1) for block in blocks], -1, dtype=np.float32)


def _sum_bearings(path_loads: NDArray, weights: NDArray) -> NDArray:
    """Sum [bearing, distance, field, origin, place] `path_loads` with [origin, place, bearing] `weights`.

    The result is [origin, place, distance, field].
    """
    return np.einsum("bdfop,bop->dfop", path_loads, weights.transpose(2, 0, 1).copy()).transpose(2, 3, 0, 1)


def _compute_time_phases(origins: pd.DatetimeIndex) -> NDArray:
    """Return [origin, 4] sines and cosines of the time of day, when dust aloft mixes down, and of the season."""
    angles = 2 * np.pi * np.column_stack([origins.hour / 24, origins.day_of_year / 365.25])
    return np.hstack([np.sin(angles), np.cos(angles)])
