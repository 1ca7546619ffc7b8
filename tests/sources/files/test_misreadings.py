"""Headings, title units, station markers and times that resemble something else."""

from datetime import datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.errors import UnreadableFileError
from airq_core.sources.files import blocks
from airq_core.tabular.headings import parse_heading, parse_utc_offset
from tests.sources.files.reading import read_fixture, read_values

BEIJING = timezone(timedelta(hours=8))


@pytest.mark.parametrize(
    "heading",
    [
        *("coco", "COCO", "comfort_index", "count_min", "locality"),
        *("PM1.0", "pm1_0 (ug/m3)", "NO2- (ug/m3)", "PM2.5(%)"),
        *("PM2.5/PM10", "PM2.5-PM10", "SO2/NO2", "NO2/NOx", "O3/CO"),
    ],
)
def test_heading_that_contains_a_known_name_is_unknown(heading):
    assert parse_heading(heading).meaning is None


@pytest.mark.parametrize(
    ("heading", "expected"),
    [("一氧化碳(CO)", "co"), ("CO一氧化碳", "co"), ("CO (CO)", "co"), ("COmgm3", "co"), ("COIAQI", "sub_index")],
)
def test_repeated_or_concatenated_pollutant_name_is_known(heading, expected):
    assert parse_heading(heading).meaning == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("Local bureau data, UTC", 0), ("local time (UTC is 8 h behind)", 8), ("time_local", 8)]
)
def test_local_is_a_time_zone_only_next_to_a_time(text, expected):
    assert parse_utc_offset(text) == expected


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        ("Concentration units: mg/m3", "0.012,0.05,1.2", (12, 50, 1.2)),
        ("August, units: mg/m3", "0.012,0.05,1.2", (12, 50, 1.2)),
        ("单位：ｍｇ／ｍ３", "0.012,0.05,1.2", (12, 50, 1.2)),
        ("Units: CO in mg/m3", "12,50,1.2", (12, 50, 1.2)),
        ("单位：一氧化碳为毫克/立方米", "12,50,1.2", (12, 50, 1.2)),
        ("From government sites. Units: ppb", "10,10,1000", (26.19, 18.80, 1.145)),
        ("Units: NO2 ppb; others ug/m3", "12,10,1.2", (12, 18.80, 1.2)),
        ("Units: CO ppm; others ug/m3", "12,50,1", (12, 50, 1.145)),
    ],
)
def test_title_units_match_whole_words(title, cells, expected):
    (values,) = read_values(f"{title}\ndate,SO2,NO2,CO\n2024-01-10,{cells}\n").values()
    assert tuple(values.values()) == pytest.approx(expected, rel=1e-3)


def test_title_unit_applies_to_observations_and_forecasts():
    observations = read_fixture("title_concentration_units_mg_济南.csv")
    forecasts = read_fixture("title_concentration_units_mg_gases_forecast.csv", kind="pollutant forecasts")
    assert observations["济南", "2024-01-10"] == {"pm25": 82, "pm10": 130, "so2": 12, "no2": 51, "co": 1.2, "o3": 46}
    assert forecasts["济南", "2024-07-02"] == {"so2": 12, "o3": 146}


def test_station_code_does_not_hide_a_background_name():
    expected = {"pm25": 70, "pm10": 100, "so2": 7, "no2": 27, "co": 1.0, "o3": 30}
    assert read_fixture("cnemc_code_and_background_name.csv") == {("张家界", "2024-01-10T09"): expected}


@pytest.mark.parametrize(
    ("heading", "urban", "background"),
    [("站点名称", "电业局", "袁家界(对照点)"), ("点位类型", "非对照点", "清洁对照点"), ("是否对照点", "N", "Y")],
)
@pytest.mark.parametrize(("value_headings", "prefix"), [("pm25", ""), ("pollutant,value", "pm25,")])
def test_any_column_can_mark_a_background_station(heading, urban, background, value_headings, prefix):
    content = (
        f"time,stationcode,{heading},{value_headings}\n"
        f"2024-01-10 09:00,1859A,{urban},{prefix}70\n"
        f"2024-01-10 09:00,1861A,{background},{prefix}10\n"
    )
    assert read_values(content, "张家界.csv") == {("张家界", "2024-01-10T09"): {"pm25": 70}}


def read_times(cells):
    """Return the Beijing time that is stored for each time cell, in row order."""
    rows = "".join(f"{cell},{40 + index}\n" for index, cell in enumerate(cells))
    result = read_values(f"time,pm25\n{rows}")
    return [time for _, time in sorted(result, key=lambda key: result[key]["pm25"])]


@given(st.integers(0, 23), st.integers(2, 8), st.integers(1, 12), st.sampled_from(" T"))
def test_negative_utc_offsets_agree_with_the_standard_library(first_hour, row_count, hours_behind, separator):
    start = datetime(2024, 1, 10, first_hour, tzinfo=timezone(-timedelta(hours=hours_behind)))
    times = [start + timedelta(hours=index) for index in range(row_count)]
    expected = [f"{time.astimezone(BEIJING):%Y-%m-%dT%H}" for time in times]
    assert read_times(time.isoformat(separator, "minutes") for time in times) == expected


@given(st.integers(0, 23), st.integers(2, 8), st.sampled_from(" T"))
def test_hour_ranges_are_stored_at_their_end(first_hour, row_count, separator):
    ends = [datetime(2024, 1, 10, first_hour) + timedelta(hours=index + 1) for index in range(row_count)]
    cells = [f"{end - timedelta(hours=1):%Y-%m-%d{separator}%H:00}-{end:%H:00}" for end in ends]
    assert read_times(cells) == [f"{end:%Y-%m-%dT%H}" for end in ends]


def test_offsets_stay_offsets_in_a_later_block(monkeypatch):
    monkeypatch.setattr(blocks, "MAX_BLOCK_LENGTH", 40)
    cells = [f"2024-01-10 0{hour}:00-05:00" for hour in (2, 3, 4)]
    assert read_times(cells) == ["2024-01-10T15", "2024-01-10T16", "2024-01-10T17"]


@pytest.mark.parametrize(
    ("time_texts", "message"),
    [
        ([" 00:00-03:00", " 03:00-06:00", " 06:00-09:00"], "is a 3-hour span"),
        ([" 0-6", " 6-12"], "is a 6-hour span"),
        ([" 00:00-24:00"], "is a 24-hour span"),
        ([" 08:00-08:00"], "may be a 24-hour span or a time with a UTC offset"),
        (["T04:00-05:00"], "may be a 1-hour span or a time with a UTC offset"),
    ],
)
def test_long_or_ambiguous_spans_are_refused(time_texts, message):
    with pytest.raises(UnreadableFileError, match=f"'time' holds .* {message}"):
        read_times(f"2024-01-10{text}" for text in time_texts)


def test_unknown_time_heading_with_spaces_is_named_in_the_refusal():
    content = '"Sampling time at site";"temp";"rh"\n"15.01.2024 14:00";"3.5";"30"\n"15.01.2024 11:00";"1.0";"36"\n'
    with pytest.raises(UnreadableFileError, match=r"'Sampling time at site' holds '15\.01\.2024 14:00'"):
        read_values(content, kind="weather")
