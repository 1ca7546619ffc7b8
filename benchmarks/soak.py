"""Simulate two months of service with outages, revisions and kills: `python -m benchmarks.soak [DAYS [SEED]]`.

The flows and models are real, for three cities, without weather or a Prefect server. One long-lived process executes
every run that is not killed, so that leaks accumulate. Training, and each run that is killed, gets a new process.
`--quick` simulates six days, which is too short to distinguish a leak from a lazily loaded library.
"""

import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import psutil

from airq_core.clock import HOUR
from airq_core.operations.retention import prune_expired_data
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from benchmarks.measure import QUICK, QUICK_TRAINING_VARIABLES, clear_settings_variables, print_table
from benchmarks.soaking import checks
from benchmarks.soaking.disk import estimate_disk_usage, get_table_sizes
from benchmarks.soaking.environment import START, FaultSchedule, create_environment
from tests.operations.processes import FORKSERVER_CONTEXT, CommandProcess, run_command_in_process, start_forkserver

TRAINING_INTERVAL_DAYS = 15
# The default schedules, as (flow, hours of the day, minute).
SCHEDULE = [("hourly", range(24), 30), ("daily", (8, 17), 40), ("backfill", (1,), 50)]
# A run's first commit records the run itself, so kills start at the second.
FIRST_KILLED_COMMIT = 2
MIN_COMMITS_PER_RUN = 8
MIN_COMMITS_PER_TRAINING = 4
MAX_DELIVERY_KILLS = 3


class FlowRun(NamedTuple):
    flow: str
    time: datetime  # simulated
    status: int
    messages: str
    usage: dict | None = None  # measured only in the long-lived process


def run_and_measure_flow(flow, now, variables):
    """Run `flow` in this process, and return a `FlowRun` with its CPU time and the process's resource usage."""
    cpu_start = time.process_time()
    process = psutil.Process()
    outcome = run_command_in_process(["run", flow], now, variables)
    usage = {
        "CPU ms a cycle": 1000 * (time.process_time() - cpu_start),
        "Memory, MB": process.memory_info().rss / 1e6,
        "Open files": process.num_fds(),
        "Temporary files": sum(1 for _ in Path(variables["TMPDIR"]).rglob("*")),
    }
    return FlowRun(flow, now, *outcome, usage)


class SoakRunner:
    """Run the scheduled flows hour by hour, injecting `faults`.

    Attributes:
        runs: Every `FlowRun` so far.
        unrecorded_messages: The messages whose sender was killed before it could record their delivery.
    """

    def __init__(self, environment, faults, executor):
        self.environment = environment
        self.faults = faults
        self.executor = executor
        self.runs = []
        self.unrecorded_messages = []

    def run_in_service_process(self, flow, now):
        self.runs.append(self.executor.submit(run_and_measure_flow, flow, now, dict(os.environ)).result())

    def run_in_new_process(self, flow, now, kill_at_commit=None):
        command = CommandProcess("run", flow, now=now, kill_at_commit=kill_at_commit, use_fake_models=False)
        self.runs.append(FlowRun(flow, now, *command.wait_for_outcome()))

    def run_with_kill_before_commit(self, flow, now, max_commit):
        """Run `flow` in a new process, and kill it before a random commit, number `max_commit` at the latest."""
        commit_number = int(self.environment.rng.integers(FIRST_KILLED_COMMIT, max_commit + 1))
        self.run_in_new_process(flow, now, kill_at_commit=commit_number)

    def run_with_kill_during_delivery(self, flow, now):
        """Run `flow` in a new process. If it sends a message, kill it after the webhook receives that message."""

        def kill_sender():
            self.unrecorded_messages.append(self.environment.received_messages[-1])
            command.process.kill()

        self.environment.interrupt_delivery = kill_sender
        command = CommandProcess("run", flow, now=now, use_fake_models=False)
        self.runs.append(FlowRun(flow, now, *command.wait_for_outcome()))
        self.environment.interrupt_delivery = None

    def simulate_hour(self, hour):
        """Apply the faults scheduled for `hour`, and run every flow that is due in it."""
        faults = self.faults
        day_index = (hour - START).days
        was_previous_hour_fetched = hour - HOUR not in faults.outage_hours | faults.kill_hours
        if hour in faults.revision_hours and was_previous_hour_fetched:
            self.environment.revise_observation(hour - HOUR)
        for flow, hours_of_day, minute in SCHEDULE:
            if hour.hour not in hours_of_day:
                continue
            now = hour + timedelta(minutes=minute)
            self.environment.set_time(now, is_outage=hour in faults.outage_hours)
            if hour in faults.kill_hours:
                self.run_with_kill_before_commit(flow, now, MIN_COMMITS_PER_RUN)
            elif flow == "daily" and day_index % 3 == 0 and len(self.unrecorded_messages) < MAX_DELIVERY_KILLS:
                self.run_with_kill_during_delivery(flow, now)
            else:
                self.run_in_service_process(flow, now)
        if hour.hour == 2 and day_index > 0 and day_index % TRAINING_INTERVAL_DAYS == 0:
            now = hour + timedelta(minutes=45)
            self.run_with_kill_before_commit("train", now, MIN_COMMITS_PER_TRAINING)
            self.run_in_new_process("train", now)


def run_soak(database, runner, hours):
    """Backfill, train and simulate `hours`. Print the disk usage, and return the results of the checks."""
    days = len(hours) // 24
    runner.run_in_new_process("backfill", START)
    runner.run_in_new_process("train", START)
    initial_sizes = get_table_sizes(database)
    for hour in hours:
        runner.simulate_hour(hour)
        if hour.hour == 3:  # the nightly training flow would prune
            prune_expired_data(database, load_settings(), hour)
            print(f"{hour:%Y-%m-%d}", runner.runs[-1].usage, file=sys.stderr, flush=True)
    results = [
        *checks.check_observations(database, runner.environment, hours[-1]),
        *checks.check_forecasts(database, runner.runs, runner.faults),
        *checks.check_run_outcomes(database, runner.runs, runner.faults),
        *checks.check_messages(database, runner.environment, runner.unrecorded_messages),
    ]
    if days >= TRAINING_INTERVAL_DAYS:
        results += checks.check_resource_growth(runner.runs)
    print_table("Disk", estimate_disk_usage(database, initial_sizes, days))
    return results


def main(days=6 if QUICK else 60, seed=0):
    rng = np.random.default_rng(seed)
    hours = [START + offset * HOUR for offset in range(24 * days)]
    faults = FaultSchedule.draw_random(hours, rng)
    with TemporaryDirectory() as directory, create_environment(days, rng) as environment:
        clear_settings_variables()
        temporary_directory = Path(directory, "tmp")
        temporary_directory.mkdir()
        os.environ |= environment.variables | {"AIRQ_HOME": f"{directory}/home", "TMPDIR": str(temporary_directory)}
        if QUICK:
            os.environ |= QUICK_TRAINING_VARIABLES
        start_forkserver()
        with Database(load_settings().database) as database, ProcessPoolExecutor(1, FORKSERVER_CONTEXT) as executor:
            runner = SoakRunner(environment, faults, executor)
            results = run_soak(database, runner, hours)
    title = f"{days} days, seed {seed}: {len(runner.runs):,} runs, {len(faults.outage_hours)} hours of outage"
    rows = [
        {"check": result.description, "value": result.value, "passed": "yes" if result.passed else "NO"}
        for result in results
    ]
    print_table(title, rows)
    sys.exit(0 if all(result.passed for result in results) else "The soak failed.")


if __name__ == "__main__":
    main(*(int(argument) for argument in sys.argv[1:] if argument != "--quick"))
