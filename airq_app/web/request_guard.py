"""Middleware that authenticates every request, blocks cross-site writes and adds security headers."""

from base64 import b64decode
from collections.abc import Callable
from hmac import compare_digest

from pydantic import SecretStr
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from airq_app.web.rendering import render_unauthorized
from deployments.addresses import has_foreign_origin, has_loopback_host

MAX_BODY_BYTES = 64_000
SECURITY_HEADERS = {
    # Plotly writes inline styles.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class RequestGuard:
    """ASGI middleware that rejects disallowed requests and adds `SECURITY_HEADERS` to every response."""

    def __init__(self, app: ASGIApp, get_secret: Callable[[], SecretStr | None]) -> None:
        self.app = app
        self._get_secret = get_secret

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        rejection = self._check_request(Request(scope)) if scope["type"] == "http" else None
        handler = rejection or self.app
        await handler(scope, receive, send_with_headers)

    def _check_request(self, request: Request) -> Response | None:
        """Return the error response for a disallowed request, or None to let it through.

        Every request needs the secret or, if none is set, a loopback Host. A write must also be same-origin and
        declare a body of at most `MAX_BODY_BYTES`.
        """
        headers = request.headers
        secret = self._get_secret()
        if secret is None:
            if not has_loopback_host(headers):
                return PlainTextResponse("Without dashboard.secret, the Host must be localhost or 127.0.0.1.", 403)
        elif not compare_digest(_parse_password(headers), secret.get_secret_value().encode()):
            response = render_unauthorized(request)
            response.headers["WWW-Authenticate"] = 'Basic realm="airq", charset="UTF-8"'
            return response
        if request.method in ("GET", "HEAD"):
            return None
        if _is_cross_site(headers):
            return PlainTextResponse("A change must come from this dashboard's own pages.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("A change needs a Content-Length.", 411)
        if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(f"The body is larger than {MAX_BODY_BYTES} bytes.", 413)
        return None


def _parse_password(headers: Headers) -> bytes:
    """Return the Bearer token or the Basic password in the Authorization header, or b"" if it is absent or invalid."""
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.encode("latin-1")
    try:
        return b64decode(credentials).partition(b":")[2]
    except ValueError:
        return b""


def _is_cross_site(headers: Headers) -> bool:
    """Return whether the Sec-Fetch-Site header, or else the Origin header, shows a request from another site.

    A client that sends neither is not a browser, so it cannot be attaching another user's stored password.
    """
    if fetch_site := headers.get("sec-fetch-site"):
        return fetch_site not in ("same-origin", "none")
    return has_foreign_origin(headers)
