"""A forecast is stored as guidance or refused, and is never an observation."""

from datetime import datetime

import pytest

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.containers import InputFile
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.files.reader import read_file
from airq_core.sources.imports.importer import import_paths
from airq_core.store.guidance.records import load_guidance_table
from tests.sources.files.reading import extract_column_flags, format_time, load_stored_rows, read_values


def read_forecasts(text, **options):
    """Read `text` as a file, and return (source, issue hour, valid time, first value) for each row."""
    file = InputFile.from_bytes("济南.csv", text.encode())
    result = []
    for rows in read_file(file, ImportOptions(**options), ImportDiagnostics()):
        for index, series_id in enumerate(rows.series_ids):
            key = rows.series[series_id]
            issued_at = format_time(rows.issued_at[index], "hourly")
            valid_at = format_time(rows.times[index], key.resolution)
            result.append((key.source, issued_at, valid_at, rows.values[index, 0]))
    return result


@pytest.mark.parametrize(
    ("text", "source", "issued", "time"),
    [
        ("model,issued_at,valid_at,pm25\nCMAQ,2023-12-25 08:00,2023-12-27,9", "cmaq", "25T08", "27"),
        ("模式,起报时间,预报时间,PM2.5\nCMAQ,2023122508,2023122709,9", "cmaq", "25T16", "27T09"),
        ("模式,起报时间,预报时效,PM2.5\nCMAQ,2023-12-25 08:00,49,9", "cmaq", "25T16", "27T09"),
        ("起报日期,预报时效(天),PM2.5\n2023-12-25,2,9", "imported", "26T07", "27"),
        ("起报日期,起报时次,预报时效,PM2.5\n2023-12-25,08,49,9", "imported", "25T16", "27T09"),
        ("日期,模式,预报时效,PM2.5\n2023-12-27,CMAQ,48,9", "cmaq", "25T23", "27"),
        ("date,days_ahead,PM2.5\n2023-12-27,2,9", "imported", "25T23", "27"),
        ("date,lead,PM2.5\n2023-12-27,2,9", "imported", "25T23", "27"),
        ("发布时间,日期,PM2.5\n2023-12-25 17:00,2023-12-27,9", "imported", "25T17", "27"),
        (
            "init_time (UTC),valid_time (UTC),t2m (K)\n2023-12-25 00:00,2023-12-27 01:00,282.15",
            "weather",
            "25T16",
            "27T09",
        ),
        ("init_time,valid_time (UTC),temp\n2023-12-25 00:00,2023-12-27 01:00,9", "weather", "25T16", "27T09"),
        ("模型运行日期,预测时间,PM2.5小时平均浓度(μg/m³)\n2023-12-25,2023-12-27 09:00,9", "imported", "26T07", "27T09"),
        ("起报时间,日期,PM2.5实测,PM2.5预报\n2023-12-25,2023-12-27,80,9", "imported", "26T07", "27"),
        ("model,origin,valid_at,variable,value\nx,2023-12-25 08:00,2023-12-27,pm25,9", "x", "25T08", "27"),
    ],
)
def test_a_forecast_is_read_with_its_issue_time(text, source, issued, time):
    assert read_forecasts(text) == [(source, f"2023-12-{issued}", f"2023-12-{time}", 9)]


@pytest.mark.parametrize(
    ("text", "options", "issued"),
    [
        ("issued_at,date,pm25\n2023-12-25,2023-12-27,9", {}, "25T23"),
        ("issued_at,date,pm25\n2023-12-25,2023-12-27,9", {"issue_hour": 8}, "25T08"),
        ("issued_at,date,pm25\n2023-12-25,2023-12-27,9", {"now": datetime(2023, 12, 25, 10)}, "25T10"),
        ("issued_at (UTC),date,pm25\n2023-12-25,2023-12-27,9", {}, "26T07"),
        ("issued_at (UTC),date,pm25\n2023-12-25,2023-12-27,9", {"issue_hour": 12}, "25T20"),
        ("issued_at,date,pm25\n2023-12-25 00:00,2023-12-27,9", {"issue_hour": 8}, "25T00"),
        ("issued_at,date,pm25\n2023-12-25,2023-12-27,9\n2023-12-26 08:00,2023-12-27,9", {}, "25T23"),
        ("date,lead,pm25\n2023-12-27,2,9", {"issue_hour": 17}, "25T17"),
        ("date,lead (h),pm25\n2023-12-27,36,9", {"issue_hour": 20}, "25T20"),
    ],
)
def test_date_only_issue_gets_the_given_hour_or_the_latest_possible_time(text, options, issued):
    assert read_forecasts(text, **options)[0][1:3] == (f"2023-12-{issued}", "2023-12-27")


@pytest.mark.parametrize("header", ["run,date", "生成时间,日期", "date,fcst_date"])
def test_unknown_column_of_earlier_times_is_refused_until_declared(header):
    text = f"{header},pm25\n2023-12-25 08:00,2023-12-27,9"
    with pytest.raises(UnreadableFileError) as refusal:
        read_values(text)
    assert read_forecasts(text, columns=dict(extract_column_flags(refusal.value)[:1])) == [
        ("imported", "2023-12-25T08", "2023-12-27", 9)
    ]


@pytest.mark.parametrize("other_time", ["2013-01-01", "2023-12-27 00:00", "2023-12-28 08:00", "20231299"])
def test_unknown_column_of_unrelated_times_is_ignored(other_time):
    assert read_values(f"other,date,pm25\n{other_time},2023-12-27,9") == {("北京", "2023-12-27"): {"pm25": 9}}


def test_hourly_leads_require_an_issue_hour():
    text = "起报日期,预报时效,PM2.5\n2023-12-25,49,9"
    with pytest.raises(UnreadableFileError, match=r"Line 2 .*--issue-hour"):
        read_forecasts(text)
    assert read_forecasts(text, issue_hour=8) == [("imported", "2023-12-25T16", "2023-12-27T09", 9)]


def test_date_only_valid_time_among_hours_is_a_daily_row():
    rows = [f"2023-12-25 08:00,2023-12-{time},9" for time in ("26 00:00", "26 01:00", "26")]
    result = read_forecasts("\n".join(["issued_at,valid_at,pm25", *rows]))
    assert [row[2] for row in result] == ["2023-12-26T00", "2023-12-26T01", "2023-12-26"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("济南", "date,模式,pm25\n2023-12-27,CMAQ,9", "its column '模式'"),
        ("济南", "预报日期,pm25\n2023-12-27,9", "its column '预报日期'"),
        ("济南", "date,PM2.5预报值\n2023-12-27,9", "its column 'PM2.5预报值'"),
        ("济南", "date,数据类别,pm25\n2023-12-26,实测,8\n2023-12-27,预报,9", "its column '数据类别'"),
        ("济南", "CMAQ模式预报结果\ndate,pm25\n2023-12-27,9", "or title"),
        ("济南", "date,PM2.5模拟值\n2023-12-27,9", "its column 'PM2.5模拟值'"),
        ("济南预报.csv", "date,pm25\n2023-12-27,9", "its name"),
        ("济南", "起报时间,date,hour,type,济南\n20231225,20231227,1,PM2.5,9", "a column for each place"),
        ("济南", "date,lead,model,pm25\n2023-12-27,2,published,9", "our own names"),
        ("济南", "date,lead,pm25\n2023-12-27,soon,9", "Line 2 .*lead"),
    ],
)
def test_forecast_without_a_valid_issue_time_or_model_is_refused(name, text, message):
    with pytest.raises(UnreadableFileError, match=message):
        read_values(text, name)


def test_forecasts_are_exported_imported_again_and_undone(airq, tmp_path, any_database, monkeypatch):
    monkeypatch.setenv("AIRQ_CITIES", "济南")
    path = tmp_path / "in.csv"
    path.write_text(
        "city,model,issued_at,valid_at,pm25,so2,humidity\n济南,x,2023-12-25 08:00,2023-12-27,170,0,85\n"
        "济南,x,2023-12-26 08:00,2023-12-27,150,0,80\n济南,x,2023-12-26 08:00,2023-12-27 09:00,140,0,75",
        "utf-8",
    )
    observed = tmp_path / "observed.csv"
    observed.write_text("city,date,humidity\n济南,2023-12-24,60", "utf-8")
    assert airq("import", path, observed).status == 0
    assert load_stored_rows(any_database).empty
    # The `weather` table holds the newest issue for a watched city.
    assert sorted(load_stored_rows(any_database, "weather")["humidity"]) == [60, 75, 80]

    exports = {table: airq("export", table, "--city", "济南").output for table in ("weather", "guidance")}
    assert [len(text.splitlines()) for text in exports.values()] == [5, 4]
    airq("imports", "undo", 1)
    for table, text in exports.items():
        path.write_text(text, "utf-8")
        assert airq("import", path).status == 0
        assert airq("export", table, "--city", "济南").output == text


@pytest.mark.parametrize(
    ("date", "pm25", "second_import_at", "expected_issues"),
    [
        ("25", 9.04, "25 15:00", ["25 10:00"]),
        ("25", 9.04, "27 08:00", ["25 10:00"]),
        ("25", 80, "25 15:00", ["25 10:00", "25 15:00"]),
        ("25", 80, "27 08:00", ["25 10:00", "25 23:59"]),
        ("26", 9.04, "26 08:00", ["25 10:00", "26 08:00"]),
    ],
)
def test_reimported_forecast_is_a_new_issue_only_if_its_values_differ(
    any_database, home, tmp_path, date, pm25, second_import_at, expected_issues
):
    for day, value, now in [("25", 9.04, "25 10:00"), (date, pm25, second_import_at)]:
        text = f"issued_at,date,pm25,humidity\n2023-12-{day},2023-12-27,{value},{value}\n2023-12-{day},2023-12-28,7,50"
        path = tmp_path / "济南.csv"
        path.write_text(text, "utf-8")
        summary = import_paths(any_database, home, [path], datetime.fromisoformat(f"2023-12-{now}"))

    with any_database.read() as connection:
        result = load_guidance_table(connection, ["济南"])
    assert sorted(result["issued_at"].dt.strftime("%d %H:%M")) == sorted(expected_issues * 4)
    assert summary.has_new_data == (len(expected_issues) > 1)
