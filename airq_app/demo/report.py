"""Format a finished replay's forecasts, observations and alerts for the terminal."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import Connection

from airq_app.demo.recording import Recording
from airq_core.alerts.wording import format_alert_text
from airq_core.aqi.dust import PM25_INDEX
from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import BASELINE, LEADS, PUBLISHED, THRESHOLDS, Resolution
from airq_core.export.markdown import format_markdown_table
from airq_core.store.alerts import list_episodes
from airq_core.store.issues import Issue, find_issues

EVENING_ORIGIN_TIME = 17 * HOUR
REPORTED_LEAD_HOURS = (1, 3, 6, 12, 24, 36, 48, 72)
SEVERE_COLOURS = ("orange", "red")
NEXT_DAY_INDEX = 1  # on the lead axis of a daily forecast


def format_replay_report(connection: Connection, recording: Recording) -> Iterator[str]:
    """Yield the report's text blocks: a preamble, each city's hourly and daily tables, and the alerts."""
    first = recording.first_day
    last = recording.episode_days[-1]
    yield f"This is a replay of {first:%Y-%m-%d} to {last:%Y-%m-%d}, not a live forecast. Data: {recording.credit}."
    yield "Each forecast saw only the air that had been observed by its time."
    if recording.weather:
        yield "Its weather forecasts are simulated: the weather that came, with a modern model's errors added."
    else:
        yield "It had no weather forecast, which the live service has."
    for city in recording.cities:
        yield from _format_hourly_section(connection, recording, city)
        yield from _format_daily_section(connection, recording, city)
    yield from _format_alert_section(connection, recording)


def _format_hourly_section(connection: Connection, recording: Recording, city: str) -> Iterator[str]:
    """Yield a title, a table of observed and forecast PM2.5 from the evening before the episode, and fallback notes."""
    origin = recording.first_day - DAY + EVENING_ORIGIN_TIME
    observed = recording.history.hourly.table(city)["pm25"]
    published = _find_issue(connection, city, "hourly", PUBLISHED, origin)
    baseline = _find_issue(connection, city, "hourly", BASELINE, origin)
    rows = [["Hour", "Observed", "Forecast (80% range)", "Persistence"]]
    for lead in REPORTED_LEAD_HOURS:
        valid_at = origin + lead * HOUR
        lead_index = LEADS["hourly"].index(lead)
        row = [
            f"{valid_at:%m-%d %H:%M} (+{lead} h)",
            _format_number(observed.get(valid_at)),
            _format_value_with_interval(published, lead_index, PM25_INDEX),
            _format_forecast_value(baseline, lead_index, PM25_INDEX),
        ]
        rows.append(row)
    yield f"\n{city}: hourly PM2.5 in µg/m³, as forecast at {origin:%m-%d %H:%M}"
    yield format_markdown_table(rows)
    yield from _list_fallback_notes([published])


def _format_daily_section(connection: Connection, recording: Recording, city: str) -> Iterator[str]:
    """Yield a title, a table of each episode day's observed AQI and next-day forecasts, and fallback notes."""
    observed = recording.history.daily.table(city)["aqi"]
    rows = [["Day", "Observed", "Forecast (80% range)", "Chance over 200", "Persistence"]]
    published_issues = []
    for day in recording.episode_days:
        origin = day - DAY + EVENING_ORIGIN_TIME
        published = _find_issue(connection, city, "daily", PUBLISHED, origin)
        baseline = _find_issue(connection, city, "daily", BASELINE, origin)
        probability_over_200 = published.forecast.exceedance[0, 0, NEXT_DAY_INDEX, -1] if published else np.nan
        row = [
            f"{day:%m-%d}",
            _format_number(observed.get(day)),
            _format_value_with_interval(published, NEXT_DAY_INDEX, AQI_INDEX),
            "-" if np.isnan(probability_over_200) else f"{probability_over_200:.0%}",
            _format_forecast_value(baseline, NEXT_DAY_INDEX, AQI_INDEX),
        ]
        rows.append(row)
        published_issues.append(published)
    yield f"\n{city}: daily AQI, as forecast at 17:00 the day before"
    yield format_markdown_table(rows)
    yield from _list_fallback_notes(published_issues)


def _format_alert_section(connection: Connection, recording: Recording) -> Iterator[str]:
    """Yield a title, the English text of each alert event of the cities, and the lead time of their severe warnings."""
    episodes = [episode for episode in list_episodes(connection) if episode.city in recording.cities]
    events = [(episode, event) for episode in episodes for event in episode.events]
    yield "\nAlerts (none was sent to anybody)" if events else "\nThere was no alert."
    for episode, event in sorted(events, key=lambda pair: pair[1].id):
        title, body = format_alert_text(episode.city, event.change, event.finding, "en", episode.worst)
        *lines, _disclaimer = body.splitlines()
        yield "\n    ".join([f"{event.at:%m-%d %H:%M}  {title}", *lines])
    for city in recording.cities:
        city_events = [event for episode, event in events if episode.city == city]
        warning_times = [event.at for event in city_events if event.finding.colour in SEVERE_COLOURS]
        yield _describe_warning_lead(recording, city, min(warning_times, default=None))


def _describe_warning_lead(recording: Recording, city: str, warning_time: datetime | None) -> str:
    """Compare the time of the first orange or red warning, if any, with the first day of heavy pollution in `city`."""
    if warning_time is None:
        return f"\n{city}: there was no orange or red warning."
    text = f"\n{city}: the first orange or red warning came at {warning_time:%m-%d %H:%M}"
    aqi = recording.history.daily.table(city)["aqi"]
    heavy_days = [day for day in recording.episode_days if aqi.get(day, 0) > THRESHOLDS[-1]]
    if not heavy_days:
        return f"{text}, and no day was over AQI {THRESHOLDS[-1]}."
    lead_hours = round((heavy_days[0] - warning_time) / HOUR)
    relation = "before" if lead_hours >= 0 else "after"
    return f"{text}, {abs(lead_hours)} hours {relation} the first day over AQI {THRESHOLDS[-1]} began."


def _find_issue(
    connection: Connection, city: str, resolution: Resolution, model: str, origin: datetime
) -> Issue | None:
    """Return the stored issue of `model` for `city` at exactly `origin`, or None."""
    issues = find_issues(connection, city, resolution, model, first=origin, last=origin, limit=1)
    return issues[0] if issues else None


def _list_fallback_notes(issues: Sequence[Issue | None]) -> list[str]:
    """Return the distinct fallback messages of `issues`, in order."""
    return list(dict.fromkeys(issue.fallback for issue in issues if issue and issue.fallback))


def _format_value_with_interval(issue: Issue | None, lead_index: int, variable_index: int) -> str:
    """Format one forecast value with its 80% interval, such as "120 (80 to 170)", or "-" if `issue` is None."""
    if issue is None:
        return "-"
    lower = _format_number(issue.forecast.q10[0, 0, lead_index, variable_index])
    upper = _format_number(issue.forecast.q90[0, 0, lead_index, variable_index])
    return f"{_format_forecast_value(issue, lead_index, variable_index)} ({lower} to {upper})"


def _format_forecast_value(issue: Issue | None, lead_index: int, variable_index: int) -> str:
    """Format one forecast value as an integer, or "-" if `issue` is None or the value is missing."""
    return _format_number(issue.forecast.value[0, 0, lead_index, variable_index] if issue else None)


def _format_number(value: float | None) -> str:
    """Format `value` as an integer, or "-" if it is None or NaN."""
    return "-" if value is None or np.isnan(value) else f"{value:.0f}"
