"""The page that splits a change into weather and the rest, and its CSV downloads. Fits run in the background."""

from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any, Literal

import pandas as pd
from fastapi import APIRouter, Depends, HTTPException, Request, Response

from airq_app.web.context import CurrentContext
from airq_app.web.downloads import build_csv_response
from airq_app.web.page_translator import PageTranslator
from airq_app.web.parameters import CityName, OptionalTime
from airq_app.web.rendering import create_page_translator, render_page
from airq_app.web.reporting.normalization_charts import build_series_figures, build_split_figure
from airq_app.web.view import CurrentView
from airq_core.assessment.change import Period
from airq_core.assessment.loading import normalize_stored_city
from airq_core.assessment.normalization import CityNormalization
from airq_core.assessment.period_changes import MAX_SHORT_PERIOD_DAYS, PlaceChange, split_place_changes
from airq_core.clock import floor_day, floor_hour
from airq_core.domain.variables import LABELS, POLLUTANTS, UNITS
from airq_core.export.normalized import build_change_table, build_normalized_table
from airq_core.i18n.messages import Message
from airq_core.store.batches import get_batch_counts

router = APIRouter()
FIT_TIMEOUT_SECONDS = 0.5  # after this, the page says that the fit is running, and reloads itself
RELOAD_SECONDS = 2
Pollutant = Literal["pm25", "pm10", "so2", "no2", "co", "o3"]


@dataclass(frozen=True)
class NormalizationRequest:
    """The query parameters that the page and its downloads share, with the fits of their cities."""

    name: str  # of a city, a province or a group
    cities: list[str]
    start: datetime | None
    end: datetime | None
    as_of: datetime
    fits: Future[dict[str, CityNormalization]]  # by city

    @property
    def is_group(self) -> bool:
        return self.cities != [self.name]

    def get_period(self) -> Period:
        """Return the chosen period. By default it ends on the last normalized day, and starts on 1 January."""
        all_series = [series for fit in self.fits.result().values() for series in fit.series.values()]
        newest_day = max((series.normalized.dropna().index[-1] for series in all_series), default=self.as_of)
        last = floor_day(self.end or max(pd.Timestamp(newest_day).to_pydatetime(), self.start or datetime.min))
        return Period(floor_day(self.start or datetime(last.year, 1, 1)), last)

    def split_changes(self, pollutant: str) -> list[PlaceChange]:
        """Return the changes of `pollutant` in the chosen period, for each city and for their group."""
        groups = {self.name: self.cities} if self.is_group else {}
        return split_place_changes(self.fits.result(), groups, pollutant, self.get_period())


def _request_normalization(
    request: Request,
    context: CurrentContext,
    view: CurrentView,
    city: CityName = "",
    start: OptionalTime = None,
    end: OptionalTime = None,
) -> NormalizationRequest | None:
    """Start fitting the chosen cities, unless the stored data is unchanged since their last fit. None if no city."""
    name = context.resolve_name_or_default(city)
    if name is None:
        return None
    if start and end and end < floor_day(start):
        raise HTTPException(422, Message("web.end_before_start"))
    cities = context.resolve_cities(name)
    as_of = floor_hour(view.as_of)

    def fit_cities() -> dict[str, CityNormalization]:
        with context.database.read() as connection:
            return {city: normalize_stored_city(connection, city, as_of) for city in cities}

    with context.database.read() as connection:
        key = (tuple(cities), as_of, get_batch_counts(connection))
    fits = request.app.state.background.request_result(key, fit_cities)
    return NormalizationRequest(name, cities, start, end, as_of, fits)


CurrentRequest = Annotated[NormalizationRequest | None, Depends(_request_normalization)]


@router.get("/normalized")
def show_normalization_page(
    request: Request, context: CurrentContext, selection: CurrentRequest, variable: Pollutant = "pm25"
) -> Response:
    """Render the split of the period's change and the normalized series, or a notice while the fit is running."""
    if selection is None:
        return render_page(request, "empty", section="reports")
    values: dict[str, Any] = {"city": selection.name, "watched": context.list_watched_cities(), "variable": variable}
    if wait([selection.fits], FIT_TIMEOUT_SECONDS).not_done:
        response = render_page(request, "normalization", is_pending=True, **values)
        response.headers["Refresh"] = str(RELOAD_SECONDS)
        return response
    results = _build_results(create_page_translator(request), selection, variable)
    return render_page(request, "normalization", is_pending=False, **values, **results)


@router.get("/normalized.csv")
def download_normalized_csv(selection: CurrentRequest) -> Response:
    """Respond with the cities' whole series, in the columns of `airq export normalized`."""
    if selection is None:
        raise HTTPException(422, Message("web.single_city_required"))
    fits = selection.fits.result()
    tables = [build_normalized_table(city, fit, datetime.min, datetime.max) for city, fit in fits.items()]
    return build_csv_response(pd.concat(tables), f"normalized-{selection.name}", for_excel=True)


@router.get("/change.csv")
def download_change_csv(selection: CurrentRequest) -> Response:
    """Respond with the split of every pollutant's change, in the columns of `airq export change`."""
    if selection is None:
        raise HTTPException(422, Message("web.single_city_required"))
    table = build_change_table([change for name in POLLUTANTS for change in selection.split_changes(name)])
    first, last = selection.get_period()
    return build_csv_response(table, f"change-{selection.name}-{first:%Y%m%d}-{last:%Y%m%d}", for_excel=True)


def _build_results(_: PageTranslator, selection: NormalizationRequest, variable: str) -> dict[str, Any]:
    """Return the template's values: the changes of `variable`, and rows for a group's cities or a city's pollutants."""
    period = selection.get_period()
    pollutants = [variable] if selection.is_group else POLLUTANTS
    changes = [change for pollutant in pollutants for change in selection.split_changes(pollutant)]
    main_changes = [change for change in changes if (change.name, change.pollutant) == (selection.name, variable)]
    rows = [
        (_.format_place(change.name) if selection.is_group else LABELS[change.pollutant], change)
        for change in changes
        if change.baseline == "previous_year"
    ]
    splits = {label: change.split for label, change in rows if change.split}
    series = next((change.series for change in main_changes if change.series), None)
    return {
        "period": period,
        "is_group": selection.is_group,
        "is_short_period": period.day_count <= MAX_SHORT_PERIOD_DAYS,
        "main_changes": main_changes,
        "rows": rows,
        "split_figure": build_split_figure(_, list(splits), list(splits.values())) if splits else None,
        "series_figures": build_series_figures(_, series, period, UNITS[variable]) if series else None,
        "weather_fields": sorted({name for fit in selection.fits.result().values() for name in fit.weather_fields}),
    }
