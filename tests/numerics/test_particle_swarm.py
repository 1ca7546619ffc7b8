"""Tests of the particle swarm optimiser."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen

from airq_core.numerics.particle_swarm import minimize_with_particle_swarm


def test_converges_to_rosenbrock_minimum():
    best_point = minimize_with_particle_swarm(
        lambda swarm: rosen(swarm.T), [-2, -2], [2, 2], np.random.default_rng(0), rounds=200
    )

    np.testing.assert_allclose(best_point, [1, 1], atol=0.01)


@given(st.floats(-1, 2), st.integers(0, 100))
def test_one_dimensional_search_returns_nearest_point_within_bounds(target, seed):
    best_point = minimize_with_particle_swarm(
        lambda swarm: np.abs(swarm[:, 0] - target), 0, 1, np.random.default_rng(seed)
    )

    np.testing.assert_allclose(best_point, np.clip(target, 0, 1), atol=0.01)


@given(st.lists(st.floats(-3, 3), min_size=1, max_size=3), st.integers(0, 100))
def test_returns_best_evaluated_point_and_stays_within_bounds(target, seed):
    visited = []

    def compute_squared_distance(swarm):
        visited.append(swarm)
        return ((swarm - target) ** 2).sum(axis=1)

    best_point = minimize_with_particle_swarm(
        compute_squared_distance, -np.ones(len(target)), np.ones(len(target)), np.random.default_rng(seed), rounds=80
    )

    assert np.abs(visited).max() <= 1
    assert compute_squared_distance(best_point[None])[0] == compute_squared_distance(np.vstack(visited)).min()
