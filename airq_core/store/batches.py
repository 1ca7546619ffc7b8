"""Create and undo batches. Each fetch or import is one batch, so every value has an arrival time and can be undone."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Literal

import pandas as pd
from sqlalchemy import Connection, Row, delete, func, select, update

from airq_core.errors import UsageError
from airq_core.store.guidance.records import remove_guidance
from airq_core.store.observations import SaveCounts, remove_batch_observations
from airq_core.store.rows import insert_row
from airq_core.store.schema.guidance import grid_samples, guidance
from airq_core.store.schema.observations import batches, emissions, weather


def create_batch(connection: Connection, name: str, kind: Literal["import", "fetch"], now: datetime) -> int:
    """Insert a batch whose values became available at `now`, and return its id."""
    return insert_row(connection, batches, {"name": name, "kind": kind, "available_at": now})


def save_fetched_table(
    connection: Connection,
    save: Callable[[Connection, pd.DataFrame, int], SaveCounts],
    table: pd.DataFrame,
    name: str,
    now: datetime,
) -> SaveCounts:
    """Create a fetch batch called `name`, and store `table` in it by calling `save`, such as `save_observations`."""
    return save(connection, table, create_batch(connection, name, "fetch", now))


def get_fetch_names(connection: Connection, prefix: str, first_id: int) -> dict[int, str]:
    """Return the names, by id, of the fetch batches from `first_id` on whose name starts with `prefix`."""
    query = select(batches.c.id, batches.c.name).where(
        batches.c.id >= first_id, batches.c.kind == "fetch", batches.c.name.startswith(prefix, autoescape=True)
    )
    return dict(connection.execute(query).all())


def get_batch_counts(connection: Connection) -> tuple[int, int]:
    """Return the last batch id and the number of undone imports. One of them changes whenever stored values do."""
    last_id, undone_count = connection.execute(select(func.max(batches.c.id), func.count(batches.c.undone_at))).one()
    return last_id or 0, undone_count


def list_imports(connection: Connection) -> Sequence[Row]:
    """List the rows of `batches` for all imports, undone ones included, oldest first."""
    return connection.execute(select(batches).where(batches.c.kind == "import").order_by(batches.c.id)).all()


def undo_import(connection: Connection, batch_id: int, now: datetime) -> int:
    """Delete an import's rows, restore the values that they replaced, and return the deleted row count.

    Raises:
        UsageError: `batch_id` is not an import.
    """
    is_this_batch = batches.c.id == batch_id
    if connection.scalar(select(batches.c.kind).where(is_this_batch)) != "import":
        raise UsageError(f"There is no import numbered {batch_id}. `airq imports` lists them.")
    row_count = remove_batch_observations(connection, batch_id)
    row_count += connection.execute(delete(emissions).where(emissions.c.batch_id == batch_id)).rowcount
    row_count += remove_guidance(connection, guidance.c.batch_id == batch_id)
    connection.execute(delete(weather).where(weather.c.batch_id == batch_id))  # copies of rows counted in `guidance`
    connection.execute(delete(grid_samples).where(grid_samples.c.batch_id == batch_id))
    connection.execute(update(batches).where(is_this_batch, batches.c.undone_at.is_(None)).values(undone_at=now))
    return row_count
