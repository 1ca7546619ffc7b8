"""Pair a model's latest stored forecasts with their observations, and measure how often stated chances came true."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.clock import DAY, floor_day
from airq_core.domain.places import Place
from airq_core.domain.variables import VARIABLES, Resolution
from airq_core.history.observed_values import build_observed_forecast
from airq_core.store.history import load_history
from airq_core.store.issues import find_issues, stack_issues
from airq_core.verification.score_sums import HEADLINE_LEADS

# The issues of all cities together, which bounds the time that loading takes.
MAX_ISSUE_COUNT = 1500
MIN_ISSUES_PER_CITY = {"daily": 12, "hourly": 48}
PROBABILITY_BIN_EDGES = (0.1, 0.3, 0.5, 0.7, 0.9)
# A bin with fewer cases is omitted, because its frequency is mostly chance.
MIN_CASES_PER_BIN = 5


@dataclass(frozen=True)
class RecentCases:
    """Forecasts of one variable at the HEADLINE_LEADS whose outcome is known. Every array is [case, ...]."""

    cities: NDArray
    leads: NDArray
    valid_at: NDArray  # datetime64
    observed: NDArray
    quantiles: NDArray  # [case, 3]: the 10%, 50% and 90% quantiles
    exceedance: NDArray  # [case, threshold]: the stated probabilities for the daily AQI, or NaN


class ReliabilityBin(NamedTuple):
    """The cases whose stated probabilities are similar."""

    stated: float  # their mean probability
    observed: float  # the fraction of them in which the event happened
    case_count: int


def load_recent_cases(
    connection: Connection,
    cities: Sequence[str],
    resolution: Resolution,
    model: str,
    variable: str,
    period: tuple[datetime, datetime],
    declared_places: Sequence[Place] = (),
) -> RecentCases | None:
    """Load the cases of the newest issues of `model`, about MAX_ISSUE_COUNT at most. Return None if there is no case.

    Only the last issue from each origin counts. The cases lie within `period`, whose start and end are midnights.
    """
    start, end = period
    first_lead, last_lead = HEADLINE_LEADS[resolution]
    leads = range(first_lead, last_lead + 1)
    limit = max(MAX_ISSUE_COUNT // max(len(cities), 1), MIN_ISSUES_PER_CITY[resolution])
    forecasts = {}
    for city in cities:
        newest_first = find_issues(connection, city, resolution, model, first=start - 6 * DAY, last=end, limit=limit)
        if issues := {issue.origin: issue for issue in reversed(newest_first)}:
            forecasts[city] = stack_issues(list(issues.values()), leads)
    if not forecasts:
        return None

    first_day = floor_day(min(forecast.origins[0] for forecast in forecasts.values()))
    history = load_history(
        connection,
        end,
        (end - first_day).days,
        list(forecasts),
        include_covariates=False,
        declared_places=declared_places,
    )
    variable_index = VARIABLES.index(variable)
    parts = []
    for city, forecast in forecasts.items():
        outcome = build_observed_forecast(history, [city], forecast.origins, resolution).reindex_leads(leads)
        observed = outcome.value[:, 0, :, variable_index]
        quantiles = np.stack([forecast.q10, forecast.value, forecast.q90], axis=-1)[:, 0, :, variable_index]
        # An hour's timestamp is its end, and a day's is its start.
        is_in_period = (np.greater if resolution == "hourly" else np.greater_equal)(
            forecast.valid_at, np.datetime64(start)
        )
        is_case = is_in_period & np.isfinite(observed + quantiles[..., 1])
        columns = (np.full(is_case.shape, city), np.broadcast_to(leads, is_case.shape), forecast.valid_at)
        parts.append([array[is_case] for array in (*columns, observed, quantiles, forecast.exceedance[:, 0])])
    cases = RecentCases(*map(np.concatenate, zip(*parts, strict=True)))
    return cases if len(cases.observed) else None


def compute_reliability(probabilities: NDArray, has_happened: NDArray) -> list[ReliabilityBin]:
    """Group [case] `probabilities` by PROBABILITY_BIN_EDGES, and compare each group with the mask `has_happened`.

    Cases with a NaN probability are ignored, and so are bins with fewer than MIN_CASES_PER_BIN cases.

    >>> compute_reliability(np.array([0.75] * 8 + [0.2, np.nan]), np.arange(10) < 4)
    [ReliabilityBin(stated=0.75, observed=0.5, case_count=8)]
    """
    is_stated = np.isfinite(probabilities)
    bin_indices = np.digitize(probabilities, PROBABILITY_BIN_EDGES)
    masks = [is_stated & (bin_indices == index) for index in range(len(PROBABILITY_BIN_EDGES) + 1)]
    return [
        ReliabilityBin(float(probabilities[mask].mean()), float(has_happened[mask].mean()), int(mask.sum()))
        for mask in masks
        if mask.sum() >= MIN_CASES_PER_BIN
    ]
