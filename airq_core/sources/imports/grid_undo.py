"""Reassembly of a gridded run after the undo of one part, from which later imports had derived values."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

from sqlalchemy import Connection, Row

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.gridded.field_codec import decode_fields, decode_site_names
from airq_core.sources.gridded.fields import Run
from airq_core.sources.gridded.rows import build_rows
from airq_core.sources.imports.grid_stage import assemble_part, decode_parts
from airq_core.store.grid_samples import find_part_issue_time, load_grid_samples
from airq_core.store.guidance.records import remove_batch_issue, save_guidance


def reassemble_later_parts(connection: Connection, source: str, started_at: datetime, undone_batch_id: int) -> None:
    """Rewrite the guidance of the run's imports after `undone_batch_id`, as if that import had never been made."""
    parts = load_grid_samples(connection, source, started_at)
    for index, part in enumerate(parts):
        issued_at = find_part_issue_time(connection, part) if part.batch_id > undone_batch_id else None
        if issued_at:
            remove_batch_issue(connection, part.batch_id, source, issued_at)
            with suppress(UnreadableFileError):  # values that fail validation without the undone part stay removed
                _save_part(connection, part, parts[:index], issued_at)


def _save_part(connection: Connection, part: Row, earlier_parts: Sequence[Row], issued_at: datetime) -> None:
    """Save what `part` adds to `earlier_parts` under its own batch. All are rows of `grid_samples`."""
    run = Run(part.source, part.started_at, part.written_at)
    site_names = decode_site_names(part.packed)
    earlier_fields = decode_parts(earlier_parts, run, site_names)
    for indices, _, additions in assemble_part(earlier_fields, decode_fields(part.packed, run, site_names)):
        names = [site_names[index] for index in indices]
        for rows in filter(len, build_rows(additions, names, part.source, issued_at, ImportDiagnostics())):
            save_guidance(connection, rows.to_dataframe(), part.batch_id, keep_repeats=True)
