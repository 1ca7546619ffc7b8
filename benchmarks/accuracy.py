"""Measure accuracy through the `airq` command with default settings, beside the peers, by the independent scorers.

python -m benchmarks.accuracy [TASK...] [--peers NAME...] [--no-product] [--details]

By default it runs every task whose data is present, with all its peers. `--quick` runs `beijing` beside persistence.
"""

import argparse
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.evaluation.scoring import score_forecasts
from benchmarks.evaluation.tasks import TASKS
from benchmarks.measure import AIRQ, PEER_PYTHON, QUICK, build_city_options, print_table, run_command

# These need only pandas, so they run without the peers' virtual environment.
PLAIN_PEERS = ("persistence", "cmaq")


def import_task_data(task, home):
    """Import the data of `task` into a new installation in `home`."""
    home.mkdir(parents=True, exist_ok=True)
    if task.declares_places:
        (home / "airq.toml").write_text("".join(f'[places."{place}"]\n' for place in task.cities), "utf-8")
    run_command(AIRQ, "import", *task.dataset.write_files(home / "files"), AIRQ_HOME=home)


def build_backtest_arguments(task, output_path):
    """Return the `airq` arguments that backtest `task` and write its forecasts to `output_path`."""
    period_options = ["--start", task.first_origin, "--end", task.last_origin, "--every", task.interval]
    options = [*period_options, "--refit", task.refit, *build_city_options(task.cities), "--out", output_path]
    return ["backtest", task.resolution, *options]


def run_product(task, home, output_path, shows_details):
    """Backtest `task` in `home`, importing its data first if need be, and return the backtest's `Cost`."""
    if not home.exists():
        import_task_data(task, home)
    cost = run_command(AIRQ, *build_backtest_arguments(task, output_path), AIRQ_HOME=home)
    if shows_details:
        print(cost.output)
    return cost


def run_peer(task_name, peer_name, output_path):
    """Write a peer's forecasts for a task to `output_path`, and return its `Cost`."""
    python = sys.executable if peer_name in PLAIN_PEERS else PEER_PYTHON
    return run_command(python, "-m", "benchmarks.peers.forecast", task_name, peer_name, output_path)


def report_task(task_name, home, arguments):
    """Print the scores and CPU time of the product and of each selected peer on one task."""
    task = TASKS[task_name]
    output_path = home.with_name("forecasts.csv")
    rows = []

    def add_row(model_name, cost):
        rows.append({"Model": model_name} | score_forecasts(task, output_path) | {"CPU s": cost.cpu_seconds})

    if not arguments.no_product:
        add_row("published", run_product(task, home, output_path, arguments.details))
    for peer_name in task.peers:
        if arguments.peers is None or peer_name in arguments.peers:
            add_row(peer_name, run_peer(task_name, peer_name, output_path))
    if rows:
        print_table(task_name, [dict.fromkeys(rows[0], "") | row for row in rows])


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--peers", nargs="*", metavar="NAME", help="run only these peers")
    parser.add_argument("--no-product", action="store_true", help="run only the peers")
    parser.add_argument("--details", action="store_true", help="also print the backtest's own tables")
    parser.add_argument("--quick", action="store_true")
    if QUICK:
        parser.set_defaults(tasks=["beijing"], peers=["persistence"])
    arguments = parser.parse_args()
    for name in arguments.tasks:
        if name not in TASKS:
            parser.error(f"There is no task named {name}. Choose from {', '.join(TASKS)}.")
    return arguments


def main():
    arguments = parse_arguments()
    with TemporaryDirectory() as directory:
        homes = {}  # by data set, so that tasks share its import
        for name in arguments.tasks or TASKS:
            dataset = TASKS[name].dataset
            if dataset.path.exists():
                report_task(name, homes.setdefault(dataset, Path(directory, name)), arguments)
            else:
                print(f"\n{name} is skipped, because {dataset.path} is absent. See docs/benchmark-data.md.")


if __name__ == "__main__":
    main()
