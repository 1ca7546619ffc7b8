"""A generic JSON webhook. apprise treats any 2xx status as delivery, so this class also checks the response body."""

from collections.abc import Callable
from http import HTTPStatus
from typing import Any, Self
from urllib.parse import parse_qsl

from apprise.plugins.custom_json import NotifyJSON
from requests import PreparedRequest, Response

from airq_core.errors import DeliveryError, RateLimitError
from airq_core.i18n.messages import Message

SUCCESS_CODES = (0, *range(200, 300))


class Webhook(NotifyJSON):
    """apprise's JSON plugin, extended to raise `DeliveryError` for a failure that the response reports."""

    last_response: Response | None = None

    @classmethod
    def from_url(cls, url: str) -> Self | None:
        """Create a webhook from https://host/path?query, or from apprise's jsons://host/path with its options.

        Return None if an HTTP URL cannot be parsed.
        """
        if url.lower().startswith("json"):
            return cls(**cls.parse_url(url))
        base_url, _, query = url.partition("?")
        options = cls.parse_url("json" + base_url[len("http") :])
        if not options:
            return None
        options["params"] = dict(parse_qsl(query, keep_blank_values=True))
        return cls(**options)

    @property
    def request_auth(self) -> Callable[[PreparedRequest], PreparedRequest]:  # type: ignore[override]
        """An auth callback that also saves the response. It is the plugin's only hook into its request."""
        credentials = super().request_auth

        def save_response(response: Response, **_: Any) -> None:
            self.last_response = response

        def prepare_request(request: PreparedRequest) -> PreparedRequest:
            request.prepare_auth(credentials)
            request.register_hook("response", save_response)
            return request

        return prepare_request

    def send(self, body: str, title: str = "", *_: Any, **__: Any) -> bool:
        """Post the message and return True, or raise `DeliveryError` if the status or the body reports a failure."""
        is_accepted = super().send(body, title)
        response = self.last_response
        if response is None:
            raise DeliveryError(Message("delivery.webhook_unreachable"))
        # A redirect such as 302 is followed with GET, which drops the message.
        if not is_accepted or response.request.method != self.method:
            status = response.history[0].status_code if is_accepted else response.status_code
            error_class = RateLimitError if status == HTTPStatus.TOO_MANY_REQUESTS else DeliveryError
            raise error_class(Message("delivery.webhook_http_status", status=status))
        if field := _find_failure_field(response):  # its value is not quoted, because it may repeat the secret URL
            raise DeliveryError(Message("delivery.webhook_failure_field", status=response.status_code, field=field))
        return True


def _find_failure_field(response: Response) -> str | None:
    """Return the name of the first JSON field of `response` that conventionally reports a failure, or None."""
    try:
        fields = dict(response.json())
    except (ValueError, TypeError):
        return None
    for name, value in fields.items():
        text = str(value).lower()
        if (
            (name in ("code", "errcode") and text.lstrip("-").isdecimal() and int(text) not in SUCCESS_CODES)
            or (name in ("ok", "success") and text == "false")
            or (name in ("error", "errors") and value and text != "0")
            or (name == "status" and text.startswith(("err", "fail")))
        ):
            return name
    return None
