"""Quality flags, which mark the observations that no model should see.

A flag depends on nothing that was observed after its value, so it never leaks the future. `row_checks` looks at one
time, `high_values` and `low_values` compare it with earlier times and with neighbours, and `definitions` has limits.

Arrays are [row, ..., pollutant], where a row is a time. `steps` [row] numbers the rows' hours or days, so that a gap
or another series is seen as a jump. A "case" is one of the rows that an `ArrayIndex` selects.
"""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history.quality.definitions import (
    FLAG_HOLD_STEPS,
    FLAG_LOOKBACK_STEPS,
    HIGH_JITTER_FRACTION,
    LOW_JITTER,
    MIN_PLATEAU_LEVELS,
    MIN_STUCK_LEVELS,
    PARTICLE_INDICES,
    STUCK_STEP_COUNT,
    ArrayIndex,
    NeighbourLookup,
    QualityFlag,
)
from airq_core.history.quality.high_values import flag_high_values
from airq_core.history.quality.low_values import find_low_particles
from airq_core.history.quality.row_checks import is_dust_storm, is_out_of_range, mask_suspect_values
from airq_core.history.quality.series_checks import find_indices, is_flat, is_repeated

__all__ = [
    "FLAG_LOOKBACK_STEPS",
    "ArrayIndex",
    "NeighbourLookup",
    "QualityFlag",
    "compute_quality_flags",
    "includes_flagged_hours",
    "is_out_of_range",
    "mask_suspect_values",
]


def compute_quality_flags(
    values: NDArray,
    resolution: Resolution,
    times: NDArray | None = None,
    series: NDArray | int = 0,
    get_neighbours: NeighbourLookup | None = None,
) -> NDArray:
    """Return the `QualityFlag` of each value, as uint8 in the shape of `values`.

    >>> hours = np.array([[9, 28, 3, 12, 0.3, 50], [985, 30, 3, 14, 0.3, 48]])
    >>> QualityFlag(compute_quality_flags(hours, "hourly")[1, PM25_INDEX]).name
    'MISMATCH'

    Args:
        values: Concentrations as [row, ..., pollutant].
        resolution: Whether a row is an hour or a day.
        times: [row], as datetime64. Rows must be sorted by `series` and then by time. By default they are consecutive.
        series: [row], an integer that identifies each row's place. It is used only with `times`.
        get_neighbours: The neighbours' medians. It is called only for rows that their own series makes suspect.
    """
    if times is None:
        steps = np.arange(len(values))
    else:
        time_steps = times.astype("M8[h]" if resolution == "hourly" else "M8[D]").view(np.int64)
        steps = time_steps + (np.asarray(series, np.int64) << 32)

    flags = flag_high_values(values, steps, resolution, get_neighbours)
    repeat_mask = is_repeated(values, steps, STUCK_STEP_COUNT[resolution] - 1)
    if get_neighbours:
        low_index = find_low_particles(values, steps, resolution, repeat_mask, get_neighbours)
        flags[low_index] = np.where(flags[low_index] == QualityFlag.NONE, QualityFlag.TOO_LOW, flags[low_index])
    _extend_flags(flags, values, steps, FLAG_HOLD_STEPS[resolution])
    flags[_is_stuck(values, steps, resolution, repeat_mask) & (flags == QualityFlag.NONE)] = QualityFlag.STUCK
    return flags


def includes_flagged_hours(reported: NDArray, all_hours_mean: NDArray, unflagged_mean: NDArray) -> NDArray:
    """Return True where a source's daily PM matches the mean with flagged hours, but not the mean without them.

    So a daily value that the source has already audited is not affected. All arrays are [..., pollutant].
    """
    tolerance = 0.1 * all_hours_mean + 1
    matches_all = np.abs(reported - all_hours_mean) <= tolerance
    matches_unflagged = np.abs(reported - unflagged_mean) <= tolerance
    is_particle = np.isin(np.arange(len(POLLUTANTS)), PARTICLE_INDICES)
    return matches_all & ~matches_unflagged & is_particle


def _is_stuck(values: NDArray, steps: NDArray, resolution: Resolution, repeat_mask: NDArray) -> NDArray:
    """Return True where a value above MIN_STUCK_LEVELS is in `repeat_mask`, or a very high hourly value is flat.

    Very high hourly PM10 in a dust storm is exempt, unless PM2.5 is stuck too.
    """
    stuck_mask = repeat_mask & (values > MIN_STUCK_LEVELS)
    if resolution == "hourly":
        high_index = find_indices(values > MIN_PLATEAU_LEVELS)
        tolerance = HIGH_JITTER_FRACTION * values[high_index]
        stuck_mask[high_index] |= is_flat(values, steps, high_index, tolerance, STUCK_STEP_COUNT[resolution])

        # A storm can keep PM10 at full scale for many hours, during which PM2.5 still varies.
        row_index = high_index[:-1]
        is_storm_pm10 = (high_index[-1] == PM10_INDEX) & is_dust_storm(values[row_index])
        stuck_mask[high_index] &= ~(is_storm_pm10 & ~stuck_mask[*row_index, PM25_INDEX])
    return stuck_mask


def _extend_flags(flags: NDArray, values: NDArray, steps: NDArray, step_count: int) -> None:
    """Copy `flags`, except IMPOSSIBLE, in place to the unflagged values of up to `step_count` later steps.

    A flag ends at the first value that differs from the flagged one by more than the jitter. Missing values are
    skipped.
    """
    index = find_indices(flags > QualityFlag.IMPOSSIBLE)
    rows, *other_axes = index
    initial_flags = flags[index]
    tolerance = np.where(initial_flags == QualityFlag.TOO_LOW, LOW_JITTER, HIGH_JITTER_FRACTION * values[index])
    is_active = np.ones(len(rows), bool)
    for offset in range(1, step_count + 1):
        later_rows = np.minimum(rows + offset, len(values) - 1)
        later_index = (later_rows, *other_axes)
        change = np.abs(values[later_index] - values[index])
        # A missing value, whose change is NaN, neither ends the extension nor gets the flag.
        is_active &= (steps[later_rows] - steps[rows] <= step_count) & ~(change > tolerance)
        is_new = is_active & (change <= tolerance) & (flags[later_index] == QualityFlag.NONE)
        flags[tuple(axis[is_new] for axis in later_index)] = initial_flags[is_new]
