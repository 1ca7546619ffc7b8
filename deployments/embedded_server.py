"""The embedded Prefect server, which runs as a child process of the service."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from airq_core.errors import AirqError, UsageError
from airq_core.settings.root import Settings
from airq_core.settings.urls import build_sqlite_url
from deployments.addresses import build_local_url, is_loopback, open_listening_socket
from deployments.child_process import ChildProcess
from deployments.environment import (
    build_client_environment,
    ensure_prefect_home,
    get_api_url_path,
    get_auth_string,
    get_server_lock,
    is_server_reachable,
)

START_TIMEOUT_SECONDS = 300


def get_ui_url(settings: Settings) -> str:
    """Return the URL of the embedded server's web interface."""
    return build_local_url(settings.service.host, settings.service.port)


def get_api_url(settings: Settings) -> str:
    """Return the URL of the embedded server's API."""
    return f"{get_ui_url(settings)}/api"


@contextmanager
def start_embedded_server(settings: Settings) -> Iterator[ChildProcess]:
    """Start the server and yield its process, which stops on exit. Call `wait_for_server` before using it.

    While it runs, this holds the server lock and publishes the API URL for `find_embedded_api_url`.

    Raises:
        UsageError: `service.host` is not a loopback address, and no password is set.
        AirqError: This installation's server is already running, or the port is in use.
    """
    service = settings.service
    if not (is_loopback(service.host) or service.password):
        raise UsageError(
            f"service.host is {service.host}, where others could run code through Prefect. "
            "Set service.password, or keep 127.0.0.1 and use an SSH tunnel."
        )
    try:
        lock = get_server_lock(settings).acquire(timeout=2)
    except Timeout:
        raise AirqError(f"The service is already running for {settings.home}.") from None
    with lock:
        open_listening_socket(service.host, service.port, "service").close()
        get_api_url_path(settings).write_text(get_api_url(settings))
        try:
            command = ["deployments.server:run_prefect_server"]
            with ChildProcess("Prefect's server", command, _build_server_environment(settings)) as server:
                yield server
        finally:
            get_api_url_path(settings).unlink(missing_ok=True)


def wait_for_server(server: ChildProcess, settings: Settings) -> None:
    """Block until the server responds. Raise AirqError if it exits or START_TIMEOUT_SECONDS pass first."""
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    while not is_server_reachable(get_api_url(settings)):
        if not server.is_running or time.monotonic() > deadline:
            advice = f"It is safe to delete {ensure_prefect_home(settings)}, which holds only the history of runs."
            raise AirqError(f"Prefect's server did not start. {advice}")
        time.sleep(0.2)


def _build_server_environment(settings: Settings) -> dict[str, str]:
    """Build the environment variables that configure the embedded server's process."""
    home = ensure_prefect_home(settings)
    retention_period = f"P{settings.service.history_days}D"
    variables = {
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "ERROR",
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": build_sqlite_url(home / "prefect.db", "sqlite+aiosqlite"),
        "PREFECT_SERVER_DATABASE_TIMEOUT": "60",
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": get_ui_url(settings),
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
        "PREFECT_SERVER_SERVICES_DB_VACUUM_RETENTION_PERIOD": retention_period,
        "PREFECT_SERVER_UI_API_URL": "/api",  # so that the UI also works through a tunnel
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
    }
    if auth_string := get_auth_string(settings):
        variables["PREFECT_SERVER_API_AUTH_STRING"] = auth_string
    return build_client_environment(settings, get_api_url(settings)) | variables
