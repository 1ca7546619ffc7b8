"""Read and write observations as *keyed frames*: numeric DataFrames, which compare much faster than rows with text.

The index, `key`, is one integer that encodes the city id, resolution and time. The columns are `rank` (the source's
index in OBSERVATION_SOURCES, where lower is better), `batch_id` and the six pollutants.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sqlalchemy import ColumnElement, Connection, Table, case, select

from airq_core.clock import to_unix
from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS, Resolution
from airq_core.store.bulk import delete_by_keys, insert_numbers, select_numbers, to_unix_seconds
from airq_core.store.schema.observations import observations, other_observations

VALUE_COLUMNS = list(POLLUTANTS)
TIME_BITS = 36  # holds Unix seconds for a thousand years either side of 1970
TIME_OFFSET = 1 << (TIME_BITS - 1)  # makes those seconds non-negative
TIME_MASK = (1 << TIME_BITS) - 1
YEAR_SECONDS = 365 * 86400


def from_table(table: pd.DataFrame, city_ids: Mapping[str, int], batch_id: int) -> pd.DataFrame:
    """Convert an observations `table` to a keyed frame in batch `batch_id`. `city_ids` must have all its cities."""
    resolution_indices = _map_to_integers(table["resolution"], _index_by_name(RESOLUTIONS))
    seconds = to_unix_seconds(table["observed_at"])
    keys = _encode_keys(_map_to_integers(table["city"], city_ids), resolution_indices, seconds)
    ranks = _map_to_integers(table["source"], _index_by_name(OBSERVATION_SOURCES))
    return _build_frame(keys, ranks, batch_id, table[VALUE_COLUMNS].to_numpy(float))


def from_arrays(city_id: int, resolution: Resolution, seconds: NDArray, source: str, values: NDArray) -> pd.DataFrame:
    """Build a keyed frame, with batch id 0, from one city's Unix `seconds`, [row], and `values`, [row, pollutant]."""
    keys = _encode_keys(city_id, RESOLUTIONS.index(resolution), seconds)
    return _build_frame(keys, OBSERVATION_SOURCES.index(source), 0, values)


def get_unix_times(rows: pd.DataFrame) -> NDArray:
    """Return the observation time of each row of a keyed frame, in Unix seconds."""
    _, _, seconds = _decode_keys(rows.index.to_numpy())
    return seconds


def read_rows_at_keys(connection: Connection, table: Table, keys: NDArray) -> pd.DataFrame:
    """Read the rows of `table` that have one of the non-empty `keys`, as a keyed frame."""
    city_ids, resolution_indices, seconds = _decode_keys(keys)
    # One query for each year and resolution, so that two keys ten years apart do not read everything between them.
    chunk_ids = seconds // YEAR_SECONDS * len(RESOLUTIONS) + resolution_indices
    frames = []
    for chunk_id in pd.unique(chunk_ids).tolist():
        mask = chunk_ids == chunk_id
        resolution = RESOLUTIONS[chunk_id % len(RESOLUTIONS)]
        first = int(seconds[mask].min())
        last = int(seconds[mask].max())
        frames.append(_read_time_range(connection, table, pd.unique(city_ids[mask]).tolist(), resolution, first, last))
    rows = pd.concat(frames)
    return rows[rows.index.isin(keys)] if len(rows) else rows


def read_city_rows(
    connection: Connection, city_id: int, resolution: Resolution, first: datetime, last: datetime
) -> pd.DataFrame:
    """Read one city's effective observations from `first` to `last` inclusive, as a keyed frame, oldest first."""
    return _read_time_range(connection, observations, [city_id], resolution, to_unix(first), to_unix(last)).sort_index()


def read_batch_keys(connection: Connection, batch_id: int, city_id: int) -> NDArray:
    """Read the distinct keys of one city's rows in a batch, whether they are effective or outranked."""
    parts = []
    for table in (observations, other_observations):
        query = select(_build_index_expression(table.c.resolution, RESOLUTIONS), table.c.observed_at)
        parts.append(select_numbers(connection, query.where(table.c.city_id == city_id, table.c.batch_id == batch_id)))
    resolution_indices, seconds = np.concatenate(parts).astype(np.int64).T
    return pd.unique(_encode_keys(city_id, resolution_indices, seconds))


def insert_rows(connection: Connection, table: Table, rows: pd.DataFrame) -> None:
    """Insert the keyed frame `rows` into `table`, which is `observations` or `other_observations`."""
    city_ids, resolution_indices, seconds = _decode_keys(rows.index.to_numpy())
    column_names = ["city_id", "observed_at", "batch_id", *VALUE_COLUMNS]
    numbers = np.column_stack([city_ids, seconds, rows["batch_id"], rows[VALUE_COLUMNS]])
    group_ids = rows["rank"].to_numpy() * len(RESOLUTIONS) + resolution_indices
    for group_id in pd.unique(group_ids).tolist():
        rank, resolution_index = divmod(group_id, len(RESOLUTIONS))
        constants = {"resolution": RESOLUTIONS[resolution_index], "source": OBSERVATION_SOURCES[rank]}
        insert_numbers(connection, table, constants, column_names, numbers[group_ids == group_id])


def delete_rows(connection: Connection, table: Table, rows: pd.DataFrame) -> None:
    """Delete the rows of `table` that have the same primary key as a row of the keyed frame `rows`."""
    city_ids, resolution_indices, seconds = _decode_keys(rows.index.to_numpy())
    columns = {
        "city_id": city_ids,
        "resolution": pd.Categorical.from_codes(resolution_indices, RESOLUTIONS),
        "observed_at": seconds,
        "batch_id": rows["batch_id"].to_numpy(),
        "source": pd.Categorical.from_codes(rows["rank"], OBSERVATION_SOURCES),
    }
    primary_keys = pd.DataFrame({column.name: columns[column.name] for column in table.primary_key})
    delete_by_keys(connection, table, primary_keys, "observed_at")


def _read_time_range(
    connection: Connection, table: Table, city_ids: list[int], resolution: Resolution, first: int, last: int
) -> pd.DataFrame:
    """Read the rows of `city_ids` from Unix time `first` to `last` inclusive, as an unsorted keyed frame."""
    rank = _build_index_expression(table.c.source, OBSERVATION_SOURCES)
    query = select(table.c.city_id, table.c.observed_at, table.c.batch_id, rank, *table.c[POLLUTANTS]).where(
        table.c.city_id.in_(city_ids), table.c.resolution == resolution, table.c.observed_at.between(first, last)
    )
    numbers = select_numbers(connection, query)
    row_city_ids, seconds, batch_ids, ranks = numbers[:, :4].astype(np.int64).T
    keys = _encode_keys(row_city_ids, RESOLUTIONS.index(resolution), seconds)
    return _build_frame(keys, ranks, batch_ids, numbers[:, 4:])


def _build_frame(keys: NDArray, ranks: ArrayLike, batch_ids: ArrayLike, values: NDArray) -> pd.DataFrame:
    """Build a keyed frame from `values`, [row, pollutant]. `ranks` and `batch_ids` are scalars or [row]."""
    columns = {"rank": ranks, "batch_id": batch_ids} | dict(zip(VALUE_COLUMNS, values.T, strict=True))
    return pd.DataFrame(columns, pd.Index(keys, name="key"))


def _encode_keys(city_ids: NDArray | int, resolution_indices: NDArray | int, seconds: NDArray) -> NDArray:
    """Combine city ids, indices into RESOLUTIONS and Unix `seconds` into integer keys that sort in that order."""
    return ((city_ids * len(RESOLUTIONS) + resolution_indices) << TIME_BITS) + seconds + TIME_OFFSET


def _decode_keys(keys: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Split `keys` into city ids, indices into RESOLUTIONS and Unix seconds."""
    city_ids, resolution_indices = np.divmod(keys >> TIME_BITS, len(RESOLUTIONS))
    return city_ids, resolution_indices, (keys & TIME_MASK) - TIME_OFFSET


def _map_to_integers(column: pd.Series, integers_by_text: Mapping[str, int]) -> NDArray:
    """Replace each text in `column` by its integer, looking up each distinct text only once."""
    codes, texts = pd.factorize(column, use_na_sentinel=False)
    return np.array([integers_by_text[text] for text in texts])[codes]


def _index_by_name(names: Sequence[str]) -> dict[str, int]:
    """Map each of `names` to its index."""
    return {name: index for index, name in enumerate(names)}


def _build_index_expression(column: ColumnElement[str], names: Sequence[str]) -> ColumnElement[int]:
    """Build the SQL expression for the index in `names` of the text in `column`."""
    return case(_index_by_name(names), value=column)
