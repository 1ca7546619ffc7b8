"""Store the packed sums from which scores are computed, and the state that lets scoring resume where it stopped."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, func, insert, select

from airq_core.clock import from_unix
from airq_core.domain.variables import RESOLUTIONS, Resolution
from airq_core.store.cities import build_city_id_subquery
from airq_core.store.issues import ANY_MODEL
from airq_core.store.schema.base import cities
from airq_core.store.schema.forecasts import issues
from airq_core.store.schema.scores import changed_spans, score_progress, score_sums

BEFORE_ANY_FORECAST = datetime(1900, 1, 1)
DAY_SECONDS = 24 * 3600


class ScoringProgress(NamedTuple):
    """How much of the stored forecasts the score sums cover."""

    last_issue_id: int = 0  # they cover the issues up to this one
    through: datetime = BEFORE_ANY_FORECAST  # and the valid days before this one
    final_before: datetime = BEFORE_ANY_FORECAST  # earlier sums are final, since their members' issues were pruned


def load_progress(connection: Connection) -> ScoringProgress:
    """Load the scoring progress, or the initial one if nothing has been scored."""
    row = connection.execute(select(score_progress)).first()
    return ScoringProgress(*row) if row else ScoringProgress()


def save_progress(connection: Connection, progress: ScoringProgress) -> None:
    """Replace the stored scoring progress."""
    connection.execute(delete(score_progress))
    connection.execute(insert(score_progress).values(progress._asdict()))


def record_changed_times(connection: Connection, observed_at: ArrayLike) -> None:
    """Record that the observations at these Unix times were added, revised or removed, as spans of whole UTC days."""
    days = np.unique(np.asarray(observed_at, np.int64) // DAY_SECONDS)
    if not len(days):
        return
    consecutive_runs = np.split(days * DAY_SECONDS, np.flatnonzero(np.diff(days) > 1) + 1)
    spans = [{"first": int(run[0]), "last": int(run[-1]) + DAY_SECONDS - 1} for run in consecutive_runs]
    connection.execute(insert(changed_spans), spans)


def list_changed_spans(connection: Connection) -> list[tuple[datetime, datetime]]:
    """List the first and last time of each span in which observations have changed since the last scoring."""
    return [(from_unix(first), from_unix(last)) for first, last in connection.execute(select(changed_spans).distinct())]


def pop_changed_spans(connection: Connection) -> list[tuple[datetime, datetime]]:
    """Return the spans of `list_changed_spans`, and delete them."""
    spans = list_changed_spans(connection)
    connection.execute(delete(changed_spans))
    return spans


def find_origins_after_issue(connection: Connection, issue_id: int) -> tuple[int, Sequence[Row]]:
    """Return the highest issue id (at least `issue_id`), and each distinct key of the issues after `issue_id`.

    A key is a row of `city_id`, `resolution` and `origin`.
    """
    later_keys = select(*issues.c["city_id", "resolution", "origin"]).where(issues.c.id > issue_id)
    max_issue_id = connection.scalar(select(func.max(issues.c.id))) or 0
    # Not DISTINCT, for which SQLite would read the whole index of origins.
    return max(max_issue_id, issue_id), list(set(connection.execute(later_keys)))


def list_cities_with_issues(connection: Connection, first: datetime, last: datetime) -> Sequence[Row]:
    """List the `id` and `name` of each city that has an issue with an origin from `first` to `last` inclusive."""
    city_issues = select(issues.c.id).where(
        issues.c.city_id == cities.c.id,
        ANY_MODEL,
        issues.c.resolution.in_(RESOLUTIONS),
        issues.c.origin.between(first, last),
    )
    return connection.execute(select(cities.c.id, cities.c.name).where(city_issues.exists())).all()


def delete_issues(connection: Connection, model: str, resolution: Resolution, before: datetime) -> int:
    """Delete and count the issues of `model` with origins earlier than `before`."""
    statement = delete(issues).where(
        issues.c.city_id.in_(select(cities.c.id)),
        issues.c.model == model,
        issues.c.resolution == resolution,
        issues.c.origin < before,
    )
    return connection.execute(statement).rowcount


def load_sums(
    connection: Connection, city: str, resolution: Resolution, first: datetime, end: datetime
) -> Sequence[Row]:
    """Load the `day`, `model` and `packed` sums of `city` for the days from `first` up to, but excluding, `end`."""
    query = select(*score_sums.c["day", "model", "packed"]).where(
        score_sums.c.city_id == build_city_id_subquery(city), *_build_period_filters(resolution, first, end)
    )
    return connection.execute(query.order_by(score_sums.c.day)).all()


def load_digests(
    connection: Connection, city_ids: Sequence[int], resolution: Resolution, first: datetime, end: datetime
) -> dict[tuple[int, datetime], str]:
    """Load the digest of the observations behind each day's sums, by city id and day, from `first` and before `end`."""
    query = select(*score_sums.c["city_id", "day", "digest"]).where(
        score_sums.c.city_id.in_(city_ids), *_build_period_filters(resolution, first, end)
    )
    return {(city_id, day): digest for city_id, day, digest in connection.execute(query)}


def replace_sums(
    connection: Connection,
    resolution: Resolution,
    outdated: Collection[tuple[int, datetime]],
    rows: Sequence[tuple[int, datetime, str, str, bytes]],
) -> None:
    """Delete the sums of each city id and day in `outdated`, and insert `rows`: (city id, day, model, digest, sums)."""
    if outdated:
        statement = delete(score_sums).filter_by(
            city_id=bindparam("outdated_city_id"), resolution=resolution, day=bindparam("outdated_day")
        )
        connection.execute(statement, [{"outdated_city_id": city_id, "outdated_day": day} for city_id, day in outdated])
    if rows:
        column_names = ("city_id", "day", "model", "digest", "packed")
        records = [dict(zip(column_names, row, strict=True), resolution=resolution) for row in rows]
        connection.execute(insert(score_sums), records)


def list_scored_months(connection: Connection, city: str, resolution: Resolution) -> list[datetime]:
    """List the first day of each month for which `city` has score sums, oldest first."""
    days = select(score_sums.c.day).filter_by(city_id=build_city_id_subquery(city), resolution=resolution).distinct()
    return sorted({day.replace(day=1) for day in connection.scalars(days)})


def _build_period_filters(resolution: Resolution, first: datetime, end: datetime) -> list[ColumnElement[bool]]:
    """Build the conditions for the sums of `resolution` on the days from `first` up to, but excluding, `end`."""
    return [score_sums.c.resolution == resolution, score_sums.c.day >= first, score_sums.c.day < end]
