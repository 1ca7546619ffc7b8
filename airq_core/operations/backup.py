"""Create and restore backups. A backup of either kind of database is one SQLite file, and restores into either."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import delete, inspect, literal, select

from airq_core.errors import StoreError
from airq_core.settings.urls import build_sqlite_url
from airq_core.store.database import Database
from airq_core.store.schema import metadata
from airq_core.store.schema.observations import observations
from airq_core.store.snapshot import copy_tables, find_corruption, write_snapshot
from airq_core.temporary_directory import create_temporary_directory


def create_backup(database: Database, path: Path) -> int:
    """Copy `database`, in its current format, to the new file `path`, and return the row count.

    Raises:
        StoreError: The database is empty, or the backup cannot be written.
    """
    if is_database_empty(database):
        raise StoreError(f"{database.name} is empty, so no backup was made. Check AIRQ_HOME and database_url.")
    return write_snapshot(database.read, database.revision, path)


@contextmanager
def open_backup(path: Path, work_directory: Path) -> Iterator[Database]:
    """Open a verified temporary copy, in `work_directory`, of the backup at `path`, migrated to this release's format.

    Raises:
        StoreError: The backup is missing, corrupt or empty.
    """
    with create_temporary_directory(work_directory, ".airq-restore-") as directory:
        copy_path = directory / "airq.db"
        _copy_and_verify(path, copy_path)
        with Database(build_sqlite_url(copy_path), private=True) as backup:
            if is_database_empty(backup):
                raise StoreError(f"{path} is the backup of an empty database. Nothing was changed.")
            yield backup


def restore_backup(database: Database, backup: Database) -> int:
    """Replace all rows of `database` by those of `backup` in one transaction, and return the row count."""
    with database.write() as target:
        for table in reversed(metadata.sorted_tables):
            target.execute(delete(table))
        return copy_tables(backup.read, backup.revision, target, metadata.sorted_tables)


def has_observations(database: Database) -> bool:
    with database.read() as connection:
        return bool(connection.scalar(select(select(observations).exists())))


def is_database_empty(database: Database) -> bool:
    """Return whether no table has a row. The database may be in an older format."""
    with database.read() as connection:
        stored_names = set(inspect(connection).get_table_names())
        tables = [table for table in metadata.sorted_tables if table.name in stored_names]
        return not any(connection.scalar(select(literal(1)).select_from(table).limit(1)) for table in tables)


def _copy_and_verify(path: Path, copy_path: Path) -> None:
    """Copy the backup at `path` to `copy_path`, and raise `StoreError` if it is missing or corrupt."""
    if not path.is_file():
        raise StoreError(f"There is no file {path}.")
    # A database that was copied by hand may still hold its newest rows in its write-ahead log.
    for suffix in ("", "-wal"):
        source_path = Path(f"{path}{suffix}")
        if source_path.exists():
            shutil.copyfile(source_path, f"{copy_path}{suffix}")
    if fault := find_corruption(copy_path):
        raise StoreError(f"{path} is not a whole backup of airq-forecast ({fault}). Nothing was changed.")
