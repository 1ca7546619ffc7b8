"""`Forecast`: a model's forecasts for many origins and cities, as arrays and as the table that users get."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import LEADS, POLLUTANTS, THRESHOLDS, VARIABLES, WARNING_COLOURS, Resolution

AQI_INDEX = VARIABLES.index("aqi")
MEDIAN = 0.5
QUANTILES = (0.1, MEDIAN, 0.9)
EXCEEDANCE_COLUMNS = tuple(f"p_over_{threshold}" for threshold in THRESHOLDS)
ALERT_COLUMNS = tuple(f"alert_{threshold}" for threshold in THRESHOLDS)
COLOUR_COLUMNS = tuple(f"p_{colour}" for colour in WARNING_COLOURS)
DUST_COLUMNS = ("p_dust", "alert_dust")
PRIMARY_COLUMNS = tuple(f"primary_{pollutant}" for pollutant in POLLUTANTS)

# [variable]: the reciprocal of the precision to which each variable is stored.
ROUNDING_SCALES = np.array([{"co": 100, "aqi": 1}.get(variable, 10) for variable in VARIABLES])


def compute_valid_times(origins: pd.DatetimeIndex, resolution: Resolution, leads: Sequence[int]) -> NDArray:
    """Return the hour timestamp or the date that each lead refers to, as [origin, lead] `datetime64[s]`."""
    unit = "h" if resolution == "hourly" else "D"
    truncated_origins = origins.to_numpy().astype(f"datetime64[{unit}]")
    return (truncated_origins[:, None] + np.array(leads)).astype("M8[s]")


def parse_quantile_levels(columns: Iterable[str]) -> list[float]:
    """Return the sorted union of `QUANTILES` and the levels in column names, such as 0.25 for `pm25_q25`."""
    levels = {float(name.partition("_q")[2]) / 100 for name in columns if "_q" in name}
    return sorted({*QUANTILES, *levels})


def _format_quantile_name(level: float) -> str:
    """Return the column name of a quantile `level`, such as "q10" for 0.1."""
    return f"q{100 * level:g}"


@dataclass(frozen=True)
class Forecast:
    """Arrays of [origin, city, lead, ...], with the leads and quantile levels that they hold. NaN means no forecast.

    >>> forecast = Forecast.create_empty("daily", [datetime(2024, 1, 1)], ["北京"], range(2))
    >>> forecast.value[..., AQI_INDEX] = [80, 120]
    >>> forecast.variables, forecast.reindex_leads(range(1, 3)).get_columns()["aqi"].ravel().tolist()
    (('aqi',), [120.0, nan])
    """

    resolution: Resolution
    origins: pd.DatetimeIndex
    cities: tuple[str, ...]
    leads: range
    quantiles: Mapping[float, NDArray]  # by level: [..., variable], in the order of VARIABLES
    exceedance: NDArray  # [..., threshold]: the probability that the daily AQI exceeds each of THRESHOLDS
    alerts: NDArray  # [..., threshold]: 1 where the default rule fires, else 0; daily only
    primary: NDArray  # [..., pollutant]: True for the likely primary pollutant
    colours: NDArray  # [..., colour]: the probability that the day is in an episode of at least each colour
    # [origin, city, lead]: the probability that dust has arrived by that hour, or that the day has an hour of dust
    dust: NDArray
    dust_alerts: NDArray  # [origin, city, lead]: 1 where the default dust rule fires, else 0

    @classmethod
    def create_empty(
        cls,
        resolution: Resolution,
        origins: Sequence[datetime] | pd.DatetimeIndex,
        cities: Sequence[str],
        leads: range | None = None,
        quantiles: Iterable[float] = QUANTILES,
    ) -> Self:
        """Create a forecast whose values are all missing, for a model to fill in.

        `origins` are naive Beijing times. `leads` defaults to the published leads of `resolution`.
        """
        leads = leads or LEADS[resolution]
        shape = (len(origins), len(cities), len(leads))
        return cls(
            resolution=resolution,
            origins=pd.DatetimeIndex(origins).as_unit("s"),
            cities=tuple(cities),
            leads=leads,
            quantiles={level: np.full((*shape, len(VARIABLES)), np.nan) for level in quantiles},
            exceedance=np.full((*shape, len(THRESHOLDS)), np.nan),
            alerts=np.full((*shape, len(THRESHOLDS)), np.nan),
            primary=np.zeros((*shape, len(POLLUTANTS)), bool),
            colours=np.full((*shape, len(WARNING_COLOURS)), np.nan),
            dust=np.full(shape, np.nan),
            dust_alerts=np.full(shape, np.nan),
        )

    @property
    def value(self) -> NDArray:
        """The median, as [origin, city, lead, variable]."""
        return self.quantiles[MEDIAN]

    @property
    def q10(self) -> NDArray:
        """The 10% quantile, as [origin, city, lead, variable]."""
        return self.quantiles[0.1]

    @property
    def q90(self) -> NDArray:
        """The 90% quantile, as [origin, city, lead, variable]."""
        return self.quantiles[0.9]

    @property
    def variables(self) -> tuple[str, ...]:
        """The variables that have at least one value."""
        has_values = np.isfinite(self.value).any(axis=(0, 1, 2))
        return tuple(variable for variable, has_value in zip(VARIABLES, has_values, strict=True) if has_value)

    @cached_property
    def valid_at(self) -> NDArray:
        """The hour timestamp or the date that each lead refers to, as [origin, lead]."""
        return compute_valid_times(self.origins, self.resolution, self.leads)

    def get_columns(self) -> dict[str, NDArray]:
        """Return every array as writable [origin, city, lead] views, under names such as `pm25` and `pm25_q10`."""
        blocks: list[tuple[Sequence[str], NDArray]] = []
        for level, values in self.quantiles.items():
            suffix = "" if level == MEDIAN else f"_{_format_quantile_name(level)}"
            blocks.append(([variable + suffix for variable in VARIABLES], values))
        blocks += [
            (EXCEEDANCE_COLUMNS, self.exceedance),
            (ALERT_COLUMNS, self.alerts),
            (PRIMARY_COLUMNS, self.primary),
            (COLOUR_COLUMNS, self.colours),
        ]
        columns = {name: block[..., index] for names, block in blocks for index, name in enumerate(names)}
        return columns | dict(zip(DUST_COLUMNS, (self.dust, self.dust_alerts), strict=True))

    def fill_from_columns(
        self, columns: Mapping[str, NDArray], leads: range, target_index: tuple = (slice(None), slice(None))
    ) -> Self:
        """Copy in the columns and leads that this forecast shares with `columns`, and return this forecast.

        Args:
            columns: Arrays of [..., lead], under the names of `get_columns`.
            leads: The leads of the last axis of `columns`.
            target_index: The (origin, city) index to write to. By default, all origins and cities.
        """
        shared_leads = range(max(leads.start, self.leads.start), min(leads.stop, self.leads.stop))
        if not shared_leads:
            return self
        source_leads = slice(shared_leads.start - leads.start, shared_leads.stop - leads.start)
        target_leads = slice(shared_leads.start - self.leads.start, shared_leads.stop - self.leads.start)
        for name, column in self.get_columns().items():
            if name in columns:
                column[*target_index, target_leads] = columns[name][..., source_leads]
        return self

    def select_single(self, origin_index: int, city_index: int) -> Self:
        """Return a view of one origin and one city. Both axes remain, with length 1."""
        origin_slice = slice(origin_index, origin_index + 1)
        city_slice = slice(city_index, city_index + 1)
        return type(self)(
            resolution=self.resolution,
            origins=self.origins[origin_slice],
            cities=self.cities[city_slice],
            leads=self.leads,
            quantiles={level: values[origin_slice, city_slice] for level, values in self.quantiles.items()},
            exceedance=self.exceedance[origin_slice, city_slice],
            alerts=self.alerts[origin_slice, city_slice],
            primary=self.primary[origin_slice, city_slice],
            colours=self.colours[origin_slice, city_slice],
            dust=self.dust[origin_slice, city_slice],
            dust_alerts=self.dust_alerts[origin_slice, city_slice],
        )

    def reindex_leads(self, leads: range) -> Self:
        """Return a copy truncated or padded with missing values to `leads`, or this forecast if they are its leads."""
        if leads == self.leads:
            return self
        reindexed = self.create_empty(self.resolution, self.origins, self.cities, leads, self.quantiles)
        return reindexed.fill_from_columns(self.get_columns(), self.leads)

    def round_values(self) -> Self:
        """Return a forecast rounded as it is stored: AQI to 1, CO and exceedance to 0.01, other pollutants to 0.1."""
        quantiles = {
            level: np.rint(values * ROUNDING_SCALES) / ROUNDING_SCALES for level, values in self.quantiles.items()
        }
        return replace(self, quantiles=quantiles, exceedance=self.exceedance.round(2))

    def to_table(self, model: str) -> pd.DataFrame:
        """Return a long table with one row for each origin, city, lead and variable that has a value.

        `model` fills the column of that name. A daily table also has the columns of `_build_daily_columns`. A
        forecast with dust probabilities also has `DUST_COLUMNS`, which only PM10 rows fill.
        """
        has_value = np.isfinite(self.value)
        row_counts = has_value.sum(axis=-1).ravel()
        origin_index, city_index, lead_index = (
            axis.ravel().repeat(row_counts) for axis in np.indices(has_value.shape[:-1])
        )
        variable_index = np.broadcast_to(np.arange(len(VARIABLES), dtype=np.int8), has_value.shape)[has_value]
        columns = {
            "city": pd.Categorical.from_codes(city_index, self.cities),
            "model": pd.Categorical.from_codes(np.zeros_like(city_index), [model]),
            "resolution": pd.Categorical.from_codes(np.zeros_like(city_index), [self.resolution]),
            "origin": self.origins[origin_index],
            "valid_at": self.valid_at.take(origin_index * len(self.leads) + lead_index),
            "lead": lead_index + self.leads.start,
            "variable": pd.Categorical.from_codes(variable_index, VARIABLES),
            "value": self.value[has_value],
        }
        for level, values in self.quantiles.items():
            if level != MEDIAN:
                columns[_format_quantile_name(level)] = values[has_value]
        row_index = (origin_index, city_index, lead_index)
        if self.resolution == "daily":
            columns |= self._build_daily_columns(row_index, variable_index == AQI_INDEX)
        if np.isfinite(self.dust).any():
            is_pm10_row = variable_index == VARIABLES.index("pm10")
            for name, values in zip(DUST_COLUMNS, (self.dust, self.dust_alerts), strict=True):
                columns[name] = np.where(is_pm10_row, values[row_index], np.nan)
        return pd.DataFrame(columns, copy=False)

    def _build_daily_columns(self, row_index: tuple[NDArray, ...], is_aqi_row: NDArray) -> dict[str, NDArray]:
        """Return the [row] columns of exceedance, alerts, colours and primary pollutant, which only AQI rows fill.

        `row_index` holds each row's origin, city and lead index. Where the model set no alert flag, the flag says
        whether the median exceeds the threshold.
        """
        alerts = np.where(np.isnan(self.alerts), self.value[..., [AQI_INDEX]] > THRESHOLDS, self.alerts)
        values = np.hstack([self.exceedance[row_index], alerts[row_index], self.colours[row_index]])
        values = np.where(is_aqi_row[:, None], values, np.nan)
        columns = dict(zip(EXCEEDANCE_COLUMNS + ALERT_COLUMNS + COLOUR_COLUMNS, values.T, strict=True))
        columns["primary"] = format_pollutant_names(self.primary[row_index] & is_aqi_row[:, None])
        return columns
