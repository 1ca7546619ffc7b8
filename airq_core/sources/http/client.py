"""HTTP requests to outside services, with limits on time and size, and retries of transient failures."""

import json
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import urlsplit

import requests
import urllib3
from urllib3 import Retry

from airq_core import __version__
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.feeds import FeedSettings
from airq_core.sources.http.tls import CHECK_URL_ADVICE, ExtraCertificatesAdapter, describe_ssl_error, find_ssl_error

MAX_RESPONSE_BYTES = 32 * 2**20  # the largest real response, all stations for one hour, is about 1.3 MB
READ_CHUNK_BYTES = 2**16
RETRYABLE_STATUS_CODES = {408, 429, 500, 502, 503, 504}
MAX_RETRY_AFTER_SECONDS = 30  # a request with a longer Retry-After is left to the next run


class UnreachableError(FeedError):
    """No complete response arrived, even after retries. Further requests to this service would take as long to fail."""


class CertificateError(UnreachableError):
    """The service's certificate was rejected, which a retry would not change."""


@dataclass(frozen=True)
class HttpResponse:
    """A complete response of any status."""

    service: str  # the service's name and host, for messages
    status: int
    body: bytes
    retry_after_seconds: float = 0

    @property
    def is_transient(self) -> bool:
        """Whether the status is a timeout, a rate limit or a server error, so that a later request may succeed."""
        return self.status in RETRYABLE_STATUS_CODES or self.status >= 500

    def get_checked_body(self) -> bytes:
        """Return the body. Raise FeedError if the status is not 200, or the body is a web page."""
        if self.status != 200:
            summary = Message("feed.http_status", service=self.service, status=self.status)
            advice = Message("feed.temporary_failure") if self.is_transient else Message("feed.check_url")
            raise FeedError(join_sentences(summary, advice))
        if self.body.lstrip().startswith(b"<"):
            raise FeedError(join_sentences(Message("feed.html_response", service=self.service), CHECK_URL_ADVICE))
        return self.body

    def parse_json(self) -> Any:
        """Return the body parsed as JSON. Raise FeedError if the request failed, or the body is not valid JSON."""
        try:
            return json.loads(self.get_checked_body())
        except (ValueError, RecursionError):
            raise FeedError(Message("feed.invalid_json", service=self.service, count=len(self.body))) from None


class FeedClient:
    """A context manager for requests to one service.

    Messages give the service's name and host, but never a path, query or password, which may hold an API key.
    """

    def __init__(self, name: str, url: str, settings: FeedSettings) -> None:
        host = urlsplit(url).netloc.rpartition("@")[2]
        self.service = f"{name} ({host})"
        self._base_url = url.rstrip("/")
        self._settings = settings
        self._next_request_time = 0.0  # on the monotonic clock
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"airq-forecast/{__version__}"
        self._session.hooks["response"].append(_discard_redirect_body)
        if settings.ca_bundle:
            self._session.mount("https://", ExtraCertificatesAdapter(settings.ca_bundle))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._session.close()

    def get(
        self, path: str, query: Mapping[str, Any] | None = None, before_each_attempt: Callable[[], None] | None = None
    ) -> HttpResponse:
        """Send a GET request with retries, and return the last response, whatever its status.

        `before_each_attempt` is called before every attempt. Raise UnreachableError if the last gives no response.
        """
        return self._send_with_retries("GET", path, before_each_attempt, params=query)

    def post(
        self, path: str, query: Mapping[str, Any] | None = None, form: Mapping[str, str] | None = None
    ) -> HttpResponse:
        """Send a POST request with retries, and return the last response, whatever its status.

        The request must be safe to repeat. Raise UnreachableError if the last attempt gives no response.
        """
        return self._send_with_retries("POST", path, params=query, data=form)

    def _send_with_retries(
        self, method: str, path: str, before_each_attempt: Callable[[], None] | None = None, **request_options: Any
    ) -> HttpResponse:
        """Send a request, retrying transient failures with backoff, and return the last response, whatever its status.

        Raises:
            UnreachableError: If the last attempt gives no complete response.
        """
        # This is not mounted on the session, where it would miss a truncated body, read failed responses without any
        # limit, and log URLs that hold an API key.
        retry = Retry(
            self._settings.retries,
            allowed_methods=None,  # CNEMC's POSTs only read
            status_forcelist=RETRYABLE_STATUS_CODES,
            backoff_factor=self._settings.pause_seconds,
        )
        while True:
            if before_each_attempt:
                before_each_attempt()
            try:
                response = self._send_once(method, path, request_options)
            except UnreachableError as error:
                if isinstance(error, CertificateError) or not retry.total:
                    raise
                min_delay = 0.0
            else:
                min_delay = response.retry_after_seconds
                if (
                    not retry.total
                    or not retry.is_retry(method, response.status)
                    or min_delay > MAX_RETRY_AFTER_SECONDS
                ):
                    return response
            retry = retry.increment(method)
            time.sleep(max(min_delay, retry.get_backoff_time()))

    def _send_once(self, method: str, path: str, request_options: dict[str, Any]) -> HttpResponse:
        """Send one request, after the pause between requests and with a timeout on the whole exchange.

        Raises:
            UnreachableError: On a timeout, or a network or TLS error.
        """
        time.sleep(max(0.0, self._next_request_time - time.monotonic()))
        timeout = self._settings.timeout_seconds
        future: Future[HttpResponse] = Future()

        def run_download() -> None:
            try:
                future.set_result(self._download_response(method, path, request_options, time.monotonic() + timeout))
            except Exception as error:
                future.set_exception(error)

        # A socket's timeout restarts with each byte, so the request runs in a thread that can be abandoned.
        threading.Thread(target=run_download, daemon=True).start()
        try:
            return future.result(timeout)
        except (TimeoutError, requests.Timeout, urllib3.exceptions.TimeoutError):
            raise UnreachableError(Message("feed.timeout", service=self.service, limit=f"{timeout:g}")) from None
        except (OSError, urllib3.exceptions.HTTPError) as error:
            raise self._convert_network_error(error) from None
        finally:
            self._next_request_time = time.monotonic() + self._settings.pause_seconds

    def _download_response(
        self, method: str, path: str, request_options: dict[str, Any], deadline: float
    ) -> HttpResponse:
        """Send a request and read its decompressed body.

        Raise FeedError if it exceeds MAX_RESPONSE_BYTES, and TimeoutError after the monotonic `deadline`.
        """
        url = self._base_url + path
        timeout = self._settings.timeout_seconds
        with self._session.request(method, url, stream=True, timeout=timeout, **request_options) as response:
            body = bytearray()
            while chunk := response.raw.read1(READ_CHUNK_BYTES, decode_content=True):
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    max_megabytes = MAX_RESPONSE_BYTES // 2**20
                    raise FeedError(f"{self.service} sent more than {max_megabytes} MB, which no real reply needs.")
                if time.monotonic() > deadline:
                    raise TimeoutError
            return HttpResponse(self.service, response.status_code, bytes(body), _parse_retry_after(response))

    def _convert_network_error(self, error: Exception) -> UnreachableError:
        """Return an UnreachableError or CertificateError that describes `error` without quoting the URL."""
        ssl_error = find_ssl_error(error)
        if isinstance(ssl_error, ssl.SSLCertVerificationError):
            return CertificateError(describe_ssl_error(self.service, ssl_error))
        if ssl_error:
            return UnreachableError(describe_ssl_error(self.service, ssl_error))
        summary = Message("feed.unreachable", service=self.service, kind=type(error).__name__)
        return UnreachableError(join_sentences(summary, Message("feed.check_network")))


def _parse_retry_after(response: requests.Response) -> float:
    """Return the Retry-After header of `response` in seconds, or 0 if it is absent or invalid."""
    try:
        return Retry().get_retry_after(response.raw) or 0
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        return 0


def _discard_redirect_body(response: requests.Response, **_: Any) -> None:
    """Close `response` if it is a redirect, whose body `requests` would otherwise read without any limit."""
    if response.is_redirect:
        response.close()
