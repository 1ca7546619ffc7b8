"""Read an official list of dust days from a text file or workbook: one row for each day, or for each run of days."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from airq_core.domain.dust_list import DustList
from airq_core.domain.gazetteer import Gazetteer
from airq_core.errors import UnknownCityError, UnreadableFileError, UsageError
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.limits import check_limit
from airq_core.sources.files.sheets import Sheet, read_sheets
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.headings import normalize_heading, parse_heading
from airq_core.tabular.time_text import DateOrder
from airq_core.tabular.times import parse_times

MAX_FILE_BYTES = 20_000_000
MAX_RUN_DAYS = 31
MIN_YEAR = 2000
_HEADING_PATTERNS = {
    "end": r".*(结束|截止|终止)(日期?|时间)?|(dust)?(end|last|to|until)(date|day|time)?",
    "date": r".*(开始|起始)(日期?|时间)?|.*(沙尘|扣除|影响).*(日期?|时间|时段)"
    r"|(dust)?(start|first|from)(date|day|time)?|dust(date|day)",
    "flag": r"是否.*|(is)?(dust|deducted)",
}
_FLAG_VALUES = dict.fromkeys(["是", "√", "1", "y", "yes", "true"], True) | dict.fromkeys(
    ["否", "×", "0", "n", "no", "false", ""], False
)
_LIST_SEPARATOR = re.compile(r"\s*[、,;]\s*")
_RANGE_SEPARATOR = re.compile(r"\s*[~至到]\s*")
_NO_DATE = ("", "无", "-", "—", "/", "none")
_FOOTER = re.compile(r"(注|备注|说明|合计|总计|(数据)?来源|制表|note|total|source|#).*", re.IGNORECASE)


class _Row(NamedTuple):
    """The cells of one row of the list."""

    location: str  # such as "Line 3", for error messages
    city: str  # empty if the file has no such column
    spans: list[tuple[str, str]]  # the first and last date of each run of dust days, as text


def read_dust_lists(
    path: Path,
    gazetteer: Gazetteer,
    cities: Sequence[str],
    latest_day: datetime,
    *,
    through: datetime | None = None,
    date_order: DateOrder | None = None,
) -> list[DustList]:
    """Read the file at `path` as one list for each of its cities and years.

    Args:
        path: A text file or a workbook.
        gazetteer: Resolves the file's names. A province or group stands for all its cities.
        cities: Further cities that the list covers. A row without a city applies to all of them.
        latest_day: The last complete day. No later date is valid.
        through: The last day that the list covers. By default it covers past years whole, and the current year up to
            the end of the last month in which it has a date.
        date_order: The order of dates such as 3/4/23, or None to infer it.

    Raises:
        UnreadableFileError: If the file has no dust day, or any row is invalid.
    """
    rows = list(_read_rows(path))
    if not any(row.spans for row in rows):
        raise UnreadableFileError("It has a header, but no dust day.")
    dates = _parse_dates(rows, min(through or latest_day, latest_day), date_order)
    days_by_city: dict[str, set[datetime]] = defaultdict(set, {city: set() for city in cities})
    cities_by_text = {"": cities}
    for row in rows:
        if row.city not in cities_by_text:
            try:
                cities_by_text[row.city] = gazetteer.resolve_names(filter(None, _LIST_SEPARATOR.split(row.city)))
            except UnknownCityError as error:
                raise UnreadableFileError(f"{row.location}: {error}") from None
        if not cities_by_text[row.city]:
            raise UsageError(f"{row.location} names no city. Add a column headed city or 城市, or pass --city.")
        days = [day for first, last in row.spans for day in _list_days(row, dates[first], dates[last])]
        for city in cities_by_text[row.city]:
            days_by_city[city].update(days)

    all_days = set().union(*days_by_city.values())
    last_days = {day.year: datetime(day.year, 12, 31) for day in all_days}
    newest_day = max(all_days)
    if through:
        last_days[through.year] = min(through, latest_day)
    elif newest_day.year == latest_day.year:
        last_days[newest_day.year] = min(
            (pd.Timestamp(newest_day) + pd.offsets.MonthEnd(0)).to_pydatetime(), latest_day
        )
    return [
        DustList(city, last_days[year], tuple(sorted(day for day in days if day.year == year)))
        for city, days in days_by_city.items()
        for year in sorted(last_days)
    ]


def _read_rows(path: Path) -> Iterator[_Row]:
    """Yield the rows below the header of every sheet. Raise `UnreadableFileError` if no sheet has a header."""
    has_header = False
    with InputFile(path.name, opener=lambda: path.open("rb")).open() as stream:
        size = path.stat().st_size
        check_limit(size, MAX_FILE_BYTES, "bytes")
        for sheet in read_sheets(stream, size, lambda cell: "date" if _get_meaning(cell) == "date" else cell):
            columns: dict[str, int] = {}
            city = ""
            for location, cells in _iter_cells(sheet):
                if header := _parse_header(location, cells):
                    columns = header
                    has_header = True
                elif columns and not _FOOTER.fullmatch(next(filter(None, cells))):
                    values = {meaning: cells[index] for meaning, index in columns.items() if index < len(cells)}
                    city = values.get("city") or city  # a merged cell is saved in its first row only
                    if city or values.get("date"):
                        yield _Row(location, city, _extract_spans(location, values))
    if not has_header:
        raise UnreadableFileError(
            "No header was found. Head the columns city and date (城市, 日期), "
            "or city, start and end (城市, 开始日期, 结束日期)."
        )


def _iter_cells(sheet: Sheet) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the cleaned cells of each row of `sheet` that is not blank."""
    prefix = f"Sheet {sheet.name!r}, row" if sheet.name else "Line"
    for first_line, _, text in sheet.records:
        for line_number, line in enumerate(text.split("\n"), first_line):
            cells = [clean_cell(cell) for cell in line.split("\t")]
            if any(cells):
                yield f"{prefix} {line_number}", cells


def _get_meaning(heading: str) -> str | None:
    """Return "city", "date", "end" or "flag" for a `heading` of the list, and otherwise None."""
    text = normalize_heading(re.sub(r"\(.*?\)", "", heading))
    for meaning, pattern in _HEADING_PATTERNS.items():
        if re.fullmatch(pattern, text):
            return "flag" if text.startswith("是否") else meaning
    return {"city": "city", "date": "date", "time": "date"}.get(parse_heading(heading).meaning or "")


def _parse_header(location: str, cells: list[str]) -> dict[str, int]:
    """Return the column index of each meaning if `cells` are a header, and otherwise an empty dictionary."""
    meanings = [None if re.search(r"\d{4}", cell) else _get_meaning(cell) for cell in cells]
    if "date" not in meanings:
        return {}
    for meaning in ("city", "date", "end"):
        if meanings.count(meaning) > 1:
            headings = [cell for cell, other in zip(cells, meanings, strict=True) if other == meaning]
            raise UnreadableFileError(f"{location}: the columns {', '.join(headings)} mean the same. Keep one of them.")
    return {meaning: index for index, meaning in enumerate(meanings) if meaning}


def _extract_spans(location: str, values: dict[str, str]) -> list[tuple[str, str]]:
    """Return the first and last date of each run of days in one row, whose cells `values` holds by meaning."""
    flag = values.get("flag", "1")
    if flag.lower() not in _FLAG_VALUES:
        raise UnreadableFileError(f"{location}: {flag!r} is neither yes nor no. Write 是 or 否, or 1 or 0.")
    date = values.get("date", "")
    if values.get("end"):
        spans = [(date, values["end"])]
    elif date.lower() in _NO_DATE:
        spans = []
    else:
        # A comma also occurs within one date, as in "Mar 10, 2023".
        items = [date] if re.match("[A-Za-z]", date) else filter(None, _LIST_SEPARATOR.split(date))
        ranges = [_RANGE_SEPARATOR.split(item, maxsplit=1) for item in items]
        spans = [(ends[0], ends[-1]) for ends in ranges]
    return spans if _FLAG_VALUES[flag.lower()] else []


def _parse_dates(rows: Sequence[_Row], latest_day: datetime, date_order: DateOrder | None) -> dict[str, datetime]:
    """Return the date of each distinct text in the spans of `rows`. Raise `UnreadableFileError` for an invalid one."""
    locations = {text: row.location for row in reversed(rows) for span in row.spans for text in span}
    cells = [(text,) for text in locations]
    parsed = parse_times(cells, 1, "date", date_order=date_order, utc_offset=8, has_hour_ranges=None)
    dates = {}
    for (text, location), day in zip(
        locations.items(), parsed.timestamps.astype("M8[D]").astype("M8[s]").tolist(), strict=True
    ):
        # In 2023-03-10-12, the last number could be an hour or the end of a range.
        if day is None or day.year < MIN_YEAR or re.fullmatch(r"(\d+\D){3}[-—–]?\d+日?", text.replace(" ", "-")):
            raise UnreadableFileError(f"{location}: {text!r} is not a date. Write each date in full, like 2023-03-22.")
        if day > latest_day:
            raise UnreadableFileError(f"{location}: {text!r} is after {latest_day:%Y-%m-%d}, where the list must end.")
        dates[text] = day
    return dates


def _list_days(row: _Row, first: datetime, last: datetime) -> list[datetime]:
    """Return the days from `first` to `last`. Raise `UnreadableFileError` unless they are 1 to MAX_RUN_DAYS."""
    if not 0 <= (last - first).days < MAX_RUN_DAYS:
        raise UnreadableFileError(
            f"{row.location}: {first:%Y-%m-%d} to {last:%Y-%m-%d} is not a run of 1 to {MAX_RUN_DAYS} days."
        )
    return pd.date_range(first, last).to_pydatetime().tolist()
