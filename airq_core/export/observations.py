"""Export observations as tables, with their AQI and quality flags."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from airq_core.aqi.index import build_aqi_table
from airq_core.aqi.monitoring import MonitoringGaps
from airq_core.clock import DAY, HOUR, get_last_complete_day
from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.domain.pollutant_names import format_pollutant_names
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS, Resolution
from airq_core.history import Panel, aggregate_hourly_panel, quality
from airq_core.history.neighbours import NeighbourEvidence
from airq_core.store import observation_frames
from airq_core.store.bulk import from_unix_seconds, to_unix_seconds
from airq_core.store.cities import build_city_id_subquery
from airq_core.store.freshness import load_newest_timestamps
from airq_core.store.history import FLAG_LOOKBACK_MARGIN
from airq_core.store.neighbours import load_neighbour_evidence
from airq_core.store.observations import select_best_values

VALUE_COLUMNS = list(POLLUTANTS)
OBSERVATION_HEADER = ["city", "resolution", "observed_at", *VALUE_COLUMNS]
OBSERVATION_HEADER += ["aqi", "level", "primary", "missing", "flagged", "source"]
MIN_TIME = datetime(1800, 1, 1)
MAX_TIME = datetime(2200, 1, 1)


def iter_observation_tables(
    connection: Connection,
    city: str,
    resolutions: Sequence[Resolution],
    now: datetime,
    first: datetime | None = None,
    last: datetime | None = None,
) -> Iterator[pd.DataFrame]:
    """Yield a table of the observations of `city` from `first` to `last` for each of `resolutions`, oldest row first.

    The daily rows match a `History` at `now`: every complete day, whether stored or averaged from its hours.
    A flagged value is exported and named in the `flagged` column, but excluded from the AQI.
    """
    first = max(first or MIN_TIME, MIN_TIME)
    last = min(last or MAX_TIME, MAX_TIME)
    read_start = first - FLAG_LOOKBACK_MARGIN
    city_id = connection.scalar(select(build_city_id_subquery(city))) or 0
    stored_rows = {
        resolution: observation_frames.read_city_rows(connection, city_id, resolution, read_start, last + DAY)
        for resolution in RESOLUTIONS
    }
    monitoring = MonitoringGaps.from_observations(
        [(resolution, _get_times(rows), rows[VALUE_COLUMNS].to_numpy()) for resolution, rows in stored_rows.items()],
        load_newest_timestamps(connection, [city], read_start + DAY)[city],
    )
    evidence = load_neighbour_evidence(connection, [city])
    for resolution in resolutions:
        rows = stored_rows[resolution]
        inherited_flags = np.zeros((len(rows), len(VALUE_COLUMNS)), bool)
        if resolution == "daily" and len(stored_rows["hourly"]):
            rows, inherited_flags = _merge_daily_means(rows, stored_rows["hourly"], city_id, evidence)
        table = _build_observation_table(rows, inherited_flags, city, resolution, monitoring, evidence)
        end = min(last, get_last_complete_day(now)) if resolution == "daily" else last
        yield table[table["observed_at"].between(first, end)].reset_index(drop=True)


def _get_times(rows: pd.DataFrame) -> NDArray:
    """Return the observation times of stored `rows` as datetime64 [row]."""
    return from_unix_seconds(observation_frames.get_unix_times(rows))


def _build_observation_table(
    rows: pd.DataFrame,
    inherited_flags: NDArray,
    city: str,
    resolution: Resolution,
    monitoring: MonitoringGaps,
    evidence: NeighbourEvidence,
) -> pd.DataFrame:
    """Convert one city's stored `rows` to the columns `OBSERVATION_HEADER`, adding quality flags and the AQI.

    `inherited_flags` [row, pollutant] marks the daily values that are flagged because of their hours.
    """
    times = _get_times(rows)
    values = rows[VALUE_COLUMNS].to_numpy()
    flagged = inherited_flags | _find_flagged(times, np.where(inherited_flags, np.nan, values), resolution, evidence)
    zero_codes = np.zeros(len(rows), np.int8)
    columns: dict[Any, Any] = {
        "city": pd.Categorical.from_codes(zero_codes, [city]),
        "resolution": pd.Categorical.from_codes(zero_codes, [resolution]),
        "observed_at": times,
        **dict(zip(VALUE_COLUMNS, values.T, strict=True)),
        "flagged": format_pollutant_names(flagged),
        "source": pd.Categorical.from_codes(rows["rank"], OBSERVATION_SOURCES),
    }
    unflagged_values = monitoring.mark_unmonitored(times, np.where(flagged, np.nan, values), resolution)
    columns |= build_aqi_table(times, unflagged_values, resolution).items()
    return pd.DataFrame({name: columns[name] for name in OBSERVATION_HEADER})


def _find_flagged(times: NDArray, values: NDArray, resolution: Resolution, evidence: NeighbourEvidence) -> NDArray:
    """Return a mask [row, pollutant] of one place's `values` that fail a quality check."""
    get_neighbours = evidence.make_row_lookup(resolution, np.zeros(len(times), int), times)
    return quality.compute_quality_flags(values, resolution, times, get_neighbours=get_neighbours) > 0


def _merge_daily_means(
    days: pd.DataFrame, hours: pd.DataFrame, city_id: int, evidence: NeighbourEvidence
) -> tuple[pd.DataFrame, NDArray]:
    """Merge the stored `days` with the daily means of the unflagged `hours`.

    A stored value that includes flagged hours is replaced by the mean of the unflagged hours, if there are enough.

    Returns:
        The merged rows, and a mask [row, pollutant] of the values that include flagged hours and were not replaced.
    """
    times = _get_times(hours)
    values = hours[VALUE_COLUMNS].to_numpy()
    flagged = _find_flagged(times, values, "hourly", evidence)
    averaged_days = _compute_daily_rows(times, np.where(flagged, np.nan, values), city_id)
    if days.empty or not flagged.any():
        merged = select_best_values(pd.concat([days, averaged_days]))
        return merged, np.zeros((len(merged), len(VALUE_COLUMNS)), bool)
    stored_values = days[VALUE_COLUMNS].to_numpy()
    unflagged_means = averaged_days[VALUE_COLUMNS].reindex(days.index).to_numpy()
    all_means = _compute_daily_rows(times, values, city_id)[VALUE_COLUMNS].reindex(days.index).to_numpy()
    affected = quality.includes_flagged_hours(stored_values, all_means, unflagged_means)
    irreplaceable = pd.DataFrame(affected & np.isnan(unflagged_means), days.index)
    days = days.copy()
    days[VALUE_COLUMNS] = np.where(affected & ~np.isnan(unflagged_means), np.nan, stored_values)
    merged = select_best_values(pd.concat([days, averaged_days]))
    return merged, irreplaceable.reindex(merged.index, fill_value=False).to_numpy(bool)


def _compute_daily_rows(times: NDArray, values: NDArray, city_id: int) -> pd.DataFrame:
    """Aggregate hourly `values` [row, pollutant] at sorted `times` to daily rows in the store's layout."""
    hour_indices = (times - times[0]) // np.timedelta64(HOUR)
    hour_count = hour_indices[-1] + DAY // HOUR  # padded, because the last day may lack its last hours
    hourly_grid = np.full((hour_count, 1, len(VALUE_COLUMNS)), np.nan)
    hourly_grid[hour_indices, 0] = values
    days = aggregate_hourly_panel(Panel("hourly", times[0].item(), ("",), hourly_grid))
    rows = observation_frames.from_arrays(city_id, "daily", to_unix_seconds(days.times), "hours", days.values[:, 0])
    return rows.dropna(subset=VALUE_COLUMNS, how="all")
