"""Quality checks that need only the six pollutants of one time and place. `values` is always [..., pollutant]."""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX, has_dust_signature
from airq_core.domain.variables import POLLUTANTS
from airq_core.history.quality.definitions import (
    CO_INDEX,
    EXTREME_PM25,
    FULL_SCALE_RANGES,
    HIGH_JITTER_FRACTION,
    MAX_CONCENTRATIONS,
    PARTICLE_INDICES,
    SENTINELS,
    SO2_INDEX,
    SPIKE_MARGINS,
)


def mask_suspect_values(values: NDArray) -> NDArray:
    """Return `values` with NaN for invalid and saturated ones, so that one fault is never evidence for another."""
    return np.where(is_saturated(values), np.nan, mask_invalid_values(values))


def mask_invalid_values(values: NDArray) -> NDArray:
    """Return a copy of `values` with NaN for out-of-range values, sentinels, and PM that the other size contradicts."""
    values = np.where(is_out_of_range(values) | is_sentinel(values), np.nan, values)
    pm25 = values[..., PM25_INDEX]
    pm10 = values[..., PM10_INDEX]
    # Smog and smoke bring CO or SO2. With those, it is PM10 that reads low, and the smog must not be hidden.
    is_from_combustion = pm25 < np.fmax(150 * values[..., CO_INDEX], 6 * values[..., SO2_INDEX])
    pm25[has_excess_pm25(values) & ~is_from_combustion] = np.nan
    pm10[pm10 > np.maximum(100 * pm25, SPIKE_MARGINS[PM10_INDEX])] = np.nan  # even dust is a few percent PM2.5
    return values


def is_out_of_range(values: NDArray) -> NDArray:
    """Return [..., pollutant]: whether a value is negative or above its pollutant's ceiling."""
    return (values < 0) | (values > MAX_CONCENTRATIONS)


def is_sentinel(values: NDArray) -> NDArray:
    """Return [..., pollutant]: whether a value equals a logger's code for a missing value."""
    return np.stack([np.isin(values[..., index], SENTINELS[name]) for index, name in enumerate(POLLUTANTS)], axis=-1)


def is_saturated(values: NDArray) -> NDArray:
    """Return [..., pollutant]: whether a value is in FULL_SCALE_RANGES, or is PM with both sizes equal and extreme.

    Extreme PM is exempt if CO or SO2 is high enough to indicate smoke.
    """
    saturated_mask = np.zeros(values.shape, bool)
    for minimum, maximum in FULL_SCALE_RANGES:
        saturated_mask |= (minimum <= values) & (values <= maximum)
    pm25 = values[..., PM25_INDEX]
    so2 = np.where(saturated_mask[..., SO2_INDEX], np.nan, values[..., SO2_INDEX])
    max_smoke_pm25 = np.fmax(250 * values[..., CO_INDEX], 15 * so2)
    shares_full_scale = has_equal_extremes(values) & (pm25 > max_smoke_pm25)
    is_smoke = (pm25 > EXTREME_PM25) & (pm25 <= max_smoke_pm25)
    saturated_mask[..., PARTICLE_INDICES] |= shares_full_scale[..., None]
    saturated_mask[..., PARTICLE_INDICES] &= ~is_smoke[..., None]
    return saturated_mask


def has_excess_pm25(values: NDArray) -> NDArray:
    """Return [...]: whether PM2.5 is far above PM10, of which it is a part.

    The margin is wide because the two come from different instruments and, in a city's mean, different stations.
    """
    return values[..., PM25_INDEX] > 2 * values[..., PM10_INDEX] + 50


def has_equal_extremes(values: NDArray) -> NDArray:
    """Return [...]: whether PM2.5 is extreme and equals PM10, as when both analysers are at the same full scale."""
    pm25 = values[..., PM25_INDEX]
    return (pm25 > EXTREME_PM25) & (np.abs(pm25 - values[..., PM10_INDEX]) <= HIGH_JITTER_FRACTION * pm25)


def is_dust_storm(values: NDArray) -> NDArray:
    """Return [...]: whether there is a dust signature, with trusted PM2.5 above 100 µg/m³ and more than CO explains.

    PM10 may then really be at full scale.
    """
    pm25 = mask_suspect_values(values)[..., PM25_INDEX]
    return has_dust_signature(values) & (pm25 > np.fmax(250 * values[..., CO_INDEX], 100))
