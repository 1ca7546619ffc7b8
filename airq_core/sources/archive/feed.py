"""The archive's step in the backfill, and its check for `airq doctor`."""

from collections.abc import Sequence
from datetime import datetime

from airq_core.clock import floor_day
from airq_core.domain.places import Place
from airq_core.errors import FeedError
from airq_core.settings.root import Settings
from airq_core.sources.archive import backfill
from airq_core.sources.archive.client import ArchiveClient, format_archive_file_name
from airq_core.sources.feed_contract import SAFE_DAILY_LAG, FeedCheck, FeedStep, describe_observations
from airq_core.store.database import Database


def _backfill_observations(database: Database, settings: Settings, cities: Sequence[str], now: datetime) -> None:
    """Backfill the observations of all cities. `cities` is ignored."""
    backfill.backfill_observations(database, settings, now)


def _probe_archive(settings: Settings, city: Place, now: datetime) -> str:
    """Fetch and describe a recent day's file, without storing its values. Raise FeedError if it is absent."""
    day = floor_day(now) - SAFE_DAILY_LAG
    with ArchiveClient(settings, now) as client:
        table = client.fetch_day(day)
    if table is None:
        raise FeedError(f"{client.service} has no {format_archive_file_name(day)}. Check its address, or try tomorrow.")
    return describe_observations(table)


STEPS = (
    FeedStep(
        "fill_from_archive",
        _backfill_observations,
        ["backfill"],
        timeout_minutes=12 * 60,
        enabling_settings=["feeds.enabled"],
    ),
)
CHECKS = (
    FeedCheck(
        "Archive",
        "feeds.archive_url",
        _probe_archive,
        "history must come from `airq import`",
        ["feeds.enabled", "feeds.backfill_days"],
    ),
)
