"""Format alerts as text: the place, period, severity, probability and advice."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from airq_core.aqi.levels import get_aqi_level
from airq_core.clock import get_last_complete_day
from airq_core.domain.colour_ladder import LadderStep
from airq_core.domain.episode import (
    COLOURS_BY_RANK,
    LOST_DATA,
    Brief,
    EpisodeChange,
    Finding,
    Notice,
    Severity,
    TimeSpan,
)
from airq_core.domain.places import infer_place
from airq_core.domain.variables import DUST, LABELS, UNITS
from airq_core.i18n.catalogue import Language
from airq_core.i18n.formatting import format_probability
from airq_core.i18n.messages import Message
from airq_core.i18n.translator import Translator

MAX_LISTED_CITIES = 20
MAX_LISTED_SPANS = 3

CHANGE_TITLES = {
    "opened": Message("alert_title.opened"),
    "raised": Message("alert_title.raised"),
    "eased": Message("alert_title.eased"),
    "acknowledged": Message("alert_title.acknowledged"),
    "closed": Message("alert_title.closed"),
}
CHANGE_LABELS = {
    "opened": Message("alert_change.opened"),
    "raised": Message("alert_change.raised"),
    "eased": Message("alert_change.eased"),
    "acknowledged": Message("alert_change.acknowledged"),
    "closed": Message("alert_change.closed"),
}
COLOUR_NAMES = {"yellow": Message("colour.yellow"), "orange": Message("colour.orange"), "red": Message("colour.red")}
OZONE_ADVICE = Message("advice.ozone")
DUST_ADVICE = Message("advice.dust")
UNOFFICIAL_DISCLAIMER = Message("alert.unofficial")


def format_alert_text(
    city: str, change: EpisodeChange, finding: Finding, language: Language, worst: Finding | None = None
) -> tuple[str, str]:
    """Return the plain-text title and body of a message about `change`. The last line marks it as unofficial.

    A closing message takes the episode's period and peak from `worst`, since `finding` is the forecast that ended it.
    """
    if finding.variable == LOST_DATA:
        return format_lost_data_text({city: finding}, change, language)
    _ = _create_formatter(language, finding)
    title = _format_title(_, infer_place(city).get_display_name(language), _.format_title_subject(change))
    lines = _.format_closing_lines(worst) if change == "closed" else _.format_open_lines(change)
    if finding.fallback:
        lines.append(_("Caution: this rests on a fallback forecast."))
    lines.append(format_footer(_, [finding.origin]))
    return title, "\n".join(filter(None, lines))


def format_footer(_: Translator, origins: Iterable[datetime]) -> str:
    """Return a message's last line: the range of the forecasts' `origins`, and that the message is unofficial."""
    hours = [_format_hour(_, origin) for origin in sorted(set(origins))]
    disclaimer = _.render(UNOFFICIAL_DISCLAIMER)
    if not hours:
        return disclaimer
    time = hours[0] if len(hours) == 1 else _("{first} to {last}", first=hours[0], last=hours[-1])
    return _.join_sentences(_("Forecast from {time}, Beijing time.", time=time), disclaimer)


def build_alert_notice(
    city: str, change: EpisodeChange, finding: Finding, language: Language, worst: Finding | None = None
) -> Notice:
    """Return the text of `format_alert_text`, together with the brief that represents it in a digest."""
    formatter = _create_formatter(language, finding)
    if change == "closed":
        ranked_finding = worst or finding
        detail = _create_formatter(language, worst).format_closed_brief() if worst else ""
    else:
        ranked_finding = finding
        detail = formatter.format_open_brief()
    is_escalation = change in ("opened", "raised")
    severity = ranked_finding.severity
    brief = Brief(
        rank=[is_escalation, severity.colour, severity.threshold, float(ranked_finding.peak or 0)],
        heading=formatter.format_digest_heading(change),
        place=infer_place(city).get_display_name(language),
        detail=detail,
        advice=formatter.format_advice_lines() if is_escalation else [],
        origin=finding.origin.isoformat(),
    )
    title, body = format_alert_text(city, change, finding, language, worst)
    return Notice(title, body, brief)


def format_colour_text(finding: Finding, language: Language) -> str:
    """Describe the colour that fires in `finding`, with its probability and days, or state that none is likely."""
    _ = _create_formatter(language, finding)
    return _.format_colour_condition() or _("No colour's condition is likely.")


def format_ladder_step(_: Translator, step: LadderStep) -> str:
    """State the condition of `step`, such as "AQI over 150 on 3 days in a row"."""
    days_clause = _(" on {count} days in a row", count=step.days) if step.days > 1 else ""
    peak_clause = _(", one of them over {limit}", limit=step.peak_over) if step.peak_over else ""
    return _("AQI over {over}{days}{peak}", over=step.over, days=days_clause, peak=peak_clause)


def format_lost_data_text(
    findings: Mapping[str, Finding], change: EpisodeChange, language: Language
) -> tuple[str, str]:
    """Return one title and body for the lost-data `findings` of all cities, because one feed serves them all."""
    _ = Translator(language)
    names = [infer_place(city).get_display_name(language) for city in findings]
    # By city: the pollutants lost, or "" if all are.
    lost_texts = [_.join_list(LABELS[name] for name in finding.lost.split()) for finding in findings.values()]
    is_same_loss = len(set(lost_texts)) == 1
    if not is_same_loss:
        names = [_append_note(_, name, lost) if lost else name for name, lost in zip(names, lost_texts, strict=True)]

    if change == "closed":
        subject = _("data is back")
    elif is_same_loss and lost_texts[0]:
        subject = _("{names} data lost", names=lost_texts[0])
    else:
        subject = _("data lost")

    place = names[0]
    lines = []
    if len(names) > 1:
        place = _("{count} cities", count=len(names))
        listed_names = _.join_list(names[:MAX_LISTED_CITIES])
        lines.append(_("{names} and others", names=listed_names) if len(names) > MAX_LISTED_CITIES else listed_names)
    newest = max((finding.starts_at for finding in findings.values() if finding.starts_at), default=None)
    if newest:
        lines.append(_("The newest observation is from {time}.", time=_format_hour(_, newest)))
    if change != "closed":
        if not newest:
            lines.append(_("There has been no observation."))
        lines.append(_("Run airq status, and check the feed."))
    lines.append(_.render(UNOFFICIAL_DISCLAIMER))
    return _format_title(_, place, subject), "\n".join(lines)


def _format_title(_: Translator, place: str, subject: str) -> str:
    return _("{city}: {what}", city=place, what=subject)


def _append_note(_: Translator, text: str, note: str) -> str:
    """Return `text` followed by `note` in parentheses."""
    return _("{text} ({note})", text=text, note=note)


def _format_hour(_: Translator, time: datetime) -> str:
    return _("{time.day} {time:%b %H}:00", time=time)


@dataclass(frozen=True)
class _FindingFormatter(Translator):
    """Formats the parts of a message about one finding. A part that does not apply to the finding is ""."""

    finding: Finding

    def format_title_subject(self, change: EpisodeChange) -> str:
        """Name `change` for a message's title."""
        return self.render(CHANGE_TITLES[change])

    def format_open_lines(self, change: EpisodeChange) -> list[str]:
        """Return the body lines for an open episode: its change of severity, colour, threshold, peak and advice."""
        finding = self.finding
        severity_change = ""
        if finding.earlier and change != "opened":
            before = self.format_severity(finding.earlier)
            after = self.format_severity(finding.severity)
            severity_change = self("Level: {before} → {after}.", before=before, after=after)
        return [
            severity_change,
            self.format_colour_condition(),
            self.format_threshold_exceedance(),
            self.format_held_severity(),
            self.format_figures(),
            *self.format_advice_lines(),
        ]

    def format_closing_lines(self, worst: Finding | None) -> list[str]:
        """Return the body lines for a closed episode: why it closed, its `worst` finding, and the newest forecast."""
        summary = _create_formatter(self.language, worst).format_closed_summary() if worst else ""
        return [self.format_closing_reason(), summary, self.format_closing_figures()]

    def format_digest_heading(self, change: EpisodeChange) -> str:
        """Return the heading, made of `change` and the severity, under which a digest lists this finding."""
        finding = self.finding
        if change == "closed" and finding.earlier:
            level = self.format_severity(finding.earlier)
        elif change == "eased" and finding.earlier:  # the new level alone would read as the one that has ended
            level = f"{self.format_severity(finding.earlier)} → {self.format_severity(finding.severity)}"
        else:
            level = self.format_severity(finding.severity)
        heading = self("{change}: {level}", change=self.render(CHANGE_LABELS[change]), level=level)
        return _append_note(self, heading, self("on a fallback forecast")) if finding.fallback else heading

    def format_closing_reason(self) -> str:
        """State that the forecasts no longer call for the alert, or that it was closed without a forecast."""
        if not self.finding.earlier or self.finding.peak is None:
            return self("This alert is no longer followed.")
        level = self.format_severity(self.finding.earlier)
        return self("The alert for {level} is over: the forecasts no longer call for an alert.", level=level)

    def format_colour_condition(self) -> str:
        """Describe the colour that fires: its condition, its probability and its likely days."""
        finding = self.finding
        step = finding.step
        if not (step and finding.step_days):
            return ""
        values = {"colour": self.render(COLOUR_NAMES[step.colour]), "condition": format_ladder_step(self, step)}
        if finding.colour_chance is None:
            likelihood = self("The {colour} condition is expected: {condition}.", **values)
        else:
            chance = format_probability(finding.colour_chance)
            likelihood = self("The {colour} condition has a chance of {chance}: {condition}.", chance=chance, **values)
        return self.join_sentences(likelihood, self.format_likely_days(finding.step_days))

    def format_likely_days(self, step_days: TimeSpan) -> str:
        """Describe the period, how many of the colour's `step_days` are already observed, and the worst day."""
        finding = self.finding
        start, end = finding.period or step_days
        observed_clause = ""
        if finding.days_observed and start <= step_days[0]:
            observed_clause = self(" ({count} already observed)", count=finding.days_observed)
        worst_clause = ""
        if finding.step_peak_at and start < end and start <= finding.step_peak_at <= end:
            worst_clause = self(", worst on {day}", day=self.format_date(finding.step_peak_at))
        period = self.format_period()
        return self("Likely days: {when}{observed}{worst}.", when=period, observed=observed_clause, worst=worst_clause)

    def format_threshold_exceedance(self) -> str:
        """Describe the threshold that fires, with its period and its highest probability."""
        finding = self.finding
        if not (finding.threshold and finding.starts_at and finding.ends_at):
            return ""
        values = {"what": self.format_variable(), "threshold": self.format_amount(finding.threshold)}
        if finding.step and finding.step_days:  # `format_colour_condition` has stated the period
            sentence = self("In that period, {what} may pass {threshold}.", **values)
        else:
            sentence = self("{when}: {what} may pass {threshold}.", when=self.format_period(), **values)
        if finding.chance is None:
            return sentence
        chance = format_probability(finding.chance)
        return self.join_sentences(sentence, self("The chance is up to {chance}.", chance=chance))

    def format_held_severity(self) -> str:
        """Describe a threshold or colour that the episode holds although the newest forecast does not reach it."""
        finding = self.finding
        held_threshold = 0 if finding.starts_at else finding.threshold or 0
        held_severity = Severity(held_threshold, COLOURS_BY_RANK.index(finding.held_colour))
        if held_severity == Severity():
            return ""
        return self(
            "The alert stays at {level} until the forecasts keep well below that. The newest does not reach it.",
            level=self.format_severity(held_severity),
        )

    def format_open_brief(self) -> str:
        """Summarise an open episode for a digest: the colour's or else the threshold's probability, period and peak."""
        finding = self.finding
        parts = []
        probability = finding.colour_chance if finding.step else finding.chance
        if probability:
            parts.append(self("chance {chance}", chance=format_probability(probability)))
        if finding.period:
            parts.append(self.format_period())
        if finding.peak is not None:
            parts.append(self("peak {value}", value=self.format_amount(finding.peak)))
        return self("; ").join(parts)

    def format_closed_brief(self) -> str:
        """Format the period and peak of a closed episode, for a digest. `self.finding` is the episode's worst."""
        peak = self.finding.peak
        peak_text = "" if peak is None else self("forecast peak {value}", value=self.format_amount(peak))
        return self("; ").join(filter(None, [self.format_period(), peak_text]))

    def format_closed_summary(self) -> str:
        """Format the period and peak of a closed episode, as sentences. `self.finding` is the episode's worst."""
        period_text = self("Period: {when}.", when=self.format_period()) if self.finding.period else ""
        return self.join_sentences(period_text, self.format_peak_sentence())

    def format_closing_figures(self) -> str:
        """Format the peak of the forecast that closed the episode, and yesterday's observation."""
        peak = self.format_peak()
        peak_text = self("The newest forecast's peak: {peak}.", peak=peak) if peak else ""
        return self.join_sentences(peak_text, self.format_observation())

    def format_figures(self) -> str:
        """Format the forecast peak, its primary pollutant and yesterday's observation."""
        names = self.join_list(LABELS[name] for name in self.finding.primary.split())
        primary_text = self("Primary pollutant: {names}.", names=names) if names else ""
        return self.join_sentences(self.format_peak_sentence(), primary_text, self.format_observation())

    def format_peak_sentence(self) -> str:
        peak = self.format_peak()
        return self("Forecast peak: {peak}.", peak=peak) if peak else ""

    def format_peak(self) -> str:
        """Format the peak's value and time, such as "130 (Lightly polluted), 24 Dec"."""
        finding = self.finding
        if finding.peak is None:
            return ""
        time_clause = self(", {time}", time=self.format_time(finding.peak_at)) if finding.peak_at else ""
        return self.format_value_with_level(finding.peak) + time_clause

    def format_observation(self) -> str:
        """Format the observed value of the last complete day before the origin."""
        finding = self.finding
        if finding.yesterday is None:
            return ""
        day = self.format_date(get_last_complete_day(finding.origin))
        return self("Observed on {day}: {value}.", day=day, value=self.format_value_with_level(finding.yesterday))

    def format_advice_lines(self) -> list[str]:
        """Return the general health advice, followed by any advice on ozone or dust.

        The general advice is for the threshold that fires. It is conditional if the peak does not exceed that.
        """
        finding = self.finding
        peak = finding.peak or 0
        fired_threshold = finding.threshold if finding.threshold and finding.starts_at else 0
        if finding.variable == "aqi":
            advice = self.render(get_aqi_level(max(peak, fired_threshold + 1)).advice)
        else:
            advice = self("Sensitive people should go out less.")
        if 0 < peak <= fired_threshold:
            threshold = self.format_amount(fired_threshold)
            advice = self("If it passes {threshold}: {advice}", threshold=threshold, advice=advice)
        lines = [advice]
        if "o3" in (finding.variable, finding.primary):
            lines.append(self.render(OZONE_ADVICE))
        if finding.dust:
            lines.append(self.render(DUST_ADVICE))
        return lines

    def format_severity(self, severity: Severity) -> str:
        """Name the threshold and colour of `severity`, such as "daily AQI over 200 (orange)"."""
        threshold = self.format_amount(severity.threshold)
        threshold_text = self("{what} over {threshold}", what=self.format_variable(), threshold=threshold)
        colour = COLOURS_BY_RANK[severity.colour]
        if colour is None:
            return threshold_text
        colour_name = self.render(COLOUR_NAMES[colour])
        return _append_note(self, threshold_text, colour_name) if severity.threshold else colour_name

    def format_variable(self) -> str:
        """Name the finding's resolution and variable, such as "daily AQI"."""
        label = LABELS[self.finding.variable]
        if self.finding.resolution == "daily":
            return self("daily {label}", label=label)
        return self("hourly {label}", label=label)

    def format_value_with_level(self, value: float) -> str:
        """Format an AQI with the name of its level, or a concentration with its unit."""
        if self.finding.variable != "aqi":
            return self.format_amount(value)
        return _append_note(self, f"{value:.0f}", self.render(get_aqi_level(value).name))

    def format_amount(self, value: float) -> str:
        """Format `value` with the unit of the finding's variable."""
        return f"{value:g} {UNITS[self.finding.variable]}".rstrip()

    def format_period(self) -> str:
        """List the period's spans, or format them as one range if there are more than `MAX_LISTED_SPANS`."""
        spans = self.finding.period_spans
        if len(spans) > MAX_LISTED_SPANS:
            return self.format_span(spans[0][0], spans[-1][1])
        return self.join_list(self.format_span(*span) for span in spans)

    def format_span(self, first: datetime, last: datetime) -> str:
        """Format the range from `first` to `last`, or a single time if they are equal."""
        if first == last:
            return self.format_time(first)
        return self("{first} to {last}", first=self.format_time(first), last=self.format_time(last))

    def format_time(self, time: datetime) -> str:
        """Format `time` as a day or an hour, according to the finding's resolution."""
        return self.format_date(time) if self.finding.resolution == "daily" else _format_hour(self, time)


class _DustFormatter(_FindingFormatter):
    """Formats a finding of the dust rule: the arrival and the upwind cities, in place of a threshold and a peak."""

    @property
    def is_present(self) -> bool:
        """Whether dust has already arrived."""
        return self.finding.chance == 1

    def format_title_subject(self, change: EpisodeChange) -> str:
        return self("dust alert closed") if change == "closed" else self("dust alert")

    def format_threshold_exceedance(self) -> str:
        finding = self.finding
        if not (finding.threshold and finding.chance):
            return ""
        if self.is_present:
            return self.join_sentences(self("Dust has arrived."), self.format_peak_sentence())
        values = {"chance": format_probability(finding.chance), "threshold": self.format_amount(finding.threshold)}
        return self.join_sentences(
            self("Dust has a chance of {chance} within 24 hours: hourly PM10 over {threshold}.", **values),
            self("Likely arrival: {when}.", when=self.format_period()),
        )

    def format_figures(self) -> str:
        cities = self.join_list(
            f"{infer_place(city).get_display_name(self.language)} {pm10}" for city, pm10 in self.finding.upwind
        )
        return self("PM10 upwind, in µg/m³: {cities}.", cities=cities) if cities else ""

    def format_peak_sentence(self) -> str:
        peak = self.format_peak()
        return self("Observed PM10 reached {peak}.", peak=peak) if peak and self.is_present else ""

    def format_open_brief(self) -> str:
        finding = self.finding
        parts = []
        if self.is_present:
            parts.append(self("arrived"))
        elif finding.chance:
            parts += [self("chance {chance}", chance=format_probability(finding.chance)), self.format_period()]
        if finding.upwind:
            names = self.join_list(infer_place(city).get_display_name(self.language) for city, _ in finding.upwind)
            parts.append(self("upwind: {names}", names=names))
        return self("; ").join(parts)

    def format_closed_brief(self) -> str:
        return self.format_period()

    def format_closing_figures(self) -> str:
        return ""

    def format_advice_lines(self) -> list[str]:
        return [self("Sensitive people should go out less."), self.render(DUST_ADVICE)]

    def format_severity(self, severity: Severity) -> str:
        return self("dust")

    def format_amount(self, value: float) -> str:
        return f"{value:.0f} {UNITS['pm10']}"


def _create_formatter(language: Language, finding: Finding) -> _FindingFormatter:
    """Return the formatter for the kind of `finding`."""
    formatter_class = _DustFormatter if finding.variable == DUST else _FindingFormatter
    return formatter_class(language, finding)
