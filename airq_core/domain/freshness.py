"""Decide whether a place's observations are lost, wholly or in part, for forecast labels, alerts and `airq status`.

This module imports no NumPy, so that `airq status` starts quickly.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.places import find_matching_cities
from airq_core.domain.variables import LABELS, POLLUTANTS, Resolution
from airq_core.i18n.messages import Message

DEFAULT_STALENESS_THRESHOLD = 3 * HOUR  # the default of `alerts.lost_after_hours`
DAILY_STALENESS_THRESHOLD = 2 * DAY  # for a place that has only daily tables
# A place this far behind all others has stopped reporting. Likewise, a place whose hourly values are this far behind
# its daily values is judged by the daily ones.
STOPPED_AFTER = 7 * DAY

# HJ 633-2026, 5.3.2 lets a place omit these pollutants.
OPTIONAL_POLLUTANTS = ("so2", "co")
# An optional pollutant that a place has not reported for this long counts as not monitored.
UNMONITORED_AFTER = 30 * DAY

# By resolution and pollutant: the end time of a place's newest observation. Pollutants never reported are absent.
LatestTimestamps = Mapping[tuple[Resolution, str], datetime]


@dataclass(frozen=True)
class Freshness:
    """How current one place's observations are."""

    newest: datetime | None  # the end time of the newest observation of any pollutant
    hourly: bool  # whether the place is judged by its hourly values, rather than its daily values
    is_stale: bool  # whether `newest` is missing or too old
    # The pollutants that stopped while others continued, each with its newest observation, if it has one.
    lost: Mapping[str, datetime | None]

    @classmethod
    def from_timestamps(
        cls,
        place: str,
        timestamps: LatestTimestamps,
        now: datetime,
        staleness_threshold: timedelta = DEFAULT_STALENESS_THRESHOLD,
    ) -> Self:
        """Assess whether the observations of `place` are stale at the hour of `now`, and which pollutants are lost.

        The maximum age is `staleness_threshold`, or DAILY_STALENESS_THRESHOLD if the place is judged by daily values. A
        monitored pollutant is lost if it exceeds that age, measured from the newest observation if all are stale.
        """
        if not timestamps:
            return cls(None, hourly=False, is_stale=True, lost={})
        now = floor_hour(now)
        latest_any = get_latest_by_pollutant(timestamps)
        latest_hourly = {
            pollutant: timestamp for (resolution, pollutant), timestamp in timestamps.items() if resolution == "hourly"
        }
        is_hourly = bool(latest_hourly) and max(latest_any.values()) - max(latest_hourly.values()) <= STOPPED_AFTER
        latest = latest_hourly if is_hourly else latest_any
        max_age = staleness_threshold if is_hourly else DAILY_STALENESS_THRESHOLD

        newest = max(latest.values())
        is_stale = now - newest > max_age
        cutoff = (newest if is_stale else now) - max_age
        lost = {
            pollutant: latest.get(pollutant)
            for pollutant in _iterate_monitored_pollutants(place, latest_any, now)
            if latest.get(pollutant, datetime.min) < cutoff
        }
        return cls(newest, is_hourly, is_stale, lost)

    @property
    def has_lost_data(self) -> bool:
        """Whether all observations are stale or any pollutant is lost."""
        return self.is_stale or bool(self.lost)

    def describe_lost(self) -> Iterator[Message]:
        """Yield one sentence for each group of lost pollutants that stopped at the same time."""
        labels_by_timestamp = defaultdict(list)
        for pollutant, timestamp in self.lost.items():
            labels_by_timestamp[timestamp].append(LABELS[pollutant])
        for timestamp, labels in labels_by_timestamp.items():
            if timestamp:
                yield Message("label.data_lost_since", names=labels, time=f"{timestamp:%Y-%m-%d %H:%M}")
            else:
                yield Message("label.data_never_received", names=labels)


def get_latest_by_pollutant(timestamps: LatestTimestamps) -> dict[str, datetime]:
    """Return each pollutant's newest timestamp, over both resolutions."""
    oldest_first = sorted(timestamps.items(), key=lambda item: item[1])
    return {pollutant: timestamp for (_, pollutant), timestamp in oldest_first}


def find_stopped_places(timestamps: Mapping[str, LatestTimestamps], explicit_places: Collection[str]) -> set[str]:
    """Return the places more than `STOPPED_AFTER` behind the most recent one, except for `explicit_places`.

    `timestamps` is by place. Places are compared with each other and not with the clock, so that an outage of the whole
    feed keeps its alert however long it lasts.
    """
    newest_by_place = {place: max(latest.values(), default=datetime.min) for place, latest in timestamps.items()}
    newest_overall = max(newest_by_place.values(), default=datetime.min)
    return {
        place
        for place, newest in newest_by_place.items()
        if newest_overall - newest > STOPPED_AFTER and place not in explicit_places
    }


def _iterate_monitored_pollutants(place: str, latest: Mapping[str, datetime], now: datetime) -> Iterator[str]:
    """Yield the pollutants that `place` is expected to report, given the `latest` timestamp of each.

    An optional pollutant is expected if it was reported within `UNMONITORED_AFTER`. The national network measures the
    other four in every listed city. Elsewhere, they are expected only if they were ever reported.
    """
    for pollutant in POLLUTANTS:
        if pollutant in OPTIONAL_POLLUTANTS:
            if now - latest.get(pollutant, datetime.min) <= UNMONITORED_AFTER:
                yield pollutant
        elif pollutant in latest or find_matching_cities(place):
            yield pollutant
