"""With the feeds and the weather off, the service makes no request and gets its data from the inbox."""

import io
import os
import time

import pandas as pd
import pytest

from airq_core import clock
from airq_core.clock import DAY, HOUR, floor_day, floor_hour

CONCENTRATIONS = {"pm25": 80, "pm10": 120, "so2": 9, "no2": 40, "co": 1.1, "o3": 60}


@pytest.fixture
def intranet(feeds, monkeypatch):
    """The mock feeds, which an installation on an intranet must never ask."""
    monkeypatch.setenv("AIRQ_FEEDS__ENABLED", "false")
    monkeypatch.setenv("AIRQ_WEATHER__ENABLED", "false")
    monkeypatch.setattr(clock, "now", lambda: feeds.now)
    monkeypatch.setattr("airq_core.sources.inbox.SIZE_CHECK_SECONDS", 0)
    return feeds


def write_to_inbox(home, name, table):
    path = home / "inbox" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(path, index=False)
    os.utime(path, (time.time() - 600,) * 2)


def make_observations(last, frequency, count):
    table = pd.DataFrame({"city": "北京", "time": pd.date_range(end=last, periods=count, freq=frequency)})
    return table.assign(**{name: value * (1 + table.index % 7 / 10) for name, value in CONCENTRATIONS.items()})


def make_weather_forecast(issued_at):
    table = pd.DataFrame({"valid_at": pd.date_range(issued_at, periods=72, freq="h")})
    return table.assign(city="北京", model="wrf", issued_at=issued_at, wind_speed=3)


def test_every_flow_succeeds_from_the_inbox_without_a_request(intranet, airq, home):
    origin = floor_hour(intranet.now)
    write_to_inbox(home, "hours.csv", make_observations(origin, "h", 24 * 40))

    outcomes = [airq("run", flow) for flow in ("hourly", "backfill", "train", "daily")]

    assert [outcome.status for outcome in outcomes] == [0, 0, 0, 0], outcomes
    forecasts = pd.read_csv(io.StringIO(airq("export", "forecasts", "--resolution", "hourly").output))
    assert set(pd.to_datetime(forecasts["origin"]).dt.tz_localize(None)) == {origin}
    assert airq("doctor").status == 0
    assert not intranet.requests


def test_cmaq_can_be_named_in_the_blend_before_its_first_file(intranet, airq, home, monkeypatch):
    monkeypatch.setenv("AIRQ_MODELS__PUBLISHED__SOURCES", '["cmaq"]')
    write_to_inbox(home, "北京.csv", make_observations(floor_hour(clock.now()), "h", 48))
    assert airq("run", "hourly").status == 0


def test_hourly_flow_succeeds_for_a_place_with_days_only(intranet, airq, home):
    write_to_inbox(home, "days.csv", make_observations(floor_day(intranet.now) - DAY, "D", 60))

    outcomes = [airq("run", flow) for flow in ("hourly", "train", "daily")]

    assert [outcome.status for outcome in outcomes] == [0, 0, 0], outcomes
    assert "hourly forecast" not in airq("status").output.partition("Needs attention")[2]


def test_doctor_and_status_judge_the_age_of_the_data(intranet, airq, home):
    assert "failed  Imported observations: Nothing is stored" in airq("doctor").output
    write_to_inbox(home, "hours.csv", make_observations(floor_hour(intranet.now), "h", 48))
    write_to_inbox(home, "wrf.csv", make_weather_forecast(floor_hour(intranet.now) - 2 * HOUR))
    cmaq = make_weather_forecast(floor_hour(intranet.now)).drop(columns="wind_speed").assign(model="cmaq", pm25=80)
    write_to_inbox(home, "cmaq.csv", cmaq)
    airq("run", "hourly")
    fresh = airq("doctor")

    intranet.now += 2 * DAY
    stale = airq("doctor")

    assert fresh.status == 0
    assert "ok      Imported weather forecasts: The newest, from wrf" in fresh.output
    assert stale.status == 1
    assert "failed  Imported observations: Old or missing in 1 of 1 places: 北京 (" in stale.output
    assert "failed  Imported weather forecasts" in stale.output
    assert "failed  Imported pollutant forecasts: The newest, from cmaq" in stale.output
    assert "北京: the data is 48 h" in airq("status").output
