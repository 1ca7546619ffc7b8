"""Time `regional` against its peers: a national 72-hour forecast, and the winter task's fit and ten-day forecast.

`regional` forecasts seven variables with intervals, and the peers only PM2.5 or the AQI. `--quick` runs only the
72-hour forecast, without Chronos-2.
"""

from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from airq_core.models.regional.model import Regional
from airq_core.store.database import Database
from airq_core.store.history import load_history
from benchmarks.accuracy import import_task_data
from benchmarks.evaluation.tasks import TASKS
from benchmarks.measure import (
    AIRQ,
    ARCHIVE_2023,
    PEER_PYTHON,
    QUICK,
    measure_fastest_call,
    pin_to_one_core,
    print_table,
    run_command,
)

HOURLY_ORIGIN = datetime(2023, 3, 15, 17)
WINTER_ORIGIN = datetime(2015, 11, 1)
CITY_COUNT = 330
SINGLE_THREAD_VARIABLES = {"OMP_NUM_THREADS": 1}  # `regional` also uses one thread


def load_installation_history(home, end, days):
    with Database(f"sqlite:///{home}/airq.db") as database, database.read() as connection:
        return load_history(connection, end, days)


def measure_peer(module_name, *arguments):
    """Run a module of `benchmarks.peers` in the peers' environment, and return the CPU seconds that it prints."""
    command = [PEER_PYTHON, "-m", f"benchmarks.peers.{module_name}", *arguments]
    return float(run_command(*command, **SINGLE_THREAD_VARIABLES).output.split()[-1])


def print_comparison(title, regional_seconds, peer_seconds):
    """Print the CPU seconds of `regional` and of each peer in `peer_seconds`, with their ratios."""
    timings = {"regional": regional_seconds} | peer_seconds
    rows = [{"Model": name, "CPU s": seconds, "Ratio": seconds / regional_seconds} for name, seconds in timings.items()]
    print_table(title, rows)


def report_hourly_forecast(home):
    """Time a 72-hour forecast for the `CITY_COUNT` cities with the most complete PM2.5."""
    run_command(AIRQ, "import", ARCHIVE_2023, AIRQ_HOME=home)
    history = load_installation_history(home, HOURLY_ORIGIN, 70)
    pm25 = history.hourly.get_window(HOURLY_ORIGIN, 1024)[..., 0]
    city_indices = np.argsort(np.isnan(pm25).sum(axis=0), kind="stable")[:CITY_COUNT]
    cities = [history.cities[index] for index in city_indices]
    pm25_path = home / "pm25.npy"
    np.save(pm25_path, pm25[:, city_indices])

    peer_seconds = {}
    for peer in ["mlforecast"] if QUICK else ["mlforecast", "Chronos-2"]:
        peer_seconds[peer] = measure_peer("national_forecast", peer, pm25_path)
    model = Regional().fit(history, cities)
    cost = measure_fastest_call(lambda: model.forecast(history, cities, [HOURLY_ORIGIN], "hourly"), repeats=10)
    print_comparison(f"A 72-hour forecast for {CITY_COUNT} cities", cost.cpu_seconds, peer_seconds)


def report_winter_task(home):
    """Time a cold fit and a ten-day forecast of every city on the winter task."""
    import_task_data(TASKS["winter"], home)
    history = load_installation_history(home, WINTER_ORIGIN, Regional.requirements.fit_days)
    model = Regional()
    fit_cost = measure_fastest_call(lambda: model.fit(history, history.cities), repeats=1)
    title = "A cold fit on the winter task, with compiling"
    print_comparison(title, fit_cost.cpu_seconds, {"LightGBM": measure_peer("winter", "lightgbm")})

    def forecast_all_cities():
        # Each call gets a new history, as each run of the service does.
        model.forecast(history.until(WINTER_ORIGIN), history.cities, [WINTER_ORIGIN], "daily")

    forecast_cost = measure_fastest_call(forecast_all_cities, repeats=10)
    title = f"A ten-day forecast for {len(history.cities)} cities"
    print_comparison(title, forecast_cost.cpu_seconds, {"Chronos-2": measure_peer("winter", "chronos-2")})


def main():
    pin_to_one_core()
    reports = [report_hourly_forecast] if QUICK else [report_winter_task, report_hourly_forecast]
    for report in reports:
        with TemporaryDirectory() as home:
            report(Path(home))


if __name__ == "__main__":
    main()
