"""Merge observations into the store, and remove those of a batch, without ever losing a received value.

The table `observations` holds the *effective* row of each city and time: for each pollutant, the value of the best
source. Every other received row is in `other_observations`. The private functions take and return the keyed frames of
`observation_frames`.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection, Table, bindparam, delete, select

from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.history import quality
from airq_core.store import observation_frames
from airq_core.store.bulk import select_numbers
from airq_core.store.cities import load_city_ids, register_cities
from airq_core.store.observation_frames import VALUE_COLUMNS
from airq_core.store.schema.base import cities
from airq_core.store.schema.observations import batches, observations, other_observations
from airq_core.store.scores import record_changed_times

UNDO_BATCH_SIZE = 200_000  # keys
CNEMC_RANK = OBSERVATION_SOURCES.index("cnemc")
# These sources copy CNEMC's values, so they must not replace a value that CNEMC has withdrawn.
CNEMC_COPY_RANKS = [OBSERVATION_SOURCES.index("archive"), OBSERVATION_SOURCES.index("stations")]


@dataclass(frozen=True)
class SaveCounts:
    """The numbers of saved rows, by their effect on the store."""

    new: int = 0
    changed: int = 0  # an effective value was revised, filled in or withdrawn
    outranked: int = 0  # it differs from the effective row, and is stored beside it
    unchanged: int = 0
    repeated: int = field(default=0, compare=False)  # the unchanged rows that the same source had given before

    def __add__(self, other: Self) -> "SaveCounts":
        return SaveCounts(**{name: count + getattr(other, name) for name, count in vars(self).items()})


def save_observations(
    connection: Connection, table: pd.DataFrame, batch_id: int, *, keep_repeats: bool = False
) -> SaveCounts:
    """Merge an observations `table`, with one row for each city and time, into batch `batch_id`, and count the rows.

    Saving the same table again changes nothing. A value that a feed gave before and now omits is withdrawn.

    Args:
        keep_repeats: Also store the rows that their source gave before, so that they survive the undoing of the
            earlier import. A feed's repeat of an imported row is always stored.
    """
    has_values = table[VALUE_COLUMNS].notna().any(axis=1)
    city_ids = register_cities(connection, table.loc[has_values, "city"].unique())
    if not has_values.all():  # a blank row can withdraw values, but does not register its city
        table = table[table["city"].isin(list(city_ids))]
    if table.empty:
        return SaveCounts()
    rows = observation_frames.from_table(table, city_ids, batch_id)
    effective, others = _read_stored_rows(connection, rows.index.to_numpy())
    has_stored_key = rows.index.isin(effective.index) | rows.index.isin(others.index)
    new_rows = _drop_blank_rows(rows[~has_stored_key] if has_stored_key.any() else rows)
    observation_frames.insert_rows(connection, observations, new_rows)
    record_changed_times(connection, observation_frames.get_unix_times(new_rows))
    counts = SaveCounts(new=len(new_rows))
    if has_stored_key.any():
        counts += _merge_with_stored_rows(connection, rows[has_stored_key], effective, others, keep_repeats)
    return counts


def remove_batch_observations(connection: Connection, batch_id: int) -> int:
    """Delete the observations of one batch, make the next best values effective, and return the deleted row count."""
    in_effective, in_others = (
        select(table).where(table.c.city_id == cities.c.id, table.c.batch_id == batch_id).exists()
        for table in (observations, other_observations)
    )
    city_ids = list(load_city_ids(connection, in_effective | in_others).values())
    row_count = sum(_delete_rows_without_alternatives(connection, batch_id, city_id) for city_id in city_ids)
    pending_keys = np.empty(0, np.int64)
    for city_id in city_ids:
        pending_keys = np.concatenate([pending_keys, observation_frames.read_batch_keys(connection, batch_id, city_id)])
        max_pending_count = 0 if city_id == city_ids[-1] else UNDO_BATCH_SIZE
        if len(pending_keys) > max_pending_count:
            effective, others = _read_stored_rows(connection, pending_keys)
            received = _reconstruct_received_rows(effective, others)
            _replace_stored_rows(connection, effective, others, received[received["batch_id"] != batch_id])
            row_count += len(pending_keys)
            pending_keys = pending_keys[:0]
    return row_count


def select_best_values(received: pd.DataFrame) -> pd.DataFrame:
    """Reduce the keyed frame `received` to one row for each key, taking each value from the best source that gave one.

    Within a source the newest batch wins. An out-of-range value is used only if no row has one in range.
    """
    received = _sort_by_precedence(received)
    best = received.groupby("key").first()
    is_out_of_range = quality.is_out_of_range(received[VALUE_COLUMNS].to_numpy())
    if is_out_of_range.any():
        best_in_range = received[VALUE_COLUMNS].mask(is_out_of_range).groupby("key").first()
        best[VALUE_COLUMNS] = best_in_range.fillna(best[VALUE_COLUMNS])
    return best


def _read_stored_rows(connection: Connection, keys: NDArray) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read the rows with these `keys` from `observations` and from `other_observations`."""
    effective = observation_frames.read_rows_at_keys(connection, observations, keys)
    others = observation_frames.read_rows_at_keys(connection, other_observations, keys)
    return effective, others


def _delete_rows_without_alternatives(connection: Connection, batch_id: int, city_id: int) -> int:
    """Delete and count one city's effective rows of a batch whose keys have no row in `other_observations`.

    These are usually most of an import, and need not be read. The times of all its effective rows count as changed.
    """
    is_in_batch = (observations.c.city_id == city_id, observations.c.batch_id == batch_id)
    times = select_numbers(connection, select(observations.c.observed_at).where(*is_in_batch))[:, 0]
    record_changed_times(connection, times)
    has_same_key = (other_observations.c[column.name] == column for column in observations.primary_key)
    has_alternative = select(other_observations).where(*has_same_key).exists()
    return connection.execute(delete(observations).where(*is_in_batch, ~has_alternative)).rowcount


def _merge_with_stored_rows(
    connection: Connection, rows: pd.DataFrame, effective: pd.DataFrame, others: pd.DataFrame, keep_repeats: bool
) -> SaveCounts:
    """Merge one batch's `rows` with the stored `effective` and `others` rows that have their keys, and count them.

    A row that repeats what its source gave before is stored only with `keep_repeats`.
    """
    received = _reconstruct_received_rows(effective, others)
    is_revision = _find_revisions(connection, rows, received)
    revisions = rows[is_revision]
    repeats = _drop_blank_rows(rows[~is_revision])
    if keep_repeats:
        observation_frames.insert_rows(connection, other_observations, repeats)
    if revisions.empty:
        return SaveCounts(unchanged=len(repeats), repeated=len(repeats))

    effective = effective[effective.index.isin(revisions.index)]
    others = others[others.index.isin(revisions.index)]
    received = received[received.index.isin(revisions.index)]
    has_rows_of_same_batch = (received["batch_id"] == revisions["batch_id"].iloc[0]).any()
    received = pd.concat([revisions, received])
    if has_rows_of_same_batch:  # within one batch and source, the later row wins
        received = received.groupby(["key", "rank", "batch_id"]).first().reset_index(["rank", "batch_id"])
    new_effective = _replace_stored_rows(connection, effective, others, received).reindex(revisions.index)

    is_changed = _find_unequal_rows(new_effective, effective)
    changed_count = int(is_changed.sum())
    outranked_count = int((~is_changed & _find_rows_with_new_values(revisions, new_effective)).sum())
    unchanged_count = len(revisions) + len(repeats) - changed_count - outranked_count
    return SaveCounts(
        changed=changed_count, outranked=outranked_count, unchanged=unchanged_count, repeated=len(repeats)
    )


def _find_revisions(connection: Connection, rows: pd.DataFrame, received: pd.DataFrame) -> NDArray:
    """Return the mask of one batch's `rows` that do not merely repeat what their source gave before in `received`.

    A fetched row is also a revision if it differs in any way, such as a missing value, from the last fetched one.
    """
    from_same_source = received[received["rank"].to_numpy() == rows["rank"].reindex(received.index).to_numpy()]
    is_revision = _find_rows_with_new_values(rows, _sort_by_precedence(from_same_source).groupby("key").first())
    is_fetch_batch = not _filter_fetched_rows(connection, rows.iloc[:1]).empty
    if is_fetch_batch:
        fetched = _sort_by_precedence(_filter_fetched_rows(connection, from_same_source))
        is_revision |= _find_unequal_rows(rows, fetched[~fetched.index.duplicated()])
    return is_revision


def _replace_stored_rows(
    connection: Connection, effective: pd.DataFrame, others: pd.DataFrame, received: pd.DataFrame
) -> pd.DataFrame:
    """Replace the stored `effective` and `others` rows by those derived from `received`. Return the effective ones.

    Withdrawn values do not become effective. The times of the old and new effective rows are recorded as changed.
    """
    remaining = _blank_withdrawn_values(received, _filter_fetched_rows(connection, received))
    new_effective = select_best_values(_drop_blank_rows(remaining))
    changed_times = [observation_frames.get_unix_times(rows) for rows in (effective, new_effective)]
    record_changed_times(connection, np.concatenate(changed_times))
    _write_differences(connection, observations, effective, new_effective)
    _write_differences(connection, other_observations, others, _subtract_rows(received, new_effective))
    return new_effective


def _write_differences(connection: Connection, table: Table, old_rows: pd.DataFrame, new_rows: pd.DataFrame) -> None:
    """Turn `old_rows` of `table` into `new_rows`, deleting and inserting only the rows that differ."""
    observation_frames.delete_rows(connection, table, _subtract_rows(old_rows, new_rows))
    observation_frames.insert_rows(connection, table, _subtract_rows(new_rows, old_rows))


def _filter_fetched_rows(connection: Connection, rows: pd.DataFrame) -> pd.DataFrame:
    """Return those of `rows` whose batch is a fetch from a feed, not an import."""
    batch_ids = rows["batch_id"].unique().tolist()
    # The ids are rendered into the query, since there may be more than a driver can bind.
    is_selected = batches.c.id.in_(bindparam("ids", batch_ids, expanding=True, literal_execute=True))
    query = select(batches.c.id).where(is_selected, batches.c.kind == "fetch")
    return rows[rows["batch_id"].isin(connection.scalars(query).all())]


def _blank_withdrawn_values(received: pd.DataFrame, fetched: pd.DataFrame) -> pd.DataFrame:
    """Return `received` with NaN for each withdrawn value, in all rows of its source and, for CNEMC, of its copies.

    A value is withdrawn if its source's newest row in `fetched` lacks it and an earlier one has it.
    """
    if fetched.index.is_unique:
        return received
    has_value = _sort_by_precedence(fetched).set_index("rank", append=True)[VALUE_COLUMNS].notna()
    by_key_and_source = has_value.groupby(["key", "rank"])
    is_withdrawn = by_key_and_source.any() & ~by_key_and_source.first()
    ranks = received["rank"].to_numpy()
    upstream_ranks = np.where(np.isin(ranks, CNEMC_COPY_RANKS), CNEMC_RANK, ranks)
    mask = np.zeros((len(received), len(VALUE_COLUMNS)), bool)
    for withdrawing_ranks in (ranks, upstream_ranks):
        index = pd.MultiIndex.from_arrays([received.index, withdrawing_ranks])
        mask |= is_withdrawn.reindex(index, fill_value=False).to_numpy()
    remaining = received.copy()
    remaining[VALUE_COLUMNS] = np.where(mask, np.nan, received[VALUE_COLUMNS])
    return remaining


def _reconstruct_received_rows(effective: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Return every row as it was received, from the stored `effective` and `others` rows.

    An effective row that other rows completed is omitted, because its original is among `others`.
    """
    labels = ["rank", "batch_id"]
    is_original = (others[labels].to_numpy() == effective[labels].reindex(others.index).to_numpy()).all(axis=1)
    return pd.concat([others, effective[~effective.index.isin(others.index[is_original])]])


def _drop_blank_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` without those in which every pollutant is missing."""
    is_blank = np.isnan(rows[VALUE_COLUMNS].to_numpy()).all(axis=1)
    return rows[~is_blank] if is_blank.any() else rows


def _sort_by_precedence(rows: pd.DataFrame) -> pd.DataFrame:
    """Sort `rows` by key, then with the best source first, then with the newest batch first."""
    return rows.iloc[np.lexsort((-rows["batch_id"], rows["rank"], rows.index))]


def _subtract_rows(rows: pd.DataFrame, excluded: pd.DataFrame) -> pd.DataFrame:
    """Return those of `rows` that no row of `excluded` equals in its key and every column. NaN equals NaN."""
    if rows.empty or excluded.empty:
        return rows
    if not excluded.index.is_unique:
        is_duplicate = pd.concat([excluded, rows]).reset_index().duplicated().to_numpy()
        return rows[~is_duplicate[len(excluded) :]]
    excluded_indices = excluded.index.get_indexer(rows.index)
    is_excluded = excluded_indices >= 0
    for name in rows:
        values = rows[name].to_numpy()
        excluded_values = excluded[name].to_numpy()[excluded_indices]
        is_excluded &= (values == excluded_values) | (np.isnan(values) & np.isnan(excluded_values))
    return rows[~is_excluded] if is_excluded.any() else rows


def _find_unequal_rows(rows: pd.DataFrame, reference: pd.DataFrame) -> NDArray:
    """Return the mask of `rows` that differ from the `reference` row with the same key, if only by a missing value."""
    counterparts = reference.reindex(rows.index)
    return _find_rows_with_new_values(rows, counterparts) | _find_rows_with_new_values(counterparts, rows)


def _find_rows_with_new_values(rows: pd.DataFrame, reference: pd.DataFrame) -> NDArray:
    """Return the mask of `rows` with a value that is different or missing in the `reference` row with the same key."""
    values = rows[VALUE_COLUMNS].to_numpy()
    reference_values = reference[VALUE_COLUMNS].reindex(rows.index).to_numpy()
    return (~np.isnan(values) & (values != reference_values)).any(axis=1)
