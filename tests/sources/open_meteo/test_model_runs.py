"""Stalled, late and newly available model runs."""

import json
from datetime import datetime

import pytest

from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.places import infer_place
from airq_core.errors import FeedError
from airq_core.history.guidance import Guidance
from airq_core.sources.open_meteo import fetching
from airq_core.sources.open_meteo.feed import CHECKS
from airq_core.sources.open_meteo.fetching import fetch_cams, fetch_weather
from tests.sources.open_meteo.helpers import NOW, load_stored_guidance, make_settings, store_one_observation
from tests.support.guidance_oracle import select_source
from tests.support.mock_open_meteo import make_error_response

NO_METADATA = make_error_response(404, "Not Found")


def fetch_at(time, database, service, fetch=fetch_weather, **weather):
    service.now = time
    return fetch(database, make_settings(**weather), ["济南"], time)


def get_issue_times(database):
    return sorted(set(load_stored_guidance(database, ["济南"])["issued_at"]))


@pytest.mark.parametrize("metadata", [None, NO_METADATA], ids=["metadata", "mirror"])
@pytest.mark.parametrize(("fetch", "source", "day_count"), [(fetch_weather, None, 11), (fetch_cams, "cams", 2)])
def test_a_stalled_run_ages_and_is_reported_until_it_ends(database, service, metadata, fetch, source, day_count):
    service.stalled_at = NOW
    service.metadata_response = metadata
    fetch_at(NOW, database, service, fetch)

    assert fetch_at(NOW + 12 * HOUR, database, service, fetch) == []
    (problem,) = fetch_at(NOW + day_count * DAY, database, service, fetch)

    assert f"since 2026-09-09 08:00, so its forecast is {24 * day_count} hours old" in problem
    guidance = Guidance.from_table(load_stored_guidance(database))
    ages = select_source(guidance, source).get_value_ages([floor_hour(service.now)], ["济南"], "daily")
    assert ages.item() == 24 * day_count

    service.stalled_at = datetime.max
    assert fetch_at(service.now + HOUR, database, service, fetch) == []
    assert get_issue_times(database) == [floor_hour(NOW), floor_hour(service.now)]


def test_a_run_that_stalled_before_the_first_fetch_has_its_own_issue_time(database, service):
    service.stalled_at = NOW

    (problem,) = fetch_at(NOW + 3 * DAY, database, service)

    assert "no new run of gfs_seamless since 2026-09-09 07:30" in problem
    assert get_issue_times(database) == [datetime(2026, 9, 9, 7, 30)]  # the run of 18 UTC, 5.5 hours after its start
    with pytest.raises(FeedError, match="73 hours old"):
        CHECKS[0].probe(make_settings(), infer_place("济南"), service.now)


def test_stalled_metadata_does_not_block_new_forecasts(database, service):
    service.metadata_response = 200, json.dumps(service.get_metadata("ncep_gfs013")).encode()

    for days in (0, 3):
        assert fetch_at(NOW + days * DAY, database, service) == []

    assert get_issue_times(database) == [floor_hour(NOW), floor_hour(NOW) + 3 * DAY]


@pytest.mark.parametrize(
    "metadata", [(200, b"<html>"), (200, b"[]"), (200, b'{"update_interval_seconds": 0}'), (503, b"")]
)
def test_invalid_metadata_is_ignored(database, service, metadata):
    service.metadata_response = metadata

    assert fetch_at(NOW, database, service) == []
    assert get_issue_times(database) == [floor_hour(NOW)]


def test_a_stall_costs_one_request_per_run_and_a_new_place_still_gets_weather(database, service, monkeypatch):
    monkeypatch.setattr(fetching, "PLACE_BATCH_SIZE", 1)
    store_one_observation(database, ["济南", "北京", "天津"])
    service.stalled_at = NOW
    fetch_at(NOW, database, service)
    store_one_observation(database, ["广州"])
    service.queries.clear()

    fetch_at(NOW + DAY, database, service)

    assert [float(query["latitude"]) for query in service.queries] == [
        infer_place(city).latitude for city in ("济南", "广州")
    ]


@pytest.mark.parametrize(
    ("metadata", "expected_time"), [(None, (17, 43)), (NO_METADATA, (18, 0))], ids=["metadata", "mirror"]
)
def test_cams_is_fetched_once_its_new_run_is_available(database, service, metadata, expected_time):
    service.metadata_response = metadata

    for hour, minute in ((8, 30), (17, 30), (17, 40), (17, 50), (18, 30), (19, 30)):
        assert fetch_at(NOW.replace(hour=hour, minute=minute), database, service, fetch_cams) == []

    assert len(service.queries) == 2
    pm25_by_issue = load_stored_guidance(database).groupby("issued_at")["pm25"].first().to_dict()
    assert pm25_by_issue == {floor_hour(NOW): 80, datetime(2026, 9, 9, *expected_time): 80.1}
