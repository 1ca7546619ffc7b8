"""Record the outcome of each model's last training, and derive which fits are due. It imports no NumPy or pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, delete, insert, select, update

from airq_core.clock import DAY
from airq_core.domain.variables import EVERY_CITY
from airq_core.i18n.messages import Message
from airq_core.store.arrivals import count_days_added, has_new_guidance
from airq_core.store.fits import FitState, list_serving_fits
from airq_core.store.schema.fits import trainings

MIN_BACKFILLED_DAYS = 7  # more history than routine fetching adds between two trainings
MAX_FIT_AGE = 30 * DAY


@dataclass(frozen=True)
class FitStatus:
    """The serving version of one model for one city, and the outcome of its last training."""

    model: str
    city: str  # EVERY_CITY for a shared model
    version: int | None = None  # of the serving fit
    trained_through: datetime | None = None
    held: bool = False
    problem: str | None = None  # why the last training gave no fit
    broken: bool = False  # whether that was an error, as opposed to insufficient history or weather
    missing_days: int = 0  # of history that the model still lacks
    due: bool = False  # whether to train it now: its fit was withdrawn, or the data that it lacked has arrived
    imported: bool = False

    def is_stale(self, now: datetime) -> bool:
        """Return whether the serving fit saw no data within MAX_FIT_AGE, although training should replace it."""
        if self.trained_through is None or self.held or self.imported:
            return False
        return now - self.trained_through > MAX_FIT_AGE


def record_training(
    connection: Connection,
    model: str,
    city: str,
    as_of: datetime,
    now: datetime,
    last_batch: int,
    problem: str | None = None,
    broken: bool = False,
    missing_days: int = 0,
) -> None:
    """Record the outcome of training on the data as of `as_of` and up to batch `last_batch`.

    A stored outcome with a later `as_of` is kept, unless that is after `now`. See `FitStatus` for the other arguments.
    """
    row = {
        "model": model,
        "city": city,
        "as_of": as_of,
        "problem": problem,
        "broken": broken,
        "missing_days": missing_days,
        "last_batch": last_batch,
        "withdrawn": False,
    }
    stored_row = connection.execute(select(trainings).filter_by(model=model, city=city)).first()
    if stored_row is None:
        connection.execute(insert(trainings).values(row))
        return
    is_superseded = as_of < stored_row.as_of <= now
    if not is_superseded and stored_row._asdict() != row:
        connection.execute(update(trainings).filter_by(model=model, city=city).values(row))


def clear_training_outcome(connection: Connection, model: str, city: str) -> None:
    """Forget why the last training of `model` for `city` gave no fit, since an imported one now serves."""
    connection.execute(delete(trainings).filter_by(model=model, city=city))


def mark_training_due(connection: Connection, model: str, city: str) -> None:
    """Flag the stored training outcome of `model` for `city`, if any, as due, so that the service trains it again."""
    connection.execute(update(trainings).filter_by(model=model, city=city).values(withdrawn=True))


def list_fit_statuses(connection: Connection, cities: Sequence[str] = ()) -> list[FitStatus]:
    """List the status of every model that training has tried: the shared ones, and those of `cities` (default all)."""
    fields_by_key: dict[tuple[str, str], dict[str, Any]] = {}
    for fit in list_serving_fits(connection, cities=cities):
        fields_by_key[fit.model, fit.city] = {
            "version": fit.version,
            "trained_through": fit.trained_through,
            "held": fit.state == FitState.HELD,
            "imported": fit.state == FitState.IMPORTED,
        }
    for training in connection.execute(select(trainings)):
        if not cities or training.city == EVERY_CITY or training.city in cities:
            status_fields = fields_by_key.setdefault((training.model, training.city), {})
            status_fields.update(_reassess_training(connection, training))
    return [FitStatus(*key, **fields_by_key[key]) for key in sorted(fields_by_key)]


def find_due_fits(connection: Connection, cities: Sequence[str]) -> set[tuple[str, str]]:
    """Return the model and city of each fit that should be trained now, among the shared ones and those of `cities`."""
    return {(status.model, status.city) for status in list_fit_statuses(connection, cities) if status.due}


def _reassess_training(connection: Connection, training: Row) -> dict[str, Any]:
    """Return the `FitStatus` fields for a row of `trainings`, allowing for the data that has arrived since.

    A training that lacked data becomes due once its `missing_days` have been added. If it recorded none, it becomes due
    after MIN_BACKFILLED_DAYS of added history, or with new guidance that is that much older than its `as_of`. A
    withdrawn fit is always due.
    """
    outcome = {"problem": training.problem, "broken": training.broken, "missing_days": training.missing_days}
    if not training.problem or training.broken or training.withdrawn:
        return outcome | {"due": training.withdrawn}
    added_days = count_days_added(connection, training.city, training.last_batch, training.as_of)
    if training.missing_days:
        has_data_arrived = added_days >= training.missing_days
    else:
        backfill_end = training.as_of - MIN_BACKFILLED_DAYS * DAY
        has_data_arrived = added_days >= MIN_BACKFILLED_DAYS or has_new_guidance(
            connection, training.city, training.last_batch, backfill_end
        )
    if has_data_arrived:
        return {"problem": Message("fit.history_arrived"), "due": True}
    if added_days and training.missing_days:
        missing_days = training.missing_days - added_days
        return {"problem": Message("fit.missing_days", count=missing_days), "missing_days": missing_days}
    return outcome
