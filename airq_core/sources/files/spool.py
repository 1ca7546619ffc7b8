"""A temporary file that buffers rows between reading and storing.

It lets an import validate a whole file before storing any of it, keep the database unlocked while reading, average a
city's stations across files, and use constant memory.
"""

import io
import pickle
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from airq_core.sources.files.row_batch import VARIABLES_BY_KIND, RecordKind, RowBatch, SeriesKey

BATCH_ROW_COUNT = 200_000  # a batch ends at the first period boundary after this many rows


class _Segment(NamedTuple):
    """The location of one pickled group of rows. The order of the fields is the order of reading."""

    kind: RecordKind
    period: np.datetime64  # the month of the rows, or the week of weather or of a forecast's issue
    partition: int  # rows in different partitions never share a series and a time
    offset: int  # in bytes
    row_count: int
    variables: tuple[str, ...]

    @property
    def group(self) -> tuple[np.datetime64, int]:
        """The key of the segments that must be read together."""
        return self.period, self.partition


class Spool:
    """Accepts rows file by file, and returns them period by period."""

    def __init__(self, temporary_file: IO[bytes]) -> None:
        """`temporary_file` must be private to this process, because its content is unpickled."""
        self._file = temporary_file
        self._series_ids: dict[SeriesKey, int] = {}
        self._segments: list[_Segment] = []
        self._segments_by_file: dict[int, list[_Segment]] = {}

    def __len__(self) -> int:
        return sum(segment.row_count for segment in self._segments)

    def add_file(self, batches: Iterable[RowBatch], file_index: int, *, are_disjoint: bool = False) -> int:
        """Add all `batches` of a file, or none if iterating over them raises. Return the number of rows.

        With `are_disjoint`, no two of them forecast the same series and issue. They need not then be read together,
        which keeps a week of large runs out of memory.
        """
        segments: list[_Segment] = []
        for index, rows in enumerate(batches, start=1):
            segments += self._write_segments(rows, index if are_disjoint and rows.issued_at is not None else 0)
        self._segments += segments
        self._segments_by_file[file_index] = segments
        return sum(segment.row_count for segment in segments)

    def list_cities(self) -> set[str]:
        """Return the cities that the added rows name."""
        return {key.city for key in self._series_ids}

    def remove_file(self, file_index: int) -> None:
        """Discard the rows that were added with `file_index`."""
        removed = set(self._segments_by_file.pop(file_index))
        self._segments = [segment for segment in self._segments if segment not in removed]

    def read_batches(self) -> Iterator[RowBatch]:
        """Yield all rows, in batches of whole periods of one kind. Within a period, rows keep their input order."""
        for kind, segments in groupby(sorted(self._segments), key=lambda segment: segment.kind):
            pending: list[_Segment] = []
            row_count = 0
            for segment in segments:
                if row_count >= BATCH_ROW_COUNT and segment.group != pending[-1].group:
                    yield self._read_segments(kind, pending)
                    pending = []
                    row_count = 0
                pending.append(segment)
                row_count += segment.row_count
            yield self._read_segments(kind, pending)

    def _write_segments(self, rows: RowBatch, partition: int) -> Iterator[_Segment]:
        """Append `rows` to the file, and yield one segment for each period."""
        spool_ids = np.array([self._series_ids.setdefault(key, len(self._series_ids)) for key in rows.series], np.int32)
        period_dtype = "M8[M]" if rows.kind in ("observations", "emissions") else "M8[W]"
        periods = (rows.times if rows.issued_at is None else rows.issued_at).astype(period_dtype)
        order = np.argsort(periods, kind="stable")
        distinct_periods, period_starts = np.unique(periods[order], return_index=True)
        for period, row_indices in zip(distinct_periods, np.split(order, period_starts[1:]), strict=False):
            period_rows = rows.select_rows(row_indices)
            arrays = (spool_ids[period_rows.series_ids], period_rows.times, period_rows.values, period_rows.issued_at)
            offset = self._file.seek(0, io.SEEK_END)
            pickle.dump(arrays, self._file, protocol=5)
            yield _Segment(rows.kind, period, partition, offset, len(period_rows), rows.variables)

    def _read_segments(self, kind: RecordKind, segments: list[_Segment]) -> RowBatch:
        """Load `segments` as one batch with the union of their variables."""
        variables = tuple(
            name for name in VARIABLES_BY_KIND[kind] if any(name in segment.variables for segment in segments)
        )
        segment_arrays = []
        for segment in segments:
            self._file.seek(segment.offset)
            series_ids, times, values, issued_at = pickle.load(self._file)
            if segment.variables != variables:
                values = pd.DataFrame(values, columns=segment.variables).reindex(columns=variables).to_numpy()
            segment_arrays.append((series_ids, times, values, issued_at))
        series_ids, times, values, issued_at = zip(*segment_arrays, strict=True)
        return RowBatch(
            kind,
            list(self._series_ids),
            np.concatenate(series_ids),
            np.concatenate(times),
            np.concatenate(values),
            variables,
            None if issued_at[0] is None else np.concatenate(issued_at),
        )
