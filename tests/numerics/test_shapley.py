"""Shapley values, against their definition as a mean over all orders of joining."""

from itertools import permutations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from airq_core.numerics.shapley import compute_shapley_values


@given(st.integers(1, 4), st.lists(st.floats(-500, 500), min_size=16, max_size=16))
def test_values_equal_the_mean_marginal_contribution_over_all_orders(player_count, numbers):
    coalition_values = np.array(numbers[: 2**player_count])
    orders = list(permutations(range(player_count)))
    expected = np.zeros(player_count)
    for order in orders:
        coalition = 0
        for player in order:
            expected[player] += (coalition_values[coalition + 2**player] - coalition_values[coalition]) / len(orders)
            coalition += 2**player

    np.testing.assert_allclose(compute_shapley_values(coalition_values), expected, atol=1e-9)
