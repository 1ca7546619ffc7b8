"""The backfill of observed weather and of past CAMS runs."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from sqlalchemy import text

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.history.guidance import Guidance
from airq_core.models.regional.model import Regional
from airq_core.operations.retention import prune_expired_data
from airq_core.settings.root import Settings
from airq_core.settings.weather import WeatherSettings
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.fetching import fetch_cams
from airq_core.store.batches import create_batch
from airq_core.store.guidance.records import save_guidance
from airq_core.training.holdout import HOLDOUT_DAYS
from tests.sources.open_meteo.helpers import NOW, load_stored_guidance, make_settings
from tests.support.mock_open_meteo import make_error_response
from tests.support.unreachable_feeds import UNREACHABLE_URL

NO_PAST_FORECASTS = {"history_starts": "2100-01-01"}


def list_requested_runs(service):
    return [query["run"] for query in service.queries if "run" in query]


def test_observed_weather_is_visible_only_after_its_hour_and_is_fetched_once(any_database, service):
    for _ in range(2):
        assert backfill_weather(any_database, make_settings(20, cams=False, **NO_PAST_FORECASTS), ["济南"], NOW) == []

    rows = load_stored_guidance(any_database)
    assert (len(service.queries), len(rows), set(rows["source"])) == (1, 20 * 24, {"observed"})
    assert set(rows["temperature_850"]) == {-1.5}
    leads = np.arange(-12, 13)
    values = Guidance.from_table(rows).weather.get_values([floor_day(NOW) - 5 * DAY], ["济南"], leads, "hourly")
    assert leads[np.isfinite(values[0, 0, :, 0])].max() == -8
    with any_database.read() as connection:
        assert connection.scalar(text("SELECT count(*) FROM weather")) == 0


@pytest.mark.parametrize(
    ("resolution", "delay", "request_count"), [("hourly", 0, 0), ("hourly", 5, 0), ("daily", 1, 1)]
)
def test_days_with_imported_hours_are_not_requested(database, service, resolution, delay, request_count):
    times = pd.date_range(floor_day(NOW) - 21 * DAY, NOW, freq=resolution[0].replace("d", "D"))
    table = pd.DataFrame({"valid_at": times, "issued_at": times + delay * DAY, "temperature": 3.0})
    with database.write() as connection:
        batch_id = create_batch(connection, "weather.csv", "import", NOW)
        save_guidance(connection, table.assign(city="济南", source="observed", resolution=resolution), batch_id)

    backfill_weather(database, make_settings(20, cams=False, **NO_PAST_FORECASTS), ["济南"], NOW)

    assert len(service.queries) == request_count


def test_retention_keeps_the_forecasts_that_training_reads_and_all_observed_weather(database, service):
    backfill_weather(database, make_settings(2), ["济南"], NOW)

    prune_expired_data(database, Settings(), NOW + (Regional.requirements.fit_days + HOLDOUT_DAYS) * DAY)
    assert set(load_stored_guidance(database)["source"]) == {"observed", "Open-Meteo", "cams"}
    prune_expired_data(database, Settings(), NOW + 4000 * DAY)
    assert set(load_stored_guidance(database)["source"]) == {"observed"}


def test_an_unreachable_host_does_not_stop_the_other_products(database, service):
    (problem,) = backfill_weather(database, make_settings(2, observed_url=UNREACHABLE_URL), ["济南"], NOW)

    assert "could not be reached" in problem
    assert set(load_stored_guidance(database)["source"]) == {"Open-Meteo", "cams"}


def test_a_mirror_also_serves_the_related_api():
    weather = WeatherSettings(history_url="http://mirror:8080/")

    assert weather.observed_url == "http://mirror:8080"
    assert weather.cams_history_url == "https://single-runs-api.open-meteo.com"


def test_cams_runs_that_were_not_fetched_live_are_stored_with_their_delay(database, service):
    service.now = datetime(2026, 9, 7, 17, 50)  # the run of 00 UTC has just arrived
    fetch_cams(database, make_settings(), ["济南"], service.now)

    for _ in range(2):
        assert backfill_weather(database, make_settings(3), ["济南"], NOW) == []

    assert list_requested_runs(service) == [
        "2026-09-08T00:00",
        "2026-09-07T12:00",
        "2026-09-06T12:00",
        "2026-09-06T00:00",
    ]
    rows = load_stored_guidance(database).query("source == 'cams'")
    first_run = rows[rows["issued_at"] == datetime(2026, 9, 6, 18)]
    assert first_run["valid_at"].tolist() == [datetime(2026, 9, 6, 8) + hours * HOUR for hours in range(121)]
    assert set(first_run["co"]) == {0.85}


def test_a_server_without_past_runs_costs_three_requests_and_stores_nothing(database, service):
    def reject_runs(query, _):
        return make_error_response(400, "The requested model run is not available") if "run" in query else None

    service.inject_fault = reject_runs

    assert backfill_weather(database, make_settings(10), ["济南"], NOW) == []

    assert len(list_requested_runs(service)) == 3
    assert "cams" not in set(load_stored_guidance(database)["source"])


def test_the_latest_forecast_is_never_stored_as_a_past_run(database, service, monkeypatch):
    build_response = service.build_response

    def ignore_run(query, place_count):
        return build_response({name: value for name, value in query.items() if name != "run"}, place_count)

    monkeypatch.setattr(service, "build_response", ignore_run)

    backfill_weather(database, make_settings(10), ["济南"], NOW)

    assert "cams" not in set(load_stored_guidance(database)["source"])
