"""Lay out the chart at the top of a city's page: a column for each past and forecast day, on one AQI scale.

Positions are percentages of the plot's width and height, so the template draws it at any size without a script.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from airq_app.web.warning_days import WarningDays
from airq_core.aqi.levels import LEVELS, Level
from airq_core.clock import DAY
from airq_core.domain.variables import Colour
from airq_core.forecasting.issue_values import IssuedDay

PAST_DAY_COUNT = 7
# The scale ends at the first of these that holds every value.
AXIS_LIMITS = (160, 220, 320, 420, 530)
# A value's label needs this share of the scale above it.
LABEL_HEADROOM = 0.05


class LevelBand(NamedTuple):
    level: Level
    bottom: float
    height: float


class WarningSpan(NamedTuple):
    """Consecutive columns with one warning colour, or with none."""

    column_count: int
    colour: Colour | None
    probability: float | None  # the highest among its forecast days


def list_timeline_dates(days: Mapping[datetime, IssuedDay]) -> list[datetime]:
    """Return the dates of the columns: `PAST_DAY_COUNT` before the non-empty forecast `days`, through the last."""
    first_day = min(days) - PAST_DAY_COUNT * DAY
    return [first_day + index * DAY for index in range((max(days) - first_day).days + 1)]


@dataclass(frozen=True)
class Timeline:
    """The chart's data. `observed` includes forecast days only if the page shows the outcome."""

    dates: Sequence[datetime]
    days: Mapping[datetime, IssuedDay]
    observed: Mapping[datetime, float]
    warnings: WarningDays

    @cached_property
    def axis_limit(self) -> int:
        """The AQI at the top of the plot."""
        highest = max([*self.observed.values(), *(day.high or day.aqi for day in self.days.values())])
        return next((limit for limit in AXIS_LIMITS if highest <= limit * (1 - LABEL_HEADROOM)), AXIS_LIMITS[-1])

    @property
    def past_width(self) -> float:
        """The width of the past days' columns."""
        return round(100 * PAST_DAY_COUNT / len(self.dates), 2)

    def get_x(self, date: datetime) -> float:
        """Return the distance of the centre of the column of `date` from the left edge."""
        return round(100 * (self.dates.index(date) + 0.5) / len(self.dates), 2)

    def get_y(self, aqi: float) -> float:
        """Return the distance of `aqi` from the bottom edge."""
        return round(100 * min(aqi / self.axis_limit, 1), 2)

    def list_level_bands(self) -> list[LevelBand]:
        """Return the AQI levels that are on the scale. The last one extends to its top."""
        bottoms = [0.0, *(self.get_y(level.max_aqi) for level in LEVELS[:-1])]
        tops = [*bottoms[1:], 100]
        bands = zip(LEVELS, bottoms, tops, strict=True)
        return [LevelBand(level, bottom, round(top - bottom, 2)) for level, bottom, top in bands if top > bottom]

    def list_warning_spans(self) -> list[WarningSpan]:
        """Divide the columns into runs of one warning colour."""
        spans = []
        for colour, run in groupby(
            self.dates, lambda date: self.warnings[date].colour if date in self.warnings else None
        ):
            dates = list(run)
            probabilities = [self.warnings[date].probability for date in dates if colour and date in self.days]
            spans.append(WarningSpan(len(dates), colour, max(filter(None, probabilities), default=None)))
        return spans

    def build_observed_path(self) -> str:
        """Build the SVG path of the observations, which breaks at missing days."""
        return self._build_path(self.observed)

    def build_forecast_path(self) -> str:
        """Build the SVG path of the forecast, from the last observed day if that is the day before it."""
        return self._build_path(self._get_anchor() | {date: day.aqi for date, day in self.days.items()})

    def build_range_polygon(self) -> str:
        """Build the SVG points of the 80% range, or "" if the forecast has none."""
        lows = {date: day.low for date, day in self.days.items() if day.low is not None}
        highs = {date: day.high for date, day in self.days.items() if day.high is not None}
        if not lows:
            return ""
        outline = [*self._get_anchor().items(), *highs.items(), *reversed(lows.items())]
        return " ".join(self._format_point(date, aqi) for date, aqi in outline)

    def _get_anchor(self) -> dict[datetime, float]:
        """Return the observation of the day before the forecast by its date, or {} if it is missing."""
        date = min(self.days) - DAY
        return {date: self.observed[date]} if date in self.observed else {}

    def _build_path(self, values: Mapping[datetime, float]) -> str:
        """Build the SVG path that joins the `values` of consecutive dates."""
        return "".join(
            ("L" if date - DAY in values else "M") + self._format_point(date, aqi) for date, aqi in values.items()
        )

    def _format_point(self, date: datetime, aqi: float) -> str:
        """Format a point for an SVG viewBox of 100 by 100, whose y axis points down."""
        return f"{self.get_x(date)},{100 - self.get_y(aqi):.2f}"
