"""Format the phrases that a bulletin, its paragraph and its advice share: levels, dates, cities and tendencies."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce

from airq_app.web.page_translator import PageTranslator
from airq_core.bulletin.days import LevelRange, Tendency
from airq_core.bulletin.ozone import HourRange
from airq_core.bulletin.summary import Cell
from airq_core.clock import DAY
from airq_core.domain.episode import merge_spans
from airq_core.domain.sub_regions import SubRegion, cover_cities
from airq_core.i18n.messages import Message

MAX_LISTED_CITIES = 20
# The label of levels 1 to 5 at the start of a range, such as 轻 in 轻至中度污染.
RANGE_START_LABELS = [
    Message("level.1"),
    Message("level.2"),
    Message("level_short.3"),
    Message("level_short.4"),
    Message("level_short.5"),
]
TREND_LABELS = {
    "better": Message("tendency.better"),
    "steady": Message("tendency.steady"),
    "worse": Message("tendency.worse"),
}


@dataclass(frozen=True)
class PhraseFormatter:
    """Formats phrases about the cities of one region, in the language of `translator`."""

    translator: PageTranslator
    sub_regions: Sequence[SubRegion]
    city_count: int  # of the cities that have a forecast

    def join_clauses(self, clauses: Sequence[str]) -> str:
        """Join one or more `clauses`, which may hold lists, into part of a sentence."""
        _ = self.translator
        return reduce(lambda joined, clause: _("{clauses}; {clause}", clauses=joined, clause=clause), clauses)

    def format_levels(self, level_range: LevelRange) -> str:
        """Name a range of AQI levels, such as "Good to lightly polluted", or one level if both ends are equal."""
        _ = self.translator
        lowest, highest = level_range
        if lowest == highest:
            return _.format_level(highest)
        start = _.render(RANGE_START_LABELS[lowest - 1])
        return _("{start} to {level}", start=start, level=_.format_level(highest).lower())

    def format_date_range(self, first: datetime, last: datetime) -> str:
        """Format "3 to 5 Feb" or "31 Jan to 2 Feb", or a single date if `first` equals `last`."""
        _ = self.translator
        if first != last and first.month == last.month:
            return _("{first.day} to {last.day} {last:%b}", first=first, last=last)
        return self._format_full_date_range(first, last)

    def format_cities(self, names: Sequence[str]) -> str:
        """List the display names of the first `MAX_LISTED_CITIES` of `names`, with the total if there are more."""
        _ = self.translator
        listed = _.join_list(map(_.format_place, names[:MAX_LISTED_CITIES]))
        if len(names) > MAX_LISTED_CITIES:
            return _("{names} and others, {count} in all", names=listed, count=len(names))
        return listed

    def format_area(self, cities: Sequence[str]) -> str:
        """Name `cities` by the sub-regions that they fill, followed by the cities outside those."""
        _ = self.translator
        if 1 < len(cities) == self.city_count:
            return _("all cities")
        sub_regions, other_cities = cover_cities(cities, self.sub_regions)
        names = []
        for sub_region in sub_regions:
            name = sub_region.get_display_name(_.language)
            names.append(_("most of {name}", name=name) if sub_region.is_partial else name)
        if not other_cities:
            return _.join_list(names)
        if not names:
            return self.format_cities(other_cities)
        return _("{areas}, plus {cities}", areas=_.join_list(names), cities=self.format_cities(other_cities))

    def format_extent(self, cells: Sequence[Cell]) -> dict[str, str]:
        """Return the template values `dates`, which lists the runs of days of `cells`, and `area`."""
        spans = merge_spans([(cell.filed_day.day, cell.filed_day.day) for cell in cells], DAY)
        return {
            "dates": self.translator.join_list(self.format_date_range(*span) for span in spans),
            "area": self.format_area(list(dict.fromkeys(cell.city for cell in cells))),
        }

    def count_area_names(self, cities: Sequence[str]) -> int:
        """Return how many sub-regions and cities `format_area` names."""
        sub_regions, other_cities = cover_cities(cities, self.sub_regions)
        return len(sub_regions) + len(other_cities)

    def format_ozone(self, concentrations: tuple[int, int], peak_hours: HourRange | None) -> str:
        """Format a clause with the range of the daily maximum 8-hour ozone in µg/m³, and its `peak_hours` if known."""
        _ = self.translator
        clause = _(", 8-hour ozone {low}–{high} µg/m³", low=concentrations[0], high=concentrations[1])
        if peak_hours:
            clause += _(", peaking from {start}:00 to {end}:00", start=peak_hours[0], end=peak_hours[1])
        return clause

    def format_tendency(self, tendency: Tendency | None) -> str:
        """Format `tendency` as a sentence with its dates, levels and trend. Return "" for None."""
        _ = self.translator
        if tendency is None:
            return ""
        return _(
            "Tendency for {dates}: {levels}, {change}.",
            dates=self._format_full_date_range(tendency.first_day, tendency.last_day),
            levels=self.format_levels(tendency.level_range).lower(),
            change=self.format_trend(tendency),
        )

    def format_trend(self, tendency: Tendency) -> str:
        """Return the translated label of `tendency.trend`."""
        return self.translator.render(TREND_LABELS[tendency.trend])

    def _format_full_date_range(self, first: datetime, last: datetime) -> str:
        """Format "3 Feb to 5 Feb", or a single date if `first` equals `last`."""
        _ = self.translator
        if first == last:
            return _.format_date(first)
        return _("{start} to {end}", start=_.format_date(first), end=_.format_date(last))
