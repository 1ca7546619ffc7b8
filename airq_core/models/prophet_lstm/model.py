"""The `prophet-lstm` model: the hybrid behind the `Model` contract."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import VARIABLES, Resolution
from airq_core.errors import UsageError
from airq_core.history import History
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.prophet_lstm.baseline import ProphetBaseline
from airq_core.models.prophet_lstm.hybrid import POLLUTANT_LOG_SCALE, HybridModel, ValidationChoices, run_validation
from airq_core.models.prophet_lstm.network import HORIZON_DAYS, LOOKBACK_DAYS, LstmNetwork
from airq_core.models.saving import pack_arrays, unpack_arrays

log = logging.getLogger(__name__)


class ProphetLstm(Model):
    """Six pollutants and their AQI from one city's complete days. Lead 0, today, is one step after the last of them."""

    name = "prophet-lstm"
    variables: ClassVar = {"daily": VARIABLES}
    leads: ClassVar = {"daily": range(HORIZON_DAYS)}
    is_shared = False
    requirements = DataRequirements("daily", minimum_days=90, fit_days=1461, forecast_days=LOOKBACK_DAYS)

    hybrid_: HybridModel
    choices_: ValidationChoices

    @property
    def cold_start_interval_days(self) -> int:
        return self.settings.prophet_lstm.search_every_days

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Select the hyperparameters by validation, or keep those of `previous`, then fit the hybrid on all days."""
        settings = self.settings.prophet_lstm
        seed = self.settings.seed
        last_day = get_last_complete_day(history.end)
        window = history.daily.get_window(last_day, self.requirements.fit_days, cities)[:, 0]
        first_observed_index = np.isfinite(window).any(axis=1).argmax()
        values = window[first_observed_index:]
        days = np.datetime64(last_day, "D") + np.arange(1 - len(values), 1)

        if previous:
            self.choices_ = previous.choices_
            warm_start = previous.hybrid_
        else:
            log.info("prophet-lstm: validating for %s on %d days", self.city_, len(days))
            self.choices_, warm_start = run_validation(days, values, settings, seed)
        logs = POLLUTANT_LOG_SCALE.to_logs(values)
        baseline = ProphetBaseline.fit(days, logs, settings.trend, self.choices_.changepoint_range)
        self.hybrid_ = HybridModel.fit(baseline, values, settings, seed, warm_start)

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast the daily concentrations and AQI. Raise UsageError unless `cities` is exactly the fitted city."""
        if list(cities) != [self.city_]:
            raise UsageError(f"This {self.name} fit belongs to {self.city_}, not to {', '.join(cities)}.")
        forecast = self.create_empty_forecast(resolution, origins, cities)
        if len(origins):
            last_days = map(get_last_complete_day, origins)
            past = np.stack([history.daily.get_window(day, LOOKBACK_DAYS, cities)[:, 0] for day in last_days])
            components = self.hybrid_.predict(past, origins.to_numpy().astype("M8[D]"))
            forecast.value[:, 0, :, :AQI_INDEX] = components.combine_forecasts(self.choices_)
        return derive_aqi(forecast)

    def export_parts(self) -> dict[str, bytes]:
        hybrid = self.hybrid_
        return {
            "about.npz": pack_arrays({"city": np.array(self.city_)}),
            "choices.npz": pack_arrays(asdict(self.choices_)),
            "baseline.npz": pack_arrays(asdict(hybrid.baseline)),
            "of_residuals.npz": _pack_network(hybrid.residual_network),
            "of_series.npz": _pack_network(hybrid.series_network),
        }

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        self.city_ = str(unpack_arrays(parts["about.npz"])["city"])
        self.choices_ = ValidationChoices(**unpack_arrays(parts["choices.npz"]))
        self.hybrid_ = HybridModel(
            ProphetBaseline(**unpack_arrays(parts["baseline.npz"])),
            _unpack_network(parts["of_residuals.npz"]),
            _unpack_network(parts["of_series.npz"]),
        )


def _pack_network(network: LstmNetwork) -> bytes:
    return pack_arrays({"scale": network.scale, **network.weights})


def _unpack_network(data: bytes) -> LstmNetwork:
    arrays = unpack_arrays(data)
    scale = arrays.pop("scale")
    return LstmNetwork(scale, arrays)
