"""The outputs of the dust model, and their physical prior, which needs no training data.

An output is the log-odds that the PM10 of some dust hour up to a lead exceeds a level.
"""

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import DUST_MIN_PM10
from airq_core.models.dust.features import DustFeatures
from airq_core.models.dust.guidance import GUIDANCE_LEADS
from airq_core.models.dust.particles import MIN_DUSTY_PM10
from airq_core.models.dust.regions import PATH_DISTANCES_KM

DUST_LEADS = GUIDANCE_LEADS  # hours
# µg/m³. The level below DUST_MIN_PM10 is never published: it lets weak events, which are common, inform the network.
PM10_LEVELS = np.array([MIN_DUSTY_PM10, DUST_MIN_PM10, 700, 1400])
DUST_LEVEL_INDEX = 1

TRANSPORT_SPEED_KMH = 35  # typical of a cold front
CLEAN_AIR_LOG_ODDS_PER_HOUR = -8
MAX_EXPOSURE_HOURS = 15  # the odds grow with the lead only for as long as a plume takes to pass
LOG_ODDS_PER_TRANSPORT_LOAD = 6
LOG_ODDS_PER_OWN_LOAD = 2
LOG_ODDS_PER_GUIDANCE_LOAD = 1
LOG_ODDS_PER_LOG_LEVEL = -2
TRANSPORT_LOAD_PER_LOG_LEVEL = -0.2  # a higher level needs a higher load upwind
# However much dust is upwind, it may settle or pass by, so its log-odds saturate at this value.
MAX_TRANSPORT_LOG_ODDS = 8


def compute_prior_log_odds(features: DustFeatures) -> NDArray:
    """Return float32 [origin, place, DUST_LEADS, PM10_LEVELS] log-odds from simple transport.

    They grow with the present load at the place, with that within the distance that a front covers by the lead, and
    with forecast coarse PM. A forecast wind changes which bearings count.
    """
    distance_indices = np.abs(PATH_DISTANCES_KM - TRANSPORT_SPEED_KMH * DUST_LEADS[:, None]).argmin(axis=1)
    transport_loads = (features.transport_loads + features.wind_changes)[..., distance_indices, 0]
    log_levels = np.log(PM10_LEVELS / DUST_MIN_PM10)
    effective_loads = transport_loads[..., None] + TRANSPORT_LOAD_PER_LOG_LEVEL * log_levels
    linear_log_odds = LOG_ODDS_PER_TRANSPORT_LOAD * np.maximum(effective_loads, 0)
    log_odds = MAX_TRANSPORT_LOG_ODDS * np.tanh(linear_log_odds / MAX_TRANSPORT_LOG_ODDS)
    log_odds += LOG_ODDS_PER_OWN_LOAD * features.loads[..., :1, :1]
    log_odds += LOG_ODDS_PER_GUIDANCE_LOAD * features.guidance_loads[..., None]
    log_exposures = np.log(np.minimum(DUST_LEADS, MAX_EXPOSURE_HOURS))[:, None]
    log_odds += CLEAN_AIR_LOG_ODDS_PER_HOUR + log_exposures + LOG_ODDS_PER_LOG_LEVEL * log_levels
    return log_odds.astype(np.float32)
