"""Time a one-day GHMM update against hmmlearn's cold search over state counts, and time each model's fit."""

from datetime import datetime
from functools import partial

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM

from airq_core.clock import DAY
from airq_core.models.forest import Forest
from airq_core.models.ghmm.model import Ghmm
from airq_core.models.ghmm.predictor import STATE_COUNTS
from airq_core.models.ghmm_forest import GhmmForest
from airq_core.settings.models import ModelSettings
from benchmarks.measure import QUICK, measure_fastest_call, print_table
from benchmarks.real_data import read_daily_histories

CITY = "济南"
ORIGIN = datetime(2018, 12, 1)
WINDOW_DAYS = (60,) if QUICK else (60, 365, 730)


def fit_hmmlearn_models(aqi, iterations):
    """Fit hmmlearn's Gaussian HMM to `aqi` [day, 1] from scratch, once for each of `STATE_COUNTS`."""
    for state_count in STATE_COUNTS:
        GaussianHMM(state_count, n_iter=iterations, random_state=0).fit(aqi)


def update_and_forecast(model, history):
    return model.update(history).predict(history, [CITY], pd.DatetimeIndex([ORIGIN]), "daily")


def measure_update(history, window_days):
    """Return a row with the time of a one-day update and forecast, and that of hmmlearn on the same window."""
    aqi = history.daily.table(CITY)["aqi"].to_numpy()[-window_days:]
    model = Ghmm(ModelSettings(ghmm={"window_days": window_days})).fit(history.until(ORIGIN - DAY), [CITY])
    cost = measure_fastest_call(partial(update_and_forecast, model, history), repeats=20)
    row = {"Window (days)": window_days, "Roll and forecast (ms)": 1000 * cost.seconds}
    for iterations in (10, 100):
        fit_peer = partial(fit_hmmlearn_models, aqi[np.isfinite(aqi), None], iterations)
        peer_cost = measure_fastest_call(fit_peer, repeats=3)
        row[f"hmmlearn, up to {iterations} iterations (ms)"] = 1000 * peer_cost.seconds
        row[f"Ratio at {iterations}"] = peer_cost.seconds / cost.seconds
    return row | {"Peak MB": cost.peak_mb}


def main():
    history = dict(read_daily_histories(CITY))[CITY].until(ORIGIN)
    rows = [measure_update(history, window_days) for window_days in WINDOW_DAYS]
    print_table("Rolling the GHMM one day, beside a cold traversal of 2 to 7 states", rows)

    indirect = ModelSettings(ghmm={"mode": "indirect"})
    previous = Ghmm().fit(history.until(ORIGIN - DAY), [CITY])
    fits = {
        "ghmm": lambda: Ghmm().fit(history, [CITY]),
        "ghmm, warm": lambda: Ghmm().fit(history, [CITY], previous),
        "ghmm, indirect": lambda: Ghmm(indirect).fit(history, [CITY]),
        "forest": lambda: Forest().fit(history, [CITY]),
        "ghmm-forest": lambda: GhmmForest().fit(history, [CITY]),
    }
    costs = {name: measure_fastest_call(fit, 1 if QUICK else 2) for name, fit in fits.items()}
    rows = [{"Fit": name, "CPU seconds": cost.cpu_seconds, "Peak MB": cost.peak_mb} for name, cost in costs.items()]
    print_table("Fitting one city on 730 days", rows)


if __name__ == "__main__":
    main()
