"""The pages that explain a city's or a region's daily forecast: `/why`, `/analogs` and `/scenario`."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection

from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.explanation_charts import build_analog_figure, build_contribution_figures, build_scenario_figure
from airq_app.web.parameters import CityName, OptionalTime
from airq_app.web.rendering import create_page_translator, render_page
from airq_app.web.view import CurrentView
from airq_core.clock import floor_day
from airq_core.domain.scenario import Scenario, parse_shift_hours
from airq_core.domain.variables import WARNING_COLOURS, Variable
from airq_core.errors import UsageError
from airq_core.forecasting import explanation as explanations
from airq_core.forecasting import scenario_comparison
from airq_core.forecasting.analogs import load_analogs
from airq_core.forecasting.explanation import FACTOR_LABELS, find_region_issues, load_explanation
from airq_core.forecasting.region_outlook import RegionOutlook
from airq_core.forecasting.scenario_comparison import compare_scenario
from airq_core.history.guidance.scenario import list_forecast_sources
from airq_core.store.dispersion import load_dispersion
from airq_core.store.history import load_origin_guidance
from airq_core.store.issues import Issue, preload_forecasts

router = APIRouter()

DEFAULT_SCENARIO = Scenario(shift_hours=24)
SHIFT_HOUR_CHOICES = (-48, -24, 0, 24, 48)
WIND_FACTOR_CHOICES = (0.5, 0.7, 1.0, 1.3, 1.5)


@router.get("/why")
def show_contributions_page(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    city: CityName = "",
    day: OptionalTime = None,
    variable: Variable = "aqi",
) -> Response:
    """Render each day's contributions and sentence. `day`, by default the worst, leads the page."""
    with context.database.read() as connection:
        values = _load_common_values(connection, context, city, view.as_of)
        issues = values["issues"]
        explanation = load_explanation(connection, issues)
        dispersion = load_dispersion(connection, issues)[issues[0].city] if len(issues) == 1 else {}
    if explanation and explanation.days:
        is_forecast_day = day is not None and floor_day(day) in explanation.days
        values |= {
            "explanation": explanation,
            "selected_day": floor_day(day) if day and is_forecast_day else explanation.find_worst_day(),
            "figures": build_contribution_figures(create_page_translator(request), explanation.contributions),
            "variable": variable,
            "dispersion_by_day": dispersion,
            "factor_labels": {name: FACTOR_LABELS[name] for name in explanation.contributions.list_active_factors()},
            "caution": explanations.CAUTION,
        }
    return _render_explanation_page(request, "why", values)


@router.get("/analogs")
def show_analogs_page(request: Request, context: CurrentContext, view: CurrentView, city: CityName = "") -> Response:
    """Render the most similar past episodes beside the forecast."""
    with context.database.read() as connection:
        values = _load_common_values(connection, context, city, view.as_of)
        issues = values["issues"]
        cache_key = ("analogs", *(issue.id for issue in issues))
        analogs = context.get_cached(connection, cache_key, lambda: load_analogs(connection, issues))
    if analogs:
        today = floor_day(values["newest_issue"].origin)
        forecast_aqi = RegionOutlook.from_forecasts([issue.forecast for issue in issues], today).mean_aqi
        values["figure"] = build_analog_figure(create_page_translator(request), analogs, today, forecast_aqi)
    return _render_explanation_page(request, "analogs", values | {"analogs": analogs})


@router.get("/scenario")
def show_scenario_page(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    city: CityName = "",
    shift_weather: str | None = None,
    scale_wind: float | None = None,
    source: Annotated[str, Query(max_length=100)] = "",
) -> Response:
    """Render a scenario beside the issued forecast. Without parameters, it is `DEFAULT_SCENARIO`."""
    scenario = DEFAULT_SCENARIO
    if shift_weather or scale_wind is not None or source:
        wind_factor = 1.0 if scale_wind is None else scale_wind
        scenario = Scenario(parse_shift_hours(shift_weather or "0h"), wind_factor, source or None)
    with context.database.read() as connection:
        values = _load_common_values(connection, context, city, view.as_of)
        if issues := values["issues"]:
            values |= _build_scenario_choices(connection, values["newest_issue"], scenario)
            try:
                comparison = compare_scenario(connection, context.settings, issues, scenario)
                values["comparison"] = comparison
                values["figure"] = build_scenario_figure(create_page_translator(request), comparison)
            except UsageError as error:
                values["problem"] = str(error)
    values |= {"scenario": scenario, "caution": scenario_comparison.CAUTION, "colours": WARNING_COLOURS}
    return _render_explanation_page(request, "scenario", values)


def _load_common_values(connection: Connection, context: AppContext, city: str, as_of: datetime) -> dict[str, Any]:
    """Return the template values that these pages share: the place or region, and its daily issues at `as_of`."""
    name = context.resolve_name_or_default(city)
    issues = find_region_issues(connection, context.resolve_cities(name), as_of) if name else []
    preload_forecasts(issues)
    newest_issue = max(issues, key=lambda issue: issue.origin, default=None)
    return {"city": name, "watched": context.list_watched_cities(), "issues": issues, "newest_issue": newest_issue}


def _render_explanation_page(request: Request, template: str, values: dict[str, Any]) -> Response:
    """Render `template`, or the page of an empty installation if `values` name no city."""
    return render_page(request, template, **values) if values["city"] else render_page(request, "empty", section="why")


def _build_scenario_choices(connection: Connection, issue: Issue, scenario: Scenario) -> dict[str, Any]:
    """Return the options of the form's three lists. Each is a scenario of one change, and includes `scenario`'s."""
    guidance = load_origin_guidance(connection, [issue.city], floor_day(issue.origin), issue.origin, issue.live_time)
    return {
        "shift_choices": [Scenario(shift_hours=hours) for hours in sorted({*SHIFT_HOUR_CHOICES, scenario.shift_hours})],
        "wind_choices": [Scenario(wind_factor=value) for value in sorted({*WIND_FACTOR_CHOICES, scenario.wind_factor})],
        "sources": list_forecast_sources(guidance, issue.origin),
    }
