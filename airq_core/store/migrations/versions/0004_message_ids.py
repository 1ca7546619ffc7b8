"""Identify stored messages by stable IDs instead of their English templates.

`0004_message_ids.json` holds the English template that identified each message until this format.
"""

import json
from hashlib import blake2b
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_TEMPLATES = json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))
_IDS_BY_TEMPLATE = {template: message_id for message_id, template in _TEMPLATES.items()} | {"{sentences}": "sentences"}
_BATCH_SIZE = 5000


def upgrade() -> None:
    _convert_text_column("issues", "fallback", ["id"])
    _convert_text_column("fits", "verdict", ["version"])
    _convert_text_column("trainings", "problem", ["model", "city"])
    _convert_text_column("outbox", "error", ["id"])
    _convert_run_problems()
    _convert_provenances()


def _convert_messages(data: Any) -> Any:
    """Replace the template in `code` by its ID, at every depth of serialized messages. Plain text is unchanged."""
    if isinstance(data, list):
        return [_convert_messages(item) for item in data]
    if not isinstance(data, dict):
        return data
    if data["code"] not in _IDS_BY_TEMPLATE:
        return _render_in_english(data)
    arguments = {name: _convert_messages(value) for name, value in data["arguments"].items()}
    return {"code": _IDS_BY_TEMPLATE[data["code"]], "arguments": arguments}


def _render_in_english(data: Any) -> str:
    """Return the text of a serialized message, for a template that has no ID."""
    if isinstance(data, list):
        return ", ".join(map(_render_in_english, data))
    if not isinstance(data, dict):
        return data
    if data["code"] == "{sentences}":
        return " ".join(map(_render_in_english, data["arguments"]["sentences"]))
    return data["code"].format_map({name: _render_in_english(value) for name, value in data["arguments"].items()})


def _convert_text_column(table_name: str, column_name: str, key_names: list[str]) -> None:
    """Convert a text column of JSON messages, in batches ordered by the primary key `key_names`."""
    connection = op.get_bind()
    table = sa.table(table_name, sa.column(column_name), *map(sa.column, key_names))
    keys = [table.c[name] for name in key_names]
    first_batch = sa.select(table).where(table.c[column_name].is_not(None)).order_by(*keys).limit(_BATCH_SIZE)
    update = table.update().where(*(key == sa.bindparam(f"key_{key.name}") for key in keys))
    query = first_batch
    while rows := connection.execute(query).all():
        changes = []
        for text, *key_values in rows:
            converted = json.dumps(_convert_messages(json.loads(text)), ensure_ascii=False)
            row_key = {f"key_{name}": value for name, value in zip(key_names, key_values, strict=True)}
            changes.append({column_name: converted} | row_key)
        connection.execute(update, changes)
        query = first_batch.where(sa.tuple_(*keys) > sa.tuple_(*key_values))


def _convert_run_problems() -> None:
    """Convert the list of messages in each `runs.problems`."""
    connection = op.get_bind()
    runs = sa.table("runs", sa.column("id"), sa.column("problems", sa.JSON))
    for run_id, problems in connection.execute(sa.select(runs)).all():
        if problems:
            connection.execute(runs.update().filter_by(id=run_id).values(problems=_convert_messages(problems)))


def _convert_provenances() -> None:
    """Convert the reasons why members were absent, and recompute the digest by which equal details are shared."""
    connection = op.get_bind()
    provenances = sa.table("provenances", sa.column("id"), sa.column("digest"), sa.column("details", sa.JSON))
    for provenance_id in connection.scalars(sa.select(provenances.c.id)).all():
        details = connection.scalars(sa.select(provenances.c.details).filter_by(id=provenance_id)).one()
        if details.get("absent"):
            details["absent"] = {model: _convert_messages(reason) for model, reason in details["absent"].items()}
            digest = blake2b(json.dumps(details).encode(), digest_size=16).hexdigest()
            connection.execute(provenances.update().filter_by(id=provenance_id).values(details=details, digest=digest))
