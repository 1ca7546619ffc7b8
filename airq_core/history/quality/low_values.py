"""Finding PM analysers that read too low, from the place's own series together with its neighbours."""

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX, has_dust_signature
from airq_core.domain.variables import Resolution
from airq_core.history.quality.definitions import (
    CO_INDEX,
    LOW_JITTER,
    LOW_PARTICLE_LIMITS,
    MIN_SMOG_PM25,
    NO2_INDEX,
    PARTICLE_INDICES,
    STUCK_STEP_COUNT,
    VERY_LOW_PARTICLE_LIMITS,
    ArrayIndex,
    NeighbourLookup,
)
from airq_core.history.quality.series_checks import find_indices, is_flat

# The gases that accompany smog.
TRACER_INDICES = [NO2_INDEX, CO_INDEX]


def find_low_particles(
    values: NDArray, steps: NDArray, resolution: Resolution, repeat_mask: NDArray, get_neighbours: NeighbourLookup
) -> ArrayIndex:
    """Return the index of each low PM value that both the neighbours and the place's own series contradict.

    A clean front, a mountain or a coast also gives low PM beside smog, but its gases are low and its PM varies.
    `repeat_mask` marks the `values` that have been constant for STUCK_STEP_COUNT steps.
    """
    both_sizes_repeat = repeat_mask[..., PM25_INDEX] & repeat_mask[..., PM10_INDEX]
    has_gases = (values[..., CO_INDEX] >= 0.6) & (values[..., NO2_INDEX] >= 12)
    max_pm25, max_pm10 = LOW_PARTICLE_LIMITS
    has_low_size = (values[..., PM25_INDEX] <= max_pm25) | (values[..., PM10_INDEX] <= max_pm10)
    index = find_indices(has_low_size & (has_gases | both_sizes_repeat))
    current = values[index]

    # The evidence from the place's own series, each as [case, particle size].
    particles = current[:, PARTICLE_INDICES]
    is_low = particles <= LOW_PARTICLE_LIMITS
    is_very_low = particles <= VERY_LOW_PARTICLE_LIMITS
    is_low_with_gases = is_low & has_gases[index][:, None]
    is_constant = is_low & both_sizes_repeat[index][:, None]
    has_high_gases = (current[:, CO_INDEX] >= 0.8) & (current[:, NO2_INDEX] >= 25)
    contradicts_gases = is_very_low & has_high_gases[:, None]
    has_dropped = is_low_with_gases & _has_sudden_drop(values, steps, index)
    is_nearly_constant = np.zeros(is_low.shape, bool)
    tolerance = np.where(is_very_low, LOW_JITTER, LOW_JITTER / 2)[is_low_with_gases]
    particle_index = _select_particles(index, is_low_with_gases)
    is_nearly_constant[is_low_with_gases] = is_flat(
        values, steps, particle_index, tolerance, STUCK_STEP_COUNT[resolution]
    )

    is_suspect = (is_constant | contradicts_gases | has_dropped | is_nearly_constant).any(axis=1)
    neighbours = np.full(current.shape, np.nan)
    neighbours[is_suspect] = get_neighbours(tuple(axis[is_suspect] for axis in index))
    expected = neighbours[:, PARTICLE_INDICES]
    neighbours_have_smog = (neighbours[:, PM25_INDEX] >= MIN_SMOG_PM25) & ~has_dust_signature(neighbours)
    has_cleaner_gases = (current[:, TRACER_INDICES] < 0.6 * neighbours[:, TRACER_INDICES]).any(axis=1)
    shares_smog = (neighbours_have_smog & ~has_cleaner_gases)[:, None]

    # The weaker the place's own evidence, the further below the neighbours its value must be.
    is_too_low = (is_constant | has_dropped) & (expected >= np.maximum(3 * particles, LOW_PARTICLE_LIMITS))
    is_too_low |= is_nearly_constant & shares_smog & (expected >= 4 * particles)
    is_too_low |= contradicts_gases & shares_smog & (expected >= 8 * particles)
    return _select_particles(index, is_too_low)


def _select_particles(index: ArrayIndex, mask: NDArray) -> ArrayIndex:
    """Return the full index of the values that `mask` [case, particle size] selects among the rows of `index`."""
    cases, sizes = np.nonzero(mask)
    return (*(axis[cases] for axis in index), np.take(PARTICLE_INDICES, sizes))


def _has_sudden_drop(values: NDArray, steps: NDArray, index: ArrayIndex) -> NDArray:
    """Return [case, particle size]: whether PM fell to at most a quarter in one step, while CO and NO2 kept 80%.

    The previous value must be at least LOW_PARTICLE_LIMITS, and must not be dust.
    """
    rows, *other_axes = index
    current = values[index]
    previous_rows = np.maximum(rows - 1, 0)
    previous = values[previous_rows, *other_axes]
    keeps_gases = (current[:, TRACER_INDICES] >= 0.8 * previous[:, TRACER_INDICES]).all(axis=1)
    is_adjacent = steps[rows] - steps[previous_rows] == 1
    has_fallen = previous[:, PARTICLE_INDICES] >= np.maximum(4 * current[:, PARTICLE_INDICES], LOW_PARTICLE_LIMITS)
    return has_fallen & (keeps_gases & is_adjacent & ~has_dust_signature(previous))[:, None]
