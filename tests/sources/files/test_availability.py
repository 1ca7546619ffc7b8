"""A model run is available some hours after its nominal start, and a source is stored under one name."""

import os
from datetime import datetime

import pandas as pd
import pytest

from airq_core import clock
from airq_core.errors import UnreadableFileError, UsageError
from airq_core.history import History
from airq_core.history.guidance import Guidance
from airq_core.settings.root import Settings
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.imports.importer import import_paths
from airq_core.sources.inbox import process_inbox
from airq_core.store.guidance.records import load_guidance_table
from tests.sources.files.reading import read_values

START = datetime(2024, 1, 10, 8)
NEXT_WEEK = datetime(2024, 1, 17)
RUN = "city,model,init_time (UTC),valid_time (UTC),pm25\n济南,cmaq,2024-01-10 00:00,2024-01-11 01:00,120\n"
OBSERVATIONS = pd.DataFrame({"city": ["济南"], "observed_at": "2024-01-12", "pm25": 50})


def load_guidance_rows(database):
    with database.read() as connection:
        return load_guidance_table(connection, ["济南"])


def list_issue_times(database):
    return sorted(load_guidance_rows(database)["issued_at"].dt.strftime("%d %H:%M"))


@pytest.fixture
def import_text(database, home, tmp_path):
    def run_import(text, now=NEXT_WEEK, **options):
        path = tmp_path / "济南.csv"
        path.write_text(text, "utf-8")
        summary = import_paths(database, home, [path], now, ImportOptions(**options))
        assert not summary.format_refusals()
        return summary

    return run_import


@pytest.mark.parametrize(
    ("heading", "expected_hour"),
    [
        *((heading, 16) for heading in ("init_time", "Init", "run_time", "base_time", "forecast_reference_time")),
        *((heading, 16) for heading in ("起报时间", "模式起报时间", "模式运行时间", "初始场时间")),
        *((heading, 8) for heading in ("issued_at", "issue_time", "origin", "制作时间", "预报发布时间")),
    ],
)
def test_only_a_nominal_start_is_delayed_in_files_and_dataframes(database, import_text, heading, expected_hour):
    table = pd.DataFrame({"city": ["济南"], heading: START, "valid_at": "2024-01-11 09:00", "temperature": -3.0})

    summary = import_text(table.to_csv(index=False))
    history = History.from_tables(OBSERVATIONS, weather=table)

    for rows in (load_guidance_rows(database), history.guidance.table()):
        assert rows["issued_at"].tolist() == [START.replace(hour=expected_hour)]
        assert rows["valid_at"].tolist() == [datetime(2024, 1, 11, 9)]
    assert ("available 8 hours after" in summary.format_report()) == (expected_hour == 16)


@pytest.mark.parametrize(
    "text",
    [
        "起报时间,预报时效,气温\n2024-01-10 08:00,3,1.5\n2024-01-10 08:00,24,-3.0",
        "valid_at,lead,temperature\n2024-01-10 11:00,3,1.5\n2024-01-11 08:00,24,-3.0",
    ],
)
def test_leads_count_from_the_nominal_start_and_earlier_origins_see_nothing(database, import_text, text):
    import_text(text)

    guidance = Guidance.from_table(load_guidance_rows(database))
    assert guidance.until(START.replace(hour=15)).table().empty
    visible = guidance.until(START.replace(hour=16)).table().set_index("valid_at")["temperature"]
    assert visible.to_dict() == {datetime(2024, 1, 10, 11): 1.5, datetime(2024, 1, 11, 8): -3}


@pytest.mark.parametrize(
    ("text", "expected_issue"),
    [
        ("init_time,issued_at,lead,pm25\n2024-01-10 08:00,2024-01-10 13:20,25,120", "10 13:20"),
        ("issued_at,init_time,lead,pm25\n2024-01-10 13:20,2024-01-10 08:00,25,120", "10 13:20"),
        ("init_time,issued_at,valid_at,pm25\n2024-01-10 08:00,2024-01-10 13:20,2024-01-11 09:00,120", "10 13:20"),
        ("init_time (UTC),issued_at (UTC+8),lead,pm25\n2024-01-10 00:00,2024-01-10 13:20,25,120", "10 13:20"),
        ("起报日期,起报时次,发布时间,预报时效,PM2.5\n2024-01-10,08,2024-01-10 13:20,25,120", "10 13:20"),
        ("init_time,issue_date,issue_hour,lead,pm25\n2024-01-10 08:00,2024-01-10,13,25,120", "10 13:00"),
        ("init_time,issued_at,lead,pm25\n2024-01-10 08:00,2024-01-10,25,120", "10 23:59"),
    ],
)
def test_leads_count_from_init_time_and_availability_from_issued_at(database, import_text, text, expected_issue):
    summary = import_text(text)

    assert list_issue_times(database) == [expected_issue]
    assert load_guidance_rows(database)["valid_at"].tolist() == [datetime(2024, 1, 11, 9)]
    assert "nominal start" not in summary.format_report()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("init_time,issued_at,lead,pm25\n2024-01-10 08:00,2024-01-10 05:20,25,120", "before the start of its run"),
        ("init_time,issued_at,lead,pm25\n2024-01-10 08:00,,25,120", "has no issue time"),
        ("init_time,run_time,lead,pm25\n2024-01-10 08:00,2024-01-10 13:20,25,120", "repeated columns"),
    ],
)
def test_inconsistent_run_start_and_issue_are_refused(text, message):
    with pytest.raises(UnreadableFileError, match=message):
        read_values(text)


@pytest.mark.parametrize("heading", ["issued_at", "制作时间"])
def test_dataframe_with_init_time_and_an_issue_time_is_available_from_the_issue(heading):
    issued_at = START.replace(hour=13)
    run = pd.DataFrame(
        {"city": ["济南"], "init_time": START, heading: issued_at, "valid_at": "2024-01-11", "pm25": 120}
    )

    history = History.from_tables(OBSERVATIONS, guidance=run.assign(model="cmaq"))

    assert history.guidance.table()["issued_at"].tolist() == [issued_at]


def test_a_run_imported_within_its_delay_is_available_at_once_and_is_stored_once(database, import_text):
    import_text(RUN, START.replace(hour=12, minute=40))

    assert not import_text(RUN, START.replace(hour=14)).has_new_data
    assert not import_text(RUN).has_new_data
    assert list_issue_times(database) == ["10 12:00"]


def test_runs_imported_together_within_their_delay_keep_their_order(database, import_text):
    text = "init_time,valid_at,pm25\n" + "".join(f"2024-01-10 {hour}:00,2024-01-11 09:00,{hour}\n" for hour in (14, 11))

    import_text(text, START.replace(hour=17, minute=40))

    assert not import_text(text).has_new_data
    assert load_guidance_rows(database).sort_values("issued_at")["pm25"].tolist() == [11, 14]
    assert list_issue_times(database) == ["10 16:59", "10 17:00"]


def test_a_run_that_has_not_started_is_skipped(database, import_text):
    summary = import_text(RUN, START.replace(hour=7))

    assert summary.diagnostics.skipped_rows["dated in the future"] == 1
    assert load_guidance_rows(database).empty


def test_the_inbox_takes_its_delay_from_the_settings(database, home):
    path = home / "inbox" / "run.csv"
    path.parent.mkdir(parents=True)
    path.write_text(RUN, "utf-8")
    os.utime(path, (0, 0))

    process_inbox(database, Settings(inbox={"run_delay_hours": 5}), NEXT_WEEK)

    assert list_issue_times(database) == ["10 13:00"]


def test_an_export_keeps_the_delay_and_is_not_delayed_again(airq, tmp_path):
    path = tmp_path / "run.csv"
    path.write_text(RUN, "utf-8")
    assert "available 3 hours after" in airq("import", path, "--run-delay", 3).output
    exported = airq("export", "guidance", "--city", "济南").output
    assert "2024-01-10T11:00:00+08:00" in exported

    airq("imports", "undo", 1)
    path.write_text(exported, "utf-8")
    airq("import", path)

    assert airq("export", "guidance", "--city", "济南").output == exported


def test_a_dataframe_takes_a_delay_that_ends_no_later_than_now(monkeypatch):
    run = pd.DataFrame({"city": ["济南"], "model": "cmaq", "init_time": START, "valid_at": "2024-01-11", "pm25": 120})
    monkeypatch.setattr(clock, "now", lambda: START.replace(hour=12, minute=40))

    for hours, expected_hour in ((0, 8), (3, 11), (8, 12)):
        history = History.from_tables(OBSERVATIONS, guidance=run, run_delay_hours=hours)
        assert history.guidance.table()["issued_at"].tolist() == [START.replace(hour=expected_hour)]
    with pytest.raises(UsageError, match=r"run_delay_hours must be .*, not -1"):
        History.from_tables(OBSERVATIONS, guidance=run, run_delay_hours=-1)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Open-Meteo", "OPEN METEO", "openmeteo"], ["Open-Meteo"]),
        (["WRF-Chem", "wrf_chem", "WRFChem"], ["wrf-chem"]),
        (["wrf 1-2", "wrf 12", "wrf 1.2"], ["wrf 1-2", "wrf 1.2", "wrf 12"]),
    ],
)
def test_spellings_of_one_source_are_stored_under_one_name(database, import_text, names, expected):
    for name in names:
        import_text(f"model,issued_at,valid_at,temperature\n{name},2024-01-10 08:00,2024-01-11 09:00,3")

    assert sorted(load_guidance_rows(database)["source"]) == expected
