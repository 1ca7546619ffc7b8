"""The values that recent imports sampled from gridded forecasts, so that a run can arrive in several imports.

A later file needs the earlier ones for its running totals, its other wind component, and its nested domains.
"""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection, Row, delete, func, select

from airq_core.clock import from_unix
from airq_core.store.guidance.block_table import build_source_filter
from airq_core.store.rows import insert_row
from airq_core.store.schema.guidance import grid_samples, guidance

MAX_RUNS_PER_SOURCE = 4


def save_grid_samples(
    connection: Connection,
    batch_id: int,
    source: str,
    started_at: datetime,
    written_at: datetime | None,
    payload: bytes,
) -> None:
    """Save a part of a run, and delete all but the `MAX_RUNS_PER_SOURCE` most recently imported runs of `source`."""
    row = {"batch_id": batch_id, "source": source, "started_at": started_at, "written_at": written_at}
    insert_row(connection, grid_samples, row | {"packed": payload})
    is_source = grid_samples.c.source == source
    runs = select(grid_samples.c.started_at).where(is_source).group_by(grid_samples.c.started_at)
    recent_starts = connection.scalars(runs.order_by(func.max(grid_samples.c.id).desc()).limit(MAX_RUNS_PER_SOURCE))
    connection.execute(delete(grid_samples).where(is_source, grid_samples.c.started_at.not_in(recent_starts.all())))


def load_grid_samples(connection: Connection, source: str, started_at: datetime) -> Sequence[Row]:
    """Load the rows of `grid_samples` for each saved part of a run, in the order of their imports."""
    query = select(grid_samples).where(grid_samples.c.source == source, grid_samples.c.started_at == started_at)
    return connection.execute(query.order_by(grid_samples.c.id)).all()


def list_continued_runs(connection: Connection, batch_id: int) -> Sequence[Row]:
    """List the `source` and `started_at` of the runs of import `batch_id` of which a later import has a part."""
    runs = select(grid_samples.c.source, grid_samples.c.started_at)
    query = runs.where(grid_samples.c.batch_id == batch_id).intersect(runs.where(grid_samples.c.batch_id > batch_id))
    return connection.execute(query).all()


def find_part_issue_time(connection: Connection, part: Row) -> datetime | None:
    """Return the `issued_at` of the guidance that the import of `part`, a row of `grid_samples`, stored for it.

    The parts and the issues of one import and source are paired in order. Return None if their numbers differ.
    """
    parts = select(grid_samples.c.id).where(
        grid_samples.c.batch_id == part.batch_id, grid_samples.c.source == part.source
    )
    part_ids = connection.scalars(parts.order_by(grid_samples.c.written_at, grid_samples.c.started_at)).all()
    issues = select(guidance.c.issued_at).where(
        guidance.c.batch_id == part.batch_id, build_source_filter([part.source])
    )
    issue_times = connection.scalars(issues.distinct().order_by(guidance.c.issued_at)).all()
    return from_unix(issue_times[part_ids.index(part.id)]) if len(issue_times) == len(part_ids) else None
