"""Store and load what explains a published daily issue: its contributions, and which guidance it could read.

`explanations.packed` is one row of `byte_planes`. For each of VARIABLES it holds the number of steps in one unit, and
then the [lead, factor] contributions in those steps. `baseline` is not stored: it is the published value minus the
other factors, so the rounded factors still sum to that value.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, func, insert, select

from airq_core.domain.contributions import FACTORS, Contributions
from airq_core.domain.forecast import ROUNDING_SCALES
from airq_core.domain.variables import PUBLISHED, VARIABLES
from airq_core.store.byte_planes import compress_rows, decompress_rows
from airq_core.store.issues import SELECT_ISSUES, Issue, preload_forecasts
from airq_core.store.schema.base import cities
from airq_core.store.schema.forecasts import explanations, issues
from airq_core.store.schema.observations import batches


def get_last_batch_id(connection: Connection) -> int:
    """Return the ID of the newest fetch or import, or 0 if there is none."""
    return connection.scalar(select(func.max(batches.c.id))) or 0


def save_explanations(
    connection: Connection, origin: datetime, contributions_by_city: Mapping[str, NDArray], last_batch_id: int
) -> None:
    """Attach each city's [lead, variable, factor] contributions to its published daily issues from `origin`.

    An issue gets them only if it has none yet and they sum to its values. `last_batch_id` is the result of
    `get_last_batch_id` at the time when their history was loaded.
    """
    query = SELECT_ISSUES.where(
        cities.c.name.in_(list(contributions_by_city)),
        issues.c.model == PUBLISHED,
        issues.c.resolution == "daily",
        issues.c.origin == origin,
        ~select(explanations.c.issue_id).where(explanations.c.issue_id == issues.c.id).exists(),
    )
    unexplained_issues = [Issue(*row) for row in connection.execute(query)]
    preload_forecasts(unexplained_issues)
    rows = []
    for issue in unexplained_issues:
        values = contributions_by_city[issue.city][: len(issue.leads)]
        published = issue.forecast.value[0, 0]
        if len(values) == len(published) and np.allclose(values.sum(axis=-1), published, equal_nan=True):
            content = {"factors": " ".join(FACTORS[1:]), "packed": _encode_contributions(values[..., 1:])}
            rows.append({"issue_id": issue.id, "last_batch_id": last_batch_id} | content)
    if rows:
        connection.execute(insert(explanations), rows)


def load_contributions(connection: Connection, issue_list: Iterable[Issue]) -> dict[int, Contributions]:
    """Return the contributions by issue ID. An issue that was stored without any is omitted."""
    issues_by_id = {issue.id: issue for issue in issue_list}
    rows = connection.execute(select(explanations).where(explanations.c.issue_id.in_(list(issues_by_id)))).all()
    preload_forecasts(issues_by_id[row.issue_id] for row in rows)
    return {
        row.issue_id: _decode_contributions(row.packed, row.factors.split(), issues_by_id[row.issue_id]) for row in rows
    }


def load_last_batch_ids(connection: Connection, issue_list: Iterable[Issue]) -> dict[int, int]:
    """Return, by issue ID, the newest batch that existed when the issue was made, where that was recorded."""
    query = select(explanations.c.issue_id, explanations.c.last_batch_id)
    return dict(connection.execute(query.where(explanations.c.issue_id.in_([issue.id for issue in issue_list]))).all())


def _encode_contributions(values: NDArray) -> bytes:
    """Round [lead, variable, stored factor] `values` as forecasts are rounded, and compress them. NaN becomes 0."""
    steps = np.rint(np.nan_to_num(values) * ROUNDING_SCALES[:, None]).swapaxes(0, 1).reshape(len(VARIABLES), -1)
    return compress_rows(np.column_stack([ROUNDING_SCALES, steps]).astype(np.int32).reshape(1, -1))[0]


def _decode_contributions(packed: bytes, stored_factors: list[str], issue: Issue) -> Contributions:
    """Invert `_encode_contributions`, and derive `baseline` from the published values of `issue`."""
    lead_count = len(issue.leads)
    integers = decompress_rows([packed], (len(VARIABLES), 1 + lead_count * len(stored_factors)))[0]
    stored = (integers[:, 1:] / integers[:, :1]).reshape(len(VARIABLES), lead_count, -1).swapaxes(0, 1)
    published = issue.forecast.value[0, 0]
    values = np.zeros((*published.shape, len(FACTORS)))
    values[..., [FACTORS.index(factor) for factor in stored_factors]] = stored
    values[..., 0] = (published - stored.sum(axis=-1)).round(2)
    values[np.isnan(published)] = np.nan
    return Contributions(issue.get_valid_time(issue.first_lead), values)
