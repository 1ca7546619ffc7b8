"""Score a CSV in the layout of `airq backtest` against a task's raw observations. A missing forecast is an error.

python -m benchmarks.evaluation.scoring TASK FORECASTS.csv
"""

import json
import sys

import pandas as pd

from benchmarks.evaluation.aqi import aggregate_hours_to_days, compute_daily_aqi
from benchmarks.evaluation.tasks import TASKS

CASE_KEY = ["city", "origin", "lead"]
# Dust is an hour with PM10 above the first, and PM2.5 below the second as a fraction of it.
MIN_DUST_PM10 = 420
MAX_DUST_FINE_FRACTION = 0.4
MAX_CLEAR_PM10 = 250  # an origin with more PM10 is no case, since the dust has already begun


def score_forecasts(task, path):
    """Return the scores, by name, of the forecasts in the CSV file at `path`."""
    forecasts = pd.read_csv(path, low_memory=False).drop(columns="observed", errors="ignore")
    origins = pd.to_datetime(forecasts["origin"], utc=True)
    forecasts["origin"] = origins.dt.tz_convert("Asia/Shanghai").dt.tz_localize(None)
    observations = task.dataset.read_observations(task.cities)
    if task.variables == ("dust",):
        return _score_dust_onsets(task, observations, forecasts)

    scores = {}
    for variable in task.variables:
        cases = _list_cases(task, _get_observed_table(task, observations, variable))
        cases = cases.merge(forecasts[forecasts["variable"] == variable], how="left", on=CASE_KEY, validate="1:1")
        _check_complete(cases["value"])
        scores["cases"] = len(cases)
        scores[f"{variable} MAE"] = round((cases["value"] - cases["observed"]).abs().mean(), 2)
        if "q10" in cases:
            scores[f"{variable} in range"] = round(cases["observed"].between(cases["q10"], cases["q90"]).mean(), 3)
        if task.alert_threshold:
            scores |= _score_alerts(cases[cases["lead"].isin(task.alert_leads)], task.alert_threshold)
    return scores


def _get_observed_table(task, observations, variable):
    """Return the time-by-city observations of `variable` at the task's resolution."""
    if variable != "aqi":
        return observations[variable]
    days = observations if task.dataset.resolution == "daily" else aggregate_hours_to_days(observations)
    return compute_daily_aqi(days)


def _list_cases(task, observed):
    """Return a row for each city, origin and lead of `task` that has a value in the time-by-city table `observed`."""
    cases = pd.MultiIndex.from_product([task.cities, task.origins, task.leads], names=CASE_KEY).to_frame(index=False)
    if task.resolution == "hourly":
        valid_times = cases["origin"] + pd.to_timedelta(cases["lead"], unit="h")
    else:
        valid_times = cases["origin"].dt.normalize() + pd.to_timedelta(cases["lead"], unit="D")
    cases["observed"] = observed.unstack().reindex(pd.MultiIndex.from_arrays([cases["city"], valid_times])).to_numpy()
    return cases.dropna()


def _score_alerts(cases, threshold):
    """Count the outcomes of the alert for an AQI above `threshold`. Without its column, the central value decides."""
    column = f"alert_{threshold}"
    is_warned = cases[column] == 1 if column in cases else cases["value"] > threshold
    return _count_outcomes(is_warned, cases["observed"] > threshold)


def _score_dust_onsets(task, observations, forecasts):
    """Count the outcomes of `alert_dust` at any of the task's leads, against dust that arrives within them."""
    horizon = task.leads[-1]
    pm10 = observations["pm10"]
    is_dust = (pm10 > MIN_DUST_PM10) & (observations["pm25"] < MAX_DUST_FINE_FRACTION * pm10)
    arrivals = is_dust.astype(float).rolling(horizon).max().shift(-horizon).where(pm10 < MAX_CLEAR_PM10)
    cases = arrivals.reindex(task.origins).unstack().dropna()
    rows = forecasts[(forecasts["variable"] == "pm10") & (forecasts["lead"] <= horizon)]
    warnings = rows["alert_dust"].eq(1).groupby([rows["city"], rows["origin"]]).any().reindex(cases.index)
    _check_complete(warnings)
    return {"cases": len(cases)} | _count_outcomes(warnings.astype(bool), cases == 1)


def _count_outcomes(is_warned, is_event):
    """Return the counts of events, hits and false alarms, and the critical success index."""
    hit_count = int((is_warned & is_event).sum())
    return {
        "events": int(is_event.sum()),
        "hits": hit_count,
        "false alarms": int(is_warned.sum()) - hit_count,
        "CSI": round(hit_count / max(int((is_warned | is_event).sum()), 1), 3),
    }


def _check_complete(values):
    if missing_count := int(values.isna().sum()):
        raise ValueError(f"{missing_count} of {len(values)} forecasts are missing.")


if __name__ == "__main__":
    print(json.dumps(score_forecasts(TASKS[sys.argv[1]], sys.argv[2])))
