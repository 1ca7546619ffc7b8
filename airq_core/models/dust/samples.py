"""Convert the dust model's probabilities to hourly arrival probabilities, and to samples of PM10 in a dust event.

Every array starts with the axis [case], which is one origin and one place.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from airq_core.models.dust.prior import DUST_LEADS, DUST_LEVEL_INDEX, PM10_LEVELS

SAMPLE_COUNT = 64
SAMPLE_HOURS = 96  # by then, an event that arrives at the last of DUST_LEADS has decayed
MAX_ARRIVAL_PROBABILITY = 0.99  # 1 is reserved for dust that is present
MAX_PEAK_PM10 = 3500  # µg/m³, on arrival
PEAK_LEAD_INDEX = DUST_LEADS.tolist().index(24)
# PM10 decays exponentially to the background. Its time constant is log-logistic, and shorter for a higher peak.
BACKGROUND_PM10 = 70
MEDIAN_DECAY_HOURS = 8
DECAY_REFERENCE_PM10 = 600
DECAY_PEAK_EXPONENT = -0.3
DECAY_LOG_SCALE = 0.5
PRESENT_LOG_SCALE = 0.1  # of the next hour's PM10 around the present one


def interpolate_arrival_probabilities(exceedance: NDArray, present_pm10: NDArray, leads: NDArray) -> NDArray:
    """Return the [..., lead] probability that dust has arrived by each of `leads`, in hours.

    The arguments are the fields of `DustPrediction`. The probability is linear between `DUST_LEADS` and constant after
    them. It is 1 where dust is present.
    """
    knots = [0, *DUST_LEADS]
    interpolation = np.array([np.interp(leads, knots, basis) for basis in np.eye(len(knots))[1:]])
    probabilities = np.minimum(exceedance[..., 0], MAX_ARRIVAL_PROBABILITY) @ interpolation
    return np.where(present_pm10[..., None] > 0, 1, probabilities)


def sample_dust_pm10(exceedance: NDArray, present_pm10: NDArray) -> NDArray:
    """Return float32 [case, sample, hour] PM10 for 1 to `SAMPLE_HOURS` hours ahead, given that dust arrives.

    The arguments are the fields of `DustPrediction`. The samples are equally likely and deterministic. Each is 0 until
    its arrival, where it peaks, and then decays. Dust that is present decays from its observed value.
    """
    arrival_draws, peak_draws, decay_draws = _draw_uniform_samples()
    hours = np.arange(1, SAMPLE_HOURS + 1)
    arrived = interpolate_arrival_probabilities(exceedance, present_pm10, hours[: DUST_LEADS[-1]])
    arrival_hours = 1 + (arrived[:, None] < arrival_draws[:, None] * arrived[:, -1:, None]).sum(axis=-1)

    peak_exceedance = exceedance[:, PEAK_LEAD_INDEX] / np.maximum(exceedance[:, PEAK_LEAD_INDEX, :1], 1e-9)
    log_levels = np.log([*PM10_LEVELS[DUST_LEVEL_INDEX:] + 1, MAX_PEAK_PM10])
    peaks = np.exp([np.interp(peak_draws, [*(1 - row), 1], log_levels) for row in peak_exceedance])
    is_present = present_pm10[:, None] > 0
    peaks = np.where(is_present, present_pm10[:, None] * _compute_odds(peak_draws) ** PRESENT_LOG_SCALE, peaks)

    decay_hours = MEDIAN_DECAY_HOURS * (peaks / DECAY_REFERENCE_PM10) ** DECAY_PEAK_EXPONENT
    decay_hours *= _compute_odds(decay_draws) ** DECAY_LOG_SCALE
    elapsed_hours = (hours - arrival_hours[..., None]).astype(np.float32)
    decay = np.exp(-np.maximum(elapsed_hours, 0) / decay_hours[..., None].astype(np.float32))
    pm10 = BACKGROUND_PM10 + (peaks[..., None] - BACKGROUND_PM10).astype(np.float32) * decay
    return np.where(elapsed_hours >= 0, pm10, 0)


def _compute_odds(probabilities: NDArray) -> NDArray:
    return probabilities / (1 - probabilities)


@cache
def _draw_uniform_samples() -> NDArray:
    """Return [3, sample] points of a rank-1 lattice in the unit cube, whose margins are evenly spaced."""
    return (np.outer([1, 19, 27], np.arange(SAMPLE_COUNT)) % SAMPLE_COUNT + 0.5) / SAMPLE_COUNT
