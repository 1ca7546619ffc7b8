"""Messages: a stable ID with arguments, rendered in the reader's language when shown.

Placeholders are substituted once, so an argument is never interpreted as a message ID or a format string.
"""

from collections.abc import Mapping
from typing import Any, Self

from airq_core.i18n.catalogue import Language, load_message_templates

# The ID of a message that has no template: its one argument is a list of sentences.
_SENTENCES_ID = "sentences"
LIST_SEPARATORS: dict[Language, str] = {"en": ", ", "zh": "、"}
SENTENCE_SEPARATORS: dict[Language, str] = {"en": " ", "zh": ""}


class Message(str):
    """An entry of `messages.toml` with its arguments. Its string value is the English text, for logs and exports.

    An argument is text, a number, another message or a list of those. Combine messages with `join_sentences`, because
    an f-string keeps only the English text.

    >>> message = Message("fit.missing_days", count=6)
    >>> message, render_message(message, "zh")
    ('It needs 6 more days of history.', '还缺 6 天历史数据。')
    """

    message_id: str
    arguments: dict[str, Any]

    def __new__(cls, message_id: str, /, **arguments: Any) -> Self:
        arguments = {name: _convert_to_text(value) for name, value in arguments.items()}
        message = super().__new__(cls, _fill_template(message_id, arguments, "en"))
        message.message_id = message_id
        message.arguments = arguments
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.message_id,), self.arguments

    def __str__(self) -> str:
        return self  # so that `str(error)` is still the message that the error was raised with


def render_message(text: str | list[str], language: Language) -> str:
    """Return a message in `language`. Plain text is returned unchanged, and a list is joined with commas."""
    if isinstance(text, list):
        return LIST_SEPARATORS[language].join(render_message(item, language) for item in text)
    if isinstance(text, Message) and language != "en":
        return _fill_template(text.message_id, text.arguments, language)
    return text


def join_sentences(*parts: str | None) -> Message:
    """Concatenate messages and plain text into one message, skipping empty parts."""
    return Message(_SENTENCES_ID, sentences=[sentence for part in parts if part for sentence in split_sentences(part)])


def split_sentences(text: str) -> list[str]:
    """Return the parts of a result of `join_sentences`. Any other text is a single part."""
    if isinstance(text, Message) and text.message_id == _SENTENCES_ID:
        return text.arguments["sentences"]
    return [text]


def prefix_with_name(name: str, text: str) -> Message:
    """Return the message "name: text"."""
    return join_sentences(Message("text.name_prefix", name=name), text)


def serialize_message(value: Any) -> Any:
    """Convert a message, plain text or a list of those to JSON-compatible data."""
    if isinstance(value, Message):
        arguments = {name: serialize_message(argument) for name, argument in value.arguments.items()}
        return {"code": value.message_id, "arguments": arguments}
    return [serialize_message(item) for item in value] if isinstance(value, list) else value


def deserialize_message(data: Any) -> Any:
    """Invert `serialize_message`."""
    if isinstance(data, dict):
        arguments = {name: deserialize_message(argument) for name, argument in data["arguments"].items()}
        return Message(data["code"], **arguments)
    return [deserialize_message(item) for item in data] if isinstance(data, list) else data


def _convert_to_text(value: Any) -> Any:
    """Apply `str` to `value`, or to each item of a list. A `Message` stays a `Message`."""
    return [_convert_to_text(item) for item in value] if isinstance(value, list) else str(value)


def _fill_template(message_id: str, arguments: Mapping[str, Any], language: Language) -> str:
    """Substitute `arguments`, rendered in `language`, into that language's template of `message_id`."""
    if message_id == _SENTENCES_ID:
        sentences = (render_message(sentence, language) for sentence in arguments["sentences"])
        return SENTENCE_SEPARATORS[language].join(filter(None, sentences))
    template = load_message_templates()[message_id][language]
    return template.format_map({name: render_message(value, language) for name, value in arguments.items()})
