"""Find the contiguous runs in a boolean mask."""

from itertools import pairwise

from numpy.typing import NDArray


def find_true_runs(mask: NDArray) -> list[range]:
    """Return the index range of each contiguous run of True in a one-dimensional `mask`."""
    padded = [False, *mask.tolist(), False]
    edges = [index for index, (previous, current) in enumerate(pairwise(padded)) if previous != current]
    return [range(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]
