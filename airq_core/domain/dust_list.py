"""`DustList`: the days that the authorities deducted from a city's assessment because of dust."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class DustList:
    """The official dust days of one city, from 1 January through `last_day` of one year."""

    city: str
    last_day: datetime
    days: tuple[datetime, ...]  # in order. Empty if the period had none

    @property
    def year(self) -> int:
        return self.last_day.year
