"""Tests of the forecast simulator that the demonstration, the benchmarks and the tests share."""

import numpy as np
import pandas as pd
import pytest

from airq_app.demo.forecast_simulator import ForecastSimulator
from airq_core.clock import DAY

DAYS = pd.date_range("2010-01-01", periods=3000)
OBSERVED = pd.DataFrame({"wind_speed": np.random.default_rng(0).normal(5, 1, len(DAYS))}, DAYS)
CORRELATIONS = pd.DataFrame({"wind_speed": [1.0, 0.8, 0.4]})


@pytest.mark.parametrize(("lead_days", "expected"), [(0, 1.0), (1, 0.8), (2, 0.4), (9, 0.4)])
def test_daily_forecast_has_the_correlation_of_its_lead(lead_days, expected):
    forecast = ForecastSimulator(OBSERVED, CORRELATIONS, DAY).simulate_values(DAYS, DAYS - lead_days * DAY)

    assert forecast["wind_speed"].corr(OBSERVED["wind_speed"]) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("period_count", [-2, 3])
def test_times_outside_the_series_wrap_around(period_count):
    days = DAYS + period_count * len(DAYS) * DAY

    forecast = ForecastSimulator(OBSERVED, CORRELATIONS, DAY).simulate_values(days, days)

    np.testing.assert_allclose(forecast, OBSERVED)
