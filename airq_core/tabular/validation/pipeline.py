"""The validation that every source calls: files, DataFrames and HTTP responses."""

from collections.abc import Mapping

import numpy as np

from airq_core.domain.variables import POLLUTANTS
from airq_core.tabular.units import UNITS, convert_units
from airq_core.tabular.validation import ranges
from airq_core.tabular.validation.dataset import Coordinates, ValidationProblem, ValidationReport, VariableArrays
from airq_core.tabular.validation.pollutant_units import check_pollutant_units
from airq_core.tabular.validation.weather_units import find_weather_problems

FILL_REASON = "a fill value, such as 9999"
RANGE_REASON = "outside the possible range"
ZERO_REASON = "zeros in place of data"


def validate_values(
    raw: VariableArrays, units: Mapping[str, str], coordinates: Coordinates, co_unit: str | None = None
) -> ValidationReport:
    """Convert values to the stored units, mask those that are not data, and list the reasons to reject a variable.

    `raw` maps the names of pollutants and weather to float arrays [row], which are not modified. `units` gives the
    keys of `units.UNITS` that the source declares. `co_unit` applies only to CO that is off scale as declared.

    Observed concentrations in the stored unit keep their fill values and impossible values. The store retains those,
    and `history.quality` flags them with the same limits when they are read.

    >>> times = np.arange("2024-01-11T01", "2024-01-11T04", dtype="M8[h]")
    >>> coordinates = Coordinates("hourly", times, series_ids=np.zeros(3, int))
    >>> validate_values({"co": np.array([800.0, 9999, 900])}, {"co": "ugm3"}, coordinates).values["co"].tolist()
    [0.8, nan, 0.9]
    """
    report = ValidationReport()
    for variable, values in raw.items():
        unit = units.get(variable, "")
        if unit and unit not in UNITS[variable]:
            report.problems.append(ValidationProblem(variable, f"has the unknown unit {unit!r}"))
            continue
        report.values[variable] = convert_units(values, variable, unit, coordinates.resolution)
    maskable = [name for name in report.values if _is_maskable(name, units.get(name, ""), coordinates)]
    for variable in maskable:
        is_fill = ranges.find_fill_values(variable, raw[variable], report.values[variable], coordinates)
        report.mask_values(variable, is_fill, FILL_REASON)
    _check_zeros(report, {variable: raw[variable] for variable in maskable}, coordinates)

    for variable in maskable:
        report.values[variable] = ranges.clip_overshoot(variable, report.values[variable], coordinates.is_forecast)
    weather = [variable for variable in report.values if variable not in POLLUTANTS]
    unconverted = {name: np.where(np.isnan(report.values[name]), np.nan, raw[name]) for name in weather}
    report.problems += find_weather_problems(unconverted, report.values, units, coordinates)
    check_pollutant_units(report, units, coordinates, co_unit)

    range_checked = list(report.values) if coordinates.is_forecast else weather
    for variable in range_checked:
        report.mask_values(variable, ranges.find_out_of_range(variable, report.values[variable]), RANGE_REASON)
    return report


def _is_maskable(variable: str, unit: str, coordinates: Coordinates) -> bool:
    """Return whether fill values are masked here. Observed concentrations in the stored unit are flagged later."""
    return variable not in POLLUTANTS or coordinates.is_forecast or UNITS[variable].get(unit, 1) != 1


def _check_zeros(report: ValidationReport, raw: VariableArrays, coordinates: Coordinates) -> None:
    """Mask placeholder zeros in `report`, and add a problem for each variable if nothing else remains."""
    if not raw:
        return
    zero_rows = ranges.find_zero_rows(raw, coordinates)
    masks = {name: zero_rows | ranges.find_zero_runs(name, values, coordinates) for name, values in raw.items()}
    for variable, mask in masks.items():
        report.mask_values(variable, mask, ZERO_REASON)
    if report.masked_counts[ZERO_REASON] and not any((np.abs(report.values[name]) > 0).any() for name in raw):
        remedy = "Every value is zero, so the run or the export that made them probably failed."
        report.problems += [
            ValidationProblem(name, "is always 0", remedy=remedy) for name in raw if (raw[name] == 0).any()
        ]
