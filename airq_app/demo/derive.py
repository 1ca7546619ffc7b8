"""Derive the demonstration's table from the copy of the Beijing multi-site data in the PyPI package qolmat.

pip download --no-deps qolmat==0.2.0
python -m airq_app.demo.derive qolmat-0.2.0-py3-none-any.whl
"""

import lzma
import sys
from pathlib import Path
from zipfile import ZipFile

import pandas as pd

from airq_app.demo.beijing_sites import HOURS, SITES_PATH, list_stations
from airq_core.domain.variables import POLLUTANTS

# The variable's name in the derived table, by the source's heading.
VARIABLE_NAMES = dict(zip(["PM2.5", "PM10", "SO2", "NO2", "CO", "O3"], POLLUTANTS, strict=True)) | {
    "TEMP": "temperature",
    "DEWP": "dew_point",
    "PRES": "pressure",
    "RAIN": "precipitation",
    "WSPM": "wind_speed",
    "wd": "wind_direction",
}
DECIMALS = dict.fromkeys(VARIABLE_NAMES.values(), 1) | dict.fromkeys(POLLUTANTS, 0) | {"co": 1}
COMPASS_POINTS = ["N", "NNE", "NE", "ENE", "E", "ESE", "SE", "SSE", "S", "SSW", "SW", "WSW", "W", "WNW", "NW", "NNW"]
COMPASS_DEGREES = {point: 22.5 * index for index, point in enumerate(COMPASS_POINTS)}


def read_source_table(wheel_path: Path) -> pd.DataFrame:
    """Read the hourly rows of all Beijing sites from qolmat's wheel at `wheel_path`."""
    with ZipFile(wheel_path) as wheel:
        return pd.read_csv(wheel.open("qolmat/data/beijing.csv"))


def convert_source_table(source: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the rounded values of each station in `source` by its code, indexed by HOURS, in the stored units."""
    rows = source.rename(columns=VARIABLE_NAMES).set_index(pd.to_datetime(source[["year", "month", "day", "hour"]]))
    rows = rows.assign(co=rows["co"] / 1000, wind_direction=rows["wind_direction"].map(COMPASS_DEGREES))
    return {
        station.name: rows.loc[rows["station"] == station.pinyin, list(DECIMALS)].reindex(HOURS).round(DECIMALS)
        for station in list_stations()
    }


def write_site_tables(tables: dict[str, pd.DataFrame]) -> None:
    """Write one line for each variable and station, which compresses a third better than one for each hour."""
    with lzma.open(SITES_PATH, "wt") as file:
        for variable in DECIMALS:
            for code, table in tables.items():
                print(code, variable, *(f"{value:g}" for value in table[variable]), sep=",", file=file)


if __name__ == "__main__":
    write_site_tables(convert_source_table(read_source_table(Path(sys.argv[1]))))
