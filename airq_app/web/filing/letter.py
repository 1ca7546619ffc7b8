"""Write a region's advice as an editable Word letter (预警建议函).

All text goes in as literal runs, so nothing that a user typed can become a field, a link or markup.
"""

from collections.abc import Sequence
from io import BytesIO

import docx
from docx.document import Document
from docx.enum.table import WD_CELL_VERTICAL_ALIGNMENT, WD_TABLE_ALIGNMENT
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Cm, Pt, RGBColor
from docx.table import _Cell

from airq_app.web.filing.advice_formatter import AdviceFormatter
from airq_app.web.filing.letter_map import MapMarker, draw_letter_map
from airq_core.aqi.levels import LEVELS, Level
from airq_core.domain.basemap import Line, load_boundaries
from airq_core.settings.root import Settings

PAGE_SIZE = (Cm(21), Cm(29.7))  # A4
MARGIN = Cm(2.5)
CELL_MARGIN = Cm(0.18)  # Word's default, which the text takes back so that a range fits on one line
TEXT_WIDTH_CM = 16
NUMBER_COLUMN_CM = 0.9
CITY_COLUMN_CM = 2.1
COLOUR_COLUMN_CM = 1.4
LATIN_FONT = "Times New Roman"
# By style: the Chinese font, as official letters use them, and the size in points.
STYLE_FONTS = {
    "Normal": ("仿宋", 12),
    "Title": ("黑体", 20),
    "Heading 1": ("黑体", 14),
    "Caption": ("黑体", 10.5),
    "Header": ("宋体", 9),
    "Body Text 3": ("宋体", 8),
}
SMALL_STYLE = "Body Text 3"


def build_letter(formatter: AdviceFormatter, settings: Settings) -> bytes:
    """Build the .docx file: the verdict, the forecast, the reasons, a table and a map.

    Raises:
        UsageError: If the file in `dashboard.boundaries`, which the map draws, cannot be read.
    """
    _ = formatter.translator
    issued_at = formatter.bulletin.version.as_of
    document = _create_document(formatter)
    document.add_paragraph(formatter.title, "Title")
    document.add_paragraph(_("To: [recipient]"))

    document.add_heading(_("1. Recommendation"))
    document.add_paragraph(style="Body Text").add_run(formatter.format_headline()).bold = True
    _add_body_text(document, formatter.list_verdict_details())
    document.add_heading(_("2. Forecast"))
    _add_body_text(document, formatter.list_forecast_paragraphs())
    document.add_heading(_("3. Reasons"))
    _add_body_text(document, formatter.list_reasons())
    bulletin_formatter = formatter.bulletin_formatter
    _add_body_text(document, [_.join_sentences(bulletin_formatter.data_line, *bulletin_formatter.list_closing_notes())])
    signature = document.add_paragraph(_("[sender]") + "\n" + _("{date.day} {date:%B %Y}", date=issued_at))
    signature.alignment = WD_ALIGN_PARAGRAPH.RIGHT

    _add_forecast_table(document, formatter)
    boundaries_path = settings.dashboard.get_boundaries_path(settings.home)
    _add_map(document, formatter, load_boundaries(boundaries_path) if boundaries_path else [])
    output = BytesIO()
    document.save(output)
    return output.getvalue()


def _create_document(formatter: AdviceFormatter) -> Document:
    """Create an empty A4 document with the letter's styles, and a header that marks every page as advice."""
    _ = formatter.translator
    document = docx.Document()
    properties = document.core_properties
    properties.title = formatter.title
    properties.author = "airq-forecast"
    properties.comments = ""
    properties.created = properties.modified = formatter.bulletin.version.as_of

    for name, (chinese_font, size) in STYLE_FONTS.items():
        style = document.styles[name]
        style.element.get_or_add_rPr().clear()  # the template's theme fonts would take precedence
        style.font.name = LATIN_FONT
        style.element.rPr.rFonts.set(qn("w:eastAsia"), chinese_font)
        style.font.size = Pt(size)
        style.font.color.rgb = RGBColor(0, 0, 0)
    for name in ("Title", "Caption", "Header", SMALL_STYLE):
        document.styles[name].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER
    document.styles["Caption"].paragraph_format.keep_with_next = True
    document.styles["Caption"].paragraph_format.space_before = Pt(12)
    document.styles["Heading 1"].paragraph_format.space_before = Pt(8)
    document.styles[SMALL_STYLE].paragraph_format.space_after = Pt(1)
    document.styles[SMALL_STYLE].paragraph_format.space_before = Pt(2)
    if _.language == "zh":
        document.styles["Body Text"].paragraph_format.first_line_indent = Pt(2 * STYLE_FONTS["Normal"][1])

    section = document.sections[0]
    section.page_width, section.page_height = PAGE_SIZE
    section.left_margin = section.right_margin = section.top_margin = section.bottom_margin = MARGIN
    section.header.paragraphs[0].text = _("Advice only. This is not a warning: only the authorities issue warnings.")
    return document


def _add_body_text(document: Document, paragraphs: Sequence[str]) -> None:
    for text in paragraphs:
        document.add_paragraph(text, "Body Text")


def _add_forecast_table(document: Document, formatter: AdviceFormatter) -> None:
    """On a new page, add a numbered row for each city: its colour, and its ranges on their levels' colours."""
    _ = formatter.translator
    bulletin_formatter = formatter.bulletin_formatter
    dates = formatter.bulletin.dates
    caption = document.add_paragraph(_("Forecast AQI and colour condition by city"), "Caption")
    caption.paragraph_format.page_break_before = True
    headings = [_("No."), _("City"), _("Colour"), *(f"{date:%m-%d}" for date in dates)]
    widths_cm = [NUMBER_COLUMN_CM, CITY_COLUMN_CM, COLOUR_COLUMN_CM]
    widths_cm += [(TEXT_WIDTH_CM - sum(widths_cm)) / len(dates)] * len(dates)
    table = document.add_table(0, len(headings), "Table Grid")
    table.alignment = WD_TABLE_ALIGNMENT.CENTER
    table.autofit = False
    for column, width_cm in zip(table.columns, widths_cm, strict=True):
        column.width = Cm(width_cm)

    header_row = table.add_row()
    header_row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeats it on each page
    for cell, heading in zip(header_row.cells, headings, strict=True):
        _fill_cell(cell, heading)
    for number, (city, forecast) in enumerate(formatter.bulletin.forecasts.items(), 1):
        number_cell, city_cell, colour_cell, *day_cells = table.add_row().cells
        _fill_cell(number_cell, str(number))
        _fill_cell(city_cell, _.format_place(city))
        _fill_cell(colour_cell, bulletin_formatter.format_colour(bulletin_formatter.findings[city].filed))
        for cell, date in zip(day_cells, dates, strict=True):
            if filed_day := forecast.days.get(date):
                text = filed_day.prediction.range_text + ("*" if filed_day.amendment else "")
                _fill_cell(cell, text, LEVELS[filed_day.prediction.level - 1])
            else:
                _fill_cell(cell, "—")

    document.add_paragraph(_("* marks an amendment. Cells and markers have the colour of their level:"), SMALL_STYLE)
    legend = document.add_table(1, len(LEVELS))
    for cell, level in zip(legend.rows[0].cells, LEVELS, strict=True):
        _fill_cell(cell, _.format_level(level.number), level)


def _fill_cell(cell: _Cell, text: str, level: Level | None = None) -> None:
    """Write `text` into a table `cell`, on the colour of `level` if that is given."""
    paragraph = cell.paragraphs[0]
    paragraph.style = SMALL_STYLE
    paragraph.paragraph_format.left_indent = paragraph.paragraph_format.right_indent = -CELL_MARGIN
    run = paragraph.add_run(text)
    if level:
        run.font.color.rgb = RGBColor.from_string(level.text_colour.removeprefix("#"))
        shading = {qn("w:val"): "clear", qn("w:fill"): level.colour.removeprefix("#")}
        cell._tc.get_or_add_tcPr().append(OxmlElement("w:shd", shading))
    cell.vertical_alignment = WD_CELL_VERTICAL_ALIGNMENT.CENTER


def _add_map(document: Document, formatter: AdviceFormatter, boundaries: Sequence[Line]) -> None:
    """Add the map of the cities' levels on `formatter.focus_day`, unless no city has a position."""
    _ = formatter.translator
    day = formatter.focus_day
    period = formatter.advice.period
    markers = []
    for number, (city, forecast) in enumerate(formatter.bulletin.forecasts.items(), 1):
        position = formatter.places[city].position
        if position and day in forecast.days:
            is_advised = period is not None and city in period.cities
            markers.append(MapMarker(number, position, forecast.days[day].prediction.level, is_advised))
    if not markers:
        return
    document.add_paragraph(_("Forecast levels on {date}", date=_.format_date(day)), "Caption")
    image = BytesIO(draw_letter_map(markers, boundaries))
    document.add_paragraph(style=SMALL_STYLE).add_run().add_picture(image, width=Cm(TEXT_WIDTH_CM - 1))
    notes = [_("The numbers are those of the table.")]
    if period:
        notes.append(_("A black ring marks the {colour} condition.", colour=_.format_colour(period.colour)))
    document.add_paragraph(_.join_sentences(*notes), SMALL_STYLE)
