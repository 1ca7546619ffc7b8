"""The part of an import that concerns NetCDF and GRIB: files are sampled, and then each run is assembled into rows."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, Row

from airq_core.domain.places import list_cities
from airq_core.errors import UnreadableFileError
from airq_core.history.guidance.resampling import MAX_INTERPOLATED_STEP_HOURS
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.row_batch import RowBatch
from airq_core.sources.gridded.assembly import RunValues, assemble_run, list_hours, select_additions
from airq_core.sources.gridded.field_codec import decode_fields, encode_fields
from airq_core.sources.gridded.field_spool import FieldGroup, FieldSpool, is_same_run
from airq_core.sources.gridded.fields import Field, Run
from airq_core.sources.gridded.reader import read_grid_file
from airq_core.sources.gridded.rows import build_rows
from airq_core.sources.gridded.sampling import Sites
from airq_core.store.grid_samples import MAX_RUNS_PER_SOURCE, load_grid_samples, save_grid_samples
from airq_core.tabular.availability import RUN_DELAY_NOTE
from airq_core.tabular.derived_weather import WIND_COMPONENTS
from airq_core.tabular.time_text import BEIJING_UTC_OFFSET

# A run is assembled for this many hours and sites at once, which bounds the memory.
CELL_BATCH_SIZE = 300_000
WRITE_TIME_NOTE = "CMAQ's files count as available from when they were written, as their CDATE and WDATE state."
LONE_COMPONENT_MESSAGE = "It has {present} without {absent}, so the wind was not read. Import the two together."
UNKNOWN_RAIN_NOTE = (
    f"Some totals of precipitation have no earlier step within {MAX_INTERPOLATED_STEP_HOURS} hours, so the rain of "
    "those steps is missing. Import the rest of the run to complete it."
)


def select_sites(options: ImportOptions, other_names: Collection[str]) -> Sites:
    """Return the stored and declared places, that of `--city` and `other_names`, as far as they have a position.

    A station without a position of its own takes its city's. A new installation has no places, so every listed city
    is returned for it.
    """
    gazetteer = options.places
    names = {*gazetteer.stored_names, *(place.name for place in gazetteer.declared), *other_names, options.city}
    places = [gazetteer.get_place(name) for name in sorted(filter(None, names))]
    places = [place.inherit_position(gazetteer.get_place(place.parent)) if place.parent else place for place in places]
    located = [place for place in places or list_cities() if place.position]
    latitudes, longitudes = np.array([place.position for place in located], float).reshape(-1, 2).T
    return Sites([place.name for place in located], latitudes, longitudes)


@dataclass
class GridStage:
    """Collects the gridded files of one import.

    Attributes:
        refusals: The reason to refuse each file whose run failed in `read_rows`, by index.
    """

    spool: FieldSpool
    sites: Sites
    options: ImportOptions
    temporary_parent: Path
    refusals: dict[int, str] = field(default_factory=dict)

    def add_file(self, file: InputFile, file_index: int, diagnostics: ImportDiagnostics) -> None:
        """Sample `file` at the sites, or raise `UnreadableFileError` and keep nothing of it."""
        if not self.sites.names:
            raise UnreadableFileError("No place has a position. Give `latitude` and `longitude` in airq.toml.")
        fields = read_grid_file(file, self.sites, self.options, self.temporary_parent, diagnostics)
        self.spool.add_file(fields, file_index)

    def read_rows(self, connection: Connection, diagnostics: ImportDiagnostics) -> Iterator[RowBatch]:
        """Yield the validated rows of every run, joined with what earlier imports brought of it.

        The files of a run that fails are added to `refusals`. They may belong to other runs too, so the caller must
        then discard the rows and call this again.
        """
        self.spool.remove_files(self.refusals)
        for group, file_indices in self.spool.list_groups().items():
            try:
                yield from self._read_group(connection, group, diagnostics)
            except UnreadableFileError as error:
                self.refusals |= dict.fromkeys(file_indices, str(error))

    def save_samples(self, connection: Connection, batch_id: int) -> None:
        """Save the fields of each source's latest forecasts under `batch_id`, for later imports of the same runs."""
        groups_by_source = defaultdict(list)
        for group in self.spool.list_groups():
            if group.run.started_at:
                groups_by_source[group.run.source_name].append((group.run.started_at, group))
        for source, groups in groups_by_source.items():
            for started_at, group in sorted(groups, key=lambda pair: pair[0])[-MAX_RUNS_PER_SOURCE:]:
                payload = encode_fields(self.spool.read_group(group), self.sites.names)
                save_grid_samples(connection, batch_id, source, started_at, group.run.written_at, payload)

    def _read_group(
        self, connection: Connection, group: FieldGroup, diagnostics: ImportDiagnostics
    ) -> Iterator[RowBatch]:
        """Yield the rows that the fields of `group` add to their run."""
        new_fields = self.spool.read_group(group)
        earlier_fields = self._load_earlier_fields(connection, group.run)
        fields = [*earlier_fields, *new_fields]
        issued_at = self._compute_issue_time(fields, diagnostics)
        has_values = False
        for indices, values, additions in assemble_part(earlier_fields, new_fields):
            has_values |= any(not np.isnan(array).all() for array in values.variables.values())
            if _lacks_rain(fields, values):
                diagnostics.notes.add(UNKNOWN_RAIN_NOTE)
            names = [self.sites.names[index] for index in indices]
            yield from filter(len, build_rows(additions, names, group.run.source_name, issued_at, diagnostics))
        wind_problems = _describe_lone_components(fields)
        if not has_values and (wind_problems or group.run.started_at):
            raise UnreadableFileError(next(iter(wind_problems), "It has no usable value at any place inside its grid."))
        diagnostics.notes.update(problem.replace("It has", "A grid has") for problem in wind_problems)

    def _load_earlier_fields(self, connection: Connection, run: Run) -> list[Field]:
        """Load the fields of `run` that earlier imports saved."""
        parts = load_grid_samples(connection, run.source_name, run.started_at) if run.started_at else []
        return decode_parts(parts, run, self.sites.names)

    def _compute_issue_time(self, fields: Sequence[Field], diagnostics: ImportDiagnostics) -> datetime | None:
        """Return when the run of `fields` became available, and record the lower bound of an assumed time."""
        started_at = fields[0].run.started_at
        if started_at is None:
            return None
        write_times = [part.run.written_at for part in fields if part.run.written_at]
        if not write_times:
            issued_at = started_at + timedelta(hours=self.options.run_delay_hours)
            diagnostics.notes.add(RUN_DELAY_NOTE.format(hours=self.options.run_delay_hours))
            diagnostics.earliest_issue_times[issued_at] = started_at
            return issued_at
        issued_at = max(write_times)
        diagnostics.notes.add(WRITE_TIME_NOTE)
        if issued_at > self.options.now:  # a library that was built to write local time instead of UTC
            diagnostics.earliest_issue_times[issued_at] = issued_at - timedelta(hours=BEIJING_UTC_OFFSET + 1)
        return issued_at


def decode_parts(parts: Sequence[Row], run: Run, site_names: Sequence[str]) -> list[Field]:
    """Return the fields at `site_names` of those `parts`, rows of `grid_samples`, that belong to `run`."""
    fields = []
    for part in parts:
        part_run = run._replace(written_at=part.written_at)
        if is_same_run(run, part_run):
            fields += decode_fields(part.packed, part_run, site_names)
    return fields


def assemble_part(
    earlier_fields: Sequence[Field], new_fields: Sequence[Field]
) -> Iterator[tuple[NDArray, RunValues, RunValues]]:
    """Yield, for batches of the sites that `new_fields` cover, their indices, the run's values and the additions."""
    fields = [*earlier_fields, *new_fields]
    hours = list_hours(fields)
    is_covered = np.zeros(new_fields[0].values.shape[1], bool)
    for new_field in new_fields:
        is_covered |= ~np.isnan(new_field.values).all(axis=0)
    site_indices = np.flatnonzero(is_covered)
    batch_size = max(CELL_BATCH_SIZE // len(hours), 1)
    for start in range(0, len(site_indices), batch_size):
        indices = site_indices[start : start + batch_size]
        values = _assemble_sites(fields, hours, indices)
        parts = (_assemble_sites(part, hours, indices) for part in (earlier_fields, new_fields))
        yield indices, values, select_additions(values, *parts) if earlier_fields else values


def _assemble_sites(fields: Sequence[Field], hours: NDArray, site_indices: NDArray) -> RunValues:
    """Assemble `fields` at `site_indices` alone."""
    if len(site_indices) < fields[0].values.shape[1]:
        fields = [replace(part, values=part.values[:, site_indices]) for part in fields]
    return assemble_run(fields, hours)


def _lacks_rain(fields: Sequence[Field], values: RunValues) -> bool:
    """Return whether a step has a sum of precipitation in `fields`, but an amount at none of the sites of `values`."""
    sums = [part for part in fields if part.quantity == "precipitation"]
    if not sums:
        return False
    steps = np.concatenate([part.times[part.period_starts < part.times] for part in sums])
    return bool(np.isnan(values.variables["precipitation"][np.isin(values.hours, steps)]).all(axis=1).any())


def _describe_lone_components(fields: Sequence[Field]) -> list[str]:
    """Return a message for each wind of which `fields` hold only one component."""
    quantities = {part.quantity for part in fields}
    return [
        LONE_COMPONENT_MESSAGE.format(present=present, absent=absent)
        for pair in WIND_COMPONENTS.values()
        for present, absent in (pair, pair[::-1])
        if present in quantities and absent not in quantities
    ]
