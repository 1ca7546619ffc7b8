"""Parsing of headings and time zones, and `--column` for unknown headings."""

import io
import re
import shlex

import openpyxl
import pytest

from airq_core.errors import UnreadableFileError
from airq_core.sources.files import sheets
from airq_core.sources.files.diagnostics import ImportDiagnostics
from tests.sources.files.reading import create_workbook, extract_column_flags, load_stored_rows, read_values

EXPECTED_KEY = ("北京", "2018-02-01T09")


@pytest.mark.parametrize(
    "heading", ["utc_time", "time_utc", "UTC时间", "时间(世界时)", "date.utc", "datetimeUtc", "Time (GMT)", "time (Z)"]
)
def test_utc_is_recognized_in_any_spelling(heading):
    assert list(read_values(f"{heading},pm25\n2018-02-01 01:00,5")) == [EXPECTED_KEY]


@pytest.mark.parametrize(
    "text",
    [
        "time (UTC+8),pm25\n2018-02-01 09:00,5",
        "北京时间,pm25\n2018-02-01 09:00,5",
        "utc,local,pm25\n2018-02-01 01:00,2018-02-01 09:00,5",
        "time (UT),pm25\n2018-02-01 01:00,5",
        "date,hour (UTC),pm25\n2018-02-01,1,5",
        "time,timezone,pm25\n2018-02-01 01:00,UTC,5",
        "All times are in UTC\ntime,pm25\n2018-02-01 01:00,5",
    ],
)
def test_time_zone_is_read_from_heading_column_or_title(text):
    assert list(read_values(text)) == [EXPECTED_KEY]


@pytest.mark.parametrize("text", ["day_x,hour,pm25\n2018-02-01,9,5", "day_x,hour,type,北京\n20180201,9,PM2.5,5"])
def test_error_names_an_unknown_date_column_beside_the_hour(text):
    with pytest.raises(UnreadableFileError, match=r"'day_x' holds .*--column \"day_x=time\""):
        read_values(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time (JST),pm25\n2018-02-01 10:00,5", "'time .JST.' holds"),
        ("time,tz,pm25\n2018-02-01 01:00,UTC,5\n2018-02-01 10:00,UTC+8,5", "Line 3 .* another time zone"),
    ],
)
def test_unsupported_or_mixed_time_zones_are_refused(text, message):
    with pytest.raises(UnreadableFileError, match=message):
        read_values(text)


def test_brackets_make_only_a_temperature_negative():
    text = "time,temp,pm25,pm10\n2018-02-01 09:00,(1.5),(35),60"
    assert read_values(text, kind="weather") == {EXPECTED_KEY: {"temperature": -1.5}}
    assert read_values(text) == {EXPECTED_KEY: {"pm10": 60}}


def test_date_only_utc_midnight_is_shifted_like_the_other_hours():
    assert list(read_values("utc,pm25\n2018-02-01,4\n2018-02-01 01:00,5")) == [("北京", "2018-02-01T08"), EXPECTED_KEY]


@pytest.mark.parametrize(
    "heading",
    [
        "O3最大八小时滑动平均监测浓度(μg/m³)",
        "臭氧日最大8小时平均",
        "日最大8小时平均臭氧浓度",
        "MDA8 O3",
        "o3_8h_max",
        "8h_O3",
    ],
)
def test_eight_hour_ozone_is_recognized_in_any_spelling(heading):
    assert read_values(f"date,O3,{heading}\n2020-08-04,90,200") == {("北京", "2020-08-04"): {"o3": 200}}


@pytest.mark.parametrize(
    ("heading", "cell", "is_read"),
    [("O3", 118.2916667, False), ("O3_mean", 118, False), ("O3", 118.375, True), ("O3", 118.3, True)],
)
def test_daily_mean_ozone_is_not_read_as_the_eight_hour_maximum(heading, cell, is_read):
    diagnostics = ImportDiagnostics()
    (day,) = read_values(f"date,pm25,{heading}\n2016-07-01,40,{cell}", diagnostics=diagnostics).values()
    assert ("o3" in day, bool(diagnostics.notes)) == (is_read, not is_read)


@pytest.mark.parametrize("header", ["PM2.5(标况),PM2.5(实况)", "PM2.5标况,PM2.5", "PM2.5原始值,PM2.5审核值"])
def test_ambient_and_audited_columns_are_preferred(header):
    assert read_values(f"date,{header}\n2023-01-05,86,80") == {("北京", "2023-01-05"): {"pm25": 80}}


@pytest.mark.parametrize("heading", ["stationId", "子站名称", "监测点位", "Monitoring Site", "地点"])
@pytest.mark.parametrize("background", ["dingling_aq", "定陵站", "北京定陵"])
def test_background_station_is_excluded_from_the_mean(heading, background):
    text = f"{heading},date,pm25\n东四,2018-02-01,60\n天坛,2018-02-01,70\n{background},2018-02-01,20"
    assert read_values(text) == {("北京", "2018-02-01"): {"pm25": 65}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,PM_Embassy,TEMP\n2018-02-01 09:00,5,3", "'PM_Embassy', which holds '5'"),
        ("time,Embassy PM2.5\n2018-02-01 09:00,5", "'Embassy PM2.5', which holds '5'"),
        ("time,Fine particles,TEMP\n2018-02-01 09:00,5,3", "'Fine particles', which holds '5'"),
        ("time,a34004,TEMP\n2018-02-01 09:00,5,3", "'a34004', which holds '5'"),
        ("time,pm2p5\n2018-02-01 09:00,5e-9", "pm25 (kg/m3)"),
        ("obs_tm,PM2.5\n2018-02-01 09:00,5", "'obs_tm' holds '2018-02-01 09:00'"),
        ("time,PM2.5,pm2_5\n2018-02-01 09:00,5,6", "'PM2.5' and 'pm2_5'"),
        ("time,type,value\n2018-02-01 09:00,PM2.5 BAM,5", "'PM2.5 BAM'"),
        ("date,hour,type,北京\n20180201,9,PM2.5 BAM,5", "'PM2.5 BAM'"),
        ('time,"PM2.5 `a` $b"\n2018-02-01 09:00,5', '"PM2.5 a b=pm25"'),
    ],
)
def test_refusal_names_the_column_and_a_working_flag(text, message):
    with pytest.raises(UnreadableFileError, match=re.escape(message)) as refusal:
        read_values(text)
    assert read_values(text, columns=dict(extract_column_flags(refusal.value)[:1])) == {EXPECTED_KEY: {"pm25": 5}}


def test_an_area_beside_a_city_is_a_county_unless_it_is_larger():
    assert list(read_values("地区,城市,日期,PM2.5\n临淄区,淄博,2020-01-02,5")) == [("淄博·临淄区", "2020-01-02")]
    assert list(read_values("地区,城市,日期,PM2.5\n华东地区,淄博,2020-01-02,5")) == [("淄博", "2020-01-02")]


def test_a_later_table_with_an_unknown_time_is_not_read_under_the_earlier_header():
    first = [["date", "pm25", "pm10"], ["2018-02-01", "5", "9"]]
    second = [["when", "pm10", "pm25"], ["2018-02-02", "9", "5"]]
    for content in ("\n".join(map(",".join, first + second)), create_workbook(a=first, b=second)):
        with pytest.raises(UnreadableFileError, match="'when' holds"):
            read_values(content)


def test_unknown_column_is_ignored_if_its_pollutant_has_a_known_column():
    assert read_values("time,PM2.5,PM2.5_flag,CO2,PM1\n2018-02-01 09:00,5,1,410,3") == {EXPECTED_KEY: {"pm25": 5}}


def test_column_flag_maps_any_heading_and_an_invalid_flag_stores_nothing(airq, tmp_path, database):
    path = tmp_path / "a.csv"
    path.write_text("wo;wann;fein\n天津;2018-02-01 01:00;0.035", "utf-8")
    flags = '--column wo=city --column "wann=time (UTC)" --column "fein=pm25 (mg/m3)"'
    for invalid_flag in ("fine=pm10", "fein=pm26", "fein=pm25 (kg)", "fein"):
        assert airq("import", path, *shlex.split(flags), "--column", invalid_flag).status == 2
    assert load_stored_rows(database).empty
    assert airq("import", path, *shlex.split(flags)).status == 0
    assert "天津,hourly,2018-02-01T09:00:00+08:00,35," in airq("export", "observations").output


def test_workbook_with_a_distant_cell_is_refused_within_the_memory_limit():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.append(["date", "pm25"])
    sheet.append(["2018-02-01", 5])
    sheet["XFD1000000"] = "."
    stream = io.BytesIO()
    workbook.save(stream)
    with pytest.raises(UnreadableFileError, match="stray cell"):
        read_values(stream.getvalue())


@pytest.mark.parametrize("chunk_length", [1, 40, 200])
def test_chunked_reading_matches_line_by_line_reading(monkeypatch, chunk_length):
    rows = [f"2018-{1 + n // 25:02}-{1 + n % 25:02},{20 + n},{n % 7 * 200 or ''}" for n in range(150)]
    rows[120:120] = ["", "date,pm10,pm25"]
    rows[122:] = [",".join(row.split(",")[i] for i in (0, 2, 1)) for row in rows[122:]]
    text = "\n".join(["date,pm25,pm10", *rows, ""])
    expected = read_values(text)
    monkeypatch.setattr(sheets, "UNCHUNKED_LINE_COUNT", 100)
    monkeypatch.setattr(sheets, "CHUNK_LENGTH", chunk_length)
    assert read_values(text) == expected
    assert expected["北京", "2018-06-25"] == {"pm25": 169, "pm10": 400}
    with pytest.raises(UnreadableFileError, match="Line 154 "):
        read_values(text + "2018-02-30,9,5\n")
