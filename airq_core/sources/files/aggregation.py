"""Reduction of a batch to one row for each place and time: duplicates are merged, and stations are averaged."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import is_background_station
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS
from airq_core.history.neighbours import make_station_lookup
from airq_core.history.quality import QualityFlag, compute_quality_flags
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.row_batch import RowBatch, SeriesKey, find_conflicting_groups

FLAG_DESCRIPTIONS = {
    QualityFlag.IMPOSSIBLE: "impossible",
    QualityFlag.SENTINEL: "a code for no value, such as 999",
    QualityFlag.MISMATCH: "PM2.5 and PM10 that contradict each other",
    QualityFlag.SPIKE: "a lone spike",
    QualityFlag.STUCK: "a stuck sensor",
    QualityFlag.SATURATED: "an analyser's full scale, such as 985",
    QualityFlag.TOO_LOW: "far below the city's other stations",
}


def aggregate_to_cities(rows: RowBatch, diagnostics: ImportDiagnostics) -> RowBatch:
    """Return one row for each city, source, issue and time, in that order. Merge duplicates and average stations.

    A mean excludes background stations, unlisted stations and flagged values. Duplicates and quality flags are counted
    in `diagnostics`.
    """
    rows = _merge_duplicates(rows, diagnostics)
    is_station = _find_station_rows(rows)
    if rows.kind == "observations":
        flags = _compute_flags(rows)
        for flag, description in FLAG_DESCRIPTIONS.items():
            flag_count = int(np.count_nonzero(flags == flag))
            diagnostics.masked_values[f"flagged as {description}: kept from the models"] += flag_count
        # A city's value is stored as it is, and flagged whenever it is loaded. A mean would hide a station's fault.
        rows.values[(flags > 0) & is_station[:, None]] = np.nan
    if not is_station.any():
        return rows
    return _average_stations(_drop_excluded_stations(rows, diagnostics))


def extract_station_rows(rows: RowBatch, gazetteer: Gazetteer) -> RowBatch:
    """Return the stations' pollutant rows without averaging, with each station's place name as the `city`.

    Duplicates are merged. For weather or emissions, the result is empty.
    """
    has_pollutants = rows.variables == POLLUTANTS
    rows = rows.select_rows(_find_station_rows(rows) & has_pollutants)
    if not len(rows):
        return rows
    station_keys = (
        SeriesKey(gazetteer.resolve_station_name(key.city, key.station), key.resolution, key.source)
        if key.station
        else key
        for key in rows.series
    )
    return _merge_duplicates(rows.relabel_series(station_keys), ImportDiagnostics())


def _find_station_rows(rows: RowBatch) -> NDArray:
    """Return a mask [row] of the rows that belong to a station, and not to a whole city."""
    return rows.expand_series_mask([bool(key.station) for key in rows.series])


def _compute_flags(rows: RowBatch) -> NDArray:
    """Return the quality flags [row, pollutant]. A station's neighbours are the other stations of its city."""
    flags = np.zeros(rows.values.shape, np.uint8)
    for resolution in RESOLUTIONS:
        mask = rows.expand_series_mask([key.resolution == resolution for key in rows.series])
        subset = rows.select_rows(mask)
        has_stations = any(key.station for key in subset.series)
        get_neighbours = make_station_lookup(subset.values, _group_stations(subset)) if has_stations else None
        flags[mask] = compute_quality_flags(subset.values, resolution, subset.times, subset.series_ids, get_neighbours)
    return flags


def _group_stations(rows: RowBatch) -> NDArray:
    """Return an ID [row] that station rows share if they have the same city, source and time; -1 for other rows."""
    by_city = rows.relabel_series(SeriesKey(key.city, key.resolution, key.source) for key in rows.series)
    group_ids = (by_city.series_ids.astype(np.int64) << 32) | pd.factorize(rows.times)[0]
    return np.where(rows.expand_series_mask([bool(key.station and key.city) for key in rows.series]), group_ids, -1)


def _merge_duplicates(rows: RowBatch, diagnostics: ImportDiagnostics) -> RowBatch:
    """Sort `rows`, and merge those with the same series, issue and time by taking each variable's last value.

    The discarded rows are counted in `diagnostics`.
    """
    order, group_starts = rows.group_by_key()
    rows = rows.select_rows(order)
    if len(group_starts) == len(rows):
        return rows
    row_indices = np.arange(len(rows))
    # [group, variable]: the last row that has a value, or -1.
    last_rows = np.maximum.reduceat(np.where(np.isnan(rows.values), -1, row_indices[:, None]), group_starts)
    unused_row_counts = np.add.reduceat(~np.isin(row_indices, last_rows), group_starts, dtype=int)
    has_conflict = find_conflicting_groups(rows.values, group_starts)
    conflict_reason = "a later table of this import gives the same place and time other values"
    diagnostics.skipped_rows["repeated"] += int(unused_row_counts[~has_conflict].sum())
    diagnostics.skipped_rows[conflict_reason] += int(has_conflict.sum())
    merged_values = np.where(last_rows < 0, np.nan, np.take_along_axis(rows.values, last_rows, 0))
    return replace(rows.select_rows(group_starts), values=merged_values)


def _drop_excluded_stations(rows: RowBatch, diagnostics: ImportDiagnostics) -> RowBatch:
    """Return `rows` without background and unlisted stations, which enter no city's mean, and report them."""
    is_background = rows.expand_series_mask(
        [key.is_background or is_background_station(key.station, key.city) for key in rows.series]
    )
    is_unlisted = rows.expand_series_mask([not key.city for key in rows.series])
    for mask, description in ((is_background, "background stations"), (is_unlisted, "stations that are not listed")):
        if rows.variables != POLLUTANTS:
            diagnostics.skipped_rows[f"weather at {description}"] += int(mask.sum())
        elif mask.any():
            diagnostics.notes.add(f"Rows of {description} are stored by themselves, and are in no city's mean.")
    stations = {key.station for key in rows.series if key.station}
    if len(stations) == 1:
        diagnostics.notes.add(
            f"The city's mean rests on one station, {stations.pop()!r}. Import its stations together."
        )
    return rows.select_rows(~is_background & ~is_unlisted)


def _average_stations(rows: RowBatch) -> RowBatch:
    """Replace the station rows of each city, source and time with their mean, rounded to three decimals.

    A value for the whole city takes precedence over the mean, and wind directions get a circular mean. Rows without any
    value are dropped.
    """
    is_station = _find_station_rows(rows)
    rows = rows.relabel_series(key._replace(station="", is_background=False) for key in rows.series)
    if not len(rows):
        return rows
    order, group_starts = rows.group_by_key()
    values = rows.values[order]
    is_station = is_station[order, None]
    # A value for the whole city may have its stations' source, as an audited one does. It replaces their mean.
    has_city_value = np.logical_or.reduceat(~is_station & ~np.isnan(values), group_starts)
    group_sizes = np.diff(group_starts, append=len(rows))
    values[is_station & np.repeat(has_city_value, group_sizes, axis=0)] = np.nan
    means = _compute_group_means(values, group_starts)
    for index, variable in enumerate(rows.variables):
        if "direction" in variable:  # a circular mean: 350° and 10° average to north
            mean_vectors = _compute_group_means(np.exp(1j * np.radians(values[:, index])), group_starts)
            means[:, index] = np.angle(mean_vectors, deg=True).round(3) % 360
    means = np.where(is_station[group_starts], means.round(3), means)
    return replace(rows.select_rows(order[group_starts]), values=means).drop_empty_rows()


def _compute_group_means(values: NDArray, group_starts: NDArray) -> NDArray:
    """Return the means [group, ...] of `values` [row, ...] over the groups at `group_starts`, ignoring NaN."""
    sums = np.add.reduceat(np.nan_to_num(values), group_starts)
    counts = np.add.reduceat(~np.isnan(values), group_starts, dtype=int)
    with np.errstate(invalid="ignore"):
        return sums / counts
