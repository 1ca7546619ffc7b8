"""Describe what a published forecast is based on: as stored details, and as a label for readers if it is degraded."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from airq_core.clock import DAY, HOUR, floor_day, format_iso
from airq_core.domain.freshness import Freshness
from airq_core.domain.places import quote_for_shell
from airq_core.domain.variables import BASELINE, EVERY_CITY, LABELS, LEADS, PUBLISHED, VARIABLES, Resolution
from airq_core.forecasting.lead_knots import LEAD_KNOTS
from airq_core.forecasting.members import Ensemble, FitKey, SkipReason
from airq_core.i18n.messages import Message, join_sentences, serialize_message

# Guidance that is issued once a day is late when an issue is half a day overdue.
MAX_GUIDANCE_AGE_HOURS = 36

_NO_OUTPUT = SkipReason(Message("member.no_output"))
_NOT_FITTED = SkipReason(Message("member.not_fitted"))

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class Provenance:
    """The inputs and weights of one city's published forecast from one origin."""

    ensemble: Ensemble
    skipped: Mapping[FitKey, SkipReason]  # the failures in this run
    overrides: Mapping[str, str]  # by variable: the model that the settings publish
    city: str
    resolution: Resolution
    origin: datetime
    freshness: Freshness
    has_values: Mapping[str, NDArray]  # by member: [variable] mask
    weights: Mapping[str, NDArray]  # by member: [lead, variable]
    guidance_ages: Mapping[str | None, float]  # in hours, by source that is read; None is the weather

    def build_details(self, triggers: NDArray, has_weather_forecast: bool) -> dict[str, Any]:
        """Return the JSON-compatible details that are stored with the issue.

        Weights are listed at `weight_leads`, and are interpolated between them. `triggers` are the daily alert's, and
        `has_weather_forecast` says whether one was stored for the city.
        """
        knot_indices = [LEADS[self.resolution].index(knot) for knot in LEAD_KNOTS[self.resolution]]
        knot_weights = {name: weight[knot_indices].T.round(3).tolist() for name, weight in self.weights.items()}
        weights = {
            variable: {name: values[index] for name, values in knot_weights.items() if any(values[index])}
            for index, variable in enumerate(VARIABLES)
        }
        members = [name for name, mask in self.has_values.items() if mask.any()]
        details = {
            "members": members,
            "weight_leads": list(LEAD_KNOTS[self.resolution]),
            "weights": weights,
            "versions": {name: version for name in (*members, PUBLISHED) if (version := self.get_fit_version(name))},
            "absent": {name: serialize_message(skip.reason) for name, skip in self._collect_skip_reasons().items()},
            "weather": has_weather_forecast and any(map(self._contributes_weather, members)),
            "newest_observation": format_iso(self.freshness.newest) if self.freshness.newest else None,
        }
        if self.resolution == "daily":
            details["alert_triggers"] = triggers.tolist()
        return details

    def get_fit_version(self, name: str) -> int | None:
        """Return the version of the fit of model `name` that serves this city, if there is one."""
        return self._get_for_city(self.ensemble.versions, name)

    def build_staleness_label(self) -> str | None:
        """Describe stale or lost observations, which affect every member's forecast. Return None if there are none."""
        notes = list(self.freshness.describe_lost())
        newest = self.freshness.newest
        # Daily data may be late for a while before it counts as lost, but the forecast is degraded immediately.
        if newest and (self.freshness.is_stale or (not self.freshness.hourly and newest < floor_day(self.origin))):
            age = self.origin - newest
            newest_text = f"{newest:%Y-%m-%d %H:%M}"
            if age >= 3 * DAY:
                notes.insert(0, Message("label.stale_data_days", time=newest_text, count=age.days))
            else:
                notes.insert(0, Message("label.stale_data_hours", time=newest_text, count=age // HOUR))
        return join_sentences(*notes) or None

    def build_fallback_label(self) -> str | None:
        """Describe every way in which the published forecast is degraded, or return None if it is not.

        That covers persistence as a fallback, failed members, unmet overrides, late guidance and stale observations.
        """
        skipped = self._collect_skip_reasons()
        notes = self._describe_persistence_fallback(skipped)
        failed_names = [name for name, skip in skipped.items() if skip.broken]
        if failed_names:
            notes.append(Message("label.members_failed", names=failed_names))
        for variable, name in self.overrides.items():
            has_variable = name in self.has_values and self.has_values[name][VARIABLES.index(variable)]
            if name not in failed_names and not has_variable:
                notes.append(Message("label.configured_model_missing", model=name, variable=LABELS[variable]))
        return join_sentences(*notes, *self._describe_late_guidance(), self.build_staleness_label()) or None

    def _describe_persistence_fallback(self, skipped: Mapping[str, SkipReason]) -> list[Message]:
        """Return messages that name the variables which only persistence forecast, or [] if there are none.

        If a member was skipped because its fits postdate the origin, a second message gives the command to retrain.
        """
        has_other_member = np.zeros(len(VARIABLES), bool)
        for name, mask in self.has_values.items():
            if name != BASELINE:
                has_other_member |= mask
        labels = [LABELS[variable] for variable in np.array(VARIABLES)[self.has_values[BASELINE] & ~has_other_member]]
        if not labels:
            return []
        if has_other_member.any():
            notes = [Message("label.persistence_for_variables", names=labels)]
        else:
            notes = [Message("label.persistence_only")]
        if any(skip.is_fit_after_origin for skip in skipped.values()):
            command = f"airq run train --city {quote_for_shell(self.city)} --as-of {self.origin:%Y-%m-%dT%H:%M}"
            notes.append(Message("label.fits_after_origin", command=command))
        return notes

    def _describe_late_guidance(self) -> list[Message]:
        """Return a message for each source that is older than `MAX_GUIDANCE_AGE_HOURS`, the weather first."""
        late_ages = {source: int(age) for source, age in self.guidance_ages.items() if age > MAX_GUIDANCE_AGE_HOURS}
        notes = []
        for source in sorted(late_ages, key=lambda name: name or ""):
            if source:
                notes.append(Message("label.stale_source", source=source, count=late_ages[source]))
            else:
                notes.append(Message("label.stale_weather", count=late_ages[source]))
        return notes

    def _contributes_weather(self, name: str) -> bool:
        """Return whether the member `name` both uses weather forecasts and has some weight in the blend."""
        model = self._get_for_city(self.ensemble.models, name)
        return model is not None and model.uses_weather(self.city) and bool(self.weights[name].any())

    def _collect_skip_reasons(self) -> dict[str, SkipReason]:
        """Return, by name, why each member other than persistence gave no values, and any failure of the blend."""
        absent_names = [
            name for name in self.ensemble.names if name not in self.has_values or not self.has_values[name].any()
        ]
        reasons = {}
        for name in (*absent_names, PUBLISHED):
            reason = self._get_for_city(self.skipped, name) or self._get_for_city(self.ensemble.skipped, name)
            if reason is None and name != PUBLISHED:
                reason = _NO_OUTPUT if self.get_fit_version(name) else _NOT_FITTED
            if reason and name != BASELINE:
                reasons[name] = reason
        return reasons

    def _get_for_city(self, values: Mapping[FitKey, _Value], name: str) -> _Value | None:
        """Return the entry of model `name` for this city, or else its entry for all cities."""
        return values.get((name, self.city)) or values.get((name, EVERY_CITY))
