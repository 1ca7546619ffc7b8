"""The advice page of a province, group or city, and its Word letter."""

from datetime import datetime

from fastapi import APIRouter, Request, Response

from airq_app.web.context import AppContext, CurrentContext
from airq_app.web.downloads import build_attachment_header
from airq_app.web.filing.advice_formatter import AdviceFormatter
from airq_app.web.pages.bulletin import VersionParameter, create_formatter_loader, create_no_forecast_error
from airq_app.web.parameters import CityName
from airq_app.web.rendering import render_page
from airq_app.web.view import CurrentView
from airq_core.bulletin.bulletin import BulletinVersion

router = APIRouter()
DOCX_MEDIA_TYPE = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"


@router.get("/advice")
def show_advice_page(request: Request, context: CurrentContext, view: CurrentView, city: CityName = "") -> Response:
    """Render the recommendation for the province, group or city `city`."""
    name = context.resolve_name_or_default(city)
    if name is None:
        return render_page(request, "empty", section="advice")
    with context.database.read() as connection:
        formatter = create_formatter_loader(request, context, name, view.as_of).load_advice(connection)
    return render_page(request, "advice", city=name, watched=context.list_watched_cities(), formatter=formatter)


@router.get("/advice.docx")
def download_letter(
    request: Request, context: CurrentContext, view: CurrentView, city: CityName, version: VersionParameter = None
) -> Response:
    """Respond with the Word letter on the current bulletin of `city`, or on the `version` that a page showed."""
    from airq_app.web.filing.letter import build_letter  # Matplotlib and python-docx are slow to import

    formatter = require_advice(request, context, city, view.as_of, version)
    headers = build_attachment_header(f"advice-{formatter.bulletin.file_label}.docx")
    return Response(build_letter(formatter, context.settings), 200, headers, DOCX_MEDIA_TYPE)


def require_advice(
    request: Request, context: AppContext, city: str, as_of: datetime, version: BulletinVersion | None = None
) -> AdviceFormatter:
    """Load the advice for `city` from what was known at `as_of`. Raise a 404 if there is no daily forecast."""
    loader = create_formatter_loader(request, context, context.resolve_name(city), as_of)
    with context.database.read() as connection:
        formatter = loader.load_advice(connection, version)
    if formatter is None:
        raise create_no_forecast_error(city)
    return formatter
