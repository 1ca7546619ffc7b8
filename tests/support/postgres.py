"""Temporary databases on the PostgreSQL server that TEST_POSTGRES_URL names."""

import os
from contextlib import contextmanager
from uuid import uuid4

import psycopg
import sqlalchemy as sa
from sqlalchemy import make_url

from airq_core.store import migrations

POSTGRES_SERVER_URL = os.environ.get("TEST_POSTGRES_URL")
NO_POSTGRES_REASON = "needs a PostgreSQL server on loopback, named by TEST_POSTGRES_URL"


def execute_admin_statement(statement):
    """Execute `statement` on the server's own database, outside any transaction."""
    with psycopg.connect(POSTGRES_SERVER_URL, autocommit=True) as admin:
        admin.execute(statement)


@contextmanager
def create_empty_database(template="template0"):
    """Create a database from `template`, yield its URL, and drop it afterwards."""
    name = f"airq_test_{uuid4().hex}"
    execute_admin_statement(f"CREATE DATABASE {name} ENCODING 'UTF8' TEMPLATE {template}")
    try:
        yield make_url(POSTGRES_SERVER_URL).set(database=name).render_as_string(hide_password=False)
    finally:
        execute_admin_statement(f"DROP DATABASE {name} WITH (FORCE)")


def copy_to_postgres_unmigrated(path, url):
    """Copy the SQLite database at `path`, in its own format, into the empty PostgreSQL database at `url`."""
    source_engine = sa.create_engine(f"sqlite:///{path}")
    target_engine = sa.create_engine(make_url(url).set(drivername="postgresql+psycopg"))
    with source_engine.connect() as source, target_engine.begin() as target:
        migrations.upgrade_database(target, migrations.get_stored_revision(source))
        target_metadata = sa.MetaData()
        target_metadata.reflect(target)
        for table in target_metadata.sorted_tables:
            source_table = sa.Table(table.name, sa.MetaData(), autoload_with=source)
            rows = source.execute(sa.select(source_table)).mappings().all()
            if not rows or table.name == "alembic_version":
                continue
            target.execute(sa.insert(table), [dict(row) for row in rows])
            id_column = table.autoincrement_column
            if id_column is not None:
                sequence = sa.func.pg_get_serial_sequence(table.name, id_column.name)
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(id_column))))
    source_engine.dispose()
    target_engine.dispose()
