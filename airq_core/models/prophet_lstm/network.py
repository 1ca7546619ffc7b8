"""The LSTM component, which maps the last days of six series to their next six days.

It models anomalies from each series' recent level, so it is unaffected if the level has drifted since the fit.
Keras trains it (see `training`). Inference repeats its arithmetic in NumPy, so a forecast does not import TensorFlow.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.numerics.lstm import compute_final_hidden_state

SERIES_COUNT = len(POLLUTANTS)
HORIZON_DAYS = 6
INPUT_DAYS = 14  # that the LSTM reads
DIRECT_DAYS = 2  # that also reach the output through a linear skip connection
LOOKBACK_DAYS = 56  # that give the recent level
LEVEL_HALF_LIFE_DAYS = 10
STALE_AFTER_DAYS = 7  # a series that is unobserved for this long gets no forecast
# The typical lag-one autocorrelation of an anomaly. It fills gaps and gives a default forecast that training corrects.
DAILY_DECAY = 0.55
DECAY_BY_LEAD = DAILY_DECAY ** np.arange(1, HORIZON_DAYS + 1, dtype=np.float32)[:, None]


@dataclass(frozen=True)
class LstmNetwork:
    """A trained network, with the scale of its inputs and outputs."""

    scale: NDArray  # [series]: the root mean square of the anomalies in training
    weights: dict[str, NDArray]

    def predict(self, past: NDArray) -> NDArray:
        """Forecast [example, HORIZON_DAYS, series] from `past` [example, LOOKBACK_DAYS, series], in the same unit.

        A series without an observation in the last STALE_AFTER_DAYS is NaN.
        """
        level, anomalies = split_level_and_anomalies(past)
        return level + self.scale * run_forward_pass(self.weights, anomalies / self.scale)


def run_forward_pass(weights: dict[str, NDArray], inputs: NDArray) -> NDArray:
    """Evaluate the Keras network in NumPy, mapping [example, INPUT_DAYS, series] to [example, HORIZON_DAYS, series]."""
    hidden = compute_final_hidden_state([weights["kernel"], weights["recurrent"], weights["bias"]], inputs)
    direct_inputs = inputs[:, -DIRECT_DAYS:].reshape(-1, DIRECT_DAYS * SERIES_COUNT)
    correction = hidden @ weights["head"] + weights["offset"] + direct_inputs @ weights["direct"]
    return correction.reshape(-1, HORIZON_DAYS, SERIES_COUNT) + DECAY_BY_LEAD * inputs[:, -1:]


def compute_recent_level(past: NDArray) -> NDArray:
    """Compute the exponentially weighted mean [example, 1, series] of `past` [example, LOOKBACK_DAYS, series].

    It is NaN for a series without an observation in the last STALE_AFTER_DAYS.
    """
    is_observed = np.isfinite(past)
    day_weights = 0.5 ** (np.arange(LOOKBACK_DAYS)[::-1] / LEVEL_HALF_LIFE_DAYS)
    is_fresh = is_observed[:, -STALE_AFTER_DAYS:].any(axis=1)
    weighted_sums = day_weights @ np.where(is_observed, past, 0)
    total_weights = np.where(is_fresh, day_weights @ is_observed, np.nan)
    return (weighted_sums / total_weights)[:, None]


def split_level_and_anomalies(past: NDArray) -> tuple[NDArray, NDArray]:
    """Split `past` into its recent level [example, 1, series] and the anomalies [example, INPUT_DAYS, series].

    A missing anomaly is filled with DAILY_DECAY times the previous day's.
    """
    level = compute_recent_level(past)
    anomalies = past[:, -INPUT_DAYS:] - level
    fill_values = np.zeros_like(anomalies[:, 0])
    for day_anomalies in anomalies.swapaxes(0, 1):
        np.copyto(day_anomalies, fill_values, where=np.isnan(day_anomalies))
        fill_values = DAILY_DECAY * day_anomalies
    return level, anomalies
