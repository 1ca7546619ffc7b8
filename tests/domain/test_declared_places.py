"""Declared places, stations and groups, from the settings and files to the store and back."""

import io
import pickle
from datetime import datetime

import pandas as pd
import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.gazetteer import Gazetteer
from airq_core.domain.places import Place, list_cities, list_province_cities
from airq_core.errors import UnknownCityError, UsageError
from airq_core.operations.retention import prune_expired_data
from airq_core.settings.root import load_settings
from airq_core.sources.cnemc.fetching import fetch_cities, fetch_stations
from airq_core.store.history import load_history
from airq_core.store.watched_places import load_gazetteer, resolve_selected_cities
from tests.alerts.synthetic_forecasts import make_daily_forecast, store_forecast
from tests.support.mock_feeds import NOW, make_response_editor, read_stored_rows, serve_mock_feeds

SHANDONG = "济南 青岛 淄博 枣庄 东营 烟台 潍坊 济宁 泰安 威海 日照 临沂 德州 聊城 滨州 菏泽"
STATIONS = """城市,站点,时间,PM2.5
北京,东四,2023-02-10 14:00,10
北京,楼顶,2023-02-10 14:00,30
北京,定陵,2023-02-10 14:00,5
"""


@pytest.fixture
def write_file(home):
    """Return a function that writes a text file in the test's home, and returns its path."""

    def write_text(name, text):
        home.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text, "utf-8")
        return home / name

    return write_text


@pytest.fixture
def export_pm25(airq):
    """Return a function that exports the observations of cities, and returns each place's last PM2.5."""

    def run_export(*cities):
        status, text, messages = airq("export", "observations", *(f"--city={city}" for city in cities))
        assert status == 0, messages
        table = pd.read_csv(io.StringIO(text))
        return dict(zip(table["city"], table["pm25"], strict=True))

    return run_export


@pytest.fixture
def feeds(monkeypatch):
    """Mock feeds in which Beijing has two stations and a background one."""

    def replace_stations(rows):
        stations = (("1003A", "东四", "40"), ("9001A", "新站", "60"), ("1002A", "定陵(对照点)", "8"))
        position = {"Latitude": "39.9", "Longitude": "116.4"}
        beijing = next(row for row in rows if row["Area"] == "北京") | position
        return [beijing | {"StationCode": code, "PositionName": name, "PM2_5": value} for code, name, value in stations]

    with serve_mock_feeds(monkeypatch) as mock_feeds:
        mock_feeds.inject_fault = make_response_editor(mock_feeds, replace_stations)
        yield mock_feeds


@pytest.mark.parametrize("name", ["山东", "山东省", "Shandong", "shandong province", "370000"])
def test_province_resolves_to_its_prefectures(name):
    assert Gazetteer().resolve_names([name]) == Gazetteer().get_group_members(name) == SHANDONG.split()


@pytest.mark.parametrize(
    ("name", "expected_first", "expected_count"),
    [
        ("吉林", "吉林", 1),
        ("吉林市", "吉林", 1),
        ("吉林省", "长春", 9),
        ("Jilin Province", "长春", 9),
        ("海南", "海口", 4),
        ("海南州", "海南州", 1),
        ("重庆市", "重庆", 1),
        ("Shanxi", "太原", 11),
        ("Shaanxi", "西安", 10),
        ("云南", "昆明", 16),
        ("广西壮族自治区", "南宁", 14),
    ],
)
def test_province_and_city_with_one_name_are_distinguished(name, expected_first, expected_count):
    cities = Gazetteer().resolve_names([name])
    assert (cities[0], len(cities)) == (expected_first, expected_count)


def test_every_prefecture_is_in_a_province_or_is_a_municipality():
    province_cities = {city for number in range(11, 66) for city in list_province_cities(f"{number}0000") or ()}
    prefectures = {city.name for city in list_cities() if city.code and city.code % 100 == 0}
    assert prefectures - province_cities == {"北京", "天津", "上海", "重庆"}


def test_nested_groups_expand_and_only_listed_places_are_explicit():
    gazetteer = Gazetteer(groups={"a": ["b", "Beijing"], "b": ["a", "1001a", "海南"], "山东": ["山东", "寿光"]})
    assert gazetteer.get_group_members("A") == ["1001A", "海口", "三亚", "三沙", "儋州", "北京"]
    assert gazetteer.resolve_explicit_names(["a"]) == ["1001A", "北京"]
    assert gazetteer.get_group_members("山东") == [*SHANDONG.split(), "寿光"]
    assert gazetteer.get_group_members("北京") is None


def test_ambiguous_station_name_requires_its_city():
    assert Gazetteer().find_place("万寿西宫").name == "1001A"
    assert Gazetteer().find_place("淄博 人民公园").name == "1631A"
    with pytest.raises(UnknownCityError, match="stations are called '人民公园'"):
        Gazetteer().find_place("人民公园")
    assert Gazetteer().find_place("马鞍山").kind == "city"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[places.a]\nlatitude = 30", "both latitude and longitude"),
        ("[places.a]\nlatitude = 116\nlongitude = 40", "places.a.latitude"),
        ('[places.a]\ncity = "Bejing"', "Did you mean 北京"),
        ("[places.a-1]\n[places.A1]", "are one name"),
        ("[places.all]", "cannot name"),
        ('[places."a/b"]', "cannot name"),
        ("[places.Shandong]", "is a province"),
        ('[places.Chaoyang]\ncity = "北京"', "lies elsewhere"),
        ('[groups]\nBeijing = ["天津"]', "is a place already"),
        ("[groups]\na = []", "is empty"),
    ],
)
def test_invalid_declaration_is_rejected(write_file, text, message):
    write_file("airq.toml", text)
    with pytest.raises(UsageError, match=message):
        load_settings()


def test_declared_place_is_imported_and_exported_like_a_city(airq, write_file, export_pm25):
    path = write_file("mine.csv", "city,date,pm25\nsite-A,2020-01-01,11\nsite-A1,2020-01-01,12\n")
    assert '[places."site-A"]' in airq("import", path)[2]
    write_file(
        "airq.toml", '[places.site-A]\n[places.site-A1]\n[places.B]\n[places.C]\n[groups]\nours = ["SITE A", "b"]'
    )
    by_name = write_file("B_2020.csv", "date,pm25\n2020-01-01,13\n")
    by_site = write_file("x.csv", "site,date,pm25\nC,2020-01-01,14\n")
    assert airq("import", path, by_name, by_site)[0] == 0
    assert export_pm25() == export_pm25("all") == {"site-A": 11, "site-A1": 12, "B": 13, "C": 14}
    assert export_pm25("ours") == {"site-A": 11, "B": 13}


def test_history_keeps_declared_positions_when_pickled(any_database, write_file):
    write_file("airq.toml", '[places.a]\nlatitude = 23\nlongitude = 113\n[places.b]\ncity = "Beijing"\n[places.c]')
    cities = resolve_selected_cities(any_database, load_settings(), ["a", "b", "c"])
    with any_database.read() as connection:
        history = pickle.loads(pickle.dumps(load_history(connection, NOW, 1, cities).until(NOW - DAY)))
    assert [history.get_place(name).position for name in history.cities] == [(23, 113), (39.905, 116.4053), None]


def test_imported_stations_are_stored_and_undone_with_their_city_mean(any_database, airq, write_file, export_pm25):
    airq("import", write_file("stations.csv", STATIONS))
    assert export_pm25() == export_pm25("all") == {"北京": 20}
    assert export_pm25("Dongsi", "楼顶", "1002A") == {"1003A": 10, "北京·楼顶": 30, "1002A": 5}
    airq("imports", "undo", 1)
    assert export_pm25("北京", "1003A", "楼顶", "1002A") == {}


def test_exported_stations_are_reimported_as_stations(airq, write_file, export_pm25, monkeypatch, tmp_path):
    airq("import", write_file("stations.csv", STATIONS))
    path = write_file("export.csv", airq("export", "observations", "--city", "楼顶", "--city", "东四")[1])
    monkeypatch.setenv("AIRQ_HOME", str(tmp_path / "elsewhere"))
    assert airq("import", path)[0] == 0
    assert (export_pm25(), export_pm25("楼顶", "东四")) == ({}, {"北京·楼顶": 30, "1003A": 10})


def test_counties_are_separate_places_and_keep_their_data_once_declared(airq, write_file, export_pm25):
    rows = "".join(
        f"淄博,{county},2023-12-27,{value}\n" for county, value in (("临淄区", 170), ("沂源县", 70), ("全市", 99))
    )
    airq("import", write_file("counties.csv", f"城市,区县,日期,PM2.5\n{rows}"))
    assert export_pm25() == {"淄博": 99}
    write_file("airq.toml", '[places."临淄区"]\ncity = "淄博"')
    assert export_pm25("临淄区", "沂源县") == {"淄博·临淄区": 170, "淄博·沂源县": 70}


def test_feed_stations_are_excluded_from_all_and_from_other_cities(feeds, any_database, export_pm25):
    fetch_stations(any_database, load_settings(), NOW)
    assert export_pm25() == export_pm25("all") == {"北京": 50}
    assert export_pm25("东四", "新站", "1002A") == {"1003A": 40, "9001A": 60, "1002A": 8}
    with any_database.read() as connection:
        assert load_history(connection, NOW, 1).cities == ("北京",)
        history = load_history(connection, NOW, 1, ["9001A"], include_other_cities=True)
    assert history.cities == ("9001A", "北京")
    assert history.get_place("9001A") == Place("9001A", None, None, 39.9, 116.4, "station", "北京", "新站")


def test_places_unknown_to_cnemc_do_not_fail_a_fetch(database, monkeypatch, write_file):
    write_file("airq.toml", "[places.site-A]")
    cities = resolve_selected_cities(database, load_settings(), ["site-A", "1001A", "胶南", "寿光", "北京"])
    with serve_mock_feeds(monkeypatch):
        fetch_cities(database, load_settings(), cities, "hourly", NOW)
    assert len(read_stored_rows(database)) == 24


@pytest.mark.parametrize(
    ("settings", "expected_stations"),
    [
        ("", {"1003A"}),
        ('cities = ["新站"]', {"1003A", "9001A"}),
        ("[places.1002A]", {"1003A", "1002A"}),
        ("[retention]\nprune_imported_stations = true", set()),
        ("[retention]\nstation_days = 200", {"1003A", "9001A", "1002A"}),
    ],
)
def test_only_unwatched_feed_stations_are_pruned(
    feeds, any_database, airq, write_file, export_pm25, settings, expected_stations
):
    airq("import", write_file("before.csv", "city,station,time,pm25\n北京,东四,2023-02-10 14:00,10\n"))
    fetch_stations(any_database, load_settings(), NOW)  # its row now takes precedence over the imported one
    later = datetime(2023, 6, 1)
    airq("import", write_file("later.csv", f"city,time,pm25\n天津,{later + HOUR},10\n"))
    write_file("airq.toml", settings)
    prune_expired_data(any_database, load_settings(), later)
    assert set(export_pm25("北京", "1003A", "9001A", "1002A")) == {"北京", *expected_stations}
    assert load_gazetteer(any_database, load_settings()).find_place("新站").name == "9001A"


@pytest.mark.parametrize(
    ("earlier_settings", "has_forecast"), [('cities = ["9001A"]', False), ("[places.9001A]", False), ("", True)]
)
def test_previously_exempt_station_is_never_pruned(
    feeds, any_database, airq, write_file, export_pm25, earlier_settings, has_forecast
):
    fetch_stations(any_database, load_settings(), NOW)
    write_file("airq.toml", earlier_settings)
    prune_expired_data(any_database, load_settings(), NOW)
    if has_forecast:
        store_forecast(any_database, make_daily_forecast(50, origin=NOW, city="9001A"))
    later = datetime(2023, 6, 1)
    airq("import", write_file("later.csv", f"city,time,pm25\n天津,{later + HOUR},10\n"))
    write_file("airq.toml", 'cities = ["天津"]')

    prune_expired_data(any_database, load_settings(), later)

    assert set(export_pm25("北京", "1003A", "9001A")) == {"北京", "9001A"}
