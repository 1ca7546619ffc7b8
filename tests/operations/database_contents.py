"""Read a database's rows in a form that can be compared."""

from sqlalchemy import select

from airq_core.domain.variables import POLLUTANTS
from airq_core.store.schema import metadata

OBSERVATION_COLUMNS = ["resolution", "observed_at", "source", *POLLUTANTS]
# Row ids and the table `runs` are omitted, since they are expected to differ after a kill or a repeat.
COMPARED_COLUMNS = {
    "observations": OBSERVATION_COLUMNS,
    "other_observations": OBSERVATION_COLUMNS,
    "fetches": ["source", "stamp", "tries", "problem"],
    "fits": ["model", "city", "trained_through", "state", "data"],
    "issues": ["model", "resolution", "origin", "fallback", "packed"],
    "newest_forecasts": ["city", "resolution", "lead", "origin", "aqi"],
    "alerts": ["city", "rule", "threshold", "colour", "closed_at"],
    "alert_events": ["change", "finding"],
}


def read_comparable_rows(database):
    """Return the sorted reprs of the rows by table, with only COMPARED_COLUMNS and the city's name."""
    cities = metadata.tables["cities"]
    rows_by_table = {}
    with database.read() as connection:
        for name, columns in COMPARED_COLUMNS.items():
            table = metadata.tables[name]
            query = select(*table.c[tuple(columns)])
            if "city_id" in table.c:
                query = query.add_columns(cities.c.name).join(cities, cities.c.id == table.c.city_id)
            rows_by_table[name] = sorted(map(repr, connection.execute(query)))
    return rows_by_table


def read_all_rows(database):
    """Return the sorted reprs of all rows, by table."""
    with database.read() as connection:
        return {table.name: sorted(map(repr, connection.execute(select(table)))) for table in metadata.sorted_tables}


def find_differing_tables(actual, expected):
    """Return the names of the tables whose rows differ. Pytest would take minutes to diff the rows themselves."""
    return [name for name in expected if actual[name] != expected[name]]
