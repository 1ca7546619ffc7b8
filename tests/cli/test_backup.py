"""`airq backup` and `airq restore`, and what retention keeps."""

import os
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest

from airq_core.alerts.tracking import review_alerts
from airq_core.clock import DAY
from airq_core.operations.retention import prune_expired_data
from airq_core.settings.root import Settings, load_settings
from airq_core.store import snapshot
from airq_core.store.batches import save_fetched_table
from airq_core.store.cities import register_cities
from airq_core.store.database import Database
from airq_core.store.observations import save_observations
from airq_core.verification.live_scores import score_issues
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast
from tests.operations.database_contents import read_all_rows
from tests.support.synthetic_air import make_hourly_observations


@pytest.fixture
def populated_database(database):
    """A database with revised observations, a forecast, an alert and scores."""
    with database.write() as connection:
        for seed in (0, 1):
            table = make_hourly_observations(days=4, cities=["淄博"], start="2023-12-19", seed=seed).assign(so2=None)
            save_fetched_table(connection, save_observations, table.astype({"so2": float}), "test", ORIGIN)
    store_forecast(database, make_daily_forecast(160, 210))
    settings = Settings(alerts={"channels": {"duty": {"url": "json://127.0.0.1:9"}}})
    review_alerts(database, settings, ["淄博"], ORIGIN, ORIGIN, notify=True)
    score_issues(database, ORIGIN + 9 * DAY)
    return database


def read_configured_rows():
    """Return all rows of the database that the settings currently name."""
    with Database(load_settings().database) as database:
        return read_all_rows(database)


def test_installation_moves_to_postgresql_and_back_without_loss(
    airq, populated_database, postgres_url, tmp_path, monkeypatch
):
    expected_rows = read_configured_rows()
    for index, url in enumerate([postgres_url, f"sqlite:///{tmp_path}/back.db"]):
        assert airq("backup", tmp_path / f"{index}.db").status == 0
        monkeypatch.setenv("AIRQ_DATABASE_URL", url)

        assert airq("restore", tmp_path / f"{index}.db").status == 0
        assert read_configured_rows() == expected_rows

    with Database(postgres_url) as moved_database:
        store_forecast(
            moved_database, make_daily_forecast(50, origin=ORIGIN + DAY, city="济南")
        )  # new rows get unused ids


def test_backup_does_not_wait_for_a_writer_and_omits_uncommitted_rows(airq, populated_database, tmp_path, monkeypatch):
    expected_rows = read_configured_rows()
    with populated_database.write() as connection:
        register_cities(connection, ["济南"])
        path = airq("backup").output.strip()
    monkeypatch.setenv("AIRQ_HOME", str(tmp_path / "other"))

    assert airq("restore", path).status == 0
    assert read_configured_rows() == expected_rows


def test_restoring_over_data_needs_replace_and_backs_that_data_up(airq, populated_database, tmp_path, home):
    airq("backup", tmp_path / "old.db")
    old_rows = read_configured_rows()
    store_forecast(populated_database, make_daily_forecast(50, origin=ORIGIN + DAY))
    new_rows = read_configured_rows()

    assert airq("restore", tmp_path / "old.db").status == 1
    assert read_configured_rows() == new_rows
    assert airq("restore", tmp_path / "old.db", "--replace").status == 0
    assert read_configured_rows() == old_rows
    (automatic_backup,) = (home / "backups").iterdir()
    replaced_path = automatic_backup.rename(tmp_path / "replaced.db")
    assert airq("restore", replaced_path, "--replace").status == 0
    assert read_configured_rows() == new_rows


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[:-1], lambda data: b"city,pm25"]
)
def test_restoring_a_damaged_backup_changes_nothing(airq, populated_database, tmp_path, damage):
    path = tmp_path / "backup.db"
    expected_rows = read_configured_rows()
    airq("backup", path)
    path.write_bytes(damage(path.read_bytes()))

    outcome = airq("restore", path, "--replace")

    assert outcome.status == 1
    assert read_configured_rows() == expected_rows
    assert "not a whole backup" in outcome.messages
    assert airq("backup", path).status == 1


def test_retention_keeps_observations_published_forecasts_and_alerts(populated_database, home):
    for day in ("2023-01-01", "2023-12-22"):
        (home / "raw" / day).mkdir(parents=True)
    rows_before = read_configured_rows()

    prune_expired_data(populated_database, load_settings(), datetime(2030, 3, 2))

    rows_after = read_configured_rows()
    assert [directory.name for directory in (home / "raw").iterdir()] == ["2023-12-22"]
    for table in ("observations", "other_observations", "issues", "alerts", "alert_events"):
        assert rows_after[table] == rows_before[table] != []


@pytest.mark.parametrize("fault", ["lost rows", "lost pages"])
def test_copy_that_fails_verification_is_discarded_and_replaces_nothing(
    airq, populated_database, tmp_path, home, monkeypatch, fault
):
    old_path = tmp_path / "old.db"
    airq("backup", old_path)
    store_forecast(populated_database, make_daily_forecast(50, origin=ORIGIN + DAY))
    rows_before = read_configured_rows()
    find_corruption = snapshot.find_corruption

    def corrupt_and_check(path):
        if fault == "lost pages":
            os.truncate(path, path.stat().st_size - 8192)
        else:
            with closing(sqlite3.connect(path)) as connection, connection:
                connection.execute("DELETE FROM other_observations")
        return find_corruption(path)

    monkeypatch.setattr(snapshot, "find_corruption", corrupt_and_check)

    assert [airq("backup").status, airq("restore", old_path, "--replace").status] == [1, 1]
    assert list((home / "backups").iterdir()) == []
    assert read_configured_rows() == rows_before


def test_empty_store_is_not_backed_up(airq, database, tmp_path):
    outcome = airq("backup", tmp_path / "a.db")

    assert outcome.status == 1
    assert "AIRQ_HOME" in outcome.messages
    assert not (tmp_path / "a.db").exists()


@pytest.mark.parametrize("cities", [[], ["济南"]])
def test_backup_without_observations_does_not_replace_a_store_with_them(airq, populated_database, tmp_path, cities):
    rows_before = read_configured_rows()
    with Database(f"sqlite:///{tmp_path}/empty.db") as empty, empty.write() as connection:
        register_cities(connection, cities)

    assert airq("restore", tmp_path / "empty.db", "--replace").status == 1
    assert read_configured_rows() == rows_before


def test_backup_into_a_missing_directory_fails(airq, populated_database, tmp_path):
    outcome = airq("backup", f"{tmp_path}/unmounted/backups/")

    assert outcome.status == 1
    assert not (tmp_path / "unmounted").exists()


def test_refused_restore_creates_no_store(airq, tmp_path, home):
    assert airq("restore", tmp_path / "absent.db").status == 1
    assert not (home / "airq.db").exists()
