"""Run commands in real processes, forked from a server with the libraries preloaded, which saves seconds each."""

import atexit
import gc
import io
import multiprocessing
import os
import resource
import signal
import sys
import time
from collections import namedtuple
from contextlib import redirect_stderr, redirect_stdout
from itertools import count
from multiprocessing import forkserver
from unittest.mock import patch

import pytest
from sqlalchemy import Engine, event

from airq_app.cli.main import main
from airq_core.models.registry import MEMBERS
from airq_core.settings.root import load_settings
from deployments.environment import build_client_environment
from tests.support.fake_models import register_fake_models

FORKSERVER_CONTEXT = multiprocessing.get_context("forkserver")
KILLED_STATUS = -signal.SIGKILL
REAL_MEMBERS = dict(MEMBERS)
PRELOADED_MODULES = [
    __name__,
    *(f"flows.{name}" for name in ("hourly", "daily", "backfill", "train")),
    *("alembic.command", "psycopg", "sqlalchemy.dialects.postgresql.psycopg", "airq_core.alerts.channels"),
]

Outcome = namedtuple("Outcome", "status messages")


def start_forkserver():
    """Start the fork server. Prefect reads its settings on import, so every fork keeps the current Prefect home."""
    FORKSERVER_CONTEXT.set_forkserver_preload(PRELOADED_MODULES)
    with patch.dict(os.environ, build_client_environment(load_settings(), None)):
        forkserver.ensure_running()


def run_command_in_process(arguments, now, variables):
    """Run `airq` with `arguments` and the environment `variables`. Its flows' clock is fixed at `now`, if given."""
    from tasks.run import CLOCK

    os.environ.clear()
    os.environ.update({name: value for name, value in variables.items() if not name.startswith("PREFECT_")})
    time.tzset()
    if now:
        CLOCK.set(lambda: now)
    sys.argv = ["airq", *map(str, arguments)]
    buffer = io.BytesIO()
    stream = io.TextIOWrapper(buffer, "utf-8", write_through=True)
    with redirect_stdout(stream), redirect_stderr(stream), pytest.raises(SystemExit) as exit_info:
        main()
    return Outcome(exit_info.value.code or 0, buffer.getvalue().decode())


class CommandProcess:
    """An `airq` command that starts immediately in a child process, with this process's environment.

    Args:
        now: The time of its flows' clock, or None for the real time.
        kill_at_commit: It gets SIGKILL just before committing the write transaction with this number, from 1.
        max_file_bytes: Writing a file beyond this size fails, as on a full disk.
        use_fake_models: Replace the real models by the small fake ones.
        prepare: A function that the child calls before the command.
    """

    def __init__(self, *arguments, now, kill_at_commit=None, max_file_bytes=None, use_fake_models=True, prepare=None):
        self._receiver, sender = FORKSERVER_CONTEXT.Pipe(duplex=False)
        command = (arguments, now, dict(os.environ))
        child_arguments = (sender, command, kill_at_commit, max_file_bytes, use_fake_models, prepare)
        self.process = FORKSERVER_CONTEXT.Process(target=_run_child, args=child_arguments)
        with sender:
            self.process.start()

    def wait_for_outcome(self):
        """Wait for the process to end, and return its exit status and output. A killed process has no output."""
        with self._receiver:
            try:
                return self._receiver.recv()
            except EOFError:
                self.process.join()
                return Outcome(self.process.exitcode, "")
            finally:
                self.process.join()


def _run_child(sender, command, kill_at_commit, max_file_bytes, use_fake_models, prepare):
    """Install the faults that `CommandProcess` describes, run `command`, and send its outcome through `sender`."""
    gc.freeze()  # a collection would copy every page that is shared with the parent
    if use_fake_models:
        register_fake_models(pytest.MonkeyPatch())
    if kill_at_commit:
        _install_kill_before_commit(kill_at_commit)
    if max_file_bytes is not None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    if prepare:
        prepare()
    atexit._clear()  # the handlers inherited from the fork server
    outcome = run_command_in_process(*command)
    atexit._run_exitfuncs()  # a fork would skip them, and libraries remove their temporary files there
    sender.send(outcome)


def _install_kill_before_commit(commit_number):
    """Make this process kill itself just before it commits its write transaction number `commit_number`.

    A kill anywhere between two commits leaves the same database, so these points cover all others.
    """
    commit_numbers = count(1)

    @event.listens_for(Engine, "before_cursor_execute")
    def mark_write_transaction(connection, cursor, statement, *_):
        if statement.startswith(("BEGIN IMMEDIATE", "SELECT pg_advisory")):
            connection.info["writing"] = True

    @event.listens_for(Engine, "commit")
    def kill_at_commit(connection):
        if connection.info.pop("writing", False) and next(commit_numbers) == commit_number:
            os.kill(os.getpid(), signal.SIGKILL)


def hide_dask():
    """Make importing prefect-dask fail, as if the `dask` extra were not installed."""
    sys.modules["prefect_dask.client"] = None


def break_prophet():
    """Register the real Prophet–LSTM beside the fake models, with the failure that a newer cmdstanpy once caused."""
    import prophet

    def raise_backend_error(*_, **__):
        raise AttributeError("'Prophet' object has no attribute 'stan_backend'")

    prophet.Prophet = raise_backend_error
    MEMBERS["prophet-lstm"] = REAL_MEMBERS["prophet-lstm"]
