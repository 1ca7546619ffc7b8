"""Run every member and the blend for a set of cities and origins, without storing anything."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.freshness import DEFAULT_STALENESS_THRESHOLD
from airq_core.domain.variables import BASELINE, PUBLISHED, Resolution
from airq_core.forecasting.blend import Blend
from airq_core.forecasting.colours import fill_colour_probabilities
from airq_core.forecasting.dust import add_dust
from airq_core.forecasting.exceedance import compute_alert_flags
from airq_core.forecasting.members import Ensemble, MemberRun, run_members
from airq_core.forecasting.provenance import MAX_GUIDANCE_AGE_HOURS, Provenance
from airq_core.forecasting.recent_observations import RecentObservations
from airq_core.forecasting.weights import SOLE_MEMBER_WEIGHT
from airq_core.history import History
from airq_core.models.registry import model_class


@dataclass(frozen=True)
class Publication:
    """The forecasts of all members and of the blend, with everything that was used to compute them."""

    forecasts: dict[str, Forecast]  # by model, including `published`
    weights: dict[str, NDArray]  # by member: [origin, city, lead, variable]
    history: History
    ensemble: Ensemble
    blend: Blend
    member_run: MemberRun
    overrides: Mapping[str, str]  # by variable: the model that the settings publish
    guidance_ages: Mapping[str | None, NDArray]  # see `Ensemble.compute_guidance_ages`
    with_weather: NDArray  # [origin, city]: whether the members read a weather forecast that was not late

    @classmethod
    def from_ensemble(
        cls,
        ensemble: Ensemble,
        blend: Blend,
        overrides: Mapping[str, str],
        history: History,
        cities: Sequence[str],
        origins: pd.DatetimeIndex,
        resolution: Resolution,
        hourly_forecasts: Mapping[str, Forecast] | None = None,
    ) -> Self:
        """Run the members of `ensemble`, combine them with `blend`, and add dust and daily colour probabilities.

        For a single daily origin, `hourly_forecasts` gives each city's current hourly forecast. With it, the colour
        probabilities also count 24-hour periods that do not start at midnight.
        """
        member_run = run_members(ensemble.models, history, cities, origins, resolution)
        age_hours = compute_persistence_ages(history, cities, origins, resolution)
        guidance_ages = ensemble.compute_guidance_ages(history, cities, origins, resolution)
        with_weather = guidance_ages.get(None, np.full_like(age_hours, np.nan)) <= MAX_GUIDANCE_AGE_HOURS
        published, weights = blend.combine_members(member_run.forecasts, age_hours, overrides, with_weather)
        add_dust(published, blend.dust, history, overrides)
        if resolution == "daily":
            triggers = blend.get_triggers(with_weather)[..., None, :]
            published.alerts[...] = compute_alert_flags(published.exceedance, triggers)  # dust may have raised these
            is_fallback = weights[BASELINE][:, :, 1, AQI_INDEX] > SOLE_MEMBER_WEIGHT
            for index, origin in enumerate(origins.to_pydatetime()):
                recent = RecentObservations.from_history(history, cities, origin, hourly_forecasts)
                fill_colour_probabilities(published, index, recent, is_fallback[index])
        forecasts = member_run.forecasts | {PUBLISHED: published}
        return cls(forecasts, weights, history, ensemble, blend, member_run, overrides, guidance_ages, with_weather)

    @property
    def is_persistence(self) -> NDArray:
        """[origin, city]: whether persistence has all the blend weight for the AQI at every lead from 1 on."""
        is_after_origin = np.array(self.forecasts[PUBLISHED].leads) >= 1
        weights = self.weights[BASELINE][..., AQI_INDEX][..., is_after_origin]
        return np.asarray((weights > SOLE_MEMBER_WEIGHT).all(axis=-1))

    def build_provenance(
        self, origin_index: int, city_index: int, staleness_threshold: timedelta = DEFAULT_STALENESS_THRESHOLD
    ) -> Provenance:
        """Return the provenance of one origin and city. Observations older than `staleness_threshold` are stale."""
        published = self.forecasts[PUBLISHED]
        city = published.cities[city_index]
        origin = published.origins[origin_index].to_pydatetime()
        index = (origin_index, city_index)
        return Provenance(
            ensemble=self.ensemble,
            skipped=self.member_run.skipped,
            overrides=self.overrides,
            city=city,
            resolution=published.resolution,
            origin=origin,
            freshness=self.history.get_freshness(city, origin, staleness_threshold),
            has_values={name: np.isfinite(self.forecasts[name].value[index]).any(axis=0) for name in self.weights},
            weights={name: weight[index] for name, weight in self.weights.items()},
            guidance_ages={source: ages[index] for source, ages in self.guidance_ages.items()},
        )


def compute_persistence_ages(
    history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
) -> NDArray:
    """Return the [origin, city] age in hours of the newest observation that persistence can repeat, or NaN if none."""
    window_days = model_class(BASELINE).requirements.forecast_days
    age_hours = np.empty((len(origins), len(cities)))
    for index, origin in enumerate(origins.to_pydatetime()):
        age_hours[index] = _count_trailing_gaps(history.hourly.get_window(origin, 24 * window_days, cities))
        if resolution == "daily":
            daily_window = history.daily.get_window(get_last_complete_day(origin), window_days, cities)
            age_hours[index] = np.fmin(age_hours[index], origin.hour + 24 * _count_trailing_gaps(daily_window))
    return age_hours


def _count_trailing_gaps(window: NDArray) -> NDArray:
    """Count, for each city, the empty times at the end of a [time, city, pollutant] `window`; NaN if all are empty."""
    is_observed = np.isfinite(window).any(axis=-1)[::-1]
    return np.where(is_observed.any(axis=0), is_observed.argmax(axis=0), np.nan)
