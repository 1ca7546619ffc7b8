"""A supervised child process of the service: started, restarted when it exits, and stopped with its descendants."""

import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Self

from airq_core.errors import UsageError

log = logging.getLogger(__name__)

GRACE_SECONDS = 10
MAX_BACKOFF_SECONDS = 60


class ChildProcess:
    """A context manager that runs `command` (`module:function`, then its arguments) in a new process group."""

    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.name = name
        self._command = command
        # PYTHONSAFEPATH stops an unrelated tasks.py in the working directory from shadowing the `tasks` package.
        self._environment = {**os.environ, **environment, "PYTHONSAFEPATH": "1"}
        self._failure_count = 0
        self._restart_at: float | None = None

    def __enter__(self) -> Self:
        self._start_process()
        return self

    def __exit__(self, *_: object) -> None:
        if self._restart_at is None:
            self._stop_process_group()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def restart_if_exited(self) -> None:
        """Restart the child after it has exited, with exponential backoff. This does not wait, so call it often.

        Raises:
            UsageError: The child's first exit had the status of a UsageError, which a restart cannot fix.
        """
        if self._restart_at is not None:
            if time.monotonic() >= self._restart_at:
                self._start_process()
        elif not self.is_running:
            self._schedule_restart()

    def _schedule_restart(self) -> None:
        """Stop the exited child's remaining descendants, and set the time of its restart."""
        status = self._process.returncode
        if status == UsageError.exit_status and not self._failure_count:
            raise UsageError(f"{self.name} cannot start with these settings.")
        self._stop_process_group()
        if time.monotonic() - self._started_at > MAX_BACKOFF_SECONDS:  # it ran long enough to reset the backoff
            self._failure_count = 0
        self._failure_count += 1
        backoff_seconds = min(2 ** (self._failure_count - 1), MAX_BACKOFF_SECONDS)
        log.warning("%s stopped with status %d. It starts again in %d s.", self.name, status, backoff_seconds)
        self._restart_at = time.monotonic() + backoff_seconds

    def _start_process(self) -> None:
        """Start the command under `deployments.watchdog`, which kills it if this process exits."""
        self._process = subprocess.Popen(
            [sys.executable, "-m", "deployments.watchdog", *self._command],
            stdin=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,
        )
        self._started_at = time.monotonic()
        self._restart_at = None

    def _stop_process_group(self) -> None:
        """Send SIGTERM to the process group, and SIGKILL if any of it remains after GRACE_SECONDS."""
        deadline = time.monotonic() + GRACE_SECONDS
        with self._process, suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGTERM)
            while time.monotonic() < deadline:
                time.sleep(0.05)
                self._process.poll()
                os.killpg(self._process.pid, 0)  # raises once the whole group has exited
            os.killpg(self._process.pid, signal.SIGKILL)
