"""Build response bodies in Open-Meteo's JSON format, for mock servers."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY, HOUR, UNIX_EPOCH, floor_day, to_unix

BEIJING_UTC_OFFSET_SECONDS = 8 * 3600

# Takes a variable's Open-Meteo name, the valid hours, and how many days earlier each was forecast (0 for the latest
# run). Returns the variable's unit and its values [hour].
Forecaster: TypeAlias = Callable[[str, pd.DatetimeIndex, int], tuple[str, NDArray]]


def build_run_metadata(now: datetime, interval: timedelta, delay: timedelta) -> dict[str, int]:
    """Build meta.json at `now` for a model that starts every `interval` from 00 UTC and is available `delay` later."""
    latest_possible_start = now - delay
    started_at = latest_possible_start - (latest_possible_start - UNIX_EPOCH) % interval
    return {
        "last_run_initialisation_time": to_unix(started_at),
        "last_run_availability_time": to_unix(started_at + delay),
        "update_interval_seconds": int(interval.total_seconds()),
    }


def parse_run_start(query: Mapping[str, str]) -> datetime:
    """Return the start, in Beijing time, of the past run that `query` names in UTC."""
    return datetime.fromisoformat(query["run"]) + timedelta(seconds=BEIJING_UTC_OFFSET_SECONDS)


def parse_requested_hours(query: Mapping[str, str], now: datetime) -> pd.DatetimeIndex:
    """Return the hours that `query` requests, by `start_date` and `end_date` or in days from `run` or `now`."""
    today = floor_day(parse_run_start(query) if "run" in query else now)
    first_day = query.get("start_date") or today - int(query.get("past_days", 0)) * DAY
    last_day = query.get("end_date") or today + (int(query.get("forecast_days", 7)) - 1) * DAY
    return pd.date_range(first_day, pd.Timestamp(last_day) + 23 * HOUR, freq="h")


def build_location_response(query: Mapping[str, str], now: datetime, forecaster: Forecaster) -> dict[str, Any]:
    """Build one location's JSON object for the hourly variables in `query`, with values from `forecaster`."""
    hours = parse_requested_hours(query, now)
    units = {"time": "iso8601"}
    hourly = {"time": hours.strftime("%Y-%m-%dT%H:%M").tolist()}
    for requested_name in query["hourly"].split(","):
        name, _, days_earlier = requested_name.partition("_previous_day")
        unit, values = forecaster(name, hours, int(days_earlier or 0))
        is_missing = np.isnan(values)
        hourly[requested_name] = np.where(is_missing, np.array(None), values.round(1)).tolist()
        units[requested_name] = "undefined" if is_missing.all() else unit
    offset = BEIJING_UTC_OFFSET_SECONDS if query.get("timezone") == "Asia/Shanghai" else 0
    return {"utc_offset_seconds": offset, "hourly_units": units, "hourly": hourly}
