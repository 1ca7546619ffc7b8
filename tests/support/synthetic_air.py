"""Synthetic hourly concentrations, with a diurnal cycle and slow pollution episodes that move from city to city."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from airq_core.domain.variables import POLLUTANTS

CITIES = ("北京", "天津", "保定")
TYPICAL_CONCENTRATIONS = np.array([45, 80, 9, 32, 0.8, 60])
# The response of each pollutant's log concentration to an episode and to the diurnal cycle.
EPISODE_LOADINGS = [1, 0.9, 0.4, 0.6, 0.5, -0.3]
DIURNAL_LOADINGS = [-0.1, -0.1, 0.1, -0.3, -0.1, 0.6]
CITY_LEAD_HOURS = 6  # an episode reaches each city this long before the previous one in `cities`


def make_hourly_observations(days=120, cities=CITIES, start="2023-01-01 01:00", seed=0):
    """Return a table of hourly observations of all six pollutants, with a row for each city and hour from `start`."""
    rng = np.random.default_rng(seed)
    times = pd.date_range(start, periods=24 * days, freq="h")
    episodes = lfilter([0.12], [1, -0.98], rng.normal(size=len(times) + CITY_LEAD_HOURS * len(cities)))
    diurnal_cycle = np.sin(2 * np.pi * (times.hour.to_numpy() - 9) / 24)
    decimals = dict.fromkeys(POLLUTANTS, 0) | {"co": 2}
    tables = []
    for city_index, city in enumerate(cities):
        offset = CITY_LEAD_HOURS * city_index
        episode_effect = episodes[offset : offset + len(times), None] * EPISODE_LOADINGS
        noise = rng.normal(0, 0.05, (len(times), len(POLLUTANTS)))
        log_anomalies = episode_effect + diurnal_cycle[:, None] * DIURNAL_LOADINGS + noise
        table = pd.DataFrame(TYPICAL_CONCENTRATIONS * np.exp(log_anomalies), columns=POLLUTANTS).round(decimals)
        tables.append(table.assign(city=city, resolution="hourly", observed_at=times, source="archive"))
    return pd.concat(tables, ignore_index=True)
