"""Time an hourly run and the pages with one year of history and with ten, on SQLite and, if configured, PostgreSQL.

Twenty cities are stored and two are watched. The models are small fakes, so that the database's cost dominates.
`benchmarks.pages` times the pages on a national SQLite database. `--quick` compares one year with three, on SQLite.
"""

import os
import sys
import time
from contextlib import ExitStack
from statistics import median
from tempfile import TemporaryDirectory

import pytest
from fastapi.testclient import TestClient
from sqlalchemy import insert, select, text

from airq_app.web.app import create_app
from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.settings.root import load_settings
from airq_core.store.database import Database
from airq_core.store.schema import metadata
from benchmarks.measure import QUICK, clear_settings_variables, print_table
from benchmarks.pages import CITIES, URL_TEMPLATES
from benchmarks.row_copies import copy_hourly_observations
from benchmarks.synthetic_guidance import store_synthetic_guidance
from deployments.single_run import configure_prefect_client
from tests.operations.processes import run_command_in_process
from tests.support import postgres
from tests.support.fake_models import register_fake_models
from tests.support.mock_feeds import NOW, serve_mock_feeds

STORED_CITIES = CITIES[:20]
WATCHED_CITIES = CITIES[:2]
LONG_YEARS = 3 if QUICK else 10
REPEATS = 5 if QUICK else 9
SEED_DAYS = 20
COPIED_DAYS = 10
MAX_RATIO = 1.5
PAGE_PATHS = [
    template.format(city=WATCHED_CITIES[0])
    for template in URL_TEMPLATES
    if "?at=" not in template and "山东" not in template
]


def run_flow(flow, database_url, now):
    """Run `airq run <flow>` in this process at the simulated time `now`, and assert that it succeeds."""
    outcome = run_command_in_process(["run", flow], now, os.environ | {"AIRQ_DATABASE_URL": database_url})
    assert outcome.status == 0, outcome.messages


def request_page(client, path):
    client.get(path).raise_for_status()


def read_newest_row(connection, table_name, **column_values):
    """Return the newest row of `table_name` that has `column_values`, as a dictionary without its ID."""
    table = metadata.tables[table_name]
    query = select(*table.c[1:]).filter_by(**column_values).order_by(table.c.id.desc())
    return dict(connection.execute(query).mappings().first())


def add_hourly_records(connection, hours):
    """Insert a published issue, a batch, a run and a fetch record for each of `hours`, based on the newest ones."""
    issue = read_newest_row(connection, "issues", model="published", resolution="hourly")
    issue["city_id"] = connection.scalar(text("SELECT id FROM cities WHERE name = :name"), {"name": WATCHED_CITIES[0]})
    batch = read_newest_row(connection, "batches")
    run = read_newest_row(connection, "runs")
    row_builders = {
        "issues": lambda hour: issue | {"origin": hour, "issued_at": hour},
        "batches": lambda hour: batch | {"available_at": hour},
        "runs": lambda hour: run | {"started_at": hour, "alive_at": hour, "finished_at": hour},
        "fetches": lambda hour: {"source": "stations", "stamp": hour, "tries": 1, "tried_at": hour},
    }
    for table_name, build_row in row_builders.items():
        connection.execute(insert(metadata.tables[table_name]), [build_row(hour) for hour in hours])
    # A live service would already have scored these issues.
    connection.execute(text("UPDATE score_progress SET last_issue_id = (SELECT max(id) FROM issues)"))


def extend_history(database, years):
    """Add `years` of earlier observations, guidance, issues, batches, runs and fetch records to `database`."""
    store_synthetic_guidance(database, WATCHED_CITIES, WATCHED_CITIES, NOW - years * 365 * DAY, NOW)
    seed_start = floor_hour(NOW) - SEED_DAYS * DAY
    with database.write() as connection:
        start_seconds = connection.scalar(text("SELECT min(observed_at) FROM observations WHERE resolution = 'hourly'"))
        copy_hourly_observations(connection, start_seconds, COPIED_DAYS, range(COPIED_DAYS, years * 365, COPIED_DAYS))
        add_hourly_records(connection, [seed_start - offset * HOUR for offset in range(1, years * 8760)])
        if not database.is_sqlite:
            connection.execute(text("ANALYZE"))  # as autovacuum would have done


def measure_seconds(backend, function, *arguments):
    """Time one call: CPU time for SQLite, and wall-clock time for PostgreSQL, which works in another process."""
    clock = time.process_time if backend == "SQLite" else time.perf_counter
    start_time = clock()
    function(*arguments)
    return clock() - start_time


def compare_history_lengths(backend, database_urls, feeds, stack):
    """Fill the two `database_urls` with a short and a long history, and yield a timing row for each operation.

    The measurements alternate between the databases, so that background load affects both.
    """
    feeds.now = NOW
    clients = []
    for url, years in zip(database_urls, (1, LONG_YEARS), strict=True):
        for flow in ("backfill", "hourly", "train", "hourly", "daily"):
            run_flow(flow, url, NOW)
        database = stack.enter_context(Database(url))
        extend_history(database, years)
        clients.append(TestClient(create_app(load_settings(), database, lambda: feeds.now), "http://localhost"))

    timings = {operation: [] for operation in ("hourly run", *PAGE_PATHS)}
    for _ in range(REPEATS):
        feeds.now += HOUR
        timings["hourly run"].append(
            [measure_seconds(backend, run_flow, "hourly", url, feeds.now) for url in database_urls]
        )
        for path in PAGE_PATHS:
            timings[path].append([measure_seconds(backend, request_page, client, path) for client in clients])

    for operation, pairs in timings.items():
        yield {
            "database": backend,
            "work": operation,
            "1 year, ms": round(1000 * median(short for short, _ in pairs), 1),
            f"{LONG_YEARS} years, ms": round(1000 * median(long for _, long in pairs), 1),
            "ratio": round(median(long / short for short, long in pairs), 2),
        }


def main():
    with ExitStack() as stack:
        home = stack.enter_context(TemporaryDirectory())
        monkeypatch = stack.enter_context(pytest.MonkeyPatch.context())
        clear_settings_variables()
        os.environ |= {
            "AIRQ_HOME": home,
            "AIRQ_CITIES": ",".join(WATCHED_CITIES),
            "AIRQ_FEEDS__BACKFILL_DAYS": str(SEED_DAYS),
        }
        feeds = stack.enter_context(serve_mock_feeds(monkeypatch, city_names=STORED_CITIES))
        configure_prefect_client(load_settings())
        register_fake_models(monkeypatch)
        sqlite_urls = [f"sqlite:///{home}/{name}.db" for name in ("short", "long")]
        rows = list(compare_history_lengths("SQLite", sqlite_urls, feeds, stack))
        if postgres.POSTGRES_SERVER_URL and not QUICK:
            postgres_urls = [stack.enter_context(postgres.create_empty_database()) for _ in range(2)]
            rows += compare_history_lengths("PostgreSQL", postgres_urls, feeds, stack)
        elif not QUICK:
            print(f"Half of this benchmark {postgres.NO_POSTGRES_REASON}.")
    print_table(f"{LONG_YEARS} times the history", rows)
    sys.exit(0 if max(row["ratio"] for row in rows) <= MAX_RATIO else f"A ratio is above {MAX_RATIO}.")


if __name__ == "__main__":
    main()
