"""Measure the service's time, peak memory and disk usage with weather, against release 0.1.0 without weather.

`--quick` uses smaller inputs. `--keep DIRECTORY` keeps the installations there, and does not train them again.
`--only TABLE` skips the steps that the table does not need. Every table except `threads` is measured on one core.
"""

import os
import shutil
import subprocess
import sys
from argparse import ArgumentParser
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from airq_core.clock import DAY, HOUR, to_unix
from benchmarks.installation_disk import estimate_annual_disk_usage
from benchmarks.installations import LAST_DAY, PROVINCE, SAMPLE_CITIES, create_installations
from benchmarks.measure import (
    AIRQ,
    QUICK_TRAINING_VARIABLES,
    build_city_options,
    pin_to_one_core,
    print_table,
    run_command,
)
from benchmarks.pages import get_cpu_seconds, measure_request, serve_dashboard
from benchmarks.row_copies import copy_issues

TRAINING_ORIGIN = LAST_DAY - 2 * DAY + 2 * HOUR
EVENING_ORIGIN = LAST_DAY - 2 * DAY + 20 * HOUR
MIDNIGHT_ORIGIN = EVENING_ORIGIN + 4 * HOUR
RUN_DELAY = timedelta(minutes=30)  # from an origin to its scheduled run
FORECAST_FLOWS = ("hourly", "daily")
CORES = sorted(os.sched_getaffinity(0))
# Days of stored history.
QUICK_DAYS = 75
THREADS_DAYS = 180
QUICK_THREADS_DAYS = 10  # too few to train a network
TABLES = ("threads", "runs", "pages", "disk", "commands")


def measure_flow(installation, flow, cities, origin):
    """Run `flow` as if the observations for `origin` had just arrived, without fetching. Return its cost."""
    with installation.connect_sqlite() as connection:
        connection.execute("INSERT INTO changed_spans VALUES (:hour, :hour)", {"hour": to_unix(origin)})
    arguments = ["run", flow, *build_city_options(cities), "--as-of", origin.isoformat()]
    return installation.run_airq(origin + RUN_DELAY, *arguments)


def compare_flow(label, released, current, flow, cities, origins):
    """Run `flow` at each of `origins` in both installations alternately, and return a row of their fastest runs."""
    released_costs = []
    current_costs = []
    for origin in origins:
        released_costs.append(measure_flow(released, flow, cities, origin))
        current_costs.append(measure_flow(current, flow, cities, origin))
    released_cost = min(released_costs, key=lambda cost: cost.cpu_seconds)
    current_cost = min(current_costs, key=lambda cost: cost.cpu_seconds)
    return {
        "Work": label,
        "Released, CPU s": released_cost.cpu_seconds,
        "Now, CPU s": current_cost.cpu_seconds,
        "Ratio": round(current_cost.cpu_seconds / released_cost.cpu_seconds, 2),
        "Released, peak MB": round(released_cost.peak_mb),
        "Now, peak MB": round(current_cost.peak_mb),
    }


def measure_training(released, current, quick):
    """Yield comparison rows for a first training and, unless `quick`, for a refit and for the whole province."""
    cities = SAMPLE_CITIES[:1] if quick else SAMPLE_CITIES
    if quick:
        origins = {"first night": TRAINING_ORIGIN}
    else:
        origins = {"first night": TRAINING_ORIGIN - DAY, "next night": TRAINING_ORIGIN}
    for night, origin in origins.items():
        yield compare_flow(f"`run train`, {' '.join(cities)}, {night}", released, current, "train", cities, [origin])
    if not quick:
        yield compare_flow(f"`run train`, the rest of {PROVINCE}", released, current, "train", [], [TRAINING_ORIGIN])


@contextmanager
def use_all_cores(busy_process_count):
    """Allow this process all of `CORES` inside the block, in competition with `busy_process_count` busy loops."""
    with ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        os.sched_setaffinity(0, CORES)
        for _ in range(busy_process_count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(process.kill)
        yield


def measure_first_training(untrained):
    """Train one city in a temporary copy of the installation `untrained`, and return the cost."""
    with TemporaryDirectory() as home:
        shutil.copytree(untrained.home, home, dirs_exist_ok=True)
        return measure_flow(replace(untrained, home=Path(home)), "train", SAMPLE_CITIES[:1], TRAINING_ORIGIN)


def measure_threading(untrained):
    """Yield rows with the cost of a first training on one core, on all cores, and on all cores under load."""
    pinned_cost = measure_first_training(untrained)
    costs = {"Pinned to one core": pinned_cost}
    for busy_process_count in (0, len(CORES) + 1):
        label = f"Default threads on {len(CORES)} cores, beside {busy_process_count} busy processes"
        with use_all_cores(busy_process_count):
            costs[label] = measure_first_training(untrained)
    for label, cost in costs.items():
        ratio = round(cost.cpu_seconds / pinned_cost.cpu_seconds, 2)
        yield {"`run train`": label, "CPU s": cost.cpu_seconds, "Ratio": ratio, "Elapsed s": cost.seconds}


def reset_recent_issues(installation):
    """Replace all issues, alerts and scores by the issues that every city's first run after midnight must score."""
    query = """SELECT name FROM sqlite_master
        WHERE type = 'table' AND (name GLOB 'alert*' OR name GLOB 'score*' OR name = 'issues')"""
    with installation.connect_sqlite() as connection:
        for (table,) in connection.execute(query).fetchall():
            connection.execute(f"DELETE FROM {table}")
    for flow in FORECAST_FLOWS:
        measure_flow(installation, flow, ["all"], EVENING_ORIGIN)
    with installation.connect_sqlite() as connection:
        copy_issues(connection, "hourly", EVENING_ORIGIN, range(1, 96))
        copy_issues(connection, "daily", EVENING_ORIGIN, range(12, 240, 12))
        connection.execute("UPDATE score_progress SET last_issue_id = (SELECT max(id) FROM issues)")


def measure_forecast_runs(released, current, quick):
    """Yield comparison rows for the hourly and daily flows on all cities and, unless `quick`, on the province."""
    reset_recent_issues(released)
    reset_recent_issues(current)
    repeats = 1 if quick else 3
    evening_origins = [EVENING_ORIGIN + (index + 1) * HOUR for index in range(repeats)]
    for flow in FORECAST_FLOWS:
        yield compare_flow(f"`run {flow}`, all cities", released, current, flow, ["all"], evening_origins)
    midnight_label = "`run hourly`, all cities, first after midnight"
    yield compare_flow(midnight_label, released, current, "hourly", ["all"], [MIDNIGHT_ORIGIN])
    if not quick:
        morning_origins = [MIDNIGHT_ORIGIN + 9 * HOUR, MIDNIGHT_ORIGIN + 10 * HOUR]
        for flow in FORECAST_FLOWS:
            yield compare_flow(f"`run {flow}`, {PROVINCE}", released, current, flow, [], morning_origins)


def measure_page_cpu_ms(installation, paths, repeats):
    """Return the dashboard's mean CPU milliseconds per request, for each of `paths`.

    Each request follows a database write, because the released dashboard cached its responses until the next write.
    """
    command = installation.build_command(MIDNIGHT_ORIGIN + 11 * HOUR)
    milliseconds = {}
    with serve_dashboard(command, installation.environment_variables) as (base_url, server):
        for path in paths:
            measure_request(base_url + path)
            cpu_start = get_cpu_seconds(server)
            for index in range(repeats):
                with installation.connect_sqlite() as connection:
                    connection.execute("UPDATE batches SET name = ? WHERE id = 1", [f"write {index}"])
                assert measure_request(base_url + path).is_ok, path
            milliseconds[path] = 1000 * (get_cpu_seconds(server) - cpu_start) / repeats
    return milliseconds


def measure_pages(released, current, repeats):
    """Yield rows with the CPU time of the overview and the bulletins, relative to the released overview."""
    baseline_ms = measure_page_cpu_ms(released, ["/"], repeats)["/"]
    paths = ["/", f"/bulletin?city={PROVINCE}", f"/bulletin.xlsx?city={PROVINCE}"]
    ms_by_page = {"/, as released": baseline_ms} | measure_page_cpu_ms(current, paths, repeats)
    for page, milliseconds in ms_by_page.items():
        yield {"Page": page, "CPU ms": round(milliseconds), "Ratio": round(milliseconds / baseline_ms, 2)}


def measure_quick_commands(installation, repeats):
    """Yield rows with the lowest CPU time of each quick command, relative to importing pandas and SQLAlchemy."""
    baseline_label = '`python -c "import pandas, sqlalchemy"`'
    commands = {
        baseline_label: [sys.executable, "-c", "import pandas, sqlalchemy"],
        "`airq --help`": [AIRQ, "--help"],
        "`airq status`": [AIRQ, "status", *build_city_options(SAMPLE_CITIES)],
        "`airq forecast`": [AIRQ, "forecast", SAMPLE_CITIES[0]],
    }
    timings = {label: [] for label in commands}
    for _ in range(repeats):
        for label, command in commands.items():
            # `status` exits 1, because the data is stale.
            cost = run_command(*command, check=False, **installation.environment_variables)
            timings[label].append(cost.cpu_seconds)
    baseline_seconds = min(timings[baseline_label])
    for label, seconds in timings.items():
        yield {"Command": label, "CPU s": min(seconds), "Ratio": round(min(seconds) / baseline_seconds, 2)}


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY")
    parser.add_argument("--only", action="append", choices=TABLES)
    options = parser.parse_args()
    quick = options.quick
    tables = options.only or TABLES
    pin_to_one_core()
    if quick:
        os.environ |= QUICK_TRAINING_VARIABLES
    with TemporaryDirectory() as temporary_directory:
        if "threads" in tables:
            days = QUICK_THREADS_DAYS if quick else THREADS_DAYS
            _, untrained = create_installations(Path(temporary_directory, "threads"), days)
            print_table("Threads", list(measure_threading(untrained)))
        if set(tables) == {"threads"}:
            return
        directory = (options.keep or Path(temporary_directory)).resolve()
        released, current = create_installations(directory, QUICK_DAYS if quick else None)
        # Every later table needs the fits, and those after "runs" need its issues.
        if not current.has_rows("fits"):
            print_table("Training", list(measure_training(released, current, quick)))
        if "runs" in tables or not current.has_rows("issues"):
            print_table("Runs", list(measure_forecast_runs(released, current, quick)))
        if "pages" in tables:
            rows = list(measure_pages(released, current, repeats=5 if quick else 30))
            print_table(f"Pages after a write, with {PROVINCE} watched", rows)
        if "disk" in tables:
            print_table("Disk", estimate_annual_disk_usage(released, current, EVENING_ORIGIN))
        if "commands" in tables:
            print_table("Quick commands", list(measure_quick_commands(current, repeats=1 if quick else 7)))


if __name__ == "__main__":
    main()
