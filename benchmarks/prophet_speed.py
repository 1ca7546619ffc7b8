"""Time the fit of `prophet-lstm` for Wuhan's six pollutants, against the paper's recipe in plain Prophet and Keras."""

import json
import logging
import sys
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from airq_core.clock import DAY
from airq_core.domain.variables import LABELS, POLLUTANTS
from airq_core.models.prophet_lstm.fusion import find_fusion_weight, fuse_forecasts
from airq_core.models.prophet_lstm.model import ProphetLstm
from airq_core.models.saving import dump_model, load_model
from airq_core.verification.scores import mae
from benchmarks.measure import QUICK, measure_fastest_call, print_table, run_command
from benchmarks.real_data import read_daily_histories

CITY = "武汉"
TEST_DAYS = pd.date_range(datetime(2021, 1, 1), datetime(2021, 5, 3), unit="s")
TIME_STEP = 14
# A quick run reduces the recipe so much that its ratios are meaningless.
COMPARED_POLLUTANTS = POLLUTANTS[:1] if QUICK else POLLUTANTS
CHANGEPOINT_RANGES = [0.5, 0.9] if QUICK else [tenths / 10 for tenths in range(1, 11)]
EPOCHS = 1 if QUICK else 20


def forecast_with_plain_prophet(series, training_days, changepoint_range):
    """Fit default Prophet with Chinese holidays on `series[:training_days]`, and forecast the remaining days."""
    from prophet import Prophet

    table = pd.DataFrame({"ds": series.index, "y": series.to_numpy()})
    model = Prophet(changepoint_range=changepoint_range).add_country_holidays("CN").fit(table[:training_days])
    return model.predict(table[training_days:])["yhat"].to_numpy()


def forecast_with_plain_lstm(series, training_days):
    """Train a Keras LSTM on `series[:training_days]`, and forecast each remaining day from the days before it."""
    from airq_core.models.keras_backend import keras

    minimum = series[:training_days].min()
    value_range = series[:training_days].max() - minimum
    scaled = ((series.ffill().bfill() - minimum) / value_range).to_numpy()
    inputs = sliding_window_view(scaled[:-1], TIME_STEP)[..., None]
    example_count = training_days - TIME_STEP
    keras.utils.set_random_seed(0)
    network = keras.Sequential([keras.Input((TIME_STEP, 1)), keras.layers.LSTM(50), keras.layers.Dense(1)])
    network.compile("adam", "mse")
    network.fit(inputs[:example_count], scaled[TIME_STEP:training_days], batch_size=7, epochs=EPOCHS, verbose=0)
    return minimum + value_range * network.predict(inputs[example_count:], verbose=0)[:, 0]


def forecast_with_recipe(series):
    """Forecast `series` from the first test day with the paper's weighted hybrid.

    The changepoint range and the weight are chosen on validation. Both members are then refitted on all training days.
    """
    training_days = series.index.get_loc(TEST_DAYS[0])
    training = series[:training_days]
    validation_start = int(0.8 * training_days)
    validation_values = training[validation_start:].to_numpy()
    prophet_forecasts = {
        changepoint_range: forecast_with_plain_prophet(training, validation_start, changepoint_range)
        for changepoint_range in CHANGEPOINT_RANGES
    }
    best_range = min(prophet_forecasts, key=lambda candidate: mae(prophet_forecasts[candidate], validation_values))
    validation_lstm = forecast_with_plain_lstm(training, validation_start)
    weight = find_fusion_weight(prophet_forecasts[best_range], validation_lstm, validation_values, "pso", 0)
    prophet = forecast_with_plain_prophet(series, training_days, best_range)
    return fuse_forecasts(weight, prophet, forecast_with_plain_lstm(series, training_days))


def measure_call(function):
    """Call `function` once, and return its result and its cost."""
    results = []
    cost = measure_fastest_call(lambda: results.append(function()), repeats=1)
    return results[0], cost


def build_row(label, cost, forecast, history):
    """Build a table row with `cost` and the MAE of `forecast` [test day, pollutant]."""
    observed = history.daily.table(CITY)
    errors = {
        LABELS[name]: mae(forecast[:, index], observed[name][TEST_DAYS])
        for index, name in enumerate(COMPARED_POLLUTANTS)
    }
    return {"Fit": label, "CPU s": cost.cpu_seconds, "Peak MB": cost.peak_mb} | errors


def measure_recipe(history):
    """Return one table row for the paper's recipe."""
    observed = history.daily.table(CITY)
    forecasts, cost = measure_call(lambda: [forecast_with_recipe(observed[name]) for name in COMPARED_POLLUTANTS])
    return [build_row("The paper's recipe", cost, np.column_stack(forecasts), history)]


def measure_service_model(history):
    """Return rows for two cold fits and a warm fit. The last row has a `note` with its load and forecast time."""
    training = history.until(TEST_DAYS[0])

    def measure_fit(label, previous=None):
        model, cost = measure_call(lambda: ProphetLstm().fit(training, [CITY], previous))
        forecast = model.predict(history, [CITY], TEST_DAYS, "daily").value[:, 0, 0]
        return model, build_row(label, cost, forecast, history)

    _, first_row = measure_fit("Cold, with compiling")
    _, cold_row = measure_fit("Cold")
    previous_model = ProphetLstm().fit(training.until(training.end - DAY), [CITY])
    warm_model, warm_row = measure_fit("Warm", previous_model)
    fit_bytes = dump_model(warm_model)
    cost = measure_fastest_call(lambda: load_model(fit_bytes).predict(history, [CITY], TEST_DAYS[:1], "daily"), 20)
    warm_row["note"] = f"Loading a fit ({len(fit_bytes) / 1000:.0f} kB) and forecasting: {1000 * cost.seconds:.1f} ms"
    return [first_row, cold_row, warm_row]


WORKERS = {"recipe": measure_recipe, "service": measure_service_model}


def run_worker(name):
    """Import the slow libraries, then run one of `WORKERS` and print its rows as JSON."""
    import prophet  # noqa: F401

    import airq_core.models.keras_backend  # noqa: F401

    logging.getLogger("cmdstanpy").disabled = True
    history = dict(read_daily_histories(CITY))[CITY]
    print(json.dumps(WORKERS[name](history)))


def main():
    rows = []
    for name in WORKERS:
        rows += json.loads(run_command(sys.executable, "-m", "benchmarks.prophet_speed", name, *sys.argv[1:]).output)
    note = rows[-1].pop("note")
    rows = [row | {"Times faster": rows[0]["CPU s"] / row["CPU s"]} for row in rows]
    print_table("Fitting prophet-lstm on Wuhan, with next-day MAE from 2021-01-01 to 2021-05-03", rows)
    print(f"\n{note}")


if __name__ == "__main__":
    if len(sys.argv) > 1 and sys.argv[1] in WORKERS:
        run_worker(sys.argv[1])
    else:
        main()
