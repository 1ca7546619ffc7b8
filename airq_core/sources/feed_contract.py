"""What a feed's module declares: its `STEPS` for the flows, and its `CHECKS` for `airq doctor`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from operator import attrgetter
from typing import Literal

import pandas as pd

from airq_core.clock import DAY, HOUR
from airq_core.domain.places import Place
from airq_core.domain.variables import LABELS, POLLUTANTS
from airq_core.settings.root import Settings
from airq_core.sources.registry import FEED_MODULES
from airq_core.store.database import Database

# Where in the flows a step runs. "catch-up" is the end of an hourly run, which the forecast and alerts do not wait for.
FeedStage = Literal["hourly", "catch-up", "daily", "backfill"]
# A check requests data of this age, which even a slow feed has published.
SAFE_HOURLY_LAG = 3 * HOUR
SAFE_DAILY_LAG = 3 * DAY


@dataclass(frozen=True)
class FeedStep:
    """A fetch that the flows run as one Prefect task."""

    name: str
    # Takes the run's cities and the current time. It raises FeedError, or may return messages about lesser problems.
    fetch: Callable[[Database, Settings, Sequence[str], datetime], Sequence[str] | None]
    stages: Sequence[FeedStage]
    timeout_minutes: float
    enabling_settings: Sequence[str] = ()  # the step is omitted if any of these settings is false or zero


@dataclass(frozen=True)
class FeedCheck:
    """A test request that `airq doctor` makes to a service."""

    name: str
    url_setting: str  # the dotted key of the setting that holds the service's URL
    probe: Callable[[Settings, Place, datetime], str]  # describes the response, or raises FeedError
    failure_impact: str  # completes the sentence "Until it works, ..."
    enabling_settings: Sequence[str] = ()  # the check is skipped if any of these settings is false or zero


def find_disabling_setting(settings: Settings, enabling_settings: Sequence[str]) -> str | None:
    """Return the first of the dotted keys `enabling_settings` whose value is false or zero, or None."""
    return next((key for key in enabling_settings if not attrgetter(key)(settings)), None)


def list_feed_steps(settings: Settings, stage: FeedStage) -> list[FeedStep]:
    """Return the enabled steps of all feeds that run at `stage`, in the order of FEED_MODULES."""
    steps = [step for module in FEED_MODULES for step in import_module(module).STEPS if stage in step.stages]
    return [step for step in steps if not find_disabling_setting(settings, step.enabling_settings)]


def list_feed_checks() -> list[FeedCheck]:
    """Return the checks of all feeds, in the order of FEED_MODULES."""
    return [check for module in FEED_MODULES for check in import_module(module).CHECKS]


def describe_observations(table: pd.DataFrame, place: str | None = None) -> str:
    """Describe the period and absent pollutants of `table`, headed by `place` or by the number of cities."""
    absent = [LABELS[pollutant] for pollutant in POLLUTANTS if table[pollutant].isna().all()]
    return describe_response(place or f"{table['city'].nunique()} cities", table["observed_at"], absent)


def describe_response(place: str, times: pd.Series, absent_fields: Sequence[str]) -> str:
    """Return a sentence with `place`, the range of `times`, and any `absent_fields`."""
    period = " to ".join(f"{time:%Y-%m-%d %H:%M}" for time in sorted({times.min(), times.max()}))
    suffix = f", without {', '.join(absent_fields)}" if absent_fields else ""
    return f"{place}, {period}{suffix}."
