"""The fit file, in which one installation hands `regional` and its blend to another.

It is a zip archive of a manifest, the model's own archive and the blend's JSON. Everything in it is JSON or NumPy
arrays without pickle, and only `regional` is accepted, so reading it runs no code of the sender's.
"""

import zipfile
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, NaiveDatetime, ValidationError

from airq_core import __version__
from airq_core.clock import DAY, floor_day
from airq_core.domain.variables import BASELINE, DEFAULT_WEATHER_SOURCE, POLLUTANTS, REGIONAL, RESOLUTIONS
from airq_core.errors import ModelUnavailableError, UnreadableFileError
from airq_core.forecasting.blend import load_blend
from airq_core.forecasting.members import replay_model
from airq_core.history import History
from airq_core.models.contract import Model
from airq_core.models.persistence import Persistence
from airq_core.models.saving import (
    DATA_ERRORS,
    MANIFEST_NAME,
    ArchiveTooLargeError,
    load_model,
    read_archive,
    write_archive,
)

FORMAT = 1
FILE_MANIFEST_NAME = "airq-fit.json"
MODEL_NAME = f"{REGIONAL}.zip"
BLEND_NAME = "published.json"
# A national fit is about 3 MB, and hardly compresses.
MAX_FILE_BYTES = 64_000_000
MAX_UNPACKED_BYTES = 256_000_000  # of all nested archives together
MAX_ARCHIVE_DEPTH = 3  # the file, the model's archive, and its `.npz` files
MAX_CAUSE_LENGTH = 200
ZIP_SIGNATURE = b"PK"
TRIAL_CITY = "北京"
TRIAL_DAYS = 7
TRIAL_WEATHER = {"temperature": 10, "humidity": 50, "pressure": 1010, "wind_speed": 3, "wind_direction": 180}


class _Manifest(BaseModel):
    """The file's own description."""

    format: int
    release: str = Field(pattern=r"^[\w.+-]{1,30}$")  # of the exporter
    has_blend: bool = False


class _ModelManifest(BaseModel):
    """The fields of the model's manifest that are checked before the model is loaded."""

    model: str
    trained_through: NaiveDatetime


@dataclass(frozen=True)
class FitFile:
    """The contents of a fit file."""

    model_data: bytes  # from `dump_model`
    blend_data: bytes | None  # from `dump_blends`; None if the exporter had fitted no blend
    trained_through: datetime


def write_fit_file(fit: FitFile, path: Path) -> None:
    """Write `fit` to `path`. Raise FileExistsError rather than overwrite a file."""
    manifest = _Manifest(format=FORMAT, release=__version__, has_blend=bool(fit.blend_data))
    parts = {FILE_MANIFEST_NAME: manifest.model_dump_json().encode(), MODEL_NAME: fit.model_data}
    if fit.blend_data:
        parts[BLEND_NAME] = fit.blend_data
    with path.open("xb") as file:
        file.write(write_archive(parts))


def read_fit_file(path: Path) -> FitFile:
    """Read the fit file at `path`, and check that this release can forecast with it.

    Raises:
        UnreadableFileError: It is too large, truncated, damaged, not a fit file, or from an incompatible release.
    """
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    try:
        return _decode_fit_file(data)
    except UnreadableFileError as error:
        raise UnreadableFileError(f"{path} was not imported. {error}") from None


def _decode_fit_file(data: bytes) -> FitFile:
    """Implement `read_fit_file` for the file's bytes."""
    if len(data) > MAX_FILE_BYTES:
        raise UnreadableFileError(f"It is larger than {MAX_FILE_BYTES // 10**6} MB, which no fit file is.")
    if not data.startswith(ZIP_SIGNATURE):
        raise UnreadableFileError("It is not a fit file. `airq models export` writes one.")
    try:
        _measure_unpacked_bytes(data, MAX_UNPACKED_BYTES, MAX_ARCHIVE_DEPTH)
        parts = read_archive(data)
        if FILE_MANIFEST_NAME not in parts:
            raise UnreadableFileError(
                f"It is a zip without {FILE_MANIFEST_NAME}. `airq models export` writes a fit file."
            )
        manifest = _Manifest.model_validate_json(parts[FILE_MANIFEST_NAME])
        if manifest.format != FORMAT:
            raise _build_incompatibility_error(manifest, f"its format is {manifest.format}, not {FORMAT}")
        blend_data = parts[BLEND_NAME] if manifest.has_blend else None
        model_manifest = _ModelManifest.model_validate_json(read_archive(parts[MODEL_NAME])[MANIFEST_NAME])
    except ArchiveTooLargeError:
        raise UnreadableFileError(
            f"It unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB, which no fit does."
        ) from None
    except (zipfile.BadZipFile, KeyError, ValidationError) as error:
        cause = "its manifest is invalid" if isinstance(error, ValidationError) else _shorten_cause(error)
        raise UnreadableFileError(f"It is truncated or damaged ({cause}). Copy it again.") from None
    # Another model, such as a plug-in, might run stored code when it is loaded.
    if model_manifest.model != REGIONAL:
        raise UnreadableFileError(
            f"It holds the model {model_manifest.model[:40]!r}, and only {REGIONAL} can be imported."
        )

    fit = FitFile(parts[MODEL_NAME], blend_data, model_manifest.trained_through)
    try:
        _run_trial_forecasts(load_model(fit.model_data), fit.blend_data)
    except (ModelUnavailableError, RecursionError, *DATA_ERRORS) as error:
        raise _build_incompatibility_error(manifest, _shorten_cause(error.__cause__ or error)) from None
    return fit


def _measure_unpacked_bytes(data: bytes, max_bytes: int, max_depth: int) -> int:
    """Return the unpacked size of the zip `data` and of the zips in it, unpacking only what is within `max_bytes`.

    Raises:
        ArchiveTooLargeError: The size is over `max_bytes`.
        UnreadableFileError: Archives are nested deeper than `max_depth`.
        zipfile.BadZipFile: An archive is damaged.
    """
    if max_depth == 0:
        raise UnreadableFileError("It is not a fit file: its archives are nested too deeply.")
    parts = read_archive(data, max_bytes)
    byte_count = sum(map(len, parts.values()))
    for part in parts.values():
        if part.startswith(ZIP_SIGNATURE):
            byte_count += _measure_unpacked_bytes(part, max_bytes - byte_count, max_depth - 1)
    return byte_count


@np.errstate(all="ignore")
def _run_trial_forecasts(model: Model, blend_data: bytes | None) -> None:
    """Forecast with `model` and the blend from synthetic data. Raise one of DATA_ERRORS if either is invalid."""
    history = _build_trial_history(floor_day(model.trained_through_))
    origins = pd.DatetimeIndex([history.end])
    for resolution in RESOLUTIONS:
        forecast, _ = replay_model(model, history, [TRIAL_CITY], origins, resolution)
        # A fit without hourly observations gives no hourly forecast.
        if resolution == "daily" and np.isnan(forecast.value[0, 0, 1]).all():
            raise ValueError("a trial forecast has no values")
        if blend_data is not None:
            members = {BASELINE: Persistence().predict(history, [TRIAL_CITY], origins, resolution), REGIONAL: forecast}
            published, _ = load_blend(blend_data, resolution).combine_members(members, np.zeros((1, 1)), {})
            if not np.isfinite(published.q90).all():
                raise ValueError("its blend gives no ranges in a trial forecast")


def _build_trial_history(end: datetime) -> History:
    """Return TRIAL_DAYS of synthetic observations up to `end`, with a weather forecast issued on each of them."""
    hours = pd.date_range(end=end, periods=24 * TRIAL_DAYS, freq="h")
    keys = {"city": TRIAL_CITY, "resolution": "hourly"}
    concentrations = dict.fromkeys(POLLUTANTS, 30 + hours.hour) | {"co": 1 + hours.hour / 24}
    observations = pd.DataFrame({"observed_at": hours} | keys | concentrations)
    issues = [
        pd.DataFrame({"issued_at": issued_at, "valid_at": pd.date_range(issued_at, issued_at + 10 * DAY, freq="h")})
        for issued_at in hours[::24]
    ]
    weather = pd.concat(issues).assign(source=DEFAULT_WEATHER_SOURCE, **keys, **TRIAL_WEATHER)
    return History.from_tables(observations, end=end, weather=weather)


def _build_incompatibility_error(manifest: _Manifest, cause: str) -> UnreadableFileError:
    return UnreadableFileError(
        f"This release, {__version__}, cannot use the fit that release {manifest.release} exported: {cause}. "
        "Install the same release on both machines, train, and export again."
    )


def _shorten_cause(error: BaseException) -> str:
    """Return the start of the message of `error`, on one line and without control characters from the file."""
    text = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    return "".join(filter(str.isprintable, text[:MAX_CAUSE_LENGTH])).rstrip(".")
