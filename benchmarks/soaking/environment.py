"""The soak test's environment: mock feeds with synthetic observations, a mock webhook and a seeded fault schedule."""

from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np

from airq_app.demo.mock_feed_server import MockFeedServer
from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import History
from benchmarks.mock_webhook import serve_mock_webhook
from tests.support.synthetic_air import CITIES, make_hourly_observations

WATCHED_CITIES = CITIES
CONTEXT_CITIES = ("石家庄", "唐山", "廊坊")
START = datetime(2024, 11, 1)
PAST_DAYS = 100
LONG_OUTAGE_HOURS = 30  # longer than the 24 hours that the feed retains


@dataclass(frozen=True)
class FaultSchedule:
    """The hours in which the feeds fail, a published value is revised, or the runs are killed."""

    outage_hours: set
    revision_hours: set
    kill_hours: set

    @classmethod
    def draw_random(cls, hours, rng):
        """Draw faults among `hours`. The last two days have none, so that the service has time to recover."""
        eligible_hours = hours[6:-48]
        days = len(hours) // 24
        outage_lengths = [LONG_OUTAGE_HOURS, *rng.integers(1, 9, days // 8).tolist()]
        outage_starts = rng.integers(len(eligible_hours) - LONG_OUTAGE_HOURS, size=len(outage_lengths))
        outage_hours = set()
        for start, length in zip(outage_starts, outage_lengths, strict=True):
            outage_hours.update(eligible_hours[start : start + length])
        kill_hours = set(rng.choice(eligible_hours, days // 2, replace=False))
        revision_hours = set(rng.choice(eligible_hours, days, replace=False)) - outage_hours - kill_hours
        return cls(outage_hours, revision_hours, kill_hours)


@dataclass
class SoakEnvironment:
    """The state of the mock feeds and the mock webhook."""

    feeds: MockFeedServer
    rng: np.random.Generator
    variables: dict = field(default_factory=dict)  # environment variables that point the service at the mocks
    received_messages: list = field(default_factory=list)  # (title, body)
    interrupt_delivery: Callable[[], None] | None = None  # if set, it is called instead of responding to a message
    revisions: list = field(default_factory=list)  # (city, hour, PM2.5 before the revision)

    def set_time(self, now, is_outage=False):
        """Move the feeds' clock to `now`, and make them return status 503 if `is_outage`."""
        self.feeds.now = now
        self.feeds.inject_fault = lambda _: (503, b"") if is_outage else None
        self.feeds.requests.clear()

    def revise_observation(self, hour):
        """Change the PM2.5 that the feeds serve for a random watched city at `hour`, and record the old value."""
        panel = self.feeds.panels["hourly"]
        city = str(self.rng.choice(WATCHED_CITIES))
        index = panel.get_row_index(hour), panel.cities.index(city), POLLUTANTS.index("pm25")
        self.revisions.append((city, hour, panel.values[index]))
        panel.values[index] += 7

    def receive_message(self, payload):
        """Record the webhook's JSON `payload`, and return whether the webhook should acknowledge it."""
        self.received_messages.append((payload["title"], payload["message"]))
        if self.interrupt_delivery:
            self.interrupt_delivery()
            return False
        return True


@contextmanager
def create_environment(days, rng):
    """Start mock feeds with data for `days` days from `START`, and a mock webhook. Yield their `SoakEnvironment`."""
    cities = WATCHED_CITIES + CONTEXT_CITIES
    observations = make_hourly_observations(PAST_DAYS + days + 2, cities, START - PAST_DAYS * DAY)
    # Raise the particle concentrations, so that alerts open and close during the soak.
    observations[["pm25", "pm10"]] = (1.5 * observations[["pm25", "pm10"]]).round()
    with MockFeedServer(History.from_tables(observations).hourly, START) as feeds:
        environment = SoakEnvironment(feeds, rng)
        with serve_mock_webhook(environment.receive_message) as webhook_address:
            environment.variables = feeds.environment_variables | {
                "AIRQ_CITIES": ",".join(WATCHED_CITIES),
                "AIRQ_FEEDS__BACKFILL_DAYS": str(PAST_DAYS),
                "AIRQ_ALERTS__CHANNELS__DUTY__URL": f"json://{webhook_address}/duty",
            }
            yield environment
