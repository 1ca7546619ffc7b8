"""The dispersion grade and its description."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.clock import DAY, HOUR
from airq_core.domain.dispersion import DailyWeather, compute_dispersion_grade
from airq_core.history import History
from airq_core.history.dispersion import ForecastSignals, explain_dispersion
from airq_core.i18n.translator import Translator
from benchmarks.dispersion import NATIONAL_DAYS, load_graded_days, summarize_changes_by_grade, summarize_ozone_by_grade

TODAY = datetime(2023, 12, 26)
ORIGIN = TODAY + 8 * HOUR
# From 济南: 德州 is 100 km north-west, 聊城 100 km west, 泰安 50 km south, and 呼和浩特 650 km north-west.
PM25_BY_CITY = {"济南": 80, "德州": 200, "聊城": 100, "泰安": 40, "呼和浩特": 10}


def explain_weather(*days, places=("济南",), issued_at=TODAY, resolution="hourly", signals=None):
    """Return `explain_dispersion` for Jinan's weather on `days`, which start yesterday.

    Observations that end after the origin have a much higher PM2.5, so that any use of them shows.
    """
    times = pd.date_range(end=ORIGIN + DAY, periods=48, freq="h")
    if resolution == "daily":
        times = pd.date_range(end=TODAY, periods=2)
    observations = []
    for city, city_pm25 in PM25_BY_CITY.items():
        for index, time in enumerate(times):
            end_time = time + DAY if resolution == "daily" else time
            pm25 = 300 + index if end_time > ORIGIN else city_pm25 + index % 2 * 0.2
            observations.append({"city": city, "resolution": resolution, "observed_at": time, "pm25": pm25})
    key = {"city": "济南", "resolution": "daily", "issued_at": issued_at}
    weather = [key | {"valid_at": TODAY + lead * DAY} | day for lead, day in enumerate(days, -1)]
    history = History.from_tables(pd.DataFrame(observations), weather=pd.DataFrame(weather))
    return explain_dispersion(history, ORIGIN, places, range(4), signals)


def test_stagnant_day_and_cold_front_are_graded_and_described():
    calm = {"temperature": 3, "wind_speed": 1.2, "wind_direction": 180, "humidity": 85, "boundary_layer_height": 150}
    front = {"temperature": -4, "wind_speed": 4.5, "wind_direction": 10, "humidity": 90, "precipitation": 6}

    today, tomorrow = explain_weather({"temperature": 0}, calm, front)["济南"].values()

    assert today == (5, "Nearly calm, 1.2 m/s. 3 °C warmer. Humid, 85%. A shallow boundary layer, 150 m.")
    assert (tomorrow.grade, Translator("zh").render(tomorrow.label)) == (1, "好")
    assert Translator("zh").render(tomorrow.sentence).startswith("北风 4.5 m/s。降温 7 °C。降水 6 mm。")


@pytest.mark.parametrize("resolution", ["hourly", "daily"])
def test_upwind_pm25_uses_nearby_cities_before_the_origin_for_two_days(resolution):
    winds = ({"wind_speed": 3, "wind_direction": degrees} for degrees in (0, 290, 180, 180))

    today, tomorrow, third_day = explain_weather(*winds, resolution=resolution)["济南"].values()

    assert today.sentence.endswith("PM2.5 was 150 µg/m³ upwind and 80 here.")
    assert tomorrow.sentence.endswith("PM2.5 was 40 µg/m³ upwind and 80 here.")
    assert third_day == (3, "S wind, 3.0 m/s.")


def test_description_omits_unknown_inputs():
    days = {}, {"temperature": 5}, {"precipitation": 12}, {"wind_speed": 6}

    assert explain_weather(*days, places=["济南", "德州"]) == {
        "济南": {TODAY + DAY: (None, "12 mm of rain or snow."), TODAY + 2 * DAY: (1, "Wind 6.0 m/s.")},
        "德州": {},
    }
    assert explain_weather(*days, issued_at=ORIGIN + HOUR) == {"济南": {}}


def test_drizzle_does_not_cancel_humidity_but_a_washout_does():
    humid = {"wind_speed": 2, "humidity": 85}
    days = {}, humid | {"precipitation": 1.5}, humid | {"precipitation": 5}

    assert [day.grade for day in explain_weather(*days)["济南"].values()] == [4, 2]


def test_grade_is_neutral_where_it_would_contradict_the_weather_contribution():
    signals = ForecastSignals(is_ozone_day=np.zeros((1, 4), bool), weather_effect=np.array([[1, -1, -1, 1]]))
    winds = ({"wind_speed": speed} for speed in (0, 6, 1, 6, 1))

    days = list(explain_weather(*winds, signals=signals)["济南"].values())

    assert [day.grade for day in days] == [3, 3, 1, 4]
    assert days[0].sentence.endswith("the weather raises pollution on balance.")
    assert days[1].sentence.endswith("the weather lowers pollution on balance.")


def test_ozone_day_is_graded_by_sun_and_heat_if_they_are_known():
    signals = ForecastSignals(is_ozone_day=np.array([[1, 1, 1, 0]], bool), weather_effect=np.zeros((1, 4), int))
    hot = {"temperature_max": 35, "radiation": 290, "sunshine": 1, "wind_speed": 4}
    rainy = {"temperature": 20, "cloud_cover": 90, "precipitation": 8}

    days = list(explain_weather({}, hot, rainy, {"wind_speed": 4}, hot, signals=signals)["济南"].values())

    assert days[0] == (5, "Up to 35 °C. Strong sun. Wind 4.0 m/s. Such sun and heat favour ozone.")
    assert days[1] == (1, "20 °C on average. Little sun. 8 mm of rain or snow. This limits ozone.")
    assert days[2:] == [(2, "Wind 4.0 m/s.")] * 2


@given(st.tuples(*[st.floats(0, 1)] * 6), st.sampled_from([(0, 1), (2, -1), (3, 1), (4, 1), (5, -1)]), st.floats(0, 1))
def test_more_favourable_weather_never_worsens_the_grade(fractions, change, size):
    field_index, sign = change
    ranges = np.array([8, 360, 100, 10, 1200, 10])
    weather = np.array(fractions) * ranges - [0, 0, 0, 0, 0, 5]
    improved_weather = weather + np.eye(6)[field_index] * sign * size * ranges

    grade = compute_dispersion_grade(DailyWeather(*weather))
    improved_grade = compute_dispersion_grade(DailyWeather(*improved_weather))
    assert 1 <= improved_grade <= grade <= 5


@pytest.mark.skipif(not NATIONAL_DAYS.exists(), reason="needs ../shared")
def test_grades_are_monotonic_in_the_observed_pm25_change_and_ozone():
    days = load_graded_days()
    summary = summarize_changes_by_grade(days)

    assert summary.index.tolist() == [1, 2, 3, 4, 5]
    assert (summary[["median_change", "rose"]].diff().dropna() > 0.03).all(axis=None)
    assert summary["median_change"][1] < -0.1 and summary["median_change"][5] > 0.1
    assert (summarize_ozone_by_grade(days)["median"].diff().dropna() > 5).all()
