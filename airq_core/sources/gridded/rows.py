"""Conversion of a run's assembled values to validated rows."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np

from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES
from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.row_batch import RecordKind, RowBatch, SeriesKey
from airq_core.sources.gridded.assembly import RunValues
from airq_core.tabular.units import STORED_UNITS
from airq_core.tabular.validation.dataset import Coordinates
from airq_core.tabular.validation.pipeline import validate_values
from airq_core.tabular.validation.weather_units import RUNNING_TOTAL_CAUSE


def build_rows(
    values: RunValues,
    site_names: Sequence[str],
    source: str,
    issued_at: datetime | None,
    diagnostics: ImportDiagnostics,
) -> Iterator[RowBatch]:
    """Yield the weather and the pollutants in `values` as validated rows. `issued_at` is None for observed weather.

    Raise `UnreadableFileError` if a variable does not fit the unit that its file states, or is always zero.
    """
    weather_kind: RecordKind = "weather forecasts" if issued_at else "weather"
    series = [SeriesKey(name, "hourly", source) for name in site_names]
    kinds: list[tuple[RecordKind, tuple[str, ...]]] = [
        (weather_kind, tuple(name for name in WEATHER_VARIABLES if name in values.variables)),
        ("pollutant forecasts", POLLUTANTS),
    ]
    for kind, variables in kinds:
        arrays = {name: values.variables[name].T for name in variables if name in values.variables}  # [site, hour]
        if not arrays:
            continue
        is_row = np.any([~np.isnan(array) for array in arrays.values()], axis=0)
        site_indices, hour_indices = np.nonzero(is_row)
        times = values.hours[hour_indices]
        issue_times = np.full_like(times, issued_at) if issued_at else None
        coordinates = Coordinates("hourly", times, site_indices, issue_times)
        raw = {name: array[is_row].astype(float) for name, array in arrays.items()}
        validated = _validate_columns(raw, coordinates, diagnostics) if len(times) else {}
        table = np.full((len(variables), len(times)), np.nan).T  # each variable is contiguous
        for name, column in validated.items():
            # Directions are stored as whole degrees, and north is 0.
            table[:, variables.index(name)] = column.round() % 360 if "direction" in name else column
        yield RowBatch(kind, series, site_indices, times, table, variables, issue_times).drop_empty_rows()


def _validate_columns(
    raw: dict[str, np.ndarray], coordinates: Coordinates, diagnostics: ImportDiagnostics
) -> dict[str, np.ndarray]:
    """Return `raw` [row] with its invalid values masked and counted, or raise `UnreadableFileError`."""
    report = validate_values(raw, STORED_UNITS, coordinates)
    # Totals were already differenced, so rain that keeps rising is real.
    problems = [problem for problem in report.problems if problem.cause != RUNNING_TOTAL_CAUSE]
    if problems:
        causes = "; ".join(f"{problem.variable} {problem.cause}" for problem in problems)
        raise UnreadableFileError(
            f"Its values are implausible after conversion from the units that it states: {causes}. "
            "Check the `units` attributes, and that the run succeeded."
        )
    diagnostics.masked_values.update({f"{reason}: missing": count for reason, count in report.masked_counts.items()})
    return report.values
