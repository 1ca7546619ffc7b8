"""Run a backtest: replay the service's training and forecasting at past origins.

Its fits go to a temporary database, so it neither uses nor changes those of the service.
"""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import chain, compress, islice, pairwise
from pathlib import Path
from tempfile import gettempdir

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY, HOUR, floor_hour
from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import BASELINE, LEADS, PUBLISHED, RESOLUTIONS, Resolution
from airq_core.errors import AirqError, UsageError
from airq_core.forecasting.external_forecasts import build_external_forecasts
from airq_core.forecasting.loading import list_member_names, load_ensemble, load_ensemble_history
from airq_core.forecasting.publication import Publication
from airq_core.forecasting.weights import find_dominant_model
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.models.registry import MEMBERS, model_class
from airq_core.settings.models import ModelSettings
from airq_core.settings.urls import build_sqlite_url
from airq_core.store.cities import load_newest_observation_times
from airq_core.store.database import Database
from airq_core.store.fits import prune_fits
from airq_core.store.guidance.records import list_pollutant_sources
from airq_core.store.history import load_history
from airq_core.temporary_directory import create_temporary_directory
from airq_core.training.holdout import select_per_city_sample
from airq_core.training.train import TrainingSession
from airq_core.training.workers import create_local_executor

log = logging.getLogger(__name__)

VALID_YEARS = range(1990, 2101)
MAX_ORIGINS = 200_000  # over twenty years of hours
# The limits of one batch: the time from its first origin to its last, and cities × origins × leads.
MAX_BATCH_DURATION = 31 * DAY
MAX_BATCH_CASES = 100_000


@dataclass(frozen=True)
class BacktestPlan:
    """What to backtest, and at which origins. Invalid values raise `UsageError`."""

    resolution: Resolution
    model: str  # `published`, a member, or a source of guidance
    cities: Sequence[str]
    start: datetime
    end: datetime
    every: timedelta  # the interval between origins
    refit: timedelta | None  # the interval between fits. None: fit once, at the first origin
    fit_all_members: bool = True  # False: a member is fitted only for the cities where it has weight in `published`

    def __post_init__(self) -> None:
        if self.model in MEMBERS and self.resolution not in model_class(self.model).variables:
            choices = ", ".join([*list_member_names(self.resolution), PUBLISHED])
            raise UsageError(f"{self.model} makes no {self.resolution} forecasts. Choose from {choices}.")
        for time in (self.start, self.end):
            if time.year not in VALID_YEARS:
                raise UsageError(
                    f"{time.date()} is not between {VALID_YEARS[0]} and {VALID_YEARS[-1]}. Check the dates."
                )
        if self.end < self.start:
            raise UsageError(f"The end, {self.end:%Y-%m-%d %H:%M}, is before the start, {self.start:%Y-%m-%d %H:%M}.")
        origin_count = (self.end - self.start) // self.every + 1
        if origin_count > MAX_ORIGINS:
            raise UsageError(f"That is {origin_count:,} origins, and the limit is {MAX_ORIGINS:,}. Check the dates.")

    @property
    def origins(self) -> pd.DatetimeIndex:
        return pd.date_range(floor_hour(self.start), self.end, freq=self.every, unit="s")


@dataclass(frozen=True)
class BacktestBatch:
    """The forecasts and observations of consecutive origins."""

    forecasts: dict[str, Forecast]  # by model, rounded as the service stores them
    truth: Forecast
    is_labelled: NDArray  # [origin, city]: whether the service would have labelled the forecast
    reasons: list[str]  # why members were skipped
    history: History  # up to the last origin
    is_persistence: NDArray | None = None  # [origin, city]: whether `published` is persistence alone


def run_backtest(
    database: Database, settings: ModelSettings, plan: BacktestPlan, executor: Executor | None = None
) -> Iterator[BacktestBatch]:
    """Yield the forecasts from every origin of `plan`, in time order, each made with the fits of its time.

    Models are trained at the first origin and then every `plan.refit`, on `executor` or else on local workers.

    Raises:
        AirqError: If the model is unknown, observations are lacking, or no origin gave a forecast.
    """
    _check_model_exists(database, plan.model)
    _check_observations_exist(database, plan)
    member_names = _list_required_members(plan)
    origins = plan.origins
    has_forecast = False
    with (
        create_temporary_directory(Path(gettempdir()), "airq-backtest-") as directory,
        Database(build_sqlite_url(Path(directory, "fits.db"))) as fit_database,
        nullcontext(executor) if executor else create_local_executor(len(plan.cities)) as workers,
    ):
        for period_origins in _split_origins(origins, plan.refit):
            as_of = origins[0]
            if plan.refit:
                as_of += (period_origins[0] - origins[0]) // plan.refit * plan.refit
            log.info("Training through %s, for origins up to %s of %s", as_of, period_origins[-1], origins[-1])
            fit_time = as_of.to_pydatetime()
            training = TrainingSession(database, fit_database, settings, fit_time, fit_time, workers, plan.cities)
            for batch in _train_and_forecast(training, plan, member_names, period_origins):
                has_forecast |= bool(np.isfinite(batch.forecasts[plan.model].value).any())
                yield batch
            with fit_database.write() as connection:
                prune_fits(connection, version_count=1)
    if has_forecast:
        return
    if not member_names:
        reason = f"It has no {plan.resolution} values for these places that were issued by then."
    elif batch.reasons:
        reason = batch.reasons[0]
    else:
        reason = "The cities lack observations just before those origins."
    raise AirqError(f"{plan.model} gave no forecast from any origin. {reason}")


def _list_required_members(plan: BacktestPlan) -> list[str]:
    """Return the names of the members to fit for `plan.model`. A source of guidance needs none."""
    if plan.model == PUBLISHED:
        return list_member_names(plan.resolution)
    return [plan.model] if plan.model in MEMBERS else []


def _train_and_forecast(
    training: TrainingSession, plan: BacktestPlan, member_names: list[str], origins: pd.DatetimeIndex
) -> Iterator[BacktestBatch]:
    """Fit the members once, and the blend too for `published`, and yield their forecasts from `origins`.

    The blend is fitted on a sample of the cities. If a shared member then has all the weight, and not
    `plan.fit_all_members`, another city's per-city members are fitted only once that member misses a forecast for it.
    """
    sample_cities = select_per_city_sample(plan.cities) if plan.model == PUBLISHED else plan.cities
    unfitted_cities = set(plan.cities) - set(sample_cities)
    per_city_members = [name for name in member_names if not model_class(name).is_shared]
    training.fit_members(member_names, sample_cities)
    if plan.model == PUBLISHED:
        training.fit_blend([plan.resolution])

    yielded_count = 0
    can_defer_fits = per_city_members and unfitted_cities and not plan.fit_all_members
    dominant_member = _find_dominant_member(training, plan) if can_defer_fits else None
    if dominant_member:
        batches = _generate_batches(training, plan, member_names, origins)
        for batch in batches:
            if unfitted_cities & _find_cities_with_gaps(batch, dominant_member):
                remaining_batches = chain([batch], batches)
                unfitted_cities &= {
                    city for later in remaining_batches for city in _find_cities_with_gaps(later, dominant_member)
                }
                break
            yielded_count += 1
            yield batch
        else:
            return
    training.fit_members(per_city_members, sorted(unfitted_cities))
    # Restart from the first origin, because a model that updates its state must pass through every origin.
    yield from islice(_generate_batches(training, plan, member_names, origins), yielded_count, None)


def _find_dominant_member(training: TrainingSession, plan: BacktestPlan) -> str | None:
    """Return the member with all the blend's weight. None if there is none, or if the settings name the models."""
    with training.fit_database.read() as connection:
        _, blend = load_ensemble(connection, training.settings, [], [], training.as_of, plan.resolution)
    return None if training.settings.published.get_overrides(plan.resolution) else find_dominant_model(blend.shares)


def _find_cities_with_gaps(batch: BacktestBatch, member_name: str) -> set[str]:
    """Return the cities for which the member lacks any value in `batch`."""
    cities = batch.truth.cities
    forecast = batch.forecasts.get(member_name)
    if forecast is None:
        return set(cities)
    return set(compress(cities, np.isnan(forecast.value).any(axis=(0, 2, 3))))


def _generate_batches(
    training: TrainingSession, plan: BacktestPlan, member_names: list[str], origins: pd.DatetimeIndex
) -> Iterator[BacktestBatch]:
    """Forecast from `origins` with the current fits of `training`, in batches of bounded size."""
    cities = plan.cities
    resolution = plan.resolution
    with training.fit_database.read() as connection:
        first_origin = origins[0].to_pydatetime()
        ensemble, blend = load_ensemble(connection, training.settings, member_names, cities, first_origin, resolution)
    overrides = training.settings.published.get_overrides(resolution)
    max_origin_count = max(MAX_BATCH_CASES // (len(cities) * len(LEADS[resolution])), 1)
    days_ahead = len(LEADS["daily"]) + 1
    for batch_origins in _split_origins(origins, min(MAX_BATCH_DURATION, max_origin_count * plan.every)):
        last_origin = batch_origins[-1].to_pydatetime()
        day_count = (batch_origins[-1] - batch_origins[0]).days + 1
        with training.source_database.read() as connection:
            history = load_ensemble_history(connection, ensemble, cities, last_origin, day_count)
            future_history = load_history(
                connection, last_origin + days_ahead * DAY, day_count + days_ahead, cities, include_covariates=False
            )
        publication = Publication.from_ensemble(ensemble, blend, overrides, history, cities, batch_origins, resolution)
        member_run = publication.member_run
        ensemble = replace(ensemble, models={**ensemble.models, **member_run.updated})

        forecasts = build_external_forecasts(history, cities, batch_origins, resolution) | publication.forecasts
        forecasts = {name: forecast.round_values() for name, forecast in forecasts.items()}
        forecasts.setdefault(plan.model, Forecast.create_empty(resolution, list(batch_origins), cities))
        for (name, city), skip in member_run.skipped.items():
            if skip.broken:
                log.warning("%s did not run for %s. %s", name, city, skip.reason)
        yield BacktestBatch(
            forecasts=forecasts,
            truth=build_observed_forecast(future_history, cities, batch_origins, resolution),
            is_labelled=_compute_label_mask(publication, plan.model, (len(batch_origins), len(cities))),
            reasons=[skip.reason for skip in (*ensemble.skipped.values(), *member_run.skipped.values())],
            history=history,
            is_persistence=publication.is_persistence,
        )


def _compute_label_mask(publication: Publication, model: str, shape: tuple[int, int]) -> NDArray:
    """Return an [origin, city] mask of where `model` would be labelled: `published` as a fallback, others as stale."""
    is_labelled = np.zeros(shape, bool)
    for origin_index, city_index in np.ndindex(shape):
        provenance = publication.build_provenance(origin_index, city_index)
        label = provenance.build_fallback_label() if model == PUBLISHED else provenance.build_staleness_label()
        is_labelled[origin_index, city_index] = bool(label)
    return is_labelled


def _split_origins(origins: pd.DatetimeIndex, period: timedelta | None) -> list[pd.DatetimeIndex]:
    """Split `origins` at every multiple of `period` after the first one. None leaves them in one group."""
    if period is None:
        return [origins]
    elapsed_hours = ((origins - origins[0]) // HOUR).to_numpy()
    period_numbers = elapsed_hours // (period // HOUR)
    boundaries = [0, *np.flatnonzero(np.diff(period_numbers)) + 1, len(origins)]
    return [origins[start:stop] for start, stop in pairwise(boundaries)]


def _check_model_exists(database: Database, name: str) -> None:
    """Raise `UsageError` unless `name` is `published`, a member or a stored source of pollutant guidance."""
    with database.read() as connection:
        valid_names = [PUBLISHED, *MEMBERS, *list_pollutant_sources(connection)]
    if name not in valid_names:
        raise UsageError(f"There is no model named {name!r}. Choose from {', '.join(valid_names)}.")


def _check_observations_exist(database: Database, plan: BacktestPlan) -> None:
    """Raise `AirqError` if no city of `plan` has observations, or they end too long before its start.

    If only some cities have none, log a warning. A daily backtest can also use hourly observations.
    """
    with database.read() as connection:
        newest_by_resolution = [
            load_newest_observation_times(connection, resolution)
            for resolution in RESOLUTIONS
            if resolution in ("hourly", plan.resolution)
        ]
    newest_times = [newest[city] for newest in newest_by_resolution for city in plan.cities if city in newest]
    missing_cities = [city for city in plan.cities if not any(city in newest for newest in newest_by_resolution)]
    description = "hourly observations" if plan.resolution == "hourly" else "observations"
    if missing_cities:
        message = f"There are no {description} of {', '.join(missing_cities)}. Import some with `airq import`."
        if not newest_times:
            raise AirqError(message)
        log.warning(message)
    newest_time = max(newest_times)
    if newest_time + model_class(BASELINE).requirements.forecast_days * DAY < plan.start:
        raise AirqError(f"The {description} end on {newest_time:%Y-%m-%d}, before the start. Choose earlier dates.")
