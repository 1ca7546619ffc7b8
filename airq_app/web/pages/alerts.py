"""The alerts page: episodes, the delivery of their messages, and acknowledgement."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from airq_app.web.context import CurrentContext
from airq_app.web.parameters import CityName, PersonName, PositiveId
from airq_app.web.rendering import render_page
from airq_app.web.view import CurrentView, build_url
from airq_core.alerts.wording import CHANGE_LABELS
from airq_core.domain.episode import COLOURS_BY_RANK
from airq_core.store.alerts import acknowledge_episode, list_episodes

router = APIRouter()
EPISODES_PER_PAGE = 20


class AcknowledgementForm(BaseModel):
    alert: PositiveId  # the episode's ID
    seen: PositiveId | None = None  # the ID of the episode's last event on the page
    name: PersonName
    city: CityName = ""  # the page's filter, to return to


@router.get("/alerts")
def show_alerts_page(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    city: CityName = "",
    state: Literal["all", "open"] = "all",
    page: PositiveId = 1,
    risen: PositiveId | None = None,
) -> Response:
    """Render one page of alert episodes, open ones first, filtered by `city` and `state`.

    A past view shows them as they stood then.

    `risen` is the ID of an episode whose acknowledgement was just rejected because its severity had risen.
    """
    cities = context.resolve_cities(city) if city else None
    offset = (page - 1) * EPISODES_PER_PAGE
    with context.database.read() as connection:
        episodes = list_episodes(
            connection,
            cities,
            only_open=state == "open",
            open_first=True,
            limit=EPISODES_PER_PAGE + 1,
            offset=offset,
            as_of=view.as_of if view.is_past else None,
        )
    return render_page(
        request,
        "alerts",
        city=context.resolve_name(city) if city else None,
        watched=context.list_watched_cities(),
        state=state,
        COLOURS_BY_RANK=COLOURS_BY_RANK,
        CHANGE_LABELS=CHANGE_LABELS,
        episodes=episodes[:EPISODES_PER_PAGE],
        risen_episode_id=risen,
        page=page,
        has_more=len(episodes) > EPISODES_PER_PAGE,
    )


@router.post("/alerts")
def acknowledge_alert(context: CurrentContext, form: Annotated[AcknowledgementForm, Form()]) -> Response:
    """Acknowledge an episode, unless it has risen since the event `form.seen`, and redirect to its entry."""
    with context.database.write() as connection:
        is_accepted = acknowledge_episode(connection, form.alert, form.name, context.clock(), form.seen)
    url = build_url("/alerts", city=form.city or None, risen=None if is_accepted else form.alert)
    return RedirectResponse(f"{url}#alert-{form.alert}", 303)
