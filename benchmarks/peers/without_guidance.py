"""The peers of the tasks without weather, none of them tuned.

A forecaster takes an hour-by-city table up to the origin and a number of hours, and returns [hour, city].
"""

from functools import cache

import numpy as np

from benchmarks.evaluation.aqi import POLLUTANTS

PERSISTED_POLLUTANTS = ("so2", "co")  # they almost never decide the AQI
CHRONOS_CONTEXT_HOURS = {"hourly": 1024, "daily": 672}
MLFORECAST_CONTEXT_HOURS = 800


def forecast_hours(task, peer_name, observations):
    """Return [origin, city, hour, pollutant] from `observations`. Pollutants that the task does not need are NaN."""
    if task.resolution == "hourly":
        hour_count = task.leads[-1]
        pollutants = task.variables
    else:
        hour_count = 24 * task.leads.stop - task.origins[0].hour
        pollutants = POLLUTANTS
    values = np.full((len(task.origins), len(task.cities), hour_count, len(POLLUTANTS)), np.nan)
    for pollutant in pollutants:
        table = observations[pollutant]
        name = "persistence" if pollutant in PERSISTED_POLLUTANTS else peer_name
        forecaster = _create_forecaster(name, task.resolution, table[: task.origins[0]], hour_count)
        for index, origin in enumerate(task.origins):
            values[index, ..., POLLUTANTS.index(pollutant)] = forecaster(table[:origin], hour_count).T
    return values


def _create_forecaster(peer_name, resolution, training_table, hour_count):
    if peer_name == "persistence":
        return _repeat_last_hour if resolution == "hourly" else _repeat_last_day
    if peer_name == "mlforecast":
        return fit_mlforecast(training_table, hour_count)
    return _create_chronos_forecaster(CHRONOS_CONTEXT_HOURS[resolution])


def _repeat_last_hour(past, hour_count):
    return np.tile(past.ffill().to_numpy()[-1], (hour_count, 1))


def _repeat_last_day(past, hour_count):
    return np.resize(past.ffill().to_numpy()[-24:], (hour_count, past.shape[1]))


def fit_mlforecast(training_table, hour_count):
    """Fit one LightGBM model for each lead, shared by the cities, under absolute error. Return its forecaster."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast
    from mlforecast.lag_transforms import RollingMean

    model = MLForecast(
        {"value": LGBMRegressor(objective="l1", verbosity=-1, random_state=0)},
        freq="h",
        lags=[1, 2, 3, 6, 12, 24, 48],
        lag_transforms={1: [RollingMean(window) for window in (6, 24, 72, 168, 720)]},
        date_features=["hour"],
    )
    model.fit(_convert_to_long_table(training_table), max_horizon=hour_count)

    def forecast(past, hour_count):
        rows = model.predict(hour_count, new_df=_convert_to_long_table(past[-MLFORECAST_CONTEXT_HOURS:]))
        return rows.pivot(index="ds", columns="unique_id", values="value")[past.columns].to_numpy()

    return forecast


def _convert_to_long_table(table):
    """Convert an hour-by-city table to mlforecast's columns, with gaps filled forwards."""
    return table.ffill().rename_axis(index="ds", columns="unique_id").stack().dropna().reset_index(name="y")


@cache
def load_chronos_pipeline():
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained("amazon/chronos-2", device_map="cpu")


def _create_chronos_forecaster(context_hours):
    """Return a forecaster that gives the pretrained Chronos-2 all cities as one multivariate series."""

    def forecast(past, hour_count):
        context = past.to_numpy(np.float32)[-context_hours:].T[None]
        quantiles, _ = load_chronos_pipeline().predict_quantiles(context, hour_count, quantile_levels=[0.5])
        return quantiles[0].numpy()[..., 0].T.clip(0)

    return forecast
