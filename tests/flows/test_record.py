"""Replays, wrong clocks and one-off runs do not alter the record of live forecasts."""

import io

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.operations.health import check_health
from airq_core.settings.root import load_settings
from airq_core.store.alerts import list_episodes
from airq_core.store.issues import find_issues, find_newest_issue
from airq_core.store.runs import find_last_live_run
from tests.support.mock_feeds import NOW


@pytest.fixture
def get_sent_titles(robot, monkeypatch):
    """Configure an alert channel, and return a function that lists the titles that it has received."""
    monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__URL", robot.urls["webhook"])
    monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__LANGUAGE", "en")
    return lambda: [message["title"] for message in robot.received]


def create_client(database, now):
    return TestClient(create_app(load_settings(), database, lambda: now), base_url="http://127.0.0.1")


def export_forecasts(airq, *options):
    return pd.read_csv(io.StringIO(airq("export", "forecasts", "--model", "published", *options).output))


def add_pollution_episode(feeds):
    for panel in feeds.panels.values():
        panel.values[..., :2] += 250


@pytest.mark.parametrize("offset", [0 * HOUR, HOUR])
def test_replay_with_late_data_changes_no_score_page_or_export(feeds, airq, any_database, offset):
    airq("run", "hourly")
    feeds.now = NOW + 6 * HOUR
    feeds.inject_fault = lambda _: (503, b"")
    airq("run", "hourly")
    outage_origin = floor_hour(feeds.now)
    feeds.now = NOW + 22 * HOUR
    feeds.inject_fault = lambda _: None
    airq("run", "hourly")

    def take_snapshot():
        client = create_client(any_database, feeds.now)
        paths = "/api/v1/scores?city=北京", f"/cities/北京?lang=en&at={outage_origin + 2 * HOUR:%Y-%m-%dT%H:%M}"
        return [client.get(path).text for path in paths], export_forecasts(airq).to_csv()

    before = take_snapshot()
    outcome = airq("run", "hourly", "--as-of", f"{outage_origin + offset:%Y-%m-%dT%H:%M}")

    assert '"mae"' in before[0][0]
    assert "Old data" in before[0][1]
    assert take_snapshot() == before
    assert "stays on record" in outcome.messages
    assert export_forecasts(airq, "--off-record")["fallback"].str.contains("Old data").tolist() == [False] * 72 * 7


def test_replay_is_on_record_when_no_live_forecast_exists(feeds, airq, database):
    airq("run", "hourly")
    airq("run", "hourly", "--as-of", f"{NOW - 5 * HOUR:%Y-%m-%dT%H:%M}")
    with database.read() as connection:
        assert [issue.mode for issue in find_issues(connection, "北京", "hourly")] == ["live", "replay"]
        assert find_newest_issue(connection, "北京", "hourly", NOW - HOUR).mode == "replay"


def test_live_forecast_is_visible_only_from_its_issue_time(feeds, airq, database):
    airq("run", "hourly")
    with database.read() as connection:
        assert find_newest_issue(connection, "北京", "hourly", NOW.replace(minute=10)) is None
        assert find_newest_issue(connection, "北京", "hourly", NOW).issued_at == NOW


@pytest.mark.parametrize("clock_error", [3 * DAY, 365 * DAY])
def test_episode_is_alerted_after_runs_with_clock_ahead(feeds, airq, any_database, get_sent_titles, clock_error):
    def run_flows():
        return [airq("run", flow) for flow in ("hourly", "daily", "train")]

    run_flows()
    feeds.clock_error = clock_error
    assert "clock" in run_flows()[0].messages
    feeds.clock_error = 0 * DAY
    feeds.now = NOW + HOUR
    add_pollution_episode(feeds)
    sent_count = len(get_sent_titles())

    outcomes = run_flows()

    assert [outcome.status for outcome in outcomes] == [0, 0, 0]
    assert "clock was ahead" in outcomes[0].messages
    assert any("air-quality alert" in title for title in get_sent_titles()[sent_count:])
    with any_database.read() as connection:
        # The misdated forecast is not the newest issue even after its own issue time.
        assert find_newest_issue(connection, "北京", "daily", NOW + clock_error + HOUR).origin == floor_hour(feeds.now)
        assert len(find_issues(connection, "北京", "daily", "persistence")) == 2
    health = check_health(any_database, load_settings(), feeds.now)
    assert health.cities[0].forecast_origins["daily"] == floor_hour(feeds.now)
    assert {run["state"] for run in health.last_runs.values()} == {"completed"}


def test_clock_behind_is_reported_and_changes_no_forecast(feeds, airq, database):
    airq("run", "hourly")
    before = export_forecasts(airq)
    feeds.clock_error = -3 * DAY

    outcome = airq("run", "hourly")

    assert (outcome.status, "clock is behind" in outcome.messages) == (1, True)
    assert export_forecasts(airq).equals(before)


@pytest.mark.parametrize("in_settings", [True, False], ids=["airq.toml", "airq up --city"])
def test_one_off_run_for_unwatched_city_sends_no_alert(
    feeds, airq, database, get_sent_titles, monkeypatch, in_settings
):
    airq("run", "daily")
    if not in_settings:
        monkeypatch.delenv("AIRQ_CITIES")
    add_pollution_episode(feeds)
    feeds.now += HOUR
    sent_titles = get_sent_titles()

    outcome = airq("run", "daily", "--city", "天津", "--city", "拉萨")

    assert "Not watched, so without alerts: 天津, 拉萨" in outcome.messages
    assert get_sent_titles() == sent_titles
    with database.read() as connection:
        assert list_episodes(connection, ["天津", "拉萨"]) == []
    assert [city.city for city in check_health(database, load_settings(), feeds.now).cities] == ["北京"]


def test_one_off_run_does_not_change_health(feeds, airq, database):
    def get_last_run_state():
        with database.read() as connection:
            return find_last_live_run(connection, feeds.now, "hourly").state

    airq("run", "hourly")
    assert (airq("run", "hourly", "--city", "拉萨").status, get_last_run_state()) == (1, "completed")
    feeds.inject_fault = lambda _: (503, b"")
    airq("run", "hourly")
    feeds.inject_fault = lambda _: None
    assert (airq("run", "hourly", "--city", "天津").status, get_last_run_state()) == (0, "failed")
    assert (airq("run", "hourly", "--city", "Beijing").status, get_last_run_state()) == (0, "completed")


def test_named_cities_get_alerts_when_none_is_watched(feeds, airq, get_sent_titles, monkeypatch):
    monkeypatch.delenv("AIRQ_CITIES")
    add_pollution_episode(feeds)
    for city in ("北京", "天津"):
        airq("run", "daily", "--city", city)
    assert get_sent_titles() == ["Beijing: air-quality alert", "Tianjin: air-quality alert"]
