"""Random guidance of every shape, and a slow row-by-row implementation of the as-of rule to compare against.

`source` is the name of a source of pollutant forecasts, or None for the merged weather.
"""

from datetime import datetime
from itertools import pairwise, product

import numpy as np
import pandas as pd

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES

START = datetime(2024, 1, 1)
PLACES = ["北京", "天津", "济南"]
WEATHER_FIELDS = ["humidity", "pressure", "temperature_925"]
FIELDS = [*WEATHER_FIELDS, "pm25"]
ISSUE_KEY = ["city", "source", "resolution", "issued_at"]


def make_random_guidance(rng):
    """Return complete, incomplete and three-hourly issues, constant-lead series and revisions, from three sources."""
    tables = [_make_random_issue(rng) for _ in range(rng.integers(1, 40))]
    return pd.concat(tables, ignore_index=True).drop_duplicates([*ISSUE_KEY, "valid_at", "batch_id"])


def select_source(guidance, source):
    """Return the `GuidanceSource` of `guidance` that this module's `source` argument stands for."""
    return guidance.weather if source is None else guidance.get_pollutant_source(source)


def search_expected_values(table, origins, places, leads, resolution, source=None):
    """Return what `GuidanceSource.get_values` should, as [origin, place, lead, field]."""
    rows, fields = _select_rows(table, source)
    records = [*rows.assign(is_original=True).to_dict("records"), *_interpolate_rows(rows, fields)]
    candidates = {}
    for row, field in product(records, fields):
        if not np.isnan(row[field]):
            # In order of precedence, so that the greatest tuple wins.
            candidate = (row["issued_at"], row["is_original"], row["batch_id"], row["source"], row[field])
            candidates.setdefault((row["city"], field, row["resolution"], row["valid_at"]), []).append(candidate)

    def get_latest_candidate(origin, *key):
        return max((candidate for candidate in candidates.get(key, []) if candidate[0] <= origin), default=None)

    def get_expected_value(origin, place, lead, field):
        time = origin + lead * HOUR if resolution == "hourly" else floor_day(origin) + lead * DAY
        latest = get_latest_candidate(origin, place, field, resolution, time)
        if resolution == "daily":
            hours = [get_latest_candidate(origin, place, field, "hourly", time + hour * HOUR) for hour in range(1, 25)]
            hours = [candidate for candidate in hours if candidate]
            if len(hours) >= 20 and (latest is None or min(hours)[0] > latest[0]):
                mean = np.mean([candidate[-1] for candidate in hours])
                return round(mean) if source else mean
        return latest[-1] if latest else np.nan

    field_axis = POLLUTANTS if source else WEATHER_VARIABLES
    expected = np.full((len(origins), len(places), len(leads), len(field_axis)), np.nan)
    for origin_index, place_index, lead_index in np.ndindex(expected.shape[:3]):
        for field in fields:
            value = get_expected_value(origins[origin_index], places[place_index], leads[lead_index], field)
            expected[origin_index, place_index, lead_index, field_axis.index(field)] = value
    return expected


def search_expected_ages(table, origins, places, source=None):
    """Return what `GuidanceSource.get_issue_ages` should, as [origin][place]."""
    rows, _ = _select_rows(table, source)
    period_ends = rows["valid_at"].where(rows["resolution"] == "hourly", rows["valid_at"] + DAY)
    forecasts = rows[period_ends > rows["issued_at"]]

    def get_age(origin, place):
        issue_times = forecasts.loc[(forecasts["city"] == place) & (forecasts["issued_at"] <= origin), "issued_at"]
        return (origin - issue_times.max()) / HOUR if len(issue_times) else np.nan

    return [[get_age(origin, place) for place in places] for origin in origins]


def _make_random_issue(rng):
    is_hourly = rng.random() < 0.7
    start = START + 12 * int(rng.integers(0, 9)) * HOUR
    if not is_hourly:
        start = floor_day(start)
    step_count = rng.choice([1, 60, 90] if is_hourly else [1, 4])
    spacing = int(rng.choice([1, 1, 1, 3])) * (HOUR if is_hourly else DAY)
    valid_at = pd.date_range(start, periods=step_count, freq=spacing, unit="s")
    has_constant_lead = rng.random() < 0.3
    issued_at = (valid_at if has_constant_lead else start) - int(rng.choice([-24, 0, 12, 16])) * HOUR

    values = rng.integers(1, 9000, (step_count, len(FIELDS))) / [10, 1, -10, 10]
    is_missing_value = rng.random(values.shape) < rng.choice([0, 0, 0.1])
    is_missing_field = rng.random(len(FIELDS)) < 0.1
    values[is_missing_value | is_missing_field] = np.nan
    return pd.DataFrame(values, columns=FIELDS).assign(
        city=str(rng.choice(PLACES[: rng.integers(1, 4)])),
        source=str(rng.choice(["wrf", "wrf", "gfs", "observed"])),
        resolution="hourly" if is_hourly else "daily",
        issued_at=issued_at,
        valid_at=valid_at,
        batch_id=rng.integers(1, 4),
    )


def _select_rows(table, source):
    """Return the rows of `source` that have a value, and the names of its fields."""
    fields = ["pm25"] if source else WEATHER_FIELDS
    rows = table[table["source"] == source] if source else table
    return rows.dropna(subset=fields, how="all"), fields


def _interpolate_rows(table, fields):
    """Yield a linearly interpolated row for each hour between two steps of an issue that are at most 6 hours apart."""
    hourly = table[table["resolution"] == "hourly"]
    key = [*ISSUE_KEY, "batch_id"]
    for _, issue in hourly[hourly.duplicated(key, keep=False)].groupby(key):
        for earlier, later in pairwise(issue.sort_values("valid_at").to_dict("records")):
            gap_hours = (later["valid_at"] - earlier["valid_at"]) // HOUR
            if gap_hours > 6:
                continue
            for hour in range(1, gap_hours):
                values = {name: earlier[name] + (later[name] - earlier[name]) * hour / gap_hours for name in fields}
                yield earlier | values | {"valid_at": earlier["valid_at"] + hour * HOUR, "is_original": False}
