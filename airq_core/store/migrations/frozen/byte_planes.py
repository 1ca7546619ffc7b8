"""The byte-plane compression of format 0002, which `airq_core.store.byte_planes` reads."""

import numpy as np
from numpy.typing import NDArray
from zstandard import ZstdCompressor

MAX_SHORT_ROW_LENGTH = 80  # short rows use a negative compression level, which builds no Huffman table


def compress_rows(rows: NDArray) -> list[bytes]:
    """Compress each row of the int32 array `rows`, [row, number], into one Zstandard frame.

    A frame holds [byte, number]: the little-endian bytes of the zigzag-coded numbers, without trailing zero planes.
    """
    zigzag = (rows << 1 ^ rows >> 31).astype("<u4")
    plane_counts = 1 + np.searchsorted([2**8, 2**16, 2**24], zigzag.max(axis=1), "right")
    planes = np.stack([(zigzag >> 8 * plane).astype(np.uint8) for plane in range(plane_counts.max())], axis=1)
    compressor = ZstdCompressor(1 if rows.shape[1] > MAX_SHORT_ROW_LENGTH else -1)
    return [compressor.compress(row[:count].tobytes()) for row, count in zip(planes, plane_counts, strict=True)]
