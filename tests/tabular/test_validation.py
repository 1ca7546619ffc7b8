"""Validation of range, fill value and unit, on arrays and through DataFrames."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.errors import UsageError
from airq_core.history import History
from airq_core.tabular.validation.dataset import Coordinates
from airq_core.tabular.validation.pipeline import validate_values
from airq_core.tabular.validation.pressure import measure_pressure_offset
from airq_core.tabular.validation.tables import validate_table

NAN = np.nan
OBSERVATIONS = pd.DataFrame({"city": "济南", "date": ["2024-07-01", "2024-07-02"], "pm25": [30, 40]})


def validate_series(resolution="hourly", start="2024-01-10", latitude=36.7, is_forecast=True, units=None, **columns):
    """Validate `columns` as one series of consecutive hours or days, and return the report."""
    raw = {name: np.array(values, float) for name, values in columns.items()}
    row_count = len(next(iter(raw.values())))
    times = np.datetime64(start, "h") + np.arange(row_count) * (1 if resolution == "hourly" else 24)
    issued_at = np.full(row_count, times[0]) if is_forecast else None
    coordinates = Coordinates(resolution, times, np.zeros(row_count, int), issued_at, np.full(row_count, latitude))
    return validate_values(raw, units or {}, coordinates)


def build_forecast(**columns):
    """Return a guidance DataFrame with `columns`, for consecutive hours of one issue."""
    table = pd.DataFrame(columns).assign(city="济南", model="cmaq", issued_at="2024-07-01 08:00")
    return table.assign(valid_at=pd.date_range("2024-07-02 10:00", periods=len(table), freq="h"))


@settings(max_examples=60, derandomize=True)
@given(
    st.sampled_from([("pm10", "", 80), ("co", "ugm3", 800), ("o3", "ppb", 30), ("temperature", "f", 40)]),
    st.sampled_from([9999, -9999, -999, 32767, 99999, 1e20, 9.97e36]),
    st.lists(st.booleans(), min_size=1, max_size=20),
)
def test_fill_values_are_masked_in_any_unit_and_proportion(column, fill_value, is_fill):
    variable, unit, value = column
    report = validate_series(units={variable: unit}, **{variable: np.where(is_fill, fill_value, value)})
    assert np.isnan(report.values[variable]).tolist() == is_fill
    assert report.masked_counts.total() == sum(is_fill)
    assert report.problems == []


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({}, {"pm10": [700, 999, 1400]}),  # dust
        ({}, {"pressure": [1000.2, 999.9, 999], "boundary_layer_height": [900, 999, 1100]}),
        ({}, {"precipitation": [0] * 48}),
        ({}, {"precipitation": [0] * 12 + [1] * 6 + [2] * 6}),  # six-hour amounts, spread over their hours
        ({}, {"precipitation": [0, 0, 0, 0.4, 1.2, 2.5]}),
        ({}, {"o3": [0.2, 0.1, 0, 0, 0.1, 0.3], "so2": [0, 0.05, 0, 0, 0, 0]}),  # titration at night
        ({"is_forecast": False}, {"wind_speed": [0] * 30, "wind_direction": [0] * 30, "precipitation": [0] * 30}),
        ({"is_forecast": False}, {"temperature": [0.2, 0, 0], "wind_speed": [1, 0, 0]}),
        ({}, {"wind_speed": [25, 31, 38, 29] * 6}),  # a typhoon
        ({"resolution": "daily", "latitude": 18.3}, {"temperature": [26, 27, 26], "temperature_max": [31, 33, 32]}),
        ({"resolution": "daily"}, {"radiation": [18, 25, 12, 30, 22], "pressure": [652, 655, 654, 650, 651]}),
    ],
)
def test_unusual_real_values_are_unchanged(options, columns):
    report = validate_series(**options, **columns)
    assert report.problems == []
    assert {name: values.tolist() for name, values in report.values.items()} == columns


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"pm25": [40, 999, 45]}, {"pm25": [40, NAN, 45]}),
        ({"precipitation": [-0.1, -1, 2]}, {"precipitation": [0, NAN, 2]}),
        ({"humidity": [100.7, 120, 0, 50]}, {"humidity": [100, NAN, NAN, 50]}),
        ({"temperature": [0, 3], "humidity": [0, 50]}, {"temperature": [NAN, 3], "humidity": [NAN, 50]}),
        ({"temperature": [3] * 24, "wind_speed": [0] * 24}, {"temperature": [3] * 24, "wind_speed": [NAN] * 24}),
    ],
)
def test_invalid_values_are_masked_or_clipped(columns, expected):
    report = validate_series(**columns)
    assert report.problems == []
    np.testing.assert_equal(report.values, {name: np.array(values) for name, values in expected.items()})


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"pressure": [100510, 99999, 100120, 100300]}, {"pressure": "pa"}),
        ({"boundary_layer_height": [0.3, 0.8, 1.2]}, {"boundary_layer_height": "km"}),
        ({"radiation": [9e6, 8e6, 7e6]}, {"radiation": "jm2"}),
        ({"temperature": [271.5, 272.5, 274.5], "dew_point": [-9, -8, -7]}, {"temperature": "k"}),
        # -18 °C with a dew point of -24 °C is 59%. As °C, these numbers would be 44%.
        (
            {"temperature": [-0.4] * 3, "dew_point": [-11.2] * 3, "humidity": [59] * 3},
            {"temperature": "f", "dew_point": "f"},
        ),
        ({"pm25": [0.08, 0.06, 0.1], "o3": [0.05, 0.06, 0.04]}, {"pm25": "mgm3", "o3": "mgm3"}),
        ({"pm25": [80, 60, 100], "so2": [0.004, 0.003, 0.005]}, {"so2": "ppm"}),
    ],
)
def test_the_likely_unit_is_found(columns, expected):
    report = validate_series("daily", **columns)
    assert {problem.variable: problem.units[0] for problem in report.problems} == expected
    assert validate_series("daily", units=expected, **columns).problems == []


def test_declaring_the_stored_unit_overrides_the_climate():
    speeds = [18, 21, 19, 22]
    assert validate_series("daily", wind_speed=speeds).problems
    assert validate_series("daily", units={"wind_speed": "ms"}, wind_speed=speeds).problems == []


def test_cold_front_is_not_a_pressure_level_offset():
    pressure = pd.Series([1002, 1004, 1001, 1021, 1027, 1024], pd.date_range("2024-01-01", periods=6), float)
    assert measure_pressure_offset(pressure[3:], pressure[:3]) == 0
    assert measure_pressure_offset(pressure + 21, pressure) == 21


def test_dataframes_are_converted_and_masked():
    guidance = build_forecast(**{"pm25": [38, 9999, 36], "o3 (ppm)": [0.031, 9.97e36, 0.031]})
    table = History.from_tables(OBSERVATIONS, guidance=guidance).guidance.table()
    assert table[["pm25", "o3"]].to_numpy().tolist() == [[38, 60.8], [36, 60.8]]
    observations = OBSERVATIONS.assign(**{"CO (ug/m3)": [900, 9999]})
    np.testing.assert_equal(History.from_tables(observations).daily.table("济南")["co"].tolist(), [0.9, NAN])


@pytest.mark.parametrize(
    ("argument", "columns", "message"),
    [
        ("guidance", {"o3": [0.031, 0.044, 0.058]}, r"add '\(ppm\)' to the heading 'o3'"),
        ("weather", {"temperature": [0, 0], "humidity": [0, 0]}, "Every value is zero"),
    ],
)
def test_dataframes_are_refused_like_files(argument, columns, message):
    with pytest.raises(UsageError, match=message):
        History.from_tables(OBSERVATIONS, **{argument: build_forecast(**columns)})


def test_no_month_of_real_weather_is_refused(shared):
    table = pd.read_csv(shared / "data" / "daily_weather.csv")
    table = table.assign(valid_at=pd.to_datetime(table["date"], format="mixed"), source="", resolution="daily")
    assert validate_table(table, {}).masked_counts.total() == 18  # the impossible values that the data's notes list
    table = table[table["city"].isin(["拉萨", "哈尔滨", "深圳", "重庆"]) & (table["valid_at"].dt.year == 2016)]
    for _, month in table.groupby(["city", table["valid_at"].dt.month]):
        assert validate_table(month, {}).problems == []
