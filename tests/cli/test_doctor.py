"""Tests of `airq doctor` against mock feeds."""

import re
from datetime import datetime

import pytest

from airq_core import clock
from airq_core.clock import DAY, HOUR
from airq_core.sources.cnemc import client
from tests.support.mock_feeds import make_response_editor, serve_mock_feeds
from tests.support.mock_open_meteo import serve_mock_open_meteo
from tests.support.unreachable_feeds import UNREACHABLE_URL

NOW = datetime(2024, 3, 10, 14, 30)


@pytest.fixture
def feeds(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: NOW)
    with serve_mock_feeds(monkeypatch, NOW) as server:
        server.station_retention_hours = 25
        yield server


@pytest.fixture
def weather(feeds, monkeypatch):
    with serve_mock_open_meteo(NOW) as server:
        monkeypatch.setenv("AIRQ_WEATHER__ENABLED", "true")
        for name, value in server.environment_variables.items():
            monkeypatch.setenv(name, value)
        yield server


def find_check_names(outcome, status):
    """Return the names of the checks that `airq doctor` printed with `status`."""
    return re.findall(rf"(?m)^{status} +([^:]+):", outcome.output)


def test_each_feed_is_requested_once_and_no_database_is_created(airq, feeds, weather, home):
    outcome = airq("doctor")

    assert (outcome.status, find_check_names(outcome, "failed")) == (0, [])
    assert len(find_check_names(outcome, "ok")) == len(feeds.requests) + len(weather.queries) >= 7
    assert "CNEMC city hours: 北京, 2024-03-09 15:00 to 2024-03-10 14:00." in outcome.output
    assert "CAMS: 北京, 2024-03-10 00:00 to 2024-03-14 18:00." in outcome.output
    assert [path.name for path in home.iterdir()] == ["raw"]


def test_disabled_feeds_are_not_requested(airq, feeds, monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "0")

    outcome = airq("doctor")

    assert outcome.status == 0
    assert {"Archive", "Weather forecast", "Weather history", "CAMS"} <= set(find_check_names(outcome, "off"))
    assert len(feeds.requests) == 4


def test_checked_city_is_a_watched_city_listed_by_the_feeds(airq, feeds, monkeypatch):
    listed_city = list(feeds.city_codes)[1]
    monkeypatch.setenv("AIRQ_CITIES", f'["my own site", "{listed_city}"]')

    assert f"city hours: {listed_city}," in airq("doctor").output
    assert "city hours: 北京," in airq("doctor", "--city", "Beijing").output
    assert airq("doctor", "--city", "Beijingg").status == 2


@pytest.mark.parametrize(
    ("path", "response", "check", "advice"),
    [
        (client.CITY_PATHS["hourly"], (200, b"<html>Log in</html>"), "CNEMC city hours", "any proxy"),
        (client.CITY_PATHS["daily"], (200, b'[{"TimePoint": 1}]'), "CNEMC city days", "without the field PM2_5_24h"),
        (client.LATEST_STATIONS_PATH, (503, b""), "CNEMC stations", "status 503"),
        (client.PAST_STATIONS_PATH, (200, b"[]"), "CNEMC earlier stations", "empty list"),
        ("/china_cities_20240307.csv", (404, b""), "Archive", "feeds.archive_url"),
        ("/china_cities_20240307.csv", (200, b"a,b\n1,2"), "Archive", "cannot be read"),
    ],
)
def test_bad_response_fails_only_its_check_without_retry(airq, feeds, path, response, check, advice):
    feeds.inject_fault = lambda request: response if request.path == path else None

    outcome = airq("doctor")

    assert (outcome.status, find_check_names(outcome, "failed"), len(feeds.requests)) == (1, [check], 5)
    assert advice in outcome.output


@pytest.mark.parametrize(("shift", "advice"), [(-3 * DAY, "stale"), (5 * HOUR, "clock")])
def test_valid_response_with_wrong_timestamps_fails(airq, feeds, shift, advice):
    feeds.now += shift

    assert re.search(rf"failed +CNEMC city hours: .*{advice}", airq("doctor").output)


def test_pollutant_missing_from_all_rows_is_reported(airq, feeds, monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "0")
    feeds.inject_fault = make_response_editor(feeds, lambda rows: [row | {"SO2": "/"} for row in rows])

    assert re.search(r"ok +CNEMC city hours: .*, without SO", airq("doctor").output)


def test_unreachable_host_is_tried_once_and_other_hosts_are_still_checked(airq, weather, monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__CNEMC_URL", UNREACHABLE_URL)

    outcome = airq("doctor")

    assert (outcome.status, find_check_names(outcome, "failed"), len(find_check_names(outcome, "skipped"))) == (
        1,
        ["CNEMC city hours"],
        3,
    )
    assert {"Archive", "Weather forecast", "Weather history"} <= set(find_check_names(outcome, "ok"))


def test_weather_response_without_values_fails(airq, weather):
    weather.history_starts = NOW

    assert find_check_names(airq("doctor"), "failed") == ["Weather history"]


def test_rejected_api_key_is_reported_but_redacted(airq, weather, monkeypatch):
    monkeypatch.setenv("AIRQ_WEATHER__API_KEY", "hush")
    weather.inject_fault = lambda query, content: (400, b'{"error": true, "reason": "The key hush is invalid"}')

    outcome = airq("doctor")

    assert "The key *** is invalid" in outcome.output
    assert "hush" not in outcome.output + outcome.messages
