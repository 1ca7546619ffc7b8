"""An error in a running service's airq.toml is reported everywhere, and changes no forecast, alert or stored row."""

import json

import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import HOUR
from airq_core.domain.gazetteer import Gazetteer
from airq_core.operations.settings_check import check_city_names, load_config
from airq_core.operations.settings_notification import notify_settings_problems
from airq_core.settings.root import load_settings, parse_settings
from airq_core.store.alerts import list_episodes
from airq_core.store.issues import find_newest_issues

VALID_TOML = """
cities = ["capital", "天津"]
[groups]
capital = ["北京", "保定"]
[[alerts.rules]]
cities = ["Tianjin"]
resolution = "hourly"
variable = "pm25"
thresholds = [1]
[alerts.channels.duty]
url = "{url}"
language = "en"
cities = ["120000"]
"""
CITY_TYPOS = {"天津": "天京", "保定": "宝顶", "Tianjin": "Tianjing", '"120000"': '"129999"'}
NOTIFICATION_TITLE = "error in the settings"


@pytest.fixture
def write_settings(home, database, robot, monkeypatch):
    """Write VALID_TOML, with each key of `replacements` replaced by its value."""
    monkeypatch.delenv("AIRQ_CITIES")

    def write_toml(replacements=None):
        text = VALID_TOML.format(url=robot.urls["webhook"])
        for old, new in (replacements or {}).items():
            text = text.replace(old, new)
        (home / "airq.toml").write_text(text, "utf-8")

    write_toml()
    return write_toml


def load_checked_config():
    config = load_config()
    return check_city_names(config, Gazetteer(groups=config.settings.groups), save=True)


def count_notifications(robot):
    return sum(NOTIFICATION_TITLE in message["title"] for message in robot.received)


@pytest.mark.parametrize(
    ("replacements", "expected"), [(CITY_TYPOS, "setting cities. There is no city"), ({", ": "，"}, "full-width")]
)
def test_settings_error_is_reported_and_service_continues(
    feeds, airq, database, robot, write_settings, replacements, expected
):
    assert airq("run", "hourly").status == 0
    client = TestClient(create_app(load_settings(), database, lambda: feeds.now), "http://localhost")
    write_settings(replacements)

    for _ in range(2):
        feeds.now += HOUR
        outcome = airq("run", "hourly")
        assert (outcome.status, expected in outcome.messages) == (0, True), outcome

    with database.read() as connection:
        origins = {city: issue.origin for city, issue in find_newest_issues(connection, "hourly", feeds.now).items()}
        open_rules = [episode.finding.rule for episode in list_episodes(connection, ["天津"], only_open=True)]
    assert origins == dict.fromkeys(["北京", "保定", "天津"], feeds.now.replace(minute=0))
    assert "hourly pm25" in open_rules
    assert count_notifications(robot) == 1
    assert expected in robot.received[-1]["message"]
    status = airq("status", "--json")
    assert (status.status, expected in " ".join(json.loads(status.output)["problems"])) == (1, True)
    for path in ("/", "/cities/天津", "/bulletin?city=capital", "/alerts", "/healthz"):
        response = client.get(path, headers={"Accept-Language": "en"})
        assert (response.status_code, expected in response.text) == (200, True), path

    write_settings()
    assert expected not in client.get("/?lang=en").text


def test_each_city_list_keeps_previous_cities_until_corrected(write_settings, home):
    load_checked_config()
    write_settings(CITY_TYPOS)
    load_checked_config()
    write_settings({"[groups]": "[groups"})

    config = load_checked_config()

    assert config.settings.cities == ["capital", "天京", "保定", "天津"]
    assert config.settings.alerts.rules[0].cities == ["Tianjing", "Tianjin"]
    assert config.settings.alerts.channels["duty"].cities == ["129999", "120000"]
    sources = ["airq.toml is invalid", "cities", "groups.capital", "alerts.rules", "alerts.channels.duty"]
    assert [sum(source in problem for problem in config.problems) for source in sources] == [1] * 5
    assert (home / "last_valid_settings.json").stat().st_mode & 0o777 == 0o600

    write_settings({"天津": "济南"})
    assert load_checked_config().settings.cities == ["capital", "济南"]


def test_failed_notification_is_retried_and_recurring_error_is_resent(robot, write_settings):
    write_settings({robot.urls["webhook"]: robot.urls["wecom"]})
    settings = load_settings()
    robot.replies.append('{"errcode": 45009}')
    request_counts = []
    for problems in (["A"], ["A"], ["A"], ["A", "B"], ["B"], [], ["A"]):
        notify_settings_problems(settings, problems)
        request_counts.append(len(robot.received))

    assert request_counts == [1, 2, 2, 3, 3, 3, 4]


def test_doctor_reports_unknown_city(feeds, airq, write_settings):
    write_settings({"天津": "天京"})

    outcome = airq("doctor")

    assert outcome.status == 1
    assert "failed  Settings: Wrong city in the setting cities. There is no city '天京'." in outcome.output


def test_status_prints_json_for_invalid_file_without_snapshot(airq, write_settings):
    write_settings({"[groups]": "[groups"})

    outcome = airq("status", "--json")

    assert (outcome.status, json.loads(outcome.output)["ok"]) == (2, False)


def test_unknown_city_on_command_line_is_rejected(feeds, airq, write_settings):
    assert airq("run", "hourly", "--city", "天京").status == 2


def test_nothing_is_pruned_until_settings_are_corrected(feeds, airq, home, write_settings):
    expired_directory = home / "raw" / "2000-01-01"
    expired_directory.mkdir(parents=True)
    write_settings({"天津": "天京"})
    airq("run", "train")
    assert expired_directory.exists()

    write_settings()
    airq("run", "train")
    assert not expired_directory.exists()


def test_province_forecast_omits_cities_without_data(feeds, airq, write_settings):
    airq("run", "hourly", "--city", "河北")

    outcome = airq("forecast", "河北")

    assert (outcome.status, "## 保定" in outcome.output, "雄安新区" in outcome.messages) == (0, True, True), outcome
    assert "**No weather input:**" in outcome.output
    assert airq("forecast", "雄安新区").status == 1
    assert airq("forecast", "海南").status == 1


def test_changes_that_need_a_restart_are_listed():
    from deployments.schedules import list_restart_settings

    previous = parse_settings('[dashboard]\nsecret = "first-secret-123"')
    with_new_secret = parse_settings('[dashboard]\nsecret = "second-secret-456"')
    with_password = parse_settings('[service]\npassword = "prefect-password"')

    assert list_restart_settings(previous, with_new_secret) == []
    assert list_restart_settings(previous, with_password) == ["service.password", "dashboard.secret"]
