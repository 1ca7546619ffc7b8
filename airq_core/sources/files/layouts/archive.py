"""The archive's layout: `date,hour,type`, then a column for each city or station, and a row for each pollutant."""

from dataclasses import replace
from functools import lru_cache
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.places import STATION_CODE_PATTERN, find_matching_cities, find_station, infer_place
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import UnreadableFileError
from airq_core.sources.files.blocks import Block
from airq_core.sources.files.header_parser import format_unknown_columns
from airq_core.sources.files.layouts.base import Layout
from airq_core.sources.files.layouts.long_format import assign_wide_rows
from airq_core.sources.files.layouts.unread_columns import find_unread_pollutants
from airq_core.sources.files.places import CHINESE_NAME
from airq_core.sources.files.row_batch import RowBatch, SeriesKey
from airq_core.sources.files.tokenizer import TokenizedBlock
from airq_core.sources.files.value_validation import validate_rows
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.column_selection import select_best_columns
from airq_core.tabular.headings import Column, parse_heading
from airq_core.tabular.spellings import FORECAST_PARTS, MEASURES


class ArchiveLayout(Layout):
    """Hourly observations with a column for each place."""

    @staticmethod
    def matches_header(columns: list[Column]) -> bool:
        """Return whether the table has a `type` column, and no column named after a variable."""
        meanings = {column.meaning for column in columns if column.meaning and not _is_place_column(column)}
        return "type" in meanings and meanings.isdisjoint(MEASURES)

    def read_block(self, block: Block) -> list[RowBatch]:
        """Return the hourly concentrations in `block` as one batch, with a row for each place and hour."""
        if self.column_indices.keys() & {"city", "station", "station_code"}:
            raise UnreadableFileError("It has a row for each place and pollutant, but no column named value.")
        if self.column_indices.keys() & set(FORECAST_PARTS) or any(column.is_forecast for column in self.columns):
            raise UnreadableFileError("It is a forecast with a column for each place. Give it a row for each instead.")
        series_by_column = self._resolve_place_columns(block)
        block, row_types = self._select_hourly_rows(block)
        if not row_types:
            return []

        table = TokenizedBlock(block)
        numbers = self.parse_numeric_columns(table, list(series_by_column))
        table.check_row_lengths(table.cell_counts > min(series_by_column), table.column_count)
        has_values = ~np.isnan(numbers).all(axis=1)
        times = self.parse_required_times(table, has_values, self.time_parts).timestamps
        self.check_on_the_hour(table, times, has_values)

        type_by_pollutant = {str(row_type.meaning): row_type for row_type in row_types}
        for row_type in set(row_types) - set(type_by_pollutant.values()):  # a pollutant's rows may differ in unit
            unit_ratio = _compute_unit_ratio(row_type, type_by_pollutant[str(row_type.meaning)])
            numbers[[other_type == row_type for other_type in row_types]] *= unit_ratio
        self.mask_zeros(numbers)
        pollutant_indices = np.array([POLLUTANTS.index(str(row_type.meaning)) for row_type in row_types])
        rows = _pivot_to_place_rows(list(series_by_column.values()), times, pollutant_indices, numbers)
        rows = replace(rows, columns=type_by_pollutant)
        validate_rows([rows], "hourly", self.options, self.diagnostics, self.load_stored)
        return [self.drop_conflicting_rows(rows)]

    def _resolve_place_columns(self, block: Block) -> dict[int, SeriesKey]:
        """Return the series of each column that holds a city or a station, by column index.

        If most headings are unknown, all are taken as station names of the table's city. Otherwise an unknown Chinese
        name becomes a new city. Raise `UnreadableFileError` if there is no place column or no hour column.
        """
        headings = {index: column.heading for index, column in enumerate(self.columns) if _is_place_column(column)}
        series_by_column = {}
        unknown_names = {}
        for index, heading in headings.items():
            if key := _find_listed_series(heading):
                series_by_column[index] = key
            elif place := self.options.places.find_declared(heading):
                series_by_column[index] = SeriesKey(place.name, "hourly", "file")
            else:
                unknown_names[index] = clean_cell(heading)
        if len(unknown_names) > len(series_by_column):  # the headings are the names of one city's stations
            city = self.place_resolver.resolve_city(block.sheet.name, block.title)
            return {index: SeriesKey(city, "hourly", "stations", heading) for index, heading in headings.items()}
        for index, name in unknown_names.items():
            outcome = "it was not read"
            if CHINESE_NAME.fullmatch(name):
                series_by_column[index] = SeriesKey(infer_place(name).name, "hourly", "archive")
                outcome = "any values in it are kept as a new city's"
            self.diagnostics.notes.add(f"The column {name[:30]!r} is no listed city; {outcome}.")
        if not series_by_column:
            raise UnreadableFileError("It has the archive's date, hour and type, but no column for a city or station.")
        if self.column_indices.keys().isdisjoint(("hour", "time")):
            raise UnreadableFileError("It has the archive's layout, but no column named hour.")
        return dict(sorted(series_by_column.items()))

    def _select_hourly_rows(self, block: Block) -> tuple[Block, list[Column]]:
        """Return `block` with only its rows of hourly concentrations, and the parsed `type` cell of each such row.

        Those are six of an hour's fifteen rows. The others are derived from them, or change meaning between years.
        """
        records = block.records
        if len(records) < len(block.line_numbers):  # some records hold several rows
            records = "\n".join(records).split("\n")
        type_cells = [_extract_cell(record, self.column_indices["type"]) for record in records]
        type_by_cell = {cell: parse_heading(self.options.map_heading(cell)) for cell in dict.fromkeys(type_cells)}
        types = list(type_by_cell.values())
        if unread_types := find_unread_pollutants(types):
            examples = {types[index].heading: "a row of values" for index in unread_types}
            raise UnreadableFileError(format_unknown_columns(examples))
        hourly_headings = {
            types[index].heading for name in POLLUTANTS for index in select_best_columns(types, name, "hourly")
        }
        is_hourly = [type_by_cell[cell].heading in hourly_headings for cell in type_cells]
        line_numbers = list(compress(block.line_numbers, is_hourly))
        block = replace(block, line_numbers=line_numbers, records=list(compress(records, is_hourly)))
        return block, [type_by_cell[cell] for cell in compress(type_cells, is_hourly)]


def _extract_cell(record: str, index: int) -> str:
    """Return the cell at `index` of a single-row `record`, or "" if the row is too short."""
    cells = record.split("\t", index + 1)
    return cells[index] if index < len(cells) else ""


def _compute_unit_ratio(source: Column, target: Column) -> float:
    """Return the factor that converts a concentration from the unit of `source` to that of `target`."""
    sample = np.float64(1e6)  # large, because conversion rounds to six decimals
    return float(source.to_stored_unit(sample) / target.to_stored_unit(sample))


def _is_place_column(column: Column) -> bool:
    """Return whether `column` has an unknown heading, or a known one that is also a city, as 日照 (sunshine) is."""
    if column.meaning:
        return _find_listed_series(column.heading) is not None
    return bool(column.heading)


@lru_cache(maxsize=8192)
def _find_listed_series(heading: str) -> SeriesKey | None:
    """Return the series for a `heading` that is a station code or the name of exactly one city, and otherwise None."""
    name = clean_cell(heading)
    if STATION_CODE_PATTERN.fullmatch(name):
        station = find_station(name)
        return SeriesKey(station.city if station else "", "hourly", "stations", name.upper())
    cities = find_matching_cities(name)
    return SeriesKey(cities[0].name, "hourly", "archive") if len(cities) == 1 else None


def _pivot_to_place_rows(
    series: list[SeriesKey], times: NDArray, pollutant_indices: NDArray, numbers: NDArray
) -> RowBatch:
    """Pivot `numbers` [input row, series] to a batch with a row for each series and time, omitting empty rows.

    `times` and `pollutant_indices` give the time and the pollutant of each input row.
    """
    time_indices, first_rows = assign_wide_rows(times.view(np.int64), pollutant_indices)
    output_times = times[first_rows]
    values = np.full((len(series), len(output_times), len(POLLUTANTS)), np.nan)
    values[:, time_indices, pollutant_indices] = numbers.T
    values[:, np.isnat(output_times)] = np.nan
    series_ids = np.repeat(np.arange(len(series)), len(output_times))
    row_times = np.tile(output_times, len(series))
    rows = RowBatch("observations", series, series_ids, row_times, values.reshape(-1, len(POLLUTANTS)))
    return rows.relabel_series(series).drop_empty_rows()
