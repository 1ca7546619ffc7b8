"""Fixtures for the dashboard's tests: a populated database, HTTP clients, a live server and Chromium."""

import shutil

import pytest
from fastapi.testclient import TestClient
from playwright.sync_api import expect, sync_playwright

from airq_app.web.app import create_app
from airq_app.web.server import create_dashboard_server
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from tests.web.scene import NOW, populate_scene


@pytest.fixture(scope="session")
def scene_file(tmp_path_factory):
    """The path of an SQLite file with the data of `populate_scene`, built once per session."""
    path = tmp_path_factory.mktemp("web") / "airq.db"
    with Database(f"sqlite:///{path}") as database:
        populate_scene(database)
    return path


@pytest.fixture
def scene_database(scene_file, home):
    """A copy of the scene's database in this test's AIRQ_HOME."""
    home.mkdir()
    shutil.copy(scene_file, home)
    with Database(load_settings().database) as database:
        yield database


@pytest.fixture
def create_client():
    """A factory for test clients of a database, with the clock fixed at `now`."""

    def create_test_client(database, now=NOW, language="en"):
        app = create_app(load_settings(), database, lambda: now)
        return TestClient(app, "http://localhost", cookies={"airq_language": language})

    return create_test_client


@pytest.fixture
def client(scene_database, create_client):
    return create_client(scene_database)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs Debian's chromium on PATH")
    expect.set_options(timeout=30_000)  # Plotly takes seconds to load on a busy machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture
def server(scene_database, monkeypatch):
    monkeypatch.setenv("AIRQ_DASHBOARD__PORT", "0")
    monkeypatch.setenv("AIRQ_DASHBOARD__LANGUAGE", "en")
    with create_dashboard_server(load_settings(), scene_database, lambda: NOW) as server:
        yield server


@pytest.fixture
def page(browser, server):
    """A browser page that fails the test on a script error, a dialog, a CSP violation or an external request."""
    errors = []

    def record_dialog(dialog):
        dialog.dismiss()
        errors.append(dialog.message)

    def record_policy_violation(message):
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    def record_external_request(request):
        if not request.url.startswith(server.url):
            errors.append(request.url)

    with browser.new_context(base_url=server.url, permissions=["clipboard-read"]) as context:
        context.set_default_timeout(90_000)  # for a busy machine
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", record_dialog)
        page.on("console", record_policy_violation)
        page.on("request", record_external_request)
        yield page
    assert not errors
