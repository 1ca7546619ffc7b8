"""Split the change in a period's mean concentration into the weather's part and the rest, with an interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.assessment.normalization import NormalizedSeries
from airq_core.clock import DAY
from airq_core.errors import InsufficientDataError
from airq_core.i18n.messages import Message
from airq_core.numerics.ridge import fit_ridge
from airq_core.numerics.seasonal_process import DAYS_PER_YEAR, compute_harmonics

Baseline = Literal["previous_year", "preceding_days"]
PRECEDING_DAY_COUNT = 28
MIN_PERIOD_COVERAGE = 0.5  # the fraction of a period's days that must have a normalized value
NORMAL_QUANTILE = 1.96  # of the 95% interval
MAX_RESIDUAL_LAG_DAYS = 90
SEASON_HARMONIC_COUNT = 3


class Period(NamedTuple):
    """The days from `first` to `last`, inclusive."""

    first: datetime
    last: datetime

    @property
    def day_count(self) -> int:
        return (self.last - self.first).days + 1

    def get_baseline_period(self, baseline: Baseline) -> Self:
        """Return the same dates a year earlier, or the PRECEDING_DAY_COUNT days before this period."""
        if baseline == "preceding_days":
            return type(self)(self.first - PRECEDING_DAY_COUNT * DAY, self.first - DAY)
        year = pd.DateOffset(years=1)
        first, end = (pd.Timestamp(day) - year for day in (self.first, self.last + DAY))
        return type(self)(first.to_pydatetime(), max(first, end - DAY).to_pydatetime())


@dataclass(frozen=True)
class ChangeSplit:
    """A period against its baseline. Changes are in percent of the baseline, and `weather` + `rest` = `total`."""

    period: Period
    baseline_period: Period
    day_count: int  # with a normalized value
    baseline_day_count: int
    observed_mean: float
    baseline_observed_mean: float
    rest: float  # the change in the normalized mean
    rest_low: float  # its 95% interval
    rest_high: float

    @property
    def total(self) -> float:
        return 100 * (self.observed_mean / self.baseline_observed_mean - 1)

    @property
    def weather(self) -> float:
        return self.total - self.rest

    @property
    def includes_zero(self) -> bool:
        """Whether the interval of `rest` includes no change."""
        return self.rest_low <= 0 <= self.rest_high


def average_series(city_series: Sequence[NormalizedSeries]) -> NormalizedSeries:
    """Return the mean over cities, on each day on which at least half of `city_series` have a value.

    A day that lacks some cities is scaled by their long-run means, so that a missing clean city does not raise it.
    """
    dates = pd.concat([series.observed for series in city_series], axis=1, sort=True).asfreq("D").index
    columns = (np.column_stack([series.observed, series.normalized, series.replicates]) for series in city_series)
    tables = (pd.DataFrame(array, series.observed.index) for array, series in zip(columns, city_series, strict=True))
    values = np.array([table.reindex(dates) for table in tables])  # [city, day, column]
    has_value = np.isfinite(values[..., 0])
    city_means = np.nanmean(values[..., 0], axis=1)
    present_means = np.where(has_value.mean(axis=0) >= 0.5, city_means @ has_value, np.nan)
    means = np.nansum(values, axis=0) * (city_means.mean() / present_means)[:, None]
    return NormalizedSeries(pd.Series(means[:, 0], dates), pd.Series(means[:, 1], dates), means[:, 2:])


def split_change(series: NormalizedSeries, period: Period, baseline: Baseline = "previous_year") -> ChangeSplit:
    """Split the change in the mean of `series` from the `baseline` period to `period`.

    Against the preceding days, the usual annual cycle counts as weather. The interval allows for the variation that
    the weather does not explain, with its autocorrelation, and for the error of the fitted coefficients.

    Raises:
        InsufficientDataError: If under MIN_PERIOD_COVERAGE of either period's days have a normalized value.
    """
    baseline_period = period.get_baseline_period(baseline)
    in_period, in_baseline = (_select_days(series, days) for days in (period, baseline_period))
    normalized = series.normalized.to_numpy()
    season, residuals = _decompose_series(series.normalized)
    residuals[in_period] -= residuals[in_period].mean()  # the change under test is not noise
    values = np.column_stack([normalized, series.replicates])
    if baseline == "preceding_days":
        values = values / season[:, None]
    log_ratio, *replicate_log_ratios = np.log(values[in_period].mean(axis=0) / values[in_baseline].mean(axis=0))

    # Each day's weight in the logarithm of the ratio is its expected share of its period's sum.
    weights = season * (in_period / season[in_period].sum() - in_baseline / season[in_baseline].sum())
    coefficient_variance = (len(replicate_log_ratios) - 1) * np.var(replicate_log_ratios)
    margin = NORMAL_QUANTILE * np.sqrt(_estimate_weighted_sum_variance(residuals, weights) + coefficient_variance)
    rest, rest_low, rest_high = 100 * np.expm1(log_ratio + np.array([0, -margin, margin]))
    return ChangeSplit(
        period=period,
        baseline_period=baseline_period,
        day_count=int(in_period.sum()),
        baseline_day_count=int(in_baseline.sum()),
        observed_mean=series.observed[in_period].mean(),
        baseline_observed_mean=series.observed[in_baseline].mean(),
        rest=float(rest),
        rest_low=float(rest_low),
        rest_high=float(rest_high),
    )


def _select_days(series: NormalizedSeries, period: Period) -> NDArray:
    """Return the [day] mask of the days of `period` that have a value. Raise `InsufficientDataError` if too few do."""
    dates = series.normalized.index
    mask = (dates >= period.first) & (dates <= period.last) & series.normalized.notna().to_numpy()
    if mask.sum() < MIN_PERIOD_COVERAGE * period.day_count or not series.observed[mask].any():
        dates_text = {"first": period.first.date().isoformat(), "last": period.last.date().isoformat()}
        counts = {"count": int(mask.sum()), "total": period.day_count}
        raise InsufficientDataError(Message("normalization.sparse_period", **dates_text, **counts))
    return mask


def _decompose_series(normalized: pd.Series) -> tuple[NDArray, NDArray]:
    """Return the [day] annual cycle of `normalized` as a factor, and its [day] relative residuals, 0 where missing.

    The residuals are departures from the cycle and from a level that varies linearly from year to year.
    """
    has_value = (normalized > 0).to_numpy()
    days = np.arange(len(normalized))
    harmonics = compute_harmonics(days, SEASON_HARMONIC_COUNT)
    first, last = days[has_value][[0, -1]]
    knots = np.linspace(first, last, max(round((last - first) / DAYS_PER_YEAR), 1) + 1)
    levels = np.column_stack([np.interp(days, knots, row) for row in np.eye(len(knots))])
    regressors = np.hstack([harmonics, levels])
    log_values = np.log(normalized.to_numpy()[has_value])
    centred = log_values - log_values.mean()
    coefficients = fit_ridge(regressors[has_value], centred[:, None], penalty=1e-3)[:, 0]
    ratios = np.exp(centred - regressors[has_value] @ coefficients)
    residuals = np.zeros(len(days))
    residuals[has_value] = (ratios / ratios.mean() - 1) * np.sqrt(len(days) / has_value.sum())
    return np.exp(harmonics @ coefficients[: harmonics.shape[1]]), residuals


def _estimate_weighted_sum_variance(residuals: NDArray, weights: NDArray) -> float:
    """Return the variance of `weights` @ `residuals` (both [day]), by Newey and West's (1987) tapered covariances."""
    lags = np.arange(MAX_RESIDUAL_LAG_DAYS)
    covariances = np.array([residuals[lag:] @ residuals[: len(residuals) - lag] for lag in lags]) / len(residuals)
    overlaps = np.array([weights[lag:] @ weights[: len(weights) - lag] for lag in lags])
    return float(np.sum(np.where(lags, 2, 1) * (1 - lags / MAX_RESIDUAL_LAG_DAYS) * covariances * overlaps))
