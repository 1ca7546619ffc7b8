"""Forecast again under a `Scenario`. Everything here only reads the store, so no scenario is ever on record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from airq_core.clock import floor_hour
from airq_core.domain.forecast import Forecast
from airq_core.domain.scenario import Scenario
from airq_core.domain.variables import PUBLISHED, Resolution
from airq_core.errors import UsageError
from airq_core.forecasting.issuing import load_hourly_forecasts
from airq_core.forecasting.loading import list_member_names, load_ensemble, load_ensemble_history
from airq_core.forecasting.members import Ensemble
from airq_core.forecasting.publication import Publication
from airq_core.history import History
from airq_core.history.guidance.scenario import apply_scenario, list_forecast_sources
from airq_core.i18n.messages import Message
from airq_core.settings.root import Settings
from airq_core.tabular.schemas import to_beijing_times


@dataclass(frozen=True)
class ScenarioStart:
    """The origin of a scenario, and the limits on the guidance that it reads."""

    resolution: Resolution
    origin: datetime
    live_time: datetime | None = None  # see `Issue.live_time`
    last_batch_id: int | None = None  # later fetches and imports are not read, unless the scenario names a source


def run_scenario(
    connection: Connection, settings: Settings, cities: Sequence[str], start: ScenarioStart, scenario: Scenario
) -> Forecast:
    """Return what would have been published for `cities` from `start` under `scenario`.

    Raises:
        UsageError: If no model reads the guidance that `scenario` changes, or its source had no forecast.
    """
    origin = floor_hour(start.origin)
    resolution = start.resolution
    member_names = list_member_names(resolution)
    ensemble, blend = load_ensemble(connection, settings.models, member_names, cities, origin, resolution)
    last_batch_id = None if scenario.source else start.last_batch_id
    history = load_ensemble_history(
        connection, ensemble, cities, origin, live_time=start.live_time, last_batch_id=last_batch_id
    )
    if scenario != Scenario():
        _check_scenario_has_effect(scenario, ensemble, history, cities)
    history = replace(history, guidance=apply_scenario(history.guidance, scenario, origin))
    as_of = start.live_time or origin
    hourly_forecasts = load_hourly_forecasts(connection, cities, origin, as_of) if resolution == "daily" else None
    overrides = settings.models.published.get_overrides(resolution)
    publication = Publication.from_ensemble(
        ensemble, blend, overrides, history, cities, to_beijing_times([origin]), resolution, hourly_forecasts
    )
    return publication.forecasts[PUBLISHED]


def _check_scenario_has_effect(scenario: Scenario, ensemble: Ensemble, history: History, cities: Sequence[str]) -> None:
    """Raise `UsageError` if the forecast cannot respond to `scenario`, since an equal result would mislead."""
    guidance = history.guidance.select_places(cities)
    time = f"{history.end:%Y-%m-%d %H:%M}"
    sources = list_forecast_sources(guidance, history.end)
    if not sources:
        raise UsageError(Message("scenario.no_forecast_weather", time=time))
    if scenario.source and scenario.source not in sources:
        raise UsageError(Message("scenario.unknown_source", name=scenario.source, time=time, names=sources))

    models = ensemble.models.values()
    weather_places = guidance.weather.find_places_with_forecast(history.end)
    reads_weather = any(model.uses_weather(place) for model in models for place in weather_places)
    read_sources = {source for model in models for source in model.guidance_sources}
    if scenario.source in guidance.pollutant_source_names and scenario.source not in read_sources:
        raise UsageError(Message("scenario.unread_source", name=scenario.source))
    changes_only_weather = scenario.wind_factor != 1 or scenario.source in guidance.weather_source_names
    if not reads_weather and (changes_only_weather or read_sources.isdisjoint(sources)):
        raise UsageError(Message("scenario.weather_unread", time=time))
