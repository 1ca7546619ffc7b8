"""The tables of the monthly verification report. Forecasts that stand side by side are scored on the same cases."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.clock import DAY, get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import BASELINE, POLLUTANTS, PUBLISHED, THRESHOLDS
from airq_core.verification.report_cases import FILED, ReportCases, load_report_cases
from airq_core.verification.score_sums import HEADLINE_LEADS
from airq_core.verification.score_terms import compute_scores_from_sums

HEAVY_THRESHOLD = THRESHOLDS[-1]
WORST_MISS_COUNT = 30


class MonthlyReport:
    """The scores and lists of one month's cases.

    A table of scores has the columns `sources`, the grouping columns, `first_lead`, `last_lead`, `model`, and the
    scores of `compute_scores_from_sums`. Rows that differ only in `model` cover the same `n` cases. `sources` names the
    imported sources that those cases are restricted to: all, then each alone, then none.
    """

    def __init__(self, first_day: datetime, last_day: datetime, cases: ReportCases) -> None:
        self.first_day = first_day
        self.last_day = last_day
        self.cases = cases
        self._is_headline = cases.keys["lead"].between(*HEADLINE_LEADS["daily"]).to_numpy()
        self._observed_aqi = cases.observed[:, AQI_INDEX]

    @classmethod
    def load(cls, connection: Connection, cities: Sequence[str], month: datetime, as_of: datetime) -> Self | None:
        """Load the days of `month` that had ended by `as_of`. Return None if none was both forecast and observed."""
        last_day = min((month + 31 * DAY).replace(day=1) - DAY, get_last_complete_day(as_of))
        cases = load_report_cases(connection, cities, month, last_day)
        return cls(month, last_day, cases) if cases else None

    def score_headline_cases(self, *group_columns: str) -> pd.DataFrame:
        """Score the AQI of days +1 to +5, for each value of `group_columns` of the cases' keys."""
        return self._score_groups(self._is_headline, group_columns)

    def score_all_leads(self, *group_columns: str) -> pd.DataFrame:
        """Score the AQI of every filed lead. Grouping by `forecaster` selects the amended cases."""
        return self._score_groups(np.ones_like(self._is_headline), group_columns)

    def find_headline_scores(self) -> dict[str, dict[str, Any] | None]:
        """Return the rows "filed" and "baseline" (or None) over all cases of days +1 to +5. Empty if there are none."""
        rows = {row["model"]: row for row in self.score_headline_cases().to_dict("records") if not row["sources"]}
        return {"filed": rows[FILED], "baseline": rows.get(BASELINE)} if rows else {}

    def score_heavy_days(self) -> pd.DataFrame:
        """Score the days with an observed AQI over HEAVY_THRESHOLD: over days +1 to +5, and then for each lead."""
        is_heavy = self._observed_aqi > HEAVY_THRESHOLD
        return pd.concat([self._score_groups(is_heavy & self._is_headline, ()), self._score_groups(is_heavy, ["lead"])])

    def score_pollutants(self) -> pd.DataFrame:
        """Score each pollutant on days +1 to +5, with the column `variable`. Forecasters file no concentrations."""
        tables = [self._score_groups(self._is_headline, (), name).assign(variable=name) for name in POLLUTANTS]
        return pd.concat(tables)

    @cached_property
    def case_table(self) -> pd.DataFrame:
        """The cases with an observed AQI: their keys, the observation, what was filed, and `aqi:NAME` of each model."""
        filed = self.cases.forecasts[FILED]
        columns = {
            "observed": self._observed_aqi,
            "observed_primary": format_pollutant_names(self.cases.observed_primary),
            "low": filed.low,
            "high": filed.high,
            "level": filed.level,
            "primary": format_pollutant_names(filed.cases.primary),
            "error": filed.aqi - self._observed_aqi,
        }
        columns |= {f"aqi:{name}": forecast.aqi for name, forecast in self.cases.forecasts.items()}
        return self.cases.keys.assign(**columns).dropna(subset="error")

    def list_worst_misses(self) -> pd.DataFrame:
        """Return the rows of `case_table` with the largest errors on days +1 to +5: one for each city and day."""
        cases = self.case_table[self.case_table["lead"].between(*HEADLINE_LEADS["daily"])]
        cases = cases.sort_values("error", key=lambda errors: -errors.abs(), kind="stable")
        return cases.drop_duplicates(["city", "day"]).head(WORST_MISS_COUNT)

    def list_heavy_days(self) -> pd.DataFrame:
        """Return the row of `case_table` for each heavy day of a city that was the last forecast before that day."""
        cases = self.case_table[(self.case_table["observed"] > HEAVY_THRESHOLD) & (self.case_table["lead"] > 0)]
        return cases.drop_duplicates(["city", "day"], keep="last").sort_values(["day", "city"])

    @cached_property
    def _aqi_terms(self) -> dict[str, NDArray]:
        """By model, the [case, term] terms of the AQI."""
        observations = (self.cases.observed, self.cases.observed_primary)
        return {name: forecast.compute_terms(*observations) for name, forecast in self.cases.forecasts.items()}

    def _score_groups(self, case_mask: NDArray, group_columns: Sequence[str], variable: str = "aqi") -> pd.DataFrame:
        """Return the table of scores of `variable` for the cases in `case_mask`, grouped by `group_columns`."""
        cases = self.cases
        index = AQI_INDEX if variable == "aqi" else POLLUTANTS.index(variable)
        has_value = {name: np.isfinite(forecast.cases.value[:, index]) for name, forecast in cases.forecasts.items()}
        models = [name for name in has_value if has_value[name].any() and (variable == "aqi" or name != FILED)]
        if variable == "aqi":
            terms = self._aqi_terms
        else:
            terms = {
                name: cases.forecasts[name].compute_terms(cases.observed, cases.observed_primary, index)
                for name in models
            }
        all_sources = tuple(name for name in cases.source_names if name in models)
        leads = cases.keys["lead"].to_numpy()
        rows = []
        for sources in dict.fromkeys([all_sources, *((name,) for name in all_sources), ()]):
            compared = [name for name in models if name in (FILED, PUBLISHED, BASELINE, *sources)]
            masks = [case_mask, np.isfinite(cases.observed[:, index]), *(has_value[name] for name in compared)]
            keys = cases.keys[np.logical_and.reduce(masks)].assign(overall=0)
            for _, group in keys.groupby(["overall", *group_columns], observed=True):
                group_leads = leads[group.index]
                labels = {"sources": sources, "first_lead": group_leads.min(), "last_lead": group_leads.max()}
                labels |= {column: group[column].iloc[0] for column in group_columns}
                for name in compared:
                    sums = terms[name][group.index].sum(axis=0, keepdims=True)
                    rows.append(labels | {"model": name} | compute_scores_from_sums(sums, variable))
        return pd.DataFrame(rows)
