"""Grade an ozone day by sun and heat, which form ozone, on the scale of `dispersion`, and describe the reasons."""

from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.dispersion import (
    BEAUFORT_LOWER_BOUNDS,
    GRADE_LABELS,
    MIN_WASHOUT_RAIN_MM,
    NEUTRAL_GRADE,
    DailyWeather,
    describe_precipitation,
    describe_wind,
)
from airq_core.i18n.messages import Message, join_sentences

# Each pair is the limit below which a day counts as cool or overcast, and that from which it is hot or sunny.
MAX_TEMPERATURE_LIMITS = (22, 30)  # °C
MEAN_TEMPERATURE_LIMITS = (17, 25)  # °C
RADIATION_LIMITS = (130, 230)  # W/m², a daily mean
SUNSHINE_LIMITS = (3, 8)  # hours
CLEAR_SKY_LIMITS = (20, 70)  # 100 minus the cloud cover in %


class SunAndHeat(NamedTuple):
    """The further inputs of an ozone day's grade, under their names in WEATHER_VARIABLES. NaN is unknown."""

    temperature_max: NDArray
    temperature: NDArray
    radiation: NDArray
    sunshine: NDArray
    cloud_cover: NDArray

    @property
    def heat_sign(self) -> NDArray:
        """1 if hot, -1 if cool, else 0, by the maximum temperature or else the mean. NaN without either."""
        return _classify_first_known(
            (self.temperature_max, MAX_TEMPERATURE_LIMITS), (self.temperature, MEAN_TEMPERATURE_LIMITS)
        )

    @property
    def sun_sign(self) -> NDArray:
        """1 if sunny, -1 if overcast, else 0, by the radiation, or else the sunshine or the cloud. NaN without any."""
        return _classify_first_known(
            (self.radiation, RADIATION_LIMITS),
            (self.sunshine, SUNSHINE_LIMITS),
            (100 - self.cloud_cover, CLEAR_SKY_LIMITS),
        )


def compute_ozone_grade(weather: DailyWeather, sun_and_heat: SunAndHeat) -> NDArray:
    """Return the grade from 1 (least ozone) to 5, in the shape of the arrays. NaN if sun and heat are both unknown."""
    signs = np.array([sun_and_heat.heat_sign, sun_and_heat.sun_sign])
    removals = [weather.precipitation >= MIN_WASHOUT_RAIN_MM, weather.wind_speed >= BEAUFORT_LOWER_BOUNDS[-1]]
    grade = NEUTRAL_GRADE + np.nansum(signs, axis=0) - np.sum(removals, axis=0)
    return np.where(np.isnan(signs).all(axis=0), np.nan, grade.clip(1, len(GRADE_LABELS)))


def describe_ozone_weather(weather: DailyWeather, sun_and_heat: SunAndHeat, grade: int) -> Message:
    """Describe one day's scalar heat, sun, wind and rain, and what its `grade` means for ozone."""
    sentences: list[str | None] = []
    if not isnan(sun_and_heat.temperature_max):
        sentences.append(Message("dispersion.max_temperature", degrees=f"{sun_and_heat.temperature_max:.0f}"))
    elif not isnan(sun_and_heat.temperature):
        sentences.append(Message("dispersion.mean_temperature", degrees=f"{sun_and_heat.temperature:.0f}"))
    sun_sentences = {
        1.0: Message("dispersion.strong_sun"),
        0.0: Message("dispersion.moderate_sun"),
        -1.0: Message("dispersion.weak_sun"),
    }
    sentences += [
        sun_sentences.get(float(sun_and_heat.sun_sign)),
        describe_wind(weather),
        describe_precipitation(weather),
    ]
    if grade > NEUTRAL_GRADE:
        sentences.append(Message("dispersion.favours_ozone"))
    if grade < NEUTRAL_GRADE:
        sentences.append(Message("dispersion.limits_ozone"))
    return join_sentences(*sentences)


def _classify_first_known(*measures: tuple[NDArray, tuple[int, int]]) -> NDArray:
    """Return -1 below, 0 between or 1 from the limits of the first of the (values, limits) `measures` that is known."""
    is_known = [~np.isnan(values) for values, _ in measures]
    return np.select(is_known, [np.digitize(values, limits) - 1.0 for values, limits in measures], np.nan)
