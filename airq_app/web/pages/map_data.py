"""The data that the map on a page loads: its outlines, and the frames of its slider."""

import json
import zlib
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from fastapi import APIRouter, Request, Response

from airq_app.web.context import CurrentContext
from airq_app.web.map_frames import build_map_data
from airq_app.web.rendering import create_page_translator
from airq_app.web.view import CurrentView
from airq_core.clock import floor_hour
from airq_core.domain.basemap import load_basemap, load_boundaries
from airq_core.domain.variables import Resolution
from airq_core.errors import UsageError

router = APIRouter()
MapVariable = Literal["aqi", "pm25", "pm10", "o3"]
COORDINATE_DECIMALS = 3


@router.get("/map/outlines")
def send_outlines(request: Request, context: CurrentContext) -> Response:
    """Respond with the lines of the base map, and those of `dashboard.boundaries` or else the error in reading them."""
    settings = context.settings
    path = settings.dashboard.get_boundaries_path(settings.home)
    modified_at = path.stat().st_mtime_ns if path and path.exists() else None
    return _build_revalidated_response(request, _serialize_outlines(path, modified_at))


@router.get("/map/frames")
def send_frames(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    resolution: Resolution = "daily",
    variable: MapVariable = "aqi",
) -> Response:
    """Respond with every city's frames as of `view`. All readers share one result until the data changes."""
    translator = create_page_translator(request)
    key = ("map", view.at, floor_hour(view.observed_until), resolution, variable, translator.language)
    with context.database.read() as connection:
        body = context.get_cached(
            connection,
            key,
            lambda: _encode_json(build_map_data(translator, connection, context, view, resolution, variable)),
        )
    return _build_revalidated_response(request, body)


@lru_cache(maxsize=1)
def _serialize_outlines(boundaries_path: Path | None, modified_at: int | None) -> bytes:
    """Encode each layer as lines of alternating longitudes and latitudes. `modified_at` is part of the cache's key."""
    layers: dict[str, Any] = vars(load_basemap()) | {"boundaries": []}
    error = None
    try:
        if boundaries_path:
            layers["boundaries"] = load_boundaries(boundaries_path)
    except UsageError as usage_error:
        error = str(usage_error)
    flat_layers = {
        name: [[round(degrees, COORDINATE_DECIMALS) for vertex in line for degrees in vertex] for line in lines]
        for name, lines in layers.items()
    }
    return _encode_json({"layers": flat_layers, "error": error})


def _encode_json(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode()


def _build_revalidated_response(request: Request, body: bytes) -> Response:
    """Respond with the JSON `body` and its ETag, or with a 304 if the browser already has it."""
    headers = {"ETag": f'W/"{zlib.crc32(body):x}"', "Cache-Control": "private, no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(body, 200, headers, "application/json")
