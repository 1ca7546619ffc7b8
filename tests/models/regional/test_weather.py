"""The skill of weather sources, their fusion, and learning from observed weather."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.history.observed_values import build_observed_forecast
from airq_core.models.regional.features.guidance import _compute_advection
from airq_core.models.regional.features.guidance_series import create_observed_series, create_weather_series
from airq_core.models.regional.features.weather.estimation import estimate_weather_skill
from airq_core.models.regional.features.weather.fusion import fuse_sources
from airq_core.models.regional.features.weather.simulation import simulate_forecasts
from airq_core.models.regional.features.weather.skill import Combination, combine_forecasts
from airq_core.models.regional.model import Regional
from airq_core.models.saving import dump_model, load_model
from airq_core.verification.scores import coverage, mae
from tests.models.contract import assert_forecasts_close

CITIES = ["北京", "广州", "成都", "哈尔滨", "兰州", "上海", "乌鲁木齐", "昆明"]  # each in its own region
DATES = pd.date_range("2023-01-01", periods=240)
FIELDS = ["humidity"]
GOOD = np.array([0.96, 0.94, 0.91, 0.86, 0.80, 0.73])  # the anomaly correlation by lead
POOR = np.array([0.70, 0.66, 0.59, 0.49, 0.39, 0.28])
PM25 = POLLUTANTS.index("pm25")
# [date, city] standardised anomalies of the humidity, which drive the pollution.
TRUTH = lfilter([0.75**0.5], [1, -0.5], np.random.default_rng(0).normal(size=(len(DATES), len(CITIES))), axis=0)
ORIGINS = DATES[170:230]
ORIGIN_HOURS = ORIGINS.to_numpy().astype("M8[h]")


def make_forecasts(source, correlations, seed, first_day=0, *, bias=0, amplitude=1):
    """Return issues from each midnight, whose errors are independent of each other."""
    days, leads, cities = np.mgrid[first_day : len(DATES) - 6, :6, : len(CITIES)].reshape(3, -1)
    errors = np.sqrt(1 - correlations[leads] ** 2) * np.random.default_rng(seed).normal(size=len(days))
    humidity = 50 + bias + 10 * amplitude * (correlations[leads] * TRUTH[days + leads, cities] + errors)
    times = {"issued_at": DATES[days], "valid_at": DATES[days + leads]}
    return pd.DataFrame({"city": np.take(CITIES, cities), "source": source, "humidity": humidity} | times)


def make_observed_weather(day_count):
    days, cities = np.mgrid[:day_count, : len(CITIES)].reshape(2, -1)
    table = pd.DataFrame({"city": np.take(CITIES, cities), "valid_at": DATES[days], "issued_at": DATES[days] + DAY})
    return table.assign(source="observed", humidity=50 + 10 * TRUTH[days, cities])


@pytest.fixture(scope="module")
def make_history():
    logs = 0.4 * TRUTH.ravel() + np.random.default_rng(1).normal(0, 0.15, TRUTH.size)
    keys = {"observed_at": DATES.repeat(len(CITIES)), "city": CITIES * len(DATES), "resolution": "daily"}
    history = History.from_tables(pd.DataFrame(keys | {"pm25": 50 * np.exp(logs)}))
    return lambda *tables: replace(history, guidance=Guidance.from_table(pd.concat(tables).assign(resolution="daily")))


def estimate_skill(history):
    return estimate_weather_skill(history.until(ORIGINS[0]), FIELDS, "daily")


def fuse_weather(history):
    return fuse_sources(create_weather_series(history, CITIES, FIELDS, "daily"), estimate_skill(history), ORIGIN_HOURS)


def compute_truth_correlation(estimate, lead):
    return np.corrcoef(estimate.anomalies[:, :, 1 + lead, 0].ravel(), TRUTH[170 + lead : 230 + lead].ravel())[0, 1]


@given(st.lists(st.floats(0.1, 0.95), min_size=1, max_size=4), st.floats(0, 0.9))
def test_combination_equals_generalised_least_squares_unless_a_weight_is_negative(correlations, error_correlation):
    signal = np.array(correlations)
    error_sizes = np.sqrt(1 - signal**2)
    shared = np.where(np.eye(len(signal)), 1, error_correlation)
    covariance = np.outer(signal, signal) + np.outer(error_sizes, error_sizes) * shared
    expected_weights = np.linalg.solve(covariance, signal)
    forecasts = [Combination(*pair) for pair in zip(np.eye(len(signal)), signal, strict=True)]

    combined = combine_forecasts([*forecasts, Combination(np.full(len(signal), np.nan), 0.9)], error_correlation)

    weights = combined.anomalies * combined.correlation
    assert weights @ covariance @ weights == pytest.approx(weights @ signal, abs=1e-4)  # it is calibrated
    assert combined.correlation[0] >= signal.max() - 1e-4
    if (expected_weights >= 0).all():
        assert weights == pytest.approx(expected_weights, abs=1e-4)


@pytest.mark.parametrize("correlations", [GOOD, POOR])
@pytest.mark.parametrize("observed_days", [0, 170])
def test_skill_by_lead_is_recovered_with_or_without_observed_weather(make_history, correlations, observed_days):
    history = make_history(make_forecasts("wrf", correlations, 2), make_observed_weather(observed_days))

    skill = estimate_skill(history).sources["wrf"]

    assert skill.get_correlation(np.arange(6) + 0.5)[:, 0] == pytest.approx(correlations, abs=0.08)


def test_bias_and_amplitude_are_measured_against_observed_weather(make_history):
    history = make_history(make_forecasts("wrf", GOOD, 2, bias=13, amplitude=2), make_observed_weather(170))

    skill = estimate_skill(history).sources["wrf"]

    assert skill.bias == pytest.approx([1], abs=0.1)  # the humidity's scale is 13
    assert skill.amplitude[:6, 0] == pytest.approx(2, abs=0.2)


def test_biased_copy_of_a_source_hardly_changes_the_estimate(make_history):
    first = make_forecasts("a", POOR, 2)

    expected = fuse_weather(make_history(first))
    both = fuse_weather(make_history(first, make_forecasts("b", POOR, 2, bias=30)))

    assert np.nanmean(np.abs(both.anomalies - expected.anomalies)) < 0.03
    np.testing.assert_allclose(both.usual_values, expected.usual_values, atol=0.02)


@pytest.mark.parametrize("names", [("a", "b", "c"), ("ens-m00", "ens-m01", "ens-m02")])
def test_independent_sources_or_members_improve_the_estimate(make_history, names):
    tables = [make_forecasts(name, POOR, seed) for seed, name in enumerate(names, 2)]

    single = fuse_weather(make_history(tables[0]))
    fused = fuse_weather(make_history(*tables))

    assert compute_truth_correlation(fused, 2) > compute_truth_correlation(single, 2) + 0.08
    assert fused.disagreement[:, :, 1:7].mean() == pytest.approx(1, abs=0.25)


def test_poor_source_does_not_degrade_a_good_one(make_history):
    good = make_forecasts("a", GOOD, 2)

    fused = fuse_weather(make_history(good, make_forecasts("b", POOR / 3, 3)))

    assert compute_truth_correlation(fused, 2) > compute_truth_correlation(fuse_weather(make_history(good)), 2) - 0.01


def test_advection_is_the_wind_times_the_gradients_of_the_same_place():
    smoothed_air = np.arange(24.0).reshape(1, 2, 2, 3, 2)  # [origin, place, scale, mean or gradient, field]
    eastward_wind = np.array([[[1.0], [0.0]]])
    northward_wind = np.array([[[0.0], [2.0]]])

    advection = _compute_advection(eastward_wind, northward_wind, smoothed_air)

    assert advection[0, :, 0].tolist() == [[2, 3, 8, 9], [32, 34, 44, 46]]


def test_members_beyond_the_tenth_are_not_read(make_history):
    history = make_history(*(make_forecasts(f"ens-m{number:02}", POOR, 2, first_day=230) for number in range(1, 51)))

    series = create_weather_series(history, CITIES, FIELDS, "daily")

    assert {name: len(source.members) for name, source in series.items()} == {"ens": 10}


def test_simulated_forecasts_have_the_requested_correlation(make_history):
    series = create_observed_series(make_history(make_observed_weather(240)), CITIES, FIELDS, "daily")
    correlations = np.linspace(0.95, 0.4, 12)[:, None]

    estimate = simulate_forecasts(series, correlations, ORIGIN_HOURS, np.random.default_rng(0))

    assert [compute_truth_correlation(estimate, lead) for lead in (0, 4, 8)] == pytest.approx([0.9, 0.7, 0.5], abs=0.1)


@pytest.mark.slow
class TestNewInstallation:
    """The fit has 163 days of observed weather and one week of forecasts."""

    @pytest.fixture(scope="class")
    @classmethod
    def tables(cls):
        return make_observed_weather(240), make_forecasts("gfs", GOOD, 2, first_day=163)

    @pytest.fixture(scope="class")
    @classmethod
    def model(cls, make_history, tables):
        return load_model(dump_model(Regional().fit(make_history(*tables).until(ORIGINS[0]), CITIES)))

    def test_forecasts_reduce_the_error_with_calibrated_intervals(self, model, make_history, tables):
        history = make_history(*tables)
        index = (..., slice(6), PM25)
        observed = build_observed_forecast(history, CITIES, ORIGINS, "daily").value[index]

        guided = model.predict(history, CITIES, ORIGINS, "daily")
        unguided = model.predict(make_history(tables[0]), CITIES, ORIGINS, "daily")

        assert mae(guided.value[index], observed) < 0.7 * mae(unguided.value[index], observed)
        assert 0.72 < coverage(guided.q10[index], guided.q90[index], observed) < 0.88

    def test_later_observed_weather_and_sources_do_not_change_the_forecast(self, model, make_history, tables):
        later_source = make_forecasts("wrf", POOR, 3, first_day=171)
        known_tables = [table[table["issued_at"] <= ORIGINS[0]] for table in tables]
        arguments = (CITIES, ORIGINS[:1], "daily")

        expected = model.predict(make_history(*known_tables).until(ORIGINS[0]), *arguments)

        assert_forecasts_close(model.predict(make_history(*tables, later_source), *arguments), expected)

    def test_disagreeing_source_widens_the_interval(self, model, make_history, tables):
        def compute_log_width(amplitude):
            second = make_forecasts("wrf", GOOD, 2, first_day=163, amplitude=amplitude)
            forecast = model.predict(make_history(*tables, second), CITIES, ORIGINS, "daily")
            return np.log(forecast.q90 / forecast.q10)[..., :6, PM25].mean()

        assert compute_log_width(-1) > 1.3 * compute_log_width(1)

    def test_inputs_name_the_observed_weather_and_the_source(self, model):
        (source,) = model.inputs.weather_sources

        assert (model.inputs.observation_days, model.inputs.observed_weather_days) == (170, 170)
        assert (source.name, source.days, source.member_count) == ("gfs", 8, 1)
        assert source.skill[0] == pytest.approx(GOOD[0], abs=0.05)
