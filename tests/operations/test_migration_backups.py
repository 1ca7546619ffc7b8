"""A store of an older format is backed up unchanged, by `airq backup` and before a migration."""

import sqlite3
from contextlib import closing

import pytest

from airq_core.errors import StoreError
from airq_core.store import migrations
from airq_core.store.database import Database

pytestmark = pytest.mark.parametrize("old_path", ["0001"], indirect=True)


def read_tables(path):
    with closing(sqlite3.connect(path)) as connection:
        names = connection.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        return {name: set(connection.execute(f"SELECT * FROM {name}")) for (name,) in names.fetchall()}


def get_revision(url):
    with Database(url, migrate=False) as database:
        return database.revision


def test_backup_and_the_copy_before_a_migration_hold_the_old_format(airq, old_path, old_url, home, tmp_path):
    expected_tables = read_tables(old_path)

    assert airq("backup", tmp_path / "backup.db").status == 0
    assert get_revision(old_url) == "0001"
    assert read_tables(tmp_path / "backup.db") == expected_tables

    outcome = airq("imports")
    assert airq("imports").status == 0

    (copy_path,) = (home / "backups").iterdir()
    assert str(copy_path) in outcome.messages
    assert read_tables(copy_path) == expected_tables
    assert get_revision(old_url) == migrations.list_known_revisions()[-1]


def test_failed_backup_names_its_destination_and_prevents_the_migration(airq, old_path, old_url, home):
    home.mkdir()
    (home / "backups").touch()  # a file, so the directory cannot be created

    for command in ("backup", "imports"):
        outcome = airq(command)
        assert outcome.status == 1
        assert f"Cannot write the backup {home / 'backups'}" in outcome.messages
        assert "Cannot use the database" not in outcome.messages
    assert get_revision(old_url) == "0001"


def test_failed_migration_leaves_no_copy(old_path, home, monkeypatch):
    upgrade = migrations.upgrade_database

    def fail_at_head(connection, revision="head"):
        upgrade(connection, revision)
        if revision == "head":
            raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(migrations, "upgrade_database", fail_at_head)

    with pytest.raises(StoreError, match="disk is full"):
        Database(f"sqlite:///{old_path}")
    assert list((home / "backups").iterdir()) == []
    assert get_revision(f"sqlite:///{old_path}") == "0001"
