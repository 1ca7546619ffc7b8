"""Record which days of an archive, and which hours of the all-stations feed, have been requested."""

from datetime import datetime

from sqlalchemy import Connection, Row, delete, insert, select, update

from airq_core.store.schema.runs import fetches


def load_fetches_since(connection: Connection, source: str, first: datetime) -> dict[datetime, Row]:
    """Load the rows of `fetches` for `source`, by the day or hour requested, from `first` on."""
    query = select(fetches).where(fetches.c.source == source, fetches.c.stamp >= first)
    return {row.stamp: row for row in connection.execute(query)}


def record_fetch(connection: Connection, source: str, timestamp: datetime, problem: str | None, now: datetime) -> None:
    """Record an attempt to fetch the day or hour `timestamp` from `source`. A `problem` of None means success.

    A recorded success is never overwritten. Attempts on one date count as one, so that repeating a run does not
    exhaust the limit of attempts.
    """
    key = {"source": source, "stamp": timestamp}
    previous = connection.execute(select(fetches).filter_by(**key)).first()
    if previous is None:
        attempt_count = 1
    elif previous.problem is None:
        return
    elif previous.tried_at.date() == now.date():
        attempt_count = previous.tries
    else:
        attempt_count = previous.tries + 1
    connection.execute(delete(fetches).filter_by(**key))
    connection.execute(insert(fetches).values(**key, tries=attempt_count, tried_at=now, problem=problem))


def record_station_readings(connection: Connection, hour: datetime, reading_count: int, now: datetime) -> None:
    """Record a successful fetch of all stations for `hour`, overwriting its `reading_count` and its time with `now`."""
    record_fetch(connection, "stations", hour, None, now)
    update_hour = update(fetches).filter_by(source="stations", stamp=hour)
    connection.execute(update_hour.values(readings=reading_count, tried_at=now))
