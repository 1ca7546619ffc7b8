"""Comparing values [row, ..., pollutant] with earlier ones of the same series, whose times `steps` [row] numbers."""

import numpy as np
from numpy.typing import NDArray

from airq_core.history.quality.definitions import RECENT_STEP_COUNT, ArrayIndex


def find_indices(mask: NDArray) -> ArrayIndex:
    """Return `np.nonzero(mask)`, several times as fast for a sparse mask of more than one axis."""
    return np.unravel_index(np.flatnonzero(mask), mask.shape)


def get_recent_values(values: NDArray, steps: NDArray, index: ArrayIndex) -> NDArray:
    """Return [lag, case, pollutant]: the rows before each row of `index`, or NaN beyond RECENT_STEP_COUNT steps."""
    rows, *other_axes = index
    lagged_rows = rows - np.arange(1, RECENT_STEP_COUNT + 1)[:, None]
    clipped_rows = np.maximum(lagged_rows, 0)
    is_recent = (lagged_rows >= 0) & (steps[rows] - steps[clipped_rows] <= RECENT_STEP_COUNT)
    return np.where(is_recent[..., None], values[clipped_rows, *other_axes], np.nan)


def is_repeated(values: NDArray, steps: NDArray, repeat_count: int) -> NDArray:
    """Return True where a value equals each of the `repeat_count` values before it, with no gap in `steps`."""
    equals_previous = values[1:] == values[:-1]
    equals_previous[np.diff(steps) != 1] = False
    repeat_mask = np.ones(values.shape, bool)
    repeat_mask[:repeat_count] = False
    for lag in range(min(repeat_count, len(equals_previous))):
        repeat_mask[lag + 1 :] &= equals_previous[: len(equals_previous) - lag]
    return repeat_mask


def is_flat(values: NDArray, steps: NDArray, index: ArrayIndex, tolerance: NDArray | float, step_count: int) -> NDArray:
    """Return [case]: whether each value of `index` is within `tolerance` of all others in its last `step_count` steps.

    `index` covers every axis of `values`. Up to a third of the steps may be missing.
    """
    current = values[index]
    tolerance = np.broadcast_to(tolerance, current.shape)
    match_counts = np.ones(len(current), int)
    cases = np.arange(len(current))  # those that are still flat
    for lag in range(1, step_count):
        rows, *other_axes = (axis[cases] for axis in index)
        lagged_rows = np.maximum(rows - lag, 0)
        in_window = (rows >= lag) & (steps[rows] - steps[lagged_rows] < step_count)
        change = np.where(in_window, np.abs(values[lagged_rows, *other_axes] - current[cases]), np.nan)
        match_counts[cases] += change <= tolerance[cases]
        cases = cases[~(change > tolerance[cases])]
    flat_mask = np.zeros(len(current), bool)
    flat_mask[cases] = 3 * match_counts[cases] >= 2 * step_count
    return flat_mask
