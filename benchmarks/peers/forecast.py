"""Write a peer's forecasts for a task, in the layout of `airq backtest`.

python -m benchmarks.peers.forecast TASK PEER OUTPUT.csv
"""

import sys

import numpy as np
import pandas as pd

from benchmarks.evaluation.aqi import POLLUTANTS, aggregate_hours_to_days, compute_daily_aqi
from benchmarks.evaluation.datasets import HourlyArchive
from benchmarks.evaluation.tasks import TASKS
from benchmarks.peers import with_guidance, without_guidance


def run_peer(task, peer_name):
    """Return the rows of `origin`, `city`, `lead`, `variable` and `value` that the peer forecasts for `task`."""
    if isinstance(task.dataset, HourlyArchive):
        observations = task.dataset.read_observations(task.cities)
        values = without_guidance.forecast_hours(task, peer_name, observations)
    else:
        data = with_guidance.GuidedData.from_task(task)
        values = with_guidance.PEERS[peer_name](data, task.origins)
        if task.dataset.resolution == "daily":
            return _build_rows(task, values, data.leads, ["aqi"])
        observations = task.dataset.read_observations(task.cities)
    if task.resolution == "hourly":
        return _build_rows(task, values, range(1, values.shape[2] + 1), POLLUTANTS)
    daily_aqi = _derive_daily_aqi(task, values, observations)
    return _build_rows(task, daily_aqi[..., None], range(task.leads.stop), ["aqi"])


def _derive_daily_aqi(task, hourly_values, observations):
    """Return the AQI [origin, city, day] of `hourly_values` [origin, city, hour, pollutant] and today's past hours."""
    filled = np.stack([observations[pollutant].ffill() for pollutant in POLLUTANTS], axis=-1)
    observed_times = observations["pm25"].index
    aqi_by_origin = []
    for origin, future in zip(task.origins, hourly_values, strict=True):
        end = observed_times.get_loc(origin) + 1
        hours = np.concatenate([filled[end - origin.hour : end], future.swapaxes(0, 1)])
        times = pd.date_range(origin.normalize(), periods=len(hours) + 1, freq="h")[1:]
        tables = {pollutant: pd.DataFrame(hours[..., index], times) for index, pollutant in enumerate(POLLUTANTS)}
        aqi_by_origin.append(compute_daily_aqi(aggregate_hours_to_days(tables)).T)
    return np.array(aqi_by_origin)[..., : task.leads.stop]


def _build_rows(task, values, leads, variables):
    """Convert `values` [origin, city, lead, variable] to a long table."""
    levels = [task.origins.tz_localize("Asia/Shanghai"), task.cities, leads, variables]
    index = pd.MultiIndex.from_product(levels, names=["origin", "city", "lead", "variable"])
    rows = pd.DataFrame({"value": values.ravel()}, index).reset_index()
    return rows[rows["variable"].isin(task.variables)]


if __name__ == "__main__":
    task_name, name, output_path = sys.argv[1:]
    run_peer(TASKS[task_name], name).to_csv(output_path, index=False)
