"""NOAA's ISD-Lite, which has no header: a UTC date and hour, then eight integers that are each six characters wide."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from airq_core.clock import HOUR
from airq_core.errors import UnreadableFileError

ROW = re.compile(r"(19|20)\d\d( \d\d){3}( [ \d-]{4}\d){8}\s*")
HEADER = (
    "time (UTC)\ttemperature (0.1 C)\tdew_point (0.1 C)\tsea-level pressure\twind_direction\twind_speed (0.1 m/s)\t"
    "sky condition\tprecipitation (0.1 mm)"
)
MISSING_VALUE = -9999
CELL_COUNT = 12
LONG_PERIOD_HOURS = 6


def read_records(texts: Iterable[str]) -> Iterator[tuple[int, int, str]]:
    """Yield a header and then each hour as a record of `sheets.Sheet`. Each of `texts` holds one or more lines.

    The last two cells of a line are the precipitation over one hour and over six, in which -1 is a trace. The part of
    the six-hour amount that no other report accounts for is spread evenly over the remaining hours.
    """
    yield 0, 1, HEADER
    amounts: dict[datetime, float] = {}
    long_amounts = []
    lines = (line for text in texts for line in text.splitlines())
    for line_number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            year, month, day, hour, *values, amount, long_amount = map(int, line.split())
            time = datetime(year, month, day, hour)
        except ValueError:
            values = []
        if not values or len(line.split()) != CELL_COUNT:
            raise UnreadableFileError(f"Line {line_number} is not a row of ISD-Lite, which has {CELL_COUNT} integers.")
        if amount != MISSING_VALUE:
            amounts[time] = max(amount, 0)
        if long_amount != MISSING_VALUE:
            long_amounts.append((time, max(long_amount, 0), line_number))
        cells = ["" if value == MISSING_VALUE else value for value in values]
        yield line_number, 1, _format_record(time, [*cells, amounts.get(time, "")])
    for end, long_amount, line_number in sorted(long_amounts):
        hours = [end - offset * HOUR for offset in range(LONG_PERIOD_HOURS)]
        remainder = max(long_amount - sum(amounts.get(time, 0) for time in hours), 0)
        unknown_hours = [time for time in hours if time not in amounts]
        for time in unknown_hours:
            amounts[time] = remainder / len(unknown_hours)
            yield line_number, 1, _format_record(time, [""] * 6 + [f"{amounts[time]:.4f}"])


def _format_record(time: datetime, cells: list) -> str:
    """Return a row under `HEADER`."""
    return "\t".join([f"{time:%Y-%m-%d %H:%M}", *map(str, cells)])
