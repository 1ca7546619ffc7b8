"""The number of nights that the default backfill needs within Open-Meteo's free limits.

The requests, the quota and the mock's counters are real. To save time, a reply holds only the hours that the backfill
checks, and a list of spans replaces the store. `benchmarks.weather_soak` transfers and stores all 137 million values.
"""

import json
from datetime import datetime

import pandas as pd

from airq_app.demo.open_meteo import parse_requested_hours, parse_run_start
from airq_core.clock import DAY, HOUR
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import list_cities
from airq_core.settings.root import Settings
from airq_core.sources.open_meteo import gaps, quota, request_records
from airq_core.sources.open_meteo.backfill import backfill_weather
from airq_core.sources.open_meteo.places import WeatherPlaces
from airq_core.tabular.schemas import TIME_DTYPE
from tests.sources.open_meteo.helpers import store_one_observation

FIRST_NIGHT = datetime(2026, 11, 2, 2, 5)  # the flow starts at 01:50, with the archive's files
REQUIRED_UNITS = {"temperature_2m": "°C", "wind_speed_10m": "m/s", "pm2_5": "µg/m³"}


def build_sparse_response(query, place_count):
    """Return the required variables at each noon, or at the two hours that identify a CAMS run."""
    if "run" in query:
        hours = pd.DatetimeIndex([parse_run_start(query) + offset * HOUR for offset in (3, 72)])
    else:
        hours = parse_requested_hours(query, FIRST_NIGHT)[12::24]
    units = {name: REQUIRED_UNITS.get(name.partition("_previous")[0]) for name in query["hourly"].split(",")}
    units = {name: unit for name, unit in units.items() if unit}
    hourly = {"time": hours.strftime("%Y-%m-%dT%H:%M").tolist()} | {name: [5.0] * len(hours) for name in units}
    location = json.dumps({"utc_offset_seconds": 8 * 3600, "hourly_units": units, "hourly": hourly})
    return 200, f"[{','.join([location] * place_count)}]".encode()


class SpanList:
    """The places, sources and periods that were saved."""

    def __init__(self):
        self.rows = []

    def save_forecasts(self, database, table, batch_name, now):
        source = table["source"].iloc[0]
        series_keys = table["issued_at"] if source == "cams" else table["issued_at"] - table["valid_at"]
        for _, series in table[["city", "issued_at", "valid_at"]].groupby(series_keys.to_numpy()):
            times = [series[name].agg(bound) for name in ("issued_at", "valid_at") for bound in ("min", "max")]
            self.rows += [(city, source, *times) for city in series["city"].unique()]

    def list_issue_spans(self, connection, places, source, min_valid_at):
        time_columns = ["issued_at", "last_issued_at", "first_valid_at", "last_valid_at"]
        spans = pd.DataFrame([row for row in self.rows if row[1] == source], columns=["city", "source", *time_columns])
        spans = spans.astype(dict.fromkeys(time_columns, TIME_DTYPE) | {"city": "str"})
        return spans.assign(id=0, batch_id=0, resolution="hourly")

    def find_cities_with_three_years(self):
        spans = self.list_issue_spans(None, None, "observed", None)
        day_counts = ((spans["last_valid_at"] - spans["first_valid_at"]) // DAY + 1).groupby(spans["city"]).sum()
        return set(day_counts.index[day_counts >= 1085])


def test_a_province_has_its_weather_by_the_second_night_and_the_nation_by_the_tenth(database, service, monkeypatch):
    spans = SpanList()
    monkeypatch.setattr(WeatherPlaces, "save_forecasts", spans.save_forecasts)
    monkeypatch.setattr(request_records, "list_issue_spans", spans.list_issue_spans)
    monkeypatch.setattr(service, "build_response", build_sparse_response)
    monkeypatch.setattr(quota, "POLL_INTERVAL_SECONDS", 61)
    monkeypatch.setattr(gaps, "MAX_CALLS_PER_REQUEST", 560)  # fewer requests, which leave more of each limit unused
    nation = [city.name for city in list_cities() if city.position]
    store_one_observation(database, nation, FIRST_NIGHT - DAY)
    province = Gazetteer().resolve_names(["河南"])
    settings = Settings(cities=province, feeds={"pause_seconds": 0})
    region = {
        *province,
        *(city.name for city in WeatherPlaces.from_store(database, settings, province, FIRST_NIGHT).neighbours),
    }

    complete_cities = []
    while len(complete_cities) < 10 and set(nation) not in complete_cities:
        service.now = FIRST_NIGHT + len(complete_cities) * DAY
        assert backfill_weather(database, settings, province, service.now) == []
        complete_cities.append(spans.find_cities_with_three_years())

    assert len(region) > 70
    assert region <= complete_cities[1]
    assert complete_cities[-1] == set(nation)
    assert service.rejected_count == 0
    assert service.get_peak_call_count("Daily") < 9000  # the live forecasts need about 1,000 more
