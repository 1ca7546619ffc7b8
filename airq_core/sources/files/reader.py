"""The entry points for reading one file into batches of validated rows."""

from collections.abc import Iterator

import pandas as pd

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.aggregation import aggregate_to_cities
from airq_core.sources.files.blocks import read_blocks
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.layouts import select_layout
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.layouts.forecast_times import check_not_named_as_forecast
from airq_core.sources.files.layouts.long_format import is_long_format, pivot_to_wide
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.places import PlaceResolver
from airq_core.sources.files.row_batch import RowBatch
from airq_core.sources.files.value_validation import StoredValueLoader
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema


def read_file(
    file: InputFile,
    options: ImportOptions,
    diagnostics: ImportDiagnostics,
    is_only_file: bool = True,
    load_stored: StoredValueLoader | None = None,
) -> Iterator[RowBatch]:
    """Yield the validated rows of `file`, in batches.

    Args:
        file: A text file or workbook.
        options: The user's options.
        diagnostics: Receives counts of skipped rows and masked values, and notes.
        is_only_file: Whether the import has no other file. Only then does `--city` override the file's name and title.
        load_stored: Loads stored observations, against which the units are checked. None skips that check.

    Raises:
        UnreadableFileError: At any batch, so the caller must store nothing before the last.
    """
    place_resolver = PlaceResolver(file.name, options.places, options.city, is_only_file)
    layout: Layout | None = None
    sheet_name = ""
    row_count = 0
    for block in read_blocks(file, options, diagnostics):
        try:
            if block.records and is_long_format(block.header):
                block = pivot_to_wide(block, options)
            if layout is None or block.sheet.name != sheet_name or block.header != layout.header:
                layout = select_layout(block.header)(block, place_resolver, options, diagnostics, load_stored)
                sheet_name = block.sheet.name
            batches = layout.read_block(block) if block.records else []
            if any(rows.issued_at is None for rows in batches):
                check_not_named_as_forecast(block, file.name)
        except UnreadableFileError as error:
            prefix = f"Sheet {block.sheet.name!r}: " if block.sheet.name else ""
            raise UnreadableFileError(f"{prefix}{error}") from None
        row_count += sum(map(len, batches))
        yield from filter(len, batches)
    if not row_count:
        reasons = [f"Skipped: {reason}." for reason in diagnostics.skipped_rows + diagnostics.masked_values]
        sentences = ["It has a header, but no row with a time and a value.", *reasons, *diagnostics.notes]
        raise UnreadableFileError(" ".join(sentences))


def read_archive_day(data: bytes) -> pd.DataFrame:
    """Parse one of the archive's daily files into an observations table, or raise `UnreadableFileError`."""
    diagnostics = ImportDiagnostics()
    batches = list(read_file(InputFile.from_bytes("archive", data), ImportOptions(), diagnostics))
    tables = [aggregate_to_cities(rows, diagnostics).to_dataframe() for rows in batches]
    return conform_to_schema(pd.concat(tables, ignore_index=True), OBSERVATION_COLUMNS)
