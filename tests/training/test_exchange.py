"""Handing a fit to another installation with `airq models export` and `airq models import`."""

import io
import json
import os
import pickle
from contextlib import suppress
from datetime import datetime
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airq_core.clock import DAY
from airq_core.domain.variables import PUBLISHED, REGIONAL
from airq_core.errors import UnreadableFileError
from airq_core.models.registry import MEMBERS
from airq_core.models.saving import read_archive, write_archive
from airq_core.settings.root import Settings
from airq_core.store import fits
from airq_core.store.database import Database
from airq_core.training import fit_file, fitting
from airq_core.training.exchange import export_serving_fit
from airq_core.training.fit_file import read_fit_file, write_fit_file
from airq_core.training.train import run_training
from tests.support.fake_models import NOW, register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations

AS_OF = datetime(2023, 2, 15, 2)


@pytest.fixture(autouse=True)
def fake_models(monkeypatch):
    register_fake_models(monkeypatch)


@pytest.fixture(scope="module")
def exported_bytes(tmp_path_factory):
    """The fit file of a province with 45 days of three cities."""
    directory = tmp_path_factory.mktemp("province")
    with (
        patch.dict(MEMBERS),
        pytest.MonkeyPatch.context() as monkeypatch,
        Database(f"sqlite:///{directory}/airq.db") as database,
    ):
        register_fake_models(monkeypatch)
        store_observations(database, make_hourly_observations(days=50))
        run_training(database, Settings(), [], AS_OF, NOW)
        with database.read() as connection:
            write_fit_file(export_serving_fit(connection), directory / "province.airqfit")
    return (directory / "province.airqfit").read_bytes()


@pytest.fixture
def fit_path(exported_bytes, tmp_path):
    path = tmp_path / "province.airqfit"
    path.write_bytes(exported_bytes)
    return path


@pytest.fixture
def city_database(any_database):
    """An installation with one city, whose last 25 days before AS_OF are enough for a poor local fit."""
    observations = make_hourly_observations(days=50).query("city == '北京'")
    store_observations(any_database, observations[observations["observed_at"] > AS_OF - 25 * DAY])
    return any_database


def train_locally(database, days_later=2):
    run_training(database, Settings(), [], AS_OF + days_later * DAY, NOW)


def get_serving_states(database):
    with database.read() as connection:
        return {fit.model: fit.state for fit in fits.list_serving_fits(connection)}


def replace_part(data, name, content):
    return write_archive(read_archive(data) | {name: content})


def replace_model_part(data, name, content):
    return replace_part(data, "regional.zip", replace_part(read_archive(data)["regional.zip"], name, content))


def save_arrays(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def test_an_imported_fit_outranks_local_fits_on_little_data_and_can_be_rolled_back(airq, city_database, fit_path):
    train_locally(city_database)

    assert airq("models", "import", fit_path).status == 0
    train_locally(city_database, days_later=3)

    assert get_serving_states(city_database) == {REGIONAL: "imported", PUBLISHED: "imported"}
    listing = airq("models").output
    assert "Imported from province.airqfit." in listing
    assert "A local fit needs 337 more days of history." in listing
    assert airq("models", "rollback", REGIONAL).status == 0
    assert get_serving_states(city_database)[REGIONAL] == "held"


def test_a_file_survives_a_second_hand_over_unchanged_and_is_never_overwritten(airq, fit_path, tmp_path):
    airq("models", "import", fit_path)  # it creates the database

    statuses = [airq("models", "export", tmp_path / "copy").status for _ in range(2)]

    assert statuses == [0, 1]
    assert (tmp_path / "copy").read_bytes() == fit_path.read_bytes()


@pytest.mark.parametrize(("imported_error_factor", "expected"), [(1, "imported"), (3, "promoted")])
def test_a_local_fit_with_every_season_must_be_clearly_better(
    airq, database, fit_path, monkeypatch, imported_error_factor, expected
):
    state = dict(np.load(io.BytesIO(read_archive(read_archive(fit_path.read_bytes())["regional.zip"])["state.npz"])))
    state["error"] = np.array(imported_error_factor)
    fit_path.write_bytes(replace_model_part(fit_path.read_bytes(), "state.npz", save_arrays(**state)))
    store_observations(database, make_hourly_observations(days=50).query("city == '北京'"))
    airq("models", "import", fit_path)
    monkeypatch.setattr(fitting, "MIN_DAYS_TO_REPLACE_IMPORT", 30)

    train_locally(database)

    assert get_serving_states(database) == {REGIONAL: expected, PUBLISHED: expected}


def test_resume_lets_the_usual_training_replace_it(airq, database, fit_path):
    store_observations(database, make_hourly_observations(days=50).query("city == '北京'"))
    airq("models", "import", fit_path)

    airq("models", "resume", REGIONAL)
    train_locally(database)

    with database.read() as connection:
        assert {fit.trained_through for fit in fits.list_serving_fits(connection)} == {AS_OF + 2 * DAY}


def test_undoing_a_local_import_keeps_the_imported_fit(airq, database, fit_path):
    store_observations(database, make_hourly_observations(days=2))
    airq("models", "import", fit_path)

    assert airq("imports", "undo", 1).status == 0

    assert get_serving_states(database)[REGIONAL] == "imported"


def test_a_fit_from_the_future_and_an_export_without_a_fit_are_refused(airq, database, fit_path, monkeypatch):
    monkeypatch.setattr("airq_core.clock.now", lambda: AS_OF - DAY)

    assert "which is in the future" in airq("models", "import", fit_path).messages
    assert "nothing to export" in airq("models", "export", fit_path.with_name("new")).messages


class CreatesDirectory:
    """Unpickling an instance creates the directory `path`."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def make_zip_bomb(data):
    return replace_model_part(data, "state.npz", write_archive({"zeros.npy": bytes(3_000_000)}))


def invalidate_blend_factors(data):
    blends = json.loads(read_archive(data)["published.json"])
    blends["daily"]["factors"] = np.full_like(blends["daily"]["factors"], np.nan).tolist()
    return replace_part(data, "published.json", json.dumps(blends).encode())


INVALID_FILES = {
    "its blend gives no ranges": invalidate_blend_factors,
    "It is not a fit file": lambda _: pickle.dumps({"model": REGIONAL}),
    "zip without airq-fit.json": lambda data: read_archive(data)["regional.zip"],
    "truncated or damaged": lambda data: data[:-30],
    "its manifest is invalid": lambda data: replace_part(data, "airq-fit.json", b"[]"),
    "larger than 1 MB": lambda data: data + bytes(1_000_000),
    "unpacks to more than 2 MB": make_zip_bomb,
    "nested too deeply": lambda data: replace_part(data, "other.zip", data),
    "release 9.0 exported: its format is 2": lambda data: replace_part(
        data, "airq-fit.json", b'{"format": 2, "release": "9.0"}'
    ),
    "only regional can be imported": lambda data: replace_model_part(
        data, "manifest.json", b'{"model": "ghmm", "trained_through": "2023-02-15T02:00:00"}'
    ),
    "cannot use the fit .* it lacks 'hourly'": lambda data: replace_model_part(data, "state.npz", save_arrays()),
    "a trial forecast has no values": lambda data: replace_model_part(
        data, "state.npz", save_arrays(hourly=np.ones(6), daily=np.ones(6), error=np.nan)
    ),
    "cannot use the fit .* it lacks": lambda data: replace_part(data, "published.json", b"{}"),
}


@pytest.mark.parametrize("message", INVALID_FILES)
def test_an_invalid_file_is_refused_with_its_cause(fit_path, monkeypatch, message):
    monkeypatch.setattr(fit_file, "MAX_FILE_BYTES", 1_000_000)
    monkeypatch.setattr(fit_file, "MAX_UNPACKED_BYTES", 2_000_000)
    fit_path.write_bytes(INVALID_FILES[message](fit_path.read_bytes()))

    with pytest.raises(UnreadableFileError, match=message):
        read_fit_file(fit_path)


def test_a_pickled_array_is_refused_and_nothing_is_run_or_stored(airq, fit_path, tmp_path, home):
    payload = np.array([CreatesDirectory(str(tmp_path / "executed"))])
    fit_path.write_bytes(replace_model_part(fit_path.read_bytes(), "state.npz", save_arrays(hourly=payload)))

    outcome = airq("models", "import", fit_path)

    assert (outcome.status, "allow_pickle=False" in outcome.messages) == (1, True)
    assert not (tmp_path / "executed").exists()
    assert not (home / "airq.db").exists()


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(data=st.data())
def test_a_changed_byte_is_refused_or_has_no_effect(exported_bytes, fit_path, data):
    changed = bytearray(exported_bytes)
    changed[data.draw(st.integers(0, len(changed) - 1))] ^= data.draw(st.integers(1, 255))
    fit_path.write_bytes(changed)

    with suppress(UnreadableFileError):
        fit = read_fit_file(fit_path)
        parts = read_archive(exported_bytes)
        assert (fit.model_data, fit.blend_data) == (parts["regional.zip"], parts["published.json"])
