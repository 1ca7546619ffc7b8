"""Only corrupt or outdated data marks a fit as damaged. A failure of the process leaves every version in service."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import update

from airq_core.clock import DAY
from airq_core.domain.variables import EVERY_CITY
from airq_core.errors import DamagedFitError
from airq_core.forecasting.loading import load_ensemble
from airq_core.models.saving import load_model
from airq_core.settings.root import Settings
from airq_core.store import fits
from airq_core.store.schema.fits import fits as fits_table
from airq_core.training.train import run_training
from tests.support.fake_models import NOW, DecayingPersistenceModel, register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations

AS_OF = datetime(2023, 2, 15, 2)
REGIONAL = "regional", EVERY_CITY
RELEASED_FIT = Path(__file__).parents[1] / "models" / "formats" / "0002" / "poa-vmd-lstm.zip"


@pytest.fixture
def trained_database(database, monkeypatch):
    register_fake_models(monkeypatch)
    store_observations(database, make_hourly_observations(days=50))
    for as_of in (AS_OF - DAY, AS_OF):
        run_training(database, Settings(), [], as_of, NOW)
    return database


def get_states(database):
    with database.read() as connection:
        return {fit.version: fit.state for fit in fits.list_fits(connection)}


def load_regional(database):
    with database.read() as connection:
        return load_ensemble(connection, Settings().models, ["regional"], ["北京"], AS_OF, "daily")[0]


@pytest.mark.parametrize("error", [MemoryError(), ImportError("libgomp.so.1"), OSError(24, "Too many open files")])
def test_process_failure_is_reported_and_changes_no_version(trained_database, monkeypatch, error):
    def raise_error(*_):
        raise error

    expected_states = get_states(trained_database)
    with monkeypatch.context() as patch:
        patch.setattr(DecayingPersistenceModel, "restore_parts", raise_error)
        summary = run_training(trained_database, Settings(), [], AS_OF + DAY, NOW)
        ensemble = load_regional(trained_database)

    assert summary.problems[EVERY_CITY].count(type(error).__name__) == 1
    assert type(error).__name__ in ensemble.skipped[REGIONAL].reason
    assert not ensemble.damaged
    assert get_states(trained_database) == expected_states
    assert REGIONAL in load_regional(trained_database).models


def test_corrupt_data_marks_only_that_version_damaged(trained_database):
    version = load_regional(trained_database).versions[REGIONAL]
    with trained_database.write() as connection:
        connection.execute(update(fits_table).where(fits_table.c.version == version).values(data=b"corrupt"))
    assert load_regional(trained_database).damaged == [REGIONAL]

    run_training(trained_database, Settings(), [], AS_OF, NOW)

    assert [key for key, state in get_states(trained_database).items() if state == "damaged"] == [version]
    assert REGIONAL in load_regional(trained_database).models


@given(index=st.integers(-300, 100), value=st.integers(0, 255))
def test_modified_zip_header_byte_loads_or_raises_damaged_fit_error(index, value):
    data = bytearray(RELEASED_FIT.read_bytes())
    data[index] = value

    with suppress(DamagedFitError):
        assert load_model(bytes(data)).name == "poa-vmd-lstm"
