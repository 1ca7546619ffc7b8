"""Simulate several machines on loopback: PostgreSQL, a Prefect server, two Prefect workers and two Dask workers.

One worker of each kind is killed during training. The fits and forecasts must equal those of one process on SQLite.
"""

import os
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import requests
from distributed import Client

from airq_core.clock import now
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from airq_core.store.fits import list_fits
from airq_core.store.runs import list_recent_runs
from benchmarks.measure import AIRQ, QUICK, ROOT, clear_settings_variables, print_table, run_command
from deployments.addresses import find_free_port
from deployments.embedded_server import get_api_url, start_embedded_server, wait_for_server
from deployments.environment import build_client_environment
from tests.operations.database_contents import read_comparable_rows
from tests.support import postgres
from tests.support.fake_models import store_observations
from tests.support.synthetic_air import CITIES, make_hourly_observations
from tests.support.unreachable_feeds import UNREACHABLE_FEED_ENVIRONMENT

AS_OF = datetime(2023, 4, 10, 17).isoformat()
FLOWS = ("train",) if QUICK else ("train", "hourly", "daily")
PREFECT = AIRQ.with_name("prefect")
DASK = AIRQ.with_name("dask")
DASK_LOOPBACK_OPTIONS = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def wait_until(description, condition, timeout_seconds=900):
    """Poll `condition` until it returns a true value, and return that value. Exit after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            sys.exit(f"Timed out after {timeout_seconds} s waiting for {description}.")
        time.sleep(0.3)
    print(f"{time.strftime('%T')} {description}", file=sys.stderr)
    return result


@contextmanager
def start_node(home, *command, **variables):
    """Run `command` in the new home directory `home`, and yield a function that kills its whole process tree."""

    def kill_process_tree():
        # Killing the process group is not enough, because a Prefect worker starts each run in a new session.
        if process.poll() is None:
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()

    home.mkdir()
    home_variables = {"AIRQ_HOME": str(home), "PREFECT_HOME": str(home / "prefect"), "TMPDIR": str(home)}
    with psutil.Popen(command, env=os.environ | home_variables | variables, cwd=home, stdout=sys.stderr) as process:
        try:
            yield kill_process_tree
        finally:
            kill_process_tree()


class WorkPool:
    """A new Prefect work pool with the project's deployments, whose schedules are paused."""

    def __init__(self, api_url):
        self.api_url = api_url
        run_command(PREFECT, "work-pool", "create", "airq", "--type", "process")
        run_command(PREFECT, "--no-prompt", "deploy", "--all", "--prefect-file", ROOT / "deployments" / "prefect.yaml")
        deployments = self.post_json("/deployments/filter")
        self.deployment_ids = {deployment["name"]: deployment["id"] for deployment in deployments}
        for deployment_id in self.deployment_ids.values():
            self.post_json(f"/deployments/{deployment_id}/pause_deployment")  # a scheduled run would fetch

    def post_json(self, path, **body):
        """POST `body` to `path` of Prefect's API, and return the decoded response."""
        response = requests.post(self.api_url + path, json=body, timeout=120)
        response.raise_for_status()
        return response.json()

    def start_flow(self, flow):
        """Create a run of `flow` as of `AS_OF`, and return its ID."""
        path = f"/deployments/{self.deployment_ids[flow]}/create_flow_run"
        return self.post_json(path, parameters={"as_of": AS_OF})["id"]

    def run_flow(self, flow):
        """Start `flow` and wait for it to end. Exit unless it completes."""
        run_id = self.start_flow(flow)
        run_filter = {"id": {"any_": [run_id]}, "state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        (run,) = wait_until(f"the end of {flow}", lambda: self.post_json("/flow_runs/filter", flow_runs=run_filter))
        if run["state_type"] != "COMPLETED":
            sys.exit(f"The {flow} run did not complete: {run['state']['message']}")


def read_fits(database):
    with database.read() as connection:
        return list_fits(connection)


def start_dask_cluster(directory, stack):
    """Start a Dask scheduler and two workers. Return the address, a client, and the workers' kill functions by name."""
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    stack.enter_context(
        start_node(directory / "scheduler", DASK, "scheduler", "--port", str(port), *DASK_LOOPBACK_OPTIONS)
    )
    kill_functions = {}
    for name in ("dask-worker-1", "dask-worker-2"):
        node = start_node(directory / name, DASK, "worker", address, "--name", name, *DASK_LOOPBACK_OPTIONS)
        kill_functions[name] = stack.enter_context(node)
    client = stack.enter_context(Client(address, timeout=120))
    client.wait_for_workers(2, timeout=120)
    return address, client, kill_functions


def run_distributed_flows(directory, database, stack):
    """Kill a Dask worker and a Prefect worker during training, then run `FLOWS` on the remaining workers.

    Returns:
        The number of fits that were stored when the Prefect worker was killed.
    """
    settings = load_settings()
    wait_for_server(stack.enter_context(start_embedded_server(settings)), settings)
    os.environ.update(build_client_environment(settings, get_api_url(settings)))
    pool = WorkPool(get_api_url(settings))
    dask_address, dask_client, dask_kill_functions = start_dask_cluster(directory, stack)
    worker_command = PREFECT, "worker", "start", "--pool", "airq", "--install-policy", "never"
    worker_variables = {
        "AIRQ_DATABASE_URL": database.url.render_as_string(hide_password=False),
        "AIRQ_DASK__ADDRESS": dask_address,
    }

    def list_busy_dask_workers():
        return [address for address, tasks in dask_client.processing().items() if tasks]

    # The second Prefect worker starts only after the first has taken the run, so the first is the one to kill.
    kill_prefect_worker = stack.enter_context(start_node(directory / "worker-1", *worker_command, **worker_variables))
    pool.start_flow("train")
    busy_addresses = wait_until("a fit on Dask", list_busy_dask_workers)
    stack.enter_context(start_node(directory / "worker-2", *worker_command, **worker_variables))
    busy_worker_name = dask_client.scheduler_info()["workers"][busy_addresses[0]]["name"]
    dask_kill_functions[busy_worker_name]()
    wait_until("a city's fit from the remaining Dask worker", lambda: any(fit.city for fit in read_fits(database)))
    kill_prefect_worker()
    fit_count_at_kill = len(read_fits(database))

    for flow in FLOWS:
        pool.run_flow(flow)
    with database.read() as connection:
        unfinished_count = sum(run.finished_at is None for run in list_recent_runs(connection, now(), "train"))
    if unfinished_count != 1:
        sys.exit(f"Expected the kill to interrupt 1 training run, but it interrupted {unfinished_count}.")
    return fit_count_at_kill


def main():
    if not postgres.POSTGRES_SERVER_URL:
        print(f"Skipped: this benchmark {postgres.NO_POSTGRES_REASON}.")
        return
    with ExitStack() as stack:
        directory = Path(stack.enter_context(TemporaryDirectory()))
        clear_settings_variables()
        os.environ |= UNREACHABLE_FEED_ENVIRONMENT
        os.environ |= {
            "AIRQ_MODELS__POA_VMD_LSTM__EPOCHS": "1",  # the accuracy of the shared models is irrelevant here
            "AIRQ_HOME": str(directory / "single-process"),
            "AIRQ_CITIES": ",".join(CITIES[:2]),
            "AIRQ_SERVICE__PORT": str(find_free_port()),
            "DASK_LOGGING__DISTRIBUTED": "error",
        }
        sqlite_database = stack.enter_context(Database(load_settings().database))
        postgres_url = stack.enter_context(postgres.create_empty_database())
        postgres_database = stack.enter_context(Database(postgres_url))
        for database in (sqlite_database, postgres_database):
            store_observations(database, make_hourly_observations(100))
        for flow in FLOWS:
            run_command(AIRQ, "run", flow, "--as-of", AS_OF)
        fit_count_at_kill = run_distributed_flows(directory, postgres_database, stack)
        expected = read_comparable_rows(sqlite_database)
        actual = read_comparable_rows(postgres_database)
        fit_count = len(read_fits(postgres_database))
    rows = [
        {
            "table": name,
            "one process": len(expected[name]),
            "distributed": len(actual[name]),
            "identical": len(set(actual[name]) & set(expected[name])),
        }
        for name in ("fits", "issues", "newest_forecasts")
    ]
    print_table(f"The worker was killed after {fit_count_at_kill} of the {fit_count} fits", rows)
    if fit_count_at_kill == fit_count:
        sys.exit("The worker was killed after the last fit, so recovery was not tested.")
    sys.exit(0 if actual == expected else "The distributed results differ from those of one process.")


if __name__ == "__main__":
    main()
