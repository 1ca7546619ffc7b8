"""Prediction intervals: an initial width for each value, times a calibration factor that recently gave 80% coverage.

Widths are distances in logs. The initial width is that of the leading member if it has intervals, and otherwise the
typical error of persistence at that lead. High values seldom last, so persistence's interval is skewed down from them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import BASELINE, LEADS, VARIABLES, Resolution
from airq_core.forecasting.lead_knots import LEAD_KNOTS, interpolate_knots, iter_lead_bands
from airq_core.forecasting.weights import MIN_LEADING_WEIGHT, SOLE_MEMBER_WEIGHT
from airq_core.numerics.interval_calibration import compute_calibration_factor, compute_required_factors
from airq_core.numerics.log_scale import LogScale
from airq_core.numerics.standard_error import compute_mean_and_standard_error

LOG_SCALE = LogScale(shift=np.array([5, 10, 2, 5, 0.2, 10, 10]))  # in the order of VARIABLES
MIN_LOG_WIDTH = 0.01
MIN_SAMPLE_FACTOR = 0.05
PRIOR_LOG_FACTOR_STD = 0.15  # the typical distance, in logs, of the true factor from the default
COVERAGE_PER_LOG_FACTOR = 0.45  # the derivative of the coverage by the factor's log
# A calm or stormy fortnight changes the factor's log by about this much for each day of lead, up to two days, which the
# standard error does not capture. From 2014 to 2018, and in 2023 up to October, only a quarter of such a change lasted.
WEATHER_NOISE_PER_LEAD_DAY = 0.1

MAX_CITY_KNOT_HOURS = 6  # later knots get no city factor
CITY_LEAD_COUNT = 9  # the hourly leads that belong to those knots
CITY_FACTOR_RANGE = (0.3, 3)
CITY_PRIOR_WEIGHT_SAMPLES = 30  # with this many pairs of origin and variable, the log of a city factor is halved

# The 80th percentile of persistence's absolute error in logs: 42 cities, January to October 2023. Each row starts with
# the hours from the newest observation to the end of the forecast hour or day.
_PERSISTENCE_ERRORS = {
    "hourly": np.array(
        [
            [1, 0.15, 0.14, 0.13, 0.18, 0.09, 0.15, 0.11],
            [3, 0.31, 0.29, 0.22, 0.39, 0.16, 0.38, 0.22],
            [6, 0.46, 0.42, 0.32, 0.57, 0.23, 0.64, 0.33],
            [12, 0.58, 0.51, 0.37, 0.65, 0.26, 0.88, 0.41],
            [18, 0.62, 0.57, 0.37, 0.66, 0.29, 0.74, 0.44],
            [24, 0.60, 0.56, 0.34, 0.47, 0.26, 0.47, 0.44],
            [30, 0.69, 0.65, 0.41, 0.69, 0.32, 0.76, 0.51],
            [36, 0.74, 0.67, 0.41, 0.69, 0.33, 0.92, 0.53],
            [42, 0.75, 0.70, 0.41, 0.71, 0.34, 0.80, 0.55],
            [48, 0.73, 0.69, 0.41, 0.55, 0.32, 0.56, 0.54],
            [54, 0.78, 0.73, 0.44, 0.71, 0.35, 0.80, 0.58],
            [60, 0.80, 0.74, 0.45, 0.72, 0.35, 0.94, 0.59],
            [66, 0.81, 0.76, 0.44, 0.73, 0.36, 0.82, 0.60],
            [72, 0.78, 0.74, 0.41, 0.58, 0.33, 0.60, 0.58],
        ]
    ),
    "daily": np.array(
        [
            [1, 0.04, 0.03, 0.02, 0.04, 0.02, 0.02, 0.02],
            [7, 0.16, 0.15, 0.11, 0.14, 0.12, 0.08, 0.11],
            [16, 0.30, 0.29, 0.18, 0.20, 0.15, 0.28, 0.31],
            [24, 0.41, 0.39, 0.25, 0.30, 0.18, 0.29, 0.34],
            [48, 0.57, 0.55, 0.31, 0.39, 0.25, 0.38, 0.47],
            [72, 0.63, 0.61, 0.34, 0.42, 0.29, 0.43, 0.52],
            [144, 0.65, 0.64, 0.36, 0.45, 0.29, 0.46, 0.55],
        ]
    ),
}
# Above these levels, persistence's q10 lies further below its value and its q90 closer above, by a factor that grows by
# SKEW_PER_LOG for each log of the excess. From the days of all cities, January to October 2023.
_SKEW_THRESHOLDS = np.array([40, 80, 10, 30, 0.6, 120, 75])
SKEW_PER_LOG = 1.8


class IntervalKind(IntEnum):
    """The origin of an interval's initial width. Each kind is calibrated separately, so fallbacks stay calibrated."""

    MEMBER_INTERVAL = 0  # the leading member's
    POINT_FORECAST = 1  # persistence's error, around the value of members that have no intervals
    PERSISTENCE = 2  # persistence's error, around its value


_DEFAULT_FACTOR_BY_KIND = np.array([1.05, 0.85, 1])


@dataclass(frozen=True)
class IntervalWidths:
    """Uncalibrated interval widths in logs. Every array is [origin, city, lead, variable]."""

    lower: NDArray  # from the value down to q10
    upper: NDArray  # from the value up to q90
    kind: NDArray  # values of `IntervalKind`

    @classmethod
    def from_members(cls, members: Mapping[str, Forecast], weights: Mapping[str, NDArray], age_hours: NDArray) -> Self:
        """Take each width from the leading member's interval, or else from the typical error of persistence.

        The leading member is one with at least `MIN_LEADING_WEIGHT`. The widths are distances on `LOG_SCALE`, of at
        least `MIN_LOG_WIDTH`. `age_hours` is the [origin, city] age of the newest observation.
        """
        typical_error = _interpolate_persistence_errors(members[BASELINE], age_hours)
        excess = np.fmax(LOG_SCALE.to_logs(members[BASELINE].value) - LOG_SCALE.to_logs(_SKEW_THRESHOLDS), 0)
        skew = 1 + SKEW_PER_LOG * weights[BASELINE] * excess
        lower = typical_error * skew
        upper = typical_error / skew
        kind = np.where(weights[BASELINE] > SOLE_MEMBER_WEIGHT, IntervalKind.PERSISTENCE, IntervalKind.POINT_FORECAST)
        for name, member in members.items():
            is_leading = (weights[name] >= MIN_LEADING_WEIGHT) & np.isfinite(member.q10 + member.q90)
            if is_leading.any():
                median = LOG_SCALE.to_logs(member.value)
                lower = np.where(is_leading, median - LOG_SCALE.to_logs(member.q10), lower)
                upper = np.where(is_leading, LOG_SCALE.to_logs(member.q90) - median, upper)
                kind = np.where(is_leading, IntervalKind.MEMBER_INTERVAL, kind)
        return cls(np.maximum(lower, MIN_LOG_WIDTH), np.maximum(upper, MIN_LOG_WIDTH), kind)

    def compute_bounds(
        self, value: NDArray, factors: NDArray, city_factors: NDArray, resolution: Resolution
    ) -> tuple[NDArray, NDArray]:
        """Return q10 and q90 in the units of `value`, by applying the calibrated widths to it on `LOG_SCALE`.

        The widths are multiplied by [kind, knot, variable] `factors` and [city, knot] `city_factors`, both interpolated
        to every lead. q10 is clipped at zero.
        """
        factor = np.choose(self.kind, [interpolate_knots(kind_factors, resolution) for kind_factors in factors])
        factor *= interpolate_knots(city_factors.T, resolution).T[..., None]
        shifted_value = value + LOG_SCALE.shift
        q10 = shifted_value * np.exp(factor * -self.lower) - LOG_SCALE.shift
        q90 = shifted_value * np.exp(factor * self.upper) - LOG_SCALE.shift
        return np.maximum(q10, 0), q90

    def compute_required_factors(self, value: NDArray, observed: NDArray) -> NDArray:
        """Return the factor by which each log width must be multiplied for the interval to just contain `observed`.

        It is the error on `LOG_SCALE`, divided by `lower` if `observed` is below `value` and by `upper` otherwise.
        `value` and `observed` are [origin, city, lead, variable] in the variables' own units. NaN in either gives NaN.
        """
        errors = LOG_SCALE.to_logs(observed) - LOG_SCALE.to_logs(value)
        return compute_required_factors(errors, self.lower, self.upper)


def get_default_factors(resolution: Resolution) -> NDArray:
    """Return a new [kind, knot, variable] array of the calibration factors that apply before any are fitted."""
    return _DEFAULT_FACTOR_BY_KIND[:, None, None] * np.ones((len(LEAD_KNOTS[resolution]), len(VARIABLES)))


def fit_interval_factors(required_factors: NDArray, observed: Forecast) -> NDArray:
    """Fit [kind, knot, variable] calibration factors to [kind, origin, city, lead, variable] `required_factors`.

    Each is the factor that gives 80% coverage at the leads nearest its knot, shrunk towards its default. One without
    any samples keeps the default. `observed` gives only the origins and the resolution.
    """
    factors = get_default_factors(observed.resolution)
    for knot_index, (lead_mask, lead_days) in enumerate(iter_lead_bands(observed.resolution)):
        for kind, variable in np.ndindex(len(IntervalKind), len(VARIABLES)):
            samples = required_factors[kind, ..., variable][..., lead_mask].reshape(len(observed.origins), -1)
            if np.isfinite(samples).any():
                default = _DEFAULT_FACTOR_BY_KIND[kind]
                factors[kind, knot_index, variable] = _estimate_factor(samples, default, observed.origins, lead_days)
    return factors


def _estimate_factor(samples: NDArray, default: float, origins: pd.DatetimeIndex, lead_days: float) -> float:
    """Return the calibration factor of [origin, sample] required factors, shrunk towards `default` by its noise.

    Two weeks of weather are a small sample, so only a significant difference from `default` is kept in full.
    """
    sample_factor = max(float(compute_calibration_factor(samples)), MIN_SAMPLE_FACTOR)
    covered_counts = (samples <= sample_factor).sum(axis=1)
    sample_counts = np.isfinite(samples).sum(axis=1)
    _, coverage_error = compute_mean_and_standard_error(covered_counts, sample_counts, origins, lead_days)
    log_ratio = np.log(sample_factor / default)
    weather_noise = WEATHER_NOISE_PER_LEAD_DAY * min(lead_days, 2)
    noise_variance = (coverage_error / COVERAGE_PER_LOG_FACTOR) ** 2 + weather_noise**2
    signal_variance = max(PRIOR_LOG_FACTOR_STD**2, log_ratio**2 - 4 * noise_variance)
    return default * np.exp(log_ratio * signal_variance / (signal_variance + noise_variance))


def fit_city_interval_factors(published: Forecast, observed: Forecast) -> dict[str, NDArray]:
    """Return, by city, further [knot] factors of the log widths that calibrate the first hours of `published`.

    One factor serves all variables. It is shrunk towards 1, and is 1 after `MAX_CITY_KNOT_HOURS` or without samples.
    Cities differ permanently, because the mean of many stations varies less from hour to hour than the mean of two.
    """
    first_hours = np.s_[:, :, :CITY_LEAD_COUNT]
    median = LOG_SCALE.to_logs(published.value[first_hours])
    required_factors = compute_required_factors(
        errors=LOG_SCALE.to_logs(observed.value[first_hours]) - median,
        lower_widths=np.maximum(median - LOG_SCALE.to_logs(published.q10[first_hours]), MIN_LOG_WIDTH),
        upper_widths=np.maximum(LOG_SCALE.to_logs(published.q90[first_hours]) - median, MIN_LOG_WIDTH),
    )
    factors = {city: np.ones(len(LEAD_KNOTS["hourly"])) for city in observed.cities}
    for knot_index, (lead_mask, lead_days) in enumerate(iter_lead_bands("hourly")):
        if 24 * lead_days > MAX_CITY_KNOT_HOURS:
            break
        for city_index, city in enumerate(observed.cities):
            samples = required_factors[:, city_index, lead_mask[:CITY_LEAD_COUNT]]  # [origin, lead, variable]
            sample_count = np.isfinite(samples).any(axis=1).sum()
            if sample_count:
                sample_factor = np.clip(compute_calibration_factor(samples), *CITY_FACTOR_RANGE)
                shrinkage = sample_count / (sample_count + CITY_PRIOR_WEIGHT_SAMPLES)
                factors[city][knot_index] = round(sample_factor**shrinkage, 2)
    return factors


def _interpolate_persistence_errors(forecast: Forecast, age_hours: NDArray) -> NDArray:
    """Return the [origin, city, lead, variable] typical log error of repeating an observation `age_hours` old.

    `forecast` gives only the origins and the resolution. `age_hours` is [origin, city], and NaN counts as 0.
    """
    lead_hours = np.array(LEADS[forecast.resolution])
    if forecast.resolution == "daily":
        lead_hours = 24 * (lead_hours + 1) - forecast.origins.hour.to_numpy()[:, None, None]
    elapsed_hours = lead_hours + np.nan_to_num(age_hours)[..., None]
    table_hours, *table_errors = _PERSISTENCE_ERRORS[forecast.resolution].T
    return np.stack([np.interp(elapsed_hours, table_hours, errors) for errors in table_errors], axis=-1)
