"""Loading the neighbours' observations that quality flags need, whichever places a reader has loaded."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Select, bindparam, select

from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history.neighbours import NeighbourEvidence, find_neighbours
from airq_core.store.bulk import select_numbers, to_unix_seconds
from airq_core.store.cities import find_city_ids, load_located_places, load_recorded_places
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import observations

TIME_BATCH_SIZE = 900


def load_neighbour_evidence(connection: Connection, names: Sequence[str]) -> NeighbourEvidence:
    """Return the evidence for the places in `names`, in that order. It queries `connection` on demand."""
    places = load_located_places(connection, names)
    parents = {place.parent for place in places.values() if place.kind == "station" and place.parent}
    siblings = connection.scalars(select(cities.c.name).where(cities.c.parent.in_(parents))).all() if parents else []
    neighbours = find_neighbours([places[name] for name in names], load_recorded_places(connection, siblings).values())
    neighbour_names = {name for entry in neighbours for name in (*entry.stations, *entry.cities)}
    city_ids = find_city_ids(connection, neighbour_names)

    def read_observations(names: Sequence[str], resolution: Resolution, times: NDArray) -> NDArray:
        """Implement `ObservationReader`, omitting the places that are not stored."""
        return _load_observations(connection, [city_ids[name] for name in names if name in city_ids], resolution, times)

    return NeighbourEvidence(neighbours, read_observations)


def _load_observations(connection: Connection, city_ids: list[int], resolution: Resolution, times: NDArray) -> NDArray:
    """Load the unscreened values at `times` as [time, place, pollutant], with NaN for missing, ordered by ID."""
    if not city_ids:
        return np.full((len(times), 0, len(POLLUTANTS)), np.nan)
    seconds, time_indices = np.unique(to_unix_seconds(times), return_inverse=True)
    values = np.full((len(seconds), len(city_ids), len(POLLUTANTS)), np.nan)
    for offset in range(0, len(seconds), TIME_BATCH_SIZE):
        chunk = seconds[offset : offset + TIME_BATCH_SIZE].tolist()
        rows = select_numbers(
            connection, _build_observations_query(), ids=city_ids, resolution=resolution, seconds=chunk
        )
        values[np.searchsorted(seconds, rows[:, 1]), np.searchsorted(sorted(city_ids), rows[:, 0])] = rows[:, 2:]
    return values[time_indices]


@cache
def _build_observations_query() -> Select:
    """Build the query for observations, with the bind parameters `ids`, `resolution` and `seconds`."""
    return select(*observations.c[("city_id", "observed_at", *POLLUTANTS)]).where(
        observations.c.city_id.in_(bindparam("ids", expanding=True)),
        observations.c.resolution == bindparam("resolution"),
        observations.c.observed_at.in_(bindparam("seconds", expanding=True)),
    )
