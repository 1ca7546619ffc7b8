"""Align the daily forecasts of a region's cities, whose origins may differ, on common calendar days."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.daily_values import compute_mean_with_min_count
from airq_core.clock import floor_day
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import LEADS


def align_to_days(forecast: Forecast, first_day: datetime) -> Forecast:
    """Return a daily `forecast` from one origin with as many leads as are published, starting at `first_day`."""
    offset = (first_day - floor_day(forecast.origins[0])).days
    return forecast.reindex_leads(range(offset, offset + len(LEADS["daily"])))


@dataclass(frozen=True)
class RegionOutlook:
    """The daily forecasts of several cities, on common days. NaN means no forecast."""

    aqi: NDArray  # [city, day]
    colours: NDArray  # [city, colour]: the highest probability, over the days, of an episode of at least each colour

    @classmethod
    def from_forecasts(cls, forecasts: Sequence[Forecast], first_day: datetime) -> Self:
        """Align single-city daily `forecasts`, whose origins may differ, on the published days from `first_day`."""
        aligned = [align_to_days(forecast, first_day) for forecast in forecasts]
        return cls(
            aqi=np.array([forecast.value[0, 0, :, AQI_INDEX] for forecast in aligned]),
            colours=np.array([np.fmax.reduce(forecast.colours[0, 0], axis=0) for forecast in aligned]),
        )

    @property
    def mean_aqi(self) -> NDArray:
        """[day]: the rounded mean over the cities."""
        return compute_mean_with_min_count(self.aqi, axis=0, min_count=1).round()
