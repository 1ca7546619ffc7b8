"""Read the normalised fields of one source, as anomalies from that source's own rolling mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.history import History
from airq_core.history.guidance import GuidanceSource
from airq_core.models.regional.axes import DAILY_LEADS, HOURLY_LEADS, compute_finite_mean, get_hour_of_day
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_fields import FIELDS_BY_KIND, encode_fields
from airq_core.models.regional.features.series import WINDOW_DAYS

STEPS_PER_DAY: dict[Resolution, int] = {"hourly": 24, "daily": 1}
# The padded steps are the present, the resolution's steps, and one step after the last.
PADDED_LEADS: dict[Resolution, NDArray] = {
    "hourly": np.array([-1, *HOURLY_LEADS, HOURLY_LEADS[-1] + 3]),
    "daily": np.arange(-1, len(DAILY_LEADS) + 1),
}
# The leads that are read at an origin, which cover the padded steps.
READ_LEADS: dict[Resolution, NDArray] = {"hourly": np.arange(-3, HOURLY_LEADS[-1] + 4), "daily": PADDED_LEADS["daily"]}
# The lead, from a midnight, of the day's first step. An hour is stamped with its end, and a day with its start.
FIRST_LEAD_OF_DAY: dict[Resolution, int] = {"hourly": 1, "daily": 0}
# [padded step, read lead]: triangular weights over the hours around each step.
_HOURLY_POOLING = np.maximum(1 - np.abs(READ_LEADS["hourly"] - PADDED_LEADS["hourly"][:, None]) / 3, 0, dtype="f4")
CACHE_MARGIN_DAYS = 60


class DayCache:
    """Holds the float16 [place, step of day, field] values of recent dates, for callers that advance in time."""

    def __init__(self, read_days: Callable[[NDArray], NDArray]) -> None:
        """`read_days` maps [date] datetime64[D] to [date, place, step of day, field] values."""
        self._read_days = read_days
        self._days: dict[np.datetime64, NDArray] = {}

    def get_days(self, dates: NDArray) -> NDArray:
        """Return the float32 values of the ascending `dates`, and evict the dates that are much older."""
        self._days = {date: day for date, day in self._days.items() if date >= dates[0] - CACHE_MARGIN_DAYS}
        missing_dates = [date for date in dates if date not in self._days]
        if missing_dates:
            self._days.update(zip(missing_dates, self._read_days(np.array(missing_dates)).astype("f2"), strict=True))
        return np.array([self._days[date] for date in dates], np.float32)


class MemberMoments(NamedTuple):
    """The mean and the variance of an ensemble's members. The variance of a single member is zero."""

    mean: NDArray
    variance: NDArray


@dataclass(frozen=True)
class SourceSeries:
    """The `field_names` of one forecast source at `places`. An ensemble is read as the mean of its `members`."""

    members: Sequence[GuidanceSource]
    places: Sequence[str]
    field_names: Sequence[str]
    resolution: Resolution

    def read_moments(self, origins: NDArray, leads: NDArray) -> MemberMoments:
        """Return the normalised [origin, place, lead, field] values that were known at `origins`, or NaN."""
        values = [
            encode_fields(
                member.get_values(origins, self.places, leads, self.resolution),
                member.kind,
                self.field_names,
                self.resolution,
            )
            for member in self.members
        ]
        if len(values) == 1:
            return MemberMoments(values[0], np.zeros_like(values[0]))
        stacked = np.stack(values)
        mean = compute_finite_mean(stacked)
        return MemberMoments(mean, compute_finite_mean((stacked - mean) ** 2))

    def read_days(self, dates: NDArray) -> NDArray:
        """Return the [date, place, step of day, field] values of `dates`, each as known at its end."""
        step_count = STEPS_PER_DAY[self.resolution]
        leads = np.arange(-step_count, 0) + FIRST_LEAD_OF_DAY[self.resolution]
        return self.read_moments((dates + 1).astype("M8[h]"), leads).mean

    def compute_rolling_mean(self, origins: NDArray) -> NDArray:
        """Return the [origin, place, read lead or 1, field] mean of the days before `origins`, by hour of day."""
        dates, date_indices = np.unique(origins.astype("M8[D]"), return_inverse=True)
        window_dates = np.arange(dates[0] - WINDOW_DAYS, dates[-1])
        days = self._cache.get_days(window_dates)
        age_days = (dates[:, None] - window_dates).astype(int)
        means = np.empty((len(dates), *days.shape[1:]), np.float32)
        for window_days in np.unique(self.window_days):
            has_window = self.window_days == window_days
            is_in_window = (age_days > 0) & (age_days <= window_days)
            is_used = is_in_window.any(axis=0)
            means[..., has_window] = compute_window_means(days[is_used][..., has_window], is_in_window[:, is_used])
        if self.resolution == "daily":
            return means[date_indices]
        hour_indices = (get_hour_of_day(origins)[:, None] + READ_LEADS["hourly"] - 1) % 24
        return means[date_indices[:, None], :, hour_indices].swapaxes(1, 2)

    def read_anomalies(self, origins: NDArray) -> NDArray:
        """Return the [origin, place, padded step, field] values minus their rolling mean."""
        values = self.read_moments(origins, READ_LEADS[self.resolution]).mean
        return pool_to_steps(values - self.compute_rolling_mean(origins), self.resolution)

    @cached_property
    def window_days(self) -> NDArray:
        """[field]: the length of each field's rolling mean."""
        return np.array([FIELDS_BY_KIND[self.members[0].kind][name].window_days for name in self.field_names])

    @cached_property
    def _cache(self) -> DayCache:
        return DayCache(self.read_days)


@dataclass(frozen=True)
class ObservedSeries(SourceSeries):
    """One source of observed weather, as known at `end`. It reads past an origin, so only training may use it."""

    end: np.datetime64

    def read_days(self, dates: NDArray) -> NDArray:
        step_count = STEPS_PER_DAY[self.resolution]
        midnight = self.end.astype("M8[D]") + 1
        first_leads = (dates - midnight).astype(int) * step_count + FIRST_LEAD_OF_DAY[self.resolution]
        leads = (first_leads[:, None] + np.arange(step_count)).ravel()
        (values,) = self.read_moments(np.array([midnight], "M8[h]"), leads).mean
        return values.reshape(len(self.places), len(dates), step_count, -1).swapaxes(0, 1)

    def read_outcomes(self, origins: NDArray) -> NDArray:
        """Return the [origin, place, read lead, field] weather that was observed around the ascending `origins`."""
        step = np.timedelta64(24 // STEPS_PER_DAY[self.resolution], "h")
        first_midnight = origins[0].astype("M8[D]") - 1
        indices = ((origins - first_midnight) // step)[:, None] + READ_LEADS[self.resolution]
        indices -= FIRST_LEAD_OF_DAY[self.resolution]
        days = self._cache.get_days(first_midnight + np.arange(indices.max() // STEPS_PER_DAY[self.resolution] + 1))
        timeline = days.swapaxes(0, 1).reshape(len(self.places), -1, len(self.field_names))
        return timeline[:, indices].swapaxes(0, 1)


def create_weather_series(
    history: History, places: Sequence[str], field_names: Sequence[str], resolution: Resolution
) -> dict[str, SourceSeries]:
    """Return, by name, the series of every source and ensemble that has issued weather forecasts."""
    ensembles = history.guidance.group_forecast_sources("weather", CONFIG.guidance.max_member_number)
    return {name: SourceSeries(members, places, field_names, resolution) for name, members in ensembles.items()}


def create_observed_series(
    history: History, places: Sequence[str], field_names: Sequence[str], resolution: Resolution
) -> list[ObservedSeries]:
    """Return the series of every source of observed weather, in descending order of its number of days."""
    sources = sorted(history.guidance.list_observed_weather(), key=lambda source: -source.count_days(resolution))
    end = np.datetime64(history.end, "h")
    return [ObservedSeries([source], places, field_names, resolution, end) for source in sources]


def compute_window_means(values: NDArray, is_in_window: NDArray) -> NDArray:
    """Average [day, ...] `values` over each row of the [window, day] mask. Too few finite days give NaN."""
    weights = is_in_window.astype(np.float32)
    is_finite = np.isfinite(values)
    counts = np.tensordot(weights, is_finite.astype(np.float32), 1)
    sums = np.tensordot(weights, np.where(is_finite, values, 0), 1)
    return sums / np.where(counts >= CONFIG.guidance.min_window_days, counts, np.nan)


def pool_to_steps(values: NDArray, resolution: Resolution) -> NDArray:
    """Average [..., read lead, field] `values` around each padded step. Daily values are returned unchanged."""
    if resolution == "daily":
        return values
    is_finite = np.isfinite(values)
    total_weight = _HOURLY_POOLING @ is_finite.astype(np.float32)
    return _HOURLY_POOLING @ np.where(is_finite, values, 0) / np.where(total_weight > 0, total_weight, np.nan)
