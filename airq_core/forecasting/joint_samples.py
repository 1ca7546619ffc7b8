"""Joint samples of the AQI over leads, from which the probability of a run of hours or days is estimated.

Each lead keeps the marginal distribution of its published quantiles. A Gaussian copula correlates the leads, so a day
that is worse than forecast is likely to be followed by another.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import Resolution
from airq_core.forecasting.intervals import LOG_SCALE
from airq_core.numerics.copula import draw_copula_samples

# The correlation of errors at two leads decays to a constant, as a powered exponential. Fitted to out-of-sample errors
# before the scored periods of the winter and sites benchmarks: days 1, 2 and 5 apart had correlations of 0.47, 0.15 and
# 0.08, and hours 1, 6 and 24 apart of 0.88, 0.54 and 0.37.
_LONG_RANGE_CORRELATION: dict[Resolution, float] = {"hourly": 0.3, "daily": 0.08}
_DECAY_LEADS: dict[Resolution, float] = {"hourly": 5.5, "daily": 1.1}
_DECAY_POWER: dict[Resolution, float] = {"hourly": 1, "daily": 1.6}
# Above both q90 and this AQI, the logistic tail is too heavy, so distances in logs are scaled by UPPER_TAIL_SCALE.
UPPER_TAIL_MIN_AQI = 201
UPPER_TAIL_SCALE = 0.6


def compute_lead_correlation(resolution: Resolution, lag: NDArray) -> NDArray:
    """Return the correlation between the errors at two leads that are `lag` hours or days apart."""
    long_range = _LONG_RANGE_CORRELATION[resolution]
    return long_range + (1 - long_range) * np.exp(
        -((np.abs(lag) / _DECAY_LEADS[resolution]) ** _DECAY_POWER[resolution])
    )


def sample_paths(q10: NDArray, value: NDArray, q90: NDArray, resolution: Resolution, path_count: int = 500) -> NDArray:
    """Return [path, ..., lead] samples of the AQI from its [..., lead] quantiles, deterministically. NaN stays NaN.

    Errors are correlated between leads by `compute_lead_correlation`, and scaled to each interval on `LOG_SCALE`.

    >>> paths = sample_paths(np.array([100, 100]), np.array([150, 150]), np.array([200, 200]), "daily")
    >>> (paths > 200).mean(axis=0).tolist()
    [0.1, 0.1]
    """
    shift = LOG_SCALE.shift[AQI_INDEX]
    median = np.log(value + shift)
    lower_width = median - np.log(q10 + shift)
    upper_width = np.log(q90 + shift) - median
    draws = _draw_correlated_leads(resolution, median.shape[-1], path_count)
    draws = np.expand_dims(draws, axis=tuple(range(1, median.ndim)))
    logs = median + draws * np.where(draws > 0, upper_width, lower_width)
    tail_start = np.log(np.maximum(q90, UPPER_TAIL_MIN_AQI) + shift)
    logs = np.minimum(logs, tail_start + UPPER_TAIL_SCALE * (logs - tail_start))
    return np.maximum(np.exp(logs) - shift, 0)


@cache
def _draw_correlated_leads(resolution: Resolution, lead_count: int, path_count: int) -> NDArray:
    """Return [path, lead] copula draws, in which -1 and 1 correspond to q10 and q90."""
    leads = np.arange(lead_count)
    return draw_copula_samples(compute_lead_correlation(resolution, leads[:, None] - leads), path_count)
