"""The age of the guidance values that a forecast uses, and what a live origin may read."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.variables import RESOLUTIONS, WEATHER_VARIABLES
from airq_core.history.guidance import Guidance
from tests.support.guidance_oracle import PLACES, START, make_random_guidance, select_source

ORIGIN = datetime(2024, 1, 20, 17)
VALUES = {"temperature": 1, "humidity": 60, "pressure": 1010, "wind_speed": 2, "wind_direction": 90, "precipitation": 0}


def make_issue(age_hours, hour_count, values=VALUES, source="wrf"):
    issued_at = ORIGIN - age_hours * HOUR
    valid_at = pd.date_range(issued_at + HOUR, periods=hour_count, freq="h")
    key = {"city": "北京", "source": source, "resolution": "hourly", "issued_at": issued_at, "valid_at": valid_at}
    return pd.DataFrame(key | values)


def get_age(*tables, resolution="daily", source=None):
    guidance = Guidance.from_table(pd.concat(tables))
    return select_source(guidance, source).get_value_ages([ORIGIN], ["北京"], resolution).item()


@pytest.mark.parametrize("resolution", RESOLUTIONS)
@pytest.mark.parametrize(
    ("new_issue", "expected_age"),
    [
        (make_issue(1, 1, {"cloud_cover": 10}), 120),
        (make_issue(1, 4), 120),
        (make_issue(1, 1).assign(resolution="daily", valid_at=floor_day(ORIGIN) + DAY), 120),
        (make_issue(1, 240, {"temperature": 5}), 120),
        (make_issue(1, 240, {"wind_speed": 5}), 120),
        (make_issue(1, 240).drop(columns="wind_speed"), 120),
        (make_issue(1, 240).drop(columns="pressure"), 1),
        (make_issue(1, 72).iloc[::3], 1),
    ],
)
def test_only_an_issue_that_replaces_most_values_resets_the_age(new_issue, expected_age, resolution):
    assert get_age(make_issue(120, 288), new_issue, resolution=resolution) == expected_age


@pytest.mark.parametrize("new_issue", [make_issue(1, 4), make_issue(1, 240, {"humidity": 50})])
def test_a_partial_issue_does_not_hide_an_expired_forecast(new_issue):
    assert get_age(make_issue(300, 288), new_issue) == 300


@pytest.mark.parametrize(
    ("hourly_issue", "expected_value", "expected_age"),
    [
        (make_issue(1, 240), 1, 1),
        (make_issue(1, 240).iloc[::3], 1, 1),
        (make_issue(1, 240).query("valid_at.dt.hour >= 6"), 9, 120),
        (pd.concat([make_issue(130, 288), make_issue(1, 12)]), 9, 120),
        (make_issue(120, 288), 9, 120),
    ],
    ids=["newer", "newer three-hourly", "18 hours a day", "partly older", "same issue time"],
)
def test_daily_row_is_superseded_only_by_a_day_of_newer_hours(hourly_issue, expected_value, expected_age):
    fields = ["temperature", "temperature_max"]
    daily_issue = make_issue(120, 10, VALUES | dict.fromkeys(fields, 9), source="imported").assign(
        resolution="daily", valid_at=pd.date_range(floor_day(ORIGIN), periods=10)
    )
    weather = Guidance.from_table(pd.concat([daily_issue, hourly_issue])).weather

    tomorrow = weather.get_values([ORIGIN], ["北京"], [1], "daily")[0, 0, 0]

    assert [tomorrow[WEATHER_VARIABLES.index(name)] for name in fields] == [expected_value] * 2
    assert get_age(daily_issue, hourly_issue) == expected_age


def test_a_source_with_few_fields_or_a_short_horizon_has_the_age_of_its_issue():
    assert get_age(make_issue(5, 24, {"humidity": 50})) == 5
    assert get_age(make_issue(29, 24), make_issue(5, 24)) == 5
    assert get_age(make_issue(50, 2)) == 50


def test_a_new_issue_of_one_pollutant_does_not_hide_the_age_of_pm25():
    old_issue = make_issue(48, 120, {"pm25": 80, "o3": 40}, "cmaq")

    assert get_age(old_issue, make_issue(1, 120, {"o3": 50}, "cmaq"), source="cmaq") == 48


def test_an_archive_by_lead_day_is_less_than_a_day_old():
    hours = make_issue(240, 480)
    archive = [hours.assign(issued_at=hours["valid_at"] - days * DAY + 8 * HOUR) for days in range(1, 8)]

    # The leads 3, 6, ... 72 have each of the ages 1, 4, ... 22 three times.
    assert get_age(*archive) == 13


@settings(max_examples=15, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6), hours=st.integers(0, 150), resolution=st.sampled_from(RESOLUTIONS))
def test_later_issues_do_not_change_the_age(seed, hours, resolution):
    table = make_random_guidance(np.random.default_rng(seed)).rename(columns={"temperature_925": "wind_speed"})
    origin = START + hours * HOUR
    earlier_rows = table[table["issued_at"] <= origin]

    ages = Guidance.from_table(table).weather.get_value_ages([origin, origin + DAY], PLACES, resolution)

    expected = Guidance.from_table(earlier_rows).weather.get_value_ages([origin], PLACES, resolution)
    np.testing.assert_array_equal(ages[:1], expected)


def test_only_the_live_origin_reads_issues_made_after_it():
    table = pd.concat([make_issue(age, 100, {"wind_speed": speed}) for age, speed in ((12, 1), (-1, 2), (-2, 3))])
    guidance = replace(Guidance.from_table(table), end=ORIGIN + 1.2 * HOUR, live_origin=ORIGIN).until(ORIGIN)
    origins = [ORIGIN - HOUR, ORIGIN]

    values = guidance.weather.get_values(origins, ["北京"], [6], "hourly")

    assert values[:, 0, 0, WEATHER_VARIABLES.index("wind_speed")].tolist() == [1, 2]
    assert guidance.weather.get_value_ages(origins, ["北京"], "hourly").tolist() == [[11], [0]]
    assert guidance.until(ORIGIN - HOUR).weather.get_issue_ages([ORIGIN], ["北京"]).item() == 12
