"""The entry point for reading one NetCDF or GRIB file into fields."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import UnreadableFileError
from airq_core.sources.files import limits
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.grid_formats import open_decompressed
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.gridded.fields import MAX_LEAD, OBSERVED_RUN, Field
from airq_core.sources.gridded.ioapi import is_ioapi_file, read_ioapi_fields
from airq_core.sources.gridded.netcdf import open_netcdf
from airq_core.sources.gridded.sampling import Sites
from airq_core.sources.gridded.wrf import is_wrf_output, read_wrf_fields
from airq_core.temporary_directory import create_temporary_directory

COPY_CHUNK_BYTES = 1 << 20
POLLUTANT_ANALYSIS_REASON = "an analysis of pollutants, which is neither a measurement nor a forecast"
OFF_THE_HOUR_REASON = "a step that is not on the hour"
DISTANT_STEP_REASON = f"a step more than {MAX_LEAD} into its run, so not a forecast"


def read_grid_file(
    file: InputFile, sites: Sites, options: ImportOptions, temporary_parent: Path, diagnostics: ImportDiagnostics
) -> Iterator[Field]:
    """Yield the hourly steps of the known fields in `file`, at `sites`.

    Args:
        file: A file whose `grid_format` is set.
        sites: The places to extract.
        options: The user's options. Their `source` replaces the one that a forecast's format implies.
        temporary_parent: The directory under which a compressed file is unpacked.
        diagnostics: Receives notes, and the counts of skipped values.

    Raises:
        UnreadableFileError: At any field, so the caller must store nothing before the last.
    """
    field_count = 0
    with _make_local(file, temporary_parent) as path:
        for field in _read_fields(file, path, sites, options, diagnostics):
            field = _drop_unusable_steps(field, diagnostics)
            if len(field.times):
                field_count += 1
                if options.source and field.run.started_at:
                    field = replace(field, run=field.run._replace(source=options.source))
                yield field
    if not field_count:
        reasons = [f"Skipped: {reason}." for reason in diagnostics.masked_values]
        raise UnreadableFileError(" ".join(["It has no step that can be stored.", *reasons]))


def _read_fields(
    file: InputFile, path: Path, sites: Sites, options: ImportOptions, diagnostics: ImportDiagnostics
) -> Iterator[Field]:
    """Yield the fields of `file`, whose content is at `path`. ecCodes and xarray are imported only if needed."""
    if file.grid_format == "GRIB":
        from airq_core.sources.gridded.grib import read_grib_fields

        yield from read_grib_fields(path, file.name, sites)
        return
    with open_netcdf(path) as dataset:
        if is_wrf_output(dataset):
            yield from read_wrf_fields(dataset, sites)
        elif is_ioapi_file(dataset):
            yield from read_ioapi_fields(dataset, file.name, sites, diagnostics)
        else:
            from airq_core.sources.gridded.cf.reader import read_cf_fields

            yield from read_cf_fields(dataset, file.name, sites, options.now, bool(options.source), diagnostics)


def _drop_unusable_steps(field: Field, diagnostics: ImportDiagnostics) -> Field:
    """Return `field` without the steps that cannot be stored, whose values are counted in `diagnostics`."""
    masks = {OFF_THE_HOUR_REASON: field.times != field.times.astype("M8[h]")}
    if field.run == OBSERVED_RUN and field.quantity in POLLUTANTS:
        masks = {POLLUTANT_ANALYSIS_REASON: np.ones(len(field.times), bool)}
    if field.run.started_at:
        masks[DISTANT_STEP_REASON] = np.abs(field.times - np.datetime64(field.run.started_at)) > MAX_LEAD
    for reason, mask in masks.items():
        if mask.any():
            diagnostics.masked_values[reason] += int(np.isfinite(field.values[mask]).sum())
    is_unusable = np.any(list(masks.values()), axis=0)
    return field.select_steps(~is_unusable) if is_unusable.any() else field


@contextmanager
def _make_local(file: InputFile, temporary_parent: Path) -> Iterator[Path]:
    """Yield the path of `file` or, since the libraries need a plain file on disk, of an unpacked temporary copy."""
    with file.open() as stream:
        is_plain = file.path is not None and open_decompressed(stream) is stream
    if file.path and is_plain:
        yield file.path
        return
    with create_temporary_directory(temporary_parent, "grid-") as directory:
        path = directory / "unpacked"
        with file.open() as stream, path.open("wb") as copy:
            content = open_decompressed(stream)
            while chunk := content.read(COPY_CHUNK_BYTES):
                copy.write(chunk)
                limits.check_limit(copy.tell(), limits.MAX_ZIP_BYTES, "bytes or more when unpacked")
        yield path
