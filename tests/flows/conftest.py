"""Fixtures that run the flows in this process, against mock feeds and fake models."""

import os
from datetime import timedelta
from unittest.mock import patch

import pytest

from airq_core.settings.root import load_settings
from deployments.single_run import configure_prefect_client
from tests.support.fake_models import register_fake_models
from tests.support.mock_feeds import serve_mock_feeds


@pytest.fixture(autouse=True)
def isolated_environment(home, monkeypatch):
    """Restore the environment afterwards, because `airq run` sets Prefect's variables in the test process."""
    monkeypatch.delenv("PREFECT_API_URL", raising=False)
    monkeypatch.setenv("AIRQ_CITIES", "北京")
    monkeypatch.setenv("AIRQ_FEEDS__BACKFILL_DAYS", "30")
    with patch.dict(os.environ):
        yield


@pytest.fixture
def feeds(monkeypatch):
    """Serve mock feeds, and set the flows' clock to their `now` plus their `clock_error`."""
    configure_prefect_client(load_settings())
    from tasks.run import CLOCK

    register_fake_models(monkeypatch)
    with serve_mock_feeds(monkeypatch) as mock_feeds:
        mock_feeds.clock_error = timedelta()
        token = CLOCK.set(lambda: mock_feeds.now + mock_feeds.clock_error)
        yield mock_feeds
        CLOCK.reset(token)
