"""Exact Shapley values of a game with a few players, from the value of every coalition."""

from math import comb

import numpy as np
from numpy.typing import NDArray


def list_coalitions(player_count: int) -> NDArray:
    """Return the [coalition, player] mask of all subsets. The first is empty, and the last holds every player."""
    return (np.arange(2**player_count)[:, None] >> np.arange(player_count)) % 2 == 1


def compute_shapley_values(coalition_values: NDArray) -> NDArray:
    """Return the [..., player] Shapley values of [coalition, ...] values, which are in the order of `list_coalitions`.

    A player's value is its marginal contribution, averaged over all orders of joining. The values sum to the last
    coalition's value minus the first's.

    >>> compute_shapley_values(np.array([10, 12, 15, 21])).tolist()
    [4.0, 7.0]
    """
    player_count = len(coalition_values).bit_length() - 1
    is_member = list_coalitions(player_count)
    other_member_counts = is_member.sum(axis=1, keepdims=True) - is_member  # [coalition, player]
    weights_by_count = np.array([1 / (player_count * comb(player_count - 1, count)) for count in range(player_count)])
    weights = np.where(is_member, 1, -1) * weights_by_count[other_member_counts]
    return np.tensordot(coalition_values, weights, (0, 0))
