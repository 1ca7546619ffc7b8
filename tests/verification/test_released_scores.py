"""Scores stored by a release of format 0001 stay exactly as that release reported them.

`released/` holds that release's output for synthetic data on 9 February 2023: two stores, and its responses from
`/api/v1/scores`, which were the same for both. Pruning had removed the issues about January from one store, and those
about February too from the other.
"""

import json
import lzma
import sqlite3
from contextlib import closing
from datetime import datetime
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import DAY
from airq_core.settings.root import load_settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.database import Database
from airq_core.store.observations import save_observations
from airq_core.verification.live_scores import load_monthly_sums, prune_scored_members, score_issues
from tests.support.postgres import copy_to_postgres_unmigrated
from tests.support.synthetic_air import make_hourly_observations

RELEASED_DIRECTORY = Path(__file__).with_name("released")
NOW = datetime(2023, 2, 9, 9)
FEBRUARY = datetime(2023, 2, 1)


@pytest.fixture(params=["sqlite", "postgresql"])
def upgraded_database(request, sample, tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(lzma.decompress((RELEASED_DIRECTORY / f"{sample}.sql.xz").read_bytes()).decode())
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres_url")
        copy_to_postgres_unmigrated(tmp_path / "old.db", url)
    with Database(url) as database:
        yield database


def assert_scores_match_release(database):
    client = TestClient(create_app(load_settings(), database, lambda: NOW), "http://localhost")
    for query, text in json.loads(lzma.decompress((RELEASED_DIRECTORY / "scores.json.xz").read_bytes())).items():
        expected = pd.read_csv(StringIO(text))
        actual = pd.read_csv(StringIO(client.get(f"/api/v1/scores?{query}&format=csv&limit=12").text))
        actual = actual[~actual["subset"].str.startswith("level_")].reset_index(drop=True)
        assert set(expected["month"]) == {"2023-01", "2023-02"}
        pd.testing.assert_frame_equal(actual[expected.columns], expected, check_exact=True)


def load_february_scores(database):
    with database.read() as connection:
        sums = load_monthly_sums(connection, "北京", "daily", FEBRUARY, FEBRUARY)
    return sums[FEBRUARY, "published"].compute_scores("pm25").model


@pytest.mark.parametrize("sample", ["january-pruned", "february-pruned"])
def test_released_scores_survive_migration_scoring_and_pruning(upgraded_database):
    assert_scores_match_release(upgraded_database)
    score_issues(upgraded_database, NOW)
    assert_scores_match_release(upgraded_database)
    with upgraded_database.write() as connection:
        assert prune_scored_members(connection, NOW) > 0
    assert_scores_match_release(upgraded_database)

    before = load_february_scores(upgraded_database)["n"]
    score_issues(upgraded_database, NOW + 2 * DAY)

    assert (
        load_february_scores(upgraded_database)["n"] == before + 2
    )  # the issue of 7 February, about the 9th and the 10th


@pytest.mark.parametrize("sample", ["january-pruned"])
def test_unpruned_month_follows_revisions_and_gains_new_scores(upgraded_database):
    before = load_february_scores(upgraded_database)
    day = make_hourly_observations(days=1, cities=("北京",))[:1].assign(
        resolution="daily", observed_at=FEBRUARY + 7 * DAY
    )
    with upgraded_database.write() as connection:
        save_fetched_table(connection, save_observations, day.assign(source="cnemc"), "synthetic", NOW)

    score_issues(upgraded_database, NOW)

    after = load_february_scores(upgraded_database)
    assert (after["n"], before["correlation"]) == (before["n"], None)
    assert after["mae"] != before["mae"]
    assert -1 < after["correlation"] < 1
