"""Open-Meteo's steps in the flows, and its checks for `airq doctor`."""

from datetime import datetime
from functools import partial

import pandas as pd

from airq_core.clock import DAY, floor_day, floor_hour
from airq_core.domain.places import Place
from airq_core.errors import FeedError
from airq_core.settings.root import Settings
from airq_core.sources.feed_contract import SAFE_DAILY_LAG, FeedCheck, FeedStep, describe_response
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.client import OpenMeteoClient
from airq_core.sources.open_meteo.fetching import fetch_cams, fetch_weather
from airq_core.sources.open_meteo.model_runs import describe_stall, fetch_latest_run
from airq_core.sources.open_meteo.products import (
    CAMS_FORECAST,
    OBSERVED_WEATHER,
    WEATHER_FORECAST,
    WEATHER_HISTORY,
    Product,
)


def _probe_forecast(product: Product, settings: Settings, city: Place, now: datetime) -> str:
    """Fetch and describe the latest `product` for `city`. Raise FeedError if it is stalled or ends too soon."""
    with OpenMeteoClient(product, settings) as client:
        table = client.fetch_forecasts([city], now)
    run = fetch_latest_run(product, settings, now)
    stall = describe_stall(product, settings, run.available_at, now) if run else None
    if stall:
        raise FeedError(stall)
    return _describe_forecast(product, table, city, floor_hour(now) + product.min_horizon)


def _probe_history(product: Product, settings: Settings, city: Place, now: datetime) -> str:
    """Fetch and describe one past day for `city`, at the shortest lead of `product`."""
    lead = product.lead_days[0]
    day = floor_day(now) - SAFE_DAILY_LAG
    with OpenMeteoClient(product, settings) as client:
        tables = client.fetch_past_forecasts([city], day, day, lead_days=[lead])
    return _describe_forecast(product, tables[lead], city, day + DAY)


def _describe_forecast(product: Product, table: pd.DataFrame, city: Place, required_time: datetime) -> str:
    """Describe the period and the absent fields of `table`. Raise FeedError if it lacks `required_time`."""
    if not (table["valid_at"] == required_time).any():
        raise FeedError(f"The reply has no values for {required_time:%Y-%m-%d %H:%M}. Check this server's clock.")
    absent_fields = [name for name in product.variables if table[name].isna().all()]
    return describe_response(city.name, table["valid_at"], absent_fields)


STEPS = (
    FeedStep("fetch_weather", fetch_weather, ["hourly", "daily"], timeout_minutes=15),
    FeedStep("fetch_cams", fetch_cams, ["hourly", "daily"], timeout_minutes=10),
    FeedStep("fill_weather", backfill_weather, ["backfill"], timeout_minutes=6 * 60),
)
CHECKS = (
    FeedCheck(
        name="Weather forecast",
        url_setting="weather.forecast_url",
        probe=partial(_probe_forecast, WEATHER_FORECAST),
        failure_impact="no front can be foreseen",
        enabling_settings=["weather.enabled"],
    ),
    FeedCheck(
        name="Weather history",
        url_setting="weather.history_url",
        probe=partial(_probe_history, WEATHER_HISTORY),
        failure_impact="the weather forecast's errors are learned slowly",
        enabling_settings=["weather.enabled"],
    ),
    FeedCheck(
        name="Observed weather",
        url_setting="weather.observed_url",
        probe=partial(_probe_history, OBSERVED_WEATHER),
        failure_impact="past weather must come from `airq import`",
        enabling_settings=["weather.enabled"],
    ),
    FeedCheck(
        name="CAMS",
        url_setting="weather.cams_url",
        probe=partial(_probe_forecast, CAMS_FORECAST),
        failure_impact="the models go without it",
        enabling_settings=["weather.enabled", "weather.cams"],
    ),
)
