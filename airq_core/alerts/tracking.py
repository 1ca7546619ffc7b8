"""Advance the stored alert episodes after a forecast, and queue their messages."""

import logging
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from airq_core.alerts.dust_rule import has_dust_rule
from airq_core.alerts.queueing import Subscription, queue_messages
from airq_core.alerts.reviews import EpisodeKey, Review, generate_reviews, resolve_rules_by_city
from airq_core.alerts.transitions import compute_transition
from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.episode import LOST_DATA, Episode, EpisodeChange, EpisodeState, Finding, format_rule_name
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.variables import DUST
from airq_core.settings.alerts import AlertRule, AlertSettings
from airq_core.settings.root import Settings
from airq_core.store import alerts, outbox
from airq_core.store.database import Database
from airq_core.store.watched_places import find_stopped_cities, list_watched_cities, load_gazetteer

log = logging.getLogger(__name__)

# An episode without a review for this long, which is beyond the default horizon, is closed before the next review.
MAX_REVIEW_GAP = 7 * DAY
# A city that the settings do not name may be watched through `--city`, so it keeps its episodes this long.
UNWATCHED_GRACE_PERIOD = DAY
# A closing does not go out of date, so a channel that was down still receives it this much later.
MAX_CLOSING_DELAY = 7 * DAY


def review_alerts(
    database: Database, settings: Settings, cities: Sequence[str], origin: datetime, now: datetime, *, notify: bool
) -> list[tuple[str, EpisodeChange]]:
    """Apply the rules to the current forecasts of `cities`, update their episodes, and return each (city, change).

    It is idempotent. Without `notify`, as in a replay, no message is queued and lost data raises no alert.

    Unknown cities in the settings are skipped. While there are any, no episode is closed for having left the settings,
    because the cause may be a typo.
    """
    origin = floor_hour(origin)
    problems: list[str] = []
    gazetteer = load_gazetteer(database, settings)
    stopped_cities = find_stopped_cities(database, settings, origin)
    active_cities = [city for city in cities if city not in stopped_cities]
    rules = resolve_rules_by_city(gazetteer, settings.alerts, active_cities, problems)
    subscriptions = _resolve_subscriptions(gazetteer, settings.alerts, problems)
    gazetteer.resolve_setting(settings.cities, "cities", problems)  # only to collect its problems
    watched_cities = set(list_watched_cities(database, settings, now)) - stopped_cities
    with database.read() as connection:
        reviews = list(generate_reviews(connection, settings.alerts, rules, origin, now, live=notify))

    # A replay's events get the time that the live run would have given them.
    event_time = now if notify or now - origin < HOUR else origin
    with database.write() as connection:
        tracker = _EpisodeTracker(connection, event_time)
        if notify and not problems:
            tracker.close_unwatched(settings.alerts, rules, watched_cities, origin)
        fires_by_key = tracker.apply_reviews(reviews, live=notify)
        if notify and subscriptions:
            closed_ids = tracker.closed_ids + alerts.find_undelivered_closings(connection, now - MAX_CLOSING_DELAY)
            episodes = _list_episodes_to_notify(connection, cities, closed_ids, fires_by_key)
            queue_messages(connection, subscriptions, episodes, now)
    for city, change in tracker.changes:
        log.info("%s: an alert was %s.", city, change)
    return tracker.changes


def _resolve_subscriptions(gazetteer: Gazetteer, settings: AlertSettings, problems: list[str]) -> list[Subscription]:
    """Return each channel with its `cities` setting expanded. An unknown city appends a message to `problems`."""
    subscriptions = []
    for name, channel in settings.channels.items():
        cities = None
        if channel.cities:
            cities = set(gazetteer.resolve_setting(channel.cities, f"alerts.channels.{name}", problems))
        subscriptions.append(Subscription(name, channel, cities))
    return subscriptions


def _list_episodes_to_notify(
    connection: Connection, cities: Sequence[str], closed_ids: list[int], fires_by_key: Mapping[EpisodeKey, bool]
) -> list[tuple[Episode, bool]]:
    """Return the open episodes in `fires_by_key` and those of `closed_ids`, oldest first, with whether each fires."""
    episodes = alerts.list_episodes(connection, cities, only_open=True, include_ids=closed_ids)
    return [
        (episode, fires_by_key.get(_get_episode_key(episode), False))
        for episode in reversed(episodes)
        if episode.closed_at or _get_episode_key(episode) in fires_by_key
    ]


def _get_episode_key(episode: Episode) -> EpisodeKey:
    return episode.city, episode.finding.rule


class _EpisodeTracker:
    """Applies reviews to the stored episodes within one write transaction."""

    def __init__(self, connection: Connection, event_time: datetime) -> None:
        self.connection = connection
        self.event_time = event_time
        self.reviewed_origins = alerts.load_reviewed_origins(connection)
        self.open_episodes = {
            _get_episode_key(episode): episode for episode in alerts.list_episodes(connection, only_open=True)
        }
        self.changes: list[tuple[str, EpisodeChange]] = []
        self.closed_ids: list[int] = []  # of the episodes that a forecast closed, whose channels must be notified

    def close_unwatched(
        self,
        settings: AlertSettings,
        rules: Mapping[str, list[AlertRule]],
        watched_cities: Collection[str],
        origin: datetime,
    ) -> None:
        """Close, without a message, each episode whose rule or city is no longer in the settings.

        A city that was reviewed within `UNWATCHED_GRACE_PERIOD` before `origin` still counts as watched.
        """
        recently_reviewed_cities = {
            city
            for (city, _), last_origin in self.reviewed_origins.items()
            if origin - last_origin <= UNWATCHED_GRACE_PERIOD
        }
        for (city, rule_name), episode in list(self.open_episodes.items()):
            if city in rules:
                rule_names = [format_rule_name(rule.resolution, rule.variable) for rule in rules[city]]
                if has_dust_rule(settings, rules[city][0]):
                    rule_names.append(format_rule_name("hourly", DUST))
                is_watched = rule_name in rule_names or episode.finding.variable == LOST_DATA
            else:
                is_watched = city in watched_cities or city in recently_reviewed_cities
            if not is_watched:
                self._close_without_forecast(episode)

    def apply_reviews(self, reviews: Sequence[Review], *, live: bool) -> dict[EpisodeKey, bool]:
        """Advance the episodes by `reviews`, and return whether the rule fires for each review that was applied.

        A review older than the last one of its key is ignored in a `live` run, and recorded separately in a replay.
        A replay also skips an episode that has messages. An episode without a review for over `MAX_REVIEW_GAP` is
        closed first, unless its data is lost. The origins of the applied reviews are saved.
        """
        applied_reviews = []
        for review in reviews:
            episode = self.open_episodes.get(review.key)
            last_origin = self.reviewed_origins.get(review.key, review.origin)
            if review.origin < last_origin:
                if not live:
                    self._record_past_review(review)
                continue
            if episode and review.origin - last_origin > MAX_REVIEW_GAP and not review.data_lost:
                self._close_without_forecast(episode)
            elif episode and not live and any(event.messages for event in episode.events):
                continue  # it has been announced, so only a run that notifies may change it
            self._apply_review(review)
            applied_reviews.append(review)
        new_origins = {
            review.key: review.origin
            for review in applied_reviews
            if review.origin != self.reviewed_origins.get(review.key)
        }
        alerts.save_reviewed_origins(self.connection, new_origins)
        return {review.key: review.evaluation.fires for review in applied_reviews}

    def _apply_review(self, review: Review) -> None:
        """Open, update or close the episode of `review`, as `compute_transition` decides."""
        episode = self.open_episodes.get(review.key)
        previous_state = episode.tracking_state if episode else None
        change, state = compute_transition(
            previous_state, review.evaluation, quiet_period=review.quiet_period, data_lost=review.data_lost
        )
        finding = review.evaluation.finding
        if state:
            finding = finding.hold_at_severity(state.severity)
        if episode is None:
            if change:
                self._open_episode(review.city, finding)
        elif change:
            self._change_episode(episode, change, finding, state)
            if change == "closed":
                self.closed_ids.append(episode.id)
        elif finding != episode.finding or state != previous_state:
            alerts.update_episode(self.connection, episode.id, finding, episode.worst.merge_worst(finding), state)

    def _record_past_review(self, review: Review) -> None:
        """Record an out-of-order `review` that fires as a closed episode, or merge it into one recorded that way.

        Nothing is recorded if its origin is near an episode that was tracked in order.
        """
        finding = review.evaluation.fired_finding
        if finding is None:
            return
        origin = review.origin
        max_distance = max(review.quiet_period, DAY)
        nearby_episodes = [
            episode
            for episode in alerts.list_episodes(self.connection, [review.city])
            if _get_episode_key(episode) == review.key
            and episode.origin_span[0] - max_distance <= origin <= episode.origin_span[1] + max_distance
        ]
        if not all(episode.finding.replayed for episode in nearby_episodes):
            return
        if nearby_episodes:
            episode = nearby_episodes[0]
            if finding.severity.exceeds(episode.severity):
                raised = finding.hold_at_severity(episode.severity).model_copy(update={"earlier": episode.severity})
                self._record_event(episode.city, episode.id, "raised", raised)
            episode_id = episode.id
            worst = episode.worst.merge_worst(finding)
            span = (min(origin, episode.origin_span[0]), max(origin, episode.origin_span[1]))
        else:
            episode_id = self._open_episode(review.city, finding)
            worst = finding
            span = (origin, origin)
        worst = worst.model_copy(update={"replayed": span})
        alerts.update_episode(self.connection, episode_id, worst, worst, None, opened_at=span[0], closed_at=span[1])

    def _open_episode(self, city: str, finding: Finding) -> int:
        """Store a new episode and return its ID. Unless it is a replay, it supersedes the rule's unsent messages."""
        episode_id = alerts.open_episode(self.connection, city, finding, self.event_time)
        self._record_event(city, episode_id, "opened", finding)
        if not finding.is_replay:
            outbox.supersede_messages(self.connection, city, finding.rule)
        return episode_id

    def _close_without_forecast(self, episode: Episode) -> None:
        """Close `episode` with an empty finding, because it is no longer being reviewed."""
        last = episode.finding
        empty_finding = Finding(resolution=last.resolution, variable=last.variable, origin=last.origin)
        self._change_episode(episode, "closed", empty_finding)

    def _change_episode(
        self, episode: Episode, change: EpisodeChange, finding: Finding, state: EpisodeState | None = None
    ) -> None:
        """Store `change` as an event, update `episode` and supersede its unsent messages.

        Raising an episode clears its acknowledgement.
        """
        self._record_event(episode.city, episode.id, change, finding.model_copy(update={"earlier": episode.severity}))
        outbox.supersede_messages(self.connection, episode.city, episode.finding.rule)
        if change == "closed":
            del self.open_episodes[_get_episode_key(episode)]
            alerts.update_episode(
                self.connection, episode.id, episode.worst, episode.worst, None, closed_at=self.event_time
            )
        else:
            cleared_columns = {"acknowledged_by": None} if change == "raised" else {}
            worst = episode.worst.merge_worst(finding)
            alerts.update_episode(self.connection, episode.id, finding, worst, state, **cleared_columns)

    def _record_event(self, city: str, episode_id: int, change: EpisodeChange, finding: Finding) -> None:
        """Store an event of the episode, and append it to `self.changes`."""
        alerts.add_alert_event(self.connection, episode_id, change, finding, self.event_time)
        self.changes.append((city, change))
