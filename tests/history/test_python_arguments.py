"""The functions in docs/python.md take cities and times in every form that the commands take."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airq_core.clock import parse_period_end, parse_time
from airq_core.errors import UnknownCityError, UsageError
from airq_core.history import History
from airq_core.models.registry import model_class
from airq_core.store.batches import save_fetched_table
from airq_core.store.history import load_history
from airq_core.store.observations import save_observations
from airq_core.tabular.schemas import OBSERVATION_COLUMNS, conform_to_schema, convert_time

END = datetime(2026, 3, 4)
TABLE = pd.DataFrame(
    {"city": city, "resolution": "daily", "source": "file", "observed_at": datetime(2026, 3, day), "pm25": base + day}
    for city, base in (("石家庄", 100), ("保定", 70), ("北京", 40), ("无名", 10))
    for day in (1, 2, 3)
)
HISTORY = History.from_tables(TABLE)


@pytest.fixture
def connection(database):
    with database.write() as writer:
        save_fetched_table(writer, save_observations, conform_to_schema(TABLE, OBSERVATION_COLUMNS), "test", END)
    with database.read() as reader:
        yield reader


@pytest.mark.parametrize(
    "name", ["Shijiazhuang", "石家庄市", 130100, ["shijiazhuang", "石家庄"], pd.Series(["130100"])]
)
def test_load_history_accepts_any_name_of_a_city(connection, name):
    history = load_history(connection, "2026-03-04", 5, name)

    assert history.cities == ("石家庄",)
    assert history.daily.table("Shijiazhuang")["pm25"].tolist() == [101, 102, 103]


def test_a_province_is_expanded_to_its_cities(connection):
    history = load_history(connection, END, 5, ["河北", "无名市"])

    forecast = model_class("persistence")().fit(history, "Hebei").forecast(history, "河北省", END, "daily")

    first_day = forecast.query("variable == 'pm25' and lead == 0")
    assert first_day.set_index("city")["value"].to_dict() == {"石家庄": 103, "保定": 73}
    assert history.daily.table("无名市")["pm25"].tolist() == [11, 12, 13]


@pytest.mark.parametrize(("name", "message"), [("Shijiazuang", "Did you mean 石家庄"), ("Suzhou", "could be")])
def test_load_history_raises_for_an_unknown_city(connection, name, message):
    with pytest.raises(UnknownCityError, match=message):
        load_history(connection, END, 5, [name])


@pytest.mark.parametrize(("name", "message"), [("Tianjin", "no observations of 天津"), ("河北", "several cities")])
def test_panel_table_rejects_an_absent_city_and_a_province(name, message):
    with pytest.raises(UsageError, match=message):
        HISTORY.daily.table(name)


@pytest.mark.parametrize(
    "time",
    [
        "2026-03-03",
        "2026年3月3日",
        "2026/3/3 00:00",
        "2026-03-02T16:00Z",
        date(2026, 3, 3),
        np.datetime64("2026-03-03"),
    ],
)
def test_times_are_accepted_in_every_documented_format(connection, time):
    for history in (HISTORY.until(time), History.from_tables(TABLE, end=time), load_history(connection, time, 5)):
        assert history.end == datetime(2026, 3, 3)
        assert history.daily.table("北京")["pm25"].tolist() == [41, 42]


@pytest.mark.parametrize("time", ["yesterday", "03/01/2026", "2026年2月30日", "2026年3月", None, pd.NaT, 2026])
def test_an_invalid_time_raises(time):
    with pytest.raises(UsageError, match="is not a time"):
        HISTORY.until(time)


@settings(max_examples=30, derandomize=True)
@given(st.datetimes(datetime(2013, 1, 1), datetime(2099, 1, 1)))
def test_chinese_times_are_parsed(time):
    day = f"{time.year}年{time.month}月{time.day}日"
    expected = time.replace(second=0, microsecond=0)

    for text in (f"{day}{time.hour}时{time.minute}分", f"{day} {time:%H:%M}"):
        assert convert_time(text) == parse_time(text) == expected
    assert parse_period_end(day) == expected.replace(hour=23, minute=59, second=59)


def test_a_chinese_issue_date_counts_from_the_end_of_its_day():
    weather = pd.DataFrame({"city": ["北京"], "issued_at": "2025年12月25日", "日期": "2025年12月27日", "气温": 1})

    guidance = History.from_tables(TABLE, weather=weather).guidance

    assert guidance.table()["issued_at"].tolist() == [datetime(2025, 12, 25, 23, 59)]


def test_fit_accepts_one_city_as_a_string():
    days = pd.date_range("2024-01-01", periods=70)
    values = np.random.default_rng(0).lognormal(np.log([45, 80, 9, 32, 0.8, 90]), 0.3, (len(days), 6))
    table = pd.DataFrame(values, days, ["pm25", "pm10", "so2", "no2", "co", "o3"]).assign(city="北京")

    assert model_class("ghmm")().fit(History.from_tables(table), "北京").city_ == "北京"


@pytest.mark.parametrize(("name", "message"), [("published", "blend .* has no class"), ("arima", "no model named")])
def test_model_class_error_lists_only_valid_names(name, message):
    with pytest.raises(UsageError, match=message) as raised:
        model_class(name)

    assert "published" not in str(raised.value).partition("hoose from")[2]
