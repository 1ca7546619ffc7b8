"""Backtests against the service, and the `airq backtest` command."""

from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.history import History
from airq_core.models.registry import MEMBERS
from airq_core.settings.root import Settings
from airq_core.store.batches import create_batch
from airq_core.store.database import Database
from airq_core.store.fits import list_fits
from airq_core.store.guidance.records import save_guidance
from airq_core.store.issues import find_issues
from airq_core.tabular.schemas import WEATHER_COLUMNS, conform_to_schema
from airq_core.training.train import run_training
from airq_core.verification.backtest import BacktestPlan, run_backtest
from tests.support.fake_models import (
    NOW,
    DecayingPersistenceModel,
    RollingMeanModel,
    limit_training_steps,
    register_fake_models,
    store_observations,
)
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import make_weather_forecasts, make_wind_driven_tables

pytestmark = pytest.mark.slow

START = datetime(2023, 2, 10, 17)
CITIES = ["北京", "天津"]
PERIOD = ["--city", "Beijing", "--start", "2023-02-10T17:00", "--end", "2023-02-19T17:00"]


@pytest.fixture
def populated_database(database, monkeypatch):
    register_fake_models(monkeypatch)
    store_observations(database, make_hourly_observations(days=50))
    return database


def assert_service_agrees(truncated_database, forecasts, origin_index, origin, resolution, cities):
    for city_index, city in enumerate(cities):
        for model, forecast in forecasts.items():
            with truncated_database.read() as connection:
                (issue,) = find_issues(connection, city, resolution, model, first=origin)
            for field in ("value", "q10", "q90", "exceedance", "alerts", "primary"):
                expected = getattr(forecast, field)[origin_index, city_index].astype(float)
                np.testing.assert_allclose(getattr(issue.forecast, field)[0, 0], expected, atol=1e-4, err_msg=model)


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_backtest_matches_a_service_whose_data_ends_at_each_origin(populated_database, tmp_path, resolution):
    plan = BacktestPlan(resolution, "published", CITIES, START, START + 4 * DAY, 25 * HOUR, refit=2 * DAY)
    table = make_hourly_observations(days=50)
    checked_count = 0

    with Database(f"sqlite:///{tmp_path}/truncated.db") as truncated_database:
        for batch_index, batch in enumerate(run_backtest(populated_database, Settings().models, plan)):
            as_of = START + batch_index * plan.refit
            store_observations(truncated_database, table[table["observed_at"] <= as_of])
            run_training(truncated_database, Settings(), CITIES, as_of, NOW)
            for origin_index, origin in enumerate(batch.truth.origins.to_pydatetime()):
                store_observations(truncated_database, table[table["observed_at"] <= origin])
                issue_forecasts(truncated_database, Settings(), CITIES, resolution, origin, NOW)
                assert_service_agrees(truncated_database, batch.forecasts, origin_index, origin, resolution, CITIES)
                checked_count += len(batch.forecasts)

    assert checked_count == 4 * (2 if resolution == "hourly" else 3) + 4


@pytest.mark.parametrize(
    ("shared_error", "skipped_city", "expected_fit_count"), [(1, None, 3), (1, "武汉", 4), (5, None, 5)]
)
def test_skipping_fits_without_weight_changes_no_forecast(
    database, monkeypatch, shared_error, skipped_city, expected_fit_count
):
    register_fake_models(monkeypatch)
    monkeypatch.setattr(DecayingPersistenceModel, "error_factor", shared_error)
    monkeypatch.setattr("airq_core.verification.backtest.MAX_BATCH_DURATION", DAY)
    cities = ["上海", "北京", "南京", "天津", "武汉"]
    fitted_cities = []
    original_fit = RollingMeanModel._fit_parameters
    original_predict = DecayingPersistenceModel.predict
    store_observations(database, make_hourly_observations(days=50, cities=cities))

    def record_fit(self, history, cities, previous):
        fitted_cities.extend(cities)
        original_fit(self, history, cities, previous)

    def predict_with_gap(self, history, cities, origins, resolution):
        forecast = original_predict(self, history, cities, origins, resolution)
        if self.is_shared:
            forecast.value[np.ix_(origins == START + DAY, [city == skipped_city for city in cities])] = np.nan
        return forecast

    def run_published_backtest(fit_all_members):
        fitted_cities.clear()
        plan = BacktestPlan("daily", "published", cities, START, START + 2 * DAY, DAY, None, fit_all_members)
        batches = run_backtest(database, Settings().models, plan)
        return pd.concat(batch.forecasts["published"].to_table("published") for batch in batches), len(
            set(fitted_cities)
        )

    monkeypatch.setattr(DecayingPersistenceModel, "predict", predict_with_gap)
    monkeypatch.setattr(RollingMeanModel, "_fit_parameters", record_fit)
    full_table, full_fit_count = run_published_backtest(fit_all_members=True)
    reduced_table, reduced_fit_count = run_published_backtest(fit_all_members=False)

    pd.testing.assert_frame_equal(reduced_table, full_table)
    assert (full_fit_count, reduced_fit_count) == (5, expected_fit_count)


def test_real_models_ignore_data_after_the_origin(database, tmp_path, monkeypatch):
    limit_training_steps(monkeypatch)
    table = make_hourly_observations(days=115, cities=CITIES)
    weather = make_weather_forecasts(make_wind_driven_tables()[1])
    origin = datetime(2023, 4, 18, 17)
    city = "北京"
    settings = Settings(models={"poa_vmd_lstm": {"epochs": 1, "pelicans": 3, "rounds": 1}})

    def train_and_issue(database, data_end):
        store_observations(database, table[table["observed_at"] <= data_end])
        with database.write() as connection:
            available_weather = conform_to_schema(weather[weather["issued_at"] <= data_end], WEATHER_COLUMNS)
            save_guidance(connection, available_weather, create_batch(connection, "test", "import", NOW))
        run_training(database, settings, [city], origin, NOW)
        for resolution in RESOLUTIONS:
            issue_forecasts(database, settings, [city], resolution, origin, NOW)
        with database.read() as connection:
            keys = product(RESOLUTIONS, (*MEMBERS, "published"))
            return {key: issue for key in keys for issue in find_issues(connection, city, *key)}

    with Database(f"sqlite:///{tmp_path}/truncated.db") as truncated_database:
        truncated_issues = train_and_issue(truncated_database, origin)
        full_issues = train_and_issue(database, NOW)

    assert truncated_issues == full_issues
    assert {model for _, model in truncated_issues} == {*MEMBERS, "published"}
    assert truncated_issues["daily", "published"].details["weather"]


def test_csv_holds_every_forecast_and_the_store_is_unchanged(populated_database, airq, tmp_path):
    result = airq("backtest", "daily", *PERIOD, "--out", tmp_path / "daily.csv", "--scores", tmp_path / "scores.csv")

    assert result.status == 0
    table = pd.read_csv(tmp_path / "daily.csv")
    assert list(table)[:10] == "city model resolution origin valid_at lead variable value q10 q90".split()  # noqa: SIM905
    assert len(table) == 10 * 10 * 7
    last = table.iloc[-1]
    assert list(last[:7]) == ["北京", "published", "daily", "2023-02-19T17:00:00+08:00", "2023-02-28", 9, "aqi"]
    assert last[["q10", "p_over_150", "alert_150", "p_yellow", "p_orange", "p_red"]].notna().all()
    assert all(
        word in result.output
        for word in ("persistence", "MAE", "CSI", "primary pollutant", "polluted", "Alerts as sent")
    )
    assert set(pd.read_csv(tmp_path / "scores.csv")["model"]) == {"published", "regional", "ghmm", "persistence"}
    with populated_database.read() as connection:
        assert list_fits(connection) == find_issues(connection, "北京", "daily") == []


def test_batch_size_does_not_change_the_output(populated_database, airq, tmp_path, monkeypatch):
    single_batch = airq("backtest", "daily", *PERIOD, "--refit", "never", "--out", tmp_path / "whole.csv")
    monkeypatch.setattr("airq_core.verification.backtest.MAX_BATCH_CASES", 20)

    small_batches = airq("backtest", "daily", *PERIOD, "--refit", "never", "--out", tmp_path / "parts.csv")

    assert (tmp_path / "parts.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()
    assert small_batches.output == single_batch.output


def test_city_with_only_daily_observations_can_be_backtested(database, airq, monkeypatch, tmp_path):
    register_fake_models(monkeypatch)
    days = History.from_tables(make_hourly_observations(days=50)).daily.table("北京")[list(POLLUTANTS)]
    store_observations(
        database, days.reset_index(names="observed_at").assign(city="北京", resolution="daily", source="aqistudy")
    )

    result = airq("backtest", "daily", *PERIOD, "--model", "ghmm", "--out", tmp_path / "daily.csv")

    assert result.status == 0
    assert len(pd.read_csv(tmp_path / "daily.csv")) == 10 * 10
    assert "old data" not in result.output
    assert "no hourly observations of 北京" in airq("backtest", "hourly", *PERIOD).messages


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--every", "0h"], 2, "--every must be"),
        (["--refit", "weekly"], 2, "--refit must be"),
        (["--model", "ghmm"], 2, "ghmm makes no hourly forecasts"),
        (["--model", "arima"], 2, "no model named 'arima'"),
        (["--end", "2023-01-01"], 2, "before the start"),
        (["--end", "9023-01-01"], 2, "not between 1990 and 2100"),
        (["--end", "2093-01-01", "--every", "1h"], 2, "the limit is"),
        (["--start", "2024-01-01", "--end", "2024-01-02"], 1, "end on 2023-02-20"),
        (["--model", "regional", "--start", "2023-01-03", "--end", "2023-01-04"], 1, "needs 10 days"),
    ],
)
def test_invalid_arguments_give_one_message_and_keep_the_existing_file(
    populated_database, airq, tmp_path, arguments, status, message
):
    output_path = tmp_path / "earlier.csv"
    output_path.write_text("kept")

    result = airq("backtest", "hourly", *PERIOD, *arguments, "--out", output_path)

    assert (result.status, output_path.read_text()) == (status, "kept")
    assert message in result.messages.splitlines()[-1]
