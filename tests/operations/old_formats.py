"""Restore the dumps of released database formats, and run single migrations."""

import lzma
import sqlite3
from contextlib import closing
from pathlib import Path

from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.script import ScriptDirectory

from airq_core.store import migrations

FORMATS_DIRECTORY = Path(__file__).with_name("formats")
DUMPED_REVISIONS = sorted(path.name[:4] for path in FORMATS_DIRECTORY.glob("*.sql.xz"))


def restore_dump(revision, path, statements=()):
    """Create a SQLite file at `path` from the dump of format `revision`, and return `path`.

    `statements` are pairs of SQL and its parameters, which are then run on the file.
    """
    script = lzma.decompress((FORMATS_DIRECTORY / f"{revision}.sql.xz").read_bytes()).decode()
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
        for statement, parameters in statements:
            connection.execute(statement, parameters)
        connection.commit()
    return path


def run_migration(connection, revision):
    """Run only the `upgrade` of migration `revision`, without changing the stored revision."""
    module = ScriptDirectory(str(migrations.SCRIPT_DIRECTORY)).get_revision(revision).module
    with Operations.context(MigrationContext.configure(connection)):
        module.upgrade()
