"""Run the fitted members, isolating failures so that one model or one city cannot stop the others."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import BASELINE, EVERY_CITY, Resolution
from airq_core.errors import InsufficientDataError, ModelUnavailableError
from airq_core.history import History
from airq_core.history.guidance import GuidanceSource
from airq_core.i18n.messages import Message, join_sentences
from airq_core.models.contract import Model

log = logging.getLogger(__name__)

FitKey = tuple[str, str]  # a model's name, and a city or EVERY_CITY
MAX_ERROR_TEXT_LENGTH = 260


@dataclass(frozen=True)
class SkipReason:
    """Why a model gave no forecast."""

    reason: str
    broken: bool = False  # a fault, as opposed to a lack of history or weather
    is_fit_after_origin: bool = False  # it has fits, but all were trained on data from after the origin

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        """Describe `error`. Everything but an InsufficientDataError counts as a fault."""
        if isinstance(error, ModelUnavailableError):
            return cls(str(error), broken=not isinstance(error, InsufficientDataError))
        failure = Message("member.failed", kind=type(error).__name__)
        return cls(join_sentences(failure, str(error)[:MAX_ERROR_TEXT_LENGTH]), broken=True)


@dataclass(frozen=True)
class Ensemble:
    """The fits that serve at one time."""

    names: Sequence[str]  # of the members that should run, fitted or not
    models: Mapping[FitKey, Model]
    versions: Mapping[FitKey, int]
    skipped: Mapping[FitKey, SkipReason]  # why a member has no usable fit
    damaged: Sequence[FitKey] = ()  # the fits, or the blend, that are stored but can never be loaded

    @property
    def required_history_days(self) -> int:
        return max((model.requirements.forecast_days for model in self.models.values()), default=1)

    @property
    def required_guidance_days(self) -> int:
        return max((model.requirements.guidance_days for model in self.models.values()), default=0)

    def compute_guidance_ages(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> dict[str | None, NDArray]:
        """Return, by source, the [origin, city] age in hours of the guidance that the shared fits read.

        The key None is the weather.
        """
        shared_models = [model for model in self.models.values() if model.is_shared]
        names = {name for model in shared_models for name in model.guidance_sources}
        sources: dict[str | None, GuidanceSource] = {
            name: history.guidance.get_pollutant_source(name) for name in names
        }
        if any(model.uses_weather(city) for model in shared_models for city in cities):
            sources[None] = history.guidance.weather
        return {name: source.get_value_ages(origins, cities, resolution) for name, source in sources.items()}


class MemberRun(NamedTuple):
    """The result of `run_members`."""

    forecasts: dict[str, Forecast]  # by member, for all cities and published leads; NaN where it gave no value
    updated: dict[FitKey, Model]  # the fits that `Model.update` changed, as of the last origin
    skipped: dict[FitKey, SkipReason]  # by member and city


def run_members(
    models: Mapping[FitKey, Model],
    history: History,
    cities: Sequence[str],
    origins: pd.DatetimeIndex,
    resolution: Resolution,
) -> MemberRun:
    """Run `replay_model` with each of `models`, for those of `cities` that it serves and that `history` has.

    A model that does not forecast at `resolution` is ignored. A failure is recorded in `skipped`, and never raised.
    """
    run = MemberRun(forecasts={BASELINE: Forecast.create_empty(resolution, origins, cities)}, updated={}, skipped={})
    stored_cities = [city for city in cities if city in history.cities]
    city_index = pd.Index(cities)
    for (name, fit_city), model in models.items():
        served_cities = [city for city in stored_cities if fit_city in (city, EVERY_CITY)]
        if resolution not in model.variables or not served_cities:
            continue
        if name not in run.forecasts:
            run.forecasts[name] = Forecast.create_empty(resolution, origins, cities)
        for batch_cities, outcome in _run_with_city_retries(model, history, served_cities, origins, resolution):
            if isinstance(outcome, SkipReason):
                run.skipped.update({(name, city): outcome for city in batch_cities})
                continue
            forecast, updated_model = outcome
            target_index = (slice(None), city_index.get_indexer(list(batch_cities)))
            run.forecasts[name].fill_from_columns(forecast.get_columns(), forecast.leads, target_index)
            if updated_model is not model:
                run.updated[name, fit_city] = updated_model
    return run


def _run_with_city_retries(
    model: Model, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
) -> Iterator[tuple[Sequence[str], tuple[Forecast, Model] | SkipReason]]:
    """Run `model` for all `cities` together, or each alone after an unexpected error that one of them may have caused.

    Yields each group of cities with its result of `replay_model`, or with the reason for its failure.
    """
    try:
        reads_all_cities = model.is_shared or model.requirements.reads_other_cities
        model_history = history if reads_all_cities else _select_cities(history, cities)
        yield cities, replay_model(model, model_history, cities, origins, resolution)
    except Exception as error:  # a model's library may raise anything, and the run must continue
        log.debug("%s failed", model.name, exc_info=True)
        if len(cities) == 1 or isinstance(error, ModelUnavailableError):
            yield cities, SkipReason.from_error(error)
        else:
            for city in cities:
                yield from _run_with_city_retries(model, history, [city], origins, resolution)


def replay_model(
    model: Model, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
) -> tuple[Forecast, Model]:
    """Forecast from ascending `origins`, updating `model` at each. Return the forecast and the last updated model.

    `model` itself is not modified.

    Raises:
        ValueError: If a forecast value is negative or infinite.
    """
    if type(model).update is Model.update:  # it never changes, so one call serves all origins
        forecast = model.predict(history, cities, origins, resolution)
    else:
        forecast = model.create_empty_forecast(resolution, origins, cities)
        for index, origin in enumerate(origins.to_pydatetime()):
            origin_history = history.until(origin)
            origin_slice = slice(index, index + 1)
            model = model.update(origin_history)
            part = model.predict(origin_history, cities, origins[origin_slice], resolution)
            forecast.fill_from_columns(part.get_columns(), part.leads, (origin_slice, slice(None)))
    if np.isinf(forecast.value).any() or (forecast.value < 0).any():
        raise ValueError("its forecast holds negative or infinite values")
    return forecast, model


def _select_cities(history: History, cities: Sequence[str]) -> History:
    """Return a history with only the observations, guidance and emissions of `cities`."""
    indices = pd.Index(history.cities).get_indexer(list(cities))
    hourly = replace(history.hourly, cities=tuple(cities), values=history.hourly.values[:, indices])
    daily = replace(history.daily, cities=tuple(cities), values=history.daily.values[:, indices])
    emissions = history.emissions[history.emissions["city"].isin(cities)]
    return History(history.end, hourly, daily, history.guidance.select_places(cities), emissions, places=history.places)
