"""Send one message to one channel, through apprise or one of our subclasses of its plugins."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import Any, NamedTuple

from apprise import Apprise, NotifyBase, NotifyFormat
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email import NotifyEmail
from apprise.plugins.lark import NotifyLark

from airq_core.alerts.robots import ROBOT_CLASSES, Robot
from airq_core.alerts.webhook import Webhook
from airq_core.errors import DeliveryError
from airq_core.i18n.messages import Message, join_sentences
from airq_core.settings.alerts import ChannelSettings

# apprise's log lines can quote a URL, which is a secret. Prefect's logging setup would undo `disabled`.
logging.getLogger("apprise").addFilter(lambda record: False)

# A busy robot accepts a message immediately but responds late. With apprise's 4 s timeout, a retry would duplicate it.
READ_TIMEOUT_SECONDS = 30

EMAIL_ADVICE = Message("delivery.check_email_settings")


class ChannelLimits(NamedTuple):
    min_interval: timedelta  # between two messages
    is_within_size_limit: Callable[[str], bool]


def send_message(channel: ChannelSettings, title: str, body: str) -> None:
    """Send a plain-text message to `channel`. Raise `DeliveryError` unless the channel confirms it."""
    plugin = _create_plugin(channel)
    plugin.socket_read_timeout = max(plugin.socket_read_timeout, READ_TIMEOUT_SECONDS)
    if isinstance(plugin, Robot | Webhook):
        plugin.send(body, title)
    elif not Apprise(plugin).notify(body, title, body_format=NotifyFormat.TEXT):
        failure = Message("delivery.not_accepted", service=plugin.service_name)
        raise DeliveryError(join_sentences(failure, EMAIL_ADVICE if isinstance(plugin, NotifyEmail) else None))


def get_channel_limits(channel: ChannelSettings) -> ChannelLimits:
    """Return the rate and size limits of `channel`. One with an invalid URL has none, and fails when it is used."""
    try:
        plugin = _create_plugin(channel)
    except DeliveryError:
        return ChannelLimits(timedelta(), lambda text: True)
    if isinstance(plugin, Robot):
        return ChannelLimits(timedelta(seconds=plugin.min_interval_seconds), plugin.is_within_size_limit)
    max_bytes = plugin.body_maxlen or NotifyBase.body_maxlen
    return ChannelLimits(timedelta(), lambda text: len(text.encode()) <= max_bytes)


def _create_plugin(channel: ChannelSettings) -> NotifyBase:
    """Create the `Robot`, the `Webhook` or else the apprise plugin for the URL of `channel`.

    Raises:
        DeliveryError: If no plugin accepts the URL.
    """
    url = channel.url.get_secret_value().strip()
    apprise_plugin = Apprise.instantiate(url)
    is_http_url = url.lower().startswith(("http://", "https://"))
    webhook_url = url if is_http_url else _get_robot_webhook_url(apprise_plugin)
    for robot_class in ROBOT_CLASSES:
        if robot_class.url_pattern.search(webhook_url):
            secret = channel.secret.get_secret_value() if channel.secret else getattr(apprise_plugin, "secret", None)
            return robot_class(webhook_url, secret, mentions=getattr(apprise_plugin, "targets", ()))
    is_plain_webhook = type(apprise_plugin) is NotifyJSON or (is_http_url and apprise_plugin is None)
    if is_plain_webhook and (webhook := Webhook.from_url(url)):
        return webhook
    if apprise_plugin is None:
        raise DeliveryError(Message("delivery.invalid_url"), is_permanent=True)
    return apprise_plugin


def _get_robot_webhook_url(apprise_plugin: Any) -> str:
    """Return the HTTP URL behind an apprise URL such as dingtalk://secret@token, or "" if it is not a robot's."""
    if isinstance(apprise_plugin, NotifyLark):
        return apprise_plugin.webhook_url
    if any(type(apprise_plugin) in robot_class.__bases__ for robot_class in ROBOT_CLASSES):
        token = getattr(apprise_plugin, "token", None) or apprise_plugin.key
        return apprise_plugin.notify_url.format(token=token, key=token).rstrip("/")
    return ""
