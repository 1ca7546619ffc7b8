"""A subprocess that reads a workbook from standard input, and writes each row to standard output as a JSON line.

A line is `[sheet name, whether the sheet has a single column, row number, cells]`. calamine allocates a sheet's whole
rectangle and aborts the process if it cannot, so it runs in a separate process with a memory limit.
"""

import io
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from python_calamine import CalamineSheet, CalamineWorkbook, MergedCellsNotSupported

BASE_MEMORY_BYTES = 300_000_000
MEMORY_BYTES_PER_INPUT_BYTE = 150


def main() -> None:
    """Convert the workbook on standard input to JSON lines on standard output."""
    data = sys.stdin.buffer.read()
    _limit_memory(BASE_MEMORY_BYTES + MEMORY_BYTES_PER_INPUT_BYTE * len(data))
    workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for name in workbook.sheet_names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        if not sheet.start:  # the sheet is empty
            continue
        is_single_column = sheet.width == 1
        for row_number, row in enumerate(_iterate_unmerged_rows(sheet), 1):
            cells = [str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) for cell in row]
            if is_single_column or any(cells):
                sys.stdout.write(json.dumps([name, is_single_column, row_number, cells]) + "\n")


def _limit_memory(max_bytes: int) -> None:
    """Limit this process's address space to `max_bytes` and disable core dumps, where the system supports that."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))


def _iterate_unmerged_rows(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """Yield the rows of `sheet`, repeating a vertically merged cell, such as a city or a date, in each of its rows."""
    first_column = sheet.start[1] if sheet.start else 0
    merges_by_top_row: dict[int, dict[int, int]] = defaultdict(dict)  # {top row: {column: bottom row}}
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, _) in sheet.merged_cell_ranges:
            merges_by_top_row[top][left - first_column] = bottom
    latest_merges: dict[int, tuple[int, Any]] = {}  # {column: (bottom row, value)}
    for row_index, row in enumerate(sheet.iter_rows()):
        for column, bottom in merges_by_top_row.get(row_index, {}).items():
            if 0 <= column < len(row):
                latest_merges[column] = (bottom, row[column])
        for column, (bottom, value) in latest_merges.items():
            if row_index <= bottom:
                row[column] = value
        yield row


if __name__ == "__main__":
    main()
