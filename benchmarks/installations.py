"""Create two installations with the same observations: release 0.1.0 without weather, and this checkout with it."""

import compileall
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from airq_core.clock import DAY, to_unix
from airq_core.domain.places import list_province_cities, list_stations
from airq_core.store.cities import list_cities_with_data, register_cities
from airq_core.store.database import Database
from benchmarks.measure import ARCHIVE_2023, ROOT, run_command
from benchmarks.row_copies import SECONDS_PER_DAY, build_observation_copy_sql
from benchmarks.synthetic_guidance import store_synthetic_guidance

RELEASE_COMMIT = "3936811"
SAMPLE_CITIES = ["淄博", "北京", "武汉"]
PROVINCE = "山东"
LAST_DAY = datetime(2023, 12, 29)
STATION_DAYS = 90
# Runs `airq` with the clock frozen at its first argument. It may use only names that release 0.1.0 also has.
FROZEN_CLOCK_SCRIPT = """
import sys, datetime, airq_core.clock
time = datetime.datetime.fromisoformat(sys.argv.pop(1))
airq_core.clock.now = lambda: time
from airq_app.cli.main import main
main()
"""


@dataclass(frozen=True)
class Installation:
    """A version of the code, and the AIRQ_HOME that it runs on."""

    source_directory: Path
    home: Path

    def build_command(self, now, *arguments):
        """Return the command line that runs `airq` with `arguments`, with the clock frozen at `now`."""
        return [sys.executable, "-P", "-c", FROZEN_CLOCK_SCRIPT, now.isoformat(), *map(str, arguments)]

    @property
    def environment_variables(self):
        return {"AIRQ_HOME": str(self.home), "PYTHONPATH": str(self.source_directory)}

    def run_airq(self, now, *arguments):
        """Run `airq` with `arguments`, with the clock frozen at `now`, and return its cost without its output."""
        return run_command(*self.build_command(now, *arguments), keep_output=False, **self.environment_variables)

    @contextmanager
    def connect_sqlite(self):
        """Yield a `sqlite3` connection to the database, and commit if the block succeeds."""
        with closing(sqlite3.connect(self.home / "airq.db")) as connection, connection:
            yield connection

    def has_rows(self, table):
        with self.connect_sqlite() as connection:
            return connection.execute(f"SELECT EXISTS (SELECT 1 FROM {table})").fetchone()[0]


def unpack_release(directory):
    """Extract release 0.1.0 from git into `directory`, byte-compile it as pip would, and return `directory`."""
    directory.mkdir(parents=True, exist_ok=True)
    archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    subprocess.run(["tar", "-x", "-C", directory], input=archive, check=True)
    compileall.compile_dir(directory, quiet=1)
    return directory


def create_installations(directory, days=None):
    """Return the released and the current installation in `directory`, populating them unless they already exist.

    They hold two years of all cities or, if `days` is set, that many days of `PROVINCE` and `SAMPLE_CITIES`.
    """
    released = Installation(directory / "code", directory / "released")
    current = Installation(ROOT, directory / "present")
    if not (current.home / "airq.toml").exists():
        # Use a separate process, because a command's reported peak memory is never below its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            executor.submit(_populate_installations, directory, released, current, days).result()
    return released, current


def _populate_installations(directory, released, current, days):
    """Import observations with the release, migrate a copy for `current`, and add stations and guidance to the copy."""
    unpack_release(released.source_directory)
    released.home.mkdir()
    current.home.mkdir()
    watched_cities = list_province_cities(PROVINCE)
    import_time = LAST_DAY + 9 * DAY
    if days:
        first_day = LAST_DAY - days * DAY
        extract_path = _write_archive_extract(directory, {*watched_cities, *SAMPLE_CITIES}, first_day)
        released.run_airq(import_time, "import", extract_path)
    else:
        first_day = datetime(2022, 1, 1)
        released.run_airq(import_time, "import", ARCHIVE_2023)
        with released.connect_sqlite() as connection:
            connection.execute(build_observation_copy_sql(seconds_back=365 * SECONDS_PER_DAY))

    shutil.copy(released.home / "airq.db", current.home)
    with Database(f"sqlite:///{current.home}/airq.db") as database:
        with database.write() as connection:
            cities = list_cities_with_data(connection)
            _add_station_observations(connection, cities)
        store_synthetic_guidance(database, cities, watched_cities, first_day, LAST_DAY)
    (released.home / "airq.toml").write_text(f"cities = {watched_cities}\n")
    (current.home / "airq.toml").write_text(f"cities = {[PROVINCE]}\n")
    os.sync()


def _write_archive_extract(directory, cities, first_day):
    """Write the archive's columns for `cities`, from `first_day` on, to one file in `directory`. Return its path."""
    with zipfile.ZipFile(ARCHIVE_2023) as archive:
        names = [name for name in sorted(archive.namelist()) if name >= f"china_cities_{first_day:%Y%m%d}"]
        tables = [pd.read_csv(archive.open(name), usecols=["date", "hour", "type", *cities]) for name in names]
    path = directory / "china_cities.csv"
    pd.concat(tables).to_csv(path, index=False)
    return path


def _add_station_observations(connection, cities):
    """Copy the last `STATION_DAYS` of hourly observations of each of `cities` to each of its listed stations."""
    city_by_station = {station.code: station.city for station in list_stations() if station.city in cities}
    place_ids = register_cities(connection, city_by_station)
    start_seconds = to_unix(LAST_DAY - STATION_DAYS * DAY)
    statement = build_observation_copy_sql("city_id = ? AND resolution = 'hourly' AND observed_at >= ?", city_id="?")
    parameters = [(place_ids[station], place_ids[city], start_seconds) for station, city in city_by_station.items()]
    connection.exec_driver_sql(statement, parameters)
