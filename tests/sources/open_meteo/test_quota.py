"""Keeping within Open-Meteo's limits on calls."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from airq_core.clock import DAY, HOUR
from airq_core.settings.root import Settings, load_settings
from airq_core.sources.open_meteo import quota
from airq_core.sources.open_meteo.fetching import fetch_weather
from airq_core.sources.open_meteo.quota import CallQuota, QuotaExceededError
from airq_core.store.api_calls import sum_call_weights
from airq_core.store.database import Database
from tests.sources.open_meteo.helpers import NOW, make_settings
from tests.support.mock_open_meteo import make_error_response


def test_sequential_runs_stay_within_the_minute_hour_and_day_limits(database, service):
    query = {"hourly": ",".join(["temperature_2m"] * 20), "forecast_days": "14", "latitude": "0," * 69 + "0"}
    service.build_response = lambda *_: (200, b"")

    for hours in (0, 1, 2, 23, 24):
        service.now = NOW + hours * HOUR
        with suppress(QuotaExceededError):
            while True:
                CallQuota(database, service.now).reserve_calls(140)
                service.handle_request("/v1/forecast", query)

    assert service.rejected_count == 0
    assert [service.get_peak_call_count(limit) for limit in ("Minutely", "Hourly", "Daily")] == [560, 4620, 9380]
    assert len(service.call_counts["Daily"]) == 2


def test_concurrent_runs_do_not_exceed_the_shared_limit(any_database, monkeypatch):
    monkeypatch.setattr(quota, "MAX_CALLS_PER_HOUR", 30)

    def reserve_until_exhausted(_):
        count = 0
        with Database(load_settings().database) as database, suppress(QuotaExceededError):
            while True:
                CallQuota(database, NOW).reserve_calls(1)
                count += 1
        return count

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(reserve_until_exhausted, range(4))) == 30


def test_an_exhausted_quota_is_reported_and_a_paid_key_bypasses_it(database, service, monkeypatch):
    monkeypatch.setattr(quota, "MAX_CALLS_PER_DAY", 1)

    (problem,) = fetch_weather(database, make_settings(), ["济南"], NOW)

    assert "used up until 2026-09-10 08:00" in problem
    assert service.queries == []
    assert fetch_weather(database, make_settings(api_key="paid"), ["济南"], NOW) == []


def test_each_attempt_is_charged_as_the_service_charges_it(database, service):
    service.inject_fault = lambda *_: make_error_response(503, "Overloaded") if len(service.queries) < 3 else None

    assert fetch_weather(database, Settings(), ["济南", "北京"], NOW) == []

    with database.read() as connection:
        recorded_calls = sum_call_weights(connection, NOW, NOW + DAY)
    assert recorded_calls == pytest.approx(service.get_peak_call_count("Daily")) == 3 * 2 * 1.4
