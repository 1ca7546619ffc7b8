"""Fetching the latest weather and CAMS forecasts."""

import json
import logging
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import text

from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.history.guidance import Guidance
from airq_core.operations.retention import prune_expired_data
from airq_core.settings.root import Settings
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.fetching import fetch_cams, fetch_weather
from airq_core.store.batches import create_batch
from airq_core.store.guidance.records import save_guidance
from tests.sources.open_meteo.helpers import NOW, load_stored_guidance, make_settings, store_one_observation
from tests.support.mock_open_meteo import make_error_response


def test_fetch_stores_ten_complete_days_in_stored_units_as_of_its_hour(database, service):
    assert fetch_weather(database, make_settings(), ["济南", "北京"], NOW) == []

    origins = [floor_hour(NOW), floor_hour(NOW) - HOUR]
    weather = Guidance.from_table(load_stored_guidance(database)).weather
    after_fetch, before_fetch = weather.get_values(origins, ["济南", "北京"], range(-2, 11), "daily")
    expected = [10, 10, 2, 55, 1001, 2.5, 270, 12, 6, 600, 150, 40, 5, np.nan, 6, -1.5]
    np.testing.assert_allclose(after_fetch, np.broadcast_to(expected, (2, 13, 16)), 1e-6)
    assert np.isnan(before_fetch).all()
    assert [query["models"] for query in service.queries] == ["gfs_seamless"]


def test_a_fresh_city_is_skipped_and_an_old_issue_is_kept(database, service):
    fetch_weather(database, make_settings(), ["济南"], NOW)
    fetch_weather(database, make_settings(), ["济南"], NOW + 8 * HOUR)
    assert len(service.queries) == 1

    service.now = NOW + 8.6 * HOUR
    fetch_weather(database, make_settings(), ["济南"], service.now)

    first_hours = load_stored_guidance(database).groupby("issued_at")["valid_at"].min()
    assert first_hours.to_dict() == {
        datetime(2026, 9, 9, 8): datetime(2026, 9, 7),
        datetime(2026, 9, 9, 17): datetime(2026, 9, 9, 9),
    }


def test_disabled_weather_makes_no_request(database, service):
    assert fetch_weather(database, make_settings(enabled=False), ["济南"], NOW) == []
    assert backfill_weather(database, make_settings(enabled=False), ["济南"], NOW) == []
    assert service.queries == []


def test_a_city_without_a_position_or_values_does_not_stop_the_others(database, service):
    service.inject_fault = lambda _, content: content[0]["hourly"].update(temperature_2m=[None] * 336)

    problems = fetch_weather(database, make_settings(), ["无名", "济南", "北京"], NOW)

    assert [problem[:16] for problem in problems] == ["无名 has no known ", "Open-Meteo gave "]
    assert set(load_stored_guidance(database)["city"]) == {"北京"}


def test_an_outdated_forecast_is_reported_and_not_stored(database, service):
    stall_problem, horizon_problem = fetch_weather(database, make_settings(), ["济南"], NOW + 8 * DAY)

    assert "no new run of gfs_seamless since 2026-09-09 07:30" in stall_problem
    assert "no forecast for 2026-09-21" in horizon_problem
    assert load_stored_guidance(database).empty


def test_a_response_in_another_time_zone_is_converted_to_beijing_time(database, service):
    service.inject_fault = lambda _, content: content.update(utc_offset_seconds=0)

    fetch_weather(database, make_settings(), ["济南"], NOW)

    assert load_stored_guidance(database)["valid_at"].min() == datetime(2026, 9, 7, 8)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (
            lambda *_: make_error_response(429, "Daily API request limit exceeded."),
            "429: Daily API request limit exceeded. It",
        ),
        (lambda *_: (503, b"<html>"), "503: no reason given"),
        (lambda *_: (200, b"<html>"), "a web page"),
        (lambda _, content: (200, json.dumps(content).encode()[:500]), "not whole JSON"),
        (lambda *_: (200, b"[]"), "0 places, not the 1"),
        (lambda *_: (200, b"3"), "layout cannot be read"),
        (lambda _, content: content["hourly_units"].update(wind_speed_10m="km/h"), "in km/h, not in m/s"),
        (lambda _, content: content["hourly"].update(precipitation=[0]), "1 values of precipitation for 336"),
        (lambda _, content: content["hourly"].update(precipitation=["wet"] * 336), "hourly.precipitation.0 cannot"),
        (lambda _, content: content["hourly"].__delitem__("temperature_2m"), "0 values of temperature_2m"),
        (lambda _, content: content["hourly"].update(time=["2026-09-09T00:00"] * 336), "the same hour twice"),
    ],
)
def test_an_invalid_response_gives_a_specific_message_and_no_rows(database, service, fault, message):
    service.inject_fault = fault

    (problem,) = fetch_weather(database, make_settings(), ["济南"], NOW)

    assert message in problem
    assert load_stored_guidance(database).empty


def test_a_recorded_response_is_parsed(database, service, shared):
    body = (shared / "samples" / "openmeteo_forecast_jinan.json").read_bytes()
    service.inject_fault = lambda *_: (200, body)

    assert fetch_weather(database, make_settings(), ["济南"], NOW) == []

    table = load_stored_guidance(database)
    hourly = json.loads(body)["hourly"]
    assert table["valid_at"].tolist() == pd.to_datetime(hourly["time"]).tolist()
    assert table["wind_speed"].tolist() == pytest.approx(hourly["wind_speed_10m"], abs=0.0501)
    assert table["pressure"].isna().all()


@pytest.mark.parametrize(("name", "expected_reason"), [("latitude", "Latitude must be"), ("variable", "Invalid value")])
def test_a_recorded_error_response_is_reported_with_its_reason(database, service, shared, name, expected_reason):
    service.inject_fault = lambda *_: (400, (shared / "samples" / f"openmeteo_error_bad_{name}.json").read_bytes())

    assert expected_reason in fetch_weather(database, make_settings(), ["济南"], NOW)[0]


def test_the_api_key_is_sent_but_never_logged_or_reported(database, service, caplog):
    service.inject_fault = lambda query, _: make_error_response(400, f"The key {query['apikey']} is invalid")
    settings = make_settings(3, api_key="opensesame")

    with caplog.at_level(logging.INFO):
        problems = fetch_weather(database, settings, ["济南"], NOW)
        problems += backfill_weather(database, settings, ["济南"], NOW)

    assert {query["apikey"] for query in service.queries} == {"opensesame"}
    assert "opensesame" not in f"{problems} {caplog.text} {settings}"


def test_all_stored_cities_get_weather_but_only_watched_ones_get_cams_and_weather_rows(database, service):
    store_one_observation(database, ["济南", "北京", "拉萨", "无名"])

    for fetch in (fetch_weather, fetch_cams):
        assert fetch(database, make_settings(cities=["济南"]), ["济南"], NOW) == []
    fetch_weather(database, make_settings(cities=["济南"]), ["广州"], NOW)

    sources = load_stored_guidance(database, ["济南", "北京", "拉萨", "广州"]).groupby("source")["city"].agg(set)
    assert sources.to_dict() == {"Open-Meteo": {"济南", "北京", "拉萨", "广州"}, "cams": {"济南"}}
    with database.read() as connection:
        query = text("SELECT DISTINCT name FROM weather JOIN cities ON cities.id = city_id")
        assert connection.scalars(query).all() == ["济南"]


def test_only_watched_places_are_refreshed_more_than_twice_a_day(database, service):
    store_one_observation(database, ["济南", "北京"])

    for hours in range(24):
        service.now = NOW.replace(hour=5, minute=0) + hours * HOUR
        fetch_weather(database, make_settings(refresh_hours=6), ["济南"], service.now)

    # The watched place gets the run that is served at 05:00, and each of the next four.
    assert load_stored_guidance(database).groupby("city")["issued_at"].nunique().to_dict() == {"济南": 5, "北京": 2}


def test_cams_is_fetched_once_per_interval_and_converted_unless_disabled(database, service):
    fetch_cams(database, make_settings(cams=False), ["济南"], NOW)
    assert service.queries == []

    for hours in (0, 5):
        assert fetch_cams(database, make_settings(), ["济南"], NOW + hours * HOUR) == []

    cams = Guidance.from_table(load_stored_guidance(database)).get_pollutant_source("cams")
    values = cams.get_values([NOW], ["济南"], range(4), "daily")[0, 0]
    np.testing.assert_allclose(values, [[80, 120, 9, 40, 0.8, 60]] * 4, atol=0.11)
    assert load_stored_guidance(database)["co"].unique().tolist() == [0.85]
    assert [query["domains"] for query in service.queries] == ["cams_global"]


def test_negative_precipitation_is_stored_as_zero(database, service):
    service.inject_fault = lambda _, content: content["hourly"].update(precipitation=[-0.1] * 336)

    fetch_weather(database, make_settings(), ["济南"], NOW)

    rows = load_stored_guidance(database)[["precipitation", "temperature_850"]]
    assert rows.drop_duplicates().to_numpy().tolist() == [[0, -1.5]]


def test_pruning_deletes_old_fetched_guidance_but_keeps_imports(any_database, service):
    for fetch in (fetch_weather, fetch_cams):
        fetch(any_database, make_settings(), ["济南"], NOW)
    imported = load_stored_guidance(any_database).assign(city="北京")  # even under the feeds' own names
    with any_database.write() as connection:
        save_guidance(connection, imported, create_batch(connection, "weather.csv", "import", NOW))

    settings = Settings(retention={"guidance_days": 770})
    prune_expired_data(any_database, settings, NOW + 770 * DAY)
    assert len(load_stored_guidance(any_database)) == 2 * len(imported)
    prune_expired_data(any_database, settings, NOW + 783 * DAY)

    pd.testing.assert_frame_equal(load_stored_guidance(any_database), imported)
    with any_database.read() as connection:
        assert connection.scalar(text("SELECT count(*) FROM weather")) == 0
