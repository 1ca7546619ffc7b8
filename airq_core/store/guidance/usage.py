"""List the sources that supplied forecasts for some places and times, without reading any value.

It imports neither NumPy nor pandas, so that `airq status` stays quick.
"""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy import Connection, func, select

from airq_core.clock import from_unix, to_unix
from airq_core.domain.variables import POLLUTANTS
from airq_core.store.cities import find_city_ids
from airq_core.store.schema.guidance import guidance, guidance_layouts
from airq_core.store.schema.observations import batches

if TYPE_CHECKING:
    from airq_core.history.guidance.blocks import GuidanceKind


@dataclass(frozen=True)
class SourceUsage:
    """What one source supplied, either by imports or by fetches."""

    source: str
    kind: "GuidanceKind"
    is_fetched: bool
    last_issued_at: datetime


def list_source_usages(
    connection: Connection, places: Collection[str], as_of: datetime, min_valid_at: datetime
) -> list[SourceUsage]:
    """List the sources that had issued, by `as_of`, forecasts for `places` that reach `min_valid_at` or later.

    Observed weather and reanalysis are not listed.
    """
    group_columns = guidance_layouts.c.source, guidance_layouts.c.fields, batches.c.kind
    query = (
        select(*group_columns, func.max(guidance.c.last_issued_at))
        .join_from(guidance, guidance_layouts, guidance_layouts.c.id == guidance.c.layout_id)
        .join(batches, batches.c.id == guidance.c.batch_id)
        .where(
            guidance.c.city_id.in_(find_city_ids(connection, places).values()),
            guidance.c.last_valid_at >= to_unix(min_valid_at),
            guidance.c.issued_at <= to_unix(as_of),
            guidance.c.last_issued_at < guidance.c.last_valid_at,
        )
        .group_by(*group_columns)
    )
    issue_times: dict[tuple[str, GuidanceKind, bool], datetime] = {}
    for source, fields, batch_kind, last_issued_at in connection.execute(query):
        kind: GuidanceKind = "pollutants" if fields.partition(":")[0] in POLLUTANTS else "weather"
        key = (source, kind, batch_kind == "fetch")
        # A rolling block can begin before `as_of` and continue after it.
        issued_at = min(from_unix(last_issued_at), as_of)
        issue_times[key] = max(issued_at, issue_times.get(key, issued_at))
    return [SourceUsage(*key, issued_at) for key, issued_at in sorted(issue_times.items())]
