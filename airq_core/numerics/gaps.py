"""Causal gap filling: a gap is filled only from earlier values."""

import math

import pandas as pd
from numpy.typing import NDArray


def fill_forward(values: NDArray) -> NDArray:
    """Return a copy of `values` with each NaN replaced by the last value before it along axis 0. Leading NaNs stay."""
    columns = pd.DataFrame(values.reshape(len(values), math.prod(values.shape[1:])), copy=False)
    return columns.ffill().to_numpy(copy=True).reshape(values.shape)
