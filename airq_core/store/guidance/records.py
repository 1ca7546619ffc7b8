"""Loading, saving and deleting guidance. A changed value is added beside the old one, and the later batch wins."""

from collections.abc import Collection, Sequence
from datetime import datetime

import numpy as np
import pandas as pd
from sqlalchemy import ColumnElement, Connection, delete, func, select

from airq_core.clock import from_unix, to_unix
from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE
from airq_core.history.guidance import GUIDANCE_FIELDS, Guidance
from airq_core.history.guidance.blocks import BlockSet
from airq_core.history.guidance.tables import decode_table, encode_table
from airq_core.store.cities import load_city_ids, register_cities
from airq_core.store.covariates import PLAIN_WEATHER_STORE, compare_with_stored
from airq_core.store.guidance.block_table import (
    BLOCK_ID_BATCH_SIZE,
    build_source_filter,
    insert_blocks,
    load_blocks,
    load_headers,
    load_layouts,
)
from airq_core.store.guidance.codec import COMPRESSED_CODEC
from airq_core.store.observations import SaveCounts
from airq_core.store.schema.base import cities
from airq_core.store.schema.guidance import guidance, guidance_layouts
from airq_core.store.schema.observations import batches, weather
from airq_core.tabular.schemas import GUIDANCE_KEY, TIME_DTYPE

SAVE_ROW_BATCH_SIZE = 300_000
# In the table `weather`, the `batch_id` of the rows that are copies of the latest forecast.
LATEST_FORECAST_BATCH_ID = 0
_IS_FETCHED = select(batches.c.id).where(batches.c.id == guidance.c.batch_id, batches.c.kind == "fetch").exists()


def load_guidance(
    connection: Connection, places: Sequence[str], first: datetime, end: datetime, last_batch_id: int | None = None
) -> Guidance:
    """Load the guidance for `places` that origins from `first` to `end` can read, for valid times from `first` on.

    With `last_batch_id`, what later fetches and imports stored is omitted, whatever its issue time.
    """
    conditions = [guidance.c.last_valid_at >= to_unix(first), guidance.c.issued_at <= to_unix(end)]
    if last_batch_id is not None:
        conditions.append(guidance.c.batch_id <= last_batch_id)
    return Guidance(load_blocks(connection, places, *conditions, first_origin=first), end)


def load_guidance_table(
    connection: Connection, places: Sequence[str], first: datetime | None = None, last: datetime | None = None
) -> pd.DataFrame:
    """Load every issue's rows for `places` with a `valid_at` from `first` to `last`, in the guidance layout."""
    first = first or datetime(1, 1, 2)
    last = last or datetime(9999, 1, 1)
    conditions = [guidance.c.last_valid_at >= to_unix(first), guidance.c.first_valid_at <= to_unix(last)]
    table = decode_table(load_blocks(connection, places, *conditions))
    return table[table["valid_at"].between(first, last)].reset_index(drop=True)


def load_issues_between(
    connection: Connection, places: Sequence[str], sources: Collection[str], first: datetime, last: datetime
) -> pd.DataFrame:
    """Load the rows for `places` that `sources` issued from `first` to `last`, in the guidance layout."""
    conditions = [guidance.c.last_issued_at >= to_unix(first), guidance.c.issued_at <= to_unix(last)]
    table = decode_table(load_blocks(connection, places, build_source_filter(sources), *conditions))
    return table[table["issued_at"].between(first, last)]


def list_guidance_sources(connection: Connection) -> list[str]:
    """Return the name of every source of weather or pollutants that has ever been stored."""
    return list(connection.scalars(select(guidance_layouts.c.source).distinct()))


def list_pollutant_sources(connection: Connection) -> list[str]:
    """Return the sorted names of the sources whose pollutant forecasts have ever been stored."""
    return sorted({layout.source for layout in load_layouts(connection).values() if layout.kind == "pollutants"})


def get_guidance_span(connection: Connection, place: str) -> tuple[datetime, datetime] | None:
    """Return the first and last valid time of the guidance for `place`, or None if it has none."""
    query = select(func.min(guidance.c.first_valid_at), func.max(guidance.c.last_valid_at))
    city_id = load_city_ids(connection).get(place)
    first, last = connection.execute(query.where(guidance.c.city_id == city_id)).one()
    return None if first is None else (from_unix(first), from_unix(last))


def save_guidance(
    connection: Connection,
    table: pd.DataFrame,
    batch_id: int,
    *,
    keep_repeats: bool = False,
    watched: Collection[str] = (),
    copy_observed: bool = True,
) -> SaveCounts:
    """Save guidance, and return how many rows were new, changed and unchanged.

    Args:
        connection: A write transaction.
        table: Rows in the guidance layout of `airq_core.tabular.schemas`, with any subset of its fields.
        batch_id: The batch that the rows belong to. Each key may occur only once in a batch.
        keep_repeats: Whether to also save rows that equal stored ones, so that they survive the earlier batch's undo.
        watched: The places whose latest weather forecast is copied to the table `weather`.
        copy_observed: Whether the observed weather of every place is copied there too.
    """
    table = table[[*GUIDANCE_KEY, *(name for name in GUIDANCE_FIELDS if name in table)]]
    register_cities(connection, table["city"].unique())
    # Save in chunks of whole places, which bounds the memory.
    place_indices = pd.factorize(table["city"])[0]
    chunk_indices = (np.cumsum(np.bincount(place_indices)) // SAVE_ROW_BATCH_SIZE)[place_indices]
    counts = SaveCounts()
    for chunk_index in pd.unique(chunk_indices):
        chunk = table[chunk_indices == chunk_index]
        counts += _save_chunk(connection, chunk, batch_id, keep_repeats, watched)
        is_observed = chunk["source"] == OBSERVED_WEATHER_SOURCE
        if copy_observed and is_observed.any():
            PLAIN_WEATHER_STORE.save_rows(connection, chunk[is_observed], batch_id, keep_repeats=keep_repeats)
    return counts


def remove_guidance(connection: Connection, condition: ColumnElement[bool]) -> int:
    """Delete the rows of `guidance` that meet `condition`, and return how many hours and days they spanned.

    The copy of the latest forecast in the table `weather` is updated to match.
    """
    _, removed_blocks = load_headers(connection, list(load_city_ids(connection)), condition)
    connection.execute(delete(guidance).where(condition))
    _refresh_latest_forecasts(connection, removed_blocks, watched=())
    return int(removed_blocks.step_counts.sum())


def remove_batch_issue(connection: Connection, batch_id: int, source: str, issued_at: datetime) -> None:
    """Delete the guidance that `batch_id` holds of the issue of `source` at `issued_at`."""
    is_issue = build_source_filter([source]) & (guidance.c.issued_at == to_unix(issued_at))
    remove_guidance(connection, is_issue & (guidance.c.batch_id == batch_id))


def prune_guidance(connection: Connection, before: datetime) -> int:
    """Delete the fetched forecasts that end earlier than `before`. Return the hours and days deleted.

    Imported guidance and observed weather are kept.
    """
    is_any_place = guidance.c.city_id.in_(load_city_ids(connection).values())  # lets the query use the index
    is_fetched_forecast = _IS_FETCHED & ~build_source_filter([OBSERVED_WEATHER_SOURCE])
    is_expired = guidance.c.last_valid_at < to_unix(before)
    return remove_guidance(connection, is_any_place & is_expired & is_fetched_forecast)


def remove_fetched_spans(connection: Connection, span_ids: Sequence[int]) -> None:
    """Delete the fetched, but not the imported, guidance with `span_ids`, which come from `list_issue_spans`."""
    for start in range(0, len(span_ids), BLOCK_ID_BATCH_SIZE):
        remove_guidance(connection, guidance.c.id.in_(span_ids[start : start + BLOCK_ID_BATCH_SIZE]) & _IS_FETCHED)


def _save_chunk(
    connection: Connection, table: pd.DataFrame, batch_id: int, keep_repeats: bool, watched: Collection[str]
) -> SaveCounts:
    """Save the rows of `table` that have a value. The arguments are those of `save_guidance`."""
    fields = [name for name in GUIDANCE_FIELDS if name in table]
    if not fields:
        return SaveCounts()
    table = table[np.any([np.isfinite(table[name].to_numpy(float)) for name in fields], axis=0)]
    if table.empty:
        return SaveCounts()

    blocks = encode_table(table.assign(batch_id=batch_id), COMPRESSED_CODEC)
    counts = SaveCounts(new=len(table))
    stored_blocks = load_blocks(
        connection,
        blocks.places,
        build_source_filter({layout.source for layout in blocks.layouts}),
        guidance.c.last_valid_at >= to_unix(table["valid_at"].min()),
        guidance.c.last_issued_at >= to_unix(table["issued_at"].min()),
        guidance.c.issued_at <= to_unix(table["issued_at"].max()),
    )
    if len(stored_blocks):
        rounded_rows = decode_table(blocks)
        new_values = rounded_rows[list(GUIDANCE_FIELDS)].to_numpy()
        stored_rows = rounded_rows[list(GUIDANCE_KEY)].merge(decode_table(stored_blocks), how="left")
        is_different, counts = compare_with_stored(new_values, stored_rows[list(GUIDANCE_FIELDS)].to_numpy())
        if not keep_repeats:
            blocks = encode_table(rounded_rows[is_different].assign(batch_id=batch_id), COMPRESSED_CODEC)
    insert_blocks(connection, blocks)
    _refresh_latest_forecasts(connection, blocks, watched)
    return counts


def _refresh_latest_forecasts(connection: Connection, changed_blocks: BlockSet, watched: Collection[str]) -> None:
    """Update the copy of the latest forecast in the table `weather`, after `changed_blocks` were inserted or deleted.

    It covers the `watched` places, and every place that already has such a copy.
    """
    is_weather_forecast = [
        layout.kind == "weather" and layout.source != OBSERVED_WEATHER_SOURCE for layout in changed_blocks.layouts
    ]
    headers = changed_blocks.headers[changed_blocks.map_layouts(is_weather_forecast)]
    if not len(headers):
        return
    copies = select(weather.c.city_id).where(
        weather.c.city_id == cities.c.id, weather.c.batch_id == LATEST_FORECAST_BATCH_ID
    )
    needs_copy = cities.c.name.in_(list(watched)) | copies.exists()
    city_ids = load_city_ids(connection, cities.c.name.in_(changed_blocks.places), needs_copy)
    for place_index in np.unique(headers["place"]):
        place = changed_blocks.places[place_index]
        if place in city_ids:
            place_headers = headers[headers["place"] == place_index]
            span = np.array([place_headers["first_valid_at"].min(), place_headers["last_valid_at"].max()], TIME_DTYPE)
            _copy_latest_forecast(connection, place, city_ids[place], *span.tolist())


def _copy_latest_forecast(connection: Connection, place: str, city_id: int, first: datetime, last: datetime) -> None:
    """Rewrite the latest forecast of `place` in the table `weather`, for the valid times from `first` to `last`."""
    is_copy = (weather.c.city_id == city_id) & (weather.c.batch_id == LATEST_FORECAST_BATCH_ID)
    connection.execute(delete(weather).where(is_copy, weather.c.valid_at.between(to_unix(first), to_unix(last))))
    rows = load_guidance_table(connection, [place], first, last)
    rows = rows.loc[rows["source"] != OBSERVED_WEATHER_SOURCE, list(PLAIN_WEATHER_STORE.columns)]
    rows = rows.dropna(subset=PLAIN_WEATHER_STORE.value_columns, how="all").sort_values("issued_at", kind="stable")
    latest_rows = rows.groupby(["city", "resolution", "valid_at"]).last().reset_index()
    PLAIN_WEATHER_STORE.insert_rows(connection, latest_rows, LATEST_FORECAST_BATCH_ID)
