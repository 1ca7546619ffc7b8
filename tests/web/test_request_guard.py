"""Test authentication, cross-site protection, static files, and how the server starts and fails."""

import re
import shutil
import socket
import subprocess
import sys

import psycopg
import pytest
import requests
from sqlalchemy import make_url

from airq_app.web.assets import get_asset_url
from airq_core.store.database import Database
from tests.web.scene import get_visible_text

SECRET = "口令-long-enough-1"
ACKNOWLEDGEMENT = {"alert": 1, "name": "值班员"}


def get_alert_state(client):
    return client.get("/api/v1/alerts").json()["items"][0]["state"]


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site", "Origin": "http://localhost:3000"},
        {"Origin": "http://other.example"},
        {"Origin": "null"},
    ],
)
def test_cross_site_post_is_rejected(client, headers):
    assert client.post("/alerts", data=ACKNOWLEDGEMENT, headers=headers).status_code == 403
    assert get_alert_state(client) == "open"


def test_same_origin_post_with_only_origin_header_is_accepted(client):
    client.post("/alerts", data=ACKNOWLEDGEMENT, headers={"Origin": "http://localhost"})

    assert get_alert_state(client) == "acknowledged"


def test_only_loopback_hosts_are_accepted_without_secret(client):
    expected = {"localhost:8050": 200, "127.0.0.1": 200, "[::1]:8050": 200, "[::1]": 200}
    expected |= {"other.example:8050": 403, "localhost.other.example": 403, "127.0.0.1.other.example": 403}

    assert {host: client.get("/healthz", headers={"Host": host}).status_code for host in expected} == expected


def test_secret_is_required_on_every_route_and_never_echoed(scene_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_DASHBOARD__SECRET", SECRET)
    client = create_client(scene_database)

    for url in ("/", "/alerts", "/api/v1/cities", "/metrics", "/healthz", "/openapi.json"):
        assert client.get(url).status_code == 401
        assert client.get(url, auth=("anyone", "wrong")).status_code == 401
        response = client.get(url, auth=("anyone", SECRET), headers={"Host": "forecast.example"})
        assert response.status_code == 200
        assert SECRET not in response.text
    assert client.get("/healthz", headers={"Authorization": f"Bearer {SECRET}".encode()}).status_code == 200
    assert client.get("/healthz", headers={"Authorization": "Basic a"}).status_code == 401
    cross_site_options = {"auth": ("anyone", SECRET), "headers": {"Sec-Fetch-Site": "cross-site"}}
    assert client.post("/alerts", data=ACKNOWLEDGEMENT, **cross_site_options).status_code == 403


def test_oversized_or_chunked_body_is_rejected(client):
    assert client.post("/alerts", data={"alert": 1, "name": "x" * 70_000}).status_code == 413
    assert client.post("/alerts", content=iter([b"alert=1"])).status_code == 411


def test_docs_page_loads_only_local_assets(client):
    asset_urls = re.findall(r'<(?:script|link|img)\b[^>]*\b(?:src|href)="([^"]*)"', client.get("/docs").text)

    assert {url.split("/")[1] for url in asset_urls} == {"static"}
    assert client.get("/redoc").status_code == 404
    assert "default-src 'self'" in client.get("/").headers["Content-Security-Policy"]


def test_plotly_is_compressed_and_cacheable(client):
    response = client.get(get_asset_url("plotly.js"))

    assert "plotly.js" in response.text[:200]
    assert int(response.headers["Content-Length"]) < len(response.content) / 3
    assert "immutable" in response.headers["Cache-Control"]


def test_database_outage_returns_503_until_recovery(postgres_url, create_client):
    database_url = make_url(postgres_url)
    with Database(postgres_url) as database:
        client = create_client(database)
        assert client.get("/").status_code == 200
        with psycopg.connect(database_url.set(database="postgres").render_as_string(False), autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {database_url.database} ALLOW_CONNECTIONS false")
            admin.execute(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [database_url.database]
            )

            for url in ("/", "/cities/北京", "/api/v1/cities", "/healthz", "/metrics"):
                response = client.get(url)
                assert response.status_code == 503
                assert "The database cannot be reached" in get_visible_text(response)

            admin.execute(f"ALTER DATABASE {database_url.database} ALLOW_CONNECTIONS true")
        assert client.get("/").status_code == 200


def test_non_loopback_bind_requires_secret(airq, monkeypatch):
    monkeypatch.setattr(
        "airq_app.web.server.open_listening_socket", lambda *_: pytest.fail("the server opened a socket")
    )

    outcome = airq("dashboard", "--host", "0.0.0.0")

    assert outcome.status == 2
    assert "AIRQ_DASHBOARD__SECRET" in outcome.messages


def test_port_in_use_is_reported(airq):
    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        port = occupied_socket.getsockname()[1]
        outcome = airq("dashboard", "--port", port)

    assert outcome.status == 1
    assert str(port) in outcome.messages


def test_dashboard_command_serves_on_loopback_without_importing_model_libraries(scene_database, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "airq_app", "dashboard", "--port", "0"]
    log = tmp_path / "imports"
    with log.open("w") as imports, subprocess.Popen(command, stdout=subprocess.PIPE, stderr=imports) as server:
        try:
            url = server.stdout.readline().decode().split()[-1]
            successes = [
                requests.get(url + page, timeout=60).ok for page in ("/", "/cities", "/verification", "/metrics")
            ]
        finally:
            server.terminate()

    assert url.startswith("http://127.0.0.1:")
    assert all(successes)
    imported = {line.split("|")[-1].strip() for line in log.read_text().splitlines()}
    assert "fastapi" in imported
    assert not imported & {"tensorflow", "keras", "prophet", "prefect", "sklearn", "numba"}


def test_dashboard_command_creates_no_store_and_opens_one_created_later(scene_file, home):
    command = [sys.executable, "-m", "airq_app", "dashboard", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            before = requests.get(url, timeout=60).text
            assert not home.exists()
            home.mkdir()
            shutil.copy(scene_file, home)
            after = requests.get(url, timeout=60).text
        finally:
            server.terminate()

    assert "airq demo" in before
    assert "保定" not in before
    assert "保定" in after
