"""Build the GHMM study's tables. Published values are from the paper's text: Zhangdian District, Zibo, 2017 to 2019."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import pearsonr

from airq_core.domain.variables import LABELS, POLLUTANTS, VARIABLES
from airq_core.models.ghmm.series import SERIES_NAMES
from airq_core.studies.ghmm.experiments import (
    DIRECT,
    INDIRECT,
    INDIRECT_WITH_EMISSIONS,
    GhmmExperiments,
    get_series_label,
)
from airq_core.studies.report import PERSISTENCE
from airq_core.verification import scores

METRICS = {"MAPE (%)": scores.mape, "RMSE": scores.rmse, "MAE": scores.mae}
PUBLISHED_AQI_STATISTICS = {"Days": 1089, "Mean": 99.77, "Standard deviation": 49.63, "Least": 13, "Greatest": 313}
PUBLISHED_CORRELATIONS = {("pm25", "aqi"): 0.78, ("o3", "aqi"): 0.07, ("pm25", "pm10"): 0.89}
# The percentage reduction in each of `METRICS`, relative to experiment 1.
PUBLISHED_GAINS = {INDIRECT: (14.64, 11.46, 24.08), INDIRECT_WITH_EMISSIONS: (24.87, 26.95, 30.38)}
PUBLISHED_GHMM_WEIGHT = 0.505


def build_series_table(experiments: GhmmExperiments) -> pd.DataFrame:
    """Build a table of the daily AQI, concentrations and usable emissions, indexed by date, with labelled columns."""
    table = pd.DataFrame(experiments.daily_values, experiments.dates, [name for name in SERIES_NAMES if name != "aqi"])
    table["aqi"] = experiments.indices["aqi"]
    return table[["aqi", *POLLUTANTS, *experiments.emissions]].rename(columns=get_series_label)


def build_statistics_table(experiments: GhmmExperiments) -> pd.DataFrame:
    """Build Table 1: each series' count, mean, standard deviation and extremes, below the paper's for the AQI."""
    statistics = build_series_table(experiments).agg(["count", "mean", "std", "min", "max"]).T
    statistics = statistics.set_axis(list(PUBLISHED_AQI_STATISTICS), axis=1)
    published = pd.DataFrame(PUBLISHED_AQI_STATISTICS, ["AQI in the paper (Zibo)"])
    return pd.concat([published, statistics]).astype({"Days": int}).reset_index(names="Series")


def build_correlation_table(experiments: GhmmExperiments) -> pd.DataFrame:
    """Build a table of Pearson's r and its p-value for each pair of indices, with the paper's r where it has one."""
    rows = []
    for first, second in combinations(VARIABLES, 2):
        pair = experiments.indices[[first, second]].dropna()
        has_variance = (pair.nunique() > 1).all()
        correlation, p_value = pearsonr(pair[first], pair[second]) if has_variance else (np.nan, np.nan)
        published = PUBLISHED_CORRELATIONS.get((first, second), np.nan)
        label = f"{LABELS[first]}, {LABELS[second]}"
        rows.append({"Indices": label, "The paper": published, "Ours": correlation, "p": p_value})
    return pd.DataFrame(rows)


def build_accuracy_table(experiments: GhmmExperiments, names: Sequence[str]) -> pd.DataFrame:
    """Score the models in `names` and persistence on the test days that all of them forecast.

    Each row has `METRICS` and the p-value of the Diebold–Mariano test against persistence.
    """
    forecasts = experiments.forecasts[list(dict.fromkeys([*names, PERSISTENCE]))]
    observed = experiments.observed["aqi"].where(forecasts.notna().all(axis=1))
    rows = []
    for name, forecast in forecasts.items():
        test = scores.diebold_mariano(forecast, observed, baseline=forecasts[PERSISTENCE])
        row = {
            "Model": name,
            "Days": scores.sample_size(forecast, observed),
            **{label: metric(forecast, observed) for label, metric in METRICS.items()},
            "p against persistence": test.p_value,
        }
        rows.append(row)
    return pd.DataFrame(rows)


def build_sub_index_accuracy_table(experiments: GhmmExperiments, name: str) -> pd.DataFrame:
    """Build a row for each sub-index of the indirect experiment `name`, with its inputs, state count and scores."""
    persistence = experiments.indices.ffill().shift().iloc[experiments.training_day_count :]
    predictors = experiments.models[name].predictors_
    rows = []
    for predictor, forecast in zip(predictors, experiments.index_forecasts[name].T, strict=True):
        target = predictor.inputs[0]
        observed = experiments.observed[target].where(np.isfinite(forecast))
        row = {
            "Sub-index": LABELS[target],
            "Inputs": ", ".join(map(get_series_label, predictor.inputs)),
            "States": len(predictor.hmm.means),
            **{label: metric(forecast, observed) for label, metric in METRICS.items()},
            "Persistence's MAE": scores.mae(persistence[target], observed),
        }
        rows.append(row)
    return pd.DataFrame(rows)


def build_gain_table(experiments: GhmmExperiments) -> pd.DataFrame:
    """Build a table of the percentage error reductions from experiment 1, as published and as measured.

    It covers the indirect experiments and persistence. An experiment that did not run has NaN.
    """
    names = [DIRECT, *PUBLISHED_GAINS]
    accuracy = build_accuracy_table(experiments, [name for name in names if name in experiments.forecasts])
    errors = accuracy.set_index("Model")[list(METRICS)].reindex([*names, PERSISTENCE])
    gains = 100 * (1 - errors / errors.loc[DIRECT])
    rows = [
        (name, label.removesuffix(" (%)"), published_gain, gains.loc[name, label], gains.loc[PERSISTENCE, label])
        for name, published_gains in PUBLISHED_GAINS.items()
        for label, published_gain in zip(METRICS, published_gains, strict=True)
    ]
    return pd.DataFrame(rows, columns=["Experiment", "Score", "The paper (%)", "Ours (%)", "Persistence (%)"])


def build_weight_table(experiments: GhmmExperiments) -> pd.DataFrame:
    """Build a table of the GHMM's and the forest's weights in the paper's fusion and in each fusion here."""
    ghmm_weights = pd.Series({"The paper": PUBLISHED_GHMM_WEIGHT} | experiments.fusion_weights)
    return pd.DataFrame({"GHMM": ghmm_weights, "Forest": 1 - ghmm_weights}).reset_index(names="Weights")


def build_forecast_table(experiments: GhmmExperiments) -> pd.DataFrame:
    """Build a row for each test day, with the observed AQI and every model's forecast."""
    observed = experiments.observed["aqi"].rename("Observed")
    return pd.concat([observed, experiments.forecasts], axis=1).reset_index(names="Date")
