"""One run of a flow: the context that its tasks share, and its row in the database."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any

from prefect import Task, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.task_engine import TaskRunTimeoutError

from airq_core import clock
from airq_core.errors import AirqError, StoreError, UsageError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.operations.settings_check import check_city_names, load_config
from airq_core.operations.wrong_clock import recover_from_wrong_clock
from airq_core.settings.root import Settings
from airq_core.store import runs
from airq_core.store.cities import load_newest_observation_times
from airq_core.store.database import Database
from airq_core.store.watched_places import list_watched_cities, load_gazetteer, resolve_selected_cities
from tasks.orchestration import call_once, collapse_late_runs, forward_logs_to_prefect

log = logging.getLogger(__name__)

INTERRUPTED_TIMEOUT_SECONDS = 1

# A replay injects its clock here, because a flow's parameters are exposed to users.
CLOCK: ContextVar[Callable[[], datetime]] = ContextVar("clock", default=clock.now)

SECONDS_PER_MINUTE = 60

# All state is in the database, so no result is cached. HTTP requests are retried individually, inside their task.
define_task = partial(task, cache_policy=NO_CACHE, persist_result=False, retries=0)


class RunContext:
    """The state that the tasks of one flow run share.

    Attributes:
        cities: The cities that `city_names` selects, or else the watched cities.
        named_cities: Those that were named individually, and not through `all` or a province.
        watched_cities: Those of `cities` that get alerts.
        scope: How `cities` relates to the watched cities, as recorded with the run.
        problems: The failures so far. Any entry fails the run when it ends.
        settings_problems: Errors in the settings, which are reported but do not fail the run.
        forecast_cities: The cities that this run has forecast.
    """

    def __init__(
        self,
        settings: Settings,
        database: Database,
        city_names: Sequence[str] | None,
        as_of: datetime | None,
        settings_problems: Sequence[str] = (),
    ) -> None:
        self.settings = settings
        self.settings_problems = settings_problems
        self.database = database
        self.as_of = as_of
        self.now = CLOCK.get()
        self.cities = resolve_selected_cities(database, settings, city_names)
        self.named_cities = load_gazetteer(database, settings).resolve_explicit_names(city_names or settings.cities)
        all_watched_cities = list_watched_cities(database, settings, self.now()) if city_names else []
        if not all_watched_cities:  # as under cron with `--city`: the selected cities then count as watched
            all_watched_cities = self.cities
        self.watched_cities = [city for city in self.cities if city in all_watched_cities]
        self.scope: runs.RunScope = "named" if city_names else "watched"
        if set(all_watched_cities) != set(self.cities):
            self.scope = "one-off"
        self.problems: list[str] = []
        self.forecast_cities: list[str] = []
        self._origin = as_of

    @property
    def is_live(self) -> bool:
        """Whether the run has no `as_of`. Only a live run fetches and notifies."""
        return self.as_of is None

    @property
    def origin(self) -> datetime:
        """The forecast origin, fixed on first use: `as_of`, or else the current hour.

        It is the previous hour if that is the newest one observed in the run's cities.
        """
        if self._origin is None:
            current_hour = clock.floor_hour(self.now())
            with self.database.read() as connection:
                newest_times = load_newest_observation_times(connection, "hourly")
            newest_time = max((newest_times[city] for city in self.cities if city in newest_times), default=None)
            previous_hour = current_hour - clock.HOUR
            self._origin = previous_hour if newest_time == previous_hour else current_hour
        return self._origin

    def execute_task(self, step: Task, *arguments: Any) -> None:
        """Call `step(self, *arguments)`. An exception is added to `problems`, so that later tasks still run."""
        try:
            call_once(step, self, *arguments, orchestrated=FlowRunContext.get() is not None)
        except AirqError as error:
            self.problems.append(str(error))
        except TaskRunTimeoutError:
            self.problems.append(Message("run.step_timeout", step=step.name, limit=f"{step.timeout_seconds:g}"))
        except OSError as error:  # such as a full disk
            self.problems.append(join_sentences(Message("run.step_failed", step=step.name), str(error)))
        except Exception as error:
            log.exception("The step %s failed unexpectedly.", step.name)
            failure = Message("run.step_failed_with", step=step.name, kind=type(error).__name__)
            self.problems.append(join_sentences(failure, str(error)))

    def execute_tasks(self, steps: Sequence[Task]) -> None:
        """Call `execute_task` for each of `steps`, in order."""
        for step in steps:
            self.execute_task(step)


@contextmanager
def start_flow_run(
    flow_name: str, city_names: Sequence[str] | None, as_of: datetime | None = None
) -> Iterator[RunContext]:
    """Load the settings, open the database, record the run there, and yield its context.

    `as_of` makes the run a replay, and is floored to the hour in Beijing time. A live run saves the settings snapshot
    and calls `recover_from_wrong_clock`. A scheduled run also calls `collapse_late_runs`, which may abort it.

    Raises:
        UsageError: `as_of` is in the future.
        AirqError: On exit, if any task added to the run's `problems`.
    """
    now = CLOCK.get()
    if as_of is not None:
        as_of = clock.floor_hour(clock.to_beijing(as_of))
        if as_of > now():
            raise UsageError(f"{as_of:%Y-%m-%d %H:%M} lies in the future. It is now {now():%Y-%m-%d %H:%M} in Beijing.")
    is_live = as_of is None
    collapse_late_runs()
    config = load_config(fall_back=is_live)
    with forward_logs_to_prefect(), Database(config.settings.database) as database:
        gazetteer = load_gazetteer(database, config.settings, lazy=True)
        config = check_city_names(config, gazetteer, save=is_live)
        for problem in config.problems:
            log.warning("%s", problem)
        if is_live:
            recover_from_wrong_clock(database, now())
        run = RunContext(config.settings, database, city_names, as_of, config.problems)
        with _record_run(run, flow_name):
            yield run
        if run.problems:
            report = "\n".join(f"- {problem}" for problem in dict.fromkeys(run.problems))
            raise AirqError(f"The {flow_name} run did what it could, but:\n{report}")


@contextmanager
def _record_run(run: RunContext, flow_name: str) -> Iterator[None]:
    """Insert the run's database row, update its heartbeat while the block runs, and store its final state."""
    with run.database.write() as connection:
        run_id = runs.start_run(connection, flow_name, run.cities, run.as_of, run.now(), run.scope)
    finished = threading.Event()

    def send_heartbeats() -> None:
        while not finished.wait(runs.HEARTBEAT_INTERVAL.total_seconds()):
            with suppress(StoreError), run.database.write() as connection:
                runs.record_heartbeat(connection, run_id, run.now())

    threading.Thread(target=send_heartbeats, daemon=True).start()
    final_state: runs.FinalRunState = "interrupted"
    try:
        yield
        final_state = "failed" if run.problems else "completed"
    finally:
        finished.set()
        _store_final_state(run, run_id, final_state)


def _store_final_state(run: RunContext, run_id: int, final_state: runs.FinalRunState) -> None:
    """Store `final_state` and the run's problems.

    An interrupted run waits only briefly for the write lock: without a heartbeat, it counts as interrupted anyway.
    """
    is_interrupted = final_state == "interrupted"
    try:
        with run.database.write(INTERRUPTED_TIMEOUT_SECONDS if is_interrupted else None) as connection:
            runs.finish_run(connection, run_id, final_state, list(dict.fromkeys(run.problems)), run.now())
    except StoreError:
        if not is_interrupted:
            raise
