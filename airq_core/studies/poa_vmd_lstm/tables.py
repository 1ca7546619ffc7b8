"""Build the POA–VMD–LSTM study's tables. With `include_published`, a table also has the paper's values."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.studies.poa_vmd_lstm.experiment import CityResult
from airq_core.studies.poa_vmd_lstm.published import (
    BP,
    ELM,
    LSTM,
    METRIC_NAMES,
    POA,
    TABLE_2,
    TABLE_3,
    VMD,
    VMD_PARAMETERS,
    WOA,
)
from airq_core.studies.report import PERSISTENCE
from airq_core.verification import scores

# The (model, baseline) pairs of Table 3.
COMPARISONS = ((VMD, LSTM), (POA, BP), (POA, ELM), (POA, LSTM), (POA, VMD), (POA, WOA), (POA, PERSISTENCE))
# In the order of `METRIC_NAMES`.
METRICS = (scores.mae, scores.rmse, scores.mape, scores.r2)
IS_LOWER_BETTER = (True, True, True, False)


def compute_metrics(result: CityResult, protocol: str, model: str) -> NDArray:
    """Compute the test MAE and RMSE (µg/m³), MAPE (%) and R² of `model` under `protocol`, in that order."""
    forecast = result.forecasts[protocol][model]
    return np.array([metric(forecast, result.test_observations) for metric in METRICS])


def compute_improvement(model_metrics: NDArray, baseline_metrics: NDArray) -> NDArray:
    """Compute the percentage improvement in MAE, RMSE, MAPE and R² (equation 14), or NaN where the baseline is 0."""
    gain = np.where(IS_LOWER_BETTER, baseline_metrics - model_metrics, model_metrics - baseline_metrics)
    return 100 * gain / np.abs(np.where(baseline_metrics == 0, np.nan, baseline_metrics))


def build_accuracy_table(results: Sequence[CityResult], protocol: str, include_published: bool) -> pd.DataFrame:
    """Build Table 2 for `protocol`: each city's and model's metrics, and its Diebold–Mariano p against persistence."""
    rows = []
    for result in results:
        forecasts = result.forecasts[protocol]
        for model, forecast in forecasts.items():
            metrics = compute_metrics(result, protocol, model)
            test = scores.diebold_mariano(forecast, result.test_observations, baseline=forecasts[PERSISTENCE])
            row = {
                "City": result.city,
                "Model": model,
                "Hours": scores.sample_size(forecast, result.test_observations),
                **_build_metric_cells(metrics, TABLE_2.get((result.city, model)), include_published),
                "p against persistence": test.p_value,
            }
            rows.append(row)
    return pd.DataFrame(rows)


def build_improvement_table(results: Sequence[CityResult], protocol: str, include_published: bool) -> pd.DataFrame:
    """Build Table 3 for `protocol`: the percentage improvement in each metric, for each city and comparison."""
    rows = []
    for result in results:
        for model, baseline in COMPARISONS:
            if baseline not in result.forecasts[protocol]:
                continue
            model_metrics = compute_metrics(result, protocol, model)
            improvement = compute_improvement(model_metrics, compute_metrics(result, protocol, baseline))
            cells = _build_metric_cells(improvement, TABLE_3.get((result.city, model, baseline)), include_published)
            rows.append({"City": result.city, "Model": model, "Against": baseline, **cells})
    return pd.DataFrame(rows)


def build_search_table(results: Sequence[CityResult], include_published: bool) -> pd.DataFrame:
    """Build a row for each VMD parameter search, with its mode count and penalty, and its first and last entropy."""
    rows = []
    for result in results:
        for protocol, tunings in result.tunings.items():
            for model, tuning in tunings.items():
                row: dict[str, object] = {"City": result.city, "Protocol": protocol, "Model": model}
                if include_published:
                    row["(k, α), paper"] = str(VMD_PARAMETERS.get(result.city, "–")) if model == POA else "–"
                row["(k, α)"] = f"({tuning.modes}, {tuning.alpha:.0f})"
                row["Entropy at the start"] = tuning.progress.costs[0]
                row["At the end"] = tuning.progress.costs[-1]
                rows.append(row)
    return pd.DataFrame(rows)


def build_forecast_table(results: Sequence[CityResult]) -> pd.DataFrame:
    """Build a row for each city, protocol and test hour, with the observation and every model's forecast."""
    tables = []
    for result in results:
        observed = result.test_observations
        for protocol, forecasts in result.forecasts.items():
            columns = {"City": result.city, "Protocol": protocol, "Hour": observed.index, "Observed": observed}
            tables.append(pd.DataFrame(columns | forecasts))
    return pd.concat(tables)


def _build_metric_cells(
    measured: NDArray, published: Sequence[float] | None, include_published: bool
) -> dict[str, float]:
    """Label `measured` with `METRIC_NAMES`. With `include_published`, precede each by its `published` value or NaN."""
    cells = {}
    for index, name in enumerate(METRIC_NAMES):
        if include_published:
            cells[f"{name}, paper"] = published[index] if published else np.nan
        cells[name] = measured[index]
    return cells
