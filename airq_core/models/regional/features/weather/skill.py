"""The error model of weather forecasts, and the optimal combination of several forecasts under it.

After division by its amplitude, a forecast anomaly is `correlation * truth + sqrt(1 - correlation**2) * error`, where
the error has the variance of the true anomaly and is independent of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.models.regional.axes import DAILY_LEADS
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_fields import WEATHER_FIELDS


@dataclass(frozen=True)
class SourceSkill:
    """The error model of one source, or of one ensemble's mean, in the normalised units of `WEATHER_FIELDS`."""

    initial_correlation: NDArray  # [field]: with the true anomaly, at a lead of zero; NaN if the field is not issued
    decay_days: NDArray  # [field]: the lead at which the correlation has fallen by a factor of e
    issue_error_correlation: NDArray  # scalar: between the errors of issues that are one day apart
    bias: NDArray  # [field]: the mean difference from the reference weather
    amplitude: NDArray  # [lead day, field]: the standard deviation of its anomalies, relative to the reference's
    variance: NDArray  # [field]: of the reference's anomalies
    member_variance: NDArray  # [lead day]: the mean variance among an ensemble's members, summed over the fields

    @classmethod
    def create_prior(cls, field_names: Sequence[str], member_count: int = 1) -> Self:
        """Return the skill that is assumed for a source of `member_count` members with no stored forecasts."""
        config = CONFIG.skill
        ones = np.ones(len(field_names), np.float32)
        initial = np.array([WEATHER_FIELDS[name].prior_correlation for name in field_names], np.float32)
        correlation = compute_correlation(initial, config.prior_decay_days, DAILY_LEADS[:, None] + 0.5)
        return cls(
            initial_correlation=initial,
            decay_days=config.prior_decay_days * ones,
            issue_error_correlation=np.array(config.prior_error_correlation, np.float32),
            bias=0 * ones,
            amplitude=ones[None],
            variance=ones,
            member_variance=(member_count > 1) * (1 - correlation**2).sum(axis=1),
        )

    def get_correlation(self, lead_days: NDArray) -> NDArray:
        """Return the [..., field] correlation with the true anomaly at `lead_days`, or NaN for an absent field."""
        return compute_correlation(self.initial_correlation, self.decay_days, lead_days[..., None])

    def get_amplitude(self, lead_days: NDArray) -> NDArray:
        """Return the [..., field] amplitude at `lead_days`. Longer leads than were measured take the last value."""
        return self.amplitude.take(lead_days.astype(int), axis=0, mode="clip")


@dataclass(frozen=True)
class WeatherSkill:
    """The error models of all sources at one resolution."""

    sources: Mapping[str, SourceSkill]  # those that had recent forecasts when the fit was made
    source_error_correlation: float  # between the errors of two sources at the same lead


class Combination(NamedTuple):
    """A forecast anomaly with the variance of the true anomaly, and its correlation with it. NaN where missing."""

    anomalies: NDArray
    correlation: NDArray


def compute_correlation(initial_correlation: ArrayLike, decay_days: ArrayLike, lead_days: ArrayLike) -> NDArray:
    """Return the anomaly correlation at `lead_days`, which falls from `initial_correlation` along a Gaussian."""
    return np.multiply(initial_correlation, np.exp(-(np.divide(lead_days, decay_days) ** 2)), dtype=np.float32)


def combine_forecasts(forecasts: Sequence[Combination], error_correlation: ArrayLike) -> Combination:
    """Return the best linear combination of `forecasts` whose errors all have the same `error_correlation`, below 1.

    The weights are those of non-negative generalised least squares. The arrays broadcast against each other.

    >>> forecasts = [Combination(np.array(value), np.array(0.5**0.5)) for value in (1.0, 2.0)]
    >>> np.round(combine_forecasts(forecasts, 0), 3).tolist()  # 1.5 / sqrt(3 / 4), and sqrt(2 / 3)
    [1.732, 0.816]
    """
    anomalies = np.stack([forecast.anomalies for forecast in forecasts])
    correlations = np.stack([np.broadcast_to(forecast.correlation, anomalies.shape[1:]) for forecast in forecasts])
    is_available = np.isfinite(anomalies + correlations)
    correlations = np.where(is_available, correlations.clip(*CONFIG.skill.correlation_range), 0)
    if len(forecasts) == 1:  # the usual case, for which the general solution is several times as slow
        return Combination(*np.where(is_available, [anomalies, correlations], np.nan)[:, 0])
    error_sizes = np.sqrt(1 - correlations**2)
    signal_ratios = correlations / error_sizes

    shared = np.asarray(error_correlation, np.float32)
    # The threshold of the k best forecasts is highest for the k at which exactly those have positive weights.
    best_sums = np.sort(signal_ratios, axis=0)[::-1].cumsum(axis=0)
    threshold = np.max([shared * total / (1 + index * shared) for index, total in enumerate(best_sums)], axis=0)
    error_weights = np.maximum(signal_ratios - threshold, 0)
    signal = (error_weights * signal_ratios).sum(axis=0)
    noise = (1 - shared) * (error_weights**2).sum(axis=0) + shared * error_weights.sum(axis=0) ** 2
    size = np.sqrt(np.where(is_available.any(axis=0), signal**2 + noise, np.nan))
    total = (error_weights / error_sizes * np.where(is_available, anomalies, 0)).sum(axis=0)
    return Combination(total / size, signal / size)
