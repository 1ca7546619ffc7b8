"""The search for similar past episodes, on a synthetic region with a planted twin of the present."""

from datetime import datetime

import numpy as np
import pandas as pd

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import POLLUTANTS
from airq_core.forecasting.analogs import RegionDays, find_analogs
from airq_core.history import History

CITIES = ["保定", "石家庄"]
DAYS = pd.date_range("2023-01-01", periods=74)
TODAY_INDEX = 60
TODAY = DAYS[TODAY_INDEX].to_pydatetime()


def search_with_twin(twin_index, *, with_weather=True):
    """Find analogs where the days around `twin_index` repeat those around today, and then have a known episode."""
    rng = np.random.default_rng(0)
    values = np.array([40, 70, 10, 20, 0.5, 50]) * rng.uniform(0.6, 1.4, (len(DAYS), len(POLLUTANTS)))
    wind_speeds = rng.uniform(1, 6, len(DAYS)).round(1)
    wind_speeds[TODAY_INDEX + 4] = 8
    values[twin_index - 2 : twin_index + 1] = values[TODAY_INDEX - 2 : TODAY_INDEX + 1]
    wind_speeds[twin_index : twin_index + 5] = wind_speeds[TODAY_INDEX : TODAY_INDEX + 5]
    today_values = np.tile([*values[TODAY_INDEX], np.nan], (len(CITIES), 1))
    observations = []
    for city, peak_pm25 in zip(CITIES, (250, 150), strict=True):
        values[twin_index + 1 : twin_index + 4, :2] = np.outer([90, peak_pm25, 110], [1, 1.2])
        table = pd.DataFrame(values.round(1), columns=POLLUTANTS)
        observations.append(table.assign(city=city, resolution="daily", observed_at=DAYS))
    weather = pd.DataFrame({"valid_at": DAYS, "wind_speed": wind_speeds, "wind_direction": 315})
    weather = weather.assign(city=CITIES[0], resolution="daily", issued_at=np.minimum(DAYS, np.datetime64(TODAY)))
    history = History.from_tables(
        pd.concat(observations), end=TODAY + 8 * HOUR, weather=weather if with_weather else None
    )
    season = RegionDays.from_history(history, CITIES, DAYS[0].to_pydatetime(), len(DAYS))
    return find_analogs([season], TODAY, today_values)


def test_planted_twin_ranks_first_with_what_followed():
    twin, *others = search_with_twin(20)

    assert (twin.start, twin.is_weather_compared) == (datetime(2023, 1, 21), True)
    assert twin.distance < 0.05 < min(analog.distance for analog in others)
    assert twin.aqi[1:4] == [119, 250, 144]
    assert twin.describe_outcome("zh") == (
        "2023年1月21日起的一周内，各市平均 AQI 于1月23日达到峰值 250。保定最重，AQI 最高 300。"
        "1月25日转为优良，当日天气：西北风 8.0 m/s。"
    )
    assert "The worst city was Baoding, with 300." in twin.describe_outcome("en")


def test_analogs_are_separate_episodes_that_ended_before_today():
    starts = sorted(analog.start for analog in search_with_twin(TODAY_INDEX - 6))

    assert len(starts) == 3
    assert (np.diff([*starts, TODAY]) >= 7 * DAY).all()


def test_pollution_alone_is_compared_without_weather():
    twin = search_with_twin(20, with_weather=False)[0]

    assert (twin.start, twin.is_weather_compared) == (datetime(2023, 1, 21), False)
    assert twin.describe_outcome("en").endswith("It was back to 100 or less on 25 Jan.")
