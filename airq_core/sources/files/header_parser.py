"""Parsing of the lines above a table into its title and one heading for each column.

A header can fill several rows, as it does in the standard's own report form:

    日期    污染物浓度及空气质量分指数
            二氧化硫(SO2)24小时平均           二氧化氮(NO2)24小时平均
            浓度/(μg/m³)    分指数            浓度/(μg/m³)    分指数
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from airq_core.domain.variables import POLLUTANTS
from airq_core.sources.files.providers import detect_provider
from airq_core.tabular.column_flags import format_column_flag
from airq_core.tabular.headings import is_qualifier, parse_heading
from airq_core.tabular.spellings import ISSUE_TIME_PARTS, MEASURES, TIME_PARTS

MAX_HEADING_ROWS = 3  # from the row that names the date to the row that names the measurements
MAX_TITLE_LINE_LENGTH = 500
MAX_UNKNOWN_COLUMNS_SHOWN = 20
_GASES = ("so2", "no2", "o3", "co")
_DATE_PREFIX = re.compile(r"\s*((19|20)\d\d[-/.年]?\d|\d\d?[-/.]\d\d?[-/.](19|20)\d\d)")
_SUB_INDEX_GROUP = re.compile("(?!.*(浓度|conc)).{0,12}(分指数|iaqi)", re.IGNORECASE)
_UNIT_STATEMENT = re.compile(r"(单位|浓度|\bunits?\b).*(g/m|克|pp[bm])", re.IGNORECASE)

Row = list[str]


def split_title_and_header(
    rows: Sequence[Row], first_cell: str, previous_title: str = ""
) -> tuple[list[str], Row] | None:
    """Return the title lines and the headings in `rows`, or None if `rows` hold no header.

    Args:
        rows: The cells of the text lines above a table.
        first_cell: The first cell of the table's first data row.
        previous_title: The title of the previous table. Its units apply unless the new title states any.
    """
    for bottom in reversed(range(len(rows))):
        for top in reversed(range(max(bottom - MAX_HEADING_ROWS + 1, 0), bottom + 1)):
            if not _is_header(rows[top : bottom + 1]):
                continue
            title = [" ".join(filter(None, row))[:MAX_TITLE_LINE_LENGTH] for row in rows[:top]]
            title += [cell for row in rows[top:bottom] for cell in row if parse_heading(cell).meaning not in MEASURES]
            unit_text = _extract_unit_statements(title) or _extract_unit_statements(previous_title.splitlines())
            return title, _append_title_units(_merge_header_rows(rows, top, bottom), unit_text)
    if rows and not rows[-1][0] and _DATE_PREFIX.match(first_cell):  # pandas writes no heading over its index
        return split_title_and_header([*rows[:-1], ["date", *rows[-1][1:]]], "", previous_title)
    return None


def diagnose_header(header: Row, first_row: Row) -> tuple[str, bool]:
    """Explain why the line `header`, above the data row `first_row`, is not a valid header.

    Returns:
        An error message, or "" if the line does not resemble a header, and whether it certainly heads pollutants.
    """
    columns = [parse_heading(heading.strip()) for heading in header[: len(first_row)]]
    if len(columns) < 2 or any(_DATE_PREFIX.match(column.heading) for column in columns):
        return "", False
    unknown_columns = [
        (column, cell.strip()[:30])
        for column, cell in zip(columns, first_row, strict=False)
        if column.heading and not column.meaning
    ]
    has_pollutant = any(column.meaning in POLLUTANTS for column in columns)
    if unknown_columns and any(column.meaning in TIME_PARTS for column in columns):
        numeric_columns = [(column, cell) for column, cell in unknown_columns if re.match(r"-?\d", cell)]
        examples = {column.heading: cell for column, cell in numeric_columns if column.resembles}
        examples = examples or {column.heading: cell for column, cell in numeric_columns or unknown_columns[:1]}
        return format_unknown_columns(examples), has_pollutant or any(
            parse_heading(name).resembles for name in examples
        )
    for column, cell in unknown_columns:
        if re.match(r"\d+[-/.年]\d+[-/.月]\d|\d{8}", cell):
            beijing_flag = format_column_flag(column.heading, "time")
            utc_flag = format_column_flag(column.heading, "time (UTC)")
            advice = f"add {beijing_flag} if that is Beijing time, or {utc_flag}"
            return f"No column is known as its time. {column.heading[:60]!r} holds {cell!r}: {advice}.", has_pollutant
    if has_pollutant:  # not certainly a table, since a remark may mention a pollutant
        return "It has no column for the date. Add one, with a date in every row.", False
    return "", False


def format_unknown_columns(example_cells: Mapping[str, str]) -> str:
    """Return the error message for unknown headings, given a cell of each, with flags that declare or ignore them."""
    headings = list(example_cells)[:MAX_UNKNOWN_COLUMNS_SHOWN]
    descriptions = "; ".join(f"{heading[:60]!r}, which holds {example_cells[heading]!r}" for heading in headings)
    declarations = " ".join(format_column_flag(heading, _suggest_meaning(heading)) for heading in headings)
    omissions = " ".join(format_column_flag(heading, "ignore") for heading in headings)
    if len(headings) == 1:
        return (
            f"The column {descriptions}, is not known. Say what it means, with its unit if that is not ours, as in "
            f"{declarations}; or leave it out with {omissions}."
        )
    return (
        f"These columns are not known: {descriptions}. Say what each means, with its unit if that is not ours, as in "
        f"{declarations}; or leave them out with {omissions}."
    )


def _suggest_meaning(heading: str) -> str:
    """Return the pollutant that an unknown `heading` mentions, or a placeholder for the user to replace."""
    resembles = parse_heading(heading).resembles
    return "pm25" if resembles == "pm" else resembles or "MEANING"


def _is_header(rows: Sequence[Row]) -> bool:
    """Return whether the first of `rows` names a time, the last names a measurement, and any has several cells."""
    meanings = [{column.meaning for column in detect_provider(row).parse_header(row)} for row in rows]
    has_time = not meanings[0].isdisjoint((*TIME_PARTS, *ISSUE_TIME_PARTS))
    has_measurement = not meanings[-1].isdisjoint((*MEASURES, "type", "aqi", "sub_index"))
    return has_time and has_measurement and sum(map(len, rows)) > len(rows)


def _merge_header_rows(rows: Sequence[Row], top: int, bottom: int) -> Row:
    """Return each column's lowest heading in `rows[top : bottom + 1]`, qualified by the rows above and below it."""
    width = max(map(len, rows[top:]))
    padded_rows = [row + [""] * (width - len(row)) for row in rows[top : bottom + 1]]
    header = [next(filter(None, reversed(cells)), "") for cells in zip(*padded_rows, strict=True)]
    header = _append_group_headings(header, rows[bottom - 1] if bottom else [])
    for row in rows[bottom + 1 :]:
        header = _append_qualifiers(header, row)
    return header


def _fill_merged_cells(row: Row, width: int) -> Row:
    """Return `width` cells of `row` with each empty cell copied from its left, which undoes a horizontal merge."""
    cells = (row + [""] * width)[:width]
    for index in range(1, width):
        cells[index] = cells[index] or cells[index - 1]
    return cells


def _append_group_headings(header: Row, group_row: Row) -> Row:
    """Append "(IAQI)" or the statistic to each pollutant in `header` under 分指数 or 最大值 etc. in `group_row`."""
    result = []
    for group, heading in zip(_fill_merged_cells(group_row, len(header)), header, strict=True):
        is_pollutant = parse_heading(heading).meaning in POLLUTANTS
        if is_pollutant and _SUB_INDEX_GROUP.match(group):
            result.append(f"{heading} (IAQI)")
        elif is_pollutant and parse_heading(f"so2 {group}").span == "other" and group != group_row[0]:
            result.append(f"{heading} ({group})")
        else:
            result.append(heading)
    return result


def _append_qualifiers(header: Row, row: Row) -> Row:
    """Append the units or averaging periods in `row` to `header`. Any other row, such as a translation, is ignored."""
    if not any(map(is_qualifier, row)):
        return header
    result = list(header)
    for index, (name, cell) in enumerate(zip(_fill_merged_cells(header, len(header)), row, strict=False)):
        qualifier = f"({cell.strip('()（）[]')})"
        if cell and cell != name and not name.endswith(qualifier) and parse_heading(name).meaning in MEASURES:
            result[index] = f"{name} {qualifier}"
    return result


def _extract_unit_statements(title_lines: list[str]) -> str:
    """Return the `title_lines` that state a unit of concentration, as one lower-case text."""
    lines = (unicodedata.normalize("NFKC", line) for line in title_lines)
    return "\n".join(filter(_UNIT_STATEMENT.search, lines)).lower()


def _parse_title_units(unit_text: str) -> dict[str, str]:
    """Return the unit that the lower-case `unit_text` assigns to each pollutant. Only whole words match."""
    has_mg = re.search(r"(?<![a-z])mg(?![a-ln-z])|毫克", unit_text)
    has_ug = re.search(r"(?<![a-z])[uμ?]g(?![a-ln-z])|微克", unit_text)
    units: dict[str, str] = {}
    if has_mg and not has_ug and "co" not in _find_gases(unit_text):  # otherwise only CO is in mg/m³, as by default
        units = dict.fromkeys(POLLUTANTS, "mg/m3")
    if "ppb" in unit_text:
        named_gases = _find_gases(unit_text.partition("ppb")[0].rpartition("g/m")[2]) if has_ug else set()
        units = dict.fromkeys(named_gases or _GASES, "ppb")
        if has_mg:
            units["co"] = "mg/m3"
    if "ppm" in unit_text and ("ppb" in unit_text or _find_gases(unit_text) == {"co"}):
        units["co"] = "ppm"
    return units


def _find_gases(text: str) -> set[str]:
    """Return the gaseous pollutants that the lower-case `text` names."""
    words = re.findall("[a-z][a-z0-9]*|[一二]氧化.|臭氧", text)
    return {gas for gas in _GASES if any(parse_heading(word).meaning == gas for word in words)}


def _append_title_units(header: Row, unit_text: str) -> Row:
    """Append the unit that `unit_text` states, as in `单位：ppb`, to the pollutants in `header` that have none."""
    units = _parse_title_units(unit_text)
    return [
        f"{column.heading} ({units[column.meaning]})" if column.meaning in units and not column.unit else column.heading
        for column in map(parse_heading, header)
    ]
