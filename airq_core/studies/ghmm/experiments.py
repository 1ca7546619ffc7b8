"""Run the GHMM paper's four experiments, its comparators and its fusion for one city, one day ahead."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.aqi.index import compute_overall_aqi, compute_sub_indices, get_edition_for_day
from airq_core.domain.variables import LABELS, POLLUTANTS, VARIABLES
from airq_core.errors import InsufficientDataError
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.models.ghmm.hmm import HiddenMarkovModel
from airq_core.models.ghmm.model import Ghmm
from airq_core.models.ghmm.predictor import FIT_ITERATIONS, MIN_INPUT_COVERAGE, IndexPredictor, select_series
from airq_core.models.ghmm.series import SERIES_NAMES, read_daily_window, to_model_series
from airq_core.models.ghmm_forest import GhmmForest, compute_ghmm_weight
from airq_core.settings.models import GhmmSettings, ModelSettings
from airq_core.studies.ghmm import comparators
from airq_core.studies.report import PERSISTENCE, SERVICE
from airq_core.studies.study import StudyRequest

# The models' labels in the report.
TRADITIONAL = "Traditional GHMM"
DIRECT = "Experiment 1: direct"
INDIRECT = "Experiment 2: indirect"
DIRECT_WITH_EMISSIONS = "Experiment 3: direct, emissions"
INDIRECT_WITH_EMISSIONS = "Experiment 4: indirect, emissions"
FOREST = "Random forest"
FUSED = "Fusion"
FUSED_ON_TEST = "Fusion, weighted on the test days (leaks)"

LSTM_EPOCHS = 30
QUICK_EPOCHS = 3
QUICK_INPUTS = ("pm25", "no2")
EMISSION_LABELS = {"nox": "NOx", "so2": "SO2", "tsp": "TSP", "waste_gas": "waste gas"}

log = logging.getLogger(__name__)


class GhmmExperiments:
    """One city's data and, after `run_all`, the results of every model.

    Attributes:
        daily_values: [day, series] for `dates`: the concentrations, then the emissions.
        indices: The sub-indices and the AQI, by date.
        emissions: The names of the emission series with enough training data to be inputs.
        forecasts: The next-day AQI, with a row for each test day and a column for each model that ran.
        models: Each GHMM as fitted before the test period, by label.
        index_forecasts: Each GHMM's forecasts [test day, target index], by label.
        fusion_weights: The GHMM's weight in each fusion, by label.
        fusion_skip_reason: Why the fusion could not run, or an empty string.
    """

    def __init__(self, history: History, city: str, request: StudyRequest) -> None:
        weather = history.guidance.select_places([city]).table()
        self.history = replace(history, guidance=Guidance.from_table(weather[weather["valid_at"] >= request.start]))
        self.city = city
        self.request = request
        self.dates = pd.date_range(request.start, request.end, unit="s")
        self.training_day_count = (request.test_start - request.start).days
        self.daily_values = read_daily_window(history, city, request.end, len(self.dates))
        indices = compute_sub_indices(self.daily_values[:, : len(POLLUTANTS)], "daily", get_edition_for_day(self.dates))
        self.indices = pd.DataFrame(np.column_stack([indices, compute_overall_aqi(indices)]), self.dates, VARIABLES)
        training_emissions = self.daily_values[: self.training_day_count, len(POLLUTANTS) :]
        coverages = np.isfinite(training_emissions).mean(axis=0)
        self.emissions = [
            name
            for name, coverage in zip(SERIES_NAMES[len(VARIABLES) :], coverages, strict=True)
            if coverage >= MIN_INPUT_COVERAGE
        ]

        self.forecasts = pd.DataFrame(index=self.dates[self.training_day_count :])
        self.models: dict[str, Ghmm] = {}
        self.index_forecasts: dict[str, NDArray] = {}
        self.comparator_names: list[str] = []
        self.single_emission_names: list[str] = []
        self.fusion_weights: dict[str, float] = {}
        self.fusion_skip_reason = ""

    @property
    def observed(self) -> pd.DataFrame:
        """The rows of `indices` for the test days."""
        return self.indices.iloc[self.training_day_count :]

    @property
    def fusion_member_name(self) -> str:
        """The label of the GHMM experiment that is fused with the forest."""
        return INDIRECT_WITH_EMISSIONS if self.emissions else INDIRECT

    @property
    def has_weather_forecasts(self) -> bool:
        """Whether every test day had a weather forecast available at its start."""
        weather = self.history.guidance.weather.get_values(self.forecasts.index, [self.city], [0], "daily")
        return bool(np.isfinite(weather).any(axis=-1).all())

    def run_all(self) -> None:
        """Run the GHMM experiments, the comparators and, if weather is stored, the fusion. Fill in `forecasts`."""
        self._run_ghmm_experiments()
        self._run_comparators()
        try:
            self._run_fusion()
        except InsufficientDataError as error:
            self.fusion_skip_reason = str(error)

    def _run_ghmm_experiments(self) -> None:
        """Run experiments 1 and 2, those with emissions if there are any, and the service's model."""
        sub_index_inputs = QUICK_INPUTS if self.request.quick else POLLUTANTS
        self._run_experiment(DIRECT, "direct", [])
        self._run_experiment(INDIRECT, "indirect", sub_index_inputs)
        if self.emissions:
            self._run_experiment(DIRECT_WITH_EMISSIONS, "direct", self.emissions)
            self._run_experiment(INDIRECT_WITH_EMISSIONS, "indirect", [*sub_index_inputs, *self.emissions])
        for emission in self.emissions:
            self._run_single_emission_experiment(emission)
        window_days = min(self.training_day_count, GhmmSettings().window_days)
        service_settings = ModelSettings(seed=self.request.seed, ghmm=GhmmSettings(window_days=window_days))
        self._record_rolling_forecasts(SERVICE, self._fit_ghmm(service_settings))

    def _run_experiment(self, name: str, mode: str, candidate_inputs: Sequence[str]) -> None:
        """Fit a GHMM in `mode` that selects among `candidate_inputs`, and record its forecasts under `name`."""
        # The paper's window is its whole training period. That may exceed the setting's limit, so skip validation.
        overrides = {"mode": mode, "inputs": list(candidate_inputs), "window_days": self.training_day_count}
        settings = ModelSettings(seed=self.request.seed, ghmm=GhmmSettings().model_copy(update=overrides))
        self._record_rolling_forecasts(name, self._fit_ghmm(settings))

    def _run_single_emission_experiment(self, emission: str) -> None:
        """Run the direct GHMM on the AQI and `emission`, bypassing input selection, as in the paper's Table 4."""
        model = self._fit_ghmm(self.models[DIRECT].settings)
        inputs = ("aqi", emission)
        window = to_model_series(model.window_, int(get_edition_for_day(self.request.test_start)))
        state_count = len(model.predictors_[0].hmm.means)
        initial_hmm = HiddenMarkovModel.from_sorted_groups(select_series(window, inputs), state_count)
        model.predictors_ = [IndexPredictor(inputs, initial_hmm).refit_hmm(window, FIT_ITERATIONS)]
        name = f"AQI and {get_series_label(emission)}"
        self.single_emission_names.append(name)
        self._record_rolling_forecasts(name, model)

    def _fit_ghmm(self, settings: ModelSettings) -> Ghmm:
        """Fit a GHMM on the city's days before the test period."""
        return Ghmm(settings).fit(self.history.until(self.request.test_start), [self.city])

    def _record_rolling_forecasts(self, name: str, model: Ghmm) -> None:
        """Update `model` before each test day, forecast that day, and record the results under `name`.

        The AQI forecast is the maximum of the model's index forecasts.
        """
        log.info("%s: %s", self.city, name)
        self.models[name] = model
        rows = []
        for day in self.forecasts.index:
            model = model.update(self.history.until(day))
            rows.append(model.predict_indices(model.window_, int(get_edition_for_day(day)))[:, 0])
        self.index_forecasts[name] = np.array(rows)
        self.forecasts[name] = np.max(rows, axis=1)

    def _run_comparators(self) -> None:
        """Record the forecasts of persistence, the traditional GHMM, ARIMA, the LSTM and the paper's matching."""
        seed = self.request.seed
        epochs = QUICK_EPOCHS if self.request.quick else LSTM_EPOCHS
        self._run_comparator(PERSISTENCE, comparators.forecast_persistence)
        self._run_comparator(TRADITIONAL, partial(comparators.forecast_traditional_ghmm, seed=seed))
        self._run_comparator("ARIMA", comparators.forecast_arima)
        self._run_comparator("LSTM", partial(comparators.forecast_lstm, epochs=epochs, seed=seed))
        self._run_comparator("The paper's matching, sign corrected", comparators.forecast_corrected_matching)
        self._run_comparator("The paper's matching, as printed", comparators.forecast_printed_matching)

    def _run_comparator(self, name: str, comparator: Callable[[NDArray, int], NDArray]) -> None:
        """Record the forecasts of `comparator` under `name`.

        For each test day, the comparator's whole input series is computed under the AQI edition in force on that day.
        """
        log.info("%s: %s", self.city, name)
        editions = get_edition_for_day(self.forecasts.index)
        forecast = np.full(len(self.forecasts), np.nan)
        for edition in np.unique(editions):
            aqi = compute_overall_aqi(compute_sub_indices(self.daily_values[:, : len(POLLUTANTS)], "daily", edition))
            forecast = np.where(editions == edition, comparator(aqi, self.training_day_count), forecast)
        self.forecasts[name] = forecast
        self.comparator_names.append(name)

    def _run_fusion(self) -> None:
        """Record the forest's forecasts, and its fusions with the GHMM with weights from validation and from the test.

        Raises:
            InsufficientDataError: Too few days have both AQI and weather.
        """
        log.info("%s: %s", self.city, FUSED)
        fusion = GhmmForest(self.models[self.fusion_member_name].settings)
        fusion.fit(self.history.until(self.request.test_start), [self.city])
        test_days = self.forecasts.index
        ghmm_aqi = self.forecasts[self.fusion_member_name].to_numpy()
        forest_aqi = fusion.forest_.predict_aqi(self.history, self.city, test_days, fill_missing_weather=True)[:, 0]
        self.forecasts[FOREST] = forest_aqi
        test_weight = compute_ghmm_weight(ghmm_aqi, forest_aqi, self.observed["aqi"].to_numpy())
        self.fusion_weights = {FUSED: float(fusion.weights_[0]), FUSED_ON_TEST: float(test_weight)}
        for name, weight in self.fusion_weights.items():
            self.forecasts[name] = weight * ghmm_aqi + (1 - weight) * forest_aqi


def get_series_label(name: str) -> str:
    """Return the display label of a variable or an emission series, such as "PM2.5" or "emitted NOx"."""
    return LABELS.get(name) or f"emitted {EMISSION_LABELS[name.removeprefix('emitted_')]}"
