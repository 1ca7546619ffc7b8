"""Simulate daily weather forecasts from observed weather.

A forecast is the real departure from the season, mixed with that of a spell two to six weeks earlier. Its errors
therefore have the size, extent and duration of real weather systems.
"""

import numpy as np
import pandas as pd

# By lead in days: the correlation of a forecast's departure from the season with the real one. The first three of each
# are those of the sites' WRF (sunshine follows humidity). The later ones, and those of rain, are assumptions.
WIND_CORRELATIONS = [0.77, 0.75, 0.71, 0.63, 0.54, 0.44, 0.35, 0.27, 0.20, 0.15]
MOISTURE_CORRELATIONS = [0.85, 0.83, 0.79, 0.70, 0.60, 0.49, 0.39, 0.30, 0.23, 0.17]
CORRELATIONS = {
    "east": WIND_CORRELATIONS,
    "north": WIND_CORRELATIONS,
    "temperature": [0.89, 0.86, 0.82, 0.77, 0.70, 0.61, 0.51, 0.41, 0.33, 0.26],
    "humidity": MOISTURE_CORRELATIONS,
    "pressure": [0.98, 0.97, 0.95, 0.90, 0.82, 0.72, 0.60, 0.48, 0.38, 0.30],
    "precipitation": [0.60, 0.55, 0.50, 0.42, 0.34, 0.26, 0.20, 0.15, 0.11, 0.08],
    "sunshine": MOISTURE_CORRELATIONS,
}
LEADS = np.arange(len(WIND_CORRELATIONS))
MIN_DONOR_OFFSET_DAYS = 14
MAX_DONOR_OFFSET_DAYS = 42
BOUNDS = {"humidity": (5, 100), "precipitation": (0, None), "sunshine": (0, 15)}


def add_wind_components(table):
    """Return `table` with the columns `east` and `north`: the wind's velocity towards them, in m/s."""
    angle = np.radians(table["wind_direction"])
    return table.assign(east=-table["wind_speed"] * np.sin(angle), north=-table["wind_speed"] * np.cos(angle))


def replace_wind_components(table):
    """Return `table` with `wind_speed` and `wind_direction` in place of `east` and `north`."""
    direction = np.degrees(np.arctan2(-table["east"], -table["north"])) % 360
    speed = np.hypot(table["east"], table["north"])
    return table.assign(wind_speed=speed, wind_direction=direction).drop(columns=["east", "north"])


def simulate_forecasts(observed, seed=0):
    """Return ten-day forecasts issued at each midnight, from `observed` rows of `city`, `date` and weather fields."""
    table = add_wind_components(observed).assign(precipitation=np.sqrt(observed["precipitation"]))
    field_names = [name for name in CORRELATIONS if name in table]
    table = table.pivot(index="date", columns="city")
    dates = table.index
    valid_indices = np.arange(len(dates) - len(LEADS))[:, None] + LEADS  # [issue, lead]
    offsets = np.random.default_rng(seed).integers(
        MIN_DONOR_OFFSET_DAYS, MAX_DONOR_OFFSET_DAYS + 1, (len(valid_indices), 1)
    )
    donor_indices = np.abs(valid_indices - offsets)

    fields = {}
    for name in field_names:
        values = table[name].interpolate(limit_direction="both").to_numpy()  # [day, city]
        season = _fit_annual_cycle(dates, values)
        departure = values - season
        correlation = np.array(CORRELATIONS[name])[:, None]
        mixed = correlation * departure[valid_indices] + np.sqrt(1 - correlation**2) * departure[donor_indices]
        fields[name] = (season[valid_indices] + mixed).ravel()
    levels = [dates[: len(valid_indices)], LEADS, table["east"].columns]
    rows = pd.DataFrame(fields, pd.MultiIndex.from_product(levels, names=["issued_at", "lead", "city"]))
    return _convert_to_forecast_rows(rows.reset_index(), field_names[2:])


def _fit_annual_cycle(dates, values):
    """Return the least-squares fit of two annual harmonics to `values` [day, city]."""
    phase = 2 * np.pi * dates.day_of_year.to_numpy() / 365.25
    harmonics = [wave(order * phase) for order in (1, 2) for wave in (np.sin, np.cos)]
    design = np.column_stack([np.ones(len(dates)), *harmonics])
    return design @ np.linalg.pinv(design) @ values


def _convert_to_forecast_rows(rows, scalar_names):
    """Convert leads to valid times, wind components to speed and direction, and the root of rain to rain."""
    for name in BOUNDS.keys() & set(scalar_names):
        rows[name] = rows[name].clip(*BOUNDS[name])
    rows = replace_wind_components(rows).assign(
        valid_at=rows["issued_at"] + pd.to_timedelta(rows["lead"], unit="D"),
        precipitation=rows["precipitation"] ** 2,
    )
    return rows[["city", "issued_at", "valid_at", "wind_speed", "wind_direction", *scalar_names]]
