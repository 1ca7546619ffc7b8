"""Write the monthly report as an Excel workbook: one sheet for each table, a chart, and the definitions."""

from io import BytesIO

from xlsxwriter import Workbook

from airq_app.web.reporting.monthly_tables import CellKind, MonthlyTables, ReportTable
from airq_core.export.xlsx import WORKBOOK_OPTIONS, add_sheet, write_table

NUMBER_FORMATS: dict[CellKind, str] = {
    "count": "0",
    "decimal": "0.0",
    "correlation": "0.00",
    "percent": "0.0%",
    "date": "yyyy-mm-dd",
    "time": "yyyy-mm-dd hh:mm",
}
HEADER_ROW = 2  # below the title and the note
CHART_SIZE_PIXELS = {"width": 820, "height": 340}


def build_monthly_workbook(tables: MonthlyTables) -> bytes:
    """Build the .xlsx file. Scores are stored unrounded, and shares as fractions that are shown in percent."""
    _ = tables.translator
    output = BytesIO()
    with Workbook(output, WORKBOOK_OPTIONS) as workbook:
        workbook.set_properties({"title": tables.title})
        summary = tables.build_summary()
        for table in (summary, *tables.build_breakdowns(), *tables.build_details()):
            _write_report_table(workbook, tables.title, table)
        _write_error_chart(workbook, tables, summary)
        add_sheet(workbook, _("Notes")).write_column(0, 0, tables.list_notes())
    return output.getvalue()


def _write_report_table(workbook: Workbook, report_title: str, table: ReportTable) -> None:
    sheet = add_sheet(workbook, table.title)
    sheet.write(0, 0, f"{report_title} · {table.title}", workbook.add_format({"bold": True, "size": 14}))
    sheet.write(1, 0, table.note)
    headings = [column.heading for column in table.columns]
    number_formats = [NUMBER_FORMATS.get(column.kind) for column in table.columns]
    write_table(workbook, sheet, headings, table.rows, number_formats, HEADER_ROW)
    sheet.repeat_rows(HEADER_ROW)


def _write_error_chart(workbook: Workbook, tables: MonthlyTables, summary: ReportTable) -> None:
    """Write the mean errors by lead to a sheet of their own, and chart them below the `summary` table."""
    _ = tables.translator
    labels, errors = tables.compute_errors_by_lead()
    if not labels:
        return
    title = _("Mean error by lead")
    headings = [_("Lead"), *map(tables.format_model, errors)]
    rows = list(zip(labels, *errors.values(), strict=True))
    write_table(
        workbook, add_sheet(workbook, title), headings, rows, [None] + [NUMBER_FORMATS["decimal"]] * len(errors)
    )
    chart = workbook.add_chart({"type": "line"})
    for column in range(1, len(headings)):
        ranges = {"categories": [title, 1, 0, len(rows), 0], "values": [title, 1, column, len(rows), column]}
        chart.add_series(ranges | {"name": [title, 0, column], "marker": {"type": "automatic"}})
    chart.set_title({"name": title})
    chart.set_size(CHART_SIZE_PIXELS)
    workbook.get_worksheet_by_name(summary.title).insert_chart(HEADER_ROW + len(summary.rows) + 2, 0, chart)
