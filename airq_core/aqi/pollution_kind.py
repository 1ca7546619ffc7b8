"""Classify forecast days by the kind of pollution that sets the AQI, since each kind has other causes."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import is_dust_dominated
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import POLLUTANTS

PollutionKind = Literal["smog", "ozone", "dust"]


def classify_pollution(forecast: Forecast) -> NDArray:
    """Return the [origin, city, lead] `PollutionKind` of `forecast`. It is "smog" unless dust or ozone is primary."""
    is_dust = is_dust_dominated(forecast.value[..., :AQI_INDEX], forecast.primary)
    is_ozone = forecast.primary[..., POLLUTANTS.index("o3")]
    return np.select([is_dust, is_ozone], ["dust", "ozone"], "smog")
