"""Serialise a fitted model as one zip archive of data files, for the database or for disk."""

import io
import json
import math
import zipfile
import zlib
from collections.abc import Mapping
from datetime import datetime

import numpy as np
from numpy.typing import NDArray

from airq_core.errors import DamagedFitError, FitLoadError, UsageError
from airq_core.i18n.messages import Message
from airq_core.models.contract import ColdStart, Model
from airq_core.models.migrations import migrate_archive_parts
from airq_core.models.registry import model_class
from airq_core.settings.models import ModelSettings

MANIFEST_NAME = "manifest.json"
# Raised by corrupt or outdated bytes; UsageError means an unknown model name. Any other error, such as MemoryError or
# ImportError, comes from the process and says nothing about the fit.
DATA_ERRORS = (zipfile.BadZipFile, AttributeError, EOFError, LookupError, TypeError, ValueError, UsageError)


class ArchiveTooLargeError(Exception):
    """An archive would unpack to more than the caller's limit."""


def dump_model(model: Model) -> bytes:
    """Serialise the fitted `model` and its base models as a zip archive. The same fit always gives the same bytes."""
    model.check_fitted()
    cold_start = vars(model.cold_start_) if model.cold_start_ else None
    manifest = {"model": model.name, "trained_through": model.trained_through_, "cold_start": cold_start}
    parts = {MANIFEST_NAME: json.dumps(manifest, default=datetime.isoformat).encode()} | model.export_parts()
    parts |= {f"{name}.zip": dump_model(base) for name, base in model.bases_.items()}
    return write_archive(parts)


def write_archive(parts: Mapping[str, bytes]) -> bytes:
    """Return a zip archive of the file contents in `parts`, by name, without timestamps."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in parts.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
    return buffer.getvalue()


def load_model(data: bytes, settings: ModelSettings | None = None) -> Model:
    """Restore a fitted model from the bytes that `dump_model` returned.

    Raises:
        DamagedFitError: `data` is corrupt or outdated.
        FitLoadError: Loading failed for any other reason, such as lack of memory.
    """
    try:
        return _restore_model(data, settings)
    except DATA_ERRORS as error:
        raise DamagedFitError(Message("fit.damaged", error=error)) from error
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise FitLoadError(Message("fit.load_failed", error=cause)) from error


def _restore_model(data: bytes, settings: ModelSettings | None) -> Model:
    """Build the model that the archive's manifest names, and restore its base models and parts."""
    parts = migrate_archive_parts(read_archive(data))
    manifest = json.loads(parts.pop(MANIFEST_NAME))
    model = model_class(manifest["model"])(settings)
    model.trained_through_ = datetime.fromisoformat(manifest["trained_through"])
    if cold_start := manifest["cold_start"]:
        cold_start_time = datetime.fromisoformat(cold_start.pop("time"))
        model.cold_start_ = ColdStart(cold_start_time, **cold_start)
    model.bases_ = {base.name: _restore_model(parts.pop(f"{base.name}.zip"), settings) for base in model.builds_on}
    model.restore_parts(parts)
    return model


def read_archive(data: bytes, max_bytes: float = math.inf) -> dict[str, bytes]:
    """Return the contents of each file in the zip `data` by name.

    Raises:
        zipfile.BadZipFile: It is corrupt. It is in memory, so that includes any OSError.
        ArchiveTooLargeError: Its files total more than `max_bytes`. None is unpacked then.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            entries = archive.infolist()
            if sum(entry.file_size for entry in entries) > max_bytes:
                raise ArchiveTooLargeError
            # Only these methods limit their output to the size that is requested, which may be less than the true one.
            if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
                raise zipfile.BadZipFile("unsupported compression method")
            return {entry.filename: archive.open(entry).read(entry.file_size) for entry in entries}
    except (OSError, EOFError, RuntimeError, ValueError, zlib.error) as error:
        raise zipfile.BadZipFile(error) from error


def pack_arrays(arrays: Mapping[str, NDArray]) -> bytes:
    """Serialise named `arrays` in NumPy's `.npz` format, without pickle."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack_arrays(data: bytes) -> dict[str, NDArray]:
    """Load the named arrays that `pack_arrays` serialised."""
    return dict(np.load(io.BytesIO(data), allow_pickle=False))
