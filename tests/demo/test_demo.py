"""Tests of `airq demo`, its recordings and its simulated weather."""

import os
import re
import subprocess
import sys
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from urllib.request import urlopen

import pandas as pd
import pytest

from airq_app.demo.mock_feed_server import FeedRequest
from airq_app.demo.recording import load_recording
from airq_core.clock import DAY
from tests.support.mock_feeds import NOW, serve_mock_feeds

pytestmark = pytest.mark.slow

# `airq demo` with a one-day episode, started one day before it, on ten weeks of two stations. It fits only `regional`,
# for a few steps: each model has its own tests.
SHORT_DEMO = """
from airq_app.cli.main import main
from airq_app.demo import beijing_sites, recording, replay
from airq_core.models.registry import MEMBERS

tables = {name: table["2016-10-05":] for name, table in beijing_sites.load_site_tables().items()}
tables = {name: tables[name] for name in ("北京", "1001A", "1002A")}
beijing_sites.load_site_tables = lambda: tables
beijing_sites.STATION_POSITIONS = {name: beijing_sites.STATION_POSITIONS[name] for name in ("1001A", "1002A")}
recording.EPISODE_DAYS = 1
replay.DAYS_BEFORE_EPISODE = 1
replay.PAST_FORECAST_DAYS = 14
for name in set(MEMBERS) - {"persistence", "regional"}:
    del MEMBERS[name]

import pytest
from tests.support.fake_models import limit_training_steps
limit_training_steps(pytest.MonkeyPatch())
main()
"""


def test_replay_reports_forecasts_and_alerts_and_ignores_user_settings(home, tmp_path):
    (tmp_path / "tasks.py").write_text("raise SystemExit('somebody else wrote this')")
    temporary_directory = tmp_path / "tmp"
    temporary_directory.mkdir()
    user_environment = {
        "AIRQ_DATABASE_URL": f"sqlite:///{home}/mine.db",
        "AIRQ_CITIES": "上海",
        "PREFECT_API_URL": "http://127.0.0.1:9/api",
        "PREFECT_HOME": str(home),
        "http_proxy": "http://127.0.0.1:9",
        "PYTHONPATH": str(Path(__file__).parents[2]),
        "TMPDIR": str(temporary_directory),
    }
    command = [sys.executable, "-P", "-c", SHORT_DEMO, "demo", "--serve"]
    with (
        (tmp_path / "messages").open("w") as messages,
        subprocess.Popen(
            command, env=os.environ | user_environment, cwd=tmp_path, stdout=subprocess.PIPE, stderr=messages, text=True
        ) as demo,
    ):
        try:
            output = "".join(takewhile(lambda line: "Ctrl-C" not in line, demo.stdout))
            dashboard_url = re.search(r"Dashboard: (\S+)", output)[1].rstrip("/")
            with urlopen(f"{dashboard_url}/cities/Beijing?lang=en") as response:
                page = response.read().decode()
            with urlopen(f"{dashboard_url}/?lang=en") as response:
                overview = " ".join(response.read().decode().split())
        finally:
            demo.terminate()  # SIGTERM, because a background process ignores SIGINT
    result = subprocess.CompletedProcess(command, demo.returncode, output, (tmp_path / "messages").read_text())
    assert result.returncode == 0, result.stderr
    assert "This is a replay of 2016-12-16 to 2016-12-16" in result.stdout
    assert len(re.findall(r"^\| 12-\d\d +\| \d+ +\| \d+ \(\d+ to \d+\)", result.stdout, re.MULTILINE)) == 1
    assert "weather forecasts are simulated" in result.stdout
    assert "15 Dec 17:00" in page
    assert "No weather input" not in page
    assert "<b>Neighbouring places</b> places learned from: 1" in overview
    assert re.search(r"<b>Past weather</b> 7\d days observed", overview)
    assert "<b>Weather forecasts</b> simulated" in overview
    assert "Dingling" in overview
    assert "Persistence stands in" not in result.stdout
    assert re.search(r"12-\d\d \d\d:50 .*Beijing", result.stdout)
    assert "Traceback" not in result.stderr
    assert "Prefect's server failed" not in result.stderr
    assert not home.exists()
    assert not list(temporary_directory.glob("airq-demo-*"))


def test_archive_recording_starts_at_the_worst_late_episode(tmp_path, monkeypatch):
    with serve_mock_feeds(monkeypatch) as feeds:
        panel = feeds.panels["hourly"]
        first_row = panel.get_row_index(datetime(2023, 2, 1, 1))
        panel.values[first_row : first_row + 6 * 24, :, :2] += 300
        for day in pd.date_range(NOW.date() - 40 * DAY, periods=40):
            name = f"china_cities_{day:%Y%m%d}.csv"
            _, body = feeds.handle_request(FeedRequest("GET", f"/{name}", {}))
            (tmp_path / name).write_bytes(body)
    recording = load_recording(tmp_path, ["Tianjin"])
    assert (recording.cities, recording.first_day) == (["天津"], datetime(2023, 2, 1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--city", "上海"], "add --archive"), (["--archive", "nowhere.zip"], "no file or folder")],
)
def test_invalid_arguments_are_a_usage_error(airq, arguments, message):
    outcome = airq("demo", *arguments)
    assert outcome.status == 2
    assert message in outcome.messages
