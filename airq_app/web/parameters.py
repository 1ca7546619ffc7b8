"""Define the parameter types that routes share, and format their validation errors."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Annotated, Any
from unicodedata import category

from pydantic import AfterValidator, BeforeValidator, Field

from airq_core.clock import parse_period_end, parse_time
from airq_core.errors import UsageError
from airq_core.i18n.messages import Message, join_sentences, prefix_with_name

MIN_YEAR = 1970
MAX_YEAR = 2200


def _validate_time(value: Any, parse: Callable[[str], datetime]) -> datetime:
    """Parse `value` with `parse`. Raise `ValueError` if that fails or the year is outside `MIN_YEAR` to `MAX_YEAR`."""
    text = str(value)
    if "T" in text:
        text = text.replace(" 08:00", "+08:00")  # an unescaped plus sign in a URL is decoded as a space
    try:
        time = parse(text)
    except UsageError as error:
        raise ValueError(str(error)) from None
    if not MIN_YEAR <= time.year <= MAX_YEAR:
        raise ValueError(Message("parameter.year_out_of_range"))
    return time


def _normalize_text(text: str) -> str:
    """Collapse whitespace, and remove the invisible format characters (Unicode Cf) that come with pasted text."""
    visible_text = "".join(character for character in text if category(character) != "Cf")
    return " ".join(visible_text.split())


def _validate_line(text: str) -> str:
    """Normalise `text` to one line. Raise `ValueError` if it is blank or has control characters or surrogates."""
    line = _normalize_text(text)
    if not line or any(category(character) in ("Cc", "Cs") for character in line):
        raise ValueError(Message("parameter.invalid_text"))
    return line


def _validate_lines(text: str) -> str:
    """Apply `_validate_line` to each non-blank line of `text`, keeping the blank lines between them."""
    lines = [_validate_line(line) if _normalize_text(line) else "" for line in text.splitlines()]
    return "\n".join(lines).strip()


Time = Annotated[datetime, BeforeValidator(lambda value: _validate_time(value, parse_time))]
OptionalTime = Annotated[Time | None, BeforeValidator(lambda value: value or None)]  # a blank form field is None
EndTime = Annotated[datetime, BeforeValidator(lambda value: _validate_time(value, parse_period_end))]
PositiveId = Annotated[int, Field(ge=1, lt=2**31)]
CityName = Annotated[str, Field(max_length=100, description="北京, 北京市, Beijing or 110000.")]
PersonName = Annotated[str, Field(max_length=60), AfterValidator(_validate_line)]
SingleLineText = Annotated[str, Field(max_length=1000), AfterValidator(_validate_line)]
MultilineText = Annotated[str, Field(max_length=4000), AfterValidator(_validate_lines)]
ModelName = Annotated[str, Field(max_length=100, description="`published`, a member, or an imported source.")]
Month = Annotated[str, Field(pattern=r"^(19|20|21)[0-9]{2}-(0[1-9]|1[0-2])$", description="Such as 2023-12.")]
OptionalMonth = Annotated[Month | None, BeforeValidator(lambda value: value or None)]


def parse_month(month: str) -> datetime:
    """Return the start of a `month` such as "2023-12"."""
    return datetime.strptime(month, "%Y-%m")


def format_validation_errors(errors: Sequence[Any]) -> str:
    """Join pydantic's `errors` into one message, with each prefixed by the name of its parameter."""
    sentences = []
    for error in errors:
        parameter = error["loc"][:2][-1]  # the location is (source, parameter, list index), or only (source,)
        sentences.append(prefix_with_name(parameter, _format_validation_error(error)))
    return join_sentences(*dict.fromkeys(sentences))  # a route and its dependency can report the same error


def _format_validation_error(error: Any) -> str:
    """Return a translatable `Message` for a pydantic `error`, or pydantic's English text for an uncommon type."""
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return Message("parameter.required")
        case "int_parsing":
            return Message("parameter.not_integer")
        case "string_too_long":
            return Message("parameter.too_long", **context)
        case "string_pattern_mismatch":
            return Message("parameter.pattern_mismatch", **context)
        case "greater_than_equal":
            return Message("parameter.below_minimum", **context)
        case "less_than_equal":
            return Message("parameter.above_maximum", **context)
        case "less_than":
            return Message("parameter.not_below_limit", **context)
        case "literal_error":
            choices = context["expected"].replace(" or ", ", ")
            return Message("parameter.invalid_choice", choices=choices)
    return f"{error['msg']}."
