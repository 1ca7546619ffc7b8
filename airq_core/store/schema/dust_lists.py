"""The table of official dust days."""

from sqlalchemy import JSON, Column, DateTime, Integer, PrimaryKeyConstraint, Table

from airq_core.store.schema.base import create_city_id_column, metadata

# One row for each city and year that has an official list.
dust_lists = Table(
    "dust_lists",
    metadata,
    create_city_id_column(),
    Column("year", Integer),
    Column("last_day", DateTime, nullable=False),  # the list covers 1 January through this date
    Column("days", JSON, nullable=False),  # ISO dates, in order
    PrimaryKeyConstraint("city_id", "year"),
)
