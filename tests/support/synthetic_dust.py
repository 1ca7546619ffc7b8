"""Synthetic hourly observations in which plumes of dust cross northern China at a constant speed."""

from datetime import datetime

import numpy as np
import pandas as pd

from airq_core.domain.places import infer_place
from airq_core.numerics.distances import compute_offsets_km

# From the north to the south, and one city that no plume reaches.
CITIES = ["张家口", "北京", "廊坊", "保定", "沧州", "衡水", "德州", "济南", "济宁", "广州"]
START = datetime(2023, 3, 1, 1)
SPEED_KMH = 35
PLUME_HOURS = 10
CLEAN_AIR = {"pm25": 20, "pm10": 45, "so2": 8, "no2": 20, "co": 0.5, "o3": 50}


def make_dust_observations(days, passage_times, bearing=345, pm10=1500, cities=CITIES):
    """Return hourly observations from `START`, with plumes from `bearing` that reach 德州 at `passage_times`."""
    times = pd.date_range(START, periods=24 * days, freq="h")
    rng = np.random.default_rng(0)
    tables = []
    for city in cities:
        north, east = compute_offsets_km(*(np.array([infer_place(name).position]) for name in ("德州", city)))
        upwind_km = (north * np.cos(np.radians(bearing)) + east * np.sin(np.radians(bearing))).item()
        dust = np.zeros(len(times))
        for passage_time in passage_times if city != "广州" else ():
            hours = (times - passage_time) / pd.Timedelta(hours=1) + upwind_km / SPEED_KMH
            dust += pm10 * ((hours >= 0) & (hours < PLUME_HOURS))
        table = pd.DataFrame(CLEAN_AIR, range(len(times)), dtype=float)
        table["pm10"] += dust
        table["pm25"] += 0.15 * dust
        table = (table * rng.uniform(0.9, 1.1, table.shape)).round(2)
        tables.append(table.assign(city=city, resolution="hourly", observed_at=times, source="archive"))
    return pd.concat(tables, ignore_index=True)
