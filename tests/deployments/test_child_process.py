"""Tests of how the service restarts and stops its child processes."""

import sys
import time

import pytest

from airq_core.errors import UsageError
from deployments.child_process import ChildProcess


def supervise_until(child, condition):
    """Supervise `child` until `condition()` is true, for at most a minute."""
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        child.restart_if_exited()
        time.sleep(0.05)


def create_child_process(code, directory):
    (directory / "child.py").write_text(f"import pathlib, signal, sys, time\ndef main():\n    {code}")
    return ChildProcess(
        "The child", ["child:main", str(directory / "marker")], {"PYTHONPATH": f"{directory}:{':'.join(sys.path)}"}
    )


def test_exited_child_is_restarted(tmp_path):
    marker_path = tmp_path / "marker"
    marker_path.touch()
    with create_child_process("open(sys.argv[1], 'a').write('x'); sys.exit(1)", tmp_path) as child:
        supervise_until(child, lambda: marker_path.read_text() == "xx")
    assert marker_path.read_text() == "xx"


def test_child_that_exits_with_usage_error_stops_service(tmp_path):
    with (
        create_child_process("sys.exit(2)", tmp_path) as child,
        pytest.raises(UsageError, match="The child cannot start"),
    ):
        supervise_until(child, lambda: False)


def test_child_that_ignores_sigterm_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("deployments.child_process.GRACE_SECONDS", 0.3)
    ignore_sigterm = "signal.signal(signal.SIGTERM, signal.SIG_IGN); pathlib.Path(sys.argv[1]).touch(); time.sleep(600)"
    with create_child_process(ignore_sigterm, tmp_path) as child:
        supervise_until(child, (tmp_path / "marker").exists)
        assert child.is_running
    assert not child.is_running
