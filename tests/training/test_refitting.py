"""A fit becomes due when missing history arrives, and when an import that it was trained on is undone."""

from datetime import datetime

import pytest
from sqlalchemy import update

from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import EVERY_CITY
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.forecasting.loading import load_ensemble
from airq_core.settings.root import Settings
from airq_core.sources.imports.importer import revert_import
from airq_core.store import fits
from airq_core.store.arrivals import get_data_watermark
from airq_core.store.batches import create_batch
from airq_core.store.database import Database
from airq_core.store.guidance.records import save_guidance
from airq_core.store.schema.fits import fits as fits_table
from airq_core.store.trainings import find_due_fits, list_fit_statuses, record_training
from airq_core.training.train import run_training
from deployments.schedules import train_if_due
from tests.support.fake_models import NOW, DecayingPersistenceModel, register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import make_wind_driven_tables

AS_OF = datetime(2023, 2, 15, 2)
CITIES = ["北京", "天津"]
REGIONAL = ("regional", EVERY_CITY)
BLEND = ("published", EVERY_CITY)
OBSERVATIONS = make_hourly_observations(days=50)
BAD_IMPORT_ID = 2  # the second import


@pytest.fixture(autouse=True)
def fake_models(monkeypatch):
    register_fake_models(monkeypatch)


@pytest.fixture
def populated_database(database):
    store_observations(database, OBSERVATIONS)
    return database


def train_at(database, days_later=0):
    return run_training(database, Settings(), CITIES, AS_OF + days_later * DAY, NOW)


def import_bad_values(database, since=AS_OF - 40 * DAY):
    rows = OBSERVATIONS[(OBSERVATIONS["city"] == "北京") & (OBSERVATIONS["observed_at"] >= since)]
    store_observations(database, rows.assign(pm25=rows["pm25"] * 3, pm10=rows["pm10"] * 3))


def get_trained_through_by_fit(database):
    with database.read() as connection:
        return {(fit.model, fit.city): fit.trained_through for fit in fits.list_serving_fits(connection)}


def load_serving_data(database):
    with database.read() as connection:
        return [fits.load_fit_data(connection, fit.version) for fit in fits.list_serving_fits(connection)]


def get_due_fits(database):
    with database.read() as connection:
        return find_due_fits(connection, CITIES)


def get_fit_status(database, model, city=EVERY_CITY):
    with database.read() as connection:
        return next(status for status in list_fit_statuses(connection) if (status.model, status.city) == (model, city))


def test_history_stored_after_training_reduces_missing_days_and_makes_fits_due(any_database):
    train_at(any_database)
    assert (get_fit_status(any_database, *REGIONAL).missing_days, get_due_fits(any_database)) == (10, set())

    store_observations(any_database, OBSERVATIONS[OBSERVATIONS["observed_at"].between(AS_OF - 4 * DAY + HOUR, AS_OF)])
    assert (get_fit_status(any_database, *REGIONAL).missing_days, get_due_fits(any_database)) == (6, set())
    assert "6 more days" in get_fit_status(any_database, *REGIONAL).problem

    store_observations(any_database, OBSERVATIONS)
    assert get_fit_status(any_database, *REGIONAL).missing_days == 0
    assert get_due_fits(any_database) == {REGIONAL, ("ghmm", "北京"), ("ghmm", "天津")}

    assert REGIONAL in train_at(any_database).promoted
    assert get_due_fits(any_database) == set()


def test_train_if_due_retrains_once_for_each_set_of_due_fits(database):
    settings = Settings(cities=CITIES)
    calls = []
    train_at(database)
    assert train_if_due(settings, lambda: pytest.fail("retrained without new data"), set()) == set()
    store_observations(database, OBSERVATIONS)

    attempted = train_if_due(settings, lambda: calls.append("failed"), set())
    train_if_due(settings, lambda: calls.append("again"), attempted)
    assert calls == ["failed"]

    assert train_if_due(settings, lambda: train_at(database), set()) == set()
    assert REGIONAL in get_trained_through_by_fit(database)


def test_new_weather_makes_fit_that_lacked_weather_due(populated_database):
    _, weather, _ = make_wind_driven_tables(days=30)
    with populated_database.write() as connection:
        record_training(
            connection,
            "forest",
            "北京",
            NOW,
            NOW,
            get_data_watermark(connection).last_batch,
            problem="It lacks weather.",
        )
    assert get_due_fits(populated_database) == set()

    with populated_database.write() as connection:
        save_guidance(connection, weather, create_batch(connection, "weather", "fetch", NOW))

    assert get_due_fits(populated_database) == {("forest", "北京")}


def test_undo_withdraws_only_fits_trained_on_the_import(any_database):
    store_observations(any_database, OBSERVATIONS)
    train_at(any_database)
    import_bad_values(any_database, since=AS_OF - DAY)
    train_at(any_database, 1)
    train_at(any_database, 2)
    assert set(get_trained_through_by_fit(any_database).values()) == {AS_OF + 2 * DAY}

    revert_import(any_database, BAD_IMPORT_ID, NOW)

    withdrawn = {REGIONAL, BLEND, ("ghmm", "北京")}
    assert get_trained_through_by_fit(any_database) == dict.fromkeys(withdrawn, AS_OF) | {
        ("ghmm", "天津"): AS_OF + 2 * DAY
    }
    assert get_due_fits(any_database) == withdrawn
    assert set(train_at(any_database, 2).promoted) == withdrawn
    assert get_due_fits(any_database) == set()


def test_fits_after_undo_equal_fits_without_the_import(populated_database, tmp_path):
    import_bad_values(populated_database)
    train_at(populated_database)
    tainted_data = load_serving_data(populated_database)

    revert_import(populated_database, BAD_IMPORT_ID, NOW)
    train_at(populated_database)

    with Database(f"sqlite:///{tmp_path}/other.db") as reference_database:
        store_observations(reference_database, OBSERVATIONS)
        train_at(reference_database)
        assert load_serving_data(populated_database) == load_serving_data(reference_database) != tainted_data


def test_fit_that_predates_imported_rows_keeps_serving(populated_database):
    import_bad_values(populated_database, since=AS_OF + DAY)
    train_at(populated_database)

    assert revert_import(populated_database, BAD_IMPORT_ID, NOW).fit_count == 0


def test_undo_releases_hold_on_fit_trained_on_the_import(populated_database, airq):
    import_bad_values(populated_database)
    train_at(populated_database)
    train_at(populated_database, 1)
    airq("models", "rollback", "regional")

    assert "no longer serve" in airq("imports", "undo", BAD_IMPORT_ID).output

    assert REGIONAL not in get_trained_through_by_fit(populated_database)
    assert "import 2, which was undone" in airq("models").output
    assert REGIONAL in train_at(populated_database, 1).promoted


def test_undo_discards_rolled_fit_that_included_imported_days(populated_database):
    def get_rolled_through_times():
        with populated_database.read() as connection:
            ensemble, _ = load_ensemble(connection, Settings().models, ["ghmm"], CITIES, AS_OF + 2 * DAY, "daily")
        return [ensemble.models["ghmm", city].trained_through_ for city in CITIES]

    train_at(populated_database)
    import_bad_values(populated_database)
    issue_forecasts(populated_database, Settings(), CITIES, "daily", AS_OF + 2 * DAY, AS_OF + 2 * DAY)
    with populated_database.read() as connection:
        version = fits.list_serving_fits(connection, model="ghmm", cities=["北京"])[0].version
        tainted = fits.load_rolled_fit_data(connection, version, NOW)
    assert get_rolled_through_times() == [AS_OF + 2 * DAY] * 2

    revert_import(populated_database, BAD_IMPORT_ID, NOW)
    with populated_database.write() as connection:  # simulates a run that started before the undo
        fits.save_rolled_fit(connection, version, AS_OF + 2 * DAY, tainted)

    assert get_rolled_through_times() == [AS_OF, AS_OF + 2 * DAY]


def test_fit_in_progress_during_undo_is_repeated(populated_database, monkeypatch):
    train_at(populated_database)
    expected_data = load_serving_data(populated_database)
    with populated_database.write() as connection:
        connection.exec_driver_sql("DELETE FROM fits")
    import_bad_values(populated_database)
    original_fit = DecayingPersistenceModel._fit_parameters

    def undo_import_then_fit(*arguments):
        revert_import(populated_database, BAD_IMPORT_ID, NOW)
        original_fit(*arguments)

    monkeypatch.setattr(DecayingPersistenceModel, "_fit_parameters", undo_import_then_fit)

    train_at(populated_database)

    assert load_serving_data(populated_database) == expected_data


@pytest.mark.parametrize("key", [REGIONAL, BLEND, ("ghmm", "北京")])
def test_fit_found_damaged_by_forecast_is_refitted(populated_database, key):
    settings = Settings(cities=CITIES)
    train_at(populated_database)
    train_at(populated_database, 1)
    with populated_database.write() as connection:
        connection.execute(update(fits_table).filter_by(model=key[0], city=key[1]).values(data=b"{}", holdout=b"{}"))

    issue_forecasts(populated_database, settings, CITIES, "daily", AS_OF + DAY, AS_OF + DAY)

    assert get_due_fits(populated_database) == {key}
    assert train_if_due(settings, lambda: train_at(populated_database, 1), set()) == set()
    with populated_database.read() as connection:
        ensemble, _ = load_ensemble(connection, settings.models, ["regional", "ghmm"], CITIES, AS_OF + DAY, "daily")
    assert key in ensemble.versions
    assert not ensemble.skipped


def test_future_dated_training_record_does_not_hide_later_ones(database):
    with database.write() as connection:
        last_batch = get_data_watermark(connection).last_batch
        record_training(connection, *REGIONAL, NOW + 365 * DAY, NOW + 365 * DAY, last_batch, problem="Too old.")
        record_training(connection, *REGIONAL, NOW, NOW, last_batch)

    assert get_fit_status(database, *REGIONAL).problem is None
