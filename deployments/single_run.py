"""Run one flow in this process."""

import logging
import os
from datetime import datetime
from importlib import import_module

from airq_core.settings.root import Settings
from deployments.environment import (
    build_client_environment,
    find_embedded_api_url,
    get_configured_api_url,
    is_server_reachable,
)

log = logging.getLogger(__name__)


def configure_prefect_client(settings: Settings) -> bool:
    """Set Prefect's environment variables for the external or embedded server, and return whether one is reachable.

    Call this before anything imports Prefect, which reads them on import.
    """
    api_url = get_configured_api_url() or find_embedded_api_url(settings)
    if api_url and not is_server_reachable(api_url):
        log.info("Prefect's server does not answer, so this run will not appear in its UI.")
        api_url = None
    os.environ.update(build_client_environment(settings, api_url))
    os.environ.setdefault("PREFECT_CLIENT_MAX_RETRIES", "1")  # the default of 5 takes a minute for each request
    return api_url is not None


def run_flow(name: str, cities: list[str] | None, as_of: datetime | None, orchestrated: bool) -> None:
    """Run the flow called `name`, through Prefect's server if `orchestrated`.

    Otherwise its function is called directly, because starting a temporary server would take longer than most runs.
    """
    from tasks.orchestration import call_once

    flow = getattr(import_module(f"flows.{name}"), name)
    call_once(flow, cities, as_of, orchestrated=orchestrated)


def flush_prefect_queues() -> None:
    """Send Prefect's queued logs and events, which would delay the exit once the server has stopped."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all(timeout=30)
    EventsWorker.drain_all(timeout=30)
