"""Flagging negative and high values, while accepting real dust storms, smoke and fireworks.

`current` is [case, pollutant], and `recent` is [lag, case, pollutant]: the previous steps, without suspect values.
"""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX, has_dust_signature
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.history.quality.definitions import (
    CO_INDEX,
    EXTREME_PM25,
    PARTICLE_INDICES,
    SO2_INDEX,
    SPIKE_FACTOR,
    SPIKE_MARGINS,
    ArrayIndex,
    NeighbourLookup,
    QualityFlag,
)
from airq_core.history.quality.row_checks import (
    has_equal_extremes,
    has_excess_pm25,
    is_dust_storm,
    is_out_of_range,
    is_saturated,
    is_sentinel,
    mask_invalid_values,
    mask_suspect_values,
)
from airq_core.history.quality.series_checks import find_indices, get_recent_values


def flag_high_values(
    values: NDArray, steps: NDArray, resolution: Resolution, get_neighbours: NeighbourLookup | None
) -> NDArray:
    """Return the IMPOSSIBLE, SENTINEL, MISMATCH, SPIKE and SATURATED flags of `values`, as uint8 in its shape.

    With `get_neighbours`, PM that the neighbours confirm keeps no flag other than IMPOSSIBLE.
    """
    # Only rows with a negative or high value are examined, and they are few.
    is_candidate = has_excess_pm25(values)
    is_candidate.flat[np.flatnonzero((values < 0) | (values > SPIKE_MARGINS)) // len(POLLUTANTS)] = True
    index = find_indices(is_candidate)
    current = values[index]
    recent = mask_suspect_values(get_recent_values(values, steps, index))

    case_flags = _classify_cases(current, recent, resolution)
    if get_neighbours:
        _clear_confirmed_flags(case_flags, current, index, get_neighbours)
    flags = np.zeros(values.shape, np.uint8)
    flags[index] = case_flags
    return flags


def _classify_cases(current: NDArray, recent: NDArray, resolution: Resolution) -> NDArray:
    """Return [case, pollutant]: the first flag that applies to each value of `current`, judged by its own series.

    Values without a flag get NONE. Only hourly values can be a SPIKE.
    """
    recent_max = np.fmax.reduce(recent)
    is_isolated = ~_is_supported_by_other_size(current, recent)
    is_near_recent = current <= SPIKE_FACTOR * recent_max

    is_jump = current > SPIKE_FACTOR * recent_max + SPIKE_MARGINS
    # The core of a dust storm follows its edge, so PM may jump once there is dust.
    is_jump[:, PARTICLE_INDICES] &= ~has_dust_signature(recent)[..., None].any(axis=0)
    is_spike = is_jump & is_isolated
    is_spike[:, PARTICLE_INDICES] |= _is_unexplained_rise(current, recent, is_jump[:, PM25_INDEX])[:, None]

    sentinel_mask = is_sentinel(current)
    masks_by_flag = {
        QualityFlag.IMPOSSIBLE: is_out_of_range(current),
        QualityFlag.SENTINEL: sentinel_mask & is_isolated & ~is_near_recent,
        QualityFlag.MISMATCH: np.isnan(mask_invalid_values(current)) & ~np.isnan(current) & ~sentinel_mask,
        QualityFlag.SPIKE: is_spike & (resolution == "hourly"),  # a day may be many times the previous one
        QualityFlag.SATURATED: is_saturated(current) & is_isolated & ~_is_plausible_peak(current, recent),
    }
    return np.select(list(masks_by_flag.values()), list(masks_by_flag), QualityFlag.NONE)


def _clear_confirmed_flags(
    case_flags: NDArray, current: NDArray, index: ArrayIndex, get_neighbours: NeighbourLookup
) -> None:
    """Clear `case_flags` other than IMPOSSIBLE, in place, for PM that is at most twice the neighbours' median."""
    suspect_cases = np.flatnonzero((case_flags[:, PARTICLE_INDICES] > QualityFlag.IMPOSSIBLE).any(axis=1))
    if not len(suspect_cases):
        return
    neighbour_medians = get_neighbours(tuple(axis[suspect_cases] for axis in index))
    is_confirmed = np.zeros(current.shape, bool)
    is_confirmed[suspect_cases] = current[suspect_cases] <= 2 * neighbour_medians
    is_confirmed[:, SO2_INDEX:] = False  # gases are local, so neighbours confirm only particles
    case_flags[is_confirmed & (case_flags != QualityFlag.IMPOSSIBLE)] = QualityFlag.NONE


def _is_supported_by_other_size(current: NDArray, recent: NDArray) -> NDArray:
    """Return [case, pollutant]: whether the other particle size agrees with a high PM value. Gases are False.

    Dust and fireworks arrive within an hour, but they show in both sizes.
    """
    trusted = mask_suspect_values(current)
    recent_min_pm25 = np.fmin.reduce(recent[..., PM25_INDEX])
    is_supported = np.zeros(current.shape, bool)
    is_supported[:, PM25_INDEX] = trusted[:, PM10_INDEX] > current[:, PM25_INDEX] / 2
    is_supported[:, PM10_INDEX] = trusted[:, PM25_INDEX] > recent_min_pm25 + current[:, PM10_INDEX] / 50
    return is_supported


def _is_plausible_peak(current: NDArray, recent: NDArray) -> NDArray:
    """Return [case, pollutant]: whether high `recent` values or dust explain a full-scale value of `current`."""
    is_plausible = current <= 2 * np.fmax.reduce(recent)
    is_continuing_dust = has_dust_signature(current) & has_dust_signature(recent).any(axis=0)
    is_plausible[:, PARTICLE_INDICES] |= is_continuing_dust[:, None]
    is_plausible[:, PM10_INDEX] |= is_dust_storm(current)
    return is_plausible


def _is_unexplained_rise(current: NDArray, recent: NDArray, is_pm25_jump: NDArray) -> NDArray:
    """Return [case]: whether both particle sizes rise steeply, too fine for dust and without the gases of smoke.

    PM2.5 must either jump (`is_pm25_jump` [case]), and be extreme and fine or rise as much as PM10, or double to an
    extreme that equals PM10. Smoke adds about 300 µg/m³ of PM2.5 for 1 mg/m³ of CO, and fireworks about 10 for 1 µg/m³
    of SO2.
    """
    pm25 = current[:, PM25_INDEX]
    rise = current - np.fmin.reduce(recent)
    pm25_rise = rise[:, PM25_INDEX]
    lacks_gases = pm25_rise > np.fmax(1_000 * rise[:, CO_INDEX], 50 * rise[:, SO2_INDEX])
    is_fine = (pm25 > EXTREME_PM25) & (pm25 > 0.8 * current[:, PM10_INDEX]) & ~has_excess_pm25(current)
    doubles_to_equal_extremes = has_equal_extremes(current) & (pm25 > 2 * np.fmax.reduce(recent[..., PM25_INDEX]))
    # One saturated station raises both sizes by the same amount in a city's published mean.
    rises_equally = np.abs(pm25_rise - rise[:, PM10_INDEX]) <= 0.15 * pm25_rise
    return lacks_gases & ((is_pm25_jump & (is_fine | rises_equally)) | doubles_to_equal_extremes)
