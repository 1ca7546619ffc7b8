"""Tests of the pelican and whale optimisers, and of the VMD parameter search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import hilbert
from scipy.stats import entropy

from airq_core.numerics.pelican import minimize_with_pelicans
from airq_core.numerics.vmd import decompose
from airq_core.numerics.vmd_tuning import compute_envelope_entropy, tune_vmd_parameters
from airq_core.numerics.whale import minimize_with_whales
from tests.support.synthetic_air import make_hourly_observations

parametrize_search = pytest.mark.parametrize("search", [minimize_with_pelicans, minimize_with_whales])


@parametrize_search
def test_converges_to_minimum_of_shifted_quadratic(search):
    progress = search(lambda x: ((x - [3, -2]) ** 2).sum(), [-10, -10], [10, 10], 20, 60, np.random.default_rng(0))

    np.testing.assert_allclose(progress.points[-1], [3, -2], atol=0.1)


@parametrize_search
@given(seed=st.integers(0, 1000), population=st.integers(2, 6), rounds=st.integers(1, 6))
def test_stays_within_bounds_and_best_cost_never_increases(search, seed, population, rounds):
    evaluated = []

    def compute_cost(point):
        evaluated.append(point.copy())
        return np.sin(point).sum()

    progress = search(compute_cost, [2, 10], [15, 1000], population, rounds, np.random.default_rng(seed))

    assert ((np.array(evaluated) >= [2, 10]) & (np.array(evaluated) <= [15, 1000])).all()
    assert len(evaluated) == population + rounds * (
        2 * population + 1 if search is minimize_with_pelicans else population
    )
    assert (np.diff(progress.costs) <= 0).all()
    np.testing.assert_allclose(progress.costs, np.sin(progress.points).sum(axis=1))


@given(st.integers(0, 1000), st.integers(2, 100))
def test_envelope_entropy_agrees_with_scipy(seed, length):
    modes = np.random.default_rng(seed).normal(size=(3, length))

    np.testing.assert_allclose(compute_envelope_entropy(modes), entropy(np.abs(hilbert(modes)), axis=1))


def test_constant_envelope_has_maximum_entropy():
    np.testing.assert_allclose(
        compute_envelope_entropy(np.array([np.sin(np.arange(64) * np.pi / 4), np.zeros(64)])), np.log(64)
    )


def test_pelican_search_matches_grid_search_and_is_deterministic():
    pm25 = make_hourly_observations(days=7, cities=["北京"])["pm25"].to_numpy()
    grid_entropies = [
        compute_envelope_entropy(decompose(pm25, modes, alpha).modes).min()
        for modes in range(2, 16)
        for alpha in range(10, 1001, 45)
    ]

    best, repeated = (tune_vmd_parameters(pm25, np.random.default_rng(0)) for _ in range(2))

    assert compute_envelope_entropy(decompose(pm25, best.modes, best.alpha).modes).min() == best.progress.costs[-1]
    assert best.progress.costs[-1] <= np.quantile(grid_entropies, 0.02)
    assert (best.modes, best.alpha) == (repeated.modes, repeated.alpha)
