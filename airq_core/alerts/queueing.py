"""Decide which channels need a message about each episode, and add those messages to the outbox."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from airq_core.alerts.wording import build_alert_notice, format_lost_data_text
from airq_core.domain.episode import LOST_DATA, Episode, EpisodeChange, Notice
from airq_core.i18n.catalogue import Language
from airq_core.settings.alerts import ChannelSettings
from airq_core.store import outbox


class Subscription(NamedTuple):
    """A channel and the cities that it receives messages about."""

    channel_name: str
    channel: ChannelSettings
    cities: Collection[str] | None  # None means every city

    def includes_episode(self, episode: Episode) -> bool:
        """Return whether the channel subscribes to both the topic and the city of `episode`."""
        topic = LOST_DATA if episode.finding.variable == LOST_DATA else "air"
        return topic in self.channel.topics and (self.cities is None or episode.city in self.cities)


def queue_messages(
    connection: Connection,
    subscriptions: Iterable[Subscription],
    episodes: Sequence[tuple[Episode, bool]],
    now: datetime,
) -> None:
    """Queue a message for each subscribed channel that lacks an episode's latest change.

    Each of `episodes` is paired with whether its rule currently fires. Lost-data episodes with the same change share
    one text.
    """
    for subscription in subscriptions:
        channel_name = subscription.channel_name
        language = subscription.channel.language
        lost_data_episodes: dict[EpisodeChange, list[Episode]] = defaultdict(list)
        for episode, fires in episodes:
            if not subscription.includes_episode(episode):
                continue
            change = _find_change_to_send(channel_name, episode, fires, now)
            if change is None:
                continue
            if episode.finding.variable == LOST_DATA:
                lost_data_episodes[change].append(episode)
            else:
                notice = _build_episode_notice(episode, change, language)
                outbox.enqueue_message(connection, episode.last_event.id, channel_name, notice, now)
        for change, group in lost_data_episodes.items():
            findings = {episode.city: episode.last_event.finding for episode in group}
            notice = Notice(*format_lost_data_text(findings, change, language))
            for episode in group:
                outbox.enqueue_message(connection, episode.last_event.id, channel_name, notice, now)


def _find_change_to_send(channel_name: str, episode: Episode, fires: bool, now: datetime) -> EpisodeChange | None:
    """Return the episode's last change, or None if the channel has a dispatched or unexpired message about it.

    A channel that has received nothing about the episode gets "opened" instead. An opening or a raise is sent only
    while the rule `fires`.
    """
    event = episode.last_event
    for message in event.messages:
        if message.channel == channel_name and (message.is_dispatched or message.expires_at > now):
            return None
    if channel_name not in episode.notified_channels:
        return "opened" if fires and not episode.closed_at else None
    return event.change if fires or event.change in ("eased", "closed") else None


def _build_episode_notice(episode: Episode, change: EpisodeChange, language: Language) -> Notice:
    """Build the notice of `change` from the newest finding, or for a closed episode from the one that closed it."""
    event = episode.last_event
    finding = event.finding if episode.closed_at else episode.finding
    finding = finding.model_copy(update={"earlier": event.finding.earlier})
    return build_alert_notice(episode.city, change, finding, language, episode.worst)
