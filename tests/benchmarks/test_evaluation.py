"""The independent scorers and peers give worked values, and import nothing from the product."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.evaluation.aqi import compute_daily_aqi
from benchmarks.evaluation.scoring import score_forecasts
from benchmarks.evaluation.tasks import TASKS
from benchmarks.evaluation.weather_simulator import CORRELATIONS, simulate_forecasts
from benchmarks.measure import ROOT
from benchmarks.peers.forecast import run_peer

CLEAN_AIR = {"pm25": 10, "pm10": 10, "so2": 5, "no2": 5, "co": 0.3, "o3": 20}


@dataclass(frozen=True)
class ThreeDays:
    """PM2.5 of 35, 150 and 250, whose sub-indices are 50, 200 and 300 in table 1 of HJ 633-2012."""

    resolution = "daily"

    def read_observations(self, cities):
        dates = pd.date_range("2016-01-01", periods=3)
        values = CLEAN_AIR | {"pm25": [35, 150, 250]}
        return {pollutant: pd.DataFrame({"北京": value}, dates) for pollutant, value in values.items()}


def score_three_days(tmp_path, values):
    origin = "2016-01-01T00:00"
    task = replace(TASKS["winter"], dataset=ThreeDays(), cities=("北京",), first_origin=origin, last_origin=origin)
    rows = pd.DataFrame({"lead": range(len(values)), "value": values})
    rows = rows.assign(city="北京", origin=f"{origin}+08:00", variable="aqi", q10=0, q90=250)
    rows.to_csv(tmp_path / "forecasts.csv", index=False)
    return score_forecasts(task, tmp_path / "forecasts.csv")


def test_scores_equal_a_worked_calculation(tmp_path):
    scores = score_three_days(tmp_path, [60, 210, 260])

    expected = {"cases": 3, "aqi MAE": 20, "aqi in range": 0.667, "events": 1, "hits": 1, "false alarms": 1, "CSI": 0.5}
    assert scores == expected


def test_missing_forecast_is_an_error(tmp_path):
    with pytest.raises(ValueError, match="1 of 3 forecasts are missing"):
        score_three_days(tmp_path, [60, 210])


def test_simulated_forecasts_have_the_declared_correlation():
    weather = TASKS["beijing"].dataset.read_weather_rows().query("city == '1001A'")

    forecasts = simulate_forecasts(weather).merge(weather, left_on="valid_at", right_on="date")

    seasonal_mean = forecasts.groupby(forecasts["date"].dt.month)["pressure_y"].transform("mean")
    departures = forecasts[["pressure_x", "pressure_y"]].sub(seasonal_mean, axis=0)
    correlations = departures.groupby(forecasts["date"] - forecasts["issued_at"]).corr().iloc[::2, 1]
    assert correlations.tolist() == pytest.approx(CORRELATIONS["pressure"], abs=0.08)


def test_persistence_repeats_the_last_day_of_the_bundled_data():
    task = replace(TASKS["beijing"], cities=("1001A",), first_origin="2016-12-21T00:00")
    observed_aqi = compute_daily_aqi(task.dataset.read_observations(task.cities))

    rows = run_peer(task, "persistence")

    assert np.array_equal(rows["value"], [observed_aqi.loc["2016-12-20", "1001A"]] * 6)


def test_scorers_and_peers_import_nothing_from_the_product():
    paths = [path for name in ("evaluation", "peers") for path in (ROOT / "benchmarks" / name).glob("*.py")]

    imports = {name for path in paths for name in re.findall(r"(?m)^\s*(?:from|import) (\w+)", path.read_text("utf-8"))}

    assert "pandas" in imports
    assert imports.isdisjoint({"airq_core", "airq_app", "tasks", "flows", "deployments"})
