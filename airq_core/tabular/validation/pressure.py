"""Detection of two pressure levels in one series, usually surface pressure and sea-level pressure."""

import numpy as np
import pandas as pd

# The smallest offset on shared days, and step between adjacent periods, that weather cannot explain, in hPa.
MIN_OFFSET = 12.0
MIN_STEP = 18.0
MIN_STEP_OF_SHORT_PERIOD = 40.0
# The smallest step between periods in any two seasons that weather cannot explain, in hPa.
MIN_STEP_ACROSS_SEASONS = 50.0
MIN_DAYS = 3
COMPARISON_WINDOW = np.timedelta64(7, "D")


def measure_pressure_offset(pressure: pd.Series, reference: pd.Series) -> float:
    """Return how many hPa `pressure` lies above `reference` (negative if below), or 0 if they may be at one level.

    Both are daily means in hPa for one place, indexed by date and without NaN. With `MIN_DAYS` shared days, the result
    is their median difference. Otherwise it is the difference of the medians within `COMPARISON_WINDOW` of each other.
    """
    if pressure.empty or reference.empty:
        return 0.0
    differences = (pressure - reference).dropna()
    if len(differences) >= MIN_DAYS:
        offset = float(differences.median())
        is_consistent = ((differences - offset).abs() < 4).mean() > 0.9
        return offset if abs(offset) > MIN_OFFSET and is_consistent else 0.0
    pressure = pressure.loc[reference.index.min() - COMPARISON_WINDOW : reference.index.max() + COMPARISON_WINDOW]
    if pressure.empty:
        return 0.0
    reference = reference.loc[pressure.index.min() - COMPARISON_WINDOW : pressure.index.max() + COMPARISON_WINDOW]
    step = max(pressure.min() - reference.max(), reference.min() - pressure.max())
    min_step = MIN_STEP if min(len(pressure), len(reference)) >= MIN_DAYS else MIN_STEP_OF_SHORT_PERIOD
    return float(pressure.median() - reference.median()) if step > min_step else 0.0
