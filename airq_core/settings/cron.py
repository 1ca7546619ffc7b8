"""The type of a setting that holds a cron expression, validated without importing Prefect."""

import re
from typing import Annotated, NamedTuple

from pydantic import AfterValidator


class CronField(NamedTuple):
    """The values that one field of a cron expression allows."""

    name: str
    minimum: int
    maximum: int
    keyword_pattern: str = ""  # the values that are not plain numbers


WEEKDAY_PATTERN = "sun|mon|tue|wed|thu|fri|sat"
# Prefect also accepts a sixth field for seconds and a seventh for years.
CRON_FIELDS = (
    CronField("minute", 0, 59),
    CronField("hour", 0, 23),
    CronField("day of the month", 1, 31, r"\?|l|\d+w|w\d+"),
    CronField("month", 1, 12, "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"),
    CronField("day of the week", 0, 7, rf"\?|l[0-7]|{WEEKDAY_PATTERN}|([0-7]|{WEEKDAY_PATTERN})#[1-5]"),
    CronField("second", 0, 59),
    CronField("year", 1970, 2099),
)
MIN_FIELD_COUNT = 5
ALIASES = ("@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually")
_TERM = re.compile(r"(?:\*|(?P<first>[^-/]+)(?:-(?P<last>[^-/]+))?)(?:/0*[1-9][0-9]*)?")


def validate_cron(expression: str) -> str:
    """Return `expression` if it is one of `ALIASES` or has 5 to 7 valid fields, and otherwise raise ValueError."""
    if expression.lower() in ALIASES:
        return expression
    texts = expression.lower().split()
    if not MIN_FIELD_COUNT <= len(texts) <= len(CRON_FIELDS):
        raise ValueError(f"{expression!r} is not a cron expression. Write five fields, like '40 8,17 * * *'")
    for field, text in zip(CRON_FIELDS, texts, strict=False):
        if not all(_is_valid_term(term, field) for term in text.split(",")):
            raise ValueError(
                f"the {field.name} in {expression!r} is {text!r}. Write *, a number from {field.minimum} to "
                f"{field.maximum}, or a range, step or list of them with ASCII commas"
            )
    return expression


def _is_valid_term(term: str, field: CronField) -> bool:
    """Return whether `term` is `*`, a value or a range that `field` allows, with an optional `/step`."""
    match = _TERM.fullmatch(term)
    return match is not None and all(_is_valid_value(value, field) for value in match.groups() if value)


def _is_valid_value(value: str, field: CronField) -> bool:
    """Return whether `value` is a number within the limits of `field`, or one of its keywords."""
    if value.isdecimal():
        return field.minimum <= int(value) <= field.maximum
    return re.fullmatch(field.keyword_pattern, value) is not None


CronExpression = Annotated[str, AfterValidator(validate_cron)]
