"""The text of pages, logs and artifacts on a first start, for a new city, and for a run in the past."""

import logging
import re
import shlex
import tomllib
from html import unescape

import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import DAY, HOUR
from airq_core.settings.root import load_settings
from airq_core.store.alerts import list_episodes
from airq_core.store.runs import start_run
from deployments.service_lock import register_running_service
from tests.support.fake_models import store_observations
from tests.support.mock_feeds import NOW
from tests.support.synthetic_air import make_hourly_observations


@pytest.fixture
def dashboard(database):
    """Return a function that fetches a page's plain text. The app is created on its first call, and then reused."""
    clients = []

    def get_page_text(path, language="en"):
        if not clients:
            clients.append(TestClient(create_app(load_settings(), database, lambda: NOW), "http://127.0.0.1"))
        html = clients[0].get(path, params={"lang": language}).text
        return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())

    return get_page_text


@pytest.fixture
def service_starts(monkeypatch):
    """Stub `run_service`, and return the list that collects the watched cities of each call."""
    calls = []
    monkeypatch.setattr("deployments.service.run_service", lambda settings, **_: calls.append(settings.cities))
    return calls


@pytest.fixture
def artifacts(feeds, monkeypatch):
    """Stub `publish_artifact`, and return the list that collects each artifact's key and Markdown."""
    published = []
    monkeypatch.setattr("tasks.forecasting.publish_artifact", lambda key, text, _: published.append((key, text())))
    return published


@pytest.fixture
def settings_file(home, monkeypatch):
    monkeypatch.delenv("AIRQ_CITIES")
    home.mkdir(exist_ok=True)
    (home / "airq.toml").write_text('# comment\ncities = ["北京"]  # the capital\n')
    return home / "airq.toml"


def test_page_advises_airq_up_only_without_running_service(dashboard):
    assert "airq up --city 北京" in dashboard("/")
    with register_running_service(load_settings()):
        for path in ("/", "/cities/北京"):
            assert "The service is running" in dashboard(path)
            assert "airq up" not in dashboard(path)


def test_page_shows_run_in_progress(dashboard, database):
    with database.write() as connection:
        start_run(connection, "hourly", ["北京"], None, NOW)
    assert "hourly forecast Running since 10 Feb 14:30. The newest days, and the daily forecast Not" in dashboard("/")


@pytest.mark.parametrize(
    ("fault", "english", "chinese"),
    [
        ("down", "answered with HTTP status 503", "返回了 HTTP 状态码 503"),
        ("unreachable", "could not be reached", "无法连接 CNEMC"),
        ("stale", "The feed is stale", "数据源已停止更新"),
        ("clock", "Check this server's clock", "请检查本服务器的时钟"),
    ],
)
def test_page_shows_failure_cause_in_each_language(feeds, airq, dashboard, monkeypatch, fault, english, chinese):
    if fault == "down":
        feeds.inject_fault = lambda _: (503, b"")
    elif fault == "unreachable":
        monkeypatch.setenv("AIRQ_FEEDS__CNEMC_URL", "http://127.0.0.1:9")
    else:
        feeds.clock_error = 9 * HOUR if fault == "stale" else -2 * DAY
        feeds.now = NOW - feeds.clock_error
    monkeypatch.setenv("AIRQ_WEATHER__ENABLED", "false")

    with register_running_service(load_settings()):
        assert airq("run", "hourly").status == 1
        assert english in dashboard("/")
        assert chinese in dashboard("/", "zh")
        assert english not in dashboard("/", "zh")
        assert "airq up" not in dashboard("/")


@pytest.mark.parametrize(
    ("failing_flows", "expected"), [((), "Caught up."), (("daily", "train"), "Still behind: daily, train")]
)
def test_log_reports_caught_up_only_if_every_run_completed(feeds, database, caplog, failing_flows, expected):
    from deployments.schedules import run_catch_up_flows

    with caplog.at_level(logging.INFO, "deployments.schedules"):
        run_catch_up_flows(load_settings(), lambda names: {name: name not in failing_flows for name in names})
    assert [message[: len(expected)] for message in caplog.messages] == [expected]


@pytest.mark.parametrize(
    ("initial_toml", "expected_cities"),
    [
        (None, ["济南"]),
        ("\ufeff# comment\n[feeds]\nretries = 1  # slow\n", ["济南"]),
        ('cities = "北京, 天津"  # comment\n', ["北京", "天津", "济南"]),
        ('cities = [\n  "Beijing",  # comment\n]\n', ["Beijing", "济南"]),
        ('cities = ["all"]', ["all", "济南"]),
        ('cities = ["山东"]', ["山东"]),
        ('cities = ["370100"]', ["370100"]),
    ],
)
def test_up_adds_city_to_settings_file_and_preserves_comments(
    airq, settings_file, service_starts, initial_toml, expected_cities
):
    if initial_toml:
        settings_file.write_text(initial_toml)
    else:
        settings_file.unlink()

    assert [airq("up", "--city", "Jinan").status, airq("up").status] == [0, 0]

    assert service_starts == [expected_cities, expected_cities]
    assert re.findall("#.*", settings_file.read_text()) == re.findall("#.*", initial_toml or "")


def test_unknown_city_is_not_added(airq, settings_file, service_starts):
    assert airq("up", "--city", "济南", "--city", "Atlantis").status == 2
    assert (tomllib.loads(settings_file.read_text()), service_starts) == ({"cities": ["北京"]}, [])


def test_command_advised_by_page_adds_city_to_running_service(airq, settings_file, service_starts, dashboard, database):
    store_observations(database, make_hourly_observations(3, ["北京", "天津"]))
    with register_running_service(load_settings()):
        (advice,) = re.findall(r"airq (up --city \w+)", dashboard("/cities/天津"))

        outcome = airq(*advice.split())

        assert (outcome.status, service_starts, load_settings().cities) == (0, [], ["北京", "天津"])
        assert "The service is running" in dashboard("/cities/天津")


def test_cities_from_environment_can_be_extended_only_at_start(airq, service_starts, dashboard, monkeypatch):
    assert (airq("up", "--city", "济南").status, service_starts) == (0, [["北京", "济南"]])
    with register_running_service(load_settings()):
        assert "add it to AIRQ_CITIES" in dashboard("/cities/天津")
        monkeypatch.delenv("AIRQ_CITIES")
        outcome = airq("up", "--city", "天津")
    assert (outcome.status, "Add 天津 to that" in outcome.messages, load_settings().cities) == (2, True, [])


def test_replay_artifact_is_marked_out_of_date(feeds, airq, artifacts):
    airq("run", "hourly")
    airq("run", "hourly", "--as-of", "2023-02-10T05:00")

    (live_key, live), (key, replayed) = artifacts
    assert (live_key, key) == ("forecast-110000", "replay-110000")
    assert re.findall("forecast from (.*)", live + replayed) == ["2023-02-10 14:00", "2023-02-10 05:00"]
    assert ("Out of date" in live, "Out of date" in replayed, "Off the record" in replayed) == (False, True, False)


def test_rerun_artifact_is_marked_off_the_record(feeds, airq, artifacts):
    airq("run", "hourly")
    feeds.now = NOW + 6 * HOUR
    feeds.inject_fault = lambda _: (503, b"")
    airq("run", "hourly")
    feeds.now = NOW + 22 * HOUR
    feeds.inject_fault = lambda _: None
    airq("run", "hourly")
    for _ in range(2):
        airq("run", "hourly", "--as-of", "2023-02-10T20:00")

    _, outage, _, rerun, repeated = (text for _, text in artifacts)
    assert "Old data" in outage
    assert ("from 2023-02-10 20:00" in rerun, "Off the record" in rerun, "Old data" in rerun) == (True, True, False)
    assert repeated == rerun


def test_replay_before_first_fit_advises_working_command(feeds, airq, artifacts):
    for flow in ("hourly", "backfill", "train"):
        airq("run", flow)
    replay_arguments = "run", "daily", "--as-of", "2023-02-08T17:00"

    (advice,) = re.findall(r"The fits are newer.*`airq (.*)`", airq(*replay_arguments).messages)

    assert airq(*shlex.split(advice)).status == airq(*replay_arguments).status == 0
    assert "Fallback" not in artifacts[-1][1]


def test_all_cities_is_healthy_despite_city_that_stopped_reporting(feeds, airq, dashboard, database, monkeypatch):
    airq("run", "hourly")
    store_observations(database, make_hourly_observations(5, ["拉萨"], NOW.replace(minute=0) - 200 * DAY))
    monkeypatch.setenv("AIRQ_CITIES", "all")

    outcomes = [airq("run", flow) for flow in ("backfill", "train", "hourly", "daily")]

    assert [outcome.status for outcome in outcomes] == [0] * 4, [outcome.messages for outcome in outcomes]
    assert '"ok":true' in dashboard("/healthz")
    assert "Nothing needs attention." in dashboard("/")
    with database.read() as connection:
        assert list_episodes(connection, ["拉萨"]) == []
