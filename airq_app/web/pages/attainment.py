"""The page of the annual targets, and its CSV download."""

from collections import Counter
from datetime import datetime
from math import isfinite
from typing import get_args

from fastapi import APIRouter, HTTPException, Request, Response

from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.downloads import build_csv_response
from airq_app.web.parameters import CityName
from airq_app.web.rendering import create_page_translator, render_page
from airq_app.web.reporting.attainment_charts import build_city_figure, build_course_figure
from airq_app.web.view import CurrentView
from airq_core.assessment.annual import YearAssessment
from airq_core.assessment.loading import assess_cities, assess_group, find_last_assessed_day
from airq_core.assessment.targets import TargetKind, index_targets, judge_targets
from airq_core.export.attainment import build_attainment_table
from airq_core.i18n.messages import Message

router = APIRouter()


@router.get("/attainment")
def show_attainment_page(
    request: Request, context: CurrentContext, view: CurrentView, city: CityName = "", target: TargetKind = "pm25"
) -> Response:
    """Render the year so far, its projection and the chance of each target. `target` selects the charts' tab."""
    name = context.resolve_name_or_default(city)
    if name is None:
        return render_page(request, "empty", section="reports")
    translator = create_page_translator(request)
    assessments = _assess_place(context, name, view.as_of)
    targets = index_targets(context.settings.targets, context.get_gazetteer())
    outlooks = [judge_targets(assessment, targets) for assessment in assessments]
    course_figures = {}
    city_figures = {}
    for kind in get_args(TargetKind) if assessments else ():
        course_figures[kind] = build_course_figure(translator, assessments[0], outlooks[0][kind])
        if city_outlooks := [outlook[kind] for outlook in outlooks[1:]]:
            ((metric, _),) = Counter(outlook.metric for outlook in city_outlooks).most_common(1)
            city_figures[kind] = build_city_figure(translator, assessments[1:], city_outlooks, metric)
    return render_page(
        request,
        "attainment",
        city=name,
        watched=context.list_watched_cities(),
        rows=list(zip(assessments, outlooks, strict=True)),
        has_targets=any(isfinite(entry.target) for outlook in outlooks for entry in outlook.values()),
        selected_kind=target,
        course_figures=course_figures,
        city_figures=city_figures,
    )


@router.get("/attainment.csv")
def download_attainment_csv(context: CurrentContext, view: CurrentView, city: CityName = "") -> Response:
    """Respond with the page's rows, in the columns of `airq export attainment`."""
    name = context.resolve_name_or_default(city)
    if name is None:
        raise HTTPException(422, Message("web.single_city_required"))
    targets = index_targets(context.settings.targets, context.get_gazetteer())
    table = build_attainment_table(_assess_place(context, name, view.as_of), targets)
    return build_csv_response(table, "-".join(["attainment", name, *table["through"][:1]]), for_excel=True)


def _assess_place(context: AppContext, name: str, as_of: datetime) -> list[YearAssessment]:
    """Assess the year at `as_of`: first `name` itself, and then its cities if it is a group. Empty without data."""
    cities = context.resolve_cities(name)
    with context.database.read() as connection:
        last_day = find_last_assessed_day(connection, as_of)
        assessments = list(assess_cities(connection, cities, last_day.year, last_day))
    return assessments if cities == [name] else [*assess_group(name, assessments), *assessments]
