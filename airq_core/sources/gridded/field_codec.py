"""Serialization of a run's fields, which a later import of the same run reads back from the store."""

import io
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
from zstandard import ZstdCompressor, ZstdDecompressor

from airq_core.sources.gridded.fields import Field, Run

# Floating-point samples hardly compress, so this only removes the sites that lie outside the grid.
COMPRESSION_LEVEL = -5


def encode_fields(fields: Sequence[Field], site_names: Sequence[str]) -> bytes:
    """Return `fields` as a Zstandard frame around NumPy arrays in the .npy format.

    The first array holds the sites' names. Five follow for each field: its quantity, cell size, times, values and
    period starts, which are empty for instantaneous values.
    """
    fields_by_key: dict[tuple[str, float, bool], list[Field]] = defaultdict(list)
    for field in fields:
        fields_by_key[field.quantity, field.cell_km, field.period_starts is None].append(field)
    stream = io.BytesIO()
    np.save(stream, np.array(site_names, str))
    for (quantity, cell_km, _), parts in fields_by_key.items():
        times = np.concatenate([part.times for part in parts])
        values = np.concatenate([part.values for part in parts])
        starts = np.concatenate([times[:0] if part.period_starts is None else part.period_starts for part in parts])
        for array in (quantity, cell_km, times, values, starts):
            np.save(stream, array)
    return ZstdCompressor(COMPRESSION_LEVEL).compress(stream.getbuffer())


def decode_site_names(payload: bytes) -> list[str]:
    """Return the `site_names` that `encode_fields` was given."""
    return np.load(io.BytesIO(ZstdDecompressor().decompress(payload))).tolist()


def decode_fields(payload: bytes, run: Run, site_names: Sequence[str]) -> list[Field]:
    """Return the fields that `encode_fields` wrote, at `site_names`. A site that it did not have is NaN."""
    content = ZstdDecompressor().decompress(payload)
    stream = io.BytesIO(content)
    site_indices = pd.Index(np.load(stream)).get_indexer(site_names)
    fields = []
    while stream.tell() < len(content):
        quantity, cell_km, times, values, starts = (np.load(stream) for _ in range(5))
        values = np.where(site_indices < 0, np.nan, values[:, site_indices])
        fields.append(Field(run, quantity.item(), cell_km.item(), times, values, starts if len(starts) else None))
    return fields
