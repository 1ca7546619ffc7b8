"""Reading of the fields of a CF file."""

import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np
import xarray as xr
from netCDF4 import Dataset
from numpy.typing import NDArray

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.gridded.cf.grid import arrange_on_grid
from airq_core.sources.gridded.cf.periods import attach_periods
from airq_core.sources.gridded.cf.runs import RunResolver, StepCoordinates
from airq_core.sources.gridded.cf.variables import SelectedVariable, has_known_name, select_levels
from airq_core.sources.gridded.fields import ONE_HOUR, Field, convert_samples
from airq_core.sources.gridded.netcdf import build_no_variable_error, split_steps
from airq_core.sources.gridded.sampling import Sampler, Sites
from airq_core.tabular.derived_weather import GRID_ROTATION

MAX_STEPS_PER_FIELD = 31 * 24
# A compressed chunk may span hundreds of steps, and is decompressed again for each read of a part of it.
MAX_VALUES_PER_READ = 12_000_000
# ERA5's recent months have two experiment versions, of which each time has one.
MERGEABLE_DIMENSIONS = ("expver",)
GRID_RELATIVE_NAMES = ("x_wind", "grid_eastward_wind")


def read_cf_fields(
    netcdf: Dataset, name: str, sites: Sites, now: datetime, is_forecast: bool, diagnostics: ImportDiagnostics
) -> Iterator[Field]:
    """Yield the fields of `netcdf`, which is the file called `name`. With `is_forecast`, none is an analysis."""
    dataset = _decode_dataset(netcdf)
    resolver = RunResolver(dataset, name, now, is_forecast, diagnostics)
    has_fields = False
    for variables in _select_variables(dataset, diagnostics).values():
        arranged = [arrange_on_grid(dataset, variable.data, sites) for variable in variables]
        if arranged[0] is None:
            raise UnreadableFileError(
                f"Its variable {variables[0].data.name!r} is not on a grid with latitudes and longitudes, or with a "
                "`grid_mapping`."
            )
        # A single step may have only a scalar time.
        arrays = [data if data.ndim > 2 else data.expand_dims("_step") for data, _ in filter(None, arranged)]
        terms = [replace(variable, data=data) for variable, data in zip(variables, arrays, strict=True)]
        yield from _read_quantity(terms, arranged[0][1], resolver)
        has_fields = True
    if not has_fields:
        raise build_no_variable_error([_describe_variable(variable) for variable in dataset.data_vars.values()])


def _decode_dataset(netcdf: Dataset) -> xr.Dataset:
    """Return `netcdf` with its packing, fill values, times and leads decoded. No field is loaded yet."""
    try:
        with warnings.catch_warnings(action="ignore", category=xr.SerializationWarning):
            store = xr.backends.NetCDF4DataStore(netcdf)
            raw = xr.open_dataset(store, engine="store", decode_cf=False, cache=False)
            # A field in seconds, such as the duration of sunshine, is not a lead.
            is_lead = {name: variable.ndim < 2 for name, variable in raw.variables.items()}
            return xr.decode_cf(raw, decode_timedelta=is_lead)  # type: ignore[arg-type]
    except (ValueError, OverflowError) as error:
        raise UnreadableFileError(f"It does not follow the CF conventions: {str(error).split('. ')[0]}.") from None


def _select_variables(dataset: xr.Dataset, diagnostics: ImportDiagnostics) -> dict[str, list[SelectedVariable]]:
    """Return, for each quantity, the first variable that holds it or else all its parts. Names take precedence."""
    candidates: dict[str, list[SelectedVariable]] = defaultdict(list)
    for name, variable in dataset.data_vars.items():
        levels = select_levels(variable) if variable.ndim else []
        for level in levels:
            candidates[level.meaning.quantity].append(level)
        if not levels and has_known_name(str(name)):
            diagnostics.notes.add(f"The variable {_describe_variable(variable)} has another unit or level: not read.")
    selected = {}
    for quantity, variables in candidates.items():
        best = min(variables, key=lambda variable: (variable.meaning.is_part, not variable.is_named))
        selected[quantity] = [part for part in variables if part.meaning.is_part] if best.meaning.is_part else [best]
    return selected


def _describe_variable(variable: xr.DataArray) -> str:
    """Return the name of `variable`, with its unit."""
    return f"{variable.name} ({variable.attrs.get('units') or 'no unit'})"


def _read_quantity(terms: list[SelectedVariable], sampler: Sampler, resolver: RunResolver) -> Iterator[Field]:
    """Yield the fields of the sum of `terms`, which are arranged as [..., row, column]."""
    data = terms[0].data
    meaning = terms[0].meaning
    steps = resolver.read_coordinates(data)
    runs, run_indices = resolver.assign_runs(data, meaning.quantity, steps)
    _check_steps(data, steps, run_indices, is_observed=runs[0].started_at is None)
    is_grid_relative = _is_relative_to_grid(data, resolver.dataset)
    for index, series in _split_series(steps, run_indices):
        for run_index in np.unique(run_indices[index][series]).tolist():
            if run_index < 0:
                continue
            positions = series[run_indices[index][series] == run_index]
            values = sum(_read_samples(term, sampler, index, positions) for term in terms)
            times = steps.times[index][positions]
            field = Field(runs[run_index], meaning.quantity, sampler.cell_km, times, np.asarray(values))
            yield attach_periods(field, meaning, steps.period_starts[index][positions])
            if meaning.quantity.startswith("eastward_wind") and is_grid_relative:
                rotation = np.broadcast_to(sampler.rotation, field.values.shape)
                yield replace(field, quantity=GRID_ROTATION, values=rotation)


def _is_relative_to_grid(data: xr.DataArray, dataset: xr.Dataset) -> bool:
    """Return whether `data`, if it is a wind component, follows the grid's x axis, as WRF's does in any extract."""
    is_from_wrf = data.name == "U10" and ("MAP_PROJ" in dataset.attrs or "XLAT" in dataset.variables)
    is_declared = data.attrs.get("standard_name") in GRID_RELATIVE_NAMES or data.attrs.get("GRIB_uvRelativeToGrid")
    return bool(is_from_wrf or is_declared)


def _check_steps(data: xr.DataArray, steps: StepCoordinates, run_indices: NDArray, is_observed: bool) -> None:
    """Raise `UnreadableFileError` if `data` has an unknown dimension, or holds daily or monthly statistics."""
    for axis, name in enumerate(data.dims[:-2]):
        coordinates = (steps.times.view(np.int64), steps.reference_times.view(np.int64), steps.members)
        is_constant = not any(np.diff(values, axis=axis).any() for values in coordinates)
        if data.sizes[name] > 1 and is_constant and name not in MERGEABLE_DIMENSIONS:
            raise UnreadableFileError(
                f"Its variable {data.name!r} has the dimension {name!r}, which is not a time, a level or a member. "
                "Select one of its values."
            )
    spacings = np.diff(np.unique(steps.times[run_indices >= 0]))
    has_daily_steps = is_observed and len(spacings) > 0 and spacings.min() >= 24 * ONE_HOUR
    has_daily_means = "mean" in data.attrs.get("cell_methods", "") and (spacings >= 24 * ONE_HOUR).any()
    if has_daily_steps or has_daily_means or (steps.times - steps.period_starts > 384 * ONE_HOUR).any():
        raise UnreadableFileError(f"Its variable {data.name!r} has daily or monthly values. Import hourly data.")


def _split_series(steps: StepCoordinates, run_indices: NDArray) -> Iterator[tuple[tuple, NDArray]]:
    """Yield indices that leave one axis of the steps, along which time advances in a run, and positions on that axis.

    The positions are in order of time, and are at most `MAX_STEPS_PER_FIELD`.
    """
    shape = steps.times.shape
    time_counts = [
        np.count_nonzero(
            (np.diff(steps.times, axis=axis) != np.timedelta64(0)) & (np.diff(run_indices, axis=axis) == 0)
        )
        for axis in range(len(shape))
    ]
    time_axis = int(np.argmax(time_counts))
    for outer_index in np.ndindex(*shape[:time_axis], *shape[time_axis + 1 :]):
        index = (*outer_index[:time_axis], slice(None), *outer_index[time_axis:])
        order = np.argsort(steps.times[index], kind="stable")
        for start in range(0, len(order), MAX_STEPS_PER_FIELD):
            yield index, order[start : start + MAX_STEPS_PER_FIELD]


def _read_samples(term: SelectedVariable, sampler: Sampler, index: tuple, positions: NDArray) -> NDArray:
    """Return [step, site] in the stored unit: the steps at `positions` along the axis that `index` leaves."""
    series = term.data.variable[(*index, *sampler.window)]
    is_angle = "direction" in term.meaning.quantity
    samples = []
    for batch in split_steps(len(positions), sampler, MAX_VALUES_PER_READ):
        selection = positions[batch]
        is_contiguous = (np.diff(selection) == 1).all()  # the library reads a slice much faster than indices
        values = series[slice(selection[0], selection[-1] + 1) if is_contiguous else selection].to_numpy()
        samples.append(sampler.sample_values(values, nearest=is_angle))
    return convert_samples(np.concatenate(samples), term.meaning.quantity, term.meaning.unit)
