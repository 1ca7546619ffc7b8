"""Tests of the `poa-vmd-lstm` model."""

import gc
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.errors import DamagedFitError, InsufficientDataError
from airq_core.history import History
from airq_core.models.persistence import Persistence
from airq_core.models.poa_vmd_lstm import network
from airq_core.models.poa_vmd_lstm.model import PoaVmdLstm
from airq_core.models.saving import dump_model, load_model
from airq_core.settings.models import ModelSettings
from airq_core.verification.scores import mae
from tests.models.contract import CITY, ModelContract, perturb_future
from tests.support.synthetic_air import CITIES, make_hourly_observations

FAST_SETTINGS = {"pelicans": 3, "rounds": 2, "epochs": 4}


class TestContract(ModelContract):
    name = "poa-vmd-lstm"


def fit_model(history, cities=(CITY,), previous=None, **settings):
    return PoaVmdLstm(ModelSettings(poa_vmd_lstm=FAST_SETTINGS | settings)).fit(history, cities, previous)


def predict_pm25(model, history, origins, cities=CITIES):
    return model.predict(history, cities, pd.DatetimeIndex(origins), "hourly").value[..., 0]


def modify_hourly_values(history, modify):
    """Return a copy of `history` after `modify` has changed its hourly values in place."""
    values = history.hourly.values.copy()
    modify(values)
    return replace(history, hourly=replace(history.hourly, values=values))


@pytest.fixture(scope="module")
def history():
    return History.from_tables(make_hourly_observations(days=120))


@pytest.fixture(scope="module")
def training_history(history):
    return history.until(history.end - 45 * DAY)


@pytest.fixture(scope="module")
def model(training_history):
    return fit_model(training_history)


def test_beats_persistence_out_of_sample(model, history, training_history):
    origins = pd.date_range(training_history.end, history.end - 3 * DAY, freq="7h")
    observed = [history.hourly.get_window(origin + 3 * DAY, 72, CITIES)[..., 0].T for origin in origins]

    assert mae(predict_pm25(model, history, origins), observed) < 0.95 * mae(
        predict_pm25(Persistence(), history, origins), observed
    )


def test_fit_is_independent_of_requested_cities_and_later_data(model, history, training_history):
    refitted = fit_model(perturb_future(history, training_history.end).until(training_history.end), CITIES[::-1])

    assert dump_model(refitted) == dump_model(model)


def test_fit_ignores_data_older_than_fit_days(training_history, monkeypatch):
    monkeypatch.setattr(PoaVmdLstm, "requirements", replace(PoaVmdLstm.requirements, fit_days=40))
    altered = modify_hourly_values(training_history, lambda values: values[: -40 * 24].fill(500))

    assert dump_model(fit_model(altered)) == dump_model(fit_model(training_history))


def test_unseen_city_is_forecast_and_city_without_data_is_nan(model, history):
    other_history = History.from_tables(make_hourly_observations(days=5, cities=["西安"], seed=3))

    forecast = predict_pm25(model, other_history, [other_history.end], ["西安", "拉萨"])[0]

    assert np.isfinite(forecast[0]).all()
    assert np.isnan(forecast[1]).all()


@pytest.mark.parametrize(("missing_hours", "has_forecast"), [(23, True), (24, False)])
def test_no_forecast_after_24_missing_hours(model, history, missing_hours, has_forecast):
    assert np.isfinite(predict_pm25(model, history, [history.end + missing_hours * HOUR])).all() == has_forecast


def test_spike_in_last_hour_raises_forecast(model, history):
    with_spike = modify_hourly_values(history, lambda values: values[-1].fill(300))

    assert (
        predict_pm25(model, with_spike, [history.end])[0, :, 0]
        > predict_pm25(model, history, [history.end])[0, :, 0] + 50
    ).all()


def test_forecast_is_capped_relative_to_window_peak(model, history):
    diverging_model = load_model(dump_model(model))
    diverging_model.weights_[-1] += 5
    peaks = history.hourly.get_window(history.end, 28 * 24, CITIES)[..., 0].max(axis=0)

    np.testing.assert_allclose(
        predict_pm25(diverging_model, history, [history.end])[0].max(axis=1), 1.5 * (peaks + 15) - 15, rtol=1e-5
    )


def test_warm_fit_keeps_modes_updates_weights_and_does_not_mutate_previous(model, history, training_history):
    original_bytes = dump_model(model)

    warm = fit_model(history.until(training_history.end + DAY), previous=load_model(original_bytes))

    np.testing.assert_array_equal(warm.extractor_.centres, model.extractor_.centres)
    assert 0 < np.abs(warm.weights_[-2] - model.weights_[-2]).max() < 0.01
    assert dump_model(fit_model(history.until(training_history.end + DAY), previous=model)) == dump_model(warm)
    assert dump_model(model) == original_bytes


@pytest.mark.parametrize(
    ("days", "settings"), [(-1, {}), (31, {}), (1, {"epochs": 3})], ids=["later data", "expired", "other settings"]
)
def test_incompatible_previous_fit_is_ignored(model, history, training_history, days, settings):
    fit_history = history.until(training_history.end + days * DAY)

    assert dump_model(fit_model(fit_history, previous=model, **settings)) == dump_model(
        fit_model(fit_history, **settings)
    )


def test_doubled_history_forces_cold_start(model, training_history):
    before_backfill = fit_model(modify_hourly_values(training_history, lambda values: values[: -25 * 24].fill(np.nan)))

    assert dump_model(fit_model(training_history, previous=before_backfill)) == dump_model(model)


def test_history_without_pm25_raises(training_history):
    with pytest.raises(InsufficientDataError, match=r"hours of PM2\.5 .* has 0"):
        fit_model(modify_hourly_values(training_history, lambda values: values[..., 0].fill(np.nan)))


def test_constant_series_gives_constant_forecast(training_history):
    constant_history = modify_hourly_values(training_history, lambda values: values.fill(20))

    np.testing.assert_allclose(
        predict_pm25(fit_model(constant_history), constant_history, [constant_history.end]), 20, atol=1
    )


def test_layer_sizes_of_paper_are_configurable(training_history):
    loaded = load_model(dump_model(fit_model(training_history, units=[100, 50], learning_rate=0.008, epochs=1)))

    assert [recurrent.shape for recurrent in loaded.weights_[1:6:3]] == [(100, 400), (50, 200)]
    assert np.isfinite(predict_pm25(loaded, training_history, [training_history.end])).all()


def test_numpy_inference_matches_keras():
    rng = np.random.default_rng(0)
    keras_network = network.build_network(lag_count=6, component_count=4, context_size=3, units=(7, 5), seed=0)
    keras_network.set_weights([rng.normal(0, 0.5, weights.shape) for weights in keras_network.get_weights()])
    inputs = [rng.normal(size=shape).astype(np.float32) for shape in [(9, 6, 4), (9, 3)]]

    np.testing.assert_allclose(
        network.run_network(keras_network.get_weights(), *inputs), keras_network(inputs), atol=1e-4
    )


def test_fit_with_other_format_version_is_rejected(model, monkeypatch):
    data = dump_model(model)
    monkeypatch.setattr("airq_core.models.poa_vmd_lstm.model.FORMAT_VERSION", 99)

    with pytest.raises(DamagedFitError, match="this version reads 99"):
        load_model(data)


def test_memory_is_bounded_over_500_loads_and_forecasts(model, history):
    data = dump_model(model)
    rss_samples = []
    for cycle_count in 50, 450:
        for cycle in range(cycle_count):
            predict_pm25(load_model(data), history, [history.end - cycle * HOUR])
        gc.collect()
        rss_samples.append(psutil.Process().memory_info().rss)

    assert rss_samples[1] - rss_samples[0] < 10e6


def test_forecasting_imports_neither_tensorflow_nor_numba(model, tmp_path):
    (tmp_path / "fit.zip").write_bytes(dump_model(model))
    script = f"""
import pathlib, sys
from airq_core.history import History
from airq_core.models.saving import load_model
from tests.support.synthetic_air import CITIES, make_hourly_observations
history = History.from_tables(make_hourly_observations(days=10))
stored = pathlib.Path({str(tmp_path / "fit.zip")!r}).read_bytes()
rows = sum(len(load_model(stored).forecast(history, CITIES, [hour], "hourly")) for hour in history.hourly.times[-24:])
print(rows, *{{"tensorflow", "keras", "numba"}} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)

    assert (result.stdout.split(), result.stderr) == ([str(24 * 3 * 72)], "")
