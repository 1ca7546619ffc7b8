"""The knots: a few leads at which weights and interval factors are fitted, and between which they are interpolated."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import LEADS, Resolution

LEAD_KNOTS: dict[Resolution, tuple[int, ...]] = {"hourly": (1, 3, 6, 12, 24, 48, 72), "daily": (0, 1, 2, 4)}


def iter_lead_bands(resolution: Resolution) -> Iterator[tuple[NDArray, float]]:
    """Yield, for each knot in order, the [lead] mask of the leads nearest to it, and its lead in days."""
    knots = np.array(LEAD_KNOTS[resolution])
    nearest_knot_indices = np.abs(np.array(LEADS[resolution])[:, None] - knots).argmin(axis=1)
    for index, knot in enumerate(knots):
        lead_days = knot / 24 if resolution == "hourly" else knot
        yield nearest_knot_indices == index, lead_days


def interpolate_knots(knot_values: NDArray, resolution: Resolution) -> NDArray:
    """Interpolate [knot, column] `knot_values` linearly to [lead, column], constant beyond the last knot."""
    return np.column_stack([np.interp(LEADS[resolution], LEAD_KNOTS[resolution], column) for column in knot_values.T])
