"""Tables of issued forecasts."""

from sqlalchemy import (
    JSON,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    Text,
)

from airq_core.domain.variables import THRESHOLDS, VARIABLES, WARNING_COLOURS
from airq_core.store.schema.base import MessageText, create_city_id_column, metadata

# The columns and leads in `issues.packed`. Rows are never deleted, so this also lists every model that has an issue.
layouts = Table(
    "layouts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model", Text, nullable=False),
    Column("resolution", Text, nullable=False),
    Column("first_lead", Integer, nullable=False),
    Column("last_lead", Integer, nullable=False),
    Column("columns", Text, nullable=False),  # such as "pm25 pm25_q10 pm25_q90"
)

# The details that published issues have in common, such as the members and their weights. They change with the fits.
provenances = Table(
    "provenances",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, index=True),
    Column("details", JSON, nullable=False),
)

# One row for each city, model, resolution and issue, packed by `store.forecast_codec`. Values are never edited.
issues = Table(
    "issues",
    metadata,
    Column("id", Integer, primary_key=True),
    create_city_id_column(),
    Column("model", Text, nullable=False),
    Column("resolution", Text, nullable=False),
    Column("origin", DateTime, nullable=False),
    Column("issued_at", DateTime, nullable=False),
    Column("fallback", MessageText),  # the label of a degraded forecast, which gives the reason
    Column("details", JSON, nullable=False),
    Column("packed", LargeBinary, nullable=False),
    Column("mode", Text, nullable=False, server_default="live"),  # see `store.issues.IssueMode`
    Column("layout_id", Integer, nullable=False, server_default="0"),
    Column("provenance_id", Integer),
    Index(None, "city_id", "model", "resolution", "origin"),
    sqlite_autoincrement=True,
)

# What explains a published daily issue. `store.explanations` defines the format of `packed`.
explanations = Table(
    "explanations",
    metadata,
    Column("issue_id", ForeignKey(issues.c.id), primary_key=True, autoincrement=False),
    Column("last_batch_id", Integer, nullable=False),  # the newest fetch or import when the issue was made
    Column("factors", Text, nullable=False),  # the space-separated names of the factors in `packed`
    Column("packed", LargeBinary, nullable=False),
)

# The newest published forecast of each city as plain rows, for users' own SQL.
newest_forecasts = Table(
    "newest_forecasts",
    metadata,
    Column("city", Text),
    Column("resolution", Text),
    Column("lead", Integer),
    Column("origin", DateTime, nullable=False),
    Column("issued_at", DateTime, nullable=False),
    Column("valid_at", DateTime, nullable=False),
    *(Column(variable + suffix, Double) for suffix in ("", "_q10", "_q90") for variable in VARIABLES),
    *(Column(f"p_over_{threshold}", Double) for threshold in THRESHOLDS),
    Column("primary_pollutant", Text),
    Column("fallback", Text),
    *(Column(f"p_{colour}", Double) for colour in WARNING_COLOURS),
    PrimaryKeyConstraint("city", "resolution", "lead"),
)
