"""Tracking which past weather, observed or as forecast, the store lacks, and grouping it into requests."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Row

from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.places import Place
from airq_core.sources.open_meteo.products import LEAD_DAYS, RUN_PUBLICATION_DELAY, Product
from airq_core.sources.open_meteo.request_records import list_requested_spans
from airq_core.store.database import Database
from airq_core.store.fetches import load_fetches_since, record_fetch
from airq_core.store.guidance.records import remove_fetched_spans
from airq_core.store.guidance.spans import sample_daily_leads

SHORT_LEAD_DAYS = LEAD_DAYS[:3]
LONG_LEAD_DAYS = LEAD_DAYS[3:]
# Requests are charged in periods of 14 dates, and include one date more than their days. `regional` needs 30 days.
BILLING_PERIOD_DAYS = 14
PRIORITY_DAYS = 3 * BILLING_PERIOD_DAYS - 1
MAX_DAYS_PER_REQUEST = 6 * BILLING_PERIOD_DAYS - 1
MAX_CALLS_PER_REQUEST = 140
SAMPLE_HOUR = 12  # a day counts as stored if this hour is
MAX_RETRY_DELAY_DAYS = 64
# In the progress report, a place has its last weeks if more than this fraction of PRIORITY_DAYS is stored.
MIN_READY_FRACTION = 0.75


class HistoryRequest(NamedTuple):
    """A request for the days from `first_day` to `last_day`, as they were forecast each of `lead_days` earlier."""

    places: Sequence[Place]
    lead_days: tuple[int, ...]
    first_day: datetime
    last_day: datetime


class HistoryGaps:
    """The past days of one product that are missing from the store, as masks of [place, `product.lead_days`, day].

    What was fetched from another model, or for another position, counts as missing. A day that the service lacks is
    unavailable for every place, so it is recorded once, and the delay before the next attempt doubles each time.

    Attributes:
        is_newly_unavailable: [day], whether this run was the first to find that the service lacks a lead of the day.
    """

    def __init__(
        self,
        database: Database,
        product: Product,
        model: str,
        places: Sequence[Place],
        days: pd.DatetimeIndex,
        now: datetime,
    ) -> None:
        self._product = product
        self._database = database
        self._days = days
        self._now = now
        self._place_names = pd.Index([place.name for place in places], dtype="str")
        self._fetch_names = [f"{product.source} {model} {lead}" for lead in product.lead_days]
        with database.read() as connection:
            self._spans = list_requested_spans(connection, places, product.source, model, days[0])
            self._attempts = [load_fetches_since(connection, name, days[0]) for name in self._fetch_names]

        self.is_newly_unavailable = np.zeros(len(days), bool)
        self._is_missing = ~self._compute_stored_mask(self._spans[self._spans["is_current"]])
        self._is_pending = self._is_missing.copy()  # still to be requested in this run
        for lead_index, attempts in enumerate(self._attempts):
            deferred_days = [day for day, attempt in attempts.items() if not is_retry_due(attempt, now)]
            self._is_pending[:, lead_index, days.isin(deferred_days)] = False

    def generate_requests(self, places: Sequence[Place], lead_days: range, day_count: int) -> Iterator[HistoryRequest]:
        """Yield requests for what `places` lack at `lead_days` in the last `day_count` days, the latest days first.

        Places with the same gaps share a request. Pass each request to `complete_request` before taking the next.
        """
        lead_indices = [self._product.lead_days.index(lead) for lead in lead_days]
        oldest_index = max(len(self._days) - day_count, 0)
        for stop in range(len(self._days), oldest_index, -MAX_DAYS_PER_REQUEST):
            start = max(stop - MAX_DAYS_PER_REQUEST, oldest_index)
            while groups := self._group_pending_places(places, lead_indices, start, stop):
                (leads, first_index, last_index), group = next(iter(groups.items()))
                calls_per_place = self._product.compute_call_weight(last_index - first_index + 2, len(leads))
                place_count = max(int(MAX_CALLS_PER_REQUEST / calls_per_place), 1)
                yield HistoryRequest(group[:place_count], leads, self._days[first_index], self._days[last_index])

    def complete_request(self, request: HistoryRequest, tables: dict[int, pd.DataFrame]) -> list[pd.DataFrame]:
        """Mark `request` as done, and record the days that the service lacks.

        Args:
            request: The request, whether it succeeded or not.
            tables: Its response by lead in days. It is empty if the request failed.

        Returns:
            The rows of each table that were missing from the store.
        """
        requested_places = self._place_names.get_indexer([place.name for place in request.places])
        is_requested_day = (self._days >= request.first_day) & (self._days <= request.last_day)
        new_rows = []
        for lead, table in tables.items():
            lead_index = self._product.lead_days.index(lead)
            place_indices = self._place_names.get_indexer(table["city"])
            day_indices = ((table["valid_at"] - HOUR - self._days[0]) // DAY).to_numpy()
            new_rows.append(table[self._is_missing[place_indices, lead_index, day_indices]])

            is_sample = (table["valid_at"].dt.hour == SAMPLE_HOUR).to_numpy()
            self._is_missing[place_indices[is_sample], lead_index, day_indices[is_sample]] = False
            is_unavailable = is_requested_day & self._is_pending[requested_places, lead_index].any(axis=0)
            is_unavailable[day_indices[is_sample]] = False
            self._record_unavailable_days(lead_index, is_unavailable)

        lead_indices = [self._product.lead_days.index(lead) for lead in request.lead_days]
        self._is_pending[np.ix_(requested_places, lead_indices, is_requested_day)] = False
        return new_rows

    def remove_replaced_forecasts(self) -> None:
        """Delete the forecasts of another model or position, once the short leads of all their days are stored.

        If they remained, each of their live issues would still be the latest one for some origins.
        """
        spans = self._spans
        is_live = spans["last_valid_at"] > self._now
        has_current_forecast = spans["city"].isin(spans.loc[spans["is_current"] & is_live, "city"])
        starts_in_period = spans["first_valid_at"] >= self._days[0]
        outdated = spans[~spans["is_current"] & starts_in_period & (has_current_forecast | ~is_live)]

        # [place, day + 1]: how many days before each one lack a short lead.
        lacks_short_lead = self._is_missing[:, : len(SHORT_LEAD_DAYS)].any(axis=1)
        gap_counts = np.pad(lacks_short_lead.cumsum(axis=1), ((0, 0), (1, 0)))
        place_indices = self._place_names.get_indexer(outdated["city"])
        starts = self._days.searchsorted(outdated["first_valid_at"].dt.normalize())
        stops = self._days.searchsorted(outdated["last_valid_at"])
        is_replaced = gap_counts[place_indices, starts] == gap_counts[place_indices, stops]
        replaced_ids = outdated.loc[is_replaced, "id"].tolist()
        if replaced_ids:
            with self._database.write() as connection:
                remove_fetched_spans(connection, replaced_ids)

    def describe_progress(self) -> str:
        """Return a sentence for the log: how many places have their last weeks, and what fraction of all is stored."""
        is_ready = (~self._is_missing[:, 0, -PRIORITY_DAYS:]).mean(axis=1) > MIN_READY_FRACTION
        fraction = 1 - self._is_missing.sum() / max(self._is_missing.size, 1)
        return f"{is_ready.sum()} of {len(is_ready)} places have their last weeks, and {fraction:.0%} of all is stored."

    def _group_pending_places(
        self, places: Sequence[Place], lead_indices: list[int], start: int, stop: int
    ) -> dict[tuple[tuple[int, ...], int, int], list[Place]]:
        """Group `places` by their pending leads and their first and last pending day index, from `start` to `stop`.

        A place is omitted until its first pending day is at least `BILLING_PERIOD_DAYS` old.
        """
        # One day costs as much as a billing period, so gaps within the last period are left to accumulate.
        max_first_index = max(len(self._days) - BILLING_PERIOD_DAYS, 0)
        place_indices = self._place_names.get_indexer([place.name for place in places])
        pending_masks = self._is_pending[place_indices][:, lead_indices, start:stop]
        groups = defaultdict(list)
        for place, is_pending in zip(places, pending_masks, strict=True):
            day_indices = start + np.flatnonzero(is_pending.any(axis=0))
            if len(day_indices) and day_indices[0] <= max_first_index:
                leads = tuple(
                    self._product.lead_days[index] for index in compress(lead_indices, is_pending.any(axis=1))
                )
                groups[leads, int(day_indices[0]), int(day_indices[-1])].append(place)
        return groups

    def _compute_stored_mask(self, spans: pd.DataFrame) -> NDArray:
        """Return [place, lead, day]: whether `spans`, fetched or imported, hold SAMPLE_HOUR at about that lead."""
        lead_days = self._product.lead_days
        spans = spans[spans["resolution"] == "hourly"]
        samples = sample_daily_leads(spans, self._days[0] + SAMPLE_HOUR * HOUR)
        place_indices = self._place_names.get_indexer(spans["city"])[samples.span_indices]
        day_indices = samples.day_offsets
        nominal_leads = np.floor(samples.lead_days + RUN_PUBLICATION_DELAY / DAY + 0.5).astype(int)
        lead_indices = nominal_leads.clip(min=0) - lead_days[0]  # a reanalysis is issued days after its hour
        in_range = (day_indices >= 0) & (day_indices < len(self._days))
        in_range &= (lead_indices >= 0) & (lead_indices < len(lead_days))
        is_stored = np.zeros((len(self._place_names), len(lead_days), len(self._days)), bool)
        is_stored[place_indices[in_range], lead_indices[in_range], day_indices[in_range]] = True
        return is_stored

    def _record_unavailable_days(self, lead_index: int, is_unavailable: NDArray) -> None:
        """Store a failed attempt for each day in the mask `is_unavailable`, and stop requesting it at this lead."""
        if not is_unavailable.any():
            return
        self._is_pending[:, lead_index, is_unavailable] = False
        self.is_newly_unavailable |= is_unavailable & ~self._days.isin(list(self._attempts[lead_index]))
        with self._database.write() as connection:
            for day in self._days[is_unavailable].to_pydatetime():
                record_fetch(
                    connection, self._fetch_names[lead_index], day, "It has no values for this day.", self._now
                )


def is_retry_due(attempt: Row, now: datetime) -> bool:
    """Return whether to repeat the failed fetch `attempt`. The delay doubles from a day to MAX_RETRY_DELAY_DAYS."""
    delay = min(2 ** (attempt.tries - 1), MAX_RETRY_DELAY_DAYS) * DAY
    return floor_day(now) >= floor_day(attempt.tried_at) + delay
