"""Tests of the embedded Prefect server's access control and log filter."""

import logging
from asyncio import CancelledError

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route, WebSocketRoute
from starlette.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from airq_core.settings.root import load_settings
from deployments.environment import build_client_environment
from deployments.server import SameOriginMiddleware, is_not_cancellation


async def send_greeting(socket):
    await socket.accept()
    await socket.send_text("in")
    await socket.close()


def create_client(has_password=False):
    routes = [Route("/", lambda _: PlainTextResponse("in"), methods=["POST"]), WebSocketRoute("/", send_greeting)]
    return TestClient(SameOriginMiddleware(Starlette(routes=routes), has_password))


@pytest.mark.parametrize(
    ("headers", "has_password", "expected_status"),
    [
        ({"Host": "127.0.0.1:4200"}, False, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, False, 200),
        ({"Host": "[::1]:4200"}, False, 200),
        ({"Host": "other.test@localhost"}, False, 403),
        ({"Host": "127.0.0.1:4200", "Origin": "http://other.test"}, False, 403),
        ({"Host": "127.0.0.1:4200", "Origin": "http://127.0.0.1:3000"}, False, 403),
        ({"Host": "127.0.0.1:4200", "Origin": "null"}, False, 403),
        ({"Host": "other.test:4200", "Origin": "http://other.test:4200"}, False, 403),
        ({"Host": "airq.test", "Origin": "https://airq.test"}, True, 200),
        ({"Host": "airq.test", "Origin": "https://other.test"}, True, 403),
    ],
)
def test_middleware_allows_only_same_origin_requests(headers, has_password, expected_status):
    assert create_client(has_password).post("/", headers=headers).status_code == expected_status


def test_middleware_blocks_framing_and_cross_origin_websockets():
    assert create_client().post("http://localhost/").headers["X-Frame-Options"] == "DENY"
    with create_client().websocket_connect("ws://localhost/", headers={"Origin": "http://localhost"}) as socket:
        assert socket.receive_text() == "in"
    with pytest.raises(WebSocketDisconnect):
        create_client().websocket_connect("ws://localhost/", headers={"Origin": "http://other.test"}).__enter__()


def test_non_loopback_host_requires_password(airq, monkeypatch):
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.setenv("AIRQ_SERVICE__HOST", "0.0.0.0")
    outcome = airq("up", "--city", "北京")
    assert outcome.status == 2
    assert "service.password" in outcome.messages


def test_password_is_not_sent_to_external_server(monkeypatch):
    monkeypatch.setenv("AIRQ_SERVICE__PASSWORD", "a long password")
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")
    assert "a long password" not in str(build_client_environment(load_settings(), "http://127.0.0.1:9/api"))


@pytest.mark.parametrize(("error", "is_logged"), [(CancelledError(), False), (OSError(), True), (None, True)])
def test_log_filter_drops_only_cancellation_errors(error, is_logged):
    record = logging.makeLogRecord({"exc_info": (type(error), error, None) if error else None})

    assert is_not_cancellation(record) is is_logged
