"""The neighbouring places whose observations are evidence for or against a place's own."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.places import Place, list_cities
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history.quality import ArrayIndex, NeighbourLookup, mask_suspect_values
from airq_core.numerics.distances import compute_offsets_km

MAX_NEIGHBOUR_CITIES = 8
MAX_DISTANCE_KM = 250
MIN_REPORTING_CITIES = 2

# Returns the named places' observations at the given times, flagged or not, as [time, place, pollutant].
# Places may come in any order, and those without observations may be omitted.
ObservationReader = Callable[[Sequence[str], Resolution, NDArray], NDArray]


@dataclass(frozen=True)
class Neighbours:
    """One place's neighbours. They do not depend on which places a run loads."""

    stations: tuple[str, ...]  # for a station, the other stations of its city
    cities: tuple[str, ...]  # the nearest listed cities


@dataclass(frozen=True)
class NeighbourEvidence:
    """The neighbours of several places, and the source of their observations."""

    neighbours: Sequence[Neighbours]  # by place index
    read_observations: ObservationReader

    def compute_medians(self, resolution: Resolution, place_indices: NDArray, times: NDArray) -> NDArray:
        """Return [case, pollutant]: the neighbours' median for each pair of `place_indices` and `times`.

        It is the low median of the sibling stations or, where none reports, of the nearest cities. It is NaN if fewer
        than MIN_REPORTING_CITIES of those report. Suspect values are ignored.
        """
        medians = np.full((len(times), len(POLLUTANTS)), np.nan)
        for cases in pd.Series(place_indices).groupby(place_indices).indices.values():
            neighbours = self.neighbours[place_indices[cases[0]]]
            cities = self.read_observations(neighbours.cities, resolution, times[cases])
            medians[cases] = _compute_median(cities, MIN_REPORTING_CITIES)
            if neighbours.stations:
                stations = _compute_median(self.read_observations(neighbours.stations, resolution, times[cases]), 1)
                medians[cases] = np.where(np.isnan(stations), medians[cases], stations)
        return medians

    def make_row_lookup(self, resolution: Resolution, place_indices: NDArray, times: NDArray) -> NeighbourLookup:
        """Return a lookup for values [row, pollutant], given each row's place index and time."""
        return lambda index: self.compute_medians(resolution, place_indices[index], times[index])

    def make_panel_lookup(self, resolution: Resolution, times: NDArray) -> NeighbourLookup:
        """Return a lookup for values [time, place, pollutant]."""
        return lambda index: self.compute_medians(resolution, index[1], times[index[0]])


def find_neighbours(places: Iterable[Place], known_places: Iterable[Place]) -> list[Neighbours]:
    """Return the neighbours of each of `places`. A station's sibling stations are looked up in `known_places`."""
    stations_by_city: dict[str | None, list[str]] = defaultdict(list)
    for place in known_places:
        if place.kind == "station" and place.parent:
            stations_by_city[place.parent].append(place.name)
    neighbours = []
    for place in places:
        siblings = stations_by_city[place.parent] if place.kind == "station" else []
        stations = tuple(name for name in siblings if name != place.name)
        cities = _find_nearest_cities(place.name, place.position) if place.position else ()
        neighbours.append(Neighbours(stations, cities))
    return neighbours


def make_station_lookup(values: NDArray, groups: NDArray) -> NeighbourLookup:
    """Return a lookup of the median of each row's sibling stations, for stations' `values` [row, pollutant].

    Rows of one city and time share an integer in `groups`. A row with -1 neither has nor is a neighbour. The lookup
    reads the rows from the last axis of its index, so the array being flagged may have extra leading axes.
    """
    order = np.argsort(groups, kind="stable")
    sorted_groups = groups[order]

    def get_neighbours(index: ArrayIndex) -> NDArray:
        """Return [case, pollutant]: the median of the other rows in each indexed row's group."""
        rows = index[-1]
        starts = np.searchsorted(sorted_groups, groups[rows])
        sizes = np.where(groups[rows] < 0, 0, np.searchsorted(sorted_groups, groups[rows], "right") - starts)
        offsets = np.arange(sizes.max(initial=0))
        members = order[np.minimum(starts[:, None] + offsets, len(order) - 1)]
        is_neighbour = (offsets < sizes[:, None]) & (members != rows[:, None])
        return _compute_median(np.where(is_neighbour[..., None], values[members], np.nan), 1)

    return get_neighbours


def _compute_median(values: NDArray, min_count: int) -> NDArray:
    """Return [case, pollutant]: the low median over places of `values` [case, place, pollutant].

    Suspect values are ignored, and the result is NaN where fewer than `min_count` values remain.
    """
    if not values.shape[1]:
        return np.full((len(values), len(POLLUTANTS)), np.nan)
    sorted_values = np.sort(mask_suspect_values(values), axis=1)
    counts = np.isfinite(sorted_values).sum(axis=1, keepdims=True)
    medians = np.take_along_axis(sorted_values, (counts - 1) // 2, axis=1)
    return np.where(counts >= min_count, medians, np.nan)[:, 0]


@cache
def _find_nearest_cities(name: str, position: tuple[float, float]) -> tuple[str, ...]:
    """Return the nearest MAX_NEIGHBOUR_CITIES listed cities within MAX_DISTANCE_KM of `position`, except `name`."""
    names, positions = _list_city_positions()
    distances = np.hypot(*compute_offsets_km(np.array([position]), positions))[0]
    nearest = np.argsort(distances, kind="stable")[: np.count_nonzero(distances <= MAX_DISTANCE_KM)]
    return tuple(names[index] for index in nearest if names[index] != name)[:MAX_NEIGHBOUR_CITIES]


@cache
def _list_city_positions() -> tuple[list[str], NDArray]:
    """Return the names and [city, (latitude, longitude)] positions of the listed cities that have a code.

    A county-level city is omitted if its prefecture is listed, because most of those no longer report.
    """
    codes = {city.code for city in list_cities()}
    cities = [
        city for city in list_cities() if city.code and (city.code % 100 == 0 or city.code // 100 * 100 not in codes)
    ]
    return [city.name for city in cities], np.array([city.position for city in cities])
