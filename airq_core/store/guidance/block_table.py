"""Reading and inserting the rows of the table `guidance`. Each row is one block, with a compressed payload."""

from collections.abc import Collection, Sequence
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Integer, cast, select

from airq_core.history.guidance.blocks import (
    HEADER_DTYPE,
    INFINITE_SECONDS,
    TIME_FIELDS,
    BlockLayout,
    BlockSet,
    to_seconds,
)
from airq_core.history.guidance.search import count_required_steps
from airq_core.store.bulk import from_unix_seconds, insert_frame, select_numbers, select_tuples, to_unix_seconds
from airq_core.store.cities import find_city_ids, load_city_ids
from airq_core.store.guidance.codec import COMPRESSED_CODEC
from airq_core.store.guidance.spill_file import SpillFile
from airq_core.store.rows import insert_row
from airq_core.store.schema.guidance import guidance, guidance_layouts

BLOCK_ID_BATCH_SIZE = 5_000
# About 150 MB. Two years of national guidance, which only training reads, are ten times as many.
MAX_BLOCKS_IN_MEMORY = 50_000


def build_source_filter(sources: Collection[str]) -> ColumnElement[bool]:
    """Return the condition that a row of `guidance` was issued by one of `sources`."""
    return guidance.c.layout_id.in_(select(guidance_layouts.c.id).where(guidance_layouts.c.source.in_(sources)))


def load_layouts(connection: Connection) -> dict[int, BlockLayout]:
    """Return every stored layout by its ID."""
    layouts = {}
    for layout_id, source, resolution, field_text in connection.execute(select(guidance_layouts)):
        fields, decimals = zip(*(entry.split(":") for entry in field_text.split()), strict=True)
        layouts[layout_id] = BlockLayout(source, resolution, fields, tuple(map(int, decimals)))
    return layouts


def load_headers(
    connection: Connection, places: Sequence[str], *conditions: ColumnElement[bool]
) -> tuple[NDArray, BlockSet]:
    """Return the row IDs and the blocks of `places` that meet `conditions`, in order of issue and without payloads."""
    city_ids_by_name = find_city_ids(connection, list(places))
    stored_places = sorted(city_ids_by_name)
    place_ids = [city_ids_by_name[place] for place in stored_places]
    columns = [*guidance.c[("id", "city_id", "layout_id", "batch_id", *TIME_FIELDS)], cast(guidance.c.whole, Integer)]
    query = select(*columns).where(guidance.c.city_id.in_(place_ids), *conditions)
    rows = select_numbers(connection, query.order_by(guidance.c.issued_at, guidance.c.id)).astype(np.int64)
    block_ids, city_ids, layout_ids, batch_ids, *unix_times, is_complete = rows.T

    headers = np.empty(len(rows), HEADER_DTYPE)
    used_layout_ids, headers["layout"] = np.unique(layout_ids, return_inverse=True)
    headers["place"] = pd.Index(place_ids).get_indexer(city_ids)
    headers["batch_id"] = batch_ids
    headers["is_complete"] = is_complete
    for name, unix_seconds in zip(TIME_FIELDS, unix_times, strict=True):
        headers[name] = to_seconds(from_unix_seconds(unix_seconds))

    layouts = load_layouts(connection)
    used_layouts = tuple(layouts[layout_id] for layout_id in used_layout_ids)
    return block_ids, BlockSet(tuple(stored_places), used_layouts, headers, COMPRESSED_CODEC)


def load_blocks(
    connection: Connection,
    places: Sequence[str],
    *conditions: ColumnElement[bool],
    first_origin: datetime | None = None,
) -> BlockSet:
    """Return the blocks of `places` that meet `conditions`, in order of issue and with their payloads.

    With `first_origin`, issues that were superseded by then are omitted. The payloads of more than
    MAX_BLOCKS_IN_MEMORY blocks are held in a temporary file.
    """
    block_ids, blocks = load_headers(connection, places, *conditions)
    if first_origin:
        origins = to_seconds(first_origin)[None]
        step_counts = count_required_steps(blocks, origins, origins, np.array([INFINITE_SECONDS]))
        is_required = (step_counts > 0) | (blocks.headers["issued_at"] > origins)
        block_ids = block_ids[is_required]
        blocks = blocks.select_blocks(is_required)

    spill_file = SpillFile() if len(block_ids) > MAX_BLOCKS_IN_MEMORY else None
    id_order = np.argsort(block_ids)
    for start in range(0, len(id_order), BLOCK_ID_BATCH_SIZE):
        indices = id_order[start : start + BLOCK_ID_BATCH_SIZE]
        query = select(guidance.c.packed).where(guidance.c.id.in_(block_ids[indices].tolist())).order_by(guidance.c.id)
        payloads = [payload for (payload,) in select_tuples(connection, query)]
        blocks.headers["payload"][indices] = spill_file.append_payloads(payloads) if spill_file else payloads
    return blocks


def insert_blocks(connection: Connection, blocks: BlockSet) -> None:
    """Insert `blocks`, and any new layout. Their codec must be COMPRESSED_CODEC, and their places registered."""
    headers = blocks.headers
    city_ids = load_city_ids(connection)
    columns = {"batch_id": headers["batch_id"], "whole": headers["is_complete"], "packed": headers["payload"]}
    columns |= {name: to_unix_seconds(headers[name]) for name in TIME_FIELDS}
    columns["city_id"] = np.array([city_ids[place] for place in blocks.places], int)[headers["place"]]
    columns["layout_id"] = blocks.map_layouts(_register_layouts(connection, blocks.layouts), int)
    insert_frame(connection, guidance, pd.DataFrame(columns))


def _register_layouts(connection: Connection, layouts: Sequence[BlockLayout]) -> list[int]:
    """Return the ID of each of `layouts`, inserting those that are new."""
    layout_ids = {layout: layout_id for layout_id, layout in load_layouts(connection).items()}
    for layout in layouts:
        if layout not in layout_ids:
            entries = [f"{name}:{decimals}" for name, decimals in zip(layout.fields, layout.decimals, strict=True)]
            row = {"source": layout.source, "resolution": layout.resolution, "fields": " ".join(entries)}
            layout_ids[layout] = insert_row(connection, guidance_layouts, row)
    return [layout_ids[layout] for layout in layouts]
