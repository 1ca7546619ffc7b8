"""Made-up years of daily weather and concentrations, in which the parts of a change are known."""

from datetime import datetime

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES

FIRST_DAY = datetime(2019, 1, 1)
DATES = pd.date_range(FIRST_DAY, "2022-12-31", unit="s")
IS_LAST_YEAR = DATES.year == 2022


def make_weather_driven_series(seed, emission_factors=1.0, wind_factors=1.0, noise=0.2):
    """Return [day, pollutant] concentrations, of which only PM2.5 has values, and [day, field] weather on `DATES`.

    Wind dilutes, humidity adds and rain washes out, in forms that the normalization does not assume. The two factors
    are scalars or [day] arrays, and `noise` is the standard deviation of an autocorrelated error in the logarithm.
    """
    rng = np.random.default_rng(seed)
    anomalies = lfilter([0.8], [1, -0.6], rng.normal(size=(5, len(DATES))))
    winter = np.cos(2 * np.pi * DATES.day_of_year.to_numpy() / 365.25)
    fields = {
        "wind_speed": 2.5 * np.exp(0.35 * anomalies[0]) * wind_factors,
        "temperature": 13 - 14 * winter + 3 * anomalies[1],
        "humidity": (58 - 12 * winter + 12 * anomalies[2]).clip(5, 100),
        "precipitation": 8 * np.maximum(anomalies[3] - 0.8, 0),
    }
    weather = np.column_stack([fields.get(name, np.full(len(DATES), np.nan)) for name in WEATHER_VARIABLES])
    dilution = np.exp(-0.28 * fields["wind_speed"]) / (1 + 0.08 * fields["precipitation"])
    emissions = 110 * (1 + 0.4 * winter) * emission_factors
    concentrations = np.full((len(DATES), len(POLLUTANTS)), np.nan)
    concentrations[:, 0] = emissions * dilution * (0.5 + fields["humidity"] / 120) * np.exp(noise * anomalies[4])
    return concentrations, weather
