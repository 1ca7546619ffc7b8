"""The holdout: the recent days that are withheld from a fit, to score it and to fit the blend."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import compress

import numpy as np
import pandas as pd

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.variables import Resolution
from airq_core.history import History

HOLDOUT_DAYS = 14
MAX_HOLDOUT_CITIES = 80
# Days are the independent cases of a holdout, so a few cities are enough to weight the per-city models.
PER_CITY_SAMPLE_SIZE = 3
DAILY_ORIGIN_HOURS = (8, 17)  # those of the daily flow
HOURLY_ORIGIN_STEP_HOURS = 13  # coprime with 24, so the origins cover every hour of the day


def get_holdout_start(as_of: datetime) -> datetime:
    """Return `as_of` minus `HOLDOUT_DAYS`: the time after which a holdout fit sees no data."""
    return as_of - HOLDOUT_DAYS * DAY


def list_holdout_origins(as_of: datetime, resolution: Resolution) -> pd.DatetimeIndex:
    """List the origins from which forecasts of `resolution` are scored, in the holdout that ends at `as_of`.

    Hourly origins are `HOURLY_ORIGIN_STEP_HOURS` apart. Daily ones are at `DAILY_ORIGIN_HOURS` before `as_of`'s date.
    """
    hours = pd.date_range(get_holdout_start(as_of), as_of - HOUR, freq="h", unit="s")
    if resolution == "hourly":
        return hours[::HOURLY_ORIGIN_STEP_HOURS]
    return hours[hours.hour.isin(DAILY_ORIGIN_HOURS) & (hours < floor_day(as_of))]


def select_holdout_cities(history: History, max_count: int = MAX_HOLDOUT_CITIES) -> list[str]:
    """Select up to `max_count` evenly spaced cities among those with any observation during the holdout."""
    hourly_values = history.hourly.get_window(history.end, 24 * HOLDOUT_DAYS)
    daily_values = history.daily.get_window(history.end, HOLDOUT_DAYS)
    has_observations = np.isfinite(hourly_values).any(axis=(0, 2)) | np.isfinite(daily_values).any(axis=(0, 2))
    return _sample_evenly(list(compress(history.cities, has_observations)), max_count)


def select_per_city_sample(cities: Iterable[str]) -> list[str]:
    """Select up to PER_CITY_SAMPLE_SIZE of `cities`, whose fits determine the per-city models' weights in the blend."""
    return _sample_evenly(sorted(cities), PER_CITY_SAMPLE_SIZE)


def _sample_evenly(cities: Sequence[str], max_count: int) -> list[str]:
    """Return up to `max_count` of `cities`, at evenly spaced indices."""
    count = min(len(cities), max_count)
    return [cities[index * len(cities) // count] for index in range(count)]
