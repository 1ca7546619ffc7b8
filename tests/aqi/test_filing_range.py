"""The filing range around a central AQI."""

import numpy as np
import pytest

from airq_core.aqi.filing_range import compute_filing_range, get_spanned_levels
from airq_core.aqi.levels import get_aqi_level


def test_filing_range_contains_its_aqi_and_spans_at_most_two_levels():
    aqi = np.arange(501)

    low, high = (end.astype(int) for end in compute_filing_range(aqi))

    assert ((low >= 0) & (low <= aqi) & (aqi <= high) & (high <= 500)).all()
    assert set(high - low) == {30, 40, 50}
    assert not (low % 5).any()
    for value, *ends in zip(aqi, low, high, strict=True):
        assert get_aqi_level(value).number in get_spanned_levels(*ends)
        assert len(get_spanned_levels(*ends)) <= 2


@pytest.mark.parametrize(("aqi", "ends"), [(100, (85, 115)), (101, (80, 120)), (150, (130, 170)), (151, (125, 175))])
def test_range_widens_above_100_and_above_150(aqi, ends):
    assert compute_filing_range(aqi) == ends


def test_missing_aqi_has_no_range():
    assert np.isnan(compute_filing_range([np.nan])).all()
