"""Convert stored score sums to table rows, and score the forecasters' amendments against the model."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby, product
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.aqi.index import compute_level_number
from airq_core.bulletin.days import DayPrediction
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import POLLUTANTS, PUBLISHED, Resolution
from airq_core.forecasting.issue_values import extract_issued_days
from airq_core.store.amendments import Amendment, find_amendments, get_effective_amendments
from airq_core.store.issues import get_issue
from airq_core.verification import scores
from airq_core.verification.comparison import compare_by_lead, compare_models
from airq_core.verification.live_scores import load_scored_observations
from airq_core.verification.score_sums import ALL_SUBSETS, HEADLINE_LEADS, InclusiveRange, PairedScores, ScoreSums
from airq_core.verification.score_terms import CONTINGENCY_TERMS

_LABEL_COLUMNS = ["city", "model", "resolution", "month", "variable", "subset", "first_lead", "last_lead"]
_SCORE_COLUMNS = ["n", "mae", "rmse", "bias", "coverage"]
_SCORE_COLUMNS += ["range_accuracy", "level_accuracy", "level_range_accuracy", "primary_accuracy", *CONTINGENCY_TERMS]
# These were added later, and come last for scripts that read columns by position.
_APPENDED_SCORE_COLUMNS = ["correlation", "nmb", "nme", "filed_range_accuracy"]
SCORE_HEADER = [
    *_LABEL_COLUMNS,
    *_SCORE_COLUMNS,
    *(f"persistence_{name}" for name in _SCORE_COLUMNS if name not in ("n", "coverage")),
    *_APPENDED_SCORE_COLUMNS,
    *(f"persistence_{name}" for name in _APPENDED_SCORE_COLUMNS),
]


def build_score_row(pair: PairedScores, subset: str, leads: InclusiveRange) -> dict[str, Any]:
    """Flatten `pair` into one row for `subset` and `leads`, with persistence's scores prefixed `persistence_`."""
    row = {"subset": subset, "first_lead": leads[0], "last_lead": leads[1], "skill": pair.skill, **pair.model}
    return row | {f"persistence_{name}": value for name, value in pair.persistence.items()}


def iter_score_rows(
    monthly_sums: Mapping[tuple[datetime, str], ScoreSums], variable: str, only_model: str | None
) -> Iterator[dict[str, Any]]:
    """Yield the scores of `variable` for each month, model, subset and lead group that has cases, newest month first.

    `monthly_sums` is keyed by month and model, oldest first. An `only_model` of None selects all models.
    """
    for (month, model), sums in reversed(list(monthly_sums.items())):
        if only_model not in (None, model):
            continue
        labels = {"model": model, "month": f"{month:%Y-%m}", "variable": variable}
        for subset, leads in product(ALL_SUBSETS, sums.lead_groups):
            pair = sums.compute_scores(variable, leads, ALL_SUBSETS[subset])
            if pair.n:
                yield labels | build_score_row(pair, subset, leads)


def iter_comparison_rows(
    monthly_sums: Mapping[tuple[datetime, str], ScoreSums], variable: str, resolution: Resolution
) -> Iterator[dict[str, Any]]:
    """Yield every model's scores on common cases for each month, newest first: the headline, then each lead group."""
    models = sorted({model for _, model in monthly_sums}, key=lambda model: (model != PUBLISHED, model))
    for month in sorted({month for month, _ in monthly_sums}, reverse=True):
        sums_by_model = {model: monthly_sums[month, model] for model in models if (month, model) in monthly_sums}
        entries = [("headline", compare_models(sums_by_model, variable, HEADLINE_LEADS[resolution]))]
        entries += [("lead", comparison) for comparison in compare_by_lead(sums_by_model, variable).values()]
        for row_type, comparison in entries:
            labels = {"row": row_type, "month": f"{month:%Y-%m}", "variable": variable}
            if leads := comparison.leads:
                for model, pair in comparison.scores.items():
                    yield labels | {"model": model} | build_score_row(pair, "all", leads)


def score_amendments(
    connection: Connection, cities: Sequence[str], first: datetime, last: datetime
) -> dict[str, dict[str, float]]:
    """Score the forecaster and the model on the amended days from `first` to `last` that have been observed.

    An amendment's point forecast is the midpoint of its range.

    Returns:
        The scores under the keys "forecaster" and "model", or an empty dictionary if there are no such days.
    """
    effective_amendments = get_effective_amendments(find_amendments(connection, cities, first, last))
    amendments = sorted(effective_amendments.values(), key=attrgetter("city"))
    if not amendments:
        return {}
    observed_aqi, observed_primary = _load_amended_observations(connection, amendments)
    if not np.isfinite(observed_aqi).any():
        return {}

    amended_predictions = [DayPrediction.from_amendment(amendment) for amendment in amendments]
    midpoints = [prediction.midpoint for prediction in amended_predictions]
    issue_ids = {amendment.issue_id for amendment in amendments}
    days_by_issue = {issue_id: extract_issued_days(get_issue(connection, issue_id)) for issue_id in issue_ids}
    model_days = [days_by_issue[amendment.issue_id][amendment.day] for amendment in amendments]
    model_predictions = [DayPrediction.from_issued_day(day) for day in model_days]
    return {
        "forecaster": _score_predictions(midpoints, amended_predictions, observed_aqi, observed_primary),
        "model": _score_predictions([day.aqi for day in model_days], model_predictions, observed_aqi, observed_primary),
    }


def _load_amended_observations(connection: Connection, amendments: Sequence[Amendment]) -> tuple[NDArray, NDArray]:
    """Load the observed AQI [amendment] and primary mask [amendment, pollutant], for `amendments` sorted by city."""
    values = []
    primary_masks = []
    for city, city_amendments in groupby(amendments, attrgetter("city")):
        days = [amendment.day for amendment in city_amendments]
        city_values, city_primary_mask = load_scored_observations(connection, city, days)
        values.append(city_values)
        primary_masks.append(city_primary_mask)
    return np.concatenate(values)[:, AQI_INDEX], np.concatenate(primary_masks)


def _score_predictions(
    point_aqi: Sequence[float], predictions: Sequence[DayPrediction], observed_aqi: NDArray, observed_primary: NDArray
) -> dict[str, float]:
    """Score `predictions` and their `point_aqi` on the cases where `observed_aqi` [case] is not NaN.

    `observed_primary` is a mask [case, pollutant]. The score "width" is the mean width of the predicted ranges.
    """
    is_observed = np.isfinite(observed_aqi)
    lows = np.array([prediction.low for prediction in predictions], float)
    highs = np.array([prediction.high for prediction in predictions], float)
    levels = np.array([prediction.level for prediction in predictions], float)
    primary_mask = [[name in prediction.primary.split() for name in POLLUTANTS] for prediction in predictions]
    return {
        "n": int(is_observed.sum()),
        "mae": scores.mae(np.array(point_aqi, float), observed_aqi),
        "coverage": scores.coverage(lows, highs, observed_aqi),
        "width": scores.mae(highs[is_observed], lows[is_observed]),
        "level_accuracy": float((levels == compute_level_number(observed_aqi))[is_observed].mean()),
        "primary_accuracy": scores.primary_accuracy(primary_mask, observed_primary),
    }
