"""Record the start, heartbeat and outcome of each run of a flow."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import ColumnElement, Connection, Row, Select, case, select, update

from airq_core.store.rows import insert_row
from airq_core.store.schema.runs import runs

HEARTBEAT_INTERVAL = timedelta(minutes=1)
HEARTBEAT_TIMEOUT = 5 * HEARTBEAT_INTERVAL  # a run without a heartbeat for this long counts as killed

FinalRunState = Literal["completed", "failed", "interrupted"]
# "watched": it took its cities from the settings. "named": it named all the watched cities. "one-off": other cities.
RunScope = Literal["watched", "named", "one-off"]


def start_run(
    connection: Connection,
    flow: str,
    cities: Sequence[str],
    as_of: datetime | None,
    now: datetime,
    scope: RunScope = "named",
) -> int:
    """Insert a running run and return its id. `as_of` is the time that a replay runs for, or None for a live run.

    Earlier runs whose heartbeat has timed out are marked as interrupted.
    """
    connection.execute(update(runs).where(_build_timed_out_filter(now)).values(state="interrupted"))
    row = {
        "flow": flow,
        "scope": scope,
        "cities": list(cities),
        "as_of": as_of,
        "started_at": now,
        "alive_at": now,
        "state": "running",
        "problems": [],
    }
    return insert_row(connection, runs, row)


def record_heartbeat(connection: Connection, run_id: int, now: datetime) -> None:
    """Record that an unfinished run is alive at `now`, even if it had been marked as interrupted."""
    update_unfinished = update(runs).where(runs.c.id == run_id, runs.c.finished_at.is_(None))
    connection.execute(update_unfinished.values(alive_at=now, state="running"))


def finish_run(
    connection: Connection, run_id: int, state: FinalRunState, problems: Sequence[str], now: datetime
) -> None:
    """Record that a run ended at `now` in `state`, with its `problems`."""
    update_run = update(runs).where(runs.c.id == run_id)
    connection.execute(update_run.values(state=state, problems=list(problems), finished_at=now))


def list_recent_runs(connection: Connection, now: datetime, flow: str | None = None, limit: int = 50) -> Sequence[Row]:
    """List up to `limit` runs of `flow` (default all), newest first. One whose heartbeat timed out is `interrupted`."""
    query = _select_runs_newest_first(now).limit(limit)
    if flow:
        query = query.where(runs.c.flow == flow)
    return connection.execute(query).all()


def find_last_live_run(connection: Connection, now: datetime, flow: str) -> Row | None:
    """Return the newest ended run of `flow` that was neither a replay nor a one-off, if there is one."""
    query = _select_runs_newest_first(now).where(runs.c.flow == flow, runs.c.as_of.is_(None), runs.c.scope != "one-off")
    return connection.execute(query.where(query.selected_columns.state != "running").limit(1)).first()


def list_cities_watched_since(connection: Connection, first: datetime) -> list[str]:
    """List the cities of the newest live run, started at or after `first`, that took them from its settings.

    The service's settings may differ from those of this process.
    """
    query = select(runs.c.cities).where(runs.c.scope == "watched", runs.c.as_of.is_(None), runs.c.started_at >= first)
    return connection.scalar(query.order_by(runs.c.id.desc()).limit(1)) or []


def _select_runs_newest_first(now: datetime) -> Select:
    """Build the query of all runs, in which `state` is `interrupted` if the heartbeat has timed out by `now`."""
    return select(
        *runs.c["id", "flow", "cities", "as_of", "started_at", "finished_at", "problems"],
        case((_build_timed_out_filter(now), "interrupted"), else_=runs.c.state).label("state"),
    ).order_by(runs.c.id.desc())


def _build_timed_out_filter(now: datetime) -> ColumnElement[bool]:
    """Build the condition that a run is recorded as running, but has had no heartbeat for HEARTBEAT_TIMEOUT."""
    return (runs.c.state == "running") & (runs.c.alive_at < now - HEARTBEAT_TIMEOUT)
