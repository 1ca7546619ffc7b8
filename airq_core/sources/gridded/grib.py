"""The conventions of GRIB 1 and 2. Messages are read one at a time, and only those of known fields are decoded."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import IO, Any

import eccodes
import numpy as np
from numpy.typing import NDArray
from pyproj import Proj

from airq_core.domain.variables import DEFAULT_WEATHER_SOURCE, POLLUTANTS
from airq_core.errors import TruncatedFileError, UnreadableFileError
from airq_core.sources.files.limits import check_limit
from airq_core.sources.gridded.fields import OBSERVED_RUN, ONE_HOUR, Field, Run, convert_from_utc, convert_samples
from airq_core.sources.gridded.netcdf import build_no_variable_error
from airq_core.sources.gridded.producers import ERA5_CLASSES, FORECAST_MARKER, REANALYSIS_MARKER, SOURCES_BY_CENTRE
from airq_core.sources.gridded.sampling import Sampler, Sites, unproject_grid
from airq_core.tabular.derived_weather import GRID_ROTATION
from airq_core.tabular.model_variables import ECMWF_VARIABLES, ModelVariable

# ecCodes' name for a parameter depends on its version and on the centre. So GRIB 2 is first identified by the WMO's
# code table 4.2: (category, number) in discipline 0, with the short name and unit. 192 and above are NCEP's own.
WMO_PARAMETERS = {
    (0, 0): ("t", "k"),
    (0, 6): ("dpt", "k"),
    (1, 0): ("q", "kgkg"),
    (1, 1): ("r", "percent"),
    (2, 2): ("u", "ms"),
    (2, 3): ("v", "ms"),
    (3, 0): ("pres", "pa"),
    (3, 18): ("blh", "m"),
    (6, 1): ("tcc", "percent"),
    (1, 8): ("tp", "kgm2"),
}
NCEP_PARAMETERS = {(3, 196): ("blh", "m"), (4, 192): ("sdswrf", "wm2")}
# A gas's mass mixing ratio has one pair of codes, and its `constituentType` (code table 4.230) identifies the gas.
MIXING_RATIO_CODES = (20, 2)
GASES_BY_CONSTITUENT = {0: ("go3", "kgkg"), 4: ("co", "kgkg"), 5: ("no2", "kgkg"), 8: ("so2", "kgkg")}
# The names in `ECMWF_VARIABLES` of the parameters that exist on many levels, by short name, type of level and level.
NAMES_BY_LEVEL = {
    ("t", "heightAboveGround", 2): "2t",
    ("dpt", "heightAboveGround", 2): "2d",
    ("r", "heightAboveGround", 2): "2r",
    ("q", "heightAboveGround", 2): "2sh",
    ("u", "heightAboveGround", 10): "10u",
    ("v", "heightAboveGround", 10): "10v",
    ("u", "heightAboveGround", 100): "100u",
    ("v", "heightAboveGround", 100): "100v",
    ("pres", "surface", 0): "sp",
}
SURFACE_LEVEL_TYPES = ("surface", "heightAboveGround", "atmosphere", "entireAtmosphere", "atmosphereSingleLayer")
LOWEST_MODEL_LEVELS = (60, 137)  # of CAMS, before and since 2019
ACCUMULATED_QUANTITIES = ("precipitation", "sunshine", "radiation")
# Product definition templates (code table 4.0) of single forecasts and of ensemble members. Others hold statistics.
DETERMINISTIC_TEMPLATES = (0, 8, 40, 42, 44, 46, 48, 50)
MEMBER_TEMPLATES = (1, 11, 41, 43, 45, 47, 49, 85)
STATISTIC_DATA_TYPES = ("em", "es", "ep")
MONTHLY_STREAMS = ("moda", "mnth", "edmo", "edmm")
MAX_GRID_POINTS = 30_000_000  # a global grid of 0.05°. Each message is decoded whole
PROJECTED_GRID_TYPES = ("lambert", "polar_stereographic")
_SUPPORTED_GRID_TYPE = re.compile(
    r"(regular|reduced|rotated)_(ll|gg)|mercator|lambert(_lam|_azimuthal_equal_area)?|polar_stereographic"
)
# A message may be followed by padding, a bulletin's trailer or a Fortran record's length.
_END_OF_FILE = re.compile(rb"7777[\0\s\x03]*(?!G).{0,4}\Z", re.DOTALL)
_TAIL_BYTES = 4_096
_TRUNCATED_MESSAGE = "It is truncated: its last GRIB message is incomplete. Copy it again."


@dataclass(frozen=True)
class _Message:
    """One GRIB field, through its ecCodes handle."""

    handle: int

    def get(self, key: str, key_type: type | None = None) -> Any:
        """Return the value of `key`, or None if the message does not define it."""
        return eccodes.codes_get(self.handle, key, key_type) if eccodes.codes_is_defined(self.handle, key) else None

    def get_array(self, key: str) -> NDArray:
        return eccodes.codes_get_double_array(self.handle, key)

    def get_time(self, date_key: str, time_key: str) -> np.datetime64:
        """Return the Beijing time that two keys give in UTC."""
        utc = datetime.strptime(f"{self.get(date_key, int):08d}{self.get(time_key, int):04d}", "%Y%m%d%H%M")
        return convert_from_utc([np.datetime64(utc)])[0]


def read_grib_fields(path: Path, name: str, sites: Sites) -> Iterator[Field]:
    """Yield a field for each message of a known parameter in the file at `path`, which is called `name`."""
    base_name = name.rpartition("/")[2]
    is_named_reanalysis = bool(REANALYSIS_MARKER.search(base_name)) and not FORECAST_MARKER.search(base_name)
    unknown_names: dict[str, None] = {}
    field_count = 0
    with path.open("rb", buffering=0) as stream:
        _check_last_message(stream)
        try:
            for message in _iterate_messages(stream):
                if message.get("marsStream") in MONTHLY_STREAMS:
                    raise UnreadableFileError("It holds monthly means. Import hourly data.")
                variable = _identify_variable(message)
                if variable is None:
                    unknown_names[_describe_message(message)] = None
                    continue
                field_count += 1
                yield from _read_fields(message, variable, sites, is_named_reanalysis)
        except eccodes.PrematureEndOfFileError:
            raise TruncatedFileError(_TRUNCATED_MESSAGE) from None
        except eccodes.CodesInternalError as error:
            raise UnreadableFileError(f"One of its GRIB messages is damaged ({error}). Copy it again.") from None
    if not field_count:
        raise build_no_variable_error(list(unknown_names))


def _check_last_message(stream: IO[bytes]) -> None:
    """Raise `TruncatedFileError` unless the file ends as a GRIB message does. ecCodes ignores some partial ones."""
    size = stream.seek(0, 2)
    stream.seek(max(size - _TAIL_BYTES, 0))
    tail = stream.read()
    stream.seek(0)
    if not _END_OF_FILE.search(tail):
        raise TruncatedFileError(_TRUNCATED_MESSAGE)


def _iterate_messages(stream: IO[bytes]) -> Iterator[_Message]:
    """Yield each field in `stream`, which is valid until the next. NCEP packs both wind components in one message."""
    eccodes.codes_grib_multi_support_on()
    try:
        while (handle := eccodes.codes_grib_new_from_file(stream)) is not None:
            try:
                yield _Message(handle)
            finally:
                eccodes.codes_release(handle)
    finally:
        if not stream.closed:
            eccodes.codes_grib_multi_support_reset_file(stream)
        eccodes.codes_grib_multi_support_off()


def _describe_message(message: _Message) -> str:
    """Return the parameter of `message` with its level and statistic, such as "t (isobaricInhPa 500, max)"."""
    level = f"{message.get('typeOfLevel')} {message.get('level', int) or ''}".strip()
    step_type = message.get("stepType")
    return f"{message.get('shortName')} ({level if step_type == 'instant' else f'{level}, {step_type}'})"


def _identify_variable(message: _Message) -> ModelVariable | None:
    """Return the quantity and unit of `message`, or None if it is not one that is stored."""
    template = message.get("productDefinitionTemplateNumber", int) or 0
    if template not in (*DETERMINISTIC_TEMPLATES, *MEMBER_TEMPLATES) or message.get("dataType") in STATISTIC_DATA_TYPES:
        return None
    name, unit = _find_wmo_parameter(message) or (message.get("shortName"), "")
    level_type = message.get("typeOfLevel")
    level = message.get("level", int)
    if name == "t" and level_type == "isobaricInhPa" and level in (925, 850):
        variable: ModelVariable | None = ModelVariable(f"temperature_{level}", "k")
    else:
        variable = ECMWF_VARIABLES.get(NAMES_BY_LEVEL.get((name, level_type, level), name))
        is_lowest_level = level_type == "hybrid" and level in LOWEST_MODEL_LEVELS
        if variable and not (
            level_type in SURFACE_LEVEL_TYPES or (is_lowest_level and variable.quantity in POLLUTANTS)
        ):
            return None
    if variable is None:
        return None
    step_types = ("instant", "accum", "avg") if variable.quantity in ACCUMULATED_QUANTITIES else ("instant",)
    if message.get("stepType") not in step_types:
        return None
    stated_unit = unit or variable.parse_unit(message.get("units"))
    return replace(variable, unit=stated_unit) if stated_unit else None


def _find_wmo_parameter(message: _Message) -> tuple[str, str] | None:
    """Return the short name and unit of a GRIB 2 `message` whose codes are listed in this module, or None."""
    if message.get("discipline", int) != 0:
        return None
    codes = (message.get("parameterCategory", int), message.get("parameterNumber", int))
    if codes in NCEP_PARAMETERS and message.get("centre") == "kwbc":
        return NCEP_PARAMETERS[codes]
    if codes == MIXING_RATIO_CODES:
        return GASES_BY_CONSTITUENT.get(message.get("constituentType", int))
    return WMO_PARAMETERS.get(codes)


def _read_fields(message: _Message, variable: ModelVariable, sites: Sites, is_named_reanalysis: bool) -> list[Field]:
    """Return the field of `message`, followed by the grid's rotation if it is a wind component that needs one."""
    run = _identify_run(message, variable, is_named_reanalysis)
    if run is None:
        return []
    sampler = sites.get_sampler(message.get("md5GridSection"), partial(_load_coordinates, message))
    values = convert_samples(_sample_message(message, sampler, variable), variable.quantity, variable.unit)
    time = message.get_time("validityDate", "validityTime")
    field = Field(run, variable.quantity, sampler.cell_km, np.array([time]), values)
    is_mean = message.get("stepType") == "avg"
    if variable.is_total or is_mean:
        period_start = _find_period_start(message, time)
        scale = np.float32((time - period_start) / ONE_HOUR if is_mean else 1)
        return [replace(field, values=values * scale, period_starts=np.array([period_start]))]
    if variable.quantity.startswith("eastward_wind") and _is_relative_to_grid(message):
        rotation = sampler.rotation + (180 if message.get("iScansNegatively", int) else 0)
        return [field, replace(field, quantity=GRID_ROTATION, values=rotation[None])]
    return [field]


def _is_relative_to_grid(message: _Message) -> bool:
    """Return whether wind components follow the axes of a projected or rotated grid."""
    if message.get("gridType").startswith(("regular", "reduced")):
        return False
    flags = message.get("resolutionAndComponentFlags", int) or 0  # bit 5 of 8, for the grids that lack the named key
    return bool(message.get("uvRelativeToGrid", int) or flags & 0b1000)


def _identify_run(message: _Message, variable: ModelVariable, is_named_reanalysis: bool) -> Run | None:
    """Return the run of `message`, or None for a perturbed member of an analysis."""
    mars_class = message.get("marsClass")
    data_type = message.get("dataType")
    is_member = data_type in ("cf", "pf") or message.get("productDefinitionTemplateNumber", int) in MEMBER_TEMPLATES
    member = message.get("perturbationNumber", int) or message.get("number", int) or 0
    start = message.get_time("dataDate", "dataTime")
    is_analysis = data_type == "an" and start == message.get_time("validityDate", "validityTime")
    if mars_class in ERA5_CLASSES or is_named_reanalysis or is_analysis:
        return None if member else OBSERVED_RUN
    source = SOURCES_BY_CENTRE.get(message.get("centre"), DEFAULT_WEATHER_SOURCE)
    if source == "gfs" and message.get("gridType") not in ("regular_ll", "regular_gg"):
        source = "ncep"  # a regional model, or WRF through NCEP's post-processor
    if source == "ecmwf" and (mars_class == "mc" or variable.quantity in POLLUTANTS):
        source = "cams"
    if source == "ecmwf" and mars_class == "ai":
        source = "ecmwf-aifs"
    return Run(source, start.astype(datetime), member=member if is_member else None)


def _find_period_start(message: _Message, end: np.datetime64) -> np.datetime64:
    """Return the start of the period, ending at `end`, over which `message` is accumulated or averaged."""
    reference_time = message.get_time("dataDate", "dataTime")
    eccodes.codes_set(message.handle, "stepUnits", "m")
    length = np.timedelta64(message.get("endStep", int) - message.get("startStep", int), "m")
    if message.get("marsClass") in ERA5_CLASSES:
        # ERA5's forecasts start at 06 and 18 UTC, and give each hour. ERA5-Land's start at 00 UTC, and give totals.
        is_land = message.get("dataTime", int) == 0 and reference_time < end
        return reference_time if is_land else end - (length or ONE_HOUR)
    # ECMWF's GRIB 1 states no period for a total since the start of the run.
    return end - length if length else reference_time


def _sample_message(message: _Message, sampler: Sampler, variable: ModelVariable) -> NDArray:
    """Decode `message`, and return its values [1, site]."""
    if eccodes.codes_get_size(message.handle, "values") != message.get("numberOfDataPoints", int):
        raise UnreadableFileError("One of its GRIB messages is damaged: its values do not match its grid.")
    eccodes.codes_set(message.handle, "missingValue", 1e20)  # for the points that a bitmap omits
    values = _reshape_points(message, message.get_array("values"))
    window = np.atleast_2d(values)[sampler.window]
    return sampler.sample_values(window[None], nearest=variable.quantity == "wind_direction")


def _reshape_points(message: _Message, values: NDArray) -> NDArray:
    """Arrange `values` [point] as [row, column]. Those of a reduced grid, whose rows differ, are unchanged."""
    if message.get("gridType").startswith("reduced"):
        return values
    shape = (message.get("Nj", int), message.get("Ni", int))
    return values.reshape(shape, order="F" if message.get("jPointsAreConsecutive", int) else "C")


def _load_coordinates(message: _Message) -> tuple[NDArray, NDArray]:
    """Return the latitudes and longitudes of the points of `message`, arranged as by `_reshape_points`."""
    check_limit(message.get("numberOfDataPoints", int), MAX_GRID_POINTS, "points in one GRIB message")
    grid_type = message.get("gridType")
    if not _SUPPORTED_GRID_TYPE.fullmatch(grid_type):
        raise UnreadableFileError(f"Its grid type is {grid_type!r}. Interpolate it to latitudes and longitudes.")
    if message.get("alternativeRowScanning", int):
        raise UnreadableFileError("Its rows run in alternate directions. Convert it to the usual scanning order.")
    if grid_type not in PROJECTED_GRID_TYPES:
        latitudes, longitudes = (
            _reshape_points(message, message.get_array(key)) for key in ("latitudes", "longitudes")
        )
        return latitudes, longitudes
    # ecCodes computes these grids as if they always ran eastwards and northwards from their first point.
    projection = Proj(message.get("projString"))
    first_x, first_y = projection(
        message.get("longitudeOfFirstGridPointInDegrees"), message.get("latitudeOfFirstGridPointInDegrees")
    )
    x_step = message.get("DxInMetres") * (-1 if message.get("iScansNegatively", int) else 1)
    y_step = message.get("DyInMetres") * (1 if message.get("jScansPositively", int) else -1)
    x = first_x + np.arange(message.get("Ni", int)) * x_step
    y = first_y + np.arange(message.get("Nj", int)) * y_step
    return unproject_grid(projection, x, y)
