"""A snapshot of the last valid settings, which the service falls back on while `airq.toml` has an error."""

import logging
from pathlib import Path
from tempfile import NamedTemporaryFile

from pydantic import BaseModel, ValidationError

from airq_core.settings.root import get_home_directory

log = logging.getLogger(__name__)

SNAPSHOT_FILE_NAME = "last_valid_settings.json"


class SettingsSnapshot(BaseModel):
    toml_text: str
    # The valid city names in force, with groups expanded, by setting: "cities", "alerts.channels.duty", ...
    city_names: dict[str, list[str]]


def read_snapshot() -> SettingsSnapshot | None:
    """Return the saved snapshot, or None if it is absent or unreadable."""
    try:
        return SettingsSnapshot.model_validate_json((get_home_directory() / SNAPSHOT_FILE_NAME).read_bytes())
    except (OSError, ValidationError):
        return None


def save_snapshot(snapshot: SettingsSnapshot) -> None:
    """Replace the saved snapshot atomically, with mode 0600 because it may hold secrets. A failure is only logged."""
    if snapshot == read_snapshot():
        return
    path = get_home_directory() / SNAPSHOT_FILE_NAME
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with NamedTemporaryFile("wb", dir=path.parent, prefix=path.name, delete=False) as file:
            try:
                file.write(snapshot.model_dump_json().encode())
                file.flush()
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)
    except OSError as error:
        log.warning("Cannot write %s: %s.", path, error.strerror)
