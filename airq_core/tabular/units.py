"""The accepted units of each variable, and conversion to the stored unit. To accept another one, add it to `UNITS`.

A unit's key is its text after `headings.normalize_heading`: "ugm3" for µg/m³, and "01c" for 0.1 °C.
"""

from collections.abc import Mapping
from typing import Any

# Each of these tables maps a unit to the factor that converts it to the stored unit.
_MASS_UNITS = {
    **dict.fromkeys(("ugm3", "ugm", "微克立方米", "微克每立方米"), 1.0),  # GBK has no ³, so Excel drops it
    **dict.fromkeys(("mgm3", "mgm", "毫克立方米", "毫克每立方米"), 1e3),
    **dict.fromkeys(("microgramsm3", "microgramm3"), 1.0),
    "kgm3": 1e9,
}

# Mixing ratios are converted at 25 °C and 1013.25 hPa, the standard's reference state.
_GRAMS_PER_MOLE = {"so2": 64.066, "no2": 46.006, "co": 28.010, "o3": 47.998}
_LITRES_PER_MOLE = {
    **dict.fromkeys(("ppb", "ppbv"), 24.465),
    **dict.fromkeys(("ppm", "ppmv"), 0.024465),
    **dict.fromkeys(("molmol", "molmol1"), 24.465e-9),
}
_MASS_FRACTION_UNITS = dict.fromkeys(("kgkg", "kgkg1"), 28.9647 / 24.465e-9)  # dry air has 28.9647 g per mole
_GAS_UNITS = {
    gas: _MASS_UNITS | {unit: grams / litres for unit, litres in _LITRES_PER_MOLE.items()} | _MASS_FRACTION_UNITS
    for gas, grams in _GRAMS_PER_MOLE.items()
}

_KELVIN = ("k", "kelvin", "degk", "degreesk")
_FAHRENHEIT = ("f", "degf", "fahrenheit", "华氏度")
_TEMPERATURE_UNITS = {
    **dict.fromkeys(
        ("c", "摄氏度", "度", "degc", "celsius", "degreec", "degreesc", "degreecelsius", "degreescelsius"), 1.0
    ),
    "01c": 0.1,
    **dict.fromkeys(_KELVIN, 1.0),
    **dict.fromkeys(_FAHRENHEIT, 5 / 9),
}
# The value of 0 °C in each unit, which is subtracted before the factor is applied.
_ZERO_CELSIUS = dict.fromkeys(_FAHRENHEIT, 32.0) | dict.fromkeys(_KELVIN, 273.15)

_WIND_SPEED_UNITS = {
    **dict.fromkeys(("ms", "ms1", "米秒"), 1.0),
    "01ms": 0.1,
    "kmh": 1 / 3.6,
    "mph": 0.44704,
    **dict.fromkeys(("kn", "kt", "knots"), 0.51444),
}
_DIRECTION_UNITS = dict.fromkeys(("度", "deg", "degree", "degrees", "degreetrue"), 1.0)
_MOISTURE_UNITS = dict.fromkeys(("kgkg", "kgkg1", "fraction"), 1e3) | dict.fromkeys(("gkg", "gkg1"), 1.0)  # to g/kg

# Factors to J/m². Radiant energy is a sum over the row's hour or day, so it is also divided by `_PERIOD_SECONDS`.
ENERGY_UNITS = {
    **dict.fromkeys(("jm2", "wm2s", "wsm2"), 1.0),
    "kjm2": 1e3,
    **dict.fromkeys(("mjm2", "mjm", "兆焦平方米"), 1e6),
    "whm2": 3.6e3,
    "kwhm2": 3.6e6,
}
_DEPTH_UNITS = {"mm": 1.0, "毫米": 1.0, "kgm2": 1.0, "01mm": 0.1, "cm": 10.0, "m": 1e3, "in": 25.4, "inch": 25.4}
# Factors to mm/s. A rate of precipitation is also multiplied by `_PERIOD_SECONDS`.
RATE_UNITS = {
    **dict.fromkeys(("kgm2s1", "kgm2s", "mms", "mms1"), 1.0),
    "ms1": 1e3,
    **dict.fromkeys(("mmh", "mmh1", "mmhr", "mmhr1"), 1 / 3_600),
}
_PERIOD_SECONDS = {"hourly": 3_600, "daily": 86_400}

UNITS: dict[str, Mapping[str, float]] = {
    "pm25": _MASS_UNITS,
    "pm10": _MASS_UNITS,
    "so2": _GAS_UNITS["so2"],
    "no2": _GAS_UNITS["no2"],
    "co": {unit: factor / 1e3 for unit, factor in _GAS_UNITS["co"].items()},  # stored in mg/m³
    "o3": _GAS_UNITS["o3"],
    "temperature": _TEMPERATURE_UNITS,
    "temperature_max": _TEMPERATURE_UNITS,
    "dew_point": _TEMPERATURE_UNITS,
    "temperature_925": _TEMPERATURE_UNITS,
    "temperature_850": _TEMPERATURE_UNITS,
    "pressure": {
        **dict.fromkeys(("hpa", "百帕", "mb", "mbar", "millibar", "millibars"), 1),
        "01hpa": 0.1,
        "kpa": 10,
        **dict.fromkeys(("pa", "pascal"), 0.01),
        "mmhg": 1.33322,
        "inhg": 33.8639,
    },
    "humidity": dict.fromkeys(("rh", "1", "percent", "pct", "百分比", "百分率"), 1.0) | {"fraction": 100.0},
    "wind_speed": _WIND_SPEED_UNITS,
    "wind_direction": _DIRECTION_UNITS,
    "precipitation": _DEPTH_UNITS | RATE_UNITS,
    "sunshine": {"h": 1.0, "hours": 1.0, "小时": 1.0, "01h": 0.1, "min": 1 / 60, "s": 1 / 3600},
    "boundary_layer_height": {"m": 1.0, "米": 1.0, "km": 1e3},
    "radiation": dict.fromkeys(("wm2", "wm", "wattsm2", "瓦平方米"), 1.0) | ENERGY_UNITS,
    "cloud_cover": {"percent": 1.0, "成": 10.0, "okta": 12.5, "fraction": 100.0},
    "wind_speed_100m": _WIND_SPEED_UNITS,
    "wind_direction_100m": _DIRECTION_UNITS,
    # The inputs from which weather is derived, which are not stored.
    "eastward_wind": _WIND_SPEED_UNITS,
    "northward_wind": _WIND_SPEED_UNITS,
    "eastward_wind_100m": _WIND_SPEED_UNITS,
    "northward_wind_100m": _WIND_SPEED_UNITS,
    "specific_humidity": _MOISTURE_UNITS,
    "water_vapor_mixing_ratio": _MOISTURE_UNITS,
    "accumulated_precipitation": _DEPTH_UNITS,
    "accumulated_radiation": ENERGY_UNITS,
}
# A key of each variable's stored unit. Declaring it turns off the guesses that are made about an undeclared one.
STORED_UNITS = {name: next(unit for unit, factor in units.items() if factor == 1) for name, units in UNITS.items()}

# How messages write a unit, where that differs from its key.
_UNIT_LABELS = {
    "ugm3": "ug/m3",
    "mgm3": "mg/m3",
    "kgm3": "kg/m3",
    "c": "°C",
    "f": "°F",
    "k": "K",
    "01c": "0.1 °C",
    "ms": "m/s",
    "01ms": "0.1 m/s",
    "kmh": "km/h",
    "hpa": "hPa",
    "01hpa": "0.1 hPa",
    "kpa": "kPa",
    "pa": "Pa",
    "inhg": "inHg",
    "mmhg": "mmHg",
    "01h": "0.1 h",
    "01mm": "0.1 mm",
    "wm2": "W/m²",
    "jm2": "J/m²",
    "kjm2": "kJ/m²",
    "mjm2": "MJ/m²",
    "kwhm2": "kWh/m²",
}


def convert_units(values: Any, variable: str, unit: str, resolution: str = "hourly") -> Any:
    """Convert `values` from `unit`, a key of `UNITS[variable]` or "" for the stored unit, to the stored unit.

    `resolution` is the period of a sum of radiant energy or a rate of rain. Results are rounded to six decimals.

    >>> import numpy as np
    >>> convert_units(np.array([21.6]), "radiation", "mjm2", "daily").tolist()
    [250.0]
    """
    offset = _ZERO_CELSIUS.get(unit, 0.0)
    factor = UNITS[variable][unit] if unit else 1.0
    if unit in ENERGY_UNITS:
        factor /= _PERIOD_SECONDS[resolution]
    if variable == "precipitation" and unit in RATE_UNITS:
        factor *= _PERIOD_SECONDS[resolution]
    if offset == 0 and factor == 1:
        return values
    return ((values - offset) * factor).round(6)


def get_unit_label(unit: str) -> str:
    """Return the display form of a key of `UNITS`, such as "km/h" for "kmh"."""
    return _UNIT_LABELS.get(unit, unit)
