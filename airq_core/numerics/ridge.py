"""Ridge regression without an intercept, solved by the normal equations."""

import numpy as np
from numpy.typing import NDArray


def solve_ridge(gram: NDArray, moments: NDArray, penalty: float | NDArray) -> NDArray:
    """Return the [..., feature, target] coefficients `inv(gram + diag(penalty)) @ moments`, in float64.

    Args:
        gram: [..., feature, feature] `X.T @ X`. Leading axes hold independent problems.
        moments: [..., feature, target] `X.T @ y`.
        penalty: One L2 penalty for all features, or a [feature] array of them.
    """
    return np.linalg.solve(gram + penalty * np.eye(gram.shape[-1]), moments)


def fit_ridge(features: NDArray, targets: NDArray, penalty: float | NDArray) -> NDArray:
    """Regress [sample, target] `targets` on [sample, feature] `features`, and return [feature, target] coefficients.

    >>> fit_ridge(np.array([[1.0], [1.0], [1.0]]), np.array([[4.0], [4.0], [4.0]]), penalty=1).tolist()
    [[3.0]]
    """
    return solve_ridge(features.T @ features, features.T @ targets, penalty)
