"""Store synthetic issues: the observed values with noise that grows with the lead, and real persistence forecasts."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import HOUR, to_unix
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.variables import LEADS, RESOLUTIONS, THRESHOLDS
from airq_core.models.persistence import Persistence
from airq_core.numerics.gaps import fill_forward
from airq_core.store.forecasts import save_forecast
from airq_core.store.issues import choose_replay_modes


def make_noisy_forecast(history, cities, origin, resolution, seed):
    """Make a forecast from the values that `history` holds after `origin`, multiplied by log-normal AR(1) noise."""
    forecast = Forecast.create_empty(resolution, [origin], cities)
    lead_count = len(LEADS[resolution])
    last_time = pd.Timestamp(forecast.valid_at[0, -1]).to_pydatetime()
    observed = fill_forward(history.get_panel(resolution).get_window(last_time, lead_count + 24, cities))[
        -lead_count:
    ].swapaxes(0, 1)
    rng = np.random.default_rng([seed, to_unix(origin)])
    autocorrelation = 0.95 if resolution == "hourly" else 0.3
    noise = lfilter(
        [(1 - autocorrelation**2) ** 0.5], [1, -autocorrelation], rng.normal(size=(len(cities), lead_count, 1)), axis=1
    )
    spread = np.linspace(0.12, 0.35, lead_count)[:, None]
    forecast.value[0, ..., :AQI_INDEX] = observed * np.exp(noise * spread)
    derive_aqi(forecast)
    forecast.q10[...] = forecast.value * np.exp(-1.2 * spread)
    forecast.q90[...] = forecast.value * np.exp(1.2 * spread)
    for bound in (forecast.q10, forecast.q90):
        bound[..., AQI_INDEX] = np.minimum(bound[..., AQI_INDEX], 500)
    if resolution == "daily":
        forecast.exceedance[...] = ndtr(np.log(forecast.value[..., [AQI_INDEX]] / THRESHOLDS) / spread)
        forecast.alerts[...] = forecast.exceedance >= 0.4
    return forecast


def save_synthetic_issues(
    database, history, cities, origin, *, seed=0, resolutions=RESOLUTIONS, replay=False, **published_options
):
    """Store issues of persistence, `regional` and `published` from `origin`, and return their rows as one table.

    They are issued 30 minutes after `origin`. `published_options` go to `save_forecast` for `published` only.
    """
    tables = []
    with database.write() as connection:
        for resolution in resolutions:
            forecasts = {
                "persistence": Persistence().predict(history, cities, pd.DatetimeIndex([origin]), resolution),
                "regional": make_noisy_forecast(history, cities, origin, resolution, seed + 100),
                "published": make_noisy_forecast(history, cities, origin, resolution, seed),
            }
            modes = choose_replay_modes(connection, cities, resolution, origin) if replay else {}
            for model, forecast in forecasts.items():
                options = published_options | {"modes": modes} if model == "published" else {}
                save_forecast(connection, model, forecast, origin + HOUR / 2, **options)
                tables.append(forecast.round_values().to_table(model))
    return pd.concat(tables)
