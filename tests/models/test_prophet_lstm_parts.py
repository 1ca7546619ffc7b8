"""Tests of Prophet–LSTM's calendar terms, Prophet baseline, fusion weight and NumPy network."""

import tempfile
from pathlib import Path

import cmdstanpy
import holidays
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.models.prophet_lstm.baseline import ProphetBaseline, fit_prophet
from airq_core.models.prophet_lstm.calendar import (
    CALENDAR_TERMS,
    HOLIDAY_TERMS,
    compute_calendar_terms,
    estimate_days_off,
)
from airq_core.models.prophet_lstm.fusion import find_fusion_weight, fuse_forecasts
from airq_core.models.prophet_lstm.network import run_forward_pass


def make_day_range(first_day, count):
    return np.datetime64(first_day) + np.arange(count)


def compute_seasonal_cycle(days):
    return 4 + 0.5 * np.cos(2 * np.pi * days.astype(int) / 365.25)


def add_noise(values):
    return values + np.random.default_rng(0).normal(0, 0.05, len(values))


def fit_baseline(days, values, growth="linear"):
    return ProphetBaseline.fit(days, values[:, None], growth, np.array([0.8]))


@pytest.mark.parametrize(
    ("day", "expected"),
    [
        ("2021-02-12", ["spring_festival_day", "spring_festival_week"]),
        ("2021-02-11", ["spring_festival_week"]),
        ("2021-02-26", ["after_spring_festival"]),
        ("2023-01-22", ["spring_festival_day", "spring_festival_week"]),
        ("2023-10-03", ["other_holiday"]),
        ("2023-12-25", []),
        ("2036-10-07", ["other_holiday"]),
        ("2036-05-05", ["other_holiday"]),
        ("2036-10-09", []),
        ("2029-12-31", ["other_holiday"]),  # before a New Year's Day on a Tuesday
    ],
)
def test_holiday_terms_follow_chinese_calendar(day, expected):
    terms = dict(zip(CALENDAR_TERMS, compute_calendar_terms(make_day_range(day, 1))[0], strict=True))

    assert [name for name in HOLIDAY_TERMS if terms[name]] == expected


@pytest.mark.parametrize("year", [2025, 2026, 2027])
def test_estimated_days_off_match_announced_years(year):
    announced = holidays.country_holidays("CN", years=year, language="en_US")
    if year not in announced.special_public_holidays:
        pytest.skip(f"holidays {holidays.__version__} predates the announcement for {year}")
    statutory = {day: name for day, name in announced.items() if "Day off" not in name}

    added = estimate_days_off(statutory, year) - set(statutory)

    assert added == {day for day in set(announced) - set(statutory) if day.month != 2}


def test_baseline_matches_prophet_with_builtin_seasonalities():
    days = make_day_range("2019-01-01", 800)
    table = pd.DataFrame({"ds": days, "y": add_noise(compute_seasonal_cycle(days) + np.linspace(0, -1, 800))})

    expected = fit_prophet(table, {}, yearly_seasonality=4, weekly_seasonality=2).predict(table)["yhat"]

    assert np.abs(fit_baseline(days, table["y"].to_numpy()).predict(days)[:, 0] - expected).mean() < 0.01


@pytest.mark.parametrize("growth", ["linear", "logistic"])
def test_baseline_extrapolates_seasons_and_spring_festival(growth):
    days = make_day_range("2018-01-01", 1461)
    true_values = compute_seasonal_cycle(days) + 0.8 * np.isin(
        days, np.array(["2018-02-16", "2019-02-05", "2020-01-25", "2021-02-12"], "M8[D]")
    )

    baseline = fit_baseline(days[:1096], add_noise(true_values)[:1096], growth)

    np.testing.assert_allclose(baseline.predict(days[1096:])[:, 0], true_values[1096:], atol=0.15)


def test_partial_year_fits_no_yearly_cycle():
    days = make_day_range("2023-01-01", 150)

    forecast = fit_baseline(days, add_noise(compute_seasonal_cycle(days))).predict(make_day_range("2023-06-01", 400))

    np.testing.assert_allclose(forecast, compute_seasonal_cycle(days)[-1], atol=0.2)


def test_repeated_fits_leave_no_temporary_files(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    stan_directory = Path(cmdstanpy._TMPDIR)
    original_files = set(stan_directory.rglob("*"))
    table = pd.DataFrame({"ds": make_day_range("2023-01-01", 100), "y": add_noise(np.ones(100))})

    for _ in range(50):
        fit_prophet(table, {}, growth="flat")

    assert set(stan_directory.rglob("*")) == original_files
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("growth", ["linear", "logistic"])
def test_constant_series_gives_constant_baseline(growth):
    days = make_day_range("2023-01-01", 120)

    np.testing.assert_allclose(fit_baseline(days, np.full(120, 2.0), growth).predict(days + 30), 2, atol=0.01)


def compute_optimal_weight(prophet, lstm, observed):
    """Compute the weighted median that minimises the absolute error, Σ |P − L| × |w − (y − L) / (P − L)|."""
    difference = prophet - lstm
    return np.clip(
        np.quantile((observed - lstm) / difference, 0.5, weights=np.abs(difference), method="inverted_cdf"), 0, 1
    )


@given(st.integers(0, 10_000), st.integers(1, 300), st.floats(-0.5, 1.5))
def test_swarm_and_grid_searches_find_optimal_weight(seed, days, true_weight):
    rng = np.random.default_rng(seed)
    prophet, lstm = rng.uniform(10, 150, (2, days))
    observed = true_weight * prophet + (1 - true_weight) * lstm + rng.normal(0, 10, days)
    expected = compute_optimal_weight(prophet, lstm, observed)

    assert find_fusion_weight(prophet, lstm, observed, "pso", seed) == pytest.approx(expected, abs=1e-3)
    assert find_fusion_weight(prophet, lstm, observed, "grid", seed) == pytest.approx(expected, abs=0.1)


def test_fusion_weight_applies_to_prophet():
    assert fuse_forecasts(0.25, np.array([100.0]), np.array([20.0])) == 40


def test_weight_search_ignores_days_with_missing_values():
    prophet = np.array([100, 100, np.nan])
    lstm = np.array([0.0, 0, 0])

    assert find_fusion_weight(prophet, lstm, np.array([30, np.nan, 90]), "grid", 0) == pytest.approx(0.3)
    assert find_fusion_weight(prophet, lstm, np.full(3, np.nan), "pso", 0) == 0


def test_numpy_inference_matches_keras():
    from airq_core.models.prophet_lstm.training import L2_PENALTIES, build_network

    rng = np.random.default_rng(0)
    network = build_network(units=5, seed=0)
    network.set_weights([rng.normal(0, 0.5, array.shape) for array in network.get_weights()])
    inputs = rng.normal(size=(3, 14, 6)).astype("float32")

    weights = dict(zip(L2_PENALTIES, network.get_weights(), strict=True))
    np.testing.assert_allclose(run_forward_pass(weights, inputs), network(inputs), atol=1e-4)
