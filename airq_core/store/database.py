"""Open, check and migrate the database, and run read and write transactions on it."""

import logging
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, exc, make_url

from airq_core import clock
from airq_core.errors import StoreError, UsageError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import get_home_directory
from airq_core.settings.urls import build_sqlite_url, escape_at_signs
from airq_core.store import migrations
from airq_core.store.sqlite_file import (
    acquire_write_lock,
    begin_immediate,
    create_sqlite_engine,
    find_damage,
    rename_and_fsync,
)

log = logging.getLogger(__name__)

WRITE_WAIT_SECONDS = 1800
ADVISORY_LOCK_KEY = 0x61697271  # any number that no other program on the PostgreSQL database uses
# Client and server each detect within two minutes that the other's machine is gone, and the server frees its locks.
TCP_KEEPALIVES = {"keepalives_idle": 60, "keepalives_interval": 10, "keepalives_count": 6}
RECOVERY_ADVICE = (
    "Stop the service, move the file aside with its -wal and -shm files, and run `airq restore` on a backup."
)


class NoStoreError(StoreError):
    """No database exists at the URL yet."""


class Database:
    """An open SQLite or PostgreSQL database. As a context manager, it closes on exit.

    Args:
        create: Create the database if it does not exist. Otherwise that raises `NoStoreError`.
        private: The SQLite file is temporary, has no other connections, and is discarded after a failure. It then
            needs no lock file, write-ahead log or backup.
        migrate: Back up a database of an older format and migrate it. Otherwise it keeps its format.
        home: The installation's directory, under which that backup goes. The default is AIRQ_HOME.

    Raises:
        StoreError: The database is unreachable, damaged, or from a newer release.
        UsageError: `url` is not a SQLite or PostgreSQL URL, or the PostgreSQL driver is not installed.
    """

    revision: str  # its format, such as "0002"

    def __init__(
        self, url: str, *, create: bool = True, private: bool = False, migrate: bool = True, home: Path | None = None
    ) -> None:
        self._home = home or get_home_directory()
        self.url = _parse_url(url)
        self._is_open = False
        self._shared_file = Path(self.name) if self.is_sqlite and not private else None
        if self.is_sqlite:
            self.engine = create_sqlite_engine(self.url, WRITE_WAIT_SECONDS, private=private)
        else:
            self.engine = _create_postgresql_engine(self.url)
        try:
            if self._shared_file:
                self._check_or_create_file(self._shared_file, create)
            stored_revision = self._check_revision(create)
            self.revision = (
                stored_revision if stored_revision and not migrate else migrations.list_known_revisions()[-1]
            )
            if stored_revision != self.revision:
                self._run_migrations(with_backup=not private)
        except StoreError:
            self.close()
            raise
        self._is_open = True

    @property
    def is_sqlite(self) -> bool:
        return self.url.get_backend_name() == "sqlite"

    @property
    def name(self) -> str:
        """The SQLite path, or the PostgreSQL URL without its password and query, for use in messages."""
        return str(self.url.database) if self.is_sqlite else self.url.set(query={}).render_as_string()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open a read transaction that sees one consistent snapshot and never waits for a writer."""
        with self._translate_driver_errors(), self.engine.begin() as connection:
            connection.exec_driver_sql("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def write(self, timeout_seconds: float | None = None) -> Iterator[Connection]:
        """Open an exclusive write transaction, which commits on exit and rolls back on an exception.

        `timeout_seconds` limits the wait for each lock, and defaults to WRITE_WAIT_SECONDS. The locks are released
        if their process dies.
        """
        timeout = timeout_seconds or WRITE_WAIT_SECONDS
        file_lock = acquire_write_lock(self._shared_file, timeout) if self._shared_file else nullcontext()
        with self._translate_driver_errors(), self.engine.connect() as connection, file_lock, connection.begin():
            if self.is_sqlite:
                begin_immediate(connection, timeout)
            else:
                if timeout_seconds:
                    connection.exec_driver_sql(f"SET LOCAL lock_timeout = {round(1000 * timeout_seconds)}")
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({ADVISORY_LOCK_KEY})")
            yield connection

    def close(self) -> None:
        """Close the pooled connections. A later transaction opens new ones."""
        self.engine.dispose()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def _translate_driver_errors(self) -> Iterator[None]:
        """Re-raise the driver's errors as `StoreError` with advice.

        Once the database is open, integrity and programming errors propagate unchanged, since they are bugs in our SQL.
        """
        driver = self.engine.dialect.loaded_dbapi
        try:
            yield
        except (exc.DBAPIError, driver.Error) as error:
            cause = getattr(error, "orig", error)
            if isinstance(cause, driver.IntegrityError | driver.ProgrammingError) and self._is_open:
                raise
            reason = str(cause).partition("\n")[0].rstrip(".")
            raise self._build_unusable_error(reason, self._choose_advice(reason)) from error

    def _build_unusable_error(self, reason: str, advice: str) -> StoreError:
        """Build the error that names this database as unusable, with the `reason` and `advice`."""
        return StoreError(join_sentences(Message("database.unusable", name=self.name, found=reason), advice))

    def _build_no_store_error(self) -> NoStoreError:
        return NoStoreError(
            f"Nothing is stored at {self.name}. Check that AIRQ_HOME and database_url are those of the installation, "
            "or start one with `airq import`, `airq run` or `airq up`."
        )

    def _choose_advice(self, reason: str) -> str:
        """Return what the user should do about a driver error whose text is `reason`."""
        if not self.is_sqlite:
            return Message("database.check_server")
        if "malformed" in reason or "not a database" in reason:
            return RECOVERY_ADVICE
        if "locked" in reason:
            return Message("database.locked")
        free_bytes = shutil.disk_usage(Path(self.name).parent).free
        return Message("database.check_disk", count=round(free_bytes / 1e6))

    def _check_or_create_file(self, path: Path, create: bool) -> None:
        """Raise if the SQLite file at `path` is damaged, or is absent without `create`. Otherwise create it if absent.

        A new file is renamed to `path` only when complete, so a file there without our tables is always damaged.
        """
        if damage := find_damage(path.resolve()):
            raise self._build_unusable_error(damage, RECOVERY_ADVICE)
        if path.exists():
            return
        _check_misplaced_file(path)
        if not create:
            raise self._build_no_store_error()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(f"Cannot create the directory {path.parent}: {error.strerror}.") from None
        with self._translate_driver_errors(), acquire_write_lock(path, WRITE_WAIT_SECONDS):
            if not path.exists():
                temporary_path = Path(f"{path}.new")
                temporary_path.unlink(missing_ok=True)
                Database(build_sqlite_url(temporary_path), private=True).close()
                rename_and_fsync(temporary_path, path.resolve())

    def _check_revision(self, create: bool) -> str | None:
        """Return the stored format, or None for an empty database, and raise if this release cannot use it."""
        known_revisions = migrations.list_known_revisions()
        with self.read() as connection:
            revision = migrations.get_stored_revision(connection)
        if revision is None and self._shared_file:
            raise self._build_unusable_error("it holds no tables of airq-forecast", RECOVERY_ADVICE)
        if revision is None and not create:
            raise self._build_no_store_error()
        if revision is not None and revision not in known_revisions:
            raise StoreError(
                f"The database {self.name} is in format {revision}, from a newer release; this one reads up to "
                f"{known_revisions[-1]}. It was left untouched. Upgrade airq-forecast."
            )
        return revision

    def _run_migrations(self, *, with_backup: bool) -> None:
        """Migrate to `self.revision` in one transaction, with `with_backup` after backing up a non-empty database.

        The backup is made under the write lock, so it holds exactly the state that the migration starts from.
        """
        with self.write() as connection:
            revision = migrations.get_stored_revision(connection)  # another process may have migrated it meanwhile
            if revision == self.revision:
                return
            backup_path = self._write_migration_backup(revision) if revision and with_backup else None
            try:
                migrations.upgrade_database(connection)
            except BaseException:
                if backup_path:  # the migration rolls back, and each retry would leave another copy
                    backup_path.unlink()
                raise
        if backup_path:
            log.info("Migrated the database to format %s. Its earlier state is in %s.", self.revision, backup_path)

    def _write_migration_backup(self, revision: str) -> Path:
        """Copy the database, which is in format `revision`, to a new file in AIRQ_HOME/backups, and return its path."""
        from airq_core.store.snapshot import write_snapshot  # imports pandas

        file_name = f"airq-{clock.now():%Y%m%d-%H%M%S}-{os.getpid()}-format-{revision}.db"
        path = self._home / "backups" / file_name
        log.info("Backing up the database before migrating it from format %s.", revision)
        try:
            write_snapshot(self.read, revision, path)
        except StoreError as error:
            raise StoreError(
                f"The database was not migrated from format {revision}, because the backup before it failed. {error}"
            ) from error
        return path


class TemporaryDatabase(Database):
    """An empty SQLite database that is deleted on closing, for commands that can run before a store exists."""

    def __init__(self) -> None:
        self._directory = TemporaryDirectory()
        super().__init__(build_sqlite_url(Path(self._directory.name, "airq.db")))

    def close(self) -> None:
        """Close the connections and delete the database."""
        super().close()
        self._directory.cleanup()


def _check_misplaced_file(path: Path) -> None:
    """Raise `StoreError` if `path` is the default database and a file exists where an unescaped URL of it points.

    An earlier release did not escape ? or % in AIRQ_HOME, and stored its database there.
    """
    misplaced_path = Path(str(make_url(f"sqlite:///{path}").database))
    if path != get_home_directory() / "airq.db" or not misplaced_path.is_file():
        return
    command = shlex.join(["mv", str(misplaced_path), str(path)])
    raise StoreError(
        f"An earlier release misread the ? or % in AIRQ_HOME, and kept its database at {misplaced_path}. Stop the "
        f"service and run `{command}`, and the same for its -wal file if there is one. If that file does "
        "not belong to this installation, choose another AIRQ_HOME."
    )


def _parse_url(text: str) -> URL:
    """Parse a SQLite or PostgreSQL URL, selecting the psycopg driver. Raise `UsageError` for any other `text`."""
    try:
        url = make_url(text if text.startswith("sqlite") else escape_at_signs(text))
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    if url.get_backend_name() in ("postgresql", "postgres"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "sqlite" and url.database:
        return url
    raise UsageError("database_url must look like postgresql://user:password@host/name or sqlite:////path/airq.db.")


def _create_postgresql_engine(url: URL) -> Engine:
    """Create an engine whose connections have TCP keepalives and a lock timeout of WRITE_WAIT_SECONDS."""
    connect_arguments = {"connect_timeout": 10, "tcp_user_timeout": 120_000} | TCP_KEEPALIVES
    try:
        engine = create_engine(url, pool_pre_ping=True, max_overflow=20, connect_args=connect_arguments)
    except ImportError:
        raise UsageError("PostgreSQL needs its driver. Install airq-forecast with the `postgres` extra.") from None

    @event.listens_for(engine, "connect")
    def set_session_timeouts(connection: Any, _: Any) -> None:
        parameters = {f"tcp_{name}": value for name, value in TCP_KEEPALIVES.items()}
        parameters["lock_timeout"] = 1000 * WRITE_WAIT_SECONDS
        connection.execute("; ".join(f"SET {name} = {value}" for name, value in parameters.items()))
        connection.commit()

    return engine
