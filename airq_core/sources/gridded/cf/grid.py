"""The horizontal coordinates of a CF variable: axes of latitude and longitude, 2-D arrays, or a grid mapping."""

import re
import zlib
from collections.abc import Hashable

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from airq_core.errors import UnreadableFileError
from airq_core.sources.gridded.sampling import Sampler, Sites

_LATITUDE = re.compile(r"(g0_|nav_|x|grid_)?lat(itude)?s?(_\d)?|degrees?_?n(orth)?")
_LONGITUDE = re.compile(r"(g0_|nav_|x|grid_)?long?(itude)?s?(_\d)?|degrees?_?e(ast)?")
_X_AXIS = re.compile("x|rlon|projection_x_coordinate|grid_longitude")
_Y_AXIS = re.compile("y|rlat|projection_y_coordinate|grid_latitude")


def arrange_on_grid(dataset: xr.Dataset, variable: xr.DataArray, sites: Sites) -> tuple[xr.DataArray, Sampler] | None:
    """Return `variable` with the dimensions [..., row, column] and its grid's sampler, or None if it has no grid."""
    latitudes = _find_coordinate(dataset, variable, _LATITUDE)
    longitudes = _find_coordinate(dataset, variable, _LONGITUDE)
    if latitudes is None or longitudes is None:
        return _arrange_on_projection(dataset, variable, sites)
    if not latitudes.ndim and not longitudes.ndim:  # the time series of one point
        variable = variable.expand_dims(("_row", "_column"))
        latitudes = latitudes.set_dims(["_row"])
        longitudes = longitudes.set_dims(["_column"])
    dimensions = tuple(dict.fromkeys((*latitudes.dims, *longitudes.dims)))[-2:]
    if len(dimensions) < 2:
        return None
    first_frame = {name: 0 for name in (*latitudes.dims, *longitudes.dims) if name not in dimensions}
    coordinates = [axis.isel(first_frame, missing_dims="ignore") for axis in (latitudes, longitudes)]
    if _X_AXIS.fullmatch(str(dimensions[0]).lower()):
        dimensions = dimensions[::-1]
    latitude_values, longitude_values = (axis.set_dims(dimensions).to_numpy() for axis in coordinates)
    sampler = sites.get_sampler(
        _compute_grid_key(latitude_values, longitude_values), lambda: (latitude_values, longitude_values)
    )
    return variable.transpose(..., *dimensions), sampler


def _find_coordinate(dataset: xr.Dataset, variable: xr.DataArray, pattern: re.Pattern[str]) -> xr.Variable | None:
    """Return the array on the dimensions of `variable` whose name or unit matches `pattern`, or None."""
    for name, candidate in dataset.variables.items():
        is_rotated = str(candidate.attrs.get("standard_name")).startswith("grid_")
        labels = (name, candidate.attrs.get("units"), candidate.attrs.get("standard_name"))
        is_match = any(pattern.fullmatch(str(label).lower()) for label in labels)
        # A scalar is a point's position only if the variable has no horizontal dimensions.
        has_shape = set(candidate.dims) <= set(variable.dims) and (candidate.ndim > 0 or variable.ndim < 3)
        if is_match and has_shape and not is_rotated:
            return candidate
    return None


def _arrange_on_projection(
    dataset: xr.Dataset, variable: xr.DataArray, sites: Sites
) -> tuple[xr.DataArray, Sampler] | None:
    """Do as `arrange_on_grid` for a variable that has only projected or rotated axes, and a `grid_mapping`."""
    x = _find_axis(variable, _X_AXIS)
    y = _find_axis(variable, _Y_AXIS)
    mapping_name = variable.attrs.get("grid_mapping")
    if x is None or y is None or mapping_name not in dataset.variables:
        return None
    mapping = dataset[mapping_name].attrs
    x_values, y_values = (axis.to_numpy() * (1e3 if axis.attrs.get("units") == "km" else 1.0) for axis in (x, y))

    def compute_coordinates() -> tuple[NDArray, NDArray]:
        try:
            crs = CRS.from_cf(mapping)
            transformer = Transformer.from_crs(crs, crs.source_crs or crs, always_xy=True)
        except (ProjError, KeyError) as error:
            raise UnreadableFileError(f"Its grid mapping {mapping_name!r} cannot be read: {error}.") from None
        longitudes, latitudes = transformer.transform(*np.meshgrid(x_values, y_values))
        return latitudes, longitudes

    sampler = sites.get_sampler((repr(mapping), _compute_grid_key(x_values, y_values)), compute_coordinates)
    return variable.transpose(..., y.name, x.name), sampler


def _find_axis(variable: xr.DataArray, pattern: re.Pattern[str]) -> xr.DataArray | None:
    """Return the coordinate of the dimension whose name, `standard_name` or `axis` matches `pattern`, or None."""
    for name in variable.dims:
        if name in variable.coords:
            labels = (name, variable[name].attrs.get("standard_name"), variable[name].attrs.get("axis"))
            if any(pattern.fullmatch(str(label).lower()) for label in labels):
                return variable[name]
    return None


def _compute_grid_key(*coordinates: NDArray) -> Hashable:
    """Return a key that differs between grids with different `coordinates`."""
    return tuple((values.shape, zlib.crc32(values.tobytes())) for values in coordinates)
