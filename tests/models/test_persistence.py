"""Tests of the `persistence` model."""

from datetime import datetime

import pandas as pd

from airq_core.history import History
from airq_core.models.persistence import Persistence
from tests.models.contract import ModelContract


class TestContract(ModelContract):
    name = "persistence"


def forecast_daily_pm25(table, origin):
    history = History.from_tables(table, end=origin)
    forecast = Persistence().fit(history, ["北京"]).forecast(history, ["北京"], [origin], "daily")
    return forecast.query("variable == 'pm25'")["value"].tolist()


def test_daily_forecast_is_mean_of_last_24_hours():
    hours = pd.date_range("2024-01-01 01:00", "2024-01-02 08:00", freq="h")
    table = pd.DataFrame({"city": "北京", "resolution": "hourly", "observed_at": hours, "pm25": range(2, 66, 2)})

    assert forecast_daily_pm25(table, datetime(2024, 1, 2, 8)) == [(18 + 64) / 2] * 10


def test_daily_forecast_without_hourly_data_is_last_complete_day():
    days = pd.date_range("2024-01-01", periods=3)
    table = pd.DataFrame({"city": "北京", "resolution": "daily", "observed_at": days, "pm25": [10, 20, 30]})

    assert forecast_daily_pm25(table, datetime(2024, 1, 3, 17)) == [20] * 10
