"""The conventions of the Models-3 I/O API, in which CMAQ, its post-processors and MCIP write NetCDF."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import partial

import numpy as np
from netCDF4 import Dataset
from numpy.typing import ArrayLike, NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.gridded.fields import ONE_HOUR, Field, Run, convert_from_utc
from airq_core.sources.gridded.netcdf import build_no_variable_error, read_quantity, split_steps
from airq_core.sources.gridded.sampling import MODEL_EARTH_RADIUS, Sites, unproject_grid
from airq_core.tabular.model_variables import IOAPI_VARIABLES, select_variables
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET

CMAQ_SOURCE = "cmaq"
MCIP_SOURCE = "mcip"
MIN_DATE = 1_900_001  # as YYYYDDD. A step that was never written has 0 or a fill value
NO_PARTICLES_NOTE = (
    "A CMAQ file has aerosol species but no total, so it gave no PM. Import the output of COMBINE or AELMO as well."
)
_GRID_ATTRIBUTES = ("GDTYP", "P_ALP", "P_BET", "P_GAM", "XCENT", "YCENT", "XORIG", "YORIG", "XCELL", "YCELL")
_AVERAGE_MARKER = re.compile("averag|aconc|aelmo", re.IGNORECASE)
_INSTANT_MARKER = re.compile("instantaneous|cgrid|(?<![a-z])(conc|elmo)(?![a-z])", re.IGNORECASE)


def is_ioapi_file(dataset: Dataset) -> bool:
    """Return whether `dataset` has the I/O API's description of a grid."""
    return {"GDTYP", "XORIG", "SDATE"} <= set(dataset.ncattrs())


def read_ioapi_fields(dataset: Dataset, name: str, sites: Sites, diagnostics: ImportDiagnostics) -> Iterator[Field]:
    """Yield the pollutants and weather in the lowest layer of `dataset`, which is the file called `name`."""
    names = [name for name, variable in dataset.variables.items() if variable.dimensions[-2:] == ("ROW", "COL")]
    names_by_quantity = select_variables(names, IOAPI_VARIABLES)
    if not names_by_quantity:
        raise build_no_variable_error(list(dataset.variables))
    if "ASO4J" in names and "pm25" not in names_by_quantity:
        diagnostics.notes.add(NO_PARTICLES_NOTE)
    missing_attributes = [name for name in (*_GRID_ATTRIBUTES, "STIME", "TSTEP") if name not in dataset.ncattrs()]
    if missing_attributes:
        raise UnreadableFileError(f"It lacks the I/O API's attributes {', '.join(missing_attributes)}.")
    step_length = _parse_duration(dataset.TSTEP)
    if not np.timedelta64(0, "s") < step_length <= 6 * ONE_HOUR:
        raise UnreadableFileError(f"Its time step is {step_length / ONE_HOUR:g} hours. Import hourly output.")

    shape = (len(dataset.dimensions["ROW"]), len(dataset.dimensions["COL"]))
    grid_key = (shape, *(float(dataset.getncattr(name)) for name in _GRID_ATTRIBUTES))
    sampler = sites.get_sampler(grid_key, partial(_compute_coordinates, dataset, shape))
    times = _read_step_times(dataset, step_length, step_count=len(dataset[names[0]]))
    source = MCIP_SOURCE if names_by_quantity.keys().isdisjoint(POLLUTANTS) else CMAQ_SOURCE
    start = convert_from_utc(_parse_times(dataset.SDATE, dataset.STIME))
    run = Run(source, start.item(), _read_write_time(dataset))
    # An average is stamped with its start, and is stored under its end. Weather is instantaneous in every file.
    pollutant_times = times + step_length if _holds_averages(dataset, name) else times
    for steps in split_steps(len(times), sampler):
        for quantity, variable_names in names_by_quantity.items():
            values = read_quantity(dataset, variable_names, IOAPI_VARIABLES, sampler, steps)
            step_times = (pollutant_times if quantity in POLLUTANTS else times)[steps]
            period_starts = step_times - step_length if quantity == "precipitation" else None
            yield Field(run, quantity, sampler.cell_km, step_times, values, period_starts)


def _holds_averages(dataset: Dataset, name: str) -> bool:
    """Return whether the concentrations are averages over each step. COMBINE's output, which does not say, is."""
    for text in (str(getattr(dataset, "FILEDESC", "")), name.rpartition("/")[2]):
        if _AVERAGE_MARKER.search(text):
            return True
        if _INSTANT_MARKER.search(text):
            return False
    return True


def _parse_duration(hhmmss: ArrayLike) -> NDArray:
    """Convert integers of the form HHMMSS to timedelta64[s]."""
    digits = np.asarray(hhmmss, np.int64)
    return (digits // 10_000 * 3_600 + digits // 100 % 100 * 60 + digits % 100).astype("m8[s]")


def _parse_times(yyyyddd: ArrayLike, hhmmss: ArrayLike) -> NDArray:
    """Convert integer dates of the form YYYYDDD and times of the form HHMMSS to datetime64[s] in the same zone."""
    dates = np.asarray(yyyyddd, np.int64)
    if (dates < MIN_DATE).any():
        raise UnreadableFileError(f"It has the date {dates.min()}, so the model did not finish writing it.")
    years = (dates // 1_000 - 1970).astype("M8[Y]")
    return years + (dates % 1_000 - 1).astype("m8[D]") + _parse_duration(hhmmss)


def _read_step_times(dataset: Dataset, step_length: NDArray, step_count: int) -> NDArray:
    """Return the Beijing time [step] in TFLAG or, if a tool has removed that variable, by the header."""
    if "TFLAG" not in dataset.variables:
        return convert_from_utc(_parse_times(dataset.SDATE, dataset.STIME) + np.arange(step_count) * step_length)
    flags = np.ma.filled(dataset["TFLAG"][:, 0], 0)
    return convert_from_utc(_parse_times(flags[:, 0], flags[:, 1]))


def _read_write_time(dataset: Dataset) -> datetime | None:
    """Return the Beijing time at which the file was last written, or None if its header does not say.

    CMAQ writes a file for each day of a forecast, whose SDATE is that day and not the start of the run.
    """
    stamps = [(getattr(dataset, f"{event}DATE", 0), getattr(dataset, f"{event}TIME", 0)) for event in "CW"]
    date, time = max(stamps)
    return (_parse_times(date, time) + BEIJING_UTC_OFFSET * ONE_HOUR).item() if date >= MIN_DATE else None


def _compute_coordinates(dataset: Dataset, shape: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """Return the latitudes and longitudes of the cells' centres. XORIG and YORIG are the grid's south-west corner."""
    from pyproj import Proj

    x = dataset.XORIG + (np.arange(shape[1]) + 0.5) * dataset.XCELL
    y = dataset.YORIG + (np.arange(shape[0]) + 0.5) * dataset.YCELL
    if dataset.GDTYP == 1:
        return y[:, None], x[None, :]
    alpha = float(dataset.P_ALP)
    beta = float(dataset.P_BET)
    parameters = {
        2: {"proj": "lcc", "lat_1": alpha, "lat_2": beta},
        6: {"proj": "stere", "lat_0": np.copysign(90, alpha), "lat_ts": beta},
        7: {"proj": "merc", "lat_ts": alpha},
        9: {"proj": "aea", "lat_1": alpha, "lat_2": beta},
    }.get(int(dataset.GDTYP))
    if parameters is None:
        raise UnreadableFileError(f"Its projection, GDTYP {dataset.GDTYP}, is not one of 1, 2, 6, 7 and 9.")
    projection = Proj(**parameters, lon_0=float(dataset.P_GAM), R=MODEL_EARTH_RADIUS)
    origin_x, origin_y = projection(float(dataset.XCENT), float(dataset.YCENT))
    return unproject_grid(projection, origin_x + x, origin_y + y)
