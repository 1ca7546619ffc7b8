"""Store weather and emissions as plain rows. A changed row is added beside the old one, and the newest value wins."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, select

from airq_core.clock import to_unix
from airq_core.domain.variables import BASIC_WEATHER_VARIABLES
from airq_core.store.bulk import from_unix_seconds, insert_frame, select_frame, to_unix_seconds
from airq_core.store.cities import load_city_ids, register_cities
from airq_core.store.observations import SaveCounts
from airq_core.store.schema.observations import emissions, weather
from airq_core.tabular.schemas import EMISSION_COLUMNS, TIME_DTYPE, conform_to_schema


@dataclass(frozen=True)
class CovariateStore:
    """The mapping between one database table of covariates and its DataFrames."""

    table: Table
    columns: dict[str, str]  # the DataFrame's dtypes by column name; the columns that are not floats form the key
    time_column: str  # the time that a row describes

    @property
    def value_columns(self) -> list[str]:
        """The names of the float columns, which are those outside the key."""
        return [name for name, dtype in self.columns.items() if dtype == "float64"]

    @property
    def _key_columns(self) -> list[str]:
        return [name for name in self.columns if name not in self.value_columns]

    @property
    def _datetime_columns(self) -> list[str]:
        return [name for name, dtype in self.columns.items() if dtype == TIME_DTYPE]

    def load_rows(
        self, connection: Connection, cities: Sequence[str], first: datetime, last: datetime | None = None
    ) -> pd.DataFrame:
        """Load one row for each key of `cities` from `first` to `last` inclusive, with each column's newest value."""
        city_ids = load_city_ids(connection)
        selected_ids = [city_ids[city] for city in cities if city in city_ids]
        time_column = self.table.c[self.time_column]
        query = select(self.table).where(self.table.c.city_id.in_(selected_ids), time_column >= to_unix(first))
        if last is not None:
            query = query.where(time_column <= to_unix(last))
        rows = select_frame(connection, query)
        rows["city"] = rows["city_id"].map({city_id: city for city, city_id in city_ids.items()})
        rows = rows.sort_values("batch_id").groupby(self._key_columns, as_index=False).last()
        times = {name: from_unix_seconds(rows[name]) for name in self._datetime_columns}
        return conform_to_schema(rows.assign(**times), self.columns)

    def save_rows(
        self, connection: Connection, table: pd.DataFrame, batch_id: int, *, keep_repeats: bool = False
    ) -> SaveCounts:
        """Insert the rows of `table` that differ from the stored ones, and count them. Keys must be unique in a batch.

        With `keep_repeats`, unchanged rows are inserted too, so that they survive the undoing of an earlier import.
        Rows without any value are ignored, and new cities are registered.
        """
        table = conform_to_schema(table, self.columns).dropna(subset=self.value_columns, how="all")
        if table.empty:
            return SaveCounts()
        cities = list(table["city"].unique())
        register_cities(connection, cities)
        times = table[self.time_column]
        stored_rows = self.load_rows(connection, cities, times.min(), times.max())
        stored_values = table[self._key_columns].merge(stored_rows, how="left")[self.value_columns].to_numpy()
        is_different, counts = compare_with_stored(table[self.value_columns].to_numpy(), stored_values)
        self.insert_rows(connection, table if keep_repeats else table[is_different], batch_id)
        return counts

    def insert_rows(self, connection: Connection, rows: pd.DataFrame, batch_id: int) -> None:
        """Insert `rows` into batch `batch_id` without comparing them. Their cities must be registered."""
        unix_times = {name: to_unix_seconds(rows[name]) for name in self._datetime_columns}
        rows = rows.assign(city_id=rows["city"].map(load_city_ids(connection)), batch_id=batch_id, **unix_times)
        insert_frame(connection, self.table, rows.drop(columns="city"))


def compare_with_stored(incoming: NDArray, stored: NDArray) -> tuple[NDArray, SaveCounts]:
    """Compare `incoming` with `stored` values, both [row, column] with NaN for missing.

    Returns:
        The mask of the rows that add or change a value, and the counts of new, changed and unchanged rows.
    """
    is_different = (~np.isnan(incoming) & (incoming != stored)).any(axis=1)
    is_new = np.isnan(stored).all(axis=1)
    repeat_count = int((~is_different).sum())
    changed_count = int((is_different & ~is_new).sum())
    counts = SaveCounts(new=int(is_new.sum()), changed=changed_count, unchanged=repeat_count, repeated=repeat_count)
    return is_different, counts


_WEATHER_KEY_DTYPES = {"city": "str", "resolution": "str", "valid_at": TIME_DTYPE, "issued_at": TIME_DTYPE}
_WEATHER_DTYPES = _WEATHER_KEY_DTYPES | dict.fromkeys(BASIC_WEATHER_VARIABLES, "float64")
PLAIN_WEATHER_STORE = CovariateStore(weather, _WEATHER_DTYPES, "valid_at")
EMISSIONS_STORE = CovariateStore(emissions, EMISSION_COLUMNS, "date")
