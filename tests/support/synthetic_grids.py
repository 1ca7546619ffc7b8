"""Writers of small files in the layouts of WRF, CMAQ, CF NetCDF and GRIB, with known values at 济南."""

from datetime import datetime, timedelta

import numpy as np
from netCDF4 import Dataset
from pyproj import Proj

LATITUDE = 36.6521
LONGITUDE = 117.1201
START = datetime(2024, 7, 1)  # UTC, which is 08:00 in Beijing
LAMBERT = {"proj": "lcc", "lat_1": 30, "lat_2": 60, "lon_0": 105}
LATITUDES = np.arange(38, 34.9, -0.25)
LONGITUDES = np.arange(115, 120.1, 0.25)


def compute_gradient(latitudes, longitudes):
    """Return a field that is 0 at 济南 and linear in position. At 淄博 it is 1.25."""
    return (longitudes - LONGITUDE) + 2 * (latitudes - LATITUDE)


def make_projected_grid(parameters, shape=(12, 14), cell_km=27):
    """Return the latitudes and longitudes [row, column] of a grid that is centred near 济南, on WRF's sphere."""
    projection = Proj(**parameters, R=6_370_000)
    centre_x, centre_y = projection(LONGITUDE + 0.03, LATITUDE - 0.02)
    y, x = ((np.arange(length) - (length - 1) / 2) * cell_km * 1e3 for length in shape)
    longitudes, latitudes = projection(*np.meshgrid(centre_x + x, centre_y + y), inverse=True)
    return latitudes, longitudes


def write_wrf(
    path, hours, fields, grid=None, file_format="NETCDF3_64BIT_OFFSET", start=START, unused=None, **attributes
):
    """Write frames at `hours` after `start`. A field is a scalar, [frame], [frame, row, column] or has levels too.

    `unused` gives the attributes of further variables, which get no data.
    """
    latitudes, longitudes = grid or make_projected_grid(LAMBERT)
    with Dataset(path, "w", format=file_format) as dataset:
        dataset.setncatts({"SIMULATION_START_DATE": f"{start:%Y-%m-%d_%H:%M:%S}", "MAP_PROJ": 1} | attributes)
        sizes = {"Time": None, "DateStrLen": 19, "south_north": latitudes.shape[-2], "west_east": latitudes.shape[-1]}
        for name, size in sizes.items():
            dataset.createDimension(name, size)
        for name, variable_attributes in (unused or {}).items():
            dataset.createVariable(name, "f4", ("Time",)).setncatts(variable_attributes)
        texts = [list(f"{start + timedelta(hours=hour):%Y-%m-%d_%H:%M:%S}") for hour in hours]
        dataset.createVariable("Times", "S1", ("Time", "DateStrLen"))[:] = np.array(texts, "S1")
        for name, values in ({"XLAT": latitudes, "XLONG": longitudes} | fields).items():
            if values is None:
                continue
            values = np.reshape(values, (-1, 1, 1)) if np.ndim(values) < 2 else np.asarray(values)
            levels = ("bottom_top",) if values.ndim == 4 else ()
            if levels and "bottom_top" not in dataset.dimensions:
                dataset.createDimension("bottom_top", values.shape[1])
            variable = dataset.createVariable(name, "f4", ("Time", *levels, "south_north", "west_east"))
            variable[:] = np.broadcast_to(values, (len(hours), *variable.shape[1:]))
    return path


def write_ioapi(path, fields, start=START, **attributes):
    """Write hourly steps on a Lambert grid around 济南. A field is a unit, and [step] or [step, row, column]."""
    step_count = len(next(iter(fields.values()))[1])
    header = {"SDATE": int(f"{start:%Y%j}"), "STIME": start.hour * 10_000, "TSTEP": 10_000, "GDTYP": 2}
    header |= {"P_ALP": 25.0, "P_BET": 40.0, "P_GAM": 110.0, "XCENT": 110.0, "YCENT": 34.0}
    header |= {"XORIG": 500e3, "YORIG": 200e3, "XCELL": 27e3, "YCELL": 27e3}
    with Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as dataset:
        dataset.setncatts(header | attributes)
        for name, size in {"TSTEP": None, "DATE-TIME": 2, "LAY": 1, "VAR": 1, "ROW": 10, "COL": 12}.items():
            dataset.createDimension(name, size)
        times = [start + timedelta(hours=step) for step in range(step_count)]
        flags = [[[int(f"{time:%Y%j}"), time.hour * 10_000]] for time in times]
        dataset.createVariable("TFLAG", "i4", ("TSTEP", "VAR", "DATE-TIME"))[:] = flags
        for name, (unit, values) in fields.items():
            variable = dataset.createVariable(name, "f4", ("TSTEP", "LAY", "ROW", "COL"))
            variable.units = unit.ljust(16)
            values = np.reshape(values, (-1, 1, 1)) if np.ndim(values) == 1 else np.asarray(values)
            variable[:] = np.broadcast_to(values[:, None], (step_count, 1, 10, 12))
    return path


def encode_grib(keys, values, sample="regular_ll_sfc_grib2", **grid):
    """Return a message of a forecast from `START`, over Shandong unless `sample` or `grid` has another grid.

    `values` is a scalar, or a function of the points' latitudes and longitudes that may return NaN.
    """
    import eccodes

    if sample.startswith("regular_ll"):
        grid = {
            "Ni": len(LONGITUDES),
            "Nj": len(LATITUDES),
            "latitudeOfFirstGridPointInDegrees": 38,
            "longitudeOfFirstGridPointInDegrees": 115,
            "latitudeOfLastGridPointInDegrees": 35,
            "longitudeOfLastGridPointInDegrees": 120,
            "iDirectionIncrementInDegrees": 0.25,
            "jDirectionIncrementInDegrees": 0.25,
        } | grid
    handle = eccodes.codes_grib_new_from_samples(sample)
    for key, value in (grid | {"dataDate": 20240701, "dataTime": 0, "dataType": "fc"} | keys).items():
        eccodes.codes_set(handle, key, value)
    point_count = grid["Ni"] * grid["Nj"] if "Ni" in grid else eccodes.codes_get_size(handle, "values")
    eccodes.codes_set_values(handle, np.zeros(point_count))
    if callable(values):
        values = values(*(eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes")))
    eccodes.codes_set(handle, "bitsPerValue", 24)
    eccodes.codes_set(handle, "missingValue", 1e20)
    eccodes.codes_set(handle, "bitmapPresent", int(np.isnan(values).any()))
    eccodes.codes_set_values(handle, np.nan_to_num(np.zeros(point_count) + values, nan=1e20))
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message
