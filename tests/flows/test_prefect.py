"""A task's timeout applies, and its work is done exactly once, whether or not Prefect's server is available."""

import subprocess
import sys
import time

import psutil
import pytest

from airq_core import clock
from airq_core.settings.root import load_settings
from airq_core.store.issues import find_issues
from airq_core.store.runs import list_recent_runs
from deployments.addresses import find_free_port
from deployments.embedded_server import start_embedded_server, wait_for_server
from tests.support.mock_feeds import serve_mock_feeds

pytestmark = pytest.mark.slow

HOURLY_SCRIPT = """
import time
from airq_app.cli.main import main
from airq_core.settings.root import load_settings
from deployments.single_run import configure_prefect_client
configure_prefect_client(load_settings())
from airq_core.models.registry import MEMBERS
from tasks import forecasting, run
for name in set(MEMBERS) - {"persistence"}:
    del MEMBERS[name]
%s
main()
"""
SLOW_SCORING = """
forecasting.scoring.score_issues = lambda *_, **__: time.sleep(60)
forecasting.score_forecasts.timeout_seconds = 0.2
"""
BROKEN_START = """
def raise_error(*_):
    print("Begun")
    raise RuntimeError("Not the server's fault")
run.recover_from_wrong_clock = raise_error
"""
TIMEOUT_MESSAGE = "The step score_forecasts was stopped at its limit of 0.2 seconds."


def run_hourly_flow(setup_code=""):
    """Run the hourly flow after `setup_code`, in a subprocess, because Prefect reads its server's URL on import."""
    return subprocess.run(
        [sys.executable, "-c", HOURLY_SCRIPT % setup_code, "run", "hourly"], capture_output=True, text=True
    )


def read_states_and_issue_count(database):
    """Return the states of the runs, newest first, and the number of hourly forecasts."""
    with database.read() as connection:
        states = [run.state for run in list_recent_runs(connection, clock.now())]
        return states, len(find_issues(connection, "北京", "hourly"))


def test_task_timeout_applies_without_server(feeds, airq, monkeypatch):
    from tasks import forecasting

    monkeypatch.setattr(forecasting.scoring, "score_issues", lambda *_, **__: [time.sleep(0.01) for _ in range(500)])
    monkeypatch.setattr(forecasting.score_forecasts, "timeout_seconds", 0.2)

    outcome = airq("run", "hourly")

    assert (outcome.status, TIMEOUT_MESSAGE in outcome.messages) == (1, True)


def test_flow_runs_directly_when_server_rejects_run(database, robot, monkeypatch):
    monkeypatch.setattr(robot.RequestHandlerClass, "do_GET", lambda self: self.send_error(404), raising=False)
    monkeypatch.setattr(robot.RequestHandlerClass, "do_POST", lambda self: self.send_error(403))
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{robot.server_port}/api")

    with serve_mock_feeds(monkeypatch, clock.now()):
        result = run_hourly_flow()

    assert (result.returncode, read_states_and_issue_count(database)) == (0, (["completed"], 1)), result.stderr
    assert "Prefect's server failed" in result.stderr


def test_timeout_applies_with_server_and_work_runs_once_if_server_dies(database, monkeypatch):
    monkeypatch.setenv("AIRQ_SERVICE__PORT", str(find_free_port()))
    existing_children = set(psutil.Process().children())
    with serve_mock_feeds(monkeypatch, clock.now()) as feeds, start_embedded_server(load_settings()) as server:
        (process,) = set(psutil.Process().children()) - existing_children
        wait_for_server(server, load_settings())

        broken = run_hourly_flow(BROKEN_START)
        assert (broken.returncode, broken.stdout) == (1, "Begun\n")

        slow = run_hourly_flow(SLOW_SCORING)
        assert (slow.returncode, TIMEOUT_MESSAGE in slow.stderr, "server" in slow.stderr) == (1, True, False), (
            slow.stderr
        )

        feeds.requests.clear()
        feeds.inject_fault = lambda _: process.kill() if len(feeds.requests) <= 1 else None
        orphaned = run_hourly_flow()

    assert (orphaned.returncode, read_states_and_issue_count(database)[0]) == (0, ["completed", "failed"]), (
        orphaned.stderr
    )
    assert "Prefect's server failed" in orphaned.stderr
    assert "Traceback" not in orphaned.stderr
    assert sum("citycode" in request.parameters for request in feeds.requests) == 1
