"""The first stage of an import: every file is read and checked, and the accepted rows are spooled."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from sqlalchemy import Connection

from airq_core.errors import TruncatedFileError, UnreadableFileError
from airq_core.sources.files.containers import InputFile, iterate_files
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.reader import read_file
from airq_core.sources.files.row_batch import RowBatch
from airq_core.sources.files.spool import Spool
from airq_core.sources.imports.pressure_levels import PressureLevels
from airq_core.sources.imports.progress import ProgressLogger
from airq_core.sources.imports.source_names import SourceNames
from airq_core.sources.imports.stored_values import StoredValues
from airq_core.sources.imports.summary import FileOutcome, ImportSummary
from airq_core.store.guidance.records import list_guidance_sources

if TYPE_CHECKING:
    from airq_core.sources.imports.grid_stage import GridStage

log = logging.getLogger(__name__)

MAX_LEAD = np.timedelta64(400, "D")
GRID_FILE_INDEX = -1  # in the spool, since the rows of a run come from many files
_UNEXPECTED_ERRORS = (ArithmeticError, AttributeError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class _ReadContext:
    """The state that the files of one import share."""

    options: ImportOptions
    spool: Spool
    stored_values: StoredValues
    source_names: SourceNames
    pressure_levels: PressureLevels
    summary: ImportSummary
    progress: ProgressLogger
    diagnostics_by_file: dict[int, ImportDiagnostics] = field(default_factory=dict)  # accepted files only, by index

    def refuse_file(self, file_index: int, refusal: str) -> None:
        """Record the `refusal` of a file that had been accepted."""
        self.summary.files[file_index] = replace(self.summary.files[file_index], row_count=0, refusal=refusal)
        del self.diagnostics_by_file[file_index]


def read_paths(
    connection: Connection,
    paths: Sequence[Path],
    spool: Spool,
    options: ImportOptions,
    summary: ImportSummary,
    create_grid_stage: Callable[[], "GridStage"],
) -> "GridStage | None":
    """Add the outcome of each file under `paths` to `summary`, and the rows of the accepted files to `spool`.

    Grids are read after all tables, whose places they are sampled at too. Return the result of `create_grid_stage`,
    which is called only if there are any.
    """
    source_names = SourceNames(list_guidance_sources(connection))
    context = _ReadContext(
        options, spool, StoredValues(connection), source_names, PressureLevels(options), summary, ProgressLogger()
    )
    grid_paths = _spool_tables(connection, paths, context)
    grid_stage = None
    if grid_paths:
        grid_stage = create_grid_stage()
        _spool_grids(connection, grid_paths, grid_stage, context)
    for diagnostics in context.diagnostics_by_file.values():
        summary.diagnostics.merge_from(diagnostics)
    return grid_stage


def _spool_tables(connection: Connection, paths: Sequence[Path], context: _ReadContext) -> list[Path]:
    """Read every file under `paths` except the grids, and return the paths that hold grids."""
    grid_paths: dict[Path, None] = {}
    for path in paths:
        for file in iterate_files(path):
            if file.grid_format:
                grid_paths[path] = None
                continue
            is_only_file = len(paths) == 1 and "/" not in file.name
            _record_outcome(path, file, partial(_spool_table, is_only_file, context), context)
    accepted_names = {index: context.summary.files[index].name for index in context.diagnostics_by_file}
    for index, refusal in context.pressure_levels.find_conflicts(connection, accepted_names).items():
        context.refuse_file(index, refusal)
        context.spool.remove_file(index)
    return list(grid_paths)


def _spool_grids(connection: Connection, paths: Sequence[Path], stage: "GridStage", context: _ReadContext) -> None:
    """Sample every grid under `paths`, and then spool the rows of their runs."""
    for path in paths:
        for file in iterate_files(path):
            if file.grid_format:
                _record_outcome(path, file, stage.add_file, context)
    while True:
        refusal_count = len(stage.refusals)
        diagnostics = ImportDiagnostics()
        renamed = map(context.source_names.resolve_rows, stage.read_rows(connection, diagnostics))
        batches = (_drop_future_rows(rows, context.options.now, diagnostics) for rows in renamed)
        context.spool.add_file(batches, GRID_FILE_INDEX, are_disjoint=True)
        if len(stage.refusals) == refusal_count:
            break
        context.spool.remove_file(GRID_FILE_INDEX)
    for index, refusal in stage.refusals.items():
        context.refuse_file(index, refusal)
    context.summary.diagnostics.merge_from(diagnostics)


def _record_outcome(
    path: Path, file: InputFile, read: Callable[[InputFile, int, ImportDiagnostics], int | None], context: _ReadContext
) -> None:
    """Call `read` with `file`, which was found under `path`, and add its outcome. Any failure becomes a refusal."""
    files = context.summary.files
    outcome = FileOutcome(path, file.name, ignored=file.ignored)
    diagnostics = ImportDiagnostics()
    try:
        if not file.ignored:
            outcome = replace(outcome, row_count=read(file, len(files), diagnostics) or 0)
            context.diagnostics_by_file[len(files)] = diagnostics
    except UnreadableFileError as error:
        outcome = replace(outcome, refusal=str(error), is_truncated=isinstance(error, TruncatedFileError))
    except _UNEXPECTED_ERRORS as error:  # must not stop the other files
        log.debug("Reading %s failed.", file.name, exc_info=True)
        outcome = replace(outcome, refusal=f"Reading it failed unexpectedly, with {error!r}.")
    files.append(outcome)
    context.progress.log_progress(f"Read {len(files):,} files")


def _spool_table(
    is_only_file: bool, context: _ReadContext, file: InputFile, file_index: int, diagnostics: ImportDiagnostics
) -> int:
    """Add the rows of `file` to the spool, and return their number."""
    return context.spool.add_file(_read_batches(file, file_index, is_only_file, context, diagnostics), file_index)


def _read_batches(
    file: InputFile, file_index: int, is_only_file: bool, context: _ReadContext, diagnostics: ImportDiagnostics
) -> Iterator[RowBatch]:
    """Yield the batches of `file` with their final source names and without future rows, sampling their pressure."""
    options = context.options
    for rows in read_file(file, options, diagnostics, is_only_file, context.stored_values.load_values):
        rows = context.source_names.resolve_rows(rows)
        rows = _drop_future_rows(rows, options.now, diagnostics)
        context.pressure_levels.sample_rows(file_index, rows)
        if options.audited and rows.kind == "observations":
            rows = rows.relabel_series(key._replace(source="audited") for key in rows.series)
        yield rows


def _drop_future_rows(rows: RowBatch, now: datetime, diagnostics: ImportDiagnostics) -> RowBatch:
    """Drop the rows observed or issued after `now`, and forecasts whose lead exceeds `MAX_LEAD`, and count them.

    A mistyped year would otherwise remain the newest observation permanently.
    """
    is_future = (rows.times if rows.issued_at is None else rows.issued_at) > np.datetime64(now)
    is_too_distant = np.zeros_like(is_future)
    if rows.issued_at is not None:
        # A run that has started is not in the future, even if its delay has not ended.
        running = [time for time, earliest in diagnostics.earliest_issue_times.items() if earliest <= now < time]
        is_future &= ~np.isin(rows.issued_at, np.array(running, rows.issued_at.dtype))
        is_too_distant = ~is_future & (np.abs(rows.times - rows.issued_at) > MAX_LEAD)
    diagnostics.skipped_rows["dated in the future"] += int(is_future.sum())
    diagnostics.skipped_rows["more than a year from its issue"] += int(is_too_distant.sum())
    return rows.select_rows(~is_future & ~is_too_distant)
