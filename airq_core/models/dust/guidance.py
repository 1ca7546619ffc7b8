"""The forecast wind and coarse PM that the dust model reads, as they were known at each origin."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX
from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.history import History
from airq_core.models.dust.particles import compute_load
from airq_core.models.dust.regions import PATH_BEARINGS

USUAL_BEARING = 330
BEARING_CONCENTRATION = 1.5
WIND_LEADS = (3, 9, 15)
FULL_TRANSPORT_WIND_SPEED = 5  # m/s at 10 m
GUIDANCE_LEADS = np.array([3, 6, 12, 18, 24, 36, 48])
_SPEED_INDEX = WEATHER_VARIABLES.index("wind_speed")
_DIRECTION_INDEX = WEATHER_VARIABLES.index("wind_direction")


def compute_wind_alignments(history: History, places: Sequence[str], origins: pd.DatetimeIndex) -> NDArray:
    """Return [origin, place, bearing]: the strongest forecast wind component from each of `PATH_BEARINGS`.

    It is the maximum over `WIND_LEADS`, since the wind turns as a front passes. It runs from -1 to 1, which is
    `FULL_TRANSPORT_WIND_SPEED` from that bearing, and is 0 without a forecast.
    """
    weather = history.guidance.weather.get_values(origins, places, WIND_LEADS, "hourly")
    angles = np.radians(weather[..., [_DIRECTION_INDEX]] - PATH_BEARINGS.astype(np.float32))
    components = weather[..., [_SPEED_INDEX]] * np.cos(angles) / FULL_TRANSPORT_WIND_SPEED
    return np.nan_to_num(np.fmax.reduce(components, axis=2)).clip(-1, 1)


def compute_bearing_weights(wind_alignments: NDArray) -> NDArray:
    """Return the [..., bearing] probability that dust comes from each of `PATH_BEARINGS`.

    It is a von Mises distribution about `USUAL_BEARING`, shifted by the result of `compute_wind_alignments`.
    """
    usual_alignments = np.cos(np.radians(PATH_BEARINGS - USUAL_BEARING))
    weights = np.exp(BEARING_CONCENTRATION * (usual_alignments + wind_alignments)).astype(np.float32)
    return weights / weights.sum(axis=-1, keepdims=True)


def compute_guidance_loads(history: History, places: Sequence[str], origins: pd.DatetimeIndex) -> NDArray:
    """Return [origin, place, GUIDANCE_LEADS]: the highest load of coarse PM that any source forecasts by each lead.

    Coarse PM in CAMS or CMAQ is mostly their dust. The load is 0 without a forecast of both sizes.
    """
    coarse = np.zeros((len(origins), len(places), len(GUIDANCE_LEADS)), np.float32)
    for name in history.guidance.pollutant_source_names:
        values = history.guidance.get_pollutant_source(name).get_values(origins, places, GUIDANCE_LEADS, "hourly")
        coarse = np.fmax(coarse, values[..., PM10_INDEX] - values[..., PM25_INDEX])
    return compute_load(np.maximum.accumulate(coarse, axis=-1))
