"""Fixtures of the alert tests."""

from datetime import timedelta

import pytest

from airq_core.alerts import delivery
from airq_core.alerts.robots import WeCom
from airq_core.settings.root import Settings


@pytest.fixture(autouse=True)
def short_delays(monkeypatch):
    """Shorten the rate limit and the retry delays, so that no test sleeps for long."""
    monkeypatch.setattr(WeCom, "min_interval_seconds", 0.05)
    monkeypatch.setattr(delivery, "RETRY_DELAYS", (timedelta(seconds=0.01), timedelta(minutes=11)))
    monkeypatch.setattr(delivery, "RATE_LIMIT_BACKOFF", (timedelta(seconds=0.01),))


@pytest.fixture
def settings(robot):
    """Settings with one English WeCom channel, which receives only air-quality alerts."""
    return Settings(alerts={"channels": {"duty": {"url": robot.urls["wecom"], "language": "en", "topics": ["air"]}}})
