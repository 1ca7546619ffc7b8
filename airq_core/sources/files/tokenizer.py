"""A vectorized tokenizer that dictionary-encodes the columns of a block.

Why it exists: a national year has twenty million cells, but only a few thousand distinct texts. With each column
encoded as a code per row and a list of distinct texts, the tolerant Python parsers in `airq_core.tabular` run once per
distinct text. `pandas.read_csv` could produce the same encoding, but it has a fixed cost for each column. For the
archive's daily files, which have 375 columns, that cost exceeds all the rest of the reading.

How it works: NumPy finds the delimiters in the block's UTF-8 bytes, and cells are compared as 64-bit integers. Only the
distinct cells ever become Python strings.

>>> from airq_core.sources.files.sheets import Sheet
>>> block = Block(Sheet(), "", ["city", "pm25"], records=["北京\\t35", "天津\\t40", "北京\\t52"])
>>> codes, texts = TokenizedBlock(block).get_column(0)
>>> codes.tolist(), texts
([0, 1, 0], ['北京', '天津'])
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike, NDArray

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.blocks import NUMERIC_CELL, Block

WORD_BYTES = 8
MAX_PACKED_CELL_BYTES = 5 * WORD_BYTES  # fits any timestamp; columns with a longer cell are compared as strings
_MASK_BY_BYTE_COUNT = np.array([256**count - 1 for count in range(WORD_BYTES + 1)], np.uint64)


class EncodedCells(NamedTuple):
    """Dictionary-encoded cells. The text of cell `i` is `texts[codes[i]]`."""

    codes: NDArray  # [row], or [column, row] for several columns
    texts: list[str]  # distinct, in order of first appearance

    def map_texts(self, function: Callable[[str], Any] = str, dtype: DTypeLike = object) -> NDArray:
        """Return `function(text)` for every cell, in the shape of `codes`, calling it once per distinct text."""
        return np.array([function(text) for text in self.texts], dtype)[self.codes]

    def list_distinct_texts(self, row_mask: NDArray) -> list[str]:
        """Return the distinct texts of the rows in `row_mask` [row]."""
        return [self.texts[code] for code in pd.unique(self.codes[row_mask])]


class TokenizedBlock:
    """Column-wise access to the cells of a block. The cells that a short row lacks are empty.

    Attributes:
        block: The tokenized block.
        column_count: The number of headings.
        row_count: The number of data rows.
        cell_counts: The number of cells in each row [row], not counting non-numeric notes beyond the last column.
    """

    def __init__(self, block: Block) -> None:
        self.block = block
        self.column_count = len(block.header)
        self._column_cache: dict[int, EncodedCells] = {}
        padding = " " * MAX_PACKED_CELL_BYTES  # whole words can then be read from the last cell
        self._data = "\n".join(["", *block.records, padding]).encode(errors="replace")
        data_bytes = np.frombuffer(self._data, np.uint8)
        delimiter_offsets = np.flatnonzero((data_bytes == ord("\t")) | (data_bytes == ord("\n")))
        newline_indices = np.flatnonzero(data_bytes[delimiter_offsets] == ord("\n"))
        self.cell_counts = np.diff(newline_indices)
        self.row_count = len(self.cell_counts)
        # [column + 1, row]: the byte offset of the delimiter before each cell, and of the one after the last cell.
        self._delimiter_offsets = delimiter_offsets[
            newline_indices[:-1] + np.minimum(np.arange(self.column_count + 1)[:, None], self.cell_counts)
        ]
        for row in np.flatnonzero(self.cell_counts > self.column_count):
            if not NUMERIC_CELL.search(self._decode_rest_of_line(self._delimiter_offsets[-1, row])):
                self.cell_counts[row] = self.column_count

    def get_column(self, index: int) -> EncodedCells:
        """Return the cells [row] of the column at `index`, encoding them on first use."""
        if index not in self._column_cache:
            self._column_cache[index] = self.encode_columns(index)
        return self._column_cache[index]

    def encode_columns(self, indices: int | list[int]) -> EncodedCells:
        """Encode one column as [row], or several as [column, row] with one shared list of texts."""
        starts = self._delimiter_offsets[:-1][indices] + 1
        lengths = (self._delimiter_offsets[1:][indices] - starts).ravel()
        shape = starts.shape
        starts = starts.ravel()
        codes, first_cells = factorize_rows(self._build_cell_keys(starts, lengths))
        return EncodedCells(codes.reshape(shape), self._decode_cells(starts[first_cells], lengths[first_cells]))

    def find_distinct_rows(self, indices: Iterable[int]) -> tuple[NDArray, list[tuple[str, ...]]]:
        """Return a code for each row [row], and the distinct tuples of cells in the columns at `indices`."""
        columns = [self.get_column(index) for index in indices]
        if not columns:
            return np.zeros(self.row_count, np.intp), [()]
        if len(columns) == 1:
            return columns[0].codes, [(text,) for text in columns[0].texts]
        row_codes, first_rows = factorize_rows(column.codes for column in columns)
        cells = [[texts[code] for code in codes[first_rows].tolist()] for codes, texts in columns]
        return row_codes, list(zip(*cells, strict=True))

    def check_row_lengths(self, row_mask: NDArray, min_cell_count: int) -> None:
        """Raise `UnreadableFileError` if a row in `row_mask` [row] is too long, or has probably lost a cell.

        A row with fewer than `min_cell_count` cells is accepted as having had its empty last cells trimmed, unless
        that cannot be distinguished from damage: if spaces separate the cells, if no row is complete, or if the only
        short row is an unterminated last line, as after a broken download.
        """
        sheet = self.block.sheet
        is_short = row_mask & (self.cell_counts < min_cell_count)
        if sheet.separator == " ":
            is_short = row_mask & (self.cell_counts < self.column_count)
        elif is_short.any() and (row_mask & ~is_short).any():
            is_unterminated = np.array(self.block.line_numbers) == sheet.unterminated_line
            is_short &= is_unterminated & (is_short.sum() == 1)
        is_long = row_mask & (self.cell_counts > self.column_count)
        self.reject_misaligned_rows(is_short | is_long)

    def reject_misaligned_rows(self, row_mask: NDArray) -> None:
        """Call `reject_rows` with the reason that the row's cells do not match the header."""
        reason = f"does not have the header's {self.column_count} cells: it is cut short, or sits off its headers."
        self.reject_rows(row_mask, reason)

    def reject_rows(self, row_mask: NDArray, reason: str) -> None:
        """If `row_mask` [row] selects any row, raise `UnreadableFileError` quoting the first, followed by `reason`."""
        if row_mask.any():
            row = row_mask.argmax()
            excerpt = self._decode_rest_of_line(self._delimiter_offsets[0, row])[:70].replace("\t", ", ")
            raise UnreadableFileError(f"Line {self.block.line_numbers[row]} ({excerpt!r}) {reason}")

    def _build_cell_keys(self, starts: NDArray, lengths: NDArray) -> Iterable[NDArray]:
        """Return arrays [cell] that all agree for two cells exactly if those cells, given as byte ranges, are equal."""
        max_length = lengths.max(initial=1)
        if max_length > MAX_PACKED_CELL_BYTES:
            return [np.array(self._decode_cells(starts, lengths), object)]
        # An overlapping view in which words[i] is the eight bytes that start at offset i.
        words = np.ndarray(len(self._data) - WORD_BYTES + 1, "<u8", self._data, strides=(1,))
        return (
            words[offset:][starts] & _MASK_BY_BYTE_COUNT.take(lengths - offset, mode="clip")
            for offset in range(0, max_length, WORD_BYTES)
        )

    def _decode_cells(self, starts: NDArray, lengths: NDArray) -> list[str]:
        """Return the text of each byte range."""
        ends = (starts + lengths).tolist()
        return [self._data[start:end].decode() for start, end in zip(starts.tolist(), ends, strict=True)]

    def _decode_rest_of_line(self, delimiter_offset: int) -> str:
        """Return the text after the delimiter at byte `delimiter_offset`, up to the end of its line."""
        start = delimiter_offset + 1
        return self._data[start : self._data.index(b"\n", start)].decode()


def factorize_rows(columns: Iterable[NDArray]) -> tuple[NDArray, NDArray]:
    """Number the distinct rows of the equally long `columns`, in order of first appearance.

    Returns:
        Each row's code [row], and the index of the first row with each code [code].
    """
    (codes, distinct_keys), *other_columns = (pd.factorize(column, size_hint=4096) for column in columns)
    for column_codes, column_values in other_columns:
        codes, distinct_keys = pd.factorize(codes * len(column_values) + column_codes, size_hint=4096)
    return codes, np.searchsorted(np.maximum.accumulate(codes), np.arange(len(distinct_keys)))
