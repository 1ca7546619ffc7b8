"""A temporary file that buffers fields, so that a run can be assembled from many files in bounded memory."""

import io
import pickle
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from typing import IO, NamedTuple

import numpy as np

from airq_core.sources.gridded.fields import ONE_HOUR, Field, Run
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET

# The domains and post-processed files of one CMAQ run are written within this time. The next run may have its SDATE.
MAX_WRITE_TIME_SPREAD = timedelta(hours=3)


class FieldGroup(NamedTuple):
    """The fields that are assembled together: a forecast's, or those of one week of observed weather."""

    run: Run
    week: int = 0


def is_same_run(first: Run, second: Run) -> bool:
    """Return whether two files belong to one run."""
    if first.written_at and second.written_at and abs(first.written_at - second.written_at) <= MAX_WRITE_TIME_SPREAD:
        return first._replace(written_at=second.written_at) == second
    return first == second


class FieldSpool:
    """Accepts fields file by file, and returns them group by group."""

    def __init__(self, temporary_file: IO[bytes]) -> None:
        """`temporary_file` must be private to this process, because its content is unpickled."""
        self._file = temporary_file
        self._offsets: dict[FieldGroup, dict[int, list[int]]] = defaultdict(dict)  # by group, then by file index
        self._written_runs: dict[Run, list[Run]] = defaultdict(list)  # by the same run without its `written_at`

    def add_file(self, fields: Iterable[Field], file_index: int) -> None:
        """Add all `fields` of a file, or none if iterating over them raises."""
        offsets: dict[FieldGroup, list[int]] = defaultdict(list)
        for field in fields:
            for group, part in self._split_into_groups(field):
                offsets[group].append(self._file.seek(0, io.SEEK_END))
                pickle.dump(part, self._file, protocol=5)
        for group, group_offsets in offsets.items():
            self._offsets[group][file_index] = group_offsets

    def remove_files(self, file_indices: Collection[int]) -> None:
        """Discard the fields that were added with one of `file_indices`."""
        for offsets in self._offsets.values():
            for file_index in offsets.keys() & file_indices:
                del offsets[file_index]

    def list_groups(self) -> dict[FieldGroup, list[int]]:
        """Return the indices of the files that contribute to each group."""
        return {group: list(offsets) for group, offsets in self._offsets.items() if offsets}

    def read_group(self, group: FieldGroup) -> list[Field]:
        """Load the fields of `group`, in the order in which they were added."""
        fields = []
        for offsets in self._offsets[group].values():
            for offset in offsets:
                self._file.seek(offset)
                fields.append(pickle.load(self._file))
        return fields

    def _split_into_groups(self, field: Field) -> Iterator[tuple[FieldGroup, Field]]:
        """Yield the parts of `field` with their groups."""
        if field.run.started_at:
            runs = self._written_runs[field.run._replace(written_at=None)]
            if not any(is_same_run(run, field.run) for run in runs):
                runs.append(field.run)
            yield FieldGroup(next(run for run in runs if is_same_run(run, field.run))), field
            return
        # A week ends at 00:00 UTC, as ERA5-Land's daily totals do.
        weeks = (field.times - (BEIJING_UTC_OFFSET + 1) * ONE_HOUR).astype("M8[W]").view(np.int64)
        for week in np.unique(weeks).tolist():
            yield FieldGroup(field.run, week), field.select_steps(weeks == week)
