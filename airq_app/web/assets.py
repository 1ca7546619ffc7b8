"""Serve the static files and the Plotly bundle, compressed once and cached by the browser."""

import gzip
import zlib
from functools import cache
from importlib.resources import files
from mimetypes import guess_type
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

router = APIRouter(include_in_schema=False)
ASSET_PATHS = {path.name: path for path in Path(__file__).with_name("static").iterdir()}
ASSET_PATHS["plotly.js"] = Path(str(files("plotly") / "package_data" / "plotly.min.js"))


@cache
def get_asset_url(name: str) -> str:
    """Return the URL of the static file `name`, with a content checksum so that it can be cached indefinitely."""
    return f"/static/{name}?v={zlib.crc32(ASSET_PATHS[name].read_bytes()):x}"


@cache
def _compress_asset(name: str) -> bytes:
    """Return the gzip-compressed content of the static file `name`."""
    return gzip.compress(ASSET_PATHS[name].read_bytes(), compresslevel=6)


@router.get("/static/{name}")
def serve_asset(request: Request, name: str) -> Response:
    """Respond with the static file `name` and immutable cache headers, compressed if the client accepts gzip."""
    if name not in ASSET_PATHS:
        raise HTTPException(404)
    media_type, _ = guess_type(name)
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    if "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compress_asset(name), 200, headers | {"Content-Encoding": "gzip"}, media_type)
    return Response(ASSET_PATHS[name].read_bytes(), 200, headers, media_type)
