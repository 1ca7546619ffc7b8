"""The as-of search: for each origin, place and valid time, the value from the latest issue that the origin may read."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from airq_core.history.guidance.blocks import HOUR_SECONDS, INFINITE_SECONDS, BlockSet, DecodedSteps
from airq_core.history.guidance.resampling import interpolate_skipped_hours

# Places are searched in batches of about this many decoded and requested steps, which bounds the memory.
STEP_BATCH_SIZE = 40_000


@dataclass(frozen=True)
class AsOfQuery:
    """The values to search for. Times are in seconds."""

    places: Sequence[str]  # without duplicates
    fields: Sequence[str]  # must include every field of the blocks searched
    valid_times: NDArray  # [origin, time], at the blocks' resolution
    cutoffs: NDArray  # [origin]: the latest issue time that it may read
    # If set, the search returns each value's issue time, in hours since this time, instead of the value.
    issue_epoch: int | None = None


def search_latest_values(blocks: BlockSet, layout_mask: NDArray, query: AsOfQuery) -> Iterator[tuple[NDArray, NDArray]]:
    """Answer `query` in batches of places. Places without a relevant block are omitted.

    Args:
        blocks: Blocks in ascending order of issue time.
        layout_mask: [layout], the layouts to search. They must share one resolution.
        query: The values to search for.

    Yields:
        Indices into `query.places`, and their values as float32 [origin, place, time, field], with NaN for unknown.
    """
    blocks, step_counts = _select_required_blocks(blocks, layout_mask, query)
    query_indices, block_places = np.unique(blocks.find_place_indices(query.places), return_inverse=True)
    place_costs = np.bincount(block_places, step_counts) + query.valid_times.size
    batch_of_place = np.cumsum(place_costs) // STEP_BATCH_SIZE
    for batch_index in np.unique(batch_of_place):
        block_indices = np.flatnonzero(batch_of_place[block_places] == batch_index)
        batch = blocks.select_blocks(block_indices)
        batch.headers["place"] = block_places[block_indices] - block_places[block_indices].min()
        yield query_indices[batch_of_place == batch_index], _search_batch(batch, step_counts[block_indices], query)


def count_required_steps(blocks: BlockSet, cutoffs: NDArray, first_times: NDArray, last_times: NDArray) -> NDArray:
    """Return [block]: how many of each block's leading steps can affect any origin's values. Only headers are read.

    A complete issue supersedes what its source issued earlier for the same times.

    Args:
        blocks: The blocks, in any order.
        cutoffs: [origin], the latest issue time that each origin may read, in seconds.
        first_times: [origin], the first valid time that each origin requests, in seconds.
        last_times: [origin], the last valid time that each origin requests, in seconds.
    """
    headers = blocks.headers
    superseded_at, superseded_from = _find_superseding_issues(blocks)

    # With origins sorted by cutoff, a block is the latest issue for those from first_reader up to first_superseded.
    order = np.argsort(cutoffs)
    first_reader = np.searchsorted(cutoffs[order], headers["issued_at"])
    first_superseded = np.searchsorted(cutoffs[order], superseded_at)
    suffix_min_time = np.append(np.minimum.accumulate(first_times[order][::-1])[::-1], INFINITE_SECONDS)
    prefix_max_time = np.append(-INFINITE_SECONDS, np.maximum.accumulate(last_times[order]))

    last_time_while_latest = np.where(
        first_reader < first_superseded, prefix_max_time[first_superseded], -INFINITE_SECONDS
    )
    # Later origins still read the steps that precede the superseding issue's first step.
    last_time_once_superseded = np.where(
        suffix_min_time[first_superseded] < superseded_from,
        np.minimum(superseded_from - 1, last_times.max()),
        -INFINITE_SECONDS,
    )
    last_time = np.minimum(np.maximum(last_time_while_latest, last_time_once_superseded), headers["last_valid_at"])
    step_counts = np.maximum((last_time - headers["first_valid_at"]) // blocks.step_seconds + 1, 0)
    return np.where(headers["last_valid_at"] >= suffix_min_time[first_reader], step_counts, 0)


def _find_superseding_issues(blocks: BlockSet) -> tuple[NDArray, NDArray]:
    """Find each block's successor: the next complete issue of its place and layout, if that ends no earlier.

    Returns:
        [block], the successor's issue time, or INFINITE_SECONDS if there is none; and [block], the successor's first
        valid time, which is arbitrary if there is none.
    """
    headers = blocks.headers
    series_keys = (headers["place"] * len(blocks.layouts) + headers["layout"]) * INFINITE_SECONDS
    candidates = np.flatnonzero(headers["is_complete"] & (headers["issued_at"] == headers["last_issued_at"]))
    candidate_keys = (series_keys + headers["issued_at"])[candidates]
    order = np.argsort(candidate_keys)
    next_ranks = np.searchsorted(candidate_keys[order], series_keys + headers["last_issued_at"], "right")
    successors = np.append(candidates[order], -1)[next_ranks]

    is_same_series = (successors >= 0) & (series_keys[successors] == series_keys)
    is_superseded = is_same_series & (headers["last_valid_at"][successors] >= headers["last_valid_at"])
    superseded_at = np.where(is_superseded, headers["issued_at"][successors], INFINITE_SECONDS)
    return superseded_at, headers["first_valid_at"][successors]


def _select_required_blocks(blocks: BlockSet, layout_mask: NDArray, query: AsOfQuery) -> tuple[BlockSet, NDArray]:
    """Return the blocks in `layout_mask` that can affect the answer to `query`, and [block] how many steps of each."""
    # Filter by time first: that is cheap, and leaves few blocks out of years of guidance.
    issued_count = bisect_right(blocks.headers["issued_at"], query.cutoffs.max())
    is_recent = blocks.headers["last_valid_at"][:issued_count] >= query.valid_times.min()
    blocks = blocks.select_blocks(np.flatnonzero(is_recent))
    blocks = blocks.select_blocks(blocks.map_layouts(layout_mask) & (blocks.find_place_indices(query.places) >= 0))

    first_times = query.valid_times.min(axis=1)
    last_times = query.valid_times.max(axis=1)
    step_counts = count_required_steps(blocks, query.cutoffs, first_times, last_times)
    is_required = step_counts > 0
    # Interpolating a gap needs the step after it, so an incomplete block is decoded in full.
    step_counts = np.where(blocks.headers["is_complete"], step_counts, blocks.step_counts)
    return blocks.select_blocks(is_required), step_counts[is_required]


def _search_batch(blocks: BlockSet, step_counts: NDArray, query: AsOfQuery) -> NDArray:
    """Return [origin, place, time, field]: the answer to `query` for one batch of places.

    The `place` of `blocks` must count from 0 within the batch. At least `step_counts` [block] steps are decoded.
    """
    steps = blocks.decode_steps(query.fields, min_step_counts=step_counts)
    is_complete = blocks.headers["is_complete"].all()
    is_original = np.ones(len(steps.values), bool)
    if blocks.step_seconds[0] == HOUR_SECONDS and not is_complete:
        is_original[interpolate_skipped_hours(steps.values, query.fields)] = False
    if query.issue_epoch is not None:
        issue_hours = (steps.issued_at - query.issue_epoch) / HOUR_SECONDS
        np.copyto(steps.values, issue_hours[:, None], where=np.isfinite(steps.values))

    index = _build_search_index(blocks, steps, is_original, query)
    values = index.look_up_values(steps.values, slice(None))
    field_sets = {blocks.layouts[layout_index].fields for layout_index in np.unique(blocks.headers["layout"])}
    if is_complete and len(field_sets) == 1:
        return values

    # Search again for each field that some entries lack, without those entries. Such fields often share one mask.
    has_value = ~np.isnan(steps.values.take(index.entries, axis=0)).T  # [field, entry]
    fields_by_mask: dict[bytes, list[int]] = {}
    for field_index in np.flatnonzero(has_value.any(axis=1) & ~has_value.all(axis=1)).tolist():
        fields_by_mask.setdefault(has_value[field_index].tobytes(), []).append(field_index)
    for field_indices in fields_by_mask.values():
        values[..., field_indices] = index.look_up_values(steps.values[:, field_indices], has_value[field_indices[0]])
    return values


@dataclass(frozen=True)
class _SearchIndex:
    """Decoded entries sorted by an integer key of (place, valid time, issue time), and each requested key range."""

    entries: NDArray  # indices into the decoded steps, in ascending order of key and then of precedence
    keys: NDArray  # by element of `entries`
    min_keys: NDArray  # [origin, place, time]
    max_keys: NDArray  # [origin, place, time]

    def look_up_values(self, step_values: NDArray, selector: NDArray | slice) -> NDArray:
        """Return [origin, place, time, field]: the last entry's row of `step_values` in each key range, or NaN.

        Only the elements of `entries` that `selector` selects are searched.
        """
        keys = self.keys[selector]
        ranks = np.searchsorted(keys, self.max_keys, "right")
        # Rank 0 means that no key is small enough. It takes a placeholder, whose key is below every range.
        values = step_values.take(np.append(0, self.entries[selector])[ranks], axis=0)
        values[np.append(-1, keys)[ranks] < self.min_keys] = np.nan
        return values


def _build_search_index(blocks: BlockSet, steps: DecodedSteps, is_original: NDArray, query: AsOfQuery) -> _SearchIndex:
    """Sort the entries of `steps` that `query` can read, and compute the key range of each requested value.

    Among entries of the same issue time, an original value (`is_original` [entry]) outranks an interpolated one, since
    a later batch may correct just a few hours of an issue. Then the later batch wins, and then the later source name.
    """
    headers = blocks.headers
    step_seconds = blocks.step_seconds[0]
    first_time = query.valid_times.min()
    last_time = query.valid_times.max()
    last_cutoff = query.cutoffs.max()
    entries = np.flatnonzero((steps.valid_at >= first_time) & (steps.valid_at <= last_time))
    entries = entries[steps.issued_at[entries] <= last_cutoff]
    block_indices = steps.block_indices[entries]

    # A key is cell * keys_per_cell + issue offset, where a cell is one place and valid time. Issue offsets start at 1.
    time_count = (last_time - first_time) // step_seconds + 1
    issue_base = steps.issued_at.min() - 1
    keys_per_cell = last_cutoff - issue_base + 1
    cells = headers["place"][block_indices] * time_count + (steps.valid_at[entries] - first_time) // step_seconds
    keys = cells * keys_per_cell + steps.issued_at[entries] - issue_base

    source_ranks = np.unique([layout.source for layout in blocks.layouts], return_inverse=True)[1]
    block_precedence = headers["batch_id"] * len(source_ranks) + source_ranks[headers["layout"]]
    order = np.lexsort([block_precedence[block_indices], is_original[entries], keys])

    place_indices = np.arange(headers["place"].max() + 1)
    time_indices = (query.valid_times - first_time) // step_seconds
    min_keys = (place_indices[:, None] * time_count + time_indices[:, None]) * keys_per_cell
    max_keys = min_keys + np.maximum(query.cutoffs - issue_base, 0)[:, None, None]
    return _SearchIndex(entries[order], keys[order], min_keys, max_keys)
