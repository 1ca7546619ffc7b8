"""Variations in encoding, separators, titles, dates and numbers give the same result as a clean file."""

import csv
import io
import re
from datetime import date, datetime, time, timedelta

import openpyxl
import pytest
import xlwt
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from airq_core.errors import UnreadableFileError
from airq_core.sources.files import blocks
from airq_core.sources.files.diagnostics import ImportDiagnostics
from tests.sources.files.reading import AQISTUDY, create_workbook, read_values

HEADER, *LINES = AQISTUDY.splitlines()
EXPECTED_VALUES = {
    ("北京", "2014-01-13"): {"pm25": 50, "pm10": 80, "so2": 20, "no2": 40, "co": 1.5, "o3": 60},
    ("北京", "2014-01-14"): {"pm25": 100, "pm10": 160, "so2": 30, "no2": 70, "co": 2.4, "o3": 20},
    ("北京", "2014-01-15"): {"pm25": 20, "pm10": 40, "so2": 10, "no2": 25, "co": 0.6, "o3": 70},
}
FILE_VARIANTS = {
    "clean": AQISTUDY,
    "title and notes": f"2014年1月北京空气质量指数日历史数据\n单位,2\n\n{AQISTUDY}\n注：时间为北京时间\n共,3,条\n",
    "empty rows": AQISTUDY.replace("\n", "\r\r\n,,,,,,,,\n"),
    "header repeated": "\n".join(f"{HEADER}\n{line}" for line in LINES),
    "header repeated in another order": f"{HEADER}\n{LINES[0]}\n{LINES[1]}\n日期,NO2,CO,SO2,O3_8h,PM10,PM2.5\n"
    "2014-01-15,25,0.6,10,70,40,20",
    "index column": "\n".join(f"{i or ''},{line}" for i, line in enumerate([HEADER, *LINES])),
    "out of order and repeated": "\n".join([HEADER, *LINES[::-1], LINES[0]]),
    "pasted with spaces": AQISTUDY.replace(",", "   "),
    "decimal commas": AQISTUDY.replace(",", ";").replace(".", ","),
    "a row of units": "\n".join([HEADER, ",,,μg/m3,μg/m3,μg/m3,mg/m3,μg/m3,μg/m3", *LINES]),
    "a unit on a second line": AQISTUDY.replace("PM10", '"PM10\n(μg/m³)"'),
    "a remark among the rows": "\n".join([HEADER, LINES[0], "注,PM2.5仪器维护", *LINES[1:]]),
    "a row of means": AQISTUDY + "平均,80,良,57,93,20,1.5,45,50\n",
    "the time of scraping": "\n".join([f"{HEADER},更新时间", *(f"{line},2020-05-01 10:31" for line in LINES)]),
    "a header in three rows": "\n".join(
        ["日期,AQI,质量等级,污染物浓度", f",,,{HEADER.split(',', 3)[3]}", ",,,μg/m3,,,mg/m3", *LINES]
    ),
    "no heading over the dates": AQISTUDY.removeprefix("日期"),
    "units as Excel saves them in GBK": AQISTUDY.replace("PM10", "PM10(?g/m?)").encode("gbk"),
    "zeros for the letter O": AQISTUDY.replace("SO2,CO,NO2,O3", "S02,C0,N02,03"),
    "the level on a line of its own": re.sub(r"\t([良优]|轻度污染)\t", r"\t\n\1\n", AQISTUDY.replace(",", "\t")),
    "rows divided by spaces under tabs": AQISTUDY.replace(",", "\t", 8).replace(",", " "),
    "pasted into one column of a sheet": create_workbook(
        Sheet1=[[line.replace(",", " ")] for line in [HEADER, *LINES]]
    ),
    "a source in another city": f"数据来源：天津市监测中心\n{AQISTUDY}",
    "a title with commas over tabs": "指标,PM2.5,PM10\n" + AQISTUDY.replace(",", "\t"),
    "a page's menus": f"热门城市 上海 广州\n2014年1月北京空气质量指数日历史数据\n{AQISTUDY}上海空气质量",
    "a trimmed column of remarks": AQISTUDY.replace("O3_8h", "O3_8h,备注"),
    "many lines without values first": "\n".join([HEADER, *["Jan 2 2014,NA"] * 150, *LINES]),
    "old Mac line ends": AQISTUDY.replace("\n", "\r"),
    **{encoding: AQISTUDY.encode(encoding) for encoding in ("utf-8-sig", "gbk", "utf-16")},
}


@pytest.mark.parametrize("variant", FILE_VARIANTS)
def test_formatting_variant_gives_the_same_values_as_a_clean_file(variant):
    assert read_values(FILE_VARIANTS[variant]) == EXPECTED_VALUES


def test_every_sheet_is_read_and_may_name_its_city():
    diagnostics = ImportDiagnostics()
    header = ["日期", "时间", "PM2.5"]
    workbook = create_workbook(
        北京=[["小时数据"], header, [datetime(2014, 1, 2), time(8), 35.0], [41641, 0.375, 36]],
        说明=[['"PM2.5"指细颗粒物']],
        上海=[["日期", "小时", "PM2.5"], [date(2014, 1, 2), timedelta(hours=24), "12"]],
    )
    assert read_values(workbook, "data.xlsx", diagnostics=diagnostics) == {
        ("北京", "2014-01-02T08"): {"pm25": 35},
        ("北京", "2014-01-02T09"): {"pm25": 36},
        ("上海", "2014-01-03T00"): {"pm25": 12},
    }
    assert diagnostics.notes == {"The sheet '说明' has no header and was not read."}


def test_vertically_merged_cells_apply_to_each_row():
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    for row in [
        [],
        ["城市", "日期", "时间", "PM2.5"],
        ["天津", date(2014, 1, 2), time(1), 5],
        [None, None, time(2), 6],
    ]:
        sheet.append([None, *row])
    sheet.merge_cells("B3:B4")
    sheet.merge_cells("C3:C4")
    stream = io.BytesIO()
    workbook.save(stream)
    assert read_values(stream.getvalue()) == {
        ("天津", "2014-01-02T01"): {"pm25": 5},
        ("天津", "2014-01-02T02"): {"pm25": 6},
    }


def test_the_standards_report_form_gives_concentrations_and_not_sub_indices():
    text = """城市名称,日期,污染物浓度及空气质量分指数(IAQI)
,,臭氧(O3)最大1小时平均,,臭氧(O3)最大8小时滑动平均,,颗粒物(粒径小于等于2.5μm)24小时平均
,,浓度/(μg/m3),分指数,浓度/(μg/m3),分指数,分指数,浓度/(μg/m3)
天津,2014-01-02,90,29,60,30,69,50"""
    assert read_values(text) == {("天津", "2014-01-02"): {"pm25": 50, "o3": 60}}


@pytest.mark.parametrize("ending", ["", "\n"])
def test_rows_whose_empty_last_cells_were_trimmed_are_read(ending):
    text = f"date,pm25,pm10\n2014-01-02,5\n2014-01-03,6,9\n2014-01-04,7{ending}"
    assert list(read_values(text).values()) == [{"pm25": 5}, {"pm25": 6, "pm10": 9}, {"pm25": 7}]
    assert len(read_values("date,hour,type,北京,天津\n20140102,1,PM10,5\n20140102,1,CO,1,2\n20140102,1,O3")) == 2


@pytest.mark.parametrize("header", ["日期 时间 PM2.5", "时间 PM2.5"])
def test_space_splits_date_and_time_only_if_the_header_has_both_columns(header):
    assert read_values(f"{header}\n2014-01-02 08:00 35") == {("北京", "2014-01-02T08"): {"pm25": 35}}


@pytest.mark.parametrize(
    ("title", "cell", "value"),
    [("单位：ppb", 10, 18.8), ("单位：毫克/立方米", 0.01, 10), ("单位:μg/m3(CO为mg/m3)", 10, 10)],
)
def test_a_title_can_give_the_unit(title, cell, value):
    days = read_values(f"{title}\n日期,NO2\n2014-01-02,{cell}\n日期,NO2\n2014-01-03,{cell}")
    assert [day["no2"] for day in days.values()] == pytest.approx([value, value], rel=1e-3)


def test_a_heading_over_several_columns_can_give_their_unit():
    assert read_values("日期,浓度(mg/m3)\n,PM10,SO2\n2014-01-02,0.08,0.02") == {
        ("北京", "2014-01-02"): {"pm10": 80, "so2": 20}
    }


def test_xls_is_detected_by_content_and_not_by_extension():
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("Sheet1")
    for row, line in enumerate(AQISTUDY.splitlines()):
        for column, cell in enumerate(line.split(",")):
            sheet.write(row, column, cell)
    stream = io.BytesIO()
    workbook.save(stream)
    assert read_values(stream.getvalue(), "北京.csv") == read_values(AQISTUDY, "北京.xls") == EXPECTED_VALUES


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((day, "2014-01-23") for day in ("2014/1/23", "2014年1月23日", "20140123", "2014.1.23", "41662", "23/1/2014")),
        *((day, "2014-01-23") for day in ("1/23/14", "23-Jan-14", '"January 23, 2014"', "2014-01-23 星期四")),
        *((day, "2014-01-23") for day in ("2014-01-23 00:00:00", "２０１４－０１－２３", "2014-01-22T16:00Z")),
        *((hour, "2014-01-23T15") for hour in ("2014012315", "2014-01-23T1500", "2014年1月23日15时", "41662.625")),
        *((hour, "2014-01-23T15") for hour in ("2014-01-23 14:00-15:00", "1390460400", "1390460400000")),
        *(
            (hour, "2014-01-23T15")
            for hour in ("1/23/2014 3:00 PM", "2014-01-23 14:59:59.99", "2014-01-23T02:00-05:00")
        ),
    ],
)
def test_times_are_read_in_every_usual_form(text, expected):
    assert list(read_values(f"time,pm25\n{text},35")) == [("北京", expected)]


def test_hour_24_and_utc_times_roll_over_to_the_next_date():
    assert list(read_values("时间,pm25\n2014-12-31 23:00,1\n2014-12-31 24:00,2"))[1] == ("北京", "2015-01-01T00")
    assert list(read_values("utc,pm25\n2014-12-31T23:00Z,1")) == [("北京", "2015-01-01T07")]
    assert list(read_values("time (UTC),pm25\n2014-12-31 23:00,1")) == [("北京", "2015-01-01T07")]


@pytest.mark.parametrize("marker", ["", "NA", "—", "-", "/", "<3", "null", "NaN", "0", "无", "#DIV/0!", "inf", "维护"])
def test_a_missing_value_is_never_a_number(marker):
    assert read_values(f"date,pm25,pm10\n2014-01-02,{marker},80") == {("北京", "2014-01-02"): {"pm10": 80}}


@pytest.mark.parametrize(
    ("heading", "cell", "value"),
    [
        ("PM2.5 (mg/m³)", "0.035", {"pm25": 35}),
        ("CO（μg/m3）", "900", {"co": 0.9}),
        ("co_ugm3", "900", {"co": 0.9}),
        ("一氧化碳浓度/毫克每立方米", "0.9", {"co": 0.9}),
        ("NO2 [ppb]", "10", {"no2": 18.8}),  # 46.006 g/mol at 24.465 l/mol
        ("PM10", "1 667", {"pm10": 1667}),
        ("PM10", "35 µg/m³", {"pm10": 35}),
    ],
)
def test_units_are_converted(heading, cell, value):
    assert read_values(f"date;{heading}\n2014-01-02;{cell}")["北京", "2014-01-02"] == pytest.approx(value, rel=1e-3)


def test_date_order_of_the_first_block_applies_to_later_blocks(monkeypatch):
    lines = [f"{day}/1/2014 {hour}:00,{day + hour}" for day in (13, 2, 3) for hour in (*range(1, 24), 0)]
    expected = read_values("\n".join(["时间,pm25", *lines]))
    monkeypatch.setattr(blocks, "MAX_BLOCK_LENGTH", 30)
    assert read_values("\n".join(["时间,pm25", *lines])) == expected
    assert expected["北京", "2014-01-03T00"] == {"pm25": 3}


HEADINGS = {
    "date": ["date", "日期", "DATE", "time_point", "监测日期"],
    "pm25": ["PM2.5", "pm2_5", "PM₂.₅", "ＰＭ２．５", "细颗粒物(PM2.5)", "PM2.5（μg/m³）"],
    "pm10": ["PM10", "pm₁₀", "可吸入颗粒物", "PM10_24h"],
    "so2": ["SO2", "So2", "二氧化硫", "SO₂ (ug/m3)"],
    "co": ["CO", "co", "CO(mg/m3)", "一氧化碳"],
    "o3": ["O3_8h", "O3", "臭氧8小时", "O₃-8h"],
}
DATE_FORMATS = [
    "{0:%Y-%m-%d}",
    "{0.year}/{0.month}/{0.day}",
    "{0.year}年{0.month}月{0.day}日",
    "{0:%Y%m%d}",
    "{0:%d %b %Y}",
]
VALUES_BY_DAY = st.dictionaries(
    st.dates(date(2014, 1, 1), date(2026, 12, 31)).filter(lambda day: 1 < day.day < 28),
    st.fixed_dictionaries(
        {"pm10": st.integers(300, 2000), "co": st.integers(1, 29).map(lambda tenths: tenths / 10)},
        optional=dict.fromkeys(("pm25", "so2", "o3"), st.integers(1, 300)),
    ),
    min_size=1,
    max_size=6,
)


@settings(max_examples=150)
@given(VALUES_BY_DAY, st.randoms(use_true_random=True))
def test_values_round_trip_through_random_formatting(days, rng):
    assume(len(days) < 3 or len({day.day for day in days}) > 1)  # otherwise they are refused as monthly means
    names = rng.sample(list(HEADINGS), len(HEADINGS))
    date_format = rng.choice(DATE_FORMATS)
    missing_marker = rng.choice(["", "NA", "—", "/", "0"])
    decimal_mark = rng.choice(".,")
    rows = [*[["空气质量日报"], []][: rng.randrange(3)], [rng.choice(HEADINGS[name]) for name in names]]
    for day, values in days.items():
        cells = {name: str(value).replace(".", decimal_mark) for name, value in values.items()}
        cells["date"] = date_format.format(day)
        rows.append([cells.get(name, missing_marker) for name in names])
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting).writerows(rows)
    data = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "gb18030", "utf-16"]))

    content = data if rng.random() < 0.9 else create_workbook(Sheet=rows)

    assert read_values(content) == {("北京", str(day)): values for day, values in days.items()}


ARCHIVE = "date,hour,type,北京,1001A\n20230101,0,PM2.5,21,83\n20230101,0,CO,0.4,1.2\n"
STATIONS = "year,month,day,hour,city,station,pm25,wd,temp\n2014,1,2,3,北京,a,5,N,3\n2014,1,2,3,北京,b,6,E,4\n"
LONG = "city,date,pollutant,value,unit\n北京,2014-01-02,PM2.5,5,ug/m3\n北京,2014-01-02,CO,1,mg/m3\n"
STACKED = "单位:ppb\n日期,浓度,,分指数\n,PM10,NO2,NO2\n,mg/m3\n2014-01-02,0.1,5,6\n天津\n2014-01-03,0.1,5,6\n"


@settings(max_examples=400)
@given(st.sampled_from([AQISTUDY, ARCHIVE, STATIONS, LONG, STACKED]), st.randoms(use_true_random=True))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(text, rng):
    for _ in range(3):
        start = rng.randrange(len(text))
        fragment = rng.choice(['"', ",", "\n", "\t", "9", "99999", "-", ":", "|", "/", "²", "\0", "", "e9", " ", "月"])
        text = text[:start] + fragment + text[start + rng.randrange(4) :]
    try:
        assert all(values for values in read_values(text).values())
    except UnreadableFileError as error:
        assert str(error).endswith(".")


def test_note_on_unread_columns_gives_a_long_heading_with_its_unit():
    heading = "soil_moisture_28_to_100cm_mean (m³/m³)"
    diagnostics = ImportDiagnostics()

    read_values(f"city,date,pm25,{heading}\n北京,2014-01-13,50,0.3\n", diagnostics=diagnostics)

    assert diagnostics.notes == {f"Columns that were not read: {heading}."}
