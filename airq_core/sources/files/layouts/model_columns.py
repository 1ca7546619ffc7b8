"""Conversion of a numerical model's columns: its own units, wind components, moisture and running totals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution
from airq_core.errors import UnreadableFileError
from airq_core.history.guidance.blocks import DAY_SECONDS, HOUR_SECONDS
from airq_core.history.guidance.resampling import MAX_INTERPOLATED_STEP_HOURS
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.providers import ECMWF, ERA5_TIME_SERIES, MIN_KELVIN, RAW_MODEL_OUTPUT
from airq_core.sources.files.row_batch import RowBatch, SeriesKey
from airq_core.tabular.derived_weather import WIND_COMPONENTS, derive_weather
from airq_core.tabular.headings import Column, split_unit
from airq_core.tabular.spellings import MOISTURE_INPUTS, RUNNING_TOTALS, WIND_INPUTS
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.units import STORED_UNITS, get_unit_label
from airq_core.tabular.validation.pipeline import RANGE_REASON
from airq_core.tabular.validation.ranges import LONG_FILL_VALUES, MIN_FLOAT_FILL_VALUE

# A column is still in its model's unit if its median exceeds this, or else it was converted to the stored unit.
MIN_MEDIANS = {"k": MIN_KELVIN, "pa": 2_000}
# The same, if its values never exceed this.
MAX_VALUES = {"fraction": 1.0, "kgkg": 0.05}
# The largest magnitude of a wind component in m/s, and of moisture in g/kg.
MAX_INPUT_VALUE = 98
# Rounding makes a total fall by up to this fraction of the largest one.
ROUNDING_TOLERANCE = 1e-3
CONVECTIVE_RAIN_NOTE = "RAINC without RAINNC is only the convective part of the precipitation."
UNKNOWN_TOTAL_REASON = "a running total without the step before it: missing"


class ColumnValues(NamedTuple):
    """A column and its numbers [row], in the unit that the column states."""

    column: Column
    values: NDArray

    def convert_units(self) -> NDArray:
        return self.column.to_stored_unit(self.values)


@dataclass
class ModelColumns:
    """Converts the weather of the consecutive blocks under one header."""

    layout: Layout
    # The time in seconds and the total of the last row so far, by field, series and issue. A run may span blocks.
    _last_totals: dict[tuple[str, SeriesKey, int], tuple[int, float]] = field(default_factory=dict)

    def convert_columns(
        self, fields: dict[str, ColumnValues], inputs: Sequence[ColumnValues], rows: RowBatch, resolution: Resolution
    ) -> dict[str, ColumnValues]:
        """Return the weather `fields` with their units stated, and with those that `inputs` add.

        Args:
            fields: The column of each weather field that the table gives directly.
            inputs: The columns whose meaning is in `spellings.WEATHER_INPUTS`.
            rows: The series and times of the values.
            resolution: The period of each row.

        Raises:
            UnreadableFileError: If a wind component lacks the other, or `tp` or `ssrd` is ambiguous.
        """
        fields = {name: _infer_unit(entry) for name, entry in fields.items()}
        inputs = [*map(_infer_unit, inputs), *self._extract_ecmwf_totals(fields, rows)]
        wrf_parts = {split_unit(entry.column.heading)[0] for entry in inputs} & {"rainc", "rainnc"}
        if wrf_parts == {"rainc"}:
            self.layout.diagnostics.notes.add(CONVECTIVE_RAIN_NOTE)
        derived = self._derive_wind_and_humidity(fields, inputs)
        for meaning, name in RUNNING_TOTALS.items():
            if terms := [entry for entry in inputs if entry.column.meaning == meaning]:
                derived[name] = self._difference_totals(name, terms, rows, resolution)
        return derived | fields

    def _extract_ecmwf_totals(self, fields: dict[str, ColumnValues], rows: RowBatch) -> list[ColumnValues]:
        """Remove ECMWF's `tp` and `ssrd` from `fields` and return them, if they are running totals.

        They are in a forecast, and in ERA5-Land since 00 UTC. In ERA5 they are the amount of each hour.
        """
        sums = {name: entry for name, entry in fields.items() if entry.column.model_unit in ("m", "jm2")}
        sums.pop("boundary_layer_height", None)
        if not sums:
            return []
        order, is_continued = _sort_into_runs(rows)
        if rows.issued_at is None:
            is_continued &= ~_is_first_utc_hour(rows.times[order])
        may_be_totals = any((entry.values > 0).any() for entry in sums.values()) and not any(
            _has_fall(entry.values[order], is_continued) for entry in sums.values()
        )
        are_ambiguous = may_be_totals and rows.issued_at is None and self.layout.provider != ERA5_TIME_SERIES
        is_raw = self.layout.provider in (ECMWF, ERA5_TIME_SERIES, RAW_MODEL_OUTPUT) or any(
            entry.column.unit == "k" for entry in fields.values()
        )
        if not is_raw and "precipitation" in sums and not sums["precipitation"].column.unit:
            heading = sums["precipitation"].column.heading
            raise UnreadableFileError(
                f"Its column {heading!r} may be in metres, as ECMWF writes it, or in mm. Rename it "
                f"'{heading} (m)' or '{heading} (mm)'."
            )
        for name, (column, values) in sums.items():
            fields[name] = ColumnValues(replace(column, unit=column.unit or column.model_unit), values)
        if are_ambiguous:
            raise UnreadableFileError(self._describe_ambiguous_sums([fields[name].column for name in sums]))
        if not may_be_totals or rows.issued_at is None:
            return []
        totals = [fields.pop(name) for name in sums]
        return [
            ColumnValues(replace(column, meaning=f"accumulated_{column.meaning}"), values) for column, values in totals
        ]

    def _describe_ambiguous_sums(self, columns: list[Column]) -> str:
        """Return the error message for observed `columns` that may be hourly amounts or totals since 00 UTC."""
        hourly_flags, total_flags = (
            " ".join(
                self.layout.format_flag(column, f"{prefix}{column.meaning} ({get_unit_label(column.unit)})")
                for column in columns
            )
            for prefix in ("", "accumulated_")
        )
        headings = " and ".join(repr(column.heading) for column in columns)
        return (
            f"The values of {headings} never fall within a UTC day. If they are ERA5's amounts of each hour, add "
            f"{hourly_flags}. If they are ERA5-Land's running totals, add {total_flags}."
        )

    def _derive_wind_and_humidity(
        self, fields: dict[str, ColumnValues], inputs: Sequence[ColumnValues]
    ) -> dict[str, ColumnValues]:
        """Return the wind that the components among `inputs` give, and the humidity that their moisture gives."""
        entries: dict[str, ColumnValues] = {}
        for entry in inputs:
            meaning = str(entry.column.meaning)
            if meaning in (*WIND_INPUTS, *MOISTURE_INPUTS) and entries.setdefault(meaning, entry) is not entry:
                raise self.layout.build_duplicate_column_error(entries[meaning].column, entry.column)
        quantities = {}
        for meaning, entry in entries.items():
            values = entry.convert_units()
            is_invalid = np.abs(values) > MAX_INPUT_VALUE
            self.layout.diagnostics.masked_values[f"{RANGE_REASON}: missing"] += int(is_invalid.sum())
            quantities[meaning] = np.where(is_invalid, np.nan, values)
        source_columns: dict[str, Column] = {}
        for names, components in WIND_COMPONENTS.items():
            present = [entries[name].column for name in components if name in entries]
            if len(present) == 1 and names[0] not in fields:
                raise UnreadableFileError(
                    f"Its column {present[0].heading!r} is one component of the wind, and the other is missing. "
                    f"Add that, or leave this one out with {self.layout.format_flag(present[0], 'ignore')}."
                )
            source_columns |= dict(zip(names, present, strict=False))
        for meaning in entries.keys() & {*MOISTURE_INPUTS}:
            quantities |= {name: fields[name].convert_units() for name in fields.keys() & {"temperature", "pressure"}}
            source_columns |= dict.fromkeys(("dew_point", "humidity"), entries[meaning].column)
            if "pressure" not in fields:
                self.layout.diagnostics.notes.add(f"{entries[meaning].column.heading!r} needs a pressure: not read.")
        return {
            name: ColumnValues(Column(source_columns[name].heading, name, STORED_UNITS[name]), values)
            for name, values in derive_weather(quantities).items()
        }

    def _difference_totals(
        self, name: str, terms: Sequence[ColumnValues], rows: RowBatch, resolution: Resolution
    ) -> ColumnValues:
        """Return the field `name` for each row, from the sum of the running totals `terms`."""
        order, is_continued = _sort_into_runs(rows)
        is_fill = np.any([_find_fill_values(entry.values) for entry in terms], axis=0)
        totals = np.where(is_fill, np.nan, np.sum([entry.convert_units() for entry in terms], axis=0))[order]
        times = rows.times[order].view(np.int64)
        previous_times = np.roll(times, 1)
        previous_totals = np.roll(totals, 1)
        step_seconds = DAY_SECONDS if resolution == "daily" else HOUR_SECONDS
        starts = np.flatnonzero(~is_continued)
        for first, last in zip(starts, np.append(starts[1:], len(order)) - 1, strict=True):
            issued_at = None if rows.issued_at is None else rows.issued_at[order[first]]
            key = (name, rows.series[rows.series_ids[order[first]]], 0 if issued_at is None else issued_at.astype(int))
            spacing = times[first + 1] - times[first] if last > first else step_seconds
            # A first total is one step's amount if it is zero, or if the run started no more than a step before.
            is_one_step = totals[first] == 0
            if issued_at is not None:
                started_at = self.layout.diagnostics.earliest_issue_times.get(issued_at.item(), issued_at.item())
                is_one_step |= times[first] - np.datetime64(started_at, "s").astype(int) <= spacing
            initial = (times[first] - spacing, 0.0 if is_one_step else np.nan)
            previous_times[first], previous_totals[first] = self._last_totals.get(key, initial)
            self._last_totals[key] = (times[last], totals[last])
        if rows.issued_at is None and self.layout.options.get_original_heading(terms[0].column.heading) in (
            "tp",
            "ssrd",
        ):
            is_restart = _is_first_utc_hour(rows.times[order])  # ERA5-Land
            previous_times = np.where(is_restart, times - HOUR_SECONDS, previous_times)
            previous_totals = np.where(is_restart, 0.0, previous_totals)

        seconds = times - previous_times
        changes = totals - previous_totals
        # Only a forecast's steps are divided among their hours when they are read.
        max_seconds = step_seconds if rows.issued_at is None else MAX_INTERPOLATED_STEP_HOURS * HOUR_SECONDS
        is_known = (seconds > 0) & (seconds <= max(max_seconds, step_seconds))
        is_known &= changes >= -ROUNDING_TOLERANCE * np.nanmax(totals, initial=0)
        is_lost = ~is_known & ~np.isnan(totals) & (seconds != 0)  # a repeated row loses nothing
        self.layout.diagnostics.masked_values[UNKNOWN_TOTAL_REASON] += int(is_lost.sum())
        divisors = np.maximum(seconds, 1) / HOUR_SECONDS if name == "radiation" else 1  # the totals are in Wh/m²
        amounts = np.empty(len(order))
        amounts[order] = np.where(is_known, changes.clip(0) / divisors, np.nan).round(6)
        return ColumnValues(Column(terms[0].column.heading, name, STORED_UNITS[name], is_differenced=True), amounts)


def _infer_unit(entry: ColumnValues) -> ColumnValues:
    """Give a column without a unit its model's, if its values fit that. They may have been converted since."""
    column, values = entry
    unit = "kgkg" if column.meaning in MOISTURE_INPUTS else column.model_unit
    plausible = values[np.isfinite(values) & ~_find_fill_values(values)]
    if column.unit or not len(plausible):
        return entry
    is_unconverted = np.median(plausible) > MIN_MEDIANS.get(unit, np.inf)
    is_unconverted |= np.abs(plausible).max() <= MAX_VALUES.get(unit, -1)
    return ColumnValues(replace(column, unit=unit), values) if is_unconverted else entry


def _find_fill_values(values: NDArray) -> NDArray:
    """Return the mask of `values` that are fill values too large to be mistaken for data."""
    return np.isin(np.abs(values), LONG_FILL_VALUES) | (np.abs(values) >= MIN_FLOAT_FILL_VALUE) | (values <= -999)


def _sort_into_runs(rows: RowBatch) -> tuple[NDArray, NDArray]:
    """Return the row indices by series, issue and time, and whether each of those continues the run before it."""
    order, _ = rows.group_by_key()
    is_continued = np.diff(rows.series_ids[order], prepend=-1) == 0
    if rows.issued_at is not None:
        is_continued[1:] &= rows.issued_at[order][1:] == rows.issued_at[order][:-1]
    return order, is_continued


def _is_first_utc_hour(times: NDArray) -> NDArray:
    """Return the mask of the Beijing `times` that end the first hour of a UTC day."""
    return times.view(np.int64) // HOUR_SECONDS % 24 == BEIJING_UTC_OFFSET + 1


def _has_fall(values: NDArray, is_continued: NDArray) -> bool:
    """Return whether `values` [row] fall from any row to a next one that `is_continued`."""
    values = np.where(_find_fill_values(values), np.nan, values)
    return bool((np.diff(values)[is_continued[1:]] < -ROUNDING_TOLERANCE * np.nanmax(values, initial=0)).any())
