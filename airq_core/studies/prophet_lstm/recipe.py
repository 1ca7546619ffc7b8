"""The Prophet–LSTM paper's method for one pollutant, as published: untransformed values and Prophet's defaults."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.models.prophet_lstm.baseline import fit_prophet
from airq_core.models.prophet_lstm.calendar import CALENDAR_TERMS, HOLIDAY_TERMS, compute_calendar_terms
from airq_core.models.prophet_lstm.fusion import find_fusion_weight, fuse_forecasts
from airq_core.models.prophet_lstm.hybrid import VALIDATION_FRACTION
from airq_core.studies.lstm import forecast_by_lstm
from airq_core.studies.prophet_lstm.published import GRID, LSTM, PROPHET, PSO, RESIDUAL
from airq_core.verification.scores import mae, rmse

HOLIDAY_PRIOR_SCALE = 10.0  # Prophet's default
LOGISTIC_CAP_FACTOR = 1.1  # the logistic trend's capacity, relative to the training maximum


@dataclass(frozen=True)
class RecipeSize:
    """The hyperparameters that determine the method's run time."""

    epochs: int
    repeats: int  # the number of seeds for PM2.5, over which the paper averages its scores
    changepoint_ranges: tuple[float, ...]
    lstm_shapes: tuple[tuple[int, int], ...]  # the (time step, batch size) pairs of Table 1b


@dataclass(frozen=True)
class RecipeResult:
    """One pollutant's next-day forecasts for the training and test days, and the choices made on validation."""

    runs: list[pd.DataFrame]  # one for each seed, with a row for each day and a column for each model
    prophet_search: pd.DataFrame  # Prophet's validation MAE by trend and changepoint range, the best first
    weights: dict[str, float]  # Prophet's fusion weight in the first run, by model


def run_recipe(series: pd.Series, training_days: int, size: RecipeSize, repeats: int, seed: int) -> RecipeResult:
    """Fit Prophet, the LSTM and their hybrids on the first `training_days` of `series`, and forecast every day.

    Prophet's trend and the fusion weights are chosen on the validation rows, using fits that exclude those rows.
    The LSTMs are trained `repeats` times, with consecutive seeds from `seed`. Forecasts are clipped at 0, and those of
    the training days are in-sample.
    """
    values = series.to_numpy()
    validation_rows = get_validation_rows(training_days)
    search, validation_prophet = _search_prophet_trend(series, validation_rows, size.changepoint_ranges)
    best = search.iloc[0]
    prophet = _forecast_with_prophet(series, training_days, best["Trend"], best["Range"])
    runs = []
    weights_by_run = []
    for run_seed in range(seed, seed + repeats):
        validation_lstm = forecast_by_lstm(values, validation_rows.start, size.epochs, run_seed)
        prophet_values = validation_prophet[validation_rows]
        lstm_values = validation_lstm[validation_rows]
        observed = values[validation_rows]
        weights = {
            GRID: find_fusion_weight(prophet_values, lstm_values, observed, "grid", run_seed),
            PSO: find_fusion_weight(prophet_values, lstm_values, observed, "pso", run_seed),
        }
        lstm = forecast_by_lstm(values, training_days, size.epochs, run_seed)
        residual_hybrid = prophet + forecast_by_lstm(values - prophet, training_days, size.epochs, run_seed)
        weighted_hybrids = {model: fuse_forecasts(weight, prophet, lstm) for model, weight in weights.items()}
        forecasts = {LSTM: lstm, PROPHET: prophet, **weighted_hybrids, RESIDUAL: residual_hybrid}
        runs.append(pd.DataFrame(forecasts, series.index).clip(0))
        weights_by_run.append(weights)
    return RecipeResult(runs, search, weights_by_run[0])


def validate_lstm_shape(
    series: pd.Series, training_days: int, shape: tuple[int, int], epochs: int, seed: int
) -> tuple[float, float]:
    """Return the validation MAE and RMSE of an LSTM with `shape` (time step, batch size): one row of Table 1b."""
    values = series.to_numpy()
    rows = get_validation_rows(training_days)
    time_step, batch_size = shape
    forecast = forecast_by_lstm(values, rows.start, epochs, seed, time_step, batch_size)
    return mae(forecast[rows], values[rows]), rmse(forecast[rows], values[rows])


def get_validation_rows(training_days: int) -> slice:
    """Return the slice that selects the last `VALIDATION_FRACTION` of the first `training_days` rows."""
    return slice(int(training_days * (1 - VALIDATION_FRACTION)), training_days)


def _search_prophet_trend(
    series: pd.Series, validation_rows: slice, changepoint_ranges: tuple[float, ...]
) -> tuple[pd.DataFrame, NDArray]:
    """Validate a linear trend with each of `changepoint_ranges`, then a logistic trend with the best of them.

    Returns:
        The candidates sorted by validation MAE, and the best candidate's forecast for every day of `series`.
    """
    fit_days = validation_rows.start
    forecasts = {
        ("linear", changepoint_range): _forecast_with_prophet(series, fit_days, "linear", changepoint_range)
        for changepoint_range in changepoint_ranges
    }

    def compute_validation_mae(candidate: tuple[str, float]) -> float:
        return mae(forecasts[candidate][validation_rows], series.iloc[validation_rows])

    _, best_range = min(forecasts, key=compute_validation_mae)
    forecasts["logistic", best_range] = _forecast_with_prophet(series, fit_days, "logistic", best_range)
    ranked = sorted(forecasts, key=compute_validation_mae)
    rows = [(*candidate, compute_validation_mae(candidate)) for candidate in ranked]
    return pd.DataFrame(rows, columns=["Trend", "Range", "Validation MAE"]), forecasts[ranked[0]]


def _forecast_with_prophet(series: pd.Series, fit_days: int, growth: str, changepoint_range: float) -> NDArray:
    """Fit Prophet with Chinese holidays on `series[:fit_days]`, and return its non-negative value for every day."""
    calendar_terms = compute_calendar_terms(series.index.to_numpy().astype("M8[D]"))
    holidays = pd.DataFrame(calendar_terms, columns=CALENDAR_TERMS)[HOLIDAY_TERMS]
    capacity = LOGISTIC_CAP_FACTOR * series.iloc[:fit_days].max()
    table = holidays.assign(ds=series.index, y=series.to_numpy(), cap=capacity)
    regressors = dict.fromkeys(HOLIDAY_TERMS, HOLIDAY_PRIOR_SCALE)
    model = fit_prophet(table[:fit_days], regressors, growth=growth, changepoint_range=changepoint_range)
    return np.maximum(model.predict(table.drop(columns="y"))["yhat"].to_numpy(), 0)
