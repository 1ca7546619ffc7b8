"""The schemas of the three tables that sources produce and the store accepts, and conversion to their dtypes.

observations  city, resolution, observed_at, source, and the six pollutants
guidance      city, source, resolution, issued_at, valid_at, and `WEATHER_VARIABLES` or the six pollutants
emissions     city, date, and `EMISSION_VARIABLES`

Cities are short Chinese names, and a missing value is NaN. A day's timestamp is its starting midnight. The `issued_at`
of observed weather is the end of its hour or day, so one rule serves observed and forecast weather alike: a row is
visible once `issued_at` is at or before the origin.
"""

from collections.abc import Iterable
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import BEIJING, to_beijing
from airq_core.domain.variables import EMISSION_VARIABLES, POLLUTANTS, RESOLUTIONS, WEATHER_VARIABLES
from airq_core.errors import UsageError
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.times import parse_year_first_times

TIME_DTYPE = "datetime64[s]"
TimeLike = date | str | np.datetime64
# A forecast that gives only the date of its issue counts as issued this long after midnight.
LAST_MINUTE = np.timedelta64(24 * 60 - 1, "m")

# Each schema maps a column's name to its dtype.
_OBSERVATION_KEY = {"city": "str", "resolution": "str", "observed_at": TIME_DTYPE, "source": "str"}
OBSERVATION_COLUMNS = _OBSERVATION_KEY | dict.fromkeys(POLLUTANTS, "float64")
GUIDANCE_KEY = {"city": "str", "source": "str", "resolution": "str", "issued_at": TIME_DTYPE, "valid_at": TIME_DTYPE}
WEATHER_COLUMNS = GUIDANCE_KEY | dict.fromkeys(WEATHER_VARIABLES, "float64")
EMISSION_COLUMNS = {"city": "str", "date": TIME_DTYPE} | dict.fromkeys(EMISSION_VARIABLES, "float64")


def check_resolutions(resolutions: Iterable[str]) -> None:
    """Raise `UsageError` unless each of `resolutions` is "hourly" or "daily"."""
    if invalid := set(resolutions) - set(RESOLUTIONS):
        raise UsageError(f"The resolution must be hourly or daily, not {invalid.pop()!r}.")


def conform_to_schema(table: pd.DataFrame | None, columns: dict[str, str]) -> pd.DataFrame:
    """Return `table` with exactly the names and dtypes in `columns`. Absent columns are NaN; None gives no rows.

    Time columns are converted to naive Beijing time.
    """
    table = pd.DataFrame() if table is None else table
    table = table.reindex(columns=list(columns))
    times = {name: to_beijing_times(table[name]) for name, dtype in columns.items() if dtype == TIME_DTYPE}
    return table.assign(**times).astype(columns)


def to_beijing_times(values: Any, utc_offset: int = BEIJING_UTC_OFFSET, heading: str = "time") -> pd.DatetimeIndex:
    """Convert datetimes, dates, periods or year-first text to naive Beijing times.

    Args:
        values: A sequence, or a single value, which gives an index of length 1. Missing values become NaT.
        utc_offset: The hours ahead of UTC of the values that state no zone.
        heading: The name of the column, for error messages.

    Raises:
        UsageError: If text is invalid, or ambiguous like 01/03/2026.
    """
    times = pd.Index(values if pd.api.types.is_list_like(values) else [values])
    if isinstance(times, pd.PeriodIndex):
        times = times.to_timestamp()
    if not isinstance(times, pd.DatetimeIndex):
        codes, distinct_values = pd.factorize(times)
        timestamps = _convert_objects(distinct_values.tolist(), utc_offset, heading)
        return pd.DatetimeIndex(np.append(timestamps, np.datetime64("NaT", "s"))[codes])  # code -1 is a missing value
    if times.tz:
        return times.tz_convert(BEIJING).tz_localize(None).as_unit("s")
    return (times + np.timedelta64(BEIJING_UTC_OFFSET - utc_offset, "h")).as_unit("s")


def convert_time(time: TimeLike) -> datetime:
    """Convert one value, in any form that `to_beijing_times` accepts, to naive Beijing time. A date is its midnight.

    Raise `UsageError` if it is missing or invalid.
    """
    if pd.isna(time):
        raise UsageError(f"{time!r} is not a time. Write it like 2023-12-27T17:00.")
    if isinstance(time, datetime):
        return to_beijing(time)
    return to_beijing_times(time)[0].to_pydatetime()


def _convert_objects(values: list[Any], utc_offset: int, heading: str) -> NDArray:
    """Convert a mixture of text, dates, and naive or aware datetimes to Beijing times [value] as datetime64[s]."""
    timestamps = np.empty(len(values), TIME_DTYPE)
    text_by_index = {}
    for index, value in enumerate(values):
        if isinstance(value, datetime) and value.tzinfo:
            timestamps[index] = to_beijing(value)
        elif isinstance(value, date):
            timestamps[index] = np.datetime64(value, "s") + np.timedelta64(BEIJING_UTC_OFFSET - utc_offset, "h")
        else:
            text_by_index[index] = str(value)
    timestamps[list(text_by_index)] = parse_year_first_times(list(text_by_index.values()), utc_offset, heading)
    return timestamps
