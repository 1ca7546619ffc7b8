"""A lock file by which other processes detect that `airq up` is running for an installation."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass

from filelock import FileLock, Timeout

from airq_core.settings.root import CITIES_VARIABLE, Settings

LOCK_FILE_NAME = "service.lock"
METADATA_FILE_NAME = "service.json"


@dataclass(frozen=True)
class RunningService:
    """What other processes need to know about the running service. The field names are JSON keys."""

    cities_are_fixed: bool  # by an environment variable, which overrides the cities in the settings file


@contextmanager
def register_running_service(settings: Settings) -> Iterator[None]:
    """Hold the service lock and publish the service's metadata file while the block runs.

    The lock is released when its holder exits. A second service, which a shared Prefect server allows, runs without it.
    """
    settings.home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(Timeout):
            stack.enter_context(FileLock(settings.home / LOCK_FILE_NAME, timeout=1))
            service = RunningService(cities_are_fixed=bool(os.environ.get(CITIES_VARIABLE)))
            (settings.home / METADATA_FILE_NAME).write_text(json.dumps(asdict(service)))
            stack.callback((settings.home / METADATA_FILE_NAME).unlink, missing_ok=True)
        yield


def find_running_service(settings: Settings) -> RunningService | None:
    """Return the metadata of this installation's running service, or None if no process holds the service lock."""
    with suppress(OSError, ValueError):
        service = RunningService(**json.loads((settings.home / METADATA_FILE_NAME).read_text()))
        try:
            FileLock(settings.home / LOCK_FILE_NAME, blocking=False).acquire().lock.release()
        except Timeout:
            return service
    return None
