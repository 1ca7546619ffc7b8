"""Queue alert messages for their channels, and record each delivery attempt."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta

from sqlalchemy import Connection, Row, func, insert, select, update

from airq_core.domain.episode import Brief, Notice
from airq_core.store.schema.alerts import alert_events, alerts, outbox

# A message states what was true when it was queued, so it is never sent later than this.
MESSAGE_TTL = timedelta(hours=3)
# A claimed message becomes due again after this, in case its sender was killed.
CLAIM_TIMEOUT = timedelta(minutes=5)

_IS_PENDING = outbox.c.state == "pending"


def enqueue_message(connection: Connection, event_id: int, channel: str, notice: Notice, now: datetime) -> None:
    """Queue `notice` about an alert event for `channel`. It is due at `now`, and expires after MESSAGE_TTL."""
    row = asdict(notice) | {
        "event_id": event_id,
        "channel": channel,
        "state": "pending",
        "attempts": 0,
        "due_at": now,
        "expires_at": now + MESSAGE_TTL,
    }
    connection.execute(insert(outbox), row)


def supersede_messages(connection: Connection, city: str, rule: str) -> None:
    """Mark the pending and failed messages about `city` and `rule` as superseded, so that they are never sent."""
    event_ids = select(alert_events.c.id).join(alerts).where(alerts.c.city == city, alerts.c.rule == rule)
    update_unsent = update(outbox).where(outbox.c.state.in_(["pending", "failed"]), outbox.c.event_id.in_(event_ids))
    connection.execute(update_unsent.values(state="superseded"))


def expire_messages(connection: Connection, now: datetime) -> None:
    """Mark the pending messages whose expiry time has come by `now` as expired."""
    connection.execute(update(outbox).where(_IS_PENDING, outbox.c.expires_at <= now).values(state="expired"))


def requeue_failed_messages(connection: Connection, now: datetime) -> None:
    """Make the unexpired failed messages due at `now`, since the cause may have been fixed since the last run."""
    update_failed = update(outbox).where(outbox.c.state == "failed", outbox.c.expires_at > now)
    connection.execute(update_failed.values(state="pending", due_at=now))


def has_pending_messages(connection: Connection) -> bool:
    return connection.scalar(select(outbox.c.id).where(_IS_PENDING).limit(1)) is not None


def find_next_delivery(connection: Connection, min_intervals: Mapping[str, timedelta]) -> tuple[str, datetime] | None:
    """Return the channel whose pending message can be sent first, and when, or None if none is pending.

    `min_intervals` names the channels to consider, each with the minimum time between two of its attempts.
    """
    send_times = {}
    for channel, min_interval in min_intervals.items():
        is_this_channel = outbox.c.channel == channel
        due_at = connection.scalar(select(func.min(outbox.c.due_at)).where(_IS_PENDING, is_this_channel))
        if due_at:
            last_attempt = connection.scalar(select(func.max(outbox.c.attempted_at)).where(is_this_channel))
            send_times[channel] = max(due_at, last_attempt + min_interval) if last_attempt else due_at
    return min(send_times.items(), key=lambda item: item[1], default=None)


def load_due_notices(connection: Connection, channel: str, now: datetime) -> dict[int, Notice]:
    """Load the notices of the pending messages of `channel` that are due by `now`, by message id, oldest first."""
    query = select(outbox).where(_IS_PENDING, outbox.c.channel == channel, outbox.c.due_at <= now).order_by(outbox.c.id)
    return {
        row.id: Notice(row.title, row.body, Brief(**row.brief) if row.brief else None)
        for row in connection.execute(query)
    }


def claim_messages(connection: Connection, message_ids: Sequence[int], now: datetime) -> int:
    """Increment the attempt count of each message, and postpone its due time to CLAIM_TIMEOUT after `now`.

    Returns:
        The lowest attempt count among the messages, including this attempt.
    """
    is_claimed = outbox.c.id.in_(message_ids)
    changes = {"attempts": outbox.c.attempts + 1, "attempted_at": now, "due_at": now + CLAIM_TIMEOUT}
    connection.execute(update(outbox).where(is_claimed).values(changes))
    return min(connection.scalars(select(outbox.c.attempts).where(is_claimed)))


def record_sent(
    connection: Connection, message_ids: Sequence[int], now: datetime, unconfirmed_reason: str | None = None
) -> None:
    """Mark messages as sent, even if they were superseded meanwhile, or with `unconfirmed_reason` as unconfirmed."""
    changes = {"state": "unconfirmed" if unconfirmed_reason else "sent", "sent_at": now, "error": unconfirmed_reason}
    connection.execute(update(outbox).where(outbox.c.id.in_(message_ids)).values(changes))


def record_failure(connection: Connection, message_ids: Sequence[int], error: str, retry_at: datetime | None) -> None:
    """Record `error` on the messages that are still pending. They become due at `retry_at`, or failed if it is None."""
    changes = {"due_at": retry_at} if retry_at else {"state": "failed"}
    connection.execute(update(outbox).where(_IS_PENDING, outbox.c.id.in_(message_ids)).values(error=error, **changes))


def list_undelivered_messages(connection: Connection, since: datetime) -> Sequence[Row]:
    """List the `channel`, `state`, `error` and `expires_at` of undelivered messages that expire after `since`.

    They are listed oldest first. An unconfirmed, failed or expired message, unlike a pending one, is omitted if its
    channel has sent a later message.
    """
    later = outbox.alias()
    later_deliveries = select(later.c.id).where(
        later.c.channel == outbox.c.channel, later.c.id > outbox.c.id, later.c.state == "sent"
    )
    query = select(*outbox.c["channel", "state", "error", "expires_at"]).where(
        outbox.c.state.in_(["pending", "unconfirmed", "failed", "expired"]),
        outbox.c.expires_at > since,
        _IS_PENDING | ~later_deliveries.exists(),
    )
    return connection.execute(query.order_by(outbox.c.id)).all()
