"""Write a bulletin as an Excel workbook: a printable grid, a row for each city and day, and the amendment log."""

from io import BytesIO
from math import ceil
from typing import Any

from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from airq_app.web.filing.formatter import BulletinFormatter
from airq_app.web.filing.table import build_amendment_rows, build_day_rows
from airq_core.aqi.levels import LEVELS
from airq_core.bulletin.days import FiledDay
from airq_core.export.xlsx import CELL_STYLE, HEADING_STYLE, WORKBOOK_OPTIONS, add_sheet, get_display_width, write_table

TITLE_STYLE = {"bold": True, "size": 16, "align": "center"}
PARAGRAPH_STYLE = {"text_wrap": True, "valign": "top"}
# Column widths are in characters.
CITY_COLUMN_WIDTH = 12
DAY_COLUMN_WIDTH = 17
LINE_HEIGHT_POINTS = 16


def build_workbook(formatter: BulletinFormatter) -> bytes:
    """Build the bulletin's .xlsx file, with sheets for the grid, the days and, if there are any, the amendments."""
    _ = formatter.translator
    output = BytesIO()
    with Workbook(output, WORKBOOK_OPTIONS) as workbook:
        workbook.set_properties({"title": formatter.title, "created": formatter.bulletin.version.as_of})
        _write_forecast_sheet(workbook, add_sheet(workbook, _("Forecast")), formatter)
        _write_records(workbook, _("Days"), build_day_rows(formatter))
        if amendment_rows := build_amendment_rows(formatter):
            _write_records(workbook, _("Amendments"), amendment_rows)
    return output.getvalue()


def _write_records(workbook: Workbook, sheet_name: str, records: list[dict[str, Any]]) -> None:
    """Add a sheet with a table of the non-empty `records`, whose keys are its headings."""
    headings = list(records[0])
    rows = [[record[heading] for heading in headings] for record in records]
    write_table(workbook, add_sheet(workbook, sheet_name), headings, rows)


def _write_forecast_sheet(workbook: Workbook, sheet: Worksheet, formatter: BulletinFormatter) -> None:
    """Write the printable sheet: the title, the opening paragraphs, the grid of cities by days, and the notes."""
    _ = formatter.translator
    bulletin = formatter.bulletin
    paragraph_format = workbook.add_format(PARAGRAPH_STYLE)
    headings = [_("City"), *(f"{_.format_date(day)}\n{_.format_weekday(day)}" for day in bulletin.dates)]
    headings += [_("Tendency"), _("Colour as filed"), _("Model's colour")]
    last_column = len(headings) - 1

    def write_paragraphs(first_row: int, paragraphs: list[str]) -> None:
        """Write each paragraph in a full-width merged row. Excel never fits such a row, so estimate its height."""
        for row, text in enumerate(paragraphs, first_row):
            sheet.merge_range(row, 0, row, last_column, text, paragraph_format)
            line_count = max(ceil(1.1 * get_display_width(text) / (DAY_COLUMN_WIDTH * last_column)), 1)
            sheet.set_row(row, LINE_HEIGHT_POINTS * line_count)

    sheet.hide_gridlines(2)
    sheet.set_column(0, 0, CITY_COLUMN_WIDTH)
    sheet.set_column(1, last_column, DAY_COLUMN_WIDTH)
    sheet.merge_range(0, 0, 0, last_column, formatter.title, workbook.add_format(TITLE_STYLE))
    sheet.set_row(0, 2 * LINE_HEIGHT_POINTS)
    opening = [formatter.data_line]
    if bulletin.is_regional:
        opening += formatter.get_paragraph().splitlines()
    write_paragraphs(1, opening)

    header_row = len(opening) + 1
    sheet.write_row(header_row, 0, headings, workbook.add_format(HEADING_STYLE))
    sheet.set_row(header_row, 2 * LINE_HEIGHT_POINTS)
    sheet.repeat_rows(header_row)
    _write_city_rows(workbook, sheet, formatter, header_row + 1)

    legend = _("Each day gives the AQI range, its levels and the primary pollutant. * marks an amendment.")
    write_paragraphs(header_row + len(bulletin.forecasts) + 2, [legend, *formatter.list_closing_notes()])


def _write_city_rows(workbook: Workbook, sheet: Worksheet, formatter: BulletinFormatter, first_row: int) -> None:
    """Write a grid row for each city from `first_row` on: its name, filed days, tendency and warning colours."""
    _ = formatter.translator
    dates = formatter.bulletin.dates
    cell_format = workbook.add_format(CELL_STYLE)
    heading_format = workbook.add_format(HEADING_STYLE)
    level_formats = {}
    for level in LEVELS:
        colours = {"bg_color": level.colour, "font_color": level.text_colour}
        level_formats[level.number] = workbook.add_format(CELL_STYLE | colours)
    line_count = 3 if _.language == "zh" else 4

    for row, (city, forecast) in enumerate(formatter.bulletin.forecasts.items(), first_row):
        sheet.write(row, 0, _.format_place(city), heading_format)
        for column, date in enumerate(dates, 1):
            if filed_day := forecast.days.get(date):
                level_format = level_formats[filed_day.prediction.level]
                sheet.write(row, column, _format_day_cell(formatter, filed_day), level_format)
            else:
                sheet.write(row, column, "—", cell_format)
        tendency_text = "—"
        if tendency := forecast.tendency:
            tendency_text = f"{formatter.format_levels(tendency.level_range)}\n{formatter.format_trend(tendency)}"
        findings = formatter.findings[city]
        filed_colour = formatter.format_colour(findings.filed)
        model_colour = formatter.format_colour(findings.model)
        sheet.write_row(row, len(dates) + 1, [tendency_text, filed_colour, model_colour], cell_format)
        sheet.set_row(row, line_count * LINE_HEIGHT_POINTS)


def _format_day_cell(formatter: BulletinFormatter, filed_day: FiledDay) -> str:
    """Format a grid cell as three lines: the AQI range, starred if amended, the levels and the primary pollutants."""
    prediction = filed_day.prediction
    lines = [
        f"{prediction.range_text}*" if filed_day.amendment else prediction.range_text,
        formatter.format_levels(prediction.level_range),
        formatter.format_primary(filed_day),
    ]
    return "\n".join(lines)
