"""The regions around a place over which observations are averaged, as Gaussian kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from airq_core.history import History
from airq_core.numerics.distances import compute_offsets_km

# Added to the sum of a region's weights, so that a place at its far edge does not stand for the whole region.
PRIOR_REGION_WEIGHT = 0.05
_MIN_EXPONENT = -30  # float32 products of smaller weights are subnormal, and therefore slow
_UNKNOWN_OFFSET_KM = 1e5


class Region(NamedTuple):
    """A Gaussian kernel whose centre is `distance_km` from a place, at `bearing` degrees clockwise from north."""

    bearing: float
    distance_km: float
    along_std_km: float
    across_std_km: float


NEIGHBOURHOOD = Region(0, 0, 70, 70)
SURROUNDINGS = Region(0, 0, 200, 200)
# Dust in China mostly follows cold fronts from the Gobi, between the west and the north.
UPWIND_REGIONS = (
    Region(335, 130, 70, 160),
    Region(335, 300, 110, 260),
    Region(335, 550, 160, 410),
    Region(285, 700, 250, 255),
)
BROAD_REGIONS = (NEIGHBOURHOOD, SURROUNDINGS, *UPWIND_REGIONS)
# A path is the line of regions along one bearing, which dust from that bearing crosses on its way to the place.
PATH_BEARINGS = np.arange(0, 360, 30)
PATH_DISTANCES_KM = np.array([75, 150, 250, 400, 600, 850])
PATH_REGIONS = tuple(
    Region(bearing, distance_km, 50 + 0.2 * distance_km, 50 + 0.2 * distance_km)
    for bearing in PATH_BEARINGS.tolist()
    for distance_km in PATH_DISTANCES_KM.tolist()
)


@dataclass(frozen=True)
class SourceGeometry:
    """The positions of the sources relative to each target. A source is any place of a history but a station.

    A pair is infinitely far apart if it is the same place, or if either position is unknown.
    """

    sources: list[str]
    north_km: NDArray  # [target, source]
    east_km: NDArray  # [target, source]

    @classmethod
    def from_history(cls, history: History, targets: Sequence[str]) -> Self:
        """Locate the sources of `history` relative to each of `targets`."""
        sources = list_sources(history)
        offsets = np.array(compute_offsets_km(_get_positions(history, targets), _get_positions(history, sources)))
        is_same_place = np.array(targets, str)[:, None] == np.array(sources, str)
        offsets[:, is_same_place | np.isnan(offsets).any(axis=0)] = _UNKNOWN_OFFSET_KM
        north_km, east_km = offsets.astype(np.float32)
        return cls(sources, north_km, east_km)

    def compute_weights(self, region: Region) -> NDArray:
        """Return the float32 [target, source] weight of each source in `region`, which is 1 at its centre."""
        north, east = np.cos(np.radians(region.bearing)).item(), np.sin(np.radians(region.bearing)).item()
        along = (self.north_km * north + self.east_km * east - region.distance_km) / region.along_std_km
        across = (self.east_km * north - self.north_km * east) / region.across_std_km
        return np.exp(np.maximum(-(along**2 + across**2) / 2, _MIN_EXPONENT))


def list_sources(history: History) -> list[str]:
    """Return the places of `history` but stations, so that no forecast depends on which stations a run loads."""
    return [name for name in history.cities if history.get_place(name).kind != "station"]


def _get_positions(history: History, names: Sequence[str]) -> NDArray:
    """Return the [place, (latitude, longitude)] positions of `names`, with NaN where unknown."""
    return np.array([history.get_place(name).position or (np.nan, np.nan) for name in names]).reshape(-1, 2)
