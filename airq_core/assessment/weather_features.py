"""Convert a city's daily weather to the regressors of its weather normalization."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.numerics.seasonal_process import compute_harmonics

REQUIRED_FIELDS = ("wind_speed", "temperature")
# A field is used if it is present on this fraction of the days that have the required fields.
MIN_FIELD_COVERAGE = 0.9
OPTIONAL_FIELDS = tuple(
    name for name in WEATHER_VARIABLES if name not in (*REQUIRED_FIELDS, "wind_speed_100m", "wind_direction_100m")
)
SMOOTHING_DAYS = 15  # the standard deviation of the Gaussian kernel of `smooth_over_days`
HINGE_QUANTILES = (0.2, 0.5, 0.8)
# The ridge penalties of a linear term, and of the hinges and products, which are standardized first.
LINEAR_PENALTY = 1.0
NONLINEAR_PENALTY = 100.0
_LOG_OFFSETS = {"wind_speed": 0.3, "precipitation": 1.0, "boundary_layer_height": 20.0}


def smooth_over_days(values: NDArray, has_value: NDArray) -> NDArray:
    """Return the local mean of [day, column] `values`, over the days in the [day] mask `has_value`. 0 far from any."""
    weights = gaussian_filter1d(has_value.astype(float), SMOOTHING_DAYS, mode="constant")
    sums = gaussian_filter1d(np.where(has_value[:, None], values, 0), SMOOTHING_DAYS, axis=0, mode="constant")
    return sums / np.maximum(weights, 1e-12)[:, None]


def find_days_with_weather(weather: NDArray) -> NDArray:
    """Return the [day] mask of where [day, WEATHER_VARIABLES] `weather` has all REQUIRED_FIELDS."""
    return np.isfinite(weather[:, [WEATHER_VARIABLES.index(name) for name in REQUIRED_FIELDS]]).all(axis=1)


def list_usable_fields(weather: NDArray) -> list[str]:
    """Return the fields of [day, WEATHER_VARIABLES] `weather` that are complete enough to be regressors."""
    coverage = np.isfinite(weather[find_days_with_weather(weather)]).mean(axis=0)
    names = (*REQUIRED_FIELDS, *OPTIONAL_FIELDS)
    return [name for name in names if coverage[WEATHER_VARIABLES.index(name)] >= MIN_FIELD_COVERAGE]


def build_weather_features(weather: NDArray, day_numbers: NDArray) -> tuple[NDArray, NDArray]:
    """Return the [day, feature] regressors, and the [feature] ridge penalty of each.

    They are the day's weather and that of the two days before, piecewise-linear terms, products of pairs of fields, and
    products with the annual cycle. A day without the REQUIRED_FIELDS gets finite but meaningless values.

    Args:
        weather: [day, WEATHER_VARIABLES] on consecutive days, NaN if missing.
        day_numbers: [day] days since any 1 January.
    """
    has_weather = find_days_with_weather(weather)
    today = _standardize(_derive_daily_series(weather), has_weather)
    yesterday = np.vstack([today[:1], today[:-1]])
    day_before = np.vstack([yesterday[:1], yesterday[:-1]])
    recent = np.hstack([today, yesterday])
    knots = np.quantile(today[has_weather], HINGE_QUANTILES, axis=0)
    first, second = np.array(list(combinations(range(today.shape[1]), 2))).T
    nonlinear_terms = [
        *(np.maximum(today - knot, 0) for knot in knots),
        np.abs(yesterday),
        today[:, first] * today[:, second],
        today * yesterday,
        *(recent * harmonic[:, None] for harmonic in compute_harmonics(day_numbers, 1).T),
    ]
    nonlinear = _standardize(np.hstack(nonlinear_terms), has_weather)
    linear = np.hstack([recent, day_before])
    penalties = np.repeat([LINEAR_PENALTY, NONLINEAR_PENALTY], [linear.shape[1], nonlinear.shape[1]])
    return np.hstack([linear, nonlinear]), penalties


def _derive_daily_series(weather: NDArray) -> NDArray:
    """Return [day, series] transformations of the usable fields. A missing value is replaced by the local mean."""
    fields = {name: weather[:, WEATHER_VARIABLES.index(name)].astype(float) for name in list_usable_fields(weather)}
    series = {name: np.log(values + _LOG_OFFSETS[name]) for name, values in fields.items() if name in _LOG_OFFSETS}
    for name, values in fields.items():
        if name == "wind_direction":
            series["easterly"] = np.sin(np.radians(values)) * np.sqrt(fields["wind_speed"])
            series["northerly"] = np.cos(np.radians(values)) * np.sqrt(fields["wind_speed"])
        elif name == "pressure":  # only its anomaly, since a station that moves changes its level
            series[name] = values - smooth_over_days(values[:, None], np.isfinite(values))[:, 0]
        elif name in ("temperature_max", "dew_point", "temperature_925", "temperature_850"):
            series[name] = values - fields["temperature"]
        elif name not in series:
            series[name] = values
    columns = [
        np.where(np.isfinite(values), values, smooth_over_days(values[:, None], np.isfinite(values))[:, 0])
        for values in series.values()
    ]
    return np.column_stack(columns)


def _standardize(values: NDArray, has_weather: NDArray) -> NDArray:
    """Scale the columns of [day, column] `values` to mean 0 and variance 1 over the days in `has_weather`.

    The result is limited to ±5, so that an extreme day does not dominate a product of fields.
    """
    deviations = values[has_weather].std(axis=0)
    return ((values - values[has_weather].mean(axis=0)) / np.where(deviations > 1e-6, deviations, np.inf)).clip(-5, 5)
