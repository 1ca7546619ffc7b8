"""Opening of NetCDF files, and reading of the variables of WRF and IOAPI files, which follow no CF convention."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from netCDF4 import Dataset, Variable
from numpy.typing import NDArray

from airq_core.errors import TruncatedFileError, UnreadableFileError
from airq_core.sources.gridded.fields import convert_samples
from airq_core.sources.gridded.netcdf_size import read_expected_size
from airq_core.sources.gridded.sampling import Sampler
from airq_core.tabular.model_variables import ModelVariable

MAX_VALUES_PER_READ = 1_000_000  # few enough to stay in the processor's cache
MAX_NAMES_IN_ERROR = 12
_PACKING_ATTRIBUTES = {"_FillValue", "missing_value", "scale_factor", "add_offset"}


@contextmanager
def open_netcdf(path: Path) -> Iterator[Dataset]:
    """Open the file at `path`. Raise `UnreadableFileError` if it is truncated, or if the library cannot read it."""
    expected_size = read_expected_size(path)
    size = path.stat().st_size
    if size < expected_size:
        raise TruncatedFileError(
            f"It is truncated: it has {size:,} bytes, and its header describes {expected_size:,}. Copy it again."
        )
    try:
        with Dataset(path) as dataset:
            yield dataset
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UnreadableFileError(f"It is damaged, or is not NetCDF ({cause}). Copy it again.") from None


def read_samples(variable: Variable, sampler: Sampler, steps: slice, level: int = 0, nearest: bool = False) -> NDArray:
    """Return [step, site]: the `steps` of a `variable` [time, row, column] or [time, level, row, column]."""
    is_packed = not _PACKING_ATTRIBUTES.isdisjoint(variable.ncattrs())
    variable.set_auto_maskandscale(is_packed)
    levels = (level,) if variable.ndim == 4 else ()
    values = variable[(steps, *levels, *sampler.window)]
    if is_packed:
        values = np.ma.filled(values.astype(float), np.nan)
    return sampler.sample_values(values, nearest=nearest)


def read_quantity(
    dataset: Dataset, names: list[str], table: Mapping[str, ModelVariable], sampler: Sampler, steps: slice
) -> NDArray:
    """Return [step, site]: the sum of the variables `names` in the stored unit, at the lowest level.

    Raise `UnreadableFileError` if a variable's unit is not one of its quantity.
    """
    terms = []
    for name in names:
        meaning = table[name.lower()]
        unit = parse_variable_unit(name, meaning, str(getattr(dataset[name], "units", "")))
        samples = read_samples(dataset[name], sampler, steps, nearest=meaning.quantity == "wind_direction")
        terms.append(convert_samples(samples, meaning.quantity, unit))
    return sum(terms[1:], terms[0])


def parse_variable_unit(name: str, meaning: ModelVariable, text: str) -> str:
    """Return the key of `UNITS` for the `units` attribute `text`, or raise `UnreadableFileError`."""
    unit = meaning.parse_unit(text)
    if unit is None:
        raise UnreadableFileError(
            f"Its variable {name!r} has the unit {text.strip()[:30]!r}, which is not a known unit of "
            f"{meaning.quantity}. Correct its `units` attribute, or remove the variable."
        )
    return unit


def split_steps(step_count: int, sampler: Sampler, max_values: int = MAX_VALUES_PER_READ) -> list[slice]:
    """Split `step_count` steps into slices of which each reads at most `max_values` values, or one step."""
    window_size = math.prod(axis.stop - axis.start for axis in sampler.window)
    batch_size = max(max_values // max(window_size, 4 * sampler.site_count), 1)
    return [slice(start, start + batch_size) for start in range(0, step_count, batch_size)]


def build_no_variable_error(names: list[str]) -> UnreadableFileError:
    """Return the error for a file none of whose variables, `names`, can be read."""
    shown = ", ".join(name[:30] for name in names[:MAX_NAMES_IN_ERROR]) or "no variables"
    ending = "…" if len(names) > MAX_NAMES_IN_ERROR else "."
    return UnreadableFileError(f"It has no known field of surface weather or pollutants. It has {shown}{ending}")
