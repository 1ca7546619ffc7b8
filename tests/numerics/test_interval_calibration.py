"""The calibration factor of prediction intervals."""

import numpy as np
import pytest

from airq_core.numerics.interval_calibration import compute_calibration_factor, compute_required_factors


def test_scaled_asymmetric_intervals_cover_80_percent_of_the_errors():
    errors = np.random.default_rng(0).normal(size=1000)

    factor = compute_calibration_factor(compute_required_factors(errors, np.array(0.2), np.array(0.5)))

    assert np.mean((-0.2 * factor <= errors) & (errors <= 0.5 * factor)) == pytest.approx(0.8)


@pytest.mark.parametrize("sample_count", range(1, 12))
def test_higher_method_selects_an_order_statistic_and_an_empty_column_gives_one(sample_count):
    required_factors = np.full((12, 2), np.nan, np.float32)
    required_factors[:sample_count, 0] = np.arange(sample_count)

    factors = compute_calibration_factor(required_factors, axis=0, method="higher")

    assert factors.tolist() == [4 * sample_count // 5, 1]
