"""Tests of a training run: skipping, promotion, failures, concurrency, executors and rollback."""

import pickle
import subprocess
import sys
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from datetime import datetime
from importlib import import_module

import pytest
from sqlalchemy import select

from airq_core.clock import DAY
from airq_core.domain.variables import EVERY_CITY
from airq_core.models import registry
from airq_core.settings.root import Settings
from airq_core.store import fits, trainings
from airq_core.store.database import Database
from airq_core.store.schema.fits import fits as fits_table
from airq_core.training.train import run_training
from tests.support.fake_models import (
    NOW,
    DecayingPersistenceModel,
    RollingMeanModel,
    register_fake_models,
    store_observations,
)
from tests.support.synthetic_air import make_hourly_observations

AS_OF = datetime(2023, 2, 15, 2)
CITIES = ["北京", "天津"]
REGIONAL = "regional", EVERY_CITY


@pytest.fixture(autouse=True)
def fake_models(monkeypatch):
    register_fake_models(monkeypatch)


@pytest.fixture
def populated_database(database):
    store_observations(database, make_hourly_observations(days=50))
    return database


def train_at(database, days_later=0, cities=CITIES, **options):
    return run_training(database, Settings(), cities, AS_OF + days_later * DAY, NOW, **options)


def get_fit_status(database, model, city=EVERY_CITY):
    with database.read() as connection:
        return next(
            status for status in trainings.list_fit_statuses(connection) if (status.model, status.city) == (model, city)
        )


def read_fit_rows(database):
    with database.read() as connection:
        return sorted(connection.execute(select(*fits_table.c["model", "city", "trained_through", "state", "data"])))


def test_repeated_run_fits_nothing(populated_database, monkeypatch):
    assert train_at(populated_database).promoted == [
        REGIONAL,
        ("ghmm", "北京"),
        ("ghmm", "天津"),
        ("published", EVERY_CITY),
    ]
    monkeypatch.setattr(DecayingPersistenceModel, "fit", lambda *_: pytest.fail("fitted again"))

    assert train_at(populated_database).unchanged_count == 4
    assert train_at(populated_database, cities=["天津"]).promoted == []


def test_revised_observation_refits_only_dependent_models(populated_database):
    train_at(populated_database)
    store_observations(populated_database, make_hourly_observations(days=50).iloc[[800]].assign(pm25=200.0))

    assert train_at(populated_database).promoted == [REGIONAL, ("ghmm", "北京"), ("published", EVERY_CITY)]


def test_worse_fit_is_rejected_and_next_valid_fit_is_promoted(populated_database, monkeypatch):
    train_at(populated_database)
    with monkeypatch.context() as patch:
        patch.setattr(DecayingPersistenceModel, "error_factor", 2.0)
        assert REGIONAL in train_at(populated_database, 1).rejected
    assert get_fit_status(populated_database, "regional").trained_through == AS_OF

    assert REGIONAL in train_at(populated_database, 2).promoted


def test_contenders_are_scored_out_of_sample(populated_database, monkeypatch):
    train_at(populated_database)
    predict_calls = []
    original_predict = DecayingPersistenceModel.predict

    def record_predict(model, history, cities, origins, resolution):
        predict_calls.append((model.trained_through_, origins[0]))
        return original_predict(model, history, cities, origins, resolution)

    monkeypatch.setattr(DecayingPersistenceModel, "predict", record_predict)

    train_at(populated_database, 1, cities=[])

    out_of_sample_cutoffs = {
        trained_through for trained_through, first_origin in predict_calls if trained_through <= first_origin
    }
    assert out_of_sample_cutoffs == {AS_OF - 14 * DAY, AS_OF - 13 * DAY}
    with populated_database.read() as connection:
        scores = fits.list_fits(connection, "regional")[0].scores["hourly pm25"]
    assert {"new", "current", "persistence", "cases"} <= set(scores)


def test_holdout_fit_serves_when_full_fit_is_degraded(populated_database, monkeypatch):
    original_fit = DecayingPersistenceModel._fit_parameters

    def fit_with_degraded_full_fit(model, history, *arguments):
        model.error_factor = 3.0 if history.end == AS_OF else 1.0
        original_fit(model, history, *arguments)

    monkeypatch.setattr(DecayingPersistenceModel, "_fit_parameters", fit_with_degraded_full_fit)

    train_at(populated_database)

    with populated_database.read() as connection:
        (fit,) = fits.list_fits(connection, "regional")
        assert fits.load_fit_data(connection, fit.version) == fits.load_out_of_sample_fit_data(
            connection, fit.version, AS_OF - 14 * DAY
        )
    assert "serves without them" in fit.verdict


def test_missing_days_are_recorded_until_history_suffices(populated_database):
    summary = train_at(populated_database, -30)

    assert "ghmm needs 20 days" in summary.waiting["北京"]
    assert summary.problems == {}
    assert get_fit_status(populated_database, "ghmm", "北京").missing_days == 5
    train_at(populated_database, -25)
    assert get_fit_status(populated_database, "ghmm", "北京") == trainings.FitStatus(
        "ghmm", "北京", 4, AS_OF - 25 * DAY
    )


def test_failure_in_one_city_or_library_does_not_stop_other_fits(populated_database, monkeypatch):
    original_fit = RollingMeanModel._fit_parameters
    monkeypatch.setattr(
        RollingMeanModel,
        "_fit_parameters",
        lambda *arguments: 1 / 0 if arguments[2] == ["北京"] else original_fit(*arguments),
    )
    monkeypatch.setattr(DecayingPersistenceModel, "_fit_parameters", lambda *_: import_module("no_such_library"))

    summary = train_at(populated_database)

    assert "ZeroDivisionError" in summary.problems["北京"]
    assert "no_such_library" in summary.problems[EVERY_CITY]
    assert summary.promoted == [("ghmm", "天津"), ("published", EVERY_CITY)]
    assert get_fit_status(populated_database, "ghmm", "北京").broken


def test_next_run_completes_killed_run(populated_database, monkeypatch):
    original_fit = RollingMeanModel._fit_parameters
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(
            RollingMeanModel,
            "_fit_parameters",
            lambda *arguments: sys.exit() if arguments[2] == ["天津"] else original_fit(*arguments),
        )
        train_at(populated_database)

    assert train_at(populated_database).promoted == [("ghmm", "天津"), ("published", EVERY_CITY)]


def test_concurrent_runs_store_each_fit_once(any_database):
    store_observations(any_database, make_hourly_observations(days=50))

    with ThreadPoolExecutor(3) as executor:
        list(executor.map(train_at, [any_database] * 3))

    assert len(read_fit_rows(any_database)) == 4


def test_fitting_does_not_hold_write_lock(populated_database, monkeypatch):
    monkeypatch.setattr("airq_core.store.database.WRITE_WAIT_SECONDS", 0.1)
    original_fit = DecayingPersistenceModel._fit_parameters

    def fit_inside_write_transaction(*arguments):
        with Database(Settings().database) as other_database, other_database.write():
            original_fit(*arguments)

    monkeypatch.setattr(DecayingPersistenceModel, "_fit_parameters", fit_inside_write_transaction)

    assert REGIONAL in train_at(populated_database).promoted


def test_pickled_jobs_give_same_fits(populated_database, tmp_path):
    class PicklingExecutor(Executor):
        def submit(self, *arguments):
            function, job = pickle.loads(pickle.dumps(arguments))
            future = Future()
            future.set_result(pickle.loads(pickle.dumps(function(job))))
            return future

    with Database(f"sqlite:///{tmp_path}/other.db") as other_database:
        store_observations(other_database, make_hourly_observations(days=50))
        train_at(other_database, executor=PicklingExecutor())
        train_at(populated_database)

        assert read_fit_rows(other_database) == read_fit_rows(populated_database)


def test_worker_processes_give_same_fits(populated_database, tmp_path, monkeypatch):
    monkeypatch.setitem(registry.MEMBERS, "ghmm", "airq_core.models.ghmm.model:Ghmm")
    table = make_hourly_observations(days=80, start="2022-12-01 01:00")
    store_observations(populated_database, table)
    train_at(populated_database)

    with Database(f"sqlite:///{tmp_path}/other.db") as other_database:
        store_observations(other_database, table)
        monkeypatch.setattr("airq_core.training.workers.MIN_CITIES_FOR_POOL", 1)
        monkeypatch.setattr("joblib.cpu_count", lambda: 2)

        assert ("ghmm", "天津") in train_at(other_database).promoted
        assert read_fit_rows(other_database) == read_fit_rows(populated_database)


def test_rollback_holds_until_resumed(populated_database, airq):
    train_at(populated_database)
    train_at(populated_database, 1)

    assert airq("models", "rollback", "regional").status == 0
    train_at(populated_database, 1)
    train_at(populated_database, 2)

    assert get_fit_status(populated_database, "regional").trained_through == AS_OF
    listing = airq("models", "--model", "regional").output
    assert "serving, held" in listing
    assert "rolled back" in listing
    airq("models", "resume", "regional")
    assert REGIONAL not in train_at(populated_database, 1).promoted
    assert REGIONAL in train_at(populated_database, 2).promoted


@pytest.mark.parametrize(
    ("arguments", "exit_status", "message"),
    [
        (["rollback", "regional"], 1, "no earlier promoted version"),
        (["rollback", "ghmm"], 2, "No city is chosen"),
        (["rollback", "ghmm", "--city", "Beijing"], 1, "ghmm for 北京 has no earlier"),
        (["rollback", "lstm"], 2, "no model named 'lstm'"),
    ],
)
def test_impossible_rollback_reports_reason(populated_database, airq, arguments, exit_status, message):
    train_at(populated_database)

    outcome = airq("models", *arguments)

    assert outcome.status == exit_status
    assert message in outcome.messages


def test_pruning_keeps_serving_version_despite_newer_rejected_versions(any_database):
    with any_database.write() as connection:
        for day in range(8):
            columns = {"trained_through": AS_OF + day * DAY, "fitted_at": NOW, "verdict": "", "scores": {}}
            fits.save_fit(connection, *REGIONAL, str(day), promoted=day < 4, **columns)

        assert fits.prune_fits(connection, version_count=2) == 4
        assert [fit.version for fit in fits.list_fits(connection)] == [8, 7, 4, 3]


def test_listing_members_imports_no_heavy_library():
    script = """
import sys
from airq_core.forecasting.loading import list_member_names
list_member_names("daily")
sys.exit(bool({"tensorflow", "keras", "prophet", "hmmlearn", "sklearn", "numba"} & set(sys.modules)))
"""

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_fit_store_does_not_import_numpy():
    script = "import sys, airq_core.store.fits, airq_core.store.trainings; sys.exit('numpy' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
