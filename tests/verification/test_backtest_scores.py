"""The table of scores that a backtest accumulates."""

import re
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from airq_app.cli.score_tables import print_backtest_scores
from airq_core.clock import DAY
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.models.persistence import Persistence
from airq_core.verification import scores
from airq_core.verification.backtest_scores import BacktestScores
from tests.support.synthetic_air import CITIES, make_hourly_observations

ORIGINS = pd.date_range("2023-01-05 17:00", "2023-02-18 17:00")


@pytest.fixture(scope="module")
def history():
    return History.from_tables(make_hourly_observations(days=50))


def make_forecasts_and_truth(history, origins):
    baseline = Persistence().predict(history, CITIES, origins, "daily")
    forecast = replace(
        baseline, quantiles={0.1: 0.5 * baseline.value, 0.5: 0.9 * baseline.value, 0.9: 1.5 * baseline.value}
    )
    return forecast, baseline, build_observed_forecast(history, CITIES, origins, "daily")


def score_batches(history, *batches):
    backtest_scores = BacktestScores("candidate", "daily", DAY)
    for origins in batches:
        backtest_scores.add_forecasts(*make_forecasts_and_truth(history, origins))
    return backtest_scores.to_table().set_index(["subset", "variable", "leads", "model"])


def test_truth_of_a_lead_is_the_observation_at_its_valid_time(history):
    hours, days = (
        build_observed_forecast(history, ["天津"], ORIGINS[:1], resolution).value[0, 0]
        for resolution in ("hourly", "daily")
    )

    assert list(hours[2]) == list(history.hourly.table("天津").loc["2023-01-05 20:00"])
    assert list(days[2]) == list(history.daily.table("天津").loc["2023-01-07"])


def test_batching_does_not_change_the_scores(history):
    pd.testing.assert_frame_equal(
        score_batches(history, ORIGINS[:7], ORIGINS[7:8], ORIGINS[8:]), score_batches(history, ORIGINS), check_like=True
    )


def test_table_matches_the_score_functions_for_all_and_polluted_days(history):
    forecast, baseline, truth = (side.value[:, :, 1, AQI_INDEX] for side in make_forecasts_and_truth(history, ORIGINS))
    table = score_batches(history, ORIGINS[:20], ORIGINS[20:])
    row = table.loc["all", "aqi", "1", "candidate"]
    polluted = table.loc["polluted", "aqi", "1", "persistence"]

    for score in (scores.mae, scores.rmse, scores.mape, scores.r2, scores.bias, scores.level_accuracy):
        assert row[score.__name__] == pytest.approx(score(forecast, truth))
    assert row["skill"] == pytest.approx(scores.skill(forecast, truth, baseline=baseline))
    assert row["csi_100"] == scores.contingency(forecast > 100, truth, threshold=100).csi
    assert polluted["cases"] == (truth > 100).sum() > 0
    assert polluted["mae"] == pytest.approx(scores.mae(baseline[truth > 100], truth[truth > 100]))


def test_levels_are_scored_and_printed_with_correlation_and_normalised_bias(history, capsys):
    forecast, _, truth = (side.value[:, :, 1:6, AQI_INDEX] for side in make_forecasts_and_truth(history, ORIGINS))
    is_complete = np.isfinite(forecast + truth)
    is_level_2 = (truth > 50) & (truth <= 100)
    table = score_batches(history, ORIGINS)
    plan = SimpleNamespace(model="candidate", resolution="daily", cities=CITIES, origins=ORIGINS)

    print_backtest_scores(plan, table.reset_index(), 0)

    overall, level = (table.loc[subset, "aqi", "1-5", "candidate"] for subset in ("all", "level_2"))
    assert overall["correlation"] == pytest.approx(np.corrcoef(forecast[is_complete], truth[is_complete])[0, 1])
    assert overall["nmb"] == pytest.approx(forecast[is_complete].sum() / truth[is_complete].sum() - 1)
    assert level["level_accuracy"] == pytest.approx(((forecast > 50) & (forecast <= 100))[is_level_2].mean())
    errors, _, by_level = capsys.readouterr().out.partition("AQI by observed level")
    assert f"{overall['nmb']:+.3f}" in errors and f"{overall['filed_range_accuracy']:.3f}" in errors
    assert re.search(rf"level_2 \W+1-5 \W+candidate \W+{is_level_2.sum()} .* {level['level_accuracy']:.3f}", by_level)


def test_each_origin_is_one_case_of_the_significance_test(history):
    forecast, baseline, truth = (
        side.value[:, :, 1:6, AQI_INDEX] for side in make_forecasts_and_truth(history, ORIGINS)
    )
    differences = np.nanmean(abs(forecast - truth) - abs(baseline - truth), axis=(1, 2))

    row = score_batches(history, ORIGINS[:20], ORIGINS[20:]).loc["all", "aqi", "1-5", "candidate"]

    assert (row["dm"], row["dm_p"]) == pytest.approx(scores.loss_difference_test(differences, horizon=6))


def test_aqi_only_model_has_no_primary_pollutant_score(history):
    _, baseline, truth = make_forecasts_and_truth(history, ORIGINS)
    forecast = Forecast.create_empty("daily", ORIGINS, CITIES, range(3))
    backtest_scores = BacktestScores("candidate", "daily", DAY)
    forecast.value[..., AQI_INDEX] = 120

    backtest_scores.add_forecasts(forecast, baseline, truth)

    table = backtest_scores.to_table()
    assert list(table["leads"].unique()) == ["0", "1", "2", "1-5"]
    assert list(table["primary_accuracy"].isna()) == list(table["model"] == "candidate")
