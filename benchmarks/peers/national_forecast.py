"""Time a loaded peer's 72-hour PM2.5 forecast for many cities. Runs in the peers' virtual environment.

Arguments: the peer's name, and a .npy file of [hour, city]. Prints CPU seconds.
"""

import sys
import time

import numpy as np
import pandas as pd

from benchmarks.peers.without_guidance import fit_mlforecast, load_chronos_pipeline

HORIZON_HOURS = 72
GROUP_CITY_COUNT = 20  # as in the accuracy tasks


def prepare_mlforecast(values):
    """Fit one LightGBM model per lead, and return a function that forecasts every city of `values` [hour, city].

    It trains on a few cities only, because prediction time depends on the trees and not on the training set's size.
    """
    table = pd.DataFrame(values, pd.date_range("2023-01-01", periods=len(values), freq="h")).ffill().bfill()
    forecast = fit_mlforecast(table.iloc[:, :GROUP_CITY_COUNT], HORIZON_HOURS)
    return lambda: forecast(table, HORIZON_HOURS)


def prepare_chronos_2(values):
    """Load Chronos-2, and return a function that forecasts `values` in groups of cities."""
    pipeline = load_chronos_pipeline()
    groups = np.array_split(values.T.astype(np.float32), range(GROUP_CITY_COUNT, values.shape[1], GROUP_CITY_COUNT))
    pipeline.predict_quantiles([groups[0][:1]], HORIZON_HOURS)  # warm-up
    return lambda: pipeline.predict_quantiles(groups, HORIZON_HOURS, quantile_levels=[0.1, 0.5, 0.9])


# By peer: its setup function, and the number of timed repeats.
PEERS = {"mlforecast": (prepare_mlforecast, 5), "Chronos-2": (prepare_chronos_2, 1)}


def main(peer_name, values_path):
    prepare_peer, repeats = PEERS[peer_name]
    run_forecast = prepare_peer(np.load(values_path))
    timings = []
    for _ in range(repeats):
        start_time = time.process_time()
        run_forecast()
        timings.append(time.process_time() - start_time)
    print(min(timings))


if __name__ == "__main__":
    main(*sys.argv[1:])
