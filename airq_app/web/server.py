"""Serve the dashboard with uvicorn, in the foreground or in a background thread."""

import socket
from collections.abc import Callable
from datetime import datetime
from threading import Thread
from typing import Self

import uvicorn

from airq_app.web.app import create_app
from airq_core.clock import now
from airq_core.errors import UsageError
from airq_core.settings.root import Settings
from airq_core.store.database import Database
from deployments.addresses import build_local_url, is_loopback, open_listening_socket


class DashboardServer:
    """A uvicorn server on a socket that is already listening, so a request made before it starts just waits.

    Call `run` to serve in the foreground, or use it as a context manager to serve in a background thread.
    """

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.url = build_local_url(host, port)
        self._uvicorn = uvicorn.Server(config)
        self._listener = listener
        self._thread = Thread(target=self.run, daemon=True)

    def run(self) -> None:
        """Serve requests until shutdown, and then close the socket."""
        with self._listener:
            self._uvicorn.run([self._listener])

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._uvicorn.should_exit = True
        self._thread.join()


def create_dashboard_server(
    settings: Settings, database: Database, clock: Callable[[], datetime] = now
) -> DashboardServer:
    """Listen on the configured host and port, and return a server that has not started serving yet.

    Raises:
        UsageError: If `dashboard.host` is not a loopback address and `dashboard.secret` is unset.
    """
    host = settings.dashboard.host
    if not is_loopback(host) and settings.dashboard.secret is None:
        raise UsageError(
            f"The dashboard will not listen on {host!r} without a secret, because anyone who reached it could amend "
            "forecasts. Set secret under [dashboard] in airq.toml, or AIRQ_DASHBOARD__SECRET."
        )
    app = create_app(settings, database, clock)
    listener = open_listening_socket(host, settings.dashboard.port, "dashboard")
    # Accepted connections inherit this. Without it, each keep-alive response waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=5
    )
    return DashboardServer(config, listener)
