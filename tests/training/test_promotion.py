"""A valid serving fit is never replaced by one that is broken or clearly worse."""

from datetime import datetime

import numpy as np
import pytest
from sqlalchemy import update

from airq_core.clock import DAY
from airq_core.domain.variables import EVERY_CITY
from airq_core.errors import FitFailedError
from airq_core.settings.root import Settings
from airq_core.store import fits
from airq_core.store.schema.fits import fits as fits_table
from airq_core.training.promotion import decide_promotion
from airq_core.training.train import run_training
from tests.support.fake_models import NOW, DecayingPersistenceModel, register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations

AS_OF = datetime(2023, 2, 15, 2)
REGIONAL = "regional", EVERY_CITY


@pytest.fixture
def populated_database(database, monkeypatch):
    register_fake_models(monkeypatch)
    store_observations(database, make_hourly_observations(days=50))
    return database


def train_at(database, days_later=0):
    return run_training(database, Settings(), [], AS_OF + days_later * DAY, NOW)


def get_serving_fit(database):
    with database.read() as connection:
        return fits.list_serving_fits(connection, model="regional")[0]


def test_diverging_holdout_fit_is_reported_and_serving_version_stays(populated_database, monkeypatch):
    train_at(populated_database)
    original_fit = DecayingPersistenceModel._fit_parameters

    def fit_or_raise_on_holdout(model, history, *arguments):
        if history.end < AS_OF:
            raise FitFailedError("It diverged.")
        original_fit(model, history, *arguments)

    monkeypatch.setattr(DecayingPersistenceModel, "_fit_parameters", fit_or_raise_on_holdout)

    assert "diverged" in train_at(populated_database, 1).problems[EVERY_CITY]
    assert get_serving_fit(populated_database).trained_through == AS_OF


@pytest.mark.parametrize("error_factor", [3.0, np.nan])
@pytest.mark.parametrize("days_later", [-24, -20], ids=["neither has a holdout fit", "only the new one has"])
def test_bad_fit_is_rejected_with_short_history(populated_database, monkeypatch, days_later, error_factor):
    train_at(populated_database, -25)
    with monkeypatch.context() as patch:
        patch.setattr(DecayingPersistenceModel, "error_factor", error_factor)
        assert REGIONAL in train_at(populated_database, days_later).rejected

    assert REGIONAL in train_at(populated_database, days_later + 1).promoted


def test_bad_fit_is_rejected_when_stored_holdout_fit_is_damaged(populated_database, monkeypatch):
    train_at(populated_database)
    with populated_database.write() as connection:
        connection.execute(update(fits_table).values(holdout=b"damaged"))
    monkeypatch.setattr(DecayingPersistenceModel, "error_factor", 3.0)

    assert REGIONAL in train_at(populated_database, 1).rejected


def test_holdout_fit_serves_when_full_fit_forecasts_nothing(populated_database, monkeypatch):
    original_fit = DecayingPersistenceModel._fit_parameters

    def fit_with_nan_full_fit(model, history, *arguments):
        model.error_factor = np.nan if history.end == AS_OF else 1.0
        original_fit(model, history, *arguments)

    monkeypatch.setattr(DecayingPersistenceModel, "_fit_parameters", fit_with_nan_full_fit)

    train_at(populated_database)

    assert "serves without them" in get_serving_fit(populated_database).verdict


def test_fit_that_omits_variable_is_rejected():
    scores = {
        "daily so2": {"persistence": 10, "current": 5, "new": 5},
        "daily pm25": {"persistence": 10, "current": 9},
    }

    assert decide_promotion(scores) == (False, "It gave no forecast where the current version did.")
