"""Saving unmodified responses, so that a suspect value can be traced to its origin."""

import gzip
import logging
from datetime import datetime
from pathlib import Path

log = logging.getLogger(__name__)


def save_raw_response(home: Path, name: str, body: bytes, now: datetime) -> None:
    """Write `body` to `<home>/raw/<date>/<time>-<name>.gz`. A failure is only logged, so that the fetch continues."""
    path = home / "raw" / f"{now:%Y-%m-%d}" / f"{now:%H%M%S}-{name}.gz"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzip.compress(body, compresslevel=3))
    except OSError as error:
        log.warning("Cannot keep the raw reply %s: %s.", path, error.strerror)
