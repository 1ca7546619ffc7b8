"""Parse, round and format times. Every internal time is naive Beijing time; only input and output have time zones.

An hourly timestamp marks the end of its hour, so day D runs from 01:00 of D to 00:00 of the next date.
"""

import re
from datetime import datetime, timedelta, timezone

from airq_core.errors import UsageError
from airq_core.i18n.messages import Message

BEIJING = timezone(timedelta(hours=8))
HOUR = timedelta(hours=1)
DAY = timedelta(days=1)
UNIX_EPOCH = datetime(1970, 1, 1, 8)  # in Beijing time
_CHINESE_TIME = re.compile(r"(\d{4})年(\d\d?)月(\d\d?)[日号]? *(?:(\d\d?)[时点:](?:(\d\d?)[分:]?(?:(\d\d?)秒?)?)?)?")


def now() -> datetime:
    """Return the current naive Beijing time, to the second. Only entry points call this; other code is passed it."""
    return to_beijing(datetime.now(BEIJING)).replace(microsecond=0)


def to_beijing(time: datetime) -> datetime:
    """Convert `time` to naive Beijing time. A naive `time` is returned unchanged."""
    return time.astimezone(BEIJING).replace(tzinfo=None) if time.tzinfo else time


def normalize_time_text(text: str) -> str:
    """Rewrite a Chinese date or time as ISO 8601. Any other text is only stripped.

    >>> normalize_time_text("2026年3月1日"), normalize_time_text("2026年3月1日 8时")
    ('2026-03-01', '2026-03-01T08:00:00')
    """
    match = _CHINESE_TIME.fullmatch(text.strip())
    if not match:
        return text.strip()
    template = "{}-{:02}-{:02}T{:02}:{:02}:{:02}" if match[4] else "{}-{:02}-{:02}"
    return template.format(*map(int, match.groups("0")))


def is_date_only(text: str) -> bool:
    """Return whether `text`, which must be a valid time, has no time of day."""
    return len(normalize_time_text(text)) <= len("2023-12-31")


def parse_time(text: str) -> datetime:
    """Parse an ISO 8601 or Chinese date or time as naive Beijing time. Raise UsageError if `text` is invalid."""
    try:
        return to_beijing(datetime.fromisoformat(normalize_time_text(text)))
    except (ValueError, OverflowError):
        raise UsageError(Message("time.invalid", text=text)) from None


def parse_period_end(text: str) -> datetime:
    """Parse `text` as the inclusive end of a period: the last second of its minute, or of its day if it is a date.

    A time with non-zero seconds is kept as it is. Raise UsageError if `text` is invalid.
    """
    time = parse_time(text)
    return to_end_of_minute(time.replace(hour=23, minute=59) if is_date_only(text) else time)


def to_end_of_minute(time: datetime) -> datetime:
    """Set the seconds of `time` to 59 if they are 0.

    Times are shown to the minute, so 17:40 as a user types it must include an event at 17:40:30.
    """
    return time.replace(second=time.second or 59)


def floor_hour(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)


def floor_day(time: datetime) -> datetime:
    """Return 00:00 of the date of `time`, which is the timestamp of that day's values."""
    return floor_hour(time).replace(hour=0)


def get_last_complete_day(origin: datetime) -> datetime:
    """Return 00:00 of the last day that has ended by `origin`."""
    return floor_day(origin) - DAY


def format_iso(time: datetime) -> str:
    """Format naive Beijing `time` as ISO 8601 with the offset +08:00."""
    return time.replace(tzinfo=BEIJING).isoformat()


def to_unix(time: datetime) -> int:
    """Convert naive Beijing `time` to whole seconds since the Unix epoch."""
    return (time - UNIX_EPOCH) // timedelta(seconds=1)


def from_unix(seconds: float) -> datetime:
    """Convert `seconds` since the Unix epoch to naive Beijing time."""
    return UNIX_EPOCH + timedelta(seconds=seconds)


def format_age(age: timedelta) -> Message:
    """Format `age` in whole hours, or from 72 hours in whole days. A negative `age` is shown as 0 hours."""
    hours = max(age // HOUR, 0)
    return Message("time.hours", count=hours) if hours < 72 else Message("time.days", count=age.days)
