"""Issue forecasts: compute and store those of every member and external source, and the published one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection

from airq_core.clock import HOUR, floor_hour
from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import PUBLISHED, Resolution
from airq_core.forecasting.attribution import USUAL_LEVEL_DAYS, attribute_publication
from airq_core.forecasting.external_forecasts import build_external_forecasts
from airq_core.forecasting.loading import list_member_names, load_ensemble, load_ensemble_history
from airq_core.forecasting.model_names import validate_blended_sources
from airq_core.forecasting.provenance import Provenance
from airq_core.forecasting.publication import Publication
from airq_core.history import History
from airq_core.i18n.messages import Message
from airq_core.models.dust.upwind import find_upwind_cities
from airq_core.models.saving import dump_model
from airq_core.settings.root import Settings
from airq_core.store.database import Database
from airq_core.store.explanations import get_last_batch_id, save_explanations
from airq_core.store.fits import save_rolled_fit
from airq_core.store.forecasts import save_forecast
from airq_core.store.issues import (
    IssueMode,
    choose_replay_modes,
    find_newest_issues,
    is_forecast_stale,
    preload_forecasts,
)
from airq_core.store.trainings import mark_training_due
from airq_core.tabular.schemas import to_beijing_times

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IssuingResult:
    """The outcome of `issue_forecasts`."""

    resolution: Resolution
    origin: datetime
    cities: list[str]  # that have a published forecast from this origin
    new_cities: list[str]  # for which an identical forecast was not already stored
    rerun_cities: list[str]  # whose new forecast was stored as a rerun, so that the live one stays in force
    fallbacks: dict[str, str]  # by city: the label of a degraded forecast
    problems: dict[str, str]  # by city: why it has no forecast


class LabelledForecast(NamedTuple):
    """One model's forecast, with the label and the details that are stored for each city."""

    forecast: Forecast
    fallbacks: dict[str, str]
    details: dict[str, dict[str, Any]]


def issue_forecasts(
    database: Database,
    settings: Settings,
    cities: Sequence[str],
    resolution: Resolution,
    origin: datetime,
    now: datetime,
    *,
    replay: bool = False,
) -> IssuingResult:
    """Forecast `cities` with the fits that serve at `origin`, and store the forecasts and any updated fits.

    `origin` is floored to the hour. A forecast is stored for each member, each external source and the blend, and
    repeating a call stores nothing new. A live run also reads guidance issued up to `now`, and schedules training for
    damaged fits. A `replay` of a past origin does neither. A published daily issue is stored with its contributions.
    """
    origin = floor_hour(origin)
    member_names = list_member_names(resolution)
    with database.read() as connection:
        validate_blended_sources(connection, settings.models)
        ensemble, blend = load_ensemble(connection, settings.models, member_names, cities, origin, resolution)
        extra_days = max(USUAL_LEVEL_DAYS - ensemble.required_history_days, 0) if resolution == "daily" else 0
        history = load_ensemble_history(connection, ensemble, cities, origin, extra_days, None if replay else now)
        last_batch_id = get_last_batch_id(connection)
        hourly_forecasts = load_hourly_forecasts(connection, cities, origin, now) if resolution == "daily" else None
    overrides = settings.models.published.get_overrides(resolution)
    publication = Publication.from_ensemble(
        ensemble, blend, overrides, history, cities, to_beijing_times([origin]), resolution, hourly_forecasts
    )
    rolled_fits = {ensemble.versions[key]: dump_model(model) for key, model in publication.member_run.updated.items()}
    labelled = label_forecasts(publication, settings.alerts.lost_after_hours * HOUR)
    contributions = dict(zip(cities, attribute_publication(publication), strict=True)) if resolution == "daily" else {}

    with database.write() as connection:
        if not replay:
            for model_name, city in ensemble.damaged:
                mark_training_due(connection, model_name, city)
        for version, data in rolled_fits.items():
            save_rolled_fit(connection, version, origin, data)
        modes = choose_replay_modes(connection, cities, resolution, origin) if replay else {}
        new_cities_by_model = {
            name: save_forecast(connection, name, forecast, now, modes=modes, fallbacks=fallbacks, details=details)
            for name, (forecast, fallbacks, details) in labelled.items()
        }
        if contributions:
            save_explanations(connection, origin, contributions, last_batch_id)

    _log_failed_members(publication)
    published = labelled[PUBLISHED]
    new_cities = new_cities_by_model[PUBLISHED]
    no_data_message = _describe_missing_observations(resolution, origin)
    return IssuingResult(
        resolution=resolution,
        origin=origin,
        cities=list(published.details),
        new_cities=new_cities,
        rerun_cities=[city for city in new_cities if modes.get(city) == IssueMode.RERUN],
        fallbacks=published.fallbacks,
        problems={city: no_data_message for city in cities if city not in published.details},
    )


def label_forecasts(publication: Publication, staleness_threshold: timedelta) -> dict[str, LabelledForecast]:
    """Return, by name, the forecasts to store for a single-origin `publication`: sources, members and `published`.

    Each comes with the label and the details of every city that has a published value; sources have neither.
    Observations older than `staleness_threshold` are labelled as stale.
    """
    published = publication.forecasts[PUBLISHED]
    history = publication.history
    city_indices = np.flatnonzero(np.isfinite(published.value[0]).any(axis=(1, 2))).tolist()
    provenances = {
        published.cities[index]: publication.build_provenance(0, index, staleness_threshold) for index in city_indices
    }
    external = build_external_forecasts(history, list(provenances), published.origins, published.resolution)
    labelled = {name: LabelledForecast(forecast, {}, {}) for name, forecast in external.items()}

    def collect_labels(build_label: Callable[[Provenance], str | None]) -> dict[str, str]:
        return {city: label for city, provenance in provenances.items() if (label := build_label(provenance))}

    staleness_labels = collect_labels(Provenance.build_staleness_label)
    for name in publication.weights:
        versions = {city: provenance.get_fit_version(name) for city, provenance in provenances.items()}
        member_details = {city: {"versions": {name: version}} for city, version in versions.items() if version}
        labelled[name] = LabelledForecast(publication.forecasts[name], staleness_labels, member_details)

    cities_with_weather = set(history.guidance.weather.find_places_with_forecast(published.origins[0].to_pydatetime()))
    triggers = publication.blend.get_triggers(publication.with_weather[0, city_indices])
    details = {}
    for index, (city, provenance) in enumerate(provenances.items()):
        source_names = [name for name, forecast in external.items() if np.isfinite(forecast.value[0, index]).any()]
        details[city] = provenance.build_details(triggers[index], city in cities_with_weather)
        details[city]["sources"] = source_names
    for city, upwind_cities in _find_dust_evidence(published, history, list(details)).items():
        details[city]["dust_upwind"] = upwind_cities
    labelled[PUBLISHED] = LabelledForecast(published, collect_labels(Provenance.build_fallback_label), details)
    return labelled


def _find_dust_evidence(published: Forecast, history: History, cities: list[str]) -> dict[str, list[tuple[str, int]]]:
    """Return the result of `find_upwind_cities` for each of `cities` for which the dust rule fires in `published`."""
    alerted_cities = set(compress(published.cities, (published.dust_alerts[0] == 1).any(axis=-1)))
    cities = [city for city in cities if city in alerted_cities]
    return dict(zip(cities, find_upwind_cities(history, cities, published.origins[0]), strict=True)) if cities else {}


def load_hourly_forecasts(
    connection: Connection, cities: Sequence[str], origin: datetime, as_of: datetime
) -> dict[str, Forecast]:
    """Return, by city, the newest published hourly forecast up to `origin` that was stored by `as_of`, unless stale."""
    newest_issues = find_newest_issues(connection, "hourly", as_of, cities, origin=origin)
    current_issues = [issue for issue in newest_issues.values() if not is_forecast_stale(issue, origin)]
    preload_forecasts(current_issues)
    return {issue.city: issue.forecast for issue in current_issues}


def _log_failed_members(publication: Publication) -> None:
    """Log a warning for each fit that failed to load or to run."""
    for (name, city), skip in {**publication.ensemble.skipped, **publication.member_run.skipped}.items():
        if skip.broken:
            log.warning("%s did not run%s. %s", name, f" for {city}" if city else "", skip.reason)


def _describe_missing_observations(resolution: Resolution, origin: datetime) -> Message:
    """Return the message for a city that has too few observations for a forecast from `origin`."""
    origin_text = f"{origin:%Y-%m-%d %H:%M}"
    if resolution == "hourly":
        return Message("forecast.no_hourly_observations", time=origin_text)
    return Message("forecast.no_observations", time=origin_text)
