"""`Panel`: observed concentrations of several cities at regular times."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.daily_values import compute_daily_values
from airq_core.aqi.index import append_aqi, get_edition_for_timestamp
from airq_core.aqi.monitoring import IS_OPTIONAL, MonitoringGaps
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS, VARIABLES, Resolution
from airq_core.errors import UsageError

TIME_STEPS = {"hourly": HOUR, "daily": DAY}
# Hours are aggregated this many days at a time, so that years of them are never copied at once.
AGGREGATION_BATCH_DAYS = 32


@dataclass(frozen=True)
class Panel:
    """Concentrations as [time, city, pollutant] at regular times from `start`, with NaN for missing.

    CO is in mg/m³, and the other pollutants are in µg/m³.
    """

    resolution: Resolution
    start: datetime
    cities: tuple[str, ...]
    values: NDArray
    monitoring: Mapping[str, MonitoringGaps] = field(default_factory=dict)  # by city

    @property
    def times(self) -> pd.DatetimeIndex:
        return pd.date_range(self.start, periods=len(self.values), freq=TIME_STEPS[self.resolution], unit="s")

    @cached_property
    def city_indices(self) -> dict[str, int]:
        """Each city's index on axis 1 of `values`."""
        return {city: index for index, city in enumerate(self.cities)}

    def get_row_index(self, time: datetime) -> int:
        """Return the row of `values` that contains `time`. It is out of range for a time outside the panel."""
        return (time - self.start) // TIME_STEPS[self.resolution]

    def until(self, last: datetime) -> Self:
        """Return the panel without the rows after `last`. The values are shared, not copied."""
        return replace(self, values=self.values[: self._count_rows_through(last)])

    def get_window(self, last: datetime, length: int, cities: Sequence[str] | None = None) -> NDArray:
        """Return a copy of the `length` steps that end at `last`, as [time, city, pollutant].

        `cities` defaults to all. Times and cities that the panel lacks are NaN.
        """
        cities = self.cities if cities is None else cities
        window = np.full((length, len(cities), len(POLLUTANTS)), np.nan)
        window_stop = self.get_row_index(last) + 1
        window_start = window_stop - length
        copy_start = max(window_start, 0)
        copy_stop = min(window_stop, len(self.values))
        if copy_start < copy_stop:
            city_indices = np.array([self.city_indices.get(city, -1) for city in cities], int)
            selector = slice(None) if cities is self.cities else city_indices  # a slice is several times as fast
            window[copy_start - window_start : copy_stop - window_start] = self.values[copy_start:copy_stop, selector]
            window[:, city_indices < 0] = np.nan
        return window

    def get_marked_window(self, last: datetime, length: int, cities: Sequence[str] | None = None) -> NDArray:
        """Return `get_window` with NOT_MONITORED instead of NaN for unmonitored SO2 and CO, for computing an AQI."""
        cities = self.cities if cities is None else cities
        window = self.get_window(last, length, cities)
        times = self.get_window_times(last, length)
        lacks_optional_value = np.isnan(window[..., IS_OPTIONAL]).any(axis=(0, 2))
        for index in np.flatnonzero(lacks_optional_value).tolist():
            if monitoring := self.monitoring.get(cities[index]):
                window[:, index] = monitoring.mark_unmonitored(times, window[:, index], self.resolution)
        return window

    def get_window_times(self, last: datetime, length: int) -> NDArray:
        """Return the datetime64 times of the `length` steps that end at `last`."""
        return np.datetime64(last, "s") + np.arange(1 - length, 1) * np.timedelta64(TIME_STEPS[self.resolution])

    def find_latest_times(self, city: str, last: datetime) -> dict[str, datetime]:
        """Return, by pollutant, the time of the latest value of `city` at or before `last`, if it has one."""
        if city not in self.city_indices:
            return {}
        has_value = np.isfinite(self.values[: self._count_rows_through(last), self.city_indices[city]])
        latest_times = {}
        for pollutant, mask in zip(POLLUTANTS, has_value.T, strict=True):
            rows = np.flatnonzero(mask)
            if len(rows):
                latest_times[pollutant] = self.start + int(rows[-1]) * TIME_STEPS[self.resolution]
        return latest_times

    def table(self, city: str) -> pd.DataFrame:
        """Return the concentrations of `city` indexed by time, with the AQI of the edition in force at each time.

        Raises:
            UsageError: If the panel lacks `city`, which may be given by any of its names.
        """
        name = city
        if name not in self.city_indices:
            name = Gazetteer(stored=map(infer_place, self.cities)).find_place(str(city)).name
        if name not in self.city_indices:
            raise UsageError(f"The history holds no observations of {name}.")
        times = self.times
        last = self.start + (len(times) - 1) * TIME_STEPS[self.resolution]
        values = self.get_marked_window(last, len(times), [name])[:, 0]
        editions = get_edition_for_timestamp(times, self.resolution)
        return pd.DataFrame(append_aqi(values, self.resolution, editions), times, VARIABLES)

    def _count_rows_through(self, last: datetime) -> int:
        """Return the number of time steps from `start` through `last`. It may exceed the length of `values`."""
        return max(self.get_row_index(last) + 1, 0)


def aggregate_hourly_panel(hours: Panel) -> Panel:
    """Apply `compute_daily_values` to every day that ends within the hourly panel `hours`, giving a daily panel."""
    first_day = floor_day(hours.start - HOUR)
    last_hour = hours.start + (len(hours.values) - 1) * HOUR
    day_count = (last_hour - first_day) // DAY if len(hours.values) else 0
    values = np.empty((day_count, len(hours.cities), len(POLLUTANTS)))
    for start in range(0, day_count, AGGREGATION_BATCH_DAYS):
        stop = min(start + AGGREGATION_BATCH_DAYS, day_count)
        window = hours.get_window(first_day + stop * DAY, (stop - start) * 24)
        hours_by_day = window.reshape(stop - start, 24, *window.shape[1:]).swapaxes(1, 2)
        values[start:stop] = compute_daily_values(hours_by_day)
    return Panel("daily", first_day, hours.cities, values)
