"""The peers of the tasks with weather forecasts, none of them tuned.

Each takes a `GuidedData` and the origins, and returns [origin, scored city, lead, target].
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from benchmarks.evaluation.aqi import POLLUTANTS, compute_daily_aqi
from benchmarks.evaluation.weather_simulator import add_wind_components
from benchmarks.peers.without_guidance import load_chronos_pipeline

HOURLY_LEADS = np.arange(1, 66)
HOURLY_TARGETS = ["pm25", "o3", "no2", "pm10"]  # SO2 and CO almost never decide the AQI, so they persist
REFIT_ORIGIN_COUNT = 30
MAX_TRAINING_ROWS = 400_000
CLIMATE_ISSUE_COUNT = 90  # the mean forecast of the first issues describes a place


@dataclass(frozen=True)
class GuidedData:
    """A task's observations and forecasts as arrays. An observation's time is the end of its hour or day."""

    is_hourly: bool
    targets: list[str]
    fields: list[str]
    leads: NDArray
    times: pd.DatetimeIndex
    issue_times: pd.DatetimeIndex
    observed: NDArray  # [time, city, target]
    guidance: NDArray  # [issue, city, lead, field]
    scored_indices: list[int]  # into the city axis

    @classmethod
    def from_task(cls, task):
        is_hourly = task.dataset.resolution == "hourly"
        step = pd.Timedelta(hours=1 if is_hourly else 24)
        tables = task.dataset.read_observations()
        if not is_hourly:
            tables = {"aqi": compute_daily_aqi(tables).shift(1, freq="D")}
        first_table = next(iter(tables.values()))
        cities = list(first_table.columns)
        leads = HOURLY_LEADS if is_hourly else np.array(task.leads)

        forecasts = add_wind_components(task.dataset.read_forecasts()).drop(columns="wind_direction")
        forecasts["lead"] = (forecasts.pop("valid_at") - forecasts["issued_at"]) // step
        issue_times = pd.DatetimeIndex(forecasts["issued_at"].unique())
        forecasts = forecasts.set_index(["issued_at", "city", "lead"])
        guidance = forecasts.reindex(pd.MultiIndex.from_product([issue_times, cities, leads])).to_numpy(np.float32)
        times = pd.date_range(first_table.index[0], issue_times.max() + (len(leads) + 1) * step, freq=step)
        return cls(
            is_hourly=is_hourly,
            targets=list(tables),
            fields=list(forecasts),
            leads=leads,
            times=times,
            issue_times=issue_times,
            observed=np.stack([table.reindex(times).to_numpy(np.float32) for table in tables.values()], axis=-1),
            guidance=guidance.reshape(len(issue_times), len(cities), len(leads), -1),
            scored_indices=[cities.index(city) for city in task.cities],
        )

    @cached_property
    def filled(self):
        """`observed` with its gaps filled forwards."""
        table = pd.DataFrame(self.observed.reshape(len(self.times), -1))
        return table.ffill().to_numpy().reshape(self.observed.shape)

    def get_issue(self, origin):
        """Return the guidance [city, lead, field] issued at `origin`, or NaN on a day without a model run."""
        if origin not in self.issue_times:
            return np.full_like(self.guidance[0], np.nan)
        return self.guidance[self.issue_times.get_loc(origin)]


def forecast_by_persistence(data, origins):
    """Repeat the last 24 hours, or the last day."""
    offsets = np.arange(len(data.leads)) % 24 - 23 if data.is_hourly else np.zeros_like(data.leads)
    values = data.filled[data.times.get_indexer(origins)[:, None] + offsets]
    return values[:, :, data.scored_indices].swapaxes(1, 2)


def forecast_by_cmaq(data, origins):
    """Take CMAQ's values as they are, and persistence where it has none."""
    field_indices = [data.fields.index(pollutant) for pollutant in POLLUTANTS]
    values = np.array([data.get_issue(origin)[data.scored_indices][..., field_indices] for origin in origins])
    return np.where(np.isnan(values), forecast_by_persistence(data, origins), values)


def forecast_by_lightgbm(data, origins):
    """Apply the usual statistical correction: trees on a place's own past and forecasts, pooled, refitted monthly."""
    from lightgbm import LGBMRegressor

    rolling_means = _compute_rolling_log_means(data)
    step = data.times[1] - data.times[0]
    values = forecast_by_persistence(data, origins)
    for start in range(0, len(origins), REFIT_ORIGIN_COUNT):
        period = slice(start, start + REFIT_ORIGIN_COUNT)
        training_origins = data.issue_times[data.issue_times <= origins[start] - (len(data.leads) + 1) * step]
        valid_indices = data.times.get_indexer(training_origins)[:, None] + np.arange(1, len(data.leads) + 1)
        for target in map(data.targets.index, HOURLY_TARGETS if data.is_hourly else data.targets):
            features, baseline = _build_tree_features(data, rolling_means, training_origins, target)
            change = (np.log1p(data.observed[valid_indices, :, target]).swapaxes(1, 2) - baseline).ravel()
            rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(change)))[:MAX_TRAINING_ROWS]
            model = LGBMRegressor(objective="l1", n_estimators=250, colsample_bytree=0.4, verbosity=-1, n_jobs=1)
            model.fit(features[rows], change[rows])

            features, baseline = _build_tree_features(data, rolling_means, origins[period], target)
            predicted = np.expm1(baseline + model.predict(features).reshape(baseline.shape))
            values[period, ..., target] = predicted[:, data.scored_indices]
    return values


def _compute_rolling_log_means(data):
    """Return [time, city, target, window]: trailing means of the logs, with the 30-day window last."""
    windows = (1, 6, 24, 168, 720) if data.is_hourly else (1, 2, 3, 7, 30)
    logs = pd.DataFrame(np.log1p(data.filled).reshape(len(data.times), -1))
    means = [logs.rolling(window, min_periods=1).mean().to_numpy() for window in windows]
    return np.stack(means, axis=-1).reshape(*data.observed.shape, len(windows))


def _build_tree_features(data, rolling_means, origins, target):
    """Return the features [origin * city * lead, feature], and the 30-day log mean [origin, city, lead] of `target`."""
    guidance = np.array([data.get_issue(origin) for origin in origins])
    row_shape = guidance.shape[:3]
    running_mean = np.nancumsum(guidance, axis=2) / np.arange(1, len(data.leads) + 1)[:, None]
    lag = 6 if data.is_hourly else 1
    tendency = guidance - np.roll(guidance, lag, axis=2)
    tendency[:, :, :lag] = np.nan

    means = rolling_means[data.times.get_indexer(origins)]
    baseline = means[:, :, target, -1, None]
    anomalies = (means - means[..., -1:]).reshape(*means.shape[:2], -1)
    past = np.concatenate([anomalies, baseline], axis=-1)[:, :, None]
    leads = np.stack([data.leads, data.leads % 24], axis=-1)
    climate = np.nanmean(data.guidance[:CLIMATE_ISSUE_COUNT], axis=(0, 2))[:, None]
    blocks = [guidance, running_mean, tendency, past, leads, climate]
    features = np.concatenate([np.broadcast_to(block, (*row_shape, block.shape[-1])) for block in blocks], axis=-1)
    return features.reshape(-1, features.shape[-1]), np.broadcast_to(baseline, row_shape)


def forecast_by_chronos(data, origins):
    """Apply the pretrained Chronos-2 with the forecasts as covariates, whose past is each earlier issue's first day."""
    covariates = ["north", "wind_speed", "humidity", "temperature", "precipitation"]
    covariates += ["pm25", "o3"] if data.is_hourly else ["east"]
    field_indices = {name: data.fields.index(name) for name in covariates}
    targets = [data.targets.index(name) for name in (HOURLY_TARGETS[:3] if data.is_hourly else data.targets)]
    steps_per_day = 24 if data.is_hourly else 1
    context_days = 14 if data.is_hourly else 160

    values = forecast_by_persistence(data, origins)
    for origin_index, origin in enumerate(origins):
        earlier_origins = pd.date_range(end=origin, periods=context_days + 1, freq="24h")[:-1]
        past = np.concatenate([data.get_issue(earlier)[:, :steps_per_day] for earlier in earlier_origins], axis=1)
        future = data.get_issue(origin)
        end = data.times.get_loc(origin) + 1
        inputs = [
            {
                "target": data.observed[end - context_days * steps_per_day : end, city, targets].T,
                "past_covariates": {name: past[city, :, index] for name, index in field_indices.items()},
                "future_covariates": {name: future[city, :, index] for name, index in field_indices.items()},
            }
            for city in data.scored_indices
        ]
        medians, _ = load_chronos_pipeline().predict_quantiles(inputs, len(data.leads), quantile_levels=[0.5])
        values[origin_index][..., targets] = np.array([median[..., 0].numpy().T for median in medians]).clip(0)
    return values


PEERS = {
    "persistence": forecast_by_persistence,
    "cmaq": forecast_by_cmaq,
    "lightgbm": forecast_by_lightgbm,
    "chronos-2": forecast_by_chronos,
}
