"""The AQI and the primary pollutant that `regional` derives from joint samples."""

from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.models.regional.aqi import fill_aqi
from airq_core.models.regional.config import CONFIG

CLEAN_GASES = [5, 10, 0.3, 10]
INDEPENDENT = np.eye(6)


def make_forecast_with_aqi(q10, median, q90, correlation=INDEPENDENT):
    forecast = Forecast.create_empty("daily", [datetime(2024, 1, 1)], ["北京"], range(1))
    forecast.q10[..., :AQI_INDEX] = q10
    forecast.value[..., :AQI_INDEX] = median
    forecast.q90[..., :AQI_INDEX] = q90
    fill_aqi(forecast, correlation)
    return forecast


def test_aqi_is_raised_towards_the_median_of_the_maximum_of_two_equal_sub_indices():
    # Both have sub-indices of 50, 100 and 200. Their maximum has its median at their 0.707 quantile, which on a
    # logistic curve is 0.401 of the way to q90.
    forecast = make_forecast_with_aqi([35, 50, *CLEAN_GASES], [75, 150, *CLEAN_GASES], [150, 350, *CLEAN_GASES])

    expected = 110 * (210 / 110) ** (CONFIG.aqi.lift * 0.401) - 10
    assert forecast.value[0, 0, 0, AQI_INDEX] == pytest.approx(expected, abs=3)


def test_primary_pollutant_is_the_most_frequent_among_polluted_samples():
    # PM10's sub-index is almost certainly about 52. PM2.5's is under 50 in most samples, but reaches 150.
    polluted = make_forecast_with_aqi([15, 40, *CLEAN_GASES], [34, 50, *CLEAN_GASES], [115, 60, *CLEAN_GASES])
    clean = make_forecast_with_aqi([5, 10, *CLEAN_GASES], [10, 20, *CLEAN_GASES], [20, 40, *CLEAN_GASES])

    assert polluted.primary.ravel().tolist() == [True] + [False] * 5
    assert not clean.primary.any()


@settings(max_examples=30)
@given(arrays(float, (3, 6), elements=st.floats(0, 2000)))
def test_aqi_quantiles_never_cross(values):
    forecast = make_forecast_with_aqi(*np.sort(values, axis=0), correlation=(np.eye(6) + 1) / 2)

    assert 0 <= forecast.q10[..., AQI_INDEX] <= forecast.value[..., AQI_INDEX] <= forecast.q90[..., AQI_INDEX] <= 500
