"""Single values that are not data: out of range, fill values, and placeholder zeros."""

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.tabular.validation.dataset import Coordinates, VariableArrays

TEMPERATURES = ("temperature", "temperature_max", "dew_point", "temperature_925", "temperature_850")
WIND_SPEEDS = ("wind_speed", "wind_speed_100m")
PERCENTAGES = ("humidity", "cloud_cover")

# Above anything a Chinese station has really measured; the worst dust storms pass 10,000 µg/m³ of PM10.
CEILINGS = {"pm25": 5_000, "pm10": 30_000, "so2": 5_000, "no2": 4_000, "co": 150, "o3": 1_500}
# Inclusive limits, in stored units.
RANGES: dict[str, tuple[float, float]] = {
    **{name: (0, ceiling) for name, ceiling in CEILINGS.items()},
    "temperature": (-60, 55),
    "temperature_max": (-60, 60),
    "dew_point": (-70, 40),
    "humidity": (0.1, 100),
    "pressure": (450, 1_100),
    "wind_speed": (0, 80),
    "wind_direction": (0, 360),
    "precipitation": (0, 990),
    "sunshine": (0, 24),
    "boundary_layer_height": (0.1, 8_000),
    "radiation": (0, 1_500),
    "cloud_cover": (0, 100),
    "wind_speed_100m": (0, 98),
    "wind_direction_100m": (0, 360),
    "temperature_925": (-60, 55),
    "temperature_850": (-60, 55),
}
# Interpolation leaves forecasts slightly negative, and models report slight supersaturation.
MAX_UNDERSHOOT = 0.5
MAX_PERCENTAGE = 103

# Fill values of either sign, as written before unit conversion. The short ones can also be real concentrations.
SHORT_FILL_VALUES = (99, 99.9, 99.99, 999, 999.9, 999.99)
LONG_FILL_VALUES = (9_999, 9_999.9, 9_999.99, 32_766, 32_767, 32_768, 65_535, 99_999, 99_999.9, 999_999, 9_999_999)
MIN_FLOAT_FILL_VALUE = 1e9  # covers CMIP's 1e20, GRIB's 9.999e20 and netCDF's 9.97e36

# A forecast never holds these at exactly zero for a whole run of this many rows.
NONZERO_VARIABLES = (*TEMPERATURES, *WIND_SPEEDS, "pm25", "pm10", "co")
MIN_ZERO_RUN_ROWS = {"hourly": 24, "daily": 5}


def find_out_of_range(variable: str, values: NDArray) -> NDArray:
    """Return the mask of `values`, in stored units, that lie outside the variable's range."""
    minimum, maximum = RANGES[variable]
    return (values < minimum) | (values > maximum)


def clip_overshoot(variable: str, values: NDArray, is_forecast: bool) -> NDArray:
    """Clip a forecast's slightly negative `values` to a lower limit of 0, and percentages slightly over 100 to 100."""
    if is_forecast and RANGES[variable][0] == 0 and (values < 0).any():
        values = np.where((values < 0) & (values > -MAX_UNDERSHOOT), 0.0, values)
    if variable in PERCENTAGES and (values > 100).any():
        values = np.where((values > 100) & (values <= MAX_PERCENTAGE), 100.0, values)
    return values


def find_fill_values(variable: str, raw: NDArray, converted: NDArray, coordinates: Coordinates) -> NDArray:
    """Return the mask of fill values, given the same values before and after unit conversion.

    Weather within its range is always real, as in 999.9 hPa or 9999 seconds of sunshine. A concentration such as 999
    is real if an adjacent time reaches a third of it, as in a dust storm.
    """
    mask = find_out_of_range(variable, converted)
    if variable in POLLUTANTS:
        mask |= raw >= (SHORT_FILL_VALUES[0] if variable == "co" else 999)
    if not mask.any():
        return mask
    magnitudes = np.abs(raw)
    is_long = mask & (np.isin(magnitudes, LONG_FILL_VALUES) | (magnitudes >= MIN_FLOAT_FILL_VALUE))
    is_short = mask & np.isin(magnitudes, SHORT_FILL_VALUES)
    if variable in POLLUTANTS and is_short.any():
        adjacent = _compute_adjacent_maximum(np.where(is_long | is_short, np.nan, raw), coordinates)
        is_ordinary = (converted > 0) & (converted < 1)  # 999 µg/m³ of CO
        is_short &= ~is_ordinary & ~((raw > 0) & (adjacent >= raw / 3))
    return is_long | is_short


def find_zero_rows(raw: VariableArrays, coordinates: Coordinates) -> NDArray:
    """Return the mask of rows that hold only zeros, where that cannot be a calm, dry hour at 0 °C."""
    is_zero = np.ones(len(coordinates.times), bool)
    for values in raw.values():
        is_zero &= (values == 0) | np.isnan(values)
    if not is_zero.any():
        return is_zero
    zero_counts = np.sum([values == 0 for values in raw.values()], axis=0)
    mask = np.zeros_like(is_zero)
    for variable in raw.keys() & {"humidity", "pressure", "boundary_layer_height", "pm25", "pm10"}:
        mask |= is_zero & (raw[variable] == 0) & (zero_counts > 1)
    for variable in raw.keys() & {*TEMPERATURES, *POLLUTANTS} - {"so2", "o3"}:
        is_candidate = is_zero & (raw[variable] == 0)
        mask |= _find_whole_runs(is_candidate & (zero_counts > 1), ~is_zero, coordinates, min_rows=3)
        mask |= _find_whole_runs(is_candidate, ~is_zero, coordinates, min_rows=6)
    return mask


def find_zero_runs(variable: str, raw: NDArray, coordinates: Coordinates) -> NDArray:
    """Return the mask of forecast runs in which a variable is zero throughout, because the model did not write it.

    Only `NONZERO_VARIABLES` in runs of at least `MIN_ZERO_RUN_ROWS` are marked, and observations never are.
    """
    if not coordinates.is_forecast or variable not in NONZERO_VARIABLES:
        return np.zeros(len(raw), bool)
    return _find_whole_runs(raw == 0, np.abs(raw) > 0, coordinates, MIN_ZERO_RUN_ROWS[coordinates.resolution])


def _find_whole_runs(matches: NDArray, mismatches: NDArray, coordinates: Coordinates, min_rows: int) -> NDArray:
    """Return the mask `matches` [row], restricted to runs with at least `min_rows` matches and no `mismatches`."""
    if not matches.any():
        return matches
    run_ids = coordinates.run_ids
    is_whole = (np.bincount(run_ids, matches) >= min_rows) & (np.bincount(run_ids, mismatches) == 0)
    return matches & is_whole[run_ids]


def _compute_adjacent_maximum(values: NDArray, coordinates: Coordinates) -> NDArray:
    """Return, for each row, the larger of the previous and the next value in its run."""
    order = coordinates.sorted_indices
    same_run = np.diff(coordinates.run_ids[order]) == 0
    previous = np.append(np.nan, np.where(same_run, values[order[:-1]], np.nan))
    following = np.append(np.where(same_run, values[order[1:]], np.nan), np.nan)
    maximum = np.empty(len(values))
    maximum[order] = np.fmax(previous, following)
    return maximum
