"""A Gaussian process for a series with a drifting level, an annual cycle and short anomalies."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

DAYS_PER_YEAR = 365.25
HARMONIC_COUNT = 4
LEVEL_TIMESCALE_DAYS = 3 * DAYS_PER_YEAR
ANOMALY_TIMESCALE_DAYS = 45
MEAN_VARIANCE = 1e3  # large enough for the data alone to determine the mean


def compute_harmonics(days: NDArray, count: int) -> NDArray:
    """Return [time, 2 × `count`]: the cosine and the sine of each annual harmonic at the [time] day numbers `days`."""
    angles = 2 * np.pi * np.outer(days, np.arange(1, count + 1)) / DAYS_PER_YEAR
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1).reshape(len(days), -1)


@dataclass(frozen=True)
class SeasonalProcess:
    """The prior of a series. Variances are relative to that of the noise. Day 0 is any 1 January."""

    level: float  # the variance of the drifting level
    anomaly: float  # the variance of the anomalies that last some weeks
    season: float  # the variance of the first harmonic's departure from `mean_cycle`
    harmonic_ratio: float  # the variance of each further harmonic, divided by that of the previous one
    winter_noise: float  # the standard deviation of noise and anomalies on 1 January, divided by that in April
    mean_cycle: tuple[float, ...]  # the coefficients of `compute_harmonics`

    def compute_covariance(self, days: NDArray) -> NDArray:
        """Return the [time, time] covariance of the values at the [time] day numbers `days`, noise included."""
        lags, lag_index = np.unique(np.abs(days[:, None] - days), return_inverse=True)
        cycle = compute_harmonics(lags, HARMONIC_COUNT)[:, ::2] @ self.harmonic_ratio ** np.arange(HARMONIC_COUNT)
        slow = MEAN_VARIANCE + self.level * np.exp(-lags / LEVEL_TIMESCALE_DAYS) + self.season * cycle
        fast = (lags == 0) + self.anomaly * np.exp(-lags / ANOMALY_TIMESCALE_DAYS)
        noise_scales = self.winter_noise ** compute_harmonics(days, 1)[:, 0]
        return slow[lag_index] + np.outer(noise_scales, noise_scales) * fast[lag_index]

    def compute_mean_cycle(self, days: NDArray) -> NDArray:
        """Return the [time] prior mean of the annual cycle at the day numbers `days`."""
        return compute_harmonics(days, len(self.mean_cycle) // 2) @ self.mean_cycle

    def sample_future(self, days: NDArray, values: NDArray, future_days: NDArray, normals: NDArray) -> NDArray:
        """Draw from the distribution of the values at `future_days`, given the observed ones.

        The noise variance is estimated from `values`, so a volatile series gets a wide distribution.

        Args:
            days: [time] distinct day numbers.
            values: [time] observations.
            future_days: [future] day numbers that are not in `days`.
            normals: [sample, future] independent standard normal draws.

        Returns:
            [sample, future] values.
        """
        count = len(days)
        factor = np.linalg.cholesky(self.compute_covariance(np.concatenate([days, future_days])))
        departures = values - self.compute_mean_cycle(days)
        innovations = np.linalg.solve(factor[:count, :count], departures - departures.mean())
        noise_scale = np.sqrt(innovations @ innovations / (count - 1))
        mean = departures.mean() + self.compute_mean_cycle(future_days) + factor[count:, :count] @ innovations
        return mean + noise_scale * normals @ factor[count:, count:].T
