"""Multi-day weighted matching, the paper's equations 3 and 4: forecast from the most similar earlier days."""

import numpy as np
from numpy.typing import NDArray

from airq_core.models.ghmm.series import compute_trailing_mean

# Equation 3 takes the logarithm of a distance, which must lie strictly between 0 and 1.
MIN_DISTANCE = 1e-3
MAX_DISTANCE = 0.99


def compute_probability_differences(probabilities: NDArray, start_indices: NDArray) -> NDArray:
    """Compute the paper's ΔP as [start, day], from state `probabilities` [day, state].

    ΔP is the absolute difference between a day's and a start day's probability of the start day's likeliest state.
    """
    likeliest_states = probabilities[start_indices].argmax(axis=1)
    return np.abs(probabilities.T[likeliest_states] - probabilities[start_indices, likeliest_states][:, None])


def compute_day_distances(probabilities: NDArray, target: NDArray, start_indices: NDArray) -> NDArray:
    """Compute the distance [start, day] between each start day and every day.

    It is the mean of ΔP and the absolute difference in the anomaly of `target` from its trailing mean, because ΔP
    alone ties whenever a state is certain. The anomaly is scaled by its standard deviation up to the first start.

    Args:
        probabilities: [day, state].
        target: [day] log index.
        start_indices: [start] indices of the days to forecast from.
    """
    anomalies = target - compute_trailing_mean(target)
    anomaly_std = max(np.nanstd(anomalies[: start_indices.min() + 1]), 1e-6)
    anomaly_distances = np.abs(anomalies - anomalies[start_indices, None]) / anomaly_std
    return (compute_probability_differences(probabilities, start_indices) + anomaly_distances) / 2


def forecast_from_nearest_days(
    distances: NDArray, target: NDArray, start_indices: NDArray, steps: int, max_matches: int
) -> NDArray:
    """Forecast `target` `steps` days after each start day, from the changes that followed its nearest earlier days.

    The forecast is the start day's value plus a mean of y(i + steps) − y(i), weighted by −log(distance). Equation 4
    is printed with the opposite sign.

    Args:
        distances: [start, day].
        target: [day] log index.
        start_indices: [start] indices of the days to forecast from.
        steps: Days ahead.
        max_matches: Number of nearest days to use, limited to a quarter of the candidates.

    Returns:
        [start] log index.
    """
    changes = np.append(target[steps:] - target[:-steps], np.full(steps, np.nan))[: len(target)]
    is_candidate = (np.arange(len(target)) + steps <= start_indices[:, None]) & np.isfinite(changes)
    match_count = int(np.clip(is_candidate.sum(axis=1).min() // 4, 1, max_matches))
    distances = np.where(is_candidate, distances, np.inf)
    nearest = np.argpartition(distances, match_count - 1, axis=1)[:, :match_count]
    weights = -np.log(np.clip(np.take_along_axis(distances, nearest, axis=1), MIN_DISTANCE, MAX_DISTANCE))
    matched_changes = np.where(np.take_along_axis(is_candidate, nearest, axis=1), changes[nearest], np.nan)
    return target[start_indices] + (weights * matched_changes).sum(axis=1) / weights.sum(axis=1)
