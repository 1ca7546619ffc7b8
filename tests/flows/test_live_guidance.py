"""Tests of how `airq run` uses the weather and CAMS forecasts that it fetches."""

from datetime import datetime

import pytest

from airq_core.clock import DAY
from airq_core.store.dispersion import load_dispersion
from airq_core.store.issues import find_issues
from tests.support.mock_feeds import NOW
from tests.support.mock_open_meteo import serve_mock_open_meteo


@pytest.fixture
def weather(feeds, monkeypatch):
    feeds.now = NOW.replace(minute=5)
    with serve_mock_open_meteo(feeds.now) as mock_server:
        mock_server.history_starts = datetime(2023, 1, 1)
        monkeypatch.setenv("AIRQ_WEATHER__ENABLED", "true")
        monkeypatch.setenv("AIRQ_WEATHER__CAMS", "true")
        for name, value in mock_server.environment_variables.items():
            monkeypatch.setenv(name, value)
        yield mock_server


def test_run_before_hour_is_published_uses_newly_fetched_guidance(airq, weather, database):
    assert airq("run", "daily").status == 0

    with database.read() as connection:
        (published,) = find_issues(connection, "北京", "daily", "published")
        explained_days = load_dispersion(connection, [published])["北京"]
    assert published.origin == datetime(2023, 2, 10, 13)
    assert published.details["sources"] == ["cams"]
    assert datetime(2023, 2, 11) in explained_days


def test_stalled_weather_model_fails_run_and_appears_in_status(airq, feeds, weather):
    weather.stalled_at = weather.now - 2 * DAY

    outcome = airq("run", "hourly")

    assert outcome.status == 1
    assert "no new run of gfs_seamless since 2023-02-08 13:30" in outcome.messages
    assert "no new run of gfs_seamless" in airq("status").output
