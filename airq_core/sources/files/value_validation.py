"""Application of `airq_core.tabular.validation` to a file's rows, with error messages that suggest flags."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.places import infer_place
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.row_batch import RowBatch
from airq_core.tabular.column_flags import format_column_flag
from airq_core.tabular.headings import Column
from airq_core.tabular.units import get_unit_label
from airq_core.tabular.validation.dataset import Coordinates, ValidationProblem
from airq_core.tabular.validation.messages import format_problems
from airq_core.tabular.validation.pipeline import validate_values
from airq_core.tabular.validation.pollutant_units import MIN_OVERLAP_VALUES, compare_concentrations
from airq_core.tabular.validation.ranges import TEMPERATURES, WIND_SPEEDS
from airq_core.tabular.validation.weather_units import RUNNING_TOTAL_CAUSE

# Returns the stored concentrations [time, pollutant] for a place, a resolution and an array of times.
StoredValueLoader = Callable[[str, Resolution, NDArray], NDArray]

MAX_PLACES_COMPARED = 3
# For each group of variables, the patterns by which a title states their unit. "" is the stored unit.
TITLE_UNITS = {
    TEMPERATURES: {"": "[°º] ?c|℃|celsius|摄氏", "f": r"[°º] ?f|℉|\bdeg(rees)? ?f\b|fahrenheit|华氏"},
    WIND_SPEEDS: {"": "m/s|米/秒", "kmh": "km/h|(公里|千米)[/每]小?时", "kn": r"\bknots\b", "mph": r"\bmph\b"},
    ("precipitation",): {"": r"\bmm\b|毫米", "in": r"\binches\b(?! of)|英寸"},
    ("radiation",): {"": "w/m", "mjm2": "mj/m"},
}


def apply_title_units(columns: Mapping[str, Column], title: str) -> dict[str, Column]:
    """Give each weather column without a unit the one that `title` states, if it states exactly one."""
    result = dict(columns)
    for variables, patterns in TITLE_UNITS.items():
        stated_units = [unit for unit, pattern in patterns.items() if re.search(pattern, title, re.IGNORECASE)]
        for variable in variables:
            if len(stated_units) == 1 and variable in columns and not columns[variable].unit:
                result[variable] = replace(columns[variable], unit=stated_units[0])
    return result


def validate_rows(
    batches: Sequence[RowBatch],
    resolution: Resolution,
    options: ImportOptions,
    diagnostics: ImportDiagnostics,
    load_stored: StoredValueLoader | None,
) -> None:
    """Convert `batches` to the stored units and mask invalid values, in place, counting those in `diagnostics`.

    The values of each batch are in the units that its `columns` state. With `load_stored`, observations are also
    compared with the stored ones. Raise one `UnreadableFileError` for the problems of all `batches`.
    """
    problems: list[ValidationProblem] = []
    for rows in batches:
        raw = {name: rows.values[:, rows.variables.index(name)] for name in rows.columns}
        units = {name: column.unit for name, column in rows.columns.items()}
        co_unit = f"{options.co_unit}m3" if options.co_unit else None
        report = validate_values(raw, units, _build_coordinates(rows, resolution), co_unit)
        for name, values in report.values.items():
            raw[name][:] = values
        diagnostics.masked_values.update(
            {f"{reason}: missing": count for reason, count in report.masked_counts.items()}
        )
        is_differenced = "precipitation" in rows.columns and rows.columns["precipitation"].is_differenced
        problems += [
            problem for problem in report.problems if not is_differenced or problem.cause != RUNNING_TOTAL_CAUSE
        ]
        if load_stored and rows.kind == "observations" and not report.problems:
            problems += _compare_with_stored(rows, units, options, load_stored)
    if problems:
        all_columns = {name: column for rows in batches for name, column in rows.columns.items()}
        raise UnreadableFileError(_format_refusal(problems, all_columns, options))


def _build_coordinates(rows: RowBatch, resolution: Resolution) -> Coordinates:
    """Return the coordinates of `rows`, with latitudes for weather, whose plausible range depends on them."""
    latitudes = None
    if rows.variables != POLLUTANTS:
        series_latitudes = [infer_place(key.city).inherit_position().latitude for key in rows.series]
        latitudes = np.array(series_latitudes, float)[rows.series_ids]
    return Coordinates(resolution, rows.times, rows.series_ids, rows.issued_at, latitudes)


def _compare_with_stored(
    rows: RowBatch, units: Mapping[str, str], options: ImportOptions, load_stored: StoredValueLoader
) -> list[ValidationProblem]:
    """Return the unit problems found by comparing the largest series of `rows` with their stored values.

    This detects a unit such as ppb, whose values are plausible on their own.
    """
    problems = {}
    row_counts = np.bincount(rows.series_ids)
    for index in np.argsort(-row_counts, kind="stable")[:MAX_PLACES_COMPARED]:
        if row_counts[index] < MIN_OVERLAP_VALUES:
            break
        series = rows.series[index]
        series_rows = rows.select_rows(rows.series_ids == index)
        place = options.places.resolve_station_name(series.city, series.station) if series.station else series.city
        references = load_stored(place, series.resolution, series_rows.times)
        for name, values, reference in zip(POLLUTANTS, series_rows.values.T, references.T, strict=True):
            if problem := compare_concentrations(name, values, reference, units.get(name, ""), place):
                problems[name] = problem
    return list(problems.values())


def _format_refusal(
    problems: Sequence[ValidationProblem], columns: Mapping[str, Column], options: ImportOptions
) -> str:
    """Return the error message for `problems`, with the `--column` or `--co-unit` flags that declare each unit."""
    headings = {name: options.get_original_heading(column.heading) for name, column in columns.items()}
    # --co-unit converts only CO that is off scale, so it leaves the other files of the import right.
    is_co_off_scale = any(problem.variable == "co" and not problem.remedy for problem in problems)

    def format_flag(variable: str, unit: str) -> str:
        if variable == "co" and unit in ("ug/m3", "mg/m3") and is_co_off_scale and not options.co_unit:
            return f"--co-unit {unit[:2]}"
        span = columns[variable].span
        suffix = f"_{span}h" if span.isdigit() else ""
        return format_column_flag(headings[variable], f"{variable}{suffix} ({unit})")

    message = format_problems(problems, headings, format_flag)
    if any(problem.cause == RUNNING_TOTAL_CAUSE for problem in problems):
        unit = get_unit_label(columns["precipitation"].unit or "mm")
        flag = format_column_flag(headings["precipitation"], f"accumulated_precipitation ({unit})")
        message += f" Or add {flag}, which subtracts it."
    return message
