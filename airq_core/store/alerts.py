"""Read and write alert episodes, their events, and the last origin that each rule has reviewed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, case, delete, insert, select, update

from airq_core.domain.episode import (
    COLOURS_BY_RANK,
    Episode,
    EpisodeChange,
    EpisodeEvent,
    EpisodeState,
    Finding,
    OutboxMessage,
    Severity,
)
from airq_core.domain.episode_history import rewind_episode
from airq_core.errors import UsageError
from airq_core.i18n.messages import Message
from airq_core.store.rows import insert_row
from airq_core.store.schema.alerts import alert_events, alert_reviews, alerts, outbox

COLOUR_RANK = case({name: rank for rank, name in enumerate(COLOURS_BY_RANK) if name}, value=alerts.c.colour, else_=0)
_UPDATE_EPISODE = update(alerts).where(alerts.c.id == bindparam("episode_id"))
_IS_OPEN = alerts.c.closed_at.is_(None)
_OPEN_BY_SEVERITY = [case((_IS_OPEN, rank), else_=-1).desc() for rank in (COLOUR_RANK, alerts.c.threshold)]


def list_episodes(
    connection: Connection,
    cities: Sequence[str] | None = None,
    *,
    only_open: bool = False,
    include_ids: Sequence[int] = (),
    open_first: bool = False,
    limit: int | None = None,
    offset: int = 0,
    as_of: datetime | None = None,
) -> list[Episode]:
    """List the episodes of `cities` (by default all), newest first, each with its events and their outbox messages.

    Args:
        only_open: Omit closed episodes, except those in `include_ids`.
        open_first: List the open episodes first, by descending colour and threshold.
        as_of: List the episodes as they stood at this time. `open_first` then sorts by severity only within `limit`.
    """
    is_open = _IS_OPEN | (alerts.c.closed_at > as_of) if as_of else _IS_OPEN
    open_order = [is_open.desc()] if as_of else _OPEN_BY_SEVERITY
    order = [*open_order, alerts.c.opened_at.desc()] if open_first else []
    query = select(alerts).order_by(*order, alerts.c.id.desc()).limit(limit).offset(offset)
    if cities is not None:
        query = query.where(alerts.c.city.in_(cities))
    if only_open:
        query = query.where(is_open | alerts.c.id.in_(include_ids))
    if as_of:
        query = query.where(alerts.c.opened_at <= as_of)
    events_by_episode = _load_events(connection, query.with_only_columns(alerts.c.id))
    episodes = [_build_episode(row, events_by_episode[row.id]) for row in connection.execute(query)]
    if not as_of:
        return episodes
    episodes = [rewind_episode(episode, as_of) for episode in episodes]
    return sorted(episodes, key=_get_open_severity, reverse=True) if open_first else episodes


def find_undelivered_closings(connection: Connection, since: datetime) -> list[int]:
    """Return the ids of the episodes that closed after `since` and have a pending, failed or expired closing message.

    An episode is omitted if its city and rule have had a later one.
    """
    later = alerts.alias()
    successors = select(later.c.id).filter_by(city=alerts.c.city, rule=alerts.c.rule).where(later.c.id > alerts.c.id)
    query = select(alerts.c.id).distinct().select_from(alerts.join(alert_events).join(outbox))
    query = query.where(
        alerts.c.closed_at > since,
        alert_events.c.change == "closed",
        outbox.c.state.in_(["pending", "failed", "expired"]),
        ~successors.exists(),
    )
    return list(connection.scalars(query))


def open_episode(connection: Connection, city: str, finding: Finding, now: datetime) -> int:
    """Insert an open episode at the severity of `finding`, without an event, and return its id."""
    row = {"city": city, "rule": finding.rule, "opened_at": now} | _build_state_columns(finding, finding, None)
    return insert_row(connection, alerts, row)


def update_episode(
    connection: Connection,
    episode_id: int,
    finding: Finding,
    worst: Finding,
    state: EpisodeState | None,
    **other_columns: Any,
) -> None:
    """Overwrite an episode's current `finding`, `worst` finding, `state` and any `other_columns` of `alerts`.

    A `state` of None sets the episode to the severity of `finding`.
    """
    columns = _build_state_columns(finding, worst, state) | other_columns
    connection.execute(_UPDATE_EPISODE, columns | {"episode_id": episode_id})


def add_alert_event(
    connection: Connection,
    episode_id: int,
    change: EpisodeChange,
    finding: Finding,
    now: datetime,
    person: str | None = None,
) -> int:
    """Append an event to an episode, and return the event's id. `person` is who acknowledged it, if anyone."""
    row = {
        "alert_id": episode_id,
        "change": change,
        "at": now,
        "person": person,
        "finding": finding.model_dump(mode="json"),
    }
    return insert_row(connection, alert_events, row)


def acknowledge_episode(
    connection: Connection, episode_id: int, person: str, now: datetime, seen_event_id: int | None = None
) -> bool:
    """Record that `person` acknowledged an episode, unless it is closed or already acknowledged.

    Returns:
        False, with nothing recorded, if the open episode was raised after `seen_event_id`, the last event that the
        person was shown. Otherwise True.

    Raises:
        UsageError: The episode does not exist, or `person` is blank.
    """
    row = connection.execute(select(alerts).where(alerts.c.id == episode_id)).first()
    if row is None:
        raise UsageError(Message("alert.not_found", id=episode_id))
    if not person.strip():
        raise UsageError("An acknowledgement needs a name.")
    if row.closed_at is not None:
        return True
    if seen_event_id is not None:
        raise_events = select(alert_events.c.id).filter_by(alert_id=episode_id, change="raised")
        if connection.scalar(raise_events.where(alert_events.c.id > seen_event_id)):
            return False
    if row.acknowledged_by is None:
        connection.execute(update(alerts).where(alerts.c.id == episode_id).values(acknowledged_by=person))
        add_alert_event(connection, episode_id, "acknowledged", Finding.model_validate(row.finding), now, person)
    return True


def load_reviewed_origins(connection: Connection) -> dict[tuple[str, str], datetime]:
    """Load the newest forecast origin that each rule has reviewed, by city and rule name."""
    return {(city, rule): origin for city, rule, origin in connection.execute(select(alert_reviews))}


def save_reviewed_origins(connection: Connection, origins: Mapping[tuple[str, str], datetime]) -> None:
    """Replace the newest reviewed origin of each city and rule name in `origins`."""
    if not origins:
        return
    rows = [{"city": city, "rule": rule, "origin": origin} for (city, rule), origin in origins.items()]
    connection.execute(delete(alert_reviews).filter_by(city=bindparam("city"), rule=bindparam("rule")), rows)
    connection.execute(insert(alert_reviews), rows)


def _get_open_severity(episode: Episode) -> tuple[int, float]:
    """Return the colour's rank and the threshold of an open `episode` as a sort key. A closed one sorts lowest."""
    return (-1, -1) if episode.closed_at else (episode.severity.colour, episode.severity.threshold)


def _load_events(connection: Connection, episode_ids: Select) -> defaultdict[int, list[EpisodeEvent]]:
    """Load the events, with their outbox messages, of the episodes that `episode_ids` selects, by episode id."""
    is_selected = alert_events.c.alert_id.in_(episode_ids)
    messages_by_event = defaultdict(list)
    for row in connection.execute(select(outbox).join(alert_events).where(is_selected).order_by(outbox.c.id)):
        message = OutboxMessage(row.channel, row.state, row.attempts, row.sent_at, row.error, row.expires_at)
        messages_by_event[row.event_id].append(message)
    events_by_episode = defaultdict(list)
    for row in connection.execute(select(alert_events).where(is_selected).order_by(alert_events.c.id)):
        finding = Finding.model_validate(row.finding)
        event = EpisodeEvent(row.id, row.change, row.at, finding, row.person, messages_by_event[row.id])
        events_by_episode[row.alert_id].append(event)
    return events_by_episode


def _build_state_columns(finding: Finding, worst: Finding, state: EpisodeState | None) -> dict[str, Any]:
    """Return the columns of `alerts` that change during an episode. `state` defaults to the severity of `finding`."""
    state = state or EpisodeState(finding.severity)
    return {
        "finding": finding.model_dump(mode="json"),
        "worst": worst.model_dump(mode="json"),
        "threshold": state.severity.threshold,
        "colour": COLOURS_BY_RANK[state.severity.colour],
        "quiet_since": state.quiet_since,
        "easing_to": asdict(state.easing_to) if state.quiet_since else None,
    }


def _build_episode(row: Row, events: list[EpisodeEvent]) -> Episode:
    """Build an episode from its row of `alerts` and its `events`."""
    severity = Severity(row.threshold, COLOURS_BY_RANK.index(row.colour))
    easing_to = Severity(**row.easing_to) if row.quiet_since else Severity()
    state = EpisodeState(severity, row.quiet_since, easing_to)
    finding = Finding.model_validate(row.finding)
    worst = Finding.model_validate(row.worst)
    return Episode(row.id, row.city, row.opened_at, row.closed_at, finding, worst, state, row.acknowledged_by, events)
