"""Convert the rows that migration 0002 left as format 0001 wrote them, so that no reader needs to know that format.

The schema is unchanged. Rows that are already in the current shape, and bytes that cannot be parsed, stay as they are.
Model archives have their own migration, in `airq_core.models.migrations`.
"""

import json
import zlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import reduce
from typing import Any

import numpy as np
import sqlalchemy as sa
from alembic import op
from numpy.typing import NDArray

from airq_core.store.migrations.frozen.alert_findings import merge_worst_findings
from airq_core.store.migrations.frozen.byte_planes import compress_rows

revision = "0005"
down_revision = "0004"

_ISSUE_BATCH_SIZE = 1000
_ZSTANDARD_MAGIC = b"\x28\xb5\x2f\xfd"
_HUNDREDTHS_PER_UNIT = 100
_MAX_CURVATURE = 2**15
_MAX_SLOPE = 1000

_BLEND_KEY_RENAMES = {"stretches": "factors", "city_stretches": "city_factors"}

_UNIX_EPOCH = datetime(1970, 1, 1, 8)  # in Beijing time
_BEIJING_OFFSET_SECONDS = 8 * 3600
_DAY_SECONDS = 24 * 3600


def upgrade() -> None:
    _reencode_issues()
    _rename_blend_keys()
    _fill_worst_findings()
    _fill_easing_severities()
    _delete_archive_fetches_without_rows()


def _reencode_issues() -> None:
    """Re-encode each `issues.packed` that is not a Zstandard frame, in batches ordered by id."""
    connection = op.get_bind()
    issues = sa.table("issues", sa.column("id"), sa.column("layout_id"), sa.column("packed", sa.LargeBinary))
    layouts = sa.table("layouts", *map(sa.column, ("id", "first_lead", "last_lead", "columns")))
    layouts_by_id = {layout.id: layout for layout in connection.execute(sa.select(layouts))}
    magic = sa.func.substr(issues.c.packed, 1, len(_ZSTANDARD_MAGIC), type_=sa.LargeBinary)
    first_batch = sa.select(issues).where(magic != _ZSTANDARD_MAGIC).order_by(issues.c.id).limit(_ISSUE_BATCH_SIZE)
    update = issues.update().where(issues.c.id == sa.bindparam("issue_id"))
    query = first_batch
    while rows := connection.execute(query).all():
        rows_by_layout = defaultdict(list)
        for row in rows:
            rows_by_layout[row.layout_id].append(row)
        for layout_id, layout_rows in rows_by_layout.items():
            if changes := _reencode_layout_rows(layout_rows, layouts_by_id[layout_id]):
                connection.execute(update, changes)
        query = first_batch.where(issues.c.id > rows[-1].id)


def _reencode_layout_rows(rows: Sequence[sa.Row], layout: sa.Row) -> list[dict[str, Any]]:
    """Return the `issue_id` and new `packed` of each readable issue among `rows`, which all have this `layout`."""
    column_names = layout.columns.split()
    shape = (len(column_names), layout.last_lead - layout.first_lead + 1)
    hundredths_by_id = {}
    for row in rows:
        try:
            hundredths_by_id[row.id] = _decode_zlib_issue(row.packed, shape)
        except (ValueError, zlib.error):
            continue  # one corrupt issue must not keep the whole database from opening
    if not hundredths_by_id:
        return []
    median_indices = [column_names.index(name.partition("_q")[0]) for name in column_names]
    frames = _encode_issues(np.stack(list(hundredths_by_id.values())), median_indices)
    return [{"issue_id": issue_id, "packed": frame} for issue_id, frame in zip(hundredths_by_id, frames, strict=True)]


def _decode_zlib_issue(packed: bytes, shape: tuple[int, int]) -> NDArray:
    """Decode zlib over the four byte planes of little-endian int32 hundredths, to `shape`: [column, lead]."""
    planes = np.frombuffer(zlib.decompress(packed), np.uint8).reshape(4, -1)
    return np.ascontiguousarray(planes.T).view("<i4").reshape(shape)


def _encode_issues(hundredths: NDArray, median_indices: list[int]) -> list[bytes]:
    """Encode `hundredths`, [issue, column, lead], as `airq_core.store.forecast_codec` does in this format.

    `median_indices` gives each quantile column the index of its median, and every other column its own index.
    """
    units = np.gcd.reduce(np.maximum(hundredths, 0), axis=-1, keepdims=True, initial=_HUNDREDTHS_PER_UNIT)
    curvatures = np.diff(hundredths // units, 2, prepend=np.zeros((*hundredths.shape[:2], 2), np.int32))
    median_curvatures = curvatures[:, median_indices].clip(-_MAX_CURVATURE, _MAX_CURVATURE).astype(np.int64)
    covariances = np.vecdot(curvatures[..., 2:], median_curvatures[..., 2:])
    variances = np.vecdot(median_curvatures[..., 2:], median_curvatures[..., 2:])
    slopes = (16 * covariances // np.maximum(variances, 1)).clip(-_MAX_SLOPE, _MAX_SLOPE)
    slopes = np.where(np.arange(len(median_indices)) == median_indices, 0, slopes)[..., None]
    header = np.broadcast_arrays(units, np.array(median_indices)[:, None], slopes)
    residuals = curvatures - ((slopes * median_curvatures + 8) >> 4)
    rows = np.concatenate([*header, residuals], axis=-1, dtype=np.int32)
    return compress_rows(rows.reshape(len(rows), -1))


def _rename_blend_keys() -> None:
    """Rename the keys in the JSON of each stored blend, which holds one object for each resolution."""
    connection = op.get_bind()
    fits = sa.table("fits", sa.column("version"), sa.column("model"), sa.column("data", sa.LargeBinary))
    query = sa.select(fits.c.version, fits.c.data).filter_by(model="published")
    for version, data in connection.execute(query).all():
        try:
            blends = json.loads(data)
            renamed = {
                resolution: {_BLEND_KEY_RENAMES.get(key, key): value for key, value in blend.items()}
                for resolution, blend in blends.items()
            }
        except (AttributeError, ValueError):
            continue  # loading it marks it as damaged, and training then replaces it
        if renamed != blends:
            connection.execute(fits.update().filter_by(version=version).values(data=json.dumps(renamed).encode()))


def _fill_worst_findings() -> None:
    """Set each null `alerts.worst` to the worst of the episode's event findings and its newest finding."""
    connection = op.get_bind()
    alerts = sa.table("alerts", sa.column("id"), sa.column("finding", sa.JSON), sa.column("worst", sa.JSON))
    events = sa.table("alert_events", sa.column("id"), sa.column("alert_id"), sa.column("finding", sa.JSON))
    episodes = connection.execute(sa.select(alerts.c.id, alerts.c.finding).where(alerts.c.worst.is_(None))).all()
    for alert_id, newest_finding in episodes:
        event_findings = connection.scalars(
            sa.select(events.c.finding).filter_by(alert_id=alert_id).order_by(events.c.id)
        ).all()
        worst = reduce(merge_worst_findings, [*event_findings, newest_finding])
        connection.execute(alerts.update().filter_by(id=alert_id).values(worst=worst))


def _fill_easing_severities() -> None:
    """Set `alerts.easing_to` to the lowest severity for the episodes that have `quiet_since` without it."""
    alerts = sa.table("alerts", sa.column("quiet_since"), sa.column("easing_to", sa.JSON))
    update = alerts.update().where(alerts.c.quiet_since.is_not(None), alerts.c.easing_to.is_(None))
    op.get_bind().execute(update.values(easing_to={"threshold": 0, "colour": 0}))


def _delete_archive_fetches_without_rows() -> None:
    """Delete the `fetches` of archive days whose observations only an import holds, so that they are fetched again.

    Format 0001 recorded such a day as fetched but stored no second copy of its rows, so undoing the import lost it.
    """
    connection = op.get_bind()
    fetches = sa.table("fetches", sa.column("source"), sa.column("stamp", sa.DateTime))
    if connection.scalar(sa.select(fetches.c.source).filter_by(source="archive").limit(1)) is None:
        return
    select_days = sa.text(f"""
        SELECT DISTINCT observed_at - (observed_at + {_BEIJING_OFFSET_SECONDS}) % {_DAY_SECONDS} FROM observations
        WHERE source = 'archive' AND batch_id IN (SELECT id FROM batches WHERE kind = 'import') AND NOT EXISTS (
            SELECT 1 FROM other_observations AS other JOIN batches ON batches.id = other.batch_id
            WHERE other.city_id = observations.city_id AND other.resolution = observations.resolution
                AND other.observed_at = observations.observed_at AND other.source = 'archive' AND kind = 'fetch'
        )
    """)
    for unix_seconds in connection.scalars(select_days).all():
        day = _UNIX_EPOCH + timedelta(seconds=unix_seconds)
        connection.execute(fetches.delete().filter_by(source="archive", stamp=day))
