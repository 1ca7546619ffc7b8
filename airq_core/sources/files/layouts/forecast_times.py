"""Parsing of each row's valid time and, for a forecast, its issue time.

A model, a lead or an issue time makes a table a forecast. A forecast is never stored as an observation, so a table that
shows any sign of being one but has no issue time is rejected.
"""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.blocks import Block
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.tokenizer import TokenizedBlock
from airq_core.tabular.availability import RUN_DELAY_NOTE, is_run_start
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.headings import Column
from airq_core.tabular.schemas import LAST_MINUTE
from airq_core.tabular.spellings import FORECAST_PARTS, ISSUE_TIME_PARTS, MEASURES, TIME_PARTS
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.times import ParsedTimes

NO_ISSUE_TIME_MESSAGE = (
    "It is a forecast, by {evidence}, but does not say when it was issued. Add a column issued_at (起报时间) or lead "
    "(预报时效). Only if it holds measurements, {remedy}."
)
NO_ISSUE_HOUR_NOTE = (
    "It gives only the date of a forecast's issue, so that counts as issued at the end of that day, or now if that is "
    "sooner. This keeps a backtest from seeing it early. If you know the hour, add it, as in --issue-hour 8."
)
MAX_LEAD_DAYS = 16
# A column may hold issue times if it precedes the valid date in more than this fraction of the rows.
MIN_EARLIER_FRACTION = 0.3
HOUR = np.timedelta64(1, "h")
_FORECAST_FILE_NAME = re.compile("(?!.*(实测|实况|观测|监测|obs|histor)).*(预报|forecast|cmaq|wrf)", re.IGNORECASE)
_FORECAST_TITLE = re.compile("起报|模式预报|预报(结果|数据|值)|cmaq|wrf", re.IGNORECASE)
_MODEL_CELL = re.compile("(预[报测]|forecast|predicted)(值|数据)?|wrf.*|cmaq|camx|naqpms|cuace|cams", re.IGNORECASE)
_DATE_PREFIX = re.compile(r"\W*20\d\d[-/.年]?\d\d?[-/.月]?\d")
_LEAD_CELL = re.compile(
    r"\D{0,3}?(?P<count>-?\d{1,4})(?:\.0*)? ?(?:(?P<hours>h(?:ours?|rs?)?|小?时)|(?P<days>d(?:ays?)?|天|日))?"
)
_LEAD_HEADING_UNIT = re.compile(r"(?P<days>day|天|日|\bd\b)|hour|hr|小时|[\W_]h\b")


class RowTimes(NamedTuple):
    """The times of a block's rows. Each array is [row]."""

    times: NDArray  # the valid or observed time; NaT for a total or a note
    issued_at: NDArray | None  # when the forecast became available; None for observations
    is_daily: NDArray  # whether the row covers a whole day


def parse_row_times(layout: Layout, table: TokenizedBlock, has_values: NDArray) -> RowTimes:
    """Parse the times of `table`, and update `layout.has_hours` and `layout.is_forecast`.

    Raises:
        UnreadableFileError: If a row in `has_values` [row] lacks a valid time or, in a forecast, an issue time.
    """
    time_parts = layout.time_parts
    issue_parts = _get_issue_parts(layout)
    issue: ParsedTimes | None = None
    if issue_parts and "lead" in layout.column_indices and time_parts.keys() <= {"hour"}:
        issue = layout.parse_required_times(table, has_values, time_parts | issue_parts)
        times = _add_leads(layout, table, issue, has_values)
        has_time_of_day = has_values
    else:
        times, has_time_of_day, *_ = layout.parse_required_times(table, has_values, time_parts)
        layout.has_hours |= "hour" in time_parts
    layout.check_on_the_hour(table, times, has_values)
    is_midnight = times == times.astype("M8[D]")
    layout.has_hours |= bool((~is_midnight & ~np.isnat(times)).any())
    is_daily = np.full(len(times), not layout.has_hours)

    if issue is None:
        issue = _find_issue_times(layout, table, times)
    layout.is_forecast = issue is not None
    if issue is None:
        return RowTimes(times, None, is_daily)
    lacks_issue = has_values & ~np.isnat(times) & np.isnat(issue.timestamps)
    table.reject_rows(lacks_issue, "has no issue time or lead that can be read.")
    if layout.has_hours and not table.block.sheet.name:  # a workbook cannot distinguish a date from midnight
        is_daily = _find_daily_rows(times, has_time_of_day, is_midnight)
    if layout.availability_parts:
        issued_at = _parse_stated_availability(layout, table, issue, has_values & ~np.isnat(times))
    else:
        issued_at = _compute_availability(layout, table, issue)
    return RowTimes(times, issued_at, is_daily)


def check_not_named_as_forecast(block: Block, file_name: str) -> None:
    """Raise `UnreadableFileError` if the sheet, file name or title of `block` calls it a forecast."""
    names = (block.sheet.name, file_name.rpartition("/")[2])
    matches = [*filter(_FORECAST_FILE_NAME.match, names), *filter(_FORECAST_TITLE.search, block.title.splitlines())]
    if matches:
        evidence = f"its name or title {matches[0][:60]!r}"
        raise UnreadableFileError(NO_ISSUE_TIME_MESSAGE.format(evidence=evidence, remedy="change that"))


def _get_issue_parts(layout: Layout) -> dict[str, int]:
    """Return the column indices of the issue's "date" and separate "hour", as far as the table has them."""
    indices = [layout.column_indices[part] for part in ISSUE_TIME_PARTS if part in layout.column_indices]
    return dict(zip(("date", "hour"), indices, strict=False))


def _find_daily_rows(times: NDArray, has_time_of_day: NDArray, is_midnight: NDArray) -> NDArray:
    """Return a mask [row] of the whole days in a table that also has hours.

    They are the rows with only a date, unless those are the midnights of an hourly series, as R writes them.
    """
    is_date_only = ~has_time_of_day & is_midnight
    if (has_time_of_day & is_midnight).any():
        return is_date_only
    has_adjacent_hour = np.isin([times[is_date_only] - HOUR, times[is_date_only] + HOUR], times).any()
    return np.zeros_like(is_date_only) if has_adjacent_hour else is_date_only


def _parse_stated_availability(
    layout: Layout, table: TokenizedBlock, run_starts: ParsedTimes, row_mask: NDArray
) -> NDArray:
    """Return the stated issue times [row] of a table that also gives `run_starts`. No run delay is added.

    Times whose hour was assumed are recorded in the diagnostics.

    Raises:
        UnreadableFileError: If a row in `row_mask` has no issue time, or one before the start of its run.
    """
    issue = layout.parse_time_columns(table, layout.availability_parts)
    table.reject_rows(row_mask & np.isnat(issue.timestamps), "has no issue time that can be read.")
    # If the runs have only a date, `--issue-hour` is the hour of their start.
    issue_hour = None if _find_date_only_issues(table, run_starts).any() else layout.options.issue_hour
    issued_at, earliest_times = _fill_issue_hours(layout, table, issue, issue_hour)
    reason = "is issued before the start of its run. Check the order and the time zones of the two columns."
    table.reject_rows(row_mask & (issued_at < run_starts.timestamps), reason)
    layout.diagnostics.earliest_issue_times.update(earliest_times)
    return issued_at


def _compute_availability(layout: Layout, table: TokenizedBlock, issue: ParsedTimes) -> NDArray:
    """Return when each row became available [row], and record the assumed times in the diagnostics.

    That is `issue`, with an hour filled in if it has only a date, plus the run delay if it is a nominal start.
    """
    issued_at, earliest_times = _fill_issue_hours(layout, table, issue, layout.options.issue_hour)
    if _is_nominal_start(layout):
        return _add_run_delay(layout, issued_at, earliest_times)
    layout.diagnostics.earliest_issue_times.update(earliest_times)
    return issued_at


def _is_nominal_start(layout: Layout) -> bool:
    """Return whether the issue time is a run's nominal start: by its heading, or as the result of hourly leads."""
    if issue_parts := _get_issue_parts(layout):
        return is_run_start(layout.columns[issue_parts["date"]])
    return "lead" in layout.column_indices and "published" not in layout.column_indices and layout.has_hours


def _add_run_delay(layout: Layout, run_starts: NDArray, earliest_starts: Mapping[datetime, datetime]) -> NDArray:
    """Return `run_starts` [row] plus the run delay, and record each result's lower bound in the diagnostics.

    `earliest_starts` holds the lower bound of each start whose hour was assumed.
    """
    hours = layout.options.run_delay_hours
    layout.diagnostics.notes.add(RUN_DELAY_NOTE.format(hours=hours))
    for start in np.unique(run_starts[~np.isnat(run_starts)]).tolist():
        layout.diagnostics.earliest_issue_times[start + timedelta(hours=hours)] = earliest_starts.get(start, start)
    return run_starts + hours * HOUR


def _add_leads(layout: Layout, table: TokenizedBlock, issue: ParsedTimes, has_values: NDArray) -> NDArray:
    """Return the valid times [row] as `issue` plus the lead column. They are dates if all leads are whole days.

    Raise `UnreadableFileError` if a row in `has_values` has no lead, or a lead in hours from an unknown issue hour.
    """
    leads = _parse_leads(layout, table, is_daily_table=not issue.has_time_of_day.any())
    table.reject_rows(has_values & ~np.isnat(issue.timestamps) & np.isnat(leads), "has no lead that can be read.")
    are_whole_days = not (leads[has_values].view(np.int64) % 24).any()
    if are_whole_days and all(column.span != "1" for column in layout.columns):
        return (issue.timestamps + leads).astype("M8[D]").astype("M8[s]")
    if layout.options.issue_hour is None:
        reason = "counts hours from an issue that has only a date. Give the issue's hour, as in --issue-hour 8."
        table.reject_rows(has_values & _find_date_only_issues(table, issue), reason)
    issued_at, _ = _fill_issue_hours(layout, table, issue, layout.options.issue_hour)
    return issued_at + leads


def _find_issue_times(layout: Layout, table: TokenizedBlock, times: NDArray) -> ParsedTimes | None:
    """Return the issue times from an issue, publication or lead column, or None if the rows are observations.

    Raises:
        UnreadableFileError: If a column shows that the table is a forecast, but none gives its issue time.
    """
    if issue_parts := _get_issue_parts(layout):
        return layout.parse_time_columns(table, issue_parts)
    forecast_columns = _find_forecast_columns(layout, table)
    publication_times = _find_publication_times(layout, table, times, is_forecast=bool(forecast_columns))
    if publication_times is not None:
        return publication_times
    if "lead" in layout.column_indices:
        return _subtract_leads(layout, table, times)
    if not forecast_columns:
        return None
    column = forecast_columns[0]
    holds_data = column.is_forecast and column.meaning in (*TIME_PARTS, *MEASURES)
    flag = layout.format_flag(column, str(column.meaning) if holds_data else "ignore")
    evidence = f"its column {column.heading!r}"
    raise UnreadableFileError(NO_ISSUE_TIME_MESSAGE.format(evidence=evidence, remedy=f"add {flag}"))


def _find_forecast_columns(layout: Layout, table: TokenizedBlock) -> list[Column]:
    """Return the columns whose headings or cells show that the table is a forecast."""
    forecast_columns = [
        column
        for column in layout.columns
        if column.meaning in FORECAST_PARTS or (column.is_forecast and column.meaning in TIME_PARTS)
    ]
    for index, column in enumerate(layout.columns):
        if column.meaning in (None, "source", "type"):
            cells = map(clean_cell, table.get_column(index).texts)
            if any(map(_MODEL_CELL.fullmatch, cells)):
                forecast_columns.append(column)
    measure_columns = [column for column in layout.columns if column.meaning in MEASURES]
    if all(column.is_forecast for column in measure_columns):
        forecast_columns += measure_columns
    return forecast_columns


def _find_publication_times(
    layout: Layout, table: TokenizedBlock, times: NDArray, is_forecast: bool
) -> ParsedTimes | None:
    """Return the times in a publication column if the table `is_forecast` or they precede `times`, and otherwise None.

    Raises:
        UnreadableFileError: If an unknown column holds times shortly before `times`, which may be issue times.
    """
    for index, column in enumerate(layout.columns):
        is_publication = column.meaning == "published" and len(layout.time_parts) > 1
        has_unknown_dates = not column.meaning and any(map(_DATE_PREFIX.match, table.get_column(index).texts[:2]))
        if not is_publication and not has_unknown_dates:
            continue
        try:
            column_times = layout.parse_time_columns(table, {"time": index})
        except UnreadableFileError:  # observations also have publication times, in any format
            continue
        lead_days = (times.astype("M8[D]") - column_times.timestamps) / (24 * HOUR)
        if is_publication and (is_forecast or (lead_days > 0).mean() > MIN_EARLIER_FRACTION):
            return column_times
        is_plausible_lead = (lead_days > 0) & (lead_days <= MAX_LEAD_DAYS)
        if is_plausible_lead.mean() > MIN_EARLIER_FRACTION and "lead" not in layout.column_indices:
            example = table.get_column(index).texts[0][:30]
            raise UnreadableFileError(
                f"Its column {column.heading!r} holds times before the rows' own: {example!r}. "
                f"If those are when a forecast was issued, add {layout.format_flag(column, 'issued_at')}, with "
                "init_time in place of issued_at for a model's nominal start. "
                f"Only if it holds measurements, add {layout.format_flag(column, 'ignore')}."
            )
    return None


def _subtract_leads(layout: Layout, table: TokenizedBlock, times: NDArray) -> ParsedTimes:
    """Return the issue times as the valid `times` [row] minus the lead column."""
    layout.diagnostics.notes.add("Issue times were counted back from the leads. A column issued_at gives exact ones.")
    issued_at = times - _parse_leads(layout, table, is_daily_table=not layout.has_hours)
    if not layout.has_hours and layout.options.issue_hour is not None:
        issued_at = issued_at.astype("M8[D]").astype("M8[s]")
    return ParsedTimes(issued_at, np.full(len(times), layout.has_hours), None, BEIJING_UTC_OFFSET)


def _find_date_only_issues(table: TokenizedBlock, issue: ParsedTimes) -> NDArray:
    """Return a mask [row] of the issues with no hour. In a workbook column that has hours, a date means midnight."""
    if table.block.sheet.name and issue.has_time_of_day.any():
        return np.zeros(table.row_count, bool)
    return ~issue.has_time_of_day & ~np.isnat(issue.timestamps)


def _fill_issue_hours(
    layout: Layout, table: TokenizedBlock, issue: ParsedTimes, issue_hour: int | None
) -> tuple[NDArray, dict[datetime, datetime]]:
    """Give each date-only issue the `issue_hour` or, if that is None, the latest time that it can have had.

    Returns:
        The issue times [row], and the start of the day of each time that was assumed.
    """
    is_date_only = _find_date_only_issues(table, issue)
    if not is_date_only.any():
        return issue.timestamps, {}
    day_starts = issue.timestamps
    if not issue.has_time_of_day.any():  # a column of dates was parsed without applying its zone
        day_starts = day_starts + (BEIJING_UTC_OFFSET - issue.utc_offset) * HOUR
    if issue_hour is not None:
        return np.where(is_date_only, day_starts + issue_hour * HOUR, issue.timestamps), {}
    layout.diagnostics.notes.add(NO_ISSUE_HOUR_NOTE)
    now = np.datetime64(layout.options.now, "m")
    latest_times = np.maximum(day_starts, np.minimum(day_starts + LAST_MINUTE, now))
    assumed_times, first_indices = np.unique(latest_times[is_date_only], return_index=True)
    earliest_times = dict(zip(assumed_times.tolist(), day_starts[is_date_only][first_indices].tolist(), strict=True))
    return np.where(is_date_only, latest_times, issue.timestamps), earliest_times


def _parse_leads(layout: Layout, table: TokenizedBlock, is_daily_table: bool) -> NDArray:
    """Parse lead cells such as `48`, `48h` or `2天` to timedelta64[h] [row], with NaT for invalid cells.

    With no unit in the cell or heading, leads are hours, unless all are at most `MAX_LEAD_DAYS` and `is_daily_table`.
    """
    index = layout.column_indices["lead"]
    codes, texts = table.get_column(index)
    matches = [_LEAD_CELL.fullmatch(clean_cell(text).lower()) for text in texts]
    if heading_unit := _LEAD_HEADING_UNIT.search(layout.header[index].lower()):
        defaults_to_days = bool(heading_unit["days"])
    else:
        defaults_to_days = is_daily_table and all(int(match["count"]) <= MAX_LEAD_DAYS for match in matches if match)

    def to_hours(match: re.Match[str]) -> int:
        is_days = match["days"] or (defaults_to_days and not match["hours"])
        return int(match["count"]) * (24 if is_days else 1)

    return np.array([to_hours(match) if match else None for match in matches], "m8[h]")[codes]
