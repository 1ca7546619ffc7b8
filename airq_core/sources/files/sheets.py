"""Decoding of a text file or workbook into sheets of *records*: rows whose cells are joined by tabs."""

import csv
import io
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from airq_core.errors import UnreadableFileError
from airq_core.sources.files import isd_lite, limits
from airq_core.sources.files.containers import detect_encoding
from airq_core.sources.files.limits import check_limit
from airq_core.sources.files.providers import detect_provider
from airq_core.tabular.spellings import TIME_PARTS

EXPLICIT_SEPARATORS = ",\t;|，；"
MAX_HEADER_LINE = 100
UNCHUNKED_LINE_COUNT = 1000  # after these, text is read in chunks of many lines
CHUNK_LENGTH = 500_000  # characters
ENCODING_SAMPLE_BYTES = 4_000_000
UNREADABLE_WORKBOOK_MESSAGE = (
    "The workbook is damaged or has a password, or a stray cell lies so far from the table that it would fill the "
    "memory. Ctrl+End shows such a cell. Copy the table into a new workbook."
)
WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

SPACE_SEPARATOR = re.compile(r"\s+(?![\s(（]|\d\d?:\d\d)")  # excludes the spaces before a unit or a time of day
_DELIMITERS_TO_SPACES = str.maketrans("\t\r\n", "   ")

# Each item is (first line number, row count, text). For speed, one text may hold many data rows, joined by newlines.
Records = Iterable[tuple[int, int, str]]
HeadingMapper = Callable[[str], str]  # applies the user's `--column` flags to one heading


@dataclass
class Sheet:
    """A workbook's sheet or a whole text file. Its `records` can be iterated once."""

    name: str = ""  # empty for a text file
    records: Records = ()
    separator: str = "\t"  # in the original text
    unterminated_line: int = 0  # once read, the number of a last line with no newline, which may be truncated


def read_sheets(stream: IO[bytes], size: int, map_heading: HeadingMapper) -> Iterator[Sheet]:
    """Yield the sheets of a workbook, or the single sheet of a text file, from a `stream` of `size` bytes.

    Raise `UnreadableFileError` if it is empty, too large, damaged or a web page.
    """
    signature = stream.read(8)
    check_limit(size, limits.MAX_FILE_BYTES, "bytes")
    stream.seek(0)
    if signature.startswith(WORKBOOK_SIGNATURES):
        check_limit(size, limits.MAX_WORKBOOK_BYTES, "bytes of sheets")
        yield from _read_workbook(stream, map_heading)
    else:
        yield _parse_delimited_text("", _decode_lines(stream, size), map_heading)


def _read_workbook(stream: IO[bytes], map_heading: HeadingMapper) -> Iterator[Sheet]:
    """Yield the sheets of the workbook in `stream`, which the `workbooks` subprocess decodes."""
    with TemporaryFile() as output:
        command = [sys.executable, "-P", str(Path(__file__).with_name("workbooks.py"))]
        if subprocess.run(command, input=stream.read(), stdout=output, stderr=subprocess.DEVNULL).returncode:
            raise UnreadableFileError(UNREADABLE_WORKBOOK_MESSAGE)
        output.seek(0)
        for (name, is_single_column), rows in groupby(map(json.loads, output), lambda row: row[:2]):
            if is_single_column:  # delimited text that was pasted, and that Excel did not split
                lines = (f"{cells[-1].translate(_DELIMITERS_TO_SPACES)}\n" for *_, cells in rows)
                yield _parse_delimited_text(name, lines, map_heading)
            else:
                yield Sheet(name, ((row_number, 1, _join_cells(cells)) for _, _, row_number, cells in rows))


def _decode_lines(stream: IO[bytes], size: int) -> Iterator[str]:
    """Yield the text of a `stream` of `size` bytes: single lines at first, and then chunks of whole lines."""
    sample = stream.read(ENCODING_SAMPLE_BYTES)
    if len(sample) < ENCODING_SAMPLE_BYTES:
        stream = io.BytesIO(sample)  # avoids decompressing a zip member twice
    else:
        sample = sample.rpartition(b"\n")[0]
        stream.seek(0)
    if not sample.strip() and size < ENCODING_SAMPLE_BYTES:
        raise UnreadableFileError("It is empty.")
    text_stream = io.TextIOWrapper(stream, detect_encoding(sample))
    try:
        for index in itertools.count():
            chunk = text_stream.read(CHUNK_LENGTH) if index > UNCHUNKED_LINE_COUNT else ""
            line = text_stream.readline(limits.MAX_LINE_LENGTH + 1)
            check_limit(len(line), limits.MAX_LINE_LENGTH, "letters in one line")
            if not chunk and not line:
                return
            yield (chunk + line).replace("\ufeff", "")
    except UnicodeError:
        raise UnreadableFileError("Its encoding changes part of the way through. Save it as CSV UTF-8.") from None


def _parse_delimited_text(name: str, lines: Iterator[str], map_heading: HeadingMapper) -> Sheet:
    """Detect the separator of `lines`, and return them as a sheet. A named sheet with no heading has no records."""
    first_lines = list(islice(lines, MAX_HEADER_LINE))
    first_text = "".join(first_lines)
    if re.match(r"\s*<(!doctype|html|table|head|meta|\?xml)", first_text, re.IGNORECASE):
        raise UnreadableFileError("It is a web page. Copy the table from the browser into a text file or a workbook.")
    if first_lines and isd_lite.ROW.fullmatch(first_lines[0]):
        return Sheet(name, isd_lite.read_records(chain(first_lines, lines)))
    separator = _detect_separator(first_lines, map_heading)
    if not separator and name:
        return Sheet(name)
    sheet = Sheet(name, separator=separator or max(EXPLICIT_SEPARATORS, key=first_text.count))
    sheet.records = _parse_records(chain(first_lines, lines), sheet)
    return sheet


def _detect_separator(lines: list[str], map_heading: HeadingMapper) -> str | None:
    """Return the first separator that splits a line into a time and another heading, else into any known heading."""
    for require_time in (True, False):
        for separator in (*EXPLICIT_SEPARATORS, " "):
            if _has_known_headings(lines, separator, require_time, map_heading):
                return separator
    return None


def _has_known_headings(lines: list[str], separator: str, require_time: bool, map_heading: HeadingMapper) -> bool:
    """Return whether `separator` splits a line into any known heading or, if `require_time`, a time and a non-time."""
    if separator == " ":  # in a delimited line, a word such as "time" is only part of a heading
        lines = [line for line in lines if not _is_delimited(line)]
    with suppress(UnreadableFileError):  # a wrong separator makes quotation marks invalid
        for _, _, text in _parse_records(lines, Sheet(separator=separator)):
            if "\t" not in text:
                continue
            header = [map_heading(cell) for cell in text.split("\t")]
            meanings = {column.meaning for column in detect_provider(header).parse_header(header)} - {None}
            time_count = len(meanings & set(TIME_PARTS))
            if 0 < time_count < len(meanings) or (meanings and not require_time):
                return True
    return False


def _is_delimited(line: str) -> bool:
    """Return whether `line` repeats a comma, semicolon or bar outside parentheses."""
    text = re.sub(r"\(.*?\)", "", line[:1000])
    return any(text.count(separator) >= 2 for separator in ",;|")


def _split_irregular_chunks(chunks: Iterable[str], separator: str) -> Iterator[str]:
    """Yield a chunk whole if it has only unquoted data rows, each with a numeric cell, and otherwise line by line."""
    escaped = re.escape(separator)
    line_without_number = re.compile(rf"\n(?!.*{escaped}-?[0-9][0-9.]*[{escaped}\n]|\Z)")
    for chunk in chunks:
        is_single_line = chunk.find("\n", 0, -1) < 0
        if is_single_line:
            yield chunk
        elif separator == " " or not chunk.endswith("\n") or '"' in chunk or line_without_number.search(f"\n{chunk}"):
            yield from io.StringIO(chunk)
        else:
            yield chunk


def _parse_records(chunks: Iterable[str], sheet: Sheet) -> Records:
    """Yield `chunks` of lines as records, split by `sheet.separator`. Set `sheet.unterminated_line` if there is one."""
    separator = sheet.separator
    texts = _split_irregular_chunks(chunks, separator)
    line_count = 0
    for text in texts:
        row_count = 1 if text.find("\n", 0, -1) < 0 else text.count("\n")
        line_number = line_count + 1
        line_count += row_count
        if not text.endswith("\n"):
            sheet.unterminated_line = line_number
        if '"' in text:  # a quoted cell may continue on the following lines
            reader = csv.reader(chain([text], texts), delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
            except csv.Error as error:
                raise UnreadableFileError(f"Line {line_number} has a stray quotation mark: {error}.") from None
            yield line_number, 1, _join_cells(cells)
            line_count += reader.line_num - 1
        elif separator == " ":
            yield line_number, 1, SPACE_SEPARATOR.sub("\t", text.strip())
        else:
            record = text if separator == "\t" else text.replace("\t", " ").replace(separator, "\t")
            yield line_number, row_count, record.rstrip("\n")


def _join_cells(cells: list[str]) -> str:
    """Join `cells` with tabs, after replacing the tabs and line breaks inside them with spaces."""
    return "\t".join([cell.translate(_DELIMITERS_TO_SPACES) for cell in cells])
