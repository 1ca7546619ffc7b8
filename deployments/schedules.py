"""The scheduler process: it deploys the four flows, runs them on schedule, and retrains when a fit becomes due."""

import asyncio
import logging
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from operator import attrgetter
from queue import SimpleQueue
from typing import cast
from uuid import UUID

import httpx
from prefect import Flow, get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.schedules import CronSchedule
from prefect.deployments import run_deployment
from prefect.deployments.runner import DeploymentApplyError, EntrypointType
from prefect.runner import Runner
from prefect.states import Crashed

from airq_core import clock
from airq_core.errors import AirqError, StoreError, UsageError
from airq_core.operations.settings_check import ServiceConfig, check_city_names, load_config
from airq_core.operations.settings_notification import notify_settings_problems
from airq_core.settings.root import Settings, get_settings_mtime
from airq_core.settings.service import ServiceSettings
from airq_core.store.database import Database
from airq_core.store.runs import list_recent_runs
from airq_core.store.trainings import find_due_fits
from airq_core.store.watched_places import load_gazetteer, resolve_selected_cities
from deployments.environment import ensure_prefect_home, find_embedded_api_url, get_configured_api_url
from flows.backfill import backfill
from flows.daily import daily
from flows.hourly import hourly
from flows.train import train
from tasks.orchestration import cancel_overdue_runs

log = logging.getLogger(__name__)

FLOWS: tuple[Flow, ...] = (hourly, daily, backfill, train)
RETRAINING_FLOWS = ("train", "hourly", "daily")
POLL_SECONDS = 5
DUE_CHECK_SECONDS = 60


def deploy_flow(flow: Flow, runner: Runner, settings: Settings) -> UUID:
    """Deploy `flow` on `runner` with its cron schedule from `settings`, and return the deployment's ID.

    The runner gets the flow object, because loading it by name would put the working directory first on `sys.path`.
    """
    cron = getattr(settings.service, f"{flow.name}_cron")
    try:
        schedule = CronSchedule(cron=cron, timezone="Asia/Shanghai")
    except ValueError:
        raise UsageError(f"service.{flow.name}_cron is {cron!r}. Write five cron fields, like '30 * * * *'.") from None
    deployment_id = runner.add_flow(
        flow, name=flow.name, schedules=[schedule], entrypoint_type=EntrypointType.MODULE_PATH
    )
    return cast(UUID, deployment_id)  # `add_flow` returns a coroutine only inside an event loop


def run_scheduler() -> None:
    """Run the scheduler until one of its threads fails, then raise AirqError so that the supervisor restarts it."""
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    settings = _load_checked_config().settings
    prefect_home = ensure_prefect_home(settings)
    # A stopped runner leaves an empty directory under `runner_storage` in the temporary directory.
    shutil.rmtree(prefect_home / "runner_storage", ignore_errors=True)
    tempfile.tempdir = str(prefect_home)
    failures: SimpleQueue[BaseException | None] = SimpleQueue()
    threading.excepthook = lambda hook_arguments: failures.put(hook_arguments.exc_value)
    try:
        _start_scheduler_threads(settings)
    except (httpx.HTTPError, DeploymentApplyError) as error:
        failures.put(error)
    raise AirqError(f"The scheduler cannot go on: {failures.get()!r}")


def _start_scheduler_threads(settings: Settings) -> None:
    """Deploy the flows, clean up their stale runs, and start the runner, retraining and settings-watcher threads.

    Each flow has a separate runner with one slot, so training never delays fetching. The slots exist only in this
    process, whereas Prefect's concurrency limits would outlive a killed run.
    """
    runners = {
        flow.name: Runner(flow.name, query_seconds=POLL_SECONDS, prefetch_seconds=0, limit=1, pause_on_shutdown=False)
        for flow in FLOWS
    }
    deployment_ids = {flow.name: deploy_flow(flow, runners[flow.name], settings) for flow in FLOWS}
    for deployment_id in deployment_ids.values():
        cancel_overdue_runs(deployment_id)
    if find_embedded_api_url(settings) == get_configured_api_url():
        _mark_unfinished_runs_crashed(list(deployment_ids.values()))
    for runner in runners.values():
        threading.Thread(target=_run_runner_forever, args=[runner], daemon=True).start()
    for thread_target in (_run_retraining_loop, _watch_settings_file):
        threading.Thread(target=thread_target, args=[deployment_ids, settings], daemon=True).start()


def _run_runner_forever(runner: Runner) -> None:
    """Run `runner` in this thread, and raise AirqError if it ever stops."""
    asyncio.run(runner.start())
    raise AirqError(f"The runner of the {runner.name} flow stopped.")


def _run_deployments(deployment_ids: dict[str, UUID], run_name: str, flow_names: tuple[str, ...]) -> dict[str, bool]:
    """Run the deployments of `flow_names` in sequence as `run_name`, and return whether each completed."""
    runs = {
        name: cast(FlowRun, run_deployment(deployment_ids[name], flow_run_name=run_name, poll_interval=2))
        for name in flow_names
    }
    return {name: run.state_type == StateType.COMPLETED for name, run in runs.items()}


def run_catch_up_flows(settings: Settings, run_flows: Callable[[tuple[str, ...]], dict[str, bool]]) -> None:
    """Forecast, backfill, and then, unless a training completed in the last day, train and forecast again.

    `run_flows` runs the named flows in sequence, and returns whether each completed. Failures are logged.
    """
    completed = run_flows(("hourly", "daily", "backfill"))
    if not _has_recent_training(settings, clock.now()):
        completed |= run_flows(RETRAINING_FLOWS)
    if failed_flows := [name for name in completed if not completed[name]]:
        advice = "Each is tried again on its schedule. `airq doctor` checks the feeds."
        log.warning("Still behind: %s failed, for the reasons above. %s", ", ".join(failed_flows), advice)
    else:
        log.info("Caught up. The flows now follow their schedules.")


def _run_retraining_loop(deployment_ids: dict[str, UUID], settings: Settings) -> None:
    """Run the catch-up flows once, then call `train_if_due` every DUE_CHECK_SECONDS forever."""
    retrain = partial(_run_deployments, deployment_ids, "refit", RETRAINING_FLOWS)
    run_catch_up_flows(settings, partial(_run_deployments, deployment_ids, "on start"))
    attempted: set[tuple[str, str]] = set()
    while True:
        with suppress(AirqError):  # the flows report the same error
            attempted = train_if_due(_load_checked_config().settings, retrain, attempted)
        time.sleep(DUE_CHECK_SECONDS)


def _load_checked_config() -> ServiceConfig:
    """Load the settings, check their city names and save the snapshot. If the store is down, only load them."""
    config = load_config()
    with suppress(StoreError), Database(config.settings.database) as database:
        return check_city_names(config, load_gazetteer(database, config.settings, lazy=True), save=True)
    return config


def _watch_settings_file(deployment_ids: dict[str, UUID], settings: Settings) -> None:
    """Poll the settings file forever, and handle each edit.

    Log its errors and send them to the alert channels, warn of changes that need a restart, and run the catch-up flows
    if it adds cities.
    """
    modified_at = None
    while True:
        time.sleep(POLL_SECONDS)
        if get_settings_mtime() == modified_at:
            continue
        modified_at = get_settings_mtime()
        with suppress(AirqError, OSError):  # the flows report the same error
            config = _load_checked_config()
            for problem in config.problems:
                log.warning("%s", problem)
            for name in list_restart_settings(settings, config.settings):
                log.warning("%s has changed. Restart `airq up` to apply it.", name)
            notify_settings_problems(config.settings, config.problems)
            new_names = _find_new_names(settings, config.settings)
            settings = config.settings
            if new_names:
                log.info("Now watching %s too.", ", ".join(new_names))
                run_catch_up_flows(settings, partial(_run_deployments, deployment_ids, "new city"))


def list_restart_settings(previous: Settings, current: Settings) -> list[str]:
    """Return the names of the changed settings that are applied only when the service starts."""
    names = ["database_url", "dashboard.host", "dashboard.port"]
    names += [f"service.{name}" for name in ServiceSettings.model_fields]
    if current.dashboard.secret is None:
        names.append("dashboard.secret")
    return [name for name in names if attrgetter(name)(previous) != attrgetter(name)(current)]


def _find_new_names(previous: Settings, current: Settings) -> list[str]:
    """Return the valid names in `current.cities` and its groups that `previous` lacked."""
    with Database(current.database) as database:
        previous_names = load_gazetteer(database, previous).flatten_setting(previous.cities, "cities", [])
        current_names = load_gazetteer(database, current).flatten_setting(current.cities, "cities", [])
    return [name for name in current_names if name not in previous_names]


def train_if_due(
    settings: Settings, retrain: Callable[[], object], attempted: set[tuple[str, str]]
) -> set[tuple[str, str]]:
    """Call `retrain` if a fit outside `attempted` is due, unless a backfill or a training is running.

    A fit is due when it was withdrawn, or when history that it lacked has arrived.

    Returns:
        The (model, city) of the fits that are still due. Pass them as the next call's `attempted`, which leaves them
        to the nightly training, so that a failing fit is not retried in a loop.
    """
    with Database(settings.database) as database:
        cities = resolve_selected_cities(database, settings, None)

        def load_due_fits() -> set[tuple[str, str]]:
            with database.read() as connection:
                return find_due_fits(connection, cities)

        with database.read() as connection:
            latest_runs = [
                run for flow in ("backfill", "train") for run in list_recent_runs(connection, clock.now(), flow, 1)
            ]
        if any(run.state == "running" for run in latest_runs):
            return attempted
        due_fits = load_due_fits()
        if due_fits <= attempted:
            return due_fits
        retrain()
        return load_due_fits()


def _has_recent_training(settings: Settings, now: datetime) -> bool:
    """Return whether live training runs that completed in the day before `now` cover every watched city."""
    with Database(settings.database) as database:
        cities = set(resolve_selected_cities(database, settings, None))
        with database.read() as connection:
            runs = list_recent_runs(connection, now, "train")
    recent_runs = [
        run for run in runs if run.state == "completed" and not run.as_of and run.started_at > now - clock.DAY
    ]
    return cities <= {city for run in recent_runs for city in run.cities}


def _mark_unfinished_runs_crashed(deployment_ids: list[UUID]) -> None:
    """Mark the unfinished runs of `deployment_ids` as crashed.

    Call this only for the embedded server: no other process serves it, so those runs died with the last scheduler.
    """
    unfinished_states = {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}
    query = FlowRunFilter.model_validate({"deployment_id": {"any_": deployment_ids}, "state": unfinished_states})
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=query):
            client.set_flow_run_state(run.id, Crashed(message="The service stopped during this run."), force=True)
