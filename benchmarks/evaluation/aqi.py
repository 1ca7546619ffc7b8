"""The daily AQI of HJ 633-2012, written independently of the product's."""

import numpy as np
import pandas as pd

INDEX_STEPS = [0, 50, 100, 150, 200, 300, 400, 500]
# The daily concentration at each of INDEX_STEPS, in µg/m³, and CO in mg/m³. Ozone is the highest 8-hour mean.
BREAKPOINTS = {
    "pm25": [0, 35, 75, 115, 150, 250, 350, 500],
    "pm10": [0, 50, 150, 250, 350, 420, 500, 600],
    "so2": [0, 50, 150, 475, 800, 1600, 2100, 2620],
    "no2": [0, 40, 80, 180, 280, 565, 750, 940],
    "co": [0, 2, 4, 14, 24, 36, 48, 60],
    "o3": [0, 100, 160, 215, 265, 800],
}
POLLUTANTS = list(BREAKPOINTS)
MIN_HOURS_PER_DAY = 20
MIN_HOURS_PER_OZONE_WINDOW = 6
MIN_OZONE_WINDOWS_PER_DAY = 14


def aggregate_hours_to_days(hours):
    """Convert hour-by-city tables, by pollutant, to day-by-city tables. A day has the timestamps 01:00 to 24:00."""
    days = {}
    for pollutant in POLLUTANTS:
        table = hours[pollutant].shift(-1, freq="h")
        if pollutant == "o3":
            window_means = table.rolling(8, min_periods=MIN_HOURS_PER_OZONE_WINDOW).mean()
            by_day = window_means[table.index.hour >= 7].resample("D")
            days[pollutant] = by_day.max().where(by_day.count() >= MIN_OZONE_WINDOWS_PER_DAY)
        else:
            by_day = table.resample("D")
            days[pollutant] = by_day.mean().where(by_day.count() >= MIN_HOURS_PER_DAY)
    dates = days["pm25"].index
    return {pollutant: table.reindex(dates) for pollutant, table in days.items()}


def compute_daily_aqi(days):
    """Return the day-by-city AQI of day-by-city tables, by pollutant. It is NaN unless all six have a value."""
    sub_indices = []
    for pollutant, breakpoints in BREAKPOINTS.items():
        concentrations = days[pollutant].round(1 if pollutant == "co" else 0)
        sub_indices.append(np.interp(concentrations, breakpoints, INDEX_STEPS[: len(breakpoints)]))
    aqi = np.ceil(np.max(sub_indices, axis=0) - 1e-9)
    return pd.DataFrame(aqi, days["pm25"].index, days["pm25"].columns)
