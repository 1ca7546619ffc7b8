"""Build synthetic daily forecasts and recent observations, and store them."""

from datetime import datetime

import numpy as np
import pandas as pd

from airq_core.clock import HOUR, get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import POLLUTANTS
from airq_core.forecasting.recent_observations import RecentObservations
from airq_core.history import History
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.observations import save_observations

ORIGIN = datetime(2023, 12, 20, 8)
CLEAN_CONCENTRATIONS = {"pm25": 10.0, "pm10": 20.0, "so2": 5.0, "no2": 10.0, "co": 0.4, "o3": 18.0}


def make_daily_forecast(*aqi, origin=ORIGIN, primary="pm25", city="淄博"):
    """Return a forecast with the given daily `aqi` from today on, then 40. The 80% interval is 0.7 to 1.4 times it."""
    forecast = Forecast.create_empty("daily", [origin], [city])
    forecast.value[0, 0, :, AQI_INDEX] = [*aqi, *[40] * (len(forecast.leads) - len(aqi))]
    forecast.q10[...] = forecast.value * 0.7
    forecast.q90[...] = forecast.value * 1.4
    forecast.primary[..., POLLUTANTS.index(primary)] = forecast.value[..., AQI_INDEX] > 50
    return forecast


def make_smog_concentrations(pm25):
    return {"pm25": pm25, "pm10": pm25 + 10}


def make_recent_observations(*days, hours=(), hourly=None):
    """Return Zibo's observations before ORIGIN.

    Each of `days`, which end yesterday, is a PM2.5 value or a dictionary of pollutants. Earlier days are clean. `hours`
    holds the PM2.5 of the hours up to the origin, and `hourly` is an hourly forecast.
    """
    rows = [CLEAN_CONCENTRATIONS] * (7 - len(days))
    for day in days:
        rows.append(CLEAN_CONCENTRATIONS | (day if isinstance(day, dict) else make_smog_concentrations(day)))
    table = pd.DataFrame(rows).assign(
        resolution="daily", observed_at=pd.date_range(end=get_last_complete_day(ORIGIN), periods=7)
    )
    if len(hours):
        timestamps = pd.date_range(end=ORIGIN, periods=len(hours), freq="h")
        jitter = np.arange(len(hours)) % 2  # constant values would be flagged as stuck
        hourly_table = pd.DataFrame({"pm25": hours + jitter, "resolution": "hourly", "observed_at": timestamps})
        table = pd.concat([table, hourly_table])
    history = History.from_tables(table.assign(city="淄博"), end=ORIGIN)
    return RecentObservations.from_history(history, ["淄博"], ORIGIN, hourly and {"淄博": hourly})[0]


def store_forecast(database, forecast, *, fresh_data=True, pm25=10.0):
    """Store `forecast` as published and, with `fresh_data`, an observation of `pm25` one hour before its origin."""
    origin = forecast.origins[0].to_pydatetime()
    observation = CLEAN_CONCENTRATIONS | {
        "city": forecast.cities[0],
        "resolution": "hourly",
        "observed_at": origin - HOUR,
        "source": "cnemc",
    }
    observation |= make_smog_concentrations(pm25)
    with database.write() as connection:
        save_forecast(connection, "published", forecast, origin)
        if fresh_data:
            save_fetched_table(connection, save_observations, pd.DataFrame([observation]), "test", origin)
