"""Blocks, the unit in which guidance is held, and the codec protocol through which their values are read.

A block is one source's consecutive hours or days for one place, and is usually one issue. Observed weather and archives
by lead day have another issue time for every step. Their blocks are *rolling*: each step was issued one step after the
previous one.

A block's header says what it covers, so a query decodes only the blocks that it needs. Values are integers in units of
their field's last decimal. Times are seconds since 1970-01-01 00:00 in Beijing time.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, DTypeLike, NDArray

from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES, Resolution
from airq_core.tabular.schemas import TIME_DTYPE

GuidanceKind = Literal["weather", "pollutants"]

FIELDS_BY_KIND: dict[GuidanceKind, tuple[str, ...]] = {"weather": WEATHER_VARIABLES, "pollutants": POLLUTANTS}
GUIDANCE_FIELDS = (*WEATHER_VARIABLES, *POLLUTANTS)

HOUR_SECONDS = 3_600
DAY_SECONDS = 86_400
STEP_SECONDS: dict[Resolution, int] = {"hourly": HOUR_SECONDS, "daily": DAY_SECONDS}
INFINITE_SECONDS = 2**40  # later than any date

MISSING_INTEGER = -(2**30)
# Partial decoding is rounded up to a multiple of this many steps, so that many blocks share a shape.
DECODE_STEP_MULTIPLE = 16

TIME_FIELDS = ("issued_at", "last_issued_at", "first_valid_at", "last_valid_at")
HEADER_DTYPE = np.dtype(
    [
        ("place", "i8"),  # an index into BlockSet.places
        ("layout", "i8"),  # an index into BlockSet.layouts
        ("batch_id", "i8"),
        ("issued_at", "i8"),
        ("last_issued_at", "i8"),  # later than issued_at only in a rolling block
        ("first_valid_at", "i8"),
        ("last_valid_at", "i8"),
        ("is_complete", "?"),  # whether no value is missing
        ("payload", "O"),  # the encoded values, which bytes() reads
    ]
)


class BlockCodec(Protocol):
    """A lossless, picklable encoding of blocks' integers as bytes."""

    def encode_blocks(self, integers: NDArray) -> list[bytes]:
        """Return one payload for each block of `integers` [block, field, step], which is int32."""

    def decode_blocks(self, payloads: Sequence[bytes], shape: tuple[int, int], step_count: int) -> NDArray:
        """Return the first `step_count` steps of blocks of `shape` (fields, steps), as int32 [block, field, step]."""


class PlainCodec:
    """The uncompressed `BlockCodec`, at four bytes a value, for guidance that does not come from the store."""

    def encode_blocks(self, integers: NDArray) -> list[bytes]:
        return [block.tobytes() for block in integers]

    def decode_blocks(self, payloads: Sequence[bytes], shape: tuple[int, int], step_count: int) -> NDArray:
        return np.frombuffer(b"".join(payloads), np.int32).reshape(len(payloads), *shape)[..., :step_count]


PLAIN_CODEC = PlainCodec()


class BlockLayout(NamedTuple):
    """The source, resolution and fields of a block. The fields are either all weather or all pollutants."""

    source: str
    resolution: Resolution
    fields: tuple[str, ...]
    decimals: tuple[int, ...]  # by field

    @property
    def kind(self) -> GuidanceKind:
        return "pollutants" if self.fields[0] in POLLUTANTS else "weather"


class DecodedSteps(NamedTuple):
    """Decoded blocks, with one entry for each hour or day. A block's entries are adjacent and in time order."""

    block_indices: NDArray  # [entry]
    issued_at: NDArray  # [entry], in seconds
    valid_at: NDArray  # [entry], in seconds
    values: NDArray  # [entry, field], with NaN for missing


@dataclass(frozen=True, eq=False)
class BlockSet:
    """Blocks as an array of `HEADER_DTYPE`, with the names that the headers index and the codec of their payloads."""

    places: tuple[str, ...] = ()
    layouts: tuple[BlockLayout, ...] = ()
    headers: NDArray = field(default_factory=lambda: np.empty(0, HEADER_DTYPE))
    codec: BlockCodec = PLAIN_CODEC

    def __len__(self) -> int:
        return len(self.headers)

    @property
    def step_seconds(self) -> NDArray:
        """[block]: the length of one step, in seconds."""
        return self.map_layouts([STEP_SECONDS[layout.resolution] for layout in self.layouts], int)

    @property
    def step_counts(self) -> NDArray:
        """[block]: the number of hours or days that each block spans."""
        return (self.headers["last_valid_at"] - self.headers["first_valid_at"]) // self.step_seconds + 1

    @property
    def is_forecast(self) -> NDArray:
        """[block]: whether its last step ends after it was issued. Other blocks hold observed weather."""
        # An hour is stamped with its end, but a day with its start.
        ends_at = self.headers["last_valid_at"] + np.where(self.step_seconds == DAY_SECONDS, DAY_SECONDS, 0)
        return ends_at > self.headers["last_issued_at"]

    def select_blocks(self, selector: NDArray | slice) -> Self:
        """Return the blocks that a mask, an index array or a slice selects. Only a slice shares the headers."""
        return replace(self, headers=self.headers[selector])

    def map_layouts(self, layout_values: Sequence | NDArray, dtype: DTypeLike = bool) -> NDArray:
        """Return [block]: the element of `layout_values` [layout] that belongs to each block's layout."""
        return np.array(layout_values, dtype)[self.headers["layout"]]

    def find_place_indices(self, places: Sequence[str]) -> NDArray:
        """Return [block]: the index of each block's place in `places`, or -1 if it is not there."""
        indices = {place: index for index, place in enumerate(places)}
        return np.array([indices.get(place, -1) for place in self.places], int)[self.headers["place"]]

    def list_place_names(self) -> list[str]:
        """Return the sorted names of the places that have at least one block."""
        return sorted(self.places[index] for index in np.unique(self.headers["place"]))

    def list_source_names(self, kind: GuidanceKind) -> list[str]:
        """Return the sorted names of the sources that have at least one block of `kind`."""
        layouts = (self.layouts[index] for index in np.unique(self.headers["layout"]))
        return sorted({layout.source for layout in layouts if layout.kind == kind})

    def compute_checksums(self) -> NDArray:
        """Return a sorted array of the blocks' hashes, which depends on neither their order nor their indices."""
        # Stored fits hold a digest of these hashes, so changing this text or the columns' order forces a refit.
        layout_labels = [
            f"Layout(source={source!r}, resolution={resolution!r}, fields={fields!r}, decimals={decimals!r})"
            for source, resolution, fields, decimals in self.layouts
        ]
        columns = {name: self.headers[name] for name in TIME_FIELDS}
        columns["payload"] = np.fromiter(map(zlib.crc32, map(bytes, self.headers["payload"])), np.int64)
        columns["place"] = np.array(self.places, object)[self.headers["place"]]
        columns["layout"] = self.map_layouts(layout_labels, object)
        return np.sort(pd.util.hash_pandas_object(pd.DataFrame(columns), index=False).to_numpy())

    def decode_steps(
        self, fields: Sequence[str], dtype: DTypeLike = np.float32, min_step_counts: NDArray | None = None
    ) -> DecodedSteps:
        """Decode the blocks into one entry for each step.

        Args:
            fields: The columns of the result. They must include every field that the blocks hold.
            dtype: The floating-point type of the values.
            min_step_counts: [block], how many leading steps are required. Later steps may be omitted.
        """
        step_counts = self.step_counts
        decode_counts = step_counts
        if min_step_counts is not None:
            rounded_up = -(-min_step_counts // DECODE_STEP_MULTIPLE) * DECODE_STEP_MULTIPLE
            decode_counts = np.minimum(step_counts, rounded_up)

        # Blocks with the same layout, step count and decode count are decoded together.
        count_keys = step_counts * (step_counts.max(initial=0) + 1) + decode_counts
        shape_keys = count_keys * len(self.layouts) + self.headers["layout"]
        order = np.argsort(shape_keys, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(shape_keys[order])) + 1)

        values = np.full((decode_counts.sum(), len(fields)), np.nan, dtype)
        start = 0
        for group in filter(len, groups):
            layout = self.layouts[self.headers["layout"][group[0]]]
            decode_count = decode_counts[group[0]]
            stop = start + len(group) * decode_count
            target = values[start:stop].reshape(len(group), decode_count, -1)
            group_values = self._decode_group(group, layout, step_counts[group[0]], decode_count, dtype)
            target[..., [fields.index(name) for name in layout.fields]] = group_values.swapaxes(1, 2)
            start = stop

        order_indices, step_indices = expand_counts(decode_counts[order])
        block_indices = order[order_indices]
        offsets = step_indices * self.step_seconds[block_indices]
        rolling_issued_at = self.headers["issued_at"][block_indices] + offsets
        issued_at = np.minimum(rolling_issued_at, self.headers["last_issued_at"][block_indices])
        valid_at = self.headers["first_valid_at"][block_indices] + offsets
        return DecodedSteps(block_indices, issued_at, valid_at, values)

    def _decode_group(
        self, block_indices: NDArray, layout: BlockLayout, step_count: int, decode_count: int, dtype: DTypeLike
    ) -> NDArray:
        """Return [block, field, step]: the first `decode_count` steps of blocks with `layout` and `step_count`."""
        payloads = list(map(bytes, self.headers["payload"][block_indices]))
        integers = self.codec.decode_blocks(payloads, (len(layout.fields), step_count), decode_count)
        values = np.divide(integers, 10 ** np.array(layout.decimals)[:, None], dtype=dtype)
        if not self.headers["is_complete"][block_indices].all():
            values[integers == MISSING_INTEGER] = np.nan
        return values


def to_seconds(times: ArrayLike | datetime) -> NDArray:
    """Convert naive times to int64 seconds since 1970-01-01 00:00 on the same clock."""
    return np.asarray(times, TIME_DTYPE).view(np.int64)


def expand_counts(counts: NDArray) -> tuple[NDArray, NDArray]:
    """Return each index `i` repeated `counts[i]` times, and the offset of each repeat from the first.

    >>> [part.tolist() for part in expand_counts(np.array([2, 0, 1]))]
    [[0, 0, 2], [0, 1, 0]]
    """
    indices = np.repeat(np.arange(len(counts)), counts)
    starts = np.cumsum(counts) - counts
    return indices, np.arange(len(indices)) - starts[indices]
