"""Prefect's server and UI, closed to cross-site requests: anyone who can use its API can run code on this machine."""

import logging
import os
from asyncio import CancelledError

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from airq_core.operations.settings_check import load_config
from deployments.addresses import has_foreign_origin, has_loopback_host
from deployments.environment import ensure_prefect_home


class SameOriginMiddleware:
    """ASGI middleware that rejects cross-origin requests and forbids framing.

    A CORS policy is not enough: forms, WebSockets, frames and DNS rebinding all bypass it.
    """

    def __init__(self, app: ASGIApp, has_password: bool) -> None:
        self._app = app
        self._has_password = has_password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_frame_options(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["X-Frame-Options"] = "DENY"
            await send(message)

        reason = None if scope["type"] == "lifespan" else self._get_rejection_reason(Headers(scope=scope))
        if reason:
            response = PlainTextResponse(reason, 403) if scope["type"] == "http" else WebSocketClose(1008)
            await response(scope, receive, send)
        else:
            await self._app(scope, receive, send_with_frame_options)

    def _get_rejection_reason(self, headers: Headers) -> str | None:
        """Return why a request with `headers` is rejected, or None if it is allowed."""
        if not self._has_password and not has_loopback_host(headers):
            return "Open this page as 127.0.0.1 or localhost. Any other name needs service.password to be set."
        if has_foreign_origin(headers):
            return "Requests from another site's page are refused."
        return None


def is_not_cancellation(record: logging.LogRecord) -> bool:
    """Return False for a log `record` of a CancelledError, which Prefect logs for a write that it later repeats."""
    return not (record.exc_info and isinstance(record.exc_info[1], CancelledError))


def run_prefect_server() -> None:
    """Run the embedded Prefect server until the process is stopped. This is a child process's entry point."""
    settings = load_config().settings
    service = settings.service
    os.chdir(ensure_prefect_home(settings))  # Prefect reads settings from files in the working directory, on import
    import uvicorn
    from prefect.server.api.server import create_app
    from prefect.server.database.dependencies import set_database_config

    from deployments.server_database import ImmediateTransactionConfig

    set_database_config(ImmediateTransactionConfig(os.environ["PREFECT_SERVER_DATABASE_CONNECTION_URL"]))
    app = SameOriginMiddleware(create_app(final=True), has_password=service.password is not None)
    logging.getLogger("prefect.server.services.task_run_recorder").addFilter(is_not_cancellation)
    uvicorn.run(app, host=service.host, port=service.port, log_config=None, timeout_graceful_shutdown=2)
