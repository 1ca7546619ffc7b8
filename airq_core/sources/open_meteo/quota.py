"""Keeping within Open-Meteo's free quota. Calls are recorded in the store before they are made."""

import time
from datetime import datetime, timedelta

from airq_core.clock import DAY, HOUR, floor_day, floor_hour
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message
from airq_core.store.api_calls import record_api_calls, sum_call_weights
from airq_core.store.database import Database

# The service's limits are 600, 5,000 and 10,000, and 300,000 a month. The margin is for `airq doctor` and clock skew.
MAX_CALLS_PER_MINUTE = 570
MAX_CALLS_PER_HOUR = 4_700
MAX_CALLS_PER_DAY = 9_500
QUOTA_DAY_START = 8 * HOUR  # midnight UTC in Beijing time
MINUTE = timedelta(minutes=1)
POLL_INTERVAL_SECONDS = 5


class QuotaExceededError(FeedError):
    """The calls of the current hour or day are used up."""


class CallQuota:
    """One task's access to the quota, which all processes that use `database` share.

    Its clock starts at `now`. It leaves `hourly_reserve` calls of each hour, and `daily_reserve` of each day, unused.
    Before `wait_until`, it blocks at the hourly limit instead of raising an error.
    """

    def __init__(
        self,
        database: Database,
        now: datetime,
        hourly_reserve: float = 0,
        daily_reserve: float = 0,
        wait_until: datetime = datetime.min,
    ) -> None:
        self._wait_until = wait_until
        self._database = database
        self._started_at = now
        self._started_monotonic = time.monotonic()
        self._hourly_limit = MAX_CALLS_PER_HOUR - hourly_reserve
        self._daily_limit = MAX_CALLS_PER_DAY - daily_reserve

    def reserve_calls(self, weight: float) -> None:
        """Reserve `weight` calls, blocking at the per-minute limit.

        Raises:
            QuotaExceededError: At the daily limit, or at the hourly limit from `wait_until` on.
        """
        while not self._try_reserve_calls(weight):
            time.sleep(POLL_INTERVAL_SECONDS)

    def _try_reserve_calls(self, weight: float) -> bool:
        """Record `weight` calls and return True, or return False if the caller must wait. Raise as `reserve_calls`."""
        with self._database.write() as connection:
            now = self._started_at + timedelta(seconds=time.monotonic() - self._started_monotonic)
            day_start = floor_day(now - QUOTA_DAY_START) + QUOTA_DAY_START
            if sum_call_weights(connection, day_start, day_start + DAY) + weight > self._daily_limit:
                raise _build_quota_error(day_start + DAY)
            hour_start = floor_hour(now)
            if sum_call_weights(connection, hour_start, hour_start + HOUR) + weight > self._hourly_limit:
                if now < self._wait_until:
                    return False
                raise _build_quota_error(hour_start + HOUR)
            # The window slides, so it does not matter when the server's minute begins.
            is_within_limit = sum_call_weights(connection, now - MINUTE, now + MINUTE) + weight <= MAX_CALLS_PER_MINUTE
            if is_within_limit:
                record_api_calls(connection, weight, now)
        return is_within_limit


def _build_quota_error(reset_time: datetime) -> QuotaExceededError:
    return QuotaExceededError(Message("weather.quota_exceeded", time=f"{reset_time:%Y-%m-%d %H:%M}"))
