"""Cheap fake models that replace the registered ones in tests, and a helper that stores observations for them."""

from copy import copy
from datetime import datetime
from itertools import islice
from typing import ClassVar

import numpy as np

from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import get_last_complete_day
from airq_core.domain.forecast import AQI_INDEX
from airq_core.domain.variables import LEADS, VARIABLES
from airq_core.models import registry
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.persistence import Persistence
from airq_core.models.saving import pack_arrays, unpack_arrays
from airq_core.store.batches import create_batch
from airq_core.store.observations import save_observations
from airq_core.training.holdout import list_holdout_origins

NOW = datetime(2024, 1, 1)
MAX_TRAINING_STEPS = 10


class DecayingPersistenceModel(Model):
    """A shared model whose forecast decays from persistence to the median of its training data."""

    name = "regional"
    variables: ClassVar = {"hourly": VARIABLES, "daily": VARIABLES}
    leads = LEADS
    is_shared = True
    requirements = DataRequirements("hourly", minimum_days=10, fit_days=60, forecast_days=7, reads_other_cities=True)
    error_factor = 1.0  # multiplies the forecasts; tests patch it to degrade later fits

    def _fit_parameters(self, history, cities, previous):
        hourly_values = history.hourly.get_window(history.end, 24 * self.requirements.fit_days)
        daily_values = history.daily.get_window(history.end, self.requirements.fit_days)
        self.state_ = {
            "hourly": np.nanmedian(hourly_values, axis=(0, 1)),
            "daily": np.nanmedian(daily_values, axis=(0, 1)),
            "error": np.array(self.error_factor),
        }

    def predict(self, history, cities, origins, resolution):
        forecast = Persistence().predict(history, cities, origins, resolution)
        time_constant = 50 if resolution == "hourly" else 2
        decay = np.exp(-np.array(LEADS[resolution]) / time_constant)[:, None]
        concentrations = forecast.value[..., :AQI_INDEX]
        concentrations[...] = decay * concentrations + (1 - decay) * self.state_[resolution]
        forecast.value[...] *= self.state_["error"]
        derive_aqi(forecast)
        forecast.q10[...] = 0.6 * forecast.value
        forecast.q90[...] = 1.6 * forecast.value
        return forecast

    def export_parts(self):
        return {"state.npz": pack_arrays(self.state_)}

    def restore_parts(self, parts):
        self.state_ = unpack_arrays(parts["state.npz"])


class RollingMeanModel(DecayingPersistenceModel):
    """A per-city model that forecasts the mean AQI of the last seven days, recomputed by `update`."""

    name = "ghmm"
    variables: ClassVar = {"daily": ("aqi",)}
    is_shared = False
    requirements = DataRequirements("daily", minimum_days=20, fit_days=30, forecast_days=7)

    def _fit_parameters(self, history, cities, previous):
        self.state_ = {"city": np.array(cities[0])}
        self._recompute_mean(history)

    def _recompute_mean(self, history):
        aqi = history.daily.table(str(self.state_["city"]))["aqi"]
        self.state_ = self.state_ | {"mean": np.array(aqi[-7:].mean())}
        self.trained_through_ = history.end
        return self

    def update(self, history):
        is_same_day = get_last_complete_day(history.end) == get_last_complete_day(self.trained_through_)
        return self if is_same_day else copy(self)._recompute_mean(history)

    def predict(self, history, cities, origins, resolution):
        forecast = self.create_empty_forecast(resolution, origins, cities)
        forecast.value[..., AQI_INDEX] = self.state_["mean"]
        return forecast


def register_fake_models(monkeypatch):
    """Replace the registry's models by the two fakes and persistence.

    The blend is fitted on every third holdout origin, because that fit takes most of the training time.
    """
    monkeypatch.setattr(
        "airq_core.training.blending.list_holdout_origins", lambda *arguments: list_holdout_origins(*arguments)[::3]
    )
    for name in set(registry.MEMBERS) - {"persistence", RollingMeanModel.name, DecayingPersistenceModel.name}:
        monkeypatch.delitem(registry.MEMBERS, name)
    for model in (RollingMeanModel, DecayingPersistenceModel):
        monkeypatch.setitem(registry.MEMBERS, model.name, f"{__name__}:{model.__name__}")


def limit_training_steps(monkeypatch):
    """Limit every network fit to MAX_TRAINING_STEPS, for tests that do not check accuracy."""
    from airq_core.models.training import Trainer

    original_fit = Trainer.fit

    def fit_truncated(trainer, weights, batches, learning_rates, *arguments, **options):
        batches = islice(batches, MAX_TRAINING_STEPS)
        learning_rates = islice(learning_rates, MAX_TRAINING_STEPS)
        return original_fit(trainer, weights, batches, learning_rates, *arguments, **options)

    monkeypatch.setattr(Trainer, "fit", fit_truncated)


def store_observations(database, table):
    with database.write() as connection:
        save_observations(connection, table, create_batch(connection, "test", "import", NOW))
