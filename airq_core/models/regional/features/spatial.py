"""Spatial averages around each place: means over sectors, and smoothed fields with their gradients."""

from functools import cached_property, lru_cache
from itertools import product
from math import cos, sin

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from airq_core.domain.places import Place
from airq_core.history import History
from airq_core.models.regional.config import CONFIG
from airq_core.numerics.distances import compute_offsets_km

SECTOR_COUNT = sum(sector_count for _, sector_count in CONFIG.spatial.rings)
# The sector weights of this many places fit in the CPU cache.
PLACE_BATCH_SIZE = 16


class SpatialKernels:
    """Gaussian weights from every place to every node. A node is a contributing place, or a grid cell of several.

    There are at most `max_nodes` nodes, so memory and time grow linearly with the number of places.

    Args:
        positions: [place, 2] latitudes and longitudes. A place whose position is NaN has no neighbours.
        is_neighbour: [place] mask of the places that contribute to averages. It excludes stations, which would count
            their city's air many times.
    """

    def __init__(self, positions: NDArray, is_neighbour: NDArray) -> None:
        self.positions = positions
        contributors = np.flatnonzero(is_neighbour & np.isfinite(positions).all(axis=1))
        node_indices = _assign_nodes(positions[contributors])
        shape = (node_indices.max(initial=-1) + 1, len(positions))
        self._membership = csr_array((np.ones(len(contributors), np.float32), (node_indices, contributors)), shape)
        node_positions = self._membership @ positions / self._membership.sum(axis=1)[:, None]
        self._north_km, self._east_km = compute_offsets_km(positions.astype("f4"), node_positions.astype("f4"))

    @staticmethod
    def from_history(history: History) -> "SpatialKernels":
        """Return the kernels of `history.cities`, reusing the previous instance if the places are the same."""
        return _build_kernels(tuple(map(history.get_place, history.cities)))

    def compute_sector_means(self, fields: NDArray, is_reporting: NDArray, place_indices: NDArray) -> NDArray:
        """Average [origin, place, field] `fields` over each sector around the places in `place_indices`.

        Only other places that are set in the [origin, place] mask `is_reporting` contribute. A mean shrinks to
        zero as its sector's coverage does.

        Returns:
            [origin, selected place, sector, field + 1]. The last column is the sector's coverage, from 0 to 1.
        """
        values = np.dstack([fields, np.ones_like(fields[..., :1])]) * is_reporting[..., None]
        sums = np.empty((*place_indices.shape, SECTOR_COUNT, values.shape[-1]), np.result_type(values, np.float32))
        node_sums = self._sum_by_node(values)
        origin_count, place_count = place_indices.shape
        for origin, start in product(range(origin_count), range(0, place_count, PLACE_BATCH_SIZE)):
            batch = (origin, slice(start, start + PLACE_BATCH_SIZE))
            sums[batch] = np.tensordot(self._sector_weights[place_indices[batch]], node_sums[origin], 1)
        own_values = np.take_along_axis(values, place_indices[..., None], axis=1)
        sums -= self._own_sector_weights[place_indices][..., None] * own_values[:, :, None]
        sums /= sums[..., -1:] + CONFIG.spatial.prior_weight
        return sums

    def smooth_fields(self, fields: NDArray, place_indices: NDArray) -> NDArray:
        """Smooth [origin, place, field] `fields` around the places in `place_indices`, ignoring missing values.

        Returns:
            [origin, selected place, scale, 3, field]: the local mean, then its increase over one smoothing scale to
            the east and to the north.
        """
        is_finite = np.isfinite(fields)
        moments = self._moment_weights[place_indices]
        moments = moments.reshape(len(moments), np.prod(moments.shape[1:-1]), moments.shape[-1])
        shape = (*place_indices.shape, len(CONFIG.spatial.smoothing_scales_km), 3, -1)
        sums = (moments @ self._sum_by_node(np.where(is_finite, fields, 0))).reshape(shape)
        weights = (moments @ self._sum_by_node(is_finite.astype(np.float32))).reshape(shape)
        total_weight = weights[..., :1, :] + CONFIG.spatial.prior_weight
        mean = sums[..., :1, :] / total_weight
        return np.concatenate([mean, (sums[..., 1:, :] - mean * weights[..., 1:, :]) / total_weight], axis=-2)

    def _sum_by_node(self, values: NDArray) -> NDArray:
        """Return the [origin, node, field] sums of [origin, place, field] `values` over each node's places."""
        return np.stack([self._membership @ origin_values for origin_values in values])

    @cached_property
    def _sector_weights(self) -> NDArray:
        """[place, sector, node]: a Gaussian around each sector's centre, whose width grows with distance."""
        config = CONFIG.spatial
        weights = np.empty((len(self.positions), SECTOR_COUNT, self._membership.shape[0]), np.float32)
        sectors = [
            (distance_km, 2 * np.pi * index / count) for distance_km, count in config.rings for index in range(count)
        ]
        for index, (distance_km, bearing) in enumerate(sectors):
            width_km = max(config.sector_width_ratio * distance_km, config.min_sector_width_km)
            weights[:, index] = self._compute_gaussian(distance_km * cos(bearing), distance_km * sin(bearing), width_km)
        return weights

    @cached_property
    def _own_sector_weights(self) -> NDArray:
        """[place, sector]: the weight that a place has, through its node, in its own sectors."""
        weights = np.zeros((len(self.positions), SECTOR_COUNT), np.float32)
        node_indices, place_indices = self._membership.nonzero()
        weights[place_indices] = self._sector_weights[place_indices, :, node_indices]
        return weights

    @cached_property
    def _moment_weights(self) -> NDArray:
        """[place, scale, 3, node]: a Gaussian, and its products with the scaled east and north offsets."""
        offsets_km = np.nan_to_num(np.stack([self._east_km, self._north_km], axis=1))
        moments = []
        for scale_km in CONFIG.spatial.smoothing_scales_km:
            gaussian = self._compute_gaussian(0, 0, scale_km)[:, None]
            moments.append(np.hstack([gaussian, gaussian * offsets_km / scale_km]))
        return np.stack(moments, axis=1)

    def _compute_gaussian(self, north_km: float, east_km: float, width_km: float) -> NDArray:
        """Return [place, node] weights of a Gaussian that is centred at this offset from each place."""
        exponent = ((self._north_km - north_km) ** 2 + (self._east_km - east_km) ** 2) / (2 * width_km**2)
        return np.where(exponent < CONFIG.spatial.max_kernel_exponent, np.exp(-exponent), 0).astype(np.float32)


def _assign_nodes(positions: NDArray) -> NDArray:
    """Return the node index of each of the [place, 2] `positions`: its own, or that of its grid cell."""
    config = CONFIG.spatial
    node_indices = np.arange(len(positions))
    cell_degrees = config.min_cell_degrees
    while node_indices.max(initial=0) >= config.max_nodes:
        node_indices = np.unique(positions // cell_degrees, axis=0, return_inverse=True)[1]
        cell_degrees *= config.cell_growth_factor
    return node_indices


@lru_cache(maxsize=1)
def _build_kernels(places: tuple[Place, ...]) -> SpatialKernels:
    """Build the kernels of `places`. Cached, because that takes longer than a forecast for all of them."""
    positions = np.array([place.position or (np.nan, np.nan) for place in places]).reshape(-1, 2)
    return SpatialKernels(positions, np.array([place.kind != "station" for place in places]))
