"""Measure the daily task's backtest time and MAE against release 0.1.0. `--quick` fits once, and skips the release."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy import build_backtest_arguments
from benchmarks.evaluation.scoring import score_forecasts
from benchmarks.evaluation.tasks import TASKS
from benchmarks.installations import Installation, unpack_release
from benchmarks.measure import ARCHIVE_2023, QUICK, ROOT, pin_to_one_core, print_table

NOW = datetime(2024, 1, 7)
TASK = replace(TASKS["2023-daily"], refit="never") if QUICK else TASKS["2023-daily"]


def measure_backtest(source_directory, home):
    """Import the archive and backtest with the code in `source_directory`. Return its CPU time, memory and MAE."""
    installation = Installation(source_directory, home)
    forecasts_path = home / "forecasts.csv"
    installation.run_airq(NOW, "import", ARCHIVE_2023)
    cost = installation.run_airq(NOW, *build_backtest_arguments(TASK, forecasts_path))
    mae = score_forecasts(TASK, forecasts_path)["aqi MAE"]
    return {"CPU s": cost.cpu_seconds, "Peak MB": cost.peak_mb, "MAE": mae}


def main():
    pin_to_one_core()
    with TemporaryDirectory() as directory:
        sources = {"now": ROOT}
        if not QUICK:
            sources["0.1.0"] = unpack_release(Path(directory))
        rows = [{"Version": name} | measure_backtest(source, Path(directory, name)) for name, source in sources.items()]
    print_table("The daily backtest", [row | {"Ratio": row["CPU s"] / rows[0]["CPU s"]} for row in rows])


if __name__ == "__main__":
    main()
