"""Rate-limited progress messages for a long import."""

import logging
import time
from dataclasses import dataclass, field

log = logging.getLogger(__name__)

PROGRESS_SECONDS = 3.0


@dataclass
class ProgressLogger:
    """Logs at most one message every `PROGRESS_SECONDS`, so that a short import logs nothing."""

    last_logged_at: float = field(default_factory=time.monotonic)

    def log_progress(self, message: str) -> None:
        """Log `message`, unless the previous message or the start was less than `PROGRESS_SECONDS` ago."""
        if time.monotonic() - self.last_logged_at > PROGRESS_SECONDS:
            self.last_logged_at = time.monotonic()
            log.info(message)
