"""The conventions of the history files of WRF and WRF-Chem, which are usually named wrfout_d01_*."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

import numpy as np
from netCDF4 import Dataset, Variable, chartostring
from numpy.typing import NDArray

from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import OutOfAreaError, UnreadableFileError
from airq_core.sources.gridded.fields import MAX_LEAD, Field, Run, convert_from_utc, convert_samples
from airq_core.sources.gridded.netcdf import build_no_variable_error, read_quantity, read_samples, split_steps
from airq_core.sources.gridded.sampling import MODEL_EARTH_RADIUS, Sampler, Sites, unproject_grid
from airq_core.tabular.derived_weather import GRID_ROTATION
from airq_core.tabular.model_variables import WRF_VARIABLES, select_variables

SOURCE = "wrf"
# The first frame is written before the physics and the chemistry have run, so it holds 0 for these.
UNINITIALIZED_QUANTITIES = ("boundary_layer_height", "radiation", *POLLUTANTS)
PRESSURE_LEVELS_PA = {"temperature_925": 92_500.0, "temperature_850": 85_000.0}
BASE_POTENTIAL_TEMPERATURE = 300.0  # K, from which the variable T is the perturbation
REFERENCE_PRESSURE_PA = 100_000.0
POISSON_EXPONENT = 2 / 7
_GRID_ATTRIBUTES = ("MAP_PROJ", "CEN_LAT", "CEN_LON", "TRUELAT1", "TRUELAT2", "STAND_LON", "DX", "DY")


def is_wrf_output(dataset: Dataset) -> bool:
    """Return whether `dataset` has WRF's variable of times and its horizontal dimensions."""
    return "Times" in dataset.variables and {"south_north", "west_east"} <= dataset.dimensions.keys()


def read_wrf_fields(dataset: Dataset, sites: Sites) -> Iterator[Field]:
    """Yield the surface fields of `dataset`, and the temperatures aloft if it has the levels to compute them."""
    names = [name for name, variable in dataset.variables.items() if variable.ndim in (3, 4)]
    names_by_quantity = select_variables(names, WRF_VARIABLES)
    if not names_by_quantity:
        raise build_no_variable_error(names)
    dataset["Times"].set_auto_chartostring(False)
    times = _parse_times(chartostring(dataset["Times"][:]))
    simulation_start, run_start = _read_start_times(dataset)
    run = Run(SOURCE, run_start.astype(datetime))
    for sampler, steps in _split_frames(dataset, sites, len(times)):
        # The measured spacing of a moving nest changes with the map factor, so it cannot identify the domain.
        cell_km = round(float(getattr(dataset, "DX", 0)) / 1e3, 1) or sampler.cell_km
        build_field = partial(Field, run, cell_km=cell_km, times=times[steps])
        for quantity, variable_names in names_by_quantity.items():
            values = read_quantity(dataset, variable_names, WRF_VARIABLES, sampler, steps)
            period_starts = None
            if quantity == "precipitation":
                values += _read_emptied_buckets(dataset, sampler, steps)
                period_starts = np.full(len(values), simulation_start)
            if quantity in UNINITIALIZED_QUANTITIES:
                values[(times[steps] == simulation_start)[:, None] & (values == 0)] = np.nan
            yield build_field(quantity, values=values, period_starts=period_starts)
        yield build_field(GRID_ROTATION, values=_read_rotation(dataset, sampler, steps, len(values)))
        if {"T", "P", "PB"} <= dataset.variables.keys():
            for quantity, values in _interpolate_temperatures(dataset, sampler, steps).items():
                yield build_field(quantity, values=convert_samples(values, quantity, "k"))


def _parse_times(texts: NDArray) -> NDArray:
    """Convert UTC `texts` such as 2024-07-01_00:00:00 to Beijing times."""
    try:
        times = convert_from_utc([text.strip().replace("_", "T") for text in texts.tolist()])
    except ValueError as error:
        raise UnreadableFileError(f"One of its times cannot be read: {error}.") from None
    if np.isnat(times).any():
        raise UnreadableFileError("One of its frames has no time, so WRF did not finish writing it.")
    return times


def _read_positions(variables: Sequence[Variable], index: tuple) -> tuple[NDArray, NDArray]:
    """Read the latitudes and longitudes at `index` from those two `variables`."""
    return variables[0][index], variables[1][index]


def _read_start_times(dataset: Dataset) -> tuple[np.datetime64, np.datetime64]:
    """Return the time since which totals accumulate, and the start of the forecast.

    A restart changes START_DATE and keeps SIMULATION_START_DATE. It begins a new forecast only in a simulation that is
    cycled for longer than any forecast.
    """
    texts = [getattr(dataset, name, None) for name in ("SIMULATION_START_DATE", "START_DATE")]
    if not any(texts):
        raise UnreadableFileError("It has no attribute START_DATE, so the start of its run is unknown.")
    starts = _parse_times(np.array(list(filter(None, texts))))
    return starts[0], starts[-1] if starts[-1] - starts[0] >= MAX_LEAD else starts[0]


def _split_frames(dataset: Dataset, sites: Sites, frame_count: int) -> Iterator[tuple[Sampler, slice]]:
    """Yield slices of the frames, each with its grid's sampler. A moving nest has another grid in each frame.

    Its frames that contain no site are skipped. Raise `OutOfAreaError` if that applies to every frame.
    """
    shape = (len(dataset.dimensions["south_north"]), len(dataset.dimensions["west_east"]))
    grid_key = (shape, *(float(getattr(dataset, name, 0)) for name in _GRID_ATTRIBUTES))
    if not {"XLAT", "XLONG"} <= dataset.variables.keys():
        sampler = sites.get_sampler(grid_key, partial(_compute_coordinates, dataset, shape))
        yield from ((sampler, steps) for steps in split_steps(frame_count, sampler))
        return
    variables = (dataset["XLAT"], dataset["XLONG"])
    for variable in variables:
        variable.set_auto_mask(False)
    origins = np.stack([variable[..., 0, 0].reshape(-1) for variable in variables], axis=1)  # [frame, coordinate]
    is_moving = (origins != origins[:1]).any()
    grid_count = len(origins) if is_moving else min(len(origins), 1)
    skipped_count = 0
    for frame in range(grid_count):
        index = (frame, ...) if variables[0].ndim == 3 else (...,)
        try:
            sampler = sites.get_sampler(
                (*grid_key, *origins[frame].tolist()), partial(_read_positions, variables, index)
            )
        except OutOfAreaError:
            skipped_count += 1
            if skipped_count == grid_count:
                raise
            continue
        slices = [slice(frame, frame + 1)] if is_moving else split_steps(frame_count, sampler)
        yield from ((sampler, steps) for steps in slices)


def _compute_coordinates(dataset: Dataset, shape: tuple[int, int]) -> tuple[NDArray, NDArray]:
    """Return the latitudes and longitudes [row, column] that the projection's attributes give, for want of XLAT."""
    from pyproj import Proj

    if getattr(dataset, "MAP_PROJ", None) not in (1, 2, 3):
        raise UnreadableFileError("It has no XLAT and XLONG, and its MAP_PROJ is not 1, 2 or 3. Write those variables.")
    true_latitude = float(dataset.TRUELAT1)
    parameters = {
        1: {"proj": "lcc", "lat_1": true_latitude, "lat_2": float(dataset.TRUELAT2)},
        2: {"proj": "stere", "lat_0": np.copysign(90, true_latitude), "lat_ts": true_latitude},
        3: {"proj": "merc", "lat_ts": true_latitude},
    }[int(dataset.MAP_PROJ)]
    projection = Proj(**parameters, lon_0=float(dataset.STAND_LON), R=MODEL_EARTH_RADIUS)
    centre_x, centre_y = projection(float(dataset.CEN_LON), float(dataset.CEN_LAT))
    y_offsets, x_offsets = (np.arange(length) - (length - 1) / 2 for length in shape)
    return unproject_grid(projection, centre_x + x_offsets * dataset.DX, centre_y + y_offsets * dataset.DY)


def _read_emptied_buckets(dataset: Dataset, sampler: Sampler, steps: slice) -> NDArray | float:
    """Return the mm [step, site] that the option `bucket_mm` has moved from RAINC and RAINNC to their counters."""
    bucket_mm = float(getattr(dataset, "BUCKET_MM", 0))
    if bucket_mm <= 0:
        return 0.0
    counters = dataset.variables.keys() & {"I_RAINC", "I_RAINNC"}
    return bucket_mm * sum(read_samples(dataset[name], sampler, steps) for name in counters)


def _read_rotation(dataset: Dataset, sampler: Sampler, steps: slice, step_count: int) -> NDArray:
    """Return the degrees [step, site] from east to the grid's x axis, along which U10 is measured."""
    rotation = sampler.rotation
    if all(name in dataset.variables and dataset[name].ndim == 3 for name in ("SINALPHA", "COSALPHA")):
        first_step = slice(steps.start, steps.start + 1)
        sines, cosines = (read_samples(dataset[name], sampler, first_step) for name in ("SINALPHA", "COSALPHA"))
        rotation = np.degrees(np.arctan2(sines, cosines)).astype(np.float32)
    return np.broadcast_to(rotation, (step_count, sampler.site_count))


def _interpolate_temperatures(dataset: Dataset, sampler: Sampler, steps: slice) -> dict[str, NDArray]:
    """Return the temperature in K [step, site] at each of `PRESSURE_LEVELS_PA`, or NaN where that is underground.

    The interpolation is linear in the logarithm of pressure. Levels are read upwards, only as far as needed.
    """
    temperatures: dict[str, NDArray] = {}
    below = None
    for level in range(dataset["P"].shape[1]):
        pressure = sum(read_samples(dataset[name], sampler, steps, level) for name in ("P", "PB"))
        potential_temperature = read_samples(dataset["T"], sampler, steps, level) + BASE_POTENTIAL_TEMPERATURE
        temperature = potential_temperature * (pressure / REFERENCE_PRESSURE_PA) ** POISSON_EXPONENT
        if below is not None:
            pressure_below, temperature_below = below
            for quantity, target in PRESSURE_LEVELS_PA.items():
                with np.errstate(all="ignore"):
                    fraction = np.log(target / pressure_below) / np.log(pressure / pressure_below)
                estimate = temperature_below + fraction * (temperature - temperature_below)
                is_between = (pressure <= target) & (target <= pressure_below)
                temperatures[quantity] = np.where(is_between, estimate, temperatures.get(quantity, np.nan))
        if not np.any(pressure > min(PRESSURE_LEVELS_PA.values())):
            break
        below = (pressure, temperature)
    return temperatures
