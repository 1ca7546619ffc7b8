"""The base class of layouts, with the parsing of numbers and times and the checks that every table needs."""

import re
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.blocks import Block
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.header_parser import diagnose_header
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.places import PlaceResolver
from airq_core.sources.files.providers import detect_provider
from airq_core.sources.files.row_batch import RowBatch, find_conflicting_groups
from airq_core.sources.files.tokenizer import TokenizedBlock
from airq_core.sources.files.value_validation import StoredValueLoader
from airq_core.tabular.availability import find_availability_columns
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.column_flags import format_column_flag
from airq_core.tabular.headings import Column, parse_utc_offset
from airq_core.tabular.numbers import parse_number_word, parse_numbers
from airq_core.tabular.spellings import ISSUE_TIME_PARTS, TIME_PARTS
from airq_core.tabular.times import ParsedTimes, parse_times, select_time_parts

# Above this fraction of conflicting rows, a column that distinguishes places has probably not been recognized.
MAX_CONFLICT_FRACTION = 0.05
_EXPORT_MEANINGS = {"city", "resolution", "time", "source"}
_MALFORMED_NUMBER = re.compile(r"[^<#\d]*\d")
_SUMMARY_LABEL = re.compile("均|计|最[大小高低]|total|mean|average|sum|max|min", re.IGNORECASE)


class Layout(ABC):
    """Reads the consecutive blocks under one header. What one block determines, such as the date order, carries over.

    Attributes:
        header: The headings, after the user's `--column` flags were applied.
        columns: The parsed headings.
        column_indices: The index of the first column of each meaning, not counting `availability_parts`.
        availability_parts: The indices of the issue's "date" and "hour", if the table also has a run's nominal start.
        has_hours: Whether any block so far had times of day.
        is_forecast: Whether the latest block had issue times.
    """

    def __init__(
        self,
        first_block: Block,
        place_resolver: PlaceResolver,
        options: ImportOptions,
        diagnostics: ImportDiagnostics,
        load_stored: StoredValueLoader | None,
    ) -> None:
        self.header = first_block.header
        self.place_resolver = place_resolver
        self.options = options
        self.diagnostics = diagnostics
        self.load_stored = load_stored
        self.has_hours = False
        self.is_forecast = False
        self._has_hour_ranges: dict[tuple[int, ...], bool | None] = {}  # by the indices of the time columns

        first_row = first_block.records[0].partition("\n")[0].split("\t") if first_block.records else []
        original_header = self.header
        if options.matched_columns:
            original_header = [options.get_original_heading(heading) for heading in self.header]
        self.provider = detect_provider(original_header, first_row)
        if self.provider.name:
            note = f"Columns were read by the units and conventions of {self.provider.name}'s format."
            diagnostics.notes.add(f"{note} {self.provider.remark}".strip())
        self.columns = self.provider.parse_header(self.header)
        self.availability_parts = find_availability_columns(self.columns)
        self.column_indices = self._index_columns()

    @staticmethod
    @abstractmethod
    def matches_header(columns: list[Column]) -> bool:
        """Return whether this layout can read a table whose parsed headings are `columns`."""

    @abstractmethod
    def read_block(self, block: Block) -> list[RowBatch]:
        """Convert a non-empty `block` to validated rows in the stored units, or raise `UnreadableFileError`."""

    @property
    def time_parts(self) -> dict[str, int]:
        """The column index of each meaning in `TIME_PARTS` that the table has."""
        return {part: self.column_indices[part] for part in TIME_PARTS if part in self.column_indices}

    @property
    def is_export(self) -> bool:
        """Whether the table has the columns of `airq export observations` or `weather`."""
        return self.column_indices.keys() >= _EXPORT_MEANINGS and not self.is_forecast

    def parse_numeric_columns(self, table: TokenizedBlock, indices: list[int]) -> NDArray:
        """Return the numbers [row, column] in the columns at `indices`, in their original units, with NaN for text.

        Compass points become degrees, and the provider's corrections are applied. Invalid cells are counted in the
        diagnostics. Raise `UnreadableFileError` if a column mostly holds malformed numbers.
        """
        codes, texts = table.encode_columns(indices)
        distinct_numbers, is_invalid_text = parse_numbers(texts, self.options.decimal)
        numbers = distinct_numbers[codes]  # [column, row]
        invalid_cells = []
        if is_invalid_text.any():
            for position in np.flatnonzero(is_invalid_text[codes].any(axis=1)).tolist():
                column = self.columns[indices[position]]
                parse_word = partial(parse_number_word, str(column.meaning))
                word_values = table.get_column(indices[position]).map_texts(parse_word, float)
                numbers[position] = np.fmax(numbers[position], word_values)
                is_invalid = is_invalid_text[codes[position]] & np.isnan(numbers[position])
                cells = [texts[code] for code in codes[position, is_invalid]]
                self._check_mostly_numeric(table, column, numbers[position], cells)
                invalid_cells += cells
        if invalid_cells:
            example = clean_cell(invalid_cells[0])[:20]
            self.diagnostics.masked_values[f"not a number, such as {example!r}: missing"] += len(invalid_cells)
        for position, index in enumerate(indices):
            if correct := self.provider.corrections.get(self.header[index].lower()):
                numbers[position] = correct(numbers[position])
        return numbers.T

    def parse_required_times(self, table: TokenizedBlock, has_values: NDArray, parts: dict[str, int]) -> ParsedTimes:
        """Call `parse_time_columns`, and reject the file if a row in `has_values` [row] has no valid time.

        Totals, means and notes are exempt. Their time is NaT, and they are counted as skipped.
        """
        if parts.keys() <= {"hour", "minute"}:
            other_indices = [index for index in range(table.column_count) if index not in parts.values()]
            first_row = [table.get_column(index).texts[0] for index in other_indices]
            error, _ = diagnose_header([self.header[index] for index in other_indices], first_row)
            if error:
                raise UnreadableFileError(error)
        times = self.parse_time_columns(table, parts)
        lacks_time = np.isnat(times.timestamps) & has_values
        if lacks_time.any():
            is_summary = _find_summary_rows(table, list(parts.values()))
            self.diagnostics.skipped_rows["a total, a mean or a note"] += int((lacks_time & is_summary).sum())
            reason = "has no time that can be read. Write it like 2014-01-02 or 2014-01-02 15:00."
            table.reject_rows(lacks_time & ~is_summary, reason)
        if "utc_offset_seconds" in table.block.title and "28800" not in table.block.title:  # Open-Meteo's CSV
            raise UnreadableFileError("Its times are not Beijing time. Download it with the time zone Asia/Shanghai.")
        return times

    def parse_time_columns(self, table: TokenizedBlock, parts: dict[str, int]) -> ParsedTimes:
        """Parse each row's Beijing time from `parts`, which maps a meaning in `TIME_PARTS` to a column index.

        An invalid time is NaT. The inferred date order and hour-range format are retained for later blocks.
        """
        utc_offset = self._find_utc_offset(table, parts)
        date_parts, time_of_day_parts = select_time_parts(parts)
        row_codes, distinct_rows = table.find_distinct_rows(parts[part] for part in (*date_parts, *time_of_day_parts))
        indices = tuple(parts.values())
        times = parse_times(
            distinct_rows,
            len(date_parts),
            self.header[parts[(time_of_day_parts or date_parts)[0]]],
            date_order=self.options.date_order or self.provider.date_order,
            utc_offset=utc_offset,
            has_hour_ranges=self._has_hour_ranges.get(indices),
        )
        self._has_hour_ranges[indices] = times.has_hour_ranges
        self.options = replace(self.options, date_order=times.date_order)
        return times._replace(timestamps=times.timestamps[row_codes], has_time_of_day=times.has_time_of_day[row_codes])

    def check_on_the_hour(self, table: TokenizedBlock, times: NDArray, row_mask: NDArray) -> None:
        """Raise `UnreadableFileError` if any of `times` [row] in `row_mask` is not a whole hour."""
        table.reject_rows(row_mask & (times > times.astype("M8[h]")), "is not on the hour. Average it to hours.")

    def mask_zeros(self, concentrations: NDArray) -> None:
        """Replace zeros with NaN in place, and count them in the diagnostics.

        No instrument reports 0, and aqistudy and the archive use it for a missing value.
        """
        is_zero = concentrations == 0
        self.diagnostics.masked_values["zero: missing"] += int(np.count_nonzero(is_zero))
        concentrations[is_zero] = np.nan

    def drop_conflicting_rows(self, rows: RowBatch) -> RowBatch:
        """Drop all rows that give one series, issue and time different values, and count them in the diagnostics.

        Raise `UnreadableFileError` if there are more than two, and they exceed `MAX_CONFLICT_FRACTION` of `rows`.
        """
        order, group_starts = rows.group_by_key()
        if len(group_starts) == len(rows):
            return rows
        has_conflict = find_conflicting_groups(rows.values[order], group_starts)
        conflict_indices = order[np.repeat(has_conflict, np.diff(group_starts, append=len(rows)))]
        conflict_count = len(conflict_indices)
        if not conflict_count:
            return rows
        key = rows.series[rows.series_ids[conflict_indices[0]]]
        example = f"{key.station or key.city} at {rows.times[conflict_indices[0]].astype('M8[m]')}"
        if conflict_count > max(MAX_CONFLICT_FRACTION * len(rows), 2):
            unknown_columns = (column for column in self.columns if column.heading and not column.meaning)
            flag = self.format_flag(next(unknown_columns, Column("NAME")), "station")
            raise UnreadableFileError(
                f"{conflict_count:,} rows give one place and time different values, such as {example}. If a column "
                f"tells stations, cities, counties or hours apart, say so, as in {flag}."
            )
        self.diagnostics.skipped_rows[f"one place and time with different values, such as {example}"] += conflict_count
        return rows.select_rows(np.delete(np.arange(len(rows)), conflict_indices))

    def format_flag(self, column: Column, meaning: str) -> str:
        """Return the `--column` flag that assigns `meaning` to `column`, under its original heading."""
        return format_column_flag(self.options.get_original_heading(column.heading), meaning)

    def build_duplicate_column_error(self, first: Column, second: Column) -> UnreadableFileError:
        """Return the error for two columns that have the same meaning."""
        if first == second:
            advice = "Remove one"
        elif first.meaning in TIME_PARTS:
            flag = self.format_flag(second if first.is_forecast else first, "issued_at")
            advice = f"If one is a forecast's issue time, say so, as with {flag}. Otherwise leave one out"
        else:
            advice = f"Leave one out, as with {self.format_flag(second, 'ignore')}"
        return UnreadableFileError(
            f"It has repeated columns: {first.heading!r} and {second.heading!r} mean the same. "
            f"{advice}, or put tables that stand side by side below each other."
        )

    def _index_columns(self) -> dict[str, int]:
        """Return the index of each meaning's first column. Reject a time that occurs twice in the same zone."""
        indices: dict[str, int] = {}
        for index, column in enumerate(self.columns):
            if index in self.availability_parts.values():
                continue
            first_index = indices.setdefault(column.meaning or "", index)
            first = self.columns[first_index]
            is_time = column.meaning in (*TIME_PARTS, *ISSUE_TIME_PARTS)
            if is_time and first_index != index and column.utc_offset == first.utc_offset:
                raise self.build_duplicate_column_error(first, column)
        return indices

    def _check_mostly_numeric(
        self, table: TokenizedBlock, column: Column, numbers: NDArray, invalid_cells: list[str]
    ) -> None:
        """Raise `UnreadableFileError` if cells like `12℃/-1℃` among `invalid_cells` outnumber the valid `numbers`."""
        malformed_cells = list(filter(_MALFORMED_NUMBER.match, invalid_cells))
        is_aligned = (table.cell_counts == table.column_count).all()  # otherwise the row lengths are the likelier cause
        if is_aligned and len(malformed_cells) > max(np.isfinite(numbers).sum(), 1):
            raise UnreadableFileError(
                f"The column {column.heading!r} holds {malformed_cells[0][:30]!r}, which is not one number. "
                f"Correct it, or leave it out with {self.format_flag(column, 'ignore')}."
            )

    def _find_utc_offset(self, table: TokenizedBlock, parts: dict[str, int]) -> int | None:
        """Return the hours ahead of UTC of the columns in `parts`, or None if each cell must state its zone.

        The sources, in order: their headings, other time headings, a column of zones, the title, and the provider.
        """
        issue_indices = [self.column_indices.get("issued_at"), *self.availability_parts.values()]
        time_indices = [*reversed(parts.values()), *self.time_parts.values(), *issue_indices]
        offsets = [self.columns[index].utc_offset for index in time_indices if index is not None]
        offsets += [self._parse_zone_column(table), parse_utc_offset(table.block.title)]
        return next((offset for offset in offsets if offset is not None), self.provider.default_utc_offset)

    def _parse_zone_column(self, table: TokenizedBlock) -> int | None:
        """Return the UTC offset in the table's column of time zones, if any. Reject a table with several zones."""
        if "zone" not in self.column_indices:
            return None
        row_offsets = table.get_column(self.column_indices["zone"]).map_texts(parse_utc_offset, float)
        stated_offsets = row_offsets[~np.isnan(row_offsets)]
        if not len(stated_offsets):
            return None
        is_different = np.abs(row_offsets - stated_offsets[0]) > 0
        table.reject_rows(is_different, "is in another time zone than the first row. Give all in one.")
        return int(stated_offsets[0])


def _find_summary_rows(table: TokenizedBlock, time_indices: list[int]) -> NDArray:
    """Return a mask [row] of the rows labelled as a total or mean, or with a word in their first time column."""
    row_codes, labels = table.find_distinct_rows([0, *time_indices])
    is_summary = [bool(_SUMMARY_LABEL.search(" ".join(cells)) or cells[1].strip().isalpha()) for cells in labels]
    return np.array(is_summary)[row_codes]
