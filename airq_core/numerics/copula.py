"""Joint samples of quantities whose marginal distributions are known only by their q10, median and q90."""

import numpy as np
from numpy.typing import NDArray


def draw_copula_samples(correlation: NDArray, sample_count: int) -> NDArray:
    """Draw deterministic samples from a Gaussian copula with logistic margins whose q10, median and q90 are -1, 0, 1.

    The margins are those of `compute_exceedance_probability`. Each margin takes evenly spaced quantiles, ordered to
    give the requested correlation (Iman and Conover, 1982), so a few hundred samples are enough.

    Args:
        correlation: [quantity, quantity] positive definite matrix.
        sample_count: Number of samples.

    Returns:
        [sample, quantity], float32.

    >>> np.sort(draw_copula_samples(np.eye(2), 5)[:, 0]).astype(float).round(2).tolist()
    [-1.0, -0.39, 0.0, 0.39, 1.0]
    """
    noise = np.random.default_rng(0).standard_normal((sample_count, len(correlation)))
    uncorrelated = np.linalg.qr(noise - noise.mean(axis=0)).Q
    correlated = uncorrelated @ np.linalg.cholesky(correlation).T
    ranks = correlated.argsort(axis=0).argsort(axis=0)
    probabilities = (ranks + 0.5) / sample_count
    return (np.log(probabilities / (1 - probabilities)) / np.log(9)).astype(np.float32)
