"""The hybrid of Prophet and two LSTMs, and the validation that selects how they are combined."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from airq_core.models.prophet_lstm.baseline import ProphetBaseline
from airq_core.models.prophet_lstm.fusion import find_fusion_weight, fuse_forecasts
from airq_core.models.prophet_lstm.network import (
    HORIZON_DAYS,
    LOOKBACK_DAYS,
    SERIES_COUNT,
    LstmNetwork,
    compute_recent_level,
)
from airq_core.numerics.log_scale import LogScale
from airq_core.settings.models import ProphetLstmSettings

VALIDATION_FRACTION = 0.2
# On fewer validation days, the weighted form wins by overfitting one season and then loses in the next.
MIN_FORM_SELECTION_DAYS = 180
WARM_STEP_DIVISOR = 3  # a warm fit takes a third of the steps
POLLUTANT_LOG_SCALE = LogScale(shift=np.array([20, 32, 4, 16, 0.4, 40]))  # in the order of POLLUTANTS


@dataclass(frozen=True)
class ValidationChoices:
    """The hyperparameters that validation selects. The field names are keys in stored fits."""

    changepoint_range: NDArray  # [pollutant]
    weighted: NDArray  # [pollutant]: True for the weighted form, False for the residual form
    weight: NDArray  # [lead, pollutant]: Prophet's weight in the weighted form


@dataclass(frozen=True)
class ComponentForecasts:
    """The three forecasts of a hybrid, each as concentrations [example, lead, pollutant]."""

    prophet: NDArray  # shifted by its recent mean error, without which it drifts when the season changes
    lstm: NDArray  # from the LSTM of the series
    residual: NDArray  # Prophet, corrected by the LSTM of its residuals

    def combine_forecasts(self, choices: ValidationChoices) -> NDArray:
        """Return the weighted or the residual form for each pollutant, as `choices` selects."""
        return np.where(choices.weighted, fuse_forecasts(choices.weight, self.prophet, self.lstm), self.residual)


@dataclass(frozen=True)
class HybridModel:
    """A Prophet baseline, an LSTM of its residuals and an LSTM of the series, all on log concentrations."""

    baseline: ProphetBaseline
    residual_network: LstmNetwork
    series_network: LstmNetwork

    @classmethod
    def fit(
        cls,
        baseline: ProphetBaseline,
        values: NDArray,
        settings: ProphetLstmSettings,
        seed: int,
        warm_start: Self | None = None,
    ) -> Self:
        """Train both networks on the concentrations `values` [day, pollutant] of `baseline.days`.

        With `warm_start`, training starts from its weights and takes fewer steps.
        """
        from airq_core.models.prophet_lstm.training import fit_network

        logs = POLLUTANT_LOG_SCALE.to_logs(values)
        residuals = logs - baseline.predict(baseline.days)
        step_count = settings.steps // WARM_STEP_DIVISOR if warm_start else settings.steps
        train_network = partial(fit_network, units=settings.units, steps=step_count, seed=seed)
        return cls(
            baseline,
            train_network(*build_examples(residuals), warm_start=warm_start.residual_network if warm_start else None),
            train_network(*build_examples(logs), warm_start=warm_start.series_network if warm_start else None),
        )

    def predict(self, past: NDArray, first_days: NDArray) -> ComponentForecasts:
        """Forecast HORIZON_DAYS from each of `first_days` [example].

        `past` holds the concentrations [example, LOOKBACK_DAYS, pollutant] that end on the day before each first day.
        """
        logs = POLLUTANT_LOG_SCALE.to_logs(past)
        days = first_days[:, None] + np.arange(-LOOKBACK_DAYS, HORIZON_DAYS)
        past_baseline, future_baseline = np.split(self.baseline.predict(days), [LOOKBACK_DAYS], axis=1)
        past_residuals = logs - past_baseline
        return ComponentForecasts(
            prophet=POLLUTANT_LOG_SCALE.from_logs(future_baseline + compute_recent_level(past_residuals)),
            lstm=POLLUTANT_LOG_SCALE.from_logs(self.series_network.predict(logs)),
            residual=POLLUTANT_LOG_SCALE.from_logs(future_baseline + self.residual_network.predict(past_residuals)),
        )


def run_validation(
    days: NDArray, values: NDArray, settings: ProphetLstmSettings, seed: int
) -> tuple[ValidationChoices, HybridModel]:
    """Select the hyperparameters with the lowest error on the last VALIDATION_FRACTION of the observed days.

    `values` holds the concentrations [day, pollutant] of `days`. Returns the choices, and the hybrid that was fitted
    without the validation days.
    """
    observed_indices = np.flatnonzero(np.isfinite(values).any(axis=1))
    split_index = observed_indices[int(len(observed_indices) * (1 - VALIDATION_FRACTION))]
    changepoint_ranges, baseline = _select_changepoint_ranges(days, values, split_index, settings)
    hybrid = HybridModel.fit(baseline, values[:split_index], settings, seed)
    past, future = build_examples(values)
    observed = future[split_index:]
    forecasts = hybrid.predict(past[split_index:], days[split_index:])

    weights = np.zeros((HORIZON_DAYS, SERIES_COUNT))
    for lead, pollutant in np.ndindex(weights.shape):
        weights[lead, pollutant] = find_fusion_weight(
            forecasts.prophet[:, lead, pollutant],
            forecasts.lstm[:, lead, pollutant],
            observed[:, lead, pollutant],
            settings.weight_search,
            seed,
        )
    is_weighted = np.full(SERIES_COUNT, settings.form == "weighted")
    if settings.form == "best" and (observed_indices >= split_index).sum() >= MIN_FORM_SELECTION_DAYS:
        weighted_errors = _sum_absolute_errors(fuse_forecasts(weights, forecasts.prophet, forecasts.lstm), observed)
        is_weighted = weighted_errors < _sum_absolute_errors(forecasts.residual, observed)
    return ValidationChoices(changepoint_ranges, is_weighted, weights), hybrid


def build_examples(series: NDArray) -> tuple[NDArray, NDArray]:
    """Build one example for each day of `series` [day, series], with NaN beyond its ends.

    Returns the LOOKBACK_DAYS before each day and the HORIZON_DAYS that start on it, each as [example, day, series].
    """
    padded = np.pad(series, [(LOOKBACK_DAYS, HORIZON_DAYS - 1), (0, 0)], constant_values=np.nan)
    windows = sliding_window_view(padded, LOOKBACK_DAYS + HORIZON_DAYS, axis=0).swapaxes(1, 2)
    return windows[:, :LOOKBACK_DAYS], windows[:, LOOKBACK_DAYS:]


def _select_changepoint_ranges(
    days: NDArray, values: NDArray, split_index: int, settings: ProphetLstmSettings
) -> tuple[NDArray, ProphetBaseline]:
    """Select each pollutant's changepoint range by Prophet's error on the days from `split_index` on.

    Returns the ranges [pollutant], and a baseline of the selected Prophets, fitted on the days before `split_index`.
    """
    candidate_ranges = np.array(settings.changepoint_ranges)
    training_days = days[:split_index]
    training_logs = POLLUTANT_LOG_SCALE.to_logs(values[:split_index])
    baselines = [
        ProphetBaseline.fit(training_days, training_logs, settings.trend, np.full(SERIES_COUNT, changepoint_range))
        for changepoint_range in candidate_ranges
    ]
    errors = [
        _sum_absolute_errors(POLLUTANT_LOG_SCALE.from_logs(baseline.predict(days[split_index:])), values[split_index:])
        for baseline in baselines
    ]
    best_indices = np.argmin(errors, axis=0)
    trend = np.column_stack([baselines[best].trend[:, pollutant] for pollutant, best in enumerate(best_indices)])
    effects = np.column_stack([baselines[best].effects[:, pollutant] for pollutant, best in enumerate(best_indices)])
    return candidate_ranges[best_indices], ProphetBaseline(training_days, trend, effects)


def _sum_absolute_errors(forecast: NDArray, observed: NDArray) -> NDArray:
    """Sum the absolute errors of `forecast` [..., pollutant] for each pollutant, ignoring NaNs."""
    return np.nansum(np.abs(forecast - observed).reshape(-1, SERIES_COUNT), axis=0)
