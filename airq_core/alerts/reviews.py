"""Evaluate each city's rules on its current forecasts. This module only reads, and `tracking` stores the results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from airq_core.alerts.dust_rule import apply_dust_rule, has_dust_rule
from airq_core.alerts.rules import RuleEvaluation, apply_rule
from airq_core.clock import HOUR
from airq_core.domain.episode import LOST_DATA, Finding, Severity
from airq_core.domain.freshness import OPTIONAL_POLLUTANTS, Freshness
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.variables import BASELINE, RESOLUTIONS, Resolution
from airq_core.forecasting.issuing import load_hourly_forecasts
from airq_core.forecasting.recent_observations import OBSERVED_DAYS, RecentObservations
from airq_core.history import History
from airq_core.settings.alerts import AlertRule, AlertSettings
from airq_core.store.history import FLAG_LOOKBACK_MARGIN, load_history
from airq_core.store.issues import Issue, find_newest_issues, is_forecast_stale, preload_forecasts

# A lost-data episode closes only after this long with data, so that an intermittent feed makes a single episode.
LOST_DATA_QUIET_PERIOD = 2 * HOUR

# A city and a rule's name. At most one episode is open for each key.
EpisodeKey = tuple[str, str]


@dataclass(frozen=True)
class Review:
    """One rule's evaluation for one city, with the other inputs of `compute_transition`."""

    city: str
    evaluation: RuleEvaluation
    quiet_period: timedelta
    data_lost: bool = False

    @property
    def key(self) -> EpisodeKey:
        return self.city, self.evaluation.finding.rule

    @property
    def origin(self) -> datetime:
        return self.evaluation.finding.origin


def resolve_rules_by_city(
    gazetteer: Gazetteer, settings: AlertSettings, cities: Sequence[str], problems: list[str]
) -> dict[str, list[AlertRule]]:
    """Return the rules in force for each of `cities`, with the rule on daily AQI first.

    For each resolution and variable, a rule that names the city overrides a general rule, which overrides the default.
    An unknown city in a rule appends a message to `problems`.
    """
    general_rules = [AlertRule(), *(rule for rule in settings.rules if not rule.cities)]
    scoped_rules = [
        (rule, set(gazetteer.resolve_setting(rule.cities, "alerts.rules", problems))) for rule in settings.rules
    ]
    rules_by_city = {}
    for city in cities:
        city_rules = [rule for rule, scope in scoped_rules if city in scope]
        rules_by_subject = {(rule.resolution, rule.variable): rule for rule in general_rules + city_rules}
        rules_by_city[city] = list(rules_by_subject.values())
    return rules_by_city


def resolve_daily_aqi_rules(
    gazetteer: Gazetteer, settings: AlertSettings, cities: Sequence[str]
) -> dict[str, AlertRule]:
    """Return each city's rule on daily AQI, which is the one with the colour ladder."""
    return {city: rules[0] for city, rules in resolve_rules_by_city(gazetteer, settings, cities, []).items()}


def generate_reviews(
    connection: Connection,
    settings: AlertSettings,
    rules: Mapping[str, list[AlertRule]],
    origin: datetime,
    now: datetime,
    *,
    live: bool,
) -> Iterator[Review]:
    """Yield a review for each city and each of its `rules`, and the dust rule, that has a current forecast at `origin`.

    A `live` run, as opposed to a replay, also yields a lost-data review for each city.
    """
    history = _load_recent_history(connection, list(rules), origin)
    issues = _load_current_issues(connection, list(rules), origin, now)
    recent_by_issue = load_recent_observations(connection, issues.values(), history)
    preload_forecasts(issues.values())
    staleness_threshold = settings.lost_after_hours * HOUR
    for city in history.cities:
        freshness = history.get_freshness(city, origin, staleness_threshold)
        if live:
            yield Review(city, _evaluate_lost_data(freshness, origin), LOST_DATA_QUIET_PERIOD)
        for issue, evaluation in _evaluate_rules(city, rules[city], settings, issues, recent_by_issue):
            freshness_at_issue = freshness
            if issue.origin != origin:
                freshness_at_issue = history.get_freshness(city, issue.origin, staleness_threshold)
            metadata = {
                "data_through": freshness_at_issue.newest,
                "is_replay": not live,
                "fallback": issue.fallback is not None,
            }
            evaluation = replace(evaluation, finding=evaluation.finding.model_copy(update=metadata))
            yield Review(city, evaluation, settings.quiet_hours * HOUR, is_required_data_lost(freshness))


def _evaluate_rules(
    city: str,
    rules: Sequence[AlertRule],
    settings: AlertSettings,
    issues: Mapping[tuple[str, Resolution], Issue],
    recent_by_issue: Mapping[int, RecentObservations],
) -> Iterator[tuple[Issue, RuleEvaluation]]:
    """Apply the `rules` of `city` and then its dust rule, and yield each evaluation with the issue that it read."""
    for rule in rules:
        if issue := issues.get((city, rule.resolution)):
            fallback = is_persistence_forecast(issue, rule.variable)
            yield issue, apply_rule(rule, issue.forecast, recent_by_issue[issue.id], fallback=fallback)
    issue = issues.get((city, "hourly"))
    if (
        issue
        and has_dust_rule(settings, rules[0])
        and (evaluation := apply_dust_rule(issue, recent_by_issue[issue.id]))
    ):
        yield issue, evaluation


def is_persistence_forecast(issue: Issue, variable: str) -> bool:
    """Return whether persistence has all the blend weight for `variable` at every lead from 1 on."""
    leads = issue.details.get("weight_leads", [])
    weights = issue.details.get("weights", {}).get(variable, {}).get(BASELINE)
    return bool(weights) and all(weight == 1 for lead, weight in zip(leads, weights, strict=True) if lead >= 1)


def is_required_data_lost(freshness: Freshness) -> bool:
    """Return whether all data is stale, or a pollutant other than SO2 and CO is lost. An alert then cannot ease."""
    return freshness.is_stale or any(pollutant not in OPTIONAL_POLLUTANTS for pollutant in freshness.lost)


def load_recent_observations(
    connection: Connection, issues: Iterable[Issue], history: History | None = None
) -> dict[int, RecentObservations]:
    """Return, by issue ID, the observations before each issue's origin. `history` is loaded if it is not given.

    A daily issue also gets the profiles of the hourly forecast that was current when it was issued.
    """
    issue_groups = defaultdict(list)
    for issue in issues:
        issue_groups[issue.resolution, issue.origin, issue.issued_at].append(issue)
    recent_by_issue = {}
    for (resolution, origin, issued_at), group in issue_groups.items():
        cities = [issue.city for issue in group]
        hourly = load_hourly_forecasts(connection, cities, origin, issued_at) if resolution == "daily" else None
        group_history = history or _load_recent_history(connection, cities, origin)
        observations = RecentObservations.from_history(group_history, cities, origin, hourly)
        for issue, recent in zip(group, observations, strict=True):
            recent_by_issue[issue.id] = recent
    return recent_by_issue


def _load_current_issues(
    connection: Connection, cities: Sequence[str], origin: datetime, now: datetime
) -> dict[tuple[str, Resolution], Issue]:
    """Return the newest issue, unless it is stale at `origin`, for each of `cities` and each resolution."""
    return {
        (city, resolution): issue
        for resolution in RESOLUTIONS
        for city, issue in find_newest_issues(connection, resolution, now, cities, origin=origin).items()
        if not is_forecast_stale(issue, origin)
    }


def _load_recent_history(connection: Connection, cities: Sequence[str], origin: datetime) -> History:
    """Load the observations of at least the OBSERVED_DAYS before `origin`, which the colour ladder counts."""
    days = max(OBSERVED_DAYS + 1 - FLAG_LOOKBACK_MARGIN.days, 0)  # `load_history` adds the margin
    return load_history(connection, origin, days, cities, include_covariates=False)


def _evaluate_lost_data(freshness: Freshness, origin: datetime) -> RuleEvaluation:
    """Return the evaluation of a city's lost-data alert, which fires if any of its data is lost.

    The finding's `lost` names the lost pollutants, or is "" if all data is stale. Its `starts_at` is the time of the
    newest observation of the lost data.
    """
    lost = {} if freshness.is_stale else freshness.lost
    newest = max(filter(None, lost.values()), default=None) if lost else freshness.newest
    finding = Finding(resolution="hourly", variable=LOST_DATA, origin=origin, starts_at=newest, lost=" ".join(lost))
    return RuleEvaluation(finding, freshness.has_lost_data, Severity(), Severity())
