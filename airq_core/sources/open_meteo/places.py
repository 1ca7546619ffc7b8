"""Selecting the places that get weather, and ordering them by priority."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.places import Place
from airq_core.i18n.messages import Message
from airq_core.numerics.distances import compute_offsets_km
from airq_core.settings.root import Settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.cities import list_cities_with_data, load_located_places
from airq_core.store.database import Database
from airq_core.store.guidance.records import save_guidance
from airq_core.store.watched_places import list_watched_cities

MAX_NEIGHBOUR_DISTANCE_KM = 320


@dataclass(frozen=True)
class WeatherPlaces:
    """Every place with data and a position, except the stations that are not forecast."""

    forecast: list[Place]  # those that are watched, or that this run names
    neighbours: list[Place]  # within MAX_NEIGHBOUR_DISTANCE_KM of a forecast place, the nearest first
    distant: list[Place]  # the rest, the nearest first
    watched: frozenset[str]
    problems: list[str]  # a message for each of the run's cities that has no position

    @classmethod
    def from_store(cls, database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> Self:
        """Classify the stored places for a run that forecasts `cities`."""
        watched = list_watched_cities(database, settings, now) or cities
        forecast_names = dict.fromkeys([*cities, *watched])
        with database.read() as connection:
            all_names = list(forecast_names | dict.fromkeys(list_cities_with_data(connection)))
            places = load_located_places(connection, all_names)

        # A user may omit the position of a declared place, so only a city without one is a problem.
        unlocated_cities = [name for name in cities if places[name].kind == "city" and not places[name].position]
        problems: list[str] = [Message("weather.no_position", city=name) for name in unlocated_cities]

        forecast = [places[name] for name in forecast_names if places[name].position]
        others = [place for name, place in places.items() if name not in forecast_names and place.position]
        distances_km = _compute_nearest_distances_km(others, forecast)
        nearest_first = [others[index] for index in np.argsort(distances_km, kind="stable")]
        neighbour_count = (distances_km <= MAX_NEIGHBOUR_DISTANCE_KM).sum()
        return cls(
            forecast, nearest_first[:neighbour_count], nearest_first[neighbour_count:], frozenset(watched), problems
        )

    @property
    def non_forecast(self) -> list[Place]:
        """The neighbours, followed by the distant places."""
        return self.neighbours + self.distant

    def save_forecasts(self, database: Database, table: pd.DataFrame, batch_name: str, now: datetime) -> None:
        """Store the fetched `table` as a new batch. Repeated values are kept, as they may replace another model's.

        Observed weather is not copied to the table `weather`, where the nation's years would be millions of rows.
        """
        if table.empty:
            return
        with database.write() as connection:
            save = partial(save_guidance, keep_repeats=True, watched=self.watched, copy_observed=False)
            save_fetched_table(connection, save, table, batch_name, now)


def _compute_nearest_distances_km(places: Sequence[Place], targets: Sequence[Place]) -> NDArray:
    """Return [place]: the distance from each of `places` to the nearest of `targets`, or infinity without targets."""
    positions = np.array([place.position for place in places], float).reshape(-1, 2)
    target_positions = np.array([target.position for target in targets], float).reshape(-1, 2)
    return np.hypot(*compute_offsets_km(positions, target_positions)).min(axis=1, initial=np.inf)
