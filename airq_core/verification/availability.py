"""Record which models forecast each case, so that stored sums can later be restricted to common cases."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import VARIABLES

# The models that forecast a case, sorted by name, each with the space-separated variables for which it had a value.
# It is empty if that was not recorded.
Availability = tuple[tuple[str, str], ...]

_VARIABLE_BITS = 1 << np.arange(len(VARIABLES))


class CaseAvailability(NamedTuple):
    """The `Availability` of many cases, as indices into a list of the distinct values."""

    indices: NDArray  # [case]
    distinct: list[Availability]

    @classmethod
    def from_masks(cls, has_value: Mapping[str, NDArray]) -> Self:
        """Encode `has_value`, which holds a [case, variable] mask for each of at least one model."""
        models = sorted(has_value)
        indices = np.zeros(len(has_value[models[0]]), int)
        for model in models:
            codes = (indices << len(VARIABLES)) + has_value[model] @ _VARIABLE_BITS
            _, first_cases, indices = np.unique(codes, return_index=True, return_inverse=True)
        distinct = [encode_availability({model: has_value[model][case] for model in models}) for case in first_cases]
        return cls(indices, distinct)

    def select_cases(self, case_index: NDArray) -> Self:
        """Return the availability of the cases that `case_index` selects."""
        return type(self)(self.indices[case_index], self.distinct)


def encode_availability(has_value: Mapping[str, Iterable[bool]]) -> Availability:
    """Return the `Availability` of one case, from each model's [variable] mask.

    >>> encode_availability({"ghmm": [False] * 6 + [True], "cmaq": [False] * 7})
    (('ghmm', 'aqi'),)
    """
    variables_by_model = {
        model: " ".join(variable for variable, is_set in zip(VARIABLES, mask, strict=True) if is_set)
        for model, mask in has_value.items()
    }
    return tuple(sorted((model, variables) for model, variables in variables_by_model.items() if variables))


def get_available_models(availability: Availability, variable: str) -> set[str]:
    """Return the models that had a value of `variable`."""
    return {model for model, variables in availability if variable in variables.split()}
