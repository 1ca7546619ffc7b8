"""Accumulate a backtest's table of scores batch by batch, so that a long period needs little memory."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import timedelta
from itertools import product
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import BASELINE, THRESHOLDS, VARIABLES, Resolution
from airq_core.history import TIME_STEPS
from airq_core.verification.availability import CaseAvailability
from airq_core.verification.comparison import compare_by_lead, compare_models
from airq_core.verification.score_sums import (
    ALL_SUBSETS,
    HEADLINE_LEADS,
    InclusiveRange,
    PairedScores,
    ScoreSums,
    compute_lead_groups,
    sum_cases,
)
from airq_core.verification.score_terms import CONTINGENCY_TERMS, TERMS, ForecastCases
from airq_core.verification.scores import Contingency, Significance, loss_difference_test

# The bands of leads that the table shows for the first 24 hours of an hourly forecast.
_FIRST_DAY_BANDS = [(1, 1), (1, 6), (7, 24)]
_SCORE_COLUMNS = (
    *("mae", "mse", "bias", "range_accuracy", "level_accuracy", "level_range_accuracy", "mape", "coverage"),
    *("primary_accuracy", *CONTINGENCY_TERMS, "rmse", "r2", "correlation", "nmb", "nme", "filed_range_accuracy"),
)


class BacktestScores:
    """Scores a model and persistence on the cases that both forecast and that were observed."""

    def __init__(self, model: str, resolution: Resolution, origin_interval: timedelta) -> None:
        self.model = model
        self.resolution = resolution
        self.origin_interval = origin_interval
        self.sums = ScoreSums.from_parts([])
        # By subset and band of leads: one [origin, variable] array for each batch, of the model's MAE minus
        # persistence's. They are the input of the Diebold-Mariano test.
        self._loss_differences: dict[tuple[str, InclusiveRange], list[NDArray]] = defaultdict(list)

    def add_forecasts(
        self, forecast: Forecast, baseline: Forecast, truth: Forecast, availability: CaseAvailability | None = None
    ) -> None:
        """Add one batch, whose three forecasts share origins and cities. Batches must be added in time order.

        `availability` is the result of `compute_availability`, which `build_comparison_table` needs.
        """
        case_index = _find_observed_cases(truth)
        origin_index, _, lead_index = case_index
        sums_by_origin = sum_cases(
            self.resolution,
            group_ids=origin_index,
            leads=lead_index + truth.leads.start,
            model=ForecastCases.from_forecast(forecast.reindex_leads(truth.leads), *case_index),
            baseline=ForecastCases.from_forecast(baseline.reindex_leads(truth.leads), *case_index),
            observed=truth.value[case_index],
            observed_primary=truth.primary[case_index],
            availability=availability,
        )
        if sums_by_origin:
            origin_sums = list(sums_by_origin.values())
            self.sums = ScoreSums.from_parts([self.sums, *origin_sums])
            self._add_loss_differences(origin_sums, truth.leads)

    def to_table(self) -> pd.DataFrame:
        """Return one row for each subset, variable, band of leads and model that has cases."""
        bands = dict.fromkeys(band for _, band in self._loss_differences)
        rows = []
        for subset, variable, band in product(ALL_SUBSETS, VARIABLES, bands):
            paired_scores = self.sums.compute_scores(variable, band, ALL_SUBSETS[subset])
            if paired_scores.n:
                rows += self._build_rows(subset, variable, band, paired_scores)
        return pd.DataFrame(rows)

    def _add_loss_differences(self, origin_sums: list[ScoreSums], leads: range) -> None:
        """Append each origin's difference in MAE, for every subset and band, to `self._loss_differences`.

        The cities and leads of one origin are strongly correlated, so each origin is a single case for the test.
        """
        stacked = ScoreSums(
            np.concatenate([sums.cells for sums in origin_sums]),
            np.concatenate([sums.values for sums in origin_sums]),
            tuple(entry for sums in origin_sums for entry in sums.availability),
        )
        first_rows = np.cumsum([0, *(len(sums.cells) for sums in origin_sums)])[:-1]
        absolute_errors = stacked.values[..., TERMS.index("absolute")]  # [row, variable, side]
        case_counts = stacked.values[:, :, 0, TERMS.index("n")]
        terms = np.stack([absolute_errors[..., 0] - absolute_errors[..., 1], case_counts])
        for subset, band in product(ALL_SUBSETS, self._list_bands(leads)):
            row_mask = stacked.get_row_mask(band, ALL_SUBSETS[subset])
            differences, counts = np.add.reduceat(terms * row_mask[:, None], first_rows, axis=1)
            self._loss_differences[subset, band].append(differences / np.where(counts, counts, np.nan))

    def _build_rows(
        self, subset: str, variable: str, band: InclusiveRange, paired_scores: PairedScores
    ) -> list[dict[str, Any]]:
        """Return the model's and persistence's table rows for one subset, variable and band. Undefined is NaN."""
        rows = []
        for model, scores in {self.model: paired_scores.model, BASELINE: paired_scores.persistence}.items():
            relative_scores = {}
            if model != BASELINE:
                significance = self._compute_significance(subset, variable, band)
                relative_scores = {"skill": paired_scores.skill, "dm": significance[0], "dm_p": significance[1]}
            rows.append(_build_row(subset, variable, band, model, scores, relative_scores))
        return rows

    def _list_bands(self, leads: range) -> list[InclusiveRange]:
        """Return the bands of `leads` that the table shows, followed by the headline band."""
        bands = [(first, last) for first, last in compute_lead_groups(self.resolution, leads).tolist()]
        if self.resolution == "hourly":
            bands = _FIRST_DAY_BANDS + [(first, last) for first, last in bands if first > 24]
        return list(dict.fromkeys([*bands, HEADLINE_LEADS[self.resolution]]))

    def _compute_significance(self, subset: str, variable: str, band: InclusiveRange) -> Significance:
        """Return the Diebold-Mariano test of the model against persistence, with one case for each origin."""
        last_lead = band[1]
        step_count = last_lead + 1 if self.resolution == "daily" else last_lead  # daily leads start at 0
        overlapping_origins = ceil(step_count * TIME_STEPS[self.resolution] / self.origin_interval)
        differences = np.concatenate(self._loss_differences[subset, band])[:, VARIABLES.index(variable)]
        return loss_difference_test(differences, horizon=overlapping_origins)


def compute_availability(forecasts: Mapping[str, Forecast], truth: Forecast) -> CaseAvailability:
    """Return which of `forecasts`, by model, have a value for each observed case of `truth`."""
    case_index = _find_observed_cases(truth)
    return CaseAvailability.from_masks(
        {
            name: np.isfinite(forecast.reindex_leads(truth.leads).value[case_index])
            for name, forecast in forecasts.items()
        }
    )


def build_comparison_table(sums_by_model: Mapping[str, ScoreSums], resolution: Resolution) -> pd.DataFrame:
    """Return the scores of the models and of persistence on their common cases, in the columns of `to_table`.

    Each variable has rows for every group of leads, with the subset "common_by_lead", and for the headline leads, with
    the subset "common". The first model is always included where it has cases.
    """
    rows = []
    for variable in VARIABLES:
        entries = [("common_by_lead", entry) for entry in compare_by_lead(sums_by_model, variable).values()]
        entries.append(("common", compare_models(sums_by_model, variable, HEADLINE_LEADS[resolution])))
        for subset, comparison in entries:
            if comparison.leads is None:
                continue
            for model, pair in comparison.scores.items():
                rows.append(_build_row(subset, variable, comparison.leads, model, pair.model, {"skill": pair.skill}))
            if BASELINE not in comparison.scores:
                rows.append(_build_row(subset, variable, comparison.leads, BASELINE, pair.persistence, {}))
    return pd.DataFrame(rows)


def _find_observed_cases(truth: Forecast) -> tuple[NDArray, ...]:
    """Return the origin, city and lead index of each case for which `truth` has any value."""
    return np.nonzero(np.isfinite(truth.value).any(axis=-1))


def _build_row(
    subset: str,
    variable: str,
    band: InclusiveRange,
    model: str,
    scores: dict[str, Any],
    relative_scores: dict[str, Any],
) -> dict[str, Any]:
    """Return one table row from a model's `scores` and those relative to persistence. An undefined score is NaN."""
    first_lead, last_lead = band
    leads_label = str(first_lead) if first_lead == last_lead else f"{first_lead}-{last_lead}"
    row = {"subset": subset, "variable": variable, "leads": leads_label, "model": model, "cases": scores["n"]}
    row |= {column: scores[column] for column in _SCORE_COLUMNS if variable == "aqi" or not _is_aqi_only_score(column)}
    row |= relative_scores
    if variable == "aqi":
        row |= {f"csi_{threshold}": _compute_csi(scores, threshold) for threshold in THRESHOLDS}
    return {column: np.nan if value is None else value for column, value in row.items()}


def _compute_csi(scores: dict[str, Any], threshold: int) -> float:
    """Return the critical success index at an AQI `threshold`, from the contingency counts in `scores`."""
    hits, misses, false_alarms = (scores[f"{outcome}_{threshold}"] for outcome in ("hits", "misses", "false_alarms"))
    return Contingency(hits, misses, false_alarms, correct_negatives=0).csi


def _is_aqi_only_score(score: str) -> bool:
    return score.endswith("_accuracy") or score in CONTINGENCY_TERMS
