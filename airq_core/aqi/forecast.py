"""Apply the AQI standard to a `Forecast`."""

from numpy.typing import NDArray

from airq_core.aqi.index import (
    compute_overall_aqi,
    compute_primary_mask,
    compute_sub_indices,
    get_edition_for_timestamp,
)
from airq_core.aqi.monitoring import mark_missing_optional_as_unmonitored
from airq_core.domain.forecast import AQI_INDEX, Forecast


def get_forecast_editions(forecast: Forecast) -> NDArray:
    """Return the AQI edition (2012 or 2026) in force at each valid time of `forecast`, as [origin, 1, lead]."""
    return get_edition_for_timestamp(forecast.valid_at, forecast.resolution)[:, None, :]


def derive_aqi(forecast: Forecast) -> Forecast:
    """Fill the median AQI and the primary pollutant of `forecast` in place from its concentrations, and return it.

    SO2 and CO may be missing.
    """
    concentrations = mark_missing_optional_as_unmonitored(forecast.value[..., :AQI_INDEX])
    sub_indices = compute_sub_indices(concentrations, forecast.resolution, get_forecast_editions(forecast))
    forecast.value[..., AQI_INDEX] = compute_overall_aqi(sub_indices)
    forecast.primary[...] = compute_primary_mask(sub_indices)
    return forecast
