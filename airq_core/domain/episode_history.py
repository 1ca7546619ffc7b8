"""Reconstruct an alert episode as it stood at a past time, from its events."""

from dataclasses import replace
from datetime import datetime

from airq_core.domain.episode import Episode, EpisodeState, OutboxMessage


def rewind_episode(episode: Episode, time: datetime) -> Episode:
    """Return `episode` without what happened after `time`, by which it must have been opened.

    An episode that was open then gets the finding of its last event, because findings between events are not stored.
    """
    events = [
        replace(event, messages=[_rewind_message(message, time) for message in event.messages])
        for event in episode.events
        if event.at <= time
    ]
    changes = [event for event in events if event.change != "acknowledged"]
    if not changes or (episode.closed_at and episode.closed_at <= time):
        return replace(episode, events=events)

    acknowledged_by = None
    worst = changes[0].finding
    for event in events:
        if event.change in ("acknowledged", "raised"):  # raising an episode clears its acknowledgement
            acknowledged_by = event.by
        if event.change != "acknowledged":
            worst = worst.merge_worst(event.finding)
    finding = changes[-1].finding
    return replace(
        episode,
        closed_at=None,
        finding=finding,
        worst=worst,
        tracking_state=EpisodeState(finding.severity),
        acknowledged_by=acknowledged_by,
        events=events,
    )


def _rewind_message(message: OutboxMessage, time: datetime) -> OutboxMessage:
    """Return `message` as pending if it was sent after `time`. Other changes of its state have no stored time."""
    if message.sent_at and message.sent_at > time:
        return replace(message, state="pending", attempts=0, sent_at=None, error=None)
    return message
