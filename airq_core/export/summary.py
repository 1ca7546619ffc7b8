"""Format a city's published forecasts and alerts as Markdown that is also readable in a terminal."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from sqlalchemy import Connection

from airq_core.alerts.wording import COLOUR_NAMES, format_alert_text
from airq_core.aqi.levels import get_aqi_level
from airq_core.clock import format_age
from airq_core.domain.variables import LABELS, POLLUTANTS, RESOLUTIONS, THRESHOLDS
from airq_core.export.markdown import format_markdown_table
from airq_core.i18n.catalogue import Language
from airq_core.i18n.formatting import RESOLUTION_NAMES, WEEKDAYS, format_probability
from airq_core.i18n.translator import Translator
from airq_core.store.alerts import list_episodes
from airq_core.store.issues import Issue, IssueMode, find_newest_issue, is_forecast_stale, is_made_without_weather

DISPLAYED_HOURLY_LEADS = (1, 3, 6, 12, 18, 24, 36, 48, 60, 72)


def format_forecast_markdown(connection: Connection, city: str, now: datetime, language: Language = "en") -> str:
    """Format the daily and the hourly forecast of `city` that are in effect at `now`. Return "" if there are none."""
    issues = [find_newest_issue(connection, city, resolution, now) for resolution in reversed(RESOLUTIONS)]
    return format_issues_markdown([issue for issue in issues if issue], now, language)


def format_issues_markdown(issues: Sequence[Issue], now: datetime, language: Language = "en") -> str:
    """Format each issue as a heading, its cautions at `now` and a table, plus a footnote. Return "" for no issues."""
    if not issues:
        return ""
    _ = Translator(language)
    blocks = []
    for issue in issues:
        blocks += _format_heading_and_cautions(_, issue, now)
        blocks.append(_format_daily_table(_, issue) if issue.resolution == "daily" else _format_hourly_table(_, issue))
    footnote = _("Unofficial. Beijing time; CO in mg/m³, the rest in µg/m³. A range should hold on 8 occasions in 10.")
    return "\n\n".join([*blocks, footnote])


def format_alerts_markdown(
    connection: Connection, cities: Sequence[str], now: datetime, as_of: datetime | None, language: Language
) -> list[str]:
    """Format each open alert episode of `cities` as a Markdown section.

    With `as_of`, format instead the episodes that were open at that time, as of their last event up to it.
    """
    _ = Translator(language)
    sections = []
    for episode in list_episodes(connection, cities, only_open=as_of is None):
        finding = episode.finding
        acknowledged_by = episode.acknowledged_by
        if as_of:
            if not episode.opened_at <= as_of < (episode.closed_at or datetime.max):
                continue
            events = [event for event in episode.events if event.at <= as_of]
            finding = events[-1].finding
            # A "raised" event clears the acknowledgement, and an "eased" event keeps it.
            acknowledged_by = next(event.by for event in reversed(events) if event.change != "eased")
        title, body = format_alert_text(episode.city, "opened", finding, language)
        blocks = [f"## {title}"]
        if acknowledged_by:
            blocks.append(_("Acknowledged by {person}.", person=acknowledged_by))
        if not as_of and is_forecast_stale(finding, now):
            blocks.append(_("**Out of date:** it was last reviewed as of {time}.", time=_format_time(finding.origin)))
        sections.append("\n\n".join([*blocks, body]))
    return sections


def _format_heading_and_cautions(_: Translator, issue: Issue, now: datetime) -> list[str]:
    """Return the heading of `issue`, then a line each if it is stale, a rerun, a fallback or made without weather."""
    labels = {"city": issue.city, "resolution": _.render(RESOLUTION_NAMES[issue.resolution])}
    lines = ["## " + _("{city}: {resolution} forecast from {time}", time=_format_time(issue.origin), **labels)]
    if is_forecast_stale(issue, now):
        lines.append(_("**Out of date:** its origin is {age} ago.", age=_.render(format_age(now - issue.origin))))
    if issue.mode == IssueMode.RERUN:
        lines.append(_("**Off the record:** the forecast that was issued live for that time stands in its place."))
    if issue.fallback:
        lines.append(_("**Fallback:** {reason}", reason=_.render(issue.fallback)))
    if is_made_without_weather(issue):
        lines.append(_("**No weather input:** this forecast cannot know that a cold front, wind or rain is coming."))
    return lines


def _format_daily_table(_: Translator, issue: Issue) -> str:
    """Format a daily issue as a Markdown table with each day's AQI, range, level, pollutants and probabilities."""
    probability_labels = {f"p_over_{limit}": _("Over {threshold}", threshold=limit) for limit in THRESHOLDS}
    for colour, name in COLOUR_NAMES.items():
        if f"p_{colour}" in issue.columns.split():
            probability_labels[f"p_{colour}"] = _.render(name).capitalize()
    rows = [[_("Day"), "AQI", _("Range"), _("Level"), _("Primary"), *probability_labels.values()]]
    for lead, values in issue.decode_by_lead().items():
        day = issue.get_valid_time(lead)
        row = [
            f"{day:%Y-%m-%d} {_.render(WEEKDAYS[day.weekday()])}",
            _format_value(values, "aqi"),
            _format_range(values, "aqi"),
            _format_level(_, values["aqi"]) if "aqi" in values else "",
            _.join_list(LABELS[name] for name in POLLUTANTS if values.get(f"primary_{name}")),
        ]
        row += [format_probability(values[column]) if column in values else "" for column in probability_labels]
        rows.append(row)
    return format_markdown_table(rows)


def _format_hourly_table(_: Translator, issue: Issue) -> str:
    """Format the `DISPLAYED_HOURLY_LEADS` of an hourly issue as a Markdown table of the AQI and each pollutant."""
    other_pollutants = [name for name in POLLUTANTS if name != "pm25"]
    rows = [[_("Hour ending"), "AQI", "PM2.5", _("Range"), *(LABELS[name] for name in other_pollutants)]]
    for lead, values in issue.decode_by_lead().items():
        if lead in DISPLAYED_HOURLY_LEADS:
            row = [
                f"{issue.get_valid_time(lead):%m-%d %H:%M}",
                _format_value(values, "aqi"),
                _format_value(values, "pm25"),
                _format_range(values, "pm25"),
            ]
            row += [_format_value(values, name) for name in other_pollutants]
            rows.append(row)
    return format_markdown_table(rows)


def _format_level(_: Translator, aqi: float) -> str:
    """Return the official Chinese name of the level of `aqi`, followed by its translation unless `_` is Chinese."""
    name = get_aqi_level(aqi).name
    chinese_name = Translator("zh").render(name)
    return chinese_name if _.language == "zh" else f"{chinese_name} {_.render(name)}"


def _format_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def _format_value(values: Mapping[str, float], column: str) -> str:
    """Format `values[column]` as an integer, or with one decimal for CO. Return "" if it is absent."""
    if column not in values:
        return ""
    return format(values[column], ".1f" if column == "co" else ".0f")


def _format_range(values: Mapping[str, float], variable: str) -> str:
    """Format the 80% range of `variable` as "low–high". Return "" if `values` has no quantiles for it."""
    columns = (f"{variable}_q10", f"{variable}_q90")
    return "–".join(_format_value(values, column) for column in columns if column in values)
