"""The backfill of past weather forecasts: its order, its limits and its retries."""

from datetime import datetime

import numpy as np
import pytest

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.places import infer_place
from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.models.ghmm_forest import GhmmForest
from airq_core.sources.open_meteo import quota
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.fetching import fetch_weather
from tests.sources.open_meteo.helpers import NOW, load_stored_guidance, make_settings, store_one_observation
from tests.support.mock_open_meteo import make_error_response
from tests.support.synthetic_weather import make_wind_driven_tables

pytestmark = pytest.mark.usefixtures("past_forecasts_only")


def summarise_query(query, cities=("北京", "天津", "广州")):
    """Return the cities, the lead days and the first date that `query` requests."""
    names = {str(infer_place(city).latitude): city for city in cities}
    lead_days = "".join(dict.fromkeys(name[-1] for name in query["hourly"].split(",")))
    return " ".join(names[latitude] for latitude in query["latitude"].split(",")), lead_days, query["start_date"][5:]


def test_a_backfilled_hour_is_not_visible_before_its_run_was_available(database, service):
    assert backfill_weather(database, make_settings(20), ["济南"], NOW) == []

    leads = np.arange(1, 145)
    weather = Guidance.from_table(load_stored_guidance(database)).weather
    values = weather.get_values([floor_day(NOW) - 10 * DAY], ["济南"], leads, "hourly")
    lead_days = values[0, 0, :, WEATHER_VARIABLES.index("temperature")] - 10  # the mock adds a degree per lead day
    hours_since_run = 24 * lead_days - leads
    assert (hours_since_run.min(), hours_since_run.max()) == (8, 31)


def test_watched_places_their_neighbours_short_leads_and_recent_days_come_first(database, service):
    store_one_observation(database, ["广州", "天津", "北京"])

    assert backfill_weather(database, make_settings(50), ["北京"], NOW) == []

    assert [summarise_query(query) for query in service.queries] == [
        ("北京", "123", "07-30"),
        ("天津", "123", "07-30"),
        ("北京 天津", "4567", "07-30"),
        ("广州", "1234567", "07-30"),
        ("北京", "1234567", "07-21"),
        ("天津 广州", "1234567", "07-21"),
    ]


def test_backfill_stops_at_a_rate_limit_and_resumes_without_repeating_requests(database, service):
    service.inject_fault = lambda *_: make_error_response(429, "Hourly limit") if len(service.queries) == 2 else None

    (problem,) = backfill_weather(database, make_settings(50), ["北京"], NOW)
    for _ in range(2):
        assert backfill_weather(database, make_settings(50), ["北京"], NOW) == []

    assert "Hourly limit" in problem
    assert [summarise_query(query)[1] for query in service.queries] == ["123", "4567", "4567", "1234567"]
    assert len(load_stored_guidance(database)) == 50 * 24 * 7


def test_an_exhausted_quota_is_not_reported_and_leaves_calls_for_live_forecasts(database, service, monkeypatch):
    monkeypatch.setattr(quota, "MAX_CALLS_PER_DAY", 25)  # the first two requests cost 9.9 and 13.2

    assert backfill_weather(database, make_settings(), ["北京"], NOW) == []
    assert len(service.queries) == 1
    for hours in (0, 12):
        assert fetch_weather(database, make_settings(), ["北京"], NOW + hours * HOUR) == []
    backfill_weather(database, make_settings(), ["北京"], NOW + DAY)

    assert summarise_query(service.queries[-1])[1] == "4567"


def test_days_covered_by_live_forecasts_are_not_requested(database, service):
    store_one_observation(database, ["北京"])
    backfill_weather(database, make_settings(20), ["北京"], NOW)
    for days in range(16):
        service.now = NOW + days * DAY + 4 * HOUR
        fetch_weather(database, make_settings(), [], service.now)
        backfill_weather(database, make_settings(20), ["北京"], NOW + days * DAY)

    # Only the long leads of the first week, which no live forecast had, and each of them once.
    backfill_queries = [query for query in service.queries[2:] if "end_date" in query]
    assert [(query["start_date"], query["end_date"]) for query in backfill_queries] == [
        ("2026-09-09", "2026-09-12"),
        ("2026-09-09", "2026-09-16"),
    ]


def test_unavailable_days_are_reported_once_and_retried_with_backoff(database, service):
    service.history_starts = datetime(2026, 8, 23)
    retry_nights = []

    (problem,) = backfill_weather(database, make_settings(20), ["北京"], NOW)
    for night in range(1, 5):
        service.queries.clear()
        assert backfill_weather(database, make_settings(20 + night), ["北京"], NOW + night * DAY) == []
        if service.queries:
            retry_nights.append(night)

    assert "on 3 days from 2026-08-20 to 2026-08-22" in problem
    assert retry_nights == [1, 3]


def test_backfill_continues_after_a_rejected_request_and_stops_after_three(database, service):
    store_one_observation(database, ["广州", "天津", "北京"])
    service.inject_fault = lambda *_: make_error_response(400, "No data") if len(service.queries) != 2 else None

    problems = backfill_weather(database, make_settings(), ["北京"], NOW)

    assert len(problems) == 3
    assert problems[0].startswith("No weather history for 北京")
    assert set(load_stored_guidance(database, ["北京", "天津"])["city"]) == {"天津"}


def test_days_before_history_starts_are_not_requested(database, service):
    assert backfill_weather(database, make_settings(), ["济南"], datetime(2023, 12, 27)) == []
    assert service.queries == []


def test_backfill_and_fetch_give_enough_weather_to_fit_and_forecast(database, service):
    backfill_weather(database, make_settings(95), ["北京"], NOW)
    fetch_weather(database, make_settings(), ["北京"], NOW)
    observations = make_wind_driven_tables(days=95, start=floor_day(NOW) - 95 * DAY)[0]
    history = History.from_tables(observations, end=NOW, weather=load_stored_guidance(database))

    forecast = GhmmForest().fit(history, ["北京"]).forecast(history, ["北京"], [history.end], "daily")

    assert forecast["lead"].tolist()[:6] == [0, 1, 2, 3, 4, 5]
