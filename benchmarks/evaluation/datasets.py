"""The data sets: what a scorer or peer reads of each, and the files that the product imports.

docs/benchmark-data.md says where each comes from. Every class has `resolution`, `read_observations`, which returns a
time-by-city table for each pollutant, and `write_files`, which returns the paths to import.
"""

import lzma
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.evaluation.aqi import POLLUTANTS, aggregate_hours_to_days
from benchmarks.evaluation.weather_simulator import replace_wind_components, simulate_forecasts

ARCHIVE_TYPES = dict(zip(POLLUTANTS, ["PM2.5", "PM10", "SO2", "NO2", "CO", "O3"], strict=True))
TIME_COLUMNS = {"date", "observed_at", "issued_at", "valid_at"}


@dataclass(frozen=True)
class HourlyArchive:
    """A zip of the national archive's daily files, which has no weather."""

    path: Path
    resolution = "hourly"

    def read_observations(self, cities):
        with zipfile.ZipFile(self.path) as archive:
            names = [name for name in archive.namelist() if name.endswith(".csv")]
            columns = ["date", "hour", "type", *cities]
            rows = pd.concat(pd.read_csv(archive.open(name), usecols=columns) for name in names)
        rows.index = pd.to_datetime(rows["date"].astype(str)) + pd.to_timedelta(rows["hour"], unit="h")
        return {
            pollutant: rows.loc[rows["type"] == label, list(cities)].sort_index().asfreq("h")
            for pollutant, label in ARCHIVE_TYPES.items()
        }

    def write_files(self, directory):
        return [self.path]


@dataclass(frozen=True)
class ModelledSites:
    """A zip of stations' hours, with real WRF and CMAQ forecasts."""

    path: Path
    resolution = "hourly"

    def read_observations(self, cities=None):
        return _pivot_pollutants(_read_zipped_table(self.path, "observations"), "observed_at", "h", cities)

    def read_forecasts(self):
        """Return rows of `city`, `issued_at`, `valid_at`, the weather and the pollutants."""
        cmaq = _read_zipped_table(self.path, "cmaq_forecasts").drop(columns="model")
        return _read_zipped_table(self.path, "weather_forecasts").merge(cmaq)

    def write_files(self, directory):
        return [self.path]


@dataclass(frozen=True)
class DaysWithWeather:
    """A zip of cities' days and their observed weather, from which forecasts are simulated.

    With `forecasts_from`, the product gets what a new installation has: observed weather until that day, and forecasts
    only from then on. Otherwise it gets every forecast and no observed weather. Peers always get every forecast.
    """

    path: Path
    forecasts_from: pd.Timestamp | None = None
    resolution = "daily"

    def read_observation_rows(self):
        return _read_zipped_table(self.path, "observations")

    def read_weather_rows(self):
        return _read_zipped_table(self.path, "weather")

    def read_observations(self, cities=None):
        return _pivot_pollutants(self.read_observation_rows(), "date", "D", cities)

    def read_forecasts(self):
        """Return rows of `city`, `issued_at`, `valid_at` and the weather."""
        return simulate_forecasts(self.read_weather_rows())

    def write_files(self, directory):
        forecasts = self.read_forecasts()
        tables = {"observations": self.read_observation_rows()}
        if self.forecasts_from is not None:
            weather = self.read_weather_rows()
            tables["weather_observed"] = weather[weather["date"] < self.forecasts_from]
            forecasts = forecasts[forecasts["issued_at"] >= self.forecasts_from]
        forecasts = forecasts.round(dict.fromkeys(forecasts.select_dtypes("number"), 1))
        # A bare date would count as issued at the end of that day.
        tables["weather_forecasts"] = forecasts.assign(issued_at=forecasts["issued_at"].dt.strftime("%Y-%m-%d %H:%M"))
        directory.mkdir(parents=True, exist_ok=True)
        for name, table in tables.items():
            table.to_csv(directory / f"{name}.csv", index=False)
        return [directory]


class BeijingStations(DaysWithWeather):
    """The days of the demonstration's table: a line for each station and variable, with every hour of 2014 to 2016."""

    def read_observation_rows(self):
        hours = self._read_hours()
        days = aggregate_hours_to_days(hours)
        rows = _stack_days(days)
        return rows.round(dict.fromkeys(POLLUTANTS, 0) | {"co": 1}).dropna(subset=POLLUTANTS, how="all")

    def read_weather_rows(self):
        hours = self._read_hours()
        angle = np.radians(hours["wind_direction"])
        hourly_fields = {
            "east": -hours["wind_speed"] * np.sin(angle),
            "north": -hours["wind_speed"] * np.cos(angle),
            "temperature": hours["temperature"],
            "humidity": 100
            * _compute_vapour_pressure(hours["dew_point"])
            / _compute_vapour_pressure(hours["temperature"]),
            "pressure": hours["pressure"],
            "precipitation": 24 * hours["precipitation"],
        }
        rows = _stack_days({name: table.resample("D").mean() for name, table in hourly_fields.items()})
        return replace_wind_components(rows).round(dict.fromkeys([*hourly_fields, "wind_speed", "wind_direction"], 1))

    def _read_hours(self):
        """Return an hour-by-station table for each variable."""
        with lzma.open(self.path, "rt") as file:
            lines = [line.split(",", 2) for line in file]
        table = pd.DataFrame({(variable, code): np.fromstring(values, sep=",") for code, variable, values in lines})
        table.index = pd.date_range("2014-01-01", periods=len(table), freq="h")
        return {variable: table[variable] for variable in table.columns.unique(0)}


def _compute_vapour_pressure(temperature):
    """Return the saturation vapour pressure in hPa at `temperature` in °C, by the Magnus formula."""
    return 6.1094 * np.exp(17.625 * temperature / (temperature + 243.04))


def _stack_days(tables):
    """Convert day-by-city `tables`, by variable, to rows of `city`, `date` and the variables, from 2014 on."""
    rows = pd.DataFrame({name: table["2014":].unstack() for name, table in tables.items()})
    return rows.rename_axis(["city", "date"]).reset_index()


def _read_zipped_table(path, name):
    """Read `name`.csv from the zip at `path`, with its time columns parsed."""
    with zipfile.ZipFile(path) as archive:
        table = pd.read_csv(archive.open(f"{name}.csv"))
    return table.assign(**{column: pd.to_datetime(table[column]) for column in TIME_COLUMNS & set(table)})


def _pivot_pollutants(rows, time_column, frequency, cities=None):
    """Return a regular time-by-city table for each pollutant of `rows`, for `cities` or for all."""
    wide = rows.pivot(index=time_column, columns="city").asfreq(frequency)
    return {pollutant: wide[pollutant][list(cities or wide[pollutant])] for pollutant in POLLUTANTS}
