"""Simulate the rest of a city's year from its own record.

The record is cut into 15-day bins. For each pollutant, a Gaussian process on the logarithms of the bin means gives the
distribution of the remaining bins, whose mean is then moved towards that of the same dates last year. Each simulated
bin takes its day-to-day variation and its dust days from a past bin of the same season. Cities share most of their
random draws, as neighbours share their weather, so that samples can be averaged over a province. A city's samples do
not depend on which other cities are simulated.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.daily_values import OZONE_INDEX, compute_mean_with_min_count
from airq_core.aqi.dust import PM25_INDEX
from airq_core.aqi.index import BREAKPOINTS, INDEX_BREAKPOINTS, get_edition_for_day, get_steps_per_unit
from airq_core.assessment.annual_metrics import MAX_AQI_BELOW_HEAVY, MAX_GOOD_AQI, AssessedDays
from airq_core.domain.variables import POLLUTANTS
from airq_core.numerics.seasonal_process import DAYS_PER_YEAR, SeasonalProcess

SAMPLE_COUNT = 500
BIN_DAYS = 15
HISTORY_BIN_COUNT = 122  # five years
HISTORY_DAYS = HISTORY_BIN_COUNT * BIN_DAYS
MAX_FUTURE_BIN_COUNT = 25
MIN_DAYS_PER_BIN = 8
MIN_BIN_COUNT = 20
MAX_SEASON_OFFSET_DAYS = 38  # between a simulated bin and the past bin that gives its daily variation
MAX_RECURRING_GAP_DAYS = 7  # a longer gap in the record is not expected to recur
# `python -m benchmarks.attainment --fit` estimates these, without 2023 and 2024.
PARTICLE_PROCESS = SeasonalProcess(
    level=0.35,
    anomaly=0.27,
    season=0.48,
    harmonic_ratio=0.44,
    winter_noise=1.21,
    mean_cycle=(0.432, 0.093, 0.063, -0.052),
)
OZONE_PROCESS = SeasonalProcess(
    level=0.21,
    anomaly=0.04,
    season=1.74,
    harmonic_ratio=0.22,
    winter_noise=1.2,
    mean_cycle=(-0.487, 0.093, -0.115, 0.064),
)
# The weight of the same dates last year in the expected mean. They hold what a smooth cycle misses, such as a monsoon.
PREVIOUS_YEAR_WEIGHT = 1 / 3
MIN_PREVIOUS_YEAR_COVERAGE = 0.7
# The correlation between the errors of two cities of one province.
CITY_CORRELATION = 0.6


@dataclass(frozen=True)
class CityRecord:
    """The HISTORY_DAYS days of one city up to and including `last_day`."""

    city: str
    last_day: datetime
    concentrations: NDArray  # [day, pollutant]; NaN if missing or not monitored
    days: AssessedDays  # [day]


def simulate_remaining_days(record: CityRecord, day_count: int) -> AssessedDays | None:
    """Return [sample, day] simulations of the `day_count` days after `record`, which are at most a year.

    Return None if the record has fewer than MIN_BIN_COUNT usable bins, or none in one of the seasons to simulate.
    """
    binned = record.concentrations.reshape(HISTORY_BIN_COUNT, BIN_DAYS, -1)
    is_usable_day = (record.days.has_aqi & np.isfinite(record.days.pm25)).reshape(HISTORY_BIN_COUNT, BIN_DAYS)
    usable_bins = np.flatnonzero(is_usable_day.sum(axis=1) >= MIN_DAYS_PER_BIN)
    future_bins = HISTORY_BIN_COUNT + np.arange(-(-day_count // BIN_DAYS))
    donors = _choose_donor_bins(usable_bins, future_bins)
    if donors is None:
        return None

    shared_draws = _draw_shared_numbers()
    own_normals = np.random.default_rng(crc32(record.city.encode())).standard_normal(shared_draws.normals.shape)
    normals = CITY_CORRELATION**0.5 * shared_draws.normals + (1 - CITY_CORRELATION) ** 0.5 * own_normals
    bin_means = _sample_bin_means(binned, future_bins, record.last_day, normals)

    # Within each bin, the usable days are repeated to fill the positions of the others.
    usable_first = np.argsort(~is_usable_day, axis=1, kind="stable")
    positions = np.arange(BIN_DAYS) % np.maximum(is_usable_day.sum(axis=1, keepdims=True), 1)
    day_index = (np.arange(HISTORY_BIN_COUNT)[:, None], np.take_along_axis(usable_first, positions, axis=1))
    filled = binned[day_index]
    filled_means = compute_mean_with_min_count(filled, axis=1, min_count=1)
    ratios = np.nan_to_num(filled / np.where(filled_means > 0, filled_means, np.nan)[:, None], nan=1)
    is_dust = record.days.is_dust.reshape(HISTORY_BIN_COUNT, BIN_DAYS)[day_index]

    dates = np.datetime64(record.last_day, "D") + 1 + np.arange(day_count)
    is_good = np.ones((SAMPLE_COUNT, day_count), bool)
    is_heavy = np.zeros_like(is_good)
    has_aqi = shared_draws.missing_scores[:, :day_count] >= _estimate_missing_rate(record.days.has_aqi)
    for index, pollutant in enumerate(POLLUTANTS):
        values = (ratios[donors, :, index] * bin_means[:, :, index, None]).reshape(SAMPLE_COUNT, -1)[:, :day_count]
        values *= _compute_previous_year_factor(values.mean(), record.concentrations[-365:, index][:day_count])
        is_good &= values < _get_concentration_limits(pollutant, MAX_GOOD_AQI, dates)
        is_heavy |= values >= _get_concentration_limits(pollutant, MAX_AQI_BELOW_HEAVY, dates)
        if index == PM25_INDEX:
            pm25 = np.where(has_aqi, values, np.nan)
    simulated_dust = is_dust[donors].reshape(SAMPLE_COUNT, -1)[:, :day_count]
    return AssessedDays(pm25, has_aqi, is_good & has_aqi, is_heavy & has_aqi, simulated_dust & has_aqi)


def compute_log_bin_means(binned: NDArray) -> NDArray:
    """Return the [bin, pollutant] logarithms of the means of [bin, day, pollutant] values. NaN with too few days."""
    means = compute_mean_with_min_count(binned, axis=1, min_count=MIN_DAYS_PER_BIN)
    return np.log(np.where(means > 0, means, np.nan))


@dataclass(frozen=True)
class _SharedDraws:
    """The seeded random numbers that all cities use."""

    normals: NDArray  # [process, sample, future bin]: for the particle process, then the ozone process
    donor_priorities: NDArray  # [sample, future bin, past bin]
    missing_scores: NDArray  # [sample, day]: a day is missing if its score is below the expected rate


@lru_cache(maxsize=1)
def _draw_shared_numbers() -> _SharedDraws:
    rng = np.random.default_rng(0)
    # Outages cluster, so each sample's rate of missing days is the expected one times an exponential variate.
    rate_factors = rng.exponential(size=(SAMPLE_COUNT, 1))
    return _SharedDraws(
        normals=rng.standard_normal((2, SAMPLE_COUNT, MAX_FUTURE_BIN_COUNT)),
        donor_priorities=rng.random((SAMPLE_COUNT, MAX_FUTURE_BIN_COUNT, HISTORY_BIN_COUNT), np.float32),
        missing_scores=rng.random((SAMPLE_COUNT, MAX_FUTURE_BIN_COUNT * BIN_DAYS)) / rate_factors,
    )


def _choose_donor_bins(usable_bins: NDArray, future_bins: NDArray) -> NDArray | None:
    """Return a random one of `usable_bins` from the same season for each [sample, future bin], or None if too few."""
    phases = (future_bins[:, None] - usable_bins) * BIN_DAYS % DAYS_PER_YEAR
    is_in_season = np.minimum(phases, DAYS_PER_YEAR - phases) <= MAX_SEASON_OFFSET_DAYS
    if len(usable_bins) < MIN_BIN_COUNT or not is_in_season.any(axis=1).all():
        return None
    priorities = _draw_shared_numbers().donor_priorities
    candidates_by_bin = [usable_bins[mask] for mask in is_in_season]
    donors = [bins[priorities[:, index, bins].argmax(axis=1)] for index, bins in enumerate(candidates_by_bin)]
    return np.column_stack(donors)


def _sample_bin_means(binned: NDArray, future_bins: NDArray, last_day: datetime, normals: NDArray) -> NDArray:
    """Return [sample, future bin, pollutant] means, from the past [bin, day, pollutant] values up to `last_day`.

    All pollutants but ozone use the same `normals`, so they rise and fall together. One that is hardly monitored is 0.
    """
    log_means = compute_log_bin_means(binned)
    first_midpoint = last_day.timetuple().tm_yday - HISTORY_DAYS + BIN_DAYS // 2  # as a day number
    midpoints = first_midpoint + BIN_DAYS * np.arange(future_bins[-1] + 1)
    bin_means = np.zeros((SAMPLE_COUNT, len(future_bins), len(POLLUTANTS)))
    for index in range(len(POLLUTANTS)):
        bins = np.flatnonzero(np.isfinite(log_means[:, index]))
        if len(bins) >= MIN_BIN_COUNT // 2:
            is_ozone = index == OZONE_INDEX
            process = OZONE_PROCESS if is_ozone else PARTICLE_PROCESS
            draws = normals[int(is_ozone), :, : len(future_bins)]
            samples = process.sample_future(midpoints[bins], log_means[bins, index], midpoints[future_bins], draws)
            bin_means[..., index] = np.exp(samples)
    return bin_means


def _compute_previous_year_factor(simulated_mean: float, previous_values: NDArray) -> float:
    """Return the factor that moves `simulated_mean` towards the mean of [day] `previous_values`, or 1 with too few."""
    if np.isfinite(previous_values).mean() < MIN_PREVIOUS_YEAR_COVERAGE or not simulated_mean:
        return 1
    return 1 + PREVIOUS_YEAR_WEIGHT * (np.nanmean(previous_values) / simulated_mean - 1)


def _estimate_missing_rate(has_aqi: NDArray) -> float:
    """Return the fraction of the last 365 of the [day] `has_aqi` that is missing, not counting long gaps."""
    gap_lengths = np.diff(np.flatnonzero(has_aqi[-365:])) - 1
    missing_count = gap_lengths[gap_lengths <= MAX_RECURRING_GAP_DAYS].sum()
    return missing_count / (missing_count + len(gap_lengths) + 1)


def _get_concentration_limits(pollutant: str, aqi: int, dates: NDArray) -> NDArray:
    """Return, for each of `dates`, the lowest unrounded daily concentration whose sub-index exceeds `aqi`."""
    editions, edition_index = np.unique(get_edition_for_day(dates), return_inverse=True)
    limits = np.array([BREAKPOINTS[edition, "daily"][pollutant][INDEX_BREAKPOINTS.index(aqi)] for edition in editions])
    return limits[edition_index] + 0.5 / get_steps_per_unit(pollutant)
