"""The API's response models, for the OpenAPI description. Routes serialise tables directly; tests check them.

Class names, docstrings and field descriptions here are all published in `/openapi.json`.
"""

from datetime import date, datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, Field, create_model

from airq_core.domain.variables import (
    LABELS,
    POLLUTANTS,
    THRESHOLDS,
    UNITS,
    WARNING_COLOURS,
    Colour,
    Resolution,
    Variable,
)
from airq_core.store.amendments import AmendmentAction

RowT = TypeVar("RowT", bound=BaseModel)

CityField = Annotated[str, Field(description="The short Chinese name.")]
ResolutionField = Annotated[Resolution, Field(description="`hourly` or `daily`.")]
ModelField = Annotated[str, Field(description="`published` is the forecast that readers see.")]
VariableField = Annotated[Variable, Field(description="`aqi` or a pollutant.")]
OriginField = Annotated[datetime, Field(description="The last hour that the forecast could see.")]
IssueIdField = Annotated[int, Field(description="The issue's number. A published one opens at /cities/{city}?issue=N.")]
AqiField = Annotated[int | None, Field(description="By the edition of HJ 633 in force on that date.")]
LevelField = Annotated[int | None, Field(description="From 1 (excellent) to 6 (severely polluted).")]
PrimaryField = Annotated[str | None, Field(description="The primary pollutants, such as `pm25 pm10`. Empty for none.")]
UserTextField = Annotated[str | None, Field(description="As it was typed.")]


def _create_numeric_model(descriptions: dict[str, str]) -> Any:
    """Create a pydantic base class with a nullable float field for each name in `descriptions`."""
    fields: dict[str, Any] = {name: (float | None, Field(description=text)) for name, text in descriptions.items()}
    return create_model("Numbers", **fields)


def _describe_threshold_columns(prefix: str, template: str) -> dict[str, str]:
    """Map the column `prefix`_N to `template` formatted with N, for each AQI threshold N."""
    return {f"{prefix}_{threshold}": template.format(threshold) for threshold in THRESHOLDS}


_WARNING_DESCRIPTIONS = _describe_threshold_columns("p_over", "The chance that the AQI passes {}, from 0 to 1.")
_WARNING_DESCRIPTIONS |= _describe_threshold_columns(
    "alert", "1 if that chance is high enough to warn of an AQI over {}."
)
_WARNING_DESCRIPTIONS |= {
    f"p_{colour}": f"The chance that the day is in an episode of at least {colour}." for colour in WARNING_COLOURS
}
_SCORE_DESCRIPTIONS = {
    "mae": "Mean absolute error, in the variable's unit.",
    "rmse": "Root mean square error, in the variable's unit.",
    "bias": "Mean error. A positive one is too high.",
    "correlation": "Pearson correlation of forecast and observation.",
    "nmb": "Normalised mean bias: the sum of errors over the sum of observations.",
    "nme": "Normalised mean error: the same, of absolute errors.",
    "filed_range_accuracy": "The share of observed AQIs in the narrow range that is filed.",
    "range_accuracy": "The share of observed AQIs within 25% of the forecast.",
    "level_accuracy": "The share in the forecast's level.",
    "level_range_accuracy": "The share in a level that the forecast ±25% touches.",
    "primary_accuracy": "The share with the right primary pollutant, among those that had one.",
    **_describe_threshold_columns("hits", "Cases over {} that were warned of."),
    **_describe_threshold_columns("misses", "Cases over {} that were not warned of."),
    **_describe_threshold_columns("false_alarms", "Warnings of an AQI over {} that did not come."),
}
_SCORE_DESCRIPTIONS |= {
    f"persistence_{name}": f"Persistence's `{name}` on the same cases." for name in _SCORE_DESCRIPTIONS
}

PollutantColumns: Any = _create_numeric_model({name: f"{LABELS[name]} in {UNITS[name]}." for name in POLLUTANTS})
WarningColumns: Any = _create_numeric_model(_WARNING_DESCRIPTIONS)
ScoreColumns: Any = _create_numeric_model(_SCORE_DESCRIPTIONS)


class Page(BaseModel, Generic[RowT]):
    items: list[RowT]
    next: str | None = Field(description="The next page's address, also in the Link header.")


class Failure(BaseModel):
    detail: str


class CityRow(BaseModel):
    city: CityField
    pinyin: str | None = Field(description="The name in Latin letters.")
    code: int | None = Field(description="CNEMC's code for the city.")
    latitude: float | None = Field(description="Degrees north.")
    longitude: float | None = Field(description="Degrees east.")
    watched: int = Field(description="1 or 0.")
    observed_at: datetime | None = Field(description="The end of the newest hour.")
    aqi: AqiField
    primary: PrimaryField


class ObservationRow(PollutantColumns):
    city: CityField
    resolution: ResolutionField
    observed_at: datetime | date = Field(description="The end of the hour, or the date. A day is 01:00 to 24:00.")
    aqi: AqiField
    level: LevelField
    primary: PrimaryField
    missing: str | None = Field(description="The pollutants that are not in the AQI.")
    flagged: str | None = Field(description="The pollutants left out of the AQI as impossible, implausible or stuck.")
    source: str = Field(description="Where the values came from. `hours` is a day averaged from its hours.")


class ForecastRow(WarningColumns):
    city: CityField
    model: ModelField
    resolution: ResolutionField
    origin: OriginField
    valid_at: datetime | date = Field(description="The end of the hour, or the date, that is forecast.")
    lead: int = Field(description="Hours after the origin, or days after its date.")
    variable: VariableField
    value: float = Field(description="The forecast, in the variable's unit.")
    q10: float | None = Field(description="The lower end of the 80% range.")
    q90: float | None = Field(description="The upper end of the 80% range.")
    primary: PrimaryField
    issued_at: datetime = Field(description="When the forecast was stored.")
    fallback: str | None = Field(description="Why this is not the usual forecast, if it is not.")
    p_dust: float | None = Field(description="On `pm10` rows, the chance of dust by that hour, or on that day.")
    alert_dust: float | None = Field(description="On `pm10` rows, 1 where the default dust rule fires, else 0.")
    issue: IssueIdField


class AmendmentRow(BaseModel):
    city: CityField
    issue: IssueIdField
    day: date = Field(description="The date that was amended.")
    low: int = Field(description="The lower end of the forecaster's AQI range.")
    high: int = Field(description="The upper end of the forecaster's AQI range.")
    level: LevelField
    primary: PrimaryField
    author: UserTextField
    reason: UserTextField
    amended_at: datetime = Field(description="When it was saved. Of several for one issue and day, the last stands.")
    action: AmendmentAction = Field(
        description="`amended`, `carried` from an earlier issue, or `withdrawn` to the model's."
    )
    dust: int | None = Field(description="1 if the forecaster marked the day as dust, 0 if not. Empty in older rows.")


class ScoreRow(ScoreColumns):
    city: CityField
    model: ModelField
    resolution: ResolutionField
    month: str = Field(description="Such as 2023-12.")
    variable: VariableField
    subset: str = Field(
        description="By observed AQI: `all`, `polluted` (over 100), `heavy` (over 200), or `level_1` to `level_6`."
    )
    first_lead: int = Field(description="The shortest lead in the group.")
    last_lead: int = Field(description="The longest lead in the group.")
    n: int = Field(description="The number of cases.")
    coverage: float | None = Field(description="The share of observations from q10 to q90.")


class ComparisonRow(ScoreRow):
    row: Literal["headline", "lead"] = Field(
        description="`headline` covers days 1 to 5 or hours 1 to 72, as far as all models reach. `lead` is one group."
    )


class AlertRow(BaseModel):
    id: int = Field(description="The episode's number.")
    city: CityField
    resolution: ResolutionField
    variable: str = Field(description="`aqi`, a pollutant or `dust`.")
    state: Literal["open", "acknowledged", "closed"] = Field(description="An acknowledged episode has not closed.")
    threshold: float | None = Field(description="In the variable's unit.")
    colour: Colour | None = Field(description="The warning whose conditions are likely to be met.")
    colour_chance: float | None = Field(description="The chance of that, from 0 to 1.")
    starts_at: datetime | date | None = Field(description="The first hour or day of the alert's period.")
    ends_at: datetime | date | None = Field(description="The last hour or day of the alert's period.")
    peak: float | None = Field(description="The highest value forecast.")
    chance: float | None = Field(description="The highest chance of passing the threshold, from 0 to 1.")
    primary: PrimaryField
    origin: OriginField
    opened_at: datetime = Field(description="When the episode opened.")
    closed_at: datetime | None = Field(description="When the episode closed.")
    acknowledged_by: UserTextField


RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {"text/csv": {}}},
    404: {"model": Failure, "description": "There is no such city or issue."},
    422: {"model": Failure, "description": "A wrong parameter."},
    503: {"model": Failure, "description": "The database is down."},
}
