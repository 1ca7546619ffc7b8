"""Listing which issues and valid times are stored, without reading any value, so that a feed fetches only the rest.

A span is a stored run of one source's consecutive valid times for one place. It is either one issue, or a series with a
constant lead, in which `last_issued_at` is later than `issued_at`.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import Connection

from airq_core.clock import DAY, to_unix
from airq_core.history.guidance.blocks import TIME_FIELDS, expand_counts
from airq_core.store.guidance.block_table import build_source_filter, load_headers
from airq_core.store.schema.guidance import guidance
from airq_core.tabular.schemas import TIME_DTYPE


class DailyLeads(NamedTuple):
    """Samples of spans at one time of day. Each array is [sample]."""

    span_indices: NDArray  # row positions in the table of spans
    day_offsets: NDArray  # whole days since the reference time, which may be negative
    lead_days: NDArray  # the fractional days from the issue time to the sampled time


def list_issue_spans(
    connection: Connection, places: Sequence[str], source: str, min_valid_at: datetime
) -> pd.DataFrame:
    """Return the spans of `source` for `places` that end at or after `min_valid_at`.

    The columns are `id`, `batch_id`, `city`, `resolution`, `issued_at`, `last_issued_at`, `first_valid_at` and
    `last_valid_at`.
    """
    conditions = [build_source_filter([source]), guidance.c.last_valid_at >= to_unix(min_valid_at)]
    span_ids, blocks = load_headers(connection, places, *conditions)
    headers = blocks.headers
    cities = pd.Index(blocks.places, dtype="str")[headers["place"]]
    times = {name: headers[name].astype(TIME_DTYPE) for name in TIME_FIELDS}
    resolutions = blocks.map_layouts([layout.resolution for layout in blocks.layouts], object)
    keys = {"id": span_ids, "batch_id": headers["batch_id"], "city": cities, "resolution": resolutions}
    return pd.DataFrame(keys | times)


def sample_daily_leads(spans: pd.DataFrame, reference_time: datetime) -> DailyLeads:
    """Return the lead of each of `spans` at every valid time that is a whole number of days from `reference_time`."""
    issued_at, last_issued_at, first_valid_at, last_valid_at = (
        ((spans[name] - reference_time) / DAY).to_numpy() for name in TIME_FIELDS
    )
    first_days = np.ceil(first_valid_at).astype(int)
    last_days = np.floor(last_valid_at).astype(int)
    span_indices, offsets = expand_counts(last_days + 1 - first_days)
    day_offsets = first_days[span_indices] + offsets
    constant_lead_issued_at = issued_at[span_indices] + day_offsets - first_valid_at[span_indices]
    sample_issued_at = np.minimum(constant_lead_issued_at, last_issued_at[span_indices])
    return DailyLeads(span_indices, day_offsets, day_offsets - sample_issued_at)
