"""Issuing: stored provenance, idempotence, fallbacks and model overrides."""

from datetime import datetime

import numpy as np
import pytest
from sqlalchemy import select, update

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import RESOLUTIONS
from airq_core.errors import UsageError
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.i18n.messages import deserialize_message
from airq_core.settings.root import Settings
from airq_core.store.issues import find_issues
from airq_core.store.schema import metadata
from airq_core.store.schema.fits import fits, rolled_fits
from airq_core.training.train import run_training
from tests.support.fake_models import (
    NOW,
    DecayingPersistenceModel,
    RollingMeanModel,
    register_fake_models,
    store_observations,
)
from tests.support.synthetic_air import make_hourly_observations

ORIGIN = datetime(2023, 2, 15, 17)
CITIES = ["北京", "天津"]


@pytest.fixture(autouse=True)
def fake_models(monkeypatch):
    register_fake_models(monkeypatch)


@pytest.fixture
def trained_database(database):
    store_observations(database, make_hourly_observations(days=50))
    run_training(database, Settings(), CITIES, ORIGIN, NOW)
    return database


def run_issuing(database, resolution="daily", origin=ORIGIN, cities=CITIES, **model_settings):
    return issue_forecasts(database, Settings(models=model_settings), cities, resolution, origin, NOW)


def load_newest_issue(database, city="北京", resolution="daily", model="published"):
    with database.read() as connection:
        return next(iter(find_issues(connection, city, resolution, model, limit=1)), None)


def read_all_rows(database):
    with database.read() as connection:
        return {name: set(map(repr, connection.execute(select(table)))) for name, table in metadata.tables.items()}


def test_every_member_is_stored_and_published_records_its_provenance(trained_database):
    result = run_issuing(trained_database)

    assert result.new_cities == CITIES
    assert result.fallbacks == {}
    assert result.problems == {}
    assert all(load_newest_issue(trained_database, model=name) for name in ("persistence", "ghmm", "regional"))
    details = load_newest_issue(trained_database).details
    assert set(details["members"]) == {"persistence", "ghmm", "regional"}
    assert set(details["versions"]) == {"ghmm", "regional", "published"}
    assert details["newest_observation"] == "2023-02-15T17:00:00+08:00"
    for weights in details["weights"].values():
        np.testing.assert_allclose(np.sum(list(weights.values()), axis=0), 1, atol=0.002)


def test_repeating_steps_in_reverse_order_changes_no_row(any_database):
    store_observations(any_database, make_hourly_observations(days=50))
    steps = [
        lambda: run_training(any_database, Settings(), CITIES, ORIGIN, NOW),
        lambda: run_issuing(any_database, "hourly"),
        lambda: run_issuing(any_database, "daily"),
        lambda: run_issuing(any_database, "daily", ORIGIN + 2 * DAY),
    ]
    for step in steps:
        step()
    rows_before = read_all_rows(any_database)

    for step in reversed(steps):
        step()

    assert read_all_rows(any_database) == rows_before


@pytest.mark.parametrize("resolution", RESOLUTIONS)
def test_persistence_with_intervals_is_published_before_any_training(database, resolution):
    store_observations(database, make_hourly_observations(days=50))

    result = run_issuing(database, resolution)

    assert result.fallbacks["北京"].startswith("Persistence stands in")
    published = load_newest_issue(database, resolution=resolution)
    assert "has not been fitted" in deserialize_message(published.details["absent"]["regional"])
    assert (published.forecast.q10 < published.forecast.q90).all()


def test_fit_trained_past_the_origin_is_not_used(trained_database):
    assert run_issuing(trained_database, origin=ORIGIN - HOUR).fallbacks["北京"].startswith("Persistence stands in")


def test_city_without_a_city_fit_is_served_by_the_shared_models(trained_database):
    assert run_issuing(trained_database, cities=["保定"]).fallbacks == {}
    assert set(load_newest_issue(trained_database, "保定").details["members"]) == {"persistence", "regional"}


def test_city_without_data_does_not_stop_the_others(trained_database):
    result = run_issuing(trained_database, cities=["上海", "北京"])

    assert result.cities == ["北京"]
    assert "No observations" in result.problems["上海"]


def test_model_that_fails_for_one_city_serves_the_others(trained_database, monkeypatch):
    original_predict = DecayingPersistenceModel.predict

    def fail_for_tianjin(model, history, cities, *arguments):
        if "天津" in cities:
            raise ZeroDivisionError
        return original_predict(model, history, cities, *arguments)

    monkeypatch.setattr(DecayingPersistenceModel, "predict", fail_for_tianjin)

    result = run_issuing(trained_database, "hourly")

    assert list(result.fallbacks) == ["天津"]
    assert "Made without regional, which failed" in result.fallbacks["天津"]
    assert "ZeroDivisionError" in deserialize_message(
        load_newest_issue(trained_database, "天津", "hourly").details["absent"]["regional"]
    )


@pytest.mark.parametrize("model", ["regional", "ghmm", "published"])
def test_damaged_fit_is_labelled_and_replaced_by_the_next_training(trained_database, model):
    with trained_database.write() as connection:
        connection.execute(update(fits).where(fits.c.model == model).values(data=b"\xff not a fit"))

    assert f"Made without {model}" in run_issuing(trained_database).fallbacks["北京"]
    run_training(trained_database, Settings(), CITIES, ORIGIN, NOW)
    assert run_issuing(trained_database).fallbacks == {}


def test_stale_data_is_labelled_and_widens_the_intervals(database):
    store_observations(database, make_hourly_observations(days=50))
    last_observed_at = datetime(2023, 2, 20)
    run_issuing(database, "hourly", last_observed_at)
    fresh = load_newest_issue(database, resolution="hourly").forecast

    result = run_issuing(database, "hourly", last_observed_at + 9 * HOUR)

    assert "Old data: the newest observation is from 2023-02-20 00:00, 9 hours" in result.fallbacks["北京"]
    assert (load_newest_issue(database, resolution="hourly").forecast.q90[0, 0, 0] > fresh.q90[0, 0, 0]).all()


def test_daily_run_stores_the_rolled_fit_and_the_next_run_reuses_it(trained_database, monkeypatch):
    run_issuing(trained_database, origin=ORIGIN + DAY - 9 * HOUR)
    monkeypatch.setattr(RollingMeanModel, "_recompute_mean", lambda *_: pytest.fail("rolled twice in a day"))

    assert run_issuing(trained_database, origin=ORIGIN + DAY).fallbacks == {}
    with trained_database.read() as connection:
        assert list(connection.scalars(select(rolled_fits.c.rolled_through))) == [datetime(2023, 2, 16, 8)] * 2


def test_settings_can_override_the_model_of_a_variable(trained_database):
    run_issuing(trained_database, published={"daily": {"aqi": "ghmm"}})

    published = load_newest_issue(trained_database).forecast
    ghmm = load_newest_issue(trained_database, model="ghmm").forecast
    np.testing.assert_array_equal(published.value[..., -1], ghmm.value[..., -1])
    label = run_issuing(trained_database, cities=["保定"], published={"daily": {"aqi": "ghmm"}}).fallbacks["保定"]
    assert label == "The settings name ghmm for AQI, but it gave none."


def test_unknown_model_override_raises_with_its_name(trained_database):
    with pytest.raises(UsageError, match="no model named 'gmm'"):
        run_issuing(trained_database, published={"daily": {"aqi": "gmm"}})


def test_member_with_a_shorter_horizon_serves_only_its_leads(trained_database, monkeypatch):
    monkeypatch.setattr(RollingMeanModel, "leads", {"daily": range(2)})

    run_issuing(trained_database, published={"daily": {"aqi": "ghmm"}})

    published = load_newest_issue(trained_database).forecast
    ghmm = load_newest_issue(trained_database, model="ghmm").forecast
    assert ghmm.leads == range(2)
    assert np.isfinite(published.value).all()
    np.testing.assert_array_equal(published.value[0, 0, :2, -1], ghmm.value[0, 0, :, -1])
