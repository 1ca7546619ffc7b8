"""Read real observations for the models' benchmarks, without a database."""

import zipfile

import numpy as np
import pandas as pd

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.variables import LABELS, POLLUTANTS
from airq_core.history import History, Panel
from benchmarks.measure import ARCHIVE_2022_2025, ARCHIVE_2023, QUICK, SHARED

COLUMN_BY_HEADING = {label: name for name, label in LABELS.items()} | {"O3_8h": "o3", "date": "observed_at"}
KEY_COLUMNS = ["date", "hour", "type"]  # the first columns of an archive file; each other column is a city
QUICK_CITY_COUNT = 20


def read_archive_pm25(cities):
    """Return the hourly PM2.5 of 2023, indexed by time, with a column for each of `cities`."""
    rows = _read_archive_rows([*KEY_COLUMNS, *cities])
    return rows.loc[rows["type"] == "PM2.5", cities].asfreq("h")


def read_archive_panel(path=ARCHIVE_2023):
    """Return the hourly `Panel` of the archive at `path`, without quality control: all cities, or a quick run's 20."""
    rows = _read_archive_rows(range(len(KEY_COLUMNS) + QUICK_CITY_COUNT) if QUICK else None, path)
    times = pd.date_range(rows.index[0], rows.index[-1], freq="h")
    cities = list(rows.columns[len(KEY_COLUMNS) :])
    values = [rows.loc[rows["type"] == LABELS[name], cities].reindex(times).to_numpy(float) for name in POLLUTANTS]
    return Panel("hourly", times[0].to_pydatetime(), tuple(cities), np.stack(values, axis=-1))


def read_multi_year_days():
    """Return the daily `Panel` of 2022 to April 2025, after the quality control that stored hours get."""
    hours = read_archive_panel(ARCHIVE_2022_2025)
    end = hours.start + (len(hours.values) - 1) * HOUR
    no_days = Panel("daily", floor_day(end), hours.cities, hours.values[:0])
    return History.from_panels(end, hours, no_days, no_days).daily


def _read_archive_rows(columns=None, path=ARCHIVE_2023):
    """Concatenate `columns` (by default all) of the files in the archive at `path`, indexed and sorted by time."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".csv")]
        rows = pd.concat(pd.read_csv(archive.open(name), usecols=columns) for name in names)
    rows.index = pd.to_datetime(rows["date"].astype(str)) + pd.to_timedelta(rows["hour"], unit="h")
    return rows.sort_index()


def read_daily_histories(city_pattern="*"):
    """Yield (city, history with observed weather) for each daily table that matches `city_pattern`, or two if quick."""
    weather = pd.read_csv(SHARED / "data" / "daily_weather.csv").dropna(subset="date")
    days = pd.to_datetime(weather["date"], format="mixed")
    weather = weather.assign(resolution="daily", valid_at=days, issued_at=days + DAY)
    paths = sorted((SHARED / "data" / "daily").glob(f"{city_pattern}.csv"))
    if QUICK:
        paths = paths[:2]
    for path in paths:
        table = pd.read_csv(path).rename(columns=COLUMN_BY_HEADING).replace(0, np.nan)
        table = table.assign(city=path.stem, resolution="daily", source="aqistudy")
        yield path.stem, History.from_tables(table, weather=weather[weather["city"] == path.stem])
