"""Tables of alert episodes, their events, the reviewed origins and the outbox."""

from sqlalchemy import JSON, Column, DateTime, Double, ForeignKey, Index, Integer, PrimaryKeyConstraint, Table, Text

from airq_core.store.schema.base import MessageText, metadata

alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("city", Text, nullable=False),
    Column("rule", Text, nullable=False),  # such as "daily aqi"
    Column("opened_at", DateTime, nullable=False),
    Column("closed_at", DateTime),
    Column("threshold", Double, nullable=False),
    Column("colour", Text),
    Column("finding", JSON, nullable=False),
    Column("quiet_since", DateTime),
    Column("acknowledged_by", Text),
    Column("easing_to", JSON(none_as_null=True)),  # the highest severity of the forecasts since `quiet_since`
    Column("worst", JSON(none_as_null=True)),  # a finding, merged from every forecast of the episode
    Index(None, "closed_at"),
    Index(None, "city"),
)

alert_events = Table(
    "alert_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("alert_id", ForeignKey(alerts.c.id), nullable=False, index=True),
    Column("change", Text, nullable=False),
    Column("at", DateTime, nullable=False),
    Column("finding", JSON, nullable=False),
    Column("person", Text),
)

# The newest origin that each rule has reviewed, so that replaying earlier ones changes nothing.
alert_reviews = Table(
    "alert_reviews",
    metadata,
    Column("city", Text),
    Column("rule", Text),
    Column("origin", DateTime, nullable=False),
    PrimaryKeyConstraint("city", "rule"),
)

# One row for each event and channel. It names the channel but never holds its URL, which is a secret.
outbox = Table(
    "outbox",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("event_id", ForeignKey(alert_events.c.id), nullable=False, index=True),
    Column("channel", Text, nullable=False),
    Column("title", Text, nullable=False),
    Column("body", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False),
    Column("attempted_at", DateTime),
    Column("due_at", DateTime, nullable=False),
    Column("expires_at", DateTime, nullable=False),
    Column("sent_at", DateTime),
    Column("error", MessageText),
    Column("brief", JSON(none_as_null=True)),  # its short form, for a digest of several messages
    Index(None, "channel", "attempted_at"),
)
