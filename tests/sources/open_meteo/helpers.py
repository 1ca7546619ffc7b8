"""Helpers shared by the tests of the Open-Meteo feed."""

from datetime import datetime

import pandas as pd

from airq_core.settings.root import Settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.guidance.records import load_guidance_table
from airq_core.store.observations import save_observations
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema

NOW = datetime(2026, 9, 9, 8, 30)


def make_settings(days=400, cities=(), **weather):
    return Settings(cities=cities, weather=weather, feeds={"pause_seconds": 0, "retries": 0, "backfill_days": days})


def load_stored_guidance(database, cities=("济南", "北京")):
    with database.read() as connection:
        return load_guidance_table(connection, cities)


def store_one_observation(database, cities, now=NOW):
    """Store one observed hour for each of `cities`, so that they count as cities with data."""
    hour = {"resolution": "hourly", "observed_at": now.replace(minute=0), "source": "cnemc", "pm25": 30}
    with database.write() as connection:
        table = conform_to_schema(pd.DataFrame({"city": cities} | hour), OBSERVATION_COLUMNS)
        save_fetched_table(connection, save_observations, table, "synthetic", now)
