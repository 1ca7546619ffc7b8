"""Conversion between blocks and DataFrames in the guidance layout of `airq_core.tabular.schemas`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.errors import UsageError
from airq_core.history.guidance.blocks import (
    DAY_SECONDS,
    FIELDS_BY_KIND,
    GUIDANCE_FIELDS,
    HEADER_DTYPE,
    MISSING_INTEGER,
    STEP_SECONDS,
    BlockCodec,
    BlockLayout,
    BlockSet,
    to_seconds,
)
from airq_core.tabular.schemas import TIME_DTYPE, check_resolutions

# The number of decimals that each field is rounded to.
FIELD_DECIMALS = dict.fromkeys(GUIDANCE_FIELDS, 1) | {
    "wind_direction": 0,
    "wind_direction_100m": 0,
    "boundary_layer_height": 0,
    "radiation": 0,
    "cloud_cover": 0,
    "precipitation": 2,
    "sunshine": 2,
    "co": 3,
}
MAX_INTEGER = 2**29  # so that the difference from MISSING_INTEGER fits in int32
MAX_ROLLING_STEPS = 240


class _RowKeys(NamedTuple):
    """The integer keys of a table's rows, each as [row]. Times are in seconds."""

    place: NDArray
    batch_id: NDArray
    issued_at: NDArray
    valid_at: NDArray


def encode_table(table: pd.DataFrame, codec: BlockCodec) -> BlockSet:
    """Round the values of `table`, split them into blocks and encode those with `codec`.

    Args:
        table: Rows in the guidance layout, with any subset of the fields and an optional `batch_id` column.
        codec: The encoding of the payloads.

    Raises:
        UsageError: If a resolution is unknown, or a `valid_at` does not fit its resolution.
    """
    place_indices, places = pd.factorize(table["city"])
    batch_ids = np.broadcast_to(table.get("batch_id", 0), len(table))
    keys = np.stack([place_indices, batch_ids, to_seconds(table["issued_at"]), to_seconds(table["valid_at"])])

    layout_indices: dict[BlockLayout, int] = {}
    header_groups = [np.empty(0, HEADER_DTYPE)]
    for series_layout, row_mask, integers in _split_series(table):
        source = series_layout.source
        resolution = series_layout.resolution
        series_keys = _RowKeys(*keys.compress(row_mask, axis=1))
        _check_valid_times(source, resolution, series_keys.valid_at)
        for field_indices, headers in _encode_series(series_keys, integers, STEP_SECONDS[resolution], codec):
            layout = _build_layout(source, resolution, [series_layout.fields[index] for index in field_indices])
            headers["layout"] = layout_indices.setdefault(layout, len(layout_indices))
            header_groups.append(headers)

    headers = np.concatenate(header_groups)
    used_places, headers["place"] = np.unique(headers["place"], return_inverse=True)
    return BlockSet(tuple(places[used_places]), tuple(layout_indices), headers, codec)


def decode_table(blocks: BlockSet) -> pd.DataFrame:
    """Return `blocks` as rows in the guidance layout. If several batches give one value of an issue, the last wins."""
    steps = blocks.decode_steps(GUIDANCE_FIELDS, float)
    layout_indices = blocks.headers["layout"][steps.block_indices]
    key_columns = {
        "city": pd.Categorical(blocks.places)[blocks.headers["place"][steps.block_indices]],
        "source": pd.Categorical([layout.source for layout in blocks.layouts])[layout_indices],
        "resolution": pd.Categorical([layout.resolution for layout in blocks.layouts])[layout_indices],
        "issued_at": steps.issued_at.astype(TIME_DTYPE),
        "valid_at": steps.valid_at.astype(TIME_DTYPE),
    }
    table = pd.DataFrame(key_columns | dict(zip(GUIDANCE_FIELDS, steps.values.T, strict=True)))
    batch_order = np.argsort(blocks.headers["batch_id"][steps.block_indices], kind="stable")
    has_value = np.isfinite(steps.values).any(axis=1)
    table = table.take(batch_order[has_value[batch_order]])
    table = table.groupby(list(key_columns), as_index=False, observed=True).last()
    return table.astype(dict.fromkeys(("city", "source", "resolution"), "str"))


def _build_layout(source: str, resolution: Resolution, fields: list[str]) -> BlockLayout:
    """Build the layout of `fields`, each with its number of decimals from FIELD_DECIMALS."""
    return BlockLayout(source, resolution, tuple(fields), tuple(FIELD_DECIMALS[name] for name in fields))


def _split_series(table: pd.DataFrame) -> Iterator[tuple[BlockLayout, NDArray, NDArray]]:
    """Split `table` by kind of field, source and resolution, omitting rows without a value of that kind.

    Yields:
        A layout with all of the table's fields of the kind, the mask of its rows, and their integers [field, row].
    """
    source_indices, sources = pd.factorize(table["source"])
    resolution_indices, resolutions = pd.factorize(table["resolution"])
    for kind_fields in FIELDS_BY_KIND.values():
        fields = [name for name in kind_fields if name in table]
        if not fields:
            continue
        integers = np.stack([_quantize_values(table[name].to_numpy(float), FIELD_DECIMALS[name]) for name in fields])
        has_value = (integers != MISSING_INTEGER).any(axis=0)
        series_ids = np.where(has_value, source_indices * len(resolutions) + resolution_indices, -1)
        for series_id in pd.unique(series_ids[series_ids >= 0]):
            source_index, resolution_index = divmod(series_id, len(resolutions))
            layout = _build_layout(sources[source_index], resolutions[resolution_index], fields)
            row_mask = series_ids == series_id
            yield layout, row_mask, integers.compress(row_mask, axis=1)


def _quantize_values(values: NDArray, decimals: int) -> NDArray:
    """Return `values` as int32 in units of their last decimal, with MISSING_INTEGER for those that are not finite.

    Finite values are rounded, and clipped to ±MAX_INTEGER.
    """
    integers = np.rint(values * 10.0**decimals).clip(-MAX_INTEGER, MAX_INTEGER)
    integers[~np.isfinite(values)] = MISSING_INTEGER
    return integers.astype(np.int32)


def _check_valid_times(source: str, resolution: Resolution, valid_at: NDArray) -> None:
    """Raise UsageError if `resolution` is unknown, or a time in `valid_at` (seconds) is not on one of its steps."""
    check_resolutions([resolution])
    misaligned = valid_at[valid_at % STEP_SECONDS[resolution] != 0].astype(TIME_DTYPE)
    if len(misaligned):
        expected = "on the hour" if resolution == "hourly" else "a date"
        raise UsageError(f"The {resolution} rows of {source} hold the time {misaligned[0]}, which is not {expected}.")


def _encode_series(
    keys: _RowKeys, integers: NDArray, step_seconds: int, codec: BlockCodec
) -> Iterator[tuple[NDArray, NDArray]]:
    """Encode the `integers` [field, row] of one source and resolution as blocks.

    Yields:
        For each group of blocks with the same fields and step count: the indices of those fields, and the blocks'
        headers, in which `layout` is left unset.
    """
    order, is_block_start = _partition_rows(keys, step_seconds)
    first_rows = order[is_block_start]
    last_rows = order[np.roll(is_block_start, -1)]
    step_counts = (keys.valid_at[last_rows] - keys.valid_at[first_rows]) // step_seconds + 1

    # Concatenate the steps of all blocks. A step that no row gives takes row -1, which is padded with missing values.
    block_offsets = np.cumsum(step_counts) - step_counts
    step_shifts = block_offsets - keys.valid_at[first_rows] // step_seconds
    row_of_step = np.full(step_counts.sum(), -1)
    row_of_step[keys.valid_at[order] // step_seconds + step_shifts[np.cumsum(is_block_start) - 1]] = order
    steps = np.pad(integers, ((0, 0), (0, 1)), constant_values=MISSING_INTEGER).take(row_of_step, axis=1)

    has_field = np.logical_or.reduceat(steps != MISSING_INTEGER, block_offsets, axis=1)  # [field, block]
    field_count = len(integers)
    field_bitmasks = (1 << np.arange(field_count)) @ has_field
    shape_keys = (step_counts << field_count) | field_bitmasks
    for shape_key in np.unique(shape_keys):
        group = np.flatnonzero(shape_keys == shape_key)
        field_indices = np.flatnonzero(has_field[:, group[0]])
        step_indices = block_offsets[group, None] + np.arange(step_counts[group[0]])
        block_integers = np.stack([steps[index].take(step_indices) for index in field_indices], axis=1)
        headers = _build_headers(keys, first_rows[group], last_rows[group])
        headers["is_complete"] = (block_integers != MISSING_INTEGER).all(axis=(1, 2))
        headers["payload"] = codec.encode_blocks(block_integers)
        yield field_indices, headers


def _build_headers(keys: _RowKeys, first_rows: NDArray, last_rows: NDArray) -> NDArray:
    """Return headers with only the place, batch and times set, from the indices of each block's first and last row."""
    headers = np.empty(len(first_rows), HEADER_DTYPE)
    headers["place"] = keys.place[first_rows]
    headers["batch_id"] = keys.batch_id[first_rows]
    headers["issued_at"] = keys.issued_at[first_rows]
    headers["last_issued_at"] = keys.issued_at[last_rows]
    headers["first_valid_at"] = keys.valid_at[first_rows]
    headers["last_valid_at"] = keys.valid_at[last_rows]
    return headers


def _partition_rows(keys: _RowKeys, step_seconds: int) -> tuple[NDArray, NDArray]:
    """Assign rows to blocks. An issue's rows share a block, and a row alone in its issue joins a rolling one.

    Returns:
        The row indices in block order, and a mask of the elements of that order that start a block.
    """
    max_gaps = np.full(len(keys.valid_at), max(step_seconds, DAY_SECONDS - 1))
    order, is_start = _find_runs(keys.valid_at, [keys.issued_at, keys.batch_id, keys.place], max_gaps)
    is_rolling = np.empty(len(order), bool)
    is_rolling[order] = is_start & np.roll(is_start, -1)
    if not is_rolling.any():
        return order, is_start

    # Rolling rows share a block if they have the same lead and lie in the same period of MAX_ROLLING_STEPS.
    periods = np.where(is_rolling, keys.valid_at // (MAX_ROLLING_STEPS * step_seconds), 0)
    issue_keys = np.where(is_rolling, keys.issued_at - keys.valid_at, keys.issued_at)
    group_keys = [periods, issue_keys, is_rolling, keys.batch_id, keys.place]
    return _find_runs(keys.valid_at, group_keys, np.where(is_rolling, step_seconds, max_gaps))


def _find_runs(valid_at: NDArray, group_keys: list[NDArray], max_gaps: NDArray) -> tuple[NDArray, NDArray]:
    """Sort rows by `group_keys`, the last being primary, and then by `valid_at`. Split them into runs.

    A row starts a run if a key changes, or if `valid_at` advances by more than the row's element of `max_gaps`.

    Returns:
        The sorted row indices, and a mask of those that start a run.
    """
    order = _argsort_rows([valid_at, *group_keys])
    follows_gap = np.diff(valid_at[order]) > max_gaps[order[1:]]
    key_changes = [np.diff(key[order]) != 0 for key in group_keys]
    return order, np.append(True, np.any([follows_gap, *key_changes], axis=0))


def _argsort_rows(keys: list[NDArray]) -> NDArray:
    """Return `np.lexsort(keys)`. Rows usually arrive sorted, and checking that is much faster than sorting."""
    is_ascending = np.ones(len(keys[0]) - 1, bool)
    for key in keys:
        is_ascending = (key[1:] > key[:-1]) | (is_ascending & (key[1:] == key[:-1]))
    return np.arange(len(keys[0])) if is_ascending.all() else np.lexsort(keys)
