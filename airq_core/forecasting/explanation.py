"""The stored contributions of a city or a region, and the sentence that describes each day of them."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from airq_core.aqi.pollution_kind import PollutionKind, classify_pollution
from airq_core.domain.contributions import Contributions, is_significant, select_significant_parts
from airq_core.domain.variables import Resolution
from airq_core.i18n.messages import Message
from airq_core.store.explanations import load_contributions
from airq_core.store.issues import Issue, find_newest_issues, is_forecast_stale

FACTOR_LABELS = {
    "baseline": Message("factor.baseline"),
    "local": Message("factor.local"),
    "upwind": Message("factor.upwind"),
    "weather": Message("factor.weather"),
    "guidance": Message("factor.guidance"),
    "dust": Message("factor.dust"),
    "other": Message("factor.other"),
}
CAUTION = Message("explanation.caution")

# By factor: its description where it raises the AQI, and where it lowers it.
_CAUSES = {
    "local": (Message("cause.local_high"), Message("cause.local_low")),
    "upwind": (Message("cause.upwind_high"), Message("cause.upwind_low")),
    "weather": (Message("cause.weather_high"), Message("cause.weather_low")),
    "guidance": (Message("cause.guidance_high"), Message("cause.guidance_low")),
    "dust": (FACTOR_LABELS["dust"], FACTOR_LABELS["dust"]),
    "other": (FACTOR_LABELS["other"], FACTOR_LABELS["other"]),
}
_CAUSES_BY_KIND: dict[PollutionKind, dict[str, tuple[Message, Message]]] = {
    "smog": _CAUSES,
    "ozone": _CAUSES | {"weather": (Message("cause.weather_ozone_high"), Message("cause.weather_ozone_low"))},
    "dust": _CAUSES
    | {
        "local": (Message("cause.local_dust_high"), Message("cause.local_low")),
        "upwind": (Message("cause.upwind_dust_high"), Message("cause.upwind_low")),
        "weather": (Message("cause.weather_dust_high"), Message("cause.weather_low")),
    },
}


@dataclass(frozen=True)
class Explanation:
    """Why the daily forecast of one city, or the mean of several cities' forecasts, is what it is."""

    issues: Sequence[Issue]  # those that have contributions
    contributions: Contributions  # their mean
    city_contributions: Mapping[str, Contributions]
    kinds: Mapping[datetime, PollutionKind]  # by day: the most common one among the cities

    @property
    def days(self) -> list[datetime]:
        """The days that have an AQI."""
        return [day for day in self.contributions.days if self.contributions.get_parts(day)]

    def find_worst_day(self) -> datetime:
        """Return the first of `days` with the highest AQI. There must be one."""
        return max(self.days, key=lambda day: sum(self.contributions.get_parts(day).values()))

    def rank_cities(self, day: datetime) -> list[tuple[str, dict[str, int]]]:
        """Return each city that has an AQI on `day` with its rounded parts, the highest AQI first."""
        rows = [(city, values.get_rounded_aqi_parts(day)) for city, values in self.city_contributions.items()]
        return sorted((row for row in rows if row[1]), key=lambda row: -sum(row[1].values()))

    def describe_day(self, day: datetime) -> Message | None:
        """Return the sentence that explains the AQI of `day`, or None if that has no forecast."""
        parts = self.contributions.get_rounded_aqi_parts(day)
        return describe_parts(parts, self.kinds[day], is_region=len(self.issues) > 1) if parts else None


def find_region_issues(
    connection: Connection, cities: Sequence[str], as_of: datetime, resolution: Resolution = "daily"
) -> list[Issue]:
    """Return the published issues of `cities` in effect at `as_of`, in order, except any that the newest made stale."""
    issues = find_newest_issues(connection, resolution, as_of, cities)
    newest_origin = max((issue.origin for issue in issues.values()), default=as_of)
    return [issues[city] for city in cities if city in issues and not is_forecast_stale(issues[city], newest_origin)]


def load_explanation(connection: Connection, issues: Sequence[Issue]) -> Explanation | None:
    """Load the explanation of published daily `issues`, one for each city. Return None if none has contributions."""
    contributions = load_contributions(connection, issues)
    explained_issues = [issue for issue in issues if issue.id in contributions]
    if not explained_issues:
        return None
    kind_counts: dict[datetime, Counter] = defaultdict(Counter)
    for issue in explained_issues:
        for lead, kind in zip(issue.leads, classify_pollution(issue.forecast)[0, 0].tolist(), strict=True):
            kind_counts[issue.get_valid_time(lead)][kind] += 1
    kinds = {day: counts.most_common(1)[0][0] for day, counts in kind_counts.items()}
    by_city = {issue.city: contributions[issue.id] for issue in explained_issues}
    return Explanation(explained_issues, Contributions.average(list(contributions.values())), by_city, kinds)


def describe_parts(parts: Mapping[str, int], kind: PollutionKind, *, is_region: bool) -> Message:
    """Compare the AQI with its baseline, and name the significant factors, largest first.

    `parts` holds the whole AQI points of each factor.
    """
    baseline = parts["baseline"]
    aqi = sum(parts.values())
    subject = Message("explanation.region_aqi", aqi=aqi) if is_region else Message("explanation.city_aqi", aqi=aqi)
    raising = []
    lowering = []
    for factor, value in select_significant_parts(parts).items():
        high_cause, low_cause = _CAUSES_BY_KIND[kind][factor]
        if value > 0:
            raising.append(Message("explanation.cause", cause=high_cause, value=f"+{value}"))
        else:
            lowering.append(Message("explanation.cause", cause=low_cause, value=f"−{-value}"))

    if not is_significant(aqi - baseline, baseline):
        if raising and lowering:
            return Message(
                "explanation.balanced",
                subject=subject,
                usual=baseline,
                raising=_join_causes(raising),
                lowering=_join_causes(lowering),
            )
        return Message("explanation.usual", subject=subject, usual=baseline)
    if aqi > baseline:
        comparison = Message("explanation.above", subject=subject, usual=baseline)
        causes, offsets = raising, lowering
    else:
        comparison = Message("explanation.below", subject=subject, usual=baseline)
        causes, offsets = lowering, raising
    if not causes:
        return Message("explanation.no_main_cause", comparison=comparison)
    clauses = [Message("explanation.main_cause", cause=causes[0])]
    if causes[1:]:
        clauses.append(Message("explanation.further_causes", causes=_join_causes(causes[1:])))
    if offsets:
        clauses.append(Message("explanation.offsets", causes=_join_causes(offsets)))
    text = comparison
    for clause in clauses:
        text = Message("explanation.clause", start=text, clause=clause)
    return Message("explanation.sentence", text=text)


def _join_causes(causes: Sequence[Message]) -> Message:
    """Join one or more `causes` with commas, and a conjunction before the last."""
    *first_causes, last_cause = causes
    return Message("explanation.conjunction", first=first_causes, last=last_cause) if first_causes else last_cause
