"""Observations as masked log series, and their summaries over the spans of time before an origin."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.clock import DAY
from airq_core.history import History
from airq_core.models.regional.axes import to_logs
from airq_core.models.regional.config import CONFIG
from airq_core.numerics.gaps import fill_forward

WINDOW_DAYS = CONFIG.observed.window_days
WINDOW_HOURS = 24 * WINDOW_DAYS
SPAN_EDGES = np.array(CONFIG.observed.span_edges)
LOOKBACK_HOURS = int(SPAN_EDGES[-1])
LOOKBACK_DAYS = LOOKBACK_HOURS // 24


@dataclass(frozen=True)
class MaskedSeries:
    """Logs with a mask in place of NaN, so that sums over time are matrix products."""

    logs: NDArray  # [time, place, pollutant]; 0 where missing
    mask: NDArray  # [time, place, pollutant]; 1.0 where observed and 0.0 where missing

    @classmethod
    def from_logs(cls, logs: NDArray) -> Self:
        """Build a series from [time, place, pollutant] `logs` that are NaN where missing."""
        is_missing = np.isnan(logs)
        return cls(np.where(is_missing, 0, logs), (~is_missing).astype(np.float32))

    def __getitem__(self, times: slice) -> Self:
        return type(self)(self.logs[times], self.mask[times])

    def hide_values(self, is_hidden: NDArray) -> Self:
        """Return a copy in which the values that are set in the [time, place] mask `is_hidden` are missing."""
        logs = self.logs.copy()
        mask = self.mask.copy()
        logs[is_hidden] = 0
        mask[is_hidden] = 0
        return type(self)(logs, mask)

    def compute_mean(self, default: NDArray) -> NDArray:
        """Return the [place, pollutant] mean over time, or `default` where nothing was observed."""
        count = self.mask.sum(axis=0)
        return np.where(count > 0, self.logs.sum(axis=0) / np.maximum(count, 1), default)


@dataclass(frozen=True)
class ObservationWindow:
    """The observations of a range of origin dates, and of the `WINDOW_DAYS` before the first of them."""

    hourly: MaskedSeries  # from 01:00 of the first day to 24:00 of the last origin date
    hourly_changes: MaskedSeries  # each hour's difference from the previous hour
    daily: MaskedSeries  # up to the day before the last origin date

    @classmethod
    def from_history(cls, history: History, first_date: datetime, last_date: datetime, *, reads_hours: bool) -> Self:
        """Read the window for origins from `first_date` to `last_date`. Without `reads_hours`, hours are missing."""
        day_count = WINDOW_DAYS + (last_date - first_date).days
        hourly_panel = history.hourly if reads_hours else history.hourly.until(history.hourly.start - DAY)
        hourly_logs = to_logs(hourly_panel.get_window(last_date + DAY, 24 * (day_count + 1) + 1))
        hourly_changes = MaskedSeries.from_logs(np.diff(hourly_logs, axis=0))
        daily = MaskedSeries.from_logs(to_logs(history.daily.get_window(last_date - DAY, day_count)))
        return cls(MaskedSeries.from_logs(hourly_logs[1:]), hourly_changes, daily)

    def select_date(self, day_offset: int) -> Self:
        """Return a view of the window of the one origin date that is `day_offset` days after the first."""
        hours = slice(24 * day_offset, 24 * day_offset + WINDOW_HOURS + 24)
        days = slice(day_offset, day_offset + WINDOW_DAYS)
        return type(self)(self.hourly[hours], self.hourly_changes[hours], self.daily[days])


@dataclass(frozen=True)
class SpanSummary:
    """A series' anomalies before each origin, averaged over the spans between `SPAN_EDGES`, newest first."""

    anomalies: NDArray  # [origin, place, span, pollutant]; a span without data repeats an older one
    age_hours: NDArray  # [origin, place, pollutant]: the age of the newest span with data
    mean_absolute_anomaly: NDArray  # [origin, place, pollutant]

    @classmethod
    def from_series(cls, series: MaskedSeries, mean_cycle: NDArray, span_weights: NDArray) -> Self:
        """Summarise the anomalies of `series`.

        Args:
            series: The observations, whose length is a multiple of that of `mean_cycle`.
            mean_cycle: [time, place, pollutant] mean logs over one cycle, which are subtracted from each cycle.
            span_weights: [origin, span, time] weight of each time in each span.
        """
        anomalies = (series.logs.reshape(-1, *mean_cycle.shape) - mean_cycle).reshape(series.mask.shape)
        anomalies *= series.mask
        sums = np.tensordot(span_weights, anomalies, 1).swapaxes(0, 1)  # [span, origin, place, pollutant]
        counts = np.tensordot(span_weights, series.mask, 1).swapaxes(0, 1)
        means = sums / np.where(counts > 0, counts, np.nan)
        filled_means = np.nan_to_num(fill_forward(means[::-1])[::-1])
        age_hours = np.where(counts > 0, SPAN_EDGES[:-1, None, None, None], LOOKBACK_HOURS).min(axis=0)
        absolute_sums = np.tensordot(span_weights.sum(axis=1), np.abs(anomalies, out=anomalies), 1)
        return cls(np.moveaxis(filled_means, 0, 2), age_hours, absolute_sums / (counts.sum(axis=0) + 1))


def assign_to_spans(age_hours: NDArray) -> NDArray:
    """Return [..., span, time] weights that are 1 where the [..., time] `age_hours` lies in the span, else 0."""
    ages = age_hours[..., None, :]
    return ((SPAN_EDGES[:-1, None] <= ages) & (SPAN_EDGES[1:, None] > ages)).astype(np.float32)


def compute_span_mean_weights(min_age_hours: int, max_age_hours: int) -> NDArray:
    """Return the [span] weights that give the mean from `min_age_hours` to `max_age_hours` before the origin."""
    is_inside = (SPAN_EDGES[:-1] >= min_age_hours) & (SPAN_EDGES[1:] <= max_age_hours)
    span_hours = np.diff(SPAN_EDGES) * is_inside
    return (span_hours / span_hours.sum()).astype(np.float32)


def compute_diurnal_anomaly(hourly_changes: MaskedSeries) -> NDArray:
    """Return the zero-mean [hour, place, pollutant] diurnal cycle from 01:00 to 24:00, over `WINDOW_DAYS`.

    It is the cumulative sum of each hour's mean change. Plain means by hour of day would jump at every missing hour and
    at the window's ends, and the networks would read those jumps as trends.
    """
    shape = (WINDOW_DAYS, 24, *hourly_changes.logs.shape[1:])
    sums = hourly_changes.logs.reshape(shape).sum(axis=0)
    counts = hourly_changes.mask.reshape(shape).sum(axis=0)
    mean_change = sums / (counts + 1)
    cycle = np.cumsum(mean_change - mean_change.mean(axis=0), axis=0)
    return cycle - cycle.mean(axis=0)
