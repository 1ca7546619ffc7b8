"""`GuidanceSource`, the interface through which readers query weather or another system's pollutant forecasts."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.daily_values import MIN_HOURS_PER_DAY, compute_daily_values
from airq_core.domain.variables import Resolution
from airq_core.history.guidance.ages import (
    AGE_FIELDS,
    AGE_SAMPLE_LEADS,
    find_latest_issue_times,
    select_covering_blocks,
    summarise_sample_ages,
)
from airq_core.history.guidance.blocks import (
    DAY_SECONDS,
    FIELDS_BY_KIND,
    HOUR_SECONDS,
    STEP_SECONDS,
    BlockSet,
    GuidanceKind,
    expand_counts,
    to_seconds,
)
from airq_core.history.guidance.resampling import compute_daily_weather
from airq_core.history.guidance.search import AsOfQuery, search_latest_values
from airq_core.tabular.schemas import to_beijing_times

Origins: TypeAlias = Sequence[datetime] | pd.DatetimeIndex | NDArray


@dataclass(frozen=True, eq=False)
class GuidanceSource:
    """One source's weather or pollutant forecasts, or all weather sources merged. `Guidance` creates these views.

    Every query takes origins, and reads only what had been issued by each of them.
    """

    kind: GuidanceKind
    names: frozenset[str]  # several only for the merged weather
    _blocks: BlockSet = field(repr=False)  # those of all sources
    _end: datetime
    _live_origin: datetime | None

    @property
    def field_axis(self) -> tuple[str, ...]:
        """The fields on the last axis of `get_values`: WEATHER_VARIABLES or POLLUTANTS."""
        return FIELDS_BY_KIND[self.kind]

    def list_fields(self, resolution: Resolution | None = None) -> list[str]:
        """Return the fields that the source has issued for any place, at `resolution` or, by default, at either."""
        layout_indices = self._blocks.headers["layout"][self._blocks.map_layouts(self._get_layout_mask(resolution))]
        issued_fields = {name for index in np.unique(layout_indices) for name in self._blocks.layouts[index].fields}
        return [name for name in self.field_axis if name in issued_fields]

    def list_places(self) -> list[str]:
        """Return the sorted places for which the source has issued anything."""
        return self._blocks.select_blocks(self._blocks.map_layouts(self._get_layout_mask())).list_place_names()

    def count_days(self, resolution: Resolution, fields: Collection[str] = ()) -> int:
        """Count the dates on which the source issued forecasts, or for which it has observed weather, at any place.

        Only issues with all of `fields` count. Hours count at either `resolution`, and days only at "daily".
        """
        is_selected = self._get_layout_mask("hourly" if resolution == "hourly" else None)
        day_sets = [
            days
            for index, days in self._days_by_layout.items()
            if is_selected[index] and set(fields) <= set(self._blocks.layouts[index].fields)
        ]
        return len(set().union(*day_sets))

    def find_places_with_forecast(self, origin: datetime) -> list[str]:
        """Return the sorted places that had, at `origin`, a forecast for some later time."""
        origin_seconds = to_seconds(origin)
        cutoff = self._get_cutoffs(origin_seconds)
        headers = self._blocks.headers
        # A rolling block extends only as far as the steps that were issued by the cutoff.
        last_known_times = headers["last_valid_at"] - np.maximum(headers["last_issued_at"] - cutoff, 0)
        is_forecast = (headers["issued_at"] <= cutoff) & (last_known_times > origin_seconds)
        is_selected = is_forecast & self._blocks.map_layouts(self._get_layout_mask())
        return self._blocks.select_blocks(is_selected).list_place_names()

    def get_values(
        self, origins: Origins, places: Sequence[str], leads: Sequence[int] | NDArray, resolution: Resolution
    ) -> NDArray:
        """Return the values that were known at each origin.

        Each value comes from the latest issue at or before the origin that gives it. Between issues of the same time,
        the later batch wins, and then the later source name. The hours between the steps of a three-hourly or
        six-hourly issue are interpolated. A daily value is aggregated from the day's hours if no daily row gives it, or
        if all those hours were issued after that row.

        Args:
            origins: The times at which forecasts are made.
            places: Place names, which may repeat.
            leads: Hours after the origin, or days after its date. They may be negative.
            resolution: The unit of `leads`, and the period of each value.

        Returns:
            float32 [origin, place, lead, `field_axis`], in the stored units, with NaN where nothing was known.
        """
        distinct_places, place_indices = np.unique(np.array(places, str), return_inverse=True)
        if len(distinct_places) < len(places):
            return self.get_values(origins, distinct_places.tolist(), leads, resolution)[:, place_indices]
        origin_seconds = to_seconds(to_beijing_times(origins))
        shape = (len(origin_seconds), len(places), len(leads), len(self.field_axis))
        if 0 in shape:
            return np.empty(shape, np.float32)

        step_seconds = STEP_SECONDS[resolution]
        valid_times = (origin_seconds[:, None] // step_seconds + np.asarray(leads)) * step_seconds
        query = AsOfQuery(places, self.field_axis, valid_times, self._get_cutoffs(origin_seconds))
        values = self._search_all_places(query, resolution)
        if resolution == "daily":
            self._fill_days_from_hours(values, query)
        return values

    def get_value_ages(self, origins: Origins, places: Sequence[str], resolution: Resolution) -> NDArray:
        """Return [origin, place]: the age in hours of what `get_values` returns for the next 72 hours, or NaN.

        A field's age is the median over those hours. The result is the median over the fields, or the age of the
        primary field (wind speed, or PM2.5) if that is greater. So a new issue of a few hours, or of one field, does
        not make the remaining values look new. A primary field that has expired has the age of its last issue.
        Where this gives no age, the result is that of `get_issue_ages`.
        """
        age_fields = AGE_FIELDS[self.kind]
        field_indices = [self.field_axis.index(name) for name in age_fields]
        sample_ages = self._sample_value_ages(origins, places, resolution)[..., field_indices]
        covering_issues = replace(self, _blocks=select_covering_blocks(self._blocks, age_fields[0]))
        ages = summarise_sample_ages(sample_ages, covering_issues.get_issue_ages(origins, places))
        return np.where(np.isnan(ages), self.get_issue_ages(origins, places), ages)

    def get_issue_ages(self, origins: Origins, places: Sequence[str]) -> NDArray:
        """Return [origin, place]: the hours since the latest forecast was issued, or NaN. Observations do not count."""
        origin_seconds = to_seconds(to_beijing_times(origins))
        cutoffs = self._get_cutoffs(origin_seconds)
        issue_times = find_latest_issue_times(self._blocks, self._get_layout_mask(), cutoffs, places)
        return np.maximum((origin_seconds[:, None] - issue_times) / HOUR_SECONDS, 0).astype(np.float32)

    @cached_property
    def _days_by_layout(self) -> dict[int, list[int]]:
        """By layout index, the dates that `count_days` counts, in days since 1970."""
        blocks = self._blocks.select_blocks(self._blocks.map_layouts(self._get_layout_mask()))
        headers = blocks.headers
        # A rolling block extends only as far as the steps that were issued by `_end`.
        excess = np.maximum(headers["last_issued_at"] - to_seconds(self._end), 0)
        first_times = np.where(blocks.is_forecast, headers["issued_at"], headers["first_valid_at"])
        last_times = np.where(blocks.is_forecast, headers["last_issued_at"], headers["last_valid_at"]) - excess
        block_indices, offsets = expand_counts(last_times // DAY_SECONDS - first_times // DAY_SECONDS + 1)
        days = first_times[block_indices] // DAY_SECONDS + offsets
        layouts = headers["layout"][block_indices]
        return {index: pd.unique(days[layouts == index]).tolist() for index in pd.unique(layouts).tolist()}

    def _get_layout_mask(self, resolution: Resolution | None = None) -> NDArray:
        """Return [layout]: whether a layout belongs to this source, and has `resolution` if one is given."""
        is_selected = [
            layout.kind == self.kind and layout.source in self.names and resolution in (None, layout.resolution)
            for layout in self._blocks.layouts
        ]
        return np.array(is_selected, bool)

    def _get_cutoffs(self, origin_seconds: NDArray) -> NDArray:
        """Return [origin]: the latest issue time that each origin may read, in seconds.

        That is the earlier of the origin and `_end`, except that an origin from `_live_origin` on reads up to `_end`.
        """
        end_seconds = to_seconds(self._end)
        cutoffs = np.minimum(origin_seconds, end_seconds)
        if self._live_origin is None:
            return cutoffs
        return np.where(origin_seconds >= to_seconds(self._live_origin), end_seconds, cutoffs)

    def _fill_days_from_hours(self, values: NDArray, daily_query: AsOfQuery) -> None:
        """Replace the missing and superseded `values` [origin, place, day, field] with aggregates of their hours."""
        aggregate_hours = compute_daily_weather if self.kind == "weather" else compute_daily_values
        is_superseded = self._find_superseded_days(daily_query, values)
        for indices, hours in self._search_hours_of_days(daily_query):
            aggregates = aggregate_hours(hours)
            is_replaced = np.isnan(values[:, indices]) | (is_superseded[:, indices] & ~np.isnan(aggregates))
            values[:, indices] = np.where(is_replaced, aggregates, values[:, indices])

    def _search_hours_of_days(self, daily_query: AsOfQuery) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield indices into `daily_query.places`, and hours 1 to 24 of its days as [origin, place, day, 24, field]."""
        origin_count, day_count = daily_query.valid_times.shape
        hour_times = daily_query.valid_times[..., None] + np.arange(1, 25) * HOUR_SECONDS
        hourly_query = replace(daily_query, valid_times=hour_times.reshape(origin_count, -1))
        for indices, hours in search_latest_values(self._blocks, self._get_layout_mask("hourly"), hourly_query):
            yield indices, hours.reshape(origin_count, len(indices), day_count, 24, -1)

    def _find_superseded_days(self, daily_query: AsOfQuery, daily_values: NDArray) -> NDArray:
        """Return [origin, place, day, field]: whether a day has MIN_HOURS_PER_DAY hours, all newer than its daily row.

        `daily_values` has the same shape, and is NaN where no daily row gives a value.
        """
        is_superseded = np.zeros(daily_values.shape, bool)
        if not (self._get_layout_mask("hourly").any() and self._get_layout_mask("daily").any()):
            return is_superseded

        place_indices = np.flatnonzero(~np.isnan(daily_values).all(axis=(0, 2, 3)))
        places = [daily_query.places[index] for index in place_indices.tolist()]
        query = replace(daily_query, places=places, issue_epoch=daily_query.cutoffs.min())
        # [origin, place, day, field]: the issue time of each day's oldest hour, in hours since the epoch.
        oldest_issue_hours = np.full(is_superseded[:, place_indices].shape, np.nan, np.float32)
        for indices, issue_hours in self._search_hours_of_days(query):
            if "temperature_max" in self.field_axis:  # it is aggregated from the hourly temperature
                temperature_issue_hours = issue_hours[..., self.field_axis.index("temperature")]
                issue_hours[..., self.field_axis.index("temperature_max")] = temperature_issue_hours
            is_complete = np.isfinite(issue_hours).sum(axis=3) >= MIN_HOURS_PER_DAY
            oldest_issue_hours[:, indices] = np.where(is_complete, np.fmin.reduce(issue_hours, axis=3), np.nan)
        for indices, issue_hours in search_latest_values(self._blocks, self._get_layout_mask("daily"), query):
            is_superseded[:, place_indices[indices]] = oldest_issue_hours[:, indices] > issue_hours
        return is_superseded

    def _sample_value_ages(self, origins: Origins, places: Sequence[str], resolution: Resolution) -> NDArray:
        """Return [origin, place, AGE_SAMPLE_LEADS, field]: the hours since each value in use was issued, or NaN."""
        origin_seconds = to_seconds(to_beijing_times(origins))
        distinct_places, place_indices = np.unique(np.array(places, str), return_inverse=True)
        shape = (len(origin_seconds), len(places), len(AGE_SAMPLE_LEADS), len(self.field_axis))
        if 0 in shape:
            return np.empty(shape, np.float32)

        hour_times = (origin_seconds[:, None] // HOUR_SECONDS + AGE_SAMPLE_LEADS) * HOUR_SECONDS
        cutoffs = self._get_cutoffs(origin_seconds)
        epoch = origin_seconds.min()
        query = AsOfQuery(distinct_places.tolist(), self.field_axis, hour_times, cutoffs, issue_epoch=epoch)
        issue_hours = self._search_all_places(query, "hourly")
        if resolution == "daily":
            daily_issue_hours = self._sample_daily_issue_hours(query)
            issue_hours = np.where(np.isnan(daily_issue_hours), issue_hours, daily_issue_hours)
        origin_hours = ((origin_seconds - epoch) / HOUR_SECONDS).astype(np.float32)[:, None, None, None]
        return np.maximum(origin_hours - issue_hours, 0)[:, place_indices]

    def _sample_daily_issue_hours(self, hourly_query: AsOfQuery) -> NDArray:
        """Return [origin, place, time, field]: when each hour's daily row was issued, or NaN if none is in use.

        The unit is hours since `hourly_query.issue_epoch`. Each origin's valid times must be ascending.
        """
        sample_days = (hourly_query.valid_times - HOUR_SECONDS) // DAY_SECONDS
        day_indices = sample_days - sample_days[:, :1]
        day_times = (sample_days[:, :1] + np.arange(day_indices.max() + 1)) * DAY_SECONDS
        query = replace(hourly_query, valid_times=day_times)
        issue_hours = self._search_all_places(query, "daily")
        issue_hours[self._find_superseded_days(query, issue_hours)] = np.nan
        return np.take_along_axis(issue_hours, day_indices[:, None, :, None], axis=2)

    def _search_all_places(self, query: AsOfQuery, resolution: Resolution) -> NDArray:
        """Return float32 [origin, place, time, field]: the answer to `query` from the rows of `resolution`, or NaN."""
        origin_count, time_count = query.valid_times.shape
        values = np.full((origin_count, len(query.places), time_count, len(query.fields)), np.nan, np.float32)
        for indices, batch_values in search_latest_values(self._blocks, self._get_layout_mask(resolution), query):
            values[:, indices] = batch_values
        return values
