"""Simulate a new installation's first days of weather fetching: `python -m benchmarks.weather_soak [DAYS [WATCHED]]`.

The real tasks run for every city at their default times and settings, without the models. The mock server enforces
Open-Meteo's call limits, and its clock advances when a task sleeps. `--quick` simulates two days of about 10 cities.
"""

import json
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta
from functools import partial
from multiprocessing import get_context
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
from scipy.ndimage import gaussian_filter1d

from airq_app.demo.open_meteo import build_location_response
from airq_core.clock import DAY, HOUR
from airq_core.domain.places import list_cities
from airq_core.domain.variables import OBSERVED_WEATHER_SOURCE
from airq_core.operations.retention import prune_expired_data
from airq_core.settings.root import Settings
from airq_core.sources.open_meteo import quota
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.fetching import fetch_cams, fetch_weather
from airq_core.sources.open_meteo.products import SERVICE_NAME
from airq_core.store.database import Database
from airq_core.store.guidance.records import load_guidance
from airq_core.store.guidance.spans import list_issue_spans
from benchmarks.measure import QUICK, print_table
from benchmarks.soaking.disk import get_table_sizes
from tests.sources.open_meteo.helpers import store_one_observation
from tests.support.mock_open_meteo import CALL_LIMITS, MockOpenMeteo, serve_mock_open_meteo

START = datetime(2026, 11, 1, 20)
ISSUES_PER_YEAR = 730
MIN_OBSERVED_DAYS = 1080  # three years, less the last two weeks, which are fetched together


class NoisyOpenMeteo(MockOpenMeteo):
    """Add smooth noise to the mock's constants, so that they compress like real weather. All places get the same."""

    rng = np.random.default_rng(0)

    def generate_values(self, query, name, hours, days_earlier):
        unit, values = super().generate_values(query, name, hours, days_earlier)
        noise = 3 * gaussian_filter1d(self.rng.normal(size=len(hours)), 3)
        if name in ("precipitation", "sunshine_duration", "shortwave_radiation"):
            return unit, values * 3 * np.maximum(noise, 0)
        if unit in ("°C", "hPa"):
            return unit, values + 5 * noise
        return unit, values * np.exp(noise / 2)

    def build_response(self, query, location_count):
        location = json.dumps(build_location_response(query, self.now, partial(self.generate_values, query)))
        return 200, f"[{','.join([location] * location_count)}]".encode()


def find_cities_with_usable_weather(database_url, cities, now):
    """Return the `cities` that have a ten-day forecast at `now`, and three years of observed weather."""
    with Database(database_url) as database, database.read() as connection:
        weather = load_guidance(connection, cities, now, now).get_weather_source(SERVICE_NAME)
        spans = list_issue_spans(connection, cities, OBSERVED_WEATHER_SOURCE, now - 3 * 366 * DAY)
    observed_periods = (spans["last_valid_at"] - spans["first_valid_at"] + HOUR).groupby(spans["city"]).sum()
    has_years = observed_periods.reindex(cities).to_numpy() >= np.timedelta64(MIN_OBSERVED_DAYS, "D")
    current_forecast = weather.get_values([now], cities, range(10), "daily")[0, ..., 0]  # [city, lead]
    is_usable = np.isfinite(current_forecast).all(axis=-1) & has_years
    return {cities[index] for index in np.flatnonzero(is_usable)}


def estimate_issue_bytes(database):
    """Return the mean bytes of one live issue by source, with its share of the table's overhead and indexes."""
    query = """SELECT source, issued_at = last_issued_at, count(*), sum(length(packed))
        FROM guidance JOIN guidance_layouts ON guidance_layouts.id = layout_id GROUP BY 1, 2"""
    with database.read() as connection:
        rows = connection.exec_driver_sql(query).all()
    overhead_factor = get_table_sizes(database)["guidance"] / sum(size for *_, size in rows)
    return {source: overhead_factor * size / count for source, is_live, count, size in rows if is_live}


def simulate_fetching(database, server, executor, cities, watched_cities, days):
    """Fetch every hour, and backfill and prune every night, for `days`. `executor` runs the nightly coverage check.

    Returns:
        A table row for each night, and the problems that the tasks reported.
    """
    urls = dict.fromkeys(("forecast_url", "history_url", "cams_url"), server.url)
    settings = Settings(cities=watched_cities, weather=urls, feeds={"pause_seconds": 0})
    nights = []
    problems = []
    for offset in range(24 * days):
        hour = START + offset * HOUR
        server.now = max(server.now, hour + timedelta(minutes=30))
        problems += fetch_weather(database, settings, watched_cities, server.now)
        problems += fetch_cams(database, settings, watched_cities, server.now)
        if hour.hour != 1:
            continue
        server.now = hour + timedelta(minutes=50)
        problems += backfill_weather(database, settings, watched_cities, server.now)
        prune_expired_data(database, settings, server.now)
        server.queries.clear()
        ready_cities = executor.submit(find_cities_with_usable_weather, str(database.url), cities, server.now).result()
        night = {
            "night": len(nights) + 1,
            "watched": len(ready_cities & set(watched_cities)),
            "all": len(ready_cities),
            "guidance, MB": get_table_sizes(database)["guidance"] // 10**6,
            "memory, MB": psutil.Process().memory_info().rss // 10**6,
        }
        nights.append(night)
        print(night, f"{time.process_time():.0f} CPU s", file=sys.stderr, flush=True)
    return nights, problems


def main(days=2 if QUICK else 10, watched_count=3):
    cities = [city.name for city in list_cities() if city.position]
    if QUICK:
        cities = cities[:8]
    watched_cities = list(dict.fromkeys(["北京", "济南", "西安", *cities]))[:watched_count]
    cities = list(dict.fromkeys([*cities, *watched_cities]))
    with (
        TemporaryDirectory() as home,
        Database(f"sqlite:///{home}/airq.db") as database,
        serve_mock_open_meteo(START, NoisyOpenMeteo) as server,
        ProcessPoolExecutor(1, get_context("spawn")) as executor,  # keeps the check's memory out of this process
        patch.object(quota, "time", server),
        patch.dict(os.environ, {"AIRQ_HOME": home}, clear=True),
    ):
        store_one_observation(database, cities, START)
        nights, problems = simulate_fetching(database, server, executor, cities, watched_cities, days)
        issue_bytes = estimate_issue_bytes(database)

    print_table(f"Cities with usable weather, of {len(watched_cities)} watched and {len(cities)}", nights)
    call_rows = [
        {"limit": name, "allowed": limit, "peak": server.get_peak_call_count(name)}
        for name, (limit, _) in CALL_LIMITS.items()
    ]
    print_table(f"Calls, with {server.rejected_count} requests rejected", call_rows)
    disk_rows = [
        {"source": source, "MB a place and year": ISSUES_PER_YEAR * size / 1e6} for source, size in issue_bytes.items()
    ]
    print_table("Disk", disk_rows)

    memory = [night["memory, MB"] for night in nights]
    checks = {
        "no task reports a problem": not problems,
        "no request is rejected": server.rejected_count == 0,
        "the calls are within the limits": all(row["peak"] <= row["allowed"] for row in call_rows),
        "the watched cities have usable weather by the second night": nights[1]["watched"] == len(watched_cities),
        "all cities have usable weather by the tenth night": nights[:10][-1]["all"] == len(cities),
        "memory does not grow": memory[-1] <= 1.1 * memory[len(memory) // 2],
    }
    failed_checks = [description for description, passed in checks.items() if not passed]
    sys.exit(f"Failed checks: {'; '.join(failed_checks)}. {problems[:3]}" if failed_checks else 0)


if __name__ == "__main__":
    main(*(int(argument) for argument in sys.argv[1:] if argument != "--quick"))
