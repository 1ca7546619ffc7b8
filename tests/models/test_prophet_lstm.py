"""Tests of the `prophet-lstm` model."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import FitFailedError, UsageError
from airq_core.history import History
from airq_core.models.persistence import Persistence
from airq_core.models.prophet_lstm.hybrid import run_validation
from airq_core.models.prophet_lstm.model import ProphetLstm
from airq_core.models.saving import dump_model, load_model
from airq_core.settings.models import ModelSettings
from tests.models.contract import CITY, ModelContract
from tests.support.synthetic_air import TYPICAL_CONCENTRATIONS


class TestContract(ModelContract):
    name = "prophet-lstm"


def make_daily_table(days=400):
    """Build daily data in which NO2 predicts the next day's PM2.5, and other anomalies halve each day."""
    logs = lfilter([0.3], [1, -0.5], np.random.default_rng(0).normal(size=(days, 6)), axis=0)
    logs[1:, 0] = logs[:-1, POLLUTANTS.index("no2")] + logs[1:, 0] / 4
    table = pd.DataFrame(TYPICAL_CONCENTRATIONS * np.exp(logs), columns=POLLUTANTS)
    return table.assign(city=CITY, resolution="daily", observed_at=pd.date_range("2022-01-01", periods=days))


def fit_model(history, previous=None, **overrides):
    settings = ModelSettings(prophet_lstm={"changepoint_ranges": [0.8]} | overrides)
    return ProphetLstm(settings).fit(history, [CITY], previous)


def predict_first_lead(model, history, days=1):
    origins = pd.date_range(end=history.end, periods=days)
    return model.predict(history, [CITY], origins, "daily").value[:, 0, 0, :6]


@pytest.fixture(scope="module")
def history():
    return History.from_tables(make_daily_table())


@pytest.fixture(scope="module")
def model(history):
    return fit_model(history.until(history.end - 100 * DAY))


def test_beats_persistence_and_learns_cross_pollutant_effect(model, history):
    observed = history.daily.values[-99:, 0]

    model_mae = np.abs(predict_first_lead(model, history, 100)[:-1] - observed).mean(0)
    persistence_mae = np.abs(predict_first_lead(Persistence(), history, 100)[:-1] - observed).mean(0)

    assert model_mae[0] < 0.5 * persistence_mae[0]
    assert (model_mae < persistence_mae).all()


def test_forecast_follows_level_shift_after_fit(model):
    table = make_daily_table()
    table.loc[310:, list(POLLUTANTS)] *= 3

    forecast = predict_first_lead(model, History.from_tables(table), 30)

    np.testing.assert_allclose(np.median(forecast, axis=0), table[list(POLLUTANTS)][-30:].median(), rtol=0.3)


def test_fit_is_deterministic(model, history):
    assert dump_model(fit_model(history.until(model.trained_through_))) == dump_model(model)


def test_warm_fit_keeps_cold_start_and_does_not_mutate_previous(model, history):
    data = dump_model(model)
    later = history.until(model.trained_through_ + 14 * DAY)

    warm = fit_model(later, load_model(data))

    assert warm.cold_start_ == model.cold_start_
    assert dump_model(fit_model(later, model)) == dump_model(warm)
    assert dump_model(model) == data
    np.testing.assert_allclose(predict_first_lead(warm, later), predict_first_lead(model, later), rtol=0.2)


@pytest.mark.parametrize(("days_later", "overrides"), [(30, {}), (1, {"trend": "logistic"})])
def test_expired_or_incompatible_previous_fit_forces_cold_start(model, history, days_later, overrides):
    refit = fit_model(history.until(model.trained_through_ + days_later * DAY), model, **overrides)

    assert refit.cold_start_.time == model.cold_start_.time + days_later * DAY


def test_fit_that_has_seen_later_data_is_not_used_as_warm_start(model, history):
    later = fit_model(history.until(model.trained_through_ + 14 * DAY), model)
    intermediate_history = history.until(model.trained_through_ + 7 * DAY)

    assert dump_model(fit_model(intermediate_history, later)) == dump_model(fit_model(intermediate_history))


@pytest.mark.parametrize("form", ["residual", "weighted"])
def test_form_setting_overrides_validation(history, form):
    model = fit_model(history, form=form, weight_search="grid")

    assert (model.choices_.weighted == (form == "weighted")).all()
    assert np.isfinite(predict_first_lead(model, history)).all()


def test_validation_selects_weighted_form_when_seasonality_changes(model):
    table = make_daily_table(1000)
    cycle = np.cos(2 * np.pi * np.arange(1000) / 7) * np.where(np.arange(1000) < 800, 0.3, -0.3)
    table["so2"] *= np.exp(cycle)  # the weekly cycle is inverted where validation starts

    assert fit_model(History.from_tables(table)).choices_.weighted[POLLUTANTS.index("so2")]
    assert not model.choices_.weighted.any()  # 60 days of validation are too few to select the form


def test_validation_hybrid_is_independent_of_validation_days(history):
    values = history.daily.values[:200, 0]
    days = history.daily.times[:200].to_numpy().astype("M8[D]")
    altered = np.vstack([values[:160], 3 * values[160:]])
    settings = ModelSettings(prophet_lstm={"changepoint_ranges": [0.8]}).prophet_lstm

    _, original_hybrid = run_validation(days, values, settings, 0)
    _, altered_hybrid = run_validation(days, altered, settings, 0)

    np.testing.assert_array_equal(original_hybrid.baseline.trend, altered_hybrid.baseline.trend)
    np.testing.assert_array_equal(
        original_hybrid.series_network.weights["direct"], altered_hybrid.series_network.weights["direct"]
    )


def test_unmeasured_pollutant_is_nan_and_long_gap_is_tolerated():
    table = make_daily_table().drop(index=range(100, 220)).assign(so2=np.nan)
    table.loc[:340, "co"] = np.nan  # first measured after validation's start
    history = History.from_tables(table)

    forecast = predict_first_lead(fit_model(history), history)[0]

    assert np.isfinite(forecast).tolist() == [name != "so2" for name in POLLUTANTS]
    assert np.nanmax(np.abs(np.log(forecast / TYPICAL_CONCENTRATIONS))) < 1


def test_predict_rejects_other_city(model, history):
    with pytest.raises(UsageError, match="belongs to 北京"):
        model.predict(history, ["天津"], pd.DatetimeIndex([history.end]), "daily")


def test_prophet_failure_is_reported_and_stored_fit_still_forecasts(model, history, monkeypatch):
    def raise_backend_error(*_, **__):
        raise AttributeError("'Prophet' object has no attribute 'stan_backend'")

    monkeypatch.setattr("prophet.Prophet", raise_backend_error)

    with pytest.raises(FitFailedError, match=r"Prophet failed.*stan_backend.*cmdstanpy"):
        fit_model(history)
    assert np.isfinite(predict_first_lead(load_model(dump_model(model)), history)).all()


def test_forecasting_imports_neither_prophet_nor_tensorflow(model, tmp_path):
    (tmp_path / "fit").write_bytes(dump_model(model))
    make_daily_table().to_csv(tmp_path / "days.csv")
    script = """
import pathlib, sys, pandas
from airq_core.history import History
from airq_core.models.saving import load_model
directory = pathlib.Path(sys.argv[1])
history = History.from_tables(pandas.read_csv(directory / "days.csv"))
table = load_model((directory / "fit").read_bytes()).forecast(history, history.cities, [history.end], "daily")
print(len(table), *sorted(sys.modules.keys() & {"prophet", "tensorflow", "keras"}))
"""

    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).split() == ["42"]


def test_memory_is_bounded_over_500_loads_and_forecasts(model, history):
    data = dump_model(model)
    for _ in range(400):
        predict_first_lead(load_model(data), history)

    tracemalloc.start()
    for _ in range(100):
        predict_first_lead(load_model(data), history)
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert retained_bytes < 1e6


def test_training_step_is_traced_once_for_any_history_length(model, history):
    from airq_core.models.prophet_lstm.training import get_trainer

    step = get_trainer(model.settings.prophet_lstm.units, model.settings.seed).run_steps
    trace_count = step.experimental_get_tracing_count()

    fit_model(history.until(model.trained_through_ + DAY), model)

    assert step.experimental_get_tracing_count() == trace_count == 1
