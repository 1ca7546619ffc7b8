"""Test whether the dispersion grade ranks the daily change in PM2.5, on 301 cities' days before November 2015.

The archive holds `observations.csv` and `weather.csv`, each with a row for a city and date.
"""

from zipfile import ZipFile

import numpy as np
import pandas as pd

from airq_core.domain.dispersion import DailyWeather, compute_dispersion_grade
from airq_core.domain.ozone_weather import SunAndHeat, compute_ozone_grade
from benchmarks.measure import SHARED

NATIONAL_DAYS = SHARED / "data/national_days.zip"
TEST_PERIOD_START = "2015-11-01"  # later days are reserved for testing the forecasts


def read_training_rows(file_name: str) -> pd.DataFrame:
    """Read the rows of `file_name` in `NATIONAL_DAYS` that are dated before `TEST_PERIOD_START`."""
    with ZipFile(NATIONAL_DAYS) as archive:
        table = pd.read_csv(archive.open(file_name), parse_dates=["date"])
    return table[table["date"] < TEST_PERIOD_START]


def load_graded_days() -> pd.DataFrame:
    """Return a row per city and day, with its `grade`, its `ozone_grade`, and PM2.5's `ratio` to the previous day's."""
    observations = read_training_rows("observations.csv")
    days = read_training_rows("weather.csv").merge(observations[observations["pm25"] > 0])
    previous_days = days.assign(date=days["date"] + pd.Timedelta(days=1))
    days = days.merge(previous_days, on=["city", "date"], suffixes=("", "_previous"))
    warming = (days["temperature"] - days["temperature_previous"]).round(1)
    days = days.assign(warming=warming, boundary_layer_height=np.nan)
    weather = DailyWeather._make(days[name].to_numpy(float) for name in DailyWeather._fields)
    sun_and_heat = SunAndHeat._make(days.reindex(columns=SunAndHeat._fields).to_numpy(float).T)
    days = days.assign(grade=compute_dispersion_grade(weather), ozone_grade=compute_ozone_grade(weather, sun_and_heat))
    return days.assign(ratio=days["pm25"] / days["pm25_previous"]).dropna(subset=["grade", "ratio"])


def summarize_changes_by_grade(days: pd.DataFrame) -> pd.DataFrame:
    """Return, by grade, the number of `days`, PM2.5's median relative change, and the fraction on which it rose."""
    return days.groupby("grade")["ratio"].agg(
        days="size", median_change=lambda ratios: ratios.median() - 1, rose=lambda ratios: (ratios > 1).mean()
    )


def summarize_ozone_by_grade(days: pd.DataFrame) -> pd.DataFrame:
    """Return, by ozone grade, the number of `days` in May to September, their median ozone, and the share over 160."""
    summer_days = days[days["date"].dt.month.between(5, 9)].dropna(subset="o3")
    return summer_days.groupby("ozone_grade")["o3"].agg(
        days="size", median="median", polluted=lambda o3: (o3 > 160).mean()
    )


def main():
    days = load_graded_days()
    is_winter = days["date"].dt.month.isin([11, 12, 1, 2])
    subsets = {"All": days, "November to February": days[is_winter], "March to October": days[~is_winter]}
    for title, subset in subsets.items():
        print(title, summarize_changes_by_grade(subset).round(3), sep="\n")
    print("Ozone, May to September", summarize_ozone_by_grade(days).round(3), sep="\n")
    correlations = days.groupby("city")[["grade", "ratio"]].corr("spearman").xs("grade", level=1)["ratio"]
    print(
        f"Rank correlation: positive in {(correlations > 0).sum()} of {len(correlations)} cities, "
        f"median {correlations.median():.2f}"
    )


if __name__ == "__main__":
    main()
