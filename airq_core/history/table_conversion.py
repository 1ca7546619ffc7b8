"""Converting the DataFrames that users pass to `History.from_tables` into panels and guidance."""

from datetime import datetime

import numpy as np
import pandas as pd

from airq_core.domain.variables import DEFAULT_WEATHER_SOURCE, POLLUTANTS, Resolution
from airq_core.errors import UsageError
from airq_core.history.guidance import Guidance
from airq_core.history.panel import TIME_STEPS, Panel
from airq_core.tabular.dataframes import parse_guidance_table, parse_observation_table
from airq_core.tabular.schemas import GUIDANCE_KEY, WEATHER_COLUMNS, check_resolutions

POLLUTANT_FORECAST_COLUMNS = GUIDANCE_KEY | dict.fromkeys(POLLUTANTS, "float64")


def parse_observations(observations: pd.DataFrame) -> pd.DataFrame:
    """Return `observations` in the standard layout. Raise UsageError for a time that is duplicated or misaligned."""
    table = parse_observation_table(observations)
    check_resolutions(table["resolution"].unique())
    times = table["observed_at"]
    is_daily = table["resolution"] == "daily"
    masks_by_problem = {
        ", which is not on the hour": times != times.dt.floor("h"),
        " as a day, but that is not a date": is_daily & (times != times.dt.normalize()),
        " twice": table.duplicated(["city", "resolution", "observed_at"]),
    }
    for problem, mask in masks_by_problem.items():
        if mask.any():
            row = table[mask].iloc[0]
            raise UsageError(f"The observations hold {row['city']} at {row['observed_at']}{problem}.")
    return table


def build_panel(table: pd.DataFrame, resolution: Resolution, cities: tuple[str, ...], last: datetime) -> Panel:
    """Arrange the observations in `table`, all of `resolution`, as a panel from the earliest of them to `last`.

    Rows after `last` are dropped. Every city in `table` must be in `cities`.
    """
    table = table[table["observed_at"] <= last]
    step = TIME_STEPS[resolution]
    steps_before_last = ((last - table["observed_at"]) // step).to_numpy(int)
    step_count = int(steps_before_last.max(initial=-1)) + 1
    values = np.full((step_count, len(cities), len(POLLUTANTS)), np.nan)
    city_indices = pd.Index(cities).get_indexer(table["city"])
    values[step_count - 1 - steps_before_last, city_indices] = table[list(POLLUTANTS)].to_numpy()
    return Panel(resolution, last - (step_count - 1) * step, cities, values)


def build_guidance(weather: pd.DataFrame | None, pollutants: pd.DataFrame | None, run_delay_hours: int) -> Guidance:
    """Build guidance from a user's tables of weather and of pollutant forecasts, either of which may be absent.

    Raises:
        UsageError: If a table is invalid, or a row of `pollutants` does not name its source.
    """
    tables = []
    if weather is not None and not weather.empty:
        table = _parse_forecasts(weather, WEATHER_COLUMNS, run_delay_hours)
        tables.append(table.fillna({"source": DEFAULT_WEATHER_SOURCE}))
    if pollutants is not None and not pollutants.empty:
        table = _parse_forecasts(pollutants, POLLUTANT_FORECAST_COLUMNS, run_delay_hours)
        if table["source"].isna().any():
            raise UsageError("Forecasts of pollutants need their source's name in every row, in a column `model`.")
        tables.append(table)
    if not tables:
        return Guidance()
    return Guidance.from_table(pd.concat([table.dropna(axis=1, how="all") for table in tables]))


def _parse_forecasts(table: pd.DataFrame, columns: dict[str, str], run_delay_hours: int) -> pd.DataFrame:
    """Return `table` with the dtypes in `columns`. A column `model`, if there is one, gives the source."""
    if "model" in table:
        table = table.assign(source=table["model"])
    return parse_guidance_table(table, columns, run_delay_hours)
