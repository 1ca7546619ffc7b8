"""Fixtures and process-wide settings for all tests."""

import gc
import json
import logging
import os
import shutil
import threading
import time
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import settings
from sqlalchemy import make_url

from airq_app.cli.main import PROJECT_PACKAGES, main
from airq_core.models.registry import MEMBERS
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from tests.support import postgres
from tests.support.unreachable_feeds import UNREACHABLE_FEED_ENVIRONMENT

os.environ |= {"PREFECT_SERVER_ANALYTICS_ENABLED": "false", "DO_NOT_TRACK": "1"}
# Workers, and the processes that they start, share the cores, so their idle threads must not spin.
os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
# With TensorFlow and Prefect loaded, each full collection walks through millions of objects.
gc.set_threshold(20_000, 20, 20)

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"

CommandResult = namedtuple("CommandResult", "status output messages")


def pytest_collection_modifyitems(items):
    """Run slow tests first. Workers take whole files in this order, so none starts a slow file at the end."""
    items.sort(key=lambda item: item.get_closest_marker("slow") is None)


@pytest.fixture(scope="session")
def shared():
    """The directory of real data and recorded responses, which is outside the checkout for licensing reasons."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip("needs the real data in ../shared, which the project may not redistribute")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session", autouse=True)
def isolate_wide_fixtures(tmp_path_factory):
    """Keep the fixtures that are set up before `home` out of the developer's own installation."""
    with patch.dict(os.environ, AIRQ_HOME=str(tmp_path_factory.mktemp("session_home"))):
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty AIRQ_HOME, with the developer's AIRQ_ variables removed and every feed unreachable."""
    for name in [name for name in os.environ if name.startswith("AIRQ_")]:
        monkeypatch.delenv(name)
    for name, url in UNREACHABLE_FEED_ENVIRONMENT.items():
        monkeypatch.setenv(name, url)
    monkeypatch.setenv("AIRQ_FEEDS__PAUSE_SECONDS", "0")
    monkeypatch.setenv("AIRQ_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def restore_member_registry():
    """Restore `MEMBERS` with its order, which monkeypatch would not preserve."""
    with patch.dict(MEMBERS):
        yield


@pytest.fixture(scope="session")
def migrated_file(tmp_path_factory):
    """An empty SQLite database to copy, which is much faster than migrating a new one."""
    path = tmp_path_factory.mktemp("migrated") / "airq.db"
    Database(f"sqlite:///{path}").close()
    return path


@pytest.fixture(scope="session")
def migrated_template():
    """The name of an empty, migrated PostgreSQL database to copy."""
    if not postgres.POSTGRES_SERVER_URL:
        pytest.skip(postgres.NO_POSTGRES_REASON)
    with postgres.create_empty_database() as url:
        Database(url).close()
        yield make_url(url).database


@pytest.fixture
def database(home, migrated_file):
    """The SQLite database in the test's home directory."""
    if not (home / migrated_file.name).exists():
        home.mkdir(exist_ok=True)
        shutil.copy(migrated_file, home)
    with Database(load_settings().database) as database:
        yield database


@pytest.fixture
def postgres_url():
    """An empty database on the PostgreSQL server that TEST_POSTGRES_URL names."""
    if not postgres.POSTGRES_SERVER_URL:
        pytest.skip(postgres.NO_POSTGRES_REASON)
    with postgres.create_empty_database() as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def any_database(request, home, monkeypatch):
    """Each kind of database in turn. The settings point to it too."""
    if request.param == "sqlite":
        yield request.getfixturevalue("database")
        return
    with postgres.create_empty_database(request.getfixturevalue("migrated_template")) as url, Database(url) as database:
        monkeypatch.setenv("AIRQ_DATABASE_URL", url)
        yield database


@pytest.fixture
def robot():
    """A mock chat robot on loopback. It sends each of `replies` and then successes, and logs requests in `received`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received.append({"path": self.path, "authorization": self.headers["Authorization"]} | body)
            time.sleep(server.delay)
            self.send_response(200)
            self.end_headers()
            response = server.replies.pop(0) if server.replies else '{"errcode": 0, "code": 0}'
            self.wfile.write(response.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = []
        server.replies = []
        server.delay = 0
        base_url = f"http://127.0.0.1:{server.server_port}"
        server.urls = {
            "dingtalk": f"{base_url}/robot/send?access_token=tok3n",
            "wecom": f"{base_url}/cgi-bin/webhook/send?key=tok3n",
            "feishu": f"{base_url}/open-apis/bot/v2/hook/tok3n",
            "webhook": f"json://127.0.0.1:{server.server_port}/tok3n",
        }
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def airq(capsys, monkeypatch):
    """A function that runs `airq` in this process, and returns its exit status, stdout and stderr."""

    def run_command(*arguments):
        monkeypatch.setattr("sys.argv", ["airq", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    yield run_command
    gc.unfreeze()  # `airq import` freezes every object that exists
    # The command's log handlers write to this test's captured stream.
    for logger in map(logging.getLogger, PROJECT_PACKAGES):
        logger.handlers = []
        logger.propagate = True
        logger.setLevel(logging.NOTSET)
