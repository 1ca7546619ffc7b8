"""The ridge solver, against scikit-learn and a worked example."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from airq_core.numerics.ridge import fit_ridge, solve_ridge


def test_fit_ridge_matches_scikit_learn():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 4))
    targets = rng.normal(size=(50, 2))

    expected = Ridge(7, fit_intercept=False).fit(features, targets).coef_.T

    assert fit_ridge(features, targets, 7) == pytest.approx(expected)


def test_solve_ridge_applies_each_features_penalty_to_every_problem_in_a_batch():
    gram = np.stack([np.eye(2), 3 * np.eye(2)])

    coefficients = solve_ridge(gram, np.full((2, 2, 1), 12.0), np.array([1, 3]))

    assert coefficients[..., 0].tolist() == [[6, 3], [3, 2]]
