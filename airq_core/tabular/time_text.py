"""The grammar of a single date or time of day. `times` makes the decisions that need a whole column."""

import re
from datetime import datetime, timedelta
from functools import lru_cache
from sys import intern
from typing import Literal

import numpy as np

from airq_core.clock import from_unix
from airq_core.tabular.cells import clean_cell

DateOrder = Literal["dmy", "mdy", "ymd"]
DateFields = tuple[str, ...]  # a date's three numbers in their written order; empty if there is no date

BEIJING_UTC_OFFSET = 8  # hours
EXCEL_EPOCH = datetime(1899, 12, 30)
MINUTES_PER_DAY = 1440
MIN_YEAR = 1901
MAX_TEXT_LENGTH = 60
CACHE_SIZE = 100_000  # ten years of hours, which recur for each city or station
INVALID_DATE = np.datetime64("NaT", "D")
INVALID_TIME_OF_DAY = np.timedelta64("NaT", "s")

_MONTH_ABBREVIATIONS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = re.compile(rf"({'|'.join(_MONTH_ABBREVIATIONS)})[a-z]*\.?")
_WEEKDAY = re.compile(r"\(?(?:(?:星期|周)[一二三四五六日天]|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*)\)?,?")
_NUMERIC_DATE = re.compile(
    r"(\d{1,4}) ?[-/.年 ] ?(\d\d?) ?[-/.月 ] ?(\d{4}|\d\d?)(?!\d)[日号]?|(\d{4})(\d\d)(\d\d)(?:\.0\b)?"
)
# In these two patterns, a month's name has been replaced by "M" and its number.
_NAMED_DATE = re.compile(r"(?:(\d{1,4})[- /]+)?M(\d\d?)[- /]+(?:(\d\d?)(?:st|nd|rd|th)?,? +)?(\d{4}|\d\d?)(?![\d:])")
YEAR_AND_MONTH = re.compile(r"\d{4}[-/.年]? ?\d\d?月?份?|\d\d?[-/.]\d{4}|M\d\d?[- /]\d{2,4}|\d{2,4}[- /]M\d\d?")
_EXCEL_SERIAL = re.compile(r"[2-6]\d{4}(?:[.,]\d+)?(?!\d)")
_UNIX_TIME = re.compile(r"(1\d{9})(?:000)?")
# Matches both a range of hours and a time with a negative UTC offset: 04:00-05:00 can be either.
HOUR_RANGE = re.compile(r"[t,_ ]*(\d\d?)(?::?00|时)? ?[-~至] ?(\d\d?)(?::?00|时)?")
TIME_OF_DAY = re.compile(
    r"[t,_ ]*(?P<chinese_meridiem>上午|下午)? ?"
    r"(?:(?P<hour>\d\d?)(?:\.0|[:时点h]? ?(?P<minute>\d\d|(?<=[:时点])\d(?!\d))?分?"
    r"(?::?(?P<second>\d\d|(?<=[:分])\d)(?:\.\d+)?秒?)?))?"
    r" ?(?P<meridiem>am|pm)? ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<offset_hours>[-+]\d\d?):?(?P<offset_minutes>\d\d)?)?"
)


@lru_cache(maxsize=CACHE_SIZE)
def split_date_and_time(date_cells: tuple[str, ...], time_cells: tuple[str, ...]) -> tuple[DateFields, str]:
    """Split one row's time into its date fields and the remaining text, which is normally the time of day.

    Args:
        date_cells: One cell with a date in any supported form and perhaps a time, or a year, a month and a day.
        time_cells: No cell, one with the time of day, or an hour and a minute.

    >>> split_date_and_time(("2 Jan 2014",), ("15", "0"))
    (('2014', '1', '2'), ' 15:00')
    """
    text = _to_numeric_date(_join_cells(date_cells, "-"))
    if time_cells:
        text = _append_time_of_day(text, _join_cells(time_cells, ":"))
    return _split_numeric_date(text)


def split_numeric_time(cell: str) -> tuple[DateFields, str]:
    """Split `cell` like `split_date_and_time`, but without recognizing month names, Unix times or Excel serials."""
    return _split_numeric_date(_join_cells((cell,), ""))


@lru_cache(maxsize=CACHE_SIZE)
def parse_date(fields: DateFields, date_order: DateOrder | None) -> np.datetime64:
    """Return the date of `fields`, or NaT if it is invalid. `date_order` applies unless a full year comes first."""
    if not fields:
        return INVALID_DATE
    order = "ymd" if is_year_first(fields) else date_order or "ymd"
    by_letter = dict(zip(order, fields, strict=True))
    try:
        date = datetime(_parse_year(by_letter["y"]), int(by_letter["m"]), int(by_letter["d"]))
    except ValueError:
        return INVALID_DATE
    return np.datetime64(date, "D") if date.year >= MIN_YEAR else INVALID_DATE


def is_year_first(fields: DateFields) -> bool:
    """Return whether the first of the non-empty `fields` has too many digits for a day or a month."""
    return len(fields[0]) > 2


@lru_cache(maxsize=CACHE_SIZE)
def parse_time_of_day(text: str, utc_offset: int, is_hour_range: bool, keep_seconds: bool = False) -> np.timedelta64:
    """Return the time from the date's midnight in Beijing, or NaT if `text` is invalid. Empty text is 00:00.

    Args:
        text: The lower-case text that follows the date.
        utc_offset: The hours ahead of UTC to assume if `text` states no zone.
        is_hour_range: Whether text such as 04:00-05:00 is a one-hour range, which yields its end, or has a UTC offset.
        keep_seconds: Do not round to the nearest minute. Files are rounded, since Excel's 01:00 can be 00:59:59.99.
    """
    if is_hour_range and (hour_range := HOUR_RANGE.fullmatch(text)):
        text = str(int(hour_range[1]) + 1)
    match = TIME_OF_DAY.fullmatch(text)
    if not match:
        return INVALID_TIME_OF_DAY
    hour, minute, second = (int(match[name] or 0) for name in ("hour", "minute", "second"))
    if meridiem := match["chinese_meridiem"] or match["meridiem"]:
        hour = hour % 12 + (12 if meridiem in ("pm", "下午") else 0)
    if hour > 24 or minute > 59 or (keep_seconds and second > 59):
        return INVALID_TIME_OF_DAY
    if not keep_seconds:
        second = 60 if second >= 30 else 0
    offset_minutes = _get_offset_minutes(match) if match["zone"] else utc_offset * 60
    beijing_minutes = (hour + BEIJING_UTC_OFFSET) * 60 + minute - offset_minutes
    return np.timedelta64(beijing_minutes * 60 + second, "s")


def _get_offset_minutes(match: re.Match[str]) -> int:
    """Return the minutes ahead of UTC in a match of `TIME_OF_DAY` that has a zone."""
    hours = match["offset_hours"] or "0"
    sign = -1 if hours.startswith("-") else 1
    return int(hours) * 60 + sign * int(match["offset_minutes"] or 0)


def _split_numeric_date(text: str) -> tuple[DateFields, str]:
    """Return the fields of the date at the start of `text` and the remainder, or no fields and all of `text`."""
    date = _NUMERIC_DATE.match(text)
    if not date:
        return (), text
    # Interning keeps the cache small, since few distinct strings occur.
    return tuple(map(intern, filter(None, date.groups()))), intern(text[date.end() :])


def _join_cells(cells: tuple[str, ...], separator: str) -> str:
    """Join the components of a date or time with `separator`, in lower case and without any weekday."""
    if len(cells) == 1:
        text = cells[0]
    else:
        first, *others = (re.sub(r"[.,]0+$|[年月日时]$", "", clean_cell(cell)) for cell in cells)
        text = separator.join([first, *(component.zfill(2) for component in others)])
    return _WEEKDAY.sub("", clean_cell(text[:MAX_TEXT_LENGTH]).lower()).strip()


def _to_numeric_date(text: str) -> str:
    """Rewrite a date with a month name, a Unix time or an Excel serial as year-month-day and any time of day."""
    if re.fullmatch(r"\d\d([,. ]\d{3}){2}", text):  # 20140102 with thousands separators
        text = re.sub(r"\D", "", text)
    text = _MONTH_NAME.sub(lambda name: f"M{_MONTH_ABBREVIATIONS.index(name[1]) + 1}", text)
    if named_date := _NAMED_DATE.match(text):
        first, month, middle, last = named_date.groups()
        if not first and not middle:
            return text
        has_year_first = first and len(first) == 4
        year = first if has_year_first else last
        day = last if has_year_first else first or middle
        return f"{_parse_year(year)}-{month}-{day}{text[named_date.end() :]}"
    unix_time = _UNIX_TIME.fullmatch(text)
    if unix_time and not text.startswith("19"):  # 1999123108 is a date and an hour
        return f"{from_unix(int(unix_time[1]))}+08"
    if _EXCEL_SERIAL.fullmatch(text):
        return str(EXCEL_EPOCH + _parse_excel_days(text))
    return text


def _append_time_of_day(date_text: str, time_text: str) -> str:
    """Return the date in `date_text` followed by `time_text`, which comes from a separate column.

    `time_text` is returned alone if it repeats the date, and may be Excel's fraction of a day. If it is empty, the
    result is an invalid time.
    """
    if _NUMERIC_DATE.match(time_text):  # the time column repeats the date
        return time_text
    if re.fullmatch(r"0[.,]\d+", time_text):
        time_text = str(_parse_excel_days(time_text))
    time_text = time_text.replace("1 day, 0:", "24:")
    date = _NUMERIC_DATE.match(date_text)
    if not date:
        return date_text
    return f"{date[0]} {time_text or '?'}"  # "?" makes an empty time invalid, instead of midnight


def _parse_excel_days(text: str) -> timedelta:
    """Parse a fractional number of days, rounded to the minute."""
    return timedelta(minutes=round(float(text.replace(",", ".")) * MINUTES_PER_DAY))


def _parse_year(text: str) -> int:
    """Parse a year. One with fewer than three digits counts from 2000."""
    return int(text) + (2000 if len(text) < 3 else 0)
