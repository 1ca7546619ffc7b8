"""Display forms that pages, alerts and exports share."""

from datetime import datetime

from airq_core.i18n.messages import Message

RESOLUTION_NAMES = {"hourly": Message("resolution.hourly"), "daily": Message("resolution.daily")}
WEEKDAYS = [
    Message("weekday.monday"),
    Message("weekday.tuesday"),
    Message("weekday.wednesday"),
    Message("weekday.thursday"),
    Message("weekday.friday"),
    Message("weekday.saturday"),
    Message("weekday.sunday"),
]


def format_month_day(day: datetime) -> Message:
    """Return the month and the day of `day`, for use in another message.

    >>> format_month_day(datetime(2015, 12, 7))
    '12-07'
    """
    return Message("text.month_day", month=day.month, day=day.day)


def format_probability(probability: float) -> str:
    """Format a probability as a percentage, capped at 99% so that no forecast claims certainty.

    >>> format_probability(0.394), format_probability(1)
    ('39%', '99%')
    """
    return f"{min(probability, 0.99):.0%}"
