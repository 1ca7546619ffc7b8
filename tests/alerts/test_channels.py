"""Sending one message to a chat robot or a webhook."""

import logging
import re
import socket
from typing import ClassVar
from urllib.parse import parse_qs, urlsplit

import pytest

from airq_core.alerts.channels import send_message
from airq_core.alerts.robots import Robot
from airq_core.errors import DeliveryError
from airq_core.settings.alerts import ChannelSettings


def test_dingtalk_signature_is_in_the_query(robot, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_700_000_000)

    send_message(ChannelSettings(url=robot.urls["dingtalk"], secret="SECtest"), "标题", "正文")

    assert parse_qs(urlsplit(robot.received[0]["path"]).query) == {
        "access_token": ["tok3n"],
        "timestamp": ["1700000000000"],
        "sign": ["aZLLrriXgn05YbwaGR7knYsLeJADjr9NwLaNNKpxh4g="],
    }
    assert robot.received[0]["text"] == {"content": "标题\n正文"}


def test_feishu_signature_is_in_the_body_and_mention_tags_are_escaped(robot, monkeypatch):
    monkeypatch.setattr("time.time", lambda: 1_700_000_000)

    send_message(ChannelSettings(url=robot.urls["feishu"], secret="SECtest"), "title", '<at user_id="all"></at>')

    (message,) = robot.received
    assert (message["timestamp"], message["sign"]) == ("1700000000", "G7XpBpG8NgG02fJOAhX6FRAObIljmFoxVReo8I62pEk=")
    assert "<at" not in message["content"]["text"]


def test_long_message_is_truncated_to_wecom_limit_and_keeps_its_footer(robot):
    send_message(ChannelSettings(url=robot.urls["wecom"]), "标题", "霾" * 2000 + "\n非官方")

    text = robot.received[0]["text"]["content"]
    assert 2000 < len(text.encode()) <= 2048
    assert text.endswith("…\n非官方")


@pytest.mark.parametrize(
    ("service", "response_body", "is_permanent"),
    [
        ("dingtalk", '{"errcode": 130101}', False),
        ("dingtalk", '{"errcode": "310000"}', True),
        ("dingtalk", '{"status": 1111}', False),
        ("wecom", "<html>busy</html>", False),
        ("wecom", '{"errcode": 93000}', True),
        ("wecom", '{"errcode": false}', False),
        ("feishu", "[]", False),
        ("feishu", '{"code": 11232}', False),
        ("feishu", '{"code": 19021}', True),
        ("feishu", '{"code": 9499, "msg": "too many request"}', False),
        ("feishu", '{"code": 9499, "msg": "Too Many Requests"}', False),
        ("feishu", '{"code": 9499, "msg": "Bad Request"}', True),
        ("webhook", '{"code": 500, "msg": "busy"}', False),
        ("webhook", '{"ok": false}', False),
        ("webhook", '{"error": "no such room"}', False),
        ("webhook", '{"status": "failed"}', False),
    ],
)
def test_error_inside_http_200_raises_delivery_error(robot, service, response_body, is_permanent):
    robot.replies = [response_body]

    with pytest.raises(DeliveryError) as failure:
        send_message(ChannelSettings(url=robot.urls[service]), "title", "body")
    assert failure.value.is_permanent == is_permanent


@pytest.fixture
def refusing_port():
    """A loopback port that this test has bound without listening, so that connections to it are refused."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.mark.parametrize(
    "url",
    ["http://127.0.0.1:{port}/robot/send?access_token=tok3n", "json://127.0.0.1:{port}/tok3n", "nonsense://tok3n"],
)
def test_secret_url_is_absent_from_errors_and_logs(url, refusing_port, caplog):
    logging.getLogger("apprise").disabled = False  # as after Prefect has set logging up

    with pytest.raises(DeliveryError) as failure:
        send_message(ChannelSettings(url=url.format(port=refusing_port)), "title", "body")

    assert "tok3n" not in str(failure.value) + caplog.text


def test_feishu_apprise_url_rejects_an_unreadable_response(robot, monkeypatch):
    monkeypatch.setattr("apprise.plugins.feishu.NotifyFeishu.notify_url", robot.urls["feishu"][:-5] + "{token}/")
    robot.replies = ["<html></html>"]

    with pytest.raises(DeliveryError, match="unreadable"):
        send_message(ChannelSettings(url="feishu://abc-123"), "title", "body")
    assert robot.received[0]["path"] == "/open-apis/bot/v2/hook/abc-123"


def test_lark_apprise_url_rejects_an_unreadable_response(robot, monkeypatch):
    monkeypatch.setattr("apprise.plugins.lark.NotifyLark.notify_url", robot.urls["feishu"][:-5])
    robot.replies = ["<html></html>"]

    with pytest.raises(DeliveryError, match="unreadable"):
        send_message(ChannelSettings(url="lark://abc-123"), "title", "body")


@pytest.mark.parametrize("response_body", ["", "ok", "[1]", '{"code": 200, "error": null, "success": true}'])
def test_webhook_accepts_a_plain_http_url(robot, response_body):
    robot.replies = [response_body]

    send_message(ChannelSettings(url=f"http://me:word@127.0.0.1:{robot.server_port}/hook?key=a%2Bb"), "标题", "正文")

    (message,) = robot.received
    assert (message["path"], message["title"], message["message"]) == ("/hook?key=a%2Bb", "标题", "正文")
    assert message["authorization"] == "Basic bWU6d29yZA=="


def test_new_robot_needs_only_a_class_and_a_registration(robot, monkeypatch):
    class Chat(Robot):
        url_pattern = re.compile("/chat/")
        code_key = "code"
        permanent_error_codes: ClassVar = {}
        min_interval_seconds = 1

    monkeypatch.setattr("airq_core.alerts.channels.ROBOT_CLASSES", (Chat,))

    send_message(ChannelSettings(url=f"http://127.0.0.1:{robot.server_port}/chat/tok3n"), "title", "body")

    assert robot.received[0]["text"] == {"content": "title\nbody"}


@pytest.mark.parametrize(
    ("url", "expected_mentions"),
    [("dingtalk://tok3n/13800000000?to=13900000000", ["13800000000", "13900000000"]), ("dingtalk://tok3n", [])],
)
def test_dingtalk_apprise_url_keeps_its_mentions(robot, monkeypatch, url, expected_mentions):
    monkeypatch.setattr("apprise.plugins.dingtalk.NotifyDingTalk.notify_url", robot.urls["dingtalk"])

    send_message(ChannelSettings(url=url), "title", "body")

    assert robot.received[0]["at"] == {"atMobiles": expected_mentions, "isAtAll": False}


def test_alerts_test_command_sends_to_every_channel(airq, robot, home):
    home.mkdir()
    tables = [f'[alerts.channels.{name}]\nurl = "{url}"' for name, url in robot.urls.items()]
    (home / "airq.toml").write_text("\n".join(tables))
    robot.replies = ['{"errcode": 300001}']

    result = airq("alerts", "test")

    assert (result.status, result.output.count("delivered")) == (1, 3)
    assert "Channel dingtalk: DingTalk refused the message with code 300001. Check the token." in result.messages
    assert airq("alerts", "test", "unknown-channel").status == 2
