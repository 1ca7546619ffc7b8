"""Tasks that raise and send alerts."""

import logging

from airq_core.alerts import delivery, tracking
from airq_core.operations.settings_notification import notify_settings_problems
from tasks.run import SECONDS_PER_MINUTE, RunContext, define_task

log = logging.getLogger(__name__)


@define_task(timeout_seconds=15 * SECONDS_PER_MINUTE)
def review_alerts(run: RunContext) -> None:
    """Evaluate the alert rules at the run's origin. A live run covers only watched cities, and queues notifications."""
    cities = run.watched_cities if run.is_live else run.cities
    if unwatched_cities := [city for city in run.cities if city not in cities]:
        log.info("Not watched, so without alerts: %s.", ", ".join(unwatched_cities))
    if cities:
        tracking.review_alerts(run.database, run.settings, cities, run.origin, run.now(), notify=run.is_live)


@define_task(timeout_seconds=20 * SECONDS_PER_MINUTE)
def deliver_alerts(run: RunContext) -> None:
    """Send the queued alert notifications, and report any errors in the settings to the channels."""
    delivery.deliver_alerts(run.database, run.settings, run.now())
    notify_settings_problems(run.settings, run.settings_problems)
