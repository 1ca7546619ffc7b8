"""Storing, ranking and undoing of imports, and the inbox."""

import multiprocessing
import os
import signal
import time
import zipfile
from datetime import datetime

import pandas as pd
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airq_core.domain.observation_sources import OBSERVATION_SOURCES
from airq_core.settings.root import load_settings
from airq_core.sources import inbox
from airq_core.sources.files import blocks, spool
from airq_core.sources.imports.summary import KindSummary
from airq_core.sources.inbox import process_inbox
from airq_core.store import observations
from airq_core.store.batches import create_batch, undo_import
from airq_core.store.database import Database
from airq_core.store.history import load_history
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema
from tests.sources.files.reading import AQISTUDY, load_stored_rows

NOW = datetime(2024, 1, 1)
THREE_MONTHS = "date,pm25\n2014-01-05,10\n2014-02-06,20\n2014-03-07,30"


@pytest.fixture
def write_file(tmp_path):
    def create_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        os.utime(path, (0, 0))
        return path

    return create_file


def test_the_summary_gives_cities_dates_and_rows(airq, write_file, database):
    first = airq(
        "import", write_file("北京.csv", AQISTUDY + "2014-01-16,0,无,0,0,0,0,0,0\n2114-01-16,40,优,20,40,1,1,2,7")
    )
    second = airq("import", write_file("北京.csv", AQISTUDY.replace(",160,30,", ",99999,31,")))

    assert first.status == 0
    for part in ("2014-01-13 to 2014-01-15", "Cities (1): 北京", "3 new", "1  no values", "1  dated in the future"):
        assert part in first.output
    assert "0 new, 1 changed, 2 unchanged" in second.output
    assert "1  flagged as impossible" in second.output
    with database.read() as connection:
        day = load_history(connection, datetime(2014, 1, 16), 5).daily.table("北京").loc["2014-01-14"]
    assert day[["pm10", "so2"]].tolist() == [160, 31]


def test_dry_run_prints_the_same_summary_and_writes_nothing(airq, write_file, any_database):
    path = write_file("北京.csv", AQISTUDY)
    dry_run = airq("import", path, "--dry-run")

    assert load_stored_rows(any_database).empty
    assert "Nothing has been imported" in airq("imports").output
    assert dry_run.output.splitlines()[:-1] == airq("import", path).output.splitlines()[:-1]


def test_refused_file_stores_no_rows_and_does_not_stop_other_files(airq, write_file, database, monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_LENGTH", 10)
    write_file("in/北京.csv", THREE_MONTHS + "\n2014-13-45,40")
    outcome = airq("import", write_file("in/天津.csv", THREE_MONTHS).parent)

    assert outcome.status == 1
    assert "Refused in/北京.csv: Line 5" in outcome.messages
    assert load_stored_rows(database)["city"].tolist() == ["天津"] * 3


def test_readme_file_in_a_directory_is_ignored(airq, write_file):
    write_file("in/数据说明.txt", "数据来自真气网")
    outcome = airq("import", write_file("in/天津.csv", THREE_MONTHS).parent)
    assert (outcome.status, "left alone: in/数据说明.txt" in outcome.output) == (0, True)


def test_city_flag_does_not_relabel_a_directory_of_cities(airq, write_file, database):
    write_file("in/天津.csv", THREE_MONTHS)
    outcome = airq("import", write_file("in/data.csv", THREE_MONTHS).parent, "--city", "Beijing")

    assert "names 天津, not 北京" in outcome.messages
    assert set(load_stored_rows(database)["city"]) == {"北京"}


@pytest.mark.parametrize(
    "call", [["absent.csv"], [".", "--city", "Atlantis"], [".", "--city", "北京", "--city", "上海"]]
)
def test_invalid_arguments_exit_with_status_2(airq, call):
    assert airq("import", *call).status == 2


def test_higher_ranked_source_applies_until_its_import_is_undone(airq, write_file, any_database):
    airq("import", write_file("北京.csv", AQISTUDY))
    lower_ranked = airq("import", write_file("other/北京.csv", "date,pm25,temperature\n2014-01-13,55,-3"))
    assert "1 kept beside a better source's" in lower_ranked.output
    assert load_stored_rows(any_database)["pm25"].tolist() == [50, 100, 20]

    assert airq("imports", "undo", 1).status == 0
    assert load_stored_rows(any_database)["pm25"].tolist() == [55]
    assert [line.split()[6] for line in airq("imports").output.splitlines()[2:]] == ["undone", "stored"]
    airq("imports", "undo", 2)
    assert load_stored_rows(any_database).empty
    assert load_stored_rows(any_database, "weather").empty
    assert airq("imports", "undo", 3).status == 2


def test_undoing_a_mistaken_import_keeps_all_of_its_correction(airq, write_file, any_database):
    table = "date,pm25,humidity\n2014-01-05,10,40\n2014-01-06,{0},{0}"
    outputs = [airq("import", write_file("北京.csv", table.format(value))).output for value in (99, 20, 20)]
    airq("imports", "undo", 1)

    assert ["This is import" in output for output in outputs] == [True, True, False]
    assert load_stored_rows(any_database)["pm25"].tolist() == [10, 20]
    assert load_stored_rows(any_database, "weather")["humidity"].sort_values().tolist() == [20, 40]
    airq("imports", "undo", 2)
    assert load_stored_rows(any_database).empty
    assert load_stored_rows(any_database, "other_observations").empty


def test_batched_undo_restores_every_overwritten_city(airq, write_file, any_database, monkeypatch):
    monkeypatch.setattr(observations, "UNDO_BATCH_SIZE", 3)
    cities = ("北京", "天津", "上海")
    airq("import", *(write_file(f"{city}.csv", THREE_MONTHS) for city in cities))
    before = load_stored_rows(any_database)
    airq(
        "import", *(write_file(f"{city}.csv", THREE_MONTHS.replace("0\n", "1\n") + "\n2014-04-08,5") for city in cities)
    )

    assert "12 rows removed" in airq("imports", "undo", 2).output
    pd.testing.assert_frame_equal(load_stored_rows(any_database), before)
    assert load_stored_rows(any_database, "other_observations").empty


def test_stations_in_separate_files_are_averaged_together(airq, write_file, database, tmp_path):
    with zipfile.ZipFile(tmp_path / "淄博.zip", "w") as archive:
        for station, value in (("甲", 10), ("乙", 30)):
            archive.writestr(f"{station}.csv", f"time,station,pm25\n2020-04-02 08:00,{station},{value}")
    airq("import", tmp_path / "淄博.zip")
    assert load_stored_rows(database)[["city", "source", "pm25"]].to_numpy().tolist() == [["淄博", "stations", 20]]


def test_an_audited_city_is_not_averaged_with_its_audited_stations(airq, write_file, database, tmp_path):
    write_file("in/淄博.csv", "time,pm25\n2020-04-02 08:00,100")
    stations = ["time,station,pm25,no2", "2020-04-02 08:00,甲,60,20", "2020-04-02 08:00,乙,80,40"]
    write_file("in/淄博_站点.csv", "\n".join(stations))

    airq("import", tmp_path / "in", "--audited")

    assert load_stored_rows(database)[["city", "source", "pm25", "no2"]].to_numpy().tolist() == [
        ["淄博", "audited", 100, 30]
    ]


def test_exported_observations_round_trip(airq, write_file, monkeypatch, tmp_path):
    seed = """city,resolution,observed_at,pm25,pm10,so2,no2,co,o3,source
北京,hourly,2023-03-22T00:00:00+08:00,45.125,1667,0,40,0.85,,cnemc
北京,daily,2023-03-22,30,99999,5,20,0.6,100,tianqihoubao
新星,hourly,2023-03-22T01:00:00+08:00,8,,,,,,archive"""
    airq("import", write_file("seed.csv", seed))
    export = airq("export", "observations").output
    monkeypatch.setenv("AIRQ_HOME", str(tmp_path / "second"))
    airq("import", write_file("export.csv", export))

    assert airq("export", "observations").output == export
    assert ",45.125,1667,0,40,0.85,," in export
    assert all(word in export for word in ("cnemc", "tianqihoubao", "新星"))


def test_imported_emissions_and_weather_are_loaded_into_the_history(airq, write_file, database):
    emissions = write_file("e.csv", "city,date,nox,so2,tsp,waste_gas\n北京,2014-01-13,12,0,3,900")
    airq(
        "import",
        write_file("北京.csv", AQISTUDY),
        emissions,
        write_file("w.csv", "city,date,humidity\n北京,2014-01-13,33"),
    )
    with database.read() as connection:
        history = load_history(connection, datetime(2014, 1, 16), 5)

    assert history.emissions[["nox", "so2"]].to_numpy().tolist() == [[12, 0]]
    assert history.guidance.table()[["issued_at", "humidity"]].to_numpy().tolist() == [[pd.Timestamp("2014-01-14"), 33]]


def test_valid_lower_ranked_value_replaces_an_impossible_one(airq, write_file, any_database):
    airq("import", write_file("北京.csv", AQISTUDY.replace(",160,", ",99999,")))
    airq("import", write_file("other/北京.csv", "date,pm25,pm10\n2014-01-14,90,150"))
    assert load_stored_rows(any_database).loc[1, ["pm25", "pm10"]].tolist() == [100, 150]

    airq("imports", "undo", 2)
    assert load_stored_rows(any_database).loc[1, ["pm25", "pm10"]].tolist() == [100, 99999]


def test_impossible_daily_value_is_exported_from_its_hours(airq, write_file):
    hours = [f"北京,hourly,2014-01-13 {hour}:00,{20 + hour % 2 * 2},archive" for hour in range(1, 25)]
    lines = ["city,resolution,observed_at,pm25,source", "北京,daily,2014-01-13,99999,cnemc", *hours]
    airq("import", write_file("seed.csv", "\n".join(lines)))
    assert "北京,daily,2014-01-13,21," in airq("export", "observations").output


def test_a_day_under_stored_hours_is_outranked_until_it_is_audited(airq, write_file):
    hours = [f"2014-01-13 {hour}:00,{20 + hour % 2 * 2}" for hour in range(1, 25)]
    airq("import", write_file("hours/北京.csv", "\n".join(["time,pm25", *hours])))
    days = write_file("北京.csv", "date,pm25\n2014-01-13,30\n2014-01-15,40")

    assert "1 new, 0 changed, 0 unchanged, 1 kept beside a better source's" in airq("import", days).output
    assert "北京,daily,2014-01-13,21," in airq("export", "observations").output
    assert "outranked" not in airq("import", days, "--audited").output
    assert "北京,daily,2014-01-13,30," in airq("export", "observations").output


def test_flagged_hours_outrank_no_day(airq, write_file):
    stuck = [f"2014-01-13 {hour}:00,77" for hour in range(1, 25)]
    airq("import", write_file("hours/北京.csv", "\n".join(["time,pm25", *stuck])))

    assert "1 new" in airq("import", write_file("北京.csv", "date,pm25\n2014-01-13,30")).output
    assert "北京,daily,2014-01-13,30," in airq("export", "observations").output


def test_files_with_complementary_columns_skip_no_rows(airq, write_file):
    write_file("in/北京1.csv", "date,pm25\n2014-01-13,30")
    assert "skipped" not in airq("import", write_file("in/北京2.csv", "date,so2\n2014-01-13,9").parent).output


def process_inbox_until_killed():
    """Process the inbox, and kill this process after the first month is saved."""
    spool.BATCH_ROW_COUNT = 1
    inbox.SIZE_CHECK_SECONDS = 0
    KindSummary.add_rows = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    process_inbox(Database(load_settings().database), load_settings(), NOW)


class TestInbox:
    @pytest.fixture
    def run_inbox(self, database, monkeypatch):
        monkeypatch.setattr(inbox, "SIZE_CHECK_SECONDS", 0)
        return lambda: process_inbox(database, load_settings(), NOW)

    def test_processed_files_are_archived_with_their_outcome(self, run_inbox, write_file, home, database):
        write_file("home/inbox/北京.csv", AQISTUDY)
        write_file("home/inbox/天津.csv", "月份,PM2.5\n2014-01,144")
        run_inbox()
        write_file("home/inbox/北京.csv", THREE_MONTHS)
        run_inbox()

        assert run_inbox() is None
        assert len(load_stored_rows(database)) == 6
        assert {path.read_text("utf-8") for path in home.glob("inbox/imported/*/北京.csv")} == {AQISTUDY, THREE_MONTHS}
        (outcome,) = home.glob("inbox/refused/*/天津.csv.outcome")
        assert "monthly means" in outcome.read_text("utf-8")
        assert outcome.with_suffix("").exists()

    def test_inbox_settings_replace_command_line_flags(self, run_inbox, write_file, database):
        write_file("home/airq.toml", '[inbox]\naudited = true\ncolumns = {fine = "pm25 (mg/m3)", spare = "ignore"}')
        write_file("home/inbox/北京.csv", "date,fine\n2014-01-13,0.035")
        run_inbox()
        assert load_stored_rows(database)[["source", "pm25"]].to_numpy().tolist() == [["audited", 35]]

    def test_files_still_being_written_are_skipped(self, run_inbox, write_file, monkeypatch):
        write_file("home/inbox/北京.csv", AQISTUDY).touch()
        write_file("home/inbox/上海.csv.part", AQISTUDY)
        write_file("home/inbox/天津.csv", AQISTUDY[:60])
        monkeypatch.setattr(time, "sleep", lambda _: write_file("home/inbox/天津.csv", AQISTUDY))
        assert run_inbox() is None

    def test_concurrent_run_skips_a_locked_inbox(self, run_inbox, write_file, home):
        path = write_file("home/inbox/北京.csv", AQISTUDY)
        with FileLock(home / "inbox.lock"):
            assert run_inbox() is None
        assert path.exists()

    def test_a_killed_run_stores_nothing_and_leaves_the_file(self, run_inbox, write_file, database, airq):
        path = write_file("home/inbox/北京.csv", THREE_MONTHS)
        process = multiprocessing.get_context("spawn").Process(target=process_inbox_until_killed)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert load_stored_rows(database).empty
        assert path.exists()
        assert "Nothing has been imported" in airq("imports").output

        assert run_inbox().stored["observations"].counts.new == 3


IMPORT_SEQUENCES = st.lists(
    st.tuples(st.sampled_from(OBSERVATION_SOURCES[:2]), *[st.sampled_from([None, 10.0, 20.0, 99999.0])] * 2),
    min_size=1,
    max_size=4,
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(IMPORT_SEQUENCES, st.randoms(use_true_random=True))
def test_undo_in_any_order_restores_the_best_remaining_values(database, imports, rng):
    def find_best_value(column):
        """Return the value of the best source and latest import, preferring any possible value to 99999."""
        ranked_values = [
            row[column] for source in OBSERVATION_SOURCES for row in reversed(remaining.values()) if row[0] == source
        ]
        return next(iter(sorted(filter(None, ranked_values), key=lambda value: value == 99999)), None)

    remaining = {}
    with database.write() as connection:
        for source, pm25, pm10 in imports:
            row = {"city": "北京", "resolution": "hourly", "observed_at": NOW, "source": source}
            table = conform_to_schema(pd.DataFrame([row | {"pm25": pm25, "pm10": pm10}]), OBSERVATION_COLUMNS)
            batch = create_batch(connection, "test", "import", NOW)
            remaining[batch] = source, pm25, pm10
            observations.save_observations(connection, table, batch, keep_repeats=True)
        for batch in rng.sample(list(remaining), len(remaining)):
            expected = [(find_best_value(1), find_best_value(2))] if find_best_value(1) or find_best_value(2) else []
            assert connection.exec_driver_sql("SELECT pm25, pm10 FROM observations").all() == expected
            undo_import(connection, batch, NOW)
            del remaining[batch]
