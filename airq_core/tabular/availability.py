"""When a forecast became available, if its table gives only the nominal start of the model's run.

A run that starts at 08:00 has no output until hours later. Guidance stores the time of availability as `issued_at`.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import pandas as pd

from airq_core.clock import floor_hour
from airq_core.tabular.headings import Column, normalize_heading

RUN_DELAY_NOTE = (
    "Forecasts count as available {hours} hours after their model's nominal start, or from the hour of this import if "
    "that is sooner. This keeps a backtest from seeing them early. --run-delay sets the hours."
)
_RUN_START_HEADING = re.compile("起报|运行|初始|init|run|base|reference|cycle")
_PUBLICATION_HEADING = re.compile("发布|pub")  # excludes 更新时间, the time of a later edit
_MINUTE = timedelta(minutes=1)


def is_run_start(column: Column) -> bool:
    """Return whether the issue-time `column` holds a run's nominal start, as `init_time` does and `issued_at` not."""
    return bool(_RUN_START_HEADING.search(normalize_heading(column.heading)))


def find_availability_columns(columns: Sequence[Column]) -> dict[str, int]:
    """Return the indices of the issue's "date" and any separate "hour", if `columns` also give a run's nominal start.

    In such a table, leads count from the nominal start, and the issue states when the run became available. For any
    other table the result is empty.
    """
    if not any(column.meaning == "issued_at" and is_run_start(column) for column in columns):
        return {}
    indices: dict[str, int] = {}
    for index, column in enumerate(columns):
        if column.meaning in ("issued_at", "issue_hour") and not is_run_start(column):
            indices.setdefault("date" if column.meaning == "issued_at" else "hour", index)
    for index, column in enumerate(columns):
        if column.meaning == "published" and _PUBLICATION_HEADING.search(normalize_heading(column.heading)):
            indices.setdefault("date", index)
    return indices if "date" in indices else {}


def cap_issue_times(issued_at: pd.Series, run_starts: Mapping[datetime, datetime], now: datetime) -> pd.Series:
    """Return a copy of `issued_at` in which a run that has started, but is not yet due, gets the hour of `now`.

    That hour is the origin of a forecast made `now`. Each earlier such run is stamped one minute before the next, so
    that runs stay distinct and the newest takes precedence. No run is moved before its start.

    Args:
        issued_at: Each row's assumed time of availability.
        run_starts: The earliest possible start of the run behind each assumed time. Other times are left unchanged.
        now: The time of the import.
    """
    hour = floor_hour(now)
    pending = [time for time, start in run_starts.items() if start <= now < time or time == hour]
    capped = issued_at.copy()
    for rank, time in enumerate(sorted(pending, reverse=True)):
        capped[issued_at == time] = max(hour - rank * _MINUTE, run_starts[time])
    return capped
