"""The regression, the cross-validation folds and the calibration of `regional`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from airq_core.models.regional.axes import encode_phase
from airq_core.models.regional.calibration import fit_seasonal_spread, fit_spread_offsets
from airq_core.models.regional.linear import fit_linear_correction
from airq_core.models.regional.members import find_training_rows, find_validation_rows, select_retained_members


def test_linear_correction_matches_scikit_learn_ridge():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(40, 5, 3))
    residuals = rng.uniform(-1, 1, (40, 5, 6))
    residuals[:4] = np.nan

    expected = Ridge(0.3 * 180, fit_intercept=False).fit(features[4:].reshape(-1, 3), residuals[4:].reshape(-1, 6))

    assert fit_linear_correction(features, residuals, 0.3) == pytest.approx(expected.coef_.T, abs=1e-6)


@given(st.integers(0, 5))
def test_training_days_are_more_than_two_days_from_validation_days(member_index):
    days = np.arange("2023-01-01", "2023-12-01", dtype="M8[D]")

    distances = np.abs(find_training_rows(member_index, days)[:, None] - find_validation_rows(member_index, days))

    assert distances.min() == 3


def test_three_warm_fits_replace_every_member():
    retained = [sorted(select_retained_members([{}] * 6, warm_fit_count)) for warm_fit_count in (1, 2, 3)]

    assert retained == [[0, 1, 4, 5], [0, 1, 2, 3], [2, 3, 4, 5]]


def test_spread_offset_of_normal_errors_is_their_90th_percentile():
    errors = np.random.default_rng(0).normal(size=(20_000, 1, 2))
    errors[..., 1] = np.nan

    offsets = fit_spread_offsets(errors, np.zeros((20_000, 2, 1, 2)))

    assert np.exp(offsets[0]) == pytest.approx([1.2816, 1], abs=0.02)


def test_seasonal_spread_recovers_an_annual_amplitude_of_20_percent():
    season_phase = encode_phase(np.linspace(0, 1, 50_000))
    errors = np.random.default_rng(0).normal(size=(50_000, 1, 2)) * 0.5
    errors[:, 0, 0] *= 1 + 0.2 * season_phase[:, 0]

    coefficients = fit_seasonal_spread(errors, np.zeros((50_000, 2, 1, 2)), season_phase)

    # A sinusoid's mean square is 0.5, and the penalty adds 0.05 to that.
    np.testing.assert_allclose(coefficients[:, 0], [[0.2 * 0.5 / 0.55, 0], [0, 0]], atol=0.015)
