"""Distances between geographic positions, by the equirectangular approximation."""

import numpy as np
from numpy.typing import NDArray

KM_PER_DEGREE = 111.2


def compute_offsets_km(origins: NDArray, targets: NDArray) -> tuple[NDArray, NDArray]:
    """Compute how far north and east of each origin each target lies, on a plane at the pair's mean latitude.

    Args:
        origins: [origin, 2] latitude and longitude in degrees.
        targets: [target, 2] latitude and longitude in degrees.

    Returns:
        The northward and the eastward offsets in km, each [origin, target].

    >>> np.ravel(compute_offsets_km(np.array([[59, 10]]), np.array([[61, 12]]))).round(1).tolist()
    [222.4, 111.2]
    """
    north_km = KM_PER_DEGREE * (targets[:, 0] - origins[:, 0, None])
    east_km_at_equator = KM_PER_DEGREE * (targets[:, 1] - origins[:, 1, None])
    mean_latitude = np.radians(targets[:, 0] + origins[:, :1]) / 2
    return north_km, east_km_at_equator * np.cos(mean_latitude)
