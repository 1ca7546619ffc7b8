"""Estimate each weather source's skill from its recent forecasts, starting from a prior.

The evidence is the correlation between every two views of the same day: the source's forecasts at each lead, and the
observed weather if there is any. Without observed weather, the consistency of successive issues still bounds the skill.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.history import History
from airq_core.models.regional.axes import compute_finite_mean
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.guidance_series import (
    FIRST_LEAD_OF_DAY,
    STEPS_PER_DAY,
    SourceSeries,
    compute_window_means,
    create_observed_series,
    create_weather_series,
)
from airq_core.models.regional.features.weather.skill import SourceSkill, WeatherSkill, compute_correlation

# The posterior is computed on a grid of [initial correlation, decay days, error correlation].
_INITIAL_GRID = np.tanh(np.linspace(0.05, 2.8, 34, dtype=np.float32))
_DECAY_GRID = np.geomspace(2, 30, 24, dtype=np.float32)
_ERROR_CORRELATION_GRID = np.linspace(0, 0.9, 10, dtype=np.float32)


@dataclass(frozen=True)
class _Record:
    """One source's recent values at the sampled places, indexed by the day that they are valid for."""

    values: NDArray  # [day, place, step of day, field], at the shortest lead
    anomalies: NDArray  # [lead day, day, place, step of day, field]
    member_variance: NDArray  # [lead day], summed over the fields


@dataclass(frozen=True)
class _PairStatistics:
    """Statistics of the anomalies of every two views, over the cases that both have. All are [view, view, field]."""

    correlation: NDArray
    amplitude_ratio: NDArray  # the first view's root mean square, over the second's
    sample_size: NDArray  # the approximate number of independent cases


def estimate_weather_skill(history: History, field_names: Sequence[str], resolution: Resolution) -> WeatherSkill:
    """Estimate the skill in `field_names` of every source with forecasts in the last `max_days` of `history`.

    Biases and amplitudes are relative to the observed weather or, where there is none, to the longest record.
    """
    config = CONFIG.skill
    places = _sample_places(history)
    if not (places and field_names):
        return WeatherSkill({}, config.prior_error_correlation)
    region_weights = _compute_region_weights(history, places)
    issue_dates = np.datetime64(history.end, "D") + np.arange(-config.max_days, 1)
    valid_dates = issue_dates[0] + np.arange(len(issue_dates) + config.lead_days[resolution] - 1)
    all_series = create_weather_series(history, places, field_names, resolution)
    records = {name: _read_forecast_record(series, issue_dates) for name, series in all_series.items()}
    records = {name: record for name, record in records.items() if np.isfinite(record.anomalies).any()}
    if not records:
        return WeatherSkill({}, config.prior_error_correlation)

    observed = np.full_like(next(iter(records.values())).values, np.nan)
    reference_values = observed
    for series in create_observed_series(history, places, field_names, resolution):
        values = series.read_days(valid_dates)
        observed = _fill_missing(observed, _subtract_local_mean(values[None], series.window_days)[0])
        reference_values = _fill_missing(reference_values, values)

    reference_anomalies = observed
    skills = {}
    for name in sorted(records, key=lambda name: -np.isfinite(records[name].values).sum()):
        record = records[name]
        prior = SourceSkill.create_prior(field_names)
        statistics = _compute_pair_statistics([*record.anomalies, observed, reference_anomalies], region_weights)
        initial_correlation, decay_days, error_correlation = _fit_correlation_curve(statistics, prior)
        amplitude = _estimate_amplitude(statistics)
        is_issued = np.isfinite(record.anomalies).any(axis=(0, 1, 2, 3))
        variance = _compute_field_means((record.anomalies / amplitude[:, None, None, None]) ** 2)
        skills[name] = SourceSkill(
            initial_correlation=np.where(is_issued, initial_correlation, np.nan),
            decay_days=decay_days,
            issue_error_correlation=error_correlation,
            bias=_compute_field_means(record.values - reference_values),
            amplitude=amplitude,
            variance=variance,
            member_variance=record.member_variance,
        )
        reference_values = _fill_missing(reference_values, record.values - skills[name].bias)
        reference_anomalies = _fill_missing(reference_anomalies, record.anomalies[0] / amplitude[0])
    pairs = combinations([(records[name], skill) for name, skill in skills.items()], 2)
    return WeatherSkill(skills, _estimate_source_error_correlation(pairs, region_weights))


def _sample_places(history: History) -> list[str]:
    """Return evenly spaced places of `history`: up to `max_places` of those that each source forecasts."""
    sample: set[str] = set()
    cities = set(history.cities)
    for first_member, *_ in history.guidance.group_forecast_sources(
        "weather", CONFIG.guidance.max_member_number
    ).values():
        places = [place for place in first_member.list_places() if place in cities]
        sample.update(places[:: len(places) // CONFIG.skill.max_places + 1])
    return sorted(sample)


def _compute_region_weights(history: History, places: Sequence[str]) -> NDArray:
    """Return [place] weights that sum to 1 in each region, because nearby places share their weather."""
    positions = np.array([history.get_place(name).position or (0, 0) for name in places]).reshape(-1, 2)
    _, regions, sizes = np.unique(
        positions // CONFIG.skill.region_degrees, axis=0, return_inverse=True, return_counts=True
    )
    return (1 / sizes[regions]).astype(np.float32)


def _read_forecast_record(series: SourceSeries, issue_dates: NDArray) -> _Record:
    """Read what `series` forecast at the midnight of each of the consecutive `issue_dates`."""
    lead_count = CONFIG.skill.lead_days[series.resolution]
    step_count = STEPS_PER_DAY[series.resolution]
    leads = np.arange(lead_count * step_count) + FIRST_LEAD_OF_DAY[series.resolution]
    moments = series.read_moments(issue_dates.astype("M8[h]"), leads)
    shape = (len(issue_dates), len(series.places), lead_count, step_count, len(series.field_names))
    issues = np.moveaxis(moments.mean.reshape(shape), 2, 0)
    values = np.full((lead_count, len(issue_dates) + lead_count - 1, *issues.shape[2:]), np.nan, np.float32)
    for lead in range(lead_count):
        values[lead, lead : lead + len(issue_dates)] = issues[lead]
    variances = np.moveaxis(np.where(np.isnan(moments.mean), np.nan, moments.variance).reshape(shape), 2, 0)
    member_variance = np.maximum.accumulate([_compute_field_means(variance).sum() for variance in variances])
    return _Record(values[0], _subtract_local_mean(values, series.window_days), member_variance)


def _subtract_local_mean(values: NDArray, window_days: NDArray) -> NDArray:
    """Subtract from [lead, day, ..., field] `values` their mean over all leads and the [field] days on either side."""
    day_means = compute_finite_mean(values)
    distances = np.abs(np.subtract.outer(*2 * [np.arange(len(day_means))]))
    means = [compute_window_means(day_means[..., index], distances <= days) for index, days in enumerate(window_days)]
    return values - np.stack(means, axis=-1)


def _compute_pair_statistics(views: Sequence[NDArray], region_weights: NDArray) -> _PairStatistics:
    """Compare every two of `views`, which are [day, place, step of day, field] anomalies with NaN where missing."""
    anomalies = np.moveaxis(np.stack(views), -1, 0)
    is_finite = np.isfinite(anomalies)
    case_weights = np.broadcast_to(region_weights[:, None] / anomalies.shape[-1], anomalies.shape[2:]).ravel()
    mask = is_finite.reshape(*anomalies.shape[:2], -1).astype(np.float32)
    values = np.where(is_finite, anomalies, 0).reshape(mask.shape)

    def sum_products(left: NDArray, right: NDArray) -> NDArray:
        return np.moveaxis(left @ right.swapaxes(1, 2), 0, -1)

    squares = sum_products(values**2, mask)
    has_variance = np.minimum(squares, squares.swapaxes(0, 1)) > 1e-6
    squares = np.where(has_variance, squares, 1)
    return _PairStatistics(
        correlation=has_variance * sum_products(values, values) / np.sqrt(squares * squares.swapaxes(0, 1)),
        amplitude_ratio=np.sqrt(squares / squares.swapaxes(0, 1)),
        sample_size=has_variance * sum_products(mask * case_weights, mask),
    )


def _fit_correlation_curve(statistics: _PairStatistics, prior: SourceSkill) -> tuple[NDArray, NDArray, NDArray]:
    """Return the posterior means of the [field] initial correlation and decay, and of the issues' error correlation.

    The views of `statistics` are the lead days, the observed weather, and one more that is ignored. All fields share
    one error correlation.
    """
    config = CONFIG.skill
    lead_count = len(statistics.correlation) - 2
    first, second = np.triu_indices(lead_count + 1, 1)
    curves = compute_correlation(_INITIAL_GRID[:, None, None], _DECAY_GRID[:, None], np.arange(lead_count) + 0.5)
    curves = np.pad(curves, [(0, 0), (0, 0), (0, 1)], constant_values=1)[:, :, None]  # the observed weather is exact
    error_sizes = np.sqrt(1 - curves**2)
    shared_error = _ERROR_CORRELATION_GRID[:, None] ** (second - first).astype(np.float32)
    modelled = (
        curves[..., first] * curves[..., second] + shared_error * error_sizes[..., first] * error_sizes[..., second]
    )

    # In Fisher's z, the variance of a sample correlation is about the inverse of the sample size.
    modelled_z = np.arctanh(modelled.clip(0, config.correlation_range[1]))
    measured_z = np.arctanh(statistics.correlation[first, second].clip(-0.5, config.correlation_range[1]))
    sizes = statistics.sample_size[first, second]
    precision = sizes / (config.pair_variance_inflation + sizes * config.model_error_std**2)  # [pair, field]
    log_posterior = modelled_z @ (precision * measured_z) - modelled_z**2 @ precision / 2
    initial_distance = np.arctanh(_INITIAL_GRID)[:, None] - np.arctanh(prior.initial_correlation)
    decay_distance = np.log(_DECAY_GRID[:, None] / prior.decay_days)
    log_posterior -= (initial_distance[:, None, None] / config.prior_initial_std) ** 2 / 2
    log_posterior -= (decay_distance[:, None] / config.prior_decay_std) ** 2 / 2

    evidence = np.logaddexp.reduce(log_posterior, axis=(0, 1))  # [error correlation, field]
    error_distance = (_ERROR_CORRELATION_GRID - prior.issue_error_correlation) / config.prior_error_correlation_std
    error_log_posterior = evidence.sum(axis=1) - error_distance**2 / 2
    error_posterior = np.exp(error_log_posterior - np.logaddexp.reduce(error_log_posterior))
    posterior = (np.exp(log_posterior - evidence) * error_posterior[:, None]).sum(axis=2)
    posterior /= posterior.sum(axis=(0, 1))
    error_correlation = np.asarray(_ERROR_CORRELATION_GRID @ error_posterior)
    return _INITIAL_GRID @ posterior.sum(axis=1), _DECAY_GRID @ posterior.sum(axis=0), error_correlation


def _estimate_amplitude(statistics: _PairStatistics) -> NDArray:
    """Return the [lead day, field] amplitude relative to the last view of `statistics`, shrunk towards 1."""
    config = CONFIG.skill
    sizes = statistics.sample_size
    ratios = statistics.amplitude_ratio ** (sizes / (sizes + config.prior_sample_size))
    return (ratios[:-2, 0] * ratios[0, -1]).clip(*config.amplitude_range)


def _estimate_source_error_correlation(
    pairs: Iterable[tuple[tuple[_Record, SourceSkill], ...]], region_weights: NDArray
) -> float:
    """Return the correlation between two sources' errors that best explains the correlation of their forecasts."""
    config = CONFIG.skill
    numerator = config.prior_sample_size * config.prior_error_correlation
    denominator = float(config.prior_sample_size)
    for (first_record, first_skill), (second_record, second_skill) in pairs:
        for lead, views in enumerate(zip(first_record.anomalies, second_record.anomalies, strict=True)):
            statistics = _compute_pair_statistics(views, region_weights)
            first, second = (skill.get_correlation(np.array(lead + 0.5)) for skill in (first_skill, second_skill))
            error_product = np.sqrt((1 - first**2) * (1 - second**2))
            weights = statistics.sample_size[0, 1] * error_product / config.pair_variance_inflation
            numerator += np.nansum(weights * (statistics.correlation[0, 1] - first * second))
            denominator += np.nansum(weights * error_product)
    return float(np.clip(numerator / denominator, 0, config.max_error_correlation))


def _compute_field_means(values: NDArray) -> NDArray:
    """Return the [field] mean of the finite [..., field] `values`, or 0 where there are none."""
    return np.nan_to_num(compute_finite_mean(values.reshape(-1, values.shape[-1])))


def _fill_missing(values: NDArray, fallback: NDArray) -> NDArray:
    return np.where(np.isnan(values), fallback, values)
