"""Split one period's change for each of several cities, and for the provinces or groups that they form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from airq_core.assessment.change import Baseline, ChangeSplit, Period, average_series, split_change
from airq_core.assessment.normalization import CityNormalization, NormalizedSeries
from airq_core.errors import InsufficientDataError

# A period up to this long is also compared with the days before it, as emergency measures are.
MAX_SHORT_PERIOD_DAYS = 21


@dataclass(frozen=True)
class PlaceChange:
    """The change of one pollutant in a city, a province or a group. It has either a `split` or a `problem`."""

    name: str
    pollutant: str
    baseline: Baseline
    city_count: int
    series: NormalizedSeries | None
    split: ChangeSplit | None
    problem: str = ""


def split_place_changes(
    normalizations: Mapping[str, CityNormalization], groups: Mapping[str, Sequence[str]], pollutant: str, period: Period
) -> list[PlaceChange]:
    """Return the changes of each city in `normalizations` and of each of `groups`, against each baseline that applies.

    A group's series is the mean of those of its cities whose own change can be split.
    """
    baselines: list[Baseline] = ["previous_year"]
    if period.day_count <= MAX_SHORT_PERIOD_DAYS:
        baselines.append("preceding_days")
    changes = []
    for baseline in baselines:
        city_series = {}
        for city, normalization in normalizations.items():
            if series := normalization.series.get(pollutant):
                changes.append(_split_series(city, pollutant, baseline, 1, series, period))
                if changes[-1].split:
                    city_series[city] = series
            else:
                changes.append(PlaceChange(city, pollutant, baseline, 1, None, None, normalization.problems[pollutant]))
        for name, cities in groups.items():
            if members := [city_series[city] for city in cities if city in city_series]:
                changes.append(_split_series(name, pollutant, baseline, len(members), average_series(members), period))
    return changes


def _split_series(
    name: str, pollutant: str, baseline: Baseline, city_count: int, series: NormalizedSeries, period: Period
) -> PlaceChange:
    try:
        return PlaceChange(name, pollutant, baseline, city_count, series, split_change(series, period, baseline))
    except InsufficientDataError as error:
        return PlaceChange(name, pollutant, baseline, city_count, series, None, str(error))
