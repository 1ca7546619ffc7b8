"""Convert a prediction interval to the probability of exceeding a threshold."""

import numpy as np
from numpy.typing import NDArray


def compute_exceedance_probability(threshold_offset: NDArray, lower_width: NDArray, upper_width: NDArray) -> NDArray:
    """Compute the probability that a value exceeds a threshold, from its q10, median and q90.

    Each side of the median is half a logistic distribution that passes through its quantile. The arguments broadcast.

    Args:
        threshold_offset: The threshold minus the median.
        lower_width: The median minus q10.
        upper_width: q90 minus the median.

    >>> compute_exceedance_probability(np.array([-1, 0, 3]), np.array(1), np.array(3)).round(6).tolist()
    [0.9, 0.5, 0.1]
    """
    width = np.where(threshold_offset > 0, upper_width, lower_width)
    return (1 - np.tanh(np.log(3) * threshold_offset / width)) / 2
