"""Scores as pure functions: the forecast first, the observation second.

Arrays broadcast against each other. A pair with either side missing is left out, and a score of no pairs is NaN.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.aqi.index import compute_level_number

# The half-width of the range around a forecast AQI, as a fraction of it, that the range accuracies accept.
AQI_TOLERANCE = 0.25


def sample_size(forecast: ArrayLike, observed: ArrayLike) -> int:
    """Return the number of pairs in which neither value is missing."""
    return len(_drop_incomplete(forecast, observed)[0])


def mae(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the mean absolute error, in the variable's unit. 0 is perfect. A median minimises it.

    >>> mae([10, 20, 30], [12, 16, np.nan])
    3.0
    """
    return _compute_mean(np.abs(_compute_errors(forecast, observed)))


def mse(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the mean squared error. 0 is perfect. A mean minimises it."""
    return _compute_mean(_compute_errors(forecast, observed) ** 2)


def rmse(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the square root of `mse`, in the variable's unit. It is never below `mae`."""
    return mse(forecast, observed) ** 0.5


def mape(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the mean of |error| / observed, in percent. 0 is perfect. Observations of zero are left out."""
    forecast, observed = _drop_incomplete(forecast, observed)
    is_nonzero = observed != 0
    return 100 * _compute_mean(np.abs((forecast - observed)[is_nonzero] / observed[is_nonzero]))


def r2(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return 1 - MSE / variance of the observations: 1 is perfect, and below 0 is worse than their mean.

    It is not the squared correlation, which ignores bias. NaN if the observations never vary.
    """
    forecast, observed = _drop_incomplete(forecast, observed)
    return 1 - _divide_or_nan(mse(forecast, observed), mse(_compute_mean(observed), observed))


def bias(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the mean of forecast - observed. Positive means too high."""
    return _compute_mean(_compute_errors(forecast, observed))


def skill(forecast: ArrayLike, observed: ArrayLike, *, baseline: ArrayLike) -> float:
    """Return 1 - MAE / the baseline's MAE, on cases that both forecast: 1 is perfect, and 0 is no better."""
    forecast, observed, baseline = _drop_incomplete(forecast, observed, baseline)
    return 1 - _divide_or_nan(mae(forecast, observed), mae(baseline, observed))


def coverage(low: ArrayLike, high: ArrayLike, observed: ArrayLike) -> float:
    """Return the fraction of observations from `low` to `high`, inclusive. 0.8 is ideal for q10 to q90."""
    low, high, observed = _drop_incomplete(low, high, observed)
    return _compute_mean((low <= observed) & (observed <= high))


class Significance(NamedTuple):
    """The result of a Diebold-Mariano test."""

    statistic: float  # negative when the forecast beats the baseline
    p_value: float  # two-sided


def diebold_mariano(
    forecast: ArrayLike, observed: ArrayLike, *, baseline: ArrayLike, horizon: int = 1, power: int = 1
) -> Significance:
    """Test whether `forecast` and `baseline`, which are series in time order, differ in mean |error| ** `power`.

    See `loss_difference_test` for `horizon`.
    """
    forecast, observed, baseline = _drop_incomplete(forecast, observed, baseline)
    differences = np.abs(forecast - observed) ** power - np.abs(baseline - observed) ** power
    return loss_difference_test(differences, horizon=horizon)


def loss_difference_test(differences: ArrayLike, *, horizon: int = 1) -> Significance:
    """Test whether a series of loss `differences`, in time order, has a mean of zero.

    It follows Diebold and Mariano (1995), corrected as in Harvey, Leybourne and Newbold (1997), against Student's t.
    `horizon` counts steps of the series: forecasts that far ahead overlap, so their errors are correlated. NaN when
    there are no more cases than that, or the estimated variance is not positive.

    >>> round(loss_difference_test([1, 2, 3, 4]).statistic, 3)
    3.873
    """
    from scipy.special import stdtr

    (differences,) = _drop_incomplete(differences)
    count = len(differences)
    if count <= horizon or np.ptp(differences) == 0:
        return Significance(np.nan, np.nan)
    centred = differences - differences.mean()
    covariances = [centred[lag:] @ centred[: count - lag] / count for lag in range(horizon)]
    variance = (covariances[0] + 2 * sum(covariances[1:])) / count
    if variance <= 0:
        return Significance(np.nan, np.nan)
    correction = (count + 1 - 2 * horizon + horizon * (horizon - 1) / count) / count
    statistic = float(differences.mean() * np.sqrt(correction / variance))
    return Significance(statistic, float(2 * stdtr(count - 1, -abs(statistic))))


def range_accuracy(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the fraction of observed AQIs within 25% of the forecast (not of the observation). 1 is perfect."""
    forecast = np.asarray(forecast, float)
    return coverage(forecast * (1 - AQI_TOLERANCE), forecast * (1 + AQI_TOLERANCE), observed)


def level_accuracy(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the fraction of forecast AQIs that are in the observed level. 1 is perfect."""
    return _compute_mean(_compute_errors(compute_level_number(forecast), compute_level_number(observed)) == 0)


def level_range_accuracy(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the fraction of observed AQI levels that the forecast ±25% overlaps: a lenient `level_accuracy`."""
    forecast = np.asarray(forecast, float)
    low, high = (compute_level_number(forecast * (1 + sign * AQI_TOLERANCE)) for sign in (-1, 1))
    return coverage(low, high, compute_level_number(observed))


def primary_accuracy(forecast: ArrayLike, observed: ArrayLike) -> float:
    """Return the fraction of cases with an observed primary pollutant in which the forecast names it.

    Both arguments are [..., pollutant] boolean masks. In a tie, one pollutant in common is a match.
    """
    observed = np.asarray(observed, bool)
    is_match = (np.asarray(forecast, bool) & observed).any(axis=-1)
    return _compute_mean(is_match[observed.any(axis=-1)])


class Contingency(NamedTuple):
    """The counts of a 2 × 2 table of warnings against events."""

    hits: int
    misses: int
    false_alarms: int
    correct_negatives: int

    @property
    def csi(self) -> float:
        """The critical success index, hits / (hits + misses + false alarms). 1 is perfect."""
        return _divide_or_nan(self.hits, self.hits + self.misses + self.false_alarms)


def contingency(warned: ArrayLike, observed: ArrayLike, *, threshold: float) -> Contingency:
    """Count the outcomes of `warned` flags (1, 0 or missing). An event is an `observed` value above `threshold`.

    >>> contingency([1, 1, 0, 0], [180, 150, 160, 90], threshold=150)
    Contingency(hits=1, misses=1, false_alarms=1, correct_negatives=1)
    """
    warned, observed = _drop_incomplete(warned, observed)
    is_warned = warned > 0
    is_event = observed > threshold
    return Contingency(
        hits=int((is_warned & is_event).sum()),
        misses=int((~is_warned & is_event).sum()),
        false_alarms=int((is_warned & ~is_event).sum()),
        correct_negatives=int((~is_warned & ~is_event).sum()),
    )


def _drop_incomplete(*arrays: ArrayLike) -> list[NDArray]:
    """Broadcast and flatten `arrays`, keeping only the elements at which all of them are finite."""
    columns = np.broadcast_arrays(*(np.asarray(array, float) for array in arrays))
    is_complete = np.logical_and.reduce([np.isfinite(column) for column in columns])
    return [column[is_complete] for column in columns]


def _compute_errors(forecast: ArrayLike, observed: ArrayLike) -> NDArray:
    """Return `forecast` - `observed` as a flat array, without the pairs that have a missing value."""
    forecast, observed = _drop_incomplete(forecast, observed)
    return forecast - observed


def _compute_mean(values: NDArray) -> float:
    """Return the mean of `values`, or NaN if there are none."""
    return float(values.mean()) if values.size else np.nan


def _divide_or_nan(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator else np.nan
