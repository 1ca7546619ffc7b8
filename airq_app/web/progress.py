"""Report the service's progress, for pages that have no forecast to show yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Row

from airq_app.web.context import AppContext
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.operations.health import MONITORED_FLOWS
from airq_core.store.fetches import load_fetches_since
from airq_core.store.runs import list_recent_runs
from airq_core.store.watched_places import filter_unwatched_names
from deployments.service_lock import find_running_service

# After this long without a run, assume that no external timer or worker is running the flows either.
RUN_INACTIVITY_TIMEOUT = 2 * HOUR


@dataclass(frozen=True)
class ServiceProgress:
    """The state of the service and its flows, for one city or for the installation."""

    is_live: bool  # whether the service, a timer or a worker runs the flows on a schedule
    is_watched: bool
    cities_are_fixed: bool  # whether the running service takes its cities from AIRQ_CITIES
    runs: dict[str, Row | None]  # the newest live run of each flow, in the order of a first start
    fetched_archive_days: int
    expected_archive_days: int

    @property
    def is_fetching(self) -> bool:
        """Whether the hourly flow, which issues the first forecast, is running or about to start."""
        run = self.runs["hourly"]
        return self.is_live and (run is None or run.state == "running")

    @property
    def has_failed(self) -> bool:
        """Whether a flow's newest run reported problems, unless the first forecast is still being fetched."""
        return not self.is_fetching and any(run and run.problems for run in self.runs.values())


def load_service_progress(context: AppContext, city: str | None = None) -> ServiceProgress:
    """Load the service's progress for `city`, or for the whole installation if it is None."""
    settings = context.settings
    now = context.clock()
    backfill_days = settings.feeds.backfill_days if settings.feeds.enabled else 0
    with context.database.read() as connection:
        runs = {flow: _find_newest_live_run(list_recent_runs(connection, now, flow), city) for flow in MONITORED_FLOWS}
        archive_fetches = load_fetches_since(connection, "archive", floor_day(now) - backfill_days * DAY)
    service = find_running_service(settings)
    last_activity = max((run.finished_at or run.started_at for run in runs.values() if run), default=datetime.min)
    is_run_externally = bool(settings.cities) and now - last_activity < RUN_INACTIVITY_TIMEOUT
    return ServiceProgress(
        is_live=bool(service) or is_run_externally,
        is_watched=not (city and filter_unwatched_names(context.database, settings, [city])),
        cities_are_fixed=bool(service and service.cities_are_fixed),
        runs=runs,
        fetched_archive_days=sum(fetch.problem is None for fetch in archive_fetches.values()),
        expected_archive_days=backfill_days,
    )


def _find_newest_live_run(runs: Sequence[Row], city: str | None) -> Row | None:
    """Return the first of `runs`, which are newest first, that is not a replay and includes `city` if one is given."""
    return next((run for run in runs if not run.as_of and (not city or city in run.cities)), None)
