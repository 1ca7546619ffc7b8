"""Backfilling observed weather, past weather forecasts and past CAMS runs, by priority and within the call quota."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from typing import NamedTuple

import pandas as pd

from airq_core.clock import DAY, HOUR, floor_hour, get_last_complete_day
from airq_core.domain.places import Place
from airq_core.settings.root import Settings
from airq_core.sources.http.client import UnreachableError
from airq_core.sources.open_meteo.cams_history import CamsBackfill
from airq_core.sources.open_meteo.client import OpenMeteoClient, TransientServiceError
from airq_core.sources.open_meteo.fetching import estimate_live_calls
from airq_core.sources.open_meteo.gaps import LONG_LEAD_DAYS, PRIORITY_DAYS, SHORT_LEAD_DAYS
from airq_core.sources.open_meteo.places import WeatherPlaces
from airq_core.sources.open_meteo.products import (
    CAMS_HISTORY,
    FIRST_CAMS_RUN_DAY,
    FIRST_OBSERVED_DAY,
    LEAD_DAYS,
    OBSERVED_WEATHER,
    RUN_PUBLICATION_DELAY,
    WEATHER_HISTORY,
    Product,
)
from airq_core.sources.open_meteo.quota import CallQuota, QuotaExceededError
from airq_core.sources.open_meteo.weather_history import WeatherBackfill
from airq_core.store.database import Database

log = logging.getLogger(__name__)

# This many forecast places get their recent CAMS runs, and later all their past forecasts, before the others.
PRIORITY_PLACE_COUNT = 20
# Nearby places get this many days of observed weather first, so that the first fit has every season.
FIRST_OBSERVED_DAY_COUNT = 415
# The quota left to live forecasts, as a multiple of their cost, since each retry of a request is charged again.
LIVE_RESERVE_FACTOR = 1.5
# A backfill that starts in these hours waits for the next hour's calls, which doubles its progress. At other times a
# first start or a user is waiting for it to end.
NIGHT_HOURS = range(1, 4)


class _BackfillStage(NamedTuple):
    """The last `day_count` days of `product` for `places`. `lead_days` is empty for CAMS."""

    product: Product
    places: Sequence[Place]
    lead_days: range
    day_count: int


def backfill_weather(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> list[str]:
    """Fetch and store the past weather and CAMS runs that the store lacks, and return the problems to report.

    Weather from another model or position is deleted once replaced. An exhausted quota is not a problem, since the
    next backfill resumes there. Nothing is done unless `weather.enabled`.
    """
    if not (settings.weather.enabled and settings.feeds.backfill_days):
        return []
    places = WeatherPlaces.from_store(database, settings, cities, now)
    hourly_calls, daily_calls = estimate_live_calls(settings, places)
    wait_until = floor_hour(now) + HOUR if now.hour in NIGHT_HOURS else datetime.min
    quota = CallQuota(database, now, LIVE_RESERVE_FACTOR * hourly_calls, LIVE_RESERVE_FACTOR * daily_calls, wait_until)

    backfills: dict[Product, WeatherBackfill | CamsBackfill] = {}
    with ExitStack() as stack:
        for product, days in _list_product_days(settings, now).items():
            client = stack.enter_context(OpenMeteoClient(product, settings, quota))
            backfill_class = CamsBackfill if product is CAMS_HISTORY else WeatherBackfill
            backfills[product] = backfill_class(database, client, places, days, now)
        errors = _run_stages(backfills, _list_stages(places, settings.feeds.backfill_days))
    problems = [problem for backfill in backfills.values() for problem in backfill.finish()]
    return list(dict.fromkeys(places.problems + problems + errors))


def _list_product_days(settings: Settings, now: datetime) -> dict[Product, pd.DatetimeIndex]:
    """Return the days to backfill for each product that has any. Forecasts that retention would prune are left out."""
    days = pd.date_range(end=get_last_complete_day(now), periods=settings.feeds.backfill_days, unit="s")
    retained_days = days[-settings.retention.guidance_days :]
    is_analysed = days + DAY + RUN_PUBLICATION_DELAY <= now  # until then, a later run still replaces the last hours
    product_days = {
        OBSERVED_WEATHER: days[is_analysed & (days >= FIRST_OBSERVED_DAY)],
        WEATHER_HISTORY: retained_days[retained_days >= pd.Timestamp(settings.weather.history_starts)],
    }
    if settings.weather.cams:
        product_days[CAMS_HISTORY] = retained_days[retained_days >= FIRST_CAMS_RUN_DAY]
    return {product: days for product, days in product_days.items() if len(days)}


def _list_stages(places: WeatherPlaces, day_count: int) -> list[_BackfillStage]:
    """Return the stages in order of priority.

    Observed weather teaches the models at a fifth of the cost of past forecasts, so all of it precedes their years.
    The last weeks of past forecasts come early, because they measure the forecast's error.
    """
    nearby = places.forecast + places.neighbours
    priority = places.forecast[:PRIORITY_PLACE_COUNT]
    observed_leads = OBSERVED_WEATHER.lead_days
    return [
        _BackfillStage(WEATHER_HISTORY, places.forecast, SHORT_LEAD_DAYS, PRIORITY_DAYS),
        _BackfillStage(OBSERVED_WEATHER, nearby, observed_leads, FIRST_OBSERVED_DAY_COUNT),
        _BackfillStage(WEATHER_HISTORY, places.neighbours, SHORT_LEAD_DAYS, PRIORITY_DAYS),
        _BackfillStage(WEATHER_HISTORY, nearby, LONG_LEAD_DAYS, PRIORITY_DAYS),
        _BackfillStage(OBSERVED_WEATHER, nearby, observed_leads, day_count),
        _BackfillStage(CAMS_HISTORY, priority, CAMS_HISTORY.lead_days, PRIORITY_DAYS),
        _BackfillStage(OBSERVED_WEATHER, places.distant, observed_leads, day_count),
        _BackfillStage(WEATHER_HISTORY, places.distant, LEAD_DAYS, PRIORITY_DAYS),
        _BackfillStage(CAMS_HISTORY, priority, CAMS_HISTORY.lead_days, day_count),
        _BackfillStage(WEATHER_HISTORY, priority, LEAD_DAYS, day_count),
        _BackfillStage(CAMS_HISTORY, places.forecast, CAMS_HISTORY.lead_days, day_count),
        _BackfillStage(WEATHER_HISTORY, nearby + places.distant, LEAD_DAYS, day_count),
    ]


def _run_stages(backfills: dict[Product, WeatherBackfill | CamsBackfill], stages: list[_BackfillStage]) -> list[str]:
    """Run `stages` until the quota is exhausted or the service is overloaded, and return the errors.

    Each product has its own host, so an unreachable one does not stop the others.
    """
    errors = []
    reachable_products = set(backfills)
    for product, places, lead_days, day_count in stages:
        if product not in reachable_products:
            continue
        try:
            backfills[product].fill_gaps(places, lead_days, day_count)
        except UnreachableError as error:
            errors.append(str(error))
            reachable_products.remove(product)
        except TransientServiceError as error:
            errors.append(str(error))
            break
        except QuotaExceededError as error:
            log.info("%s The next backfill goes on from here.", error)
            break
    return errors
