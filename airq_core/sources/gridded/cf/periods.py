"""The period over which a CF variable's precipitation, sunshine or radiation is summed.

Few files state it. ERA5 sums over each hour, ERA5-Land since 00:00 UTC and most forecasts since their start, all under
the same names and attributes. So where the time has no `bounds`, the values decide.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from airq_core.sources.gridded.fields import ONE_HOUR, Field
from airq_core.tabular.model_variables import ModelVariable
from airq_core.tabular.schemas import TIME_DTYPE
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET
from airq_core.tabular.units import ENERGY_UNITS, RATE_UNITS
from airq_core.tabular.validation.dataset import Coordinates
from airq_core.tabular.validation.weather_units import is_running_total

ERA5_LAND_CELL_KM = 11.1
GFS_BUCKET_HOURS = 6
# Packing makes a total fall by up to this fraction of the largest one.
PACKING_TOLERANCE = 1e-3
# A total that stays the same for this many consecutive steps, and is not zero, is not the amount of each hour.
MIN_PLATEAU_STEPS = 8


def attach_periods(field: Field, meaning: ModelVariable, stated_starts: NDArray) -> Field:
    """Return `field`, whose steps are in order, as sums with their `period_starts`, unless it is instantaneous.

    `meaning` has the variable's unit in the file. `stated_starts` [step] come from the time's bounds, and may be NaT.
    """
    is_rate = field.quantity == "precipitation" and meaning.unit in RATE_UNITS
    is_sum = field.quantity in ("precipitation", "sunshine") or meaning.unit in ENERGY_UNITS
    if not is_sum:
        return field
    starts = stated_starts
    if np.isnat(starts).any():
        starts = _find_previous_steps(field) if is_rate else _infer_period_starts(field, meaning)
    if is_rate:
        field = replace(field, values=field.values * ((field.times - starts) / ONE_HOUR).astype(np.float32)[:, None])
    return replace(field, period_starts=starts)


def _infer_period_starts(field: Field, meaning: ModelVariable) -> NDArray:
    """Return the start [step] of the period that each value of `field` is summed over."""
    if field.run.started_at is None:
        utc_midnights = (field.times - (BEIJING_UTC_OFFSET + 1) * ONE_HOUR).astype("M8[D]")
        day_starts = utc_midnights.astype(TIME_DTYPE) + BEIJING_UTC_OFFSET * ONE_HOUR
        is_era5_land = field.cell_km == ERA5_LAND_CELL_KM or _has_plateau(field)
        if meaning.is_total and is_era5_land and _never_falls(field, day_starts):
            return day_starts
        return field.times - ONE_HOUR if meaning.is_total else _find_previous_steps(field)
    run_starts = np.full_like(field.times, field.run.started_at)
    if _never_falls(field, run_starts) and (meaning.is_total or _is_recognizable_total(field)):
        return run_starts
    bucket = GFS_BUCKET_HOURS * ONE_HOUR
    bucket_starts = run_starts + np.maximum((field.times - run_starts - ONE_HOUR) // bucket, 0) * bucket
    if field.run.source == "gfs" and _never_falls(field, bucket_starts):
        return bucket_starts
    return _find_previous_steps(field)


def _find_previous_steps(field: Field) -> NDArray:
    """Return the time [step] of the step before each. The first is given the length of the second, or of one hour."""
    first_length = field.times[1] - field.times[0] if len(field.times) > 1 else ONE_HOUR
    return np.append(field.times[0] - first_length, field.times[:-1])


def _never_falls(field: Field, period_starts: NDArray) -> bool:
    """Return whether the values could be totals since `period_starts` [step]."""
    changes = np.diff(field.values, axis=0)[period_starts[1:] == period_starts[:-1]]
    return not (changes < -PACKING_TOLERANCE * np.nanmax(field.values, initial=0)).any()


def _has_plateau(field: Field) -> bool:
    """Return whether any site rises to a substantial value, and keeps it for `MIN_PLATEAU_STEPS` steps."""
    if len(field.times) <= MIN_PLATEAU_STEPS:
        return False
    changes = np.diff(field.values, axis=0)
    is_level = (changes == 0) & (field.values[1:] > PACKING_TOLERANCE * np.nanmax(field.values, initial=0))
    windows = np.lib.stride_tricks.sliding_window_view(is_level, MIN_PLATEAU_STEPS, axis=0)
    return bool((windows.all(axis=-1).any(axis=0) & (changes > 0).any(axis=0)).any())


def _is_recognizable_total(field: Field) -> bool:
    """Return whether `field` has the pattern by which a table's column is recognized as a running total."""
    step_count, site_count = field.values.shape
    coordinates = Coordinates("hourly", np.repeat(field.times, site_count), np.tile(np.arange(site_count), step_count))
    return is_running_total(field.values.ravel(), coordinates)
