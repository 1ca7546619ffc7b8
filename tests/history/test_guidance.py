"""The values that guidance gives as of an origin, and the selection of a source."""

import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.errors import UsageError
from airq_core.history import History
from airq_core.history.guidance import Guidance
from tests.support.guidance_oracle import (
    PLACES,
    START,
    make_random_guidance,
    search_expected_ages,
    search_expected_values,
    select_source,
)
from tests.support.synthetic_air import make_hourly_observations


def make_hourly_issue(**columns):
    """Return one issue with the 24 hours of START's day. `columns` adds values or replaces key columns."""
    key = {"city": "北京", "source": "wrf", "resolution": "hourly", "issued_at": START}
    return pd.DataFrame(key | {"valid_at": pd.date_range(START + HOUR, periods=24, freq="h")} | columns)


def get_first_day_weather(*tables, origin=START):
    """Return the daily weather for START that is known at `origin`, without the missing fields."""
    weather = Guidance.from_table(pd.concat(tables)).weather
    values = weather.get_values([origin], ["北京"], [(START - origin).days], "daily")[0, 0, 0].tolist()
    return {name: round(value, 3) for name, value in zip(WEATHER_VARIABLES, values, strict=True) if np.isfinite(value)}


@pytest.mark.parametrize("seed", range(30))
def test_random_guidance_matches_the_row_by_row_search(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr("airq_core.history.guidance.search.STEP_BATCH_SIZE", rng.choice([1, 300, 10**6]))
    table = make_random_guidance(rng)
    end = START + int(rng.integers(40, 200)) * HOUR
    guidance = pickle.loads(pickle.dumps(Guidance.from_table(table).until(end)))
    origins = [START + int(hours) * HOUR for hours in rng.integers(-10, 150, rng.integers(1, 5))]
    places = rng.choice([*PLACES, "广州"], 4).tolist()
    visible_rows = table[table["issued_at"] <= end]

    for name in (None, "wrf"):
        source = select_source(guidance, name)
        for resolution, leads in (("hourly", [-30, -1, 0, 1, 2, 7, 25, 40]), ("daily", [1, -1, 0, 2])):
            expected = search_expected_values(visible_rows, origins, places, leads, resolution, name)
            np.testing.assert_allclose(source.get_values(origins, places, leads, resolution), expected, atol=1e-3)
        expected_ages = search_expected_ages(visible_rows, origins, places, name)
        np.testing.assert_array_equal(source.get_issue_ages(origins, places), expected_ages)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("name", ["wrf", "gfs", "absent"])
def test_a_named_weather_source_ignores_the_other_sources(seed, name):
    table = make_random_guidance(np.random.default_rng(seed))
    source_rows = table[table["source"] == name]
    origins = [START + 30 * HOUR, START + 70 * HOUR]

    source = Guidance.from_table(table).get_weather_source(name)

    for resolution, leads in (("hourly", [-1, 1, 25]), ("daily", [0, 1])):
        expected = search_expected_values(source_rows, origins, PLACES, leads, resolution)
        np.testing.assert_allclose(source.get_values(origins, PLACES, leads, resolution), expected, atol=1e-3)
    expected_ages = search_expected_ages(source_rows, origins, PLACES)
    np.testing.assert_array_equal(source.get_issue_ages(origins, PLACES), expected_ages)


def test_a_source_of_both_weather_and_pollutants_is_listed_under_each():
    tables = [make_hourly_issue(humidity=40, pm25=80), make_hourly_issue(source="gfs", pressure=1000)]

    guidance = Guidance.from_table(pd.concat(tables))

    assert guidance.weather_source_names == ["gfs", "wrf"]
    assert guidance.pollutant_source_names == ["wrf"]
    assert guidance.weather.list_fields() == ["humidity", "pressure"]
    assert guidance.get_weather_source("wrf").list_fields() == ["humidity"]
    assert guidance.get_pollutant_source("wrf").list_fields() == ["pm25"]


@pytest.mark.parametrize("first_lead", [-11, 1, 30])
def test_long_overlapping_issues_match_the_row_by_row_search(first_lead):
    rng = np.random.default_rng(0)
    issues = []
    for index, hour_count in enumerate(rng.integers(40, 120, 12)):
        issued_at = START + 12 * index * HOUR
        hours = pd.date_range(issued_at + first_lead * HOUR, periods=hour_count, freq="h")
        issues.append(
            make_hourly_issue(issued_at=issued_at, valid_at=hours, temperature=rng.integers(30, size=hour_count))
        )
    table = pd.concat(issues).reindex(columns=make_random_guidance(rng).columns).assign(batch_id=0)
    origins = [START + hours * HOUR for hours in (130, 20, 21, 70)]

    for leads in ([-23, -5, 0, 6], [1, 16, 17, 33, 72]):
        values = Guidance.from_table(table).weather.get_values(origins, ["北京"], leads, "hourly")
        np.testing.assert_array_equal(values, search_expected_values(table, origins, ["北京"], leads, "hourly"))


def test_daily_weather_aggregates_hours_1_to_24():
    hours = make_hourly_issue(temperature=range(1, 25), precipitation=0.5, wind_speed=2, wind_direction=[350, 30] * 12)

    assert get_first_day_weather(hours) == {
        "temperature": 12.5,
        "temperature_max": 24,
        "wind_speed": 2,
        "wind_direction": 10,
        "precipitation": 12,
    }


def test_a_three_hourly_issue_is_interpolated_to_hours_and_days():
    rows = make_hourly_issue()[:9].assign(
        valid_at=pd.date_range(START, periods=9, freq="3h"),
        pm25=range(0, 27, 3),
        precipitation=0.6,
        wind_speed=2,
        wind_direction=[350, 20] * 4 + [350],
    )

    guidance = Guidance.from_table(rows)

    pollutants = guidance.get_pollutant_source("wrf")
    assert pollutants.get_values([START], ["北京"], range(1, 25), "hourly")[0, 0, :, 0].tolist() == list(range(1, 25))
    assert pollutants.get_values([START], ["北京"], [0], "daily")[0, 0, 0, 0] == 12
    hourly_weather = guidance.weather.get_values([START], ["北京"], range(5), "hourly")[0, 0]
    assert hourly_weather[:, WEATHER_VARIABLES.index("wind_direction")].tolist() == [350, 0, 10, 20, 10]
    assert get_first_day_weather(rows) == {"wind_speed": 2, "wind_direction": 5, "precipitation": 4.8}


def test_a_daily_value_requires_20_hours():
    hours = make_hourly_issue(humidity=40)

    assert get_first_day_weather(hours[:20]) == {"humidity": 40}
    assert get_first_day_weather(hours[:19]) == {}


def test_an_observed_day_replaces_its_forecast_hours_once_it_has_ended():
    hours = make_hourly_issue(humidity=40, pressure=1000)
    day = hours[:1].assign(resolution="daily", valid_at=START, issued_at=START + DAY, humidity=70, pressure=np.nan)

    assert get_first_day_weather(hours, day) == {"humidity": 40, "pressure": 1000}
    assert get_first_day_weather(hours, day, origin=START + DAY) == {"humidity": 70, "pressure": 1000}


def test_from_tables_accepts_weather_and_pollutants_and_daily_ozone_is_the_8_hour_maximum():
    cmaq_rows = make_hourly_issue(pm25=range(1, 25), o3=[40] * 10 + [200] * 8 + [40] * 6).drop(columns="source")
    weather = make_hourly_issue(radiation=300, temperature_850=-7.5, wind_speed_100m=9).drop(columns="source")
    observations = make_hourly_observations(days=2)

    history = History.from_tables(observations, end=START, weather=weather, guidance=cmaq_rows.assign(model="cmaq"))

    guidance = history.guidance
    cmaq = guidance.get_pollutant_source("cmaq")
    assert guidance.pollutant_source_names == ["cmaq"]
    assert cmaq.list_fields() == ["pm25", "o3"]
    assert guidance.weather.list_fields("daily") == []
    assert guidance.weather.list_fields() == ["radiation", "wind_speed_100m", "temperature_850"]
    assert cmaq.get_values([START], ["北京"], [0], "daily")[0, 0, 0, [0, 5]].tolist() == [12, 200]
    assert guidance.until(START - HOUR).pollutant_source_names == []
    with pytest.raises(UsageError, match="in a column `model`"):
        History.from_tables(observations, guidance=cmaq_rows)


def test_constant_lead_series_take_one_block_per_ten_days():
    hours = pd.date_range(datetime(2024, 1, 9), periods=720, freq="h")
    rows = pd.DataFrame({"city": "北京", "source": "any", "resolution": "hourly", "valid_at": hours, "humidity": 40})
    observed = rows.assign(issued_at=hours)
    archive = [rows.assign(issued_at=hours - lead_days * DAY) for lead_days in range(1, 8)]

    guidance = Guidance.from_table(pd.concat([observed, *archive]))

    assert guidance.issue_count <= 8 * 4
    assert guidance.weather.find_places_with_forecast(hours[100]) == ["北京"]
    assert Guidance.from_table(observed).weather.find_places_with_forecast(hours[100]) == []


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"valid_at": START + HOUR / 2}, "00:30:00, which is not on the hour"),
        ({"resolution": "daily"}, "01:00:00, which is not a date"),
        ({"resolution": "weekly"}, "hourly or daily, not 'weekly'"),
    ],
)
def test_from_table_rejects_misaligned_times_and_unknown_resolutions(columns, message):
    with pytest.raises(UsageError, match=message):
        Guidance.from_table(make_hourly_issue(humidity=40).assign(**columns))
