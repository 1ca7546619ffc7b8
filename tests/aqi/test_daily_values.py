"""Daily concentrations from hourly ones."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from airq_core.aqi.daily_values import compute_daily_values


def compute_daily_value(pollutant_index, values):
    hours = np.full((24, 6), np.nan)
    hours[: len(values), pollutant_index] = values
    return compute_daily_values(hours)[pollutant_index]


def test_daily_mean_requires_twenty_hours():
    assert compute_daily_value(0, [40] * 20) == 40
    assert np.isnan(compute_daily_value(0, [40] * 19))


def test_ties_round_to_even():
    assert [
        compute_daily_value(0, [10, 11] * 12),
        compute_daily_value(0, [11, 12] * 12),
        compute_daily_value(4, [0.8, 0.9] * 12),
    ] == [10, 12, 0.8]


def test_incomplete_ozone_day_is_valid_only_above_the_limit():
    assert np.isnan(compute_daily_value(5, [160] * 12))
    assert compute_daily_value(5, [161] * 12) == 161


@given(st.lists(st.integers(1, 160), min_size=24, max_size=24), st.sets(st.integers(0, 23), max_size=7))
def test_ozone_equals_the_highest_pandas_rolling_mean(values, gaps):
    hours = pd.Series(values, dtype=float).mask(np.isin(range(24), list(gaps)))
    windows = hours.rolling(8, min_periods=6).mean()[7:]

    np.testing.assert_equal(
        compute_daily_value(5, hours), np.rint(round(windows.max(), 6)) if windows.count() >= 14 else np.nan
    )
