"""Name the upwind cities that have dust, which an alert gives as its evidence."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from airq_core.history import History
from airq_core.models.dust.guidance import compute_bearing_weights, compute_wind_alignments
from airq_core.models.dust.particles import ParticleFields, compute_load
from airq_core.models.dust.regions import PATH_BEARINGS, SourceGeometry

MAX_UPWIND_CITIES = 4
MAX_DISTANCE_KM = 1000
DISTANCE_SCALE_KM = 150
# A city is upwind if its bearing has at least this fraction of the likeliest bearing's weight.
MIN_RELATIVE_BEARING_WEIGHT = 0.2


def find_upwind_cities(history: History, places: Sequence[str], origin: pd.Timestamp) -> list[list[tuple[str, int]]]:
    """Return, for each of `places`, the upwind cities with dust at `origin` and their PM10 in µg/m³.

    They are ranked by their load and the weight of their bearing, discounted by distance.
    """
    origins = pd.DatetimeIndex([origin])
    geometry = SourceGeometry.from_history(history, places)
    dust_pm10 = ParticleFields.from_history(history, geometry.sources, origins).dust_pm10[0]
    weights = compute_bearing_weights(compute_wind_alignments(history, places, origins))[0]
    bearings = np.degrees(np.arctan2(geometry.east_km, geometry.north_km))
    bearing_indices = np.rint(bearings * len(PATH_BEARINGS) / 360).astype(int) % len(PATH_BEARINGS)
    relative_weights = np.take_along_axis(weights / weights.max(axis=1, keepdims=True), bearing_indices, axis=1)
    distances_km = np.hypot(geometry.north_km, geometry.east_km)
    is_upwind = (relative_weights >= MIN_RELATIVE_BEARING_WEIGHT) & (distances_km <= MAX_DISTANCE_KM)
    scores = is_upwind * relative_weights * compute_load(dust_pm10) * np.exp(-distances_km / DISTANCE_SCALE_KM)
    rankings = np.argsort(-scores, axis=1, kind="stable")[:, :MAX_UPWIND_CITIES]
    return [
        [(geometry.sources[index], round(float(dust_pm10[index]))) for index in ranking if place_scores[index] > 0]
        for ranking, place_scores in zip(rankings, scores, strict=True)
    ]
