"""The types of alerting: a rule's finding on one forecast, the episode that findings form, and its messages.

`Finding`, `Severity` and `Brief` are stored as JSON, so renaming one of their fields needs a migration.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Self

from pydantic import BaseModel

from airq_core.clock import DAY, HOUR
from airq_core.domain.colour_ladder import LadderStep
from airq_core.domain.variables import POLLUTANTS, WARNING_COLOURS, Colour, Resolution

COLOURS_BY_RANK: tuple[Colour | None, ...] = (None, *WARNING_COLOURS)
# The `variable` of a finding about missing observations.
LOST_DATA = "lost-data"
EpisodeChange = Literal["opened", "raised", "eased", "acknowledged", "closed"]
# The first and last time, both inclusive.
TimeSpan = tuple[datetime, datetime]

# The fields of a `Finding` that describe its threshold, and those that describe its colour.
_THRESHOLD_FIELDS = ("threshold", "starts_at", "ends_at", "spans", "chance")
_COLOUR_FIELDS = ("step", "step_days", "step_spans", "step_peak_at", "colour_chance", "days_observed", "held_colour")


def format_rule_name(resolution: Resolution, variable: str) -> str:
    """Return a rule's name, such as "daily aqi". A city has at most one open episode under each name."""
    return f"{resolution} {variable}"


def merge_spans(spans: Iterable[TimeSpan], time_step: timedelta) -> list[TimeSpan]:
    """Sort inclusive `spans`, and merge those that overlap or are at most one `time_step` apart."""
    merged: list[TimeSpan] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1] + time_step:
            previous_start, previous_end = merged[-1]
            merged[-1] = (previous_start, max(previous_end, end))
        else:
            merged.append((start, end))
    return merged


@dataclass(frozen=True)
class Severity:
    """An alert's threshold and colour. `a | b` is the component-wise maximum, and `a & b` the minimum.

    The components vary independently, because a longer episode reaches a colour without a higher peak.
    """

    threshold: float = 0
    colour: int = 0  # an index into COLOURS_BY_RANK

    def exceeds(self, other: "Severity") -> bool:
        """Return whether either the threshold or the colour is higher than that of `other`."""
        return self.threshold > other.threshold or self.colour > other.colour

    def __or__(self, other: "Severity") -> "Severity":
        return Severity(max(self.threshold, other.threshold), max(self.colour, other.colour))

    def __and__(self, other: "Severity") -> "Severity":
        return Severity(min(self.threshold, other.threshold), min(self.colour, other.colour))


@dataclass(frozen=True)
class EpisodeState:
    """The state that an open episode carries from one forecast to the next."""

    severity: Severity  # as last announced
    quiet_since: datetime | None = None  # the origin since which the forecasts have been well below `severity`
    easing_to: Severity = Severity()  # the highest severity of those forecasts


class Finding(BaseModel, frozen=True, defer_build=True):
    """The result of applying one rule to one forecast.

    Its threshold and colour are always those of its episode, so that no message or page can contradict another.
    For lost data, `starts_at` is the time of the newest observation, if there is one. For dust, the period is the
    likely arrival, or the origin if dust is present.
    """

    resolution: Resolution
    variable: str  # one of VARIABLES, DUST or LOST_DATA
    origin: datetime
    data_through: datetime | None = None  # the newest observed hour
    is_replay: bool = False
    peak: float | None = None  # the highest central value
    peak_at: datetime | None = None
    primary: str = ""  # the primary pollutants at the peak
    dust: bool = False  # whether dust sets the AQI at the peak, or on a day or hour that fires
    yesterday: float | None = None  # the observed value of the last complete day
    fallback: bool = False  # whether the forecast has a fallback label
    lost: str = ""  # for lost data, the pollutants, such as "pm25 pm10". Empty if all are lost
    upwind: list[tuple[str, int]] = []  # for dust, the upwind cities that have it, with their PM10 in µg/m³

    threshold: float | None = None
    starts_at: datetime | None = None  # the first day or hour on which the threshold fires. None if it only holds
    ends_at: datetime | None = None  # the last one
    spans: list[TimeSpan] = []  # the contiguous runs of those days or hours
    chance: float | None = None  # the highest probability of exceeding the threshold

    step: LadderStep | None = None  # the highest step of the ladder that fires
    step_days: TimeSpan | None = None  # the likely start and end of that colour's first episode
    step_spans: list[TimeSpan] = []  # `step_days` and later episodes of that colour. Empty in rows from before 0.3.0
    step_peak_at: datetime | None = None
    colour_chance: float | None = None
    days_observed: int = 0  # how many of `step_days` are already observed
    held_colour: Colour | None = None  # replaces `step` while a colour is no longer met but has not eased

    earlier: Severity | None = None  # the episode's previous severity, if this finding changed it
    replayed: TimeSpan | None = None  # the origins of an episode that was recorded after later ones

    @property
    def rule(self) -> str:
        """The rule's name, such as "daily aqi"."""
        return format_rule_name(self.resolution, self.variable)

    @property
    def colour(self) -> Colour | None:
        """The colour that fires, or else the one that is held."""
        return self.step.colour if self.step else self.held_colour

    @property
    def period_spans(self) -> list[TimeSpan]:
        """The alert's days or hours, as sorted disjoint spans: the union of the threshold's and the colour's.

        A row without `step_spans` keeps the period that its own release exported.
        """
        spans = list(self.step_spans)
        if self.starts_at and self.ends_at:
            spans += self.spans or [(self.starts_at, self.ends_at)]
        if not spans and self.step_days:
            return [self.step_days]
        return merge_spans(spans, DAY if self.resolution == "daily" else HOUR)

    @property
    def period(self) -> TimeSpan | None:
        """The first and last time of `period_spans`. None if neither the threshold nor the colour fires."""
        spans = self.period_spans
        return (spans[0][0], spans[-1][1]) if spans else None

    @property
    def severity(self) -> Severity:
        """The threshold and colour.

        For lost data, the threshold is the fraction of pollutants lost, so that a growing loss raises the alert.
        """
        if self.variable == LOST_DATA:
            lost_pollutants = self.lost.split() or POLLUTANTS
            return Severity(len(lost_pollutants) / len(POLLUTANTS))
        return Severity(self.threshold or 0, COLOURS_BY_RANK.index(self.colour))

    def hold_at_severity(self, severity: Severity) -> Self:
        """Return a copy raised to its episode's `severity`.

        A raised threshold or colour has no period or probability. A lost-data finding is returned unchanged.
        """
        if self.variable == LOST_DATA:
            return self
        updates: dict[str, Any] = {}
        if severity.threshold > self.severity.threshold:
            updates |= _get_field_defaults(_THRESHOLD_FIELDS) | {"threshold": severity.threshold}
        if severity.colour > self.severity.colour:
            updates |= _get_field_defaults(_COLOUR_FIELDS) | {"held_colour": COLOURS_BY_RANK[severity.colour]}
        return self.model_copy(update=updates)

    def merge_worst(self, other: Self) -> Self:
        """Return a finding with the higher peak, threshold and colour of this one and `other`.

        The threshold and the colour each get their highest probability, and a period that covers all their days.

        For lost data, it returns the finding with more pollutants lost.
        """
        findings = [self, other]
        if self.variable == LOST_DATA:
            return max(findings, key=lambda finding: finding.severity.threshold)
        highest = self.severity | other.severity
        at_highest_threshold = [finding for finding in findings if finding.severity.threshold == highest.threshold]
        at_highest_colour = [finding for finding in findings if finding.severity.colour == highest.colour]
        updates = _merge_threshold_fields(at_highest_threshold) | _merge_colour_fields(at_highest_colour)
        with_highest_peak = max(findings, key=lambda finding: finding.peak or 0)
        return with_highest_peak.model_copy(update=updates | {"earlier": None})


def _get_field_defaults(field_names: tuple[str, ...]) -> dict[str, Any]:
    """Return the default value of each named field of `Finding`, by name."""
    return {name: Finding.model_fields[name].get_default() for name in field_names}


def _merge_threshold_fields(findings: Sequence[Finding]) -> dict[str, Any]:
    """Return the threshold fields of the most probable of `findings`, with one period that covers them all.

    A finding whose threshold fires is preferred to one that only holds it.
    """
    most_probable = max(findings, key=lambda finding: (finding.starts_at is not None, finding.chance or 0))
    fields = {name: getattr(most_probable, name) for name in _THRESHOLD_FIELDS}
    times = [time for finding in findings for time in (finding.starts_at, finding.ends_at) if time]
    if times:
        fields |= {"starts_at": min(times), "ends_at": max(times), "spans": []}
    return fields


def _merge_colour_fields(findings: Sequence[Finding]) -> dict[str, Any]:
    """Return the colour fields of the most probable of `findings`, with one period that covers them all.

    A finding whose colour fires is preferred to one that only holds it. `days_observed` is reset to 0 with the period.
    """
    most_probable = max(findings, key=lambda finding: (finding.step is not None, finding.colour_chance or 0))
    fields = {name: getattr(most_probable, name) for name in _COLOUR_FIELDS}
    days = [day for finding in findings for day in finding.step_days or ()]
    if days:
        fields |= {"step_days": (min(days), max(days)), "days_observed": 0}
    span_ends = [end for finding in findings for _, end in finding.step_spans]
    if span_ends:
        fields["step_spans"] = [(min(days), max(days + span_ends))]
    return fields


@dataclass(frozen=True)
class Brief:
    """One city's entry in a digest. Entries with the same `heading` are grouped."""

    rank: list[float]  # the sort key, highest first
    heading: str
    place: str
    detail: str
    advice: list[str]
    origin: str  # the forecast's origin, in ISO 8601


@dataclass(frozen=True)
class Notice:
    """The text of an episode's change, in a channel's language. The body's last line marks it as unofficial."""

    title: str
    body: str
    brief: Brief | None = None  # without one, a digest includes the full text


@dataclass(frozen=True)
class OutboxMessage:
    """The delivery status of one event on one channel."""

    channel: str
    state: str  # pending, sent, unconfirmed, failed, expired or superseded
    attempts: int
    sent_at: datetime | None
    error: str | None
    expires_at: datetime

    @property
    def is_dispatched(self) -> bool:
        """Whether the message was sent, with or without a confirmation."""
        return self.state in ("sent", "unconfirmed")


@dataclass(frozen=True)
class EpisodeEvent:
    """One change of an episode, with its messages."""

    id: int
    change: EpisodeChange
    at: datetime
    finding: Finding
    by: str | None = None  # the person, for an acknowledgement
    messages: list[OutboxMessage] = field(default_factory=list)


@dataclass(frozen=True)
class Episode:
    """One city's alert under one rule, from opening to closing."""

    id: int
    city: str
    opened_at: datetime
    closed_at: datetime | None
    finding: Finding  # the newest while the episode is open, and the worst once it is closed
    worst: Finding
    tracking_state: EpisodeState
    acknowledged_by: str | None
    events: list[EpisodeEvent] = field(default_factory=list)

    @property
    def severity(self) -> Severity:
        return self.tracking_state.severity

    @property
    def state(self) -> Literal["open", "acknowledged", "closed"]:
        if self.closed_at:
            return "closed"
        return "acknowledged" if self.acknowledged_by else "open"

    @property
    def origin_span(self) -> TimeSpan:
        """The first and last origin of the forecasts that the episode was made from."""
        origins = [self.finding.origin, *(event.finding.origin for event in self.events)]
        return self.finding.replayed or (min(origins), max(origins))

    @property
    def notified_channels(self) -> set[str]:
        """The channels to which any message of the episode was dispatched."""
        return {message.channel for event in self.events for message in event.messages if message.is_dispatched}

    @property
    def last_event(self) -> EpisodeEvent:
        """The newest event that is not an acknowledgement."""
        return next(event for event in reversed(self.events) if event.change != "acknowledged")
