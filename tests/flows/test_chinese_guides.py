"""The commands of the guides in docs/zh run in order, against mock feeds and fake models."""

import re
import shlex
import subprocess
from datetime import datetime
from pathlib import Path

import docx
import openpyxl
import pandas as pd
import pytest

from airq_core import clock
from airq_core.clock import DAY, HOUR, floor_day, floor_hour
from tests.support.fake_models import DecayingPersistenceModel

GUIDE_DIRECTORY = Path(__file__).parents[2] / "docs" / "zh"
# Late in a month, so that two days later there is a last month for `airq report`.
INSTALLATION_TIME = datetime(2023, 1, 30, 14, 30)


def read_code(guide_name, language):
    """Return the guide's code blocks of `language` as one text."""
    text = (GUIDE_DIRECTORY / guide_name).read_text("utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def list_airq_commands(guide_name):
    """Return the arguments of each line of the guide that calls `airq`."""
    lines = re.findall(r"(?m)^airq (.*)", read_code(guide_name, "sh"))
    return [shlex.split(line, comments=True) for line in lines]


def run_commands(airq, commands):
    """Run `commands`, require that each succeeds, and return their output by subcommand."""
    outputs = {}
    for arguments in commands:
        result = airq(*arguments)
        assert result.status == 0, f"{arguments}\n{result.output}{result.messages}"
        outputs[arguments[0]] = result.output
    return outputs


def write_weather_forecast(path, now):
    hours = pd.date_range(floor_day(now), periods=12 * 24, freq="h")
    table = pd.DataFrame({"city": "北京", "model": "wrf", "issued_at": floor_hour(now) - HOUR, "valid_at": hours})
    path.parent.mkdir(exist_ok=True)
    table.assign(wind_speed=3).to_csv(path, index=False)


@pytest.mark.parametrize("guide_name", ["operations.md", "forecaster.md"])
def test_shell_blocks_have_valid_syntax(guide_name):
    result = subprocess.run(["bash", "-n"], input=read_code(guide_name, "sh"), capture_output=True, text=True)

    assert (result.returncode, result.stderr) == (0, "")


def test_guides_lead_from_an_empty_installation_to_the_filed_documents(feeds, airq, robot, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AIRQ_CITIES")
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "25")
    monkeypatch.setattr(clock, "now", lambda: feeds.now)
    monkeypatch.setattr(DecayingPersistenceModel, "uses_weather", lambda *_: True)
    feeds.now = INSTALLATION_TIME
    feeds.station_retention_hours = 4  # `airq doctor` requests the stations of three hours ago
    write_weather_forecast(tmp_path / "历史数据" / "wrf.csv", feeds.now)
    init_command, *operations_commands = list_airq_commands("operations.md")
    channel_settings = re.sub(r'https://[^"]*', robot.urls["dingtalk"], read_code("operations.md", "toml"))

    run_commands(airq, [init_command])
    with (home / "airq.toml").open("a", encoding="utf-8") as settings_file:
        settings_file.write(channel_settings)
    operations_outputs = run_commands(airq, operations_commands)
    feeds.now += 2 * DAY
    write_weather_forecast(tmp_path / "wrf.csv", feeds.now)
    run_commands(airq, [["import", "wrf.csv"], ["run", "backfill"], ["run", "hourly"], ["run", "daily"]])
    forecaster_outputs = run_commands(airq, list_airq_commands("forecaster.md"))

    assert robot.received
    assert "历史数据" in operations_outputs["imports"]
    assert "2月1日" in forecaster_outputs["bulletin"]
    assert openpyxl.load_workbook("预报单.xlsx").sheetnames
    assert openpyxl.load_workbook("月报.xlsx").sheetnames
    assert any("北京" in paragraph.text for paragraph in docx.Document("预警建议函.docx").paragraphs)
