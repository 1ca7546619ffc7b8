"""Backtest the projection of the year's end from the end of each month, beside repeating the rest of last year.

The method was developed on 2015 to 2018 (`--development`). Its mean annual cycle is estimated from 2014 to 2018, and
its variances from 2022 and January to April 2025 (`--fit`).
"""

import sys
from dataclasses import replace
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

from airq_core.assessment.annual import assess_city_years, average_assessments
from airq_core.assessment.projection import BIN_DAYS, compute_log_bin_means
from airq_core.clock import DAY
from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import Panel
from airq_core.numerics.seasonal_process import SeasonalProcess, compute_harmonics
from benchmarks.measure import QUICK, print_table
from benchmarks.real_data import read_daily_histories, read_multi_year_days

TEST_YEARS = [2023, 2024]
METRICS = ["pm25_mean", "pm25_mean_deducted", "good_days", "good_percent", "heavy_days"]
MIN_VALID_DAYS = 300  # in a year and in the year before it, for a city to be scored
MIN_PROVINCE_CITY_COUNT = 5
MEAN_HARMONIC_COUNT = 2


def compute_repeated_value(assessment, metric):
    """Return the year-end `metric` if the remaining dates repeat those of the previous year."""

    def add_previous_remainder(get_total):
        previous_year = get_total(lambda name: assessment.previous_cumulative[name][-1])
        return get_total(assessment.get_value) + previous_year - get_total(assessment.get_previous_value)

    count_metric = metric.replace("pm25_mean", "pm25_days").replace("good_percent", "valid_days")
    if count_metric == metric:
        return add_previous_remainder(lambda get: get(metric))
    weighted_sum = add_previous_remainder(lambda get: get(metric) * get(count_metric))
    return weighted_sum / add_previous_remainder(lambda get: get(count_metric))


def score_projection(assessment, outcome, kind):
    """Yield one case for each metric: the errors of the projection and of the baseline, and whether the range held."""
    for metric in METRICS:
        low, median, high = assessment.compute_quantiles(metric, [0.1, 0.5, 0.9])
        observed = outcome.get_value(metric)
        yield {
            "Places": kind,
            "Metric": metric,
            "Year": assessment.year,
            "MAE": abs(median - observed),
            "Repeating last year": abs(compute_repeated_value(assessment, metric) - observed),
            "Range held": low <= observed <= high,
        }


def backtest_year(daily, year):
    """Yield the cases of `year` from the ends of January to November, for the cities of `daily` and their provinces."""
    outcomes = {}
    for city in daily.cities:
        for outcome in assess_city_years(daily, city, year, datetime(year, 12, 31)):
            if min(outcome.get_value("valid_days"), outcome.get_previous_value("valid_days")) >= MIN_VALID_DAYS:
                outcomes[city] = outcome
    provinces = pd.Series({city: (infer_place(city).code or 0) // 10_000 for city in outcomes})
    for month in range(1, 12):
        last_day = datetime(year, month + 1, 1) - DAY
        assessments = {
            entry.name: entry for city in outcomes for entry in assess_city_years(daily, city, year, last_day)
        }
        assessments = {city: entry for city, entry in assessments.items() if entry.samples}
        for city, assessment in assessments.items():
            yield from score_projection(assessment, outcomes[city], "cities")
        for province, members in provinces[list(assessments)].groupby(provinces):
            if len(members) >= MIN_PROVINCE_CITY_COUNT:
                assessment, outcome = (
                    average_assessments(province, [entries[city] for city in members.index])
                    for entries in (assessments, outcomes)
                )
                yield from score_projection(assessment, outcome, "provinces")


def print_scores(title, cases):
    """Print the mean scores of `cases` over all years, and for each year."""
    cases = pd.DataFrame(cases).dropna()
    groups = pd.concat([cases.assign(Year="all"), cases]).groupby(["Places", "Metric", "Year"], sort=False)
    print_table(title, groups.mean().assign(Cases=groups.size()).reset_index().to_dict("records"))


def read_development_days():
    """Return the daily `Panel` of 30 cities from 2014 to 2018."""
    panels = {city: history.daily for city, history in read_daily_histories()}
    windows = [panel.get_window(datetime(2018, 12, 31), 1826) for panel in panels.values()]
    return Panel("daily", datetime(2014, 1, 1), tuple(panels), np.concatenate(windows, axis=1))


def backtest_development_years(daily):
    """Yield the cases of 2015 to 2018, each with one and with two earlier years, as 2023 and 2024 have."""
    for year, earlier_year_count in product(range(2015, 2019), (1, 2)):
        start = datetime(year - earlier_year_count, 1, 1)
        if start >= daily.start:
            yield from backtest_year(
                Panel("daily", start, daily.cities, daily.values[daily.get_row_index(start) :]), year
            )


def compute_pollutant_bins(daily, pollutant):
    """Return the [bin] day numbers and the [bin, city] logarithms of the means of `pollutant`."""
    bin_count = len(daily.values) // BIN_DAYS
    binned = daily.values[: bin_count * BIN_DAYS, :, POLLUTANTS.index(pollutant)].reshape(bin_count, BIN_DAYS, -1)
    first_midpoint = (daily.start - datetime(2022, 1, 1)).days + BIN_DAYS // 2
    return first_midpoint + BIN_DAYS * np.arange(bin_count), compute_log_bin_means(binned)


def fit_mean_cycle(daily, pollutant):
    """Return the harmonics' coefficients of the mean over the cities of `daily`, beside a linear trend."""
    days, log_means = compute_pollutant_bins(daily, pollutant)
    regressors = np.column_stack([np.ones(len(days)), days, compute_harmonics(days, MEAN_HARMONIC_COUNT)])
    return tuple(np.linalg.lstsq(regressors, np.nanmean(log_means, axis=1))[0][2:].round(3).tolist())


def fit_process(daily, pollutant, mean_cycle):
    """Return the maximum-likelihood `SeasonalProcess` of `pollutant`, with a noise variance for each city.

    The days of TEST_YEARS are left out, and so is a city that lacks any of the remaining bins.
    """
    masked_values = np.where(daily.times.year.isin(TEST_YEARS)[:, None, None], np.nan, daily.values)
    days, log_means = compute_pollutant_bins(replace(daily, values=masked_values), pollutant)
    is_kept = np.isfinite(log_means).mean(axis=1) > 0.8
    departures = (log_means - (compute_harmonics(days, MEAN_HARMONIC_COUNT) @ mean_cycle)[:, None])[is_kept]
    departures = departures[:, np.isfinite(departures).all(axis=0)]

    def compute_loss(log_parameters):
        factor = np.linalg.cholesky(
            SeasonalProcess(*np.exp(log_parameters), mean_cycle).compute_covariance(days[is_kept])
        )
        innovations = solve_triangular(factor, departures - departures.mean(axis=0), lower=True)
        return (len(factor) - 1) / 2 * np.log((innovations**2).sum(axis=0)).mean() + np.log(np.diag(factor)).sum()

    parameters = np.exp(minimize(compute_loss, np.zeros(5), bounds=[(-6, 6)] * 5).x)
    return SeasonalProcess(*parameters.round(2).tolist(), mean_cycle)


def main():
    if "--fit" in sys.argv:
        early_days = read_development_days()
        recent_days = read_multi_year_days()
        for pollutant in ("pm25", "o3"):
            print(pollutant, fit_process(recent_days, pollutant, fit_mean_cycle(early_days, pollutant)))
    elif "--development" in sys.argv:
        print_scores("Year-end projections, 2015 to 2018", backtest_development_years(read_development_days()))
    else:
        daily = read_multi_year_days()
        years = TEST_YEARS[:1] if QUICK else TEST_YEARS
        print_scores("Year-end projections", [case for year in years for case in backtest_year(daily, year)])


if __name__ == "__main__":
    main()
