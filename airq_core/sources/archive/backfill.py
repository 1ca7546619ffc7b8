"""Backfilling observations from the archive, latest day first. Each fetch is recorded, so a run can resume."""

import logging
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Row

from airq_core.clock import DAY, HOUR, floor_day, get_last_complete_day
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.sources.archive.client import FIRST_ARCHIVE_DAY, ArchiveClient
from airq_core.sources.http.client import UnreachableError
from airq_core.store.batches import save_fetched_table
from airq_core.store.database import Database
from airq_core.store.fetches import load_fetches_since, record_fetch
from airq_core.store.gaps import describe_gap, find_hourly_gaps
from airq_core.store.observations import save_observations

log = logging.getLogger(__name__)

# The archive may still add or complete days of this age, so every run retries them.
RECENT_PERIOD = 7 * DAY
MAX_ATTEMPTS_PER_DAY = 12  # daily attempts while the day is recent, and then rarer ones
MAX_RETRY_DELAY = 14 * DAY
MAX_CONSECUTIVE_FAILURES = 3
MAX_LOGGED_GAPS = 10
PROGRESS_LOG_INTERVAL = 50
FILE_ABSENT_PROBLEM = "The archive has no file for this day."
FILE_INCOMPLETE_PROBLEM = "The file ends before the day does."


def backfill_observations(database: Database, settings: Settings, now: datetime) -> None:
    """Fetch and store the archive's file for each due day of the last `feeds.backfill_days`, latest first.

    A day is due if it was never requested, or its retry delay has passed. A run requests at most
    `feeds.backfill_days_per_run` of them, and `MAX_CONSECUTIVE_FAILURES` end it.

    Raises:
        FeedError: At the end, if any day failed, or if the archive has given no recent file.
    """
    days = _list_backfill_days(settings, now)
    if not days:
        return
    records = _load_fetch_records(database)
    # Until one file has arrived, a wrong URL looks like absent days, and must not use up their attempts.
    has_succeeded = any(record.problem is None for record in records.values())
    due_days = [day for day in days if not has_succeeded or _is_day_due(records.get(day), now)]
    run_days = due_days[: settings.feeds.backfill_days_per_run]
    log.info("The last %d days lack %d files. Asking the archive for %d.", len(days), len(due_days), len(run_days))
    with ArchiveClient(settings, now) as client:
        errors = _fetch_days(database, client, run_days, now)
    if errors:
        raise FeedError(join_sentences(Message("archive.days_failed", count=len(errors)), str(errors[0])))

    stored_days = [day for day, record in _load_fetch_records(database).items() if record.problem is None]
    lacks_recent_file = max(stored_days, default=FIRST_ARCHIVE_DAY) < days[0] - RECENT_PERIOD
    if len(days) * DAY > RECENT_PERIOD and lacks_recent_file:
        raise FeedError(Message("archive.no_recent_files", service=client.service, count=RECENT_PERIOD.days))


def log_remaining_gaps(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> None:
    """Log the longest gaps that each of `cities` still has in the hours of the backfill period."""
    days = _list_backfill_days(settings, now)
    if not days:
        return
    for city in cities:
        with database.read() as connection:
            gaps = find_hourly_gaps(connection, city, days[-1], days[0] + 23 * HOUR)
        if not gaps:
            continue
        longest_first = sorted(gaps, key=lambda gap: gap[1] - gap[0], reverse=True)
        logged_gaps = sorted(longest_first[:MAX_LOGGED_GAPS])
        omitted_count = len(gaps) - len(logged_gaps)
        suffix = f"; and {omitted_count} shorter gaps" if omitted_count else ""
        log.info("%s still lacks %s%s.", city, "; ".join(map(describe_gap, logged_gaps)), suffix)


def _list_backfill_days(settings: Settings, now: datetime) -> list[datetime]:
    """Return the last `feeds.backfill_days` complete days that the archive covers, latest first."""
    days = (get_last_complete_day(now) - lag * DAY for lag in range(settings.feeds.backfill_days))
    return [day for day in days if day >= FIRST_ARCHIVE_DAY]


def _load_fetch_records(database: Database) -> dict[datetime, Row]:
    """Return, by day, the record of the attempts to fetch its file."""
    with database.read() as connection:
        return load_fetches_since(connection, "archive", FIRST_ARCHIVE_DAY)


def _is_day_due(record: Row | None, now: datetime) -> bool:
    """Return whether to request the day of the fetch `record`. The delay between retries grows with the day's age.

    A day without a record is due. One that succeeded, or has had `MAX_ATTEMPTS_PER_DAY` attempts, never is.
    """
    if record is None:
        return True
    if record.problem is None or record.tries >= MAX_ATTEMPTS_PER_DAY:
        return False
    age = floor_day(now) - record.stamp
    return age <= RECENT_PERIOD or now - record.tried_at >= min(age / 2, MAX_RETRY_DELAY)


def _fetch_days(database: Database, client: ArchiveClient, days: Sequence[datetime], now: datetime) -> list[FeedError]:
    """Fetch and store `days` in order, stopping after MAX_CONSECUTIVE_FAILURES. Return the errors."""
    errors = []
    consecutive_failures = 0
    for done_count, day in enumerate(days, 1):
        try:
            _fetch_day(database, client, day, now)
            consecutive_failures = 0
        except FeedError as error:
            errors.append(error)
            consecutive_failures += 1
            if consecutive_failures == MAX_CONSECUTIVE_FAILURES:
                break
        if done_count % PROGRESS_LOG_INTERVAL == 0:
            log.info("Archive: %d of %d days, back to %s.", done_count, len(days), day.date())
    return errors


def _fetch_day(database: Database, client: ArchiveClient, day: datetime, now: datetime) -> None:
    """Fetch and store the file for `day`, and record the attempt, unless the archive is unreachable.

    An absent file, or a recent one without its last hour, is recorded as a problem, so that the day is retried. A
    FeedError is re-raised.
    """
    try:
        table = client.fetch_day(day)
    except UnreachableError:
        raise
    except FeedError as error:
        with database.write() as connection:
            record_fetch(connection, "archive", day, str(error), now)
        raise
    with database.write() as connection:
        if table is None:
            record_fetch(connection, "archive", day, FILE_ABSENT_PROBLEM, now)
            return
        save_fetched_table(connection, save_observations, table, f"Archive {day:%Y-%m-%d}", now)
        has_last_hour = (table["observed_at"] == day + 23 * HOUR).any()
        may_be_completed = not has_last_hour and floor_day(now) - day < RECENT_PERIOD
        record_fetch(connection, "archive", day, FILE_INCOMPLETE_PROBLEM if may_be_completed else None, now)
