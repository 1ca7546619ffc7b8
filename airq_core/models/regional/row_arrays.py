"""Frozen dataclasses of arrays that share their first axis. A row is one origin at one place."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class RowArrays:
    """Base class of dataclasses whose fields are [row, ...] arrays, nested `RowArrays` or None.

    Every method covers nested fields, in the order of declaration, and none modifies an array.
    """

    @property
    def row_count(self) -> int:
        return len(self.list_arrays()[0])

    def list_arrays(self) -> list[NDArray]:
        """Return all the arrays, depth first."""
        arrays = []
        for value in vars(self).values():
            if isinstance(value, RowArrays):
                arrays += value.list_arrays()
            elif value is not None:
                arrays.append(value)
        return arrays

    def map_arrays(self, transform: Callable[[NDArray], Any]) -> Self:
        """Return a copy in which each array is replaced by `transform(array)`."""
        changes = {}
        for name, value in vars(self).items():
            if value is not None:
                changes[name] = value.map_arrays(transform) if isinstance(value, RowArrays) else transform(value)
        return replace(self, **changes)

    def get_template(self) -> Self:
        """Return a hashable copy with a placeholder for each array, which `replace_arrays` can fill."""
        return self.map_arrays(lambda _: ())

    def replace_arrays(self, arrays: Iterable[Any]) -> Self:
        """Return a copy that holds `arrays`, given in the order of `list_arrays`."""
        remaining = iter(arrays)
        return self.map_arrays(lambda _: next(remaining))

    def select_rows(self, index: NDArray | slice) -> Self:
        """Return the rows at `index`, which is an index array or mask (giving copies) or a slice (giving views)."""
        return self.map_arrays(lambda array: array[index])

    def cast_floats(self, dtype: type[np.floating]) -> Self:
        """Convert the floating-point arrays to `dtype`. All other arrays are shared with this instance."""
        return self.map_arrays(lambda array: array.astype(dtype, copy=False) if array.dtype.kind == "f" else array)

    def zero_fields(self, names: Collection[str]) -> Self:
        """Return a copy with zeros in the array fields called `names`. All other arrays are shared."""
        changes: dict[str, Any] = {}
        for name, value in vars(self).items():
            if isinstance(value, RowArrays):
                changes[name] = value.zero_fields(names)
            elif name in names:
                changes[name] = np.zeros_like(value)
        return replace(self, **changes)


Rows = TypeVar("Rows", bound=RowArrays)


def concatenate_rows(parts: Iterable[Rows]) -> Rows:
    """Concatenate one or more `parts` along the row axis.

    If `parts` is a generator, each field's inputs are freed once they are joined, so the data is never held twice.
    """
    templates, array_lists = zip(*((part.get_template(), part.list_arrays()) for part in parts), strict=True)
    return templates[0].map_arrays(lambda _: np.concatenate([arrays.pop(0) for arrays in array_lists]))


class RowBuffer(Generic[Rows]):
    """Accumulates rows by resizing its arrays in place, which takes half the memory of concatenating at the end."""

    def __init__(self) -> None:
        self._rows: Rows | None = None

    @property
    def row_count(self) -> int:
        return 0 if self._rows is None else self._rows.row_count

    def append_rows(self, rows: Rows) -> None:
        """Copy `rows` to the end of the buffer."""
        if self._rows is None:
            self._rows = rows.map_arrays(lambda array: np.empty((0, *array.shape[1:]), array.dtype))
        for buffer, array in zip(self._rows.list_arrays(), rows.list_arrays(), strict=True):
            start = len(buffer)
            buffer.resize((start + len(array), *buffer.shape[1:]), refcheck=False)
            buffer[start:] = array

    def pop_rows(self) -> Rows | None:
        """Return the accumulated rows, or None if nothing was appended, and empty the buffer."""
        rows = self._rows
        self._rows = None  # a later resize would invalidate the caller's views
        return rows
