"""The quality flags, and the limits that the checks use. CO is in mg/m³, and the other pollutants are in µg/m³."""

from collections.abc import Callable, Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from airq_core.aqi.dust import PM10_INDEX, PM25_INDEX
from airq_core.domain.variables import POLLUTANTS, Resolution
from airq_core.tabular.validation.ranges import CEILINGS

# An index of the leading axes of [row, ..., pollutant], as np.nonzero returns it.
ArrayIndex = tuple[NDArray, ...]
# Returns the median of the neighbouring places at the time of each indexed row, as [case, pollutant]. NaN is unknown.
NeighbourLookup = Callable[[ArrayIndex], NDArray]


class QualityFlag(IntEnum):
    """Why a value is excluded. If several reasons apply, the first is reported."""

    NONE = 0
    IMPOSSIBLE = 1  # negative, or above the pollutant's ceiling
    SENTINEL = 2  # a logger's code for a missing value
    MISMATCH = 3  # PM2.5 and PM10 contradict each other
    SPIKE = 4  # an isolated jump
    STUCK = 5  # constant for too long
    SATURATED = 6  # at the analyser's full scale
    TOO_LOW = 7  # PM far below that of the neighbours


def _to_pollutant_array(values_by_pollutant: Mapping[str, float]) -> NDArray:
    """Return the values as a [pollutant] array, in the order of POLLUTANTS."""
    return np.array([values_by_pollutant[name] for name in POLLUTANTS])


SO2_INDEX = POLLUTANTS.index("so2")
NO2_INDEX = POLLUTANTS.index("no2")
CO_INDEX = POLLUTANTS.index("co")
PARTICLE_INDICES = [PM25_INDEX, PM10_INDEX]

MAX_CONCENTRATIONS = _to_pollutant_array(CEILINGS)
# What loggers write for a missing value. A dust storm may pass through the same numbers.
SENTINELS = {name: (99, 99.9, 99.99) if name == "co" else (999, 999.9, 9_999, 9_999.9) for name in POLLUTANTS}

# A spike exceeds SPIKE_FACTOR times the highest of the RECENT_STEP_COUNT previous steps, by its margin.
SPIKE_FACTOR = 3
RECENT_STEP_COUNT = 4
SPIKE_MARGINS = _to_pollutant_array({"pm25": 150, "pm10": 400, "so2": 500, "no2": 200, "co": 8, "o3": 200})

# Clean air can give the same reading for days, so only repeats above these levels count as a stuck sensor.
MIN_STUCK_LEVELS = _to_pollutant_array({"pm25": 15, "pm10": 25, "so2": 25, "no2": 20, "co": 1.5, "o3": 20})
STUCK_STEP_COUNT: dict[Resolution, int] = {"hourly": 12, "daily": 5}
# The noise of a stuck analyser: a fraction of a high value, and µg/m³ around a low one.
HIGH_JITTER_FRACTION = 0.016
LOW_JITTER = 4
# Above these levels, real air does not stay within HIGH_JITTER_FRACTION for STUCK_STEP_COUNT hours.
MIN_PLATEAU_LEVELS = _to_pollutant_array({"pm25": 400, "pm10": 600, "so2": 500, "no2": 400, "co": 15, "o3": 400})

# A saturated or failed analyser reports its full scale, usually 985 or 1,000 µg/m³, or ten times that.
FULL_SCALE_RANGES = ((980, 1_002), (9_980, 10_002))
# PM2.5 above this comes from dust, which is coarse, or from smoke, which raises CO or SO2.
EXTREME_PM25 = 400

# Upper limits of PM2.5 and PM10 for an analyser that may be reading low. The weaker the evidence, the lower the limit.
LOW_PARTICLE_LIMITS = (35, 50)
VERY_LOW_PARTICLE_LIMITS = (15, 25)
MIN_SMOG_PM25 = 75

# For how many more steps a flag holds while its value stays within the jitter.
FLAG_HOLD_STEPS: dict[Resolution, int] = {"hourly": 12, "daily": 0}
# How many earlier hours or days a flag can depend on.
FLAG_LOOKBACK_STEPS: dict[Resolution, int] = {
    resolution: max(step_count - 1, RECENT_STEP_COUNT) + FLAG_HOLD_STEPS[resolution]
    for resolution, step_count in STUCK_STEP_COUNT.items()
}
