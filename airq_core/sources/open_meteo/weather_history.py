"""Backfilling one product of past weather: as it was observed, or as it was forecast some days earlier."""

import logging
from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from airq_core.domain.places import Place
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.sources.open_meteo.client import (
    INTERRUPTING_ERRORS,
    MAX_FAILED_REQUESTS,
    WILL_RETRY_MESSAGE,
    OpenMeteoClient,
)
from airq_core.sources.open_meteo.fetching import abbreviate_names
from airq_core.sources.open_meteo.gaps import HistoryGaps
from airq_core.sources.open_meteo.places import WeatherPlaces
from airq_core.sources.open_meteo.products import OBSERVED_WEATHER
from airq_core.sources.open_meteo.request_records import format_batch_name
from airq_core.store.database import Database

log = logging.getLogger(__name__)


class WeatherBackfill:
    """One run's backfill of `days` of the product of `client`. It makes no request after MAX_FAILED_REQUESTS."""

    def __init__(
        self, database: Database, client: OpenMeteoClient, places: WeatherPlaces, days: pd.DatetimeIndex, now: datetime
    ) -> None:
        self._database = database
        self._client = client
        self._places = places
        self._days = days
        self._now = now
        all_places = places.forecast + places.non_forecast
        self._gaps = HistoryGaps(database, client.product, client.model, all_places, days, now)
        self._failures: list[str] = []

    def fill_gaps(self, places: Sequence[Place], lead_days: range, day_count: int) -> None:
        """Fetch and store what `places` lack at `lead_days` in the last `day_count` days. Raise INTERRUPTING_ERRORS."""
        for request in self._gaps.generate_requests(places, lead_days, day_count):
            if len(self._failures) == MAX_FAILED_REQUESTS:
                return
            batch, batch_leads, first_day, last_day = request
            try:
                tables = self._client.fetch_past_forecasts(batch, first_day, last_day, batch_leads)
            except INTERRUPTING_ERRORS:
                raise
            except FeedError as error:
                names = abbreviate_names([place.name for place in batch], max_count=1)
                self._failures.append(join_sentences(Message("weather.history_failed", names=names), str(error)))
                tables = {}
            if new_rows := self._gaps.complete_request(request, tables):
                batch_name = format_batch_name(self._client.product.source, self._client.model, batch)
                self._places.save_forecasts(self._database, pd.concat(new_rows), batch_name, self._now)

    def finish(self) -> list[str]:
        """Delete the weather that has been replaced, log the progress, and return the problems to report."""
        self._gaps.remove_replaced_forecasts()
        is_observed = self._client.product is OBSERVED_WEATHER
        log.info("%s: %s", "Observed weather" if is_observed else "Weather history", self._gaps.describe_progress())

        unavailable_days = self._days[self._gaps.is_newly_unavailable]
        if unavailable_days.empty:
            return self._failures
        first, last = unavailable_days[[0, -1]].date
        if is_observed:
            message = Message("weather.observed_missing", count=len(unavailable_days), first=first, last=last)
        else:
            message = Message("weather.history_missing", count=len(unavailable_days), first=first, last=last)
        return [*self._failures, join_sentences(message, WILL_RETRY_MESSAGE)]
