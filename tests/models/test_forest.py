"""Tests of the `forest` and `ghmm-forest` models, and of `TreeEnsemble`."""

import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor

from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.errors import InsufficientDataError
from airq_core.forecasting.members import SkipReason
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.models.forest import Forest
from airq_core.models.ghmm_forest import GhmmForest, compute_ghmm_weight
from airq_core.models.saving import dump_model, load_model
from airq_core.numerics.trees import TreeEnsemble
from tests.models.contract import ModelContract
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import CITY, make_weather_forecasts, make_wind_driven_tables


class TestForestContract(ModelContract):
    name = "forest"

    @pytest.fixture(scope="class")
    @classmethod
    def history(cls):
        observations = make_hourly_observations(days=120, cities=[CITY])
        _, weather, emissions = make_wind_driven_tables(days=120)
        weather["wind_speed"] = 150 / History.from_tables(observations).daily.values[:, 0, 0]
        return History.from_tables(
            observations, weather=pd.concat([weather, make_weather_forecasts(weather)]), emissions=emissions
        )

    @pytest.fixture(scope="class")
    @classmethod
    def origins(cls, history):
        return pd.DatetimeIndex([history.end - 9 * DAY - 7 * HOUR, history.end - 7 * DAY])

    def test_loaded_fit_uses_weather_of_its_city(self, model):
        assert load_model(dump_model(model)).uses_weather(CITY)

    def test_observed_weather_is_not_used_as_forecast(self, model, history, origins):
        weather = history.guidance.table()
        observed = replace(history, guidance=Guidance.from_table(weather[weather["issued_at"] > weather["valid_at"]]))

        with pytest.raises(InsufficientDataError, match="needs a weather forecast for 北京"):
            model.predict(observed, [CITY], origins, "daily")


class TestFusionContract(TestForestContract):
    name = "ghmm-forest"

    def test_forecast_is_weighted_mean_that_favours_better_member(self, model, history, origins):
        ghmm, forest, fused = (
            member.predict(history, [CITY], origins, "daily").value[..., AQI_INDEX]
            for member in (model.ghmm_, model.forest_, model)
        )

        np.testing.assert_allclose(fused, model.weights_ * ghmm + (1 - model.weights_) * forest)
        assert model.weights_.mean() < 0.5


def compute_holdout_mae(history, lead=1):
    """Fit a forest before the last 40 origins, and return its MAE from them at `lead`."""
    origins = pd.date_range(end=history.end - 2 * DAY - 7 * HOUR, periods=40)
    forecast = Forest().fit(history.until(origins[0]), [CITY]).predict_aqi(history, CITY, origins)[:, lead]
    return np.abs(forecast - history.daily.table(CITY)["aqi"][origins.normalize() + lead * DAY]).mean()


def test_forest_trains_on_stored_weather_forecasts():
    observations, weather, _ = make_wind_driven_tables(days=200)
    forecasts = make_weather_forecasts(weather).eval("wind_speed = wind_speed + 5")  # a bias in the forecasts only
    with_all_forecasts = History.from_tables(observations, weather=pd.concat([weather, forecasts]))
    recent_forecasts = forecasts[forecasts["valid_at"] > with_all_forecasts.end - 42 * DAY]

    mae_from_observed_weather = compute_holdout_mae(
        History.from_tables(observations, weather=pd.concat([weather, recent_forecasts]))
    )

    assert compute_holdout_mae(with_all_forecasts) < 0.6 * mae_from_observed_weather


def test_emissions_reduce_error():
    observations, weather, emissions = make_wind_driven_tables(days=300, emission_effect=0.8)
    weather = make_weather_forecasts(weather)
    earlier_emissions = emissions.assign(date=emissions["date"] - DAY)

    mae_without_emissions = compute_holdout_mae(History.from_tables(observations, weather=weather))

    assert (
        compute_holdout_mae(History.from_tables(observations, weather=weather, emissions=earlier_emissions))
        < 0.8 * mae_without_emissions
    )


def test_each_lead_uses_edition_of_its_valid_day():
    observations, weather, _ = make_wind_driven_tables(days=90, start="2025-12-10")
    constant_observations = observations.assign(pm25=np.resize([69.9, 70.1], 90), pm10=observations["pm10"] / 10)
    history = History.from_tables(
        constant_observations, weather=make_weather_forecasts(weather), end=datetime(2026, 2, 27, 17)
    )

    aqi = Forest().fit(history, [CITY]).predict_aqi(history, CITY, pd.DatetimeIndex([history.end]))

    np.testing.assert_allclose(aqi[0], [94, 94, 110, 110, 110, 110])


def test_missing_weather_raises_before_heavy_imports():
    script = """
import sys
from airq_core.errors import InsufficientDataError
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.models.registry import model_class
from tests.support.synthetic_weather import CITY, make_wind_driven_tables

for name in ("forest", "ghmm-forest"):
    try:
        model_class(name)().fit(History.from_tables(make_wind_driven_tables()[0]), [CITY])
    except InsufficientDataError as error:
        print("with both AQI and weather" in str(error), {"sklearn", "hmmlearn", "numba"} & set(sys.modules))
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert output.splitlines() == ["True set()"] * 2


def test_insufficient_weather_for_validation_is_reported_as_missing_data():
    observations, weather, _ = make_wind_driven_tables(days=150)

    with pytest.raises(InsufficientDataError, match=r"keeps the last 31 days .* has 39") as raised:
        GhmmForest().fit(History.from_tables(observations, weather=weather[-70:]), [CITY])

    assert not SkipReason.from_error(raised.value).broken


def test_ghmm_weight_ignores_missing_and_zero_error_days():
    observed, ghmm, forest = np.array([[100, 90, 130], [60, 70, 50], [80, 80, 80], [np.nan, 1, 2]]).T

    assert compute_ghmm_weight(ghmm, forest, observed) == (30 / 40 + 10 / 20) / 2
    assert compute_ghmm_weight(ghmm[2:], forest[2:], observed[2:]) == 0.5


def test_tree_ensemble_matches_scikit_learn():
    features = np.random.default_rng(0).normal(size=(300, 5)).round(1)
    forest = RandomForestRegressor(10, random_state=0).fit(features[:200], features[:200].prod(axis=1))

    np.testing.assert_allclose(
        TreeEnsemble.from_estimators(forest.estimators_).predict(features), forest.predict(features)
    )
