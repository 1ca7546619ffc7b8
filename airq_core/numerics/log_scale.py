"""The shifted log transform of concentrations, under which errors have a similar size at all pollution levels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike, NDArray


@dataclass(frozen=True)
class LogScale:
    """The transform log(concentration + shift), and its inverse.

    The shift keeps noise at low concentrations from becoming a large change. It may differ along the last axis.

    >>> LogScale(shift=np.array(1)).to_logs(np.array([0, np.e - 1])).tolist()
    [0.0, 1.0]
    >>> LogScale(shift=np.array(1)).from_logs(np.array([-1.0, 0.0])).tolist()
    [0.0, 0.0]
    """

    shift: NDArray  # in the unit of the concentrations
    dtype: DTypeLike | None = None  # of the logs

    def to_logs(self, concentrations: NDArray) -> NDArray:
        """Return log(`concentrations` + shift)."""
        return np.log(np.add(concentrations, self.shift, dtype=self.dtype))

    def from_logs(self, logs: NDArray) -> NDArray:
        """Convert `logs` back to concentrations, clipped at zero."""
        return np.maximum(np.exp(logs) - self.shift, 0)
