"""The chat robots of DingTalk, WeCom and Feishu.

They report failure inside an HTTP 200 response, so only an explicit success code counts as delivery. Each class extends
its apprise plugin, which has a fixed host, does not distinguish transient from permanent failures, and (for WeCom and
Feishu) treats an unreadable response as success. Feishu's plugin also cannot sign requests.
"""

import base64
import hmac
import json
import re
import time
from bisect import bisect_left
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, ClassVar

import requests
from apprise import NotifyBase
from apprise.plugins.dingtalk import NotifyDingTalk
from apprise.plugins.feishu import NotifyFeishu
from apprise.plugins.wecombot import NotifyWeComBot

from airq_core.errors import DeliveryError, RateLimitError
from airq_core.i18n.messages import Message, join_sentences

MAX_FOOTER_LENGTH = 200


class Robot(NotifyBase):
    """The base class of a chat robot. A subclass sets the class attributes, and is listed in `ROBOT_CLASSES`."""

    url_pattern: ClassVar[re.Pattern[str]]  # matches the webhook URL that the app shows, on any host
    code_key: ClassVar[str]  # the response field that holds the result code, which is 0 for success
    permanent_error_codes: ClassVar[dict[int, str]]  # each with the setting to check
    rate_limit_codes: ClassVar[frozenset[int]] = frozenset()
    min_interval_seconds: ClassVar[float]
    max_request_bytes: ClassVar[int | None] = None  # of the serialised JSON. `body_maxlen` limits the text alone

    def __init__(self, webhook_url: str, secret: str | None, mentions: Sequence[str] = ()) -> None:
        NotifyBase.__init__(self)  # skips the plugin's constructor, which requires the token apart from the URL
        self.endpoint_url = webhook_url
        self.secret = secret
        self.mentions = list(mentions)

    def build_request(self, text: str) -> tuple[dict[str, str], dict[str, Any]]:
        """Return the query parameters and the JSON payload that post `text`."""
        return {}, {"msgtype": "text", "text": {"content": text}}

    def is_throttled(self, response_fields: dict[str, Any]) -> bool:
        """Return whether `response_fields` report a rate limit by other means than one of `rate_limit_codes`."""
        return False

    def is_within_size_limit(self, text: str) -> bool:
        """Return whether both `text` and the request that would post it are within the robot's byte limits."""
        if len(text.encode()) > self.body_maxlen:
            return False
        if self.max_request_bytes is None:
            return True
        _, payload = self.build_request(text)
        return len(_serialize_json(payload)) <= self.max_request_bytes

    def truncate_text(self, text: str) -> str:
        """Shorten `text` to the size limit. Its last line, which marks the message as unofficial, is kept."""
        if self.is_within_size_limit(text):
            return text
        footer = text.rpartition("\n")[2]
        suffix = "…\n" + footer[:MAX_FOOTER_LENGTH]
        first_oversized_length = bisect_left(
            range(len(text)), True, key=lambda length: not self.is_within_size_limit(text[:length] + suffix)
        )
        return text[: max(first_oversized_length - 1, 0)] + suffix

    def send(self, body: str, title: str = "", *_: Any, **__: Any) -> bool:
        """Post the message, truncated if necessary. Return True, or raise `DeliveryError` unless it is confirmed."""
        query, payload = self.build_request(self.truncate_text(f"{title}\n{body}"))
        try:
            response = requests.post(
                self.endpoint_url,
                params=query,
                data=_serialize_json(payload),
                headers={"Content-Type": "application/json; charset=utf-8"},
                timeout=self.request_timeout,
                allow_redirects=False,
            )
        except requests.ReadTimeout:
            message = Message("delivery.read_timeout", service=self.service_name)
            raise DeliveryError(message, may_have_arrived=True) from None
        except requests.RequestException as error:  # its text would contain the secret URL
            message = Message("delivery.unreachable", service=self.service_name, kind=type(error).__name__)
            raise DeliveryError(message) from None
        self._check_response(response)
        return True

    def _check_response(self, response: requests.Response) -> None:
        """Raise `DeliveryError` or its subclass `RateLimitError`, unless `response` is HTTP 200 with code 0."""
        fields = _parse_json_object(response)
        status = response.status_code
        try:
            code = int(str(fields.get(self.code_key)))
        except ValueError:
            code = None
        if code == 0 and status == HTTPStatus.OK:
            return
        if status == HTTPStatus.TOO_MANY_REQUESTS or code in self.rate_limit_codes or self.is_throttled(fields):
            raise RateLimitError(Message("delivery.rate_limited", service=self.service_name))
        if code is None:
            raise DeliveryError(Message("delivery.unreadable_response", service=self.service_name, status=status))
        rejection = Message("delivery.rejected", service=self.service_name, code=code)
        cause = self.permanent_error_codes.get(code)
        advice = Message("delivery.check_cause", cause=cause) if cause else None
        raise DeliveryError(join_sentences(rejection, advice), is_permanent=bool(cause))


class DingTalk(Robot, NotifyDingTalk):
    url_pattern = re.compile(r"/robot/send/?\?")
    code_key = "errcode"
    permanent_error_codes: ClassVar = {
        300001: Message("robot_setting.token"),
        300005: Message("robot_setting.token"),
        310000: Message("robot_setting.security"),
        400101: Message("robot_setting.token"),
        400102: Message("robot_setting.enabled"),
        460101: Message("robot_setting.message_length"),
    }
    rate_limit_codes = frozenset({130101, 410100})
    min_interval_seconds = 3.2  # more than 20 messages a minute block the robot for ten minutes
    max_request_bytes = 20_000

    def is_throttled(self, response_fields: dict[str, Any]) -> bool:
        return str(response_fields.get("status")) == "1111"

    def build_request(self, text: str) -> tuple[dict[str, str], dict[str, Any]]:
        """Return the query, which holds the signature if there is a secret, and the payload with the mentions."""
        query, payload = super().build_request(text)
        if self.secret:
            timestamp, signature = self.get_signature()
            query = {"timestamp": timestamp, "sign": signature}
        return query, payload | {"at": {"atMobiles": self.mentions, "isAtAll": False}}


class WeCom(Robot, NotifyWeComBot):
    url_pattern = re.compile(r"/cgi-bin/webhook/send/?\?")
    code_key = "errcode"
    permanent_error_codes: ClassVar = {
        93000: Message("robot_setting.key"),
        40058: Message("robot_setting.message_length"),
    }
    rate_limit_codes = frozenset({45009})
    min_interval_seconds = 3.2


class Feishu(Robot, NotifyFeishu):
    url_pattern = re.compile(r"/open-apis/bot/v2/hook/")
    code_key = "code"
    permanent_error_codes: ClassVar = {
        19001: Message("robot_setting.address"),
        19021: Message("robot_setting.signature"),
        19022: Message("robot_setting.allowed_addresses"),
        19024: Message("robot_setting.keyword"),
        9499: Message("robot_setting.request_body"),
    }
    rate_limit_codes = frozenset({11232})
    min_interval_seconds = 0.7
    max_request_bytes = 20_000

    def is_throttled(self, response_fields: dict[str, Any]) -> bool:
        return "too many request" in str(response_fields.get("msg")).lower()

    def build_request(self, text: str) -> tuple[dict[str, str], dict[str, Any]]:
        """Return an empty query, and the payload, which holds the signature if there is a secret."""
        # Feishu interprets <at ...> tags in plain text as mentions.
        payload: dict[str, Any] = {"msg_type": "text", "content": {"text": text.replace("<", "＜")}}
        if self.secret:
            timestamp = str(int(time.time()))
            signature = hmac.digest(f"{timestamp}\n{self.secret}".encode(), b"", "sha256")
            payload |= {"timestamp": timestamp, "sign": base64.b64encode(signature).decode()}
        return {}, payload


ROBOT_CLASSES: tuple[type[Robot], ...] = (DingTalk, WeCom, Feishu)


def _serialize_json(payload: dict[str, Any]) -> bytes:
    return json.dumps(payload, ensure_ascii=False).encode()


def _parse_json_object(response: requests.Response) -> dict[str, Any]:
    """Return the JSON object in the body of `response`, or an empty dictionary if the body is anything else."""
    try:
        parsed = response.json()
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
