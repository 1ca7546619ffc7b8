"""Recover from a server clock that was wrong. Every live run does this first."""

import logging
from datetime import datetime, timedelta

from airq_core.errors import AirqError
from airq_core.i18n.messages import Message
from airq_core.store import future_timestamps
from airq_core.store.database import Database

log = logging.getLogger(__name__)

MAX_CLOCK_SKEW = timedelta(minutes=15)  # between machines, or from correcting a clock that drifted


def recover_from_wrong_clock(database: Database, now: datetime) -> None:
    """Invalidate future-dated records if a run started after `now`, which shows that the clock was ahead then.

    Raises:
        AirqError: The feed has also reported hours after `now`, so the clock is behind now instead.
    """
    cutoff = now + MAX_CLOCK_SKEW
    with database.read() as connection:
        latest_start = future_timestamps.find_latest_run_after(connection, cutoff)
        if latest_start is None:
            return
        if future_timestamps.has_feed_data_after(connection, cutoff):
            raise AirqError(Message("run.clock_behind", now=now.isoformat(" ", "minutes")))
    with database.write() as connection:
        future_timestamps.invalidate_future_records(connection, cutoff, now)
    log.warning(
        "This server's clock was ahead, as far as %s. What was issued, fitted or queued then no longer counts.",
        f"{latest_start:%Y-%m-%d %H:%M}",
    )
