"""Add place attributes, packed guidance, issue modes and layouts, daily score sums and serialized messages."""

import json
import re
import zlib
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa
from alembic import op

from airq_core.store.migrations.frozen.guidance_blocks import encode_blocks

revision = "0002"
down_revision = "0001"

_POLLUTANTS = ["pm25", "pm10", "so2", "no2", "co", "o3"]
_THRESHOLDS = (100, 150, 200)
_UNIX_EPOCH = datetime(1970, 1, 1, 8)  # in Beijing time

_SCORE_TERMS = ["n", "error", "absolute", "squared", "ranged", "held"]
_SCORE_TERMS += ["within", "same_level", "touched_level", "had_primary", "same_primary"]
_SCORE_TERMS += [f"{outcome}_{limit}" for limit in _THRESHOLDS for outcome in ("hits", "misses", "false_alarms")]
_LEAD_GROUPS = {
    "hourly": [(1, 1), (2, 3), (4, 6), (7, 12), (13, 24), (25, 48), (49, 72)],
    "daily": [(lead, lead) for lead in range(6)],
}
_LEVEL_CLASSES = ((0, 2), (3, 4), (5, 6))

_LABEL_TEMPLATES = [
    "Persistence stands in: it repeats the latest observations, because no model ran.",
    "Persistence stands in for {names}: it repeats the latest observations, because no model ran.",
    "Made without {names}, which failed.",
    "The settings name {model} for {variable}, but it gave none.",
    "Old data: the newest observation is from {time}, {count} hours earlier.",
    "Old data: the newest observation is from {time}, {count} days earlier.",
    "Lost data: no {names} since {time}.",
    "Lost data: {names} never came.",
]
_LABEL_PATTERNS = {
    template: re.compile(re.sub(r"{(\w+)}", r"(?P<\1>.+)", template.replace(".", r"\.")))
    for template in _LABEL_TEMPLATES
}


def upgrade() -> None:
    _add_place_columns()
    _add_batch_watermarks()
    _add_issue_modes_and_run_scopes()
    _create_issue_layouts()
    _create_provenances()
    _convert_score_sums()
    _key_score_sums_by_day()
    op.alter_column("fits", "trial", new_column_name="holdout")
    _add_reading_counts()
    _serialize_messages()
    _create_guidance_tables()
    _copy_weather_to_guidance()
    _add_alert_columns()
    _create_api_calls()
    _add_amendment_actions_and_paragraphs()


def _add_place_columns() -> None:
    op.add_column("cities", sa.Column("kind", sa.Text(), nullable=False, server_default="city"))
    op.add_column("cities", sa.Column("parent", sa.Text()))
    op.add_column("cities", sa.Column("label", sa.Text()))
    op.add_column("cities", sa.Column("latitude", sa.Double()))
    op.add_column("cities", sa.Column("longitude", sa.Double()))


def _add_batch_watermarks() -> None:
    """Add `last_batch` to `fits` and `trainings`, and `withdrawn` to `trainings`.

    An existing fit may have seen any existing batch. A training gets 0, so a model that lacked history is tried again.
    """
    for table in ("fits", "trainings"):
        op.add_column(table, sa.Column("last_batch", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("trainings", sa.Column("withdrawn", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute("UPDATE fits SET last_batch = (SELECT coalesce(max(id), 0) FROM batches)")


def _add_issue_modes_and_run_scopes() -> None:
    """Add `issues.mode` and `runs.scope`, and mark issues made over three hours after their origin as replays.

    A live run issues within two hours of its origin. Both modes are scored, so existing scores keep all their issues.
    """
    op.add_column("issues", sa.Column("mode", sa.Text(), nullable=False, server_default="live"))
    op.add_column("runs", sa.Column("scope", sa.Text(), nullable=False, server_default="named"))
    op.create_index(op.f("ix_runs_flow_id"), "runs", ["flow", "id"])
    if op.get_bind().dialect.name == "sqlite":
        op.execute("UPDATE issues SET mode = 'replay' WHERE issued_at > datetime(origin, '+3 hours')")
    else:
        op.execute("UPDATE issues SET mode = 'replay' WHERE issued_at > origin + interval '3 hours'")


def _create_issue_layouts() -> None:
    """Create `layouts` with one row for each model and resolution, and link the issues to them.

    Every issue of format 0001 has the same columns, and the leads of its resolution.
    """
    op.create_table(
        "layouts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("resolution", sa.Text(), nullable=False),
        sa.Column("first_lead", sa.Integer(), nullable=False),
        sa.Column("last_lead", sa.Integer(), nullable=False),
        sa.Column("columns", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_layouts")),
    )
    op.add_column("issues", sa.Column("layout_id", sa.Integer(), nullable=False, server_default="0"))
    columns = [variable + suffix for suffix in ("", "_q10", "_q90") for variable in [*_POLLUTANTS, "aqi"]]
    columns += [f"{prefix}_{threshold}" for prefix in ("p_over", "alert") for threshold in _THRESHOLDS]
    columns += [f"primary_{pollutant}" for pollutant in _POLLUTANTS]
    insert_layouts = """
        INSERT INTO layouts (model, resolution, first_lead, last_lead, "columns")
        SELECT model, resolution, CASE resolution WHEN 'hourly' THEN 1 ELSE 0 END,
            CASE resolution WHEN 'hourly' THEN 72 ELSE 5 END, :columns
        FROM (SELECT model, resolution FROM issues UNION SELECT model, resolution FROM score_sums) AS issued
        ORDER BY model, resolution
    """
    op.execute(sa.text(insert_layouts).bindparams(columns=" ".join(columns)))
    is_matching_layout = "layouts.model = issues.model AND layouts.resolution = issues.resolution"
    op.execute(f"UPDATE issues SET layout_id = (SELECT id FROM layouts WHERE {is_matching_layout})")


def _create_provenances() -> None:
    """Create the empty table `provenances`. Existing issues keep all their details in `issues.details`."""
    op.create_table(
        "provenances",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("details", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_provenances")),
    )
    op.create_index(op.f("ix_provenances_digest"), "provenances", ["digest"])
    op.add_column("issues", sa.Column("provenance_id", sa.Integer()))


def _convert_score_sums() -> None:
    """Re-encode every `score_sums.packed`, one city at a time."""
    connection = op.get_bind()
    sums = sa.table("score_sums", *map(sa.column, ("city_id", "resolution", "month", "model", "packed")))
    for city_id in connection.scalars(sa.select(sums.c.city_id).distinct()).all():
        for row in connection.execute(sa.select(sums).filter_by(city_id=city_id)).mappings().all():
            primary_key = {name: value for name, value in row.items() if name != "packed"}
            packed = _reencode_sums(row["packed"], row["resolution"])
            connection.execute(sums.update().filter_by(**primary_key).values(packed=packed))


def _reencode_sums(packed: bytes, resolution: str) -> bytes:
    """Convert sums of format 0001 to a JSON header that names the axes, followed by byte planes.

    Format 0001 is zlib over plain doubles, as [lead group, class of observed AQI, variable, side, term].
    """
    variables = [*_POLLUTANTS, "aqi"]
    cells = [[*leads, *levels] for leads in _LEAD_GROUPS[resolution] for levels in _LEVEL_CLASSES]
    shape = (len(cells), len(variables), 2, len(_SCORE_TERMS))
    values = np.frombuffer(zlib.decompress(packed), "<f8").reshape(shape).copy()
    aqi_index = variables.index("aqi")
    aqi_sums = values[:, aqi_index, 0]
    if not values[:, :aqi_index].any() and not aqi_sums[:, _SCORE_TERMS.index("same_primary")].any():
        aqi_sums[:, _SCORE_TERMS.index("had_primary")] = 0  # a model of the AQI alone names no primary pollutant
    header = json.dumps({"cells": cells, "variables": variables, "terms": _SCORE_TERMS}).encode()
    planes = values.transpose(3, 1, 2, 0).copy().view("u1").reshape(-1, 8).T.tobytes()
    return zlib.compress(header + b"\n" + planes, 1)


def _key_score_sums_by_day() -> None:
    """Key each month's sums by its first day, and make the next scoring split the months that have all their issues.

    The other months cannot be recomputed, so their days that are already scored become final.
    """
    op.drop_table("scored_truths")
    op.alter_column("score_sums", "month", new_column_name="day")
    op.add_column("score_sums", sa.Column("digest", sa.Text(), nullable=False, server_default=""))
    connection = op.get_bind()
    sums = sa.table("score_sums", sa.column("day", sa.DateTime))
    score_progress = sa.table(
        "score_progress", sa.column("through", sa.DateTime), sa.column("final_before", sa.DateTime)
    )
    progress = connection.execute(sa.select(score_progress)).first()
    if progress is None:
        return
    final_before = progress.final_before
    if final_before.year > 1900:
        last_pruned_day = final_before + timedelta(days=5)  # the last valid day of a pruned issue
        next_month = (datetime(last_pruned_day.year, last_pruned_day.month, 1) + timedelta(days=31)).replace(day=1)
        final_before = min(next_month, progress.through)
        connection.execute(score_progress.update().values(final_before=final_before))
    if first_day := connection.scalar(sa.select(sa.func.min(sums.c.day))):
        span = [int((day - _UNIX_EPOCH).total_seconds()) for day in (max(first_day, final_before), progress.through)]
        connection.execute(sa.table("changed_spans", sa.column("first"), sa.column("last")).insert().values(span))


def _add_reading_counts() -> None:
    """Add `fetches.readings` as 0, so that the station hours which CNEMC still holds are fetched again."""
    op.add_column("fetches", sa.Column("readings", sa.Integer(), nullable=False, server_default="0"))


def _serialize_messages() -> None:
    """Convert stored messages to JSON. Fallback labels, which are shown permanently, also become translatable."""
    connection = op.get_bind()
    quote_function = "json_quote" if connection.dialect.name == "sqlite" else "to_json"
    for table, column in (("fits", "verdict"), ("trainings", "problem"), ("outbox", "error")):
        op.execute(f"UPDATE {table} SET {column} = {quote_function}({column}) WHERE {column} IS NOT NULL")
    select_batch = sa.text(
        "SELECT id, fallback FROM issues WHERE id > :last_id AND fallback IS NOT NULL ORDER BY id LIMIT 5000"
    )
    last_id = 0
    while rows := connection.execute(select_batch, {"last_id": last_id}).all():
        changes = [{"id": row.id, "label": _serialize_label(row.fallback)} for row in rows]
        connection.execute(sa.text("UPDATE issues SET fallback = :label WHERE id = :id"), changes)
        last_id = rows[-1].id


def _serialize_label(label: str) -> str:
    """Convert an English fallback label to the JSON of a message that lists its sentences."""
    sentences = [_parse_sentence(sentence) for sentence in re.split(r"(?<=\S\.) (?=\S)", label)]
    return json.dumps({"code": "{sentences}", "arguments": {"sentences": sentences}}, ensure_ascii=False)


def _parse_sentence(sentence: str) -> Any:
    """Return the template and arguments of `sentence`, or the sentence itself if it matches no template."""
    for template, pattern in _LABEL_PATTERNS.items():
        if match := pattern.fullmatch(sentence):
            return {"code": template, "arguments": match.groupdict()}
    return sentence


def _create_guidance_tables() -> None:
    op.create_table(
        "guidance_layouts",
        sa.Column("id", sa.Integer(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("source", "resolution", "fields")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_guidance_layouts")),
    )
    time_columns = ("issued_at", "last_issued_at", "first_valid_at", "last_valid_at")
    op.create_table(
        "guidance",
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("id", "city_id", "layout_id", "batch_id")),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in time_columns),
        sa.Column("whole", sa.Boolean(), nullable=False),
        sa.Column("packed", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_guidance")),
    )
    op.create_index(op.f("ix_guidance_batch_id"), "guidance", ["batch_id"])
    op.create_index(op.f("ix_guidance_city_id_last_valid_at"), "guidance", ["city_id", "last_valid_at"])


def _copy_weather_to_guidance() -> None:
    """Encode the rows of `weather` as blocks in `guidance`, and keep them in `weather` too.

    In format 0001 only observed weather could be imported, so imported rows get the source `observed`.
    """
    connection = op.get_bind()
    guidance = sa.Table("guidance", sa.MetaData(), autoload_with=connection)
    layouts = sa.Table("guidance_layouts", sa.MetaData(), autoload_with=connection)
    select_city_ids = sa.text(
        "SELECT id, name FROM cities WHERE EXISTS (SELECT 1 FROM weather WHERE city_id = cities.id)"
    )
    select_weather = sa.text("""
        SELECT weather.*, CASE kind WHEN 'import' THEN 'observed' ELSE name END AS source
        FROM weather JOIN batches ON batches.id = batch_id WHERE city_id = :id
    """)
    layout_ids: dict[tuple[str, str, str], int] = {}
    for city_id in connection.scalars(select_city_ids).all():
        rows = []
        for block in encode_blocks(pd.read_sql(select_weather, connection, params={"id": city_id})):
            if block.layout not in layout_ids:
                layout = dict(zip(("source", "resolution", "fields"), block.layout, strict=True))
                primary_key: Any = connection.execute(layouts.insert(), layout).inserted_primary_key
                layout_ids[block.layout] = primary_key[0]
            rows.append(block.columns | {"city_id": city_id, "layout_id": layout_ids[block.layout]})
        if rows:
            connection.execute(guidance.insert(), rows)


def _add_alert_columns() -> None:
    for colour in ("yellow", "orange", "red"):
        op.add_column("newest_forecasts", sa.Column(f"p_{colour}", sa.Double()))
    for table, column in (("alerts", "easing_to"), ("alerts", "worst"), ("outbox", "brief")):
        op.add_column(table, sa.Column(column, sa.JSON()))


def _create_api_calls() -> None:
    op.create_table(
        "calls",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("made_at", sa.DateTime(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_calls")),
    )


def _add_amendment_actions_and_paragraphs() -> None:
    op.add_column("amendments", sa.Column("action", sa.Text(), nullable=False, server_default="amended"))
    op.create_table(
        "paragraphs",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("origin", sa.DateTime(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("figures", "text", "author")),
        sa.Column("written_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_paragraphs")),
    )
    op.create_index(op.f("ix_paragraphs_name_origin"), "paragraphs", ["name", "origin"])
