"""Simulate hourly surface weather forecasts from observed weather, with the skill of a modern global model."""

from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_app.demo.forecast_simulator import ForecastSimulator
from airq_app.demo.open_meteo import Forecaster
from airq_core.clock import DAY, HOUR
from airq_core.sources.open_meteo.products import RUN_PUBLICATION_DELAY, SURFACE_VARIABLES

# The correlation of forecast and observed anomalies, by whole days of lead. The first row is a rough estimate for a
# modern global model. That of precipitation is assumed.
_MODERN_CORRELATIONS = 0.96, 0.94, 0.91, 0.89, 0.85, 0.79, 0.70, 0.60, 0.50, 0.40
ANOMALY_CORRELATIONS = pd.DataFrame(
    dict.fromkeys(("eastward_wind", "northward_wind", "temperature", "humidity", "pressure"), _MODERN_CORRELATIONS)
    | {"sqrt_precipitation": (0.60, 0.55, 0.50, 0.42, 0.34, 0.26, 0.20, 0.15, 0.11, 0.08)}
)
_OBSERVED_FIELDS = ["temperature", "dew_point", "pressure", "precipitation", "wind_speed", "wind_direction"]
_COLUMN_BY_OPEN_METEO_NAME = {variable.name: column for column, variable in SURFACE_VARIABLES.items()}
# The coefficients of the Magnus formula for saturation vapour pressure.
_MAGNUS_B = 17.625
_MAGNUS_C = 243.04  # °C


class SimulatedWeather:
    """Forecasts of temperature, pressure, humidity, dew point, wind and precipitation. No weather model is involved.

    The errors are added to wind components, relative humidity and the square root of precipitation, so that the
    derived variables stay physically consistent.

    Attributes:
        observed: The hourly weather that is forecast, with its gaps and with the relative humidity added.
    """

    def __init__(self, observed: pd.DataFrame, seed: int = 0) -> None:
        """Take hourly weather indexed by time, in the stored columns and units. `seed` selects the errors."""
        magnus_difference = _compute_magnus_term(observed["dew_point"]) - _compute_magnus_term(observed["temperature"])
        observed = observed[_OBSERVED_FIELDS].assign(humidity=(100 * np.exp(magnus_difference)).clip(upper=100))
        self.observed = observed
        wind_angle = np.radians(observed["wind_direction"])
        components = observed.assign(
            eastward_wind=-observed["wind_speed"] * np.sin(wind_angle),
            northward_wind=-observed["wind_speed"] * np.cos(wind_angle),
            sqrt_precipitation=np.sqrt(observed["precipitation"]),
        )
        gapless = components.asfreq("h").interpolate(limit_direction="both")
        self._simulator = ForecastSimulator(gapless, ANOMALY_CORRELATIONS, HOUR, seed)

    def simulate_forecast(self, hours: pd.DatetimeIndex, run_times: datetime | pd.DatetimeIndex) -> pd.DataFrame:
        """Return the weather at `hours` as forecast by runs that started at `run_times` (one time, or one per hour).

        The table is indexed by `hours`, and has the stored weather columns and units.
        """
        components = self._simulator.simulate_values(hours, run_times)
        eastward_wind = components["eastward_wind"]
        northward_wind = components["northward_wind"]
        humidity = components["humidity"].clip(5, 100)
        dew_point_term = _compute_magnus_term(components["temperature"]) + np.log(humidity / 100)
        return components[["temperature", "pressure"]].assign(
            humidity=humidity,
            dew_point=_MAGNUS_C * dew_point_term / (_MAGNUS_B - dew_point_term),
            wind_speed=np.hypot(eastward_wind, northward_wind),
            wind_direction=np.degrees(np.arctan2(-eastward_wind, -northward_wind)) % 360,
            precipitation=components["sqrt_precipitation"].clip(lower=0) ** 2,
        )

    def create_forecaster(self, now: datetime) -> Forecaster:
        """Return the source of values for one response at `now`. A variable that is not simulated is all NaN.

        Each hour is forecast `days_earlier` days before it, or, if that is 0, by the latest run available at `now`.
        """
        forecasts: dict[int, pd.DataFrame] = {}  # by `days_earlier`; all variables of a response have the same hours

        def simulate_variable(name: str, hours: pd.DatetimeIndex, days_earlier: int) -> tuple[str, NDArray]:
            if days_earlier not in forecasts:
                run_times = hours - days_earlier * DAY if days_earlier else now - RUN_PUBLICATION_DELAY
                forecasts[days_earlier] = self.simulate_forecast(hours, run_times)
            column = _COLUMN_BY_OPEN_METEO_NAME.get(name, "")
            if column not in forecasts[days_earlier]:
                return "", np.full(len(hours), np.nan)
            return SURFACE_VARIABLES[column].unit, forecasts[days_earlier][column].to_numpy()

        return simulate_variable


def _compute_magnus_term(celsius: pd.Series) -> pd.Series:
    """Return the log of the saturation vapour pressure at `celsius`, relative to that at 0 °C."""
    return _MAGNUS_B * celsius / (_MAGNUS_C + celsius)
