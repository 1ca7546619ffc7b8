"""Grouping of a sheet's data rows into blocks, each under one title and header. Notes and empty rows are dropped."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.header_parser import MAX_TITLE_LINE_LENGTH, diagnose_header, split_title_and_header
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.places import find_place_lines
from airq_core.sources.files.sheets import MAX_HEADER_LINE, SPACE_SEPARATOR, HeadingMapper, Records, Sheet, read_sheets
from airq_core.tabular.headings import parse_heading
from airq_core.tabular.spellings import TIME_PARTS

MAX_PENDING_LINES = 30  # text lines that are buffered until a data row follows
MAX_HEADER_ROWS = 5  # the lines that are retained when that buffer overflows, since they may begin a header
MAX_BLOCK_LENGTH = 4_000_000  # characters; bounds the memory, however long the file is
NO_HEADER_MESSAGE = (
    f"No header was found in its first {MAX_HEADER_LINE} lines. "
    "It needs a line that names the date and at least one measurement, such as '日期,PM2.5,PM10'."
)

# A cell that holds only a number or a time marks a data row, since no header or note has one.
NUMERIC_CELL = re.compile(r"(?:^|\t)\s*[-+=\"']*\d[-+\d\s.,:/TZ年月日时\"]*(?:(?:星期|周).)?(?:\t|$)")
# A data row that the sheet's separator did not split: a date, and later a number.
_UNSPLIT_ROW = re.compile(r"\s*\d[-\d/.年月日]{5,10}[\s,;|].{0,80}?(?<=[\s,;|])[\d.]+(?:[\s,;|]|$)")
_TITLE_LINE = re.compile(r"数据|日报|air quality|^\W*\w{2,4}\W*$", re.IGNORECASE)
_AQI_LEVEL_NAMES = {"优", "良", "轻度污染", "中度污染", "重度污染", "严重污染", "无"}


@dataclass
class Block:
    """Consecutive data rows that share a title and a header."""

    sheet: Sheet
    title: str  # the text above the header
    header: list[str]
    raw_header: str = ""  # the last line above the rows, with its padding, and with commas between its cells
    line_numbers: list[int] = field(default_factory=list)  # one for each row
    records: list[str] = field(default_factory=list)  # each holds one or more newline-separated rows


def read_blocks(file: InputFile, options: ImportOptions, diagnostics: ImportDiagnostics) -> Iterator[Block]:
    """Yield the blocks of every sheet of `file`. Raise `UnreadableFileError` if no sheet has a header."""
    header_errors: list[str] = []
    file_has_header = False
    with file.open() as stream:
        for sheet in read_sheets(stream, file.size, options.map_heading):
            sheet_has_header = False
            for block in _split_sheet(sheet, options.map_heading, header_errors):
                sheet_has_header = True
                yield block
            file_has_header |= sheet_has_header
            if not sheet_has_header:
                diagnostics.notes.add(f"The sheet {sheet.name!r} has no header and was not read.")
    if not file_has_header:
        raise UnreadableFileError(header_errors[-1] if header_errors else NO_HEADER_MESSAGE)


def _split_sheet(sheet: Sheet, map_heading: HeadingMapper, header_errors: list[str]) -> Iterator[Block]:
    """Yield the blocks of `sheet`. A block ends at a new header, at a title with another place, or when it is full.

    For each line that may be a header but lacks a known time or measurement, a message is added to `header_errors`.

    Raises:
        UnreadableFileError: If such a line certainly heads a table of pollutants, whose rows would otherwise be lost.
    """
    pending_lines: list[str] = []  # the text lines since the last data row
    block = None
    block_length = 0
    fatal_error = None
    for line_number, row_count, text in _rejoin_level_lines(sheet.records):
        is_unsplit = "\t" not in text and bool(_UNSPLIT_ROW.match(text))
        is_data = is_unsplit or bool(NUMERIC_CELL.search(text))
        is_full = block_length > MAX_BLOCK_LENGTH
        if (is_data and pending_lines) or len(pending_lines) > MAX_PENDING_LINES or is_full:
            next_block = _resolve_block(sheet, block, pending_lines, text)
            has_new_header = next_block and (not block or next_block.header is not block.header)
            if pending_lines and is_data and not has_new_header:
                first_row = text.partition("\n")[0].split("\t")
                error, is_pollutant_table = diagnose_header(pending_lines[-1].split("\t"), first_row)
                if error and not next_block:
                    header_errors.append(error)
                if is_pollutant_table and not fatal_error:
                    fatal_error = error
            if fatal_error and next_block:
                break
            if next_block and (next_block is not block or is_full):
                if block:
                    yield block
                block = replace(next_block, line_numbers=[], records=[])
                block_length = 0
            if not block and line_number > MAX_HEADER_LINE:
                break
            pending_lines = _trim_pending_lines(pending_lines, is_data, has_block=block is not None)
        if block and is_data:
            if is_unsplit or sheet.separator == " ":
                text = _split_at_spaces(text, line_number, block.header, is_unsplit)
            block.line_numbers += range(line_number, line_number + row_count)
            block.records.append(text)
            block_length += max(len(text), row_count * len(block.header))
        elif text.strip():
            pending_lines.append("\t".join(map(map_heading, text.split("\t"))))
    if fatal_error:
        raise UnreadableFileError(fatal_error)
    last_block = block or _resolve_block(sheet, None, pending_lines, "")
    if last_block:
        yield last_block


def _trim_pending_lines(lines: list[str], precede_data: bool, has_block: bool) -> list[str]:
    """Return those of the examined text `lines` that may still become part of a later header or title."""
    if not precede_data:
        return lines[-MAX_HEADER_ROWS:]
    if has_block:
        return []
    return [line[:MAX_TITLE_LINE_LENGTH] for line in lines[-MAX_PENDING_LINES:]]


def _resolve_block(sheet: Sheet, block: Block | None, text_lines: list[str], record: str) -> Block | None:
    """Return the block for a data `record` that follows `text_lines`.

    That is the current `block` if the lines change neither its title nor its header, and None if no header is known.
    """
    rows = [[cell.strip() for cell in line.rstrip().split("\t")] for line in text_lines]
    title_and_header = split_title_and_header(rows, record.partition("\t")[0], block.title if block else "")
    if title_and_header:
        title_lines, header = title_and_header
    elif block:
        title_lines = [" ".join(row)[:MAX_TITLE_LINE_LENGTH] for row in rows]
        header = block.header
    else:
        return None
    title = "\n".join(title_lines)
    if not block:
        return Block(sheet, title, header, raw_header=text_lines[-1].replace("\t", ","))
    place_lines = find_place_lines(title)
    if not place_lines:
        title = block.title
    elif not title_and_header and not _TITLE_LINE.search(place_lines[-1]):
        # This may be a title or a remark. Both are kept, so that a second city makes the table ambiguous.
        title = "\n".join(dict.fromkeys([*block.title.splitlines(), *place_lines][:MAX_PENDING_LINES]))
    if title == block.title and header == block.header:
        return block
    return replace(block, title=title, header=header)


def _split_at_spaces(record: str, line_number: int, header: list[str], is_unsplit: bool) -> str:
    """Return a space-separated `record` with tabs between its cells. `is_unsplit` means that it has no tabs yet.

    A time of day stays in its date's cell, unless `header` has several time columns.
    """
    if is_unsplit:
        record = SPACE_SEPARATOR.sub("\t", record.strip())
    if record.count("\t") == len(header) - 1:
        return record
    if is_unsplit:
        raise UnreadableFileError(f"Line {line_number} ({record[:70]!r}) is divided differently from its header.")
    time_column_count = sum(parse_heading(heading).meaning in TIME_PARTS for heading in header)
    return "\t".join(record.split()) if time_column_count > 1 else record


def _rejoin_level_lines(records: Records) -> Records:
    """Rejoin the rows that a browser broke into three lines by copying aqistudy's AQI level onto a separate line."""
    previous = None
    follows_level = False
    for line_number, row_count, text in records:
        is_level = len(text) < 9 and text.strip() in _AQI_LEVEL_NAMES
        if previous and (follows_level or is_level):
            if text.strip():
                previous = (*previous[:2], f"{previous[2].rstrip()}\t{text.strip()}")
                follows_level = is_level
            continue
        if previous:
            yield previous
        previous = (line_number, row_count, text)
    if previous:
        yield previous
