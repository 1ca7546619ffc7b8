"""Time `airq import` against plain pandas on the 2023 archive and on weather forecasts, then on synthetic years.

`--cities N` sets the number of cities in the synthetic years. With 330, ten years need about 8 GB of disk.
"""

import argparse
import sqlite3
import sys
import zipfile
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from airq_core.domain.places import list_cities
from airq_core.domain.variables import LABELS, POLLUTANTS
from benchmarks.evaluation.tasks import NATIONAL_DAYS
from benchmarks.measure import AIRQ, ARCHIVE_2023, QUICK, print_table, run_command

POLLUTANT_LABELS = [LABELS[name] for name in POLLUTANTS]
DAYS_PER_YEAR = 10 if QUICK else 365


def import_archive_with_pandas(path, database_path):
    """Load the archive at `path` into SQLite with plain pandas: the same rows and unique key, but no validation."""
    with zipfile.ZipFile(path) as archive, sqlite3.connect(database_path) as connection:
        for name in archive.namelist():
            day = pd.read_csv(archive.open(name))
            melted = day[day["type"].isin(POLLUTANT_LABELS)].melt(["date", "hour", "type"], var_name="city").dropna()
            table = melted.pivot(index=["city", "date", "hour"], columns="type", values="value").reset_index()
            dates = pd.to_datetime(table.pop("date").astype(str), format="%Y%m%d")
            table["observed_at"] = dates + pd.to_timedelta(table.pop("hour"), "h")
            table.to_sql("observations", connection, if_exists="append", index=False)
        connection.execute("CREATE UNIQUE INDEX by_city ON observations (city, observed_at)")


def import_forecasts_with_pandas(path, database_path):
    """Load the weather forecasts at `path` into SQLite with plain pandas, under a unique key."""
    with sqlite3.connect(database_path) as connection:
        pd.read_csv(path, parse_dates=["issued_at", "valid_at"]).to_sql("weather", connection, index=False)
        connection.execute("CREATE UNIQUE INDEX by_issue ON weather (city, issued_at, valid_at)")


def count_rows(database_path, table="observations"):
    with sqlite3.connect(database_path) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def list_synthetic_dates(years):
    return pd.date_range("2014-01-01", periods=DAYS_PER_YEAR * years)


def write_synthetic_archive(path, years, cities, seed=0):
    """Write a zip of daily files in the archive's layout. Every day has the same random values."""
    values = np.random.default_rng(seed).integers(1, 15, (24, len(POLLUTANTS), len(cities)))
    line_suffixes = [
        f",{hour},{label}," + ",".join(map(str, values[hour, index]))
        for hour in range(24)
        for index, label in enumerate(POLLUTANT_LABELS)
    ]
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for day in list_synthetic_dates(years).strftime("%Y%m%d"):
            lines = ["date,hour,type," + ",".join(cities), *(day + suffix for suffix in line_suffixes)]
            archive.writestr(f"china_cities_{day}.csv", "\n".join(lines))


def write_synthetic_csv(path, years, cities):
    """Write one CSV file in the layout of `airq export`. Every city and day has the same random values."""
    values = np.random.default_rng(0).integers(1, 15, (24, len(POLLUTANTS)))
    line_suffixes = [f"T{hour:02}:00:00+08:00,{','.join(map(str, values[hour]))},archive\n" for hour in range(24)]
    days = list_synthetic_dates(years).strftime("%Y-%m-%d")
    with path.open("w", encoding="utf-8") as file:
        file.write(f"city,resolution,observed_at,{','.join(POLLUTANTS)},source\n")
        for city in cities:
            file.writelines(f"{city},hourly,{day}{suffix}" for day in days for suffix in line_suffixes)


def write_archive_sample(directory):
    """Copy the first `DAYS_PER_YEAR` files of the 2023 archive to a zip in `directory`, and return its path."""
    path = directory / "days.zip"
    with zipfile.ZipFile(ARCHIVE_2023) as archive, zipfile.ZipFile(path, "w") as sample:
        for name in archive.namelist()[:DAYS_PER_YEAR]:
            sample.writestr(archive.getinfo(name), archive.read(name))
    return path


def write_winter_forecasts(directory):
    """Write the winter task's weather forecasts in `directory`, and return the file's path.

    Generating that file takes longer than importing it, so a quick run writes synthetic values instead.
    """
    path = directory / "weather_forecasts.csv"
    if QUICK:
        rows = product(list_cities()[:300], list_synthetic_dates(1), pd.to_timedelta(range(10), "D"))
        lines = [f"{city.name},{day},{(day + lead).date()},{lead.days}\n" for city, day, lead in rows]
        path.write_text("".join(["city,issued_at,valid_at,temperature\n", *lines]), "utf-8")
    else:
        run_command(sys.executable, "-m", "benchmarks.evaluation.prepare", "winter", directory)
    return path


def build_cost_cells(cost, database_path):
    """Return table cells with `cost` and the number of observations at `database_path`."""
    return {
        "Rows": f"{count_rows(database_path):,}",
        "Seconds": cost.seconds,
        "CPU seconds": cost.cpu_seconds,
        "Peak MB": cost.peak_mb,
    }


def measure_commands(home, commands):
    """Run `commands` (by label) in order on the installation in `home`, and return a table row for each."""
    rows = []
    for label, command in commands.items():
        cost = run_command(*command, AIRQ_HOME=home)
        rows.append({"Work": label} | build_cost_cells(cost, home / "airq.db"))
    return rows


def measure_both_importers(path, directory, repeats):
    """Import `path` with pandas and with `airq import`, `repeats` times each, and return the two median costs.

    The runs alternate, so that background load affects both. The last run's databases remain in `directory`.
    """
    peer_command = [sys.executable, "-m", "benchmarks.importing", "--peer", path, directory / "peer.db"]
    pandas_costs = []
    airq_costs = []
    for _ in range(repeats):
        for database_file in directory.glob("*.db*"):
            database_file.unlink()
        pandas_costs.append(run_command(*peer_command))
        airq_costs.append(run_command(AIRQ, "import", path, AIRQ_HOME=directory))
    return get_median_cost(pandas_costs), get_median_cost(airq_costs)


def get_median_cost(costs):
    return sorted(costs, key=lambda cost: cost.cpu_seconds)[len(costs) // 2]


def print_speedup(pandas_cost, airq_cost):
    wall_ratio = pandas_cost.seconds / airq_cost.seconds
    cpu_ratio = pandas_cost.cpu_seconds / airq_cost.cpu_seconds
    print(f"\nThe import is {wall_ratio:.1f} times as fast as pandas by the clock, and {cpu_ratio:.1f} in CPU time.")


def report_archive_import(directory, repeats):
    """Print the costs of importing the 2023 archive, and of importing it again, exporting it and undoing it."""
    path = write_archive_sample(directory) if QUICK else ARCHIVE_2023
    pandas_cost, airq_cost = measure_both_importers(path, directory, repeats)
    rows = [
        {"Work": "plain pandas with to_sql"} | build_cost_cells(pandas_cost, directory / "peer.db"),
        {"Work": "airq import"} | build_cost_cells(airq_cost, directory / "airq.db"),
    ]
    commands = {
        "the same again": [AIRQ, "import", path],
        "airq export observations": ["sh", "-c", 'exec "$0" export observations > /dev/null', AIRQ],
        "airq imports undo": [AIRQ, "imports", "undo", 1],
    }
    rows += measure_commands(directory, commands)
    print_table("The 2023 archive", rows)
    print_speedup(pandas_cost, airq_cost)


def report_forecast_import(directory, repeats):
    """Print the costs of importing the winter task's weather forecasts."""
    pandas_cost, airq_cost = measure_both_importers(write_winter_forecasts(directory), directory, repeats)
    costs = {"plain pandas with to_sql": pandas_cost, "airq import": airq_cost}
    rows = [{"Work": label, "CPU seconds": cost.cpu_seconds, "Peak MB": cost.peak_mb} for label, cost in costs.items()]
    print_table(f"{count_rows(directory / 'peer.db', 'weather'):,} rows of weather forecasts", rows)
    print_speedup(pandas_cost, airq_cost)


def report_overwrite(directory):
    """Print the costs of importing a synthetic year of 330 cities, overwriting every row, and undoing that."""
    cities = [city.name for city in list_cities()[:330]]
    for seed in (0, 1):
        write_synthetic_archive(directory / f"{seed}.zip", 1, cities, seed)
    commands = {
        "the first import": [AIRQ, "import", directory / "0.zip"],
        "other values for every row": [AIRQ, "import", directory / "1.zip"],
        "undoing those": [AIRQ, "imports", "undo", 2],
    }
    print_table("Overwriting a generated year of 330 cities", measure_commands(directory, commands))


def report_scaling(city_count):
    """Print the costs of importing one and ten synthetic years of `city_count` cities, in each file layout."""
    cities = [city.name for city in list_cities()[:city_count]]
    layouts = [("a zip of days", write_synthetic_archive, "in.zip"), ("one CSV", write_synthetic_csv, "in.csv")]
    rows = []
    for layout, write_file, file_name in layouts:
        for years in (1, 10):
            with TemporaryDirectory() as home:
                path = Path(home, file_name)
                write_file(path, years, cities)
                cost = run_command(AIRQ, "import", path, AIRQ_HOME=home)
                rows.append({"Input": layout, "Years": years} | build_cost_cells(cost, Path(home, "airq.db")))
    print_table(f"Importing generated years of {city_count} cities", rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cities", type=int, default=40, help="0 leaves the generated years out")
    parser.add_argument("--repeats", type=int, default=1 if QUICK else 3, help="of the runs beside pandas; 0 for none")
    parser.add_argument("--quick", action="store_true", help="years of ten days, only to show that it works")
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.peer:
        path, database_path = options.peer
        import_with_pandas = import_forecasts_with_pandas if path.endswith(".csv") else import_archive_with_pandas
        import_with_pandas(path, database_path)
        return
    for required_path, report in ((ARCHIVE_2023, report_archive_import), (NATIONAL_DAYS, report_forecast_import)):
        if required_path.exists() and options.repeats:
            with TemporaryDirectory() as directory:
                report(Path(directory), options.repeats)
    if options.cities:
        with TemporaryDirectory() as directory:
            report_overwrite(Path(directory))
        report_scaling(options.cities)


if __name__ == "__main__":
    main()
