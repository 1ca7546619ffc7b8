"""Edit `airq.toml`, preserving its comments and layout."""

import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

import tomlkit

from airq_core.errors import AirqError


def add_cities(path: Path, names: Sequence[str]) -> None:
    """Append `names` to the `cities` setting in the file at `path`, which is created if necessary.

    Comments and layout are preserved, and the write is atomic. Raise AirqError if the file cannot be written.
    """
    try:
        path.touch(mode=0o600)  # secrets may be added later
        document = tomlkit.parse(path.read_text("utf-8-sig"))
        cities = document.get("cities", [])
        if not isinstance(cities, list):
            cities = [cities]
        cities.extend(names)
        document["cities"] = cities
        _replace_file_atomically(path.resolve(), document.as_string())
    except OSError as error:
        raise AirqError(f"Cannot write {path}: {error.strerror}. Add {', '.join(names)} to `cities` there.") from None


def _replace_file_atomically(path: Path, text: str) -> None:
    """Replace the contents of `path`, which runs may read at any time. Keep its mode and owner, for the service."""
    with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, prefix=path.name, delete=False) as file:
        try:
            file.write(text)
            file.flush()
            shutil.copymode(path, file.name)
            with suppress(PermissionError):
                os.chown(file.name, path.stat().st_uid, path.stat().st_gid)
            Path(file.name).replace(path)
        finally:
            Path(file.name).unlink(missing_ok=True)
