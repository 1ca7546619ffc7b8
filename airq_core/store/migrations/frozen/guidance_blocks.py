"""The encoding of one city's `weather` rows as the `guidance` blocks of format 0002.

A block holds one source's consecutive hours or days, usually of one issue. Rows that are alone in their issue, such as
observed weather, form rolling blocks, in which each step was issued one step after the previous one.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.store.migrations.frozen.byte_planes import compress_rows

# The number of decimals stored for each column of `weather`.
FIELD_DECIMALS = {
    "temperature": 1,
    "temperature_max": 1,
    "dew_point": 1,
    "humidity": 1,
    "pressure": 1,
    "wind_speed": 1,
    "wind_direction": 0,
    "precipitation": 2,
    "sunshine": 2,
    "boundary_layer_height": 0,
}
STEP_SECONDS = {"hourly": 3600, "daily": 86400}
BEIJING_OFFSET_SECONDS = 8 * 3600
MAX_MAGNITUDE = 2**29
MISSING = -(2**30)
MAX_ROLLING_STEPS = 240


class EncodedBlock(NamedTuple):
    layout: tuple[str, str, str]  # the `source`, `resolution` and `fields` columns of `guidance_layouts`
    columns: dict[str, Any]  # those of `guidance`, without `id`, `city_id` and `layout_id`


def encode_blocks(weather: pd.DataFrame) -> Iterator[EncodedBlock]:
    """Encode one city's rows of `weather`, which have an extra column `source`, and yield blocks in insertion order.

    Raises:
        ValueError: A row's `valid_at` is not a whole hour or day of its resolution.
    """
    integers = np.stack([_to_integers(weather[name].to_numpy(float), count) for name, count in FIELD_DECIMALS.items()])
    has_values = (integers != MISSING).any(axis=0)
    for source, resolution in weather.loc[has_values, ["source", "resolution"]].drop_duplicates().to_numpy():
        mask = has_values & ((weather["source"] == source) & (weather["resolution"] == resolution)).to_numpy()
        blocks = list(_encode_series(weather[mask], integers[:, mask], source, resolution))
        yield from (block for _, block in sorted(blocks, key=lambda pair: pair[0]))


def _to_integers(values: NDArray, decimal_count: int) -> NDArray:
    """Convert `values` to int32 units of their last decimal, with MISSING for NaN."""
    units = np.rint(values * 10.0**decimal_count).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
    units[~np.isfinite(values)] = MISSING
    return units.astype(np.int32)


def _encode_series(
    weather: pd.DataFrame, integers: NDArray, source: str, resolution: str
) -> Iterator[tuple[tuple[int, int], EncodedBlock]]:
    """Yield each block of one source and resolution after its sort key: its step count and the bit mask of its fields.

    `integers` holds the values of the rows of `weather`, as [field, row].
    """
    step = STEP_SECONDS[resolution]
    batch_ids, issued_at, valid_at = weather[["batch_id", "issued_at", "valid_at"]].to_numpy(np.int64).T
    if ((valid_at + BEIJING_OFFSET_SECONDS) % step).any():
        raise ValueError(f"The {resolution} weather of {source} has a valid_at between two steps of {step} seconds.")
    field_specs = np.array([f"{name}:{count}" for name, count in FIELD_DECIMALS.items()])
    for rows in _split_into_blocks(batch_ids, issued_at, valid_at, step):
        step_indices = (valid_at[rows] - valid_at[rows[0]]) // step
        values = np.full((len(integers), step_indices[-1] + 1), MISSING, np.int32)
        values[:, step_indices] = integers[:, rows]
        field_indices = np.flatnonzero((values != MISSING).any(axis=1))
        values = values[field_indices]
        differences = np.diff(values, prepend=np.int32(0))
        columns = {
            "batch_id": int(batch_ids[rows[0]]),
            "issued_at": int(issued_at[rows[0]]),
            "last_issued_at": int(issued_at[rows[-1]]),
            "first_valid_at": int(valid_at[rows[0]]),
            "last_valid_at": int(valid_at[rows[-1]]),
            "whole": bool((values != MISSING).all()),
            "packed": compress_rows(differences.reshape(1, -1))[0],
        }
        layout = (source, resolution, " ".join(field_specs[field_indices]))
        sort_key = (values.shape[1], int((1 << field_indices).sum()))
        yield sort_key, EncodedBlock(layout, columns)


def _split_into_blocks(batch_ids: NDArray, issued_at: NDArray, valid_at: NDArray, step: int) -> list[NDArray]:
    """Return the row indices of each block, sorted by `valid_at`. Times are Unix seconds, and `step` is in seconds."""
    max_gaps = np.full(len(valid_at), max(step, STEP_SECONDS["daily"] - 1))
    order, is_start = _find_runs([issued_at, batch_ids], valid_at, max_gaps)
    is_rolling = np.empty(len(order), bool)
    is_rolling[order] = is_start & np.roll(is_start, -1)
    if is_rolling.any():
        periods = is_rolling * ((valid_at + BEIJING_OFFSET_SECONDS) // (MAX_ROLLING_STEPS * step))
        issue_key = np.where(is_rolling, issued_at - valid_at, issued_at)
        keys = [periods, issue_key, is_rolling, batch_ids]
        order, is_start = _find_runs(keys, valid_at, np.where(is_rolling, step, max_gaps))
    return np.split(order, np.flatnonzero(is_start)[1:])


def _find_runs(keys: list[NDArray], valid_at: NDArray, max_gaps: NDArray) -> tuple[NDArray, NDArray]:
    """Sort rows by `keys`, last key first, and then by `valid_at`. Return that order, and the mask of run starts in it.

    A run starts where any key changes, or where `valid_at` advances by more than the row's entry in `max_gaps`.
    """
    order = np.lexsort([valid_at, *keys])
    is_break = np.diff(valid_at[order]) > max_gaps[order[1:]]
    for key in keys:
        is_break |= np.diff(key[order]) != 0
    return order, np.append(True, is_break)
