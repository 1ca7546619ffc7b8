"""The blend: its parameters, their fit on the members' holdout forecasts, and the combination of forecasts."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import BASELINE, Resolution
from airq_core.errors import DamagedFitError
from airq_core.forecasting.coherence import enforce_coherence
from airq_core.forecasting.exceedance import (
    DEFAULT_TRIGGERS,
    TRIGGERS_WITH_WEATHER,
    compute_alert_flags,
    compute_exceedance_probabilities,
    fit_triggers,
)
from airq_core.forecasting.intervals import (
    IntervalKind,
    IntervalWidths,
    fit_city_interval_factors,
    fit_interval_factors,
    get_default_factors,
)
from airq_core.forecasting.weights import (
    MIN_LEADING_WEIGHT,
    MemberShares,
    compute_member_weights,
    compute_weighted_mean,
    fit_shares,
)
from airq_core.i18n.messages import Message
from airq_core.models.dust.model import DustModel


@dataclass(frozen=True)
class Blend:
    """The parameters that combine the members at one resolution. The field names are stored.

    The methods share these arguments:

    - `members`: forecasts by model name, including persistence.
    - `observed`: the observed values, with the same axes.
    - `age_hours`: [origin, city] age of the newest observation.
    - `overrides`: by variable, the model that the settings publish in place of the blend.
    """

    shares: MemberShares
    factors: NDArray  # [interval kind, knot, variable] calibration factors of the interval widths
    triggers: NDArray  # [threshold] exceedance probabilities at which the default alert fires
    city_factors: Mapping[str, NDArray] = field(default_factory=dict)  # by city: further [knot] interval factors
    dust: DustModel = field(default_factory=DustModel)  # the same at both resolutions, and stored once

    @classmethod
    def create_default(cls, resolution: Resolution) -> Self:
        """Return the blend that is used until one has been fitted."""
        return cls({}, get_default_factors(resolution), DEFAULT_TRIGGERS)

    @classmethod
    def fit(
        cls, members: Mapping[str, Forecast], observed: Forecast, age_hours: NDArray, overrides: Mapping[str, str]
    ) -> Self:
        """Fit the shares, the interval factors and the daily triggers to out-of-sample forecasts of the `members`."""
        shares = fit_shares(members, observed)
        # Intervals must also be calibrated on days when members fail, so subsets of the members are evaluated too.
        persistence_only = {BASELINE: members[BASELINE]}
        without_intervals = {name: member for name, member in members.items() if np.isnan(member.q90).all()}
        required_factors = np.full((len(IntervalKind), *observed.value.shape), np.nan)
        for subset in (persistence_only, without_intervals, members):
            weights = compute_member_weights(subset, shares, overrides)
            widths = IntervalWidths.from_members(subset, weights, age_hours)
            subset_factors = widths.compute_required_factors(compute_weighted_mean(subset, weights), observed.value)
            np.put_along_axis(required_factors, widths.kind[None], subset_factors[None], axis=0)
        blend = cls(shares, fit_interval_factors(required_factors, observed), DEFAULT_TRIGGERS)
        if observed.resolution == "hourly":
            return blend
        published, _ = blend.combine_members(members, age_hours, overrides)
        return replace(blend, triggers=fit_triggers(published, observed))

    def fit_city_factors(
        self, members: Mapping[str, Forecast], observed: Forecast, age_hours: NDArray, overrides: Mapping[str, str]
    ) -> Self:
        """Return a copy of this hourly blend with interval factors fitted for each city in `observed`.

        The factors of other cities are kept. The forecasts must be hourly and out of sample.
        """
        published, _ = self.combine_members(members, age_hours, overrides)
        return replace(self, city_factors={**self.city_factors, **fit_city_interval_factors(published, observed)})

    def combine_members(
        self,
        members: Mapping[str, Forecast],
        age_hours: NDArray,
        overrides: Mapping[str, str],
        with_weather: ArrayLike = False,
    ) -> tuple[Forecast, dict[str, NDArray]]:
        """Return the published forecast, and by member its [origin, city, lead, variable] weights in it.

        The forecast is the weighted mean of `members` with calibrated intervals, after `enforce_coherence`. A daily one
        also gets exceedance probabilities and alert flags. `with_weather` is the [origin, city] mask of forecasts that
        used a weather forecast, and selects the alert triggers.
        """
        baseline = members[BASELINE]
        weights = compute_member_weights(members, self.shares, overrides)
        forecast = Forecast.create_empty(baseline.resolution, list(baseline.origins), baseline.cities)
        forecast.value[...] = compute_weighted_mean(members, weights)

        widths = IntervalWidths.from_members(members, weights, age_hours)
        neutral_factors = np.ones(self.factors.shape[1])
        city_factors = np.array([self.city_factors.get(city, neutral_factors) for city in forecast.cities])
        forecast.q10[...], forecast.q90[...] = widths.compute_bounds(
            forecast.value, self.factors, city_factors, forecast.resolution
        )

        forecast = enforce_coherence(forecast, overrides)
        if not overrides:
            _copy_leading_primary(forecast, members, weights)
        if forecast.resolution == "daily":
            is_fallback = widths.kind[..., AQI_INDEX] == IntervalKind.PERSISTENCE
            forecast.exceedance[...] = compute_exceedance_probabilities(forecast, fallback=is_fallback)
            triggers = self.get_triggers(with_weather)[..., None, :]
            forecast.alerts[...] = compute_alert_flags(forecast.exceedance, triggers)
        return forecast, weights

    def get_triggers(self, with_weather: ArrayLike) -> NDArray:
        """Return [..., threshold] alert triggers: `TRIGGERS_WITH_WEATHER` where `with_weather`, else `triggers`."""
        return np.where(np.asarray(with_weather)[..., None], TRIGGERS_WITH_WEATHER, self.triggers)


def _copy_leading_primary(forecast: Forecast, members: Mapping[str, Forecast], weights: Mapping[str, NDArray]) -> None:
    """Overwrite the primary pollutant of `forecast` with that of a leading member that has an AQI interval.

    A leading member has at least `MIN_LEADING_WEIGHT` for the AQI. It estimates the most likely primary pollutant,
    which the medians alone do not determine. Nothing changes where either forecast has no primary pollutant.
    """
    for name, member in members.items():
        is_leading = (weights[name][..., AQI_INDEX] >= MIN_LEADING_WEIGHT) & np.isfinite(member.q90[..., AQI_INDEX])
        mask = is_leading & member.primary.any(axis=-1) & forecast.primary.any(axis=-1)
        forecast.primary[mask] = member.primary[mask]


def dump_blends(blends: Mapping[Resolution, Blend]) -> bytes:
    """Serialise the blends of all resolutions as one JSON document."""
    document: dict[str, dict] = {}
    for resolution, blend in blends.items():
        document[resolution] = dict(vars(blend))
        document["dust"] = document[resolution].pop("dust").to_document()
    return json.dumps(document, default=np.ndarray.tolist).encode()


def load_blend(data: bytes, resolution: Resolution) -> Blend:
    """Read the blend of `resolution` from the result of `dump_blends`. Raise DamagedFitError if it is invalid."""
    default = Blend.create_default(resolution)
    _, knot_count, variable_count = default.factors.shape
    try:
        document = json.loads(data)
        stored = document[resolution]
        return Blend(
            shares={name: np.reshape(share, (knot_count, variable_count)) for name, share in stored["shares"].items()},
            factors=np.reshape(stored["factors"], default.factors.shape),
            triggers=np.reshape(stored["triggers"], default.triggers.shape),
            city_factors={city: np.reshape(factors, knot_count) for city, factors in stored["city_factors"].items()},
            dust=DustModel.from_document(document.get("dust", {})),
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DamagedFitError(Message("fit.blend_damaged", error=error)) from error
