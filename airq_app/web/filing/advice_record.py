"""Convert a region's advice to the object that `/api/v1/advice` and `airq advice --json` give.

Class names, docstrings and field descriptions here are all published in `/openapi.json`.
"""

from datetime import date, datetime

from pydantic import BaseModel, Field

from airq_app.web.filing.advice_formatter import AdviceFormatter
from airq_core.bulletin.advice import Action, Confidence
from airq_core.clock import BEIJING
from airq_core.domain.variables import Colour


class AdviceStep(BaseModel):
    day: date
    action: Action
    colour: Colour | None


class AdviceRecord(BaseModel):
    city: str = Field(description="The province, group or city.")
    origin: datetime = Field(description="The origin of the newest daily forecast.")
    colour: Colour | None = Field(description="The highest colour advised for the filed days. Null for no warning.")
    cities: list[str] = Field(description="The cities that meet that colour's condition.")
    starts_at: date | None = Field(description="The first day of the warning's episode. It may be past.")
    peak_at: date | None = Field(description="Its worst day from today on.")
    ends_at: date | None = Field(description="Its last day within the forecast.")
    lifts_at: date | None = Field(description="The day after. Null if the forecast does not show the end.")
    chance: float | None = Field(description="The chance that the region meets that colour, from 0 to 1.")
    confidence: Confidence | None = Field(description="`high` from a chance of 0.7, and `moderate` from 0.5.")
    chances: dict[Colour, float] = Field(description="The chance of at least each colour.")
    action: Action = Field(description="The change from the colour that yesterday's advice had in force.")
    previous_colour: Colour | None = Field(description="The `colour` of yesterday's advice.")
    steps: list[AdviceStep] = Field(description="Each change of colour from today on: `day`, `action` and `colour`.")
    city_colours: dict[str, Colour | None] = Field(description="Each city's own highest colour, as amended.")
    verdict: str = Field(description="The recommendation in words.")
    paragraph: str = Field(description="The bulletin's regional paragraph, or a city's line for each day.")
    reasons: list[str] = Field(description="The letter's reasons.")
    notes: list[str] = Field(description="Cautions about old data and fallbacks, and that this is unofficial.")


def build_advice_record(formatter: AdviceFormatter) -> AdviceRecord:
    """Build the record of `formatter.advice`, with its text in the formatter's language."""
    advice = formatter.advice
    period = advice.period
    bulletin_formatter = formatter.bulletin_formatter
    return AdviceRecord(
        city=advice.bulletin.name,
        origin=advice.bulletin.newest_issue.origin.replace(tzinfo=BEIJING),
        colour=advice.colour,
        cities=period.cities if period else [],
        starts_at=period.starts_at if period else None,
        peak_at=period.peak_at if period else None,
        ends_at=period.ends_at if period else None,
        lifts_at=period.lifts_at if period else None,
        chance=advice.chance,
        confidence=advice.confidence,
        chances=advice.chances,
        action=advice.action,
        previous_colour=advice.previous_colour,
        steps=[AdviceStep(**step._asdict()) for step in advice.steps],
        city_colours={city: findings.filed.colour for city, findings in bulletin_formatter.findings.items()},
        verdict=formatter.translator.join_sentences(formatter.format_headline(), *formatter.list_verdict_details()),
        paragraph="\n".join(formatter.list_forecast_paragraphs()),
        reasons=formatter.list_reasons(),
        notes=bulletin_formatter.list_closing_notes(),
    )
