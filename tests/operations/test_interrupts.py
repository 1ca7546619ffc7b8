"""Ctrl-C ends a run immediately, even while another writer holds the lock."""

import time
from contextlib import ExitStack

import pytest

from tasks.run import start_flow_run


def test_interrupted_run_does_not_wait_for_the_write_lock(any_database, monkeypatch):
    monkeypatch.setattr("airq_core.store.database.WRITE_WAIT_SECONDS", 20)
    monkeypatch.setattr("tasks.run.INTERRUPTED_TIMEOUT_SECONDS", 0.05)

    with ExitStack() as other_writer, pytest.raises(KeyboardInterrupt), start_flow_run("hourly", ["北京"]):
        other_writer.enter_context(any_database.write())
        start_time = time.monotonic()
        raise KeyboardInterrupt

    assert time.monotonic() - start_time < 10
