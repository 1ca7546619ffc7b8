"""Parsing CNEMC's responses, and averaging its stations."""

import json
import time
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.aqi.index import compute_aqi
from airq_core.domain.variables import POLLUTANTS
from airq_core.errors import FeedError
from airq_core.sources.cnemc.parsing import compute_city_means, parse_city_rows, parse_station_rows, parse_time_point

HOURLY_ROW = {
    "TimePoint": "2026-11-09T22:00:00",
    "PM2_5": "40",
    "PM10": "64",
    "SO2": "4",
    "NO2": "30",
    "CO": "0.5",
    "O3": "9",
}


def test_the_28_recorded_days_reproduce_the_published_aqi(shared):
    day_count = 0
    for city, code in (("济南", 370100), ("太原", 140100)):
        rows = json.loads((shared / f"samples/cnemc_city_day_history_{code}.json").read_bytes())
        days = parse_city_rows(rows, city, "daily")
        days["aqi"] = compute_aqi(days, "daily")["aqi"]
        computed_aqi = {f"{day:%d}日": aqi for day, aqi in zip(days["observed_at"], days["aqi"], strict=True)}
        assert computed_aqi == {row["TimePointStr"]: int(row["AQI"]) for row in rows}
        day_count += len(computed_aqi)
    assert day_count == 28


def test_recorded_hours_are_read_without_a_city_field(shared):
    rows = json.loads((shared / "samples/cnemc_city_hour_history_110000_partial.json").read_bytes())
    newest = parse_city_rows(rows, "北京", "hourly").iloc[-1]
    assert newest["observed_at"] == datetime(2026, 10, 22, 12)
    assert newest[list(POLLUTANTS)].tolist() == [32, 64, 4, 30, 0.5, 44]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Shanghai", "America/Denver"])
def test_both_time_formats_agree_in_any_time_zone(zone, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", zone)
        time.tzset()
        timestamps = {parse_time_point("2026-11-09T22:00:00"), parse_time_point("/Date(1794232800000)/")}
    time.tzset()
    assert timestamps == {datetime(2026, 11, 9, 22)}


@pytest.mark.parametrize("marker", ["NA", "—", "", None, "/", "<3", "设备维护", "0", "-99", "inf", True, []])
def test_an_invalid_concentration_is_parsed_as_missing(marker):
    (row,) = parse_city_rows([HOURLY_ROW | {"SO2": marker}], "北京", "hourly").itertuples()
    assert np.isnan(row.so2)
    assert row.pm25 == 40


def test_a_city_mean_excludes_flagged_and_background_stations():
    stations = [
        {"Area": "北京市", "StationCode": "1001A", "PM2_5": "40"},
        {"Area": "北京市", "StationCode": "1003A", "PM2_5": "61"},
        {"Area": "北京市", "StationCode": "1004A", "PM2_5": "NA"},
        {"Area": "北京市", "StationCode": "1005A", "PM2_5": "9999"},
        {"Area": "北京市", "StationCode": "1006A", "PM2_5": "985", "PM10": "80"},
        {"Area": "北京市", "StationCode": "1007A", "PM2_5": "999", "PM10": "NA"},
        {"Area": "北京市", "StationCode": "1002A", "PM2_5": "5"},  # Dingling, a background station
        {"Area": "巴音郭楞蒙古自治州", "StationCode": "1957A", "PM2_5": "18"},
    ]
    means = compute_city_means(parse_station_rows([HOURLY_ROW | station for station in stations]))
    assert dict(zip(means["city"], means["pm25"], strict=True)) == {"北京": 50.5, "巴音郭楞": 18}


def test_rows_of_another_city_are_rejected():
    with pytest.raises(FeedError, match="values of 天津 when asked for 北京"):
        parse_city_rows([HOURLY_ROW | {"Area": "天津市"}], "北京", "hourly")


def test_a_day_timestamped_at_utc_midnight_is_rejected():
    day = {f"{name}_24h": "5" for name in ("PM2_5", "PM10", "SO2", "NO2", "CO", "O3_8h")}
    with pytest.raises(FeedError, match="2026-11-09 08:00"):
        parse_city_rows([day | {"TimePoint": "2026-11-09T00:00:00Z"}], "北京", "daily")


ANY_JSON_VALUE = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.lists(st.text(), max_size=1)


@given(
    st.lists(
        st.dictionaries(st.sampled_from([*HOURLY_ROW, "Area", "StationCode"]), ANY_JSON_VALUE), min_size=1, max_size=4
    )
)
def test_arbitrary_rows_give_valid_values_or_a_feed_error(changes):
    rows = [HOURLY_ROW | {"Area": "北京市"} | change for change in changes]
    for parse in (
        lambda rows: compute_city_means(parse_station_rows(rows)),
        lambda rows: parse_city_rows(rows, "北京", "hourly"),
    ):
        try:
            table = parse(rows)
        except FeedError:
            continue
        values = table[list(POLLUTANTS)].to_numpy()
        assert (pd.isna(values) | (np.isfinite(values) & (values >= 0))).all()
        assert not table.duplicated(["city", "observed_at"]).any()
