"""Find when a place does not monitor SO2 or CO, so that its AQI is valid without them (HJ 633-2026, 5.3.2)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.domain.freshness import OPTIONAL_POLLUTANTS, UNMONITORED_AFTER, LatestTimestamps, get_latest_by_pollutant
from airq_core.domain.variables import POLLUTANTS, Resolution

# The standard's "/", as opposed to NaN for missing. It is never the maximum of concentrations or sub-indices.
NOT_MONITORED = -np.inf
IS_OPTIONAL = np.isin(POLLUTANTS, OPTIONAL_POLLUTANTS)  # [pollutant]
_MAX_TIME = np.datetime64("9999-12-31", "s")


@dataclass(frozen=True)
class MonitoringGaps:
    """The periods in which one place does not monitor each optional pollutant.

    Whether a time is in a gap depends only on that time and earlier ones, so it reveals nothing of the future.
    """

    # By pollutant: [gap, 2] start and end times, both exclusive.
    gaps_by_pollutant: Mapping[str, NDArray]

    @classmethod
    def from_observations(
        cls, observations: Sequence[tuple[Resolution, ArrayLike, NDArray]], earlier: LatestTimestamps | None = None
    ) -> Self:
        """Find the gaps. Each starts `UNMONITORED_AFTER` after a pollutant's report, and ends at its next report.

        Args:
            observations: Tuples of a resolution, [time] timestamps and [time, pollutant] values, flagged ones included.
            earlier: The newest timestamps before `observations`.
        """
        previous_reports = get_latest_by_pollutant(earlier or {})
        grace_period = np.timedelta64(UNMONITORED_AFTER)
        series = [(_to_period_ends(times, resolution), values) for resolution, times, values in observations]
        gaps_by_pollutant = {}
        for pollutant in OPTIONAL_POLLUTANTS:
            pollutant_index = POLLUTANTS.index(pollutant)
            previous_report = np.datetime64(previous_reports.get(pollutant, datetime.min), "s")
            reported_times = [end_times[~np.isnan(values[:, pollutant_index])] for end_times, values in series]
            reports = np.sort(np.concatenate([np.array([previous_report, _MAX_TIME]), *reported_times]), kind="stable")
            before_gap = np.flatnonzero(np.diff(reports) > grace_period)
            gap_starts = reports[before_gap] + grace_period
            gaps_by_pollutant[pollutant] = np.column_stack([gap_starts, reports[before_gap + 1]])
        return cls(gaps_by_pollutant)

    def mark_unmonitored(self, times: ArrayLike, values: NDArray, resolution: Resolution) -> NDArray:
        """Return a copy of [time, pollutant] `values` with NOT_MONITORED for missing values that lie in a gap.

        A row without any value stays all NaN.
        """
        marked = values.copy()
        end_times = _to_period_ends(times, resolution)
        is_missing = np.isnan(values)
        for pollutant, gaps in self.gaps_by_pollutant.items():
            pollutant_index = POLLUTANTS.index(pollutant)
            for gap_start, gap_end in gaps:
                is_in_gap = (gap_start < end_times) & (end_times < gap_end)
                marked[is_missing[:, pollutant_index] & is_in_gap, pollutant_index] = NOT_MONITORED
        return np.where(is_missing.all(axis=-1, keepdims=True), np.nan, marked)


def mark_missing_optional_as_unmonitored(values: NDArray) -> NDArray:
    """Return [..., pollutant] `values` with NOT_MONITORED for every missing SO2 and CO.

    It is for forecasts, whose AQI never needs those two. The forecast's label reports lost data instead.
    """
    return np.where(np.isnan(values) & IS_OPTIONAL, NOT_MONITORED, values)


def replace_unmonitored_with_nan(values: NDArray) -> NDArray:
    """Return a copy of `values` with NaN for NOT_MONITORED."""
    return np.where(values == NOT_MONITORED, np.nan, values)


def _to_period_ends(times: ArrayLike, resolution: Resolution) -> NDArray:
    """Return the end time of each period. An hour is stamped with its end, and a day with its start."""
    days_to_end = 1 if resolution == "daily" else 0
    return np.asarray(times, "M8[s]") + np.timedelta64(days_to_end, "D")
