"""A summary of the inputs that a `regional` fit learned from, for status displays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from airq_core.history import History
from airq_core.models.regional.axes import DAILY_LEADS
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.dataset import TrainingData
from airq_core.models.regional.features.guidance_fields import WEATHER_SOURCE


@dataclass(frozen=True)
class SourceSummary:
    """One source of guidance that a fit uses. An ensemble is one source."""

    name: str
    days: int  # on which it issued forecasts
    member_count: int  # that are read; 1 unless it is an ensemble
    # For weather, the estimated correlation of its daily anomalies with the true ones, at each lead from 0 to 9 days.
    skill: tuple[float, ...] = ()


@dataclass(frozen=True)
class FitInputs:
    """What was stored when a fit was made, as far as the fit uses it."""

    observation_days: int  # dates with an observation at any place
    reads_hours: bool
    observed_weather_days: int  # of the longest source of observed weather or reanalysis
    weather_sources: tuple[SourceSummary, ...]
    pollutant_sources: tuple[SourceSummary, ...]

    @classmethod
    def summarise(cls, history: History, data: TrainingData) -> Self:
        """Summarise `history`, counting only the guidance that `data`, which was sampled from it, has rows of."""
        guidance = history.guidance
        used_sources = {source for resolution in data.guidance for source in data.layouts[resolution]}
        uses_weather = WEATHER_SOURCE in used_sources
        skills = data.weather_skills["daily"].sources if uses_weather and "daily" in data.guidance else {}
        weather_sources = []
        for name, members in guidance.group_forecast_sources("weather", CONFIG.guidance.max_member_number).items():
            if name in skills:
                skill = np.nanmean(skills[name].get_correlation(DAILY_LEADS + 0.5), axis=1, dtype=float).round(2)
                day_count = members[0].count_days("daily")
                weather_sources.append(SourceSummary(name, day_count, len(members), tuple(skill.tolist())))
        pollutant_groups = guidance.group_forecast_sources("pollutants", CONFIG.guidance.max_member_number)
        observed_days = [source.count_days("daily") for source in guidance.list_observed_weather() if uses_weather]
        return cls(
            observation_days=int(np.isfinite(history.daily.values[-CONFIG.dataset.max_days :]).any(axis=(1, 2)).sum()),
            reads_hours=data.reads_hours,
            observed_weather_days=max(observed_days, default=0),
            weather_sources=tuple(weather_sources),
            pollutant_sources=tuple(
                SourceSummary(name, members[0].count_days("daily"), len(members))
                for name, members in pollutant_groups.items()
                if name in used_sources
            ),
        )

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> Self:
        """Invert `dataclasses.asdict`, after a round trip through JSON."""
        sources: dict[str, Any] = {
            key: tuple(SourceSummary(**source | {"skill": tuple(source["skill"])}) for source in document[key])
            for key in ("weather_sources", "pollutant_sources")
        }
        return cls(**document | sources)
