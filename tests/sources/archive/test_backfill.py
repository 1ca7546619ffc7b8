"""The backfill of observations from the archive."""

import logging
from datetime import datetime

import numpy as np
import pytest

from airq_app.demo.mock_feed_server import FeedRequest
from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import FeedError
from airq_core.settings.root import load_settings
from airq_core.sources.archive.backfill import backfill_observations, log_remaining_gaps
from airq_core.sources.archive.client import format_archive_file_name
from airq_core.store.fetches import record_fetch
from tests.operations.old_formats import run_migration
from tests.support.mock_feeds import NOW, read_stored_rows, serve_mock_feeds


@pytest.fixture
def feeds(monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "10")
    with serve_mock_feeds(monkeypatch) as mock_feeds:
        yield mock_feeds


def run_backfill(database, feeds, now=NOW):
    """Run the backfill, and return the requested days as MMDD."""
    feeds.requests.clear()
    backfill_observations(database, load_settings(), now)
    return [request.path[-8:-4] for request in feeds.requests]


def make_fault_for_day(day, response):
    return lambda request: response if day in request.path else None


def test_days_are_fetched_newest_first_and_only_once(feeds, any_database):
    assert run_backfill(any_database, feeds) == [f"020{day}" for day in range(9, 0, -1)] + ["0131"]
    assert run_backfill(any_database, feeds) == []
    expected = feeds.panels["hourly"].get_window(datetime(2023, 2, 9, 23), 240, ["保定"])[:, 0]
    np.testing.assert_array_equal(read_stored_rows(any_database, "保定")[list(POLLUTANTS)], expected)


def test_a_long_backfill_is_spread_over_several_runs(feeds, database, monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS_PER_RUN", "4")

    runs = [run_backfill(database, feeds) for _ in range(3)]

    assert runs == [["0209", "0208", "0207", "0206"], ["0205", "0204", "0203", "0202"], ["0201", "0131"]]


def test_an_interrupted_backfill_resumes(feeds, database):
    feeds.inject_fault = lambda request: (403, b"") if request.path[-8:-4] < "0206" else None
    with pytest.raises(FeedError, match="403"):
        run_backfill(database, feeds)
    assert len(feeds.requests) == 4 + 3
    feeds.inject_fault = lambda _: None
    assert run_backfill(database, feeds) == ["0205", "0204", "0203", "0202", "0201", "0131"]


def test_an_absent_day_is_logged_as_a_gap(feeds, database, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("airq_core"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "airq_core")
    feeds.inject_fault = make_fault_for_day("0204", (404, b""))
    run_backfill(database, feeds)
    log_remaining_gaps(database, load_settings(), ["北京"], NOW)
    assert "北京 still lacks 2023-02-04 00:00 to 2023-02-04 23:00 (24 hours)." in caplog.text


def test_an_absent_day_is_requested_at_most_12_times(feeds, database, monkeypatch):
    feeds.inject_fault = make_fault_for_day("0209", (404, b""))
    days = [datetime(2023, 2, 9), datetime(2023, 2, 8)]
    monkeypatch.setattr("airq_core.sources.archive.backfill._list_backfill_days", lambda *_: days)

    was_requested = [
        "0209" in run_backfill(database, feeds, NOW + elapsed_days * DAY)
        for elapsed_days in [*range(9), *range(20, 300, 20)]
    ]

    assert all(was_requested[:7])
    assert sum(was_requested) == 12


def test_an_incomplete_recent_file_is_requested_again(feeds, database):
    feeds.inject_fault = lambda request: (200, b"\n".join(feeds.handle_request(request)[1].splitlines()[: 1 + 12 * 6]))
    run_backfill(database, feeds)
    feeds.inject_fault = lambda _: None
    run_backfill(database, feeds)
    assert len(read_stored_rows(database).loc["2023-02-09"]) == 24


def test_a_wrong_url_raises_and_does_not_defer_any_day(feeds, database):
    feeds.inject_fault = lambda _: (404, b"")
    with pytest.raises(FeedError, match=r"feeds\.archive_url"):
        run_backfill(database, feeds)
    feeds.inject_fault = lambda _: None
    assert len(run_backfill(database, feeds)) == 10


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (b"<html></html>", "web page"),
        (b"nonsense", "cannot be read"),
        ("date,hour,type,北京\n20230101,1,PM2.5,30".encode(), "another day"),
    ],
)
def test_an_invalid_file_gives_no_rows_and_does_not_stop_other_days(feeds, database, body, message):
    feeds.inject_fault = make_fault_for_day("0204", (200, body))
    with pytest.raises(FeedError, match=message):
        run_backfill(database, feeds)
    assert len(read_stored_rows(database)) == 9 * 24


@pytest.fixture
def imported_database(feeds, any_database, airq, tmp_path):
    """Return a database with the ten days imported from the archive's files."""
    for lag in range(10):
        file_name = format_archive_file_name(datetime(2023, 2, 9) - lag * DAY)
        _, body = feeds.handle_request(FeedRequest("GET", f"/{file_name}", {}))
        (tmp_path / file_name).write_bytes(body)
    assert airq("import", *tmp_path.glob("*.csv")).status == 0
    return any_database


def test_fetched_values_survive_the_undo_of_an_identical_import(feeds, imported_database, airq):
    run_backfill(imported_database, feeds)
    before = read_stored_rows(imported_database)[list(POLLUTANTS)]

    assert airq("imports", "undo", 1).status == 0

    assert len(before) == 240
    assert read_stored_rows(imported_database)[list(POLLUTANTS)].equals(before)
    assert run_backfill(imported_database, feeds) == []


def test_migration_makes_days_that_only_an_import_holds_due_again(feeds, imported_database, airq):
    with imported_database.write() as connection:  # as format 0001 recorded them
        for lag in range(10):
            record_fetch(connection, "archive", datetime(2023, 2, 9) - lag * DAY, None, NOW)
        run_migration(connection, "0005")

    airq("imports", "undo", 1)

    assert len(run_backfill(imported_database, feeds)) == 10
    assert len(read_stored_rows(imported_database)) == 240


def test_migration_keeps_the_fetch_record_of_days_that_the_archive_also_gave(feeds, imported_database):
    run_backfill(imported_database, feeds)

    with imported_database.write() as connection:
        run_migration(connection, "0005")

    assert run_backfill(imported_database, feeds) == []
