"""Estimate a city's disk usage in SQLite after a soak test, indexes included."""

from collections import Counter

from airq_core.clock import to_unix
from airq_core.store.schema import metadata
from benchmarks.soaking.environment import CONTEXT_CITIES, START, WATCHED_CITIES

ISSUE_BYTES_SQL = "length(packed) + length(details) + 150"
# Tables that are reported separately, or not at all, and so are excluded from "alerts and the rest".
SEPARATE_TABLES = {"observations", "other_observations", "weather", "guidance", "issues", "fits", "runs", "score_sums"}


def get_table_sizes(database):
    """Return the bytes of each table in the SQLite `database`, with its indexes, as a `Counter`."""
    query = "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY tbl_name"
    with database.read() as connection:
        return Counter(dict(connection.exec_driver_sql(query).all()))


def estimate_disk_usage(database, initial_sizes, days):
    """Return table rows with a city's megabytes: the growth over `days` scaled to a year, and the bounded tables.

    A table that cities share is apportioned by row count or row size. `initial_sizes` is from before the soak.
    """
    sizes = get_table_sizes(database)
    with database.read() as connection:

        def estimate_bytes(table, condition, row_weight="1"):
            query = f"SELECT total(({condition}) * ({row_weight})) / total({row_weight}) FROM {table}"
            return sizes[table] * (connection.exec_driver_sql(query).scalar() or 0)

        def estimate_observation_bytes(cities):
            condition = f"city_id IN (SELECT id FROM cities WHERE name IN {cities}) AND observed_at >= {to_unix(START)}"
            return estimate_bytes("observations", condition) + estimate_bytes("other_observations", condition)

        context_bytes = estimate_observation_bytes(CONTEXT_CITIES)
        watched_bytes = estimate_observation_bytes(WATCHED_CITIES)
        published_bytes = estimate_bytes("issues", "model = 'published'", ISSUE_BYTES_SQL)
        # A day's final score sums are merged into its month's row, so only the monthly rows accumulate.
        final_score_bytes = estimate_bytes("score_sums", "digest = ''", "length(packed)")
        month_query = "SELECT count(DISTINCT day) FROM score_sums WHERE digest = ''"
        month_count = connection.exec_driver_sql(month_query).scalar()

    growth = sizes - initial_sizes
    other_bytes = sum(growth[name] for name in set(metadata.tables) - SEPARATE_TABLES)
    annual_factor = 365 / days
    watched_totals = {
        "a year: observations": watched_bytes * annual_factor,
        "a year: published forecasts": published_bytes * annual_factor,
        "a year: final scores": 12 * final_score_bytes / max(month_count, 1),
        "a year: alerts and the rest": other_bytes * annual_factor,
        "constant: provisional scores": sizes["score_sums"] - final_score_bytes,
        "constant: members' forecasts": sizes["issues"] - published_bytes,
        "constant: fits, with its share of the shared ones": sizes["fits"],
    }
    city_bytes = {"A context city, a year": context_bytes * annual_factor / len(CONTEXT_CITIES)}
    city_bytes |= {f"A watched city, {label}": total / len(WATCHED_CITIES) for label, total in watched_totals.items()}
    return [{"what": label, "MB": round(size / 1e6, 1)} for label, size in city_bytes.items()]
