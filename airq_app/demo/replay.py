"""Run the flows over a recorded episode in a temporary installation, with a simulated clock and mock feeds."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from airq_app.demo.history_import import import_history
from airq_app.demo.mock_feed_server import MockFeedServer
from airq_app.demo.recording import Recording
from airq_core.clock import DAY, floor_hour
from airq_core.errors import AirqError
from airq_core.operations.backup import create_backup
from airq_core.settings.root import Settings, load_settings
from airq_core.sources.cnemc.fetching import fetch_missed_stations, fetch_stations
from airq_core.store.database import Database
from deployments.addresses import find_free_port
from deployments.embedded_server import start_embedded_server, wait_for_server
from deployments.environment import build_no_proxy_environment
from deployments.single_run import configure_prefect_client, flush_prefect_queues, run_flow

log = logging.getLogger(__name__)

DAYS_BEFORE_EPISODE = 2  # the simulated service starts this many days before the episode
MAX_BACKFILL_DAYS = 400
# A recording with weather imports its years. Its backfill fetches the past forecasts of a first night.
PAST_FORECAST_DAYS = 41
# A city's stations nearly repeat one series, so a pass over all of them equals many passes over the city.
POA_EPOCHS_WITH_STATIONS = 1
# Times of day.
STARTUP_TIME = timedelta(hours=2, minutes=45)
MORNING_RUN_TIME = timedelta(hours=8, minutes=50)
EVENING_RUN_TIME = timedelta(hours=17, minutes=50)


@dataclass(frozen=True)
class EpisodeReplay:
    """A temporary installation that replays `recording`. `open_replay` creates one."""

    recording: Recording
    feeds: MockFeedServer
    settings: Settings
    database: Database
    problems: list[str] = field(default_factory=list)  # the error messages of failed flow runs

    def get_current_time(self) -> datetime:
        """Return the simulated time."""
        return self.feeds.now

    @property
    def snapshot_time(self) -> datetime:
        """The time of the evening run on the day before the episode."""
        return self.recording.first_day - DAY + EVENING_RUN_TIME

    @property
    def snapshot_path(self) -> Path:
        """The path of the database backup that is taken at `snapshot_time`."""
        return self.settings.home / "eve.db"

    def run_episode(self) -> None:
        """Load the history and train, then run the hourly and daily flows each evening, and after the episode.

        It points the tasks' `CLOCK` at the simulated time, and backs up the database to `snapshot_path` at
        `snapshot_time`. The errors of failed flows are appended to `problems`.
        """
        from tasks.run import CLOCK

        CLOCK.set(self.get_current_time)
        first_day = self.recording.first_day - DAYS_BEFORE_EPISODE * DAY
        last_day = self.recording.episode_days[-1]
        if self.recording.weather:
            log.info("Importing the years of observations and observed weather.")
            import_history(self.database, self.recording, floor_hour(self.get_current_time()))
        self._run_flows(self.get_current_time(), "backfill", "hourly", "train")
        with _suppress_task_info_logs():
            for day_offset in range((last_day - first_day).days + 1):
                day = first_day + day_offset * DAY
                self._run_flows(day + EVENING_RUN_TIME, "hourly", "daily")
                if self.get_current_time() == self.snapshot_time:
                    create_backup(self.database, self.snapshot_path)
            self._run_flows(last_day + DAY + MORNING_RUN_TIME, "hourly", "daily")

    def _run_flows(self, time: datetime, *flow_names: str) -> None:
        """Set the simulated clock to `time`, and run the flows in order.

        As in the live service, a failed flow does not stop the next. Its message is appended to `problems`.
        """
        self.feeds.now = time
        log.info("Replaying %s: %s.", f"{time:%Y-%m-%d %H:%M}", ", ".join(flow_names))
        for flow_name in flow_names:
            try:
                if flow_name == "hourly" and self.recording.stations:  # in place of the hourly runs that are skipped
                    fetch_stations(self.database, self.settings, time)
                    fetch_missed_stations(self.database, self.settings, time)
                # To save time, the stations get no per-city fits. The shared models serve them.
                run_flow(flow_name, self.recording.cities if flow_name == "train" else None, None, orchestrated=True)
            except AirqError as error:
                self.problems.append(str(error))


@contextmanager
def open_replay(recording: Recording, seed: int = 0) -> Iterator[EpisodeReplay]:
    """Start mock feeds, a Prefect server and a database for `recording` in a temporary home directory.

    `os.environ` is replaced inside the block, so that the user's settings, database, alert channels and Prefect
    server are never used. `seed` is that of the models.
    """
    start = recording.first_day - DAYS_BEFORE_EPISODE * DAY + STARTUP_TIME
    with ExitStack() as stack:
        home = stack.enter_context(TemporaryDirectory(prefix="airq-demo-", ignore_cleanup_errors=True))
        feeds = stack.enter_context(
            MockFeedServer(recording.history.hourly, start, recording.weather, recording.stations)
        )
        stack.enter_context(patch.dict(os.environ, _build_environment(recording, feeds, home, seed), clear=True))
        settings = load_settings()
        log.info("Starting Prefect's server.")
        server = stack.enter_context(start_embedded_server(settings))
        database = stack.enter_context(Database(settings.database))
        wait_for_server(server, settings)
        configure_prefect_client(settings)
        stack.callback(flush_prefect_queues)
        yield EpisodeReplay(recording, feeds, settings, database)


def _build_environment(recording: Recording, feeds: MockFeedServer, home: str, seed: int) -> dict[str, str]:
    """Copy `os.environ`, with every AIRQ_ and PREFECT_ variable replaced by the replay's settings."""
    inherited = {
        name: value for name, value in os.environ.items() if not name.upper().startswith(("AIRQ_", "PREFECT_"))
    }
    recorded_days = (feeds.now - recording.history.hourly.start).days
    replay_settings = {
        "AIRQ_HOME": home,
        "AIRQ_CITIES": ",".join([*recording.cities, *(station.name for station in recording.stations)]),
        "AIRQ_MODELS__SEED": str(seed),
        "AIRQ_SERVICE__PORT": str(find_free_port()),
        "AIRQ_DASHBOARD__PORT": "0",
        "AIRQ_FEEDS__BACKFILL_DAYS": str(
            min(recorded_days, PAST_FORECAST_DAYS if recording.weather else MAX_BACKFILL_DAYS)
        ),
    }
    if recording.stations:
        replay_settings["AIRQ_MODELS__POA_VMD_LSTM__EPOCHS"] = str(POA_EPOCHS_WITH_STATIONS)
    return inherited | replay_settings | feeds.environment_variables | build_no_proxy_environment("127.0.0.1")


@contextmanager
def _suppress_task_info_logs() -> Iterator[None]:
    """Hide other modules' INFO records from the terminal inside the block. They still reach Prefect's UI."""

    def should_emit(record: logging.LogRecord) -> bool:
        return record.name == log.name or record.levelno > logging.INFO

    handlers = list(logging.getLogger("airq_app").handlers)
    for handler in handlers:
        handler.addFilter(should_emit)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(should_emit)
