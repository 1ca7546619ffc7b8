"""Compute sub-indices, the AQI, its level and the primary pollutant under HJ 633-2012 and HJ 633-2026.

Inputs are rounded as the standard says (half to even; CO to 0.1), and the rest is integer arithmetic, because floats
turn a daily CO of 2.2 into 56 instead of 55. Arrays hold the six pollutants on their last axis. NaN is missing,
and `monitoring.NOT_MONITORED` marks what is not monitored.
"""

from datetime import date
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from airq_core.aqi.levels import LEVELS
from airq_core.aqi.monitoring import IS_OPTIONAL, NOT_MONITORED, MonitoringGaps, replace_unmonitored_with_nan
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.tabular.dataframes import check_resolution, group_rows_by_city, parse_table
from airq_core.tabular.schemas import TIME_DTYPE

EDITION_2026_START = np.datetime64("2026-03-01")
# The sub-index at each concentration breakpoint.
INDEX_BREAKPOINTS = (0, 50, 100, 150, 200, 300, 400, 500)
# Up to this AQI there is no primary pollutant.
MAX_AQI_WITHOUT_PRIMARY = 50
# Up to this AQI, every monitored pollutant is required.
MAX_AQI_REQUIRING_ALL_POLLUTANTS = 100

_DAILY_2026 = {
    "pm25": (0, 35, 60, 115, 150, 250, 350, 500),
    "pm10": (0, 50, 120, 250, 350, 420, 500, 600),
    "so2": (0, 50, 150, 475, 800, 1600, 2100, 2620),
    "no2": (0, 40, 80, 180, 280, 565, 750, 940),
    "co": (0, 2, 4, 14, 24, 36, 48, 60),
    "o3": (0, 100, 160, 215, 265, 800),
}
_HOURLY_2026 = _DAILY_2026 | {
    "so2": (0, 150, 500, 650, 800),
    "no2": (0, 100, 200, 700, 1200, 2340, 3090, 3840),
    "co": (0, 5, 10, 35, 60, 90, 120, 150),
    "o3": (0, 160, 200, 300, 400, 800, 1000, 1200),
}
_PARTICLES_2012 = {"pm25": (0, 35, 75, 115, 150, 250, 350, 500), "pm10": (0, 50, 150, 250, 350, 420, 500, 600)}

# Above 800, the 2012 edition moves 1-hour SO2 to the 24-hour scale and 8-hour ozone to the 1-hour scale.
BREAKPOINTS: dict[tuple[int, Resolution], dict[str, tuple[int, ...]]] = {
    (2026, "daily"): _DAILY_2026,
    (2026, "hourly"): _HOURLY_2026,
    (2012, "daily"): _DAILY_2026 | _PARTICLES_2012 | {"o3": (*_DAILY_2026["o3"], 1000, 1200)},
    (2012, "hourly"): _HOURLY_2026 | _PARTICLES_2012 | {"so2": (*_HOURLY_2026["so2"], 1600, 2100, 2620)},
}


def get_edition_for_day(day: date | ArrayLike) -> NDArray:
    """Return the edition in force, 2012 or 2026, on one day or on each of an array of days."""
    return np.where(np.asarray(day, "datetime64[D]") >= EDITION_2026_START, 2026, 2012)


def get_edition_for_timestamp(timestamps: ArrayLike, resolution: Resolution) -> NDArray:
    """Return the edition in force for each hourly or daily timestamp. The hour 00:00 belongs to the previous day."""
    hours_since_start = 1 if resolution == "hourly" else 0
    return get_edition_for_day(np.asarray(timestamps, "datetime64[h]") - np.timedelta64(hours_since_start, "h"))


def to_reporting_steps(concentration: ArrayLike, pollutant: str) -> NDArray:
    """Convert `concentration` to whole reporting steps (1 µg/m³, or 0.1 mg/m³ for CO), rounding half to even."""
    # The first rounding turns a decimal tie such as 0.85 into an exact tie.
    return np.rint(np.round(np.asarray(concentration, float) * get_steps_per_unit(pollutant), 6))


def get_steps_per_unit(pollutant: str) -> int:
    """Return the number of reporting steps in one unit of concentration: 10 for CO, and 1 otherwise."""
    return 10 if pollutant == "co" else 1


@cache
def _build_lookup_table(pollutant: str, resolution: Resolution, edition: int) -> NDArray:
    """Return the sub-index of every reporting step from 0 to the top breakpoint, followed by NaN for missing.

    Sub-indices are interpolated linearly between breakpoints and rounded up. In the 2026 edition they are at least 1.
    """
    breakpoints = np.array(BREAKPOINTS[edition, resolution][pollutant]) * get_steps_per_unit(pollutant)
    steps = np.arange(breakpoints[-1] + 1)
    band = np.maximum(np.searchsorted(breakpoints, steps) - 1, 0)
    numerator = np.diff(INDEX_BREAKPOINTS)[band] * (steps - breakpoints[band])
    denominator = np.diff(breakpoints)[band]
    increment = -(-numerator // denominator)  # ceiling division
    sub_indices = np.array(INDEX_BREAKPOINTS)[band] + increment
    min_sub_index = 1 if edition == 2026 else 0
    return np.append(np.maximum(sub_indices, min_sub_index), np.nan)


def compute_sub_index(pollutant: str, concentration: ArrayLike, resolution: Resolution, edition: ArrayLike) -> NDArray:
    """Return one pollutant's sub-index, or NaN for a missing or negative `concentration`.

    `edition` is 2012 or 2026, and broadcasts against `concentration`. A concentration above the top breakpoint gets
    that breakpoint's sub-index.

    >>> compute_sub_index("pm25", 70, "daily", [2012, 2026]).tolist()
    [94.0, 110.0]
    """
    concentration = np.asarray(concentration, float)
    is_valid = np.isfinite(concentration) & (concentration >= 0)
    # The step -1 selects the NaN at the end of a table.
    steps = np.where(is_valid, to_reporting_steps(np.clip(concentration, 0, 1e6), pollutant), -1).astype(np.intp)

    def look_up(year: int) -> NDArray:
        table = _build_lookup_table(pollutant, resolution, year)
        top_step = len(table) - 2
        return table[np.minimum(steps, top_step)]

    return np.where(np.asarray(edition) == 2026, look_up(2026), look_up(2012))


def compute_sub_indices(concentrations: ArrayLike, resolution: Resolution, edition: ArrayLike) -> NDArray:
    """Return the sub-indices of [..., pollutant] `concentrations`, in the same shape. NOT_MONITORED is preserved.

    `edition` broadcasts against every axis but the last.
    """
    values = np.asarray(concentrations, float)
    columns = [
        compute_sub_index(pollutant, values[..., index], resolution, edition)
        for index, pollutant in enumerate(POLLUTANTS)
    ]
    # `compute_overall_aqi` is several times as fast in this memory layout as after `np.stack(columns, -1)`.
    sub_indices = np.moveaxis(np.array(columns), 0, -1)
    np.copyto(sub_indices, NOT_MONITORED, where=(values == NOT_MONITORED) & IS_OPTIONAL)
    return sub_indices


def compute_overall_aqi(sub_indices: NDArray) -> NDArray:
    """Return the [...] AQI, which is the largest of [..., pollutant] `sub_indices`.

    With a pollutant missing, that is only a lower bound, so the result is NaN unless it is above 100.
    """
    largest = np.fmax.reduce(sub_indices, axis=-1)
    is_incomplete = np.isnan(sub_indices).any(axis=-1)
    return np.where(is_incomplete & (largest <= MAX_AQI_REQUIRING_ALL_POLLUTANTS), np.nan, largest)


def compute_primary_mask(sub_indices: NDArray) -> NDArray:
    """Return a [..., pollutant] mask of the primary pollutants: none up to an AQI of 50, and several in a tie."""
    aqi = compute_overall_aqi(sub_indices)[..., None]
    return (sub_indices == aqi) & (aqi > MAX_AQI_WITHOUT_PRIMARY)


def compute_level_number(aqi: ArrayLike) -> NDArray:
    """Return the level of each `aqi` as a float from 1 to 6. NaN stays NaN."""
    aqi = np.asarray(aqi, float)
    upper_bounds = [level.max_aqi for level in LEVELS[:-1]]
    return np.where(np.isnan(aqi), np.nan, np.searchsorted(upper_bounds, aqi) + 1)


def append_aqi(concentrations: NDArray, resolution: Resolution, edition: ArrayLike) -> NDArray:
    """Return [..., variable] values: the [..., pollutant] `concentrations`, with NOT_MONITORED as NaN, then the AQI."""
    aqi = compute_overall_aqi(compute_sub_indices(concentrations, resolution, edition))
    return np.concatenate([replace_unmonitored_with_nan(concentrations), aqi[..., None]], axis=-1)


def compute_aqi(table: pd.DataFrame, resolution: Resolution) -> pd.DataFrame:
    """Compute the AQI for each row of a `table` of times and pollutants, under the edition in force on its date.

    The result has the index of `table`, and the columns `aqi`, `level`, `primary`, `missing` and `iaqi_<pollutant>`.
    Missing SO2 and CO are not required while a city does not monitor them: see `MonitoringGaps`.

    >>> day = {"observed_at": "2026-03-01", "pm25": 104, "pm10": 153, "so2": 9, "no2": 40, "co": 1.1, "o3": 60}
    >>> compute_aqi(pd.DataFrame([day]), "daily")[["aqi", "level", "primary"]].to_dict("records")
    [{'aqi': 140, 'level': 3, 'primary': 'pm25'}]
    """
    rows = parse_table(table, {"observed_at": TIME_DTYPE} | dict.fromkeys(POLLUTANTS, "float64"), resolution)
    check_resolution(rows["observed_at"], resolution, table.get("resolution"))
    times = rows["observed_at"].to_numpy()
    values = rows[list(POLLUTANTS)].to_numpy(copy=True)
    if np.isnan(values[:, IS_OPTIONAL]).any():
        for city_rows in group_rows_by_city(table):
            gaps = MonitoringGaps.from_observations([(resolution, times[city_rows], values[city_rows])])
            values[city_rows] = gaps.mark_unmonitored(times[city_rows], values[city_rows], resolution)
    return build_aqi_table(times, values, resolution).set_axis(table.index)


def build_aqi_table(times: NDArray, concentrations: NDArray, resolution: Resolution) -> pd.DataFrame:
    """Return the columns of `compute_aqi` for [row] `times` and [row, pollutant] `concentrations`."""
    sub_indices = compute_sub_indices(concentrations, resolution, get_edition_for_timestamp(times, resolution))
    aqi = compute_overall_aqi(sub_indices)
    columns = {
        "aqi": _to_nullable_integers(aqi),
        "level": _to_nullable_integers(compute_level_number(aqi)),
        "primary": format_pollutant_names(compute_primary_mask(sub_indices)),
        "missing": format_pollutant_names(np.isnan(sub_indices)),
    }
    for index, pollutant in enumerate(POLLUTANTS):
        columns[f"iaqi_{pollutant}"] = _to_nullable_integers(sub_indices[:, index])
    return pd.DataFrame(columns, copy=False)


def _to_nullable_integers(numbers: NDArray) -> Any:
    """Convert floats to a pandas `Int64` array, in which non-finite values are missing."""
    is_missing = ~np.isfinite(numbers)
    return pd.arrays.IntegerArray(np.where(is_missing, 0, numbers).astype(np.int64), is_missing)
