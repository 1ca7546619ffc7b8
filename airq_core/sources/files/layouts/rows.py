"""The layout with a row for each place and time, and a column for each variable.

It covers aqistudy, tianqihoubao, the Beijing multi-site data set, weather, emissions, forecasts and `airq export`.
"""

import re
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import EMISSION_VARIABLES, POLLUTANTS, RESOLUTIONS, WEATHER_VARIABLES, Resolution
from airq_core.errors import UnreadableFileError
from airq_core.history.quality import is_out_of_range
from airq_core.sources.files.blocks import Block
from airq_core.sources.files.layouts import consistency_checks
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.layouts.forecast_times import parse_row_times
from airq_core.sources.files.layouts.model_columns import ColumnValues, ModelColumns
from airq_core.sources.files.layouts.row_series import (
    identify_series,
    infer_observation_source,
    infer_place_columns,
    to_source_name,
)
from airq_core.sources.files.layouts.unread_columns import describe_unread_columns
from airq_core.sources.files.providers import may_be_sea_level_pressure
from airq_core.sources.files.row_batch import VARIABLES_BY_KIND, RecordKind, RowBatch
from airq_core.sources.files.tokenizer import TokenizedBlock
from airq_core.sources.files.value_validation import apply_title_units, validate_rows
from airq_core.tabular.column_selection import select_best_columns
from airq_core.tabular.headings import Column
from airq_core.tabular.spellings import MEASURES, WEATHER_INPUTS
from airq_core.tabular.units import UNITS

MAX_HEADINGS_SHOWN = 20
MAX_HEADING_LENGTH = 60
AMBIGUOUS_PRESSURE_NOTE = (
    "The column 'pres' was read as surface pressure. In a table from Meteostat it is sea-level pressure, and hours are "
    'in UTC by default. If so, undo this import and add --column "pres=ignore". Otherwise --column "pres=pressure" '
    "removes this note."
)
_BEIJING_MULTI_SITE_HEADINGS = {"wspm", "dewp", "station"}  # that data set gives CO in µg/m³ without stating it
_AQICN_HEADER = re.compile(r"date(, (pm25|pm10|o3|no2|so2|co))+")
_EMISSION_HEADING = re.compile(r"排放|emission|吨|千克|\b(t|kg|tons?|tonnes?)\b", re.IGNORECASE)


class RowLayout(Layout):
    """Any kind of record, with a column for each variable."""

    _file_station = ""  # the station after which the sheet or file is named

    @staticmethod
    def matches_header(columns: list[Column]) -> bool:
        """Return True, since this is the default layout."""
        return True

    @property
    def _numeric_indices(self) -> list[int]:
        """The indices of the columns that hold a variable or the AQI."""
        return [index for index, column in enumerate(self.columns) if column.meaning in (*MEASURES, "aqi")]

    def read_block(self, block: Block) -> list[RowBatch]:
        """Return the rows of `block`, as one batch for each resolution and kind of record."""
        table = TokenizedBlock(block)
        unread_message = describe_unread_columns(self, table)
        try:
            batches = self._read_known_columns(table, block)
        except UnreadableFileError as error:  # one refusal names every column that needs a flag
            raise UnreadableFileError(f"{unread_message} {error}".strip()) from None
        if unread_message:
            raise UnreadableFileError(unread_message)
        return batches

    @cached_property
    def _model_columns(self) -> ModelColumns:
        return ModelColumns(self)

    def _read_known_columns(self, table: TokenizedBlock, block: Block) -> list[RowBatch]:
        """Do as `read_block`, whatever the unknown columns hold."""
        numbers = self.parse_numeric_columns(table, self._numeric_indices)
        has_values = ~np.isnan(numbers).all(axis=1)
        times, issued_at, is_daily = parse_row_times(self, table, has_values)
        has_time = ~np.isnat(times)
        kinds = self._infer_record_kinds()
        self._check_row_alignment(table, numbers, has_time, has_values)
        infer_place_columns(self, table, has_time, has_pollutants=VARIABLES_BY_KIND[kinds[0]] == POLLUTANTS)
        self._file_station = self.place_resolver.find_station_name(block.sheet.name)
        self.diagnostics.skipped_rows["no values"] += int((has_time & ~has_values).sum())
        self._report_unknown_columns()
        is_usable = has_time & has_values
        if not is_usable.any():
            return []

        series, series_ids = identify_series(self, table, is_usable, is_daily, self._file_station)
        raw_rows = RowBatch(kinds[0], series, series_ids, times, numbers, issued_at=issued_at).select_rows(is_usable)
        raw_rows = raw_rows.relabel_series(series)  # merges 北京 and 北京市
        batches: list[RowBatch] = []
        for resolution in RESOLUTIONS:
            mask = raw_rows.expand_series_mask([key.resolution == resolution for key in raw_rows.series])
            if mask.any():
                validated = self._build_validated_batches(kinds, raw_rows.select_rows(mask), resolution, block)
                batches += self._drop_empty_and_conflicting_rows(validated)
        return batches

    def _infer_record_kinds(self) -> list[RecordKind]:
        """Return the kinds of record that the columns hold: pollutants or emissions first, then weather.

        Raise `UnreadableFileError` if they hold only index values, or no known variable.
        """
        meanings = set(self.column_indices)
        weather_kinds: list[RecordKind] = []
        if meanings & {*WEATHER_VARIABLES, *WEATHER_INPUTS}:
            weather_kinds = ["weather forecasts" if self.is_forecast else "weather"]
        # SO2 is both a pollutant and an emission. Its heading and the other columns decide which.
        so2 = self.columns[self.column_indices["so2"]] if "so2" in meanings else Column("")
        has_other_emissions = meanings & (set(EMISSION_VARIABLES) - {"so2"})
        has_other_pollutants = meanings & (set(POLLUTANTS) - {"so2"})
        has_emissions = _EMISSION_HEADING.search(so2.heading) or (has_other_emissions and so2.unit not in UNITS["so2"])
        if has_emissions and not has_other_pollutants:
            return ["emissions", *weather_kinds]
        if meanings & set(POLLUTANTS):
            return ["pollutant forecasts" if self.is_forecast else "observations", *weather_kinds]
        if meanings & {"aqi", "sub_index"}:
            raise UnreadableFileError(consistency_checks.INDEX_VALUES_MESSAGE.format("no column names a concentration"))
        if not weather_kinds:
            raise UnreadableFileError("It names no pollutant, weather or emission that is known.")
        return weather_kinds

    def _check_row_alignment(
        self, table: TokenizedBlock, numbers: NDArray, has_time: NDArray, has_values: NDArray
    ) -> None:
        """Raise `UnreadableFileError` if a row's length, or its CO in `numbers` [row, column], shows shifted cells."""
        min_cell_count = max(self._numeric_indices) + 1
        table.check_row_lengths(has_time & has_values, min_cell_count)
        if "co" in self.column_indices:
            co = self._get_numbers(numbers, self.column_indices["co"])
            is_shifted = consistency_checks.find_rows_shifted_onto_co(co, table.cell_counts < min_cell_count)
            table.reject_misaligned_rows(is_shifted & has_time)

    def _get_numbers(self, numbers: NDArray, column_index: int) -> NDArray:
        """Return the values [row] of the table's column `column_index` from `numbers` [row, numeric column]."""
        return numbers[:, self._numeric_indices.index(column_index)]

    def _report_unknown_columns(self) -> None:
        """Note the unknown headings in the diagnostics, unless the table is from `airq export`."""
        headings = [
            column.heading[:MAX_HEADING_LENGTH] for column in self.columns if column.heading and not column.meaning
        ]
        if headings and not self.is_export:
            ending = "…" if len(headings) > MAX_HEADINGS_SHOWN else "."
            shown = ", ".join(headings[:MAX_HEADINGS_SHOWN])
            self.diagnostics.notes.add(f"Columns that were not read: {shown}{ending}")

    def _build_validated_batches(
        self, kinds: list[RecordKind], raw_rows: RowBatch, resolution: Resolution, block: Block
    ) -> list[RowBatch]:
        """Return one validated batch for each of `kinds`, from `raw_rows`, whose values are [row, numeric column]."""
        if {heading.lower() for heading in self.header} >= _BEIJING_MULTI_SITE_HEADINGS:
            self.options = replace(self.options, co_unit="ug")
        batches = [self._extract_record_kind(kind, raw_rows, resolution, block) for kind in kinds]
        rows = batches[0]
        is_external_observations = rows.kind == "observations" and not self.is_export
        if is_external_observations:
            self.mask_zeros(rows.values)
            converted = [
                rows.columns[name].to_stored_unit(values) if name in rows.columns else values
                for name, values in zip(POLLUTANTS, rows.values.T, strict=True)
            ]
            consistency_checks.check_co_column(np.array(converted).T, rows.times)
        if rows.kind == "emissions":
            is_negative = rows.values < 0
            self.diagnostics.masked_values["impossible emissions: missing"] += int(is_negative.sum())
            rows.values[is_negative] = np.nan
        is_exempt = rows.kind == "emissions" or (rows.kind == "observations" and self.is_export)
        unvalidated = batches[1:] if is_exempt else batches
        validate_rows(unvalidated, resolution, self.options, self.diagnostics, self.load_stored)
        if is_external_observations:
            if resolution == "daily" and "o3" in rows.columns:
                self._mask_24_hour_ozone(rows, rows.columns["o3"])
            self._check_concentrations(rows, raw_rows.values, resolution, block)
        return batches

    def _extract_record_kind(
        self, kind: RecordKind, raw_rows: RowBatch, resolution: Resolution, block: Block
    ) -> RowBatch:
        """Return the variables of `kind` from `raw_rows`, in their original units and with their `columns`."""
        has_pollutants = VARIABLES_BY_KIND[kind] == POLLUTANTS
        variables = tuple(name for name in VARIABLES_BY_KIND[kind] if has_pollutants or name in self.column_indices)
        times = raw_rows.times.astype("M8[D]").astype("M8[s]") if resolution == "daily" else raw_rows.times
        rows = replace(raw_rows, kind=kind, times=times)
        if kind != "observations":
            rows = rows.relabel_series(
                key._replace(source=to_source_name(key.source, has_pollutants) if self.is_forecast else "")
                for key in raw_rows.series
            )
        if kind == "emissions" and (self.has_hours or self.is_forecast or raw_rows.series[0].station):
            raise UnreadableFileError("Emissions must be one row for each city and day. Add them up first.")
        if resolution == "daily" and not self.is_export and not self.is_forecast:
            consistency_checks.check_not_monthly(times)
        selected = {
            variable: self._get_column_values(raw_rows, index)
            for variable, index in self._select_variable_columns(variables, resolution).items()
        }
        if VARIABLES_BY_KIND[kind] == WEATHER_VARIABLES:
            input_indices = [index for index, column in enumerate(self.columns) if column.meaning in WEATHER_INPUTS]
            inputs = [self._get_column_values(raw_rows, index) for index in input_indices]
            selected = self._model_columns.convert_columns(selected, inputs, rows, resolution)
            variables = tuple(name for name in WEATHER_VARIABLES if name in selected)
        values = np.full((len(variables), len(raw_rows)), np.nan).T  # each variable is contiguous
        skips_validation = kind == "observations" and self.is_export  # which converts the units of other rows
        for variable, entry in selected.items():
            values[:, variables.index(variable)] = entry.convert_units() if skips_validation else entry.values
        columns = {variable: entry.column for variable, entry in selected.items()}
        if any(map(may_be_sea_level_pressure, columns.values())):
            self.diagnostics.notes.add(AMBIGUOUS_PRESSURE_NOTE)
        return replace(rows, variables=variables, values=values, columns=apply_title_units(columns, block.title))

    def _get_column_values(self, raw_rows: RowBatch, index: int) -> ColumnValues:
        """Return the table's column `index` with its numbers in `raw_rows`."""
        return ColumnValues(self.columns[index], self._get_numbers(raw_rows.values, index))

    def _select_variable_columns(self, variables: tuple[str, ...], resolution: Resolution) -> dict[str, int]:
        """Return the index of the best column for each of `variables` that has one, and report the unused columns.

        Raise `UnreadableFileError` if two columns tie, or no pollutant column fits the resolution and kind of record.
        """
        selected: dict[str, int] = {}
        for variable in variables:
            best_indices = select_best_columns(self.columns, variable, resolution, self.is_forecast)
            if len(best_indices) > 1:
                raise self.build_duplicate_column_error(self.columns[best_indices[0]], self.columns[best_indices[1]])
            if best_indices:
                selected[variable] = best_indices[0]
        unused_columns = [
            column
            for index, column in enumerate(self.columns)
            if column.meaning in variables and index not in selected.values()
        ]
        mismatch = f"is no {resolution} {'forecast' if self.is_forecast else 'measurement'}"
        if not selected and variables == POLLUTANTS:
            column = unused_columns[0]
            flag = self.format_flag(column, str(column.meaning))
            raise UnreadableFileError(f"Its column {column.heading!r} {mismatch}. Only if it is one, add {flag}.")
        for column in unused_columns:
            best_index = selected.get(str(column.meaning))
            reason = mismatch if best_index is None else f"gives way to {self.header[best_index]!r}"
            self.diagnostics.notes.add(f"{column.heading!r} {reason}, and was not read.")
        return selected

    def _mask_24_hour_ozone(self, rows: RowBatch, column: Column) -> None:
        """Set daily ozone to NaN in place if it is an unlabelled 24-hour mean, and not the highest 8-hour mean."""
        if column.span:
            return
        ozone = rows.values[:, POLLUTANTS.index("o3")]
        if infer_observation_source(self, self._file_station) == "tianqihoubao":
            evidence = "on tianqihoubao"
        elif consistency_checks.is_24_hour_mean(ozone):
            evidence = "its fractions show"
        else:
            return
        ozone[:] = np.nan
        self.diagnostics.notes.add(
            f"{column.heading!r} is a 24-hour mean, as {evidence}, and was not read. "
            f"Only if it is the highest 8-hour mean, add {self.format_flag(column, 'o3_8h')}."
        )

    def _check_concentrations(self, rows: RowBatch, numbers: NDArray, resolution: Resolution, block: Block) -> None:
        """Raise `UnreadableFileError` if `rows` are index values, or contradict the AQI in `numbers` [row, column]."""
        values = np.where(is_out_of_range(rows.values), np.nan, rows.values)
        if "aqi" in self.column_indices:
            aqi_index = self.column_indices["aqi"]
            aqi = self._get_numbers(numbers, aqi_index)
            ignore_flag = self.format_flag(self.columns[aqi_index], "ignore")
            consistency_checks.check_against_aqi(values, aqi, rows.times, resolution, ignore_flag)
        else:
            has_aqicn_header = resolution == "daily" and bool(_AQICN_HEADER.fullmatch(block.raw_header))
            consistency_checks.check_not_index(values, has_aqicn_header)

    def _drop_empty_and_conflicting_rows(self, batches: list[RowBatch]) -> list[RowBatch]:
        """Filter `batches`, which hold different variables of the same rows, and count rows that are empty in all."""
        value_masks = [~np.isnan(rows.values).all(axis=1) for rows in batches]
        self.diagnostics.skipped_rows["no values"] += int((~np.any(value_masks, axis=0)).sum())
        return [
            self.drop_conflicting_rows(rows.select_rows(mask)) for rows, mask in zip(batches, value_masks, strict=True)
        ]
