"""`FeedClient`'s retries, limits and TLS, against scripted servers on loopback."""

import gzip
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme

from airq_core.errors import FeedError, UsageError
from airq_core.settings.feeds import FeedSettings
from airq_core.settings.root import load_settings
from airq_core.sources.http import client
from airq_core.sources.http.client import FeedClient, UnreachableError


@contextmanager
def run_server(*writers, tls=None):
    """Serve each request with the next of `writers`, repeating the last. Yield the URL and the requests' headers."""
    request_headers = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_headers.append(self.headers)
            with suppress(OSError):
                writers[min(len(request_headers), len(writers)) - 1](self.wfile)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}", request_headers
        server.shutdown()


def make_writer(body=b"[1]", status=200, headers="", length=None):
    """Return a function that writes one raw response. `length` overrides the Content-Length."""
    head = f"HTTP/1.0 {status} X\r\n{headers}Content-Length: {length or len(body)}\r\n\r\n"
    return lambda stream: stream.write(head.encode() + body)


def make_slow_writer(prefix):
    """Return a function that writes `prefix`, and then one byte at a time for five seconds."""

    def write_slowly(stream):
        stream.write(prefix)
        for _ in range(100):
            stream.write(b"x")
            time.sleep(0.05)

    return write_slowly


def make_client(url, **settings):
    return FeedClient("The feed", url, FeedSettings(pause_seconds=0, **settings))


def test_a_post_has_the_user_agent_and_an_explicit_empty_body():
    with run_server(make_writer()) as (url, request_headers):
        assert make_client(url).post("/").parse_json() == [1]
    assert request_headers[0]["User-Agent"].startswith("airq-forecast/")
    assert request_headers[0]["Content-Length"] == "0"


@pytest.mark.parametrize(
    "failure", [make_writer(status=503), make_writer(status=429), make_writer(length=99), lambda stream: None]
)
def test_a_transient_failure_is_retried(failure):
    with run_server(failure, failure, make_writer()) as (url, _):
        assert make_client(url).get("/").parse_json() == [1]


def test_a_client_error_is_not_retried():
    with run_server(make_writer(status=403)) as (url, request_headers), pytest.raises(FeedError, match="status 403"):
        make_client(url).get("/").parse_json()
    assert len(request_headers) == 1


@pytest.mark.parametrize("prefix", [b"HTTP/1.0 200 OK\r\n\r\n", b"HTTP/1.0 200 OK\r\nX-Slow: "], ids=["body", "head"])
def test_a_slow_response_times_out(prefix):
    with run_server(make_slow_writer(prefix)) as (url, _), pytest.raises(UnreachableError, match=r"within 0\.3 s"):
        make_client(url, timeout_seconds=0.3, retries=0).get("/")


def test_the_size_limit_counts_decompressed_bytes(monkeypatch):
    monkeypatch.setattr(client, "MAX_RESPONSE_BYTES", 2**20)
    compressed = make_writer(gzip.compress(bytes(2**22)), headers="Content-Encoding: gzip\r\n")
    with run_server(compressed) as (url, _), pytest.raises(FeedError, match="more than 1 MB"):
        make_client(url).get("/")


def test_a_redirect_is_followed_without_reading_its_body():
    with run_server(make_slow_writer(b"HTTP/1.0 302 Found\r\nLocation: /new\r\n\r\n"), make_writer()) as (url, _):
        assert make_client(url, timeout_seconds=3, retries=0).get("/").parse_json() == [1]


def test_error_messages_omit_passwords_and_keys():
    with run_server(lambda stream: None) as (url, _), pytest.raises(UnreachableError) as raised:
        make_client(url.replace("//", "//me:secret@") + "/secret").get("/", {"apikey": "secret"})
    assert url.removeprefix("http://") in str(raised.value)
    assert "secret" not in str(raised.value)


@pytest.fixture
def sleep_durations(monkeypatch):
    """Replace `time.sleep`, and return the list of its durations over half a second."""
    durations = []
    monkeypatch.setattr(time, "sleep", lambda seconds: durations.append(round(seconds)) if seconds > 0.5 else None)
    return durations


@pytest.mark.parametrize(("header", "expected"), [("7", [7]), ("soon", []), ("Wed, 21 Oct 2015 07:28:00 GMT", [])])
def test_retry_after_is_honoured(sleep_durations, header, expected):
    with run_server(make_writer(status=429, headers=f"Retry-After: {header}\r\n"), make_writer()) as (url, _):
        assert make_client(url).get("/").parse_json() == [1]
    assert sleep_durations == expected


def test_a_long_retry_after_is_left_to_the_next_run(sleep_durations):
    with run_server(make_writer(status=503, headers="Retry-After: 3600\r\n")) as (url, request_headers):
        assert make_client(url).get("/").status == 503
    assert (len(request_headers), sleep_durations) == (1, [])


def test_exhausted_retries_return_the_last_response():
    with run_server(make_writer(status=500), make_writer(length=99), make_writer(b"busy", 503)) as (
        url,
        request_headers,
    ):
        response = make_client(url, retries=3).post("/")
    assert (len(request_headers), response.status, response.body) == (4, 503, b"busy")


def test_a_slow_error_response_times_out_and_is_retried():
    with run_server(make_slow_writer(b"HTTP/1.0 503 Busy\r\n\r\n"), make_writer()) as (url, _):
        assert make_client(url, timeout_seconds=0.3).get("/").parse_json() == [1]


def make_server_context(certificate, chain_length=None):
    """Return a server's TLS context that sends the first `chain_length` certificates, or all."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    pems = [certificate.private_key_pem, *certificate.cert_chain_pems[:chain_length]]
    with trustme.Blob(b"".join(pem.bytes() for pem in pems)).tempfile() as path:
        context.load_cert_chain(path)
    return context


def test_the_bundle_adds_to_the_default_roots(monkeypatch):
    public = trustme.CA()
    private = trustme.CA()
    with public.cert_pem.tempfile() as roots, private.cert_pem.tempfile() as bundle:
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", roots)
        for authority in (public, private):
            with run_server(make_writer(), tls=make_server_context(authority.issue_cert("127.0.0.1"))) as (url, _):
                assert make_client(url, ca_bundle=bundle).get("/").parse_json() == [1]


@pytest.mark.parametrize("bundled", ["intermediate", "server's own"])
def test_the_bundle_completes_a_partial_chain(bundled):
    intermediate = trustme.CA().create_child_ca()
    certificate = intermediate.issue_cert("127.0.0.1")
    pem = intermediate.cert_pem if bundled == "intermediate" else certificate.cert_chain_pems[0]
    with (
        run_server(make_writer(), tls=make_server_context(certificate, chain_length=1)) as (url, _),
        pem.tempfile() as bundle,
    ):
        with pytest.raises(UnreachableError, match=r"unable to get local issuer certificate.*feeds\.ca_bundle"):
            make_client(url).get("/")
        assert make_client(url, ca_bundle=bundle).get("/").parse_json() == [1]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("other.example", {}, "IP address mismatch.*Check its address"),
        ("127.0.0.1", {"not_after": datetime(2020, 1, 1)}, "certificate has expired.*clock"),
    ],
)
def test_the_bundle_does_not_disable_host_and_expiry_checks(name, options, message):
    authority = trustme.CA()
    with (
        run_server(make_writer(), tls=make_server_context(authority.issue_cert(name, **options))) as (url, _),
        authority.cert_pem.tempfile() as bundle,
        pytest.raises(UnreachableError, match=message),
    ):
        make_client(url, ca_bundle=bundle).get("/")


def test_a_server_without_tls_is_not_reported_as_a_certificate_error():
    with (
        run_server(make_writer()) as (url, _),
        pytest.raises(UnreachableError, match=r"\(OpenSSL: .*Check its address"),
    ):
        make_client(url.replace("http", "https"), timeout_seconds=5, retries=0).get("/")


def test_a_bundle_without_certificates_is_an_invalid_setting(tmp_path, monkeypatch):
    (tmp_path / "bundle.pem").write_text("<html>Not found</html>")
    monkeypatch.setenv("AIRQ_FEEDS__CA_BUNDLE", str(tmp_path / "bundle.pem"))

    with pytest.raises(UsageError, match=r"feeds\.ca_bundle: .*PEM"):
        load_settings()


@pytest.mark.parametrize(
    ("statuses", "advice"), [((408, 429, 503), "This usually passes"), ((403, 404, 431, 451), "Check its address")]
)
def test_only_a_transient_status_is_reported_as_temporary(statuses, advice):
    for status in statuses:
        with pytest.raises(FeedError, match=advice):
            client.HttpResponse("The feed", status, b"").get_checked_body()
