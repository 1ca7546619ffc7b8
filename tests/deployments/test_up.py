"""One real `airq up` against the mock feeds. The tests share it and run in order; the last ones stop it."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path
from threading import Event

import psutil
import pytest
import requests

from airq_core import clock
from airq_core.store.database import Database
from airq_core.store.issues import find_issues
from airq_core.store.runs import list_recent_runs
from deployments.addresses import find_free_port
from tests.support.mock_feeds import make_response_editor, read_stored_rows, serve_mock_feeds

pytestmark = pytest.mark.slow

AIRQ_EXECUTABLE = str(Path(sys.executable).with_name("airq"))
INACTIVE_CRON = "0 0 29 2 *"  # only on 29 February


def wait_until(condition, timeout_seconds=600):
    """Poll `condition` until it returns a true value, and return that value. Connection errors count as false."""
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        with suppress(requests.ConnectionError):
            if result := condition():
                return result
        time.sleep(0.3)
    raise TimeoutError


class Service:
    """An installation in `directory` that uses the mock `feeds`, with helpers for its CLI and its Prefect API."""

    def __init__(self, directory, feeds):
        self.directory = directory
        self.feeds = feeds
        self.url = f"http://127.0.0.1:{find_free_port()}"
        self.dashboard_url = f"http://127.0.0.1:{find_free_port()}"
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(("AIRQ_", "PREFECT_"))}
        inherited.pop("DO_NOT_TRACK")
        self.environment_variables = (inherited | feeds.environment_variables) | {
            "AIRQ_HOME": str(directory / "home"),
            "AIRQ_FEEDS__BACKFILL_DAYS": "3",
            "AIRQ_SERVICE__PORT": self.url.rpartition(":")[2],
            "AIRQ_DASHBOARD__PORT": self.dashboard_url.rpartition(":")[2],
            **{f"AIRQ_SERVICE__{flow}_CRON": INACTIVE_CRON for flow in ("HOURLY", "DAILY", "TRAIN")},
            "AIRQ_SERVICE__BACKFILL_CRON": "* * * * *",
        }
        self.database = Database(f"sqlite:///{directory}/home/airq.db")

    @contextmanager
    def start_process(self, **variables):
        with (self.directory / "log").open("a") as log:
            command = [AIRQ_EXECUTABLE, "up", "--city", "Beijing"]
            process = psutil.Popen(
                command, env=self.environment_variables | variables, cwd=self.directory, stdout=log, stderr=log
            )
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()
            process.wait()

    def run_cli(self, *arguments, **variables):
        environment = self.environment_variables | variables
        return subprocess.run(
            [AIRQ_EXECUTABLE, *arguments], env=environment, cwd=self.directory, capture_output=True, text=True
        )

    @property
    def log(self):
        return (self.directory / "log").read_text()

    def post_api(self, path, **body):
        response = requests.post(f"{self.url}/api{path}", json=body)
        response.raise_for_status()
        return response.json()

    def create_flow_run(self, flow, **body):
        deployment = requests.get(f"{self.url}/api/deployments/name/{flow}/{flow}").json()
        return self.post_api(f"/deployments/{deployment['id']}/create_flow_run", **body)["id"]

    def list_flow_runs(self, **filters):
        return self.post_api("/flow_runs/filter", flow_runs=filters)

    def wait_for_final_states(self, *run_ids):
        """Wait until the flow runs `run_ids` have all ended, and return their sorted states."""
        final_states = {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED", "CANCELLED"]}}
        wait_until(lambda: len(self.list_flow_runs(id={"any_": run_ids}, state=final_states)) == len(run_ids))
        return sorted(run["state_type"] for run in self.list_flow_runs(id={"any_": run_ids}))

    def find_child_process(self, keyword):
        return next(child for child in self.process.children() if keyword in " ".join(child.cmdline()))


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    directory = tmp_path_factory.mktemp("up")
    for name in ("tasks", "flows", "deployments"):
        (directory / f"{name}.py").write_text("raise SystemExit('unrelated module was imported')")
    with pytest.MonkeyPatch.context() as patch, serve_mock_feeds(patch, clock.now()) as feeds:
        service = Service(directory, feeds)
        with service.database, service.start_process() as service.process:
            wait_until(
                lambda: (
                    "Caught up" in service.log or "Still behind" in service.log or service.process.poll() is not None
                )
            )
            yield service
        print(service.log)


def filter_alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return list(filter(is_alive, processes))


def test_first_start_forecasts_backfills_trains_and_forecasts_again(service):
    startup_runs = sorted(service.list_flow_runs(name={"any_": ["on start"]}), key=lambda run: run["start_time"])
    names = {flow["id"]: flow["name"] for flow in service.post_api("/flows/filter")}
    assert [names[run["flow_id"]] for run in startup_runs] == [
        "hourly",
        "daily",
        "backfill",
        "train",
        "hourly",
        "daily",
    ]
    assert {run["state_type"] for run in startup_runs} == {"COMPLETED"}, service.log
    with service.database.read() as connection:
        assert find_issues(connection, "北京", "hourly")[-1].fallback
    assert requests.get(f"{service.dashboard_url}/cities/北京").ok
    assert "Traceback" not in service.log


def test_api_run_validates_parameters_and_publishes_artifact(service):
    assert service.wait_for_final_states(service.create_flow_run("daily", parameters={"cities": ["天津"]})) == [
        "COMPLETED"
    ]
    assert "| AQI" in requests.get(f"{service.url}/api/artifacts/forecast-120000/latest").json()["data"]
    with pytest.raises(requests.HTTPError):
        service.create_flow_run("daily", parameters={"cities": 5})


def test_creating_run_waits_for_concurrent_writer(service):
    with (
        closing(sqlite3.connect(service.directory / "home/prefect/prefect.db", 60)) as connection,
        ThreadPoolExecutor() as pool,
    ):
        connection.execute("BEGIN IMMEDIATE")
        submitted = pool.submit(
            service.create_flow_run, "hourly", parameters={"as_of": f"{clock.now() - clock.DAY:%FT%H:00}"}
        )
        time.sleep(2)
        connection.rollback()
    run = submitted.result()
    assert service.wait_for_final_states(run) == ["COMPLETED"]
    (artifact,) = service.post_api("/artifacts/filter", artifacts={"flow_run_id": {"any_": [run]}})
    assert (artifact["key"], "Out of date" in artifact["data"]) == ("replay-110000", True)


def test_scheduled_run_executes(service):
    wait_until(
        lambda: service.list_flow_runs(tags={"all_": ["auto-scheduled"]}, state={"type": {"any_": ["COMPLETED"]}})
    )
    for deployment in service.post_api("/deployments/filter"):
        assert deployment["schedules"][0]["schedule"]["timezone"] == "Asia/Shanghai"
    backfill = requests.get(f"{service.url}/api/deployments/name/backfill/backfill").json()
    schedule = f"{service.url}/api/deployments/{backfill['id']}/schedules/{backfill['schedules'][0]['id']}"
    requests.patch(
        schedule, json={"schedule": {"cron": INACTIVE_CRON}}
    ).raise_for_status()  # stop further backfill runs


def test_api_rejects_cross_origin_request(service):
    assert requests.post(f"{service.url}/api/flows/filter", headers={"Origin": "http://other.test"}).status_code == 403
    assert requests.post(f"{service.url}/api/flows/filter", headers={"Origin": service.url}).ok


def test_telemetry_is_disabled(service):
    for process in [service.find_child_process("server"), service.find_child_process("schedules")]:
        variables = process.environ()
        assert (variables["PREFECT_SERVER_ANALYTICS_ENABLED"], variables["DO_NOT_TRACK"]) == ("false", "1")
        assert variables["PREFECT_HOME"] == str(service.directory / "home/prefect")
        assert all(ip_address(connection.laddr.ip).is_loopback for connection in process.net_connections())
    assert "telemetry" not in service.log.lower()


def test_airq_run_uses_server_and_no_cached_result(service):
    service.feeds.inject_fault = make_response_editor(
        service.feeds, lambda rows: [row | {"SO2_24h": "77"} for row in rows]
    )
    run_count = len(service.list_flow_runs(deployment_id={"is_null_": True}))
    result = service.run_cli("run", "daily", "--city", "北京", PREFECT_RESULTS_PERSIST_BY_DEFAULT="true")
    service.feeds.inject_fault = lambda _: None
    assert result.returncode == 0, result.stderr
    assert set(read_stored_rows(service.database, resolution="daily")["so2"]) == {77}
    assert len(service.list_flow_runs(deployment_id={"is_null_": True})) == run_count + 1
    logs = json.dumps(service.post_api("/logs/filter", sort="TIMESTAMP_DESC"))
    assert "14 revised" in logs
    assert "HashError" not in logs + result.stderr
    assert "Flow run" not in result.stderr


def test_twelve_late_runs_collapse_into_one(service):
    scheduler = service.find_child_process("schedules")
    times = [(datetime.now(UTC) - timedelta(hours=hours)).isoformat() for hours in range(1, 13)]
    states = [{"type": "SCHEDULED", "state_details": {"scheduled_time": time}} for time in times]
    scheduler.suspend()
    try:
        late_run_ids = [service.create_flow_run("hourly", state=state, tags=["auto-scheduled"]) for state in states]
    finally:
        scheduler.resume()
    assert service.wait_for_final_states(*late_run_ids) == ["CANCELLED"] * 11 + ["COMPLETED"]


def test_late_run_cancels_itself_when_newer_run_has_started(service):
    """This simulates a work pool, where a worker starts late runs together."""

    def create_late_run(state_type, hours):
        scheduled_time = (datetime.now(UTC) - timedelta(hours=hours)).isoformat()
        state = {"type": state_type, "state_details": {"scheduled_time": scheduled_time}}
        return service.create_flow_run("daily", state=state, tags=["auto-scheduled"])

    create_late_run("PENDING", hours=0)

    assert service.wait_for_final_states(create_late_run("SCHEDULED", hours=9)) == ["CANCELLED"]


def test_second_service_with_same_home_or_port_is_rejected(service):
    assert "already running" in service.run_cli("up", "--city", "北京").stderr
    result = service.run_cli("up", "--city", "北京", AIRQ_HOME=str(service.directory / "other"))
    assert result.returncode == 1
    assert "Address already in use" in result.stderr
    assert "service.port" in result.stderr


@contextmanager
def start_blocked_run(service):
    """Start an hourly run whose feed request blocks until the `with` block ends, and yield the run's ID."""
    request_received = Event()
    released = Event()

    def block_request(request):
        if request.method != "GET":
            request_received.set()
            released.wait(200)

    service.feeds.inject_fault = block_request
    run = service.create_flow_run("hourly", parameters={"cities": ["保定"]})
    assert request_received.wait(200)
    yield run
    service.feeds.inject_fault = lambda _: None
    released.set()


def test_killed_scheduler_restarts_and_does_not_block_next_run(service):
    with start_blocked_run(service) as run:
        scheduler = service.find_child_process("schedules")
        orphans = scheduler.children(recursive=True)
        scheduler.kill()
        wait_until(lambda: not filter_alive(orphans))
    assert service.wait_for_final_states(run) == ["CRASHED"]
    wait_until(lambda: service.log.count("Caught up") == 2)
    assert "The scheduler stopped" in service.log
    with service.database.read() as connection:
        assert list_recent_runs(connection, clock.now(), "hourly")[0].state == "completed"
        assert len(list_recent_runs(connection, clock.now(), "train")) == 1


def test_city_can_be_added_to_running_service(service):
    assert service.run_cli("up", "--city", "天津").returncode == 0
    wait_until(lambda: service.list_flow_runs(name={"any_": ["new city"]}, state={"type": {"any_": ["COMPLETED"]}}))
    with service.database.read() as connection:
        assert find_issues(connection, "天津", "hourly")
    assert "天津" in requests.get(f"{service.dashboard_url}/metrics").text.partition("forecast_age_seconds")[2]


def test_stopping_second_service_of_same_server_leaves_schedules_active(service):
    startup_run_count = len(service.list_flow_runs(name={"any_": ["on start"]}))
    with service.start_process(PREFECT_API_URL=f"{service.url}/api", AIRQ_DASHBOARD__PORT="0") as second_service:
        wait_until(lambda: len(service.list_flow_runs(name={"any_": ["on start"]})) > startup_run_count)
        children = second_service.children(recursive=True)
        second_service.send_signal(signal.SIGTERM)
        assert second_service.wait(60) == 0
    assert not filter_alive(children)
    deployments = service.post_api("/deployments/filter")
    assert [(entry["paused"], entry["schedules"][0]["active"]) for entry in deployments] == [(False, True)] * 4


def test_killed_service_leaves_no_process_or_lock(service):
    with start_blocked_run(service):
        children = service.process.children(recursive=True)
        service.process.kill()
        wait_until(lambda: not filter_alive(children), 30)
    assert len(children) >= 4
    result = service.run_cli("run", "backfill", "--city", "北京")
    assert result.returncode == 0
    assert "Prefect" not in result.stderr
