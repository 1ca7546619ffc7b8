"""The score functions, against scikit-learn, SciPy and worked cases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ttest_1samp
from sklearn import metrics

from airq_core.verification import scores

SERIES_PAIRS = st.lists(st.tuples(st.integers(0, 500), st.integers(1, 500)), min_size=3, max_size=30).map(np.transpose)


@given(SERIES_PAIRS)
def test_errors_agree_with_scikit_learn_and_ignore_missing_pairs(pair):
    forecast, observed = pair
    with_missing = np.append(forecast, [np.nan, 7]), np.append(observed, [7, np.nan])

    assert scores.mae(*with_missing) == pytest.approx(metrics.mean_absolute_error(observed, forecast))
    assert scores.rmse(*with_missing) == pytest.approx(metrics.root_mean_squared_error(observed, forecast))
    assert scores.mape(*with_missing) == pytest.approx(100 * metrics.mean_absolute_percentage_error(observed, forecast))
    if np.ptp(observed):
        assert scores.r2(*with_missing) == pytest.approx(metrics.r2_score(observed, forecast))


@pytest.mark.parametrize("score", [scores.mae, scores.mape, scores.r2, scores.bias, scores.level_accuracy])
def test_score_without_cases_is_nan(score):
    assert np.isnan(score([np.nan], [1]))


def test_bias_is_positive_for_overestimates():
    assert scores.bias([12, 14], [10, 10]) == 3


def test_skill_uses_only_cases_that_both_forecast():
    assert scores.skill([11, 100], [10, 10], baseline=[14, np.nan]) == 0.75


@given(st.lists(st.integers(-50, 50), min_size=3, max_size=30).filter(lambda values: len(set(values)) > 1))
def test_diebold_mariano_one_step_ahead_is_students_t_test(differences):
    expected = ttest_1samp(differences, 0)

    assert scores.loss_difference_test(differences) == pytest.approx((expected.statistic, expected.pvalue), abs=1e-9)


def test_diebold_mariano_two_steps_ahead_matches_a_worked_case():
    # Autocovariances 1.25 and 0.3125 give a variance of 0.46875; the correction is (5 - 4 + 0.5) / 4.
    result = scores.diebold_mariano([0] * 4, [0] * 4, baseline=[1, 2, 3, 4], horizon=2)

    assert result.statistic == pytest.approx(-2.5 * (0.375 / 0.46875) ** 0.5)


@pytest.mark.parametrize("differences", [[], [1], [0.1, 0.1, 0.1]])
def test_diebold_mariano_is_nan_without_variation(differences):
    assert np.isnan(scores.loss_difference_test(differences)).all()


def test_range_accuracy_accepts_25_percent_of_the_forecast():
    assert scores.range_accuracy(100, [74, 75, 125, 126]) == 0.5


def test_level_accuracy_has_a_strict_and_a_lenient_form():
    forecast = [90, 90, 90, 90]
    observed = [100, 101, 150, 151]

    assert scores.level_accuracy(forecast, observed) == 0.25
    assert scores.level_range_accuracy(forecast, observed) == 0.75


def test_primary_accuracy_ignores_clean_days_and_accepts_ties():
    assert scores.primary_accuracy([[1, 0], [1, 0], [1, 0]], [[1, 1], [0, 1], [0, 0]]) == 0.5


def test_csi_ignores_correct_negatives():
    assert scores.contingency([1, 1, 0, 0, 0, np.nan], [160, 90, 160, 90, 90, 160], threshold=150).csi == 1 / 3
