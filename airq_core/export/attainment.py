"""Export the annual assessments as a table with one row for each city and year."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from airq_core.assessment.annual import YearAssessment
from airq_core.assessment.loading import assess_cities, assess_group
from airq_core.assessment.targets import TargetsByPlace, judge_targets

_OBSERVED_METRICS = ["valid_days", "good_days", "good_percent", "heavy_days", "dust_days", "pm25_mean"]
_OBSERVED_METRICS += ["good_days_deducted", "good_percent_deducted", "heavy_days_deducted", "pm25_mean_deducted"]
_PROJECTED_METRICS = [
    "pm25_mean",
    "good_days",
    "good_percent",
    "heavy_days",
    "pm25_mean_deducted",
    "heavy_days_deducted",
]
_QUANTILE_LEVELS = {"projected": 0.5, "q10": 0.1, "q90": 0.9}
_ALLOWANCE_COLUMNS = {"pm25": "pm25_affordable", "good": "polluted_days_affordable", "heavy": "heavy_days_affordable"}
ATTAINMENT_HEADER = [
    *("city", "year", "through", "remaining_days", "city_count", "dust_source"),
    *_OBSERVED_METRICS,
    *(f"{metric}_last_year" for metric in _OBSERVED_METRICS),
    *(f"{metric}_{suffix}" for metric in _PROJECTED_METRICS for suffix in _QUANTILE_LEVELS),
    *(
        column
        for kind, allowance_column in _ALLOWANCE_COLUMNS.items()
        for column in (f"{kind}_target", f"{kind}_target_metric", f"{kind}_chance", allowance_column)
    ),
]


def build_attainment_table(assessments: Iterable[YearAssessment], targets: TargetsByPlace) -> pd.DataFrame:
    """Return one row of `ATTAINMENT_HEADER` for each of `assessments`, with numbers rounded to two decimals."""
    rows = [_build_row(assessment, targets) for assessment in assessments]
    return pd.DataFrame(rows, columns=ATTAINMENT_HEADER).round(2)


def iter_attainment_tables(
    connection: Connection,
    cities: Sequence[str],
    groups: Mapping[str, Sequence[str]],
    targets: TargetsByPlace,
    first_year: int,
    last_day: datetime,
) -> Iterator[pd.DataFrame]:
    """Yield the rows of `cities` from `first_year` through `last_day`, and then those of `groups` of them, by name."""
    members: dict[str, list[YearAssessment]] = {name: [] for name in groups}
    for assessment in assess_cities(connection, cities, first_year, last_day):
        yield build_attainment_table([assessment], targets)
        for name, group_cities in groups.items():
            if assessment.name in group_cities:
                members[name].append(assessment)
    for name, assessments in members.items():
        yield build_attainment_table(assess_group(name, assessments), targets)


def _build_row(assessment: YearAssessment, targets: TargetsByPlace) -> dict[str, Any]:
    row: dict[str, Any] = {
        "city": assessment.name,
        "year": assessment.year,
        "through": f"{assessment.last_day:%Y-%m-%d}",
        "remaining_days": assessment.remaining_day_count,
        "city_count": assessment.city_count,
        "dust_source": assessment.dust_source,
    }
    for metric in _OBSERVED_METRICS:
        row |= {metric: assessment.get_value(metric), f"{metric}_last_year": assessment.get_previous_value(metric)}
    for metric in _PROJECTED_METRICS:
        quantiles = assessment.compute_quantiles(metric, list(_QUANTILE_LEVELS.values()))
        row |= {f"{metric}_{suffix}": value for suffix, value in zip(_QUANTILE_LEVELS, quantiles, strict=True)}
    for kind, outlook in judge_targets(assessment, targets).items():
        row |= {
            f"{kind}_target": outlook.target,
            f"{kind}_target_metric": None if np.isnan(outlook.target) else outlook.metric,
            f"{kind}_chance": outlook.chance,
            _ALLOWANCE_COLUMNS[kind]: outlook.allowance,
        }
    return row
