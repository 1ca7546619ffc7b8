"""Identification of the quantity that a CF variable holds, and selection of its vertical level."""

import re
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from airq_core.domain.variables import POLLUTANTS, WEATHER_VARIABLES
from airq_core.sources.gridded.netcdf import parse_variable_unit
from airq_core.tabular.headings import normalize_heading, parse_heading
from airq_core.tabular.model_variables import (
    CF_VARIABLES,
    ECMWF_VARIABLES,
    IOAPI_VARIABLES,
    OTHER_VARIABLES,
    WRF_VARIABLES,
    ModelVariable,
)
from airq_core.tabular.spellings import MOISTURE_INPUTS, WIND_INPUTS
from airq_core.tabular.units import UNITS, convert_units

PRESSURE_LEVELS_HPA = (925, 850)
MAX_SURFACE_HEIGHT_M = 50
LOWEST_ECMWF_LEVELS = (60, 91, 137)
# The names that are not part of `parse_heading`'s vocabulary. A later table takes precedence.
_VARIABLES_BY_NAME = {
    **{name: replace(variable, unit="") for name, variable in IOAPI_VARIABLES.items() if not variable.is_part},
    **OTHER_VARIABLES,
    **WRF_VARIABLES,
    **ECMWF_VARIABLES,
    **{name: ModelVariable(name, "") for name in POLLUTANTS},  # producers differ in their units
    "t": ModelVariable("temperature", "k"),
}
_HEADING_QUANTITIES = {*POLLUTANTS, *WEATHER_VARIABLES, *WIND_INPUTS, *MOISTURE_INPUTS} - {"temperature_max"}
_MODEL_LEVEL = re.compile(r"(model_?)?(lev(el)?|lay(er)?)s?\d?|hybrid|sigma|eta|bottom_top|z|pfull")
_EXTREME = re.compile(r"time\w*: *(max|min)")


@dataclass(frozen=True)
class SelectedVariable:
    """One level of a variable."""

    data: xr.DataArray
    meaning: ModelVariable  # with the unit that the file states
    is_named: bool  # identified by its name, which is more specific than a `standard_name`


def select_levels(variable: xr.DataArray) -> list[SelectedVariable]:
    """Return the levels of `variable` that hold a known quantity.

    Raise `UnreadableFileError` if a variable with a known `standard_name` has an unknown unit.
    """
    standard_meaning = CF_VARIABLES.get(str(variable.attrs.get("standard_name")))
    named_meaning = _find_meaning_by_name(str(variable.name))
    unit_text = str(variable.attrs.get("units", ""))
    if named_meaning and named_meaning.parse_unit(unit_text) is None:
        named_meaning = None  # a short name such as `co` or `sp` may mean something else
    meaning = named_meaning or standard_meaning
    is_other_quantity = "sea_level" in str(variable.attrs.get("standard_name"))
    if meaning is None or is_other_quantity or _EXTREME.search(str(variable.attrs.get("cell_methods"))):
        return []
    levels = _select_vertical_levels(variable, meaning.quantity)
    if not levels:
        return []
    meaning = replace(meaning, unit=parse_variable_unit(str(variable.name), meaning, unit_text))
    return [
        SelectedVariable(data, replace(meaning, quantity=quantity), is_named=named_meaning is not None)
        for quantity, data in levels.items()
    ]


def has_known_name(name: str) -> bool:
    """Return whether a variable called `name` would be read if it had a known unit and level."""
    return _find_meaning_by_name(name) is not None


def _find_meaning_by_name(name: str) -> ModelVariable | None:
    """Return the meaning of a model's variable `name`, or of a heading that tables accept, or None."""
    if name.lower() in _VARIABLES_BY_NAME:
        return _VARIABLES_BY_NAME[name.lower()]
    column = parse_heading(name)
    is_stored = column.meaning in _HEADING_QUANTITIES
    return ModelVariable(str(column.meaning), "") if is_stored and column.span in ("", "1") else None


def _select_vertical_levels(variable: xr.DataArray, quantity: str) -> dict[str, xr.DataArray]:
    """Return the levels of `variable` by the quantity that each is stored as: `quantity` itself at the surface."""
    level_type = variable.attrs.get("GRIB_typeOfLevel")
    for name in dict.fromkeys((*variable.dims, *variable.coords)):
        coordinate = variable[name]
        if coordinate.ndim > 1 or coordinate.dtype.kind not in "iuf":
            continue
        is_own_level = coordinate.ndim == 1 or level_type in (None, name)  # cfgrib attaches other variables' levels
        unit = normalize_heading(str(coordinate.attrs.get("units", "")))
        values = np.atleast_1d(coordinate.to_numpy()).astype(float)
        labels = f"{name} {coordinate.attrs.get('standard_name')}".lower()
        if unit in UNITS["pressure"] and is_own_level:
            indices = _find_pressure_levels(convert_units(values, "pressure", unit), quantity)
        elif unit == "m" and re.search(r"height|alt|lev|^z\b", labels) and "surface_alt" not in labels and is_own_level:
            indices = _find_heights(values, quantity, is_dimension=coordinate.ndim == 1)
        elif _MODEL_LEVEL.fullmatch(str(name).lower()) and is_own_level:
            indices = _find_lowest_model_level(coordinate, quantity)
        else:
            continue
        return {key: variable.isel({name: index}, missing_dims="ignore") for key, index in indices.items()}
    is_ambiguous = str(variable.name).lower() == "t" and "standard_name" not in variable.attrs
    return {} if is_ambiguous else {quantity: variable}


def _find_pressure_levels(pressures: np.ndarray, quantity: str) -> dict[str, int]:
    """Return the index of each stored level among `pressures` in hPa. Only the temperature is stored aloft."""
    levels = pressures.round().tolist() if quantity == "temperature" else []
    return {f"temperature_{level}": levels.index(level) for level in PRESSURE_LEVELS_HPA if level in levels}


def _find_heights(heights: np.ndarray, quantity: str, is_dimension: bool) -> dict[str, int]:
    """Return the index among `heights` in metres of the standard height of `quantity`, and of 100 m for a wind."""
    if quantity.endswith("_100m") and not is_dimension:
        return {quantity: 0}
    is_wind = "wind" in quantity
    index = int(np.abs(heights - (10 if is_wind else 2)).argmin())
    indices = {quantity: index} if heights[index] <= MAX_SURFACE_HEIGHT_M else {}
    if is_wind and 100 in heights:
        indices[f"{quantity.removesuffix('_100m')}_100m"] = heights.tolist().index(100)
    return indices


def _find_lowest_model_level(coordinate: xr.DataArray, quantity: str) -> dict[str, int]:
    """Return the index of the model level at the ground, if `coordinate` has it and can stand for the surface."""
    values = np.atleast_1d(coordinate.to_numpy())
    if quantity not in POLLUTANTS and len(values) > 1:
        return {}
    label = f"{coordinate.name} {coordinate.attrs.get('long_name')}".lower()
    if re.search("model.level|hybrid", label) and coordinate.attrs.get("positive") != "up" and values.max() > 1:
        is_at_ground = values.max() in LOWEST_ECMWF_LEVELS and quantity in POLLUTANTS
        return {quantity: int(values.argmax())} if is_at_ground else {}
    is_sigma = values.min() > 0 and values.max() <= 1
    counts_downwards = is_sigma or coordinate.attrs.get("positive") == "down"
    return {quantity: int(values.argmax() if counts_downwards else values.argmin())}
