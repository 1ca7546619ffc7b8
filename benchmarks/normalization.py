"""Measure the weather normalization: on made-up series, on Wuhan's lockdown, and beside the usual random forest."""

from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor

from airq_core.assessment.change import Period, split_change
from airq_core.assessment.normalization import normalize_city
from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS
from benchmarks.measure import QUICK, measure_fastest_call, pin_to_one_core, print_table
from benchmarks.real_data import read_daily_histories
from tests.support.synthetic_emissions import DATES, FIRST_DAY, IS_LAST_YEAR, make_weather_driven_series

TREE_COUNT = 300
RESAMPLE_COUNT = 300
RESAMPLE_WINDOW_DAYS = 14  # on each side of a date
SEED_COUNT = 20 if QUICK else 100
FIVE_YEARS = Period(datetime(2014, 1, 1), datetime(2018, 12, 31))
LOCKDOWN = Period(datetime(2020, 2, 1), datetime(2020, 3, 15))


def extract_arrays(history, city, period):
    """Return the [day, pollutant] concentrations and the [day, field] weather of `city` in `period`."""
    leads = np.arange(-period.day_count, 0)
    weather = history.guidance.weather.get_values([period.last + DAY], [city], leads, "daily")[0, 0]
    return history.daily.get_window(period.last, period.day_count, [city])[:, 0], weather


def normalize_with_forest(concentration, weather):
    """Return the [day] series of the usual recipe: a forest, averaged over resampled weather of the same season."""
    weather = weather[:, np.isfinite(weather).any(axis=0)]
    days = np.arange(len(weather))
    times = np.column_stack([days, days % 365.25, days % 7])
    is_complete = np.isfinite(concentration) & np.isfinite(weather).all(axis=1)
    forest = RandomForestRegressor(TREE_COUNT, min_samples_leaf=5, max_features=1 / 3, random_state=0)
    forest.fit(np.hstack([times, weather])[is_complete], concentration[is_complete])
    rng = np.random.default_rng(0)
    shape = (RESAMPLE_COUNT, len(days))
    year_count = round(len(days) / 365.25)
    offsets = 365.25 * rng.integers(year_count, size=shape)
    offsets += rng.integers(-RESAMPLE_WINDOW_DAYS, RESAMPLE_WINDOW_DAYS + 1, shape)
    donors = (days + offsets.astype(int)).ravel() % len(days)
    return forest.predict(np.hstack([np.tile(times, (RESAMPLE_COUNT, 1)), weather[donors]])).reshape(shape).mean(axis=0)


def report_made_up_series():
    """Print the estimated change that is not due to weather, over many seeds, in each scenario with a known answer."""
    year = Period(datetime(2022, 1, 1), datetime(2022, 12, 31))
    week = Period(datetime(2022, 11, 7), datetime(2022, 11, 13))
    cut = np.where(IS_LAST_YEAR, 0.8, 1)
    windy = np.where(IS_LAST_YEAR, 1.5, 1)
    week_cut = np.where(pd.Series(DATES).between(*week), 0.8, 1)
    scenarios = {
        "A 20% cut for a year": (-20, cut, 1, year, "previous_year"),
        "Half as much wind again": (0, 1, windy, year, "previous_year"),
        "Both": (-20, cut, windy, year, "previous_year"),
        "A 20% cut for a week": (-20, week_cut, 1, week, "previous_year"),
        "The same, against the days before": (-20, week_cut, 1, week, "preceding_days"),
    }
    rows = []
    for name, (truth, emission_factors, wind_factors, period, baseline) in scenarios.items():
        splits = []
        for seed in range(SEED_COUNT):
            normalization = normalize_city(FIRST_DAY, *make_weather_driven_series(seed, emission_factors, wind_factors))
            splits.append(split_change(normalization.series["pm25"], period, baseline))
        errors = np.array([split.rest - truth for split in splits])
        rows.append(
            {
                "Scenario": name,
                "Observed %": np.mean([split.total for split in splits]),
                "Not weather %": truth + errors.mean(),
                "Truth %": truth,
                "Within 5 points": np.mean(np.abs(errors) < 5),
                "95% interval held": np.mean([split.rest_low <= truth <= split.rest_high for split in splits]),
            }
        )
    print_table(f"Made-up series, {SEED_COUNT} seeds", rows)


def report_lockdown():
    """Print the change in Wuhan's NO2 from 1 February to 15 March 2020 on the year before."""
    ((city, history),) = read_daily_histories("武汉")
    record = Period(FIVE_YEARS.first, datetime(2021, 4, 30))
    split = split_change(normalize_city(record.first, *extract_arrays(history, city, record)).series["no2"], LOCKDOWN)
    row = {name: getattr(split, name) for name in ("total", "weather", "rest", "rest_low", "rest_high")}
    print_table("Wuhan's NO2 in the lockdown, % on 2019", [row | {"Lv et al. 2022": "about -30 to -50"}])


def report_speed():
    """Print the time for five years of all six pollutants, beside that of the forest. A quick run takes one of each."""
    histories = list(read_daily_histories())[: 1 if QUICK else 16]
    pollutant_count = 1 if QUICK else len(POLLUTANTS)
    cpu_seconds = np.zeros(2)
    for city, history in histories:
        concentrations, weather = extract_arrays(history, city, FIVE_YEARS)
        concentrations[:, pollutant_count:] = np.nan
        cpu_seconds[0] += measure_fastest_call(
            partial(normalize_city, FIVE_YEARS.first, concentrations, weather), 2
        ).cpu_seconds
        for column in concentrations.T[:pollutant_count]:
            cpu_seconds[1] += measure_fastest_call(partial(normalize_with_forest, column, weather), 1).cpu_seconds
    row = {"Cities": len(histories), "Pollutants": pollutant_count, "CPU s": cpu_seconds[0], "Forest": cpu_seconds[1]}
    print_table("Normalizing five years", [row | {"Ratio": cpu_seconds[0] / cpu_seconds[1]}])


def main():
    pin_to_one_core()
    report_made_up_series()
    report_lockdown()
    report_speed()


if __name__ == "__main__":
    main()
