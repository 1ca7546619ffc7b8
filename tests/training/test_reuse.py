"""Training warm-starts from earlier fits and reuses base models' fits, unless they have seen later data."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.history import History
from airq_core.models.forest import Forest
from airq_core.models.ghmm.model import Ghmm
from airq_core.models.ghmm_forest import GhmmForest, compute_ghmm_weight
from airq_core.models.saving import dump_model, load_model
from airq_core.settings.models import ModelSettings
from airq_core.store import fits
from airq_core.training.fitting import FitJob, StoredVersion, run_fit_job
from airq_core.training.train import TrainingSession
from tests.support.fake_models import NOW, RollingMeanModel, register_fake_models
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import CITY, make_wind_driven_history

AS_OF = datetime(2023, 5, 1, 2)


@pytest.mark.parametrize(("interval_days", "expected_days"), [(1, [0, 30]), (7, [0, 35]), (14, [0, 42])])
def test_cold_start_occurs_monthly_and_full_fit_continues_from_holdout_fit(monkeypatch, interval_days, expected_days):
    """At a 14-day interval, the previous full fit is the holdout fit, so only a full fit can be a cold start."""
    register_fake_models(monkeypatch)
    history = History.from_tables(make_hourly_observations(days=160, cities=[CITY]))
    cold_start_days = []
    original_fit = RollingMeanModel._fit_parameters

    def record_cold_start(model, fit_history, cities, previous):
        if previous is None:
            cold_start_days.append((fit_history.end - AS_OF).days + 14)
        original_fit(model, fit_history, cities, previous)

    monkeypatch.setattr(RollingMeanModel, "_fit_parameters", record_cold_start)
    monkeypatch.setattr("airq_core.training.fitting._score_contenders", lambda *_: {})
    stored_version = StoredVersion()
    for day in range(0, 36, interval_days):
        result = run_fit_job(FitJob("ghmm", CITY, history.until(AS_OF + day * DAY), ModelSettings(), stored_version))
        stored_version = StoredVersion(result.data, result.holdout)

    assert cold_start_days == expected_days


def test_ghmm_forest_reuses_base_model_fits_without_refitting_them(database, monkeypatch):
    history = make_wind_driven_history()
    fitted_names = []
    monkeypatch.setattr(TrainingSession, "_load_history", lambda session, *_: history.until(session.as_of))

    def train_at(as_of):
        session = TrainingSession(database, database, ModelSettings(), as_of, NOW)
        session.fit_members(["ghmm-forest"], [CITY])
        return session.summary

    train_at(AS_OF)
    for member in (Forest, Ghmm):

        def record_fit(model, *arguments, original_fit=member._fit_parameters):
            fitted_names.append(model.name)
            original_fit(model, *arguments)

        monkeypatch.setattr(member, "_fit_parameters", record_fit)

    assert ("ghmm-forest", CITY) in train_at(AS_OF + DAY).promoted

    assert sorted(fitted_names) == ["forest", "forest", "ghmm", "ghmm"]  # a holdout fit and a full one
    with database.read() as connection:
        versions = {fit.model: fit.version for fit in fits.list_serving_fits(connection)}
        serving_data = {name: fits.load_fit_data(connection, version) for name, version in versions.items()}
        holdout = load_model(fits.load_out_of_sample_fit_data(connection, versions["ghmm-forest"], AS_OF - 13 * DAY))
    for name, base in load_model(serving_data["ghmm-forest"]).bases_.items():
        assert dump_model(base) == serving_data[name]
        assert holdout.bases_[name].trained_through_ <= AS_OF - 13 * DAY


def test_warm_weights_use_out_of_sample_forecasts():
    history = make_wind_driven_history().until(AS_OF + 14 * DAY)
    cold_fit = GhmmForest().fit(history.until(AS_OF), [CITY])
    origins = pd.date_range(end=history.end - 9 * HOUR, periods=31)

    warm_fit = GhmmForest().fit(history, [CITY], cold_fit)

    def forecast_out_of_sample(model):
        """Forecast lead 1 from each origin, with the fit that has not seen it."""
        earlier_fit = type(model)().fit(history.until(AS_OF - 31 * DAY), [CITY])
        segments = ((earlier_fit, origins[:17]), (model, origins[17:]))
        return np.hstack(
            [
                fit.predict(history, [CITY], segment_origins, "daily").value[:, 0, 1, -1]
                for fit, segment_origins in segments
            ]
        )

    observed = history.daily.table(CITY)["aqi"].reindex(origins.normalize() + DAY).to_numpy()
    assert warm_fit.weights_[1] == pytest.approx(
        compute_ghmm_weight(forecast_out_of_sample(cold_fit.ghmm_), forecast_out_of_sample(cold_fit.forest_), observed)
    )


def test_base_model_that_has_seen_later_data_is_not_reused():
    history = make_wind_driven_history()
    earlier = history.until(AS_OF)

    with_later_base = GhmmForest().fit(earlier, [CITY], bases=[Ghmm().fit(history, [CITY])])

    assert dump_model(with_later_base) == dump_model(GhmmForest().fit(earlier, [CITY]))
