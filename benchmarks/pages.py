"""Time the dashboard on a national SQLite database with a year of hourly data.

All 330 cities are watched, and have synthetic observations and weather, a forecast and alerts. One also has an issue
for every hour. `benchmarks.long_history` covers ten years and PostgreSQL. `--quick` uses 40 cities.
"""

import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path
from random import Random
from statistics import median, quantiles
from tempfile import TemporaryDirectory
from typing import NamedTuple

import psutil
import requests
from sqlalchemy import insert, select, update

from airq_core.clock import DAY, HOUR, floor_hour, now, to_unix
from airq_core.domain.episode import Finding
from airq_core.domain.places import list_cities, list_province_cities
from airq_core.history import History
from airq_core.store import alerts
from airq_core.store.batches import save_fetched_table
from airq_core.store.database import Database
from airq_core.store.observations import save_observations
from airq_core.store.schema.forecasts import issues
from airq_core.store.schema.observations import batches
from airq_core.store.schema.scores import score_sums
from airq_core.verification.live_scores import score_issues
from benchmarks.measure import AIRQ, QUICK, print_table
from benchmarks.row_copies import copy_hourly_observations
from benchmarks.synthetic_guidance import store_synthetic_guidance
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_issues import save_synthetic_issues

NATIONAL_CITIES = [city.name for city in list_cities() if city.code][:330]
CITIES = NATIONAL_CITIES[:24] + list_province_cities("山东") if QUICK else NATIONAL_CITIES
MAIN_CITY = CITIES[0]
READER_COUNT = 20
SEED_DAYS = 20
COPIED_DAYS = 5
HISTORY_DAYS = 365
LATEST_ORIGIN = floor_hour(now() - HOUR / 2)  # an origin's forecasts are issued at half past
URL_TEMPLATES = [
    "/",
    "/cities/{city}",
    f"/cities/{{city}}?at={LATEST_ORIGIN - 200 * DAY:%Y-%m-%d}",
    "/verification?city={city}",
    "/bulletin?city={city}",
    "/bulletin?city=山东",
    "/bulletin.xlsx?city=山东",
    "/alerts",
    "/api/v1/cities",
    "/api/v1/observations?city={city}",
    "/api/v1/observations?city={city}&resolution=daily",
    "/api/v1/forecasts?city={city}",
    "/api/v1/scores?city={city}",
    "/api/v1/alerts",
    "/healthz",
    "/metrics",
]


class RequestResult(NamedTuple):
    is_ok: bool
    latency_ms: float


def seed_database(database):
    """Store `SEED_DAYS` of observations, with guidance, forecasts and scores, through the product's own functions."""
    table = make_hourly_observations(SEED_DAYS + 7, CITIES, LATEST_ORIGIN - SEED_DAYS * DAY + HOUR)
    history = History.from_tables(table)
    with database.write() as connection:
        past_rows = table[table["observed_at"] <= LATEST_ORIGIN]
        save_fetched_table(connection, save_observations, past_rows, "synthetic", LATEST_ORIGIN)
    store_synthetic_guidance(database, CITIES, CITIES, LATEST_ORIGIN - 12 * DAY, LATEST_ORIGIN)
    for hours_back in range(240, 0, -12):
        save_synthetic_issues(database, history, [MAIN_CITY], LATEST_ORIGIN - hours_back * HOUR)
    save_synthetic_issues(database, history, CITIES, LATEST_ORIGIN)
    score_issues(database, LATEST_ORIGIN)


def extend_history(database):
    """Extend the seeded observations, issues, scores and alerts back to `HISTORY_DAYS`."""
    start_seconds = to_unix(LATEST_ORIGIN - COPIED_DAYS * DAY + HOUR)
    with database.write() as connection:
        copy_hourly_observations(connection, start_seconds, COPIED_DAYS, range(SEED_DAYS, HISTORY_DAYS, COPIED_DAYS))
        add_past_issues(connection)
        add_past_scores(connection)
        add_past_alerts(connection)


def add_past_issues(connection):
    """Copy the main city's published issues to every scheduled origin before the seeded days."""
    query = select(*issues.c[1:]).where(issues.c.origin == LATEST_ORIGIN - 12 * HOUR, issues.c.model == "published")
    for row in connection.execute(query).mappings().all():
        interval_hours = 1 if row["resolution"] == "hourly" else 12
        origins = [LATEST_ORIGIN - hours * HOUR for hours in range(SEED_DAYS * 24, HISTORY_DAYS * 24, interval_hours)]
        connection.execute(insert(issues), [{**row, "origin": origin, "issued_at": origin} for origin in origins])


def add_past_scores(connection):
    """Copy each model's newest score sums to each day of the last month, and to the first day of earlier months."""
    rows = connection.execute(select(score_sums).order_by(score_sums.c.day)).mappings().all()
    newest_rows = {(row["resolution"], row["model"]): row for row in rows}
    recent_days = {(LATEST_ORIGIN - days * DAY).replace(hour=0) for days in range(SEED_DAYS, 31)}
    month_starts = {(LATEST_ORIGIN - days * DAY).replace(day=1, hour=0) for days in range(31, HISTORY_DAYS)}
    statement = insert(score_sums).prefix_with("OR IGNORE")
    for row in newest_rows.values():
        connection.execute(statement, [{**row, "day": day} for day in recent_days | month_starts])


def add_past_alerts(connection):
    """Give every city an alert episode every 120 days. Only the newest stays open."""
    for city in CITIES:
        for days_back in range(SEED_DAYS, HISTORY_DAYS, 120):
            origin = LATEST_ORIGIN - days_back * DAY
            finding = Finding(
                resolution="daily", variable="aqi", origin=origin, starts_at=origin, ends_at=origin, threshold=150
            )
            episode = alerts.open_episode(connection, city, finding, origin)
            alerts.add_alert_event(connection, episode, "opened", finding, origin)
            if days_back > SEED_DAYS:
                alerts.update_episode(connection, episode, finding, finding, None, closed_at=origin + DAY)


@contextmanager
def serve_dashboard(airq_command, variables):
    """Run `airq dashboard` on a free port with the environment `variables`. Yield its URL and its `psutil.Process`."""
    command = [*airq_command, "dashboard", "--port", "0"]
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True) as server:
        try:
            base_url = server.stdout.readline().split()[-1]
            yield base_url, psutil.Process(server.pid)
        finally:
            server.terminate()


def measure_request(url):
    """GET `url`, and return whether it succeeded and how long it took."""
    start_time = time.perf_counter()
    response = requests.get(url, timeout=60)
    return RequestResult(response.ok, 1000 * (time.perf_counter() - start_time))


def get_cpu_seconds(process):
    cpu_times = process.cpu_times()
    return cpu_times.user + cpu_times.system


def get_peak_memory_mb(process):
    peak_kb = Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]
    return int(peak_kb) // 1024


def commit_dummy_write(database):
    with database.write() as connection:
        connection.execute(update(batches).values(name=str(time.time())))


def measure_single_reader(base_url, server, template):
    """Request the page `template` for the main city repeatedly, and return a row of its latency and CPU time."""
    url = base_url + template.format(city=MAIN_CITY)
    repeats = 3 if QUICK else 9
    first_result = measure_request(url)
    assert first_result.is_ok, template
    cpu_start = get_cpu_seconds(server)
    latencies = [measure_request(url).latency_ms for _ in range(repeats)]
    return {
        "address": template,
        "first, ms": round(first_result.latency_ms),
        "median, ms": round(median(latencies)),
        "its server CPU, ms": round(1000 * (get_cpu_seconds(server) - cpu_start) / repeats),
    }


def request_all_pages(base_url, reader_index, mean_pause_seconds):
    """Request every page for one reader's city, from a different first page per reader, with random pauses."""
    rng = Random(reader_index)
    offset = reader_index % len(URL_TEMPLATES)
    results = []
    for template in URL_TEMPLATES[offset:] + URL_TEMPLATES[:offset]:
        time.sleep(rng.uniform(0, 2 * mean_pause_seconds))
        results.append(measure_request(base_url + template.format(city=CITIES[reader_index])))
    return results


def measure_concurrent_readers(base_url, server, database, mean_pause_seconds, with_writes):
    """Run `READER_COUNT` readers at once, with a write every second if `with_writes`, and return a row of results."""
    wall_start = time.perf_counter()
    server_cpu_start = get_cpu_seconds(server)
    client_cpu_start = time.process_time()
    with ThreadPoolExecutor(READER_COUNT) as pool:
        futures = [pool.submit(request_all_pages, base_url, index, mean_pause_seconds) for index in range(READER_COUNT)]
        while wait(futures, timeout=1).not_done:
            if with_writes:
                commit_dummy_write(database)
    server_cpu_seconds = get_cpu_seconds(server) - server_cpu_start
    client_cpu_seconds = time.process_time() - client_cpu_start
    cores_used = (server_cpu_seconds + client_cpu_seconds) / (time.perf_counter() - wall_start)
    results = [result for future in futures for result in future.result()]
    latencies = [result.latency_ms for result in results]
    return {
        "pause, s": mean_pause_seconds,
        "a write each second": with_writes,
        "requests": len(results),
        "errors": sum(not result.is_ok for result in results),
        "median ms": round(median(latencies)),
        "95% ms": round(quantiles(latencies, n=20)[-1]),
        "server CPU ms a request": round(1000 * server_cpu_seconds / len(results), 1),
        "cores used": round(cores_used, 2),  # without a pause, under 1 means that other processes slowed the run
        "server peak MB": get_peak_memory_mb(server),
        "TensorFlow loaded": any("tensorflow" in mapping.path for mapping in server.memory_maps()),
    }


def main():
    # Each load is (mean_pause_seconds, with_writes).
    loads = [(0, True)] if QUICK else [(1, False), (0, False), (0, True)]
    with TemporaryDirectory() as home, Database(f"sqlite:///{home}/airq.db") as database:
        seed_database(database)
        extend_history(database)
        with serve_dashboard([AIRQ], {"AIRQ_HOME": home, "AIRQ_CITIES": "all"}) as (base_url, server):
            single_rows = [measure_single_reader(base_url, server, template) for template in URL_TEMPLATES]
            concurrent_rows = [measure_concurrent_readers(base_url, server, database, *load) for load in loads]
    print_table(f"One reader, {len(CITIES)} cities", single_rows)
    print_table(f"{READER_COUNT} readers at once", concurrent_rows)


if __name__ == "__main__":
    main()
