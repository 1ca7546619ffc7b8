"""The arithmetic behind the age of guidance: finding the latest issue, and summarising the ages of many values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.history.guidance.blocks import HOUR_SECONDS, BlockSet, GuidanceKind, expand_counts

# The leads, in hours, at which the age of each field is sampled.
AGE_SAMPLE_STEP_HOURS = 3
AGE_SAMPLE_LEADS = np.arange(AGE_SAMPLE_STEP_HOURS, 73, AGE_SAMPLE_STEP_HOURS)
# An issue that covers fewer hours does not replace an expired forecast.
MIN_COVERAGE_HOURS = 12
# The fields that determine a source's age, starting with the primary field.
AGE_FIELDS: dict[GuidanceKind, tuple[str, ...]] = {
    "weather": ("wind_speed", "wind_direction", "temperature", "humidity", "pressure", "precipitation"),
    "pollutants": POLLUTANTS,
}


def find_latest_issue_times(blocks: BlockSet, layout_mask: NDArray, cutoffs: NDArray, places: Sequence[str]) -> NDArray:
    """Return [origin, place]: the time of the latest forecast issue at or before each of `cutoffs` [origin], or NaN.

    Times are in seconds. Only the layouts in `layout_mask` [layout] count, and observed weather is not a forecast.
    """
    headers = blocks.headers
    sorted_cutoffs, cutoff_indices = np.unique(cutoffs, return_inverse=True)
    distinct_places = sorted(set(places))
    place_indices = blocks.find_place_indices(distinct_places)
    step_seconds = blocks.step_seconds

    selected = np.flatnonzero(blocks.map_layouts(layout_mask) & (place_indices >= 0) & blocks.is_forecast)
    first_issued_at = headers["issued_at"][selected]
    last_issued_at = headers["last_issued_at"][selected]
    place_indices = place_indices[selected]
    step_seconds = step_seconds[selected]

    # Record each block at the first cutoff that reads all of it. The extra row takes those that no cutoff reads.
    first_partial_rows = np.searchsorted(sorted_cutoffs, first_issued_at)
    first_full_rows = np.searchsorted(sorted_cutoffs, last_issued_at)
    issue_times = np.full((len(sorted_cutoffs) + 1, len(distinct_places)), np.nan)
    np.fmax.at(issue_times, (first_full_rows, place_indices), last_issued_at)

    # A cutoff inside a rolling block reads up to the last step that was issued by then.
    block_indices, offsets = expand_counts(first_full_rows - first_partial_rows)
    rows = first_partial_rows[block_indices] + offsets
    since_last_step = (sorted_cutoffs[rows] - first_issued_at[block_indices]) % step_seconds[block_indices]
    np.fmax.at(issue_times, (rows, place_indices[block_indices]), sorted_cutoffs[rows] - since_last_step)

    latest_times = np.fmax.accumulate(issue_times)[cutoff_indices]
    return latest_times[:, pd.Index(distinct_places).get_indexer(list(places))]


def select_covering_blocks(blocks: BlockSet, field_name: str) -> BlockSet:
    """Return the blocks that give `field_name` for at least MIN_COVERAGE_HOURS, for `find_latest_issue_times` only.

    A rolling block's `issued_at` is moved to the step that completes its coverage, so that later steps have no effect.
    """
    has_field = blocks.map_layouts([field_name in layout.fields for layout in blocks.layouts])
    is_long_enough = blocks.step_counts * blocks.step_seconds >= MIN_COVERAGE_HOURS * HOUR_SECONDS
    covering = blocks.select_blocks(has_field & is_long_enough)
    delays = (MIN_COVERAGE_HOURS - 1) * HOUR_SECONDS // covering.step_seconds * covering.step_seconds
    headers = covering.headers
    headers["issued_at"] = np.minimum(headers["issued_at"] + delays, headers["last_issued_at"])
    return covering


def summarise_sample_ages(sample_ages: NDArray, covering_issue_ages: NDArray) -> NDArray:
    """Return [origin, place]: one age in hours, by the rule that `GuidanceSource.get_value_ages` states, or NaN.

    Args:
        sample_ages: [origin, place, AGE_SAMPLE_LEADS, field], each value's age in hours. Field 0 is the primary field.
        covering_issue_ages: [origin, place], the age of the last issue that covered the primary field.
    """
    field_ages = _compute_upper_median(sample_ages, axis=2)
    ages = np.fmax(field_ages[..., 0], _compute_upper_median(field_ages, axis=2))
    covered_hours = np.isfinite(sample_ages[..., 0]).sum(axis=2) * AGE_SAMPLE_STEP_HOURS
    return np.where(covered_hours < MIN_COVERAGE_HOURS, np.fmax(ages, covering_issue_ages), ages)


def _compute_upper_median(values: NDArray, axis: int) -> NDArray:
    """Return the median along `axis`, ignoring NaN, and taking the greater of two middle values."""
    middle = np.isfinite(values).sum(axis=axis, keepdims=True) // 2
    return np.take_along_axis(np.sort(values, axis=axis), middle, axis=axis).squeeze(axis)
