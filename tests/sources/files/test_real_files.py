"""Real files, compared with values that were read manually or with pandas."""

import zipfile

import pandas as pd
import pytest

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.reader import read_archive_day
from tests.sources.files.reading import load_stored_rows, read_values


@pytest.fixture
def read_real_file(shared):
    return lambda name: read_values((shared / "data" / "files" / name).read_bytes(), name)


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("tianqihoubao_gbk_武汉.csv", ("武汉", "2013-10-28"), {"pm25": 140, "so2": 88, "co": 2.02}),
        ("aqistudy_fields_南京.csv", ("南京", "2014-01-01"), {"pm25": 134, "pm10": 248, "co": 1.9}),
    ],
)
def test_daily_tables_give_the_expected_values(read_real_file, name, key, expected):
    assert read_real_file(name)[key].items() >= expected.items()


def test_stations_in_rows_are_averaged(read_real_file, shared):
    table = pd.read_csv(shared / "data" / "files" / "stations_hourly_淄博.csv").drop_duplicates()
    means = table.groupby(["Date", "Hour"])["PM2.5"].mean().tolist()
    assert [values["pm25"] for values in read_real_file("stations_hourly_淄博.csv").values()] == pytest.approx(
        means, abs=1e-3
    )


def test_stations_in_columns_are_averaged(read_real_file, shared):
    table = pd.read_csv(shared / "data" / "files" / "china_sites_20150530.csv").query("type == 'PM10' and hour == 0")
    zibo = table[[f"{code}A" for code in range(1631, 1637)]].iloc[0]
    assert read_real_file("china_sites_20150530.csv")["淄博", "2015-05-30T00"]["pm10"] == pytest.approx(
        zibo[zibo > 0].mean(), abs=1e-3
    )


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("monthly_gbk_淄博.csv", "monthly means"),
        ("us_index_wuhan.csv", "index values"),
        ("shifted_header_上海.csv", "off their headers"),
        ("pasted_side_by_side.CSV", "repeated columns"),
    ],
)
def test_mislabelled_files_are_refused(read_real_file, name, message):
    with pytest.raises(UnreadableFileError, match=message):
        read_real_file(name)


def test_daily_files_of_thirty_cities_match_pandas(airq, shared, database):
    assert airq("import", shared / "data" / "daily", shared / "data" / "daily_weather.csv").status == 0
    expected = pd.concat(pd.read_csv(path) for path in (shared / "data" / "daily").iterdir())
    stored = load_stored_rows(database)
    assert stored["city"].nunique() == load_stored_rows(database, "weather")["city"].nunique() == 30
    for name, heading in (("pm25", "PM2.5"), ("co", "CO"), ("o3", "O3_8h")):
        assert stored[name].count() == (expected[heading] > 0).sum()
        assert stored[name].sum() == pytest.approx(expected[heading].sum())


def test_beijing_multi_site_means_match_pandas(airq, shared, database):
    path = shared / "data" / "beijing_sites_2013_2017.zip"
    assert airq("import", path).status == 0
    with zipfile.ZipFile(path) as archive:
        first_rows = pd.concat(
            pd.read_csv(archive.open(name), nrows=1) for name in archive.namelist() if "Dingling" not in name
        )
    stored = load_stored_rows(database).iloc[0]
    assert [stored["pm25"], stored["co"]] == pytest.approx(
        [first_rows["PM2.5"].mean(), first_rows["CO"].mean() / 1000], abs=1e-3
    )
    assert load_stored_rows(database, "weather")["temperature"][0] == pytest.approx(first_rows["TEMP"].mean(), abs=1e-3)


def test_the_dust_storm_of_march_2023_is_kept(shared):
    with zipfile.ZipFile(shared / "data" / "china_cities_2023.zip") as archive:
        table = read_archive_day(archive.read("china_cities_20230322.csv"))
    assert table.query("city == '北京'")["pm10"].max() == 1667
    assert table["city"].nunique() > 330
