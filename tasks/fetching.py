"""Tasks that fetch or import data."""

from prefect import Task

from airq_core.settings.root import Settings
from airq_core.sources import inbox
from airq_core.sources.archive import backfill
from airq_core.sources.feed_contract import FeedStage, FeedStep, list_feed_steps
from tasks.run import SECONDS_PER_MINUTE, RunContext, define_task

# The hourly and the daily flow both read the inbox. Each waits for the other, so that its forecast has the new files.
INBOX_LOCK_TIMEOUT_SECONDS = 20 * SECONDS_PER_MINUTE


def create_feed_tasks(settings: Settings, stage: FeedStage) -> list[Task]:
    """Create a Prefect task for each enabled step that the feeds declare for `stage`."""
    return [_create_feed_task(feed_step) for feed_step in list_feed_steps(settings, stage)]


def _create_feed_task(feed_step: FeedStep) -> Task:
    """Wrap `feed_step` in a task with its name and timeout, which adds the step's problems to the run."""

    @define_task(name=feed_step.name, timeout_seconds=feed_step.timeout_minutes * SECONDS_PER_MINUTE)
    def fetch_feed(run: RunContext) -> None:
        run.problems += feed_step.fetch(run.database, run.settings, run.cities, run.now()) or []

    return fetch_feed


@define_task(name="take_up_inbox", timeout_seconds=60 * SECONDS_PER_MINUTE)  # the name that stored runs show
def import_inbox(run: RunContext) -> None:
    """Import the files in the inbox directory, and add each refused file to the run's problems."""
    if summary := inbox.process_inbox(run.database, run.settings, run.now(), INBOX_LOCK_TIMEOUT_SECONDS):
        run.problems += summary.format_refusals()


@define_task(timeout_seconds=15 * SECONDS_PER_MINUTE)
def list_gaps(run: RunContext) -> None:
    """Log the gaps that remain in the observations of the run's cities."""
    backfill.log_remaining_gaps(run.database, run.settings, run.cities, run.origin)
