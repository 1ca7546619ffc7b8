"""Sub-indices, AQI, level and primary pollutant under both editions of HJ 633."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.aqi.index import BREAKPOINTS, INDEX_BREAKPOINTS, compute_aqi, compute_level_number, compute_sub_index
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import UsageError

CLEAN = {"pm25": 10, "pm10": 20, "so2": 5, "no2": 10, "co": 0.4, "o3": 40}


def compute_aqi_row(observed_at="2026-06-01", resolution="daily", **concentrations):
    return compute_aqi(pd.DataFrame([CLEAN | concentrations | {"observed_at": observed_at}]), resolution).iloc[0]


@pytest.mark.parametrize(
    ("pollutant", "value", "resolution", "edition", "expected"),
    [
        ("pm25", 58, "daily", 2026, 96),
        ("pm25", 104, "daily", 2026, 140),
        ("pm25", 176, "daily", 2026, 226),
        ("pm10", 64, "daily", 2026, 60),
        ("pm10", 153, "daily", 2026, 113),
        ("o3", 163, "daily", 2026, 103),
        ("pm10", 1500, "daily", 2012, 500),
        ("pm25", 35, "daily", 2012, 50),
        ("pm25", 35.4, "daily", 2012, 50),
        ("pm25", 35.5, "daily", 2012, 52),
        ("pm25", 36, "daily", 2012, 52),
        ("pm25", 36.5, "daily", 2012, 52),
        ("co", 2.2, "daily", 2012, 55),
        ("co", 2.25, "daily", 2026, 55),
        ("co", 2.35, "daily", 2026, 60),
        ("so2", 100, "daily", 2012, 75),
        ("so2", 900, "hourly", 2026, 200),
        ("so2", 1600, "hourly", 2012, 300),
        ("o3", 900, "daily", 2026, 300),
        ("o3", 900, "daily", 2012, 350),
        ("o3", 200, "hourly", 2026, 100),
        ("no2", 450, "hourly", 2012, 125),
        ("co", 7.5, "hourly", 2012, 75),
        ("pm25", 0, "daily", 2012, 0),
        ("pm25", 0, "daily", 2026, 1),
    ],
)
def test_sub_index_matches_worked_values_of_the_standard(pollutant, value, resolution, edition, expected):
    assert compute_sub_index(pollutant, value, resolution, edition) == expected


@pytest.mark.parametrize("value", [-1, -0.2, np.nan, np.inf])
def test_negative_or_missing_value_has_no_sub_index(value):
    assert np.isnan(compute_sub_index("pm25", value, "daily", 2026))


@given(st.sampled_from(list(BREAKPOINTS)), st.sampled_from(POLLUTANTS), st.integers(1_000, 900_000))
def test_sub_index_equals_the_formula_in_exact_fractions(table_key, pollutant, thousandths):
    value = Fraction(thousandths, 10_000 if pollutant == "co" else 1_000)
    edition, resolution = table_key
    rounded = round(value, 1 if pollutant == "co" else 0)
    breakpoints = BREAKPOINTS[table_key][pollutant]
    expected = INDEX_BREAKPOINTS[len(breakpoints) - 1]
    for low, high, low_index, high_index in zip(
        breakpoints, breakpoints[1:], INDEX_BREAKPOINTS, INDEX_BREAKPOINTS[1:], strict=False
    ):
        if low < rounded <= high:
            expected = math.ceil(low_index + (high_index - low_index) * (rounded - low) / (high - low))

    assert compute_sub_index(pollutant, float(value), resolution, edition) == expected


@pytest.mark.parametrize(
    ("observed_at", "resolution", "expected"),
    [
        ("2026-02-28", "daily", 94),
        ("2026-03-01", "daily", 110),
        ("2026-03-01T00:00", "hourly", 94),
        ("2026-03-01T01:00", "hourly", 110),
        ("2026-02-28T17:00Z", "hourly", 110),
    ],
)
def test_edition_changes_with_the_first_hour_of_march_2026(observed_at, resolution, expected):
    assert compute_aqi_row(observed_at, resolution, pm25=70)["aqi"] == expected


def test_tied_pollutants_are_all_primary_and_clean_air_has_none():
    assert compute_aqi_row(pm25=60, pm10=120)["primary"] == "pm25 pm10"
    assert compute_aqi_row(pm25=35)["primary"] == ""


def test_aqi_with_a_missing_pollutant_is_valid_only_above_100():
    clean = compute_aqi_row(o3=None, pm25=60)
    polluted = compute_aqi_row(o3=None, pm25=61)

    assert pd.isna(clean["aqi"])
    assert (polluted["aqi"], polluted["missing"]) == (101, "o3")


def test_level_includes_its_maximum_aqi():
    assert compute_level_number([50, 51, 100, 101, 150, 151, 200, 201, 300, 301]).tolist() == [
        1,
        2,
        2,
        3,
        3,
        4,
        4,
        5,
        5,
        6,
    ]


def test_table_without_times_is_rejected():
    with pytest.raises(UsageError, match="observed_at"):
        compute_aqi(pd.DataFrame([CLEAN]), "daily")
