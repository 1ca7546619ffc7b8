"""Interaction with Prefect's server. A flow's work never depends on that server being available."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from copy import copy
from datetime import UTC, datetime, timedelta
from functools import wraps
from itertools import product
from typing import Any
from uuid import UUID

import httpx
from prefect import Flow, Task, get_client
from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun
from prefect.context import FlowRunContext
from prefect.exceptions import Abort
from prefect.logging.handlers import APILogHandler
from prefect.states import Cancelled
from prefect.task_engine import TaskRunTimeoutError
from prefect.utilities.timeout import timeout

from airq_core.errors import AirqError

log = logging.getLogger(__name__)

LOGGED_PACKAGES = ("airq_core", "tasks")
SCHEDULED_TAG = "auto-scheduled"  # Prefect sets it on the runs that a schedule creates
LATE_RUN_MESSAGE = "One run stands for all that were late."


def call_once(flow_or_task: Flow | Task, *arguments: Any, orchestrated: bool) -> None:
    """Run the function of a flow or task exactly once, within its timeout.

    If `orchestrated`, it is called through Prefect. It is called directly otherwise, and also if the server fails
    before the function has started.
    """
    outcome: Future[None] = Future()

    @wraps(flow_or_task.fn)
    def call_and_record_outcome(*positional: Any, **keywords: Any) -> None:
        outcome.set_running_or_notify_cancel()
        try:
            outcome.set_result(flow_or_task.fn(*positional, **keywords))
        except Exception as error:
            outcome.set_exception(error)
            raise

    if orchestrated:
        instrumented: Any = copy(flow_or_task)
        instrumented.fn = call_and_record_outcome
        try:
            return instrumented(*arguments)
        except Exception as error:
            if outcome.running() or (outcome.done() and outcome.exception() is error):
                raise  # the function timed out or failed, so the server is not the cause
            log.info(
                "Prefect's server failed (%s), so its UI may not show %s.", type(error).__name__, flow_or_task.name
            )
        if outcome.done():
            return outcome.result()
    with timeout(flow_or_task.timeout_seconds, TaskRunTimeoutError):
        return flow_or_task.fn(*arguments)


@contextmanager
def suppress_server_errors(consequence: str) -> Iterator[None]:
    """Suppress HTTP errors from Prefect's server, and log their `consequence` instead of failing the run."""
    try:
        yield
    except httpx.HTTPError as error:
        log.info("Prefect's server failed (%s), so %s.", type(error).__name__, consequence)


@contextmanager
def forward_logs_to_prefect() -> Iterator[None]:
    """Send the logs of `LOGGED_PACKAGES`, from INFO up, to the flow run's Prefect page. Outside a run, do nothing.

    A deployment's run has no CLI command to print its logs and its final error, so they also go to stderr.
    """
    context = FlowRunContext.get()
    if not (context and context.flow and context.flow_run):
        yield
        return
    handlers: list[logging.Handler] = [APILogHandler()]
    is_deployment_run = context.flow_run.deployment_id is not None
    if is_deployment_run:
        stderr_handler = logging.StreamHandler()
        stderr_handler.setFormatter(logging.Formatter(f"%(asctime)s {context.flow.name}: %(message)s", "%F %T"))
        handlers.append(stderr_handler)
    loggers = [logging.getLogger(package) for package in LOGGED_PACKAGES]
    for logger, handler in product(loggers, handlers):
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        logger.propagate = False
    try:
        yield
    except AirqError as error:
        if is_deployment_run:
            log.error("%s", error)
        raise
    finally:
        for logger, handler in product(loggers, handlers):
            logger.removeHandler(handler)


def publish_artifact(key: str, render_markdown: Callable[[], str], description: str) -> None:
    """Publish the result of `render_markdown` as a Prefect artifact. Outside a flow run, it is not called."""
    if FlowRunContext.get():
        create_markdown_artifact(render_markdown(), key=key, description=description)


def collapse_late_runs() -> None:
    """Cancel redundant late runs of the current deployment. Do nothing unless a schedule created the current run.

    Every run works at the present time, so one is enough. This run cancels itself and raises `Abort` if a newer one has
    started, and otherwise cancels the overdue queued runs. Server errors are only logged. A deployment concurrency
    limit is not used, because its slot outlives a killed run.
    """
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if not (run and run.deployment_id and SCHEDULED_TAG in run.tags):
        return
    with suppress_server_errors("late runs stay in its queue"), get_client(sync_client=True) as client:
        if _has_newer_started_run(client, run):
            client.set_flow_run_state(run.id, Cancelled(message=LATE_RUN_MESSAGE), force=True)
            raise Abort(LATE_RUN_MESSAGE)
        cancel_overdue_runs(run.deployment_id)


def _has_newer_started_run(client: SyncPrefectClient, run: FlowRun) -> bool:
    """Return whether a scheduled run of the same deployment, due later than `run`, has already started."""
    now = datetime.now(UTC)
    earliest_start = (run.expected_start_time or now) + timedelta(seconds=1)  # `after_` is inclusive
    newer_runs = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [run.deployment_id]},
            "state": {"type": {"any_": ["PENDING", "RUNNING", "COMPLETED"]}},
            "expected_start_time": {"after_": earliest_start, "before_": now},
            "tags": {"all_": [SCHEDULED_TAG]},
        }
    )
    return bool(client.read_flow_runs(flow_run_filter=newer_runs, limit=1))


def cancel_overdue_runs(deployment_id: UUID) -> None:
    """Cancel the deployment's queued runs that are past their scheduled time, except those that a user requested."""
    overdue_runs = FlowRunFilter.model_validate(
        {
            "deployment_id": {"any_": [deployment_id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "expected_start_time": {"before_": datetime.now(UTC)},
            "tags": {"all_": [SCHEDULED_TAG]},
        }
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=overdue_runs):
            client.set_flow_run_state(run.id, Cancelled(message=LATE_RUN_MESSAGE), force=True)
