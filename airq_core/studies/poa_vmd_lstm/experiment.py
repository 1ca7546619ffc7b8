"""Compute every model's one-hour PM2.5 forecasts for one city, under the leaking and the causal protocol."""

import logging
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from airq_core.history import History
from airq_core.models.poa_vmd_lstm.model import PoaVmdLstm
from airq_core.numerics.pelican import minimize_with_pelicans
from airq_core.numerics.vmd_tuning import TuningResult, tune_vmd_parameters
from airq_core.numerics.whale import minimize_with_whales
from airq_core.settings.models import ModelSettings
from airq_core.studies.poa_vmd_lstm import protocols
from airq_core.studies.poa_vmd_lstm.learners import Learner, fit_predict_bp, fit_predict_elm
from airq_core.studies.poa_vmd_lstm.published import BP, ELM, LSTM, POA, VMD, WOA
from airq_core.studies.report import PERSISTENCE, SERVICE

log = logging.getLogger(__name__)

# The protocols' labels in the report and in its file names.
LEAKING = "leaking"
CAUSAL = "honest"
UNTUNED_VMD_PARAMETERS = (5, 2000.0)  # customary (modes, alpha), since the paper gives none for VMD–LSTM
OPTIMIZERS = {WOA: minimize_with_whales, POA: minimize_with_pelicans}


@dataclass(frozen=True)
class CityResult:
    """One city's observations, forecasts and VMD parameter searches."""

    city: str
    observed: pd.Series  # PM2.5 in µg/m³ for the training and test hours, with NaN where missing
    training_hours: int
    forecasts: dict[str, dict[str, NDArray]]  # [test hour], by protocol and model
    tunings: dict[str, dict[str, TuningResult]]  # by protocol and model

    @property
    def test_observations(self) -> pd.Series:
        return self.observed.iloc[self.training_hours :]


def run_city_experiment(
    city: str,
    observed: pd.Series,
    training_hours: int,
    lstm: Learner,
    settings: ModelSettings,
    *,
    include_whale_search: bool,
) -> CityResult:
    """Fit every model on the first `training_hours` of `observed`, and forecast each later hour one hour ahead.

    Args:
        observed: Hourly PM2.5, indexed by time. Its first value must not be missing.
        lstm: The learner for the plain LSTM and for every mode.
        settings: The seed, and the population and round count of the VMD parameter searches.
        include_whale_search: Whether to tune VMD by whale optimisation as well as by pelican optimisation.
    """
    # This runs first, so that insufficient data fails before the slow fits.
    service_forecast = _forecast_with_service_model(city, observed, training_hours, settings)
    series = observed.ffill().to_numpy()
    learners: dict[str, Learner] = {
        BP: partial(fit_predict_bp, seed=settings.seed),
        ELM: partial(fit_predict_elm, seed=settings.seed),
        LSTM: lstm,
    }
    undecomposed_forecasts = {PERSISTENCE: series[training_hours - 1 : -1]}
    for name, learner in learners.items():
        undecomposed_forecasts[name] = protocols.forecast_undecomposed(series, training_hours, learner)

    tuned_models = [WOA, POA] if include_whale_search else [POA]
    forecasts = {}
    tunings = {}
    for protocol, forecast_with_modes, tuning_series in (
        (LEAKING, protocols.forecast_with_leaking_modes, series),
        (CAUSAL, protocols.forecast_with_causal_modes, series[:training_hours]),
    ):
        tunings[protocol] = {name: _tune_vmd(tuning_series, name, settings) for name in tuned_models}
        tuned_parameters = {name: (tuning.modes, tuning.alpha) for name, tuning in tunings[protocol].items()}
        vmd_parameters = {VMD: UNTUNED_VMD_PARAMETERS} | tuned_parameters
        # Cached, because two searches may return the same parameters.
        compute_forecast = cache(partial(forecast_with_modes, series, training_hours, lstm))
        forecasts[protocol] = dict(undecomposed_forecasts)
        for name, (modes, alpha) in vmd_parameters.items():
            log.info("%s, %s protocol: %s with %d modes and penalty %.0f", city, protocol, name, modes, alpha)
            forecasts[protocol][name] = compute_forecast(modes, alpha)
    forecasts[CAUSAL][SERVICE] = service_forecast
    return CityResult(city, observed, training_hours, forecasts, tunings)


def _tune_vmd(series: NDArray, model_name: str, settings: ModelSettings) -> TuningResult:
    """Search for the mode count and penalty of `series` with the optimiser of `model_name`, `WOA` or `POA`."""
    return tune_vmd_parameters(
        series,
        np.random.default_rng(settings.seed),
        search=OPTIMIZERS[model_name],
        population=settings.poa_vmd_lstm.pelicans,
        rounds=settings.poa_vmd_lstm.rounds,
    )


def _forecast_with_service_model(
    city: str, observed: pd.Series, training_hours: int, settings: ModelSettings
) -> NDArray:
    """Fit `PoaVmdLstm` on the first `training_hours` of `observed`, and return its one-hour forecasts [test hour]."""
    columns = {"city": city, "resolution": "hourly", "observed_at": observed.index, "pm25": observed.to_numpy()}
    history = History.from_tables(pd.DataFrame(columns))
    origins = observed.index[training_hours - 1 : -1]
    model = PoaVmdLstm(settings).fit(history.until(origins[0]), [city])
    return model.predict(history, [city], origins, "hourly").value[:, 0, 0, 0]
