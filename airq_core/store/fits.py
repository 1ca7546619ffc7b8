"""Store versions of fitted models. It imports neither NumPy nor pandas, so that `airq status` stays quick.

A fit's `city` is EVERY_CITY for a model that all cities share.
"""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, delete, func, insert, select, update

from airq_core.domain.variables import EVERY_CITY
from airq_core.errors import AirqError
from airq_core.i18n.messages import Message
from airq_core.store.arrivals import get_batch_start_times, get_data_watermark
from airq_core.store.schema.fits import fits, rolled_fits, trainings
from airq_core.store.schema.observations import batches


class FitState(StrEnum):
    """The values of `fits.state`. Only PROMOTED, HELD and IMPORTED versions can serve."""

    PROMOTED = "promoted"
    HELD = "held"  # restored by a rollback; training does not replace it until it is resumed
    IMPORTED = "imported"  # from another installation; it outranks newer versions until a training replaces it
    REJECTED = "rejected"
    ROLLED_BACK = "rolled back"
    DAMAGED = "damaged"
    UNDONE = "undone"  # it had learned from an import that was undone


_METADATA_COLUMNS = fits.c["version", "model", "city", "trained_through", "fitted_at", "state", "verdict", "scores"]
_NEWEST_FIRST = (fits.c.trained_through.desc(), fits.c.version.desc())
_CAN_SERVE = fits.c.state.in_([FitState.PROMOTED, FitState.HELD, FitState.IMPORTED])
_IS_IMPORTED = fits.c.state == FitState.IMPORTED
_SERVING_FIRST = (_IS_IMPORTED.desc(), *_NEWEST_FIRST)
_IS_PINNED = fits.c.state.in_([FitState.HELD, FitState.IMPORTED])


def format_fit_name(model: str, city: str) -> str:
    """Return a fit's name for messages: the model with its city, or the model alone if it is shared."""
    return Message("fit.name", model=model, city=city) if city else model


def save_fit(
    connection: Connection, model: str, city: str, fingerprint: str, *, promoted: bool, **columns: Any
) -> bool:
    """Insert a new version and return True, or return False if another run has stored one with this `fingerprint`.

    The version is stored as rejected if `promoted` is False or a rollback holds the model, and with the newest batch id
    as `last_batch`. `columns` are further columns of `fits`. A promoted version replaces an imported one that was
    trained on no later data.
    """
    if has_fit_with_fingerprint(connection, model, city, fingerprint):
        return False
    state = FitState.PROMOTED if promoted else FitState.REJECTED
    if has_held_fit(connection, model, city):
        state = FitState.REJECTED
        columns["verdict"] = Message("fit.held_by_rollback")
    if state == FitState.PROMOTED:
        is_replaced = _IS_IMPORTED & (fits.c.trained_through <= columns["trained_through"])
        connection.execute(update(fits).filter_by(model=model, city=city).where(is_replaced).values(state=state))
    columns["last_batch"] = get_data_watermark(connection).last_batch
    connection.execute(insert(fits).values(model=model, city=city, fingerprint=fingerprint, state=state, **columns))
    return True


def save_imported_fit(
    connection: Connection, model: str, data: bytes, trained_through: datetime, now: datetime, file_name: str
) -> None:
    """Insert `data` as the serving version of the shared `model`, releasing any held or earlier imported version."""
    resume_training(connection, model)
    row = {
        "model": model,
        "city": EVERY_CITY,
        "trained_through": trained_through,
        "fitted_at": now,
        "fingerprint": "",  # equal to that of no local data
        "state": FitState.IMPORTED,
        "verdict": Message("verdict.imported", name=file_name),
        "scores": {},
        "data": data,
        "last_batch": 0,  # it has learned from no local import, so undoing one never withdraws it
    }
    connection.execute(insert(fits).values(row))


def has_fit_with_fingerprint(connection: Connection, model: str, city: str, fingerprint: str) -> bool:
    """Return whether a version with this `fingerprint` of data and settings exists, and is not damaged or undone."""
    is_usable = fits.c.state.not_in([FitState.DAMAGED, FitState.UNDONE])
    return _has_fit(
        connection, fits.c.model == model, fits.c.city == city, fits.c.fingerprint == fingerprint, is_usable
    )


def has_held_fit(connection: Connection, model: str, city: str) -> bool:
    """Return whether a rollback holds a version of `model` for `city`."""
    return _has_fit(connection, fits.c.model == model, fits.c.city == city, fits.c.state == FitState.HELD)


def list_serving_fits(
    connection: Connection, origin: datetime | None = None, *, model: str | None = None, cities: Sequence[str] = ()
) -> Sequence[Row]:
    """List the metadata of the imported, or else the newest promoted or held, version of each model and city.

    With `origin`, versions trained on later data are ignored. `model` and `cities` filter as in `list_fits`.
    """
    conditions = [_CAN_SERVE, *_build_fit_filters(model, cities)]
    if origin:
        conditions.append(fits.c.trained_through <= origin)
    ranked = _rank_versions(fits.c.model, fits.c.city).where(*conditions).subquery()
    query = select(*_METADATA_COLUMNS).join(ranked, ranked.c.version == fits.c.version).where(ranked.c.rank == 1)
    return connection.execute(query.order_by(fits.c.model, fits.c.city)).all()


def list_fits(connection: Connection, model: str | None = None, cities: Sequence[str] = ()) -> Sequence[Row]:
    """List the metadata of all versions, sorted by model and city and then newest first.

    `model` and `cities` filter the list if they are not empty. Shared fits match any `cities`.
    """
    query = select(*_METADATA_COLUMNS).where(*_build_fit_filters(model, cities))
    return connection.execute(query.order_by(fits.c.model, fits.c.city, *_NEWEST_FIRST)).all()


def load_fit_data(connection: Connection, version: int) -> bytes:
    """Load the serialized fit of `version`, or empty bytes if there is none."""
    return connection.scalar(select(fits.c.data).where(fits.c.version == version)) or b""


def load_out_of_sample_fit_data(connection: Connection, version: int, cutoff: datetime) -> bytes | None:
    """Load the serialized fit of `version` if it saw no data after `cutoff`, and otherwise its holdout fit, if any."""
    data = connection.scalar(select(fits.c.data).where(fits.c.version == version, fits.c.trained_through <= cutoff))
    return data or connection.scalar(select(fits.c.holdout).where(fits.c.version == version))


def mark_fit_damaged(connection: Connection, version: int, reason: str) -> None:
    """Take `version` out of service because it does not load, and record `reason` as its verdict."""
    connection.execute(update(fits).where(fits.c.version == version).values(state=FitState.DAMAGED, verdict=reason))


def load_rolled_fit_data(connection: Connection, version: int, origin: datetime) -> bytes | None:
    """Load the rolled-forward copy of fit `version`, if there is one that saw no data after `origin`."""
    query = select(rolled_fits.c.data).where(rolled_fits.c.version == version, rolled_fits.c.rolled_through <= origin)
    return connection.scalar(query)


def save_rolled_fit(connection: Connection, version: int, rolled_through: datetime, data: bytes) -> None:
    """Store `data` as the copy of fit `version` rolled forward to `rolled_through`, unless a later copy is stored.

    Nothing is stored if an import was undone at or after that time, since the copy may have read its rows, or if
    `version` no longer exists.
    """
    if connection.scalar(select(batches.c.id).where(batches.c.undone_at >= rolled_through).limit(1)):
        return
    is_this_version = rolled_fits.c.version == version
    connection.execute(delete(rolled_fits).where(is_this_version, rolled_fits.c.rolled_through <= rolled_through))
    has_later_copy = connection.scalar(select(rolled_fits.c.version).where(is_this_version)) is not None
    if _has_fit(connection, fits.c.version == version) and not has_later_copy:
        connection.execute(insert(rolled_fits).values(version=version, rolled_through=rolled_through, data=data))


def withdraw_fits(connection: Connection, batch_id: int) -> int:
    """Withdraw the fits that may have learned from import `batch_id`, make their training due, and count them.

    Call it before undoing the import. It affects every fit made since the import whose training period reaches the
    import's rows, which includes every fit warm-started from such a fit. Rolled copies that reach them are deleted.
    """
    start_times = get_batch_start_times(connection, batch_id)
    if not start_times:
        return 0
    start_times[EVERY_CITY] = min(start_times.values())
    return sum(_withdraw_city_fits(connection, batch_id, city, start) for city, start in start_times.items())


def roll_back_fit(connection: Connection, model: str, city: str) -> tuple[Row, Row]:
    """Withdraw the serving version permanently, hold the previous one, and return the metadata of both in that order.

    Raises:
        AirqError: There is no previous promoted version.
    """
    query = select(*_METADATA_COLUMNS).where(fits.c.model == model, fits.c.city == city, _CAN_SERVE)
    versions = connection.execute(query.order_by(*_SERVING_FIRST).limit(2)).all()
    if len(versions) < 2:
        fit_name = format_fit_name(model, city)
        raise AirqError(f"{fit_name} has no earlier promoted version to go back to. `airq models` lists the versions.")
    serving, previous = versions
    connection.execute(update(fits).where(fits.c.version == serving.version).values(state=FitState.ROLLED_BACK))
    connection.execute(update(fits).where(fits.c.version == previous.version).values(state=FitState.HELD))
    return serving, previous


def resume_training(connection: Connection, model: str, cities: Sequence[str] = ()) -> int:
    """Release the versions of `model` that are held or imported, so that training can replace them. Count them."""
    update_pinned = update(fits).where(*_build_fit_filters(model, cities), _IS_PINNED)
    return connection.execute(update_pinned.values(state=FitState.PROMOTED)).rowcount


def prune_fits(connection: Connection, version_count: int) -> int:
    """Delete all but the newest `version_count` versions (at least one) of each model, city and state. Count them."""
    ranked = _rank_versions(fits.c.model, fits.c.city, fits.c.state).subquery()
    old_versions = select(ranked.c.version).where(ranked.c.rank > max(version_count, 1))
    return connection.execute(delete(fits).where(fits.c.version.in_(old_versions))).rowcount


def _withdraw_city_fits(connection: Connection, batch_id: int, city: str, start_time: datetime) -> int:
    """Withdraw and count the fits of `city` that may have learned from import `batch_id`, as `withdraw_fits` does.

    `start_time` is the earliest time among the city's rows in the import.
    """
    is_of_city = rolled_fits.c.version.in_(select(fits.c.version).where(fits.c.city == city))
    connection.execute(delete(rolled_fits).where(is_of_city, rolled_fits.c.rolled_through >= start_time))

    is_affected = (fits.c.city == city, fits.c.last_batch >= batch_id, fits.c.trained_through >= start_time, _CAN_SERVE)
    models = connection.scalars(select(fits.c.model).where(*is_affected)).all()
    verdict = Message("fit.import_undone", batch=batch_id)
    connection.execute(update(fits).where(*is_affected).values(state=FitState.UNDONE, verdict=verdict))

    problem = Message("fit.refit_after_undo", batch=batch_id)
    update_trainings = update(trainings).where(trainings.c.city == city, trainings.c.model.in_(set(models)))
    connection.execute(update_trainings.values(problem=problem, broken=False, missing_days=0, withdrawn=True))
    return len(models)


def _build_fit_filters(model: str | None, cities: Sequence[str]) -> list[ColumnElement[bool]]:
    """Build the conditions that select `model` and `cities`, each if not empty. Shared fits match any `cities`."""
    conditions: list[ColumnElement[bool]] = []
    if model:
        conditions.append(fits.c.model == model)
    if cities:
        conditions.append(fits.c.city.in_([EVERY_CITY, *cities]))
    return conditions


def _rank_versions(*partition_columns: ColumnElement) -> Select:
    """Build a query of each `version` and its `rank` within its partition, where rank 1 is imported or the newest."""
    rank = func.row_number().over(partition_by=partition_columns, order_by=_SERVING_FIRST)
    return select(fits.c.version, rank.label("rank"))


def _has_fit(connection: Connection, *conditions: ColumnElement[bool]) -> bool:
    """Return whether any row of `fits` meets all `conditions`."""
    return connection.scalar(select(fits.c.version).where(*conditions).limit(1)) is not None
