"""Look up the inputs of the dispersion grade in a `History`, as they were known at an origin."""

from collections.abc import Sequence
from datetime import datetime
from math import isnan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.daily_values import compute_mean_with_min_count
from airq_core.aqi.dust import PM25_INDEX
from airq_core.clock import DAY, floor_day, get_last_complete_day
from airq_core.domain.dispersion import (
    CALM_WIND_SPEED,
    DailyWeather,
    Dispersion,
    compute_dispersion_grade,
    describe_weather,
    reconcile_dispersion,
)
from airq_core.domain.ozone_weather import SunAndHeat, compute_ozone_grade, describe_ozone_weather
from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.history import History
from airq_core.i18n.messages import Message, join_sentences
from airq_core.numerics.distances import compute_offsets_km

UPWIND_RANGE_KM = (20, 300)  # a nearer city is in the same air mass
MAX_UPWIND_ANGLE_DEGREES = 45
MAX_UPWIND_LEAD = 1  # concentrations observed at the origin say little about later days
MIN_OBSERVED_HOURS = 12


class ForecastSignals(NamedTuple):
    """What the published forecast says about each [place, lead], which the grade must agree with."""

    is_ozone_day: NDArray
    weather_effect: NDArray  # see `reconcile_dispersion`


def explain_dispersion(
    history: History, origin: datetime, places: Sequence[str], leads: range, signals: ForecastSignals | None = None
) -> dict[str, dict[datetime, Dispersion]]:
    """Grade and describe dispersion, by place and date, from the weather and PM2.5 that were known at `origin`.

    `leads` are in days. A date for which nothing is known is omitted.
    """
    weather, sun_and_heat = _get_daily_weather(history, origin, places, leads)
    signals = signals or ForecastSignals(*np.zeros((2, len(places), len(leads)), int))
    ozone_grades = compute_ozone_grade(weather, sun_and_heat)
    is_graded_for_ozone = np.logical_and(signals.is_ozone_day, np.isfinite(ozone_grades))
    grades = np.nan_to_num(np.where(is_graded_for_ozone, ozone_grades, compute_dispersion_grade(weather))).astype(int)
    has_transport = (weather.wind_speed >= CALM_WIND_SPEED) & (np.array(leads) <= MAX_UPWIND_LEAD)
    transport_directions = np.where(has_transport, weather.wind_direction, np.nan)
    local_pm25, upwind_pm25 = _compute_local_and_upwind_pm25(history, origin, places, transport_directions)

    # [place][lead][field] lists, because Python floats are much faster to compare one at a time.
    scalar_weather = np.stack(weather, axis=-1).tolist()
    dispersion_by_place: dict[str, dict[datetime, Dispersion]] = {place: {} for place in places}
    for index in np.ndindex(grades.shape):
        place_index, lead_index = index
        day_weather = DailyWeather._make(scalar_weather[place_index][lead_index])
        grade = int(grades[index])
        weather_effect = int(signals.weather_effect[index])
        if is_graded_for_ozone[index]:
            sentence = describe_ozone_weather(
                day_weather, SunAndHeat._make(field[index] for field in sun_and_heat), grade
            )
        else:
            upwind_sentence = _describe_upwind_air(local_pm25[place_index], upwind_pm25.item(index))
            sentence = join_sentences(describe_weather(day_weather), upwind_sentence)
        if sentence:
            date = floor_day(origin) + leads[lead_index] * DAY
            dispersion = reconcile_dispersion(Dispersion(grade or None, sentence), weather_effect)
            dispersion_by_place[places[place_index]][date] = dispersion
    return dispersion_by_place


def _get_daily_weather(
    history: History, origin: datetime, places: Sequence[str], leads: range
) -> tuple[DailyWeather, SunAndHeat]:
    """Return the daily weather known at `origin`, as [place, lead] arrays rounded to 0.1."""
    leads_with_previous_day = range(leads.start - 1, leads.stop)
    values = history.guidance.weather.get_values([origin], places, leads_with_previous_day, "daily")[0]
    values = values.astype(float).round(1)  # as displayed, so that the sentence and the grade agree
    fields = {name: values[:, 1:, index] for index, name in enumerate(WEATHER_VARIABLES)}
    fields["warming"] = np.diff(values[..., WEATHER_VARIABLES.index("temperature")]).round(1)
    return DailyWeather._make(map(fields.get, DailyWeather._fields)), SunAndHeat._make(
        map(fields.get, SunAndHeat._fields)
    )


def _describe_upwind_air(local_pm25: float, upwind_pm25: float) -> Message | None:
    """Compare the two PM2.5 values, which are in µg/m³. Return None if either is NaN."""
    if isnan(local_pm25) or isnan(upwind_pm25):
        return None
    return Message("dispersion.upwind_pm25", upwind=f"{upwind_pm25:.0f}", here=f"{local_pm25:.0f}")


def _compute_local_and_upwind_pm25(
    history: History, origin: datetime, places: Sequence[str], wind_directions: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the last day's PM2.5 in µg/m³ at each [place], and its [place, lead] mean over the upwind cities.

    `wind_directions` is [place, lead], in degrees that the wind blows from. The mean is NaN without an upwind city.
    """
    cities = [name for name in history.cities if history.get_place(name).kind == "city"]
    names = [*places, *cities]
    local_pm25, city_pm25 = np.split(_compute_last_day_pm25(history, origin, names), [len(places)])

    positions = np.array([history.get_place(name).position or (np.nan, np.nan) for name in names]).reshape(-1, 2)
    north_km, east_km = compute_offsets_km(*np.split(positions, [len(places)]))  # [place, city]
    distances_km = np.hypot(north_km, east_km)
    bearings = np.degrees(np.arctan2(east_km, north_km))
    min_km, max_km = UPWIND_RANGE_KM
    is_in_range = (distances_km >= min_km) & (distances_km <= max_km) & np.isfinite(city_pm25)

    angles = np.abs((bearings[:, None] - wind_directions[..., None] + 180) % 360 - 180)  # [place, lead, city]
    is_upwind = is_in_range[:, None] & (angles <= MAX_UPWIND_ANGLE_DEGREES)
    upwind_counts = np.where(is_upwind.any(axis=-1), is_upwind.sum(axis=-1), np.nan)
    return local_pm25, is_upwind @ np.nan_to_num(city_pm25) / upwind_counts


def _compute_last_day_pm25(history: History, origin: datetime, places: Sequence[str]) -> NDArray:
    """Return the [place] mean PM2.5, in µg/m³, of the 24 hours up to `origin`.

    With fewer than MIN_OBSERVED_HOURS values, it is the daily value of the last complete day instead.
    """
    hourly_pm25 = history.hourly.get_window(origin, 24, places)[..., PM25_INDEX]
    hourly_mean = compute_mean_with_min_count(hourly_pm25, axis=0, min_count=MIN_OBSERVED_HOURS)
    daily_pm25 = history.daily.get_window(get_last_complete_day(origin), 1, places)[0, :, PM25_INDEX]
    return np.where(np.isnan(hourly_mean), daily_pm25, hourly_mean)
