"""DataFrames use the parsers of files, in a strict mode that rejects whatever would need a flag."""

from datetime import datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.errors import UsageError
from airq_core.tabular.numbers import parse_numbers
from airq_core.tabular.schemas import to_beijing_times

BEIJING = timezone(timedelta(hours=8))


@settings(max_examples=50, derandomize=True)
@given(st.datetimes(datetime(2013, 1, 1), datetime(2099, 1, 1)), st.integers(-24, 28), st.sampled_from(" T"))
def test_iso_text_agrees_with_the_standard_library(time, half_hours, separator):
    time = time.replace(tzinfo=timezone(timedelta(minutes=30 * half_hours)))
    expected = time.astimezone(BEIJING).replace(tzinfo=None, microsecond=0)

    assert to_beijing_times([time.isoformat(separator), time]).tolist() == [expected, expected]


def test_hour_ranges_are_parsed_as_in_files():
    times = to_beijing_times(["2026-03-01 04:00-05:00", "2026-03-01 05:00-06:00"])

    assert times.tolist() == [pd.Timestamp("2026-03-01 05:00"), pd.Timestamp("2026-03-01 06:00")]


@pytest.mark.parametrize(
    "text", ["13/01/2026", "26-03-01", "46082", "1701011200", "2026-03-01-05", "2026-03-01T04:00-05:00"]
)
def test_ambiguous_time_text_is_rejected(text):
    with pytest.raises(UsageError, match=r"is not a time|may be a 1-hour span"):
        to_beijing_times(text)


@pytest.mark.parametrize(("cell", "file_value"), [("0,7", 0.7), ("1 667", 1667), ("35 µg/m³", 35)])
def test_strict_mode_rejects_formatted_numbers(cell, file_value):
    assert parse_numbers([cell])[0].tolist() == [file_value]
    assert parse_numbers([cell], strict=True)[1].tolist() == [True]


@pytest.mark.parametrize("strict", [False, True])
def test_both_modes_accept_plain_numbers_and_missing_markers(strict):
    numbers, is_invalid = parse_numbers(["３５", "1.5e+003", "1e-120", "NA", "—", ""], strict=strict)

    np.testing.assert_equal(numbers, [35, 1500, 1e-120, np.nan, np.nan, np.nan])
    assert not is_invalid.any()
