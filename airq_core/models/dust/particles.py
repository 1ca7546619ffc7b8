"""Read the hourly particle observations that the dust model uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.dust import MAX_DUST_FINE_FRACTION, PM10_INDEX, PM25_INDEX, is_dust_hour
from airq_core.clock import HOUR
from airq_core.history import History

LOOKBACK_HOURS = 18
MAX_FILLED_HOURS = 2
RECENT_PEAK_HOURS = 12
MIN_DUSTY_PM10 = 280  # µg/m³: a weak event, below the level of a dust hour
MAX_SMOG_COARSE = 100  # µg/m³: coarse PM in smog counts only up to this
BACKGROUND_COARSE = 35  # µg/m³
_LOG_SHIFT = 20  # µg/m³
_LOAD_SCALE = 150  # µg/m³


def compute_load(concentration: NDArray) -> NDArray:
    """Convert coarse PM in µg/m³ to a load, which is near 0 in clean air and grows as its log in dust.

    >>> compute_load(np.array([0, 50, 400, 2000])).round(2).tolist()
    [0.0, 0.05, 1.05, 2.59]
    """
    return np.log(1 + np.square(concentration / _LOAD_SCALE)) / 2


@dataclass(frozen=True)
class ParticleFields:
    """The state of each place at each origin. Fields are 0 where `is_reporting` is false."""

    is_reporting: NDArray  # [origin, place]: whether both sizes were observed within MAX_FILLED_HOURS
    dust_pm10: (
        NDArray  # [origin, place]: the newest PM10 in µg/m³ if it is over MIN_DUSTY_PM10 and mostly coarse, else 0
    )
    # [field, origin, place] coarse PM in µg/m³: now; its recent peak; twice its rise in three hours and in one;
    # LOOKBACK_HOURS earlier; twice its fall in three hours.
    concentrations: NDArray
    # [field, origin, place], all near 0 in clean air: the fine fraction, the log of coarse PM, and its 3-hour change.
    anomalies: NDArray

    @classmethod
    def from_history(cls, history: History, places: Sequence[str], origins: pd.DatetimeIndex) -> Self:
        """Compute the fields from the hours up to each of `origins`. A short gap takes the previous hour's value."""
        hour_count = LOOKBACK_HOURS + MAX_FILLED_HOURS + 1
        hours = read_particle_hours(history, places, origins, np.arange(1 - hour_count, 1))
        for _ in range(MAX_FILLED_HOURS):
            hours[1:] = np.where(np.isnan(hours[1:]), hours[:-1], hours[1:])
        hours_by_lag = hours[::-1]
        pm25 = hours_by_lag[..., PM25_INDEX]
        pm10 = hours_by_lag[..., PM10_INDEX]
        coarse = np.maximum(pm10 - pm25, 0)
        coarse = np.where(pm25 < MAX_DUST_FINE_FRACTION * pm10, coarse, np.minimum(coarse, MAX_SMOG_COARSE))
        coarse = np.where(np.isnan(coarse), coarse[0], coarse)
        now = coarse[0]
        concentrations = [
            now,
            coarse[: RECENT_PEAK_HOURS + 1].max(axis=0),
            2 * np.maximum(now - coarse[3], 0),
            2 * np.maximum(now - coarse[1], 0),
            coarse[LOOKBACK_HOURS],
            2 * np.maximum(coarse[3] - now, 0),
        ]
        anomalies = [
            np.minimum(pm25[0] / np.maximum(pm10[0], 1), 1) - MAX_DUST_FINE_FRACTION,
            np.log((now + _LOG_SHIFT) / (BACKGROUND_COARSE + _LOG_SHIFT)),
            np.log((now + _LOG_SHIFT) / (coarse[3] + _LOG_SHIFT)),
        ]
        dust_pm10 = np.where(is_dust_hour(hours_by_lag[0], MIN_DUSTY_PM10), pm10[0], 0)
        return cls(np.isfinite(now), dust_pm10, np.nan_to_num(concentrations), np.nan_to_num(anomalies))


def read_particle_hours(
    history: History, places: Sequence[str], origins: pd.DatetimeIndex, offsets: NDArray
) -> NDArray:
    """Return float32 [offset, origin, place, (PM2.5, PM10)] at `offsets` hours from each origin.

    Both sizes are NaN where either is missing.
    """
    panel = history.hourly
    rows = offsets[:, None] + ((origins - panel.start) // HOUR).to_numpy()
    columns = np.array([panel.city_indices.get(place, -1) for place in places], int)
    is_stored = (rows >= 0) & (rows < len(panel.values))
    hours = np.full((*rows.shape, len(places), 2), np.nan, np.float32)
    if is_stored.any() and panel.cities:
        distinct_rows, row_indices = np.unique(rows[is_stored], return_inverse=True)
        values = panel.values[distinct_rows, :, : PM10_INDEX + 1][:, columns].astype(np.float32)
        values[np.isnan(values).any(axis=-1) | (columns < 0)] = np.nan
        hours[is_stored] = values[row_indices]
    return hours
