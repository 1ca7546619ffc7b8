"""Assess calendar years of daily observations: the metrics so far, last year's, and samples of the year's end."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.dust import PM25_INDEX
from airq_core.aqi.index import append_aqi, get_edition_for_day
from airq_core.assessment.annual_metrics import AssessedDays, compute_metrics, estimate_dust_days
from airq_core.assessment.projection import HISTORY_DAYS, CityRecord, simulate_remaining_days
from airq_core.clock import DAY
from airq_core.domain.dust_list import DustList
from airq_core.domain.forecast import AQI_INDEX
from airq_core.history import Panel

DustSource = Literal["estimated", "official", "mixed"]
Metrics = Mapping[str, NDArray]  # by the names of `compute_metrics`
# Counts of days are more correlated between cities than the simulation makes them. A group's quantiles therefore give
# this weight to perfectly correlated cities. Of 0, 0.5 and 1, it had the best interval score on 2015, 2016 and 2025.
COMONOTONIC_WEIGHT = 0.5


@dataclass(frozen=True)
class YearAssessment:
    """One calendar year of a city, or the mean over the cities of a province or group."""

    name: str
    last_day: datetime  # the last day assessed
    city_count: int
    dust_source: DustSource
    cumulative: Metrics  # [day]: from 1 January up to each day, through `last_day`
    previous_cumulative: Metrics  # [day]: the same for the whole previous year. NaN before its first observation
    samples: Metrics | None  # [sample]: at the year's end. None if the record is too short

    @property
    def year(self) -> int:
        return self.last_day.year

    @property
    def remaining_day_count(self) -> int:
        return (datetime(self.year, 12, 31) - self.last_day).days

    def get_value(self, metric: str) -> float:
        """Return `metric` from 1 January through `last_day`."""
        return float(self.cumulative[metric][-1])

    def get_previous_value(self, metric: str) -> float:
        """Return `metric` for the same dates of the previous year, or NaN if they have no observations."""
        previous_day = pd.Timestamp(self.last_day) - pd.DateOffset(years=1)
        return float(self.previous_cumulative[metric][previous_day.day_of_year - 1])

    def compute_quantiles(self, metric: str, levels: Sequence[float]) -> list[float]:
        """Return the quantiles of `metric` at the year's end, at `levels`. They are NaN without a projection."""
        return np.quantile(self.samples[metric] if self.samples else np.nan, levels).tolist()


def get_first_required_day(first_year: int, last_day: datetime) -> datetime:
    """Return the first day that `assess_city_years` reads for the years from `first_year` through `last_day`."""
    return min(datetime(first_year - 1, 1, 1), last_day - (HISTORY_DAYS - 1) * DAY)


def assess_city_years(
    daily: Panel, city: str, first_year: int, last_day: datetime, dust_lists: Iterable[DustList] = ()
) -> Iterator[YearAssessment]:
    """Yield each year of `city`, from `first_year` through `last_day`, that has a daily AQI or PM2.5 value.

    Nothing after `last_day` is read. `dust_lists` are the city's, and replace the estimate on the days that they cover.
    """
    first_day = get_first_required_day(first_year, last_day)
    dates = pd.date_range(first_day, last_day, unit="s")
    values = append_aqi(
        daily.get_marked_window(last_day, len(dates), [city])[:, 0], "daily", get_edition_for_day(dates)
    )
    is_dust = estimate_dust_days(values)
    is_official = np.zeros(len(dates), bool)
    for dust_list in dust_lists:
        is_covered = (dates.year == dust_list.year) & (dates <= dust_list.last_day)
        is_dust[is_covered] = dates[is_covered].isin(dust_list.days)
        is_official |= is_covered
    days = AssessedDays.from_aqi(values[:, PM25_INDEX], values[:, AQI_INDEX], is_dust)
    daily_totals = AssessedDays(*(array[:, None] for array in days)).compute_totals()  # [day, basis, total]
    has_value = days.has_aqi | np.isfinite(days.pm25)

    for year in range(first_year, last_day.year + 1):
        in_year = dates.year == year
        if not has_value[in_year].any():
            continue
        totals = daily_totals[in_year].cumsum(axis=0)
        in_previous_year = dates.year == year - 1
        previous_totals = daily_totals[in_previous_year].cumsum(axis=0)
        previous_totals[has_value[in_previous_year].cumsum() == 0] = np.nan
        year_end = datetime(year, 12, 31)
        samples: Metrics | None = compute_metrics(totals[-1:])
        if last_day < year_end:
            recent = slice(-HISTORY_DAYS, None)
            record = CityRecord(city, last_day, values[recent, :AQI_INDEX], days.select_days(recent))
            simulated = simulate_remaining_days(record, (year_end - last_day).days)
            samples = compute_metrics(totals[-1] + simulated.compute_totals()) if simulated else None
        yield YearAssessment(
            name=city,
            last_day=min(last_day, year_end),
            city_count=1,
            dust_source=_combine_dust_sources("official" if flag else "estimated" for flag in is_official[in_year]),
            cumulative=compute_metrics(totals),
            previous_cumulative=compute_metrics(previous_totals),
            samples=samples,
        )


def average_assessments(name: str, assessments: Sequence[YearAssessment]) -> YearAssessment:
    """Return the mean of every metric over the cities' `assessments` of one year. It is missing if a city's is."""
    city_samples = [assessment.samples for assessment in assessments if assessment.samples]
    return YearAssessment(
        name=name,
        last_day=assessments[0].last_day,
        city_count=len(assessments),
        dust_source=_combine_dust_sources(assessment.dust_source for assessment in assessments),
        cumulative=_average_metrics([assessment.cumulative for assessment in assessments]),
        previous_cumulative=_average_metrics([assessment.previous_cumulative for assessment in assessments]),
        samples=_average_samples(city_samples) if len(city_samples) == len(assessments) else None,
    )


def _average_metrics(city_metrics: Sequence[Metrics]) -> Metrics:
    return {name: np.mean([metrics[name] for metrics in city_metrics], axis=0) for name in city_metrics[0]}


def _average_samples(city_samples: Sequence[Metrics]) -> Metrics:
    """Return the [sample] distribution of each metric's mean over the cities. Samples are not paired across metrics."""
    averages = {}
    for name in city_samples[0]:
        samples = np.array([metrics[name] for metrics in city_samples])  # [city, sample]
        simulated = np.sort(samples.mean(axis=0))
        comonotonic = np.sort(samples, axis=1).mean(axis=0)
        weight = 0 if name.startswith("pm25_mean") else COMONOTONIC_WEIGHT
        averages[name] = simulated + weight * (comonotonic - simulated)
    return averages


def _combine_dust_sources(sources: Iterable[DustSource]) -> DustSource:
    """Return the source that all of `sources` share, or "mixed"."""
    distinct = set(sources)
    return distinct.pop() if len(distinct) == 1 else "mixed"
