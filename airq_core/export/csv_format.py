"""Format tables as CSV: times in ISO 8601 at +08:00, days as dates, and missing values as empty cells."""

from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# In a daily row these columns hold a date. Every other time column holds a timestamp.
DATE_COLUMNS = ("observed_at", "valid_at", "starts_at", "ends_at")
_DATE_LENGTH = len("2023-12-27")


def to_csv(table: pd.DataFrame, *, header: bool = True) -> str:
    """Format `table` as CSV without its index, escaping text that a spreadsheet would evaluate as a formula.

    Times are ISO 8601 at +08:00, or dates in the `DATE_COLUMNS` of daily rows. Missing values are empty cells.
    """
    columns = [
        _format_time_column(table, name) if _is_time_column(column) else _format_column(column)
        for name, column in table.items()
    ]
    lines = [",".join(map(_escape_text, table.columns))] if header else []
    lines += map(",".join, zip(*(column.tolist() for column in columns), strict=True))
    return "\n".join([*lines, ""])


def format_time_columns(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `table` whose time columns are ISO 8601 text as in `to_csv`, with None for missing times."""
    text_columns = {
        name: pd.Series(_format_time_column(table, name, None), table.index, object)
        for name, column in table.items()
        if _is_time_column(column)
    }
    return table.assign(**text_columns)


def _is_time_column(column: pd.Series) -> bool:
    return column.dtype.kind == "M"


def _format_time_column(table: pd.DataFrame, name: str, missing: str | None = "") -> NDArray:
    """Format the column `name` as ISO 8601 text [row]: `missing` for NaT, and dates in `DATE_COLUMNS` of daily rows."""
    codes, unique_times = pd.factorize(table[name].to_numpy())
    unique_seconds = unique_times.astype("datetime64[s]").view(np.int64).tolist()
    # `factorize` gives missing values the code -1, which selects the last element.
    texts = np.array([*map(_format_timestamp, unique_seconds), missing], object)[codes]
    if name in DATE_COLUMNS and "resolution" in table:
        is_date = (table["resolution"] == "daily").to_numpy() & (codes >= 0)
        texts[is_date] = [timestamp[:_DATE_LENGTH] for timestamp in texts[is_date]]
    return texts


@lru_cache(maxsize=100_000)  # ten years of hours, which repeat for each city
def _format_timestamp(seconds: int) -> str:
    """Format a Beijing time, given as `seconds` since 1970-01-01 00:00 in that zone, as ISO 8601 with its offset."""
    return f"{np.datetime64(seconds, 's')}+08:00"


def _format_column(column: pd.Series) -> NDArray:
    """Format a numeric or text column as CSV cells [row], with "" for missing values.

    Each distinct value is formatted once, which is many times faster than `DataFrame.to_csv` on repetitive columns.
    """
    codes, unique_values = pd.factorize(column)
    format_value = _format_number if pd.api.types.is_numeric_dtype(column) else _escape_text
    return np.array([*map(format_value, unique_values.tolist()), ""], object)[codes]


def _format_number(value: float) -> str:
    """Format `value` at full precision, without a trailing ".0"."""
    return repr(value).removesuffix(".0")


def _escape_text(value: object) -> str:
    """Convert `value` to a CSV cell, quoted if necessary and prefixed by an apostrophe if it looks like a formula."""
    text = str(value)
    if text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r")):
        text = "'" + text
    if any(character in text for character in ',;"\n\r\t'):
        return '"' + text.replace('"', '""') + '"'
    return text
