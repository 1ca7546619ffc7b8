"""The compression of stored guidance.

Every issue is kept, so that a backtest knows what was forecast at the time. That is too much to hold as plain rows,
which take about 100 times the memory. Compressed blocks are loaded as they are stored and are decoded only when a query
needs them, so training on years of national guidance fits on one machine.

A payload is one row of `airq_core.store.byte_planes` over [field, step]. It holds each step's difference from the
previous step, because weather changes slowly and small integers compress well.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from airq_core.store.byte_planes import compress_rows, decompress_rows


class CompressedCodec:
    """The store's implementation of `airq_core.history.guidance.blocks.BlockCodec`."""

    def encode_blocks(self, integers: NDArray) -> list[bytes]:
        """Return one compressed payload for each block of `integers` [block, field, step], which is int32."""
        differences = np.diff(integers, prepend=np.int32(0))
        return compress_rows(differences.reshape(len(integers), -1))

    def decode_blocks(self, payloads: Sequence[bytes], shape: tuple[int, int], step_count: int) -> NDArray:
        """Return the first `step_count` steps of blocks of `shape` (fields, steps), as int32 [block, field, step]."""
        return np.cumsum(decompress_rows(payloads, shape, step_count), axis=-1, dtype=np.int32)


COMPRESSED_CODEC = CompressedCodec()
