"""Replacing stored weather after a change of `weather.model`, or of a place's position."""

from dataclasses import replace

import pytest
from sqlalchemy import update

from airq_core.clock import DAY
from airq_core.domain.places import infer_place
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.fetching import fetch_weather
from airq_core.store.batches import create_batch
from airq_core.store.cities import record_places
from airq_core.store.guidance.records import save_guidance
from airq_core.store.schema.observations import batches
from tests.sources.open_meteo.helpers import NOW, load_stored_guidance, make_settings
from tests.support.mock_open_meteo import WEATHER_VALUES, make_error_response

pytestmark = pytest.mark.usefixtures("past_forecasts_only")


def fetch_all(database, service, time, **weather):
    """Run the live fetch and the backfill at `time`, and return the number of requests."""
    service.now = time
    service.queries.clear()
    for fetch in (fetch_weather, backfill_weather):
        fetch(database, make_settings(15, **weather), ["济南"], time)
    return len(service.queries)


def move_city(database, degrees):
    place = infer_place("济南")
    with database.write() as connection:
        record_places(connection, [replace(place, latitude=place.latitude + degrees)])


@pytest.mark.parametrize(("model", "degrees"), [("ecmwf_ifs", 0), ("gfs_seamless", 1)])
def test_the_weather_is_replaced_once(any_database, service, monkeypatch, model, degrees):
    fetch_all(any_database, service, NOW)
    move_city(any_database, degrees)
    monkeypatch.setitem(WEATHER_VALUES, "surface_pressure", ("hPa", 950))

    request_counts = [fetch_all(any_database, service, NOW + DAY, model=model) for _ in range(2)]

    assert request_counts == [3, 0]
    rows = load_stored_guidance(any_database)
    assert set(rows.loc[rows["valid_at"] > NOW - 12 * DAY, "pressure"]) == {950}


def test_nothing_is_removed_until_it_is_replaced(database, service):
    fetch_all(database, service, NOW)
    row_count = len(load_stored_guidance(database))
    service.inject_fault = lambda *_: make_error_response(400, "Invalid model")

    fetch_all(database, service, NOW + DAY, model="mistyped")

    assert len(load_stored_guidance(database)) == row_count


def test_imported_weather_is_never_removed(database, service):
    fetch_all(database, service, NOW)
    latest_issue = load_stored_guidance(database).query("issued_at == issued_at.max()")
    imported = latest_issue.assign(city="济南", issued_at=NOW - DAY)
    with database.write() as connection:
        save_guidance(connection, imported, create_batch(connection, "weather.csv", "import", NOW))
    fetch_all(database, service, NOW + DAY)

    fetch_all(database, service, NOW + DAY, model="ecmwf_ifs")

    assert (load_stored_guidance(database)["issued_at"] == NOW - DAY).sum() == len(imported)


def test_a_small_move_requests_nothing(database, service):
    fetch_all(database, service, NOW)
    move_city(database, 0.01)

    assert fetch_all(database, service, NOW) == 0


def test_weather_from_an_earlier_release_is_kept_until_the_model_changes(database, service):
    fetch_all(database, service, NOW)
    with database.write() as connection:
        connection.execute(update(batches).values(name="Open-Meteo"))

    assert fetch_all(database, service, NOW + DAY) == 1  # only the live forecast
    assert fetch_all(database, service, NOW + DAY, model="ecmwf_ifs") == 3
