"""`Scenario`: a hypothetical change to the guidance, and its text forms."""

import re
from dataclasses import dataclass

from airq_core.errors import UsageError
from airq_core.i18n.messages import Message

SCENARIO = "scenario"  # the model name of a scenario's rows
MAX_SHIFT_HOURS = 72
WIND_FACTOR_RANGE = (0.25, 2.0)  # beyond it, the models would extrapolate far from their training data


@dataclass(frozen=True)
class Scenario:
    """What differs from the stored guidance after the origin. Invalid values raise `UsageError`."""

    shift_hours: int = 0  # how much later the weather arrives; negative is earlier
    wind_factor: float = 1.0  # multiplies the wind speed
    source: str | None = None  # the only source to read, among those of its kind

    def __post_init__(self) -> None:
        if abs(self.shift_hours) > MAX_SHIFT_HOURS:
            raise UsageError(Message("scenario.shift_out_of_range", hours=self.shift_hours, limit=MAX_SHIFT_HOURS))
        low, high = WIND_FACTOR_RANGE
        if not low <= self.wind_factor <= high:
            raise UsageError(Message("scenario.wind_out_of_range", factor=self.wind_factor, low=low, high=high))

    def describe_changes(self) -> list[str]:
        """Return a phrase for each change, or one that says that there is none."""
        phrases: list[str] = []
        if self.shift_hours > 0:
            phrases.append(Message("scenario.later", hours=self.shift_hours))
        if self.shift_hours < 0:
            phrases.append(Message("scenario.earlier", hours=-self.shift_hours))
        percent = round(100 * abs(self.wind_factor - 1))
        if self.wind_factor > 1:
            phrases.append(Message("scenario.stronger", percent=percent))
        if self.wind_factor < 1:
            phrases.append(Message("scenario.weaker", percent=percent))
        if self.source:
            phrases.append(Message("scenario.source", name=self.source))
        return phrases or [Message("scenario.unchanged")]


def parse_shift_hours(text: str) -> int:
    """Return the hours of a signed duration in hours or days. Raise `UsageError` if `text` is none.

    >>> [parse_shift_hours(text) for text in ("24h", "-1d", "+12")]
    [24, -24, 12]
    """
    match = re.fullmatch(r"([+-]?[0-9]{1,4})([hd]?)", text.strip().lower())
    if not match:
        raise UsageError(Message("scenario.invalid_shift", text=text[:20]))
    return int(match[1]) * (24 if match[2] == "d" else 1)
