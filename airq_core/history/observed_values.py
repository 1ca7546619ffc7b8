"""Observations in the shape of a forecast, which is what forecasts are scored and trained against."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from airq_core.aqi.forecast import get_forecast_editions
from airq_core.aqi.index import compute_overall_aqi, compute_primary_mask, compute_sub_indices
from airq_core.aqi.monitoring import replace_unmonitored_with_nan
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import Resolution
from airq_core.history import History


def build_observed_forecast(
    history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
) -> Forecast:
    """Return a `Forecast` whose values are what `history` observed at each valid time, or NaN where it has nothing.

    It has the published leads. The AQI and the primary pollutant are derived from the observed concentrations.
    """
    observed = Forecast.create_empty(resolution, origins, cities)
    panel = history.get_panel(resolution)
    for origin_index, last_valid_at in enumerate(pd.DatetimeIndex(observed.valid_at[:, -1])):
        window = panel.get_marked_window(last_valid_at, len(observed.leads), cities)
        observed.value[origin_index, ..., :AQI_INDEX] = np.swapaxes(window, 0, 1)
    sub_indices = compute_sub_indices(observed.value[..., :AQI_INDEX], resolution, get_forecast_editions(observed))
    observed.value[..., AQI_INDEX] = compute_overall_aqi(sub_indices)
    observed.primary[...] = compute_primary_mask(sub_indices)
    observed.value[...] = replace_unmonitored_with_nan(observed.value)
    return observed
