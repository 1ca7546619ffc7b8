"""Combine the forecast sources, each with its own bias, age and skill, into one estimate of the weather."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.models.regional.axes import compute_finite_mean
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_series import (
    FIRST_LEAD_OF_DAY,
    PADDED_LEADS,
    READ_LEADS,
    SourceSeries,
    pool_to_steps,
)
from airq_core.models.regional.features.weather.skill import Combination, SourceSkill, WeatherSkill, combine_forecasts
from airq_core.models.regional.row_arrays import RowArrays

# [padded step]: the days from the origin, or for a daily step from its midnight, to the middle of the step.
LEAD_DAYS: dict[Resolution, NDArray] = {"hourly": PADDED_LEADS["hourly"] / 24, "daily": PADDED_LEADS["daily"] + 0.5}


@dataclass(frozen=True)
class WeatherEstimate(RowArrays):
    """The weather that is expected at each origin, in normalised units. NaN where no source has a forecast."""

    anomalies: NDArray  # [origin, place, padded step, field]: the expected true anomaly
    correlation: NDArray  # the same axes: of `anomalies` with the true anomalies
    usual_values: NDArray  # the same axes: the rolling mean, without the sources' bias
    disagreement: NDArray  # [origin, place, padded step]: the variance among sources and members, over its expectation

    @classmethod
    def create_missing(cls, shape: tuple[int, ...]) -> Self:
        """Return an estimate of the [origin, place, padded step, field] `shape` without any forecast."""
        missing = np.full(shape, np.nan, np.float32)
        return cls(missing, missing, missing, np.ones(shape[:-1], np.float32))

    @property
    def has_forecast(self) -> NDArray:
        """[origin, place]: whether any field of any step has a value."""
        return np.isfinite(self.anomalies[:, :, 1:-1]).any(axis=(2, 3))

    def fill_missing(self, fallback: Self) -> Self:
        """Return a copy that takes from `fallback` each origin and place for which this estimate has no forecast."""
        lacks_forecast = ~self.has_forecast
        filled = self.map_arrays(np.array)
        for array, fallback_array in zip(filled.list_arrays(), fallback.list_arrays(), strict=True):
            array[lacks_forecast] = fallback_array[lacks_forecast]
        return filled


@dataclass(frozen=True)
class _SourceForecast:
    """One source's forecast, with its earlier issues combined. The axes are those of `WeatherEstimate`."""

    skill: SourceSkill
    combination: Combination
    usual_values: NDArray
    member_variance: NDArray  # [origin, place, padded step], summed over the fields
    expected_member_variance: NDArray  # likewise; 0 where the source has no ensemble forecast


def fuse_sources(series: Mapping[str, SourceSeries], skill: WeatherSkill, origins: NDArray) -> WeatherEstimate | None:
    """Estimate the weather at the ascending `origins`, or return None if none of `series` has a forecast.

    A source that `skill` lacks gets the prior skill.
    """
    if not series:
        return None
    delays = _compute_relative_delays(list(series.values()), origins)
    forecasts_by_name = {
        name: forecast
        for (name, source), delay_days in zip(series.items(), delays, strict=True)
        if (forecast := _read_source(source, skill.sources.get(name), origins, delay_days))
    }
    forecasts = list(forecasts_by_name.values())
    if not forecasts:
        return None
    combined = combine_forecasts([forecast.combination for forecast in forecasts], skill.source_error_correlation)

    # The bias of a source is unknown until a fit has seen it, so such a source gives usual values only as a fallback.
    usual_values = np.stack([forecast.usual_values for forecast in forecasts])
    is_known = np.array([name in skill.sources for name in forecasts_by_name])
    known_usual_values = compute_finite_mean(usual_values[is_known])
    return WeatherEstimate(
        anomalies=combined.correlation * combined.anomalies,
        correlation=combined.correlation,
        usual_values=np.where(np.isnan(known_usual_values), compute_finite_mean(usual_values), known_usual_values),
        disagreement=_compute_disagreement(forecasts, skill.source_error_correlation),
    )


def compute_fused_correlation(skill: WeatherSkill, field_names: Sequence[str], resolution: Resolution) -> NDArray:
    """Return the [padded step, field] correlation that `fuse_sources` gives if every known source is on time.

    A field that no known source issues has the prior's correlation.
    """

    def combine_issues(source: SourceSkill) -> Combination:
        issues = np.zeros((CONFIG.skill.issue_count[resolution], len(LEAD_DAYS[resolution]), len(field_names)))
        return _combine_issues(issues, source, LEAD_DAYS[resolution])

    prior = combine_issues(SourceSkill.create_prior(field_names))
    sources = [combine_issues(source) for source in skill.sources.values()] or [prior]
    correlation = combine_forecasts(sources, skill.source_error_correlation).correlation
    return np.where(np.isnan(correlation), prior.correlation, correlation)


def _compute_relative_delays(series: Sequence[SourceSeries], origins: NDArray) -> NDArray:
    """Return the [source, origin, place] days by which each source is more overdue than the most recent one."""
    if len(series) == 1:
        return np.zeros((1, 1, 1), np.float32)
    age_hours = np.array(
        [np.fmin.reduce([member.get_issue_ages(origins, one.places) for member in one.members]) for one in series]
    )
    overdue_days = np.maximum(age_hours - CONFIG.guidance.fresh_hours, 0) / 24
    return np.nan_to_num(overdue_days - np.fmin.reduce(overdue_days))


def _read_source(
    series: SourceSeries, skill: SourceSkill | None, origins: NDArray, delay_days: NDArray
) -> _SourceForecast | None:
    """Read `series` at `origins`, as if each lead were [origin, place] `delay_days` longer. None means no forecast."""
    resolution = series.resolution
    skill = skill or SourceSkill.create_prior(series.field_names, len(series.members))
    issues, member_variance = _read_issues(series, origins)
    is_future = READ_LEADS[resolution] >= FIRST_LEAD_OF_DAY[resolution]
    has_forecast = np.isfinite(issues[0][:, :, is_future]).any(axis=(2, 3), keepdims=True)
    if not has_forecast.any():
        return None
    rolling_mean = series.compute_rolling_mean(origins)
    anomalies = pool_to_steps(np.where(has_forecast, issues - rolling_mean, np.nan), resolution)

    lead_days = LEAD_DAYS[resolution] + delay_days[..., None]
    combination = _combine_issues(anomalies, skill, lead_days)
    is_available = np.isfinite(combination.anomalies)
    member_variance = np.where(is_available, pool_to_steps(member_variance, resolution), 0).sum(axis=-1)
    expected_variance = skill.member_variance.take(lead_days.astype(int), mode="clip")
    return _SourceForecast(
        skill=skill,
        combination=combination,
        usual_values=np.where(is_available, pool_to_steps(rolling_mean, resolution) - skill.bias, np.nan),
        member_variance=member_variance,
        expected_member_variance=expected_variance * (member_variance > 0),
    )


def _read_issues(series: SourceSeries, origins: NDArray) -> tuple[NDArray, NDArray]:
    """Read the values that were known at `origins`, one day earlier, two days earlier, and so on.

    Returns:
        The [issue, origin, place, read lead, field] values, with NaN in place of an issue that repeats the next newer
        one, and the variance among the members of the newest.
    """
    leads = READ_LEADS[series.resolution]
    issue_count = CONFIG.skill.issue_count[series.resolution]
    if issue_count == 1:
        moments = series.read_moments(origins, leads)
        return moments.mean[None], moments.variance
    times, indices = np.unique(origins - 24 * np.arange(issue_count)[:, None], return_inverse=True)
    indices = indices.reshape(issue_count, len(origins))
    moments = series.read_moments(times, np.arange(leads[0], leads[-1] + issue_count))
    issues = np.stack([moments.mean[indices[age], :, age : age + len(leads)] for age in range(issue_count)])
    issues[1:][~(np.abs(np.diff(issues, axis=0)) > 0).any(axis=-1)] = np.nan
    return issues, moments.variance[indices[0], :, : len(leads)]


def _combine_issues(anomalies: NDArray, skill: SourceSkill, lead_days: NDArray) -> Combination:
    """Combine the [issue, ..., padded step, field] `anomalies` of one source, whose newest issue has `lead_days`."""
    issues = []
    for age_days, issue_anomalies in enumerate(anomalies):
        issue_lead_days = np.maximum(lead_days + age_days, 0)
        standardized = issue_anomalies / skill.get_amplitude(issue_lead_days)
        issues.append(Combination(standardized, skill.get_correlation(issue_lead_days)))
    return combine_forecasts(issues, skill.issue_error_correlation)


def _compute_disagreement(forecasts: Sequence[_SourceForecast], error_correlation: float) -> NDArray:
    """Return the [origin, place, padded step] variance among sources and among members, over its expected value.

    It is 1 where there is only one deterministic source.
    """
    if len(forecasts) == 1 and not forecasts[0].member_variance.any():
        return np.ones_like(forecasts[0].member_variance)

    def compute_variance(values: NDArray) -> NDArray:
        return compute_finite_mean((values - compute_finite_mean(values)) ** 2)

    anomalies = np.stack([forecast.combination.anomalies for forecast in forecasts])
    correlations = np.stack([forecast.combination.correlation for forecast in forecasts])
    source_count = np.maximum(np.isfinite(anomalies).sum(axis=0, dtype=np.float32), 1)
    true_variance = np.array([forecast.skill.variance for forecast in forecasts])[:, None, None, None]
    independent_error = (1 - error_correlation) * (1 - 1 / source_count) * compute_finite_mean(1 - correlations**2)
    expected = independent_error + compute_variance(correlations)
    expected *= compute_finite_mean(np.where(np.isfinite(anomalies), true_variance, np.nan))

    floor = CONFIG.skill.disagreement_floor * anomalies.shape[-1]
    actual_sum = np.nansum(compute_variance(anomalies), axis=-1) + sum(one.member_variance for one in forecasts)
    expected_sum = np.nansum(expected, axis=-1) + sum(one.expected_member_variance for one in forecasts)
    return (actual_sum + floor) / (expected_sum + floor)
