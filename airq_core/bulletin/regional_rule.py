"""The rule for a region's warning colour: enough neighbouring cities meet that colour's condition on the same day."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from airq_core.domain.places import Place
from airq_core.numerics.distances import compute_offsets_km
from airq_core.settings.advice import AdviceSettings


@dataclass(frozen=True)
class RegionalRule:
    """The `[advice]` settings, applied to the cities of one region."""

    is_neighbour: NDArray  # [city, city]
    min_cities: int

    @classmethod
    def from_settings(cls, settings: AdviceSettings, places: Sequence[Place]) -> Self:
        """Build the rule for `places`. A place without a position is a neighbour of every other.

        `min_cities` is capped at the largest cluster of `places`, so that a small or sparse region can meet the rule.
        """
        positions = np.array([place.position or (np.nan, np.nan) for place in places])
        distances_km = np.hypot(*compute_offsets_km(positions, positions))
        is_neighbour = ~(distances_km > settings.neighbour_km)
        return cls(is_neighbour, min(settings.min_cities, _count_largest_cluster(is_neighbour)))

    def is_met(self, is_selected: NDArray) -> bool:
        """Return whether the [city] mask `is_selected` holds `min_cities` cities that are linked as neighbours."""
        if is_selected.sum() < self.min_cities:
            return False
        return _count_largest_cluster(self.is_neighbour[np.ix_(is_selected, is_selected)]) >= self.min_cities

    def compute_chance(self, probabilities: NDArray) -> float:
        """Return the highest probability that each of `min_cities` linked cities reaches in [city] `probabilities`.

        This is the probability of meeting the rule if the cities' errors are perfectly correlated. It is NaN if the
        cities that have a probability cannot meet the rule.
        """
        descending = np.unique(probabilities[np.isfinite(probabilities)])[::-1]
        index = bisect_left(descending, True, key=lambda limit: self.is_met(probabilities >= limit))
        return float(descending[index]) if index < len(descending) else np.nan


def _count_largest_cluster(is_neighbour: NDArray) -> int:
    """Return the size of the largest connected component of the [city, city] adjacency matrix `is_neighbour`."""
    _, labels = connected_components(is_neighbour, directed=False)
    return int(np.bincount(labels).max())
