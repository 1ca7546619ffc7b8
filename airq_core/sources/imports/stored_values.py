"""Comparison of a file's rows with what the store already holds for the same places and times."""

from collections.abc import Mapping
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.aqi.daily_values import compute_daily_values
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history import OFFICIAL_DAILY_SOURCES
from airq_core.history.guidance import GUIDANCE_FIELDS, Guidance
from airq_core.history.quality import compute_quality_flags
from airq_core.sources.files.row_batch import RowBatch
from airq_core.store import observation_frames
from airq_core.store.bulk import from_unix_seconds
from airq_core.store.cities import load_city_ids
from airq_core.store.guidance.records import load_issues_between
from airq_core.tabular.schemas import GUIDANCE_KEY, TIME_DTYPE

HOUR_OFFSETS = np.arange(1, 25).astype("m8[h]")  # from a day's midnight to the end of each of its hours
_SERIES_COLUMNS = ["city", "source", "resolution"]
_ISSUE_COLUMNS = [*_SERIES_COLUMNS, "issued_at"]


class StoredValues:
    """Loads stored concentrations by place name."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._place_ids = load_city_ids(connection)

    def load_values(self, place: str, resolution: Resolution, times: NDArray) -> NDArray:
        """Return the concentrations [time, pollutant] at `times`, or NaN. Missing days are derived from hours."""
        values = self._load_rows(place, resolution, times)
        if resolution == "hourly":
            return values
        return np.where(np.isnan(values), self._derive_days_from_hours(place, times), values)

    def find_days_outranked_by_hours(self, rows: RowBatch) -> NDArray:
        """Return a mask [row] of the daily `rows` that differ from a higher-ranked value derived from stored hours.

        Rows from `OFFICIAL_DAILY_SOURCES` are never outranked.
        """
        is_outranked = np.zeros(len(rows), bool)
        for series_id, row_indices in pd.Series(rows.series_ids).groupby(rows.series_ids).indices.items():
            key = rows.series[series_id]
            if key.resolution == "daily" and key.source not in OFFICIAL_DAILY_SOURCES:
                difference = self._derive_days_from_hours(key.city, rows.times[row_indices]) - rows.values[row_indices]
                is_outranked[row_indices] = (np.abs(difference) > 0).any(axis=1)
        return is_outranked

    def _derive_days_from_hours(self, place: str, days: NDArray) -> NDArray:
        """Return the daily values [day, pollutant] that the unflagged stored hours of `days` give."""
        hours = (days[:, None] + HOUR_OFFSETS).ravel()
        values = self._load_rows(place, "hourly", hours).reshape(len(days), len(HOUR_OFFSETS), -1)
        if np.isnan(values).all():
            return values[:, 0]
        flags = compute_quality_flags(values.swapaxes(0, 1), "hourly").swapaxes(0, 1)
        return compute_daily_values(np.where(flags > 0, np.nan, values))

    def _load_rows(self, place: str, resolution: Resolution, times: NDArray) -> NDArray:
        """Return the stored rows [time, pollutant] of `resolution` at `times`, with NaN where there is none."""
        if place in self._place_ids:
            start = times.min().astype(datetime)
            end = times.max().astype(datetime)
            table = observation_frames.read_city_rows(self._connection, self._place_ids[place], resolution, start, end)
            if len(table):
                stored_times = from_unix_seconds(observation_frames.get_unix_times(table))
                return table[list(POLLUTANTS)].set_axis(stored_times).reindex(times).to_numpy()
        return np.full((len(times), len(POLLUTANTS)), np.nan)


def reuse_stored_issue_times(
    connection: Connection, table: pd.DataFrame, earliest_issue_times: Mapping[datetime, datetime]
) -> pd.DataFrame:
    """Return the guidance `table`, with an assumed issue time replaced by that of an identical stored issue.

    This makes a repeated import add nothing. The stored issue must lie between the assumed time and its lower bound in
    `earliest_issue_times`. An issue whose values differ may come from a later run, so it keeps the assumed time.
    """
    assumed_rows = table[table["issued_at"].isin(list(earliest_issue_times))]
    if assumed_rows.empty:
        return table
    places, sources, issue_times = (assumed_rows[name].unique().tolist() for name in ("city", "source", "issued_at"))
    start = min(earliest_issue_times[time] for time in issue_times)
    stored_rows = load_issues_between(connection, places, sources, start, max(issue_times))
    if stored_rows.empty:
        return table
    stored_rows = stored_rows.rename(columns={"issued_at": "stored_issued_at"})
    new_rows = Guidance.from_table(assumed_rows).table()  # rounds the values as the store does
    new_rows["row_count"] = new_rows.groupby(_ISSUE_COLUMNS)["valid_at"].transform("size")

    matches = new_rows.merge(stored_rows, on=[*_SERIES_COLUMNS, "valid_at", *GUIDANCE_FIELDS])
    lower_bounds = matches["issued_at"].map(earliest_issue_times).astype(TIME_DTYPE)
    matches = matches[matches["stored_issued_at"].between(lower_bounds, matches["issued_at"])]
    match_counts = matches.groupby([*_ISSUE_COLUMNS, "stored_issued_at"])["row_count"].transform("size")
    complete_matches = matches[match_counts == matches["row_count"]]
    latest_match = complete_matches.groupby(_ISSUE_COLUMNS)["stored_issued_at"].max()
    issued_at = table.join(latest_match, on=_ISSUE_COLUMNS)["stored_issued_at"].fillna(table["issued_at"])
    return table.assign(issued_at=issued_at).drop_duplicates(list(GUIDANCE_KEY))
