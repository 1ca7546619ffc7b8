"""The metadata, the table of places, and the column types that the other tables share.

`DateTime` columns hold naive Beijing time. The largest tables hold Unix seconds instead.
"""

import json
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
)

from airq_core.i18n.messages import Message, deserialize_message, serialize_message

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)

# Every place. Its position is NULL if it equals that in the built-in list.
cities = Table(
    "cities",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False, server_default="city"),
    Column("parent", Text),
    Column("label", Text),
    Column("latitude", Double),
    Column("longitude", Double),
    Column("retained", Boolean, nullable=False, server_default=false()),  # a station whose rows are never pruned
)


def create_city_id_column() -> Column:
    """Create a non-null `city_id` column with a foreign key to `cities`."""
    return Column("city_id", ForeignKey(cities.c.id), nullable=False)


class MessageText(TypeDecorator):
    """A text column that holds a message's ID and arguments as JSON. Plain text is stored as a JSON string."""

    impl = Text
    cache_ok = True
    python_type = Message

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(serialize_message(value), ensure_ascii=False)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else deserialize_message(json.loads(value))


class MessageList(TypeDecorator):
    """A JSON column that holds a list of serialized messages."""

    impl = JSON
    cache_ok = True
    python_type = list

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return serialize_message(value)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return deserialize_message(value)
