"""Remove groups of inputs, row by row, so that a forecast can be attributed to them.

Observations get their usual values, which are anomalies of zero. Guidance is hidden, as it is at random in training.
Its mean would not do: days of exactly average weather have no front, so the networks forecast a build-up.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.contributions import INPUT_GROUPS
from airq_core.models.regional.features.observed import ObservedFeatures


@dataclass(frozen=True)
class Ablation:
    """Which input groups keep their actual values in each row of a forecast from one origin."""

    is_kept: NDArray  # [row, input group]

    def ablate_observed(self, features: ObservedFeatures) -> ObservedFeatures:
        """Return `features` without the place's own anomalies, or its neighbours', in the rows that drop them."""
        keeps_local = self._get_mask("local")[:, None, None]
        drops_upwind = ~self._get_mask("upwind")
        sector_means = features.sector_means.copy()
        sector_means[drops_upwind, :, :-1] = 0  # the last field is the sector's coverage
        smoothed_air = features.smoothed_air.copy()
        smoothed_air[drops_upwind, ..., : smoothed_air.shape[-1] // 2] = 0  # the second half holds the usual levels
        return replace(
            features,
            place=replace(features.place, past_anomalies=features.place.past_anomalies * keeps_local),
            initial_median=np.where(keeps_local, features.initial_median, features.rolling_mean),
            sector_means=sector_means,
            smoothed_air=smoothed_air,
        )

    def get_anomaly_gain(self, *, is_weather: bool) -> NDArray:
        """Return the [1, row, 1, 1] factor, 1 or NaN, on the anomalies of a weather source or a pollutant source."""
        is_kept = self._get_mask("weather" if is_weather else "guidance")
        return np.where(is_kept, 1, np.nan).astype(np.float32)[None, :, None, None]

    def _get_mask(self, group: str) -> NDArray:
        return self.is_kept[:, INPUT_GROUPS.index(group)]
