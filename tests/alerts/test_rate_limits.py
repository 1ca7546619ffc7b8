"""Rate limits, error codes and size limits of the chat robots."""

import json
from datetime import timedelta
from types import SimpleNamespace

import pytest

from airq_core.alerts import delivery
from airq_core.alerts.channels import get_channel_limits, send_message
from airq_core.alerts.delivery import RATE_LIMIT_BACKOFF, deliver_alerts
from airq_core.alerts.digest import compose_digest
from airq_core.alerts.tracking import review_alerts
from airq_core.domain.episode import Notice
from airq_core.errors import DeliveryError, RateLimitError
from airq_core.settings.alerts import ChannelSettings
from airq_core.settings.root import Settings
from tests.alerts.alert_cycles import load_episodes
from tests.alerts.synthetic_forecasts import ORIGIN, make_daily_forecast, store_forecast

MINUTE_30 = ORIGIN + timedelta(minutes=30)


@pytest.fixture
def fake_clock(monkeypatch):
    """Replace the delivery loop's clock, so that it uses the production delays without sleeping."""
    clock = SimpleNamespace(seconds=0.0)
    clock.monotonic = lambda: clock.seconds
    clock.sleep = lambda seconds: setattr(clock, "seconds", clock.seconds + seconds)
    monkeypatch.setattr(delivery, "time", clock)
    monkeypatch.setattr(delivery, "RATE_LIMIT_BACKOFF", RATE_LIMIT_BACKOFF)
    return clock


def queue_alert(database, *urls):
    settings = Settings(alerts={"channels": {f"channel{index}": {"url": url} for index, url in enumerate(urls)}})
    store_forecast(database, make_daily_forecast(160))
    review_alerts(database, settings, ["淄博"], ORIGIN, MINUTE_30, notify=True)
    return settings


def get_messages(database):
    return load_episodes(database)[0].last_event.messages


def count_request_bytes(request):
    payload = {key: value for key, value in request.items() if key not in ("path", "authorization")}
    return len(json.dumps(payload, ensure_ascii=False).encode())


@pytest.mark.parametrize(
    ("service", "response_body", "rejection_count", "expected_seconds"),
    [
        ("feishu", '{"code": 11232}', 3, 60),
        ("feishu", '{"code": 9499, "msg": "too many request"}', 4, 120),
        ("wecom", '{"errcode": 45009}', 3, 60),
        ("dingtalk", '{"errcode": 130101}', 7, 660),
        ("dingtalk", '{"errcode": 410100}', 1, 5),
        ("dingtalk", '{"status": 1111}', 3, 60),
    ],
)
def test_rate_limited_message_is_sent_by_the_same_run(
    database, robot, fake_clock, service, response_body, rejection_count, expected_seconds
):
    settings = queue_alert(database, robot.urls[service])
    robot.replies = [response_body] * rejection_count

    assert deliver_alerts(database, settings, MINUTE_30) == 1
    assert get_messages(database)[0].sent_at == MINUTE_30 + timedelta(seconds=expected_seconds)


def test_rate_limited_channel_does_not_delay_other_channels(database, robot, fake_clock):
    settings = queue_alert(database, robot.urls["feishu"], robot.urls["wecom"])
    robot.replies = ['{"code": 11232}']

    deliver_alerts(database, settings, MINUTE_30)

    assert [(message.sent_at - MINUTE_30).seconds for message in get_messages(database)] == [5, 0]


def test_backoff_is_bounded_and_restarts_in_the_next_run(database, robot, fake_clock):
    settings = queue_alert(database, robot.urls["feishu"])
    robot.replies = ['{"code": 11232}'] * 11

    assert deliver_alerts(database, settings, MINUTE_30) == 0
    assert (len(robot.received), fake_clock.seconds) == (8, 660)
    assert deliver_alerts(database, settings, MINUTE_30 + timedelta(hours=1)) == 1


@pytest.mark.parametrize(
    ("service", "code", "expected_advice"),
    [
        ("feishu", 19001, "robot's address"),
        ("feishu", 19021, "signing secret"),
        ("feishu", 19022, "allowed addresses"),
        ("feishu", 19024, "keyword"),
        ("feishu", 9499, "request body"),
        ("dingtalk", 310000, "keyword"),
        ("dingtalk", 300001, "token"),
        ("dingtalk", 300005, "token"),
        ("dingtalk", 400101, "token"),
        ("dingtalk", 400102, "enabled"),
        ("dingtalk", 460101, "length"),
        ("wecom", 93000, "key"),
        ("wecom", 40058, "length"),
    ],
)
def test_permanent_error_names_its_cause(robot, service, code, expected_advice):
    robot.replies = [json.dumps({"code": code, "errcode": code})]

    with pytest.raises(DeliveryError, match=expected_advice) as failure:
        send_message(ChannelSettings(url=robot.urls[service]), "title", "body")

    assert failure.value.is_permanent
    assert not isinstance(failure.value, RateLimitError)


@pytest.mark.parametrize("service", ["dingtalk", "feishu"])
@pytest.mark.parametrize("line", ["霾\n", '"<\\', "a"])
def test_truncation_counts_the_serialised_json(robot, service, line):
    send_message(ChannelSettings(url=robot.urls[service], secret="SECtest"), "标题", line * 19_970 + "\n非官方")

    (request,) = robot.received
    assert 19_990 < count_request_bytes(request) <= 20_000
    assert "…\\n非官方" in json.dumps(request, ensure_ascii=False)


def test_digest_is_split_by_its_serialised_size(robot):
    """The text of all 19 notices is under 20,000 bytes, but JSON encodes each newline as two bytes."""
    channel = ChannelSettings(url=robot.urls["dingtalk"])
    notices = {index: Notice(f"city {index}", "a\n" * 500 + "Unofficial") for index in range(19)}

    title, body, included_ids = compose_digest(notices, "en", get_channel_limits(channel).is_within_size_limit)
    send_message(channel, title, body)

    assert len(included_ids) == 13
    assert robot.received[0]["text"]["content"] == f"{title}\n{body}"
