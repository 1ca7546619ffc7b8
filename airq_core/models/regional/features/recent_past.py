"""Every place's rolling means and recent anomalies, at the origins of one date."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.axes import TYPICAL_LOGS, aggregate_daily_logs
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.augmentation import ObservationGaps
from airq_core.models.regional.features.series import (
    LOOKBACK_DAYS,
    LOOKBACK_HOURS,
    WINDOW_HOURS,
    MaskedSeries,
    ObservationWindow,
    SpanSummary,
    assign_to_spans,
    compute_diurnal_anomaly,
)

# [span, day]: the fraction of each of the last days that lies in each span, counted back from midnight.
_DAILY_SPAN_WEIGHTS = assign_to_spans(np.arange(LOOKBACK_HOURS)[::-1]).reshape(-1, LOOKBACK_DAYS, 24).mean(axis=-1)


@dataclass(frozen=True)
class RecentPast:
    """The intermediate arrays from which the observed features are computed. The place axis covers all places."""

    diurnal_cycle: NDArray  # [place, 24, pollutant]: the rolling mean logs from 01:00 to 24:00
    daily_mean: NDArray  # [place, pollutant]: the rolling mean of the daily logs
    today: MaskedSeries  # the date's 24 hours, including those after an origin
    hourly: SpanSummary
    daily: SpanSummary  # its origin axis has length 1, because all origins of a date see the same days
    has_hourly: NDArray  # [origin, place, pollutant]: whether there is enough data for an hourly forecast
    has_daily: NDArray  # [origin, place, pollutant]: likewise for a daily forecast
    anomalies: NDArray  # [origin, place, span, pollutant]: from `hourly` if possible, else from `daily`, else 0

    @classmethod
    def from_window(cls, window: ObservationWindow, hour: NDArray, gaps: ObservationGaps | None) -> Self:
        """Summarise one date's `window` at origins with the given `hour` of day, hiding any `gaps`.

        The gaps do not affect the rolling means.
        """
        config = CONFIG.observed
        hourly_mean = window.hourly[:WINDOW_HOURS].compute_mean(default=TYPICAL_LOGS)
        cycle = hourly_mean + compute_diurnal_anomaly(window.hourly_changes[:WINDOW_HOURS])
        daily_mean = window.daily.compute_mean(default=aggregate_daily_logs(cycle.swapaxes(0, 1)))

        recent_hours = window.hourly[WINDOW_HOURS - LOOKBACK_HOURS :]
        recent_days = window.daily[-LOOKBACK_DAYS:]
        if gaps:
            recent_hours = recent_hours.hide_values(gaps.hourly)
            recent_days = recent_days.hide_values(gaps.daily)
        age_hours = LOOKBACK_HOURS - 1 + hour[:, None] - np.arange(LOOKBACK_HOURS + 24)  # negative after the origin
        hourly = SpanSummary.from_series(recent_hours, cycle, assign_to_spans(age_hours))
        daily = SpanSummary.from_series(recent_days, daily_mean[None], _DAILY_SPAN_WEIGHTS[None])

        today = recent_hours[-24:]
        today_hour_count = np.tensordot(np.arange(24) < hour[:, None], today.mask, 1)
        hour_count = window.hourly.mask[:WINDOW_HOURS].sum(axis=0) + today_hour_count
        day_count = window.daily.mask.sum(axis=0)
        has_hourly = (hourly.age_hours < config.max_age_hours["hourly"]) & (hour_count >= config.min_window_hours)
        has_enough_days = (daily.age_hours < config.max_age_hours["daily"]) & (day_count >= config.min_window_days)
        has_daily = has_hourly | has_enough_days
        anomalies = np.where(has_hourly[:, :, None], hourly.anomalies, daily.anomalies) * has_daily[:, :, None]
        return cls(cycle.swapaxes(0, 1), daily_mean, today, hourly, daily, has_hourly, has_daily, anomalies)
