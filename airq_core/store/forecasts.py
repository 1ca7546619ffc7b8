"""Write forecasts as issues. An issue is never edited: a repeat adds nothing, and a changed forecast is a new issue."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sqlalchemy import Connection, Table, delete, insert, select

from airq_core.domain.forecast import PRIMARY_COLUMNS, Forecast
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import PUBLISHED, Resolution
from airq_core.store.bulk import insert_frame
from airq_core.store.cities import register_cities
from airq_core.store.forecast_codec import encode_forecasts
from airq_core.store.issues import SELECT_ISSUES, IssueMode, find_newest_issues, stack_issues
from airq_core.store.rows import insert_row
from airq_core.store.schema.forecasts import issues, layouts, newest_forecasts, provenances

# These change every hour, so sharing them would save nothing.
PER_ISSUE_DETAIL_KEYS = ("newest_observation", "dust_upwind")
STORED_TIME_FORMAT = "%Y-%m-%d %H:%M:%S.%f"  # as SQLAlchemy writes a DateTime, which a bulk insert bypasses


class _IssueContent(NamedTuple):
    """The fields that decide whether an issue repeats an earlier one from the same origin."""

    columns: str
    packed: bytes
    fallback: str | None


def save_forecast(
    connection: Connection,
    model: str,
    forecast: Forecast,
    issued_at: datetime,
    *,
    modes: Mapping[str, IssueMode] | None = None,
    fallbacks: Mapping[str, str] | None = None,
    details: Mapping[str, dict[str, Any]] | None = None,
) -> list[str]:
    """Store a forecast from one origin as one issue for each city, and return the cities that got a new issue.

    A city gets none if it has no values, or if its last issue from that origin has the same values and fallback label.
    Trailing leads without values are dropped. For the model `published`, `newest_forecasts` is refreshed too.

    Args:
        modes: The mode by city. The default is live.
        fallbacks: The fallback label by city.
        details: JSON-serializable details by city, such as the members' weights.
    """
    lead_indices = np.flatnonzero(np.isfinite(forecast.value).any(axis=(0, 1, 3)))
    if not len(lead_indices):
        return []
    forecast = forecast.reindex_leads(forecast.leads[: lead_indices[-1] + 1]).round_values()
    modes = modes or {}
    fallbacks = fallbacks or {}
    details = details or {}
    (origin,) = forecast.origins.to_pydatetime()
    city_ids = register_cities(connection, forecast.cities)
    key = {"model": model, "resolution": forecast.resolution, "origin": origin}
    stored_contents = _load_last_contents(connection, key, [city_ids[city] for city in forecast.cities])

    rows: dict[str, dict[str, Any]] = {}
    layout_ids: dict[str, int] = {}
    for city, (columns, packed) in _encode_by_city(forecast).items():
        mode = modes.get(city, IssueMode.LIVE)
        stored_content = stored_contents.get((city, mode)) or stored_contents.get((city, IssueMode.LIVE))
        if stored_content == _IssueContent(columns, packed, fallbacks.get(city)):
            continue
        if columns not in layout_ids:
            layout_ids[columns] = _register_layout(connection, model, forecast, columns)
        rows[city] = {
            **key,
            "city_id": city_ids[city],
            "issued_at": issued_at,
            "mode": mode,
            "layout_id": layout_ids[columns],
            "packed": packed,
            "fallback": fallbacks.get(city),
            "details": details.get(city, {}),
        }
    if not rows:
        return []
    if model == PUBLISHED:
        connection.execute(insert(issues), _move_details_to_provenances(connection, list(rows.values())))
        refresh_newest_forecasts(connection, forecast.resolution, list(rows), max(issued_at, origin))
    else:
        connection.execute(insert(issues), list(rows.values()))
    return list(rows)


def refresh_newest_forecasts(
    connection: Connection, resolution: Resolution, names: Sequence[str], now: datetime
) -> None:
    """Rewrite the rows of `newest_forecasts`, the table for users' own SQL, from the issues in effect at `now`.

    Only the rows of `resolution` and of the cities in `names` are replaced.
    """
    table = newest_forecasts
    connection.execute(delete(table).where(table.c.resolution == resolution, table.c.city.in_(names)))
    newest_issues = list(find_newest_issues(connection, resolution, now, names).values())
    if not newest_issues:
        return
    forecast = stack_issues(newest_issues)
    lead_count = len(forecast.leads)
    value_columns = {name: values.ravel() for name, values in forecast.get_columns().items() if name in table.c}
    rows = pd.DataFrame(value_columns).assign(
        city=np.repeat([issue.city for issue in newest_issues], lead_count),
        resolution=resolution,
        lead=np.tile(forecast.leads, len(newest_issues)),
        origin=forecast.origins.strftime(STORED_TIME_FORMAT).repeat(lead_count),
        issued_at=np.repeat([issue.issued_at.strftime(STORED_TIME_FORMAT) for issue in newest_issues], lead_count),
        valid_at=pd.DatetimeIndex(forecast.valid_at.ravel()).strftime(STORED_TIME_FORMAT),
        primary_pollutant=format_pollutant_names(forecast.primary).ravel(),
        fallback=np.repeat(np.array([issue.fallback for issue in newest_issues], object), lead_count),
    )
    last_leads = np.repeat([issue.last_lead for issue in newest_issues], lead_count)
    insert_frame(connection, table, rows[rows["lead"] <= last_leads])


def _load_last_contents(
    connection: Connection, key: Mapping[str, Any], city_ids: Sequence[int]
) -> dict[tuple[str, str], _IssueContent]:
    """Load the content of the last stored issue, by city and mode, among those whose columns equal `key`."""
    matches_key = [issues.c[name] == value for name, value in key.items()]
    query = SELECT_ISSUES.where(*matches_key, issues.c.city_id.in_(city_ids)).order_by(issues.c.id)
    return {
        (row.city, row.mode): _IssueContent(row.columns, row.packed, row.fallback) for row in connection.execute(query)
    }


def _encode_by_city(forecast: Forecast) -> dict[str, tuple[str, bytes]]:
    """Encode a one-origin forecast for each city that has values, leaving out the columns that are empty for that city.

    Returns:
        By city, in the forecast's order: the space-separated column names, and the encoded bytes.
    """
    columns = forecast.get_columns()
    column_names = np.array(list(columns))
    values = np.stack([column[0] for column in columns.values()], axis=1)  # [city, column, lead]
    column_masks = np.isfinite(values).any(axis=2)  # [city, column]
    column_masks[:, np.isin(column_names, PRIMARY_COLUMNS)] = forecast.primary[0].any(axis=(1, 2))[:, None]

    city_indices_by_mask = defaultdict(list)
    for city_index in np.flatnonzero(np.isfinite(forecast.value[0]).any(axis=(1, 2))).tolist():
        city_indices_by_mask[column_masks[city_index].tobytes()].append(city_index)

    encoded: dict[int, tuple[str, bytes]] = {}
    for city_indices in city_indices_by_mask.values():
        column_mask = column_masks[city_indices[0]]
        stored_names = column_names[column_mask].tolist()
        packed_issues = encode_forecasts(values[np.ix_(city_indices, column_mask)], stored_names)
        for city_index, packed in zip(city_indices, packed_issues, strict=True):
            encoded[city_index] = (" ".join(stored_names), packed)
    return {forecast.cities[city_index]: encoded[city_index] for city_index in sorted(encoded)}


def _move_details_to_provenances(connection: Connection, rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Store each distinct set of shared details once in `provenances`.

    Returns:
        Copies of the issue `rows` that have a `provenance_id`, and only PER_ISSUE_DETAIL_KEYS in their `details`.
    """
    ids_by_digest: dict[str, int] = {}
    linked_rows = []
    for row in rows:
        shared_details = dict(row["details"])
        issue_details = {name: shared_details.pop(name) for name in PER_ISSUE_DETAIL_KEYS if name in shared_details}
        digest = blake2b(json.dumps(shared_details).encode(), digest_size=16).hexdigest()
        if digest not in ids_by_digest:
            ids_by_digest[digest] = _find_or_insert(connection, provenances, {"digest": digest}, details=shared_details)
        linked_rows.append(row | {"details": issue_details, "provenance_id": ids_by_digest[digest]})
    return linked_rows


def _register_layout(connection: Connection, model: str, forecast: Forecast, columns: str) -> int:
    """Return the id of the layout with this model, these columns and the forecast's leads, inserting it if new."""
    layout = {
        "model": model,
        "resolution": forecast.resolution,
        "columns": columns,
        "first_lead": forecast.leads[0],
        "last_lead": forecast.leads[-1],
    }
    return _find_or_insert(connection, layouts, layout)


def _find_or_insert(connection: Connection, table: Table, key: Mapping[str, Any], **other_columns: Any) -> int:
    """Return the id of the row of `table` that matches `key`, inserting one with `other_columns` if there is none."""
    existing_id = connection.scalar(select(table.c.id).filter_by(**key))
    return existing_id or insert_row(connection, table, {**key, **other_columns})
