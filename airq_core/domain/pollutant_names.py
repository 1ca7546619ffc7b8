"""Convert boolean masks over the pollutants to the text that tables and findings hold."""

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS

_BIT_VALUES = 1 << np.arange(len(POLLUTANTS))
_NAMES_BY_BITMASK = np.array(
    [
        " ".join(pollutant for bit, pollutant in enumerate(POLLUTANTS) if bitmask >> bit & 1)
        for bitmask in range(2 ** len(POLLUTANTS))
    ],
    object,
)


def format_pollutant_names(mask: NDArray) -> NDArray:
    """Convert a [..., pollutant] boolean `mask` to [...] strings of space-separated names, such as "pm25 pm10"."""
    return _NAMES_BY_BITMASK[mask @ _BIT_VALUES]
