"""Migration 0005 converts the rows that format 0001 wrote, and changes no others."""

import json
import zlib
from datetime import datetime
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select

from airq_core.domain.episode import Finding, Severity
from airq_core.forecasting.blend import load_blend
from airq_core.models.saving import dump_model, load_model
from airq_core.store.alerts import list_episodes
from airq_core.store.database import Database
from airq_core.store.forecast_codec import decode_forecasts, encode_forecasts
from airq_core.store.issues import get_issue
from airq_core.store.migrations.frozen.alert_findings import merge_worst_findings
from airq_core.store.schema.fits import fits, rolled_fits
from tests.operations.database_contents import find_differing_tables, read_all_rows
from tests.operations.old_formats import DUMPED_REVISIONS, restore_dump, run_migration
from tests.support.postgres import copy_to_postgres_unmigrated

RELEASED_FITS_DIRECTORY = Path(__file__).parents[1] / "models" / "formats"
# Rows of the dump of format 0001.
GHMM_VERSION = 2
BLEND_VERSION = 3


@pytest.fixture(params=["sqlite", "postgresql"])
def open_migrated(request, tmp_path):
    """A function that applies SQL statements to the dump of format 0001, and then opens and migrates it."""

    def open_database(*statements):
        path = restore_dump("0001", tmp_path / "old.db", statements)
        if request.param == "sqlite":
            return Database(f"sqlite:///{path}")
        url = request.getfixturevalue("postgres_url")
        copy_to_postgres_unmigrated(path, url)
        return Database(url)

    return open_database


def test_issues_are_reencoded_as_the_current_codec_would_encode_them(open_migrated):
    rng = np.random.default_rng(0)
    hundredths = rng.choice([-1, 0, 10, 4321, 10**9], (33, 72)).astype("<i4")
    old_packed = zlib.compress(hundredths.view(np.uint8).reshape(-1, 4).T.tobytes())
    expected = np.where(hundredths < 0, np.nan, hundredths / 100)[None]

    statement = ("UPDATE issues SET packed = ? WHERE resolution = 'hourly'", [old_packed])
    with open_migrated(statement) as database, database.read() as connection:
        issue = get_issue(connection, 1)

    np.testing.assert_array_equal(decode_forecasts([issue.packed], 33, 72), expected)
    assert [issue.packed] == encode_forecasts(expected, issue.columns.split())


@pytest.mark.parametrize("model_name", ["ghmm-forest", "prophet-lstm"])
def test_fits_holdouts_and_rolled_fits_load_as_release_0_2_0_loaded_them(open_migrated, model_name):
    old_data = (RELEASED_FITS_DIRECTORY / "0001" / f"{model_name}.zip").read_bytes()
    expected_model = load_model((RELEASED_FITS_DIRECTORY / "0002" / f"{model_name}.zip").read_bytes())
    statements = [
        ("UPDATE fits SET data = ?, trial = ? WHERE version = ?", [old_data, old_data, GHMM_VERSION]),
        ("UPDATE rolled_fits SET data = ?", [old_data]),
    ]

    with open_migrated(*statements) as database, database.read() as connection:
        query = select(fits.c.data, fits.c.holdout, rolled_fits.c.data).join_from(fits, rolled_fits)
        converted_fits = connection.execute(query).one()

    assert {dump_model(load_model(data)) for data in converted_fits} == {dump_model(expected_model)}


def test_blend_keeps_its_calibration_factors(open_migrated):
    old_blend = {
        "shares": {},
        "stretches": np.full((3, 7, 7), 1.25).tolist(),
        "triggers": [0.5] * 3,
        "city_stretches": {"北京": [0.75] * 7},
    }
    data = json.dumps({"hourly": old_blend}).encode()

    statement = ("UPDATE fits SET data = ? WHERE version = ?", [data, BLEND_VERSION])
    with open_migrated(statement) as database, database.read() as connection:
        blend = load_blend(connection.scalar(select(fits.c.data).filter_by(version=BLEND_VERSION)), "hourly")

    assert (blend.factors == 1.25).all()
    assert blend.city_factors["北京"].tolist() == [0.75] * 7


def test_corrupt_fits_and_issues_do_not_prevent_the_migration(open_migrated):
    statements = [
        ("UPDATE fits SET data = ?, trial = ?", [b"PK corrupt", b"{corrupt"]),
        ("UPDATE issues SET packed = ? WHERE id = 1", [b"corrupt"]),
    ]

    with open_migrated(*statements) as database, database.read() as connection:
        assert set(connection.scalars(select(fits.c.data))) == {b"PK corrupt"}
        assert get_issue(connection, 1).packed == b"corrupt"
        assert np.isfinite(get_issue(connection, 2).forecast.value).any()


def test_episode_gets_its_worst_finding_and_an_easing_severity(open_migrated):
    statement = ("UPDATE alerts SET quiet_since = opened_at", [])
    with open_migrated(statement) as database, database.read() as connection:
        (episode,) = list_episodes(connection)

    assert episode.finding.peak == 286
    assert episode.worst.peak == 301
    assert episode.worst.period == (datetime(2023, 2, 8), datetime(2023, 2, 14))
    assert episode.tracking_state.easing_to == Severity()


def test_rows_of_the_current_format_are_unchanged(tmp_path):
    with Database(f"sqlite:///{restore_dump(DUMPED_REVISIONS[-1], tmp_path / 'current.db')}") as database:
        expected_rows = read_all_rows(database)

        with database.write() as connection:
            run_migration(connection, "0005")

        assert find_differing_tables(read_all_rows(database), expected_rows) == []


DAYS = st.sampled_from([f"2023-02-0{day}T00:00:00" for day in range(1, 6)])
OLD_FINDINGS = st.fixed_dictionaries(
    {
        "resolution": st.just("daily"),
        "variable": st.just("aqi"),
        "origin": DAYS,
        "peak": st.sampled_from([None, 160.0, 210.0]),
        "threshold": st.sampled_from([None, 150.0, 200.0]),
        "starts_at": st.none() | DAYS,
        "ends_at": st.none() | DAYS,
        "spans": st.lists(st.tuples(DAYS, DAYS), max_size=1),
        "chance": st.sampled_from([None, 0.4, 0.9]),
        "step": st.sampled_from([None, *({"colour": colour, "over": 200, "days": 1} for colour in ("yellow", "red"))]),
        "step_days": st.none() | st.tuples(DAYS, DAYS),
        "days_observed": st.integers(0, 2),
        "held_colour": st.sampled_from([None, "yellow", "red"]),
        "earlier": st.sampled_from([None, {"threshold": 100, "colour": 0}]),
    }
)


@given(st.lists(OLD_FINDINGS, min_size=1, max_size=4))
def test_frozen_merge_of_findings_agrees_with_the_live_one(findings):
    expected = reduce(Finding.merge_worst, map(Finding.model_validate, findings))

    assert Finding.model_validate(reduce(merge_worst_findings, findings)) == expected
