"""Pivoting of long tables, which have a row for each value and columns such as `pollutant, value, unit`."""

from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.blocks import Block
from airq_core.sources.files.layouts.background_stations import find_background_cells
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.places import is_city_column
from airq_core.sources.files.tokenizer import TokenizedBlock, factorize_rows
from airq_core.tabular.headings import Column, parse_heading
from airq_core.tabular.spellings import FORECAST_PARTS, MEASURES, PLACE_PARTS, TIME_PARTS

MAX_VARIABLE_COUNT = 200
_KEY_MEANINGS = (*TIME_PARTS, *PLACE_PARTS, *FORECAST_PARTS, "county", "location", "zone", "source", "resolution")


def is_long_format(header: list[str]) -> bool:
    """Return whether `header` has a column of variable names and one of values, and none named after a variable."""
    meanings = {parse_heading(heading).meaning for heading in header}
    return {"type", "value"} <= meanings and meanings.isdisjoint(MEASURES)


def pivot_to_wide(block: Block, options: ImportOptions) -> Block:
    """Return the long-format `block` with its key columns, followed by one column for each variable and unit."""
    table = TokenizedBlock(block)
    columns = [parse_heading(heading) for heading in block.header]
    column_indices = {column.meaning: index for index, column in enumerate(columns)}
    key_indices = [index for index, column in enumerate(columns) if _is_key_column(table, index, column, options)]
    type_index = column_indices["type"]
    value_index = column_indices["value"]
    table.check_row_lengths(table.get_column(type_index).map_texts(bool, bool), value_index + 1)

    def build_heading(name: str, unit: str = columns[value_index].unit) -> str:
        mapped_name = options.map_heading(name)
        return f"{name} ({unit})" if unit and mapped_name == name else mapped_name

    naming_indices = [column_indices[meaning] for meaning in ("type", "unit") if meaning in column_indices]
    type_codes, names_and_units = table.find_distinct_rows(naming_indices)
    type_headings = np.array([build_heading(*cells) for cells in names_and_units], object)
    value_headings, heading_by_type = np.unique(type_headings, return_inverse=True)
    if len(value_headings) > MAX_VARIABLE_COUNT:
        raise UnreadableFileError(
            f"Its column {block.header[type_index]!r} names {len(value_headings):,} different things."
        )

    wide_columns = heading_by_type[type_codes]
    key_codes, key_cells = table.find_distinct_rows(key_indices)
    wide_rows, first_rows = assign_wide_rows(key_codes, wide_columns)
    value_cells = np.full((len(first_rows), len(value_headings)), "", object)
    value_cells[wide_rows, wide_columns] = table.get_column(value_index).map_texts()
    records = [
        "\t".join([*key_cells[key_code], *cells])
        for key_code, cells in zip(key_codes[first_rows], value_cells.tolist(), strict=True)
    ]
    header = [*(block.header[index] for index in key_indices), *value_headings]
    return replace(block, header=header, line_numbers=[block.line_numbers[row] for row in first_rows], records=records)


def assign_wide_rows(key_ids: NDArray, variable_ids: NDArray) -> tuple[NDArray, NDArray]:
    """Assign long rows with equal `key_ids` [long row] to one wide row. A repeated variable starts another wide row.

    Returns:
        The wide row of each long row [long row], and the first long row of each wide row [wide row].
    """
    counters: dict[tuple[int, int], count] = defaultdict(count)
    occurrences = [next(counters[pair]) for pair in zip(key_ids.tolist(), variable_ids.tolist(), strict=True)]
    return factorize_rows([key_ids, np.array(occurrences)])


def _is_key_column(table: TokenizedBlock, index: int, column: Column, options: ImportOptions) -> bool:
    """Return whether the `column` at `index` identifies a row's time, place or source, and so survives the pivot."""
    if column.meaning in _KEY_MEANINGS:
        return True
    if not column.meaning and is_city_column(column.heading, table.get_column(index).texts, options.places):
        return True
    return bool(find_background_cells(table, index, column).any())
