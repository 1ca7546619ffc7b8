"""Tables of forecasters' amendments and paragraphs."""

from sqlalchemy import Boolean, Column, DateTime, ForeignKey, Index, Integer, Table, Text

from airq_core.store.schema.base import create_city_id_column, metadata
from airq_core.store.schema.forecasts import issues

# Append-only. The newest row for an issue and day is in effect.
amendments = Table(
    "amendments",
    metadata,
    Column("id", Integer, primary_key=True),
    create_city_id_column(),
    Column("issue_id", ForeignKey(issues.c.id), nullable=False, index=True),
    Column("day", DateTime, nullable=False),
    Column("low", Integer, nullable=False),
    Column("high", Integer, nullable=False),
    Column("level", Integer, nullable=False),
    Column("primary_pollutant", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("amended_at", DateTime, nullable=False),
    Column("action", Text, nullable=False, server_default="amended"),
    Column("dust", Boolean),
    Index(None, "city_id", "day"),
)

# A group's paragraph as a forecaster rewrote it. Append-only. The newest row for a name and origin is in effect.
paragraphs = Table(
    "paragraphs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("origin", DateTime, nullable=False),
    Column("figures", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("written_at", DateTime, nullable=False),
    Index(None, "name", "origin"),
)
