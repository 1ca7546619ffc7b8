"""Parsing of whole columns of dates and times into Beijing time.

The date order, and whether 04:00-05:00 is a range, are inferred from all cells. Ambiguous columns are rejected.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import UnreadableFileError, UsageError
from airq_core.tabular.column_flags import format_column_flag
from airq_core.tabular.time_text import (
    BEIJING_UTC_OFFSET,
    HOUR_RANGE,
    TIME_OF_DAY,
    YEAR_AND_MONTH,
    DateFields,
    DateOrder,
    is_year_first,
    parse_date,
    parse_time_of_day,
    split_date_and_time,
    split_numeric_time,
)

MONTHLY_DATA_MESSAGE = (
    "It holds monthly means, which say nothing about single days. Import the daily table (日历史数据) instead."
)
MIN_TWO_DIGIT_YEAR = 13  # national data start in 2013, so a smaller leading number is a day or a month
MAX_HOURS_BEHIND_UTC = 12


class ParsedTimes(NamedTuple):
    """Parsed times, and the conventions by which they were parsed."""

    timestamps: NDArray  # [row] datetime64[s] in Beijing time; NaT where invalid
    has_time_of_day: NDArray  # [row] bool
    date_order: DateOrder | None  # None if every date starts with a full year
    utc_offset: int  # in hours, of the cells that state no zone
    has_hour_ranges: bool | None = None  # whether 04:00-05:00 is a range or a UTC offset; None if no cell is like it


def select_time_parts(meanings: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return which of the column `meanings` supply the date, and which supply a separate time of day.

    >>> select_time_parts({"year", "month", "day", "hour"})
    (('year', 'month', 'day'), ('hour',))

    Raises:
        UnreadableFileError: If no column supplies a date.
    """
    candidates = [("date",), ("year", "month", "day"), ("time",)]
    if "month" not in meanings:
        candidates += [("day",), ("published",)]
    date_parts = next((parts for parts in candidates if set(parts) <= set(meanings)), None)
    if not date_parts and "month" in meanings:
        raise UnreadableFileError(MONTHLY_DATA_MESSAGE)
    if not date_parts:
        raise UnreadableFileError("Its header names no date. Add a column named date.")
    for part in ("hour", "time"):
        if part in meanings and part not in date_parts:
            return date_parts, (part, "minute") if "minute" in meanings else (part,)
    return date_parts, ()


def parse_times(
    rows: Sequence[tuple[str, ...]],
    date_cell_count: int,
    heading: str,
    *,
    date_order: DateOrder | None,
    utc_offset: int | None,
    has_hour_ranges: bool | None,
) -> ParsedTimes:
    """Parse one time from each of `rows`, in any supported form. An invalid time becomes NaT.

    Args:
        rows: Each row's date cells followed by its time-of-day cells, in the order of `select_time_parts`.
        date_cell_count: The number of date cells in a row.
        heading: The column's heading, for error messages.
        date_order: The order of dates such as 1/2/14, or None to infer it.
        utc_offset: The hours ahead of UTC of times that state no zone, or None to reject such times.
        has_hour_ranges: The result for earlier rows of the same column, or None.

    Raises:
        UnreadableFileError: If the column is ambiguous, or holds months or spans of several hours.
    """
    split_rows = [split_date_and_time(cells[:date_cell_count], cells[date_cell_count:]) for cells in rows]
    distinct_dates = dict.fromkeys(fields for fields, _ in split_rows if fields)
    if not distinct_dates and any(YEAR_AND_MONTH.fullmatch(text) for _, text in split_rows):
        raise UnreadableFileError(MONTHLY_DATA_MESSAGE)
    ambiguous_dates = [fields for fields in distinct_dates if not is_year_first(fields)]
    if ambiguous_dates and not date_order:
        date_order = _infer_date_order(ambiguous_dates)
    dates = np.array([parse_date(fields, date_order) for fields, _ in split_rows], "M8[s]")
    has_time_of_day = np.array([bool(text) for _, text in split_rows]) & ~np.isnat(dates)

    time_texts = dict.fromkeys(text for fields, text in split_rows if fields)
    has_hour_ranges = _detect_hour_ranges(time_texts, heading, has_hour_ranges)
    if utc_offset is None:
        _require_utc_offsets(time_texts, heading)
        utc_offset = BEIJING_UTC_OFFSET
    applied_offset = utc_offset if has_time_of_day.any() else BEIJING_UTC_OFFSET  # whole days are never shifted
    times_of_day = [parse_time_of_day(text, applied_offset, bool(has_hour_ranges)) for _, text in split_rows]
    timestamps = dates + np.array(times_of_day, "m8[s]")
    return ParsedTimes(timestamps, has_time_of_day, date_order, utc_offset, has_hour_ranges)


def parse_year_first_times(cells: Sequence[str], utc_offset: int, heading: str) -> NDArray:
    """Parse `cells` strictly, for DataFrames and Python arguments, whose callers have no `--date-order` flag.

    The grammar is that of `parse_times`, but a cell must start with a four-digit year, and seconds are kept. Cells that
    state no zone are `utc_offset` hours ahead of UTC. `heading` names the column in error messages.

    Returns:
        Beijing times [cell], as datetime64[s].

    Raises:
        UsageError: If any cell is invalid or ambiguous.
    """
    split_cells = [split_numeric_time(cell) for cell in cells]
    time_texts = dict.fromkeys(text for fields, text in split_cells if fields)
    try:
        has_hour_ranges = bool(_detect_hour_ranges(time_texts, heading, None))
    except UnreadableFileError as error:
        raise UsageError(str(error)) from None
    dates = np.array([parse_date(fields, "ymd") for fields, _ in split_cells], "M8[s]")
    times_of_day = [parse_time_of_day(text, utc_offset, has_hour_ranges, keep_seconds=True) for _, text in split_cells]
    timestamps = dates + np.array(times_of_day, "m8[s]")
    for cell, (fields, text), is_invalid in zip(cells, split_cells, np.isnat(timestamps), strict=True):
        # In 2026-03-01-05, the last number could be an hour or a UTC offset.
        if is_invalid or not is_year_first(fields) or text.startswith(("-", "+")):
            raise UsageError(f"{cell.strip()!r} is not a time. Write it like 2023-12-27T17:00, or use pd.to_datetime.")
    return timestamps


def has_time_of_day(cell: str) -> bool:
    """Return whether `cell` is a numeric date followed by further text, as opposed to a date alone."""
    fields, text = split_numeric_time(cell)
    return bool(fields and text)


def _infer_date_order(dates: list[DateFields]) -> DateOrder:
    """Return the order in which the fewest `dates` are invalid. Raise `UnreadableFileError` if tied orders disagree."""
    first_fields = {int(fields[0]) for fields in dates}
    last_fields = {fields[2] for fields in dates}
    orders: list[DateOrder] = ["dmy", "mdy"]
    has_short_last_fields = max(map(len, last_fields)) < 3
    if min(first_fields) >= MIN_TWO_DIGIT_YEAR and len(first_fields) <= len(last_fields) and has_short_last_fields:
        orders.append("ymd")
    invalid_counts = {order: sum(np.isnat(parse_date(fields, order)) for fields in dates) for order in orders}
    best_orders = [order for order in orders if invalid_counts[order] == min(invalid_counts.values())]
    for fields in dates:
        date_by_order = {order: str(parse_date(fields, order)) for order in best_orders}
        if len(set(date_by_order.values())) > 1:
            choices = " or ".join(f"--date-order {order} for {date}" for order, date in date_by_order.items())
            raise UnreadableFileError(
                f"The date {'/'.join(fields)} is ambiguous: its day or its month may come first. Add {choices}."
            )
    return best_orders[0]


def _detect_hour_ranges(time_texts: Collection[str], heading: str, previous: bool | None) -> bool | None:
    """Decide for a whole column whether 04:00-05:00 is a one-hour range (True) or a UTC offset (False).

    The end of a range advances with its start, while an offset is constant apart from daylight saving time. `previous`
    is the result for the earlier blocks of the table, and is returned if no text has this form.

    Raises:
        UnreadableFileError: If the column is ambiguous, or a range is longer than one hour.
    """
    matches = [match for text in time_texts if (match := HOUR_RANGE.fullmatch(text))]
    if not matches or previous is False:
        return previous
    starts = {int(match[1]) for match in matches}
    ends = {int(match[2]) for match in matches}
    durations = {match[0]: (int(match[2]) - int(match[1])) % 24 or 24 for match in matches}
    is_iso = matches[0][0].startswith("t")
    can_be_offset = not previous and max(ends) <= MAX_HOURS_BEHIND_UTC and max(ends) - min(ends) <= 1
    if can_be_offset and len(starts) > len(ends):
        return False
    text, hours = max(durations.items(), key=lambda item: item[1])
    is_ambiguous = can_be_offset and len(starts) == 1
    if is_ambiguous and is_iso and hours != 1:
        return False
    example = f"The column {heading!r} holds {text.lstrip('t,_ ')!r}"
    if is_ambiguous and (is_iso or hours != 1):
        raise UnreadableFileError(
            f"{example}, which may be a {hours}-hour span or a time with a UTC offset. Write an hour as its end time, "
            "a day as its date, and an offset after the seconds, as in 04:00:00-05:00."
        )
    if hours != 1:
        raise UnreadableFileError(f"{example}, which is a {hours}-hour span. Import hourly or daily values.")
    return True


def _require_utc_offsets(time_texts: Collection[str], heading: str) -> None:
    """Raise `UnreadableFileError` if a time of day has no UTC offset. Midnights alone are days, and need none."""
    matches = filter(None, map(TIME_OF_DAY.fullmatch, time_texts))
    if any(int(match["hour"] or 0) and not match["zone"] for match in matches):
        utc_flag = format_column_flag(heading, f"{heading} (UTC)")
        beijing_flag = format_column_flag(heading, f"{heading} (UTC+8)")
        raise UnreadableFileError(
            f"The column {heading!r} states no time zone, and this format may use UTC or local time. "
            f"Add {utc_flag} or {beijing_flag}."
        )
