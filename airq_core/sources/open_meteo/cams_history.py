"""Backfilling whole past runs of CAMS, each with the time at which it became available."""

import logging
from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from airq_core.clock import DAY, HOUR
from airq_core.domain.places import Place
from airq_core.errors import FeedError
from airq_core.sources.open_meteo.client import INTERRUPTING_ERRORS, MAX_FAILED_REQUESTS, OpenMeteoClient
from airq_core.sources.open_meteo.fetching import PLACE_BATCH_SIZE
from airq_core.sources.open_meteo.gaps import is_retry_due
from airq_core.sources.open_meteo.places import WeatherPlaces
from airq_core.sources.open_meteo.request_records import format_batch_name, list_requested_spans
from airq_core.store.database import Database
from airq_core.store.fetches import load_fetches_since, record_fetch

log = logging.getLogger(__name__)

FETCH_NAME = "CAMS runs"
FIRST_RUN_OF_DAY = 8 * HOUR  # 00 UTC
RUN_INTERVAL = 12 * HOUR
# A run arrives about 9 h 43 min after its start. The first value is the issue time of a backfilled run, and the second
# assigns a stored issue to its run.
PUBLICATION_DELAY = 10 * HOUR
MIN_PUBLICATION_DELAY = 9 * HOUR
# A reply is the requested run only if it has a value this long after the start. CAMS has steps of three hours.
FIRST_STEP = 3 * HOUR
RUN_LENGTH = 5 * DAY


class CamsBackfill:
    """One run's backfill of the CAMS runs that started on `days`.

    A CAMS run that fails is recorded and retried with a growing delay. That is logged and not reported, because the
    archive has gaps and a mirror may have no past runs at all. MAX_FAILED_REQUESTS in a row end the requests.
    """

    def __init__(
        self, database: Database, client: OpenMeteoClient, places: WeatherPlaces, days: pd.DatetimeIndex, now: datetime
    ) -> None:
        self._database = database
        self._client = client
        self._places = places
        self._now = now
        first_start = days[0] + FIRST_RUN_OF_DAY
        self._run_starts = pd.date_range(first_start, now - PUBLICATION_DELAY - RUN_INTERVAL, freq=RUN_INTERVAL)
        self._consecutive_failures = 0
        with database.read() as connection:
            spans = list_requested_spans(connection, places.forecast, client.product.source, client.model, days[0])
            attempts = load_fetches_since(connection, FETCH_NAME, days[0])
        spans = spans[spans["is_current"]]
        run_indices = (spans["issued_at"] - MIN_PUBLICATION_DELAY - first_start) // RUN_INTERVAL
        self._stored_runs = set(zip(spans["city"], first_start + run_indices * RUN_INTERVAL, strict=True))
        self._deferred_starts = {start for start, attempt in attempts.items() if not is_retry_due(attempt, now)}

    def fill_gaps(self, places: Sequence[Place], lead_days: range, day_count: int) -> None:
        """Fetch and store the runs of the last `day_count` days that `places` lack, the latest first.

        `lead_days` is ignored, since a run is fetched whole. Raise INTERRUPTING_ERRORS.
        """
        recent_starts = self._run_starts[self._run_starts >= self._now - (day_count + 1) * DAY]
        for started_at in recent_starts[::-1].to_pydatetime():
            pending = [place for place in places if (place.name, started_at) not in self._stored_runs]
            for start in range(0, len(pending), PLACE_BATCH_SIZE):
                if self._consecutive_failures == MAX_FAILED_REQUESTS:
                    return
                if started_at not in self._deferred_starts:
                    self._fetch_run(pending[start : start + PLACE_BATCH_SIZE], started_at)

    def finish(self) -> list[str]:
        """Log the progress. There is never a problem to report."""
        place_count = len(self._places.forecast)
        stored_count = sum(start in self._run_starts for _, start in self._stored_runs)
        log.info("CAMS history: %d of %d runs are stored.", stored_count, place_count * len(self._run_starts))
        return []

    def _fetch_run(self, places: Sequence[Place], started_at: datetime) -> None:
        """Fetch and store the run of `started_at` for `places`, or record its failure."""
        try:
            table = self._client.fetch_run(places, started_at)
            self._check_run(table, places, started_at)
        except INTERRUPTING_ERRORS:
            raise
        except FeedError as error:
            log.warning("The CAMS run of %s was not fetched. %s", f"{started_at:%Y-%m-%d %H:%M}", error)
            self._consecutive_failures += 1
            self._deferred_starts.add(started_at)
            with self._database.write() as connection:
                record_fetch(connection, FETCH_NAME, started_at, str(error), self._now)
            return
        self._consecutive_failures = 0
        rows = table[table["valid_at"].between(started_at, started_at + RUN_LENGTH)]
        batch_name = format_batch_name(self._client.product.source, self._client.model, places)
        self._places.save_forecasts(
            self._database, rows.assign(issued_at=started_at + PUBLICATION_DELAY), batch_name, self._now
        )
        self._stored_runs.update((place.name, started_at) for place in places)

    def _check_run(self, table: pd.DataFrame, places: Sequence[Place], started_at: datetime) -> None:
        """Raise FeedError unless `table` covers, for all `places`, the first step and minimum horizon of the run.

        A server that ignores `run` sends its latest forecast, which must not be stored as an earlier issue.
        """
        for time in (started_at + FIRST_STEP, started_at + self._client.product.min_horizon):
            if (table["valid_at"] == time).sum() != len(places):
                raise FeedError(f"The reply has no values for {time:%Y-%m-%d %H:%M}.")
