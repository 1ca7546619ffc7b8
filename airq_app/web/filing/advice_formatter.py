"""Format a region's advice as sentences in the reader's language."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from statistics import mode

from airq_app.web.filing.formatter import BulletinFormatter
from airq_app.web.filing.paragraph import format_possible_dust
from airq_app.web.page_translator import PageTranslator
from airq_core.alerts.rules import DEFAULT_MAX_LEAD
from airq_core.alerts.wording import DUST_ADVICE, OZONE_ADVICE, format_ladder_step
from airq_core.aqi.levels import get_aqi_level
from airq_core.bulletin.advice import Advice, WarningPeriod, WarningStep
from airq_core.bulletin.bulletin import Bulletin
from airq_core.bulletin.summary import MIN_POLLUTED_LEVEL, find_worst_cells, find_worst_day, list_cells
from airq_core.clock import DAY, floor_day
from airq_core.domain.dispersion import NEUTRAL_GRADE
from airq_core.domain.places import Place
from airq_core.domain.sub_regions import locate_cities
from airq_core.forecasting.analogs import Analog
from airq_core.forecasting.explanation import CAUTION, Explanation
from airq_core.i18n.formatting import format_probability

NOTICE_PERIOD = 2 * DAY  # plans want a warning announced 48 hours ahead
MIN_NAMED_CHANCE = 0.1  # a colour that is not advised is mentioned from this chance on


@dataclass(frozen=True)
class AdviceFormatter:
    """Formats one `Advice` for its page, its letter, the API and the terminal."""

    bulletin_formatter: BulletinFormatter
    advice: Advice
    places: Mapping[str, Place]  # the region's cities, with their positions
    explanation: Explanation | None  # of the advised cities, or of all if no warning is advised
    analogs: Sequence[Analog]  # likewise

    @property
    def translator(self) -> PageTranslator:
        return self.bulletin_formatter.translator

    @property
    def bulletin(self) -> Bulletin:
        return self.advice.bulletin

    @property
    def title(self) -> str:
        _ = self.translator
        return _("Advice on a heavy-pollution warning for {region}", region=_.format_place(self.bulletin.name))

    @property
    def focus_day(self) -> datetime:
        """The day that the map and the reasons describe: the warning's peak, or else the worst filed day."""
        period = self.advice.period
        return period.peak_at if period else find_worst_day(self.bulletin, self.bulletin.dates)

    def format_headline(self) -> str:
        """State the advised action and colour and a higher colour that follows a lowering or lifting."""
        _ = self.translator
        advice = self.advice
        colour = {"lift": advice.colour_in_force, "lower": advice.colour_today}.get(advice.action, advice.colour)
        values = {"region": _.format_place(self.bulletin.name), "colour": _.format_colour(colour) if colour else ""}
        headlines = {
            "none": _("We advise no heavy-pollution warning for {region}.", **values),
            "issue": _("We advise issuing the {colour} heavy-pollution warning for {region}.", **values),
            "maintain": _("We advise keeping the {colour} heavy-pollution warning for {region}.", **values),
            "raise": _("We advise raising the heavy-pollution warning for {region} to {colour}.", **values),
            "lower": _("We advise lowering the heavy-pollution warning for {region} to {colour}.", **values),
            "lift": _("We advise lifting the {colour} heavy-pollution warning for {region}.", **values),
        }
        if advice.action not in ("lower", "lift") or not advice.colour or advice.colour == advice.colour_today:
            return headlines[advice.action]
        step = next(step for step in advice.steps if step.colour == advice.colour)
        values = {"colour": _.format_colour(advice.colour), "date": _.format_date(step.day)}
        return _.join_sentences(headlines[advice.action], _("From {date}, we advise {colour}.", **values))

    def list_verdict_details(self) -> list[str]:
        """List the paragraphs below the headline: the period and cities, the steps, and how sure the advice is."""
        _ = self.translator
        period = self.advice.period
        if period:
            situation = _.join_sentences(self._format_period(period), self._format_cities(period))
        else:
            city_colours = self.bulletin_formatter.format_colour_summary(amended=True)
            situation = _.join_sentences(self._format_unmet_rule(), city_colours)
        certainty = _.join_sentences(self._format_chances(), self._format_previous_advice())
        return list(filter(None, [situation, self._format_steps(), certainty, *self._list_exempt_pollution()]))

    def list_forecast_paragraphs(self) -> list[str]:
        """List the lines of a region's paragraph, as the forecaster saved it, or a line for each day of one city."""
        formatter = self.bulletin_formatter
        if self.bulletin.is_regional:
            return list(filter(None, formatter.get_paragraph().splitlines()))
        return formatter.list_day_lines(self.bulletin.name)

    def list_reasons(self) -> list[str]:
        """List the reasons: the rule, the observations, the model's factors, the weather, amendments and analogs."""
        reasons = [self._format_rule(), self._format_observations(), self._format_contributions()]
        reasons += self._list_weather_reasons()
        reasons += self._list_amendment_reasons()
        reasons += map(self._format_analog, self.analogs)
        return list(filter(None, reasons))

    def format_text(self) -> str:
        """Format the whole advice as plain text."""
        _ = self.translator
        sections = [
            [self.title, self.bulletin_formatter.data_line],
            [self.format_headline(), *self.list_verdict_details()],
            self.list_forecast_paragraphs(),
            [f"- {reason}" for reason in self.list_reasons()],
            self.bulletin_formatter.list_closing_notes(),
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def _format_period(self, period: WarningPeriod) -> str:
        """State when the episode starts, peaks and ends."""
        _ = self.translator
        values = {"start": _.format_date(period.starts_at), "end": _.format_date(period.ends_at)}
        if period.starts_at < self.bulletin.dates[0]:
            sentence = _("The episode began by {start} and is expected to last until {end}", **values)
        else:
            dates = self.bulletin_formatter.format_date_range(period.starts_at, period.ends_at)
            sentence = _("A pollution episode is expected for {dates}", dates=dates)
        if period.lifts_at is None:
            sentence += _(" or later")
        if max(period.starts_at, self.bulletin.dates[0]) < period.ends_at:
            sentence += _(", and to be worst on {date}", date=_.format_date(period.peak_at))
        return sentence + _(".")

    def _format_cities(self, period: WarningPeriod) -> str:
        """Name every city that meets the advised colour and their sub-regions, then the episode's other cities."""
        _ = self.translator
        if not self.bulletin.is_regional:
            return ""
        formatter = self.bulletin_formatter
        names = _.join_list(map(_.format_place, period.cities))
        values = {"colour": _.format_colour(period.colour), "names": names, "count": len(period.cities)}
        sentence = _("The {colour} condition is expected in {names} ({count} in all)", **values)
        sub_regions = locate_cities(period.cities, formatter.sub_regions)
        if sub_regions and len(period.cities) < formatter.city_count:
            areas = _.join_list(sub_region.get_display_name(_.language) for sub_region in sub_regions)
            sentence += _(", mainly in {areas}", areas=areas)
        other_colours = {city: colour for city, colour in period.city_colours.items() if city not in period.cities}
        return _.join_sentences(sentence + _("."), formatter.format_city_colours(other_colours))

    def _format_unmet_rule(self) -> str:
        _ = self.translator
        last_day = _.format_date(self.bulletin.dates[-1])
        if self.advice.min_cities == 1:
            return _("No colour's condition is likely up to {date}.", date=last_day)
        values = {"date": last_day, "count": self.advice.min_cities}
        return _("Up to {date}, no {count} neighbouring cities meet a colour's condition on the same day.", **values)

    def _format_steps(self) -> str:
        """Say when to issue, raise, lower and lift the warning, and by when to announce one that starts later."""
        _ = self.translator
        advice = self.advice
        today = self.bulletin.dates[0]
        clauses = list(map(self._format_step, advice.steps))
        if advice.colour_in_force and advice.colour_in_force == advice.colour_today:
            clauses.insert(0, _("keep {colour} for now", colour=_.format_colour(advice.colour_in_force)))
        if not clauses:
            return ""
        sentences = [_("Steps: {steps}.", steps=_("; ").join(clauses))]
        first_start = next((step.day for step in advice.steps if step.action == "issue"), today)
        if first_start - NOTICE_PERIOD > today:
            deadline = _.format_date(first_start - NOTICE_PERIOD)
            sentences.append(_("Announce it before {date}, to give 48 hours' notice.", date=deadline))
        last_reliable_day = today + DEFAULT_MAX_LEAD["daily"] * DAY
        if advice.period and advice.period.lifts_at is None:
            sentences.append(_("The forecast does not yet show when it can be lifted."))
        if advice.steps and advice.steps[-1].day > last_reliable_day:
            sentences.append(_("Dates after {date} are tentative.", date=_.format_date(last_reliable_day)))
        return _.join_sentences(*sentences)

    def _format_step(self, step: WarningStep) -> str:
        _ = self.translator
        is_today = step.day == self.bulletin.dates[0]
        values = {
            "when": _("from today") if is_today else _("from 00:00 on {date}", date=_.format_date(step.day)),
            "colour": _.format_colour(step.colour) if step.colour else "",
        }
        clauses = {
            "issue": _("start {colour} {when}", **values),
            "raise": _("raise to {colour} {when}", **values),
            "lower": _("lower to {colour} {when}", **values),
            "lift": _("lift {when}", **values),
        }
        return clauses[step.action]

    def _format_chances(self) -> str:
        """State the confidence, and the chance of the advised colour and of any other from `MIN_NAMED_CHANCE` on."""
        _ = self.translator
        advice = self.advice
        chances = [
            _("{colour} {chance}", colour=_.format_colour(colour), chance=format_probability(chance))
            for colour, chance in reversed(advice.chances.items())
            if chance >= MIN_NAMED_CHANCE or colour == advice.colour
        ]
        sentences = []
        if advice.confidence:
            sentences.append(_("Confidence is {confidence}.", confidence=self.format_confidence()))
        if chances:
            sentences.append(_("The chance of reaching at least each colour: {chances}.", chances=_.join_list(chances)))
        if advice.confidence == "low" and advice.action in ("issue", "raise"):
            sentences.append(_("It is advised at under 50%, because emission cuts need days of notice."))
        if chances and any(forecast.amendments for forecast in self.bulletin.forecasts.values()):
            sentences.append(_("It takes the forecasters' amendments as certain."))
        return _.join_sentences(*sentences)

    def format_confidence(self) -> str:
        """Return the translated `Advice.confidence`, or a dash without one."""
        _ = self.translator
        labels = {"high": _("high"), "moderate": _("moderate"), "low": _("low"), None: "—"}
        return labels[self.advice.confidence]

    def _format_previous_advice(self) -> str:
        """Name the previous day's advised colour if it differs, or return ""."""
        _ = self.translator
        advice = self.advice
        if advice.previous is None or advice.previous_colour == advice.colour:
            return ""
        if advice.previous_colour is None:
            return _("Yesterday's advice was no warning.")
        return _("Yesterday's advice was {colour}.", colour=_.format_colour(advice.previous_colour))

    def _list_exempt_pollution(self) -> list[str]:
        """List a paragraph each for filed dust and ozone pollution, which get health advice and no colour."""
        _ = self.translator
        formatter = self.bulletin_formatter
        cells = list_cells(self.bulletin, self.bulletin.dates)
        dust_cells = [cell for cell in cells if cell.filed_day.is_dust]
        ozone_cells = [
            cell
            for cell in cells
            if cell.filed_day.prediction.primary == "o3" and cell.filed_day.prediction.level >= MIN_POLLUTED_LEVEL
        ]
        paragraphs = []
        dust_sentences = [format_possible_dust(formatter, self.bulletin)]
        if dust_cells:
            dust_sentences.insert(0, _("{dates}: dust is expected in {area}.", **formatter.format_extent(dust_cells)))
        if any(dust_sentences):
            paragraphs.append(_.join_sentences(*dust_sentences, _.render(DUST_ADVICE)))
        if ozone_cells:
            sentence = _("{dates}: ozone pollution is expected in {area}.", **formatter.format_extent(ozone_cells))
            paragraphs.append(_.join_sentences(sentence, _.render(OZONE_ADVICE)))
        return paragraphs

    def _format_rule(self) -> str:
        """State the regional rule, and the condition of the advised colour as its cities most often meet it."""
        _ = self.translator
        advice = self.advice
        sentences = []
        if advice.min_cities > 1:
            count = advice.min_cities
            sentences.append(_("A colour is advised when {count} neighbouring cities meet it on one day.", count=count))
        steps = [findings.filed.step for findings in self.bulletin_formatter.findings.values()]
        if colour_steps := [step for step in steps if step and step.colour == advice.colour]:
            step = mode(colour_steps)
            values = {"colour": _.format_colour(step.colour), "condition": format_ladder_step(_, step)}
            sentences.append(_("The {colour} condition here is a daily {condition}.", **values))
        return _.join_sentences(*sentences)

    def _format_observations(self) -> str:
        """Name the highest AQI that was observed on the day before the newest origin, or return "" without any."""
        _ = self.translator
        origin_day = floor_day(self.bulletin.newest_issue.origin)
        observed = {
            city: findings.model.yesterday
            for city, findings in self.bulletin_formatter.findings.items()
            if findings.model.yesterday is not None and floor_day(findings.model.origin) == origin_day
        }
        if not observed:
            return ""
        city = max(observed, key=observed.__getitem__)
        return _(
            "Observed on {date}: the highest daily AQI was {aqi:.0f} ({level}), in {city}.",
            date=_.format_date(origin_day - DAY),
            aqi=observed[city],
            level=_.render(get_aqi_level(observed[city]).name).lower(),
            city=_.format_place(city),
        )

    def _format_contributions(self) -> str:
        """Say what the model's forecast for `focus_day` is made of, or return "" if that was not stored."""
        _ = self.translator
        description = self.explanation.describe_day(self.focus_day) if self.explanation else None
        if description is None:
            return ""
        text = _.join_sentences(_.render(description), _.render(CAUTION))
        date = _.format_date(self.focus_day)
        if self.advice.period and self.bulletin.is_regional:
            return _("The model's forecast for the advised cities on {date}: {text}", date=date, text=text)
        return _("The model's forecast for {date}: {text}", date=date, text=text)

    def _list_weather_reasons(self) -> list[str]:
        """Describe the dispersion in the worst city: on `focus_day`, or on a warning's least favourable day up to it.

        The lifting day is added. With a warning, a day whose grade would not support the advice is omitted.
        """
        _ = self.translator
        city = find_worst_cells(self.bulletin, [self.focus_day])[0].city
        filed_days = self.bulletin.forecasts[city].days
        grades = {day: cell.dispersion.grade or 0 for day, cell in filed_days.items() if cell.dispersion}
        period = self.advice.period
        days = [self.focus_day]
        if period:
            rising_days = [day for day in grades if period.starts_at <= day <= period.peak_at]
            days = [day for day in rising_days if grades[day] > NEUTRAL_GRADE]
            days = sorted(days, key=grades.__getitem__)[-1:]
            if period.lifts_at and grades.get(period.lifts_at, NEUTRAL_GRADE) < NEUTRAL_GRADE:
                days.append(period.lifts_at)
        reasons = []
        for day in days:
            dispersion = filed_days[day].dispersion
            if dispersion and dispersion.label:
                values = {"date": _.format_date(day), "city": _.format_place(city)}
                lead = _(
                    "Dispersion in {city} on {date} is {grade}.", grade=_.render(dispersion.label).lower(), **values
                )
                reasons.append(_.join_sentences(lead, _.render(dispersion.sentence)))
        return reasons

    def _format_analog(self, analog: Analog) -> str:
        _ = self.translator
        return _("A similar episode: {text}", text=analog.describe_outcome(_.language))

    def _list_amendment_reasons(self) -> list[str]:
        """List each distinct reason of the amendments in effect, with the days and cities that it was given for."""
        _ = self.translator
        cells = list_cells(self.bulletin, self.bulletin.dates)
        reasons = [cell.filed_day.amendment.reason if cell.filed_day.amendment else None for cell in cells]
        sentences = []
        for reason in filter(None, dict.fromkeys(reasons)):
            extent = self.bulletin_formatter.format_extent(
                [cell for cell, cell_reason in zip(cells, reasons, strict=True) if cell_reason == reason]
            )
            sentences.append(_("Forecaster's amendment for {area}, {dates}: {reason}", reason=reason, **extent))
        return sentences
