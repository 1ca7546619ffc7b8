"""Tables of fitted models and training outcomes. The city is empty for a fit that all cities share."""

from sqlalchemy import JSON, Boolean, Column, DateTime, ForeignKey, Index, Integer, LargeBinary, Table, Text, false

from airq_core.store.schema.base import MessageText, metadata

fits = Table(
    "fits",
    metadata,
    Column("version", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("city", Text, nullable=False),
    Column("trained_through", DateTime, nullable=False),
    Column("fitted_at", DateTime, nullable=False),
    Column("fingerprint", Text, nullable=False),  # of the data and settings, so that a repeat adds nothing
    Column("state", Text, nullable=False),  # see `store.fits.FitState`
    Column("verdict", MessageText, nullable=False),
    Column("scores", JSON, nullable=False),
    Column("data", LargeBinary),
    Column("holdout", LargeBinary),  # the same model, fitted without the newest days
    Column("last_batch", Integer, nullable=False, server_default="0"),  # it has seen no later batch
    Index(None, "model", "city", "trained_through"),
    sqlite_autoincrement=True,
)

# A copy of a fit that the newest forecast run rolled forward, such as the GHMM's sliding window.
rolled_fits = Table(
    "rolled_fits",
    metadata,
    Column("version", ForeignKey(fits.c.version, ondelete="CASCADE"), primary_key=True),
    Column("rolled_through", DateTime, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# The outcome of the last training of each model and city.
trainings = Table(
    "trainings",
    metadata,
    Column("model", Text, primary_key=True),
    Column("city", Text, primary_key=True),
    Column("as_of", DateTime, nullable=False),
    Column("problem", MessageText),
    Column("broken", Boolean, nullable=False),  # an error, as opposed to insufficient history or weather
    Column("missing_days", Integer, nullable=False),
    Column("last_batch", Integer, nullable=False, server_default="0"),  # it has seen at least this batch
    Column("withdrawn", Boolean, nullable=False, server_default=false()),  # its fit was undone or does not load
)
