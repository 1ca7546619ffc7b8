"""`compute_aqi` and `History.from_tables` on DataFrames with various headings, dtypes and indexes."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from airq_core.aqi.index import compute_aqi
from airq_core.domain.variables import LABELS
from airq_core.errors import UsageError
from airq_core.history import History

TIMES = pd.date_range("2026-02-28", periods=2)
DAILY_TABLE = pd.DataFrame({"observed_at": TIMES, "pm25": 70, "pm10": 90, "so2": 9, "no2": 40, "co": 1.1, "o3": 60})


@pytest.mark.parametrize(
    "table",
    [
        DAILY_TABLE.astype(str),
        DAILY_TABLE.convert_dtypes(),
        DAILY_TABLE.astype({"pm25": "category", "co": "float32"}),
        DAILY_TABLE.rename(columns=LABELS | {"observed_at": "日期"}),
        DAILY_TABLE.rename(columns={"o3": "O3_8h"}).assign(o3=900),
        DAILY_TABLE.drop(columns="co").assign(**{"CO (µg/m³)": 1100}),
        DAILY_TABLE.drop(columns="observed_at").set_index(TIMES),
        DAILY_TABLE.drop(columns="observed_at").set_index(TIMES.to_period()),
        DAILY_TABLE.assign(city="北京").set_index(["city", "observed_at"]),
        DAILY_TABLE.set_index(pd.Index([7, 7])),
        DAILY_TABLE.assign(observed_at=TIMES.tz_localize("Asia/Shanghai").tz_convert("UTC")),
        DAILY_TABLE.assign(observed_at=TIMES.date),
        DAILY_TABLE.assign(observed_at=[20260228, 20260301]),
        DAILY_TABLE.assign(observed_at=["2026/2/28", "2026-02-28T16:00Z"]),
    ],
)
def test_equivalent_dataframes_give_the_same_aqi(table):
    result = compute_aqi(table, "daily")
    history = History.from_tables(table.assign(resolution="daily", city="Beijing"))

    assert result["aqi"].tolist() == history.daily.table("北京市")["aqi"].tolist() == [94, 110]
    assert result.index.equals(table.index)


def test_a_dash_is_missing():
    assert compute_aqi(DAILY_TABLE.assign(o3=["—", None]), "daily")["missing"].tolist() == ["o3", "o3"]


@pytest.mark.parametrize(
    ("table", "resolution", "message"),
    [
        (DAILY_TABLE, "day", "hourly or daily, not 'day'"),
        (DAILY_TABLE.assign(observed_at=TIMES + pd.Timedelta(hours=9)), "daily", "pass 'hourly'"),
        (pd.DataFrame({"date": pd.date_range("2024", periods=7), "o3": 170}), "hourly", "pass 'daily'"),
        (DAILY_TABLE.assign(resolution=["hourly", "daily"]), "daily", "rows that are not daily"),
        (DAILY_TABLE.assign(observed_at=[None, "2026-03-01"]), "daily", "empty in 1 of its rows"),
        (DAILY_TABLE.assign(observed_at="01/03/2026"), "daily", "'01/03/2026' is not a time"),
        (DAILY_TABLE.assign(observed_at=2026), "daily", "'2026' is not a time"),
        (DAILY_TABLE.assign(observed_at=1772294400), "daily", "is not a time"),
        (DAILY_TABLE.rename(columns={"observed_at": "date"}).assign(hour=9), "hourly", "date, hour could each be"),
        (DAILY_TABLE.rename(columns={"o3": "O3_8h"}), "hourly", "O3_8h is averaged over other hours"),
        (DAILY_TABLE.assign(co="1,1"), "daily", "co holds '1,1'"),
        (DAILY_TABLE[["observed_at"]].assign(value=70), "daily", "one of the columns pm25"),
    ],
)
def test_a_table_that_would_give_a_wrong_aqi_is_refused(table, resolution, message):
    with pytest.raises(UsageError, match=message):
        compute_aqi(table, resolution)


def test_history_accepts_its_end_and_cities_in_any_form():
    history = History.from_tables(DAILY_TABLE.assign(resolution="daily", city=110000), end="2026-02-28T16:00Z")

    assert history.end == datetime(2026, 3, 1)
    assert history.find_cities("Beijing") == history.find_cities(["北京市"]) == ["北京"]
    with pytest.raises(UsageError, match="no observations of 天津"):
        history.find_cities(["Tianjin"])


def test_weather_without_an_issue_time_is_refused():
    weather = pd.DataFrame({"city": "北京", "resolution": "daily", "valid_at": TIMES, "temperature": np.ones(2)})

    with pytest.raises(UsageError, match="column named issued_at"):
        History.from_tables(DAILY_TABLE.assign(resolution="daily", city="北京"), weather=weather)


@pytest.mark.parametrize(
    ("issued_at", "expected"),
    [
        ("2026-02-26", "2026-02-26 23:59"),
        (date(2026, 2, 27), "2026-02-27 23:59"),
        ("2026-02-26 00:00", "2026-02-26 00:00"),
        (datetime(2026, 2, 26), "2026-02-26 00:00"),
        pytest.param("2026-02-28", "2026-02-28 00:00", id="observed"),
    ],
)
def test_date_only_issue_is_available_from_the_end_of_that_day(issued_at, expected):
    weather = pd.DataFrame({"city": "北京", "issued_at": [issued_at], "valid_at": "2026-02-27", "temperature": 1})

    history = History.from_tables(DAILY_TABLE.assign(city="北京"), weather=weather)

    assert history.guidance.table()["issued_at"].tolist() == [pd.Timestamp(expected)]
