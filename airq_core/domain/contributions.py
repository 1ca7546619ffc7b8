"""The additive parts of a published daily forecast. docs/explanations.md defines each factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.clock import DAY
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import VARIABLES

# The groups of a model's inputs: the place's own recent air, that of its neighbours, the weather forecast, and the
# pollutant forecasts of chemistry models.
INPUT_GROUPS = ("local", "upwind", "weather", "guidance")
# `baseline` is the forecast with every input group usual or unknown. `dust` is what the dust model adds after
# blending, and `other` is whatever else no input group accounts for.
FACTORS = ("baseline", *INPUT_GROUPS, "dust", "other")
# A change of the AQI is significant if it reaches both limits. Sentences name only those.
MIN_SIGNIFICANT_AQI = 5
MIN_SIGNIFICANT_FRACTION = 0.08  # of the baseline


def is_significant(aqi_change: float, baseline: float) -> bool:
    """Return whether `aqi_change`, of either sign, is large enough beside `baseline` to be mentioned."""
    return abs(aqi_change) >= max(MIN_SIGNIFICANT_AQI, MIN_SIGNIFICANT_FRACTION * baseline)


def select_significant_parts(aqi_parts: Mapping[str, int]) -> dict[str, int]:
    """Return the significant ones of `aqi_parts` by factor, except `baseline`, in descending order of magnitude."""
    factors = [factor for factor in FACTORS[1:] if is_significant(aqi_parts[factor], aqi_parts["baseline"])]
    return {factor: aqi_parts[factor] for factor in sorted(factors, key=lambda factor: -abs(aqi_parts[factor]))}


@dataclass(frozen=True)
class Contributions:
    """The parts of the daily forecast of one place, or their mean over a region's places."""

    first_day: datetime
    values: NDArray  # [day, variable, factor] in the variable's unit; NaN where the variable has no forecast

    @property
    def days(self) -> list[datetime]:
        return [self.first_day + index * DAY for index in range(len(self.values))]

    def get_parts(self, day: datetime, variable: str = "aqi") -> dict[str, float]:
        """Return the contribution of each factor to `variable` on `day`, or {} if that has no forecast."""
        day_index = (day - self.first_day).days
        if not 0 <= day_index < len(self.values):
            return {}
        parts = self.values[day_index, VARIABLES.index(variable)]
        return dict(zip(FACTORS, parts.tolist(), strict=True)) if np.isfinite(parts).all() else {}

    def get_rounded_aqi_parts(self, day: datetime) -> dict[str, int]:
        """Return `get_parts` for the AQI as integers. `baseline` takes the rounding error, so the sum is preserved."""
        parts = self.get_parts(day)
        rounded = {factor: round(value) for factor, value in parts.items()}
        if parts:
            rounded["baseline"] += round(sum(parts.values())) - sum(rounded.values())
        return rounded

    def list_active_factors(self, variable: str = "aqi") -> list[str]:
        """Return the factors that contribute to `variable` on any day."""
        is_active = np.nan_to_num(self.values[:, VARIABLES.index(variable)]).any(axis=0)
        return list(compress(FACTORS, is_active))

    def list_weather_effects(self) -> list[int]:
        """Return, for each day, 1 if the weather significantly raises the AQI, -1 if it lowers it, and otherwise 0."""
        baselines = self.values[:, AQI_INDEX, FACTORS.index("baseline")].tolist()
        changes = self.values[:, AQI_INDEX, FACTORS.index("weather")].tolist()
        return [
            (1 if change > 0 else -1) if is_significant(change, baseline) else 0
            for change, baseline in zip(changes, baselines, strict=True)
        ]

    @classmethod
    def average(cls, places: Sequence[Self]) -> Self:
        """Average one or more `places` by calendar day, from the latest `first_day`, ignoring missing forecasts."""
        first_day = max(place.first_day for place in places)
        remaining = [place.values[(first_day - place.first_day).days :] for place in places]
        sums = np.zeros((max(map(len, remaining)), len(VARIABLES), len(FACTORS)))
        counts = np.zeros_like(sums)
        for values in remaining:
            sums[: len(values)] += np.nan_to_num(values)
            counts[: len(values)] += np.isfinite(values)
        return cls(first_day, sums / np.where(counts > 0, counts, np.nan))
