"""Tests of the `ghmm` model: its leads, editions, input search and daily update."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import InsufficientDataError
from airq_core.history import History, Panel
from airq_core.models.ghmm.model import Ghmm
from airq_core.models.saving import dump_model, load_model
from airq_core.settings.models import ModelSettings
from tests.models.contract import ModelContract
from tests.support.synthetic_weather import CITY, make_wind_driven_history, make_wind_driven_tables


class TestContract(ModelContract):
    name = "ghmm"


def create_ghmm(**settings):
    return Ghmm(ModelSettings(ghmm=settings))


def predict_aqi(model, history, origin=None):
    return model.predict(history, [CITY], pd.DatetimeIndex([origin or history.end]), "daily").value[0, 0, :, AQI_INDEX]


def build_history(length, start="2023-01-01", **columns):
    """Build a daily history directly from a panel, because the stuck-sensor check would drop constant columns."""
    concentrations = dict(zip(POLLUTANTS, [10, 10, 3, 10, 0.3, 20], strict=True)) | columns
    values = np.column_stack([np.broadcast_to(concentrations[name], length) for name in POLLUTANTS]).astype(float)
    first_day = datetime.fromisoformat(start)
    template = History.from_tables(make_wind_driven_tables(days=1)[0])
    return replace(template, end=first_day + length * DAY, daily=Panel("daily", first_day, (CITY,), values[:, None]))


@pytest.fixture(scope="module")
def history():
    return make_wind_driven_history(days=160)


@pytest.fixture(scope="module")
def fitted(history):
    return create_ghmm(window_days=100, inputs=["no2"]).fit(history.until(history.end - 40 * DAY), [CITY])


def test_lead_0_is_one_step_after_last_complete_day():
    history = build_history(121, pm25=np.resize([35, 75, 115], 121))  # AQI 50, 100, 150, ..., 50
    model = create_ghmm(inputs=[]).fit(history, [CITY])

    for origin in (history.end, history.end + 17 * HOUR):
        np.testing.assert_allclose(predict_aqi(model, history, origin), [100, 150, 50, 100, 150, 50])


def test_missing_last_day_adds_one_step():
    history = build_history(121, pm25=np.resize([35, 75, 115], 121))
    model = create_ghmm(inputs=[]).fit(history, [CITY])

    np.testing.assert_allclose(predict_aqi(model, history, history.end + DAY), [150, 50, 100, 150, 50, 100])


def test_indirect_mode_returns_largest_sub_index():
    history = build_history(120, pm25=np.resize([35, 115], 120), o3=np.resize([160, 100], 120))
    model = create_ghmm(mode="indirect", inputs=[]).fit(history, [CITY])

    assert [predictor.inputs for predictor in model.predictors_] == [(name,) for name in POLLUTANTS]
    np.testing.assert_allclose(predict_aqi(model, history), [100, 150] * 3)


def test_each_lead_uses_edition_of_its_valid_day():
    history = build_history(70, start="2025-12-19", pm25=70)
    model = create_ghmm(inputs=[]).fit(history, [CITY])

    assert history.end == datetime(2026, 2, 27)
    np.testing.assert_allclose(predict_aqi(model, history), [94, 94, 110, 110, 110, 110])


def test_edition_change_is_not_modelled_as_pollution_change():
    history = build_history(76, start="2025-12-19", pm25=70)
    model = create_ghmm(inputs=[]).fit(history.until(datetime(2026, 2, 25)), [CITY]).update(history)

    np.testing.assert_allclose(predict_aqi(model, history), [110] * 6)


def test_outlier_on_last_day_gives_valid_fit():
    pm25 = np.append(np.random.default_rng(0).normal(35, 1, 59), 500)
    history = build_history(60, pm25=pm25)

    model = load_model(dump_model(create_ghmm().fit(history, [CITY])))

    assert model.predictors_[0].hmm.is_valid()
    assert ((predict_aqi(model, history) > 0) & (predict_aqi(model, history) <= 500)).all()


@pytest.mark.parametrize("mode", ["direct", "indirect"])
def test_constant_and_collinear_inputs_give_finite_forecast(mode):
    pm10 = np.random.default_rng(0).integers(15, 50, 60)
    history = build_history(60, so2=3, pm10=pm10, o3=2 * pm10)  # the two sub-indices are equal

    model = create_ghmm(mode=mode, inputs=["so2", "pm10", "o3"]).fit(history, [CITY])

    assert np.isfinite(predict_aqi(model, history)).all()


def test_history_without_aqi_raises_with_day_count():
    with pytest.raises(InsufficientDataError, match="consecutive days with AQI and has 0"):
        create_ghmm().fit(build_history(80, o3=np.nan), [CITY])


def test_search_selects_informative_emission_in_any_unit():
    observations, _, emissions = make_wind_driven_tables(days=400, emission_effect=0.8)
    forecasts = []
    for unit_factor in (1, 1e-6):
        history = History.from_tables(observations, emissions=emissions.assign(nox=emissions["nox"] * unit_factor))
        model = create_ghmm(inputs=["emitted_tsp", "emitted_nox"]).fit(history, [CITY])
        forecasts.append(predict_aqi(model, history))

        assert model.predictors_[0].inputs[:2] == ("aqi", "emitted_nox")
    np.testing.assert_allclose(*forecasts)


def test_stale_emissions_do_not_prevent_forecast():
    history = make_wind_driven_history(days=400, emission_effect=0.8)
    earlier = history.until(history.end - 10 * DAY)
    model = create_ghmm(inputs=["emitted_nox"]).fit(earlier, [CITY])
    with_stale_emissions = replace(history, emissions=earlier.emissions)

    assert np.isfinite(predict_aqi(model.update(with_stale_emissions), with_stale_emissions)).all()


def test_update_keeps_window_length_and_does_not_mutate_model(fitted, history):
    original_bytes = dump_model(fitted)
    later_history = history.until(fitted.trained_through_ + DAY + 8 * HOUR)

    updated = fitted.update(later_history)

    assert dump_model(fitted) == original_bytes
    assert updated.trained_through_ == later_history.end
    np.testing.assert_array_equal(updated.window_[:, :6], later_history.daily.values[-100:, 0])
    assert not np.array_equal(updated.predictors_[0].hmm.means, fitted.predictors_[0].hmm.means)


def test_update_without_new_day_returns_same_model(fitted, history):
    assert fitted.update(history.until(fitted.trained_through_ + 23 * HOUR)) is fitted


def test_multi_day_update_equals_daily_updates(fitted, history):
    updated_daily = fitted
    for day in range(1, 36):
        updated_daily = load_model(dump_model(updated_daily), fitted.settings).update(
            history.until(fitted.trained_through_ + day * DAY)
        )

    assert dump_model(fitted.update(history.until(updated_daily.trained_through_))) == dump_model(updated_daily)


def test_update_reads_revised_day(fitted, history):
    later_history = history.until(fitted.trained_through_ + DAY)
    revised = later_history.daily.values.copy()
    revised[-5, 0, 0] = 123

    updated = fitted.update(replace(later_history, daily=replace(later_history.daily, values=revised)))

    assert updated.window_[-5, 0] == 123


def test_warm_fit_keeps_inputs_until_emissions_arrive():
    history = make_wind_driven_history(days=400, emission_effect=0.8)
    without_emissions = replace(history, emissions=history.emissions[:0])
    initial_fit = create_ghmm(inputs=["emitted_nox"]).fit(without_emissions.until(history.end - 14 * DAY), [CITY])

    warm, cold = (
        create_ghmm(inputs=["emitted_nox"]).fit(fit_history, [CITY], initial_fit)
        for fit_history in (without_emissions, history)
    )

    assert warm.cold_start_ == initial_fit.cold_start_
    assert (warm.predictors_[0].inputs, cold.predictors_[0].inputs) == (("aqi",), ("aqi", "emitted_nox"))
