"""Report which inputs the serving fit of `regional` has, which are missing, and how to supply them.

It imports neither NumPy nor pandas, so that `airq status` stays quick. A missing input is not a fault.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import Connection

from airq_core.clock import HOUR
from airq_core.domain.places import infer_place
from airq_core.domain.variables import EVERY_CITY, MEMBER_SUFFIX, REGIONAL
from airq_core.i18n.messages import Message
from airq_core.settings.root import Settings
from airq_core.settings.weather import SIMULATED_WEATHER_MODEL
from airq_core.store.fits import FitState, list_serving_fits, load_fit_data
from airq_core.store.guidance.usage import SourceUsage, list_source_usages
from airq_core.store.trainings import FitStatus

PAPER_MODELS = ("poa-vmd-lstm", "prophet-lstm", "ghmm", "forest", "ghmm-forest")
# With fewer days than these, more would still improve the forecast noticeably.
COMPLETE_OBSERVATION_DAYS = 1000
COMPLETE_WEATHER_DAYS = 700
MIN_PLACE_COUNT = 5  # with fewer, the fit learns little about pollution that arrives from upwind

InputState = Literal["complete", "partial", "missing", "optional"]


@dataclass(frozen=True)
class InputStatus:
    """One kind of input. Its fields are part of `airq status --json`."""

    key: str
    name: str
    state: InputState  # "optional": absent, but not needed for the documented accuracy
    in_use: str
    advice: str | None = None  # how to supply what is missing


@dataclass(frozen=True)
class Readiness:
    """How close the serving fit is to its full skill. Its fields are part of `airq status --json`."""

    summary: str
    trained_through: datetime | None  # None if no fit serves
    imported: bool
    inputs: list[InputStatus]

    @property
    def is_ready(self) -> bool:
        """Whether a fit serves, and no input is partial or missing."""
        return bool(self.inputs) and not _list_lacking_names(self.inputs)


def assess_readiness(connection: Connection, settings: Settings, cities: Sequence[str], now: datetime) -> Readiness:
    """Describe the inputs of the fit that serves at `now`, and the forecasts that are then stored for `cities`."""
    serving = next(iter(list_serving_fits(connection, now, model=REGIONAL, cities=[EVERY_CITY])), None)
    metadata = _read_fit_metadata(load_fit_data(connection, serving.version)) if serving else None
    if serving is None or metadata is None:
        advice = Message("readiness.no_fit_online") if settings.feeds.enabled else Message("readiness.no_fit_offline")
        return Readiness(advice, trained_through=None, imported=False, inputs=[])

    is_imported = serving.state == FitState.IMPORTED
    fit_inputs = metadata["inputs"]
    usages = list_source_usages(connection, cities, now, now + HOUR)
    weather_sources = _list_source_names(usages, "weather")
    if weather_sources and settings.weather.model == SIMULATED_WEATHER_MODEL:
        weather_sources = [SIMULATED_WEATHER_MODEL]  # the demonstration's mock serves them under the feed's name
    pollutant_sources = _list_source_names(usages, "pollutants")
    inputs = [
        _assess_observations(fit_inputs, settings),
        _assess_places(metadata["places"], settings),
        _assess_past_weather(fit_inputs, settings),
        _assess_weather_forecasts(fit_inputs, weather_sources, settings),
        _assess_pollutant_forecasts(fit_inputs, pollutant_sources, settings),
    ]
    lacking_names = _list_lacking_names(inputs)
    summary = Message("readiness.lacking", names=lacking_names) if lacking_names else Message("readiness.ready")
    return Readiness(summary, serving.trained_through, is_imported, inputs)


def group_paper_models(statuses: Sequence[FitStatus], now: datetime) -> tuple[list[FitStatus], str | None]:
    """Return the `statuses` to list one by one, and one line for the papers' models that need no attention, if any."""
    grouped = [
        fit for fit in statuses if fit.model in PAPER_MODELS and not (fit.held or fit.broken or fit.is_stale(now))
    ]
    listed = [fit for fit in statuses if fit not in grouped]
    if not grouped:
        return listed, None
    serving_count = sum(fit.version is not None for fit in grouped)
    waiting_names = [name for name in PAPER_MODELS if any(fit.model == name and not fit.version for fit in grouped)]
    if waiting_names:
        return listed, Message("readiness.papers_waiting", count=serving_count, total=len(grouped), names=waiting_names)
    return listed, Message("readiness.papers_serving", count=serving_count)


def _read_fit_metadata(data: bytes) -> dict[str, Any] | None:
    """Return the metadata in the archive `data` of a `regional` fit, or None if it is damaged or outdated."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            metadata = json.loads(archive.read("facts.json"))
    except (zipfile.BadZipFile, zlib.error, KeyError, ValueError):
        return None
    return metadata if "inputs" in metadata else None


def _list_source_names(usages: Sequence[SourceUsage], kind: str) -> list[str]:
    """Return the sorted names of the sources of `kind`. The members of an ensemble are one source."""
    return sorted({MEMBER_SUFFIX.sub("", usage.source) for usage in usages if usage.kind == kind})


def _list_lacking_names(inputs: Sequence[InputStatus]) -> list[str]:
    return [status.name for status in inputs if status.state in ("partial", "missing")]


def _assess_observations(fit_inputs: dict[str, Any], settings: Settings) -> InputStatus:
    """Assess the length and the resolution of the observations that the fit learned from."""
    day_count = fit_inputs["observation_days"]
    name = Message("readiness.observations")
    if not fit_inputs["reads_hours"]:
        in_use = Message("readiness.daily_observations", count=day_count)
        return InputStatus("observations", name, "partial", in_use, Message("readiness.import_hours"))
    in_use = Message("readiness.hourly_observations", count=day_count)
    if day_count >= COMPLETE_OBSERVATION_DAYS:
        return InputStatus("observations", name, "complete", in_use)
    if settings.feeds.enabled and settings.feeds.backfill_days >= COMPLETE_OBSERVATION_DAYS:
        advice = Message("readiness.await_observations", count=settings.feeds.backfill_days_per_run)
    else:
        advice = Message("readiness.import_observations")
    return InputStatus("observations", name, "partial", in_use, advice)


def _assess_places(places: Sequence[str], settings: Settings) -> InputStatus:
    """Assess the number of `places` that the fit learned from. A city and its own stations count as one."""
    place_count = len({infer_place(place).parent or place for place in places})
    name = Message("readiness.places")
    in_use = Message("readiness.place_count", count=place_count)
    if place_count >= MIN_PLACE_COUNT:
        return InputStatus("places", name, "complete", in_use)
    advice = Message("readiness.fetch_places") if settings.feeds.enabled else Message("readiness.import_places")
    return InputStatus("places", name, "partial", in_use, advice)


def _assess_past_weather(fit_inputs: dict[str, Any], settings: Settings) -> InputStatus:
    """Assess the weather that the fit learned from. Archived forecasts serve as well as observed weather."""
    observed_days = fit_inputs["observed_weather_days"]
    forecast_days = max((source["days"] for source in fit_inputs["weather_sources"]), default=0)
    name = Message("readiness.past_weather")
    in_use = Message("readiness.weather_days", observed=observed_days, forecast=forecast_days)
    if max(observed_days, forecast_days) >= COMPLETE_WEATHER_DAYS:
        return InputStatus("past_weather", name, "complete", in_use)
    is_fetched = settings.weather.enabled and settings.feeds.backfill_days >= COMPLETE_WEATHER_DAYS
    advice = Message("readiness.await_weather") if is_fetched else Message("readiness.import_weather")
    if observed_days or forecast_days:
        return InputStatus("past_weather", name, "partial", in_use, advice)
    return InputStatus("past_weather", name, "missing", Message("readiness.none"), advice)


def _assess_weather_forecasts(
    fit_inputs: dict[str, Any], current_sources: list[str], settings: Settings
) -> InputStatus:
    """Assess the weather forecasts for the coming days. A fit that has learned any weather reads every source."""
    name = Message("readiness.weather_forecasts")
    if not current_sources:
        advice = (
            Message("readiness.check_weather_feed")
            if settings.weather.enabled
            else Message("readiness.import_forecasts")
        )
        return InputStatus("weather_forecasts", name, "missing", Message("readiness.none"), advice)
    if fit_inputs["observed_weather_days"] or fit_inputs["weather_sources"]:
        return InputStatus("weather_forecasts", name, "complete", Message("readiness.sources", names=current_sources))
    in_use = Message("readiness.unused_sources", names=current_sources)
    return InputStatus("weather_forecasts", name, "partial", in_use, Message("readiness.needs_past_weather"))


def _assess_pollutant_forecasts(
    fit_inputs: dict[str, Any], current_sources: list[str], settings: Settings
) -> InputStatus:
    """Assess other systems' forecasts of pollutants. The fit reads only the sources that it has learned from."""
    name = Message("readiness.pollutant_forecasts")
    learned_sources = {source["name"] for source in fit_inputs["pollutant_sources"]}
    if used_sources := [source for source in current_sources if source in learned_sources]:
        return InputStatus("pollutant_forecasts", name, "complete", Message("readiness.sources", names=used_sources))
    if current_sources:
        in_use = Message("readiness.unused_sources", names=current_sources)
        return InputStatus("pollutant_forecasts", name, "optional", in_use, Message("readiness.needs_source_history"))
    return InputStatus(
        "pollutant_forecasts", name, "optional", Message("readiness.none"), Message("readiness.import_pollutants")
    )
