"""Temporary directories that are cleaned up later if their process is killed."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

LOCK_FILE_NAME = "lock"
# Created after the lock is acquired, so that a directory whose process is only just starting is not deleted.
MARKER_FILE_NAME = "locked"


@contextmanager
def create_temporary_directory(parent: Path, prefix: str) -> Iterator[Path]:
    """Yield a new directory in `parent`, deleted on exit. First delete those with `prefix` whose process has died."""
    for marker in parent.glob(f"{prefix}*/{MARKER_FILE_NAME}"):
        with suppress(OSError), FileLock(marker.with_name(LOCK_FILE_NAME), blocking=False):
            shutil.rmtree(marker.parent)
    with TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        directory = Path(name)
        with FileLock(directory / LOCK_FILE_NAME):
            (directory / MARKER_FILE_NAME).touch()
            yield directory
