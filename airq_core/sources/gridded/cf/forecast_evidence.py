"""Recognition of a forecast in a CF file that states neither a reference time nor what it is."""

import re

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from airq_core.sources.gridded.cf.periods import PACKING_TOLERANCE
from airq_core.sources.gridded.fields import MAX_LEAD, ONE_HOUR
from airq_core.tabular.model_variables import ECMWF_VARIABLES, OTHER_VARIABLES

ONE_DAY = 24 * ONE_HOUR
CREATION_ATTRIBUTES = ("history", "date_created", "creation_date")
TOTAL_NAMES = {name for name, variable in (ECMWF_VARIABLES | OTHER_VARIABLES).items() if variable.is_total}
MAX_SAMPLES_PER_AXIS = 16
# A running total must rise in this many steps, and have reached this fraction of its last value a day before its end.
MIN_RISING_STEPS = 4
MIN_CARRIED_FRACTION = 0.05


def has_forecast_evidence(dataset: xr.Dataset, times: NDArray) -> bool:
    """Return whether the attributes, the valid `times` or the totals of `dataset` are those of a forecast."""
    times = np.unique(times[~np.isnat(times)])
    if times[-1] - times[0] <= ONE_DAY:
        return False
    if _was_created_during(dataset, times):
        return True
    return bool(times[-1] - times[0] <= MAX_LEAD) and (_has_widening_steps(times) or _has_run_totals(dataset, times))


def _was_created_during(dataset: xr.Dataset, times: NDArray) -> bool:
    """Return whether one of `CREATION_ATTRIBUTES` has a date within the sorted `times`, before their last day."""
    text = " ".join(str(dataset.attrs.get(name)) for name in CREATION_ATTRIBUTES)
    first_date, last_date = (str(time)[:10] for time in (times[0], times[-1] - ONE_DAY))
    return any(first_date <= date < last_date for date in re.findall(r"\d{4}-\d\d-\d\d", text))


def _has_widening_steps(times: NDArray) -> bool:
    """Return whether the spacing of the sorted `times` widens for good, as from 3 to 6 hours, and never narrows."""
    spacings = np.diff(times)
    return len(spacings) > 2 and bool((spacings[1:] >= spacings[:-1]).all() and spacings[0] < spacings[-2])


def _has_run_totals(dataset: xr.Dataset, times: NDArray) -> bool:
    """Return whether precipitation and radiation accumulate over all the sorted `times`.

    A reanalysis sums over an hour or, as ERA5-Land does, over at most a day.
    """
    has_rising_total = False
    for name, variable in dataset.data_vars.items():
        if str(name).lower() not in TOTAL_NAMES or variable.shape[:-2] != times.shape:
            continue
        row_stride, column_stride = (length // MAX_SAMPLES_PER_AXIS + 1 for length in variable.shape[-2:])
        totals = np.nansum(variable[:, ::row_stride, ::column_stride].to_numpy(), axis=(1, 2))
        changes = np.diff(totals)
        if (changes < -PACKING_TOLERANCE * totals.max()).any():
            return False
        is_carried = totals[times <= times[-1] - ONE_DAY][-1] > MIN_CARRIED_FRACTION * totals[-1]
        has_rising_total |= bool(is_carried and np.count_nonzero(changes > 0) >= MIN_RISING_STEPS)
    return has_rising_total
