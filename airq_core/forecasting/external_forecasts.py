"""Convert other systems' pollutant forecasts to `Forecast`s, so that they can be shown, scored and blended."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from airq_core.aqi.daily_values import compute_daily_values
from airq_core.aqi.forecast import derive_aqi
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import LEADS, VARIABLES, Resolution
from airq_core.history import History
from airq_core.models.contract import DataRequirements, Model


class SourceMember(Model):
    """A source of pollutant forecasts that the settings name in the blend. It has no fit, and is not corrected."""

    name = "source"
    variables: ClassVar = {"hourly": VARIABLES, "daily": VARIABLES}
    leads = LEADS
    is_shared = True
    requirements = DataRequirements("daily", minimum_days=0, fit_days=1, forecast_days=1)

    def __init__(self, source_name: str) -> None:
        super().__init__()
        self.source_name = source_name

    @property
    def guidance_sources(self) -> list[str]:
        return [self.source_name]

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        return build_source_forecast(history, self.source_name, cities, origins, resolution)

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Do nothing: a source has no parameters."""

    def export_parts(self) -> dict[str, bytes]:
        return {}

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        """Do nothing: a source has no parameters."""


def build_external_forecasts(
    history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
) -> dict[str, Forecast]:
    """Return the result of `build_source_forecast` by pollutant source. A source without any value is omitted."""
    source_names = history.guidance.select_places(cities).pollutant_source_names
    forecasts = {name: build_source_forecast(history, name, cities, origins, resolution) for name in source_names}
    return {name: forecast for name, forecast in forecasts.items() if forecast.variables}


def build_source_forecast(
    history: History, source_name: str, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
) -> Forecast:
    """Return the uncorrected values that a pollutant source had issued by each origin, with their AQI.

    In a daily forecast, today includes the hours already observed.
    """
    forecast = Forecast.create_empty(resolution, origins, cities)
    source = history.guidance.get_pollutant_source(source_name)
    forecast.value[..., :AQI_INDEX] = source.get_values(origins, cities, forecast.leads, resolution)
    if resolution == "daily":
        _merge_observed_hours_into_today(forecast, history, source_name)
    return derive_aqi(forecast)


def _merge_observed_hours_into_today(forecast: Forecast, history: History, source_name: str) -> None:
    """Recompute lead 0 of `forecast` in place, from today's observed hours and the source's remaining hours.

    Every member reads today's observations, so this makes the comparison fair. A source without hours is not changed.
    """
    source = history.guidance.get_pollutant_source(source_name)
    for origin_index, origin in enumerate(forecast.origins.to_pydatetime()):
        leads = np.arange(1, 25) - origin.hour
        hourly_values = source.get_values([origin], forecast.cities, leads, "hourly")[0]  # [city, hour, pollutant]
        has_remaining_hours = np.isfinite(hourly_values[:, origin.hour :]).any(axis=1)
        observed = history.hourly.get_window(origin, origin.hour, forecast.cities).swapaxes(0, 1)
        np.copyto(hourly_values[:, : origin.hour], observed, where=np.isfinite(observed))
        today = forecast.value[origin_index, :, 0, :AQI_INDEX]
        np.copyto(today, compute_daily_values(hourly_values), where=has_remaining_hours)
