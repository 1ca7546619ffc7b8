"""Distinguish dust from smog, because heavy-pollution plans treat them differently."""

from numpy.typing import NDArray

from airq_core.domain.variables import DUST_HOUR_MAX_FINE_FRACTION, DUST_MIN_PM10, POLLUTANTS

PM25_INDEX = POLLUTANTS.index("pm25")
PM10_INDEX = POLLUTANTS.index("pm10")
DUST_PM10_THRESHOLD = 150  # µg/m³
# The ratio of PM2.5 to PM10 is about 0.75 in smog, and about 0.2 in a dust storm.
MAX_DUST_FINE_FRACTION = 0.5


def has_dust_signature(concentrations: NDArray) -> NDArray:
    """Return where [..., pollutant] `concentrations` have high and mostly coarse PM10. False if PM2.5 is missing."""
    pm25 = concentrations[..., PM25_INDEX]
    pm10 = concentrations[..., PM10_INDEX]
    return (pm10 > DUST_PM10_THRESHOLD) & (pm25 < MAX_DUST_FINE_FRACTION * pm10)


def is_dust_hour(concentrations: NDArray, min_pm10: float = DUST_MIN_PM10) -> NDArray:
    """Return where hourly [..., pollutant] `concentrations` are the event that `p_dust` forecasts. False if missing."""
    pm25 = concentrations[..., PM25_INDEX]
    pm10 = concentrations[..., PM10_INDEX]
    return (pm10 > min_pm10) & (pm25 < DUST_HOUR_MAX_FINE_FRACTION * pm10)


def is_dust_dominated(concentrations: NDArray, primary_mask: NDArray) -> NDArray:
    """Return where dust sets the AQI: there is a dust signature, and PM10 is a primary pollutant.

    Both arrays are [..., pollutant]. A tie counts, because a storm may take PM2.5 to the top of the scale too.
    """
    return has_dust_signature(concentrations) & primary_mask[..., PM10_INDEX]
