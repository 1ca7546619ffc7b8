"""Single-row statements that work on every supported database."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Table, insert


def insert_row(connection: Connection, table: Table, row: Mapping[str, Any]) -> int:
    """Insert `row` and return its generated primary key, without RETURNING, which SQLite lacks before 3.35."""
    primary_key: Any = connection.execute(insert(table), row).inserted_primary_key
    return primary_key[0]
