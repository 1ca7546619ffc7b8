"""Each fault in the environment gives a clear error or a labelled fallback, and the next run recovers by itself."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import text, update

from airq_core.clock import HOUR, floor_hour
from airq_core.operations.health import check_health
from airq_core.settings.root import load_settings
from airq_core.store import runs
from airq_core.store.issues import find_issues
from airq_core.store.schema.fits import fits
from tests.operations.database_contents import find_differing_tables, read_comparable_rows
from tests.operations.processes import CommandProcess, break_prophet
from tests.support.fake_models import store_observations
from tests.support.mock_feeds import NOW, read_stored_rows, serve_mock_feeds
from tests.support.postgres import execute_admin_statement
from tests.support.synthetic_air import make_hourly_observations

on_sqlite = pytest.mark.parametrize("any_database", ["sqlite"], indirect=True)
on_postgresql = pytest.mark.parametrize("any_database", ["postgresql"], indirect=True)


def run_flow(flow, now=NOW, **process_options):
    return CommandProcess("run", flow, now=now, **process_options).wait_for_outcome()


def get_newest_issue(database, resolution="hourly"):
    with database.read() as connection:
        return find_issues(connection, "北京", resolution, limit=1)[0]


def assert_clear_failure(outcome, expected_text):
    """Assert that the command exited with status 1 and printed `expected_text` without a traceback."""
    assert outcome.status == 1
    assert expected_text in outcome.messages
    assert "Traceback" not in outcome.messages


@on_sqlite
def test_full_disk_fails_the_run_clearly_and_the_next_run_recovers(installation, get_expected_rows):
    for max_file_bytes in (0, 40_000, 80_000, 160_000):
        installation.close()  # which empties the write-ahead log, the file that grows
        assert_clear_failure(run_flow("hourly", max_file_bytes=max_file_bytes), "that the disk has room")
    assert run_flow("hourly").status == 0
    assert (
        find_differing_tables(
            read_comparable_rows(installation), get_expected_rows("run", "hourly", cache_key="hourly")
        )
        == []
    )


def test_backup_to_a_full_disk_leaves_no_file(installation, tmp_path):
    outcome = CommandProcess("backup", tmp_path / "full" / "a.db", now=NOW, max_file_bytes=300_000).wait_for_outcome()

    assert_clear_failure(outcome, "the disk has room")
    assert list((tmp_path / "full").iterdir()) == []


@on_postgresql
def test_database_restart_fails_the_run_clearly_and_the_next_run_recovers(installation, get_expected_rows, feeds):
    """A restart is simulated by terminating every connection and refusing new ones for a while."""
    name = installation.url.database
    expected = get_expected_rows("run", "hourly", cache_key="hourly")

    def disconnect_clients(request):
        execute_admin_statement(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        execute_admin_statement(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")

    feeds.inject_fault = disconnect_clients
    assert_clear_failure(run_flow("hourly"), "Check that its server is up")
    assert_clear_failure(CommandProcess("status", now=NOW).wait_for_outcome(), "Check that its server is up")
    execute_admin_statement(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    feeds.inject_fault = lambda _: None

    assert run_flow("hourly").status == 0
    # This reads through a pool of connections from before the restart.
    assert find_differing_tables(read_comparable_rows(installation), expected) == []


@on_postgresql
def test_postgresql_sessions_have_a_lock_timeout_and_keepalives(any_database):
    with any_database.read() as connection:
        assert connection.scalar(text("SHOW lock_timeout")) == "30min"
        assert connection.scalar(text("SHOW tcp_keepalives_idle")) == "60"


@on_sqlite
def test_feed_timeout_gives_a_labelled_fallback_until_the_next_run(installation, feeds, monkeypatch):
    released = threading.Event()

    def block_response(request):
        released.wait(300)

    feeds.inject_fault = block_response
    with monkeypatch.context() as patch:
        patch.setenv("AIRQ_FEEDS__TIMEOUT_SECONDS", "0.2")
        outcome = run_flow("hourly")
    released.set()
    assert_clear_failure(outcome, "did not finish its reply within 0.2 s")
    assert get_newest_issue(installation).origin == floor_hour(NOW)
    assert get_newest_issue(installation).fallback

    assert run_flow("hourly").status == 0
    assert get_newest_issue(installation).fallback is None


def test_damaged_fits_give_a_labelled_fallback_until_retraining(installation):
    with installation.write() as connection:
        connection.execute(update(fits).values(data=b"PK damaged", holdout=b""))
    assert run_flow("hourly").status == 0
    assert get_newest_issue(installation).fallback
    assert any("is a fallback" in problem for problem in check_health(installation, load_settings(), NOW).problems)

    assert [run_flow(flow).status for flow in ("train", "hourly")] == [0, 0]
    assert get_newest_issue(installation).fallback is None


@on_sqlite
def test_broken_library_is_named_and_the_forecast_is_labelled(installation):
    store_observations(installation, make_hourly_observations(100, start="2022-09-23 01:00"))
    assert_clear_failure(run_flow("train", prepare=break_prophet), "cmdstanpy")
    assert run_flow("daily", prepare=break_prophet).status == 0
    assert "prophet-lstm" in get_newest_issue(installation, "daily").fallback
    assert any("cmdstanpy" in problem for problem in check_health(installation, load_settings(), NOW).problems)


@on_sqlite
def test_truncated_database_file_advises_a_restore_that_works(installation, backup_path, home):
    expected = read_comparable_rows(installation)
    installation.close()
    path = home / "airq.db"
    path.write_bytes(path.read_bytes()[:20_000])
    assert_clear_failure(run_flow("hourly"), "airq restore")

    path.rename(home / "damaged.db")
    assert CommandProcess("restore", backup_path, now=NOW).wait_for_outcome().status == 0
    assert find_differing_tables(read_comparable_rows(installation), expected) == []


@pytest.mark.parametrize("zone", ["UTC0", "PST8"])
def test_run_uses_beijing_time_in_any_system_time_zone(feeds, any_database, monkeypatch, zone):
    beijing_now = datetime.fromtimestamp(time.time(), UTC).replace(tzinfo=None) + timedelta(hours=8)
    published_hour = floor_hour(beijing_now - timedelta(minutes=20))
    monkeypatch.setenv("TZ", zone)
    with serve_mock_feeds(monkeypatch, beijing_now):
        assert run_flow("hourly", now=None).status == 0
    assert read_stored_rows(any_database).index[-1] == published_hour
    assert published_hour <= get_newest_issue(any_database).origin <= floor_hour(beijing_now) + HOUR
    assert abs(get_newest_issue(any_database).issued_at - beijing_now) < HOUR / 4


def test_failed_training_is_reported_after_many_replays(any_database):
    with any_database.write() as connection:
        run_id = runs.start_run(connection, "train", [], None, NOW)
        runs.finish_run(connection, run_id, "failed", ["No room."], NOW)
        for _ in range(250):
            runs.start_run(connection, "train", [], NOW, NOW)
    assert "The last train run failed. No room." in check_health(any_database, load_settings(), NOW).problems
