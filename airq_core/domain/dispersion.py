"""Grade how well a day's weather disperses pollution (扩散条件), and describe the reasons in a sentence.

`ozone_weather` grades ozone days instead. The grade is not an input to any forecast.
docs/dispersion.md has the rule, and `airq_core.history.dispersion` applies it to a `History`.
"""

from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.i18n.messages import Message, join_sentences

GRADE_LABELS = [
    Message("dispersion.grade_1"),
    Message("dispersion.grade_2"),
    Message("dispersion.grade_3"),
    Message("dispersion.grade_4"),
    Message("dispersion.grade_5"),
]
COMPASS_LABELS = [
    Message("compass.north"),
    Message("compass.north_east"),
    Message("compass.east"),
    Message("compass.south_east"),
    Message("compass.south"),
    Message("compass.south_west"),
    Message("compass.west"),
    Message("compass.north_west"),
]

# Wind speeds in m/s. Below CALM_WIND_SPEED the wind alone gives CALM_GRADE, and each further force lowers that by 1.
CALM_WIND_SPEED = 1.6
BEAUFORT_LOWER_BOUNDS = (CALM_WIND_SPEED, 3.4, 5.5)  # of forces 2, 3 and 4
CALM_GRADE = 4
NEUTRAL_GRADE = 3

MIN_RAIN_MM = 1
MIN_WASHOUT_RAIN_MM = 5
MIN_HUMID_PERCENT = 70
MIN_TEMPERATURE_CHANGE = 2  # °C, between consecutive daily means
SHALLOW_BOUNDARY_LAYER_METRES = 250  # a daily mean, like the next
DEEP_BOUNDARY_LAYER_METRES = 800


class Dispersion(NamedTuple):
    """The dispersion conditions of one place on one day."""

    grade: int | None  # from 1 (best dispersion) to 5. None if the wind speed is unknown
    sentence: Message

    @property
    def label(self) -> Message | None:
        """The name of the grade, or None without a grade."""
        return GRADE_LABELS[self.grade - 1] if self.grade else None


class DailyWeather(NamedTuple):
    """The inputs of the grade: scalars, or arrays of one shape. NaN is unknown."""

    wind_speed: NDArray  # m/s
    wind_direction: NDArray  # degrees that it blows from
    humidity: NDArray  # %
    precipitation: NDArray  # mm
    boundary_layer_height: NDArray  # m
    warming: NDArray  # °C since the previous day


def compute_dispersion_grade(weather: DailyWeather) -> NDArray:
    """Return the grade from 1 (best dispersion) to 5, in the shape of `weather`'s arrays. NaN without a wind speed.

    The wind speed sets the grade, and each other favourable or unfavourable condition moves it by 1.
    """
    favourable_conditions = [
        weather.precipitation >= MIN_WASHOUT_RAIN_MM,
        weather.warming <= -MIN_TEMPERATURE_CHANGE,
        weather.boundary_layer_height >= DEEP_BOUNDARY_LAYER_METRES,
    ]
    unfavourable_conditions = [
        _is_humid_without_washout(weather),
        weather.warming >= MIN_TEMPERATURE_CHANGE,
        weather.boundary_layer_height < SHALLOW_BOUNDARY_LAYER_METRES,
    ]
    wind_grade = CALM_GRADE - np.digitize(weather.wind_speed, BEAUFORT_LOWER_BOUNDS)
    grade = wind_grade + np.sum(unfavourable_conditions, axis=0) - np.sum(favourable_conditions, axis=0)
    return np.where(np.isnan(weather.wind_speed), np.nan, grade.clip(1, len(GRADE_LABELS)))


def reconcile_dispersion(dispersion: Dispersion, weather_effect: int) -> Dispersion:
    """Return `dispersion`, with a neutral grade and the reason if its grade contradicts the model.

    `weather_effect` is 1 if the weather significantly raises the day's forecast, -1 if it lowers it, and otherwise 0.
    The model also weighs the earlier days and the weather around the place, which the grade does not.
    """
    if dispersion.grade is None or (dispersion.grade - NEUTRAL_GRADE) * weather_effect >= 0:
        return dispersion
    reason = Message("dispersion.model_raises") if weather_effect > 0 else Message("dispersion.model_lowers")
    return Dispersion(NEUTRAL_GRADE, join_sentences(dispersion.sentence, reason))


def get_compass_label(degrees: float) -> Message:
    """Return the name of the nearest of the eight compass points to a bearing in `degrees`."""
    return COMPASS_LABELS[round(degrees / 45) % len(COMPASS_LABELS)]


def describe_weather(weather: DailyWeather) -> Message:
    """Describe each condition of one day's scalar `weather` that affects the grade, with its value.

    The result is empty if nothing is known. It names no front or inversion, because the inputs cannot show one.
    """
    sentences = [describe_wind(weather)]
    degrees = f"{abs(weather.warming):.0f}"
    if weather.warming <= -MIN_TEMPERATURE_CHANGE:
        sentences.append(Message("dispersion.colder", degrees=degrees))
    if weather.warming >= MIN_TEMPERATURE_CHANGE:
        sentences.append(Message("dispersion.warmer", degrees=degrees))
    sentences.append(describe_precipitation(weather))
    if _is_humid_without_washout(weather):
        sentences.append(Message("dispersion.humid", percent=f"{weather.humidity:.0f}"))
    height = f"{weather.boundary_layer_height:.0f}"
    if weather.boundary_layer_height < SHALLOW_BOUNDARY_LAYER_METRES:
        sentences.append(Message("dispersion.shallow_boundary_layer", height=height))
    if weather.boundary_layer_height >= DEEP_BOUNDARY_LAYER_METRES:
        sentences.append(Message("dispersion.deep_boundary_layer", height=height))
    return join_sentences(*sentences)


def describe_precipitation(weather: DailyWeather) -> Message | None:
    """Describe one day's precipitation. Return None if it is unknown or under `MIN_RAIN_MM`."""
    if weather.precipitation >= MIN_RAIN_MM:
        return Message("dispersion.precipitation", mm=f"{weather.precipitation:.0f}")
    return None


def describe_wind(weather: DailyWeather) -> Message | None:
    """Describe one day's wind speed and, unless it is calm, its direction. Return None without a wind speed."""
    if isnan(weather.wind_speed):
        return None
    speed = f"{weather.wind_speed:.1f}"
    if weather.wind_speed < CALM_WIND_SPEED:
        return Message("dispersion.calm", speed=speed)
    if isnan(weather.wind_direction):
        return Message("dispersion.wind_speed", speed=speed)
    return Message("dispersion.wind", direction=get_compass_label(float(weather.wind_direction)), speed=speed)


def _is_humid_without_washout(weather: DailyWeather) -> NDArray:
    """Return where the air is humid and no washout is known. Particles grow in humid air, and drizzle removes few."""
    is_washed_out = weather.precipitation >= MIN_WASHOUT_RAIN_MM
    return np.logical_and(weather.humidity >= MIN_HUMID_PERCENT, np.logical_not(is_washed_out))
