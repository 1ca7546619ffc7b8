"""The parsed rows of a file, as NumPy arrays, because a national year has three million of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY
from airq_core.domain.variables import (
    EMISSION_VARIABLES,
    OBSERVED_WEATHER_SOURCE,
    POLLUTANTS,
    WEATHER_VARIABLES,
    Resolution,
)
from airq_core.tabular.headings import Column

RecordKind = Literal["observations", "weather", "emissions", "weather forecasts", "pollutant forecasts"]
VARIABLES_BY_KIND: dict[RecordKind, tuple[str, ...]] = {
    "observations": POLLUTANTS,
    "weather": WEATHER_VARIABLES,
    "emissions": EMISSION_VARIABLES,
    "weather forecasts": WEATHER_VARIABLES,
    "pollutant forecasts": POLLUTANTS,
}


class SeriesKey(NamedTuple):
    """The labels that identify one time series."""

    city: str  # empty for a station whose code is not listed
    resolution: Resolution
    source: str = ""
    station: str = ""  # empty for a value of the whole city
    is_background: bool = False  # the table marks the station as a background station


@dataclass(frozen=True)
class RowBatch:
    """Rows of one kind of record, each with a series, a time and a value for each variable."""

    kind: RecordKind
    series: Sequence[SeriesKey]
    series_ids: NDArray  # [row] index into `series`
    times: NDArray  # [row] datetime64[s], Beijing time
    values: NDArray  # [row, variable]; NaN is missing
    variables: tuple[str, ...] = POLLUTANTS  # all six pollutants, or the weather or emissions that the file has
    issued_at: NDArray | None = None  # [row] datetime64[s]; None unless the rows are forecasts
    columns: Mapping[str, Column] = field(default_factory=dict)  # the file's column of each variable; not spooled

    def __len__(self) -> int:
        return len(self.series_ids)

    def select_rows(self, selection: NDArray) -> Self:
        """Return the rows in `selection`, an array of indices or a mask [row]. An all-true mask returns `self`."""
        if selection.dtype == bool:
            return self if selection.all() else self.select_rows(np.flatnonzero(selection))
        return replace(
            self,
            series_ids=self.series_ids[selection],
            times=self.times[selection],
            values=self.values.take(selection, axis=0),
            issued_at=None if self.issued_at is None else self.issued_at[selection],
        )

    def drop_empty_rows(self) -> Self:
        """Return the rows that have at least one value."""
        return self.select_rows(~np.isnan(self.values).all(axis=1))

    def expand_series_mask(self, series_mask: Sequence[bool]) -> NDArray:
        """Convert a mask [series] to a mask [row]."""
        return np.array(series_mask, bool)[self.series_ids]

    def relabel_series(self, new_keys: Iterable[SeriesKey]) -> Self:
        """Return the rows with `new_keys` in place of `series`, one for one. Series with equal keys are merged."""
        id_by_key: dict[SeriesKey, int] = {}
        new_ids = np.array([id_by_key.setdefault(key, len(id_by_key)) for key in new_keys])
        return replace(self, series=list(id_by_key), series_ids=new_ids[self.series_ids])

    def group_by_key(self) -> tuple[NDArray, NDArray]:
        """Group the rows that share a series, an issue time and a time.

        Returns:
            The row indices in stable sorted order [row], and the offset of each group in that order [group].
        """
        # Each pair is packed into one integer. Adding half the range keeps times before 1970 non-negative.
        run_ids = self.series_ids.astype(np.int64)
        if self.issued_at is not None:
            run_ids = (run_ids << 40) | (self.issued_at.view(np.int64) + (1 << 39))
            run_ids = pd.factorize(run_ids, sort=True, size_hint=4096)[0]
        keys = (run_ids << 36) | (self.times.view(np.int64) // 60 + (1 << 35))
        order = np.argsort(keys, kind="stable")
        return order, np.flatnonzero(np.diff(keys[order], prepend=-1))

    def to_dataframe(self) -> pd.DataFrame:
        """Return the rows in their schema from `airq_core.tabular.schemas`, with categorical labels."""
        labels = {
            name: pd.Categorical([getattr(key, name) for key in self.series])[self.series_ids]
            for name in ("city", "resolution", "source")
        }
        table = pd.DataFrame(self.values, columns=self.variables, copy=False).assign(**labels)
        if self.kind == "observations":
            return table.assign(observed_at=self.times)
        if self.kind == "emissions":
            return table.assign(date=self.times)
        if self.issued_at is not None:
            return table.assign(valid_at=self.times, issued_at=self.issued_at)
        period_ends = np.where(table["resolution"] == "daily", self.times + np.timedelta64(DAY), self.times)
        return table.assign(source=OBSERVED_WEATHER_SOURCE, valid_at=self.times, issued_at=period_ends)


def find_conflicting_groups(values: NDArray, group_starts: NDArray) -> NDArray:
    """Return a mask [group] of the groups whose rows give different values for any variable.

    `values` is [row, variable] in grouped order, and `group_starts` holds the index of each group's first row.
    """
    has_spread = np.fmax.reduceat(values, group_starts) > np.fmin.reduceat(values, group_starts)
    return np.logical_or.reduce(has_spread, axis=1)
