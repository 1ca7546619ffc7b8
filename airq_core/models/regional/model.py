"""The `regional` model: one fit for all places, driven by the weather at and around each of them."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.clock import DAY
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import RESOLUTIONS, VARIABLES, Resolution
from airq_core.history import History
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.regional.aqi import fill_aqi, fit_error_correlation
from airq_core.models.regional.axes import (
    ALL_HOURLY_LEADS,
    DAILY_LEADS,
    POLLUTANT_COUNT,
    STEPS_BY_RESOLUTION,
    from_logs,
)
from airq_core.models.regional.config import CONFIG
from airq_core.models.regional.dataset import TrainingData, sample_training_data
from airq_core.models.regional.features.ablation import Ablation
from airq_core.models.regional.features.guidance_fields import WEATHER_SOURCE
from airq_core.models.regional.fit_inputs import FitInputs
from airq_core.models.regional.guided import GuidedStage
from airq_core.models.regional.prediction import predict_logs
from airq_core.models.regional.serialization import RegionalFit, deserialize_fit, serialize_fit
from airq_core.models.regional.unguided import OutOfFoldForecast, UnguidedStage
from airq_core.numerics.threads import limit_to_one_thread

# Limits on one batch of origins in `predict`, which keep memory use constant.
MAX_BATCH_ROWS = 1500  # origins times the cities that are forecast
MAX_BATCH_PLACE_READS = 6000  # origins times all the places in the history
MAX_BATCH_DAYS = 32


class Regional(Model):
    """Forecasts from the air at and around each place, corrected by whatever guidance is stored for it."""

    name = "regional"
    variables: ClassVar = {"hourly": VARIABLES, "daily": VARIABLES}
    leads: ClassVar = {"hourly": range(1, len(ALL_HOURLY_LEADS) + 1), "daily": range(len(DAILY_LEADS))}
    is_shared = True
    requirements = DataRequirements(
        "daily",
        minimum_days=CONFIG.dataset.min_days,
        fit_days=CONFIG.dataset.max_days + CONFIG.observed.window_days + 1,
        forecast_days=CONFIG.observed.window_days + 1,
        reads_other_cities=True,
        guidance_days=CONFIG.observed.window_days + 1,
    )

    fit_: RegionalFit
    _get_shared_training_data: Callable[[], TrainingData] | None = None

    def with_shared_cache(self, full_history: History) -> Self:
        """Make copies of this model share one sample of training data from `full_history`, drawn on first use."""
        self._get_shared_training_data = cache(partial(sample_training_data, full_history, self.settings.seed))
        return self

    @property
    def inputs(self) -> FitInputs:
        """The observations, observed weather and sources of guidance that this fit learned from."""
        return self.fit_.inputs

    def uses_weather(self, city: str) -> bool:
        """Return whether any guided stage reads the weather. The result does not depend on `city`."""
        return any(WEATHER_SOURCE in stage.layout for stage in self.fit_.guided.values())

    @property
    def guidance_sources(self) -> list[str]:
        return sorted({source for stage in self.fit_.guided.values() for source in stage.layout} - {WEATHER_SOURCE})

    def count_training_data(self, history: History, cities: Sequence[str]) -> list[int]:
        """Count the days with daily observations, the days with hourly observations, and the issues of guidance."""
        hourly_day_count = sum(history.count_observed_days(city, "hourly", CONFIG.dataset.max_days) for city in cities)
        return [*super().count_training_data(history, cities), hourly_day_count, history.guidance.issue_count]

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Fit both stages on all places in `history`, warm-starting from `previous` if it is given."""
        rng = np.random.default_rng([self.settings.seed, history.end.toordinal()])
        get_data = self._get_shared_training_data or partial(sample_training_data, history, self.settings.seed)
        self._get_shared_training_data = None  # a fitted model must not keep a gigabyte of data alive
        data = get_data().truncate_at(history.end).zero_unlearnable_inputs()

        warm_fit_count = previous.fit_.warm_fit_count + 1 if previous else 0
        previous_unguided = previous.fit_.unguided if previous else None
        previous_guided = previous.fit_.guided if previous else {}
        max_age = CONFIG.unguided.stale_after_days * DAY
        is_stale = previous is not None and history.end - previous.trained_through_ >= max_age
        unguided, out_of_fold = UnguidedStage.fit(
            history, data, previous_unguided, warm_fit_count, rng, is_stale=is_stale
        )
        guided = {
            resolution: GuidedStage.fit(
                data, out_of_fold.forecast, resolution, previous_guided.get(resolution), warm_fit_count, rng
            )
            for resolution in data.guidance
        }
        correlations = _fit_correlations(data, out_of_fold, rng)
        self.fit_ = RegionalFit(unguided, guided, correlations, warm_fit_count, FitInputs.summarise(history, data))

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast the quantiles of the pollutants and the AQI, and the primary pollutant, at every lead.

        A city that `history` lacks stays NaN, and so does an hourly forecast if the fit had no hourly observations.
        """
        return self._predict_quantiles(history, cities, origins, resolution)

    def predict_ablated(self, history: History, cities: Sequence[str], origin: datetime, is_kept: NDArray) -> Forecast:
        return self._predict_quantiles(history, cities, pd.DatetimeIndex([origin]), "daily", Ablation(is_kept))

    @limit_to_one_thread()
    def _predict_quantiles(
        self,
        history: History,
        cities: Sequence[str],
        origins: pd.DatetimeIndex,
        resolution: Resolution,
        ablation: Ablation | None = None,
    ) -> Forecast:
        """Implement `predict`, or with an `ablation` `predict_ablated`."""
        forecast = self.create_empty_forecast(resolution, origins, cities)
        history_indices = pd.Index(history.cities).get_indexer(list(cities))
        columns = np.flatnonzero(history_indices >= 0)
        if not len(columns) or (resolution == "hourly" and not self.fit_.unguided.reads_hours):
            return forecast
        origin_hours = forecast.origins.to_numpy().astype("M8[h]")
        batch_size = max(min(MAX_BATCH_ROWS // len(columns), MAX_BATCH_PLACE_READS // len(history.cities)), 1)
        for batch in _split_origins(origin_hours, batch_size):
            logs = predict_logs(
                self.fit_.unguided,
                self.fit_.guided,
                history,
                origin_hours[batch],
                history_indices[columns],
                resolution,
                ablation,
            )
            index = (batch[:, None], columns, slice(None), slice(AQI_INDEX))
            shape = (len(batch), len(columns), *logs.median.shape[1:])
            forecast.q10[index] = from_logs(logs.median - np.exp(logs.spread[:, 0])).reshape(shape)
            forecast.value[index] = from_logs(logs.median).reshape(shape)
            forecast.q90[index] = from_logs(logs.median + np.exp(logs.spread[:, 1])).reshape(shape)
        fill_aqi(forecast, self.fit_.correlations[resolution])
        return forecast

    def export_parts(self) -> dict[str, bytes]:
        return serialize_fit(self.fit_)

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        self.fit_ = deserialize_fit(parts)


def _fit_correlations(
    data: TrainingData, out_of_fold: OutOfFoldForecast, rng: np.random.Generator
) -> dict[Resolution, NDArray]:
    """Estimate, by resolution, the [pollutant, pollutant] correlation of a sample of the `out_of_fold` errors."""
    sample = rng.permutation(np.flatnonzero(out_of_fold.is_computed))[: CONFIG.aqi.correlation_rows]
    forecast = out_of_fold.forecast.select_rows(sample).cast_floats(np.float32)
    residuals = (data.examples.targets[sample].astype(np.float32) - forecast.median) / forecast.compute_width()
    return {
        resolution: fit_error_correlation(residuals[:, STEPS_BY_RESOLUTION[resolution]].reshape(-1, POLLUTANT_COUNT))
        for resolution in RESOLUTIONS
    }


def _split_origins(origins: NDArray, batch_size: int) -> list[NDArray]:
    """Split the indices of `origins` into chronological batches of up to `batch_size`, within `MAX_BATCH_DAYS`."""
    order = np.argsort(origins, kind="stable")
    periods = origins[order].astype("M8[D]").astype(int) // MAX_BATCH_DAYS
    groups = [order[periods == period] for period in np.unique(periods)]
    return [group[start : start + batch_size] for group in groups for start in range(0, len(group), batch_size)]
