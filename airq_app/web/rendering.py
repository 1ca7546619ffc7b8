"""Set up the Jinja environment, and render pages in the visitor's language."""

import re
from collections.abc import Collection
from datetime import datetime
from functools import partial
from math import isnan, nan
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from airq_app.web.assets import get_asset_url
from airq_app.web.credits import list_credits
from airq_app.web.navigation import PLACE_SPECIFIC_PARAMETERS, TIME_SPECIFIC_PARAMETERS, find_navigation_targets
from airq_app.web.page_translator import PageTranslator
from airq_app.web.progress import load_service_progress
from airq_app.web.search import render_search_options
from airq_app.web.view import PageView, build_url, format_time_parameter
from airq_core.aqi.levels import LEVELS, get_aqi_level
from airq_core.clock import DAY
from airq_core.domain.basemap import BASEMAP_CREDIT
from airq_core.domain.places import quote_for_shell
from airq_core.domain.variables import LABELS, POLLUTANTS, THRESHOLDS, UNITS
from airq_core.i18n.catalogue import LANGUAGES, Language
from airq_core.i18n.formatting import format_probability
from airq_core.i18n.messages import Message, split_sentences
from airq_core.i18n.translator import Translator
from airq_core.settings.root import Settings
from airq_core.store.issues import is_forecast_stale, is_made_without_weather

LANGUAGE_COOKIE = "airq_language"
LANGUAGE_COOKIE_MAX_AGE_SECONDS = 365 * 86400
MISSING_TEXT = "—"


def format_number(value: float | None, decimals: int = 0, sign: str = "") -> str:
    """Format `value` with thousands separators and a true minus sign, or as a dash if it is None or NaN.

    With `sign="+"`, positive values get a plus sign.
    """
    if value is None or isnan(value):
        return MISSING_TEXT
    return f"{value:{sign}z,.{decimals}f}".replace("-", "−")


def format_concentration(value: float, pollutant: str) -> str:
    """Format `value` as `format_number` does, with one decimal for CO and none for other pollutants."""
    return format_number(value, 1 if pollutant == "co" else 0)


def format_percent(fraction: float | None, sign: str = "") -> str:
    """Format `fraction` as a whole percentage, or as a dash if it is None or NaN."""
    return MISSING_TEXT if fraction is None or isnan(fraction) else format_number(100 * fraction, 0, sign) + "%"


def format_optional_probability(probability: float | None) -> str:
    """Format `probability` with `format_probability`, or as a dash if it is None or NaN."""
    return MISSING_TEXT if probability is None or isnan(probability) else format_probability(probability)


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "format_number": format_number,
    "format_concentration": format_concentration,
    "format_percent": format_percent,
    "format_probability": format_optional_probability,
    "quote_for_shell": quote_for_shell,
    "split_sentences": split_sentences,
}
TEMPLATES.tests |= {
    "stale": is_forecast_stale,
    "without_weather": is_made_without_weather,
    "message": lambda text: isinstance(text, Message),
}
TEMPLATES.globals |= {
    "build_url": build_url,
    "get_aqi_level": get_aqi_level,
    "get_asset_url": get_asset_url,
    "is_forecast_stale": is_forecast_stale,
    "map": map,
    "zip": zip,
    "BASEMAP_CREDIT": BASEMAP_CREDIT,
    "DAY": DAY,
    "LABELS": LABELS,
    "LEVELS": LEVELS,
    "NAN": nan,
    "POLLUTANTS": POLLUTANTS,
    "THRESHOLDS": THRESHOLDS,
    "UNITS": UNITS,
}


def create_page_translator(request: Request) -> PageTranslator:
    """Create a translator for the language of `choose_language`."""
    context = request.app.state.context
    return PageTranslator(choose_language(request, context.settings), context.clock(), context.get_place)


def choose_language(request: Request, settings: Settings, default: Language = "zh") -> Language:
    """Return the first supported language of: `?lang=`, the cookie, the settings, the browser, `default`."""
    # Browsers list their languages in order of preference.
    browser_languages = re.findall(r"(?:^|,)\s*([a-z]+)", request.headers.get("accept-language", "").lower())
    candidates: list[Any] = [
        request.query_params.get("lang"),
        request.cookies.get(LANGUAGE_COOKIE),
        settings.dashboard.language,
        *browser_languages,
    ]
    return next((candidate for candidate in candidates if candidate in LANGUAGES), default)


def render_unauthorized(request: Request) -> Response:
    """Render a 401 without reading the store: a page for a browser, and one line for any other client."""
    settings = request.app.state.context.live_settings.reload_config().settings
    is_browser = "text/html" in request.headers.get("accept", "")
    _ = Translator(choose_language(request, settings, "zh" if is_browser else "en"))
    if is_browser:
        return HTMLResponse(TEMPLATES.get_template("unauthorized.html").render(_=_), 401)
    return PlainTextResponse(_("Give dashboard.secret as the password, with any user name."), 401)


def render_page(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Render `template`.html with `values` and the variables of all pages. Save a `?lang=` choice in a cookie."""
    context = request.app.state.context
    translator = create_page_translator(request)

    # An error can be raised before `parse_view` has run.
    view = values.get("view") or getattr(request.state, "view", PageView(translator.now))
    path = request.scope["path"]

    def get_query_without(names: Collection[str]) -> dict[str, str]:
        """Return the current page's query parameters, except `names`."""
        return {name: value for name, value in request.query_params.items() if name not in names}

    def build_current_url(**changes: Any) -> str:
        """Return the URL of the current page, with `changes` applied to its query parameters. None removes one."""
        return build_url(path, **dict(request.query_params) | changes)

    def build_time_url(at: datetime | None) -> str:
        """Return the URL of the current page as of `at`, or for the present if `at` is None."""
        changes = {"at": format_time_parameter(at)} if at else {"outcome": None}
        return build_url(path, **get_query_without(TIME_SPECIFIC_PARAMETERS) | changes)

    common_values = {
        "_": translator,
        "now": translator.now,
        "is_error": status >= 400,
        "is_replay": context.is_replay,
        "settings_problems": context.settings_problems,
        "city": None,
        "watched": [],
        "view": view,
        "search_parameters": get_query_without(PLACE_SPECIFIC_PARAMETERS) | view.parameters,
        "time_form_parameters": get_query_without(TIME_SPECIFIC_PARAMETERS),
        "build_current_url": build_current_url,
        "build_time_url": build_time_url,
        "find_navigation_targets": partial(find_navigation_targets, context),
        "list_credits": partial(list_credits, context, translator),
        "load_service_progress": partial(load_service_progress, context),
        "render_search_options": partial(render_search_options, context),
    }
    html = TEMPLATES.get_template(f"{template}.html").render(common_values | values)
    response = HTMLResponse(html, status)
    if request.query_params.get("lang") in LANGUAGES:
        response.set_cookie(
            LANGUAGE_COOKIE, translator.language, max_age=LANGUAGE_COOKIE_MAX_AGE_SECONDS, httponly=True
        )
    return response
