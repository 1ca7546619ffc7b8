"""Load the stored observations, weather and dust lists that an assessment needs, and run it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from airq_core.assessment.annual import YearAssessment, assess_city_years, average_assessments, get_first_required_day
from airq_core.assessment.normalization import CityNormalization, normalize_city
from airq_core.clock import DAY, HOUR, floor_day, get_last_complete_day
from airq_core.store.browsing import find_first_observation_time
from airq_core.store.cities import load_newest_observation_times
from airq_core.store.dust_lists import load_dust_lists
from airq_core.store.guidance.records import load_guidance
from airq_core.store.history import load_history

CITY_BATCH_SIZE = 16  # whose years of hours are in memory at a time


def find_first_observed_day(connection: Connection, cities: Sequence[str]) -> datetime | None:
    """Return the first day on which any of `cities` has an observation, or None."""
    days = (find_first_observation_time(connection, city, "daily", None) for city in cities)
    return min(filter(None, days), default=None)


def find_last_assessed_day(connection: Connection, as_of: datetime) -> datetime:
    """Return the last complete day at `as_of`, or the store's newest observed day if that is earlier.

    The days after the store's end are thereby projected, instead of counted as missing.
    """
    days = [floor_day(hour - HOUR) for hour in load_newest_observation_times(connection, "hourly").values()]
    days += load_newest_observation_times(connection, "daily").values()
    return min(get_last_complete_day(as_of), max(days, default=as_of))


def assess_cities(
    connection: Connection, cities: Sequence[str], first_year: int, last_day: datetime
) -> Iterator[YearAssessment]:
    """Yield the assessment of each of `cities` and each year with data, from `first_year` through `last_day`."""
    first_observed_day = find_first_observed_day(connection, cities)
    if first_observed_day is None or first_observed_day > last_day:
        return
    first_year = max(first_year, first_observed_day.year)
    day_count = (last_day - get_first_required_day(first_year, last_day)).days + 1
    for offset in range(0, len(cities), CITY_BATCH_SIZE):
        batch = cities[offset : offset + CITY_BATCH_SIZE]
        daily = load_history(connection, last_day + DAY, day_count, batch, include_covariates=False).daily
        for city in batch:
            yield from assess_city_years(daily, city, first_year, last_day, load_dust_lists(connection, [city]))


def assess_group(name: str, assessments: Sequence[YearAssessment]) -> list[YearAssessment]:
    """Return the mean of the cities' `assessments` in each of their years, under `name`, oldest year first."""
    assessments_by_year = defaultdict(list)
    for assessment in assessments:
        assessments_by_year[assessment.year].append(assessment)
    return [average_assessments(name, assessments_by_year[year]) for year in sorted(assessments_by_year)]


def normalize_stored_city(connection: Connection, city: str, as_of: datetime) -> CityNormalization:
    """Normalize the whole record of `city` up to `as_of`.

    Each day's weather is the last that was issued for it by then: the observation, or else the newest forecast.
    """
    last_day = get_last_complete_day(as_of)
    first_day = min(find_first_observed_day(connection, [city]) or last_day, last_day)
    day_count = (last_day - first_day).days + 1
    daily = load_history(connection, as_of, day_count, [city], include_covariates=False).daily
    concentrations = daily.get_window(last_day, day_count, [city])[:, 0]
    observed_count = np.flatnonzero(np.isfinite(concentrations).any(axis=1)).max(initial=0) + 1
    leads = np.arange(observed_count) - day_count
    weather = load_guidance(connection, [city], first_day, as_of).weather.get_values([as_of], [city], leads, "daily")
    return normalize_city(first_day, concentrations[:observed_count], weather[0, 0])
