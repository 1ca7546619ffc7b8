"""Another package's model and an imported source join the blend, as docs/own-models.md says."""

import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import HOUR, floor_day
from airq_core.models.plugins import find_plugins
from airq_core.models.registry import MEMBERS, PLUGINS

MANUAL = (Path(__file__).parents[2] / "docs" / "own-models.md").read_text("utf-8")
MODEL_SOURCE = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
POLLUTANT_VALUES = {"pm25": 123, "pm10": 180, "so2": 9, "no2": 40, "co": 1.1, "o3": 60}


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Return a function that installs a distribution with one entry point, and registers it as a new process would."""

    def install(source, name="median"):
        metadata_directory = tmp_path / "site" / "median_model-1.0.dist-info"
        metadata_directory.mkdir(parents=True)
        (metadata_directory / "METADATA").write_text("Name: median-model\nVersion: 1.0\n")
        (metadata_directory / "entry_points.txt").write_text(f"[airq.models]\n{name} = median_model:Median\n")
        (tmp_path / "site" / "median_model.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path / "site")
        for plugin_name, target in find_plugins(list(MEMBERS)).items():
            monkeypatch.setitem(PLUGINS, plugin_name, target)
            monkeypatch.setitem(MEMBERS, plugin_name, target)

    yield install
    sys.modules.pop("median_model", None)


def export_daily_pm25(airq, model):
    table = pd.read_csv(io.StringIO(airq("export", "forecasts", "--model", model, "--resolution", "daily").output))
    return table[table["variable"] == "pm25"].set_index("lead")


def test_plugin_is_trained_issued_and_exported(feeds, airq, install_plugin):
    install_plugin(MODEL_SOURCE)

    outcomes = [airq("run", flow) for flow in ("backfill", "train", "daily")]

    assert [outcome.status for outcome in outcomes] == [0, 0, 0], outcomes
    assert "serving" in airq("models", "--model", "median").output
    days = pd.read_csv(io.StringIO(airq("export", "observations", "--city", "北京", "--resolution", "daily").output))
    expected = np.median(days["pm25"].tail(30))
    assert export_daily_pm25(airq, "median")["value"].tolist() == pytest.approx([expected] * 10, abs=0.06)


def test_plugin_has_no_share_until_it_lowers_the_error(feeds, airq, install_plugin):
    far_off = MODEL_SOURCE.replace("forecast_days=30", "forecast_days=30, reads_other_cities=True")
    install_plugin(far_off.replace("[:, None]  #", "[:, None] * 50  #"))

    for flow in ("backfill", "train", "daily"):
        airq("run", flow)

    assert export_daily_pm25(airq, "published")["value"].max() < export_daily_pm25(airq, "median")["value"].min() / 5


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_library", "No module named 'no_such_library'"),
        (MODEL_SOURCE.replace('name = "median"', 'name = "other"'), "its `name` is 'other'"),
        (MODEL_SOURCE.replace("def predict", "def forecast_days"), "it does not define predict"),
    ],
    ids=["import", "name", "method"],
)
def test_broken_plugin_fails_training_and_not_the_forecast(feeds, airq, install_plugin, source, cause):
    install_plugin(source)

    daily = airq("run", "daily")
    training = airq("run", "train")

    assert (daily.status, training.status) == (0, 1)
    assert cause in training.messages


def test_plugin_cannot_replace_a_built_in_model(install_plugin):
    install_plugin(MODEL_SOURCE, "persistence")

    assert MEMBERS["persistence"] == "airq_core.models.persistence:Persistence"


def test_named_source_is_published_as_far_as_it_reaches(feeds, airq, tmp_path, monkeypatch):
    today = floor_day(feeds.now)
    table = pd.DataFrame({"valid_at": pd.date_range(today, periods=3).date})
    table = table.assign(city="北京", model="cmaq", issued_at=today + 7 * HOUR, **POLLUTANT_VALUES)
    table.rename(columns={"o3": "o3_8h"}).to_csv(tmp_path / "cmaq.csv", index=False)
    airq("import", tmp_path / "cmaq.csv")
    monkeypatch.setenv("AIRQ_MODELS__PUBLISHED__DAILY", '{"pm25": "cmaq"}')

    outcomes = [airq("run", flow) for flow in ("backfill", "train", "daily")]

    assert [outcome.status for outcome in outcomes] == [0, 0, 0], outcomes
    published = export_daily_pm25(airq, "published")
    assert (published["value"] == 123).tolist() == [True] * 3 + [False] * 7
    assert (published["q10"] < published["value"]).all()
    assert export_daily_pm25(airq, "cmaq")["value"].tolist() == [123] * 3
