"""Enlarge a database by copying its rows in SQL, which is much faster than storing them through the product."""

from sqlalchemy import text

from airq_core.domain.variables import POLLUTANTS

SECONDS_PER_DAY = 86_400


def build_observation_copy_sql(condition="TRUE", *, city_id="city_id", seconds_back="0"):
    """Build a statement that copies the `observations` matching `condition` to `city_id`, `seconds_back` earlier.

    The arguments are SQL expressions. The statement also works on release 0.1.0's schema.
    """
    other_columns = ", ".join(["resolution", "source", "batch_id", *POLLUTANTS])
    return (
        f"INSERT INTO observations (city_id, observed_at, {other_columns}) "
        f"SELECT {city_id}, observed_at - {seconds_back}, {other_columns} FROM observations WHERE {condition}"
    )


def copy_hourly_observations(connection, start_seconds, day_count, offsets_in_days):
    """Copy every city's hourly rows in the `day_count` days from Unix time `start_seconds` back by each offset."""
    condition = "city_id = :city_id AND resolution = 'hourly' AND observed_at >= :start AND observed_at < :stop"
    statement = text(build_observation_copy_sql(condition, seconds_back=":seconds_back"))
    period = {"start": start_seconds, "stop": start_seconds + day_count * SECONDS_PER_DAY}
    city_ids = connection.scalars(text("SELECT id FROM cities ORDER BY id")).all()
    parameters = [
        period | {"city_id": city_id, "seconds_back": days * SECONDS_PER_DAY}
        for city_id in city_ids
        for days in offsets_in_days
    ]
    connection.execute(statement, parameters)


def copy_issues(connection, resolution, origin, offsets_in_hours, *conditions):
    """Copy the issues of `resolution` and `origin` that match the SQL `conditions` back by each offset, oldest first.

    `connection` is a `sqlite3` connection, to this checkout's schema or to release 0.1.0's.
    """
    columns = [name for _, name, *_ in connection.execute("PRAGMA table_info(issues)") if name != "id"]
    # SQLite's datetime() omits the microseconds that SQLAlchemy writes.
    values = [f"datetime({name}, :shift) || '.000000'" if name in ("origin", "issued_at") else name for name in columns]
    condition = " AND ".join([f"resolution = '{resolution}' AND origin = '{origin:%F %T.%f}'", *conditions])
    connection.execute(f"CREATE TEMPORARY TABLE originals AS SELECT * FROM issues WHERE {condition}")
    statement = f"INSERT INTO issues ({', '.join(columns)}) SELECT {', '.join(values)} FROM originals"
    shifts = [{"shift": f"-{hours} hours"} for hours in sorted(offsets_in_hours, reverse=True)]
    connection.executemany(statement, shifts)
    connection.execute("DROP TABLE originals")
