"""Building a `History` from tables, and cutting it at an origin."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.clock import HOUR
from airq_core.errors import UsageError
from airq_core.history import History
from tests.support.synthetic_air import make_hourly_observations

HOURLY_ROWS = pd.DataFrame(
    {
        "city": "北京",
        "resolution": "hourly",
        "observed_at": pd.date_range("2024-01-01 00:00", periods=25, freq="h"),
        "pm25": [900, *range(2, 50, 2)],
    }
)
EIGHT_DAYS = make_hourly_observations(days=8)


def get_daily_pm25(table, end=datetime(2024, 1, 2)):
    """Return the daily PM2.5 of 1 January 2024 as it is known at `end`."""
    return History.from_tables(table, end=end).daily.get_window(datetime(2024, 1, 1), 1)[0, 0, 0]


def test_a_day_averages_hours_1_to_24_and_is_visible_once_it_has_ended():
    assert get_daily_pm25(HOURLY_ROWS) == 25
    assert np.isnan(get_daily_pm25(HOURLY_ROWS, end=datetime(2024, 1, 1, 23)))


@pytest.mark.parametrize(("source", "expected"), [("cnemc", 30), ("aqistudy", 25)])
def test_only_an_official_day_outranks_its_hours(source, expected):
    day = {"city": "北京", "resolution": "daily", "observed_at": datetime(2024, 1, 1), "pm25": 30, "source": source}

    assert get_daily_pm25(pd.concat([HOURLY_ROWS, pd.DataFrame([day])])) == expected


@given(st.integers(0, 8 * 24 - 1))
def test_until_equals_a_history_built_from_truncated_observations(hours):
    origin = datetime(2023, 1, 1, 1) + hours * HOUR

    sliced = History.from_tables(EIGHT_DAYS).until(origin)
    truncated = History.from_tables(EIGHT_DAYS[EIGHT_DAYS["observed_at"] <= origin])

    np.testing.assert_array_equal(sliced.hourly.values, truncated.hourly.values)
    np.testing.assert_array_equal(sliced.daily.values, truncated.daily.values)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.concat([HOURLY_ROWS, HOURLY_ROWS[:1]]), "twice"),
        (HOURLY_ROWS.drop(columns="city"), "column named city"),
        (HOURLY_ROWS.assign(resolution="weekly"), "'weekly'"),
        (HOURLY_ROWS[:0], "no observations"),
        (HOURLY_ROWS.assign(observed_at=HOURLY_ROWS["observed_at"] + HOUR / 2), "not on the hour"),
        (HOURLY_ROWS.assign(resolution="daily"), "not a date"),
    ],
)
def test_from_tables_rejects_an_invalid_table_with_the_cause(table, message):
    with pytest.raises(UsageError, match=message):
        History.from_tables(table)
