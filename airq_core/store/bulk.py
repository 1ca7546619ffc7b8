"""Insert, delete and select many rows through the driver, bypassing the slow row objects of SQLAlchemy."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sqlalchemy import Connection, Select, Table

from airq_core.clock import UNIX_EPOCH

STATEMENT_BATCH_SIZE = 200  # rows; SQLite inserts them twice as fast as single rows
_EPOCH = np.datetime64(UNIX_EPOCH, "s")


def to_unix_seconds(times: ArrayLike) -> NDArray:
    """Convert naive Beijing `times` to int64 Unix seconds."""
    return (np.asarray(times, "datetime64[s]") - _EPOCH).astype(np.int64)


def from_unix_seconds(seconds: ArrayLike) -> NDArray:
    """Convert Unix `seconds` to naive Beijing times, as datetime64[s]."""
    return _EPOCH + np.asarray(seconds, np.int64).astype("timedelta64[s]")


def insert_frame(connection: Connection, table: Table, frame: pd.DataFrame) -> None:
    """Insert the rows of `frame`, whose columns are named like those of `table`. NaN is stored as NULL."""
    if connection.dialect.name != "sqlite":
        _copy_into_postgresql(connection, table, frame)
        return
    cells = np.empty(frame.shape, object)
    for column_index, (_, column) in enumerate(frame.items()):
        # sqlite3 is slow to adapt a bool.
        cells[:, column_index] = column.astype(int) if column.dtype == bool else column
    _insert_into_sqlite(connection, table, {}, list(frame), cells)


def insert_numbers(
    connection: Connection, table: Table, constants: Mapping[str, object], column_names: Sequence[str], numbers: NDArray
) -> None:
    """Insert `numbers`, [row, column], into `column_names`, and set the columns in `constants` equally in every row."""
    if connection.dialect.name == "sqlite":
        _insert_into_sqlite(connection, table, constants, column_names, numbers)
    else:
        dtypes = {name: table.c[name].type.python_type for name in column_names}
        frame = pd.DataFrame(numbers, columns=column_names).astype(dtypes).assign(**constants)
        _copy_into_postgresql(connection, table, frame)


def delete_by_keys(connection: Connection, table: Table, keys: pd.DataFrame, time_column: str) -> None:
    """Delete the rows of `table` that equal a row of `keys` in all the columns of `keys`.

    `time_column` names the column with the most distinct values, which each statement lists in an IN clause.
    """
    placeholder = "?" if connection.dialect.name == "sqlite" else "%s"
    group_columns = [name for name in keys.columns if name != time_column]
    group_condition = " AND ".join(f"{name} = {placeholder}" for name in group_columns)
    statement_prefix = f"DELETE FROM {table.name} WHERE {group_condition} AND {time_column} IN "

    group_ids = keys.groupby(group_columns, observed=True).ngroup().to_numpy()
    order = np.argsort(group_ids, kind="stable")
    group_starts = np.flatnonzero(np.diff(group_ids[order], prepend=-1))
    group_keys = _iter_row_tuples(keys[group_columns].iloc[order[group_starts]])
    group_times = np.split(keys[time_column].to_numpy()[order], group_starts[1:])

    with closing(connection.connection.cursor()) as cursor:
        for group_key, times in zip(group_keys, group_times, strict=False):  # without keys, np.split gives one group
            for start in range(0, len(times), STATEMENT_BATCH_SIZE):
                batch = times[start : start + STATEMENT_BATCH_SIZE].tolist()
                placeholders = ", ".join([placeholder] * len(batch))
                cursor.execute(f"{statement_prefix}({placeholders})", [*group_key, *batch])


def select_numbers(connection: Connection, query: Select, **parameters: object) -> NDArray:
    """Run `query` with its bound `parameters`, and return floats of [row, column], with NaN for NULL."""
    with connection.execute(query, parameters) as result:
        cursor: Any = result.cursor
        # Building no list of rows halves the time.
        return np.fromiter(chain.from_iterable(cursor), np.float64).reshape(-1, len(query.selected_columns))


def select_tuples(connection: Connection, query: Select) -> Sequence[tuple]:
    """Run `query` and return the driver's raw tuples. Its columns must need no conversion, like numbers or text."""
    with connection.execute(query) as result:
        return result.cursor.fetchall()


def select_frame(connection: Connection, query: Select) -> pd.DataFrame:
    """Run `query`, whose columns are numbers or text, and return a DataFrame with their names and types."""
    dtypes = {column.name: column.type.python_type for column in query.selected_columns}
    return pd.DataFrame(select_tuples(connection, query), columns=list(dtypes)).astype(dtypes)


def _insert_into_sqlite(
    connection: Connection, table: Table, constants: Mapping[str, object], column_names: Sequence[str], cells: NDArray
) -> None:
    """Insert `cells`, [row, column], into `column_names` in multi-row statements, with `constants` in every row."""
    # OR FAIL spares SQLite a journal for each statement. An error rolls back the whole transaction anyway.
    statement_prefix = f"INSERT OR FAIL INTO {table.name} ({_quote_names([*constants, *column_names])}) VALUES "
    numbered_placeholders = [f"?{number}" for number in range(1, len(constants) + 1)]  # bound once for all rows
    row_placeholders = f"({', '.join(numbered_placeholders + ['?'] * len(column_names))})"
    with closing(connection.connection.cursor()) as cursor:
        for start in range(0, len(cells), STATEMENT_BATCH_SIZE):
            batch = cells[start : start + STATEMENT_BATCH_SIZE]
            statement = statement_prefix + ", ".join([row_placeholders] * len(batch))
            cursor.execute(statement, [*constants.values(), *batch.ravel().tolist()])


def _copy_into_postgresql(connection: Connection, table: Table, frame: pd.DataFrame) -> None:
    """Insert the rows of `frame` with COPY, writing NaN as NULL."""
    cursor: Any = connection.connection.cursor()
    with closing(cursor), cursor.copy(f"COPY {table.name} ({_quote_names(frame)}) FROM STDIN") as copy:
        for row in _iter_row_tuples(frame.astype(object).where(frame.notna(), None)):
            copy.write_row(row)


def _quote_names(column_names: Iterable) -> str:
    """Join `column_names` into a comma-separated list of quoted SQL identifiers."""
    return ", ".join(f'"{name}"' for name in column_names)


def _iter_row_tuples(frame: pd.DataFrame) -> Iterable[tuple]:
    """Iterate over the rows of `frame` as tuples of Python scalars, which the drivers can bind."""
    return zip(*(frame[name].tolist() for name in frame.columns), strict=True)
