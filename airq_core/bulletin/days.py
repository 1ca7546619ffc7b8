"""One city's part of a bulletin: the filed days, and the tendency for the days after them."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from statistics import fmean
from typing import Literal, NamedTuple, Self

from airq_core.aqi.filing_range import compute_filing_range, get_spanned_levels
from airq_core.aqi.levels import get_aqi_level
from airq_core.bulletin.ozone import HourRange, compute_ozone_range
from airq_core.domain.dispersion import Dispersion
from airq_core.domain.variables import DUST_HOUR_MAX_FINE_FRACTION
from airq_core.forecasting.issue_values import IssuedDay
from airq_core.store.amendments import Amendment
from airq_core.store.issues import Issue

MIN_TREND_RATIO = 1.2  # two AQIs must differ by more than this factor for a trend other than "steady"

LevelRange = tuple[int, int]  # the lowest and the highest AQI level
Trend = Literal["better", "steady", "worse"]


@lru_cache(maxsize=1024)
def _compute_filing_bounds(aqi: int) -> tuple[int, int]:
    """Return the lower and upper end of the range that is filed for a forecast `aqi`, as Python integers."""
    low, high = compute_filing_range(aqi)
    return int(low), int(high)


class DayPrediction(NamedTuple):
    """The AQI range, level and primary pollutants that the model or a forecaster predicts for one day."""

    low: int
    high: int
    level: int  # the most likely of the levels that the range spans
    primary: str  # such as "pm25 pm10"

    @classmethod
    def from_issued_day(cls, day: IssuedDay) -> Self:
        """Convert the model's forecast for `day`, replacing its AQI by the filing range around it."""
        low, high = _compute_filing_bounds(day.aqi)
        return cls(low, high, day.level, day.primary)

    @classmethod
    def from_amendment(cls, amendment: Amendment) -> Self:
        return cls(amendment.low, amendment.high, amendment.level, amendment.primary_pollutant)

    @property
    def range_text(self) -> str:
        return f"{self.low}–{self.high}"

    @property
    def midpoint(self) -> float:
        return (self.low + self.high) / 2

    @property
    def chosen_level(self) -> int | None:
        """`level` if it differs from the level of the midpoint, which is the default. Otherwise None."""
        return None if self.level == get_aqi_level(self.midpoint).number else self.level

    @property
    def level_range(self) -> LevelRange:
        """The lowest and the highest level that the AQI range spans."""
        spanned_levels = get_spanned_levels(self.low, self.high)
        return spanned_levels[0], spanned_levels[-1]


@dataclass(frozen=True)
class FiledDay:
    """One cell of a bulletin's grid: one city on one day."""

    model_forecast: IssuedDay
    fine_fraction: float  # the model's PM2.5 over its PM10
    amendment: Amendment | None
    dispersion: Dispersion | None
    ozone_peak_hours: HourRange | None

    @cached_property
    def prediction(self) -> DayPrediction:
        """The amendment's prediction if there is one, and otherwise the model's."""
        return DayPrediction.from_amendment(self.amendment) if self.amendment else self.model_prediction

    @property
    def is_dust(self) -> bool:
        """Whether dust leads: as the amendment says, or else if the model expects dust and PM10 is filed as primary."""
        if self.amendment and self.amendment.dust is not None:
            return self.amendment.dust
        model = self.model_forecast
        # Dry winter days in the north are coarse enough for `model.dust`, but no forecaster would call them dust.
        is_distinct = self.fine_fraction < DUST_HOUR_MAX_FINE_FRACTION
        is_expected = model.has_dust_alert or (model.dust and is_distinct)
        return is_expected and "pm10" in self.prediction.primary.split()

    @property
    def is_dust_possible(self) -> bool:
        """Whether the dust alert fires on a day that dust does not lead, and that no forecaster has amended."""
        return self.model_forecast.has_dust_alert and not self.is_dust and not self.amendment

    @property
    def ozone_range(self) -> tuple[int, int] | None:
        """The daily maximum 8-hour ozone at the ends of the filed range, in µg/m³, if ozone is a primary pollutant."""
        prediction = self.prediction
        return compute_ozone_range(prediction.low, prediction.high) if "o3" in prediction.primary.split() else None

    @property
    def day(self) -> datetime:
        return self.model_forecast.day

    @property
    def model_prediction(self) -> DayPrediction:
        """The prediction that would be filed without an amendment."""
        return DayPrediction.from_issued_day(self.model_forecast)


class Tendency(NamedTuple):
    """The outlook for the days after the filed days."""

    first_day: datetime
    last_day: datetime
    level_range: LevelRange  # the highest level, and the one below it if any day is lower
    trend: Trend

    @classmethod
    def from_daily_aqi(cls, last_filed_aqi: float, daily_aqi: Mapping[datetime, float]) -> Self:
        """Summarise `daily_aqi`, the days after the filed days. The trend compares their mean with `last_filed_aqi`."""
        mean_aqi = fmean(daily_aqi.values())
        highest_level = get_aqi_level(max(daily_aqi.values())).number
        lowest_level = max(get_aqi_level(min(daily_aqi.values())).number, highest_level - 1)
        trend: Trend = "steady"
        if mean_aqi > last_filed_aqi * MIN_TREND_RATIO:
            trend = "worse"
        elif mean_aqi * MIN_TREND_RATIO < last_filed_aqi:
            trend = "better"
        return cls(min(daily_aqi), max(daily_aqi), (lowest_level, highest_level), trend)


@dataclass(frozen=True)
class CityForecast:
    """One row of a bulletin's grid."""

    issue: Issue
    days: dict[datetime, FiledDay]
    extended_aqi: dict[datetime, float]  # the model's AQI for the days after the filed days

    @property
    def amendments(self) -> list[Amendment]:
        """The amendments that apply to the filed days."""
        return [day.amendment for day in self.days.values() if day.amendment]

    @property
    def last_filed_aqi(self) -> float:
        """The midpoint of the last filed day's range."""
        return self.days[max(self.days)].prediction.midpoint

    @property
    def tendency(self) -> Tendency | None:
        """The outlook after the filed days, or None if the issue ends with them."""
        return Tendency.from_daily_aqi(self.last_filed_aqi, self.extended_aqi) if self.extended_aqi else None
