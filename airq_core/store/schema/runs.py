"""Tables of the flows' runs, and of the days and hours that they have requested from the feeds."""

from sqlalchemy import JSON, Column, DateTime, Index, Integer, Table, Text

from airq_core.store.schema.base import MessageList, metadata

runs = Table(
    "runs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("flow", Text, nullable=False),
    Column("cities", JSON, nullable=False),
    Column("as_of", DateTime),
    Column("started_at", DateTime, nullable=False),
    Column("alive_at", DateTime, nullable=False),  # the last heartbeat, by which a killed run is detected
    Column("finished_at", DateTime),
    Column("state", Text, nullable=False),  # running, completed, failed or interrupted
    Column("problems", MessageList, nullable=False),
    Column("scope", Text, nullable=False, server_default="named"),  # see `store.runs.RunScope`
    Index(None, "flow", "started_at"),
    Index(None, "flow", "id"),  # the last run is found by id, since a clock can be wrong
    sqlite_autoincrement=True,
)

# One row for each hour of all stations, or day of the archive, that has been requested.
fetches = Table(
    "fetches",
    metadata,
    Column("source", Text, primary_key=True),
    Column("stamp", DateTime, primary_key=True),
    Column("tries", Integer, nullable=False),
    Column("tried_at", DateTime, nullable=False),
    Column("problem", Text),  # NULL once its data is stored
    Column("readings", Integer, nullable=False, server_default="0"),  # the value count of the fullest response
)
