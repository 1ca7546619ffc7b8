"""Conversion of sums over periods, such as running totals and six-hour buckets, to the amount of each step.

Every sum is first spread evenly over its hours. Sums of any overlapping periods can then be combined, and nothing is
counted twice.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from airq_core.history.guidance.resampling import MAX_INTERPOLATED_STEP_HOURS
from airq_core.sources.gridded.fields import ONE_HOUR, Field

# Packing makes a total of rain fall slightly. A larger fall, in mm, means that the total was reset.
MAX_PACKING_ERROR = {"precipitation": 0.5}


def spread_over_hours(fields: Sequence[Field], hours: NDArray) -> NDArray:
    """Return the amount [hour, site] in each of the consecutive `hours`, or NaN where `fields` do not determine it.

    `fields` hold sums of one quantity from one grid. Two sums with the same start give the amount between their ends.
    The shortest period that covers an hour is used, and none over `MAX_INTERPOLATED_STEP_HOURS`.
    """
    totals_by_start: dict[int, dict[int, NDArray]] = defaultdict(dict)  # by the index in `hours` of start and end
    for field in fields:
        assert field.period_starts is not None
        starts = ((field.period_starts - hours[0]) / ONE_HOUR).tolist()
        ends = ((field.times - hours[0]) // ONE_HOUR).tolist()
        for start, end, total in zip(starts, ends, field.values, strict=True):
            if start < end and start.is_integer():
                totals = totals_by_start[int(start)]
                totals[end] = np.where(np.isnan(total), totals[end], total) if end in totals else total

    periods = []
    for start, totals in sorted(totals_by_start.items()):
        steps: list[tuple[int, NDArray]] = [(start, np.zeros((), np.float32)), *sorted(totals.items())]
        for (previous_end, previous_total), (end, total) in pairwise(steps):
            periods.append((end - previous_end, end, total - previous_total))
    amounts = np.full((len(hours), fields[0].values.shape[1]), np.nan, np.float32)
    max_error = MAX_PACKING_ERROR.get(fields[0].quantity, np.inf)
    for length, end, amount in sorted(periods, key=lambda period: -period[0]):
        if length <= MAX_INTERPOLATED_STEP_HOURS:
            np.copyto(amounts[max(end - length + 1, 0) : end + 1], amount.clip(0) / length, where=amount > -max_error)
    return amounts


def sum_between_rows(amounts: NDArray, is_row: NDArray) -> tuple[NDArray, NDArray]:
    """Sum hourly `amounts` [hour, site] over the hours since each site's previous row, as guidance stores them.

    A row with no previous one within `MAX_INTERPOLATED_STEP_HOURS` covers the hours that have an amount.

    Returns:
        The sums [hour, site], which are NaN outside `is_row` or if an hour is missing, and the hours that each covers.
    """
    is_known = ~np.isnan(amounts)
    if is_row.all():
        return amounts, is_known
    indices = np.arange(len(amounts))[:, None]
    last_rows = np.maximum.accumulate(np.where(is_row, indices, -len(amounts) - MAX_INTERPOLATED_STEP_HOURS), axis=0)
    spacings = indices - np.vstack([np.full_like(last_rows[:1], -2 * MAX_INTERPOLATED_STEP_HOURS), last_rows[:-1]])
    known_counts = indices - np.maximum.accumulate(np.where(is_known, -1, indices), axis=0)  # consecutive hours
    lengths = np.where(spacings <= MAX_INTERPOLATED_STEP_HOURS, spacings, known_counts)
    totals = np.pad(np.nancumsum(amounts, axis=0, dtype=float), ((1, 0), (0, 0)))
    sums = totals[1:] - np.take_along_axis(totals, indices + 1 - lengths, axis=0)
    is_complete = is_row & is_known & (known_counts >= lengths)
    return np.where(is_complete, sums, np.nan).astype(np.float32), lengths
