"""Summarise a daily forecast in the one sentence that opens the page of a city or a region."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from math import isnan
from statistics import median
from typing import Literal

from airq_app.web.page_translator import PageTranslator
from airq_app.web.warning_days import DayWarning, WarningDays
from airq_core.aqi.filing_range import LAST_FILED_LEAD
from airq_core.clock import DAY, floor_day
from airq_core.domain.episode import merge_spans
from airq_core.domain.variables import THRESHOLDS
from airq_core.forecasting.issue_values import IssuedDay

# Below this probability an event is called possible, and not likely.
MIN_LIKELY_PROBABILITY = 0.5
HEAVY_LEVEL = 5
EventKind = Literal["warning", "dust", "pollution", "clean"]
# The order in which a region chooses the kind of event to report.
EVENT_KINDS: tuple[EventKind, ...] = ("warning", "dust", "pollution", "clean")


@dataclass(frozen=True)
class MainEvent:
    """The most important run of days in one city's forecast. A clean forecast's run is all its days."""

    kind: EventKind
    first_day: datetime
    last_day: datetime
    peak: IssuedDay  # the day with the highest AQI
    probability: float | None  # the highest, of any warning colour, of dust or of exceeding `threshold`
    warning: DayWarning | None = None  # the highest colour, on its most probable day
    earlier: "MainEvent | None" = None  # the main event among the warnings before `first_day`

    @property
    def threshold(self) -> int:
        """The highest of THRESHOLDS that the peak exceeds, or the lowest if it exceeds none."""
        return _find_exceeded_threshold(self.peak.aqi)

    @property
    def severity(self) -> tuple[int, int]:
        """A sort key among events of one kind: the colour's rank, and then the peak AQI."""
        return self.warning.rank if self.warning else 0, self.peak.aqi


def find_main_event(days: Mapping[datetime, IssuedDay], warnings: WarningDays) -> MainEvent:
    """Choose the event to report from the non-empty forecast `days`: a warning, or else dust, or else the peak.

    A peak beyond the filed days is chosen only if none of those is polluted.
    """
    warned_days = [day for day in days if day in warnings]
    if warned_days:
        worst_day = max(warned_days, key=lambda day: (warnings[day].rank, warnings[day].probability or 0))
        run = _find_run(days, worst_day, lambda day: day.day in warnings)
        probabilities = [warnings[day.day].episode_probability for day in run]
        event = _build_event("warning", run, max(filter(None, probabilities), default=None), warnings[worst_day])
        earlier_warnings = {day: warnings[day] for day in warned_days if day < event.first_day}
        return replace(event, earlier=find_main_event(days, earlier_warnings)) if earlier_warnings else event

    dust_days = [day for day in days.values() if _has_dust(day)]
    if dust_days:
        run = _find_run(days, dust_days[0].day, _has_dust)
        dust_probabilities = [day.dust_probability for day in run if day.has_dust_alert and day.dust_probability]
        return _build_event("dust", run, max(dust_probabilities, default=None))

    polluted_days = [day for day in days.values() if day.aqi > THRESHOLDS[0]]
    if not polluted_days:
        return _build_event("clean", list(days.values()), _find_max_exceedance(list(days.values()), THRESHOLDS[0]))
    filed_days = [day for day in polluted_days if day.day <= min(days) + LAST_FILED_LEAD * DAY]
    peak = max(filed_days or polluted_days, key=lambda day: day.aqi)
    threshold = _find_exceeded_threshold(peak.aqi)
    run = _find_run(days, peak.day, lambda day: day.aqi > threshold)
    return _build_event("pollution", run, _find_max_exceedance(run, threshold))


def format_city_headline(_: PageTranslator, event: MainEvent, today: datetime | None) -> str:
    """Word `event`, such as "Heavy pollution likely from Saturday to Wednesday, worst on Tuesday".

    `today` is that of `PageTranslator.format_day_name`.
    """
    if event.kind == "clean":
        return _("No polluted day expected through {date}", date=_.format_date(event.last_day))
    period = _format_period(_, event.first_day, event.last_day, today)
    sentence = _format_outlook(_, _name_event(_, event), event.probability, period)
    if event.first_day == event.last_day:
        return sentence
    return _("{outlook}, worst {day}", outlook=sentence, day=_.format_day_adverbial(event.peak.day, today))


def format_region_headline(
    _: PageTranslator, events: Mapping[str, MainEvent], today: datetime | None
) -> tuple[str, str]:
    """Word the non-empty `events`, which are by city. Return the sentence, and the city with the worst event.

    The sentence counts the cities with that kind of event, and is worded by their median probability. Heavy pollution
    without a warning counts only the heavily polluted cities.
    """
    kind = min((event.kind for event in events.values()), key=EVENT_KINDS.index)
    candidates = {city: event for city, event in events.items() if event.kind == kind}
    worst_city = max(candidates, key=lambda city: candidates[city].severity)
    worst = candidates[worst_city]
    if kind == "clean" or len(events) == 1:
        return format_city_headline(_, worst, today), worst_city
    is_heavy_only = kind == "pollution" and worst.peak.level >= HEAVY_LEVEL
    affected = [event for event in candidates.values() if not is_heavy_only or event.peak.level >= HEAVY_LEVEL]
    subject = _name_event(_, worst)
    if kind == "pollution" and any(event.threshold < worst.threshold for event in affected):
        subject = _("Light to moderate pollution")
    probabilities = [event.probability for event in affected if event.probability is not None]
    runs = [*affected, *(event.earlier for event in affected if event.earlier)]
    spans = merge_spans([(run.first_day, run.last_day) for run in runs], DAY)
    *first_periods, period = (_format_period(_, *span, today) for span in spans)
    if first_periods:
        period = _("{periods} and {period}", periods=_.join_list(first_periods), period=period)
    outlook = _format_outlook(_, subject, median(probabilities) if probabilities else None, period)
    values = {"outlook": outlook, "count": len(affected), "total": len(events)}
    if any(_.get_place(name).kind != "city" for name in events):
        return _("{outlook}, at {count} of {total} places", **values), worst_city
    return _("{outlook}, in {count} of {total} cities", **values), worst_city


def _has_dust(day: IssuedDay) -> bool:
    return day.dust or day.has_dust_alert


def _find_exceeded_threshold(aqi: int) -> int:
    """Return the highest of THRESHOLDS that `aqi` exceeds, or the lowest if it exceeds none."""
    return max((threshold for threshold in THRESHOLDS if aqi > threshold), default=THRESHOLDS[0])


def _find_max_exceedance(days: list[IssuedDay], threshold: int) -> float | None:
    """Return the highest probability among `days` that the AQI exceeds `threshold`, or None if none is stated."""
    probabilities = [day.exceedance[THRESHOLDS.index(threshold)] for day in days]
    return max((probability for probability in probabilities if not isnan(probability)), default=None)


def _find_run(
    days: Mapping[datetime, IssuedDay], date: datetime, is_included: Callable[[IssuedDay], bool]
) -> list[IssuedDay]:
    """Return the consecutive `days` around `date` for which `is_included` is true."""
    while date - DAY in days and is_included(days[date - DAY]):
        date -= DAY
    run = []
    while date in days and is_included(days[date]):
        run.append(days[date])
        date += DAY
    return run


def _build_event(
    kind: EventKind, run: list[IssuedDay], probability: float | None, warning: DayWarning | None = None
) -> MainEvent:
    return MainEvent(kind, run[0].day, run[-1].day, max(run, key=lambda day: day.aqi), probability, warning)


def _format_period(_: PageTranslator, first_day: datetime, last_day: datetime, today: datetime | None) -> str:
    """Format the days, such as "on Tuesday" or "from Saturday to Wednesday"."""
    if first_day == last_day:
        return _.format_day_adverbial(first_day, today)
    if today and first_day == floor_day(today):
        return _("through {last}", last=_.format_day_name(last_day, today))
    return _(
        "from {first} to {last}", first=_.format_day_name(first_day, today), last=_.format_day_name(last_day, today)
    )


def _name_event(_: PageTranslator, event: MainEvent) -> str:
    """Name `event`, which is not clean, as the subject of a sentence."""
    if event.kind == "dust":
        return _("Dust")
    if event.peak.level >= HEAVY_LEVEL:
        return _("Heavy pollution")
    if event.kind == "warning":
        return _("A pollution episode")
    return _("Light air pollution") if event.threshold == THRESHOLDS[0] else _("Moderate pollution")


def _format_outlook(_: PageTranslator, subject: str, probability: float | None, period: str) -> str:
    """Say that `subject` is likely or possible in `period`. Without a `probability` it is likely."""
    if probability is not None and probability < MIN_LIKELY_PROBABILITY:
        return _("{subject} possible {period}", subject=subject, period=period)
    return _("{subject} likely {period}", subject=subject, period=period)
