"""Build the Prophet–LSTM study's tables, which compare the published values with measured ones and persistence."""

import numpy as np
import pandas as pd
from statsmodels.tsa.seasonal import STL
from statsmodels.tsa.stattools import adfuller

from airq_core.domain.variables import LABELS, POLLUTANTS, VARIABLES
from airq_core.models.prophet_lstm.network import HORIZON_DAYS
from airq_core.studies.prophet_lstm import published
from airq_core.studies.prophet_lstm.experiment import CityExperiment, ServiceBacktest
from airq_core.studies.prophet_lstm.published import GRID, LSTM, MODELS, PROPHET, PSO, RESIDUAL
from airq_core.studies.prophet_lstm.recipe import get_validation_rows
from airq_core.studies.report import PERSISTENCE, SERVICE
from airq_core.verification.scores import diebold_mariano, mae, mse, rmse, sample_size

METRICS = {"MAE": mae, "MSE": mse, "RMSE": rmse}
# The (model, baseline) pairs of Table 3.
SIGNIFICANCE_PAIRS = (
    (PSO, PROPHET),
    (PSO, LSTM),
    (PSO, GRID),
    (PSO, PERSISTENCE),
    (RESIDUAL, PERSISTENCE),
    (SERVICE, PSO),
    (SERVICE, PERSISTENCE),
)


def build_sensitivity_table(experiment: CityExperiment) -> pd.DataFrame:
    """Build Table 1b: the LSTM's validation MAE and RMSE on PM2.5, by time step and batch size."""
    validation_rows = get_validation_rows(experiment.training_day_count)
    persistence_errors = {
        name: experiment.compute_scores("pm25", validation_rows, METRICS[name])[PERSISTENCE] for name in ("MAE", "RMSE")
    }
    rows = []
    for (time_step, batch_size), errors in experiment.sensitivity.items():
        row: dict[str, float] = {"Time step": time_step, "Batch size": batch_size}
        for index, name in enumerate(("MAE", "RMSE")):
            row[f"{name}, published"] = published.SENSITIVITY[time_step, batch_size][index]
            row[f"{name}, ours"] = errors[index]
            row[f"{name}, persistence"] = persistence_errors[name]
        rows.append(row)
    return pd.DataFrame(rows)


def build_choice_table(experiment: CityExperiment) -> pd.DataFrame:
    """Build a row for each pollutant, with what validation chose for the paper's method and for the service's model."""
    service_choices = experiment.backtest.model.choices_
    return pd.DataFrame(
        {
            "Pollutant": LABELS[pollutant],
            **result.prophet_search.iloc[0],
            "Prophet's weight, grid": result.weights[GRID],
            "Prophet's weight, PSO": result.weights[PSO],
            "Service: range": service_choices.changepoint_range[index],
            "Service: form": "weighted" if service_choices.weighted[index] else "residual",
        }
        for index, (pollutant, result) in enumerate(experiment.recipe_results.items())
    )


def build_pm25_score_table(experiment: CityExperiment) -> pd.DataFrame:
    """Build Table 2: each model's MAE, MSE and RMSE on PM2.5, in the training and the test period."""
    tables = []
    for period, rows in {"Training": experiment.training_rows, "Test": experiment.test_rows}.items():
        columns = {}
        for metric_name, metric in METRICS.items():
            columns[f"{metric_name}, published"] = pd.Series(published.PM25_SCORES[period][metric_name], MODELS)
            columns[f"{metric_name}, ours"] = experiment.compute_scores("pm25", rows, metric)
        table = pd.concat(columns, axis=1).dropna(how="all").reset_index(names="Model")
        table.insert(0, "Period", period)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def build_significance_table(experiment: CityExperiment) -> pd.DataFrame:
    """Build Table 3: Diebold–Mariano tests between pairs of models, on the first run's PM2.5 test forecasts."""
    forecasts = experiment.recipe_results["pm25"].runs[0][experiment.test_rows]
    observed = experiment.observed["pm25"][experiment.test_rows]
    rows = []
    for model, baseline in SIGNIFICANCE_PAIRS:
        published_test = published.DIEBOLD_MARIANO.get((model, baseline), (np.nan, np.nan))
        test = diebold_mariano(forecasts[model], observed, baseline=forecasts[baseline])
        rows.append((model, baseline, *published_test, *test))
    return pd.DataFrame(rows, columns=["Model", "Against", "DM, published", "p, published", "DM, ours", "p, ours"])


def build_pollutant_score_table(experiment: CityExperiment, metric_name: str) -> pd.DataFrame:
    """Build Table 4: each model's test score by `metric_name`, "MAE" or "RMSE", with a column for each pollutant."""
    columns = {}
    for pollutant in POLLUTANTS:
        published_scores = pd.Series(published.TEST_SCORES[pollutant][metric_name], MODELS)
        scores = experiment.compute_scores(pollutant, experiment.test_rows, METRICS[metric_name])
        columns[LABELS[pollutant]] = pd.concat({"Published": published_scores, "Ours": scores})
    return pd.DataFrame(columns).reset_index(names=["Source", "Model"])


def build_gain_table(experiment: CityExperiment) -> pd.DataFrame:
    """Build Table 5: the PSO hybrid's percentage reduction in test MAE and RMSE, for each pollutant.

    One baseline is the best of the paper's other models, and the other is persistence. The last column is the reduction
    by the service's model from persistence.
    """
    other_models = [LSTM, PROPHET, GRID]
    rows = []
    for pollutant in POLLUTANTS:
        for metric_name, published_values in published.TEST_SCORES[pollutant].items():
            reported = pd.Series(published_values, MODELS)
            measured = experiment.compute_scores(pollutant, experiment.test_rows, METRICS[metric_name])
            row = {
                "Pollutant": LABELS[pollutant],
                "Score": metric_name,
                "Over the best rival, published": _compute_gain(reported[PSO], reported[other_models].min()),
                "Over the best rival, ours": _compute_gain(measured[PSO], measured[other_models].min()),
                "Over persistence, ours": _compute_gain(measured[PSO], measured[PERSISTENCE]),
                "The service's model over persistence": _compute_gain(measured[SERVICE], measured[PERSISTENCE]),
            }
            rows.append(row)
    return pd.DataFrame(rows)


def build_statistics_table(experiment: CityExperiment) -> pd.DataFrame:
    """Build Table 6: each pollutant's published and measured statistics over the training period."""
    rows: list[tuple] = []
    for pollutant in POLLUTANTS:
        series = experiment.observed[pollutant][experiment.training_rows]
        rows.append((LABELS[pollutant], "Published", *published.STATISTICS[pollutant]))
        rows.append((LABELS[pollutant], "Ours", *compute_series_statistics(series)))
    return pd.DataFrame(rows, columns=["Pollutant", "Source", *published.STATISTIC_NAMES])


def compute_series_statistics(series: pd.Series) -> tuple[float, ...]:
    """Compute the statistics in `STATISTIC_NAMES` for the daily `series`, in that order.

    An outlier lies over 1.5 interquartile ranges outside the quartiles. Weekly strength is
    1 − var(remainder) / var(season + remainder), by STL. It and the ADF p-value are NaN for a constant series.
    """
    observed = series.dropna()
    mean = observed.mean()
    standard_deviation = observed.std()
    lower_quartile, upper_quartile = observed.quantile([0.25, 0.75])
    margin = 1.5 * (upper_quartile - lower_quartile)
    outlier_rate = (~observed.between(lower_quartile - margin, upper_quartile + margin)).mean()
    weekly_strength = np.nan
    adf_p_value = np.nan
    if standard_deviation > 0:
        interpolated = series.interpolate().dropna().to_numpy()
        components = STL(interpolated, period=7, robust=True).fit()
        weekly_strength = max(1 - components.resid.var() / (components.resid + components.seasonal).var(), 0.0)
        adf_p_value = adfuller(interpolated, result_object=False)[1]
    variation = standard_deviation / mean
    return mean, standard_deviation, variation, outlier_rate, weekly_strength, adf_p_value, len(observed)


def build_lead_table(backtest: ServiceBacktest) -> pd.DataFrame:
    """Build a table of each variable's MAE by lead, for the service's model and persistence."""
    rows = [{"Lead": lead, **row} for lead in range(HORIZON_DAYS) for row in compute_lead_errors(backtest, lead)]
    return pd.DataFrame(rows)


def build_year_table(backtests: dict[int, ServiceBacktest]) -> pd.DataFrame:
    """Build a table of each variable's MAE at lead 0 by year, for the service's model and persistence."""
    rows = [{"Year": year, **row} for year, backtest in backtests.items() for row in compute_lead_errors(backtest, 0)]
    return pd.DataFrame(rows)


def compute_lead_errors(backtest: ServiceBacktest, lead: int) -> list[dict[str, object]]:
    """Return a row for the service's model and one for persistence, with the day count and each MAE at `lead`."""
    observed = backtest.observed[:, lead]
    forecasts = {SERVICE: backtest.service[:, lead], PERSISTENCE: backtest.persistence[:, lead]}
    rows: list[dict[str, object]] = []
    for model, forecast in forecasts.items():
        errors = {LABELS[name]: mae(forecast[:, index], observed[:, index]) for index, name in enumerate(VARIABLES)}
        rows.append({"Model": model, "Days": sample_size(forecast[:, 0], observed[:, 0]), **errors})
    return rows


def _compute_gain(error: float, baseline_error: float) -> float:
    """Compute the percentage by which `error` is below `baseline_error`, or NaN if that is 0."""
    return 100 * (1 - error / baseline_error) if baseline_error else np.nan
