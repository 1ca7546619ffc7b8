"""Stream a whole export as chunks of CSV, so that memory use does not grow with the store."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import product

import pandas as pd
from sqlalchemy import Connection

from airq_core.domain.variables import PUBLISHED, Resolution
from airq_core.export.alerts import ALERT_HEADER, build_alert_table
from airq_core.export.contributions import CONTRIBUTION_HEADER, load_contribution_table
from airq_core.export.csv_format import to_csv
from airq_core.export.forecasts import ISSUE_HEADER, build_issue_table
from airq_core.export.guidance import GUIDANCE_HEADERS, iter_guidance_tables
from airq_core.export.observations import OBSERVATION_HEADER, iter_observation_tables
from airq_core.store.alerts import list_episodes
from airq_core.store.cities import IS_IN_LISTINGS, load_city_ids
from airq_core.store.issues import stream_issues

HEADERS = {
    "observations": OBSERVATION_HEADER,
    "forecasts": ISSUE_HEADER,
    "contributions": CONTRIBUTION_HEADER,
    "alerts": ALERT_HEADER,
} | GUIDANCE_HEADERS


def iter_csv_chunks(
    connection: Connection,
    kind: str,
    cities: Sequence[str] | None,
    resolutions: Sequence[Resolution],
    models: Sequence[str],
    now: datetime,
    *,
    first: datetime = datetime.min,
    last: datetime = datetime.max,
    on_record: bool = True,
) -> Iterator[str]:
    """Yield an export as CSV text: the header line, and then the rows in chunks.

    Args:
        kind: A key of `HEADERS`, such as "observations".
        cities: None exports every listed city.
        models: The models to export, for forecasts only.
        now: Days that are incomplete at this time are left out of the observations.
        first, last: Inclusive bounds on the observation time, a forecast's origin, the valid time of guidance, or
            the period in which an alert was open.
        on_record: Export the forecasts that are on record. With False, export only reruns and misdated issues.
    """
    yield to_csv(pd.DataFrame(columns=HEADERS[kind]))
    names = sorted(load_city_ids(connection, IS_IN_LISTINGS)) if cities is None else cities
    if kind == "observations":
        for city in names:
            yield from _format_rows(iter_observation_tables(connection, city, resolutions, now, first, last))
    elif kind == "forecasts":
        for city, resolution, model in product(names, resolutions, models):
            batches = stream_issues(connection, city, resolution, model, first, last, on_record=on_record)
            yield from _format_rows(map(build_issue_table, batches))
    elif kind == "contributions":
        for city in names if "daily" in resolutions else ():
            batches = stream_issues(connection, city, "daily", PUBLISHED, first, last)
            yield from _format_rows(load_contribution_table(connection, batch) for batch in batches)
    elif kind in GUIDANCE_HEADERS:
        for city in names:
            yield from _format_rows(iter_guidance_tables(connection, kind, city, resolutions, first, last))
    else:
        yield to_csv(_load_alert_table(connection, cities, resolutions, first, last), header=False)


def _format_rows(tables: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield each of `tables` as CSV without a header."""
    return (to_csv(table, header=False) for table in tables)


def _load_alert_table(
    connection: Connection,
    cities: Sequence[str] | None,
    resolutions: Sequence[Resolution],
    first: datetime,
    last: datetime,
) -> pd.DataFrame:
    """Load the episodes that were open at any time from `first` to `last` as a table, oldest first."""
    episodes = []
    for episode in reversed(list_episodes(connection, cities)):
        overlaps_period = episode.opened_at <= last and first <= (episode.closed_at or last)
        if overlaps_period and episode.finding.resolution in resolutions:
            episodes.append(episode)
    return build_alert_table(episodes)
