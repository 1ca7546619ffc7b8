"""`ScoreSums`: additive sums over cases, from which backtests and live scoring compute every score.

A case is one forecast of one hour or day. It counts where the model, persistence and the observation all have a value.
`score_terms` defines what is summed, and derives the scores from the sums.
"""

import json
import zlib
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

from airq_core.aqi.index import compute_level_number
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import VARIABLES, Resolution
from airq_core.verification.availability import Availability, CaseAvailability, get_available_models
from airq_core.verification.score_terms import TERMS, ForecastCases, compute_scores_from_sums, generate_terms

InclusiveRange = tuple[int, int]  # the first and the last, of leads or of levels

# Subsets of cases by observed AQI level, which is 0 where the AQI is unknown.
POLLUTION_SUBSETS: dict[str, InclusiveRange] = {"all": (0, 6), "polluted": (3, 6), "heavy": (5, 6)}
LEVEL_SUBSETS: dict[str, InclusiveRange] = {f"level_{number}": (number, number) for number in range(1, 7)}
ALL_SUBSETS = POLLUTION_SUBSETS | LEVEL_SUBSETS
# The leads of a single overall score. Today is excluded, because part of it was already observed. They are independent
# of the horizon, so that models and releases can be compared.
HEADLINE_LEADS: dict[Resolution, InclusiveRange] = {"hourly": (1, 72), "daily": (1, 5)}

# The last lead of each group within the first 24 hours.
_FIRST_DAY_GROUP_ENDS = np.array([0, 1, 3, 6, 12, 24])
_CELL_WIDTH = 4
_SIDE_COUNT = 2  # the model, then persistence


class PairedScores(NamedTuple):
    """The scores of a model and of persistence on the same cases, by name. A score without cases is None."""

    model: dict[str, Any]
    persistence: dict[str, Any]

    @property
    def n(self) -> int:
        """The number of cases."""
        return self.model["n"]

    @property
    def skill(self) -> float | None:
        """1 - the model's MAE / persistence's MAE, or None if persistence's is 0 or undefined."""
        return 1 - self.model["mae"] / self.persistence["mae"] if self.persistence["mae"] else None


@dataclass(frozen=True)
class ScoreSums:
    """The sums of `TERMS`, with one row for each cell (a group of leads and an observed level) and availability."""

    cells: NDArray  # [row, 4]: the first and last lead, then the lowest and highest level
    values: NDArray  # [row, variable, side, term]: the model, then persistence. NaN if stored before the term existed
    availability: tuple[Availability, ...]  # [row]: the models that forecast the row's cases

    @classmethod
    def from_parts(cls, parts: Iterable["ScoreSums"]) -> Self:
        """Add up `parts`, cell by cell. Rows that lack a term are kept separate from those that have it."""
        rows: dict[tuple, NDArray] = {}
        for part in parts:
            columns = (part.cells.tolist(), np.isnan(part.values), part.availability, part.values)
            for cell, is_missing, availability, row in zip(*columns, strict=True):
                key = (*cell, is_missing.tobytes(), availability)
                rows[key] = rows[key] + row if key in rows else row
        keys = sorted(rows)
        cells = np.array([key[:_CELL_WIDTH] for key in keys], int).reshape(-1, _CELL_WIDTH)
        values = np.array([rows[key] for key in keys]).reshape(-1, len(VARIABLES), _SIDE_COUNT, len(TERMS))
        return cls(cells, values, tuple(key[-1] for key in keys))

    @property
    def lead_groups(self) -> list[InclusiveRange]:
        """The distinct groups of leads that have cases, in order."""
        return sorted({(first, last) for first, last in self.cells[:, :2].tolist()})

    def get_row_mask(self, leads: InclusiveRange | None, levels: InclusiveRange) -> NDArray:
        """Return a [row] mask of the cells wholly within `leads` and the observed `levels`. None means all leads."""
        first_lead, last_lead, lowest_level, highest_level = self.cells.T
        mask = (levels[0] <= lowest_level) & (highest_level <= levels[1])
        if leads:
            mask &= (leads[0] <= first_lead) & (last_lead <= leads[1])
        return mask

    def select_rows(self, row_mask: NDArray) -> Self:
        """Return the rows that are set in the [row] `row_mask`."""
        return type(self)(self.cells[row_mask], self.values[row_mask], tuple(compress(self.availability, row_mask)))

    def select_common_cases(self, models: Set[str], variable: str) -> Self:
        """Return the rows for whose cases all of `models` had a value of `variable`."""
        is_common = {entry: models <= get_available_models(entry, variable) for entry in set(self.availability)}
        return self.select_rows(np.array([is_common[entry] for entry in self.availability], bool))

    def count_cases(self, variable: str) -> int:
        """Return the number of cases of `variable` in all rows."""
        return int(np.nansum(self.values[:, VARIABLES.index(variable), 0, TERMS.index("n")]))

    def compute_scores(
        self, variable: str, leads: InclusiveRange | None = None, levels: InclusiveRange = POLLUTION_SUBSETS["all"]
    ) -> PairedScores:
        """Return the scores of `variable` over the cases within `leads` and the observed `levels`."""
        rows = self.values[self.get_row_mask(leads, levels), VARIABLES.index(variable)]
        return PairedScores(
            model=compute_scores_from_sums(rows[:, 0], variable),
            persistence=compute_scores_from_sums(rows[:, 1], variable),
        )

    def to_bytes(self) -> bytes:
        """Serialise as zlib over a JSON line that names the axes, then doubles as [byte, term, variable, side, row]."""
        distinct = list(dict.fromkeys(self.availability))
        axes = {"cells": self.cells.tolist(), "variables": VARIABLES, "terms": TERMS}
        indices = [distinct.index(entry) for entry in self.availability]
        header = json.dumps(axes | {"availability": distinct, "availability_indices": indices})
        doubles = np.ascontiguousarray(self.values.transpose(3, 1, 2, 0), "<f8")
        byte_planes = doubles.view("u1").reshape(-1, 8).T
        return zlib.compress(header.encode() + b"\n" + byte_planes.tobytes(), 1)

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        """Deserialise the output of `to_bytes`. Terms and variables that were not stored are NaN."""
        header_line, _, byte_planes = zlib.decompress(packed).partition(b"\n")
        header = json.loads(header_line)
        cells = np.array(header["cells"], int).reshape(-1, _CELL_WIDTH)
        doubles = np.frombuffer(byte_planes, "u1").reshape(8, -1).T.copy().view("<f8")
        # The term and variable axes each get an extra NaN entry, which the index -1 selects.
        padded = np.full((len(header["terms"]) + 1, len(header["variables"]) + 1, _SIDE_COUNT, len(cells)), np.nan)
        padded[:-1, :-1] = doubles.reshape(padded[:-1, :-1].shape)
        term_indices = _find_indices(TERMS, header["terms"])
        variable_indices = _find_indices(VARIABLES, header["variables"])
        values = padded[term_indices][:, variable_indices].transpose(3, 1, 2, 0)
        distinct = [tuple(map(tuple, entry)) for entry in header.get("availability", [()])]
        indices = header.get("availability_indices", [0] * len(cells))
        return cls(cells, values, tuple(distinct[index] for index in indices))


def _find_indices(names: Sequence[str], stored_names: list[str]) -> list[int]:
    """Return the index of each of `names` in `stored_names`, or -1 for one that is absent."""
    return [stored_names.index(name) if name in stored_names else -1 for name in names]


def compute_lead_groups(resolution: Resolution, leads: ArrayLike) -> NDArray:
    """Return the first and last lead of each lead's group, as [lead, 2].

    Each daily lead is a group. Hourly groups grow during the first day, and are then 24 hours long.

    >>> compute_lead_groups("hourly", [1, 5, 24, 100]).tolist()
    [[1, 1], [4, 6], [13, 24], [97, 120]]
    """
    leads = np.asarray(leads, int)
    if resolution == "daily":
        return np.column_stack([leads, leads])
    later_group_ends = np.arange(48, leads.max(initial=0) + 24, 24)
    group_ends = np.concatenate([[-1], _FIRST_DAY_GROUP_ENDS, later_group_ends])
    group_index = np.searchsorted(group_ends, leads)
    return np.column_stack([group_ends[group_index - 1] + 1, group_ends[group_index]])


def sum_cases(
    resolution: Resolution,
    group_ids: NDArray,
    leads: NDArray,
    model: ForecastCases,
    baseline: ForecastCases,
    observed: NDArray,
    observed_primary: NDArray,
    availability: CaseAvailability | None = None,
) -> dict[int, ScoreSums]:
    """Sum the terms of the cases in each group. A group without a complete case is omitted.

    Args:
        resolution: The unit of `leads`.
        group_ids: [case] non-negative integers, such as the index of a day or an origin. They are the result's keys.
        leads: [case] leads.
        model: The model's forecasts.
        baseline: Persistence's forecasts of the same cases.
        observed: [case, variable] observations.
        observed_primary: [case, pollutant] mask of the observed primary pollutants.
        availability: The models that forecast each case. Without it, the sums cannot be compared across models.
    """
    availability = availability or CaseAvailability(np.zeros(len(leads), int), [()])
    is_complete = np.isfinite(model.value + baseline.value + observed)
    levels = np.nan_to_num(compute_level_number(observed[:, AQI_INDEX])).astype(int)
    case_keys = np.column_stack(
        [group_ids, compute_lead_groups(resolution, leads), levels, levels, availability.indices]
    )

    # Each distinct key is a row of the result. A sparse [row, case] matrix adds up the cases of every row.
    key_codes = np.ravel_multi_index(tuple(case_keys.T), case_keys.max(axis=0, initial=0) + 1)
    _, first_cases, row_of_case = np.unique(key_codes, return_index=True, return_inverse=True)
    row_count = len(first_cases)
    case_count = len(row_of_case)
    summation_matrix = csr_array((np.ones(case_count), (row_of_case, np.arange(case_count))), (row_count, case_count))
    values = np.zeros((row_count, len(VARIABLES), _SIDE_COUNT, len(TERMS)))
    for side, cases in enumerate((model, baseline)):
        for name, term in generate_terms(cases, observed, observed_primary):
            variables = slice(None) if term.ndim == 2 else AQI_INDEX
            complete_term = np.where(is_complete[:, variables], term, 0.0)
            values[:, variables, side, TERMS.index(name)] = summation_matrix @ complete_term

    has_cases = values[:, :, 0, TERMS.index("n")].any(axis=1)
    row_keys = case_keys[first_cases[has_cases]]
    distinct_group_ids, first_rows = np.unique(row_keys[:, 0], return_index=True)
    group_cells = np.split(row_keys[:, 1:-1], first_rows[1:])
    group_values = np.split(values[has_cases], first_rows[1:])
    group_availability = [
        tuple(availability.distinct[index] for index in indices)
        for indices in np.split(row_keys[:, -1], first_rows[1:])
    ]
    return {
        group_id: ScoreSums(group_cells[index], group_values[index], group_availability[index])
        for index, group_id in enumerate(distinct_group_ids.tolist())
    }
