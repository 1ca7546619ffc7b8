"""Copy a database, in whichever format it has, to one verified SQLite file."""

import logging
import shutil
import sqlite3
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from sqlalchemy import JSON, Connection, MetaData, Row, Table, Text, cast, event, exc, func, insert, make_url, select

from airq_core.errors import StoreError
from airq_core.settings.urls import build_sqlite_url
from airq_core.store import migrations
from airq_core.store.bulk import insert_frame
from airq_core.store.sqlite_file import create_sqlite_engine, find_damage, rename_and_fsync
from airq_core.temporary_directory import create_temporary_directory

log = logging.getLogger(__name__)

BeginRead = Callable[[], AbstractContextManager[Connection]]  # `Database.read` of the source

PLAIN_TYPES = {int, float, str}  # the drivers handle these without SQLAlchemy's type conversion
PLAIN_BATCH_SIZE = 50_000  # rows
BINARY_BATCH_SIZE = 100  # rows of the other tables, which may hold fits of several megabytes
MIN_LOGGED_ROW_COUNT = 100_000


def write_snapshot(begin_read: BeginRead, revision: str, path: Path) -> int:
    """Copy one consistent snapshot of a source in format `revision` to the new file `path`, and return the row count.

    It blocks no writer. The copy is renamed to `path` only after it has been read back and verified.

    Raises:
        StoreError: `path` exists or cannot be written, or the copy fails verification.
    """
    if path.exists():
        raise StoreError(f"{path} exists already, and was left as it is. Choose another name.")
    with _translate_write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(path.parent, ".airq-backup-") as directory:
            temporary_path = directory / "airq.db"
            with _begin_transaction(temporary_path) as target:
                migrations.upgrade_database(target, revision)
                tables = _reflect_tables(target)
                row_count = copy_tables(begin_read, revision, target, tables)
            fault = find_corruption(temporary_path) or _describe_row_loss(temporary_path, tables, row_count)
            if fault:
                raise StoreError(
                    f"The copy for {path} did not read back ({fault}), so no backup was made. Check its disk."
                )
            rename_and_fsync(temporary_path, path)
    return row_count


def copy_tables(begin_read: BeginRead, revision: str, target: Connection, tables: Sequence[Table]) -> int:
    """Insert the source's rows of `tables`, which are of format `revision`, into `target`. Return the row count.

    On PostgreSQL, the sequences of `target` are advanced past the copied keys. It raises `StoreError` if the source is
    no longer in format `revision`.
    """
    row_count = 0
    with closing(_read_batches(begin_read, revision, tables)) as batches:
        for table, rows in batches:
            if _has_plain_types(table):
                insert_frame(target, table, pd.DataFrame(map(tuple, rows), columns=table.c.keys(), dtype=object))
            else:
                target.execute(insert(table), [row._asdict() for row in rows])
            row_count += len(rows)
    if target.dialect.name == "postgresql":
        _advance_sequences(target, tables)
    return row_count


def find_corruption(path: Path) -> str | None:
    """Return why `path` is not an intact SQLite database of airq-forecast, or None if it is one."""
    if damage := find_damage(path):
        return damage
    try:
        with closing(sqlite3.connect(path)) as connection:
            connection.execute("SELECT * FROM alembic_version, observations LIMIT 1")
            (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.DatabaseError as error:
        return str(error)
    return None if verdict == "ok" else verdict


def _read_batches(
    begin_read: BeginRead, revision: str, tables: Sequence[Table]
) -> Generator[tuple[Table, Sequence[Row]], None, None]:
    """Yield each of `tables` with successive batches of its rows, from one read transaction on the source.

    The generator owns that transaction, so an error in the target is never attributed to the source.
    """
    with begin_read() as source:
        if migrations.get_stored_revision(source) != revision:
            raise StoreError(f"Another process has just migrated the database from format {revision}. Try again.")
        for table in tables:
            columns = [cast(column, Text) if isinstance(column.type, Text) else column for column in table.c]
            batch_size = PLAIN_BATCH_SIZE if _has_plain_types(table) else BINARY_BATCH_SIZE
            row_count = 0
            with source.execute(select(*columns).execution_options(yield_per=batch_size)) as result:
                for rows in result.partitions():
                    yield table, rows
                    row_count += len(rows)
            if row_count >= MIN_LOGGED_ROW_COUNT:
                log.info("Copied %s rows of %s.", f"{row_count:,}", table.name)


def _has_plain_types(table: Table) -> bool:
    """Return whether every column of `table` is a number or text, so that its rows can be inserted in bulk."""
    return all(column.type.python_type in PLAIN_TYPES for column in table.c)


def _advance_sequences(target: Connection, tables: Sequence[Table]) -> None:
    """Move each PostgreSQL sequence past the copied keys. `setval` ignores the NULL maximum of an empty table."""
    for table in tables:
        column = table.autoincrement_column
        if column is not None:
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, column.name), func.max(column))))


def _reflect_tables(connection: Connection) -> list[Table]:
    """Return the data tables in dependency order, with portable column types. JSON is text, to be copied verbatim."""
    reflected = MetaData()

    @event.listens_for(reflected, "column_reflect")
    def set_portable_type(_inspector: Any, _table: Table, column: dict[str, Any]) -> None:
        column["type"] = Text() if isinstance(column["type"], JSON) else column["type"].as_generic()

    reflected.reflect(connection)
    return [table for table in reflected.sorted_tables if table.name != "alembic_version"]


def _describe_row_loss(path: Path, tables: Sequence[Table], expected_count: int) -> str | None:
    """Return a description of the mismatch if `tables` in the file `path` do not hold `expected_count` rows."""
    with _begin_transaction(path) as connection:
        row_count = sum(connection.scalars(select(func.count()).select_from(table)).one() for table in tables)
    return None if row_count == expected_count else f"it holds {row_count:,} of {expected_count:,} rows"


@contextmanager
def _begin_transaction(path: Path) -> Iterator[Connection]:
    """Open the private SQLite file `path` in one write transaction, and close the file afterwards."""
    engine = create_sqlite_engine(make_url(build_sqlite_url(path)), 0, private=True)
    try:
        with engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection
    finally:
        engine.dispose()


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an I/O error as a `StoreError` that names the backup `path` and its disk's free space."""
    try:
        yield
    except (OSError, sqlite3.Error, exc.OperationalError) as error:
        cause = getattr(error, "strerror", None) or getattr(error, "orig", error)
        directory = next(parent for parent in path.absolute().parents if parent.is_dir())
        free_megabytes = round(shutil.disk_usage(directory).free / 1e6)
        raise StoreError(
            f"Cannot write the backup {path}: {cause}. Check that this user may write there, and that the disk has "
            f"room: {free_megabytes} MB is free."
        ) from error
