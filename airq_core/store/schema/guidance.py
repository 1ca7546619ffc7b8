"""The tables of guidance: weather, and other systems' forecasts of pollutants.

Each row of `guidance` is a block, which `airq_core.history.guidance.blocks` defines. Times are Unix seconds.
"""

from sqlalchemy import BigInteger, Boolean, Column, DateTime, Double, Index, Integer, LargeBinary, Table, Text

from airq_core.store.schema.base import metadata

guidance_layouts = Table(
    "guidance_layouts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("source", Text, nullable=False),
    Column("resolution", Text, nullable=False),
    Column("fields", Text, nullable=False),  # each with its decimals, like "temperature:1 wind_direction:0"
)

guidance = Table(
    "guidance",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("city_id", Integer, nullable=False),
    Column("layout_id", Integer, nullable=False),
    Column("batch_id", Integer, nullable=False, index=True),
    Column("issued_at", BigInteger, nullable=False),
    Column("last_issued_at", BigInteger, nullable=False),  # later only in a rolling block
    Column("first_valid_at", BigInteger, nullable=False),
    Column("last_valid_at", BigInteger, nullable=False),
    Column("whole", Boolean, nullable=False),  # whether no value is missing
    Column("packed", LargeBinary, nullable=False),  # the values, see airq_core.store.guidance.codec
    Index(None, "city_id", "last_valid_at"),
)

# What recent imports sampled from gridded forecasts. Each row is one import's part of one run.
grid_samples = Table(
    "grid_samples",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("batch_id", Integer, nullable=False),
    Column("source", Text, nullable=False),
    Column("started_at", DateTime, nullable=False),
    Column("written_at", DateTime),  # if the files state it
    Column("packed", LargeBinary, nullable=False),  # see airq_core.sources.gridded.field_codec
)

# The last day's requests to Open-Meteo, each with the number of calls that the service counts for it.
calls = Table(
    "calls",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("made_at", DateTime, nullable=False),
    Column("weight", Double, nullable=False),
)
