"""The shared models learn from the stations that a run asks for."""

from airq_core.settings.root import Settings
from airq_core.store.fits import list_serving_fits
from airq_core.training.train import run_training
from tests.support.fake_models import register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations


def test_shared_model_is_fitted_on_stations_that_have_no_forecast_yet(database, monkeypatch):
    register_fake_models(monkeypatch)
    table = make_hourly_observations(days=60, cities=["1001A"])
    store_observations(database, table)
    end = table["observed_at"].max().to_pydatetime()

    run_training(database, Settings(), ["1001A"], end, end)

    with database.read() as connection:
        assert "regional" in {fit.model for fit in list_serving_fits(connection, end)}
