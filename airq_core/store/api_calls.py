"""Record recent calls to Open-Meteo, so that all runs share one quota."""

from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select

from airq_core.clock import DAY
from airq_core.store.schema.guidance import calls


def sum_call_weights(connection: Connection, first: datetime, end: datetime) -> float:
    """Return the total quota weight of the calls made from `first` up to, but excluding, `end`."""
    query = select(func.sum(calls.c.weight)).where(calls.c.made_at >= first, calls.c.made_at < end)
    return connection.scalar(query) or 0


def record_api_calls(connection: Connection, weight: float, now: datetime) -> None:
    """Record calls of total quota `weight` at `now`, and delete the records more than a day before or after it.

    Older records count towards no limit, and later ones come from a wrong clock.
    """
    connection.execute(delete(calls).where(~calls.c.made_at.between(now - DAY, now + DAY)))
    connection.execute(insert(calls).values(made_at=now, weight=weight))
