"""`python -m tests.operations.make_format` dumps a small synthetic database of the current format into `formats`.

Run it after adding a migration. Keep only the newest unreleased dump, and never change the dump of a released format.
"""

import lzma
import sqlite3
from contextlib import closing
from datetime import datetime
from functools import partial
from tempfile import TemporaryDirectory

import pytest

from airq_core.alerts.tracking import review_alerts
from airq_core.clock import DAY, HOUR, floor_day
from airq_core.domain.dust_list import DustList
from airq_core.domain.variables import RESOLUTIONS
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.settings.root import Settings
from airq_core.sources.gridded.field_codec import encode_fields
from airq_core.store import runs
from airq_core.store.amendments import Amendment, Paragraph, save_amendment, save_paragraph
from airq_core.store.api_calls import record_api_calls
from airq_core.store.batches import create_batch, save_fetched_table
from airq_core.store.covariates import EMISSIONS_STORE
from airq_core.store.database import Database
from airq_core.store.dust_lists import save_dust_lists
from airq_core.store.fetches import record_fetch
from airq_core.store.grid_samples import save_grid_samples
from airq_core.store.guidance.records import save_guidance
from airq_core.store.issues import find_issues
from airq_core.store.migrations import list_known_revisions
from airq_core.training.train import run_training
from airq_core.verification.live_scores import score_issues
from tests.operations.database_contents import read_all_rows
from tests.operations.old_formats import FORMATS_DIRECTORY
from tests.support.fake_models import register_fake_models, store_observations
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_weather import CITY, make_wind_driven_tables

LAST_ORIGIN = datetime(2023, 2, 9, 14)


def fill_every_table(database):
    """Train, forecast, alert and score on synthetic data, and add one record of each remaining kind."""
    settings = Settings(alerts={"channels": {"duty": {"url": "json://127.0.0.1:9"}}})
    observations = make_hourly_observations(26, [CITY], LAST_ORIGIN - 26 * DAY + HOUR)
    observations["pm25"] += 200
    store_observations(database, observations)
    run_training(database, settings, [CITY], LAST_ORIGIN - DAY, LAST_ORIGIN - DAY)
    for origin in (LAST_ORIGIN - DAY, LAST_ORIGIN):
        for resolution in RESOLUTIONS:
            issue_forecasts(database, settings, [CITY], resolution, origin, origin)
        review_alerts(database, settings, [CITY], origin, origin, notify=True)
    score_issues(database, LAST_ORIGIN)
    store_observations(database, observations.tail(2).assign(pm25=333.0))  # a revision, not yet scored
    _, weather, emissions = make_wind_driven_tables(3, "2023-02-05")
    with database.write() as connection:
        save_fetched_table(connection, partial(save_guidance, watched=[CITY]), weather, "synthetic", LAST_ORIGIN)
        save_fetched_table(connection, EMISSIONS_STORE.save_rows, emissions, "synthetic", LAST_ORIGIN)
        issue_id = find_issues(connection, CITY, "daily")[0].id
        day = floor_day(LAST_ORIGIN) + DAY
        save_amendment(connection, Amendment(issue_id, day, 210, 240, 5, "pm25", "duty", "无风", LAST_ORIGIN))
        record_fetch(connection, "stations", LAST_ORIGIN, None, LAST_ORIGIN)
        save_dust_lists(connection, [DustList(CITY, day, (day - 9 * DAY,))], replace=False)
        batch_id = create_batch(connection, "wrfout", "import", LAST_ORIGIN)
        save_grid_samples(connection, batch_id, "wrf", LAST_ORIGIN, None, encode_fields([], [CITY]))
        record_api_calls(connection, 1.5, LAST_ORIGIN)
        save_paragraph(connection, Paragraph("山东", LAST_ORIGIN, "", "静稳", "duty", LAST_ORIGIN))
        run_id = runs.start_run(connection, "hourly", [CITY], None, LAST_ORIGIN)
        runs.finish_run(connection, run_id, "completed", [], LAST_ORIGIN)


def main():
    with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as monkeypatch:
        register_fake_models(monkeypatch)
        with Database(f"sqlite:///{directory}/airq.db") as database:
            fill_every_table(database)
            empty_tables = [name for name, rows in read_all_rows(database).items() if not rows]
        if empty_tables:
            raise SystemExit(f"Give these tables a row in `fill_every_table`: {', '.join(empty_tables)}.")
        with closing(sqlite3.connect(f"{directory}/airq.db")) as connection:
            dump = "\n".join(connection.iterdump())
    (FORMATS_DIRECTORY / f"{list_known_revisions()[-1]}.sql.xz").write_bytes(lzma.compress(dump.encode()))


if __name__ == "__main__":
    main()
