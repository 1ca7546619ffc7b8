"""The `poa-vmd-lstm` model: hourly PM2.5 from each city's past values, by one network that all cities share."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.domain.forecast import Forecast
from airq_core.domain.variables import Resolution
from airq_core.errors import FitFailedError, InsufficientDataError
from airq_core.history import History
from airq_core.i18n.messages import Message
from airq_core.models.contract import DataRequirements, Model
from airq_core.models.poa_vmd_lstm import network
from airq_core.models.poa_vmd_lstm.examples import HORIZON_HOURS, TrainingExamples
from airq_core.models.poa_vmd_lstm.inputs import (
    PM25_LOG_SCALE,
    WINDOW_DAYS,
    WINDOW_HOURS,
    FeatureExtractor,
    find_usable_windows,
)
from airq_core.models.saving import pack_arrays, unpack_arrays

log = logging.getLogger(__name__)

FORMAT_VERSION = 1  # increase it whenever the meaning of the stored weights changes
BATCH_SIZE = 256
MAX_EPOCH_SIZE = 60_000  # examples
MIN_EXAMPLE_COUNT = 240
RIDGE_SAMPLE_SIZE = 20_000  # examples that initialise the linear weights
SCALE_SAMPLE_SIZE = 2000  # examples that give the scale of each mode
# Forecasts are capped at this multiple of the window's peak, or a rise steeper than any in training would diverge.
MAX_PEAK_RATIO = 1.5
# A warm fit uses these fractions of a cold fit's step count and learning rate.
WARM_STEP_FRACTION = 0.15
WARM_RATE_FRACTION = 0.3


class PoaVmdLstm(Model):
    """The Pelican search tunes VMD, each trailing window is decomposed, and an LSTM outputs all 72 leads at once.

    A fit trains on every city in the history, regardless of the cities requested.
    """

    name = "poa-vmd-lstm"
    variables: ClassVar = {"hourly": ("pm25",)}
    leads: ClassVar = {"hourly": range(1, HORIZON_HOURS + 1)}
    is_shared = True
    requirements = DataRequirements("hourly", minimum_days=21, fit_days=400, forecast_days=WINDOW_DAYS)

    extractor_: FeatureExtractor
    weights_: list[NDArray]

    def _fit_parameters(self, history: History, cities: Sequence[str], previous: Self | None) -> None:
        """Tune VMD and train the network, or keep the VMD of `previous` and fine-tune its weights."""
        from airq_core.models.training import compute_cosine_schedule

        examples = TrainingExamples(history, self.requirements.fit_days)
        example_count = len(examples)
        if example_count < MIN_EXAMPLE_COUNT:
            raise InsufficientDataError(
                Message(
                    "poa_vmd_lstm.insufficient_hours", model=self.name, needed=MIN_EXAMPLE_COUNT, found=example_count
                )
            )
        settings = self.settings.poa_vmd_lstm
        seed = self.settings.seed
        rng = np.random.default_rng(seed)
        self.extractor_ = previous.extractor_ if previous else self._fit_extractor(examples, rng)

        sample_size = 1 if previous else RIDGE_SAMPLE_SIZE  # a warm fit needs only the shapes
        sample = examples.build_batch(self.extractor_, rng.permutation(example_count)[:sample_size])
        components, context = sample[0]
        _, lag_count, component_count = components.shape
        trainer = network.get_trainer(lag_count, component_count, context.shape[1], settings.units, seed)
        weights = previous.weights_ if previous else network.initialize_linear_weights(trainer.initial_weights, sample)

        learning_rate, step_count = self._plan_training(example_count, is_warm=previous is not None)
        log.info("%s: %d %s steps on %d windows", self.name, step_count, "warm" if previous else "cold", example_count)
        batch_rng = np.random.default_rng([seed, history.end.toordinal()])  # different batches each night
        batches = (
            examples.build_batch(self.extractor_, batch_rng.integers(example_count, size=BATCH_SIZE))
            for _ in range(step_count)
        )
        self.weights_ = trainer.fit(weights, batches, compute_cosine_schedule(learning_rate, step_count))
        if not all(np.isfinite(array).all() for array in self.weights_):
            raise FitFailedError(Message("poa_vmd_lstm.diverged", model=self.name, rate=settings.learning_rate))

    def _plan_training(self, example_count: int, *, is_warm: bool) -> tuple[float, int]:
        """Return the initial learning rate and the step count for a fit on `example_count` examples."""
        settings = self.settings.poa_vmd_lstm
        step_fraction = WARM_STEP_FRACTION if is_warm else 1.0
        rate_fraction = WARM_RATE_FRACTION if is_warm else 1.0
        epoch_size = min(example_count, MAX_EPOCH_SIZE)
        rate_fraction *= np.sqrt(epoch_size / MAX_EPOCH_SIZE)  # a few months of one city would overfit quickly
        step_count = int(np.ceil(step_fraction * settings.epochs * epoch_size / BATCH_SIZE))
        return rate_fraction * settings.learning_rate, step_count

    def count_training_data(self, history: History, cities: Sequence[str]) -> list[int]:
        """Count the observed hours of PM2.5 within `fit_days`, over every city of `history`."""
        hourly_values = history.hourly.until(history.end).values[-24 * self.requirements.fit_days :]
        return [int(np.isfinite(hourly_values[..., 0]).sum())]

    def _fit_extractor(self, examples: TrainingExamples, rng: np.random.Generator) -> FeatureExtractor:
        """Tune VMD on a typical series of `examples`, and scale each component by its standard deviation."""
        from airq_core.numerics.vmd import decompose
        from airq_core.numerics.vmd_tuning import tune_vmd_parameters

        settings = self.settings.poa_vmd_lstm
        series = examples.select_typical_series()
        tuning = tune_vmd_parameters(series, rng, population=settings.pelicans, rounds=settings.rounds)
        log.info("%s: the search chose %d modes and penalty %.0f", self.name, tuning.modes, tuning.alpha)
        centres = decompose(series, tuning.modes, tuning.alpha).centres
        unscaled = FeatureExtractor(centres, tuning.alpha, np.ones(tuning.modes + 1))
        (components, _), _, _ = examples.build_batch(unscaled, rng.integers(len(examples), size=SCALE_SAMPLE_SIZE))
        return replace(unscaled, scales=np.maximum(components.std(axis=(0, 1)), 0.01))

    def predict(
        self, history: History, cities: Sequence[str], origins: pd.DatetimeIndex, resolution: Resolution
    ) -> Forecast:
        """Forecast hourly PM2.5. A city without a usable window at an origin gets NaN."""
        forecast = self.create_empty_forecast(resolution, origins, cities)
        for origin_index, origin in enumerate(origins):
            logs = PM25_LOG_SCALE.to_logs(history.hourly.get_window(origin, WINDOW_HOURS, cities)[..., 0])
            city_mask = find_usable_windows(np.isfinite(logs))[0]
            if not city_mask.any():
                continue
            hours_of_day = np.full(city_mask.sum(), origin.hour)
            components, context, latest_logs = self.extractor_.extract_features(logs.T[city_mask], hours_of_day)
            log_forecasts = latest_logs + network.run_network(self.weights_, components, context)
            max_logs = np.nanmax(logs[:, city_mask], axis=0)[:, None] + np.log(MAX_PEAK_RATIO)
            pm25 = PM25_LOG_SCALE.from_logs(np.minimum(log_forecasts, max_logs))
            forecast.value[origin_index, city_mask, :, 0] = pm25
        return forecast

    def export_parts(self) -> dict[str, bytes]:
        extractor = self.extractor_
        return {
            "fit.json": json.dumps({"format": FORMAT_VERSION, "alpha": extractor.alpha}).encode(),
            "modes.npz": pack_arrays({"centres": extractor.centres, "scales": extractor.scales}),
            "weights.npz": pack_arrays({f"{index:03}": array for index, array in enumerate(self.weights_)}),
        }

    def restore_parts(self, parts: Mapping[str, bytes]) -> None:
        metadata = json.loads(parts["fit.json"])
        if metadata["format"] != FORMAT_VERSION:
            raise ValueError(f"it has format {metadata['format']}, and this version reads {FORMAT_VERSION}")
        self.extractor_ = FeatureExtractor(alpha=metadata["alpha"], **unpack_arrays(parts["modes.npz"]))
        self.weights_ = list(unpack_arrays(parts["weights.npz"]).values())
