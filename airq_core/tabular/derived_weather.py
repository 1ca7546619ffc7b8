"""Weather fields that are computed from others: wind from its components, and one measure of humidity from another.

Vapour pressure over water follows the Magnus formula, with the coefficients of Alduchov and Eskridge (1996).
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

# The eastward and northward components of each wind, by the fields for its speed and direction.
WIND_COMPONENTS = {
    ("wind_speed", "wind_direction"): ("eastward_wind", "northward_wind"),
    ("wind_speed_100m", "wind_direction_100m"): ("eastward_wind_100m", "northward_wind_100m"),
}
# The degrees anticlockwise from east to a grid's x axis. Where it is given, the components follow the grid's axes.
GRID_ROTATION = "grid_rotation"

_MAGNUS_HPA = 6.1094
_MAGNUS_FACTOR = 17.625
_MAGNUS_CELSIUS = 243.04
_MOLAR_MASS_RATIO = 622.0  # of water to dry air, in g/kg


def compute_wind(eastward: NDArray, northward: NDArray, rotation: NDArray | float = 0.0) -> tuple[NDArray, NDArray]:
    """Return the speed, and the degrees that the wind blows from, for components on axes turned by `rotation`.

    >>> [value.item() for value in compute_wind(np.array([3.0]), np.array([4.0]))]
    [5.0, 216.87]
    """
    direction = np.degrees(np.arctan2(-eastward, -northward)) - rotation
    return np.hypot(eastward, northward).round(3), direction.round(3) % 360


def compute_relative_humidity(temperature: NDArray, dew_point: NDArray) -> NDArray:
    """Return the relative humidity in %, from temperatures in °C."""
    return 100 * _compute_saturation_pressure(dew_point) / _compute_saturation_pressure(temperature)


def derive_weather(quantities: Mapping[str, NDArray]) -> dict[str, NDArray]:
    """Return the wind, dew point and humidity that `quantities` determine. A value that they give is not replaced.

    All arrays have one shape, and are in the stored units, with moisture in g/kg.
    """
    derived: dict[str, NDArray] = {}
    for fields, (eastward, northward) in WIND_COMPONENTS.items():
        if eastward in quantities and northward in quantities:
            rotation = np.nan_to_num(quantities.get(GRID_ROTATION, 0.0))
            wind = compute_wind(quantities[eastward], quantities[northward], rotation)
            derived.update(zip(fields, wind, strict=True))
    with np.errstate(all="ignore"):  # a placeholder of 0 gives NaN, or a value that validation masks
        vapor_pressure = _compute_vapor_pressure(quantities)
        if vapor_pressure is not None:
            exponent = np.log(vapor_pressure / _MAGNUS_HPA)
            derived["dew_point"] = _MAGNUS_CELSIUS * exponent / (_MAGNUS_FACTOR - exponent)
            if "temperature" in quantities:
                saturation_pressure = _compute_saturation_pressure(quantities["temperature"])
                derived["humidity"] = np.minimum(100 * vapor_pressure / saturation_pressure, 100)
                derived["dew_point"] = np.where(
                    vapor_pressure > saturation_pressure, quantities["temperature"], derived["dew_point"]
                )
    for name in derived.keys() & quantities.keys():
        derived[name] = np.where(np.isnan(quantities[name]), derived[name], quantities[name])
    return derived


def _compute_saturation_pressure(temperature: NDArray) -> NDArray:
    """Return the saturation vapour pressure in hPa at `temperature` in °C."""
    return _MAGNUS_HPA * np.exp(_MAGNUS_FACTOR * temperature / (_MAGNUS_CELSIUS + temperature))


def _compute_vapor_pressure(quantities: Mapping[str, NDArray]) -> NDArray | None:
    """Return the vapour pressure in hPa from the first measure of humidity in `quantities` that gives it, or None."""
    if "dew_point" in quantities:
        return _compute_saturation_pressure(quantities["dew_point"])
    if "humidity" in quantities and "temperature" in quantities:
        return quantities["humidity"] / 100 * _compute_saturation_pressure(quantities["temperature"])
    mixing_ratio = quantities.get("water_vapor_mixing_ratio")
    if mixing_ratio is None and "specific_humidity" in quantities:
        mixing_ratio = quantities["specific_humidity"] / (1 - quantities["specific_humidity"] / 1e3)
    if mixing_ratio is None or "pressure" not in quantities:
        return None
    return quantities["pressure"] * mixing_ratio / (_MOLAR_MASS_RATIO + mixing_ratio)
