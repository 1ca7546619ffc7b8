"""Advise a region's warning from its bulletin as amended: the colour, the cities, the period and the steps to take.

A rank is an index into `COLOURS_BY_RANK`, so 0 is no colour. Advice is computed when asked for, and is never stored.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.alerts.amendments import FindingComparison
from airq_core.alerts.mask_runs import find_true_runs
from airq_core.bulletin.bulletin import Bulletin, BulletinVersion, compare_findings, load_bulletin
from airq_core.bulletin.regional_rule import RegionalRule
from airq_core.bulletin.summary import find_worst_day
from airq_core.clock import DAY, floor_day
from airq_core.domain.episode import COLOURS_BY_RANK
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place
from airq_core.domain.variables import WARNING_COLOURS, Colour
from airq_core.forecasting.recent_observations import OBSERVED_DAYS
from airq_core.settings.root import Settings

MIN_CLEAR_DAYS = 2  # a warning is lifted only for 36 clear hours
MIN_HIGH_CHANCE = 0.7
MIN_MODERATE_CHANCE = 0.5
MAX_PREVIOUS_AGE = 2 * DAY  # of the forecast behind the previous advice

Action = Literal["none", "issue", "maintain", "raise", "lower", "lift"]
Confidence = Literal["high", "moderate", "low"]


class WarningStep(NamedTuple):
    """A change of the advised colour, at the start of a day."""

    day: datetime
    action: Action
    colour: Colour | None  # from that day on


class WarningPeriod(NamedTuple):
    """The episode in which a region reaches its highest colour."""

    colour: Colour
    city_colours: dict[str, Colour | None]  # each city's highest during the episode
    starts_at: datetime  # the first day of any colour. It may be already observed
    peak_at: datetime
    ends_at: datetime  # the last day of any colour
    lifts_at: datetime | None  # the day after. None unless `MIN_CLEAR_DAYS` are forecast from then on

    @property
    def cities(self) -> list[str]:
        """The cities that meet the condition of `colour`, or of a higher one."""
        rank = COLOURS_BY_RANK.index(self.colour)
        return [city for city, colour in self.city_colours.items() if COLOURS_BY_RANK.index(colour) >= rank]


@dataclass(frozen=True)
class Advice:
    """The recommendation for one version of a bulletin."""

    bulletin: Bulletin
    min_cities: int  # of the regional rule, as capped for this region
    period: WarningPeriod | None  # None if no colour is advised
    chances: dict[Colour, float]  # `RegionalRule.compute_chance` of at least each colour, on its likeliest filed day
    colours_by_day: dict[datetime, Colour | None]  # the region's, for the filed days
    city_colours_by_day: dict[datetime, dict[str, Colour | None]]  # each city's own, likewise
    steps: list[WarningStep]  # in order, from the first filed day on
    previous: "Advice | None"  # as it stood at the end of the day before the first filed day
    colour_in_force: Colour | None  # what `previous` advised for that day

    @property
    def colour(self) -> Colour | None:
        return self.period.colour if self.period else None

    @property
    def chance(self) -> float | None:
        """The chance of the advised colour. None without a colour, or if the forecasts have no intervals."""
        return self.chances.get(self.period.colour) if self.period else None

    @property
    def confidence(self) -> Confidence | None:
        """`chance` as a word."""
        if self.chance is None:
            return None
        if self.chance >= MIN_HIGH_CHANCE:
            return "high"
        return "moderate" if self.chance >= MIN_MODERATE_CHANCE else "low"

    @property
    def previous_colour(self) -> Colour | None:
        return self.previous.colour if self.previous else None

    @property
    def action(self) -> Action:
        """The change from `colour_in_force` to `colour`. A lowering or lifting today comes first, whatever follows."""
        rank_in_force = COLOURS_BY_RANK.index(self.colour_in_force)
        rank_today = COLOURS_BY_RANK.index(self.colour_today)
        rank = rank_today if rank_today < rank_in_force else COLOURS_BY_RANK.index(self.colour)
        return choose_action(rank_in_force, rank)

    @property
    def colour_today(self) -> Colour | None:
        return self.colours_by_day[self.bulletin.dates[0]]


def load_advice(
    connection: Connection,
    settings: Settings,
    gazetteer: Gazetteer,
    bulletin: Bulletin,
    findings: Mapping[str, FindingComparison],
    places: Mapping[str, Place],
) -> Advice:
    """Compute the advice for `bulletin` and its `findings`, after loading the previous day's for comparison.

    `places` holds each of `bulletin.cities`, with its position.
    """

    def build_rule(source: Bulletin) -> RegionalRule:
        return RegionalRule.from_settings(settings.advice, [places[city] for city in source.forecasts])

    today = bulletin.dates[0]
    version = BulletinVersion.load_current(connection, bulletin.name, bulletin.cities, today - timedelta(seconds=1))
    earlier = load_bulletin(connection, bulletin.name, bulletin.cities, version, include_details=False)
    previous = None
    if earlier and today - earlier.newest_issue.origin <= MAX_PREVIOUS_AGE:
        earlier_findings = compare_findings(connection, settings.alerts, gazetteer, earlier)
        previous = compute_advice(earlier, earlier_findings, build_rule(earlier))
    return compute_advice(bulletin, findings, build_rule(bulletin), previous)


def compute_advice(
    bulletin: Bulletin, findings: Mapping[str, FindingComparison], rule: RegionalRule, previous: Advice | None = None
) -> Advice:
    """Apply `rule`, whose cities are those of `bulletin.forecasts` in order, to the cities' `findings`."""
    dates, is_likely, probabilities = _align_colour_days(bulletin, findings)
    filed_indices = [dates.index(date) for date in bulletin.dates]
    today_index = filed_indices[0]
    colour_in_force = previous.colours_by_day.get(dates[today_index - 1]) if previous else None
    rank_in_force = COLOURS_BY_RANK.index(colour_in_force)

    ranks = np.array([sum(map(rule.is_met, day_mask)) for day_mask in is_likely])
    ranks[today_index - 1] = max(ranks[today_index - 1], rank_in_force)
    ranks = smooth_ranks(ranks, today_index)
    period = _find_warning_period(bulletin, dates, ranks, is_likely, filed_indices)

    chances = {}
    for colour_index, colour in enumerate(WARNING_COLOURS):
        chance = np.fmax.reduce([rule.compute_chance(probabilities[index, colour_index]) for index in filed_indices])
        if np.isfinite(chance):
            chances[colour] = float(chance)
    colours_by_day = {dates[index]: COLOURS_BY_RANK[ranks[index]] for index in filed_indices}
    city_colours = np.array(COLOURS_BY_RANK)[is_likely.sum(axis=1)]  # [day, city]
    city_colours_by_day = {
        dates[index]: dict(zip(bulletin.forecasts, city_colours[index], strict=True)) for index in filed_indices
    }
    steps = list_steps(dates[today_index:], ranks[today_index:].tolist(), rank_in_force)
    return Advice(
        bulletin,
        rule.min_cities,
        period,
        chances,
        colours_by_day,
        city_colours_by_day,
        steps,
        previous,
        colour_in_force,
    )


def smooth_ranks(ranks: NDArray, first_index: int) -> NDArray:
    """Raise each stage of one day from `first_index` on, so that a warning does not change on consecutive days.

    A day between two higher days takes the lower of their ranks, and a single day of a colour beside a higher colour
    takes that colour.

    >>> smooth_ranks(np.array([0, 1, 2, 3, 3, 0, 2, 2, 0, 0]), 1).tolist()
    [0, 2, 2, 3, 3, 2, 2, 2, 0, 0]
    """
    smoothed = np.pad(ranks, 1)
    for rank in range(len(WARNING_COLOURS)):
        for run in find_true_runs(smoothed == rank):
            if len(run) > 1 or not first_index < run.start <= len(ranks):
                continue
            higher_ranks = [other for other in smoothed[[run.start - 1, run.stop]] if other > rank]
            if len(higher_ranks) >= (1 if rank else 2):
                smoothed[run.start] = min(higher_ranks)
    return smoothed[1:-1]


def list_steps(dates: Sequence[datetime], ranks: Sequence[int], rank_in_force: int) -> list[WarningStep]:
    """List the changes in the `ranks` of `dates`, starting from `rank_in_force`.

    A lifting is omitted unless `MIN_CLEAR_DAYS` are forecast from it on.
    """
    steps = []
    for index, (previous_rank, rank) in enumerate(pairwise([rank_in_force, *ranks])):
        if rank != previous_rank and (rank or len(ranks) - index >= MIN_CLEAR_DAYS):
            steps.append(WarningStep(dates[index], choose_action(previous_rank, rank), COLOURS_BY_RANK[rank]))
    return steps


def choose_action(previous_rank: int, rank: int) -> Action:
    """Name the change from `previous_rank` to `rank`."""
    if not previous_rank:
        return "issue" if rank else "none"
    if not rank:
        return "lift"
    if rank == previous_rank:
        return "maintain"
    return "raise" if rank > previous_rank else "lower"


def _align_colour_days(
    bulletin: Bulletin, findings: Mapping[str, FindingComparison]
) -> tuple[list[datetime], NDArray, NDArray]:
    """Put the cities' `ColourDays`, whose origins may differ, on one axis of observed and forecast dates.

    Returns:
        The dates, the [day, colour, city] mask of likely days, and the [day, colour, city] probabilities.
    """
    first_dates = [floor_day(issue.origin) - OBSERVED_DAYS * DAY for issue in bulletin.issues]
    first_date = min(first_dates)
    last_date = max(issue.get_valid_time(issue.last_lead) for issue in bulletin.issues)
    dates = [first_date + offset * DAY for offset in range((last_date - first_date).days + 1)]
    shape = (len(dates), len(WARNING_COLOURS), len(bulletin.forecasts))
    is_likely = np.zeros(shape, bool)
    probabilities = np.full(shape, np.nan)
    for city_index, city in enumerate(bulletin.forecasts):
        colour_days = findings[city].colour_days
        if colour_days is None:
            continue
        start = dates.index(first_dates[city_index])
        days = slice(start, start + len(colour_days.is_likely))
        is_likely[days, :, city_index] = colour_days.is_likely
        probabilities[days, :, city_index] = colour_days.probabilities
    return dates, is_likely, probabilities


def _find_warning_period(
    bulletin: Bulletin, dates: Sequence[datetime], ranks: NDArray, is_likely: NDArray, filed_indices: Sequence[int]
) -> WarningPeriod | None:
    """Return the first episode that reaches the highest of the [day] `ranks` on a filed day, or None if that is 0."""
    highest_index = max(filed_indices, key=lambda index: ranks[index])
    rank = ranks[highest_index]
    if not rank:
        return None
    episode = next(run for run in find_true_runs(ranks > 0) if highest_index in run)
    # Today may only bridge two polluted days, so the day before it also counts.
    city_ranks = is_likely[max(episode.start, filed_indices[0] - 1) : episode.stop].any(axis=0).sum(axis=0)
    return WarningPeriod(
        colour=WARNING_COLOURS[rank - 1],
        city_colours=dict(zip(bulletin.forecasts, [COLOURS_BY_RANK[rank] for rank in city_ranks], strict=True)),
        starts_at=dates[episode.start],
        peak_at=find_worst_day(bulletin, [dates[index] for index in filed_indices if index in episode]),
        ends_at=dates[episode[-1]],
        lifts_at=dates[episode.stop] if len(dates) - episode.stop >= MIN_CLEAR_DAYS else None,
    )
