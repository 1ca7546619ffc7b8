"""Detection of weather that is in another unit than the one it was read in.

A variable with a declared unit is checked only against its range. One without is also checked against China's climate.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import WEATHER_VARIABLES
from airq_core.tabular.derived_weather import compute_relative_humidity
from airq_core.tabular.units import convert_units
from airq_core.tabular.validation.dataset import Coordinates, ValidationProblem, VariableArrays
from airq_core.tabular.validation.ranges import PERCENTAGES, TEMPERATURES, WIND_SPEEDS, find_out_of_range

MIN_ROWS = 3
RUNNING_TOTAL_CAUSE = "never falls, so it is a running total"
# The units to suggest, the most common first.
CANDIDATE_UNITS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(TEMPERATURES, ("c", "k", "f", "01c")),
    **dict.fromkeys(WIND_SPEEDS, ("kmh", "kn", "mph", "01ms")),
    **dict.fromkeys(PERCENTAGES, ("percent",)),
    "pressure": ("hpa", "pa", "kpa", "01hpa", "inhg"),
    "sunshine": ("h", "01h", "min", "s"),
    "boundary_layer_height": ("m",),
    "radiation": ("wm2", "jm2", "kjm2"),
}
# The highest plausible median of the 10 m wind in m/s, by the minimum number of days that it covers.
MAX_MEDIAN_WIND = {3: 17.0, 7: 16.0, 30: 12.5, 180: 10.0}


def find_weather_problems(
    raw: VariableArrays, values: VariableArrays, units: Mapping[str, str], coordinates: Coordinates
) -> list[ValidationProblem]:
    """Return at most one problem for each weather variable: a wrong unit, or precipitation as a running total.

    `raw` holds the values [row] before conversion from the declared `units`, and `values` those after it.
    """
    problems = {}
    for variable in WEATHER_VARIABLES:
        if variable not in values or np.isnan(values[variable]).all():
            continue
        problem = _find_range_problem(variable, raw[variable], values[variable], coordinates)
        if not problem and not units.get(variable):
            problem = _find_climate_problem(variable, values, coordinates)
        if problem:
            problems[variable] = problem
    for problem in _find_related_temperature_problems(raw, units, problems):
        problems.setdefault(problem.variable, problem)
    if "precipitation" in values and is_running_total(values["precipitation"], coordinates):
        remedy = "Give each hour's or day's own precipitation, by subtracting the previous total."
        problems["precipitation"] = ValidationProblem("precipitation", RUNNING_TOTAL_CAUSE, remedy=remedy)
    return [problems[variable] for variable in WEATHER_VARIABLES if variable in problems]


def _find_range_problem(
    variable: str, raw: NDArray, values: NDArray, coordinates: Coordinates
) -> ValidationProblem | None:
    """Return a problem if the converted `values` are fractions instead of percentages, or too often out of range."""
    if variable in PERCENTAGES and 0 < np.nanmax(values) <= 1 and np.nansum(values % 1) > 0:
        is_clear_sky = variable == "cloud_cover" and len(np.unique(values[values > 0])) < MIN_ROWS
        return None if is_clear_sky else _build_problem(variable, raw, ("fraction",))
    out_of_range = find_out_of_range(variable, values)
    # Another unit moves only part of the distribution of these variables out of range.
    max_fraction = 0.2 if variable in (*TEMPERATURES, *WIND_SPEEDS, "sunshine", "radiation") else 0.9
    if out_of_range.sum() <= max_fraction * np.count_nonzero(~np.isnan(values)):
        return None
    if len(np.unique(values[out_of_range])) < MIN_ROWS:
        return None
    return _build_problem(variable, raw, _find_plausible_units(variable, raw, coordinates))


def _find_climate_problem(variable: str, values: VariableArrays, coordinates: Coordinates) -> ValidationProblem | None:
    """Return a problem if `variable`, whose unit is undeclared, is implausible for China in the stored unit."""
    raw = values[variable]
    if variable in TEMPERATURES and _is_too_warm(variable, raw, coordinates):
        return _build_problem(
            variable, raw, _find_plausible_units(variable, raw, coordinates), "too warm for the season"
        )
    if variable in WIND_SPEEDS and _is_too_windy(variable, raw, coordinates):
        return _build_problem(variable, raw, _find_plausible_units(variable, raw, coordinates), "too high for m/s")
    if variable == "radiation" and _is_too_dark(raw, coordinates):
        return _build_problem(
            variable, raw, ("mjm2", "kwhm2") if np.nanmax(raw) < 10 else ("mjm2",), "too low for W/m²"
        )
    if variable == "boundary_layer_height" and np.nanmax(raw) < 6 and len(np.unique(raw[raw > 0])) >= MIN_ROWS:
        return _build_problem(variable, raw, ("km",), "too low for metres")
    return None


def _build_problem(variable: str, raw: NDArray, units: tuple[str, ...], reason: str = "") -> ValidationProblem:
    """Return a problem that quotes the median of the non-zero `raw` values and suggests `units`.

    A `reason` marks it as a heuristic, and adds the remedy of declaring the present unit.
    """
    nonzero = raw[np.abs(raw) > 0]
    cause = f"is usually {np.median(nonzero) if len(nonzero) else 0:g}"
    if not reason:
        return ValidationProblem(variable, cause, units)
    return ValidationProblem(
        variable, f"{cause}, {reason}", units, "If a column is right as it is, declare that unit instead."
    )


def _find_plausible_units(variable: str, raw: NDArray, coordinates: Coordinates) -> tuple[str, ...]:
    """Return the candidate units in which nearly all of `raw` is in range and fits the climate."""
    valid = ~np.isnan(raw)
    has_decimals = bool((raw[valid] % 1).any())
    plausible = []
    for unit in CANDIDATE_UNITS.get(variable, ()):
        values = convert_units(raw, variable, unit, coordinates.resolution)
        if find_out_of_range(variable, values[valid]).mean() > 0.1 or (unit.startswith("01") and has_decimals):
            continue
        if variable in TEMPERATURES and _is_too_warm(variable, values, coordinates):
            continue
        if variable in WIND_SPEEDS and _is_too_windy(variable, values, coordinates):
            continue
        plausible.append(unit)
    return tuple(plausible)


def _is_too_warm(variable: str, celsius: NDArray, coordinates: Coordinates) -> bool:
    """Return whether over a fifth of the values exceed an envelope of China's record highs by latitude and season.

    For daily means the envelope is 44 °C in July. In January it is 30 °C up to 22° N, and 19 °C at Jinan.
    """
    latitudes = 0 if coordinates.latitudes is None else coordinates.latitudes
    january_limit = 30 - 0.75 * (np.fmax(latitudes, 22) - 22)
    is_daily_mean = coordinates.resolution == "daily" and variable != "temperature_max"
    values = celsius if is_daily_mean or variable == "dew_point" else celsius - 8
    if np.count_nonzero(values > january_limit) < MIN_ROWS:
        return False
    season = np.abs(np.sin(np.pi * (np.arange(366) - 15) / 365)) ** 1.2
    limit = january_limit + (44 - january_limit) * season[coordinates.day_of_year.astype(int)]
    excess_count = np.count_nonzero(values > limit)
    return bool(excess_count >= MIN_ROWS and excess_count > 0.2 * np.count_nonzero(~np.isnan(values)))


def _is_too_windy(variable: str, speeds: NDArray, coordinates: Coordinates) -> bool:
    """Return whether the median of `speeds`, in m/s, exceeds `MAX_MEDIAN_WIND` for the number of days covered."""
    valid = ~np.isnan(speeds)
    median = np.median(speeds[valid]) / (1.5 if variable == "wind_speed_100m" else 1)
    return any(median > limit and coordinates.count_days(valid) >= days for days, limit in MAX_MEDIAN_WIND.items())


def _is_too_dark(radiation: NDArray, coordinates: Coordinates) -> bool:
    """Return whether `radiation`, read as W/m², is low enough to be MJ/m²: under 35 in each day, or 5 in each hour."""
    positive = radiation > 0
    maximum = np.nanmax(radiation)
    if maximum >= 35:
        return False
    if coordinates.resolution == "hourly":
        is_noon = (coordinates.hours >= 12) & (coordinates.hours <= 15)
        return bool(maximum < 5 and np.count_nonzero(positive & is_noon) >= MIN_ROWS)
    day_count = coordinates.count_days(positive)
    is_summer = (np.abs(coordinates.day_of_year - 180) < 90).all()
    # An overcast winter week in the south-west can really stay under 35 W/m².
    return bool(day_count >= MIN_ROWS and (is_summer or day_count >= 20 or maximum < 17))


def _find_related_temperature_problems(
    raw: VariableArrays, units: Mapping[str, str], problems: Mapping[str, ValidationProblem]
) -> list[ValidationProblem]:
    """Return problems for temperatures that are plausible alone, but share the unit of one that is not."""
    undeclared = [name for name in TEMPERATURES if name in raw and not units.get(name) and np.isfinite(raw[name]).any()]
    suspected = [problems[name].units for name in TEMPERATURES if name in problems and problems[name].units]
    declared = [(units[name],) for name in TEMPERATURES if name in raw and units.get(name)]
    if not suspected and "dew_point" in undeclared and _is_fahrenheit_by_humidity(raw, units.get("temperature", "")):
        return [_build_problem(name, raw[name], ("f",), "which fits the humidity only in °F") for name in undeclared]
    if not suspected and declared and "dew_point" in undeclared and "temperature" in raw:
        celsius = convert_units(raw["temperature"], "temperature", units.get("temperature", ""))
        if np.mean(raw["dew_point"] > celsius + 3) > 0.5:
            return [_build_problem("dew_point", raw["dew_point"], declared[0], "above the temperature")]
    if not suspected or suspected[0][0] in ("c", "k"):  # kelvin is always out of range by itself
        return []
    return [_build_problem(name, raw[name], suspected[0], "like the other temperatures") for name in undeclared]


def _is_fahrenheit_by_humidity(raw: VariableArrays, temperature_unit: str) -> bool:
    """Return whether the Magnus formula reproduces the relative humidity from °F, and not from °C."""
    if not raw.keys() >= {"temperature", "dew_point", "humidity"}:
        return False
    valid = (np.abs(raw["temperature"]) < 130) & (np.abs(raw["dew_point"]) < 130) & (raw["humidity"] > 1)
    if valid.sum() < MIN_ROWS or temperature_unit:
        return False
    errors = {}
    for unit in ("c", "f"):
        temperature = convert_units(raw["temperature"][valid], "temperature", unit)
        dew_point = convert_units(raw["dew_point"][valid], "dew_point", unit)
        humidity = compute_relative_humidity(temperature, dew_point)
        errors[unit] = np.median(np.abs(humidity - raw["humidity"][valid]))
    return bool(errors["c"] > 12 and errors["f"] < 3)


def is_running_total(precipitation: NDArray, coordinates: Coordinates) -> bool:
    """Return whether precipitation never decreases within a run, in a pattern unlike rain at the end of a run."""
    if not (precipitation >= 1).any():
        return False
    order = coordinates.sorted_indices[~np.isnan(precipitation[coordinates.sorted_indices])]
    amounts = precipitation[order]
    run_ids = coordinates.run_ids[order]
    changes = np.where(np.diff(run_ids) == 0, np.diff(amounts), np.nan)
    rises = changes > 0
    if not rises.any() or np.count_nonzero(changes < -0.011) > 0.02 * rises.sum():
        return False
    plateau_counts = np.bincount(run_ids[1:], (changes == 0) & (amounts[1:] >= 1))
    rise_counts = np.bincount(run_ids[1:], rises)
    if coordinates.resolution == "daily":
        return bool(((plateau_counts >= 2) & (rise_counts >= 1)).any() or rise_counts.max() >= 7)
    # A six-hour amount that is spread over its hours also has plateaus, but no consecutive rises.
    has_consecutive_rises = (rises[1:] & rises[:-1]).any()
    return bool(plateau_counts.max() >= (3 if has_consecutive_rises else 18) or rise_counts.max() >= 12)
