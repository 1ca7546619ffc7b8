"""Tests of `airq status` and `airq forecast`."""

import json
import subprocess
import sys

import pytest

from airq_core.alerts.tracking import review_alerts
from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import Forecast
from airq_core.settings.root import Settings
from airq_core.store.forecasts import save_forecast
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast


@pytest.fixture
def current_database(database, monkeypatch):
    """A database with an hourly and a daily forecast for the watched city, both one hour old."""
    hourly = Forecast.create_empty("hourly", [ORIGIN], ["淄博"])
    hourly.value[...] = 30
    store_forecast(database, hourly)
    store_forecast(database, make_daily_forecast(40, 160))
    monkeypatch.setenv("AIRQ_CITIES", "淄博")
    monkeypatch.setattr("airq_core.clock.now", lambda: ORIGIN + HOUR)
    return database


def test_healthy_installation_exits_zero_and_lists_gaps(airq, current_database):
    outcome = airq("status")

    assert (outcome.status, "All is well" in outcome.output) == (0, True)
    assert "2023-12-13 07:00 to 2023-12-20 06:00 (168 hours)" in outcome.output


def test_stale_data_fails_status_and_forecasts_are_marked_out_of_date(airq, current_database, monkeypatch):
    monkeypatch.setattr("airq_core.clock.now", lambda: ORIGIN + DAY)

    outcome = airq("status", "--json")

    assert (outcome.status, json.loads(outcome.output)["problems"][0]) == (1, "淄博: the data is 25 h old.")
    assert airq("forecast", "Zibo").output.count("Out of date") == 2


def test_fallback_fails_status_and_is_labelled(airq, current_database):
    with current_database.write() as connection:
        save_forecast(
            connection, "published", make_daily_forecast(50), ORIGIN, fallbacks={"淄博": "Persistence stands in."}
        )

    assert airq("status").status == 1
    assert "**Fallback:** Persistence stands in." in airq("forecast", "淄博").output


def test_unreachable_database_is_reported_as_json(airq, monkeypatch):
    monkeypatch.setenv("AIRQ_DATABASE_URL", "postgresql://127.0.0.1:9/airq")

    outcome = airq("status", "--json")

    assert (outcome.status, json.loads(outcome.output)["ok"]) == (1, False)


def test_forecast_shows_days_hours_and_open_alerts(airq, current_database):
    review_alerts(current_database, Settings(), ["淄博"], ORIGIN, ORIGIN, notify=False)

    text = " ".join(airq("forecast", "淄博市").output.split())

    assert "| 2023-12-21 Thu | 160 | 112–224 | 中度污染 Moderately polluted | PM2.5 |" in text
    assert "| 12-23 08:00 | 30 |" in text
    assert "21 Dec: daily AQI may pass 150." in text


def test_missing_forecast_exits_one_and_missing_city_is_a_usage_error(airq, database):
    assert (airq("forecast", "北京").status, airq("forecast").status) == (1, 2)


@pytest.mark.parametrize("command", ["--help", "status", "forecast"])
def test_quick_commands_import_no_slow_library(current_database, command):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "airq_app", command], capture_output=True, text=True
    )

    imported_modules = {line.split("|")[-1].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported_modules
    assert imported_modules & {"numpy", "pandas", "prefect", "alembic", "requests"} == set()
