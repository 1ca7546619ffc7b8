"""Calibrate prediction intervals by scaling them until they cover a target fraction of held-out errors."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

TARGET_COVERAGE = 0.8  # from q10 to q90


def compute_required_factors(errors: NDArray, lower_widths: NDArray, upper_widths: NDArray) -> NDArray:
    """Return the factor by which each interval must be scaled to just contain its error.

    `errors` are observed minus forecast. The widths are the distances from the forecast down to q10 and up to q90, on
    the same scale. A negative error is divided by the lower width, and a positive one by the upper. NaN stays NaN.

    >>> compute_required_factors(np.array([-3.0, 3.0]), np.array(1.0), np.array(2.0)).tolist()
    [3.0, 1.5]
    """
    return np.maximum(-errors / lower_widths, errors / upper_widths)


def compute_calibration_factor(
    required_factors: NDArray, axis: int | None = None, method: Literal["linear", "higher"] = "linear"
) -> NDArray:
    """Return the factor that gives `TARGET_COVERAGE`: that quantile of `required_factors` along `axis`, ignoring NaN.

    `method` is that of `np.quantile`. The result is 1 where every factor is NaN.
    """
    is_empty = np.isnan(required_factors).all(axis=axis, keepdims=True)
    factors = np.where(is_empty, 1, required_factors)
    # NumPy would round a Python float to the factors' precision, which can select a neighbouring rank.
    return np.nanquantile(factors, np.float64(TARGET_COVERAGE), axis=axis, method=method)
