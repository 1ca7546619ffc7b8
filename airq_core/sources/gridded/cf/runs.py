"""The valid times of a CF variable, and the run that each belongs to."""

import re
from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from airq_core.domain.variables import DEFAULT_POLLUTANT_SOURCE, DEFAULT_WEATHER_SOURCE, POLLUTANTS
from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.gridded.cf.forecast_evidence import has_forecast_evidence
from airq_core.sources.gridded.fields import MAX_LEAD, OBSERVED_RUN, ONE_HOUR, Run, convert_from_utc
from airq_core.sources.gridded.producers import FORECAST_MARKER, REANALYSIS_MARKER, find_source_name
from airq_core.tabular.schemas import TIME_DTYPE
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET

NO_START_NOTE = (
    "A gridded forecast states no forecast_reference_time, so its first step was taken as the start of its run."
)
ASSUMED_ANALYSIS_NOTE = (
    "A gridded file states no forecast_reference_time, so it was stored as observed weather. If it is a forecast, undo "
    "this import and name its model with --source."
)
_REFERENCE_TIME = re.compile(
    r"(forecast_)?ref(erence)?_?time\d?|(init(ial|ialization)?|base|run|analysis)_?(time|date)|(simulation_)?start_date"
)
_LEAD = re.compile(r"step|forecast_(period|hour)|lead_?time|lead|prediction_timedelta")
_MEMBER = re.compile(r"number|realization|(ens(emble)?_?)?member|ens(emble)?")
_DESCRIPTIVE_ATTRIBUTES = ("title", "source", "model", "summary", "comment", "description", "product", "dataset")
_PROVENANCE_ATTRIBUTES = ("institution", "history", "grib_centre")


@dataclass(frozen=True)
class StepCoordinates:
    """The coordinates of a variable's steps, each on all its dimensions except the grid's. Times are Beijing time."""

    times: NDArray
    reference_times: NDArray  # NaT if the file states none
    members: NDArray  # -1 unless the file is an ensemble
    period_starts: NDArray  # from the time's `bounds`; NaT without them


@dataclass(frozen=True)
class RunResolver:
    """Assigns the steps of one file to runs."""

    dataset: xr.Dataset
    file_name: str
    now: datetime
    is_forecast: bool  # the user named the file's model
    diagnostics: ImportDiagnostics
    _evidence_by_times: dict[bytes, bool] = field(default_factory=dict)

    def read_coordinates(self, variable: xr.DataArray) -> StepCoordinates:
        """Return the coordinates of `variable` [..., row, column]. Raise `UnreadableFileError` if it has no times."""
        sizes = dict(zip(variable.dims[:-2], variable.shape[:-2], strict=True))
        candidates = {
            str(name): array for name, array in self.dataset.variables.items() if sizes.keys() >= {*array.dims}
        }
        datetimes = {name: array for name, array in candidates.items() if array.dtype.kind == "M"}
        reference = _find_labelled(datetimes, _REFERENCE_TIME)
        valid = max((array for array in datetimes.values() if array is not reference), key=_rank_time, default=None)
        lead = _find_labelled({name: array for name, array in candidates.items() if array.dtype.kind == "m"}, _LEAD)
        if reference is None and lead is not None and valid is not None and not set(lead.dims) <= set(valid.dims):
            reference, valid = valid, None  # `time` beside a dimension of leads
        if reference is None:
            reference = valid - lead if valid is not None and lead is not None else self._read_start_attribute(valid)
        if valid is None:
            valid = reference if lead is None or reference is None else reference + lead
        if valid is None or np.isnat(valid.to_numpy()).all():
            raise UnreadableFileError(
                f"Its variable {variable.name!r} has no time coordinate in a standard calendar, with a unit such as "
                "'hours since 2024-07-01 00:00'."
            )

        def broadcast_times(array: xr.Variable | None) -> NDArray:
            missing = xr.Variable((), np.datetime64("NaT", "s"))
            return convert_from_utc((missing if array is None else array).set_dims(sizes).to_numpy())

        period_starts = None
        bounds = self._find_time_bounds(valid, variable)
        if bounds is not None:
            period_starts = bounds[..., 0]
            valid = bounds[..., 1]
        times = broadcast_times(valid)
        if (times - times.astype("M8[h]") == ONE_HOUR // 2).all():  # hourly means that are stamped with their middle
            times = times + ONE_HOUR // 2
        members = _read_members(candidates, variable).set_dims(sizes).to_numpy()
        return StepCoordinates(times, broadcast_times(reference), members, broadcast_times(period_starts))

    def assign_runs(self, variable: xr.DataArray, quantity: str, steps: StepCoordinates) -> tuple[list[Run], NDArray]:
        """Return the runs of `variable`, and the index of each step's run, which is -1 for a step that is not read."""
        has_time = ~np.isnat(steps.times)
        if self._is_analysis(variable, quantity, steps):
            return [OBSERVED_RUN], np.where(has_time & (steps.members <= 0), 0, -1)
        starts = steps.reference_times
        if np.isnat(starts).all():
            starts = np.full_like(starts, self._assume_start(steps.times[has_time]))
        has_time &= ~np.isnat(starts)
        keys = np.stack([starts[has_time].view(np.int64), steps.members[has_time]], axis=1)
        distinct_keys, key_indices = np.unique(keys, axis=0, return_inverse=True)
        run_indices = np.full(steps.times.shape, -1)
        run_indices[has_time] = key_indices.ravel()
        source = self._find_source(quantity)
        runs = [
            Run(source, np.datetime64(start, "s").item(), member=None if member < 0 else member)
            for start, member in distinct_keys.tolist()
        ]
        return runs, run_indices

    def _find_time_bounds(self, valid: xr.Variable, variable: xr.DataArray) -> xr.Variable | None:
        """Return the `bounds` [..., 2] of the times `valid`, if `variable` is a sum or a mean over them, or None."""
        bounds = self.dataset.variables.get(valid.attrs.get("bounds"))
        if bounds is None or bounds.dtype.kind != "M" or not (bounds[..., 1] > bounds[..., 0]).any():
            return None
        return None if "time: point" in variable.attrs.get("cell_methods", "") else bounds

    def _is_analysis(self, variable: xr.DataArray, quantity: str, steps: StepCoordinates) -> bool:
        """Return whether `variable` describes the past. Stored as such, a forecast would be seen as the truth."""
        if self.is_forecast:
            return False
        description = self._join_attributes(_DESCRIPTIVE_ATTRIBUTES)
        is_named_forecast = bool(FORECAST_MARKER.search(description))
        is_past = not (steps.times > np.datetime64(self.now)).any()
        data_type = variable.attrs.get("GRIB_dataType")
        is_named_reanalysis = REANALYSIS_MARKER.search(f"{description} {self._join_attributes(('history',))}")
        if is_past and (data_type == "an" or (is_named_reanalysis and not is_named_forecast)):
            return True
        source = self._find_source(quantity)
        if not np.isnat(steps.reference_times).all():
            if source == "ecmwf" and _has_era5_forecast_times(steps):
                return True
            has_no_lead = (steps.times == steps.reference_times).all()
            return bool(has_no_lead and len(np.unique(steps.times)) > 1 and data_type != "fc")
        if is_named_forecast or not is_past or quantity in POLLUTANTS or source in ("wrf", "cmaq", "gfs", "cams"):
            return False
        if self._has_forecast_evidence(steps.times):
            return False
        if source != "ecmwf":  # the Climate Data Store's downloads do not name ERA5
            self.diagnostics.notes.add(ASSUMED_ANALYSIS_NOTE)
        return True

    def _has_forecast_evidence(self, times: NDArray) -> bool:
        """Apply `has_forecast_evidence` once for all the variables that share `times`, because it reads values."""
        key = times.tobytes()
        if key not in self._evidence_by_times:
            self._evidence_by_times[key] = has_forecast_evidence(self.dataset, times)
        return self._evidence_by_times[key]

    def _assume_start(self, times: NDArray) -> np.datetime64:
        """Return the first of a file's `times`. Raise `UnreadableFileError` if they are too many for one forecast."""
        if times.max() - times.min() > MAX_LEAD:
            raise UnreadableFileError(
                f"It covers more than {MAX_LEAD} and has no forecast_reference_time, so it is not known when each "
                "value was forecast. Add that coordinate, or import a file for each run."
            )
        self.diagnostics.notes.add(NO_START_NOTE)
        return times.min()

    def _find_source(self, quantity: str) -> str:
        """Return the guidance source that the file's name or attributes mention, or the default for `quantity`."""
        source = find_source_name(self._join_attributes(_DESCRIPTIVE_ATTRIBUTES))
        source = source or find_source_name(self._join_attributes(_PROVENANCE_ATTRIBUTES))
        if quantity not in POLLUTANTS:
            return source or DEFAULT_WEATHER_SOURCE
        return "cams" if source == "ecmwf" else source or DEFAULT_POLLUTANT_SOURCE

    def _join_attributes(self, names: tuple[str, ...]) -> str:
        """Return the file's own name, followed by the global attributes in `names`, whatever their case."""
        values = [str(value) for name, value in self.dataset.attrs.items() if name.lower() in names]
        return " ".join([self.file_name.rpartition("/")[2], *values])

    def _read_start_attribute(self, valid: xr.Variable | None) -> xr.Variable | None:
        """Return the run's start in UTC from a global attribute or from wgrib2's attribute of `valid`, or None."""
        attributes = self.dataset.attrs | (valid.attrs if valid is not None else {})
        if attributes.get("reference_time_type", 3) not in (2, 3):  # wgrib2's codes for a single forecast
            return None
        for name, value in attributes.items():
            is_start = _REFERENCE_TIME.fullmatch(name.lower()) or name == "reference_date"
            if is_start and isinstance(value, str) and name not in ("start_date", "Start_Date"):
                time = pd.to_datetime(value.replace("_", " "), errors="coerce", utc=True)
                if not pd.isna(time):
                    return xr.Variable((), time.tz_localize(None).to_datetime64().astype(TIME_DTYPE))
        return None


def _has_era5_forecast_times(steps: StepCoordinates) -> bool:
    """Return whether `steps` are those from which ERA5 takes its sums: 1 to 12 hours after both 06 and 18 UTC."""
    leads = (steps.times - steps.reference_times) / ONE_HOUR
    utc_hours = (steps.reference_times.astype("M8[h]").view(np.int64) - BEIJING_UTC_OFFSET) % 24
    return set(np.unique(utc_hours).tolist()) == {6, 18} and leads.min() == 1 and leads.max() == 12


def _find_labelled(arrays: dict[str, xr.Variable], pattern: re.Pattern[str]) -> xr.Variable | None:
    """Return the first of `arrays` whose name or `standard_name` matches `pattern`, or None."""
    for name, array in arrays.items():
        if pattern.fullmatch(name.lower()) or pattern.fullmatch(str(array.attrs.get("standard_name"))):
            return array
    return None


def _rank_time(array: xr.Variable) -> tuple[int, bool]:
    """Return a key that is highest for the valid time among a file's arrays of times."""
    return array.ndim, array.attrs.get("standard_name") == "time"


def _read_members(arrays: dict[str, xr.Variable], variable: xr.DataArray) -> xr.Variable:
    """Return the member numbers of `variable`, or -1. A lone member 0 is how ecCodes labels a deterministic run."""
    members = _find_labelled({name: array for name, array in arrays.items() if array.dtype.kind in "iuf"}, _MEMBER)
    for dimension in variable.dims[:-2]:
        if members is None and _MEMBER.fullmatch(str(dimension).lower()):
            members = xr.Variable(dimension, np.arange(1, variable.sizes[dimension] + 1))
    if members is None or not (members.to_numpy().any() or variable.attrs.get("GRIB_dataType") == "cf"):
        return xr.Variable((), -1)
    return members.astype(int)
