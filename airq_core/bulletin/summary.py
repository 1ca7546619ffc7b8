"""Summarise a regional bulletin: periods of similar days, its worst day and cities, and the tendency after them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from statistics import fmean, median, median_high
from typing import NamedTuple

from airq_core.aqi.levels import LEVELS
from airq_core.bulletin.bulletin import Bulletin
from airq_core.bulletin.days import FiledDay, LevelRange, Tendency
from airq_core.bulletin.ozone import HourRange
from airq_core.domain.dispersion import NEUTRAL_GRADE, Dispersion
from airq_core.domain.variables import POLLUTANTS

MIN_POLLUTED_LEVEL = 3
MAX_MEAN_LEVEL_CHANGE = 0.5  # from a period's first day
MIN_PRIMARY_FRACTION = 1 / 3  # of a period's leading cells, for a pollutant to be named
MIN_DUST_CITY_FRACTION = 1 / 3
WORST_CITY_COUNT = 3


class Cell(NamedTuple):
    city: str
    filed_day: FiledDay


class LevelBand(NamedTuple):
    """The cities whose filed levels all lie in one level or in two adjacent ones."""

    level_range: LevelRange
    cities: list[str]


@dataclass(frozen=True)
class RegionalPeriod:
    """Consecutive days that one sentence describes."""

    first_day: datetime
    last_day: datetime
    bands: list[LevelBand]  # worst first; each city is in exactly one
    cells: list[Cell]

    @cached_property
    def leading_cells(self) -> list[Cell]:
        """The polluted cells or, without any, those above level 1."""
        min_level = MIN_POLLUTED_LEVEL if self.is_polluted else 2
        return [cell for cell in self.cells if cell.filed_day.prediction.level >= min_level]

    @property
    def dust_cities(self) -> list[str]:
        return list(dict.fromkeys(cell.city for cell in self.cells if cell.filed_day.is_dust))

    @property
    def highest_level(self) -> int:
        return max(band.level_range[1] for band in self.bands)

    @property
    def is_polluted(self) -> bool:
        return self.highest_level >= MIN_POLLUTED_LEVEL

    @property
    def is_dust_led(self) -> bool:
        """Whether dust leads in at least half of the leading cells, and in `MIN_DUST_CITY_FRACTION` of the cities."""
        city_count = sum(len(band.cities) for band in self.bands)
        is_widespread = len(self.dust_cities) >= MIN_DUST_CITY_FRACTION * city_count
        dust_cell_count = sum(cell.filed_day.is_dust for cell in self.leading_cells)
        return is_widespread and 2 * dust_cell_count >= len(self.leading_cells)

    @property
    def primary(self) -> str:
        """The frequent primary pollutants of the leading cells, such as "pm25 pm10"."""
        counts = Counter(name for cell in self.leading_cells for name in cell.filed_day.prediction.primary.split())
        min_count = min(MIN_PRIMARY_FRACTION * len(self.leading_cells), max(counts.values(), default=1))
        return " ".join(name for name in POLLUTANTS if counts[name] and counts[name] >= min_count)

    @property
    def dispersion(self) -> Dispersion | None:
        """The dispersion with the median grade of the leading cells, if it explains the levels. Otherwise None.

        That is an unfavourable grade on polluted days, or a favourable one on days with at most light pollution.
        """
        dispersions = [cell.filed_day.dispersion for cell in self.leading_cells]
        graded = [dispersion for dispersion in dispersions if dispersion and dispersion.grade]
        if 2 * len(graded) <= len(dispersions):
            return None
        dispersion = sorted(graded, key=lambda dispersion: dispersion.grade or 0)[len(graded) // 2]
        grade = dispersion.grade or NEUTRAL_GRADE
        explains_pollution = grade > NEUTRAL_GRADE and self.is_polluted
        explains_clean_air = grade < NEUTRAL_GRADE and self.highest_level <= MIN_POLLUTED_LEVEL
        return dispersion if explains_pollution or explains_clean_air else None


class OzoneSummary(NamedTuple):
    """The ozone of the cells that it leads."""

    low: int  # of the daily maximum 8-hour mean, in µg/m³
    high: int
    peak_hours: HourRange | None


def split_into_periods(bulletin: Bulletin) -> list[RegionalPeriod]:
    """Split the filed days into runs of days that `_can_extend` their period, and summarise each run."""
    runs: list[list[datetime]] = []
    for date in bulletin.dates:
        if runs and _can_extend(bulletin, runs[-1], date):
            runs[-1].append(date)
        else:
            runs.append([date])
    return [summarise_period(bulletin, dates) for dates in runs]


def summarise_period(bulletin: Bulletin, dates: Sequence[datetime]) -> RegionalPeriod:
    """Summarise the consecutive `dates`, over which no city's levels may span more than two."""
    cells = list_cells(bulletin, dates)
    return RegionalPeriod(dates[0], dates[-1], group_into_bands(_get_level_ranges(cells)), cells)


def group_into_bands(level_ranges: Mapping[str, LevelRange]) -> list[LevelBand]:
    """Partition cities into bands, worst first, given each city's range of at most two levels.

    The pair of adjacent levels that holds the most cities is taken first, and a tie goes to the higher pair.

    >>> group_into_bands({"a": (5, 5), "b": (3, 4), "c": (3, 3)})
    [LevelBand(level_range=(5, 5), cities=['a']), LevelBand(level_range=(3, 4), cities=['b', 'c'])]
    """
    remaining = dict(level_ranges)
    bands = []
    while remaining:
        candidates = [
            [city for city, (low, high) in remaining.items() if top - 1 <= low and high <= top]
            for top in range(len(LEVELS), 1, -1)
        ]
        cities = max(candidates, key=len)
        if not cities:
            raise ValueError(f"level_ranges spans more than two levels for {remaining}")
        levels = [level for city in cities for level in remaining.pop(city)]
        bands.append(LevelBand((min(levels), max(levels)), cities))
    return sorted(bands, key=lambda band: sum(band.level_range), reverse=True)


def list_cells(bulletin: Bulletin, dates: Sequence[datetime]) -> list[Cell]:
    """Return the grid's cells on `dates`, by city and then by date."""
    return [
        Cell(city, forecast.days[date])
        for city, forecast in bulletin.forecasts.items()
        for date in dates
        if date in forecast.days
    ]


def find_worst_day(bulletin: Bulletin, dates: Iterable[datetime]) -> datetime:
    """Return the one of `dates` whose `find_worst_cells` have the highest mean midpoint. A tie goes to the earliest."""

    def compute_severity(date: datetime) -> float:
        return fmean(cell.filed_day.prediction.midpoint for cell in find_worst_cells(bulletin, [date]))

    return max(dates, key=compute_severity)


def find_worst_cells(bulletin: Bulletin, dates: Sequence[datetime]) -> list[Cell]:
    """Return the cells on `dates` with the highest midpoints, worst first: `WORST_CITY_COUNT`, or half the cities."""
    count = min(WORST_CITY_COUNT, max(len(bulletin.forecasts) // 2, 1))
    cells = list_cells(bulletin, dates)
    return sorted(cells, key=lambda cell: cell.filed_day.prediction.midpoint, reverse=True)[:count]


def summarise_ozone(cells: Iterable[Cell]) -> OzoneSummary | None:
    """Return the overall range and the median peak hours of those `cells` that ozone leads, or None without any."""
    days = [cell.filed_day for cell in cells]
    concentrations = [end for day in days for end in day.ozone_range or ()]
    if not concentrations:
        return None
    peak_hours = [day.ozone_peak_hours for day in days if day.ozone_range and day.ozone_peak_hours]
    return OzoneSummary(min(concentrations), max(concentrations), median_high(peak_hours) if peak_hours else None)


def compute_regional_tendency(bulletin: Bulletin) -> Tendency | None:
    """Compute the tendency from the cities' median AQI on each day, or return None if no issue extends that far."""
    forecasts = [forecast for forecast in bulletin.forecasts.values() if forecast.extended_aqi]
    if not forecasts:
        return None
    dates = {date for forecast in forecasts for date in forecast.extended_aqi}
    median_aqi = {
        date: median(forecast.extended_aqi[date] for forecast in forecasts if date in forecast.extended_aqi)
        for date in dates
    }
    last_filed_aqi = median(forecast.last_filed_aqi for forecast in forecasts)
    return Tendency.from_daily_aqi(last_filed_aqi, median_aqi)


def _get_level_ranges(cells: Iterable[Cell]) -> dict[str, LevelRange]:
    """Return each city's lowest and highest filed level in `cells`."""
    level_ranges: dict[str, LevelRange] = {}
    for city, filed_day in cells:
        levels = [filed_day.prediction.level, *level_ranges.get(city, ())]
        level_ranges[city] = (min(levels), max(levels))
    return level_ranges


def _compute_mean_level(bulletin: Bulletin, date: datetime) -> float:
    """Return the cities' mean filed level on `date`. Levels 1 and 2, which are both unpolluted, count as 2."""
    levels = [cell.filed_day.prediction.level for cell in list_cells(bulletin, [date])]
    return fmean(max(level, MIN_POLLUTED_LEVEL - 1) for level in levels)


def _can_extend(bulletin: Bulletin, dates: list[datetime], date: datetime) -> bool:
    """Return whether `date` can join the period `dates`.

    Every city must stay within two levels, with no more bands than either part has alone. The highest level, the mean
    level and, if the days are polluted, their primary pollutants and the presence of dust must also be alike.
    """
    level_ranges = _get_level_ranges(list_cells(bulletin, [*dates, date]))
    if any(high - low > 1 for low, high in level_ranges.values()):
        return False
    period = summarise_period(bulletin, dates)
    day = summarise_period(bulletin, [date])
    if bool(period.dust_cities) != bool(day.dust_cities):
        return False
    if not period.is_polluted and not day.is_polluted:
        return True
    mean_level_change = abs(_compute_mean_level(bulletin, date) - _compute_mean_level(bulletin, dates[0]))
    return (
        len(group_into_bands(level_ranges)) <= max(len(period.bands), len(day.bands))
        and period.highest_level == day.highest_level
        and mean_level_change <= MAX_MEAN_LEVEL_CHANGE
        and period.primary == day.primary
    )
