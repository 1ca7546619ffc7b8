"""Invalid or ambiguous files are refused with the cause, and with the flag that resolves it."""

import pytest

from airq_core.errors import UnreadableFileError
from tests.sources.files.reading import AQISTUDY, create_workbook, read_values


def build_daily_csv(header, *rows):
    """Return CSV text with `header`, and `rows` prefixed by consecutive dates from 2014-01-02."""
    return "\n".join([header, *(f"2014-01-{day:02},{row}" for day, row in enumerate(rows, 2))])


VALID_MONTHS = [f"2014-{month}-{day},69,50,80,1.5,40" for month in (3, 4, 5) for day in range(1, 29)]
SWAPPED_MONTH = [f"2014-6-{day},69,50,80,40,1.5" for day in range(1, 29)]
ONE_DAY = [["日期", "PM2.5"], ["2014-01-02", 5]]
INVALID_FILES = [
    ("月份,PM2.5\n2014-01,144\n2014-02,109", "monthly means"),
    ("日期,PM2.5\n2014年1月,144", "monthly means"),
    ("date,PM2.5\nJan-14,144\nFeb-14,109", "monthly means"),
    ("date,PM2.5\n201401,144\n201412,109", "monthly means"),
    ("date,PM2.5\n2014/1/1,144\n2014/2/1,109\n2014/3/1,107", "monthly means"),
    ("date,PM2.5\n2014/1/31,144\n2014/2/28,109\n2014/3/31,107", "monthly means"),
    (build_daily_csv("date,pm25,pm10,co", "153,62,9", "148,53,8", "99,40,6"), "index values"),
    ("date, pm25\n2025/7/2, 53", "index values"),
    (build_daily_csv("date,AQI,pm25,pm10,no2", "132,132,105,80", "69,69,65,50", "180,180,130,90"), "index values"),
    (build_daily_csv("date,PM2.5 IAQI,PM10分指数", "69,65"), "index values"),
    (build_daily_csv("date,AQI", "69"), "index values"),
    (AQISTUDY.replace("CO,NO2", "NO2,CO"), "off their headers.*under NO2 look like CO's"),
    (AQISTUDY.replace("PM2.5,PM10", "PM10,PM2.5"), "off their headers.*AQI is 69, but its concentrations give 107"),
    ("\n".join(["date,AQI,PM2.5,PM10,CO,NO2", *VALID_MONTHS, *SWAPPED_MONTH]), "off their headers.*2014-06"),
    (build_daily_csv("date,pm25,co", "35,1,5"), "Line 2 .*header's 3 cells"),
    (AQISTUDY + "2014-01-16\t40\t优\t20\t40\t10\t0.6\t25", "Line 5 .*divided differently"),
    ("date,hour,city,type,reading\n2014-01-02,1,上海,PM2.5,5", "no column named value"),
    ("date pm25 pm10 so2\n2014-01-02 5 8 3\n2014-01-03 5 3\n", "Line 3 .*header's 4 cells"),
    ("date,pm25,pm10,so2\n2014-01-02,5,8\n2014-01-03,5,9\n", "Line 2 .*header's 4 cells"),
    (AQISTUDY + "2014-01-16,40,优,20,10,0.6,25,70\n", "Line 5 .*off its headers"),
    (",空气质量分指数,\n日期,PM2.5,PM10\n2014-01-02,69,65", "index values"),
    (build_daily_csv("date,CO(μg/m3)", "1.5"), "--co-unit mg"),
    (build_daily_csv("date,humidity", "0.4", "0.55"), "fraction"),
    ("2014年1月香河空气质量指数日历史数据\n" + AQISTUDY, "'香河', which is no listed city"),
    (create_workbook(香河=ONE_DAY, 北京=ONE_DAY), "'香河', which is no listed city"),
    (AQISTUDY + "天津同日启动橙色预警\n2014-01-16,40,优,20,40,10,0.6,25,70", "北京 or 天津"),
    (AQISTUDY[:-12], "Line 4 .*cut short"),
    ("date,pm25,date,pm25\n2014-01-02,35,2014-01-03,36", "repeated columns"),
    ("date,PM2.5,date.1,PM2.5.1\n2014-01-02,35,2014-01-03,36", "repeated columns"),
    (build_daily_csv("date,PM2.5,pm2_5", "35,36"), "repeated columns"),
    ("date,pm25\n2014-02-28,35\n2014-02-30,36", "Line 3 .*no time"),
    ("date,hour,pm25\n2014-02-28,1,35\n,2,36", "Line 3 .*no time"),
    ("time,pm25\n2014-02-28 10:30,35", "not on the hour"),
    ("utc_offset_seconds,timezone\n0,GMT\n\ntime,temperature_2m (°C)\n2024-01-01T01:00,3", "not Beijing time"),
    (build_daily_csv("date,PM2.5 (ppm)", "35"), "unit of the column"),
    (build_daily_csv("date,PM2.5", "0.035", "0.05", "0.11"), "mg/m3"),
    ("date,inlet,pm25\n2014-01-02,a,1\n2014-01-02,b,2\n2014-01-02,c,3", '--column "inlet=station"'),
    (build_daily_csv("date,city,pm25", "北京,1", "Bejing,2"), "no city 'Bejing'. Did you mean 北京"),
    (build_daily_csv("date,city,pm25", "北京,1", ",2"), "Line 3 .*no city"),
    (build_daily_csv("date,pm25,note", '35,"a', "36,b"), "Line 2 has a stray quotation mark"),
    ("上海空气质量\n" + AQISTUDY, "上海 or 北京. Add --city"),
    ("<!DOCTYPE html><table><tr><td>日期</td></tr></table>", "web page"),
    ("", "empty"),
    ("date,pm25\n", "no row"),
    ("2014-01-02,35\n2014-01-03,36", "No header"),
    (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not text"),
    (b"\xd0\xcf\x11\xe0" + bytes(600), "damaged"),
    (
        create_workbook(日=[["日期", "PM2.5"], ["2014-01-02", 5]], 月=[["月份", "PM2.5"], ["2014-01", 5]]),
        "Sheet '月'.*monthly",
    ),
]


@pytest.mark.parametrize(("content", "message"), INVALID_FILES, ids=[message for _, message in INVALID_FILES])
def test_invalid_file_is_refused_with_its_cause(content, message):
    with pytest.raises(UnreadableFileError, match=message):
        read_values(content)


@pytest.mark.parametrize(
    ("content", "name", "message", "options", "expected"),
    [
        ("date,co\n1/2/14,1", "北京", "--date-order dmy for 2014-02-01", {"date_order": "mdy"}, 1),
        ("date,co\n14/1/2,1", "北京", "--date-order ymd for 2014-01-02", {"date_order": "ymd"}, 1),
        (build_daily_csv("date,co", "900"), "北京", "--co-unit ug", {"co_unit": "ug"}, 0.9),
        (build_daily_csv("date,co (mg/m3)", "900"), "北京", "--co-unit ug", {"co_unit": "ug"}, 0.9),
        (build_daily_csv("date,co", "1"), "朝阳区", "--city", {"city": "北京"}, 1),
        (build_daily_csv("date,co", '"1,250"'), "北京", "--decimal comma", {"decimal": "comma"}, 1.25),
        (build_daily_csv("date,co", "1"), "data", "--city", {"city": "北京"}, 1),
        (build_daily_csv("date,city,co", "Peking,1"), "data", "--city", {"city": "北京"}, 1),
    ],
)
def test_suggested_flag_resolves_the_ambiguity(content, name, message, options, expected):
    with pytest.raises(UnreadableFileError, match=message):
        read_values(content, name)
    assert read_values(content, name, **options) == {("北京", "2014-01-02"): {"co": expected}}


def test_single_inconsistent_row_does_not_refuse_the_file():
    assert len(read_values(AQISTUDY + "2014-01-16,30,优,300,200,10,0.6,25,70")) == 4
