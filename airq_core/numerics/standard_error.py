"""The standard error of a mean over forecast cases that are correlated within a day."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

MIN_DAY_COUNT = 4


def compute_mean_and_standard_error(
    sums: NDArray, counts: NDArray, origins: pd.DatetimeIndex, lead_days: float
) -> tuple[NDArray, NDArray]:
    """Compute a mean over cases and its standard error, clustered by origin date.

    Cities share their weather, so each date counts as one independent case. The variance is inflated with
    `lead_days`, because the forecasts of consecutive dates then overlap.

    Args:
        sums: [origin, ...] sum over each origin's cases.
        counts: [origin] number of cases.
        origins: The time of each origin.
        lead_days: The forecasts' lead, in days.

    Returns:
        The mean and its standard error, each [...]. The error is infinite with fewer than MIN_DAY_COUNT dates.
    """
    dates = origins.normalize()
    date_membership = (dates.to_numpy() == np.unique(dates)[:, None]).astype(float)  # [date, origin]
    daily_sums = date_membership @ sums
    daily_counts = date_membership @ counts
    day_count = np.count_nonzero(daily_counts)
    case_count = max(daily_counts.sum(), 1)
    mean = daily_sums.sum(axis=0) / case_count
    if day_count < MIN_DAY_COUNT:
        return mean, np.full_like(mean, np.inf)
    daily_residuals = daily_sums - np.multiply.outer(daily_counts, mean)
    variance = (daily_residuals**2).sum(axis=0) / case_count**2 * day_count / (day_count - 1)
    return mean, np.sqrt(variance * (1 + lead_days / 2))
