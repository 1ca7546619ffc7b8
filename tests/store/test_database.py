"""Opening, checking and locking the database."""

import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import text

import airq_core
from airq_core.errors import StoreError, UsageError
from airq_core.settings.root import load_settings
from airq_core.store.cities import load_city_ids, register_cities
from airq_core.store.database import Database
from airq_core.store.schema import metadata


def test_migrations_build_the_declared_schema(any_database):
    with any_database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_failed_write_rolls_back(any_database):
    with pytest.raises(ZeroDivisionError), any_database.write() as connection:
        register_cities(connection, ["北京"])
        raise ZeroDivisionError

    with any_database.read() as connection:
        assert load_city_ids(connection) == {}


def test_database_from_a_newer_release_is_refused_and_unchanged(any_database):
    with any_database.write() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(StoreError, match="newer release"):
        Database(load_settings().database)
    with any_database.read() as connection:
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


@pytest.mark.parametrize("backend", ["sqlite", "postgresql"])
def test_concurrent_processes_migrate_once(request, tmp_path, backend):
    url = f"sqlite:///{tmp_path}/new.db" if backend == "sqlite" else request.getfixturevalue("postgres_url")
    code = "import sys; from airq_core.store.database import Database; Database(sys.argv[1])"

    processes = [subprocess.Popen([sys.executable, "-c", code, url]) for _ in range(3)]

    assert [process.wait() for process in processes] == [0, 0, 0]


def test_file_that_is_not_a_database_raises_store_error(tmp_path):
    (tmp_path / "airq.db").write_text("not a database " * 100)

    with pytest.raises(StoreError, match="not a database"):
        Database(f"sqlite:///{tmp_path}/airq.db")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://airq:hunter2@127.0.0.1:9/airq",
        "postgresql://127.0.0.1:9/a?password=hunter2",
        "mysql://a:hunter2@b",
    ],
)
def test_error_messages_omit_the_password(url):
    with pytest.raises((StoreError, UsageError)) as error_info:
        Database(url)

    assert "hunter2" not in str(error_info.value)


STORE_READING_COMMANDS = [
    "backup",
    "status",
    "forecast 北京",
    "export observations",
    "imports",
    "imports undo 1",
    "models",
    "reproduce ghmm",
    "backtest daily --city 北京 --model persistence --start 2023-01-01 --end 2023-01-02",
]


@pytest.mark.parametrize("command", STORE_READING_COMMANDS)
def test_reading_command_creates_no_store(airq, home, command):
    outcome = airq(*command.split())

    assert outcome.status == 1
    assert "AIRQ_HOME" in outcome.messages
    assert not home.exists()


def test_reading_command_creates_no_tables_in_postgresql(airq, postgres_url, monkeypatch):
    monkeypatch.setenv("AIRQ_DATABASE_URL", postgres_url)

    assert [airq("export", "alerts").status for _ in range(2)] == [1, 1]


def test_dry_run_and_channel_test_need_no_store_and_create_none(airq, home, tmp_path):
    (tmp_path / "a.csv").write_text("city,date,pm25\n北京,2023-01-01,30\n", "utf-8")

    assert airq("import", "--dry-run", tmp_path / "a.csv").status == 0
    assert "There is no channel" in airq("alerts", "test").messages
    assert list(home.glob("airq.db*")) == []


@pytest.mark.parametrize("length", [0, 1, 100, 4096, 20_000, -4096, -1])
def test_truncated_file_is_reported_as_damaged_and_unchanged(database, home, length):
    database.close()
    path = home / "airq.db"
    truncated_bytes = path.read_bytes()[:length]
    path.write_bytes(truncated_bytes)

    with pytest.raises(StoreError, match="airq restore"):
        Database(load_settings().database)
    assert path.read_bytes() == truncated_bytes


@pytest.mark.parametrize("emptied", [True, False])
def test_wal_of_a_lost_file_is_neither_deleted_nor_replayed(tmp_path, emptied):
    if emptied:
        (tmp_path / "airq.db").touch()
    wal_path = tmp_path / "airq.db-wal"
    wal_path.write_bytes(b"the newest rows")

    with pytest.raises(StoreError, match="airq restore"):
        Database(f"sqlite:///{tmp_path}/airq.db")
    assert wal_path.read_bytes() == b"the newest rows"


def test_write_waits_for_the_previous_commits_checkpoint(database, monkeypatch):
    """SQLite frees its own write lock before it checkpoints, and a write just then triggers its WAL-reset bug."""
    commit = database.engine.dialect.do_commit
    second_write_began = threading.Event()
    overlaps = []

    def begin_second_write():
        with Database(load_settings().database) as other_database, other_database.write():
            second_write_began.set()

    def commit_slowly(connection):
        commit(connection)
        second_writer.start()
        overlaps.append(second_write_began.wait(0.5))

    second_writer = threading.Thread(target=begin_second_write)
    monkeypatch.setattr(database.engine.dialect, "do_commit", commit_slowly)
    with database.write() as connection:
        register_cities(connection, ["北京"])
    second_writer.join()

    assert overlaps == [False]
    assert second_write_began.is_set()


def test_lock_timeout_raises_store_error_and_does_not_block_readers(database, monkeypatch):
    monkeypatch.setattr("airq_core.store.database.WRITE_WAIT_SECONDS", 0.1)
    with Database(load_settings().database) as other_database, database.write():
        with pytest.raises(StoreError, match="database is locked"), other_database.write():
            pass
        with other_database.read() as connection:
            assert load_city_ids(connection) == {}


def test_write_honours_its_timeout_argument(any_database):
    with any_database.write(), pytest.raises(StoreError, match="lock"), any_database.write(timeout_seconds=0.05):
        pass


def test_ctrl_c_interrupts_the_wait_for_another_programs_sqlite_lock(database):
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    start_time = time.monotonic()
    with closing(sqlite3.connect(database.name)) as other_program:
        other_program.execute("BEGIN IMMEDIATE")
        timer.start()
        with pytest.raises(KeyboardInterrupt), database.write(timeout_seconds=20):
            pass
    signal.signal(signal.SIGINT, previous_handler)

    assert time.monotonic() - start_time < 10
    with database.write() as connection:
        assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() == 1_800_000


def test_old_sqlite_version_is_refused_before_anything_is_created(home, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")

    with pytest.raises(StoreError, match=r"SQLite 3\.26\.0, and airq-forecast needs 3\.32 or later"):
        Database(load_settings().database)
    assert not home.exists()


def test_source_uses_no_sql_that_needs_sqlite_3_35():
    pattern = re.compile(r'\.returning\(|"MATERIALIZED"|\bop\.drop_column\(')
    sources = Path(airq_core.__file__).parent.rglob("*.py")

    assert [path.name for path in sources if pattern.search(path.read_text("utf-8"))] == []
