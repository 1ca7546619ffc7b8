"""Fit one member model, and decide whether the fit replaces the serving version.

A member is first fitted without the holdout days. That holdout fit is compared on those days with the serving
version's holdout fit and with persistence, none of which has seen them. It is also extended to all the data.
Where either holdout fit is missing, the full fits are compared instead, which still detects a degraded fit.
"""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from airq_core.domain.variables import BASELINE, EVERY_CITY, VARIABLES, Resolution
from airq_core.errors import DamagedFitError, InsufficientDataError
from airq_core.forecasting.members import SkipReason, replay_model
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.i18n.messages import Message, join_sentences
from airq_core.models.contract import Model
from airq_core.models.registry import model_class
from airq_core.models.saving import dump_model, load_model
from airq_core.numerics.threads import limit_to_one_thread
from airq_core.settings.models import ModelSettings
from airq_core.training.holdout import get_holdout_start, list_holdout_origins, select_holdout_cities
from airq_core.training.promotion import (
    MIN_DAYS_TO_REPLACE_IMPORT,
    HoldoutScores,
    decide_promotion,
    is_clearly_better,
    is_degraded,
)

log = logging.getLogger(__name__)

MAX_SCORED_CITIES = 40


class StoredVersion(NamedTuple):
    """The serialised fits of one stored version. Each is None if it does not exist."""

    full: bytes | None = None  # the fit that serves
    holdout: bytes | None = None  # its counterpart that has seen none of the present holdout days
    is_imported: bool = False


NO_STORED_VERSION = StoredVersion()


@dataclass(frozen=True)
class FitJob:
    """Every input of a fit, so that any process or machine computes the same result."""

    model: str
    city: str  # EVERY_CITY for a shared model
    history: History
    settings: ModelSettings
    serving: StoredVersion = NO_STORED_VERSION
    bases: Sequence[StoredVersion] = ()  # the serving version of each model in `builds_on`


@dataclass(frozen=True)
class FitResult:
    """The outcome of a `FitJob`: a promoted fit, a rejected one, or a `skip_reason`."""

    promoted: bool = False
    verdict: str = ""
    scores: HoldoutScores = field(default_factory=dict)
    data: bytes | None = None  # the serialised fit to serve, if promoted
    holdout: bytes | None = None  # the serialised holdout fit, if promoted
    skip_reason: SkipReason | None = None
    missing_days: int = 0  # of observations, if the job was skipped


@limit_to_one_thread()
def run_fit_job(job: FitJob) -> FitResult:
    """Fit and evaluate `job`. Any exception becomes the result's `skip_reason`, so that other jobs continue."""
    try:
        return _fit_and_evaluate(job)
    except Exception as error:
        log.debug("%s failed", job.model, exc_info=True)
        return FitResult(skip_reason=SkipReason.from_error(error), missing_days=_count_missing_days(job))


def _fit_and_evaluate(job: FitJob) -> FitResult:
    """Fit the model of `job`, score it against the serving version, and return the promotion decision.

    A promoted result includes the serialised fits. The full fit serves, unless it scores as degraded against the
    holdout fit, which then serves instead.
    """
    serving_fit = _load_unless_damaged(job.serving.full, job.settings)
    serving_holdout_fit = _load_unless_damaged(job.serving.holdout, job.settings)
    has_less_data = job.serving.is_imported and serving_fit is not None and _has_less_data(job, serving_fit)
    if has_less_data:
        day_count = model_class(job.model).requirements.count_max_observed_days(job.history, job.history.cities)
        if day_count < MIN_DAYS_TO_REPLACE_IMPORT:
            return FitResult(False, Message("verdict.import_serves", count=MIN_DAYS_TO_REPLACE_IMPORT - day_count))
    holdout_fit, full_fit = _fit_holdout_and_full(job, serving_fit, serving_holdout_fit)
    contenders = {"new": holdout_fit}  # the keys are those of `HoldoutScores`
    if holdout_fit and holdout_fit is not serving_fit and serving_holdout_fit:
        contenders["current"] = serving_holdout_fit
    else:
        contenders["serving"] = serving_fit
    scores = _score_contenders(job, full_fit, contenders)
    promoted, verdict = decide_promotion(scores)
    if has_less_data and not is_clearly_better(scores):
        return FitResult(False, Message("verdict.not_better_than_import"), scores)
    if not promoted:
        return FitResult(False, verdict, scores)
    if holdout_fit is None:
        return FitResult(True, Message("verdict.no_holdout"), scores, _dump_and_verify(full_fit))
    fit_to_serve = full_fit
    if is_degraded(scores, "final", reference="new"):
        fit_to_serve = holdout_fit
        verdict = join_sentences(verdict, Message("verdict.holdout_fit_serves"))
    return FitResult(True, verdict, scores, _dump_and_verify(fit_to_serve), dump_model(holdout_fit))


def _has_less_data(job: FitJob, imported_fit: Model) -> bool:
    """Return whether `job` has less of any kind of training data than `imported_fit` had at its cold start."""
    if imported_fit.cold_start_ is None:
        return True
    local_counts = imported_fit.count_training_data(job.history, job.history.cities)
    return any(local < imported for local, imported in zip(local_counts, imported_fit.cold_start_.amounts, strict=True))


def _fit_holdout_and_full(
    job: FitJob, serving_fit: Model | None, serving_holdout_fit: Model | None
) -> tuple[Model | None, Model]:
    """Return a fit without the holdout days, and a fit on all the data that is warm-started from it.

    The first is `serving_fit` itself if that ends where the holdout starts, and None if the history is too short.
    Otherwise it is fitted with `serving_holdout_fit` as the previous fit. `Model.fit` can reject either warm start.
    """
    holdout_start = get_holdout_start(job.history.end)
    unfitted = model_class(job.model)(job.settings).with_shared_cache(job.history)

    def fit_copy(history: History, previous: Model | None, base_data: list[bytes | None], *, ignore_age: bool) -> Model:
        """Fit a copy of the unfitted model on `history`, reusing the serialised base models in `base_data`."""
        cities = history.cities if job.city == EVERY_CITY else [job.city]
        loaded_bases = [_load_unless_damaged(data, job.settings) for data in base_data]
        bases = [base for base in loaded_bases if base]
        return copy(unfitted).fit(history, cities, previous, bases=bases, ignore_cold_start_age=ignore_age)

    holdout_fit = None
    if serving_fit and serving_fit.trained_through_ == holdout_start:
        holdout_fit = serving_fit
    else:
        holdout_bases = [base.holdout for base in job.bases]
        with suppress(InsufficientDataError):  # the history may be long enough only with the holdout days
            holdout_fit = fit_copy(
                job.history.until(holdout_start), serving_holdout_fit, holdout_bases, ignore_age=False
            )
    # A due cold start waits for a new holdout fit, so that the served fit continues from the one that was scored.
    full_bases = [base.full for base in job.bases]
    full_fit = fit_copy(job.history, holdout_fit, full_bases, ignore_age=holdout_fit is not serving_fit)
    return holdout_fit, full_fit


def _load_unless_damaged(data: bytes | None, settings: ModelSettings) -> Model | None:
    """Load the serialised fit `data`. Return None if it is missing, corrupt or outdated."""
    try:
        return load_model(data, settings) if data else None
    except DamagedFitError:
        return None


def _score_contenders(job: FitJob, full_fit: Model, other_fits: Mapping[str, Model | None]) -> HoldoutScores:
    """Return the holdout MAE of `full_fit` (as "final"), persistence and `other_fits`, by resolution and variable.

    A shared model is scored on up to `MAX_SCORED_CITIES` cities. Entries of `other_fits` that are None are ignored.
    """
    cities = select_holdout_cities(job.history, MAX_SCORED_CITIES) if job.city == EVERY_CITY else [job.city]
    if not cities:
        return {}
    contenders = {name: model for name, model in other_fits.items() if model}
    contenders["final"] = full_fit
    contenders[BASELINE] = model_class(BASELINE)(job.settings)
    scores = {}
    for resolution, variables in full_fit.variables.items():
        observed, forecasts = _forecast_holdout(contenders, job.history, cities, resolution)
        for variable in variables:
            index = VARIABLES.index(variable)
            variable_forecasts = {name: values[..., index] for name, values in forecasts.items()}
            if errors := _compute_common_case_errors(variable_forecasts, observed[..., index]):
                scores[f"{resolution} {variable}"] = errors
    return scores


def _forecast_holdout(
    contenders: Mapping[str, Model], history: History, cities: Sequence[str], resolution: Resolution
) -> tuple[NDArray, dict[str, NDArray]]:
    """Return the holdout's observed values and each contender's forecasts, all as [origin, city, lead, variable].

    A contender that raises InsufficientDataError is omitted. Any other error omits a stored version ("current" or
    "serving"), and propagates from the other contenders.
    """
    origins = list_holdout_origins(history.end, resolution)
    observed = build_observed_forecast(history, cities, origins, resolution)
    forecasts = {}
    for name, model in contenders.items():
        try:
            forecast = replay_model(model, history, cities, origins, resolution)[0]
            forecasts[name] = forecast.reindex_leads(observed.leads).value
        except InsufficientDataError:
            continue
        except Exception:
            if name not in ("current", "serving"):
                raise
    return observed.value, forecasts


def _compute_common_case_errors(forecasts: Mapping[str, NDArray], observed: NDArray) -> dict[str, float]:
    """Return the MAE of each of `forecasts` on the cases that all of them cover, and their count under "cases".

    Forecasts that are entirely NaN are omitted. The result is empty if there is no common case.
    """
    available = {name: values for name, values in forecasts.items() if np.isfinite(values).any()}
    is_common = np.isfinite([observed, *available.values()]).all(axis=0)
    if not is_common.any():
        return {}
    errors = {name: float(np.abs(values - observed)[is_common].mean()) for name, values in available.items()}
    return {"cases": int(is_common.sum()), **errors}


def _dump_and_verify(model: Model) -> bytes:
    """Serialise `model`, and raise if the result cannot be loaded again."""
    data = dump_model(model)
    load_model(data, model.settings)
    return data


def _count_missing_days(job: FitJob) -> int:
    """Count the days of observations that the best-observed city of `job` lacks for the model's `minimum_days`."""
    requirements = model_class(job.model).requirements
    observed_days = requirements.count_max_observed_days(job.history, job.history.cities)
    return max(requirements.minimum_days - observed_days, 0)
