"""`python -m deployments.watchdog module:function ARGUMENT...` runs a child that cannot outlive its supervisor."""

import os
import signal
import sys
import threading
from pkgutil import resolve_name

from airq_core.errors import AirqError


def _kill_group_on_supervisor_exit(pipe_descriptor: int) -> None:
    """Block until `pipe_descriptor` closes, then kill this process group.

    Only the supervisor holds the pipe's other end, so it closes however the supervisor exits.
    """
    os.read(pipe_descriptor, 1)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=_kill_group_on_supervisor_exit, args=[sys.stdin.fileno()], daemon=True).start()
    try:
        resolve_name(sys.argv.pop(1))()
    except AirqError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
