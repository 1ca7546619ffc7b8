"""Random gaps in the training data, which teach the networks to handle the outages of live feeds."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.features.series import LOOKBACK_DAYS, LOOKBACK_HOURS


@dataclass(frozen=True)
class ObservationGaps:
    """Masks of the observations to hide from the origins of one date."""

    hourly: NDArray  # [hour, place]: the `LOOKBACK_HOURS` before that date's midnight, and the 24 after it
    daily: NDArray  # [day, place]: the `LOOKBACK_DAYS` before it

    @classmethod
    def sample_random(cls, place_count: int, rng: np.random.Generator) -> Self:
        """Draw outages, places that have only daily data, and isolated missing hours."""
        config = CONFIG.augmentation
        outage_draws = rng.random(place_count)
        is_feed_outage = rng.random() < config.feed_outage_rate
        outage_rate = config.place_outage_rate_in_feed_outage if is_feed_outage else config.place_outage_rate
        has_outage = outage_draws < outage_rate
        outage_start = np.where(has_outage, rng.integers(-24, 24, place_count), 24)  # in hours after midnight

        daily_only_rate = np.clip(config.daily_only_places / place_count, *config.daily_only_rate_range)
        outage_start[rng.random(place_count) < daily_only_rate] = -LOOKBACK_HOURS

        hours = np.arange(-LOOKBACK_HOURS, 24)[:, None]
        is_missing_value = rng.random((len(hours), place_count)) < config.missing_value_rate
        is_missing_hour = rng.random((len(hours), 1)) < config.missing_hour_rate

        days = np.arange(-LOOKBACK_DAYS, 0)[:, None]
        missing_day_count = has_outage * rng.integers(1, config.max_outage_days + 1)
        return cls(
            hourly=(hours >= outage_start) | is_missing_value | is_missing_hour, daily=days >= -missing_day_count
        )


def sample_guidance_gaps(shape: tuple[int, ...], rng: np.random.Generator, *, is_only_source: bool) -> NDArray:
    """Draw a mask of one source's values to hide at each origin: some fields, its far leads, or all of it.

    The mask broadcasts to `shape`, which is [origin, place, lead, field]. The only source is never hidden entirely.
    """
    config = CONFIG.augmentation
    origin_count, _, lead_count, field_count = shape
    is_field_missing = rng.random((origin_count, 1, 1, field_count)) < config.missing_field_rate
    missing_source_rate = 0 if is_only_source else config.missing_source_rate
    is_source_missing = rng.random((origin_count, 1, 1, 1)) < missing_source_rate
    is_truncated = rng.random(origin_count) < config.truncated_source_rate
    last_lead_index = np.where(is_truncated, rng.integers(lead_count, size=origin_count), lead_count)
    is_lead_missing = np.arange(lead_count) > last_lead_index[:, None]
    return is_field_missing | is_source_missing | is_lead_missing[:, None, :, None]
