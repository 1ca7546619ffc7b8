"""The archive, row and long layouts, and the resolution of cities and stations."""

import pytest

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from airq_core.sources.files.reader import read_archive_day
from tests.sources.files.reading import AQISTUDY, create_workbook, load_stored_rows, read_values

ARCHIVE = """date,hour,type,北京,甘孜州,甘孜藏族自治州,新星市
20230322,0,AQI,500,,30,20
20230322,0,PM10,1667,,30,
20230322,0,PM10_24h,400,,28,
20230322,0,O3,26,,,40
20230322,0,O3_8h,29,,,44
20230322,0,CO,0.45,,0.30,
20230322,1,PM10,1500,,,"""


@pytest.mark.parametrize("text", [ARCHIVE, ARCHIVE.replace(",,", ",—,"), ARCHIVE.replace("\n", ",\r\n")])
def test_the_archives_city_file_gives_hourly_values_by_name(text):
    assert read_values(text) == {
        ("北京", "2023-03-22T00"): {"pm10": 1667, "o3": 26, "co": 0.45},
        ("北京", "2023-03-22T01"): {"pm10": 1500},
        ("甘孜", "2023-03-22T00"): {"pm10": 30, "co": 0.3},
        ("新星", "2023-03-22T00"): {"o3": 40},
    }


def test_city_of_rizhao_is_not_parsed_as_sunshine():
    assert read_values("date,hour,type,日照\n20230322,1,PM10,50") == {("日照", "2023-03-22T01"): {"pm10": 50}}


def test_a_fetched_archive_day_is_an_observations_table():
    table = read_archive_day(ARCHIVE.encode())
    assert table.loc[0, ["city", "resolution", "source", "pm10"]].tolist() == ["北京", "hourly", "archive", 1667]
    with pytest.raises(UnreadableFileError, match="cut short"):
        read_archive_day(ARCHIVE.encode()[:-5])


def test_the_archives_stations_are_averaged_without_zeros_faults_and_background():
    diagnostics = ImportDiagnostics()
    text = "date,hour,type,1001A,1002A,1003A,1004A,1005A,1631A,9999A\n20150530,5,PM2.5,40,5,61,0,99999,70,9"
    assert read_values(text, diagnostics=diagnostics) == {
        ("北京", "2015-05-30T05"): {"pm25": 50.5},
        ("淄博", "2015-05-30T05"): {"pm25": 70},
    }
    assert diagnostics.skipped_rows.total() == 0  # each is stored as a separate place
    assert sum("in no city's mean" in note for note in diagnostics.notes) == 2


def test_station_name_headings_are_not_parsed_as_cities():
    text = "date,hour,type,东四,天坛,定陵\n20150530,5,PM2.5,40,60,5"
    assert read_values(text, "beijing_all_20150530.csv") == {("北京", "2015-05-30T05"): {"pm25": 50}}


def test_stuck_station_is_excluded_from_the_mean_from_its_twelfth_hour():
    lines = [
        f"20200402,{hour},{name},{value}" for hour in range(13) for name, value in (("甲", 200), ("乙", 20 + hour))
    ]
    means = [values["pm25"] for values in read_values("\n".join(["Date,Hour,WatchPoint,PM2.5", *lines])).values()]
    assert means[10:] == [115, 31, 32]


def test_hours_take_hourly_ozone_and_days_the_eight_hour_mean():
    assert read_values("time,O3_8h,O3_1h,pm2_5_24h\n2020-04-02 08:00,6,9,50") == {("北京", "2020-04-02T08"): {"o3": 9}}
    assert read_values("time,O3,O3_8h,pm2_5_24h\n2020-04-02,6,9,50") == {("北京", "2020-04-02"): {"o3": 9, "pm25": 50}}


@pytest.mark.parametrize("heading", ["O3日均值", "O3最大值", "PM10(最大值)", "PM10(预报)", "PM10(月均)"])
def test_other_statistics_are_not_read_as_the_daily_value(heading):
    assert read_values(f"date,pm25,{heading}\n2014-01-02,5,90") == {("北京", "2014-01-02"): {"pm25": 5}}


@pytest.mark.parametrize(
    "header", ["日期,最大值,日均值\n,PM2.5,PM2.5", "日期,PM2.5,\n,预报,实测", "日期,分指数,浓度\n,PM2.5,PM2.5"]
)
def test_multi_row_header_selects_the_daily_value_column(header):
    assert read_values(f"{header}\n2014-01-02,69,50") == {("北京", "2014-01-02"): {"pm25": 50}}


def test_long_format_is_pivoted_to_a_column_for_each_pollutant():
    text = """city,utc,parameter,value,unit
Tianjin,2014-01-01T17:00Z,pm25,50,µg/m³
Tianjin,2014-01-01T18:00Z,pm25,51,µg/m³
Tianjin,2014-01-01T17:00Z,co,1500,µg/m³
Tianjin,2014-01-01T17:00Z,benzene,2,µg/m³"""
    assert read_values(text) == {
        ("天津", "2014-01-02T01"): {"pm25": 50, "co": 1.5},
        ("天津", "2014-01-02T02"): {"pm25": 51},
    }


def test_city_column_is_detected_under_any_heading_except_province():
    assert {city for city, _ in read_values("所在地,date,pm25\n天津,2014-01-02,5\n保定,2014-01-03,6")} == {
        "天津",
        "保定",
    }
    assert list(read_values("省份,date,pm25\n吉林,2014-01-02,5", "长春.csv")) == [("长春", "2014-01-02")]


def test_sheets_named_for_stations_are_averaged(airq, tmp_path, database):
    sheets = {name: [["日期", "PM2.5"], ["2014-01-02", value]] for name, value in (("东四", 10), ("天坛", 30))}
    (tmp_path / "北京.xlsx").write_bytes(create_workbook(**sheets))
    airq("import", tmp_path / "北京.xlsx")
    assert load_stored_rows(database)[["source", "pm25"]].to_numpy().tolist() == [["stations", 20]]


def test_tianqihoubao_ozone_is_not_read():
    text = "日期,质量等级,AQI指数,当天AQI排名,PM2.5,Co,O3\n2013-10-28,良,69,80,50,2.02,63"
    assert read_values(text) == {("北京", "2013-10-28"): {"pm25": 50, "co": 2.02}}


def test_beijing_multi_site_format_has_weather_and_co_in_micrograms():
    text = """No,year,month,day,hour,PM2.5,CO,TEMP,DEWP,RAIN,wd,WSPM,station
1,2013,3,1,0,4,300,-0.7,-18,0,NNW,4,Dongsi
2,2013,3,1,0,8,500,-0.3,NA,0,NNE,2,Tiantan
3,2013,3,1,0,90,900,-5,-20,0,S,1,Dingling"""
    assert read_values(text, "PRSA.csv") == {("北京", "2013-03-01T00"): {"pm25": 6, "co": 0.4}}
    assert read_values(text, "PRSA.csv", kind="weather")["北京", "2013-03-01T00"] == {
        "temperature": -0.5,
        "dew_point": -18,
        "wind_speed": 3,
        "wind_direction": 0,
        "precipitation": 0,
    }


def test_weather_is_converted_and_impossible_values_are_masked():
    text = "日期,平均气温(°F),风速(km/h),风向,气压,降水量\n2014-01-02,50,18,东南风,3276.6,0"
    expected = {"temperature": 10, "wind_speed": 5, "wind_direction": 135, "precipitation": 0}
    assert read_values(text, kind="weather") == {("北京", "2014-01-02"): expected}


def test_emitted_so2_is_not_a_concentration():
    text = "city,date,nox,so2,tsp,waste_gas\nZibo,2020-01-02,12.5,0,3,90000"
    assert read_values(text, kind="emissions") == {
        ("淄博", "2020-01-02"): {"nox": 12.5, "so2": 0, "tsp": 3, "waste_gas": 9e4}
    }
    assert read_values(text) == read_values("日期,二氧化硫排放量(吨)\n2020-01-02,8") == {}
    assert read_values("日期,SO2(μg/m3),NOx(μg/m3)\n2020-01-02,8,50") == {("北京", "2020-01-02"): {"so2": 8}}
    assert read_values("date,so2,no2,NOx\n2020-01-02,8,30,50") == {("北京", "2020-01-02"): {"so2": 8, "no2": 30}}


@pytest.mark.parametrize(
    ("name", "title", "city_option", "city"),
    [
        ("aqi_Wuhan_2014.csv", "", None, "武汉"),
        ("data.csv", "2014年1月马鞍山空气质量指数日历史数据（北京时间）\n", None, "马鞍山"),
        ("全国.zip/吉林省长春市/201401.csv", "", None, "长春"),
        ("ShenyangPM2014.csv", "", None, "沈阳"),
        ("suzhou.csv", "宿州市空气质量\n", None, "宿州"),
        ("上海南京路.csv", "", None, "上海"),
        ("南京路.csv", "", "上海", "上海"),
    ],
)
def test_the_city_comes_from_the_name_the_title_or_the_flag(name, title, city_option, city):
    assert {place for place, _ in read_values(title + AQISTUDY, name, city=city_option)} == {city}


def test_each_title_names_the_city_of_the_table_below_it():
    text = "北京空气质量\ndate,pm25\n2014-01-02,5\n\n天津空气质量\ndate,pm25\n2014-01-02,6\ndate,pm25\n2014-01-03,7"
    assert [(city, values["pm25"]) for (city, _), values in read_values(text, "all.txt").items()] == [
        ("北京", 5),
        ("天津", 6),
        ("天津", 7),
    ]


def test_a_title_names_its_city_even_without_a_header_below_it():
    text = "北京空气质量\ndate,pm25\n2014-01-02,5\n2014年1月天津空气质量指数日历史数据\n2014-01-03,7"
    assert list(read_values(text, "all.txt")) == [("北京", "2014-01-02"), ("天津", "2014-01-03")]


def test_conflicting_duplicate_rows_are_skipped_and_reported():
    diagnostics = ImportDiagnostics()
    assert len(read_values(AQISTUDY + "2014-01-15,40,优,21,40,10,0.6,25,70", diagnostics=diagnostics)) == 2
    assert +diagnostics.skipped_rows == {
        "one place and time with different values, such as 北京 at 2014-01-15T00:00": 2
    }
