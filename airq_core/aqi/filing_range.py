"""Compute the narrow AQI range that a forecasting centre files, and the levels that a range spans."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.aqi.levels import LEVELS, get_aqi_level

LAST_FILED_LEAD = 7  # the origin's date and the seven days after it are filed
ROUNDING_STEP = 5
# Errors grow with the AQI, so the next width applies above each threshold.
RANGE_WIDTHS = np.array([30, 40, 50])
WIDTH_THRESHOLDS = (100, 150)


def compute_filing_range(aqi: ArrayLike) -> tuple[NDArray, NDArray]:
    """Return the low and high ends of the range around each central `aqi`, as multiples of 5 from 0 to 500.

    NaN stays NaN. Unlike the 80% interval, the range has no nominal probability. Its coverage is scored separately.

    >>> [end.tolist() for end in compute_filing_range([8, 87, 143, 226, 500])]
    [[0.0, 70.0, 125.0, 200.0, 450.0], [30.0, 100.0, 165.0, 250.0, 500.0]]
    """
    aqi = np.rint(np.asarray(aqi, float))
    width = RANGE_WIDTHS[np.searchsorted(WIDTH_THRESHOLDS, aqi)]
    rounded_low = ROUNDING_STEP * np.floor((aqi - width / 2) / ROUNDING_STEP + 0.5)
    low = np.clip(rounded_low, 0, LEVELS[-1].max_aqi - width)
    return low, low + width


def get_spanned_levels(low: int, high: int) -> range:
    """Return the numbers of the levels that the AQI range from `low` to `high` spans.

    A range that starts at a level's maximum counts as starting above it, so 150–200 spans only level 4.

    >>> [list(get_spanned_levels(*ends)) for ends in ((130, 170), (150, 200), (150, 150))]
    [[3, 4], [4], [3]]
    """
    lowest_level = get_aqi_level(min(low + 1, high))
    return range(lowest_level.number, get_aqi_level(high).number + 1)
