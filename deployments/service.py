"""The live service: Prefect's server, the dashboard and the scheduler, supervised until a stop signal arrives."""

import logging
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from airq_core.errors import AirqError
from airq_core.settings.root import Settings
from deployments.addresses import open_listening_socket
from deployments.child_process import ChildProcess
from deployments.embedded_server import get_api_url, get_ui_url, start_embedded_server, wait_for_server
from deployments.environment import build_client_environment, get_configured_api_url, is_server_reachable
from deployments.service_lock import register_running_service

log = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
POLL_SECONDS = 0.5


def run_service(settings: Settings, dashboard: Sequence[str]) -> None:
    """Start the child processes, and restart any that exits, until a stop signal arrives.

    `dashboard` is the dashboard's `ChildProcess` command. Prefect's server is not started if PREFECT_API_URL is set.
    """
    common_environment = {"AIRQ_HOME": str(settings.home)}
    with suppress(KeyboardInterrupt), handle_stop_signals(), register_running_service(settings), ExitStack() as stack:
        children = []
        external_api_url = get_configured_api_url()
        if external_api_url is None:
            children.append(stack.enter_context(start_embedded_server(settings)))
        elif not is_server_reachable(external_api_url):
            raise AirqError("The server in PREFECT_API_URL does not answer. Start it, or unset that variable.")
        open_listening_socket(settings.dashboard.host, settings.dashboard.port, "dashboard").close()
        children.append(stack.enter_context(ChildProcess("The dashboard", dashboard, common_environment)))
        if external_api_url is None:
            wait_for_server(children[0], settings)
            log.info("Prefect's UI: %s", get_ui_url(settings))
        scheduler_environment = (
            build_client_environment(settings, external_api_url or get_api_url(settings)) | common_environment
        )
        scheduler = ChildProcess("The scheduler", ["deployments.schedules:run_scheduler"], scheduler_environment)
        children.append(stack.enter_context(scheduler))
        while True:
            for child in children:
                child.restart_if_exited()
            time.sleep(POLL_SECONDS)
    log.info("Stopped.")


@contextmanager
def handle_stop_signals() -> Iterator[None]:
    """Make each of STOP_SIGNALS raise KeyboardInterrupt inside the block, unless it is ignored, as under `nohup`."""
    handled_signals = [
        signal_number for signal_number in STOP_SIGNALS if signal.getsignal(signal_number) != signal.SIG_IGN
    ]
    original_handlers = {
        signal_number: signal.signal(signal_number, signal.default_int_handler) for signal_number in handled_signals
    }
    try:
        yield
    finally:
        for signal_number, handler in original_handlers.items():
            signal.signal(signal_number, handler)
