"""Compare several models on the cases that all of them forecast."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from airq_core.domain.variables import VARIABLES
from airq_core.verification.availability import Availability, encode_availability
from airq_core.verification.score_sums import POLLUTION_SUBSETS, InclusiveRange, PairedScores, ScoreSums
from airq_core.verification.score_terms import TERMS

_COUNT_INDEX = TERMS.index("n")
_ABSOLUTE_ERROR_INDEX = TERMS.index("absolute")


@dataclass(frozen=True)
class Comparison:
    """The scores of several models on one set of cases."""

    scores: dict[str, PairedScores]  # by model. Empty if there are no cases
    case_count: int
    leads: InclusiveRange | None  # from the first to the last group of leads that has a case. None without cases
    excluded_models: list[str]  # that have cases of their own, but none in common with the others


def compare_models(
    sums_by_model: Mapping[str, ScoreSums],
    variable: str,
    leads: InclusiveRange | None = None,
    levels: InclusiveRange = POLLUTION_SUBSETS["all"],
) -> Comparison:
    """Score `variable` for the models of `sums_by_model` on their common cases within `leads` and observed `levels`.

    Models join in order: the first one that has cases, and then the others by descending number of cases. A model that
    would leave no common case is excluded. The result keeps the order of `sums_by_model`.
    """
    scoped = {model: sums.select_rows(sums.get_row_mask(leads, levels)) for model, sums in sums_by_model.items()}
    case_counts = {model: sums.count_cases(variable) for model, sums in scoped.items()}
    candidates = [model for model in scoped if case_counts[model]]
    if not candidates:
        return Comparison({}, 0, None, [])
    reference, *others = candidates
    included = {reference}
    for model in sorted(others, key=lambda name: -case_counts[name]):
        if scoped[reference].select_common_cases(included | {model}, variable).count_cases(variable):
            included.add(model)

    common = {model: scoped[model] for model in candidates if model in included}
    if len(common) > 1:
        common = {model: sums.select_common_cases(included, variable) for model, sums in common.items()}
    reference_sums = common[reference]
    has_cases = reference_sums.values[:, VARIABLES.index(variable), 0, _COUNT_INDEX] > 0
    lead_groups = reference_sums.select_rows(has_cases).lead_groups
    return Comparison(
        scores={model: sums.compute_scores(variable) for model, sums in common.items()},
        case_count=reference_sums.count_cases(variable),
        leads=(lead_groups[0][0], lead_groups[-1][1]),
        excluded_models=[model for model in candidates if model not in included],
    )


def compare_by_lead(sums_by_model: Mapping[str, ScoreSums], variable: str) -> dict[InclusiveRange, Comparison]:
    """Return a comparison for each group of leads that has cases, of the models that reach it, shortest lead first."""
    lead_groups = sorted({leads for sums in sums_by_model.values() for leads in sums.lead_groups})
    comparisons = {leads: compare_models(sums_by_model, variable, leads) for leads in lead_groups}
    return {leads: comparison for leads, comparison in comparisons.items() if comparison.case_count}


def compare_pairs(
    sums_by_model: Mapping[str, ScoreSums], reference: str, variable: str, leads: InclusiveRange | None = None
) -> dict[str, Comparison]:
    """Return, by model, its comparison with the `reference` model alone. A model without common cases is omitted."""
    if reference not in sums_by_model:
        return {}
    comparisons = {
        model: compare_models({reference: sums_by_model[reference], model: sums}, variable, leads)
        for model, sums in sums_by_model.items()
    }
    return {model: comparison for model, comparison in comparisons.items() if len(comparison.scores) == 2}


def infer_availability(sums_by_model: Mapping[str, ScoreSums]) -> dict[str, ScoreSums]:
    """Fill in the availability of one city's sums for one period, if none of them has it recorded.

    Two models have the same cases in a cell if their case counts, and persistence's total errors on those cases, are
    equal. Cells in which their cases differ drop out of a comparison.
    """
    if any(any(sums.availability) for sums in sums_by_model.values()):
        return dict(sums_by_model)
    # By model, [row][variable]: the variable's index, the cell, the case count and persistence's absolute error.
    fingerprints = {}
    models_by_fingerprint: dict[tuple, frozenset[str]] = defaultdict(frozenset)
    for model, sums in sums_by_model.items():
        totals = np.nan_to_num(sums.values[:, :, 1, [_COUNT_INDEX, _ABSOLUTE_ERROR_INDEX]]).round(3)
        fingerprints[model] = [
            [(index, *cell, count, error) if count else () for index, (count, error) in enumerate(row)]
            for cell, row in zip(sums.cells.tolist(), totals.tolist(), strict=True)
        ]
        for row in fingerprints[model]:
            for fingerprint in filter(None, row):
                models_by_fingerprint[fingerprint] |= {model}

    inferred = {}
    for model, sums in sums_by_model.items():
        model_sets = (tuple(models_by_fingerprint[key] for key in row) for row in fingerprints[model])
        inferred[model] = replace(sums, availability=tuple(map(_encode_model_sets, model_sets)))
    return inferred


@lru_cache(maxsize=256)  # most rows have the same few
def _encode_model_sets(model_sets: tuple[frozenset[str], ...]) -> Availability:
    """Return the availability of a case from the set of models that forecast each variable."""
    return encode_availability({name: [name in models for models in model_sets] for name in set().union(*model_sets)})
