"""The input and output types of validation."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import Resolution


@dataclass(frozen=True)
class Coordinates:
    """Where and when each row applies. All arrays have the shape [row], and rows may come in any order."""

    resolution: Resolution
    times: NDArray  # datetime64, Beijing time
    series_ids: NDArray  # a non-negative integer for each combination of place and source
    issued_at: NDArray | None = None  # datetime64; None for observations
    latitudes: NDArray | None = None  # degrees north; NaN where unknown

    @property
    def is_forecast(self) -> bool:
        return self.issued_at is not None

    @cached_property
    def days(self) -> NDArray:
        return self.times.astype("M8[D]")

    @cached_property
    def hours(self) -> NDArray:
        """The hour of the day, 0 to 23."""
        return self.times.astype("M8[h]").view(np.int64) % 24

    @cached_property
    def day_of_year(self) -> NDArray:
        """Days since 1 January, accurate to one day."""
        return self.days.view(np.int64) % 365.2425

    @cached_property
    def run_ids(self) -> NDArray:
        """Consecutive integers for the runs. A run is one issue of a forecast series, or a whole observed series."""
        if self.issued_at is None:
            return self.series_ids
        return self._compute_group_ids(self.issued_at.astype("M8[m]"))

    @cached_property
    def month_ids(self) -> NDArray:
        """Consecutive integers for each series and month. A forecast belongs to the month of its issue."""
        times = self.times if self.issued_at is None else self.issued_at
        return self._compute_group_ids(times.astype("M8[M]"))

    @cached_property
    def sorted_indices(self) -> NDArray:
        """The row indices sorted by run, then by time."""
        keys = (self.run_ids.astype(np.int64) << 32) + self.times.astype("M8[h]").view(np.int64)
        return np.argsort(keys, kind="stable")

    def count_days(self, mask: NDArray) -> int:
        """Return the number of distinct dates among the rows in `mask`."""
        return len(np.unique(self.days[mask]))

    def _compute_group_ids(self, periods: NDArray) -> NDArray:
        """Return consecutive integers [row] for the distinct pairs of series and `periods` [row]."""
        keys = (self.series_ids.astype(np.int64) << 36) + periods.view(np.int64)
        return np.unique(keys, return_inverse=True)[1]


@dataclass(frozen=True)
class ValidationProblem:
    """A reason to reject a variable."""

    variable: str
    cause: str  # the predicate of a sentence about the variable, such as "is usually 290"
    units: tuple[str, ...] = ()  # keys of `units.UNITS` that would explain the values, the most likely first
    remedy: str = ""  # a sentence, for problems that no unit explains


@dataclass
class ValidationReport:
    """The result of validation. Values must not be stored for a variable that has a problem."""

    values: dict[str, NDArray] = field(default_factory=dict)  # [row] by variable, in stored units; NaN is missing
    masked_counts: Counter[str] = field(default_factory=Counter)  # by reason
    problems: list[ValidationProblem] = field(default_factory=list)

    def mask_values(self, variable: str, mask: NDArray, reason: str) -> None:
        """Set `variable` to NaN in `mask` [row], in a new array, and count the removed values under `reason`."""
        if not mask.any():
            return
        values = self.values[variable]
        self.masked_counts[reason] += int(np.count_nonzero(mask & ~np.isnan(values)))
        self.values[variable] = np.where(mask, np.nan, values)


VariableArrays = Mapping[str, NDArray]  # values [row] by variable
