"""Tests of the commands with limited encodings, closed pipes, unwritable paths and invalid options."""

import os
import subprocess
import sys

from tests.alerts.synthetic_forecasts import make_daily_forecast, store_forecast

AIRQ = [sys.executable, "-m", "airq_app"]


def test_forecast_prints_in_an_encoding_that_lacks_some_characters(database):
    store_forecast(database, make_daily_forecast(160))

    process = subprocess.run(
        [*AIRQ, "forecast", "Zibo"], env=os.environ | {"PYTHONIOENCODING": "gbk"}, capture_output=True
    )

    assert (process.returncode, process.stderr) == (0, b"")
    assert "中度污染" in process.stdout.decode("gbk")


def test_export_exits_cleanly_when_the_pipe_is_closed(database):
    with subprocess.Popen([*AIRQ, "export", "alerts"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as export:
        export.stdout.close()

        assert (export.stderr.read(), export.wait()) == (b"", 0)


def test_init_reports_an_unwritable_home_directory(airq, home):
    home.touch()

    outcome = airq("init")

    assert (outcome.status, "Set AIRQ_HOME" in outcome.messages) == (1, True)


def test_export_rejects_model_filter_for_observations(airq):
    assert airq("export", "observations", "--model", "ghmm").status == 2
