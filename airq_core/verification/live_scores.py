"""Keep the stored score sums of the service's forecasts up to date, and read them.

A day is scored, at both resolutions, once it is over, and again from scratch whenever its observations or issues
change. Of several issues from one origin the last counts, and only where persistence forecast the same case.
When members' issues are pruned, the days that they forecast become final, and are merged into one sum for each month.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.freshness import UNMONITORED_AFTER
from airq_core.domain.variables import BASELINE, PUBLISHED, Resolution
from airq_core.history import TIME_STEPS
from airq_core.models.registry import MEMBERS
from airq_core.store import scores as store
from airq_core.store.cities import load_city_ids
from airq_core.store.database import Database
from airq_core.store.history import FLAG_LOOKBACK_MARGIN, load_history
from airq_core.store.issues import get_stored_lead_ranges, list_stored_models
from airq_core.verification.comparison import infer_availability
from airq_core.verification.day_scoring import ObservedDays, generate_day_sums
from airq_core.verification.score_sums import ScoreSums

# The observations of at most this many cities × days are loaded at a time.
CITY_DAY_BATCH_SIZE = 200

# A city's ID, a resolution and a date.
_DayKey = tuple[int, Resolution, datetime]


def score_issues(database: Database, now: datetime) -> int:
    """Store the score sums of each day that has ended by `now` and is unscored or has changed, unless it is final.

    Return the number of cities whose sums changed.
    """
    with database.write() as connection:
        progress = store.load_progress(connection)
        leads = get_stored_lead_ranges(connection)
        end = max(progress.through, floor_day(now))
        last_issue_id, new_origins = store.find_origins_after_issue(connection, progress.last_issue_id)
        reissued_days = {
            (city_id, resolution, day)
            for city_id, resolution, origin in new_origins
            for day in _list_forecast_days(origin, resolution, leads[resolution])
        }

        due_days = {day for _, _, day in reissued_days}
        # A changed value also affects the quality flags of later days, and whether its pollutant counts as monitored.
        influence_period = max(FLAG_LOOKBACK_MARGIN, UNMONITORED_AFTER)
        for first, last in store.pop_changed_spans(connection):
            due_days.update(_list_days(floor_day(first - HOUR), min(last + influence_period, end)))
        if progress.last_issue_id:
            due_days.update(_list_days(progress.through, end))

        changed_city_ids: set[int] = set()
        if leads:
            scorable_days = sorted(day for day in due_days if progress.final_before <= day < end)
            for days in _group_consecutive_days(scorable_days):
                changed_city_ids |= _score_days(connection, days, leads, reissued_days, progress.through)
        store.save_progress(connection, progress._replace(last_issue_id=last_issue_id, through=end))
    return len(changed_city_ids)


def load_monthly_sums(
    connection: Connection,
    city: str,
    resolution: Resolution,
    first: datetime,
    last: datetime,
    cutoff: datetime = datetime.max,
) -> dict[tuple[datetime, str], ScoreSums]:
    """Return the sums by month and model, from the month that starts at `first` to the one that starts at `last`.

    Only the days before `cutoff` count.
    """
    end = min((last + 31 * DAY).replace(day=1), cutoff)
    return _sum_by_month(store.load_sums(connection, city, resolution, first, end))


def load_pooled_sums(
    connection: Connection,
    cities: Sequence[str],
    resolution: Resolution,
    first: datetime,
    last: datetime,
    cutoff: datetime = datetime.max,
) -> dict[tuple[datetime, str], ScoreSums]:
    """Return the sums of `load_monthly_sums`, added up over `cities`, in order of month and model."""
    city_sums = [load_monthly_sums(connection, city, resolution, first, last, cutoff) for city in cities]
    keys = sorted({key for sums in city_sums for key in sums})
    return {key: ScoreSums.from_parts(sums[key] for sums in city_sums if key in sums) for key in keys}


def load_scored_observations(connection: Connection, city: str, days: Sequence[datetime]) -> tuple[NDArray, NDArray]:
    """Return the [day, variable] observations of `city` on `days`, and the [day, pollutant] primary pollutant mask.

    A day that has not been scored yet has NaN values.
    """
    all_days = _list_days(min(days), max(days))
    scored_end = min(all_days[-1] + DAY, store.load_progress(connection).through)
    history = load_history(
        connection, max(scored_end, all_days[0]), len(all_days) + 1, [city], include_covariates=False
    )
    observed = ObservedDays.from_history(history, [city], "daily", all_days)
    day_indices = [all_days.index(day) for day in days]
    return observed.values[0, day_indices, 0], observed.primary[0, day_indices, 0]


def prune_scored_members(connection: Connection, before: datetime, report_before: datetime = datetime.max) -> int:
    """Make the scores of the days `before` final, and delete the members' issues that forecast only such days.

    Return the number of issues deleted. The cut-off stops before any day that is waiting to be scored. The issues of
    `published` are never deleted. The daily ones of persistence and of imported sources, which the monthly report
    reads, are deleted only if they also precede `report_before`.
    """
    progress = store.load_progress(connection)
    leads = get_stored_lead_ranges(connection)
    _, unscored_origins = store.find_origins_after_issue(connection, progress.last_issue_id)
    pending_times = [origin for _, _, origin in unscored_origins]
    pending_times += [first for first, _ in store.list_changed_spans(connection)]
    cutoff = min(floor_day(before), progress.through, *(floor_day(time - HOUR) for time in pending_times))
    if cutoff > progress.final_before:
        store.save_progress(connection, progress._replace(final_before=cutoff))
        _merge_days_into_months(connection, leads, progress.final_before.replace(day=1), cutoff)
    cutoff = max(cutoff, progress.final_before)
    deleted_count = 0
    for resolution, lead_range in leads.items():
        horizon = lead_range[-1] * TIME_STEPS[resolution]
        for model in set(list_stored_models(connection)) - {PUBLISHED}:
            is_reported = resolution == "daily" and (model == BASELINE or model not in MEMBERS)
            model_cutoff = min(cutoff, report_before) if is_reported else cutoff
            deleted_count += store.delete_issues(connection, model, resolution, model_cutoff - horizon)
    return deleted_count


def _merge_days_into_months(
    connection: Connection, resolutions: Iterable[Resolution], start: datetime, end: datetime
) -> None:
    """Replace every city's stored sums from `start` up to `end` by one row, without a digest, per month and model."""
    for city, city_id in load_city_ids(connection).items():
        for resolution in resolutions:
            rows = store.load_sums(connection, city, resolution, start, end)
            monthly_rows = [
                (city_id, month, model, "", sums.to_bytes()) for (month, model), sums in _sum_by_month(rows).items()
            ]
            store.replace_sums(connection, resolution, {(city_id, row.day) for row in rows}, monthly_rows)


def _sum_by_month(rows: Sequence[Row]) -> dict[tuple[datetime, str], ScoreSums]:
    """Add up one city's stored `rows`, which are sorted by day, by the first day of their month and by model."""
    parts = defaultdict(list)
    for day, day_rows in groupby(rows, attrgetter("day")):
        day_sums = infer_availability({row.model: ScoreSums.from_bytes(row.packed) for row in day_rows})
        for model, sums in day_sums.items():
            parts[day.replace(day=1), model].append(sums)
    return {key: ScoreSums.from_parts(parts[key]) for key in sorted(parts)}


def _list_days(first: datetime, last: datetime) -> list[datetime]:
    """Return `first` and each following day up to `last`, inclusive."""
    return [first + offset * DAY for offset in range((last - first).days + 1)]


def _list_forecast_days(origin: datetime, resolution: Resolution, leads: range) -> list[datetime]:
    """Return the dates that the `leads` from `origin` refer to. The hour stamped 00:00 belongs to the previous day."""
    start = origin - HOUR if resolution == "hourly" else origin
    time_step = TIME_STEPS[resolution]
    return _list_days(floor_day(start + leads[0] * time_step), floor_day(start + leads[-1] * time_step))


def _group_consecutive_days(days: list[datetime]) -> Iterator[list[datetime]]:
    """Split sorted `days` into runs of consecutive days within one month."""

    def get_run_key(indexed_day: tuple[int, datetime]) -> tuple[datetime, int]:
        index, day = indexed_day
        return day - index * DAY, day.month  # the first element is constant while the days are consecutive

    for _, run in groupby(enumerate(days), get_run_key):
        yield [day for _, day in run]


def _score_days(
    connection: Connection,
    days: list[datetime],
    leads: Mapping[Resolution, range],
    reissued_days: set[_DayKey],
    scored_before: datetime,
) -> set[int]:
    """Update the stale sums of the consecutive `days` for all cities, and return the IDs of the cities that changed.

    `reissued_days` have new issues. Days from `scored_before` on have never been scored.
    """
    end = days[-1] + DAY
    max_horizon = max(lead_range.stop * TIME_STEPS[resolution] for resolution, lead_range in leads.items())
    cities = store.list_cities_with_issues(connection, days[0] - max_horizon, end)
    batch_size = CITY_DAY_BATCH_SIZE // len(days)
    changed_city_ids = set()
    for offset in range(0, len(cities), batch_size):
        city_ids, city_names = zip(*cities[offset : offset + batch_size], strict=True)
        history = load_history(connection, end, len(days) + 1, city_names, include_covariates=False)
        for resolution, lead_range in leads.items():
            observed = ObservedDays.from_history(history, city_names, resolution, days)
            digests = store.load_digests(connection, city_ids, resolution, days[0], end)
            is_stale = _find_stale_days(city_ids, observed, digests, reissued_days, scored_before)
            new_rows = []
            for city_index, day_index, model, sums in generate_day_sums(
                connection, city_ids, lead_range, observed, is_stale
            ):
                digest = observed.compute_digest(city_index, day_index)
                new_rows.append((city_ids[city_index], days[day_index], model, digest, sums.to_bytes()))
                changed_city_ids.add(city_ids[city_index])
            stale_keys = {(city_ids[city], days[day]) for city, day in np.argwhere(is_stale).tolist()}
            outdated_keys = stale_keys & digests.keys()
            store.replace_sums(connection, resolution, outdated_keys, new_rows)
            changed_city_ids.update(city_id for city_id, _ in outdated_keys)
    return changed_city_ids


def _find_stale_days(
    city_ids: Sequence[int],
    observed: ObservedDays,
    digests: Mapping[tuple[int, datetime], str],
    reissued_days: set[_DayKey],
    scored_before: datetime,
) -> NDArray:
    """Return a [city, day] mask of the days that are unscored, are reissued, or no longer match their stored digest."""
    is_stale = np.zeros((len(city_ids), len(observed.days)), bool)
    for city_index, city_id in enumerate(city_ids):
        for day_index, day in enumerate(observed.days):
            is_stale[city_index, day_index] = (
                day >= scored_before
                or (city_id, observed.resolution, day) in reissued_days
                or digests.get((city_id, day)) != observed.compute_digest(city_index, day_index)
            )
    return is_stale
