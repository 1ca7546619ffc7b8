"""The `persistence` model: the baseline in every table, and the fallback when another model fails."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.daily_values import compute_daily_values
from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import LEADS, VARIABLES, Resolution
from airq_core.history import History
from airq_core.models.contract import DataRequirements, Model
from airq_core.numerics.gaps import fill_forward


class Persistence(Model):
    """Repeats the last hour for hourly leads. For daily leads, the last 24 hours, or else the last complete day."""

    name = "persistence"
    variables: ClassVar = {"hourly": VARIABLES, "daily": VARIABLES}
    leads = LEADS  # as the fallback, it covers every published lead
    is_shared = True
    requirements = DataRequirements("daily", minimum_days=0, fit_days=1, forecast_days=7)

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Do nothing: persistence has no parameters."""

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Repeat the latest concentrations at each origin for every lead, and derive the AQI from them.

        An hourly forecast repeats each pollutant's last hour. A daily one repeats the daily value of the last 24 hours,
        or else the last observed day. A pollutant that was not observed within `forecast_days` is NaN.
        """
        forecast = self.create_empty_forecast(resolution, origins, cities)
        get_latest_values = self._get_latest_hourly_values if resolution == "hourly" else self._get_latest_daily_values
        for origin_index, origin in enumerate(origins):
            forecast.value[origin_index, ..., :AQI_INDEX] = get_latest_values(history, cities, origin)[:, None]
        return derive_aqi(forecast)

    def _get_latest_hourly_values(self, history: History, cities: Sequence[str], origin: datetime) -> NDArray:
        """Return the last hourly concentrations [city, pollutant] observed within `forecast_days` of `origin`."""
        return fill_forward(history.hourly.get_window(origin, 24 * self.requirements.forecast_days, cities))[-1]

    def _get_latest_daily_values(self, history: History, cities: Sequence[str], origin: datetime) -> NDArray:
        """Return daily concentrations [city, pollutant] from the 24 hours to `origin`, or else the last daily ones."""
        hourly_values = history.hourly.get_window(origin, 48, cities)
        # Each hour keeps its time of day, so that ozone's 8-hour windows are those of a calendar day.
        by_time_of_day = np.roll(fill_forward(hourly_values)[-24:], origin.hour, axis=0)
        from_hours = compute_daily_values(by_time_of_day.swapaxes(0, 1))
        daily_values = history.daily.get_window(get_last_complete_day(origin), self.requirements.forecast_days, cities)
        from_days = fill_forward(daily_values)[-1]
        has_recent_hours = np.isfinite(hourly_values[-24:]).any(axis=0) & np.isfinite(from_hours)
        return np.where(has_recent_hours | np.isnan(from_days), from_hours, from_days)

    def export_parts(self) -> dict[str, bytes]:
        return {}

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        """Do nothing: persistence has no parameters."""
