"""Lossless compression of rows of mostly small integers. Stored forecasts and stored guidance both use it.

Grouping the integers' bytes by significance turns the high bytes into runs of zeros, which a general compressor cannot
find while they alternate with the low bytes. Each row is compressed by itself, so one can be read without the others.

A row is one Zstandard frame over [byte plane, number]: the little-endian bytes of each number, zigzag coded so that a
small negative number is small too. Trailing planes that are all zero are omitted. NumPy is imported only by the
functions for many rows, so that a command that reads one row starts quickly.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from zstandard import ZstdCompressor, ZstdDecompressor

if TYPE_CHECKING:
    from numpy.typing import NDArray

# A Huffman table saves nothing in a row this short, and takes most of the time. Negative levels build none.
MAX_SHORT_ROW_LENGTH = 80
SHORT_ROW_LEVEL = -1
LONG_ROW_LEVEL = 1


def compress_rows(rows: "NDArray") -> list[bytes]:
    """Compress each row of `rows` [row, number], which is int32, into one frame."""
    import numpy as np

    row_length = rows.shape[1]
    zigzag = ((rows << 1) ^ (rows >> 31)).astype("<u4")
    plane_counts = 1 + np.searchsorted([2**8, 2**16, 2**24], zigzag.max(axis=1), "right")
    planes = np.stack([(zigzag >> 8 * plane).astype(np.uint8) for plane in range(plane_counts.max())], axis=1)

    content = planes.tobytes()
    starts = np.arange(len(rows)) * planes[0].size
    ends = starts + plane_counts * row_length
    compress = ZstdCompressor(LONG_ROW_LEVEL if row_length > MAX_SHORT_ROW_LENGTH else SHORT_ROW_LEVEL).compress
    return [compress(content[start:end]) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]


def decompress_rows(frames: Sequence[bytes], shape: tuple[int, ...], last_axis_limit: int | None = None) -> "NDArray":
    """Decompress `frames` into [row, *shape], as int16 if every number fits and otherwise as int32.

    With `last_axis_limit`, only that many leading elements of the last axis are returned.
    """
    import numpy as np

    rows = list(map(ZstdDecompressor().decompress, frames))
    max_size = max(map(len, rows))
    content = b"".join([row.ljust(max_size, b"\0") for row in rows])
    planes = np.frombuffer(content, np.uint8).reshape(len(rows), -1, *shape)[..., :last_axis_limit]

    plane_count = planes.shape[1]
    zigzag: NDArray = planes[:, -1].astype(np.uint16 if plane_count <= 2 else np.uint32)
    for plane in reversed(range(plane_count - 1)):
        zigzag <<= 8
        zigzag |= planes[:, plane]
    return ((zigzag >> 1) ^ -(zigzag & 1)).view(f"i{zigzag.itemsize}")


def decompress_row(frame: bytes, count: int) -> list[int]:
    """Decompress one `frame` of `count` numbers, without NumPy."""
    planes = ZstdDecompressor().decompress(frame)
    zigzag = (int.from_bytes(planes[index::count], "little") for index in range(count))
    return [(number >> 1) ^ -(number & 1) for number in zigzag]
