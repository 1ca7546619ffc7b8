"""The bulletin page of a city or a group: its downloads, and the forms with which a forecaster changes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Form, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, BeforeValidator, Field, PlainValidator
from sqlalchemy import Connection

from airq_app.web.context import AppContext, CurrentContext, require_published_issue
from airq_app.web.downloads import build_attachment_header, build_csv_response
from airq_app.web.filing.formatter import SUPERSEDED_NOTICE, BulletinFormatter
from airq_app.web.filing.loading import FormatterLoader
from airq_app.web.filing.table import build_day_rows
from airq_app.web.filing.workbook import build_workbook
from airq_app.web.parameters import CityName, MultilineText, PersonName, PositiveId, SingleLineText, Time
from airq_app.web.rendering import create_page_translator, render_page
from airq_app.web.view import build_url
from airq_core.bulletin import amending
from airq_core.bulletin.bulletin import Bulletin, BulletinVersion, load_bulletin
from airq_core.export.xlsx import XLSX_MEDIA_TYPE
from airq_core.i18n.messages import Message

router = APIRouter()
AqiValue = Annotated[int, Field(ge=0, le=500)]
OptionalLevel = Annotated[Annotated[int, Field(ge=1, le=6)] | None, BeforeValidator(lambda text: text or None)]
# The `BulletinVersion` that a page showed. With that class in place of `Any`, FastAPI would expect a request body.
VersionParameter = Annotated[Any, PlainValidator(BulletinVersion.from_string)]
BulletinChange = Callable[[Connection, Bulletin], None]


class CellsForm(BaseModel):
    """The fields that select grid cells: one day of one or more issues."""

    city: CityName = ""  # the bulletin's name; by default the city of the first issue
    issue: list[PositiveId] = Field(min_length=1)
    day: Time
    seen: int = 0  # the ID of the last amendment on the page
    author: PersonName
    reason: SingleLineText

    def to_cell_edit(self) -> amending.CellEdit:
        return amending.CellEdit(self.issue, self.day, self.seen, self.author, self.reason)


class AmendmentForm(CellsForm):
    low: AqiValue
    high: AqiValue
    level: OptionalLevel = None
    primary: list[Literal["pm25", "pm10", "so2", "no2", "co", "o3"]] = []
    dust: bool = False


class CarryForm(BaseModel):
    city: CityName
    version: VersionParameter
    amendment: list[PositiveId] = []
    author: PersonName


class ParagraphForm(BaseModel):
    city: CityName
    version: VersionParameter
    text: MultilineText = ""
    author: PersonName
    generated: bool = False  # restores the generated paragraph


@dataclass(frozen=True)
class EditorState:
    """What the page shows of an edit in progress: the open cell and, after a rejection, the input and the error."""

    cities: Sequence[str] = ()
    day: datetime | None = None
    previous_version: BulletinVersion | None = None  # of the page from which the editor was opened
    submitted_form: CellsForm | None = None
    draft_paragraph: str | None = None
    error: str | None = None

    @property
    def is_withdrawal(self) -> bool:
        """Whether the rejected form was a withdrawal. The editor then offers nothing but to withdraw."""
        return self.submitted_form is not None and not isinstance(self.submitted_form, AmendmentForm)


@router.get("/bulletin")
def show_bulletin_page(
    request: Request,
    context: CurrentContext,
    city: CityName = "",
    issue: PositiveId | None = None,
    edit: CityName = "",
    day: Time | None = None,
    since: VersionParameter = None,
) -> Response:
    """Render the current bulletin of the city or group `city`, or the bulletin of the past `issue`.

    `edit` and `day` name the cell whose editor is open, and `since` is the version that the forecaster last saw.
    """
    name = context.resolve_name_or_default(city)
    if name is None:
        return render_page(request, "empty", section="bulletin")
    return _render_bulletin(request, context, name, EditorState([edit], day, previous_version=since), issue_id=issue)


@router.get("/bulletin.csv")
def download_bulletin_csv(
    request: Request,
    context: CurrentContext,
    city: CityName,
    issue: PositiveId | None = None,
    version: VersionParameter = None,
) -> Response:
    """Respond with a CSV row for each city and day of the current bulletin, or of a past `issue` or `version`."""
    formatter = _require_formatter(request, context, city, issue, version)
    table = pd.DataFrame(build_day_rows(formatter))
    return build_csv_response(table, f"bulletin-{formatter.bulletin.file_label}", for_excel=True)


@router.get("/bulletin.xlsx")
def download_bulletin_workbook(
    request: Request,
    context: CurrentContext,
    city: CityName,
    issue: PositiveId | None = None,
    version: VersionParameter = None,
) -> Response:
    """Respond with the Excel workbook of the current bulletin, or of a past `issue` or `version`."""
    formatter = _require_formatter(request, context, city, issue, version)
    headers = build_attachment_header(f"bulletin-{formatter.bulletin.file_label}.xlsx")
    return Response(build_workbook(formatter), 200, headers, XLSX_MEDIA_TYPE)


@router.get("/bulletin/superseded")
def is_superseded(context: CurrentContext, city: CityName, version: VersionParameter) -> bool:
    """Return whether the bulletin of `city` has changed since `version`. An open page polls this."""
    name = context.resolve_name(city)
    cities = context.resolve_cities(city)
    with context.database.read() as connection:
        current_version = BulletinVersion.load_current(connection, name, cities, context.clock())
    return not version.has_same_content(current_version)


@router.post("/bulletin")
def submit_amendment(request: Request, context: CurrentContext, form: Annotated[AmendmentForm, Form()]) -> Response:
    """Save the range, level and primary pollutants in `form` as an amendment to the selected cells.

    Dust makes PM10 the primary pollutant, unless it already is one.
    """

    def amend_cells(connection: Connection, bulletin: Bulletin) -> None:
        primary = ["pm10"] if form.dust and "pm10" not in form.primary else form.primary
        prediction = amending.create_validated_prediction(form.low, form.high, form.level, primary)
        amending.amend_cells(connection, bulletin, form.to_cell_edit(), prediction, is_dust=form.dust)

    return _apply_cell_change(request, context, form, amend_cells)


@router.post("/bulletin/withdraw")
def submit_withdrawal(request: Request, context: CurrentContext, form: Annotated[CellsForm, Form()]) -> Response:
    """Withdraw the amendments of the cells that `form` selects, which restores the model's forecast."""
    return _apply_cell_change(request, context, form, partial(amending.withdraw_amendments, edit=form.to_cell_edit()))


@router.post("/bulletin/carry")
def submit_carry(request: Request, context: CurrentContext, form: Annotated[CarryForm, Form()]) -> Response:
    """Copy the amendments that `form` selects from earlier issues into the current ones."""

    def carry_amendments(connection: Connection, bulletin: Bulletin) -> None:
        amending.check_issues_are_current(bulletin, form.version.issue_ids)
        amending.carry_amendments(connection, bulletin, form.amendment, form.author)

    return _apply_change(request, context, context.resolve_name(form.city), carry_amendments, EditorState())


@router.post("/bulletin/paragraph")
def submit_paragraph(request: Request, context: CurrentContext, form: Annotated[ParagraphForm, Form()]) -> Response:
    """Save `form.text` as the regional paragraph, or restore the generated paragraph if `form.generated` is set."""

    def rewrite_paragraph(connection: Connection, bulletin: Bulletin) -> None:
        text = "" if form.generated else form.text
        amending.rewrite_paragraph(connection, bulletin, text, form.author, form.version)

    editor = EditorState(draft_paragraph=form.text)
    return _apply_change(request, context, context.resolve_name(form.city), rewrite_paragraph, editor)


def _apply_cell_change(request: Request, context: AppContext, form: CellsForm, change: BulletinChange) -> Response:
    """Call `_apply_change` for the bulletin that holds the cells of `form`. A rejection reopens their editor."""
    with context.database.read() as connection:
        cities = [require_published_issue(connection, issue_id).city for issue_id in form.issue]
    name = context.resolve_name(form.city or cities[0])
    return _apply_change(request, context, name, change, EditorState(cities, form.day, submitted_form=form))


def _apply_change(
    request: Request, context: AppContext, name: str, change: BulletinChange, editor: EditorState
) -> Response:
    """Apply `change` to the current bulletin `name` in one transaction, and redirect to its page.

    If the change is rejected, render the page with the error and the input in `editor`, as a 409 or a 422.
    """
    cities = context.resolve_cities(name)
    try:
        with context.database.write() as connection:
            version = BulletinVersion.load_current(connection, name, cities, context.clock())
            bulletin = load_bulletin(connection, name, cities, version, include_details=False)
            if bulletin is None:
                raise create_no_forecast_error(name)
            change(connection, bulletin)
    except amending.RejectedChangeError as error:
        status = 409 if isinstance(error, amending.EditConflictError) else 422
        return _render_bulletin(request, context, name, replace(editor, error=str(error)), status=status)
    return RedirectResponse(build_url("/bulletin", city=name), 303)


def _render_bulletin(
    request: Request,
    context: AppContext,
    name: str,
    editor: EditorState,
    *,
    issue_id: int | None = None,
    status: int = 200,
) -> Response:
    """Render the page of the current bulletin `name`, or of the past issue `issue_id`, with the state `editor`."""
    return render_page(
        request,
        "bulletin",
        status,
        name=name,
        formatter=_load_formatter(request, context, name, issue_id),
        city=name,
        watched=context.list_watched_cities(),
        issue_id=issue_id,
        editor=editor,
        SUPERSEDED_NOTICE=SUPERSEDED_NOTICE,
    )


def _require_formatter(
    request: Request, context: AppContext, city: str, issue_id: int | None, version: BulletinVersion | None
) -> BulletinFormatter:
    """Resolve `city` and call `_load_formatter`. Raise a 404 if there is no daily forecast."""
    formatter = _load_formatter(request, context, context.resolve_name(city), issue_id, version)
    if formatter is None:
        raise create_no_forecast_error(city)
    return formatter


def _load_formatter(
    request: Request, context: AppContext, name: str, issue_id: int | None, version: BulletinVersion | None = None
) -> BulletinFormatter | None:
    """Load the bulletin `name` and its warning colours into a formatter, or return None without a daily forecast.

    The bulletin is the one that was current in the request's view, unless a past `issue_id` or a `version` is given.
    """
    loader = create_formatter_loader(request, context, name, request.state.view.as_of)
    with context.database.read() as connection:
        if issue_id is None:
            return loader.load_bulletin(connection, version)
        if require_published_issue(connection, issue_id, name).resolution != "daily":
            raise HTTPException(422, Message("web.issue_not_daily", id=issue_id))
        return loader.load_bulletin(connection, version, past_issue_id=issue_id)


def create_formatter_loader(request: Request, context: AppContext, name: str, as_of: datetime) -> FormatterLoader:
    """Create the loader of what was known at `as_of` about the canonical `name`, in the language of `request`."""
    translator = create_page_translator(request)
    cities = context.resolve_cities(name)
    return FormatterLoader(context.settings, context.get_gazetteer(), translator, name, cities, as_of)


def create_no_forecast_error(name: str) -> HTTPException:
    return HTTPException(404, Message("web.no_daily_forecast", city=name))
