"""Read the bundled hours of Beijing's twelve stations. The README in this directory describes and credits them."""

import lzma
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd

from airq_core.domain.places import Place, infer_place, is_background_station

SITES_PATH = Path(__file__).with_name("beijing_sites.csv.xz")
CITY = "北京"
CREDIT = "Song Chen, Beijing Multi-Site Air Quality, UCI Machine Learning Repository (CC BY 4.0)"
HOURS = pd.date_range(datetime(2014, 1, 1), datetime(2016, 12, 31, 23), freq="h", unit="s")
STATION_POSITIONS = {
    "1001A": (39.867, 116.366),
    "1002A": (40.287, 116.170),
    "1003A": (39.952, 116.434),
    "1004A": (39.875, 116.434),
    "1005A": (39.972, 116.473),
    "1006A": (39.943, 116.361),
    "1007A": (39.993, 116.315),
    "1008A": (40.144, 116.720),
    "1009A": (40.394, 116.644),
    "1010A": (40.195, 116.230),
    "1011A": (40.003, 116.407),
    "1012A": (39.928, 116.225),
}


def list_stations() -> list[Place]:
    """Return the twelve stations, with their names and positions."""
    return [
        replace(infer_place(code), latitude=latitude, longitude=longitude)
        for code, (latitude, longitude) in STATION_POSITIONS.items()
    ]


def load_site_tables() -> dict[str, pd.DataFrame]:
    """Return the pollutants and weather of CITY and of each station by code, indexed by HOURS, in the stored units."""
    series: dict[str, dict[str, np.ndarray]] = {code: {} for code in STATION_POSITIONS}
    with lzma.open(SITES_PATH, "rt") as file:
        for line in file:
            code, variable, values = line.split(",", 2)
            series[code][variable] = np.fromstring(values, sep=",")
    tables = {code: pd.DataFrame(columns, HOURS) for code, columns in series.items()}
    return {CITY: _compute_city_mean(tables)} | tables


def _compute_city_mean(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Average the stations' `tables` by hour, without the background station. Directions are vector means."""
    rows = pd.concat(table for code, table in tables.items() if not is_background_station(code, CITY))
    angle = np.radians(rows.pop("wind_direction"))
    rows = rows.assign(east=rows["wind_speed"] * np.sin(angle), north=rows["wind_speed"] * np.cos(angle))
    means = rows.groupby(level=0).mean()
    mean_angle = np.arctan2(means.pop("east"), means.pop("north"))
    return means.assign(wind_direction=np.degrees(mean_angle) % 360).round(2)
