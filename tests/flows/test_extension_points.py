"""A feed and a channel each take one file and its registration, as docs/contributing.md says."""

import io
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import airq_core
from airq_core import clock
from airq_core.alerts import robots
from tests.support.mock_feeds import serve_mock_feeds

FEED_SOURCE = """
import time

import pandas as pd

from airq_core.clock import floor_hour
from airq_core.sources.feed_contract import FeedCheck, FeedStep
from airq_core.store.batches import save_fetched_table
from airq_core.store.observations import save_observations
from airq_core.tabular.schemas import OBSERVATION_COLUMNS


def fetch_toy(database, settings, cities, now):
    row = {"city": "拉萨", "resolution": "hourly", "observed_at": floor_hour(now), "pm25": 12.5, "source": "toy"}
    with database.write() as connection:
        table = pd.DataFrame([row], columns=list(OBSERVATION_COLUMNS))
        save_fetched_table(connection, save_observations, table, "Toy", now)


STEPS = [
    FeedStep("hang", lambda *_: time.sleep(60), ["backfill"], 0.005),
    FeedStep("fetch_toy", fetch_toy, ["backfill"], 1),
]
CHECKS = [FeedCheck("Toy", "toy.url", lambda settings, city, now: f"It knows {city.name}.", "nothing is lost")]
"""
ROBOT_SOURCE = """
class Toy(Robot):
    service_name = "Toy"
    url_pattern = re.compile("/toy$")
    code_key = "code"
    permanent_error_codes = {}
    min_interval_seconds = 0

    def build_request(self, text):
        return {}, {"content": text}
"""


@pytest.fixture
def extend(tmp_path):
    """Return a function that adds a file to a copy of the package, and returns a runner of that copy's command.

    Each registration is a registry file, the text to insert before, and the text to insert.
    """

    def extend_package(path, text, *registrations):
        package = shutil.copytree(Path(airq_core.__file__).parent, tmp_path / "airq_core")
        (package / path).write_text(text)
        for registry, anchor, entry in registrations:
            (package / registry).write_text((package / registry).read_text().replace(anchor, entry + anchor, 1))
        command = [sys.executable, "-m", "airq_app"]
        return lambda *arguments: subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True)

    return extend_package


def test_new_feed_is_fetched_with_timeout_stored_and_checked(extend, monkeypatch):
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "0")
    airq = extend(
        "sources/toy.py",
        FEED_SOURCE,
        ("sources/registry.py", '"airq_core.sources.open_meteo.feed"', '"airq_core.sources.toy", '),
        ("domain/observation_sources.py", '"aqistudy"', '"toy", '),
    )

    with serve_mock_feeds(monkeypatch, clock.now()):
        backfill = airq("run", "backfill")
        doctor = airq("doctor")

    assert "The step hang was stopped at its limit of 0.3 seconds." in backfill.stderr
    assert "Toy: It knows 北京." in doctor.stdout
    stored = pd.read_csv(io.StringIO(airq("export", "observations").stdout))
    assert stored[["city", "pm25", "source"]].to_numpy().tolist() == [["拉萨", 12.5, "toy"]]


def test_new_robot_receives_messages(extend, robot, monkeypatch):
    monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__URL", f"http://127.0.0.1:{robot.server_port}/toy")
    code = Path(robots.__file__).read_text().replace("ROBOT_CLASSES:", f"{ROBOT_SOURCE}\nROBOT_CLASSES:", 1)
    airq = extend("alerts/robots.py", code, ("alerts/robots.py", "DingTalk, WeCom, Feishu", "Toy, "))

    result = airq("alerts", "test")

    assert (result.returncode, ["content" in message for message in robot.received]) == (0, [True]), result.stderr
