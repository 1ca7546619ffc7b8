"""The `/api/v1` routes that explain a forecast. As in `api`, names, docstrings and field descriptions are public."""

from datetime import date, datetime
from typing import Annotated

import pandas as pd
from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.downloads import TableQuery, build_page_response, reject_repeated_parameters
from airq_app.web.parameters import CityName, Time
from airq_app.web.response_models import (
    RESPONSES,
    CityField,
    OriginField,
    Page,
    PrimaryField,
    ResolutionField,
    VariableField,
    WarningColumns,
)
from airq_app.web.view import PageView
from airq_core.domain.contributions import FACTORS
from airq_core.domain.scenario import SCENARIO, Scenario, parse_shift_hours
from airq_core.domain.variables import PUBLISHED, Resolution, Variable
from airq_core.export.contributions import load_contribution_table
from airq_core.forecasting.analogs import load_analogs
from airq_core.forecasting.explanation import find_region_issues, load_explanation
from airq_core.forecasting.scenario_comparison import rerun_issues
from airq_core.i18n.catalogue import Language
from airq_core.i18n.messages import render_message
from airq_core.store.issues import Issue

router = APIRouter(prefix="/api/v1", dependencies=[Depends(reject_repeated_parameters)], responses=RESPONSES)

RegionField = Annotated[
    str, Field(description="The city, province or group. A region's AQI is the mean of its cities.")
]
DayField = Annotated[date, Field(description="The date that is forecast.")]
SentenceField = Annotated[str, Field(description="In the language that `lang` selects.")]
VariableFilter = Annotated[Variable | None, Field(description="Only `aqi` or one pollutant.")]


class RegionQuery(TableQuery):
    city: CityName
    at: Time | None = Field(None, description="Use the forecast that stood at this time. By default, the newest.")


class SentenceQuery(RegionQuery):
    lang: Language = Field("zh", description="The language of the sentences.")


class ContributionQuery(RegionQuery):
    variable: VariableFilter = None


class ScenarioQuery(RegionQuery):
    shift_weather: str = Field("0h", description="`24h`: the weather comes a day later. `-24h`: a day earlier.")
    scale_wind: float = Field(1, description="The factor on the wind speed, from 0.25 to 2.")
    source: str | None = Field(None, max_length=100, description="Use only this source of weather, or of pollutants.")
    resolution: ResolutionField = "daily"
    variable: VariableFilter = None


class ContributionRow(BaseModel):
    city: CityField
    origin: OriginField
    valid_at: DayField
    lead: int = Field(description="Days after the origin's date.")
    variable: VariableField
    factor: str = Field(description=f"One of {', '.join(FACTORS)}. They add up to the published value.")
    value: float = Field(description="In the variable's unit.")


class ExplanationRow(BaseModel):
    city: RegionField
    origin: OriginField
    valid_at: DayField
    aqi: int = Field(description="The published AQI, which is the sum of the next seven columns.")
    baseline: int = Field(description="The usual level: the forecast from usual air and with no guidance.")
    local: int = Field(description="From the place's own recent air.")
    upwind: int = Field(description="From the air upwind and around.")
    weather: int = Field(description="From the weather forecast.")
    guidance: int = Field(description="From the chemistry models.")
    dust: int = Field(description="From the dust model.")
    other: int = Field(description="From models that cannot be split by input.")
    sentence: SentenceField


class AnalogRow(BaseModel):
    city: RegionField
    rank: int = Field(description="1 is the most similar.")
    start: date = Field(description="The past date that corresponds to the origin's date.")
    distance: float = Field(description="The mean difference in weather and pollution, in standard deviations.")
    weather_compared: int = Field(description="1 if the weather was compared too, or 0 if only the pollution.")
    daily_aqi: str = Field(
        description="The observed AQI of seven days from `start`, with spaces between. NA is missing."
    )
    peak_day: date = Field(description="The worst of those days.")
    peak_aqi: int = Field(description="Its AQI.")
    end_day: date | None = Field(description="The first day after a peak over 100 with an AQI of 100 or less.")
    sentence: SentenceField


class ScenarioRow(WarningColumns):
    city: CityField
    origin: OriginField
    valid_at: datetime | date = Field(description="The end of the hour, or the date, that is forecast.")
    resolution: ResolutionField
    lead: int = Field(description="Hours after the origin, or days after its date.")
    variable: VariableField
    published: float | None = Field(description="The forecast as it was issued.")
    value: float = Field(description="The forecast under the scenario.")
    q10: float | None = Field(description="The lower end of its 80% range.")
    q90: float | None = Field(description="The upper end of its 80% range.")
    primary: PrimaryField


@router.get("/contributions", name="contributions", response_model=Page[ContributionRow])
def get_contributions(
    request: Request, context: CurrentContext, query: Annotated[ContributionQuery, Query()]
) -> Response:
    """The parts of each city's daily forecast. They show what the model responds to, and are not emission sources."""
    with context.database.read() as connection:
        table = load_contribution_table(connection, _find_issues(connection, context, query))
    if query.variable:
        table = table[table["variable"] == query.variable]
    return build_page_response(request, query, table, offset=None)


@router.get("/explanations", name="explanations", response_model=Page[ExplanationRow])
def get_explanations(request: Request, context: CurrentContext, query: Annotated[SentenceQuery, Query()]) -> Response:
    """One row for each day of a city or region: the parts of its AQI, and a sentence."""
    name = context.resolve_name(query.city)
    with context.database.read() as connection:
        explanation = load_explanation(connection, _find_issues(connection, context, query))
    rows = []
    if explanation:
        labels = {"city": name, "origin": max(issue.origin for issue in explanation.issues)}
        for day in explanation.days:
            parts = explanation.contributions.get_rounded_aqi_parts(day)
            sentence = render_message(explanation.describe_day(day) or "", query.lang)
            rows.append(
                labels | parts | {"valid_at": f"{day:%Y-%m-%d}", "aqi": sum(parts.values()), "sentence": sentence}
            )
    return build_page_response(
        request, query, pd.DataFrame(rows, columns=list(ExplanationRow.model_fields)), offset=None
    )


@router.get("/analogs", name="analogs", response_model=Page[AnalogRow])
def get_analogs(request: Request, context: CurrentContext, query: Annotated[SentenceQuery, Query()]) -> Response:
    """The three past episodes that most resemble the daily forecast of a city or region, and what followed."""
    name = context.resolve_name(query.city)
    with context.database.read() as connection:
        analogs = load_analogs(connection, _find_issues(connection, context, query))
    rows = [
        {
            "city": name,
            "rank": rank,
            "start": f"{analog.start:%Y-%m-%d}",
            "distance": round(analog.distance, 2),
            "weather_compared": int(analog.is_weather_compared),
            "daily_aqi": " ".join("NA" if aqi is None else str(aqi) for aqi in analog.aqi),
            "peak_day": f"{analog.peak_day:%Y-%m-%d}",
            "peak_aqi": analog.peak_aqi,
            "end_day": f"{analog.end_day:%Y-%m-%d}" if analog.end_day else None,
            "sentence": analog.describe_outcome(query.lang),
        }
        for rank, analog in enumerate(analogs, 1)
    ]
    return build_page_response(request, query, pd.DataFrame(rows, columns=list(AnalogRow.model_fields)), offset=None)


@router.get("/scenario", name="scenario", response_model=Page[ScenarioRow])
def get_scenario(request: Request, context: CurrentContext, query: Annotated[ScenarioQuery, Query()]) -> Response:
    """Each city's forecast with altered weather, beside the published one. It is never stored, alerted or scored."""
    scenario = Scenario(parse_shift_hours(query.shift_weather), query.scale_wind, query.source)
    with context.database.read() as connection:
        issues = _find_issues(connection, context, query, query.resolution)
        forecasts = rerun_issues(connection, context.settings, issues, scenario)
    table = pd.DataFrame(columns=["variable"])
    if issues:
        key = ["city", "lead", "variable"]
        published = pd.concat(issue.forecast.to_table(PUBLISHED) for issue in issues)[[*key, "value"]]
        table = pd.concat(forecast.to_table(SCENARIO) for forecast in forecasts)
        table = table.merge(published.rename(columns={"value": PUBLISHED}), "left", key)
    if query.variable:
        table = table[table["variable"] == query.variable]
    own_columns = [name for name in ScenarioRow.model_fields if name not in WarningColumns.model_fields]
    table = table.reindex(columns=[*own_columns, *WarningColumns.model_fields])
    return build_page_response(request, query, table, offset=None)


def _find_issues(
    connection: Connection, context: AppContext, query: RegionQuery, resolution: Resolution = "daily"
) -> list[Issue]:
    """Return the published issues of the cities of `query` that were in effect at its time."""
    as_of = PageView(context.clock(), query.at).as_of
    return find_region_issues(connection, context.resolve_cities(query.city), as_of, resolution)
