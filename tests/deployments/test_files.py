"""Tests of `prefect.yaml` and the systemd unit."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import deployments
from airq_core.settings.service import ServiceSettings

DEPLOYMENTS_DIRECTORY = Path(deployments.__file__).parent


def test_work_pool_schedules_match_service_defaults():
    entries = yaml.safe_load((DEPLOYMENTS_DIRECTORY / "prefect.yaml").read_text())["deployments"]
    defaults = {name: value for name, value in ServiceSettings().model_dump().items() if name.endswith("_cron")}
    assert {f"{entry['name']}_cron": entry["schedules"][0]["cron"] for entry in entries} == defaults


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_unit_is_valid(tmp_path):
    unit = tmp_path / "airq.service"
    unit.write_text(
        (DEPLOYMENTS_DIRECTORY / unit.name).read_text().replace("/opt/airq/bin", str(Path(sys.executable).parent))
    )
    result = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
