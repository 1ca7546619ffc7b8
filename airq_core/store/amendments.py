"""Read and write forecasters' amendments to published days, and their paragraphs for groups. Both are append-only."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from datetime import datetime
from typing import Literal

from sqlalchemy import Connection, bindparam, func, insert, select

from airq_core.store.schema.amendments import amendments, paragraphs
from airq_core.store.schema.base import cities
from airq_core.store.schema.forecasts import issues

AmendmentAction = Literal["amended", "carried", "withdrawn"]


@dataclass(frozen=True)
class Amendment:
    """A forecaster's change to one day of a published issue. A withdrawal holds the model's restored forecast."""

    issue_id: int
    day: datetime
    low: int  # the AQI range
    high: int
    level: int
    primary_pollutant: str  # such as "pm25 pm10"; empty for none
    author: str
    reason: str
    amended_at: datetime
    action: AmendmentAction = "amended"
    dust: bool | None = None  # whether dust leads the day. None leaves that to the model's concentrations
    id: int = 0  # assigned by the store
    city: str = ""  # the issue's, filled in by the store


@dataclass(frozen=True)
class Paragraph:
    """A forecaster's text that replaces the generated paragraph of a group's bulletin."""

    name: str  # of the group
    origin: datetime  # of the forecasts that it describes
    figures: str  # a digest of the forecast grid that it was written for
    text: str  # empty to restore the generated paragraph
    author: str
    written_at: datetime
    id: int = 0  # assigned by the store


_COLUMNS_BY_FIELD = dict(amendments.c.items()) | {"city": cities.c.name}
_SELECT_AMENDMENTS = (
    select(*(_COLUMNS_BY_FIELD[field.name] for field in fields(Amendment)))
    .join_from(amendments, cities)
    .where(cities.c.name.in_(bindparam("city_names", expanding=True)))
    .where(amendments.c.day.between(bindparam("first"), bindparam("last")))
    .order_by(amendments.c.id)
)


def save_amendment(connection: Connection, amendment: Amendment) -> None:
    """Append `amendment`. Its `id` and `city` are ignored: the city is that of its issue."""
    city_id = select(issues.c.city_id).where(issues.c.id == amendment.issue_id).scalar_subquery()
    values = {name: value for name, value in asdict(amendment).items() if name not in ("id", "city")}
    connection.execute(insert(amendments).values(city_id=city_id, **values))


def find_amendments(
    connection: Connection, city_names: Sequence[str], first: datetime, last: datetime
) -> list[Amendment]:
    """Return all amendments and withdrawals of these cities for the days `first` to `last` inclusive, oldest first."""
    parameters = {"city_names": list(city_names), "first": first, "last": last}
    return [Amendment(*row) for row in connection.execute(_SELECT_AMENDMENTS, parameters)]


def get_effective_amendments(entries: Iterable[Amendment]) -> dict[tuple[int, datetime], Amendment]:
    """Return the last of the oldest-first `entries` for each issue id and day, unless it is a withdrawal."""
    last_entries = {(entry.issue_id, entry.day): entry for entry in entries}
    return {key: entry for key, entry in last_entries.items() if entry.action != "withdrawn"}


def save_paragraph(connection: Connection, paragraph: Paragraph) -> None:
    """Append `paragraph`. Its `id` is ignored."""
    values = {name: value for name, value in asdict(paragraph).items() if name != "id"}
    connection.execute(insert(paragraphs).values(values))


def find_paragraphs(connection: Connection, group_name: str, first: datetime, last: datetime) -> list[Paragraph]:
    """Return a group's paragraphs for the origins `first` to `last` inclusive, in the order they were written."""
    query = select(*(paragraphs.c[field.name] for field in fields(Paragraph)))
    query = query.where(paragraphs.c.name == group_name, paragraphs.c.origin.between(first, last))
    return [Paragraph(*row) for row in connection.execute(query.order_by(paragraphs.c.id))]


def get_last_edit_ids(
    connection: Connection, group_name: str, city_names: Sequence[str], as_of: datetime
) -> tuple[int, int]:
    """Return the ids of the last amendment to `city_names` and the group's last paragraph by `as_of`, or 0."""
    amendment_id = select(func.max(amendments.c.id)).join_from(amendments, cities)
    amendment_id = amendment_id.where(cities.c.name.in_(city_names), amendments.c.amended_at <= as_of)
    paragraph_id = select(func.max(paragraphs.c.id))
    paragraph_id = paragraph_id.where(paragraphs.c.name == group_name, paragraphs.c.written_at <= as_of)
    return connection.scalar(amendment_id) or 0, connection.scalar(paragraph_id) or 0
