"""Fits made by release 0.1.0 on the history below, with very small networks.

`formats/0001` holds them as that release saved them, and `formats/0002` as release 0.2.0 saved them again.
"""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

from airq_core.clock import DAY
from airq_core.history import History
from airq_core.models.saving import dump_model, load_model
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import CITY

FORMATS_DIRECTORY = Path(__file__).with_name("formats")
WEATHER_PATH = FORMATS_DIRECTORY / "weather_forecasts.csv"  # the forecasts that the fits were trained on
FIT_TIME = datetime(2023, 4, 5, 8)


@pytest.fixture(params=["0001", "0002"])
def fits_directory(request):
    return FORMATS_DIRECTORY / request.param


@pytest.fixture(scope="module")
def history():
    weather = pd.read_csv(WEATHER_PATH, parse_dates=["issued_at", "valid_at"])
    weather = weather.assign(city=CITY, source="made up", resolution="daily")
    return History.from_tables(make_hourly_observations(days=100, cities=[CITY]), weather=weather)


@pytest.mark.parametrize(
    ("name", "resolution", "variable", "expected"),
    [
        ("ghmm-forest", "daily", "aqi", [73.7764, 76.3156]),  # contains a ghmm and a forest
        ("poa-vmd-lstm", "hourly", "pm25", [85.6975, 74.9621]),
        ("prophet-lstm", "daily", "pm25", [43.5820, 39.5202]),
    ],
)
def test_released_fit_gives_same_forecasts(history, fits_directory, name, resolution, variable, expected):
    model = load_model(dump_model(load_model((fits_directory / f"{name}.zip").read_bytes())))

    table = model.forecast(history, [CITY], [FIT_TIME], resolution)

    rows = table[(table["variable"] == variable) & table["lead"].isin([1, 5])]
    assert rows["value"].tolist() == pytest.approx(expected, abs=1e-3)


def test_released_fit_is_not_used_as_warm_start(history, fits_directory):
    released_fit = load_model((fits_directory / "ghmm-forest.zip").read_bytes())
    later_history = history.until(FIT_TIME + DAY)

    assert dump_model(type(released_fit)().fit(later_history, [CITY], released_fit)) == dump_model(
        type(released_fit)().fit(later_history, [CITY])
    )
