"""Detection of concentrations that are in another unit than the one they were read in."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.tabular.units import UNITS, convert_units
from airq_core.tabular.validation.dataset import Coordinates, ValidationProblem, ValidationReport
from airq_core.tabular.validation.ranges import LONG_FILL_VALUES, MIN_FLOAT_FILL_VALUE, SHORT_FILL_VALUES

# Most of a place's values lie within these limits, unless their unit is wrong by a factor of about 1000.
TYPICAL_RANGES = {
    "pm25": (0.9, 3000),
    "pm10": (1, 10_000),
    "so2": (0.2, 1500),
    "no2": (0.3, 1500),
    "co": (0.02, 20),
    "o3": (0.4, 1500),
}
# Above this fraction of off-scale months, the cause is the unit and not a faulty instrument.
MAX_OFF_SCALE_FRACTION = 0.2
SUGGESTED_UNITS = ("ugm3", "mgm3", "kgm3", "ppb", "ppm")
MIN_OVERLAP_VALUES = 5


def check_pollutant_units(
    report: ValidationReport, units: Mapping[str, str], coordinates: Coordinates, co_unit: str | None
) -> None:
    """Add a problem to `report` for each pollutant that is outside `TYPICAL_RANGES` in too many months.

    Up to `MAX_OFF_SCALE_FRACTION` of the months are masked instead. Off-scale CO is first converted from `co_unit`, if
    that is given.
    """
    medians: dict[str, float] = {}  # of the off-scale variables
    # SO2 comes last, because its check depends on whether any other pollutant is off scale.
    for variable in sorted(report.values.keys() & set(POLLUTANTS), key=lambda name: name == "so2"):
        factor = UNITS[variable].get(units.get(variable, ""), 1.0)
        values = report.values[variable]
        testable = _find_testable_rows(variable, bool(units.get(variable)), coordinates, bool(medians))
        mask, fraction = _find_off_scale(variable, np.where(testable, values, np.nan), coordinates)
        if variable == "co" and co_unit and fraction:
            values = np.where(mask, convert_units(values / factor, "co", co_unit).round(6), values)
            report.values[variable] = values
            mask, fraction = _find_off_scale(variable, values, coordinates)
        if fraction > MAX_OFF_SCALE_FRACTION:
            medians[variable] = float(np.median(values[mask]))
        else:
            report.mask_values(variable, mask, f"{variable} in another unit, or faulty, for a place's month")
    # Chemical transport models write gases in ppm beside particles in µg/m³. Old reports give everything in mg/m³.
    prefers_ppm = coordinates.is_forecast and medians.keys().isdisjoint(("pm25", "pm10"))
    for variable in POLLUTANTS:
        if variable in medians:
            unit = units.get(variable, "")
            report.problems.append(_describe_off_scale(variable, medians[variable], unit, prefers_ppm))


def compare_concentrations(
    variable: str, values: NDArray, reference: NDArray, unit: str, place: str
) -> ValidationProblem | None:
    """Return a problem if `values` [time] differ from the stored `reference` [time] by a unit's factor, or else None.

    Both are in the stored unit, and `unit` is the one that `values` were read in. Over 80% of the ratios must be within
    15% of the factor, and the overlap needs `MIN_OVERLAP_VALUES` distinct values.
    """
    overlap = (reference > 0) & (values > 0)
    if len(np.unique(reference[overlap])) < MIN_OVERLAP_VALUES:
        return None
    ratios = reference[overlap] / values[overlap]
    factors = [factor for factor in {10, 100, 1000, *UNITS[variable].values()} if abs(np.log(factor)) > 0.5]
    candidates = [*factors, *(1 / factor for factor in factors)]
    factor = min(candidates, key=lambda candidate: abs(np.log(np.median(ratios) / candidate)))
    if np.mean(np.abs(ratios / factor - 1) < 0.15) <= 0.8:
        return None
    cause = f"is {1 / factor:.3g} times what is stored for {place}"
    matching = _find_units(variable, factor * UNITS[variable].get(unit, 1.0))
    return ValidationProblem(variable, cause, matching, "If what is stored is wrong, undo its import.")


def _find_testable_rows(variable: str, has_unit: bool, coordinates: Coordinates, others_off_scale: bool) -> NDArray:
    """Return a mask [row] without the rows where a model may truly be near zero: night ozone, remote SO2 or NO2."""
    all_rows = np.ones(len(coordinates.times), bool)
    if not coordinates.is_forecast:
        return all_rows
    if variable == "o3" and coordinates.resolution == "hourly":
        return (coordinates.hours >= 10) & (coordinates.hours <= 16)
    if variable in ("so2", "no2") and has_unit and not others_off_scale:
        return ~all_rows
    if variable == "so2" and not others_off_scale:
        return all_rows & (coordinates.count_days(all_rows) >= 3)
    return all_rows


def _find_off_scale(variable: str, values: NDArray, coordinates: Coordinates) -> tuple[NDArray, float]:
    """Return a mask [row] of the months that are mostly outside the typical range, and the fraction of such months."""
    minimum, maximum = TYPICAL_RANGES[variable]
    if coordinates.is_forecast and variable == "so2":
        minimum = 0.1
    valid = values > 0
    too_low = valid & (values < minimum)
    too_high = values > maximum
    if not too_low.any() and not too_high.any():
        return too_low, 0.0
    # Observations in stored units keep their fill values, which `quality` flags.
    fill_values = (*LONG_FILL_VALUES, *SHORT_FILL_VALUES[:3]) if variable == "co" else LONG_FILL_VALUES
    valid &= ~np.isin(values, fill_values) & (values < MIN_FLOAT_FILL_VALUE)
    month_ids = coordinates.month_ids
    counts = np.bincount(month_ids, valid)
    low_counts = np.bincount(month_ids, too_low)
    if coordinates.is_forecast:  # in clean air, most of a forecast can be near zero, but not all of it
        low_counts[low_counts < counts] = 0
    is_off_scale = low_counts + np.bincount(month_ids, valid & too_high) > counts / 2
    return is_off_scale[month_ids] & valid, is_off_scale.sum() / max(np.count_nonzero(counts), 1)


def _describe_off_scale(variable: str, median: float, unit: str, prefers_ppm: bool) -> ValidationProblem:
    """Return the problem for a `variable` with an off-scale `median`, with the units that would explain it."""
    factor = UNITS[variable].get(unit, 1.0)
    correction = 1e3 if median < 1 else 1e-3
    if median < 1e-5:
        correction = UNITS[variable]["kgm3"]
    matching = _find_units(variable, correction * factor)
    # A mixing ratio has the same order of magnitude as a mass concentration, so the values cannot tell them apart.
    if variable == "co" and matching == ("ugm3",):
        matching = ("ugm3", "ppb")
    elif variable in ("so2", "no2", "o3") and matching == ("mgm3",):
        matching = ("ppm", "mgm3") if prefers_ppm else ("mgm3", "ppm")
    return ValidationProblem(variable, f"is usually {median / factor:g}", matching)


def _find_units(variable: str, factor: float) -> tuple[str, ...]:
    """Return the first suggested unit whose factor is within 10% of `factor`, as a tuple that may be empty."""
    return tuple(unit for unit in SUGGESTED_UNITS if np.isclose(UNITS[variable].get(unit, 0), factor, 0.1, 0))[:1]
