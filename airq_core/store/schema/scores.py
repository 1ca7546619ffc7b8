"""Tables of score sums, and of the state of incremental scoring."""

from sqlalchemy import (
    BigInteger,
    Column,
    DateTime,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    Text,
)

from airq_core.store.schema.base import create_city_id_column, metadata

# The sums of `verification.score_sums`, by the forecasts' valid day. A month's first day also holds the sums of that
# month's final days.
score_sums = Table(
    "score_sums",
    metadata,
    create_city_id_column(),
    Column("resolution", Text),
    Column("day", DateTime),
    Column("model", Text),
    Column("packed", LargeBinary, nullable=False),
    Column("digest", Text, nullable=False, server_default=""),  # of the day's observations, to detect changes
    PrimaryKeyConstraint("city_id", "resolution", "day", "model"),
)

# Spans of time, in Unix seconds, in which observations have changed since the last scoring.
changed_spans = Table(
    "changed_spans",
    metadata,
    Column("first", BigInteger, nullable=False),
    Column("last", BigInteger, nullable=False),
)

# At most one row.
score_progress = Table(
    "score_progress",
    metadata,
    Column("last_issue_id", Integer, nullable=False),
    Column("through", DateTime, nullable=False),
    Column("final_before", DateTime, nullable=False),
)
