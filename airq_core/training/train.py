"""A training run: fit each member, store the promotion decision, then fit the blend.

Each fit is stored as it finishes, under a fingerprint of its data and settings. So a repeated or killed run does only
the remaining work, and no write waits for a fit. A fit that was in progress while an import was undone is repeated.
"""

import hashlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
import pandas as pd
from sqlalchemy import Connection

from airq_core.clock import floor_hour
from airq_core.domain.variables import BASELINE, EVERY_CITY, PUBLISHED, RESOLUTIONS, Resolution
from airq_core.errors import DamagedFitError, FitLoadError
from airq_core.forecasting.blend import dump_blends, load_blend
from airq_core.forecasting.loading import load_holdout_ensemble
from airq_core.forecasting.members import SkipReason
from airq_core.forecasting.model_names import validate_blended_sources
from airq_core.history import History
from airq_core.i18n.messages import Message, join_sentences, prefix_with_name
from airq_core.models.contract import Model
from airq_core.models.dust.model import DustModel
from airq_core.models.dust.training import DUST_FIT_DAYS, DUST_GUIDANCE_DAYS, fit_dust_model
from airq_core.models.registry import find_broken_plugins, list_loadable_members, model_class
from airq_core.models.saving import load_model
from airq_core.settings.models import ModelSettings
from airq_core.settings.root import Settings
from airq_core.store import fits, trainings
from airq_core.store.arrivals import DataWatermark, get_data_watermark
from airq_core.store.database import Database
from airq_core.store.history import load_history
from airq_core.store.stations import list_forecast_stations
from airq_core.training.blending import fit_blend_on_holdout
from airq_core.training.fitting import NO_STORED_VERSION, FitJob, FitResult, StoredVersion
from airq_core.training.holdout import HOLDOUT_DAYS, get_holdout_start, select_holdout_cities, select_per_city_sample
from airq_core.training.workers import create_local_executor, run_fit_jobs

log = logging.getLogger(__name__)

CITY_BATCH_SIZE = 16


@dataclass
class TrainingSummary:
    """The outcome of a training run. A fit is identified by (model, city), with EVERY_CITY for a shared one."""

    promoted: list[tuple[str, str]] = field(default_factory=list)
    rejected: list[tuple[str, str]] = field(default_factory=list)
    unchanged_count: int = 0
    waiting: dict[str, str] = field(default_factory=dict)  # by city: the models that lack history or weather
    problems: dict[str, str] = field(default_factory=dict)  # by city: the models that failed


class _ImportUndoneError(Exception):
    """An import was undone after the current step started, so the step may have read data that no longer exists."""


def run_training(
    database: Database,
    settings: Settings,
    cities: Sequence[str],
    as_of: datetime,
    now: datetime,
    *,
    executor: Executor | None = None,
) -> TrainingSummary:
    """Fit and store the shared models, the per-city models of `cities` and the blend, on data up to `as_of`.

    A fit whose data and settings are unchanged is not repeated, and a model's failure is reported in the summary.
    Per-city fits run on `executor`. By default, that is a local process pool if there are many cities.
    """
    with nullcontext(executor) if executor else create_local_executor(len(cities)) as selected_executor:
        session = TrainingSession(
            database, database, settings.models, floor_hour(as_of), now, selected_executor, cities
        )
        if plugin_errors := find_broken_plugins():
            session.summary.problems[EVERY_CITY] = join_sentences(*plugin_errors.values())
        session.fit_members(list_loadable_members(), cities)
        session.fit_blend(RESOLUTIONS)
    return session.summary


@dataclass
class TrainingSession:
    """The databases, settings and summary of one training run on data up to `as_of`."""

    source_database: Database  # holds the observations
    fit_database: Database  # holds the fits; a backtest uses a separate one
    settings: ModelSettings
    as_of: datetime
    now: datetime
    executor: Executor | None = None
    requested_places: Sequence[str] = ()  # the shared models also learn from the stations among these
    summary: TrainingSummary = field(default_factory=TrainingSummary)
    _watermark: DataWatermark = field(init=False)  # taken before the current step read any data

    def fit_members(self, names: Sequence[str], cities: Sequence[str]) -> None:
        """Fit and store the models `names`, each after its base models. Per-city models are fitted for `cities`."""
        for models in _group_by_dependency([model_class(name) for name in names if name != BASELINE]):
            shared_models = [model for model in models if model.is_shared]
            per_city_models = [model for model in models if not model.is_shared]
            self._retry_on_undo(self._fit_and_store, shared_models, [EVERY_CITY], None)
            for start in range(0, len(cities), CITY_BATCH_SIZE):
                batch = cities[start : start + CITY_BATCH_SIZE]
                self._retry_on_undo(self._fit_and_store, per_city_models, batch, self.executor)

    def fit_blend(self, resolutions: Sequence[Resolution]) -> None:
        """Fit and store the blend from the holdout fits of all serving versions, not only those of this run."""
        self._retry_on_undo(self._fit_and_store_blend, resolutions)

    def _retry_on_undo(self, step: Callable[..., None], *arguments: object) -> None:
        """Call `step(*arguments)`, and call it again whenever an import was undone while it ran."""
        while True:
            with self.fit_database.read() as connection:
                self._watermark = get_data_watermark(connection)
            with suppress(_ImportUndoneError):
                return step(*arguments)

    def _fit_and_store_blend(self, resolutions: Sequence[Resolution]) -> None:
        """Fit and store one blend for each of `resolutions`.

        Nothing is fitted if it is not due, the holdout has no observations, or an undamaged member fails to load.
        Nor while an imported member serves, because its own blend was fitted on far more cases.
        """
        holdout_start = get_holdout_start(self.as_of)
        member_names = list_loadable_members()
        with self.source_database.read() as connection:
            validate_blended_sources(connection, self.settings)
        with self.fit_database.read() as connection:
            serving_fits = [fit for fit in fits.list_serving_fits(connection, self.as_of) if fit.model in member_names]
            if any(fit.state == fits.FitState.IMPORTED for fit in serving_fits):
                return
            per_city_sample = select_per_city_sample({fit.city for fit in serving_fits} - {EVERY_CITY})
            ensemble = load_holdout_ensemble(
                connection, self.settings, member_names, [EVERY_CITY, *per_city_sample], self.as_of, holdout_start
            )
        load_failures = {key: skip for key, skip in ensemble.skipped.items() if key not in ensemble.damaged}
        if load_failures:  # the serving blend is better than one fitted without an intact member
            self._report_load_failures(load_failures)
            return
        history = self._load_history(ensemble.required_history_days, EVERY_CITY)
        versions = [fit.version for fit in serving_fits]
        fingerprint = _compute_fingerprint(history, self.settings.published.model_dump(), versions)
        if not select_holdout_cities(history):
            return
        if not self._check_fit_due(PUBLISHED, EVERY_CITY, fingerprint, resolutions):
            return
        dust_model = self._fit_dust_model() if len(history.hourly.values) else DustModel()
        blends = {}
        for resolution in resolutions:
            model_overrides = self.settings.published.get_overrides(resolution)
            blend = fit_blend_on_holdout(ensemble, history, per_city_sample, resolution, model_overrides)
            blends[resolution] = replace(blend, dust=dust_model)
        verdict = Message("verdict.blend_learned", count=HOLDOUT_DAYS)
        self._store_fit(PUBLISHED, EVERY_CITY, fingerprint, FitResult(True, verdict, data=dump_blends(blends)))

    def _fit_dust_model(self) -> DustModel:
        """Fit the dust model, which is stored with the blend, on every city's observations up to `as_of`."""
        with self.source_database.read() as connection:
            history = load_history(connection, self.as_of, DUST_FIT_DAYS, guidance_days=DUST_GUIDANCE_DAYS)
        return fit_dust_model(history, self.settings.seed)

    def _report_load_failures(self, failures: Mapping[tuple[str, str], SkipReason]) -> None:
        """Add each of `failures`, keyed by (model, city), to the summary's problems unless it is already there."""
        problems = self.summary.problems
        for (name, city), skip in failures.items():
            if skip.reason not in problems.get(city, ""):
                problems[city] = join_sentences(problems.get(city), prefix_with_name(name, skip.reason))

    def _fit_and_store(self, models: Sequence[type[Model]], cities: Sequence[str], executor: Executor | None) -> None:
        """Run the due fits of `models` for `cities` on `executor`, and store each result as it arrives."""
        if not models:
            return
        due_jobs = list(self._build_due_jobs(models, cities))
        results = run_fit_jobs([job for job, _ in due_jobs], executor)
        for (job, fingerprint), result in zip(due_jobs, results, strict=True):
            if result.skip_reason:
                self._store_skip(job.model, job.city, result.skip_reason, result.missing_days)
            else:
                self._store_fit(job.model, job.city, fingerprint, result)

    def _build_due_jobs(self, models: Sequence[type[Model]], cities: Sequence[str]) -> Iterator[tuple[FitJob, str]]:
        """Yield a job and its fingerprint for each combination of `models` and `cities` whose fit is due."""
        for city in cities:
            history = self._load_history(max(model.requirements.fit_days for model in models), city)
            fingerprint = _compute_fingerprint(history, self.settings.model_dump(exclude={"published"}))
            for model in models:
                if self._check_fit_due(model.name, city, fingerprint):
                    bases = [self._load_serving_version(base.name, city) for base in model.builds_on]
                    serving = self._load_serving_version(model.name, city)
                    yield FitJob(model.name, city, history, self.settings, serving, bases), fingerprint

    def _load_history(self, days: int, city: str) -> History:
        """Load `days` plus the holdout of history up to `as_of`, for `city`.

        EVERY_CITY stands for all cities and declared places, and the stations that are forecast.
        """
        is_shared = city == EVERY_CITY
        with self.source_database.read() as connection:
            places = list_forecast_stations(connection, self.requested_places) if is_shared else [city]
            return load_history(connection, self.as_of, days + HOLDOUT_DAYS, places, include_other_cities=is_shared)

    def _load_serving_version(self, name: str, city: str) -> StoredVersion:
        """Load the serialised full and holdout fits of the version of model `name` that serves `city` at `as_of`.

        Returns `NO_STORED_VERSION` if none serves.
        """
        with self.fit_database.read() as connection:
            serving_fits = fits.list_serving_fits(connection, self.as_of, model=name, cities=[city])
            if not serving_fits:
                return NO_STORED_VERSION
            version = serving_fits[0].version
            return StoredVersion(
                full=fits.load_fit_data(connection, version),
                holdout=fits.load_out_of_sample_fit_data(connection, version, get_holdout_start(self.as_of)),
                is_imported=serving_fits[0].state == fits.FitState.IMPORTED,
            )

    def _check_fit_due(self, name: str, city: str, fingerprint: str, resolutions: Sequence[Resolution] = ()) -> bool:
        """Mark damaged serving versions of model `name` for `city`, then return whether it must be fitted.

        It is not due if a fit with `fingerprint` is stored or a rollback holds a version. The training is then
        recorded, and counted in the summary as unchanged. `resolutions` is required only for the blend.
        """
        while damage := self._find_damaged_version(name, city, resolutions):
            with self.fit_database.write() as connection:
                fits.mark_fit_damaged(connection, *damage)
        with self.fit_database.write() as connection:
            is_up_to_date = fits.has_fit_with_fingerprint(connection, name, city, fingerprint)
            if not is_up_to_date and not fits.has_held_fit(connection, name, city):
                return True
            self._record_training(connection, name, city)
        self.summary.unchanged_count += 1
        return False

    def _find_damaged_version(self, name: str, city: str, resolutions: Sequence[Resolution]) -> tuple[int, str] | None:
        """Return the serving version of model `name` for `city` and its error message, if it is corrupt or outdated."""
        with self.fit_database.read() as connection:
            for fit in fits.list_serving_fits(connection, self.as_of, model=name, cities=[city]):
                data = fits.load_fit_data(connection, fit.version)
                try:
                    if name == PUBLISHED:
                        load_blend(data, resolutions[0])
                    else:
                        load_model(data, self.settings)
                except DamagedFitError as error:
                    return fit.version, str(error)
                except FitLoadError:  # a job that needs this fit loads it again, and reports the failure
                    return None
        return None

    def _record_training(
        self, connection: Connection, name: str, city: str, skip: SkipReason | None = None, missing_days: int = 0
    ) -> None:
        """Record that model `name` was trained for `city`, or why not. Raise _ImportUndoneError after an undo."""
        if get_data_watermark(connection).undone_imports != self._watermark.undone_imports:
            raise _ImportUndoneError
        problem = skip.reason if skip else None
        is_broken = skip.broken if skip else False
        trainings.record_training(
            connection, name, city, self.as_of, self.now, self._watermark.last_batch, problem, is_broken, missing_days
        )

    def _store_skip(self, name: str, city: str, skip: SkipReason, missing_days: int) -> None:
        """Record why model `name` was not fitted for `city`, in the database, the log and the summary."""
        with self.fit_database.write() as connection:
            self._record_training(connection, name, city, skip, missing_days)
        messages = self.summary.problems if skip.broken else self.summary.waiting
        # Missing data, such as weather, is logged once for each model, and not for each of hundreds of cities.
        if skip.broken or not any(f" {name}: " in f" {message}" for message in messages.values()):
            log.info("%s was not fitted. %s", fits.format_fit_name(name, city), skip.reason)
        messages[city] = join_sentences(messages.get(city), prefix_with_name(name, skip.reason))

    def _store_fit(self, name: str, city: str, fingerprint: str, result: FitResult) -> None:
        """Save the promoted or rejected `result`, and add it to the summary unless another run has already saved it."""
        with self.fit_database.write() as connection:
            self._record_training(connection, name, city)
            is_new = fits.save_fit(
                connection,
                name,
                city,
                fingerprint,
                trained_through=self.as_of,
                fitted_at=self.now,
                promoted=result.promoted,
                verdict=result.verdict,
                scores=result.scores,
                data=result.data,
                holdout=result.holdout,
            )
        if is_new:
            fit_keys = self.summary.promoted if result.promoted else self.summary.rejected
            fit_keys.append((name, city))
            decision = "promoted" if result.promoted else "rejected"
            log.info("%s was %s. %s", fits.format_fit_name(name, city), decision, result.verdict)


def _group_by_dependency(models: Sequence[type[Model]]) -> list[list[type[Model]]]:
    """Split `models` and their base models into stages, so that each model is in a later stage than its bases."""
    dependent_models = [model for model in models if model.builds_on]
    if not dependent_models:
        return [list(models)]
    earlier_models = [model for model in models if not model.builds_on]
    earlier_models += [base for model in dependent_models for base in model.builds_on]
    earlier_stages = _group_by_dependency(list(dict.fromkeys(earlier_models)))
    return [*earlier_stages, [model for model in dependent_models if model not in earlier_models]]


def _compute_fingerprint(history: History, *other_inputs: object) -> str:
    """Compute a SHA-256 hex digest of all the data in `history` and the `repr` of `other_inputs`."""
    digest = hashlib.sha256(repr((history.end, history.cities, other_inputs)).encode())
    for panel in (history.hourly, history.daily):
        digest.update(np.ascontiguousarray(panel.values).data)
    digest.update(np.sort(pd.util.hash_pandas_object(history.emissions, index=False).to_numpy()).data)
    digest.update(history.guidance.compute_fingerprint())
    return digest.hexdigest()
