"""Estimate a year's disk usage in the two installations of `benchmarks.commands`."""

from airq_core.domain.places import list_province_cities
from benchmarks.installations import PROVINCE
from benchmarks.row_copies import SECONDS_PER_DAY, copy_issues

ISSUES_PER_YEAR = {"hourly": 8760, "daily": 730}
WATCHED_CITIES = tuple(list_province_cities(PROVINCE))
WATCHED_CONDITION = f"city_id IN (SELECT id FROM cities WHERE name IN {WATCHED_CITIES})"
SAMPLE_ISSUE_COUNT = 200
NATIONAL_CITY_COUNT = 342


def get_used_bytes(connection):
    """Return the total size of the SQLite database's pages that are in use."""
    query = """SELECT (page_count - freelist_count) * page_size
        FROM pragma_page_count, pragma_freelist_count, pragma_page_size"""
    return connection.execute(query).fetchone()[0]


def estimate_published_bytes(installation, origin):
    """Estimate a watched city's annual bytes of published forecasts, by temporarily copying its issues at `origin`."""
    total_bytes = 0
    offsets_in_hours = range(1000, 1000 + SAMPLE_ISSUE_COUNT)  # earlier than any stored issue
    with installation.connect_sqlite() as connection:
        for resolution, annual_count in ISSUES_PER_YEAR.items():
            initial_bytes = get_used_bytes(connection)
            copy_issues(connection, resolution, origin, offsets_in_hours, "model = 'published'", WATCHED_CONDITION)
            total_bytes += (get_used_bytes(connection) - initial_bytes) * annual_count / SAMPLE_ISSUE_COUNT
        connection.rollback()
    return total_bytes / len(WATCHED_CITIES)


def estimate_table_bytes(installation, table, time_column, condition="1", row_weight="1"):
    """Estimate the annual bytes per place of the rows of `table` that match the SQL `condition`, indexes included.

    The table's size is apportioned by the SQL expression `row_weight`. `time_column` holds Unix seconds.
    """
    size_query = """SELECT total(pgsize) FROM dbstat('main', 1)
        WHERE name IN (SELECT name FROM sqlite_master WHERE tbl_name = ?)"""
    selection_query = f"""SELECT total({row_weight}), count(DISTINCT city_id), max({time_column}) - min({time_column})
        FROM {table} WHERE {condition}"""
    with installation.connect_sqlite() as connection:
        (table_bytes,) = connection.execute(size_query, [table]).fetchone()
        (total_weight,) = connection.execute(f"SELECT total({row_weight}) FROM {table}").fetchone()
        selected_weight, place_count, span_seconds = connection.execute(selection_query).fetchone()
    span_years = span_seconds / (365 * SECONDS_PER_DAY)
    return table_bytes * selected_weight / total_weight / place_count / span_years


def estimate_guidance_bytes(installation, source):
    """Estimate the annual bytes per place of the guidance from `source`."""
    condition = f"layout_id IN (SELECT id FROM guidance_layouts WHERE source = '{source}')"
    return estimate_table_bytes(installation, "guidance", "issued_at", condition, "length(packed)")


def estimate_annual_disk_usage(released, current, origin):
    """Return table rows with a year's megabytes in each installation. Both must hold issues at `origin`."""
    installations = (released, current)
    weather_bytes = estimate_guidance_bytes(current, "Open-Meteo")
    city_sizes = {
        "published forecasts": [estimate_published_bytes(installation, origin) for installation in installations],
        "observations": [
            estimate_table_bytes(installation, "observations", "observed_at", WATCHED_CONDITION)
            for installation in installations
        ],
        "weather": [0, weather_bytes],
        "CAMS": [0, estimate_guidance_bytes(current, "cams")],
        "the table `weather`": [0, estimate_table_bytes(current, "weather", "valid_at")],
    }
    city_sizes["all of these"] = [sum(column) for column in zip(*city_sizes.values(), strict=True)]
    sizes = {f"A watched city: {label}": pair for label, pair in city_sizes.items()}
    sizes[f"{NATIONAL_CITY_COUNT} cities' weather"] = [0, NATIONAL_CITY_COUNT * weather_bytes]
    return [
        {"A year of": label, "Released, MB": round(released_bytes / 1e6, 1), "Now, MB": round(current_bytes / 1e6, 1)}
        for label, (released_bytes, current_bytes) in sizes.items()
    ]
