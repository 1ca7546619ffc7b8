"""The page of the monthly verification report, and its workbook."""

from datetime import datetime
from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from airq_app.web.charts import build_error_figure
from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.downloads import build_attachment_header
from airq_app.web.parameters import CityName, OptionalMonth, parse_month
from airq_app.web.rendering import create_page_translator, render_page
from airq_app.web.reporting.monthly_tables import MonthlyTables
from airq_app.web.reporting.monthly_workbook import build_monthly_workbook
from airq_app.web.view import CurrentView
from airq_core.clock import DAY
from airq_core.export.xlsx import XLSX_MEDIA_TYPE
from airq_core.i18n.messages import Message
from airq_core.store.scores import list_scored_months
from airq_core.verification.monthly_report import MonthlyReport

router = APIRouter()
# The previous month stays the default for this long, because that is when it is reported.
REPORTING_PERIOD = 10 * DAY


@router.get("/report")
def show_report_page(
    request: Request, context: CurrentContext, view: CurrentView, city: CityName = "", month: OptionalMonth = None
) -> Response:
    """Render a month's scores by lead, city and forecaster, its heavy days and its worst misses."""
    name = context.resolve_name_or_default(city)
    if name is None:
        return render_page(request, "empty", section="reports")
    months, selected_month, report = _load_report(context, name, month, view.as_of)
    translator = create_page_translator(request)
    values: dict[str, Any] = {}
    if report:
        tables = MonthlyTables(translator, [name], report)
        labels, errors = tables.compute_errors_by_lead()
        models = list(dict.fromkeys([*context.list_models(), *errors]))
        figure = build_error_figure(translator, labels, errors, "AQI", models)
        for trace, model in zip(figure["data"], errors, strict=True):
            trace["name"] = tables.format_model(model)
        values = {"tables": tables, "figure": figure, "headline": report.find_headline_scores()}
    return render_page(
        request,
        "monthly_report",
        city=name,
        watched=context.list_watched_cities(),
        month=f"{selected_month:%Y-%m}",
        months=[f"{start:%Y-%m}" for start in sorted({*months, selected_month}, reverse=True)],
        report=report,
        **values,
    )


@router.get("/report.xlsx")
def download_report_workbook(
    request: Request, context: CurrentContext, view: CurrentView, city: CityName = "", month: OptionalMonth = None
) -> Response:
    """Respond with the month's workbook, or with a 404 if it has no case."""
    name = context.resolve_name_or_default(city)
    if name is None:
        raise HTTPException(422, Message("web.single_city_required"))
    _, selected_month, report = _load_report(context, name, month, view.as_of)
    if report is None:
        raise HTTPException(404, Message("web.no_report_cases", month=f"{selected_month:%Y-%m}"))
    workbook = build_monthly_workbook(MonthlyTables(create_page_translator(request), [name], report))
    return Response(
        workbook, 200, build_attachment_header(f"report-{name}-{selected_month:%Y-%m}.xlsx"), XLSX_MEDIA_TYPE
    )


def _load_report(
    context: AppContext, name: str, month: str | None, as_of: datetime
) -> tuple[list[datetime], datetime, MonthlyReport | None]:
    """Return the months that had been scored by `as_of`, the selected one, and its report if it has cases."""
    cities = context.resolve_cities(name)
    with context.database.read() as connection:
        scored_months = {start for city in cities for start in list_scored_months(connection, city, "daily")}
        months = sorted(start for start in scored_months if start <= as_of - DAY)
        due_months = [start for start in months if start <= as_of - REPORTING_PERIOD]
        selected_month = parse_month(month or f"{max(due_months or months or [as_of]):%Y-%m}")
        return months, selected_month, MonthlyReport.load(connection, cities, selected_month, as_of)
