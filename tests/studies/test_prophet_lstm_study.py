"""Tests of the Prophet–LSTM study, its LSTM and its statistics."""

import numpy as np
import pandas as pd
import pytest

from airq_app.cli.imports import app as import_app
from airq_app.cli.reproduce import reproduce_paper
from airq_core.history import History
from airq_core.studies.lstm import forecast_by_lstm
from airq_core.studies.prophet_lstm.tables import compute_series_statistics
from tests.support.synthetic_air import make_hourly_observations


def test_quick_run_on_another_city_writes_every_table(tmp_path, capsys):
    days = History.from_tables(make_hourly_observations(days=170, cities=["北京"])).daily.table("北京")
    days = days.drop(days.index[50:53])
    days.assign(city="北京", resolution="daily").to_csv(tmp_path / "days.csv", index_label="observed_at")
    import_app(["import", str(tmp_path / "days.csv")], standalone_mode=False)

    reproduce_paper("prophet-lstm", city=["Beijing"], test_start="2023-05-21", quick=True, out=tmp_path / "out")

    assert "not comparable" in capsys.readouterr().out
    assert "4 epochs instead of 20" in (tmp_path / "out" / "report.html").read_text("utf-8")
    for number in ("1b", "2", "3", "4-mae", "4-rmse", "5", "6"):
        assert len(pd.read_csv(tmp_path / "out" / f"table-{number}.csv"))
    maes = pd.read_csv(tmp_path / "out" / "table-4-mae.csv").query("Source == 'Ours'").set_index("Model")
    expected_persistence_mae = days["pm25"].diff()["2023-05-21":].abs().mean()
    assert maes.notna().all(axis=None)
    assert maes.loc["Persistence", "PM2.5"] == pytest.approx(expected_persistence_mae, rel=1e-4)


def test_lstm_learns_a_cycle_and_ignores_future_days():
    series = 50 + 30 * np.sin(np.arange(300) / 2)
    altered = np.concatenate([series[:260], 3 * series[260:]])

    forecast = forecast_by_lstm(series, 250, epochs=10, seed=0)
    altered_forecast = forecast_by_lstm(altered, 250, epochs=10, seed=0)

    assert np.abs(forecast - series)[250:].mean() < 0.3 * np.abs(np.diff(series)).mean()
    np.testing.assert_array_equal(forecast[:261], altered_forecast[:261])


def test_statistics_of_a_weekly_cycle_with_one_outlier():
    series = pd.Series(np.tile([10.0, 20, 30, 40, 30, 20, 25], 100) + np.random.default_rng(0).normal(0, 2, 700))
    series[350] = 80

    mean, _, _, outlier_rate, strength, _, count = compute_series_statistics(series)

    assert (mean, outlier_rate, count) == (pytest.approx(25.1, abs=0.2), 1 / 700, 700)
    # Variances: the noise 4, the spike 70² / 700 = 7, the cycle 550 / 7.
    assert strength == pytest.approx(1 - 11 / (11 + 550 / 7), abs=0.03)
