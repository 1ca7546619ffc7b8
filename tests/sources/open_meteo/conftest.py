"""The mock Open-Meteo server for this package's tests."""

from datetime import datetime

import pytest

from airq_core.sources.open_meteo import backfill, quota
from tests.sources.open_meteo.helpers import NOW
from tests.support.mock_open_meteo import serve_mock_open_meteo


@pytest.fixture
def service(monkeypatch):
    """Point the settings at a `MockOpenMeteo`, whose clock the call quota uses too."""
    with serve_mock_open_meteo(NOW) as mock_service:
        for name, value in mock_service.environment_variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr(quota, "time", mock_service)
        yield mock_service


@pytest.fixture
def past_forecasts_only(monkeypatch):
    """Leave observed weather and CAMS out of the backfill."""
    for name in ("FIRST_OBSERVED_DAY", "FIRST_CAMS_RUN_DAY"):
        monkeypatch.setattr(backfill, name, datetime(2100, 1, 1))
