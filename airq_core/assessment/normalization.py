"""Weather normalization: what each day's concentration would have been in the usual weather of its season.

The logarithm of the concentration is the sum of a smooth function of time, which holds the emissions' trend and season,
and a ridge regression on `weather_features`. The regression is fitted to departures from the local mean, so a trend
cannot be mistaken for weather. As in Grange et al. (2018), its prediction is averaged over the weather of the same
season in all years; that average is computed exactly instead of by resampling. The observation is divided by the ratio
of the day's prediction to this average, so the normalized series keeps whatever the weather does not explain.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from airq_core.assessment.weather_features import (
    REQUIRED_FIELDS,
    build_weather_features,
    find_days_with_weather,
    list_usable_fields,
    smooth_over_days,
)
from airq_core.domain.variables import LABELS, POLLUTANTS, WEATHER_VARIABLES
from airq_core.i18n.messages import Message
from airq_core.numerics.ridge import solve_ridge
from airq_core.numerics.threads import limit_to_one_thread

MIN_DAY_COUNT = 324  # a valid year under GB 3095
# Each day's weather effect comes from a fit without its own block of days, so no local change is fitted as weather.
FOLD_COUNT = 10
FOLD_BLOCK_DAYS = 14
SEASON_WINDOW_DAYS = 31  # centred on a date; its weather in all years is that date's usual weather
MIN_FRACTION_OF_MEDIAN = 0.05  # lower concentrations are raised to this before the logarithm
_DAYS_IN_LEAP_YEAR = 366


@dataclass(frozen=True)
class NormalizedSeries:
    """One pollutant on consecutive days. Both series are NaN on a day that lacks the observation or the weather."""

    observed: pd.Series  # by date
    normalized: pd.Series
    replicates: NDArray  # [day, fold]: the normalized values under the fit without each fold, for the jackknife


@dataclass(frozen=True)
class CityNormalization:
    """The normalized series of one city, and the reason for each pollutant that has none."""

    series: dict[str, NormalizedSeries]  # by pollutant
    problems: dict[str, Message]  # by pollutant
    weather_fields: list[str]  # that the regression used

    def list_main_problems(self) -> list[Message]:
        """Return the `problems`, or only the first if no pollutant has a series, since they then share a cause."""
        return list(self.problems.values())[: None if self.series else 1]


@limit_to_one_thread()
def normalize_city(first_day: datetime, concentrations: NDArray, weather: NDArray) -> CityNormalization:
    """Normalize every pollutant that has MIN_DAY_COUNT days with both an observation and the weather.

    Args:
        first_day: The date of the first row of both arrays.
        concentrations: [day, pollutant], NaN if missing.
        weather: [day, WEATHER_VARIABLES], NaN if missing.
    """
    is_paired = np.isfinite(concentrations) & find_days_with_weather(weather)[:, None]
    problems = {
        pollutant: _describe_missing_data(pollutant, np.isfinite(concentrations[:, index]), weather)
        for index, pollutant in enumerate(POLLUTANTS)
        if is_paired[:, index].sum() < MIN_DAY_COUNT
    }
    if len(problems) == len(POLLUTANTS):
        return CityNormalization({}, problems, [])

    dates = pd.date_range(first_day, periods=len(weather), unit="s")
    has_weather = find_days_with_weather(weather)
    features, penalties = build_weather_features(weather, dates.day_of_year.to_numpy() - 1)
    folds = np.arange(len(dates)) // FOLD_BLOCK_DAYS % FOLD_COUNT
    series = {}
    for index, pollutant in enumerate(POLLUTANTS):
        if pollutant in problems:
            continue
        observed = np.where(is_paired[:, index], concentrations[:, index], np.nan)
        factors = np.exp(features @ _fit_fold_coefficients(features, penalties, observed, folds))  # [day, fold]
        replicates = observed[:, None] * _compute_seasonal_means(factors, dates, has_weather) / factors
        normalized = replicates[np.arange(len(dates)), folds]
        series[pollutant] = NormalizedSeries(pd.Series(observed, dates), pd.Series(normalized, dates), replicates)
    return CityNormalization(series, problems, list_usable_fields(weather))


def _fit_fold_coefficients(features: NDArray, penalties: NDArray, observed: NDArray, folds: NDArray) -> NDArray:
    """Return [feature, fold] coefficients for the logarithm of [day] `observed`, each fitted without one fold."""
    is_observed = np.isfinite(observed)
    floor = max(MIN_FRACTION_OF_MEDIAN * np.nanmedian(observed), 1e-3)
    columns = np.column_stack([features, np.log(np.maximum(observed, floor))])
    departures = columns - smooth_over_days(columns, is_observed)
    fold_rows = [departures[is_observed & (folds == fold)] for fold in range(FOLD_COUNT)]
    fold_grams = np.array([rows.T @ rows for rows in fold_rows])
    grams = fold_grams.sum(axis=0) - fold_grams
    return solve_ridge(grams[:, :-1, :-1], grams[:, :-1, -1:], penalties)[..., 0].T


def _compute_seasonal_means(values: NDArray, dates: pd.DatetimeIndex, has_value: NDArray) -> NDArray:
    """Return, for each of `dates`, the mean of [day, column] `values` over SEASON_WINDOW_DAYS in every year."""
    day_indices = dates.day_of_year.to_numpy() - 1
    totals = np.zeros((_DAYS_IN_LEAP_YEAR, values.shape[1] + 1))  # the last column counts the days
    np.add.at(totals, day_indices[has_value], np.column_stack([values, np.ones(len(values))])[has_value])
    totals = uniform_filter1d(totals, SEASON_WINDOW_DAYS, axis=0, mode="wrap")[day_indices]
    return totals[:, :-1] / np.maximum(totals[:, -1:], 1e-12)


def _describe_missing_data(pollutant: str, is_observed: NDArray, weather: NDArray) -> Message:
    """Return what `pollutant` lacks for a fit, given the [day] mask `is_observed` and [day, field] `weather`."""
    counts = {"required": MIN_DAY_COUNT, "observed": int(is_observed.sum())}
    if counts["observed"] < MIN_DAY_COUNT:
        return Message("normalization.few_observations", pollutant=LABELS[pollutant], **counts)
    wind_speed, temperature = (
        int(np.isfinite(weather[is_observed, WEATHER_VARIABLES.index(name)]).sum()) for name in REQUIRED_FIELDS
    )
    return Message(
        "normalization.little_weather",
        pollutant=LABELS[pollutant],
        wind_speed=wind_speed,
        temperature=temperature,
        **counts,
    )
