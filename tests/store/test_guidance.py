"""Saving, loading, exporting and migrating guidance."""

import csv
import pickle
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import create_engine, insert, select

from airq_core.clock import DAY, HOUR, from_unix, to_unix
from airq_core.domain.variables import RESOLUTIONS, WEATHER_VARIABLES
from airq_core.export.stream import iter_csv_chunks
from airq_core.history.guidance import Guidance
from airq_core.store import migrations
from airq_core.store.batches import create_batch, undo_import
from airq_core.store.database import Database
from airq_core.store.future_timestamps import invalidate_future_records
from airq_core.store.guidance.records import load_guidance, load_guidance_table, save_guidance
from airq_core.store.observations import SaveCounts
from airq_core.store.schema import metadata
from airq_core.store.schema.observations import batches, weather
from tests.support.guidance_oracle import PLACES, START, make_random_guidance, search_expected_values, select_source


def make_issue(issued_at, hours=3, city="北京", source="wrf", **values):
    key = {"city": city, "source": source, "resolution": "hourly", "issued_at": issued_at}
    return pd.DataFrame(key | {"valid_at": pd.date_range(issued_at, periods=hours, freq="h")} | values)


def save_in_new_batch(connection, table, kind="import", now=START, **options):
    batch_id = create_batch(connection, "synthetic", kind, now)
    return batch_id, save_guidance(connection, table, batch_id, **options)


def read_export(connection, kind):
    text = "".join(iter_csv_chunks(connection, kind, None, RESOLUTIONS, [], datetime.max))
    return list(csv.DictReader(text.splitlines()))


def read_plain_wind_speeds(connection):
    """Return the sorted (hours since START, wind speed) rows of the table `weather`."""
    rows = connection.execute(select(weather.c.valid_at, weather.c.wind_speed))
    return sorted(((from_unix(valid_at) - START) // HOUR, wind) for valid_at, wind in rows)


@pytest.mark.parametrize("seed", range(4))
def test_loaded_guidance_matches_the_row_by_row_search_before_and_after_an_undo(any_database, seed):
    table = make_random_guidance(np.random.default_rng(seed))
    first = START + 2 * DAY
    end = START + 90 * HOUR
    origins = [first, first + 13 * HOUR, end]
    with any_database.write() as connection:
        for batch_id in (1, 2, 3):
            save_in_new_batch(connection, table[table["batch_id"] == batch_id], keep_repeats=True, watched=PLACES)
        for stored_rows in (table, table[table["batch_id"] != 2]):
            guidance = load_guidance(connection, PLACES, first, end)
            for leads, resolution, name in (
                ([0, 1, 30], "hourly", None),
                ([0, 1], "daily", None),
                ([0, 1], "daily", "wrf"),
            ):
                values = select_source(guidance, name).get_values(origins, PLACES, leads, resolution)
                expected = search_expected_values(stored_rows, origins, PLACES, leads, resolution, name)
                np.testing.assert_allclose(values, expected, atol=1e-3)
            undo_import(connection, 2, START)


def test_loaded_guidance_equals_guidance_built_from_the_same_table(any_database):
    table = make_random_guidance(np.random.default_rng(0)).query("batch_id == 1")
    with any_database.write() as connection:
        save_in_new_batch(connection, table)
        loaded = load_guidance(connection, PLACES, START - 2 * DAY, START + 30 * DAY)

    in_memory = Guidance.from_table(table)

    pd.testing.assert_frame_equal(loaded.table(), in_memory.table(), check_exact=True)
    assert loaded.issue_count == in_memory.issue_count


def test_a_repeat_adds_nothing_and_a_revision_can_be_undone(any_database):
    with any_database.write() as connection:
        saves = [
            save_in_new_batch(connection, make_issue(START, wind_speed=winds)) for winds in (2.04, 2.04, [2, 5, np.nan])
        ]

        assert [counts for _, counts in saves] == [
            SaveCounts(new=3),
            SaveCounts(unchanged=3),
            SaveCounts(changed=1, unchanged=1),
        ]
        assert load_guidance_table(connection, ["北京"])["wind_speed"].tolist() == [2, 5, 2]
        assert [undo_import(connection, batch_id, START) for batch_id, _ in saves[1:]] == [0, 1]
        assert load_guidance_table(connection, ["北京"])["wind_speed"].tolist() == [2, 2, 2]


def test_load_guidance_omits_later_and_superseded_issues(any_database):
    with any_database.write() as connection:
        save_in_new_batch(
            connection, pd.concat(make_issue(START + 12 * index * HOUR, 240, wind_speed=index) for index in range(40))
        )

        guidance = load_guidance(connection, ["北京"], START + 14 * DAY, START + 15 * DAY)

    assert guidance.table()["wind_speed"].unique().tolist() == [28, 29, 30]


def test_spilled_guidance_is_readable_before_and_after_pickling(any_database, monkeypatch):
    monkeypatch.setattr("airq_core.store.guidance.block_table.MAX_BLOCKS_IN_MEMORY", 2)
    monkeypatch.setattr("airq_core.store.guidance.block_table.BLOCK_ID_BATCH_SIZE", 2)
    with any_database.write() as connection:
        for index in (3, 0, 4, 1, 2):
            save_in_new_batch(connection, make_issue(START + index * HOUR, 24, wind_speed=index))

        guidance = load_guidance(connection, ["北京"], START, START + DAY)

    for copy in (guidance, pickle.loads(pickle.dumps(guidance))):
        values = copy.weather.get_values([START + index * HOUR for index in range(5)], ["北京"], [1], "hourly")
        assert values[:, 0, 0, WEATHER_VARIABLES.index("wind_speed")].tolist() == [0, 1, 2, 3, 4]


def test_the_weather_table_has_observed_weather_and_the_latest_forecast_of_watched_places(any_database):
    with any_database.write() as connection:
        save_in_new_batch(connection, make_issue(START, 1, source="observed", wind_speed=0.25))
        save_in_new_batch(
            connection, pd.concat(make_issue(START, city=city, wind_speed=1) for city in PLACES), watched=["北京"]
        )
        batch_id, _ = save_in_new_batch(connection, make_issue(START + HOUR, wind_speed=2))
        assert read_plain_wind_speeds(connection) == [(0, 0.25), (0, 1), (1, 2), (2, 2), (3, 2)]

        undo_import(connection, batch_id, START)
        assert read_plain_wind_speeds(connection) == [(0, 0.25), (0, 1), (1, 1), (2, 1)]


def test_weather_fetched_with_a_future_timestamp_is_deleted(any_database):
    with any_database.write() as connection:
        for issued_at, wind in ((START, 1), (START + 300 * DAY, 2)):
            save_in_new_batch(
                connection, make_issue(issued_at, 2, wind_speed=wind), "fetch", issued_at, watched=["北京"]
            )

        invalidate_future_records(connection, START + DAY, START)

        assert load_guidance_table(connection, ["北京"])["wind_speed"].tolist() == [1, 1]
        assert read_plain_wind_speeds(connection) == [(0, 1), (1, 1)]


def test_the_exports_hold_every_issue(any_database):
    with any_database.write() as connection:
        save_in_new_batch(
            connection, pd.concat(make_issue(START + index * DAY, 48, radiation=index) for index in (0, 1, 119, 400))
        )
        save_in_new_batch(connection, make_issue(START, 1, source="=cmaq", co=1.234))
        forecasts = read_export(connection, "weather")
        pollutants = read_export(connection, "guidance")

    assert sorted(int(row["radiation"]) for row in forecasts) == np.repeat([0, 1, 119, 400], 48).tolist()
    assert [(row["model"], row["issued_at"], row["co"]) for row in pollutants] == [
        ("'=cmaq", "2024-01-01T00:00:00+08:00", "1.234")
    ]


def test_migration_copies_format_0001_weather_to_guidance_and_keeps_the_rows(any_database):
    engine = create_engine(any_database.engine.url)
    noon = datetime(2024, 1, 1, 12)
    rows = [(1, noon, noon, 1.5), (2, noon, noon - DAY, 3.0), (2, noon + HOUR, noon - DAY, 4.0)]
    with engine.begin() as connection:
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE alembic_version")
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(migrations.SCRIPT_DIRECTORY))
        command.upgrade(config, "0001")
        connection.exec_driver_sql("INSERT INTO cities (name) VALUES ('北京')")
        for name, kind in (("weather.csv", "import"), ("Open-Meteo", "fetch")):
            connection.execute(insert(batches).values(name=name, kind=kind, available_at=noon))
        for batch_id, valid_at, issued_at, wind in rows:
            key = {"city_id": 1, "resolution": "hourly", "valid_at": to_unix(valid_at), "issued_at": to_unix(issued_at)}
            connection.execute(insert(weather).values(**key, batch_id=batch_id, wind_speed=wind))
    engine.dispose()

    with Database(engine.url.render_as_string(hide_password=False)) as database, database.write() as connection:
        table = load_guidance_table(connection, ["北京"])
        assert table[["source", "valid_at", "issued_at", "wind_speed"]].to_numpy().tolist() == [
            ["observed" if batch_id == 1 else "Open-Meteo", *cells] for batch_id, *cells in (*rows[1:], rows[0])
        ]
        assert read_plain_wind_speeds(connection) == [(12, 1.5), (12, 3), (13, 4)]
        assert undo_import(connection, 1, noon) == 1
        assert read_plain_wind_speeds(connection) == [(12, 3), (13, 4)]
