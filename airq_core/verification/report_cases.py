"""Pair one month's daily forecasts with the observations: those filed, published, imported, and persistence's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.aqi.filing_range import LAST_FILED_LEAD, compute_filing_range
from airq_core.aqi.index import compute_level_number
from airq_core.clock import DAY
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import BASELINE, POLLUTANTS, PUBLISHED, THRESHOLDS
from airq_core.forecasting.external_forecasts import build_external_forecasts
from airq_core.models.registry import MEMBERS
from airq_core.store.amendments import Amendment, find_amendments, get_effective_amendments
from airq_core.store.cities import find_city_ids
from airq_core.store.guidance.records import list_pollutant_sources
from airq_core.store.history import load_history
from airq_core.verification.day_scoring import (
    ModelCases,
    ObservedDays,
    load_model_cases,
    load_newest_issue_rows,
    locate_valid_times,
)
from airq_core.verification.score_terms import TERMS, ForecastCases, generate_terms

# The name of the published forecast with the forecasters' amendments. No model's name has a space.
FILED = "filed forecast"
FILED_LEADS = range(LAST_FILED_LEAD + 1)


@dataclass(frozen=True)
class ComparedForecast:
    """One model's or the forecasters' forecast of every case. It is NaN where they made none."""

    cases: ForecastCases
    low: NDArray  # [case]: the lower end of the AQI range that is or would be filed
    high: NDArray
    level: NDArray  # [case]

    @classmethod
    def from_model_cases(cls, model_cases: ModelCases) -> Self:
        """Expand `model_cases` to every case, and add their ranges and levels."""
        has_issue, cases = model_cases
        arrays = []
        for array in cases:
            expanded = np.full(
                (len(has_issue), *array.shape[1:]), np.nan if array.dtype.kind == "f" else 0, array.dtype
            )
            expanded[has_issue] = array
            arrays.append(expanded)
        expanded_cases = ForecastCases(*arrays)
        aqi = expanded_cases.value[:, AQI_INDEX]
        return cls(expanded_cases, *compute_filing_range(aqi), compute_level_number(aqi))

    @property
    def aqi(self) -> NDArray:
        """The [case] central AQI. That of an amendment is the midpoint of its range."""
        return self.cases.value[:, AQI_INDEX]

    def apply_amendments(self, amendments: Sequence[Amendment | None]) -> Self:
        """Return the forecast as it was filed, given each case's amendment. It warns by its level."""
        cases = ForecastCases(*(array.copy() for array in self.cases))
        filed = replace(self, cases=cases, low=self.low.copy(), high=self.high.copy(), level=self.level.copy())
        for index, amendment in enumerate(amendments):
            if amendment:
                filed.low[index] = amendment.low
                filed.high[index] = amendment.high
                filed.level[index] = amendment.level
                cases.value[index, AQI_INDEX] = (amendment.low + amendment.high) / 2
                cases.primary[index] = np.isin(POLLUTANTS, amendment.primary_pollutant.split())
                cases.predicts_primary[index] = True
        cases.alerts[:] = filed.level[:, None] > compute_level_number(THRESHOLDS)
        return filed

    def compute_terms(self, observed: NDArray, observed_primary: NDArray, variable_index: int = AQI_INDEX) -> NDArray:
        """Return the [case, term] `TERMS` of one variable. They are meaningless where a value is missing."""
        terms = np.zeros((len(observed), len(TERMS)))
        for name, values in generate_terms(self.cases, observed, observed_primary):
            terms[:, TERMS.index(name)] = values[:, variable_index] if values.ndim == 2 else values
        observed_aqi = observed[:, AQI_INDEX]
        terms[:, TERMS.index("same_level")] = self.level == compute_level_number(observed_aqi)
        terms[:, TERMS.index("filed_held")] = (self.low <= observed_aqi) & (observed_aqi <= self.high)
        return terms


@dataclass(frozen=True)
class ReportCases:
    """Every published forecast of an observed day, up to the last filed lead, by city, origin and lead."""

    keys: pd.DataFrame  # [case]: city, origin, day, lead, and the amendment's forecaster and reason or None
    observed: NDArray  # [case, variable]
    observed_primary: NDArray  # [case, pollutant]
    forecasts: dict[str, ComparedForecast]  # FILED, `published`, the imported sources, and persistence if it is stored

    @property
    def source_names(self) -> list[str]:
        return [name for name in self.forecasts if name not in (FILED, PUBLISHED, BASELINE)]


def load_report_cases(
    connection: Connection, cities: Sequence[str], first_day: datetime, last_day: datetime
) -> ReportCases | None:
    """Load the cases of the days from `first_day` to `last_day`, or return None if there are none.

    Of several issues from one origin the last counts, with the amendments made to it. A source without an issue from an
    origin, as when it was imported afterwards, counts with the guidance that it had issued by that origin.
    """
    city_ids = find_city_ids(connection, cities)
    cities = [city for city in cities if city in city_ids]
    days = pd.date_range(first_day, last_day).to_pydatetime().tolist()
    if not (cities and days):
        return None
    history = load_history(connection, last_day + DAY, len(days) + 1, cities, include_covariates=False)
    observed = ObservedDays.from_history(history, cities, "daily", days)
    is_observed = np.isfinite(observed.values[:, :, 0]).any(axis=-1)  # [city, day]
    ordered_ids = [city_ids[city] for city in cities]
    issues = load_newest_issue_rows(connection, ordered_ids, FILED_LEADS, observed, is_observed.any(axis=1))
    keys = sorted(issues[PUBLISHED])
    if not keys:
        return None

    key_cities = np.array([city_index for city_index, _ in keys])
    origins = [origin for _, origin in keys]
    key_days, _ = locate_valid_times(origins, FILED_LEADS, observed)  # [key, lead]
    is_in_period = (key_days >= 0) & (key_days < len(days))
    key_index, leads = np.nonzero(is_in_period & is_observed[key_cities[:, None], key_days.clip(0, len(days) - 1)])
    if not len(leads):
        return None
    case_cities = key_cities[key_index]
    case_days = key_days[key_index, leads]
    case_origins = pd.DatetimeIndex(origins)[key_index]
    compared_issues = {name: rows for name, rows in issues.items() if name == BASELINE or name not in MEMBERS}
    model_cases = load_model_cases(connection, compared_issues, keys, FILED_LEADS, key_index, leads)
    for name, cases in _load_guidance_cases(connection, cities, case_cities, case_origins, leads).items():
        if name in model_cases:
            has_issue, issued_cases = model_cases[name]
            for array, issued_array in zip(cases, issued_cases, strict=True):
                array[has_issue] = issued_array
        model_cases[name] = ModelCases(np.ones(len(leads), bool), cases)
    names = sorted(model_cases, key=lambda name: (name != PUBLISHED, name == BASELINE, name))
    forecasts = {name: ComparedForecast.from_model_cases(model_cases[name]) for name in names}

    effective = get_effective_amendments(find_amendments(connection, cities, first_day, last_day))
    issue_ids = [issues[PUBLISHED][key].id for key in keys]
    amendments = [effective.get((issue_ids[key], days[day])) for key, day in zip(key_index, case_days, strict=True)]
    table = pd.DataFrame(
        {
            "city": pd.Categorical.from_codes(case_cities, pd.Index(cities)),
            "origin": case_origins,
            "day": pd.DatetimeIndex(days)[case_days],
            "lead": leads,
            "forecaster": [amendment.author if amendment else None for amendment in amendments],
            "reason": [amendment.reason if amendment else None for amendment in amendments],
        }
    )
    return ReportCases(
        keys=table,
        observed=observed.values[case_cities, case_days, 0],
        observed_primary=observed.primary[case_cities, case_days, 0],
        forecasts={FILED: forecasts[PUBLISHED].apply_amendments(amendments), **forecasts},
    )


def _load_guidance_cases(
    connection: Connection, cities: Sequence[str], city_index: NDArray, origins: pd.DatetimeIndex, leads: NDArray
) -> dict[str, ForecastCases]:
    """Return, by pollutant source, what it had issued for each case. A source without a value for any is omitted.

    `city_index`, into `cities`, and `origins` and `leads` are [case].
    """
    if not list_pollutant_sources(connection):
        return {}
    origin_index, distinct_origins = origins.factorize(sort=True)
    day_count = (origins.max() - origins.min()).days + 2
    history = load_history(connection, origins.max(), day_count, cities)
    forecasts = build_external_forecasts(history, cities, pd.DatetimeIndex(distinct_origins), "daily")
    cases_by_source = {
        name: ForecastCases.from_forecast(forecast, origin_index, city_index, leads)
        for name, forecast in forecasts.items()
    }
    return {name: cases for name, cases in cases_by_source.items() if np.isfinite(cases.value).any()}
