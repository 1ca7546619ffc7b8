"""Identifying the model run that Open-Meteo serves. A forecast response omits it, even if the model has stalled."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from airq_core.clock import DAY, HOUR, floor_hour, from_unix
from airq_core.errors import FeedError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.root import Settings
from airq_core.sources.http.client import FeedClient
from airq_core.sources.open_meteo.client import WILL_RETRY_MESSAGE
from airq_core.sources.open_meteo.products import SERVICE_NAME, Product, get_base_url, get_model_name

log = logging.getLogger(__name__)

# The domain that supplies a model's surface fields in China. Other models' domains have the model's name.
DOMAINS_BY_MODEL = {
    "gfs_seamless": "ncep_gfs013",
    "gfs_global": "ncep_gfs013",
    "ncep_gfs_seamless": "ncep_gfs013",
    "ncep_gfs_global": "ncep_gfs013",
    "icon_seamless": "dwd_icon",
    "icon_global": "dwd_icon",
}
# CAMS, the slowest, takes under 10 hours. A mirror that copies an old run reports the time of the copy.
MAX_PUBLICATION_DELAY = 12 * HOUR
# No run reaches further, so older metadata cannot describe the forecast that is served.
MAX_HORIZON = 16 * DAY
# Every model runs at least twice a day.
STALL_THRESHOLD = DAY
# A response repeats the stored run if this fraction of its required values is equal, over at least this many hours.
MIN_EQUAL_FRACTION = 0.95
MIN_OVERLAP_HOURS = 24
ROUNDING_TOLERANCE = 0.051  # the required fields are stored with one decimal


class _RunMetadata(BaseModel):
    """The fields of meta.json that are read. Times are Unix seconds."""

    last_run_initialisation_time: int = Field(ge=0, lt=2**33)
    last_run_availability_time: int = Field(ge=0, lt=2**33)
    update_interval_seconds: int = Field(gt=0, lt=2**31)


@dataclass(frozen=True)
class ModelRun:
    """A model's latest run, according to Open-Meteo's metadata."""

    available_at: datetime
    update_interval: timedelta

    def is_overdue(self, now: datetime) -> bool:
        """Return whether the next run should have replaced this one by `now`."""
        return now > self.available_at + self.update_interval


def fetch_latest_run(product: Product, settings: Settings, now: datetime) -> ModelRun | None:
    """Fetch the latest run of the model of `product` from its `meta.json`, which is not charged to the quota.

    Return None if the request fails, or the run starts after `now` or over `MAX_HORIZON` before it. `available_at` is
    capped at `now`, and at `MAX_PUBLICATION_DELAY` after the run's start.
    """
    model = get_model_name(product, settings)
    no_retry_settings = settings.feeds.model_copy(update={"retries": 0})
    try:
        with FeedClient(SERVICE_NAME, get_base_url(product, settings), no_retry_settings) as client:
            response = client.get(f"/data/{DOMAINS_BY_MODEL.get(model, model)}/static/meta.json")
        metadata = _RunMetadata.model_validate(response.parse_json())
    except (FeedError, ValidationError) as error:
        log.debug("No run metadata for %s: %s", model, error)
        return None
    started_at = from_unix(metadata.last_run_initialisation_time)
    if not now - MAX_HORIZON <= started_at <= now:
        return None
    available_at = min(from_unix(metadata.last_run_availability_time), started_at + MAX_PUBLICATION_DELAY, now)
    return ModelRun(max(available_at, started_at), timedelta(seconds=metadata.update_interval_seconds))


def choose_issue_time(run: ModelRun | None, last_issued_at: datetime | None, now: datetime) -> datetime:
    """Return the issue time for a response that differs from the issue stored at `last_issued_at`, if any.

    It is the hour of `now`, but never before `run.available_at`. An overdue run that is not yet stored gets
    `run.available_at` itself.
    """
    if run is None:
        return floor_hour(now)
    # If this run is already stored and the response differs, it is the metadata that has stalled.
    is_stored = last_issued_at is not None and last_issued_at >= run.available_at
    if run.is_overdue(now) and not is_stored:
        return run.available_at
    return max(floor_hour(now), run.available_at)


def find_unchanged_places(product: Product, response: pd.DataFrame, last_issues: pd.DataFrame) -> set[str]:
    """Return the places whose rows in `response` repeat those in `last_issues`. Both have the guidance layout.

    They must overlap in `MIN_OVERLAP_HOURS` forecast hours, with equal required fields in `MIN_EQUAL_FRACTION` of them.
    """
    fields = list(product.required_fields)
    columns = ["city", "valid_at", *fields]
    stored = last_issues.loc[last_issues["valid_at"] > last_issues["issued_at"], columns]
    pairs = response[columns].astype({"city": "str"}).merge(stored, on=["city", "valid_at"], suffixes=("", "_stored"))
    differences = pairs[fields].to_numpy(float) - pairs[[f"{name}_stored" for name in fields]].to_numpy(float)
    is_equal = pd.Series((np.abs(differences) <= ROUNDING_TOLERANCE).all(axis=1))
    by_place = is_equal.groupby(pairs["city"]).agg(["mean", "size"])
    return set(by_place.index[(by_place["mean"] >= MIN_EQUAL_FRACTION) & (by_place["size"] >= MIN_OVERLAP_HOURS)])


def describe_stall(product: Product, settings: Settings, served_since: datetime, now: datetime) -> str | None:
    """Return the problem to report if a run has been served for longer than `STALL_THRESHOLD`, or else None."""
    if now - served_since <= STALL_THRESHOLD:
        return None
    stall = Message(
        "weather.stalled_run",
        model=get_model_name(product, settings),
        time=f"{served_since:%Y-%m-%d %H:%M}",
        count=(now - served_since) // HOUR,
    )
    return join_sentences(stall, WILL_RETRY_MESSAGE)
