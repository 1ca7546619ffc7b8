"""Time the fit of `poa-vmd-lstm` for Beijing on the paper's 2,000 hours, against the paper's recipe in plain Keras.

The recipe is timed on a few epochs of one mode and extrapolated. With --full it is fitted completely and scored, which
takes about six minutes. Each fit runs in a new process, so tracing and compiling count, but imports do not.
"""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from airq_core.clock import DAY
from airq_core.history import History
from airq_core.models.poa_vmd_lstm.model import PoaVmdLstm
from airq_core.models.saving import dump_model, load_model
from airq_core.numerics.vmd import decompose
from airq_core.verification.scores import mae
from benchmarks.measure import QUICK, print_table, run_command
from benchmarks.real_data import read_archive_pm25

CITY = "北京"
TRAINING_HOURS = 2000
TEST_HOUR_COUNTS = (136, 1000)
MODE_COUNT = 8
ALPHA = 672
EPOCHS = 100
# The paper specifies neither of these. They are one day, and Keras's default.
LOOKBACK_HOURS = 24
BATCH_SIZE = 32


def fit_recipe(observed, mode_count, epochs):
    """Fit the paper's LSTM to each of the first `mode_count` VMD modes of the training hours of `observed`.

    Returns:
        A (network, mean, standard deviation) for each mode, and the CPU seconds of every epoch. A network's first
        epoch includes tracing.
    """
    from airq_core.models.keras_backend import keras

    keras.utils.set_random_seed(0)
    fits = []
    epoch_end_times = []
    timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: epoch_end_times.append(time.process_time()))
    start_time = time.process_time()
    modes = decompose(observed.ffill().to_numpy()[:TRAINING_HOURS], MODE_COUNT, ALPHA).modes
    for mode in modes[:mode_count]:
        windows = sliding_window_view((mode - mode.mean()) / mode.std(), LOOKBACK_HOURS + 1)
        layers = [keras.layers.LSTM(100, return_sequences=True), keras.layers.LSTM(50), keras.layers.Dense(1)]
        network = keras.Sequential([keras.Input((LOOKBACK_HOURS, 1)), *layers])
        network.compile(keras.optimizers.Adam(0.008), "mse")
        network.fit(windows[:, :-1, None], windows[:, -1], BATCH_SIZE, epochs, verbose=0, callbacks=[timer])
        fits.append((network, mode.mean(), mode.std()))
    return fits, np.diff([start_time, *epoch_end_times])


def estimate_recipe_time(observed, directory):
    """Extrapolate the recipe's CPU seconds from four epochs of one mode. Return that, and None for the forecast."""
    _, epoch_seconds = fit_recipe(observed, mode_count=1, epochs=4)
    seconds_per_mode = epoch_seconds[0] + (EPOCHS - 1) * epoch_seconds[1:].mean()
    return MODE_COUNT * seconds_per_mode, None


def measure_full_recipe(observed, directory):
    """Fit the whole recipe. Return its CPU seconds and its one-hour forecasts, from modes of past hours only."""
    fits, epoch_seconds = fit_recipe(observed, MODE_COUNT, EPOCHS)
    series = observed.ffill().to_numpy()
    windows = [series[end - TRAINING_HOURS : end] for end in range(TRAINING_HOURS, len(series))]
    # [test hour, mode, lag]
    recent_modes = np.array([decompose(window, MODE_COUNT, ALPHA).modes[:, -LOOKBACK_HOURS:] for window in windows])
    mode_forecasts = []
    for index, (network, mean, scale) in enumerate(fits):
        inputs = (recent_modes[:, index, :, None] - mean) / scale
        mode_forecasts.append(mean + scale * network.predict(inputs, verbose=0)[:, 0])
    return epoch_seconds.sum(), sum(mode_forecasts)


def measure_service_fit(observed, directory, *, days_early=0, warm=False):
    """Fit `PoaVmdLstm` on data that ends `days_early`, and save it in `directory`. With `warm`, start from that file.

    Returns:
        The fit's CPU seconds, and its one-hour forecasts [test hour].
    """
    import airq_core.models.keras_backend  # noqa: F401

    columns = {"city": CITY, "resolution": "hourly", "observed_at": observed.index, "pm25": observed.to_numpy()}
    history = History.from_tables(pd.DataFrame(columns))
    origins = observed.index[TRAINING_HOURS - 1 : -1]
    fit_path = directory / "fit.zip"
    start_time = time.process_time()
    previous = load_model(fit_path.read_bytes()) if warm else None
    model = PoaVmdLstm().fit(history.until(origins[0] - days_early * DAY), [CITY], previous)
    seconds = time.process_time() - start_time
    fit_path.write_bytes(dump_model(model))
    return seconds, model.predict(history, [CITY], origins, "hourly").value[:, 0, 0, 0]


FIT_FUNCTIONS = {
    "recipe-sample": estimate_recipe_time,
    "recipe-full": measure_full_recipe,
    "cold": measure_service_fit,
    "yesterday": partial(measure_service_fit, days_early=1),
    "warm": partial(measure_service_fit, warm=True),
}


def score_forecast(forecast, observed):
    """Return table cells with the MAE of `forecast` over each of `TEST_HOUR_COUNTS`, or dashes if it is None."""
    test_values = observed.to_numpy()[TRAINING_HOURS:]
    return {
        f"1-hour MAE, next {hours} h": "–" if forecast is None else mae(forecast[:hours], test_values[:hours])
        for hours in TEST_HOUR_COUNTS
    }


def run_fit_worker(fit_name, directory):
    """Run one of `FIT_FUNCTIONS` on the series in `directory`, and print its CPU seconds and scores as JSON."""
    observed = pd.read_csv(directory / "hours.csv", index_col=0, parse_dates=True)[CITY]
    seconds, forecast = FIT_FUNCTIONS[fit_name](observed, directory)
    print(json.dumps([seconds, score_forecast(forecast, observed)]))


def main(full):
    observed = read_archive_pm25([CITY])[CITY]["2023-02-01":][: TRAINING_HOURS + max(TEST_HOUR_COUNTS)]
    recipe = "recipe-full" if full else "recipe-sample"
    labels = {
        recipe: "The recipe in plain Keras" + ("" if full else " (scaled from 4 epochs of one mode)"),
        "cold": "Ours, cold, with its search",
        "warm": "Ours, warm from the day before",
    }
    fit_names = [recipe, "cold", "yesterday", "warm"]
    if QUICK:  # the warm fit then starts from the cold one, which saves a process
        fit_names.remove("yesterday")
        labels["warm"] = "Ours, warm from the same day"
    with tempfile.TemporaryDirectory() as directory:
        observed.to_csv(Path(directory) / "hours.csv")
        costs = {name: run_command(sys.executable, "-m", "benchmarks.poa_fit", name, directory) for name in fit_names}

    recipe_seconds, _ = json.loads(costs[recipe].output)
    rows = []
    for name, label in labels.items():
        seconds, scores = json.loads(costs[name].output)
        speedup = round(recipe_seconds / seconds)
        rows.append({"Fit": label, "CPU s": seconds, "Ratio": speedup, "MB": round(costs[name].peak_mb)} | scores)
    persistence_scores = score_forecast(observed.ffill().to_numpy()[TRAINING_HOURS - 1 :], observed)
    rows.append(dict.fromkeys(rows[0], "–") | {"Fit": "Persistence"} | persistence_scores)
    print_table("Fitting POA–VMD–LSTM for Beijing on 2,000 hours", rows)


if __name__ == "__main__":
    if len(sys.argv) > 1 and sys.argv[1] in FIT_FUNCTIONS:
        run_fit_worker(sys.argv[1], Path(sys.argv[2]))
    else:
        main(full="--full" in sys.argv)
