"""Load an `Ensemble`, its blend and the history that it needs from the store."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from airq_core.domain.variables import BASELINE, EVERY_CITY, PUBLISHED, Resolution
from airq_core.errors import DamagedFitError, FitLoadError
from airq_core.forecasting.blend import Blend, load_blend
from airq_core.forecasting.external_forecasts import SourceMember
from airq_core.forecasting.members import Ensemble, SkipReason
from airq_core.forecasting.model_names import list_blended_sources
from airq_core.history import History
from airq_core.i18n.messages import Message
from airq_core.models.contract import Model
from airq_core.models.registry import list_loadable_members, model_class
from airq_core.models.saving import load_model
from airq_core.settings.models import ModelSettings
from airq_core.store import fits, trainings
from airq_core.store.history import load_history


def list_member_names(resolution: Resolution) -> list[str]:
    """Return the names of the registered members that forecast at `resolution`."""
    return [name for name in list_loadable_members() if resolution in model_class(name).variables]


def load_ensemble(
    connection: Connection,
    settings: ModelSettings,
    names: Sequence[str],
    cities: Sequence[str],
    origin: datetime,
    resolution: Resolution,
) -> tuple[Ensemble, Blend]:
    """Load the blend, and an ensemble of persistence and the fits of `names` that serve `cities` at `origin`.

    A rolled fit, the stored result of `Model.update` by `origin`, is preferred to the original. The ensemble also
    records why other fits are unavailable. A missing or damaged blend is replaced by the default.
    """

    def load_version(version: int) -> Model:
        if rolled_data := fits.load_rolled_fit_data(connection, version, origin):
            with suppress(DamagedFitError):  # it can be rolled again from the original fit
                return load_model(rolled_data, settings)
        return load_model(fits.load_fit_data(connection, version), settings)

    ensemble = _load_serving_fits(connection, settings, names, cities, origin, load_version)
    versions = dict(ensemble.versions)
    skipped = dict(ensemble.skipped)
    damaged = list(ensemble.damaged)
    for status in trainings.list_fit_statuses(connection, cities):
        key = (status.model, status.city)
        if key in versions or status.model not in (*names, PUBLISHED):
            continue
        if status.model != PUBLISHED and status.trained_through and status.trained_through > origin:
            skipped[key] = SkipReason(Message("member.fits_after_origin"), is_fit_after_origin=True)
        elif status.problem:
            skipped[key] = SkipReason(status.problem, status.broken)

    blend = Blend.create_default(resolution)
    blend_key = (PUBLISHED, EVERY_CITY)
    for fit in fits.list_serving_fits(connection, origin, model=PUBLISHED):
        try:
            blend = load_blend(fits.load_fit_data(connection, fit.version), resolution)
            versions[blend_key] = fit.version
        except DamagedFitError as error:
            skipped[blend_key] = SkipReason.from_error(error)
            damaged.append(blend_key)
    return replace(ensemble, versions=versions, skipped=skipped, damaged=damaged), blend


def load_holdout_ensemble(
    connection: Connection,
    settings: ModelSettings,
    names: Sequence[str],
    cities: Sequence[str],
    as_of: datetime,
    cutoff: datetime,
) -> Ensemble:
    """Load, for each fit that serves at `as_of`, its stored state that has seen no data after `cutoff`.

    The ensemble also includes persistence. A fit without such a state is listed in its `skipped` and `damaged`.
    """

    def load_version(version: int) -> Model:
        return load_model(fits.load_out_of_sample_fit_data(connection, version, cutoff) or b"", settings)

    return _load_serving_fits(connection, settings, names, cities, as_of, load_version)


def load_ensemble_history(
    connection: Connection,
    ensemble: Ensemble,
    cities: Sequence[str],
    end: datetime,
    extra_days: int = 0,
    live_time: datetime | None = None,
    last_batch_id: int | None = None,
) -> History:
    """Load just the history that the members of `ensemble` require for origins up to `extra_days` before `end`.

    `live_time` is when a live forecast from `end` is made. Guidance issued up to that time is included, unless
    it was stored after `last_batch_id`.
    """
    return load_history(
        connection,
        end,
        ensemble.required_history_days + extra_days,
        cities,
        include_other_cities=True,  # the dust model reads them, even if no member does
        guidance_days=ensemble.required_guidance_days + extra_days,
        live_time=live_time,
        last_batch_id=last_batch_id,
    )


def _load_serving_fits(
    connection: Connection,
    settings: ModelSettings,
    names: Sequence[str],
    cities: Sequence[str],
    as_of: datetime,
    load_version: Callable[[int], Model],
) -> Ensemble:
    """Build an ensemble of persistence, the blended sources, and the loadable fits of `names` that serve at `as_of`."""
    models = {(BASELINE, EVERY_CITY): model_class(BASELINE)()}
    for source_name in list_blended_sources(settings):
        models[source_name, EVERY_CITY] = SourceMember(source_name)
    versions = {}
    skipped = {}
    damaged = []
    for fit in fits.list_serving_fits(connection, as_of, cities=cities):
        if fit.model not in names:
            continue
        key = (fit.model, fit.city)
        versions[key] = fit.version
        try:
            models[key] = load_version(fit.version)
        except DamagedFitError as error:
            skipped[key] = SkipReason.from_error(error)
            damaged.append(key)
        except FitLoadError as error:
            skipped[key] = SkipReason.from_error(error)
    return Ensemble(names, models, versions, skipped, damaged)
