"""Importing of users' files: all are read first, and the accepted ones are then stored as one batch."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, TYPE_CHECKING

from airq_core.errors import UsageError
from airq_core.sources.files.containers import get_printable_name
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.spool import Spool
from airq_core.sources.imports.progress import ProgressLogger
from airq_core.sources.imports.read_stage import read_paths
from airq_core.sources.imports.store_stage import store_spool
from airq_core.sources.imports.summary import ImportSummary, format_names
from airq_core.store.batches import create_batch, undo_import
from airq_core.store.cities import record_places
from airq_core.store.database import Database
from airq_core.store.fits import withdraw_fits
from airq_core.store.grid_samples import list_continued_runs

if TYPE_CHECKING:
    from airq_core.sources.imports.grid_stage import GridStage

MAX_NAMES_IN_BATCH_LABEL = 3


@dataclass(frozen=True)
class RevertedImport:
    """What `revert_import` removed."""

    row_count: int
    fit_count: int  # the withdrawn fits, which had been trained on those rows


def import_paths(
    database: Database,
    home: Path,
    paths: Sequence[Path],
    now: datetime,
    options: ImportOptions | None = None,
    *,
    dry_run: bool = False,
    watched: Collection[str] = (),
    allow_unmatched_columns: bool = False,
) -> ImportSummary:
    """Import files, directories and zips as one batch. A refused file is in the summary, and does not stop the others.

    Args:
        database: The store.
        home: The directory in which the temporary spool file is created.
        paths: The files, directories and zips.
        now: The time of the import. Later observations and issues are skipped.
        options: The user's options for reading the files.
        dry_run: Compute the summary, but roll the transaction back.
        watched: The names of the watched places, at which grids are sampled too. Passed to `save_guidance`.
        allow_unmatched_columns: Accept a heading in `options.columns` that no file has, instead of raising.

    Raises:
        UsageError: If a path does not exist, or a heading in `options.columns` matches no file.
    """
    for path in paths:
        if not path.exists():
            raise UsageError(f"There is no file or folder {str(path)!r}.")
    home.mkdir(parents=True, exist_ok=True)
    options = replace(options or ImportOptions(), now=now)
    summary = ImportSummary(dry_run=dry_run)
    with TemporaryFile(dir=home) as spool_file, TemporaryFile(dir=home) as field_file:
        spool = Spool(spool_file)
        create_grid_stage = partial(_create_grid_stage, field_file, spool, options, watched, home)
        with database.read() as connection:
            grid_stage = read_paths(connection, paths, spool, options, summary, create_grid_stage)
        if not len(spool):
            return summary
        unmatched_headings = options.columns.keys() - options.matched_columns.keys()
        if unmatched_headings and not allow_unmatched_columns:
            raise UsageError(
                f"--column names {min(unmatched_headings)!r}, but no file has that heading. Nothing was stored."
            )
        with database.write() as connection:  # one transaction, so that no reader or crash sees part of a file
            label = format_names([get_printable_name(path) for path in paths], MAX_NAMES_IN_BATCH_LABEL)
            batch_id = create_batch(connection, label, "import", now)
            record_places(connection, options.places.declared)
            store_spool(connection, spool, options, watched, batch_id, summary, ProgressLogger())
            if dry_run or not summary.has_new_data:
                connection.rollback()
            else:
                summary.batch_id = batch_id
                if grid_stage:
                    grid_stage.save_samples(connection, batch_id)
    return summary


def _create_grid_stage(
    field_file: IO[bytes], spool: Spool, options: ImportOptions, watched: Collection[str], home: Path
) -> "GridStage":
    """Return the reader of grids, for the installation's places and those in `spool`. Its libraries load slowly."""
    from airq_core.sources.gridded.field_spool import FieldSpool
    from airq_core.sources.imports.grid_stage import GridStage, select_sites

    return GridStage(FieldSpool(field_file), select_sites(options, {*watched, *spool.list_cities()}), options, home)


def revert_import(database: Database, batch_id: int, now: datetime) -> RevertedImport:
    """Undo the import `batch_id`, reassemble its gridded runs, and withdraw the fits trained on its rows."""
    with database.write() as connection:
        fit_count = withdraw_fits(connection, batch_id)  # first, while the rows still identify their cities and times
        continued_runs = list_continued_runs(connection, batch_id)
        row_count = undo_import(connection, batch_id, now)
        for source, started_at in continued_runs:
            from airq_core.sources.imports.grid_undo import reassemble_later_parts  # its libraries load slowly

            reassemble_later_parts(connection, source, started_at, batch_id)
        return RevertedImport(row_count, fit_count)
