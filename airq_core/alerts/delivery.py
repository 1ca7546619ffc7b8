"""Send the messages in the outbox, with rate limiting and retries. An expired message is never sent."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, NamedTuple

from sqlalchemy import Connection

from airq_core.alerts.digest import compose_digest
from airq_core.errors import DeliveryError, RateLimitError
from airq_core.settings.alerts import ChannelSettings
from airq_core.settings.root import Settings
from airq_core.store import outbox
from airq_core.store.database import Database

if TYPE_CHECKING:
    from airq_core.alerts.channels import ChannelLimits

log = logging.getLogger(__name__)

# The delay after each successive failure. Delays up to MAX_WAIT are served in the same run, and longer ones by a later.
RETRY_DELAYS = (timedelta(seconds=2), timedelta(seconds=15), timedelta(minutes=11))
# The delays after consecutive rate-limit errors, all within one run. Feishu throttles around minutes 0 and 30, when
# scheduled runs send, and DingTalk blocks a robot for ten minutes. The total exceeds both.
RATE_LIMIT_BACKOFF = tuple(timedelta(seconds=seconds) for seconds in (5, 15, 40, 60, 120, 180, 240))
MAX_WAIT = timedelta(seconds=20)
MAX_RUN_DURATION = timedelta(minutes=15)


def deliver_alerts(database: Database, settings: Settings, now: datetime) -> int:
    """Send each channel its due messages as a digest, and return the number of digests sent.

    Failed messages are first requeued, and outdated ones expired. The call sleeps for rate limits and retries, and
    records a `DeliveryError` in the outbox instead of raising it. Concurrent runs are safe, because a message is
    claimed before it is sent.
    """
    with database.write() as connection:
        outbox.requeue_failed_messages(connection, now)
        outbox.expire_messages(connection, now)  # including those of a channel that was removed
        if not (settings.alerts.channels and outbox.has_pending_messages(connection)):
            return 0
    from airq_core.alerts.channels import get_channel_limits, send_message  # apprise is slow to import

    channels = settings.alerts.channels
    limits = {name: get_channel_limits(channel) for name, channel in channels.items()}
    return _DeliveryRun(database, channels, limits, send_message, now).send_due_messages()


class _ClaimedDigest(NamedTuple):
    channel_name: str
    title: str
    body: str
    message_ids: list[int]
    attempt_count: int  # including this attempt


class _DeliveryRun:
    """The send loop of one `deliver_alerts` call. Its mappings are by channel name."""

    def __init__(
        self,
        database: Database,
        channels: Mapping[str, ChannelSettings],
        limits: Mapping[str, "ChannelLimits"],
        send_message: Callable[[ChannelSettings, str, str], None],
        start_time: datetime,
    ) -> None:
        self.database = database
        self.channels = channels
        self.limits = limits
        self.send_message = send_message
        self.start_time = start_time
        self.monotonic_start = time.monotonic()
        # The current minimum time between two sends. A channel is removed when it is deferred to the next run.
        self.intervals = {name: channel_limits.min_interval for name, channel_limits in limits.items()}
        self.rate_limit_counts = Counter[str]()  # of consecutive RateLimitErrors
        self.sent_count = 0

    def send_due_messages(self) -> int:
        """Send digests until none is due soon or `MAX_RUN_DURATION` has passed, and return how many were sent."""
        while self._get_current_time() - self.start_time < MAX_RUN_DURATION:
            with self.database.write() as connection:
                outbox.expire_messages(connection, self._get_current_time())
                next_delivery = outbox.find_next_delivery(connection, self.intervals)
                if next_delivery is None:
                    break
                channel_name, due_at = next_delivery
                delay = due_at - self._get_current_time()
                backoff = self.intervals[channel_name] if self.rate_limit_counts[channel_name] else timedelta()
                if delay > backoff + MAX_WAIT:
                    self._defer_channel(channel_name)
                    continue
                digest = self._claim_digest(connection, channel_name) if delay <= timedelta() else None
            # Neither sending nor sleeping may hold the write lock.
            if digest:
                self._send_digest(digest)
            else:
                time.sleep(delay.total_seconds())
        return self.sent_count

    def _get_current_time(self) -> datetime:
        """Return `start_time` plus the real time that has elapsed in this run."""
        return self.start_time + timedelta(seconds=time.monotonic() - self.monotonic_start)

    def _defer_channel(self, channel_name: str) -> None:
        """Leave all the remaining messages of the channel to the next run."""
        del self.intervals[channel_name]

    def _claim_digest(self, connection: Connection, channel_name: str) -> _ClaimedDigest:
        """Compose a digest of the channel's due messages, and claim those that it includes."""
        notices = outbox.load_due_notices(connection, channel_name, self._get_current_time())
        language = self.channels[channel_name].language
        title, body, message_ids = compose_digest(notices, language, self.limits[channel_name].is_within_size_limit)
        attempt_count = outbox.claim_messages(connection, message_ids, self._get_current_time())
        return _ClaimedDigest(channel_name, title, body, message_ids, attempt_count)

    def _send_digest(self, digest: _ClaimedDigest) -> None:
        """Send `digest`, and record its success or failure in the outbox."""
        channel_name = digest.channel_name
        try:
            self.send_message(self.channels[channel_name], digest.title, digest.body)
        except DeliveryError as error:
            log.warning("Channel %s: %s", channel_name, error)
            if isinstance(error, RateLimitError) and self.rate_limit_counts[channel_name] < len(RATE_LIMIT_BACKOFF):
                self._handle_rate_limit(digest, error)
            else:
                self._handle_failure(digest, error)
            return
        self.sent_count += 1
        self.intervals[channel_name] = self.limits[channel_name].min_interval
        self.rate_limit_counts[channel_name] = 0
        with self.database.write() as connection:
            outbox.record_sent(connection, digest.message_ids, self._get_current_time())

    def _handle_rate_limit(self, digest: _ClaimedDigest, error: RateLimitError) -> None:
        """Lengthen the channel's interval to the next `RATE_LIMIT_BACKOFF`, and make the messages due again."""
        channel_name = digest.channel_name
        # The interval applies to the whole channel, so the remaining parts of a split digest wait too.
        backoff = RATE_LIMIT_BACKOFF[self.rate_limit_counts[channel_name]]
        self.intervals[channel_name] = max(self.limits[channel_name].min_interval, backoff)
        self.rate_limit_counts[channel_name] += 1
        with self.database.write() as connection:
            outbox.record_failure(connection, digest.message_ids, str(error), self._get_current_time())

    def _handle_failure(self, digest: _ClaimedDigest, error: DeliveryError) -> None:
        """Record `error`, schedule a retry unless it is permanent, and defer the channel unless the retry is soon.

        A message that may have arrived is repeated only once, and is then recorded as unconfirmed.
        """
        retry_delay = RETRY_DELAYS[min(digest.attempt_count, len(RETRY_DELAYS)) - 1]
        with self.database.write() as connection:
            now = self._get_current_time()
            if error.may_have_arrived and digest.attempt_count > 1:
                outbox.record_sent(connection, digest.message_ids, now, unconfirmed_reason=str(error))
            else:
                retry_at = None if error.is_permanent else now + retry_delay
                outbox.record_failure(connection, digest.message_ids, str(error), retry_at)
        if error.is_permanent or retry_delay > MAX_WAIT:
            self._defer_channel(digest.channel_name)
