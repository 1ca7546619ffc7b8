"""Fetching CNEMC's cities and stations into the store."""

import gzip
import logging
from datetime import datetime

import numpy as np
import pytest
from sqlalchemy import select

from airq_core.clock import DAY, HOUR, to_unix
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import FeedError
from airq_core.settings.root import load_settings
from airq_core.sources.cnemc.fetching import fetch_cities, fetch_missed_stations, fetch_stations
from airq_core.sources.cnemc.parsing import POLLUTANT_FIELDS
from airq_core.store.gaps import find_hourly_gaps
from airq_core.store.history import load_history
from airq_core.store.schema.observations import batches, other_observations
from tests.support.mock_feeds import NOW, make_response_editor, read_stored_rows, serve_mock_feeds

LATEST_HOUR = datetime(2023, 2, 10, 14)
NOON = datetime(2023, 2, 10, 12)


@pytest.fixture
def feeds(monkeypatch):
    with serve_mock_feeds(monkeypatch) as mock_feeds:
        mock_feeds.station_retention_hours = 25
        yield mock_feeds


def run_city_fetch(database, now=NOW, cities=("北京",), resolution="hourly"):
    fetch_cities(database, load_settings(), cities, resolution, now)


@pytest.mark.parametrize(
    ("resolution", "last", "count"), [("hourly", LATEST_HOUR, 24), ("daily", datetime(2023, 2, 9), 14)]
)
def test_served_values_are_stored_without_duplicates(feeds, any_database, resolution, last, count):
    for _ in range(2):
        run_city_fetch(any_database, resolution=resolution)
    rows = read_stored_rows(any_database, resolution=resolution)
    assert rows.index[-1] == last
    np.testing.assert_array_equal(
        rows[list(POLLUTANTS)], feeds.panels[resolution].get_window(last, count, ["北京"])[:, 0]
    )
    assert read_stored_rows(any_database, resolution=resolution, table=other_observations).empty


def test_the_raw_response_is_saved_even_if_it_is_invalid(feeds, database, home):
    feeds.inject_fault = lambda _: (200, b"<html>moved</html>")
    with pytest.raises(FeedError):
        run_city_fetch(database)
    (path,) = (home / "raw/2023-02-10").iterdir()
    assert gzip.decompress(path.read_bytes()) == b"<html>moved</html>"


def test_values_are_stored_even_if_the_raw_response_cannot_be_saved(feeds, database, home):
    (home / "raw").write_text("a file, not a directory")
    run_city_fetch(database)
    assert len(read_stored_rows(database)) == 24


def test_after_a_30_hour_outage_24_hours_are_stored_and_the_gap_is_logged(feeds, database, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("airq_core"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "airq_core")
    run_city_fetch(database)
    feeds.now += 30 * HOUR
    run_city_fetch(database, feeds.now)
    assert len(read_stored_rows(database)) == 48
    with database.read() as connection:
        assert find_hourly_gaps(connection, "北京", LATEST_HOUR, LATEST_HOUR + 30 * HOUR) == [
            (LATEST_HOUR + HOUR, LATEST_HOUR + 6 * HOUR)
        ]
    assert "2023-02-10 15:00 to 2023-02-10 20:00 (6 hours)" in caplog.text


def test_a_stale_feed_raises_and_its_values_keep_their_timestamps(feeds, database):
    with pytest.raises(FeedError, match="stale, or this server's clock is ahead"):
        run_city_fetch(database, NOW + DAY)
    assert read_stored_rows(database).index[-1] == LATEST_HOUR


def test_future_values_are_dropped_and_reported_as_a_clock_error(feeds, database):
    with pytest.raises(FeedError, match="clock"):
        run_city_fetch(database, NOW - 8 * HOUR)
    assert read_stored_rows(database).index[-1] == LATEST_HOUR - 8 * HOUR


def rename_pm25_field(rows):
    return [{key.replace("PM2_5", "PM25"): value for key, value in row.items()} for row in rows]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((403, b"no"), "status 403"),
        ((200, b"\n<!DOCTYPE html>"), "web page"),
        ((200, b"[]"), "empty list"),
        ((200, b'[{"TimePoint": "2023'), "not whole JSON"),
        ((200, b'{"data": []}'), "not a list"),
        (rename_pm25_field, "without the field PM2_5"),
    ],
)
def test_each_invalid_response_gives_a_specific_error_and_no_rows(feeds, database, fault, message):
    feeds.inject_fault = make_response_editor(feeds, fault) if callable(fault) else lambda _: fault
    with pytest.raises(FeedError, match=message):
        run_city_fetch(database)
    assert read_stored_rows(database).empty


def test_one_failing_city_does_not_stop_the_others(feeds, database):
    feeds.inject_fault = lambda request: (500, b"") if request.parameters["citycode"] == "110000" else None
    with pytest.raises(FeedError, match=r"^北京 \(hourly\).*500"):
        run_city_fetch(database, cities=["北京", "天津"])
    assert len(read_stored_rows(database, "天津")) == 24


def test_an_unreachable_feed_gives_one_message_that_names_every_city(database, monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__PAUSE_SECONDS", "0")
    with pytest.raises(FeedError, match=r"^北京, 天津, 保定 \(hourly\): CNEMC .* could not be reached"):
        run_city_fetch(database, cities=["北京", "天津", "保定"])


def test_unknown_and_outdated_city_codes_are_fetched_from_the_service(database, monkeypatch):
    with serve_mock_feeds(monkeypatch, city_names=["北京", "新城"]) as feeds:
        feeds.city_codes["北京"] = 110100
        run_city_fetch(database, cities=["北京", "新城"])
    assert len(read_stored_rows(database)) == len(read_stored_rows(database, "新城")) == 24


def test_a_revised_value_is_kept_beside_the_new_one_with_both_arrival_times(feeds, database):
    for arrival, value in ((NOW, "28"), (NOW + HOUR, "20")):
        feeds.inject_fault = make_response_editor(
            feeds, lambda rows, value=value: [row | {"SO2_24h": value} for row in rows]
        )
        run_city_fetch(database, arrival, resolution="daily")
    with database.read() as connection:
        arrivals = {batch.id: batch.available_at for batch in connection.execute(select(batches))}
    new = read_stored_rows(database, resolution="daily").iloc[-1]
    old = read_stored_rows(database, resolution="daily", table=other_observations).iloc[-1]
    assert (new.so2, arrivals[new.batch_id]) == (20, NOW + HOUR)
    assert (old.so2, arrivals[old.batch_id]) == (28, NOW)


@pytest.mark.parametrize(("valid_hours", "mean"), [(19, np.nan), (20, 50)])
def test_a_day_needs_20_valid_hours_and_a_dash_is_not_zero(feeds, database, valid_hours, mean):
    feeds.now = datetime(2023, 2, 11, 0, 30)
    values = (["40", "60", "45", "55"] * 5)[:valid_hours] + ["—"] * 5
    feeds.inject_fault = make_response_editor(
        feeds, lambda rows: [row | {"PM2_5": pm} for row, pm in zip(rows, values, strict=False)]
    )
    run_city_fetch(database, feeds.now)
    with database.read() as connection:
        days = load_history(connection, feeds.now, 2).daily.table("北京")
    np.testing.assert_equal(days["pm25"].iloc[-1], mean)


def run_station_fetch(database, now=NOW):
    fetch_stations(database, load_settings(), now)
    fetch_missed_stations(database, load_settings(), now)


def test_only_missed_station_hours_are_requested_again(feeds, database):
    run_station_fetch(database)
    feeds.now += 3 * HOUR
    feeds.requests.clear()
    run_station_fetch(database, feeds.now)
    requested_hours = [request.parameters.get("date") for request in feeds.requests]
    assert requested_hours == [None, "2023-02-10 16:00:00", "2023-02-10 15:00:00"]
    assert len(read_stored_rows(database, "保定")) == 27


def test_a_response_for_another_hour_is_not_stored_as_the_requested_hour(feeds, database):
    fetch_stations(database, load_settings(), NOW)
    latest_response = feeds.handle_request(feeds.requests[0])
    feeds.inject_fault = lambda _: latest_response
    run_station_fetch(database)
    assert read_stored_rows(database).index.tolist() == [LATEST_HOUR]
    feeds.inject_fault = lambda _: None
    run_station_fetch(database)
    assert len(read_stored_rows(database)) == 24


def test_an_unpublished_hour_does_not_block_older_hours(feeds, database):
    feeds.inject_fault = lambda request: (
        (200, b"[]") if request.parameters.get("date") == "2023-02-10 13:00:00" else None
    )
    run_station_fetch(database)
    assert len(read_stored_rows(database)) == 23


def test_a_published_city_value_outranks_the_station_mean(feeds, database):
    run_city_fetch(database)
    feeds.inject_fault = make_response_editor(feeds, lambda rows: [row | {"PM2_5": "47"} for row in rows])
    fetch_stations(database, load_settings(), NOW)
    assert read_stored_rows(database)["pm25"].iloc[-1] != 47
    assert read_stored_rows(database, "天津")["pm25"].iloc[-1] == 47


def add_second_stations(rows):
    """Add a second station to each city, whose PM2.5 is higher by 20."""
    return rows + [row | {"StationCode": "9999A", "PM2_5": str(float(row["PM2_5"]) + 20)} for row in rows]


def run_next_hour(database, feeds, edit):
    """Run the next hour's fetch with its rows changed by `edit`, and return the earlier hours requested, as HH."""
    feeds.now += HOUR
    feeds.inject_fault = make_response_editor(feeds, edit)
    feeds.requests.clear()
    run_station_fetch(database, feeds.now)
    return [request.parameters["date"][11:13] for request in feeds.requests if request.parameters]


def get_served_pm25(feeds, hour, city="保定"):
    return feeds.panels["hourly"].get_window(hour, 1, [city])[0, 0, 0]


PARTIAL_RESPONSE_EDITS = {
    "one city": lambda rows: [row for row in add_second_stations(rows) if row["Area"] == "北京"],
    "half of each city's stations": lambda rows: rows,
    "no PM": lambda rows: [row | {"PM2_5": "NA", "PM10": "NA"} for row in add_second_stations(rows)],
    "all but one value": lambda rows: [
        row | {"PM2_5": "NA"} if (row["Area"], row["StationCode"]) == ("保定", "9999A") else row
        for row in add_second_stations(rows)
    ],
}


@pytest.mark.parametrize("is_first_fetch", [False, True])
@pytest.mark.parametrize("partial_case", PARTIAL_RESPONSE_EDITS)
def test_a_partial_station_response_is_requested_again(feeds, any_database, partial_case, is_first_fetch):
    if not is_first_fetch:
        run_next_hour(any_database, feeds, add_second_stations)
    feeds.now += HOUR
    hour = feeds.now.replace(minute=0)
    feeds.inject_fault = make_response_editor(feeds, PARTIAL_RESPONSE_EDITS[partial_case])
    fetch_stations(any_database, load_settings(), feeds.now)

    assert f"{hour:%H}" in run_next_hour(any_database, feeds, add_second_stations)
    assert read_stored_rows(any_database, "保定").loc[hour, "pm25"] == pytest.approx(
        get_served_pm25(feeds, hour) + 10, abs=0.01
    )
    assert run_next_hour(any_database, feeds, add_second_stations) == []


def test_a_slightly_incomplete_hour_is_retried_only_once(feeds, database):
    run_next_hour(database, feeds, add_second_stations)

    assert [run_next_hour(database, feeds, PARTIAL_RESPONSE_EDITS["all but one value"]) for _ in range(3)] == [
        [],
        ["16"],
        ["17"],
    ]


def test_neither_a_partial_response_nor_a_lagging_station_replaces_a_complete_mean(feeds, database):
    run_next_hour(database, feeds, add_second_stations)
    complete_means = read_stored_rows(database, "保定")
    feeds.inject_fault = make_response_editor(feeds, lambda rows: rows)
    fetch_stations(database, load_settings(), feeds.now)
    lagging = {"Area": "保定", "TimePoint": "2023-02-10T15:00:00", "PM2_5": "500"}
    run_next_hour(database, feeds, lambda rows: [*add_second_stations(rows), rows[0] | lagging])

    assert read_stored_rows(database, "保定").iloc[:-1].equals(complete_means)


def make_noon_editor(feeds, **values):
    """Return a fault that replaces fields of the row for NOON with `values`."""
    time_point = f"/Date({to_unix(NOON) * 1000})/"
    return make_response_editor(
        feeds, lambda rows: [row | values if row["TimePoint"] == time_point else row for row in rows]
    )


@pytest.mark.parametrize("fields", [["PM2_5"], POLLUTANT_FIELDS["hourly"]])
def test_a_withdrawn_value_is_missing_until_it_is_published_again(feeds, any_database, fields):
    def read_noon_particles():
        return read_stored_rows(any_database)[["pm25", "pm10"]].astype(float).reindex([NOON]).iloc[0].tolist()

    publish_value = make_noon_editor(feeds, PM2_5="98", PM10="30")
    feeds.inject_fault = publish_value
    run_city_fetch(any_database)
    feeds.inject_fault = make_noon_editor(feeds, **{"PM10": "30"} | dict.fromkeys(fields, "NA"))
    for _ in range(2):
        run_city_fetch(any_database)
    feeds.inject_fault = publish_value
    run_station_fetch(any_database)  # our mean of the stations holds the same value, and must not bring it back

    np.testing.assert_equal(read_noon_particles(), [np.nan, np.nan if "PM10" in fields else 30])
    assert (NOON in read_stored_rows(any_database).index) == ("PM10" not in fields)
    superseded = read_stored_rows(any_database, table=other_observations).loc[[NOON]]
    assert superseded.loc[superseded["source"] == "cnemc", "pm25"].dropna().tolist() == [98]
    run_city_fetch(any_database)
    assert read_noon_particles() == [98, 30]


def test_blank_hours_do_not_make_a_stale_feed_look_fresh(feeds, database):
    blank = dict.fromkeys(POLLUTANT_FIELDS["hourly"], "NA")
    last_valid_time = f"/Date({to_unix(LATEST_HOUR - 5 * HOUR) * 1000})/"
    feeds.inject_fault = make_response_editor(
        feeds, lambda rows: [row | blank if row["TimePoint"] > last_valid_time else row for row in rows]
    )
    with pytest.raises(FeedError, match="stale"):
        run_city_fetch(database)
    assert len(read_stored_rows(database)) == 19
