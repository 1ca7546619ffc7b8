"""Manage the SQLite file: its connections, its write locks, and the damage that SQLite would not detect."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc

from airq_core.errors import StoreError

PAGE_BYTES = 4096
MINIMUM_VERSION = (3, 32)  # earlier versions allow 999 parameters in a statement, too few for the bulk inserts
BUSY_POLL_MILLISECONDS = 100


def create_sqlite_engine(url: URL, timeout_seconds: float, *, private: bool) -> Engine:
    """Create an engine whose connections enforce foreign keys, and wait up to `timeout_seconds` for a lock.

    It uses a write-ahead log, unless the file is `private`: every successful commit is then in the file itself.

    Raises:
        StoreError: This Python's SQLite is older than MINIMUM_VERSION.
    """
    if sqlite3.sqlite_version_info < MINIMUM_VERSION:
        raise StoreError(
            f"This Python uses SQLite {sqlite3.sqlite_version}, and airq-forecast needs "
            f"{'.'.join(map(str, MINIMUM_VERSION))} or later. Install airq-forecast on a Python that bundles a newer "
            "SQLite, such as the one from `uv python install` or conda-forge."
        )
    # The driver's own transaction handling is off, because reads and writes begin theirs differently.
    engine = create_engine(url, connect_args={"timeout": timeout_seconds, "isolation_level": None}, max_overflow=-1)

    @event.listens_for(engine, "connect")
    def set_pragmas(connection: sqlite3.Connection, _: Any) -> None:
        """Set a new connection's journal mode, foreign key checks and journal size limit."""
        if private:
            connection.execute("PRAGMA journal_mode = MEMORY")
        elif connection.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            # SQLite does not wait when two processes switch modes together.
            with acquire_write_lock(Path(str(url.database)), timeout_seconds):
                connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA journal_size_limit = 64000000")

    return engine


@contextmanager
def acquire_write_lock(path: Path, timeout_seconds: float) -> Iterator[None]:
    """Hold the lock file of the database at `path`, waiting up to `timeout_seconds`. It is freed if the process dies.

    It must be held from before a write until its commit has returned. A commit frees SQLite's own lock first and
    checkpoints afterwards, and before SQLite 3.51.3 another connection's write at that moment can corrupt the file
    (https://sqlite.org/wal.html#walresetbug). The only other checkpoint is that of the last connection to close, which
    holds the whole file exclusively.

    Raises:
        sqlite3.OperationalError: The wait timed out, or the lock file cannot be opened.
    """
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(f"{path.resolve()}.lock").acquire(timeout_seconds, poll_interval=0.01)
    except Timeout:
        raise sqlite3.OperationalError("database is locked") from None
    except OSError as error:
        raise sqlite3.OperationalError(f"{error.strerror}: {path.name}.lock") from None
    with lock:
        yield


def begin_immediate(connection: Connection, timeout_seconds: float) -> None:
    """Begin a transaction that holds SQLite's write lock, retrying for up to `timeout_seconds`.

    It polls, because Python handles no signal, such as Ctrl-C, while SQLite waits.
    """
    deadline = time.monotonic() + timeout_seconds
    busy_timeout = connection.exec_driver_sql("PRAGMA busy_timeout").scalar()
    connection.exec_driver_sql(f"PRAGMA busy_timeout = {BUSY_POLL_MILLISECONDS}")
    try:
        while True:
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except exc.OperationalError as error:
                if "database is locked" not in str(error.orig) or time.monotonic() >= deadline:
                    raise
    finally:
        if not connection.invalidated:  # SQLAlchemy discards a connection on KeyboardInterrupt
            connection.exec_driver_sql(f"PRAGMA busy_timeout = {busy_timeout}")


def find_damage(path: Path) -> str | None:
    """Return why the file `path` is damaged, if it is truncated or is missing while its write-ahead log exists.

    SQLite would treat an emptied file as a new one and delete its log, and would pad a partial last page with zeros.
    """
    log_size = _get_file_size(Path(f"{path}-wal"))
    size = _get_file_size(path)
    if size is None:
        return f"it is missing, but its log {path.name}-wal is there" if log_size else None
    # After a checkpoint that met a full disk, the rest of the last page is in the log.
    if size < PAGE_BYTES or (size % PAGE_BYTES and not log_size):
        return f"it is not a database, or was cut short at {size:,} bytes"
    return None


def rename_and_fsync(source: Path, destination: Path) -> None:
    """Rename `source` to `destination`, and fsync the directory so that the new name survives a power failure."""
    source.rename(destination)
    if os.name == "posix":
        directory_descriptor = os.open(destination.parent, os.O_RDONLY)
        try:
            os.fsync(directory_descriptor)
        finally:
            os.close(directory_descriptor)


def _get_file_size(path: Path) -> int | None:
    """Return the size of `path` in bytes, or None if it does not exist."""
    try:
        return path.stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        return None
