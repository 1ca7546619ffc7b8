"""Look-ups of the listed cities and stations."""

import subprocess
import sys
import zipfile

import pytest

from airq_core.domain.places import (
    Place,
    find_city,
    find_station,
    infer_place,
    is_background_station,
    list_cities,
    list_stations,
)
from airq_core.errors import UnknownCityError


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("北京", ["北京市", "Beijing", " BEIJING ", "bei jing", "110000", 110000, "１１００００"]),
        ("西安", ["Xi'an", "xian", "Xi’an"]),
        ("乌鲁木齐", ["Ürümqi", "Wulumuqi"]),
        ("楚雄", ["楚雄州", "楚雄彝族自治州", "532301", "532300"]),
        ("铜仁", ["铜仁地区", "铜仁市"]),
        ("甘孜", ["甘孜州", "甘孜藏族自治州"]),
        ("海南州", ["海南藏族自治州"]),
    ],
)
def test_city_is_found_by_every_spelling(name, spellings):
    assert {find_city(spelling).name for spelling in spellings} == {name}


def test_repeated_name_resolves_to_the_city_that_cnemc_reports():
    assert [find_city(name).code for name in ("朝阳", "吉林", "张家口")] == [211300, 220200, 131200]


@pytest.mark.parametrize(
    ("text", "message"),
    [("Suzhou", "苏州.* or 宿州"), ("Yulin", "玉林.* or 榆林"), ("Bejing", "Did you mean 北京"), ("", "no city")],
)
def test_ambiguous_or_unknown_name_raises_with_suggestions(text, message):
    with pytest.raises(UnknownCityError, match=message):
        find_city(text)


def test_every_city_is_found_by_name_and_code():
    for city in list_cities():
        assert find_city(city.name) == find_city(city.code or city.name) == city


def test_unlisted_city_is_inferred_with_its_short_name():
    assert infer_place("新星市") == Place("新星")


def test_stations_have_a_listed_city_and_a_background_flag():
    assert find_station("1631A").city == "淄博"
    assert find_station("9999A") is None
    assert {station.city for station in list_stations()} <= {city.name for city in list_cities()}
    assert all(is_background_station(name, "北京") for name in ("1002A", "定陵", "Dingling", "某地(对照点)"))
    assert not is_background_station("气象站", "淄博")  # only another city's station of this name is one


def test_every_archive_column_is_a_listed_city(shared):
    with zipfile.ZipFile(shared / "data" / "china_cities_2023.zip") as archive:
        columns = archive.read("china_cities_20230101.csv").decode().splitlines()[0].split(",")[3:]
    assert len({find_city(column) for column in columns}) == len(columns) - 3  # three places have two columns


def test_cities_load_without_pandas():
    script = "import sys, airq_core.domain.places as p; p.find_city('Beijing'); sys.exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
