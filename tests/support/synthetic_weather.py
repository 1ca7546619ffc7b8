"""A synthetic city whose daily pollution is driven by wind and emissions, with accurate forecasts of its weather."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from airq_app.demo.forecast_simulator import ForecastSimulator
from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import POLLUTANTS
from airq_core.history import History
from tests.support.synthetic_air import EPISODE_LOADINGS, TYPICAL_CONCENTRATIONS

CITY = "北京"
FORECAST_DAYS = 6
WIND_CORRELATIONS = pd.DataFrame({"wind_speed": [0.997]})  # an error of about 0.1 m/s at every lead


def make_wind_driven_tables(days=150, start="2023-01-01", seed=0, emission_effect=0.0):
    """Return daily tables of observations, observed weather and emissions for `CITY`.

    Wind lowers the same day's concentrations. NOx emissions raise the next day's, in proportion to `emission_effect`.
    """
    rng = np.random.default_rng(seed)
    dates = pd.date_range(start, periods=days)
    wind_speed = rng.uniform(0.5, 5, days)
    nox_anomaly = rng.uniform(-1, 1, days)
    episodes = lfilter([0.12], [1, -0.6], rng.normal(size=days))
    pollution = 0.6 + episodes - 0.2 * (wind_speed - 2.75) + emission_effect * np.roll(nox_anomaly, 1)
    log_anomalies = pollution[:, None] * EPISODE_LOADINGS + rng.normal(0, 0.05, (days, len(POLLUTANTS)))
    observations = pd.DataFrame(TYPICAL_CONCENTRATIONS * np.exp(log_anomalies), columns=POLLUTANTS)
    observations = observations.assign(city=CITY, resolution="daily", observed_at=dates, source="file")

    weather = pd.DataFrame({"valid_at": dates, "issued_at": dates + pd.Timedelta(days=1), "wind_speed": wind_speed})
    weather = weather.assign(city=CITY, source="made up", resolution="daily", temperature=rng.normal(10, 3, days))

    other_emissions = {name: rng.uniform(1, 2, days) for name in ("so2", "tsp", "waste_gas")}
    emissions = pd.DataFrame({"city": CITY, "date": dates, "nox": 100 + 50 * nox_anomaly} | other_emissions)
    return observations, weather, emissions


def make_weather_forecasts(weather):
    """Return forecasts of each day of `weather`, issued at 08:00 on each of the six days before it.

    Only the wind speed has an error.
    """
    issues = [
        weather.assign(issued_at=weather["valid_at"] - lead_days * DAY + 8 * HOUR)
        for lead_days in range(1, FORECAST_DAYS + 1)
    ]
    forecasts = pd.concat(issues, ignore_index=True)
    simulator = ForecastSimulator(weather.set_index("valid_at"), WIND_CORRELATIONS, DAY)
    values = simulator.simulate_values(
        pd.DatetimeIndex(forecasts["valid_at"]), pd.DatetimeIndex(forecasts["issued_at"])
    )
    return forecasts.assign(wind_speed=values["wind_speed"].to_numpy())


def make_wind_driven_history(**table_options):
    """Return a `History` of `make_wind_driven_tables(**table_options)`, with weather forecasts added."""
    observations, weather, emissions = make_wind_driven_tables(**table_options)
    guidance = pd.concat([weather, make_weather_forecasts(weather)])
    return History.from_tables(observations, weather=guidance, emissions=emissions)
