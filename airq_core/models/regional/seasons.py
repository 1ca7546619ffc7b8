"""Each place's seasonal norm, towards which the forecasts of far leads are shrunk.

The networks forecast anomalies from the rolling mean, which lags the season and is a small sample of its weather.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.history import Panel
from airq_core.models.regional.axes import compute_finite_mean, compute_lead_hours, encode_season, to_logs
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.observed import ObservedFeatures
from airq_core.numerics.ridge import solve_ridge

_POLLUTANT_SHRINKAGE_RATIOS = np.array(
    [CONFIG.seasons.ozone_shrinkage_ratio if name == "o3" else 1 for name in POLLUTANTS], np.float32
)


@dataclass(frozen=True)
class SeasonalNorms:
    """A mean and one annual sinusoid of the daily logs, for each place and pollutant."""

    places: list[str]
    coefficients: NDArray  # [place, pollutant, 3]: mean, cosine and sine; NaN where too few days were observed

    @classmethod
    def fit(cls, daily: Panel, max_days: int) -> Self:
        """Fit the norms to the last `max_days` of the `daily` observations."""
        noons = daily.times[-max_days:].to_numpy().astype("M8[h]") + 12
        return cls(list(daily.cities), _fit_annual_cycle(_build_basis(noons), to_logs(daily.values[-max_days:])))

    def shrink_median(self, median: NDArray, features: ObservedFeatures, cities: Sequence[str]) -> NDArray:
        """Return the [row, step, pollutant] log `median`, moved towards the norm by a fraction that grows with lead.

        `cities` gives the name of each `features.place_index`. A place or pollutant without a norm is not changed.
        """
        config = CONFIG.seasons
        lead_hours = compute_lead_hours(features.origin)
        norm_indices = pd.Index(self.places).get_indexer(list(cities))[features.place_index]
        norm = _build_basis(features.origin[:, None] + lead_hours) @ self.coefficients[norm_indices].swapaxes(1, 2)
        # Hourly steps keep their diurnal cycle: every step moves by the norm's distance from the mean daily value.
        target = features.rolling_mean + (norm - features.rolling_mean[:, -1:])
        fraction = (lead_hours - config.shrinkage_start_hours) * config.shrinkage_per_hour
        fraction = np.clip(fraction, 0, config.max_shrinkage) * (norm_indices >= 0)[:, None]
        shift = np.nan_to_num(target - median) * fraction[..., None].astype(np.float32)
        return median + shift * _POLLUTANT_SHRINKAGE_RATIOS


def _build_basis(times: NDArray) -> NDArray:
    """Return [..., 3] regressors for `times`: one, and the cosine and sine of the time of year."""
    phase = encode_season(times)
    return np.concatenate([np.ones_like(phase[..., :1]), phase], axis=-1)


def _fit_annual_cycle(basis: NDArray, logs: NDArray) -> NDArray:
    """Regress [day, place, pollutant] `logs` on the [day, 3] `basis`, with the mean cycle of all places as the prior.

    Returns:
        [place, pollutant, 3] coefficients, which are NaN where too few days were observed.
    """
    config = CONFIG.seasons
    is_observed = np.isfinite(logs)
    has_enough_days = is_observed.sum(axis=0)[..., None] >= config.min_days
    gram = np.tensordot(is_observed, basis[:, :, None].astype(float) * basis[:, None], (0, 0))
    moments = np.tensordot(np.nan_to_num(logs), basis.astype(float), (0, 0))

    def solve_with_prior(prior: NDArray, prior_days: float) -> NDArray:
        penalty = np.array([1e-6, prior_days / 2, prior_days / 2])  # a sinusoid's mean square is one half
        coefficients = solve_ridge(gram, (moments + penalty * prior)[..., None], penalty)[..., 0]
        return np.where(has_enough_days, coefficients, np.nan)

    mean_cycle = np.nan_to_num(compute_finite_mean(solve_with_prior(np.zeros(3), config.initial_prior_days)))
    return solve_with_prior(mean_cycle, config.prior_days).astype(np.float32)
