"""Loading settings from the file and the environment, and the error messages for invalid ones."""

import re

import pytest

from airq_core.errors import UsageError
from airq_core.settings.root import load_settings


def write_settings(home, text, encoding="utf-8"):
    home.mkdir(exist_ok=True)
    (home / "airq.toml").write_text(text, encoding)


def test_environment_variable_overrides_one_key_of_the_file(home, monkeypatch):
    write_settings(home, 'cities = ["北京", 120000]\n[alerts]\nquiet_hours = 5\nlost_after_hours = 6', "utf-8-sig")
    monkeypatch.setenv("AIRQ_ALERTS__QUIET_HOURS", "7")

    settings = load_settings()

    assert settings.cities == ["北京", "120000"]
    assert settings.alerts.quiet_hours == 7
    assert settings.alerts.lost_after_hours == 6


@pytest.mark.parametrize("text", ['["北京", "Jinan"]', "北京,Jinan", "北京， Jinan"])
def test_cities_variable_accepts_json_and_comma_separated_names(monkeypatch, text):
    monkeypatch.setenv("AIRQ_CITIES", text)

    assert load_settings().cities == ["北京", "Jinan"]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ('citys = ["北京"]', "Did you mean cities?"),
        ("[alerts]\nquiet_hour = 1", "Did you mean alerts.quiet_hours?"),
        ("backfill_days = 3", "Did you mean feeds.backfill_days?"),
        ("[[alerts.rules]]\nthreshold = [1]", "Did you mean alerts.rules.thresholds?"),
        ("[alerts]\nquiet_hours = -1", "alerts.quiet_hours: Input should be greater"),
        ("cities = [北京]", "line 1"),
    ],
)
def test_invalid_setting_is_named_in_the_error(home, text, expected_message):
    write_settings(home, text)

    with pytest.raises(UsageError, match=re.escape(expected_message)):
        load_settings()


def test_misspelt_variable_is_named_without_its_value(monkeypatch):
    monkeypatch.setenv("AIRQ_DATABASE_UR", "postgresql://a:hunter2@127.0.0.1/a")

    with pytest.raises(UsageError, match=r"Did you mean database_url\?") as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)


def test_init_writes_the_defaults_and_never_overwrites_the_file(airq, home):
    defaults = load_settings().model_dump() | {"cities": ["北京"]}
    assert airq("init", "--city", "Beijing").status == 0
    assert load_settings().model_dump() == defaults

    tables = (home / "airq.toml").read_text().split("\n\n")
    uncommented_tables = [re.sub(r"(?m)^#(\w+ = [^.])", r"\1", table) for table in tables if "\n#[" not in table]
    write_settings(home, "\n".join(uncommented_tables))

    assert load_settings().model_dump() == defaults
    assert airq("init").status == 1


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("cities = “北京”", "in place of the full-width or typographic '“'"),
        ('\r\ncities = ["北京"，"天津"]\r\n', "Type ',' in place of"),
        ('[alerts.channels.值班]\nurl = "x"', "a name in Chinese, go in straight quotes"),
        ('database_url = "sqlite:///C:\\Users"', "backslash in single quotes"),
        ('[alerts]\ncities = ["北京"]', "Put cities at the top of the file"),
        ('[alerts.channels]\nurl = "x"', "as in [alerts.channels.duty]"),
        ("[[alerts.rules]]\nlead = 48", "alerts.rules (no. 1): the lead must be from 0 to 9 days, not 48"),
        ('[[alerts.rules]]\nvariable = "co"', "a rule on co needs thresholds"),
        ("[[alerts.rules]]\nlead = 1\n[[alerts.rules]]\nlead = 2", "2 rules watch daily aqi in every city"),
    ],
)
def test_syntax_and_rule_errors_include_advice(home, text, expected_message):
    write_settings(home, text)

    with pytest.raises(UsageError, match=re.escape(expected_message)):
        load_settings()


def test_cities_and_rules_accept_a_single_value_in_place_of_a_list(home):
    write_settings(home, 'cities = "北京、天津"\r\n[alerts.rules]\r\ncities = 110000\r\n', "utf-8-sig")

    settings = load_settings()

    assert settings.cities == ["北京", "天津"]
    assert settings.alerts.rules[0].cities == ["110000"]


def test_environment_variable_merges_into_a_channel_with_a_capitalised_name(home, monkeypatch):
    write_settings(home, '[alerts.channels.Duty]\nlanguage = "en"')
    monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__URL", "json://127.0.0.1:9")
    monkeypatch.setenv("AIRQ_ALERTS__CHANNELS__DUTY__CITIES", "北京,天津")

    ((name, channel),) = load_settings().alerts.channels.items()

    assert (name, channel.language, channel.cities) == ("Duty", "en", ["北京", "天津"])
