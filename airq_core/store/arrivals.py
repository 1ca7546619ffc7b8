"""Find what data has arrived since a given batch, or in one. Batch ids order arrivals, because clocks can be wrong."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Table, case, func, select

from airq_core.clock import DAY, HOUR, from_unix, to_unix
from airq_core.domain.variables import EVERY_CITY
from airq_core.store.cities import IS_NOT_STATION
from airq_core.store.schema.base import cities
from airq_core.store.schema.guidance import guidance
from airq_core.store.schema.observations import batches, emissions, observations, other_observations

MAX_TRAINING_HISTORY = 730 * DAY
BEIJING_OFFSET_SECONDS = 8 * 3600
DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class DataWatermark:
    """A version of the stored data, which changes whenever a batch is added or an import is undone."""

    last_batch: int  # the highest batch id, or 0
    undone_imports: int  # a count


def get_data_watermark(connection: Connection) -> DataWatermark:
    """Return the highest batch id and the number of undone imports."""
    query = select(func.coalesce(func.max(batches.c.id), 0), func.count(batches.c.undone_at))
    return DataWatermark(*connection.execute(query).one())


def count_days_added(connection: Connection, city: str, last_batch: int, as_of: datetime) -> int:
    """Count the days by which the batches after `last_batch` have lengthened the observed history of `city`.

    For EVERY_CITY, this is the longest hourly history of any city, with 24 stored hours counting as a day.
    Observations more than MAX_TRAINING_HISTORY before `as_of` are ignored.
    """
    observed_at = observations.c.observed_at
    time_step: ColumnElement[int]
    if city == EVERY_CITY:
        time_step = observed_at
        steps_per_day = DAY // HOUR
        resolutions = ["hourly"]
    else:
        time_step = (observed_at + BEIJING_OFFSET_SECONDS) // DAY_SECONDS
        steps_per_day = 1
        resolutions = ["hourly", "daily"]
    earlier_time_step = case((observations.c.batch_id <= last_batch, time_step))
    query = select(func.count(time_step.distinct()), func.count(earlier_time_step.distinct())).where(
        _build_city_filter(observations, city),
        observations.c.resolution.in_(resolutions),
        observed_at >= to_unix(as_of - MAX_TRAINING_HISTORY),
    )
    step_counts = connection.execute(query.group_by(observations.c.city_id)).all()
    current_days = max((current for current, _ in step_counts), default=0) // steps_per_day
    earlier_days = max((earlier for _, earlier in step_counts), default=0) // steps_per_day
    return current_days - earlier_days


def has_new_guidance(connection: Connection, city: str, last_batch: int, before: datetime) -> bool:
    """Return whether a batch after `last_batch` holds guidance for `city` that is valid earlier than `before`."""
    query = select(guidance.c.city_id).where(
        _build_city_filter(guidance, city),
        guidance.c.batch_id > last_batch,
        guidance.c.first_valid_at < to_unix(before),
    )
    return connection.scalar(query.limit(1)) is not None


def get_batch_start_times(connection: Connection, batch_id: int) -> dict[str, datetime]:
    """Return, by city, the earliest time among a batch's observations, guidance issues and emissions.

    Outranked observations count too, since they may have been in effect earlier.
    """
    time_columns = (
        observations.c.observed_at,
        other_observations.c.observed_at,
        guidance.c.issued_at,
        emissions.c.date,
    )
    start_times: dict[str, datetime] = {}
    for time_column in time_columns:
        table = time_column.table
        query = select(cities.c.name, func.min(time_column))
        query = query.where(table.c.batch_id == batch_id, table.c.city_id == cities.c.id)
        for city, seconds in connection.execute(query.group_by(cities.c.name)):
            start_times[city] = min(from_unix(seconds), start_times.get(city, datetime.max))
    return start_times


def _build_city_filter(table: Table, city: str) -> ColumnElement[bool]:
    """Build the condition that a row of `table` is of `city`, or for EVERY_CITY of any place but a station."""
    is_selected = IS_NOT_STATION if city == EVERY_CITY else cities.c.name == city
    return table.c.city_id.in_(select(cities.c.id).where(is_selected))
