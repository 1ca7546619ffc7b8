"""Build the FastAPI application: its routes, middleware and error responses."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from datetime import datetime

from anyio import to_thread
from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware

from airq_app.web import api, assets, explanation_api, monitoring
from airq_app.web.background import BackgroundCache
from airq_app.web.context import AppContext, NoSuchPlaceError
from airq_app.web.pages import (
    advice,
    alerts,
    attainment,
    bulletin,
    city,
    docs,
    explanation,
    map_data,
    monthly_report,
    normalization,
    overview,
    verification,
)
from airq_app.web.parameters import format_validation_errors
from airq_app.web.rendering import render_page
from airq_app.web.request_guard import RequestGuard
from airq_app.web.search import find_similar_names
from airq_app.web.view import build_url, parse_view
from airq_core import __version__
from airq_core.clock import now
from airq_core.errors import StoreError, UsageError
from airq_core.i18n.messages import Message
from airq_core.settings.root import Settings
from airq_core.store.database import Database

# More threads would only contend for the GIL, while each holds a connection and its tables.
WORKER_THREADS = 6
# The modules whose routes /docs describes. `make phrases` collects their descriptions for translation.
API_MODULES = (api, explanation_api, monitoring)
JSON_ERROR_PATH_PREFIXES = ("/api/", "/healthz", "/metrics")


def create_app(settings: Settings, database: Database, clock: Callable[[], datetime] = now) -> FastAPI:
    """Create the dashboard and API application. With any `clock` but the real one, every page is marked as a replay."""
    app = FastAPI(
        title="airq-forecast",
        summary="Unofficial air-quality forecasts for Chinese cities. Times without a zone are Beijing time.",
        version=__version__,
        docs_url=None,  # FastAPI's documentation pages load scripts from the internet, so `pages.docs` replaces them
        redoc_url=None,
        lifespan=_limit_worker_threads,
    )
    context = AppContext(settings, database, clock)
    app.state.context = context
    app.state.background = BackgroundCache()
    for page in (
        overview,
        map_data,
        explanation,
        city,
        verification,
        monthly_report,
        attainment,
        normalization,
        advice,
        bulletin,
        alerts,
        docs,
    ):
        app.include_router(page.router, include_in_schema=False, dependencies=[Depends(parse_view)])
    for module in (*API_MODULES, assets):
        app.include_router(module.router)
    for error_type in (HTTPException, RequestValidationError, UsageError, StoreError):
        app.add_exception_handler(error_type, _handle_error)
    app.add_middleware(GZipMiddleware, compresslevel=3)
    app.add_middleware(RequestGuard, get_secret=context.live_settings.get_secret)
    return app


@asynccontextmanager
async def _limit_worker_threads(app: FastAPI) -> AsyncIterator[None]:
    """Limit the thread pool that runs the routes to `WORKER_THREADS`, as the application's lifespan handler."""
    to_thread.current_default_thread_limiter().total_tokens = WORKER_THREADS
    yield


def _handle_error(request: Request, error: Exception) -> Response:
    """Respond to `error` with JSON on API paths, and otherwise with the error page.

    For an unknown place, the page links to similar names.
    """
    if isinstance(error, StoreError):
        logging.getLogger(__name__).error("%s", error)
    status, detail = _get_status_and_detail(error)
    if request.url.path.startswith(JSON_ERROR_PATH_PREFIXES):
        return JSONResponse({"detail": detail}, status)
    # A name in the path, as in /cities/{city}, is retried through the `city` parameter of /cities.
    search_path = "/cities" if request.path_params else request.url.path
    parameters = dict(request.query_params)
    if request.path_params:
        parameters = {name: parameters[name] for name in ("at", "outcome") if name in parameters}
    suggestions = None
    if isinstance(error, NoSuchPlaceError):
        similar_names = find_similar_names(request.app.state.context, error.requested_name)
        suggestions = {
            build_url(search_path, **parameters | {"city": name}): (name, aliases)
            for name, aliases in similar_names.items()
        }
    return render_page(
        request, "error", status, status_code=status, detail=detail, suggestions=suggestions, search_path=search_path
    )


def _get_status_and_detail(error: Exception) -> tuple[int, str]:
    """Return the HTTP status code and the user-facing message for `error`."""
    match error:
        case HTTPException(detail="Not Found"):
            return 404, Message("web.not_found")
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            return 422, format_validation_errors(error.errors())
        case StoreError():
            return 503, "The database cannot be reached. `airq status` on the server says why."
    return 400, str(error)
