"""Format a bulletin as sentences in the reader's language."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from airq_app.web.filing.paragraph import format_possible_dust, list_paragraph_sentences
from airq_app.web.filing.phrases import PhraseFormatter
from airq_core.alerts.amendments import FindingComparison
from airq_core.alerts.wording import COLOUR_NAMES, DUST_ADVICE, format_colour_text
from airq_core.bulletin.bulletin import Bulletin
from airq_core.bulletin.days import CityForecast, FiledDay
from airq_core.domain.episode import Finding
from airq_core.domain.variables import WARNING_COLOURS, Colour
from airq_core.i18n.messages import Message
from airq_core.store.amendments import Amendment
from airq_core.store.issues import is_forecast_stale, is_made_without_weather

SUPERSEDED_NOTICE = Message("bulletin.outdated_version")
OUTDATED_PARAGRAPH_NOTICE = Message("bulletin.outdated_paragraph")
ACTION_LABELS = {
    "amended": Message("amendment.amended"),
    "carried": Message("amendment.carried"),
    "withdrawn": Message("amendment.withdrawn"),
}


@dataclass(frozen=True)
class BulletinFormatter(PhraseFormatter):
    """Formats the parts of one bulletin for its page, its plain text, its CSV and its workbook."""

    bulletin: Bulletin
    findings: Mapping[str, FindingComparison]  # by city: the warning colour of the model's and the amended forecast
    is_superseded: bool = False

    @property
    def title(self) -> str:
        _ = self.translator
        return _("Air-quality forecast for {city}", city=_.format_place(self.bulletin.name))

    @property
    def data_line(self) -> str:
        """The sentence that gives the time of the newest issue's last observation."""
        return self._format_data_cutoff(self.bulletin.newest_issue.data_through)

    def format_primary(self, filed_day: FiledDay) -> str:
        """Name the primary pollutants of `filed_day`, and dust if it leads."""
        return self._format_pollutants(filed_day.prediction.primary, filed_day.is_dust)

    def format_amended_primary(self, entry: Amendment) -> str:
        """Name the primary pollutants of the log `entry`, and dust if it marks that."""
        return self._format_pollutants(entry.primary_pollutant, bool(entry.dust))

    def format_action(self, action: str) -> str:
        """Return the translated label of an amendment's `action`."""
        return self.translator.render(ACTION_LABELS[action])

    def format_amendment_state(self, entry: Amendment) -> str:
        """Return a label that says whether the log `entry` applies in this bulletin, or "" for a withdrawal."""
        _ = self.translator
        filed_day = self.bulletin.get_filed_day(entry.city, entry.day)
        if filed_day and filed_day.amendment is entry:
            return _("In this text")
        return "" if entry.action == "withdrawn" else _("Not in this text")

    def format_colour(self, finding: Finding) -> str:
        """Return the name of the warning colour of `finding`, or "none"."""
        _ = self.translator
        return _.render(COLOUR_NAMES[finding.colour]) if finding.colour else _("none")

    def format_colour_sentence(self, finding: Finding) -> str:
        """Return the sentence with which an alert describes the warning colour of `finding`."""
        return format_colour_text(finding, self.translator.language)

    def format_colour_summary(self, *, amended: bool) -> str:
        """Apply `format_city_colours` to the forecast as it is filed if `amended`, and otherwise to the model's."""
        findings = {city: both.filed if amended else both.model for city, both in self.findings.items()}
        return self.format_city_colours({city: finding.colour for city, finding in findings.items()})

    def format_city_colours(self, colours: Mapping[str, Colour | None]) -> str:
        """Format a sentence for each of the cities' `colours`, most severe first, or return "" if all are None."""
        _ = self.translator
        sentences = []
        for colour in reversed(WARNING_COLOURS):
            if names := [city for city in colours if colours[city] == colour]:
                values = {"colour": _.render(COLOUR_NAMES[colour]), "names": self.format_cities(names)}
                sentences.append(_("The {colour} condition may be met in {names}.", **values))
        return _.join_sentences(*sentences)

    def generate_paragraph(self) -> str:
        """Generate the regional paragraph from the grid: it ends with the cities' colours."""
        sentences = list_paragraph_sentences(self, self.bulletin)
        return self.translator.join_sentences(*sentences, self.format_colour_summary(amended=True))

    def get_paragraph(self) -> str:
        """Return the forecaster's regional paragraph if there is one, and otherwise the generated one."""
        custom_paragraph = self.bulletin.custom_paragraph
        return custom_paragraph.text if custom_paragraph else self.generate_paragraph()

    def list_cautions(self, city: str | None = None) -> list[str]:
        """List the cautions about the forecast of `city`, or of all cities, which every text and table must carry.

        Without `city`, a caution that applies to only some cities is prefixed with their names.
        """
        _ = self.translator
        cities = [city] if city else self.bulletin.cities
        cities_by_caution: dict[str, list[str]] = {}
        for name in cities:
            for caution in self._iter_city_cautions(self.bulletin.forecasts.get(name)):
                cities_by_caution.setdefault(caution, []).append(name)
        cautions = []
        for caution, names in cities_by_caution.items():
            if len(names) == len(cities):
                cautions.append(caution)
            else:
                cautions.append(_("{names}: {text}", names=self.format_cities(names), text=caution))
        return cautions

    def list_closing_notes(self, city: str | None = None) -> list[str]:
        """List the cautions for `city` or all cities, the disclaimer, and any notice of outdated text.

        The notice of an outdated paragraph is only for all cities.
        """
        _ = self.translator
        notes = self.list_cautions(city)
        if city is None and self.bulletin.is_paragraph_outdated:
            notes.append(_.render(OUTDATED_PARAGRAPH_NOTICE))
        notes.append(_("Unofficial: for reference only. Warnings are issued by the authorities."))
        if self.is_superseded:
            notes.append(_.render(SUPERSEDED_NOTICE))
        return notes

    def format_text(self) -> str:
        """Format the whole bulletin as plain text: title, regional paragraph, each city's days, advice and notes."""
        is_regional = self.bulletin.is_regional
        lines = [self.title, self.data_line]
        if is_regional:
            lines += ["", self.get_paragraph()]
        for city in self.bulletin.forecasts:
            lines.append("")
            if is_regional:
                lines.append(self.translator.format_place(city))
            lines += self.list_day_lines(city)
        lines.append("")
        if not is_regional:  # a regional paragraph already includes these
            summaries = [format_possible_dust(self, self.bulletin), self.format_colour_summary(amended=True)]
            lines += filter(None, summaries)
        return "\n".join([*lines, *self._list_advice(), *self.list_closing_notes()])

    def list_day_lines(self, city: str) -> list[str]:
        """List a line for each filed day of `city`, and one for its tendency if it has one."""
        forecast = self.bulletin.forecasts[city]
        lines = [*map(self._format_day, forecast.days.values()), self.format_tendency(forecast.tendency)]
        return list(filter(None, lines))

    def _list_advice(self) -> list[str]:
        """List the health advice for the earliest day at the highest level, and the dust advice if dust is filed."""
        _ = self.translator
        days = [day for forecast in self.bulletin.forecasts.values() for day in forecast.days.values()]
        worst_day = min(days, key=lambda day: (-day.prediction.level, day.day))
        health_advice = _.format_advice(worst_day.prediction.level)
        advice = [_("Advice for {date}: {advice}", date=_.format_date(worst_day.day), advice=health_advice)]
        if any(day.is_dust or day.is_dust_possible for day in days):
            advice.append(_.render(DUST_ADVICE))
        return advice

    def _format_data_cutoff(self, time: datetime) -> str:
        """Format the sentence that says that a forecast is based on data up to `time`."""
        _ = self.translator
        return _("From data up to {time}, Beijing time.", time=time.isoformat(" ", "minutes"))

    def _format_day(self, filed_day: FiledDay) -> str:
        """Format one day's line of the text: date, levels, range, primary pollutants, ozone, and a mark if amended."""
        _ = self.translator
        prediction = filed_day.prediction
        line = _(
            "{date} ({weekday}): {level}, AQI {range}",
            date=_.format_date(filed_day.day),
            weekday=_.format_weekday(filed_day.day),
            level=self.format_levels(prediction.level_range),
            range=prediction.range_text,
        )
        if prediction.primary:
            line += _(", primary pollutant {names}", names=self.format_primary(filed_day))
        if filed_day.ozone_range:
            line += self.format_ozone(filed_day.ozone_range, filed_day.ozone_peak_hours)
        line += _(".")
        if filed_day.amendment:
            line += _(" (Amended by the forecaster.)")
        return line

    def _format_pollutants(self, primary: str, is_dust: bool) -> str:
        _ = self.translator
        names = _.format_pollutants(primary)
        return _("{names} (dust)", names=names) if is_dust else names

    def _iter_city_cautions(self, forecast: CityForecast | None) -> Iterator[str]:
        """Yield a caution each if `forecast` is None, a fallback, behind the other cities, stale or without weather."""
        _ = self.translator
        if forecast is None:
            yield _("There is no daily forecast for these days.")
            return
        issue = forecast.issue
        if issue.fallback:
            yield _("This is a fallback forecast. {why}", why=_.render(issue.fallback))
        if issue.data_through < self.bulletin.newest_issue.data_through:
            yield self._format_data_cutoff(issue.data_through)
        if is_forecast_stale(issue, self.bulletin.version.as_of):
            yield _("This forecast is out of date.")
        if is_made_without_weather(issue):
            yield _("It was made without a weather forecast.")
