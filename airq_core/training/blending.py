"""Fit the published blend on the members' forecasts of the holdout days."""

from collections.abc import Mapping, Sequence

from numpy.typing import NDArray

from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import Resolution
from airq_core.forecasting.blend import Blend
from airq_core.forecasting.members import Ensemble, run_members
from airq_core.forecasting.publication import compute_persistence_ages
from airq_core.history import History
from airq_core.history.observed_values import build_observed_forecast
from airq_core.numerics.threads import limit_to_one_thread
from airq_core.training.holdout import MAX_HOLDOUT_CITIES, list_holdout_origins, select_holdout_cities

CITY_BATCH_SIZE = 2 * MAX_HOLDOUT_CITIES


@limit_to_one_thread()
def fit_blend_on_holdout(
    ensemble: Ensemble,
    history: History,
    per_city_sample: Sequence[str],
    resolution: Resolution,
    model_overrides: Mapping[str, str],
) -> Blend:
    """Fit the blend of one resolution on the last HOLDOUT_DAYS of `history`.

    The blend is fitted on a sample of cities. The hourly blend then gets interval factors for every city that
    was observed during the holdout.

    Args:
        ensemble: Members that were fitted without the holdout days.
        history: The data, up to the end of the holdout.
        per_city_sample: The cities whose per-city fits are in `ensemble`. They join the daily sample.
        resolution: The resolution of the blend.
        model_overrides: By variable, the model that is published instead of the blend.
    """

    def forecast_holdout(cities: Sequence[str]) -> tuple[dict[str, Forecast], Forecast, NDArray]:
        """Return the members' forecasts of `cities`, the observed values, and the age of persistence's data."""
        arguments = (history, cities, list_holdout_origins(history.end, resolution), resolution)
        return (
            run_members(ensemble.models, *arguments).forecasts,
            build_observed_forecast(*arguments),
            compute_persistence_ages(*arguments),
        )

    sampled_cities = select_holdout_cities(history)
    if resolution == "daily":
        return Blend.fit(*forecast_holdout(sorted({*sampled_cities, *per_city_sample})), model_overrides)
    blend = Blend.fit(*forecast_holdout(sampled_cities), model_overrides)
    all_cities = select_holdout_cities(history, len(history.cities))
    for start in range(0, len(all_cities), CITY_BATCH_SIZE):
        batch = all_cities[start : start + CITY_BATCH_SIZE]
        blend = blend.fit_city_factors(*forecast_holdout(batch), model_overrides)
    return blend
