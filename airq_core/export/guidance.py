"""Export guidance as tables with one row per source, issue and valid time."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

import pandas as pd
from sqlalchemy import Connection

from airq_core.clock import DAY
from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES, Resolution
from airq_core.store.guidance.records import get_guidance_span, load_guidance_table

_KEY_COLUMNS = ["city", "model", "resolution", "issued_at", "valid_at"]
GUIDANCE_HEADERS = {"weather": [*_KEY_COLUMNS, *WEATHER_VARIABLES], "guidance": [*_KEY_COLUMNS, *POLLUTANTS]}
BATCH_DURATION = 120 * DAY


def iter_guidance_tables(
    connection: Connection, kind: str, city: str, resolutions: Sequence[Resolution], first: datetime, last: datetime
) -> Iterator[pd.DataFrame]:
    """Yield the guidance for `city` that is valid from `first` to `last`, in batches sorted by valid time.

    `kind` is "weather" for weather forecasts, or "guidance" for pollutant forecasts. The columns are
    `GUIDANCE_HEADERS[kind]`, and rows without any value are omitted.
    """
    stored_span = get_guidance_span(connection, city)
    if not stored_span:
        return
    header = GUIDANCE_HEADERS[kind]
    value_columns = header[len(_KEY_COLUMNS) :]
    first = max(stored_span[0], first)
    last = min(stored_span[1], last)
    for batch_start in pd.date_range(first, last, freq=BATCH_DURATION):
        batch_end = min(batch_start + BATCH_DURATION - timedelta(seconds=1), last)
        rows = load_guidance_table(connection, [city], batch_start, batch_end).rename(columns={"source": "model"})
        rows = rows.loc[rows["resolution"].isin(resolutions), header]
        rows = rows.dropna(subset=value_columns, how="all")
        yield rows.sort_values(["valid_at", "issued_at"], kind="stable")
