"""Time what explaining 河北 adds to its daily run on the winter task, and its pages on a warm server.

`--quick` changes nothing, because the fit takes most of the time and a smaller one would not be representative.
"""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.forecasting import issuing
from airq_core.models.registry import MEMBERS
from airq_core.settings.root import Settings
from airq_core.store.database import Database
from airq_core.store.watched_places import resolve_selected_cities
from airq_core.training.train import run_training
from benchmarks.accuracy import import_task_data
from benchmarks.evaluation.tasks import TASKS
from benchmarks.measure import AIRQ, measure_fastest_call, pin_to_one_core, print_table, run_command

PROVINCE = "河北"
TRAINING_END = datetime(2015, 11, 30)
ORIGIN = datetime(2015, 12, 17, 8)


def report_daily_run(home, database, cities):
    """Print the CPU seconds of the attribution, beside those of the forecasting step and of `airq run daily`."""
    command = [AIRQ, "run", "daily", "--city", PROVINCE, "--as-of", ORIGIN.isoformat()]
    command_seconds = min(run_command(*command, AIRQ_HOME=home).cpu_seconds for _ in range(2))
    with patch.object(issuing, "attribute_publication", wraps=issuing.attribute_publication) as spy:
        step = measure_fastest_call(
            lambda: issuing.issue_forecasts(database, Settings(), cities, "daily", ORIGIN, ORIGIN, replay=True)
        )
    attribution_seconds = measure_fastest_call(lambda: issuing.attribute_publication(*spy.call_args.args)).cpu_seconds
    rows = [
        {"Part": name, "CPU s": seconds, "Attribution adds": attribution_seconds / (seconds - attribution_seconds)}
        for name, seconds in {"airq run daily": command_seconds, "Its forecasting step": step.cpu_seconds}.items()
    ]
    print_table(f"Attribution for {len(cities)} cities takes {attribution_seconds:.2f} CPU s", rows)


def report_pages(database):
    """Print the CPU seconds of each page for the province."""
    client = TestClient(create_app(Settings(), database, lambda: ORIGIN), "http://localhost")
    rows = []
    for path in ("/why", "/api/v1/analogs", "/scenario", "/advice", "/advice.docx"):
        cost = measure_fastest_call(lambda path=path: client.get(path, params={"city": PROVINCE}).raise_for_status())
        rows.append({"Page": path, "CPU s": cost.cpu_seconds})
    print_table("Pages on a warm server", rows)


def main():
    pin_to_one_core()
    for name in set(MEMBERS) - {"persistence", "regional"}:
        del MEMBERS[name]
    with TemporaryDirectory() as home:
        import_task_data(TASKS["winter"], Path(home))
        with Database(f"sqlite:///{home}/airq.db") as database:
            cities = resolve_selected_cities(database, Settings(), [PROVINCE])
            run_training(database, Settings(), cities, TRAINING_END, TRAINING_END)
            report_daily_run(home, database, cities)
            report_pages(database)


if __name__ == "__main__":
    main()
