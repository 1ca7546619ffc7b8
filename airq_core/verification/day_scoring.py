"""Pair the stored issues with the observations of whole days, and sum their score terms by city and day."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection, Row

from airq_core.aqi.index import compute_overall_aqi, compute_primary_mask, compute_sub_indices, get_edition_for_day
from airq_core.aqi.monitoring import replace_unmonitored_with_nan
from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import compute_valid_times
from airq_core.domain.variables import BASELINE, VARIABLES, Resolution
from airq_core.history import TIME_STEPS, History
from airq_core.store.issues import list_issue_keys, load_stacked_issues
from airq_core.verification.availability import CaseAvailability
from airq_core.verification.score_sums import ScoreSums, sum_cases
from airq_core.verification.score_terms import ForecastCases

# About this many issues of one model are loaded at a time.
ISSUE_BATCH_SIZE = 500

# A city's index and an origin.
IssueKey = tuple[int, datetime]


class ObservedDays(NamedTuple):
    """The observations of consecutive whole days, as [city, day, step, ...].

    A day has one step at the daily resolution, and 24 steps, stamped 01:00 to 24:00, at the hourly resolution.
    """

    resolution: Resolution
    days: list[datetime]
    values: NDArray  # [..., variable]
    primary: NDArray  # [..., pollutant]

    @classmethod
    def from_history(
        cls, history: History, cities: Sequence[str], resolution: Resolution, days: list[datetime]
    ) -> Self:
        """Extract the consecutive `days` of `cities` from `history`, and derive the AQI and primary pollutants."""
        steps_per_day = DAY // TIME_STEPS[resolution]
        last_timestamp = days[-1] + DAY if resolution == "hourly" else days[-1]
        window = history.get_panel(resolution).get_marked_window(last_timestamp, len(days) * steps_per_day, cities)
        window = window.swapaxes(0, 1).reshape(len(cities), len(days), steps_per_day, -1)
        editions = get_edition_for_day(np.array(days, "M8[D]"))[:, None]
        sub_indices = compute_sub_indices(window, resolution, editions)
        aqi = compute_overall_aqi(sub_indices)
        values = np.concatenate([replace_unmonitored_with_nan(window), aqi[..., None]], axis=-1)
        return cls(resolution, days, values, compute_primary_mask(sub_indices))

    def compute_digest(self, city_index: int, day_index: int) -> str:
        """Return a hash of one city's values on one day. It is stored with the sums, to detect later revisions."""
        values = np.nan_to_num(self.values[city_index, day_index], nan=-1)
        return blake2b(values.tobytes(), digest_size=8).hexdigest()


class DaySums(NamedTuple):
    """One model's sums for one city and day of an `ObservedDays`."""

    city_index: int
    day_index: int
    model: str
    sums: ScoreSums


class ModelCases(NamedTuple):
    """One model's forecasts of those cases for which it has an issue."""

    has_issue: NDArray  # [case]
    cases: ForecastCases  # of the cases that are set in `has_issue`


def generate_day_sums(
    connection: Connection, city_ids: Sequence[int], leads: range, observed: ObservedDays, day_mask: NDArray
) -> Iterator[DaySums]:
    """Yield each model's sums for every city and day in the [city, day] `day_mask` that has a case.

    `city_ids` are the store's IDs for the city axis of `observed`. An issue counts only if persistence has an issue for
    the same city and origin.
    """
    day_count = len(observed.days)
    is_scorable = day_mask[..., None] & np.isfinite(observed.values).any(axis=-1)  # [city, day, step]
    issues_by_model = load_newest_issue_rows(connection, city_ids, leads, observed, is_scorable.any(axis=(1, 2)))
    keys = sorted(issues_by_model[BASELINE])
    if not keys:
        return
    key_cities = np.array([city_index for city_index, _ in keys])
    key_days, key_steps = locate_valid_times([origin for _, origin in keys], leads, observed)  # [key, lead]
    is_in_period = (key_days >= 0) & (key_days < day_count)
    is_case = is_in_period & is_scorable[key_cities[:, None], key_days.clip(0, day_count - 1), key_steps]

    for batch in _split_into_city_batches(np.flatnonzero(is_case.any(axis=1)), key_cities):
        issue_index, lead_index = np.nonzero(is_case[batch])
        case_cities = key_cities[batch[issue_index]]
        case_days = key_days[batch[issue_index], lead_index]
        case_steps = key_steps[batch[issue_index], lead_index]
        batch_keys = [keys[index] for index in batch]
        cases_by_model = load_model_cases(connection, issues_by_model, batch_keys, leads, issue_index, lead_index)
        has_value = {model: np.zeros((len(issue_index), len(VARIABLES)), bool) for model in cases_by_model}
        for model, (has_issue, cases) in cases_by_model.items():
            has_value[model][has_issue] = np.isfinite(cases.value)
        availability = CaseAvailability.from_masks(has_value)

        for model, (has_issue, cases) in cases_by_model.items():
            observed_index = (case_cities[has_issue], case_days[has_issue], case_steps[has_issue])
            sums_by_city_day = sum_cases(
                observed.resolution,
                group_ids=(case_cities * day_count + case_days)[has_issue],
                leads=lead_index[has_issue] + leads.start,
                model=cases,
                baseline=cases_by_model[BASELINE].cases.select_cases(has_issue),
                observed=observed.values[observed_index],
                observed_primary=observed.primary[observed_index],
                availability=availability.select_cases(has_issue),
            )
            for group_id, sums in sums_by_city_day.items():
                city_index, day_index = divmod(group_id, day_count)
                yield DaySums(city_index, day_index, model, sums)


def load_model_cases(
    connection: Connection,
    issues_by_model: dict[str, dict[IssueKey, Row]],
    keys: Sequence[IssueKey],
    leads: range,
    key_index: NDArray,
    lead_index: NDArray,
) -> dict[str, ModelCases]:
    """Load, by model, the cases at the [case] indices into `keys` and `leads`. A model without issues is omitted."""
    cases_by_model = {}
    for model, issues in issues_by_model.items():
        has_key = np.array([key in issues for key in keys])
        if has_key.any():
            forecast = load_stacked_issues(connection, [issues[key] for key in keys if key in issues], leads)
            has_issue = has_key[key_index]
            origin_index = (np.cumsum(has_key) - 1)[key_index[has_issue]]
            cases = ForecastCases.from_forecast(forecast, origin_index, 0, lead_index[has_issue])
            cases_by_model[model] = ModelCases(has_issue, cases)
    return cases_by_model


def load_newest_issue_rows(
    connection: Connection, city_ids: Sequence[int], leads: range, observed: ObservedDays, city_mask: NDArray
) -> dict[str, dict[IssueKey, Row]]:
    """Return, by model and key, the last issue from each origin whose `leads` can reach the `observed` days.

    Only the cities in the [city] `city_mask` are included. A model without issues maps to an empty dictionary.
    """
    city_index_by_id = {city_ids[index]: index for index in np.flatnonzero(city_mask).tolist()}
    first_origin = observed.days[0] - leads[-1] * TIME_STEPS[observed.resolution]
    end = observed.days[-1] + DAY
    issues_by_model: dict[str, dict[IssueKey, Row]] = defaultdict(dict)
    for row in list_issue_keys(connection, list(city_index_by_id), observed.resolution, first_origin, end):
        issues_by_model[row.model][city_index_by_id[row.city_id], row.origin] = row
    return issues_by_model


def locate_valid_times(origins: list[datetime], leads: range, observed: ObservedDays) -> tuple[NDArray, NDArray]:
    """Return each valid time's day and step index in `observed`, as [origin, lead]. A day may be out of range."""
    resolution = observed.resolution
    first_timestamp = observed.days[0] + HOUR if resolution == "hourly" else observed.days[0]
    valid_times = compute_valid_times(pd.DatetimeIndex(origins), resolution, leads)
    elapsed_steps = (valid_times - np.datetime64(first_timestamp)) // np.timedelta64(TIME_STEPS[resolution])
    return np.divmod(elapsed_steps, DAY // TIME_STEPS[resolution])


def _split_into_city_batches(key_indices: NDArray, key_cities: NDArray) -> Iterator[NDArray]:
    """Split `key_indices`, which are sorted by city, into batches of about `ISSUE_BATCH_SIZE`.

    `key_cities` holds each key's city. No city is split, so that all the sums of one of its days come from one batch.
    """
    cities = key_cities[key_indices]
    first_index_of_city = np.searchsorted(cities, cities)
    batch_numbers = first_index_of_city // ISSUE_BATCH_SIZE
    for batch_number in np.unique(batch_numbers):
        yield key_indices[batch_numbers == batch_number]
