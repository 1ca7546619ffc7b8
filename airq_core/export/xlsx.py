"""Write tables to Excel workbooks, in which every string stays literal text."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.format import Format
from xlsxwriter.worksheet import Worksheet

XLSX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
WORKBOOK_OPTIONS = {"in_memory": True, "default_date_format": "yyyy-mm-dd"}
CELL_STYLE = {"border": 1, "border_color": "#B8C2CC", "align": "center", "valign": "vcenter", "text_wrap": True}
HEADING_STYLE = CELL_STYLE | {"bold": True, "bg_color": "#E8F0F9"}
MAX_COLUMN_WIDTH = 50  # in characters
A4_PAPER_CODE = 9


def add_sheet(workbook: Workbook, name: str) -> Worksheet:
    """Add a sheet that prints one landscape A4 page wide and writes every string as literal text."""
    sheet = workbook.add_worksheet(name)
    sheet.add_write_handler(str, _write_literal_text)
    sheet.set_landscape()
    sheet.set_paper(A4_PAPER_CODE)
    sheet.fit_to_pages(1, 0)
    return sheet


def write_table(
    workbook: Workbook,
    sheet: Worksheet,
    headings: Sequence[str],
    rows: Sequence[Sequence[Any]],
    number_formats: Sequence[str | None] = (),
    header_row: int = 0,
) -> None:
    """Write `rows` under frozen, filterable `headings`, with columns sized to their content and missing cells blank.

    `number_formats` holds Excel's format for each column, or None for the default. By default no column has one.
    """
    sheet.write_row(header_row, 0, headings, workbook.add_format(HEADING_STYLE))
    for column, heading in enumerate(headings):
        cells = [None if pd.isna(row[column]) else row[column] for row in rows]
        number_format = number_formats[column] if number_formats else None
        style = workbook.add_format({"num_format": number_format}) if number_format else None
        sheet.write_column(header_row + 1, column, cells, style)
        texts = {number_format} if number_format else set(map(str, cells))
        content_width = max(map(get_display_width, {heading, *texts}))
        sheet.set_column(column, column, min(content_width + 4, MAX_COLUMN_WIDTH))
    sheet.freeze_panes(header_row + 1, 2)
    sheet.autofilter(header_row, 0, header_row + len(rows), len(headings) - 1)


def get_display_width(text: str) -> int:
    """Estimate the width of `text` in Latin characters. A Chinese character counts as two."""
    return len(text.encode("gb18030"))


def _write_literal_text(sheet: Worksheet, row: int, column: int, text: str, style: Format | None = None) -> int:
    """Write `text` as a string cell, even if XlsxWriter would take it for a formula, a link or rich-text markup."""
    if not text:
        return sheet.write_blank(row, column, None, style)
    if text.endswith("</r>"):
        text += " "  # XlsxWriter inserts a string of the form `<r>...</r>` as unescaped XML
    return sheet.write_string(row, column, text, style)
