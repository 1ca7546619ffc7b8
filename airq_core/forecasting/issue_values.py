"""Extract from stored issues the plain values that pages and bulletins show."""

from dataclasses import dataclass
from datetime import datetime
from math import isnan

from airq_core.aqi.dust import is_dust_dominated
from airq_core.aqi.levels import get_aqi_level
from airq_core.clock import DAY, floor_day
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.store.issues import Issue


@dataclass(frozen=True)
class IssuedDay:
    """One day of a daily issue."""

    day: datetime
    aqi: int
    low: int | None  # q10 of the AQI; None without an interval
    high: int | None  # q90
    level: int
    primary: str  # the names of the primary pollutants
    exceedance: list[float]  # the probability of exceeding each of THRESHOLDS
    dust: bool  # whether dust dominates
    dust_probability: float | None = None  # that the day has an hour of dust; None if dust was not forecast
    has_dust_alert: bool = False  # whether the default dust rule fires on this day

    @property
    def range(self) -> str:
        """The interval as text, or the AQI if there is no interval."""
        return str(self.aqi) if self.low is None else f"{self.low}–{self.high}"


def has_issue_ended(issue: Issue, now: datetime) -> bool:
    """Return whether the last hour or day that `issue` forecasts has ended by `now`."""
    last_valid_at = issue.forecast.valid_at[0, -1].item()
    return now >= (last_valid_at + DAY if issue.resolution == "daily" else last_valid_at)


def extract_issued_days(issue: Issue | None, since: datetime = datetime.min) -> dict[datetime, IssuedDay]:
    """Return, by date, the days for which a daily `issue` has an AQI, from the date of `since` on.

    The result is empty if `issue` is None.
    """
    if issue is None:
        return {}
    forecast = issue.forecast
    medians = forecast.value[0, 0, :, AQI_INDEX].tolist()
    lows = forecast.q10[0, 0, :, AQI_INDEX].tolist()
    highs = forecast.q90[0, 0, :, AQI_INDEX].tolist()
    primary_names = format_pollutant_names(forecast.primary[0, 0])
    exceedances = forecast.exceedance[0, 0].tolist()
    dust_flags = is_dust_dominated(forecast.value, forecast.primary)[0, 0].tolist()
    dust_probabilities = forecast.dust[0, 0].tolist()
    first_day = floor_day(since)
    days = {}
    for index, day in enumerate(forecast.valid_at[0].tolist()):
        if isnan(medians[index]) or day < first_day:
            continue
        has_interval = not isnan(lows[index] + highs[index])
        days[day] = IssuedDay(
            day=day,
            aqi=round(medians[index]),
            low=round(lows[index]) if has_interval else None,
            high=round(highs[index]) if has_interval else None,
            level=get_aqi_level(medians[index]).number,
            primary=primary_names[index],
            exceedance=exceedances[index],
            dust=dust_flags[index],
            dust_probability=None if isnan(dust_probabilities[index]) else dust_probabilities[index],
            has_dust_alert=bool(forecast.dust_alerts[0, 0, index] == 1),
        )
    return days


def extract_hourly_aqi(issue: Issue) -> dict[datetime, float]:
    """Return, by valid time, the AQI of each hour for which an hourly `issue` has one."""
    valid_times = issue.forecast.valid_at[0].tolist()
    aqi_values = issue.forecast.value[0, 0, :, AQI_INDEX].tolist()
    return {valid_at: aqi for valid_at, aqi in zip(valid_times, aqi_values, strict=True) if not isnan(aqi)}
