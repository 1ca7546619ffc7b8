"""A small installation whose only model is a known formula of the wind and of yesterday's air, for explanations."""

from datetime import datetime
from typing import ClassVar

import numpy as np
import pandas as pd

from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import DAY, HOUR, get_last_complete_day
from airq_core.domain.contributions import INPUT_GROUPS
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import LEADS, POLLUTANTS, VARIABLES, WEATHER_VARIABLES
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.models import registry
from airq_core.models.contract import DataRequirements, Model
from airq_core.settings.root import Settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.guidance.records import save_guidance
from airq_core.training.train import run_training
from tests.support.fake_models import store_observations

TODAY = datetime(2023, 2, 10)
ORIGIN = TODAY + 8 * HOUR
CITIES = ["石家庄", "保定"]
USUAL_PM25 = 60
USUAL_WIND_SPEED = 3
OTHER_POLLUTANTS = [40, 10, 20, 0.5, 30]
YESTERDAY_PM25 = {"石家庄": 100, "保定": 60}
WIND_SPEEDS = [3, 3, 1, 5, 3, 3, 3, 3, 3, 3]  # by lead


class WindModel(Model):
    """PM2.5 is `USUAL_PM25`, plus half of yesterday's excess, minus 20 for each m/s above `USUAL_WIND_SPEED`."""

    name = "regional"
    variables: ClassVar = {"daily": VARIABLES}
    leads = LEADS
    is_shared = True
    requirements = DataRequirements("daily", minimum_days=1, fit_days=30, forecast_days=7)

    def uses_weather(self, city):
        return True

    def predict(self, history, cities, origins, resolution, is_kept=True):
        is_kept = np.broadcast_to(is_kept, (len(cities), len(INPUT_GROUPS)))
        forecast = self.create_empty_forecast(resolution, origins, cities)
        weather = history.guidance.weather.get_values(origins, cities, forecast.leads, "daily")
        wind_effect = np.nan_to_num(-20 * (weather[..., WEATHER_VARIABLES.index("wind_speed")] - USUAL_WIND_SPEED))
        yesterday = np.vstack([history.daily.get_window(get_last_complete_day(time), 1, cities) for time in origins])
        local_effect = (yesterday[..., :1] - USUAL_PM25) / 2
        pm25 = USUAL_PM25 + is_kept[:, [0]] * local_effect + is_kept[:, [2]] * wind_effect
        forecast.value[..., 0] = np.maximum(pm25, 0)
        forecast.value[..., 1:AQI_INDEX] = OTHER_POLLUTANTS
        return derive_aqi(forecast)

    def predict_ablated(self, history, cities, origin, is_kept):
        return self.predict(history, cities, pd.DatetimeIndex([origin]), "daily", is_kept)

    def _fit_parameters(self, history, cities, previous):
        pass

    def export_parts(self):
        return {}

    def restore_parts(self, parts):
        pass


def register_wind_model(monkeypatch):
    """Leave only persistence and `WindModel` in the registry."""
    for name in set(registry.MEMBERS) - {"persistence", WindModel.name}:
        monkeypatch.delitem(registry.MEMBERS, name)
    monkeypatch.setitem(registry.MEMBERS, WindModel.name, f"{__name__}:WindModel")


def store_wind_forecast(database, speeds, source="wrf", issued_at=TODAY, first_day=TODAY - DAY):
    """Store a forecast of the daily wind `speeds` from `first_day` on, for every city."""
    days = pd.date_range(first_day, periods=len(speeds))
    table = pd.concat(pd.DataFrame({"city": city, "valid_at": days, "wind_speed": speeds}) for city in CITIES)
    table = table.assign(source=source, resolution="daily", issued_at=issued_at).reset_index(drop=True)
    with database.write() as connection:
        save_fetched_table(connection, save_guidance, table, source, ORIGIN)


def populate_wind_installation(database):
    """Store 40 days of observations and a wind forecast, fit `WindModel`, and issue a live forecast at `ORIGIN`."""
    rng = np.random.default_rng(0)
    days = pd.date_range(end=TODAY - DAY, periods=40)
    for city, pm25 in YESTERDAY_PM25.items():
        values = np.array([USUAL_PM25, 90, *OTHER_POLLUTANTS[1:]]) * rng.uniform(0.7, 1.3, (len(days), len(POLLUTANTS)))
        values[-1, :2] = pm25, 1.3 * pm25
        table = pd.DataFrame(values.round(1), columns=POLLUTANTS)
        store_observations(database, table.assign(city=city, resolution="daily", observed_at=days, source="file"))
    store_wind_forecast(database, [USUAL_WIND_SPEED, *WIND_SPEEDS])
    run_training(database, Settings(), CITIES, ORIGIN, ORIGIN)
    issue_forecasts(database, Settings(), CITIES, "daily", ORIGIN, ORIGIN)
