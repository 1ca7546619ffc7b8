"""Fixtures for an installation that last ran yesterday, during heavy pollution, with small fake models."""

import pytest

from airq_core.clock import DAY
from airq_core.operations import backup
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from tests.operations.database_contents import read_comparable_rows
from tests.operations.old_formats import DUMPED_REVISIONS, restore_dump
from tests.operations.processes import CommandProcess, start_forkserver
from tests.support.fake_models import store_observations
from tests.support.mock_feeds import NOW, serve_mock_feeds
from tests.support.postgres import copy_to_postgres_unmigrated
from tests.support.synthetic_air import make_hourly_observations


@pytest.fixture
def feeds(home, monkeypatch):
    """Mock feeds for two watched cities, with PM2.5 and PM10 high enough to raise alerts."""
    start_forkserver()
    monkeypatch.setenv("AIRQ_CITIES", "北京,天津")
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "4")
    monkeypatch.setenv("AIRQ_FEEDS__RETRIES", "0")
    with serve_mock_feeds(monkeypatch) as server:
        server.panels["hourly"].values[-24 * 6 - 10 :, :, :2] += 250
        yield server


@pytest.fixture(scope="session")
def session_cache():
    """Results that need function-scoped fixtures, but are computed only once."""
    return {}


@pytest.fixture
def backup_path(feeds, session_cache, tmp_path_factory, monkeypatch):
    """A backup of the installation, made after yesterday's training and forecasts."""
    if "backup" not in session_cache:
        directory = tmp_path_factory.mktemp("yesterday")
        feeds.now = NOW - DAY
        with monkeypatch.context() as patch:
            patch.setenv("AIRQ_DATABASE_URL", f"sqlite:///{directory}/airq.db")
            with Database(load_settings().database) as database:
                store_observations(database, make_hourly_observations(36))
                for flow in ("train", "hourly", "daily"):
                    outcome = CommandProcess("run", flow, now=feeds.now).wait_for_outcome()
                    assert outcome.status == 0, outcome.messages
                backup.create_backup(database, directory / "backup.db")
        feeds.now = NOW
        session_cache["backup"] = directory / "backup.db"
    return session_cache["backup"]


@pytest.fixture
def installation(backup_path, any_database, tmp_path):
    """The installation's database, in SQLite and in PostgreSQL."""
    with backup.open_backup(backup_path, tmp_path) as source:
        backup.restore_backup(any_database, source)
    return any_database


@pytest.fixture
def get_expected_rows(backup_path, session_cache, tmp_path, monkeypatch):
    """A function that runs a command once, without faults, on a copy of the installation, and returns its rows.

    The result is cached under `cache_key`.
    """

    def run_on_copy(*arguments, cache_key):
        if cache_key not in session_cache:
            copy_path = tmp_path / "copy.db"
            copy_path.write_bytes(backup_path.read_bytes())
            with monkeypatch.context() as patch, Database(f"sqlite:///{copy_path}") as database:
                patch.setenv("AIRQ_DATABASE_URL", f"sqlite:///{copy_path}")
                rows_before = read_comparable_rows(database)
                outcome = CommandProcess(*arguments, now=NOW).wait_for_outcome()
                assert outcome.status == 0, outcome.messages
                session_cache[cache_key] = read_comparable_rows(database)
                assert session_cache[cache_key] != rows_before
        return session_cache[cache_key]

    return run_on_copy


@pytest.fixture(params=DUMPED_REVISIONS)
def old_path(request, tmp_path):
    """A SQLite file restored from the dump of each format, not yet migrated."""
    return restore_dump(request.param, tmp_path / "old.db")


@pytest.fixture(params=["sqlite", "postgresql"])
def old_url(request, old_path, monkeypatch):
    """The URL of the unmigrated dump in each kind of database. The settings point to it too."""
    url = f"sqlite:///{old_path}"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        copy_to_postgres_unmigrated(old_path, url)
    monkeypatch.setenv("AIRQ_DATABASE_URL", url)
    return url
