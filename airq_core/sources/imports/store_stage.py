"""The second stage of an import: the spooled rows are aggregated and saved."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from airq_core.sources.files.aggregation import aggregate_to_cities, extract_station_rows
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.row_batch import RowBatch
from airq_core.sources.files.spool import Spool
from airq_core.sources.imports.progress import ProgressLogger
from airq_core.sources.imports.stored_values import StoredValues, reuse_stored_issue_times
from airq_core.sources.imports.summary import ImportSummary, KindSummary
from airq_core.store.covariates import EMISSIONS_STORE
from airq_core.store.guidance.records import save_guidance
from airq_core.store.observations import SaveCounts, save_observations
from airq_core.tabular.availability import cap_issue_times


def store_spool(
    connection: Connection,
    spool: Spool,
    options: ImportOptions,
    watched: Collection[str],
    batch_id: int,
    summary: ImportSummary,
    progress: ProgressLogger,
) -> None:
    """Save the rows in `spool` under `batch_id`, for their cities and their stations, and count them in `summary`."""
    total_count = len(spool)
    processed_count = 0
    action = "Compared" if summary.dry_run else "Written"
    for batch in spool.read_batches():
        station_rows = extract_station_rows(batch, options.places)
        city_rows = aggregate_to_cities(batch, summary.diagnostics)
        for section, rows in ((batch.kind, city_rows), ("stations", station_rows)):
            if len(rows):
                counts = _save_rows(connection, rows, batch_id, watched, summary, options.now)
                summary.stored.setdefault(section, KindSummary()).add_rows(rows, counts)
        processed_count += len(batch)
        progress.log_progress(f"{action} {processed_count:,} of {total_count:,} rows")


def _save_rows(
    connection: Connection,
    rows: RowBatch,
    batch_id: int,
    watched: Collection[str],
    summary: ImportSummary,
    now: datetime,
) -> SaveCounts:
    """Save `rows` as observations, emissions or guidance, according to their kind.

    A guidance row's assumed issue time is replaced by that of an identical stored issue, or capped at `now`.
    """
    keep_repeats = not summary.dry_run
    if rows.kind == "observations":
        return _save_observation_rows(connection, rows, batch_id, keep_repeats)
    if rows.kind == "emissions":
        return EMISSIONS_STORE.save_rows(connection, rows.to_dataframe(), batch_id, keep_repeats=keep_repeats)
    earliest_issue_times = summary.diagnostics.earliest_issue_times
    table = reuse_stored_issue_times(connection, rows.to_dataframe(), earliest_issue_times)
    table["issued_at"] = cap_issue_times(table["issued_at"], earliest_issue_times, now)
    return save_guidance(connection, table, batch_id, keep_repeats=keep_repeats, watched=watched)


def _save_observation_rows(connection: Connection, rows: RowBatch, batch_id: int, keep_repeats: bool) -> SaveCounts:
    """Save `rows` source by source. A day that differs from the mean of its stored hours is counted as outranked."""
    total = SaveCounts()
    for source_rows in _split_by_source(rows):
        is_outranked = np.zeros(len(source_rows), bool)
        if source_rows.series[source_rows.series_ids[0]].resolution == "daily":
            is_outranked = StoredValues(connection).find_days_outranked_by_hours(source_rows)
        if not is_outranked.all():
            table = source_rows.select_rows(~is_outranked).to_dataframe()
            total += save_observations(connection, table, batch_id, keep_repeats=keep_repeats)
        if is_outranked.any():
            table = source_rows.select_rows(is_outranked).to_dataframe()
            counts = save_observations(connection, table, batch_id, keep_repeats=keep_repeats)
            total += replace(counts, new=0, changed=0, outranked=counts.new + counts.changed + counts.outranked)
    return total


def _split_by_source(rows: RowBatch) -> Iterator[RowBatch]:
    """Yield the rows of each resolution and source, since the store accepts one row for each place and time per call.

    Hourly rows come first, because they can outrank daily rows.
    """
    sort_keys = [(key.resolution == "daily", key.source) for key in rows.series]
    for group_key in sorted(set(sort_keys)):
        mask = rows.expand_series_mask([sort_key == group_key for sort_key in sort_keys])
        if mask.any():
            yield rows.select_rows(mask)
