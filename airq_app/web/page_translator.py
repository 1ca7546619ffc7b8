"""Format places, levels, dates and ages in the language of a page."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from airq_app.web.context import get_cached_place
from airq_core.alerts.wording import format_alert_text
from airq_core.aqi.levels import LEVELS
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.dispersion import get_compass_label
from airq_core.domain.episode import Episode
from airq_core.domain.places import Place, find_province
from airq_core.domain.variables import LABELS
from airq_core.i18n.formatting import WEEKDAYS
from airq_core.i18n.translator import Translator

MAX_AGE_WITHOUT_YEAR = 90 * DAY


@dataclass(frozen=True)
class PageTranslator(Translator):
    """A `Translator` with the formatters that pages share. Templates receive it as `_`."""

    now: datetime
    get_place: Callable[[str], Place] = get_cached_place

    def format_alert(self, episode: Episode) -> tuple[str, list[str]]:
        """Return the title and body lines of `episode`, without the closing disclaimer that every page already has."""
        title, body = format_alert_text(episode.city, "opened", episode.finding, self.language)
        return title, body.splitlines()[:-1]

    def format_colour(self, colour: str) -> str:
        """Return the name of the warning `colour`, such as "orange"."""
        return {"yellow": self("yellow"), "orange": self("orange"), "red": self("red")}[colour]

    def format_direction(self, degrees: float) -> str:
        """Return the compass point for `degrees` clockwise from north, such as "NW"."""
        return self.render(get_compass_label(degrees))

    def format_place(self, name: str) -> str:
        """Return the display name of the place, province or group with the canonical `name`."""
        province = find_province(name) if self.language == "en" else None
        return province.english if province else self.get_place(name).get_display_name(self.language)

    def format_level(self, number: int) -> str:
        """Return the name of the AQI level `number`, from 1 to 6."""
        return self.render(LEVELS[number - 1].name)

    def format_advice(self, number: int) -> str:
        """Return the health advice for the AQI level `number`, from 1 to 6."""
        return self.render(LEVELS[number - 1].advice)

    def format_pollutants(self, names: str) -> str:
        """Format `names` such as "pm25 pm10" as a list of labels, or as "none" if it is empty."""
        return self.join_list(LABELS[name] for name in names.split()) or self("none")

    def format_model(self, name: str) -> str:
        """Translate the names "published" and "persistence". Other model names are returned unchanged."""
        return {"published": self("Published"), "persistence": self("Persistence")}.get(name, name)

    def format_time(self, time: datetime) -> str:
        """Format `time` to the minute, with the year only if it is over `MAX_AGE_WITHOUT_YEAR` away from `now`."""
        if abs(time - self.now) > MAX_AGE_WITHOUT_YEAR:
            return self.format_timestamp(time)
        return f"{self.format_date(time)} {time.hour:02}:{time.minute:02}"

    def format_timestamp(self, time: datetime) -> str:
        """Format `time` in full, such as "2023-12-27 09:00". The times of issues and past views are shown so."""
        return f"{time:%Y-%m-%d %H:%M}"

    def format_weekday(self, day: datetime, now: datetime | None = None) -> str:
        """Return the weekday of `day`. Given `now`, return "Yesterday", "Today" or "Tomorrow" where they apply."""
        weekday = self.render(WEEKDAYS[day.weekday()])
        if now is None:
            return weekday
        relative_names = {-DAY: self("Yesterday"), 0 * DAY: self("Today"), DAY: self("Tomorrow")}
        return relative_names.get(day - floor_day(now), weekday)

    def format_day_name(self, day: datetime, today: datetime | None) -> str:
        """Name `day` within a sentence, such as "tomorrow" or "Saturday".

        The date is given instead if `today` is None, or if the weekday would be ambiguous.
        """
        lead = (day - floor_day(today)).days if today else -1
        if lead in (0, 1):
            return self("tomorrow") if lead else self("today")
        if lead in range(len(WEEKDAYS)):
            return f"{day:%A}" if self.language == "en" else self.format_weekday(day)
        return self.format_date(day)

    def format_day_adverbial(self, day: datetime, today: datetime | None) -> str:
        """Return `format_day_name` with the preposition that it needs, such as "on Saturday" or "tomorrow"."""
        name = self.format_day_name(day, today)
        return name if name in (self("today"), self("tomorrow")) else self("on {day}", day=name)

    def format_leads(self, resolution: str, first: int, last: int) -> str:
        """Label the group of leads from `first` to `last`, such as "Day +1" or "49–72 h"."""
        if resolution == "daily":
            return self("Day +{count}", count=first) if first else self("Same day")
        hours = first if first == last else f"{first}–{last}"
        return self("{count} h", count=hours)

    def format_age(self, age: timedelta) -> str:
        """Format `age` such as "6 h ago": in minutes below two hours, in hours below two days, and then in days."""
        if age < 2 * HOUR:
            return self("{count} min ago", count=age // timedelta(minutes=1))
        if age < 2 * DAY:
            return self("{count} h ago", count=age // HOUR)
        return self("{count} days ago", count=age.days)
