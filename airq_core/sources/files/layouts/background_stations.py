"""Detection of the rows that a table marks as a background station's (对照点), which no city mean includes."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.places import is_background_station
from airq_core.sources.files.tokenizer import TokenizedBlock
from airq_core.tabular.cells import clean_cell
from airq_core.tabular.headings import Column

_BACKGROUND_CATEGORY = re.compile("(是否为?)?(清洁|区域)?(对照|背景)(点位?|站点?)?|is_?background")
_TRUE_VALUES = ("y", "yes", "true", "1", "1.0", "是")


def find_background_rows(table: TokenizedBlock, columns: Sequence[Column]) -> NDArray:
    """Return a mask [row] of the rows that any of `columns` marks as a background station."""
    mask = np.zeros(table.row_count, bool)
    for index, column in enumerate(columns):
        mask |= find_background_cells(table, index, column)
    return mask


def find_background_cells(table: TokenizedBlock, index: int, column: Column) -> NDArray:
    """Return a mask [row] of the marks in column `index`: a name, a category (对照点) or a flag (是否对照点: Y)."""
    if column.meaning in ("station", "location"):
        return table.get_column(index).map_texts(lambda cell: is_background_station(cell, ""), bool)
    if column.meaning not in (None, "type", "area", "county"):
        return np.zeros(table.row_count, bool)
    if _BACKGROUND_CATEGORY.fullmatch(clean_cell(column.heading).lower()):
        return table.get_column(index).map_texts(
            lambda cell: clean_cell(cell).lower() in _TRUE_VALUES or _is_background_category(cell), bool
        )
    return table.get_column(index).map_texts(_is_background_category, bool)


def _is_background_category(cell: str) -> bool:
    return not cell.isascii() and bool(_BACKGROUND_CATEGORY.fullmatch(clean_cell(cell)))
