"""Detect and invalidate the future-dated records that a clock which ran ahead leaves behind."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update

from airq_core.clock import floor_day, to_unix
from airq_core.domain.variables import RESOLUTIONS
from airq_core.store.cities import load_city_ids
from airq_core.store.forecasts import refresh_newest_forecasts
from airq_core.store.guidance.records import remove_guidance
from airq_core.store.issues import IssueMode
from airq_core.store.outbox import MESSAGE_TTL
from airq_core.store.schema.alerts import alert_events, alert_reviews, alerts, outbox
from airq_core.store.schema.base import cities
from airq_core.store.schema.fits import fits, rolled_fits, trainings
from airq_core.store.schema.forecasts import issues
from airq_core.store.schema.guidance import guidance
from airq_core.store.schema.observations import batches, observations, weather
from airq_core.store.schema.runs import fetches, runs
from airq_core.store.schema.scores import score_progress

# The times of real events. Their rows are kept, with the time reset to the present.
_EVENT_TIME_COLUMNS = (
    *runs.c["started_at", "alive_at", "finished_at"],
    *alerts.c["opened_at", "closed_at"],
    alert_events.c.at,
    *outbox.c["attempted_at", "sent_at"],
    fetches.c.tried_at,
    batches.c.available_at,
)
# The times of rows that the next run recreates. Those rows are deleted.
_DERIVED_TIME_COLUMNS = (
    alert_reviews.c.origin,
    fits.c.trained_through,
    rolled_fits.c.rolled_through,
    trainings.c.as_of,
)


def find_latest_run_after(connection: Connection, time: datetime) -> datetime | None:
    """Return the latest start time of any run, if that is after `time`."""
    return connection.scalar(select(func.max(runs.c.started_at)).where(runs.c.started_at > time))


def has_feed_data_after(connection: Connection, time: datetime) -> bool:
    """Return whether CNEMC's city or station feed has reported an hour after `time`."""
    later_rows = select(observations.c.city_id).where(
        observations.c.city_id.in_(select(cities.c.id)),  # lets the primary key serve the range of times
        observations.c.resolution == "hourly",
        observations.c.observed_at > to_unix(time),
        observations.c.source.in_(["cnemc", "stations"]),
    )
    return connection.scalar(later_rows.limit(1)) is not None


def invalidate_future_records(connection: Connection, after: datetime, now: datetime) -> None:
    """Invalidate every record dated later than `after`, so that none takes precedence now or when its time comes.

    Issues become MISDATED, queued messages expire, and event times are reset to `now`. Fetched guidance, fits and
    other derived rows are deleted. A future `alerts.quiet_since` is cleared, and scoring resumes from the day of `now`.
    """
    _mark_issues_misdated(connection, after)
    _delete_future_guidance(connection, after, now)
    update_future_messages = update(outbox).where(outbox.c.expires_at > after + MESSAGE_TTL)
    connection.execute(update_future_messages.values(expires_at=now, due_at=now))
    connection.execute(update(alerts).where(alerts.c.quiet_since > after).values(quiet_since=None))
    connection.execute(update(score_progress).where(score_progress.c.through > after).values(through=floor_day(now)))
    for column in _EVENT_TIME_COLUMNS:
        connection.execute(update(column.table).where(column > after).values({column: now}))
    for column in _DERIVED_TIME_COLUMNS:
        connection.execute(delete(column.table).where(column > after))


def _mark_issues_misdated(connection: Connection, after: datetime) -> None:
    """Mark the issues with an origin or live issue time later than `after`, and refresh `newest_forecasts`."""
    is_issued_in_future = (issues.c.mode == IssueMode.LIVE) & (issues.c.issued_at > after)
    is_misdated = (issues.c.origin > after) | is_issued_in_future
    connection.execute(update(issues).where(is_misdated).values(mode=IssueMode.MISDATED))
    for resolution in RESOLUTIONS:
        refresh_newest_forecasts(connection, resolution, list(load_city_ids(connection)), after)


def _delete_future_guidance(connection: Connection, after: datetime, now: datetime) -> None:
    """Delete the guidance and weather that was fetched later than `after` and has an issue time later than `now`."""
    batch_ids = select(batches.c.id).where(batches.c.kind == "fetch", batches.c.available_at > after)
    remove_guidance(connection, guidance.c.batch_id.in_(batch_ids) & (guidance.c.last_issued_at > to_unix(now)))
    connection.execute(delete(weather).where(weather.c.batch_id.in_(batch_ids), weather.c.issued_at > to_unix(now)))
