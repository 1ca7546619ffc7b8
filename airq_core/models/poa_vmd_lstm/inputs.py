"""The network's input features at an origin, all computed from the window of PM2.5 that ends there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from airq_core.numerics.filter_bank import build_filter_bank
from airq_core.numerics.gaps import fill_forward
from airq_core.numerics.log_scale import LogScale

WINDOW_DAYS = 28
WINDOW_HOURS = 24 * WINDOW_DAYS  # gives a city's mean level and diurnal cycle
DECOMPOSED_HOURS = 168  # the end of the window, which is split into modes
LAG_HOURS = np.array([24, 12, 6, 3, 1, 0])  # before the origin, at which the LSTM reads the modes
STALE_AFTER_HOURS = 24  # without an observation for this long, there is no forecast
MIN_OBSERVED_HOURS = 72  # in the window
PM25_LOG_SCALE = LogScale(shift=np.array(15, np.float32), dtype=np.float32)


def find_usable_windows(is_observed: NDArray) -> NDArray:
    """Map the mask `is_observed` [hour, ...] to a mask [window, ...] over each run of WINDOW_HOURS consecutive hours.

    A window is usable if it has MIN_OBSERVED_HOURS observations, at least one of them in its last STALE_AFTER_HOURS.
    """
    cumulative_counts = np.cumsum(np.insert(is_observed, 0, False, axis=0), axis=0, dtype=np.int32)
    counts_at_end = cumulative_counts[WINDOW_HOURS:]
    window_counts = counts_at_end - cumulative_counts[:-WINDOW_HOURS]
    recent_counts = counts_at_end - cumulative_counts[WINDOW_HOURS - STALE_AFTER_HOURS : -STALE_AFTER_HOURS]
    return (window_counts >= MIN_OBSERVED_HOURS) & (recent_counts > 0)


def subtract_window_mean(logs: NDArray) -> tuple[NDArray, NDArray]:
    """Return `logs` [sample, hour] minus each sample's mean (ignoring NaNs), and those means as [sample, 1]."""
    means = np.nanmean(logs, axis=1, keepdims=True)
    return logs - means, means


def fill_anomaly_gaps(anomalies: NDArray) -> NDArray:
    """Replace each NaN in `anomalies` [sample, hour] by the previous value, or by 0 where there is none."""
    filled = fill_forward(anomalies.T).T
    return np.where(np.isnan(filled), 0, filled)


@dataclass(frozen=True)
class FeatureExtractor:
    """VMD with fitted centre frequencies, applied to each window as one matrix product, plus context features."""

    centres: NDArray  # [mode]: cycles per hour
    alpha: float  # VMD's bandwidth penalty
    scales: NDArray  # [component]: the standard deviation of each mode and of the residual

    @cached_property
    def _projection(self) -> NDArray:
        """The matrix [DECOMPOSED_HOURS, lag × component] that maps anomalies to scaled components at LAG_HOURS."""
        filter_bank = build_filter_bank(self.centres, self.alpha, DECOMPOSED_HOURS)
        scaled_filters = filter_bank[:, -1 - LAG_HOURS] / self.scales[:, None, None]
        return scaled_filters.transpose(2, 1, 0).reshape(DECOMPOSED_HOURS, -1).astype(np.float32)

    def extract_features(self, windows: NDArray, hours_of_day: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        """Compute the network's inputs from usable windows.

        Args:
            windows: [sample, WINDOW_HOURS] log PM2.5, with NaN for gaps.
            hours_of_day: [sample] hour of each origin.

        Returns:
            The modes and residual [sample, lag, component], the context [sample, feature], and the latest log
            PM2.5 [sample, 1], from which the network forecasts the change.
        """
        anomalies, means = subtract_window_mean(windows)
        recent_anomalies = fill_anomaly_gaps(anomalies[:, -DECOMPOSED_HOURS:])
        components = (recent_anomalies @ self._projection).reshape(len(windows), len(LAG_HOURS), -1)
        diurnal_cycle = np.where(np.isnan(anomalies), 0, anomalies).reshape(-1, WINDOW_DAYS, 24).mean(axis=1)
        hour_angles = hours_of_day[:, None] * (2 * np.pi / 24) * np.array([1, 2])
        latest_anomaly = recent_anomalies[:, -1:]
        weekly_anomaly = recent_anomalies.mean(axis=1, keepdims=True)
        # The constants bring each feature to about unit scale.
        context = [
            means - 4,
            3 * latest_anomaly,
            3 * weekly_anomaly,
            8 * (diurnal_cycle - diurnal_cycle[:, -1:]),
            np.sin(hour_angles),
            np.cos(hour_angles),
        ]
        return components, np.hstack(context, dtype=np.float32), means + latest_anomaly
