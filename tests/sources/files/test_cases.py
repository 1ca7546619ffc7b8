"""Small inputs in the shapes of public files, imported through the command line."""

import csv
import io
import zipfile

import pytest


@pytest.fixture
def import_case(shared, airq):
    return lambda name, *flags: airq("import", shared / "data" / "cases" / name, *flags)


def export_row(airq, city, time, table="observations"):
    """Return the one row of `airq export TABLE` for `city` at `time`, which is hourly if it contains a T."""
    resolution = "hourly" if "T" in time else "daily"
    time_column = "observed_at" if table == "observations" else "valid_at"
    rows = csv.DictReader(io.StringIO(airq("export", table, "--city", city).output.lstrip("\ufeff")))
    (match,) = [row for row in rows if row[time_column].startswith(time) and row["resolution"] == resolution]
    return match


@pytest.mark.parametrize(
    ("name", "flags", "city", "time", "expected"),
    [
        ("kdd_utc_time_北京.csv", [], "北京", "2018-02-01T08", {"pm25": "65"}),
        ("kdd_background_suffix_北京.csv", [], "北京", "2018-02-01T08", {"pm25": "65"}),
        ("five_cities_ShanghaiPM.csv", ["--column", "PM_US Post=pm25"], "上海", "2014-03-01T00", {"pm25": "51"}),
        ("long_o3_heading_广州.csv", [], "广州", "2020-08-04", {"o3": "200"}),
        ("two_sites", ["--city", "广州"], "广州", "2020-08-01", {"pm25": "20"}),
        ("two_sites", ["--city", "广州"], "广州·监测点A2", "2020-08-01", {"pm25": "30"}),
        ("counties_淄博.csv", [], "淄博·沂源县", "2023-12-27", {"pm25": "70"}),
        ("shikuang_biaokuang_淄博.csv", [], "淄博", "2023-01-05T01", {"pm25": "80", "pm10": "120"}),
        ("sentinel_北京.csv", [], "北京", "2023-12-01T03", {"flagged": "pm25"}),
        ("sentinel_北京.csv", [], "北京", "2023-12-01T05", {"flagged": "pm10"}),
        ("daily_mean_o3_stations_北京.csv", [], "北京", "2016-07-01", {"o3": "", "pm25": "41.5"}),
        ("mixed_co", ["--co-unit", "ug"], "北京", "2014-01-01", {"co": "1.5"}),
        ("mixed_co", ["--co-unit", "ug"], "天津", "2014-01-01", {"co": "2.3"}),
        (
            "gases_mg",
            ["--column", "SO2=so2 (mg/m3)", "--column", "NO2=no2 (mg/m3)", "--column", "O3_8h=o3_8h (mg/m3)"],
            "北京",
            "2014-06-30",
            {"aqi": "179"},
        ),
    ],
)
def test_observation_files_give_the_expected_values(import_case, airq, name, flags, city, time, expected):
    assert import_case(name, *flags).status == 0
    assert export_row(airq, city, time).items() >= expected.items()


@pytest.mark.parametrize(
    ("name", "table", "time", "expected"),
    [
        ("cmaq_forecast.csv", "guidance", "2023-12-27", {"model": "cmaq", "issued_at": "2023-12-25T08:00:00+08:00"}),
        ("济南_CMAQ预报.csv", "guidance", "2023-12-28", {"pm25": "210", "issued_at": "2023-12-25T23:59:00+08:00"}),
        ("wrf_forecast.csv", "weather", "2023-12-27T09", {"temperature": "-2", "model": "weather"}),
    ],
)
def test_forecast_files_are_stored_as_guidance(import_case, airq, name, table, time, expected):
    outcome = import_case(name)
    assert (outcome.status, "Observations" in outcome.output) == (0, False)
    assert export_row(airq, "济南", time, table).items() >= expected.items()


def test_precipitation_is_preferred_to_rain(import_case, airq):
    import_case("openmeteo_rain_and_precipitation_杭州.csv")
    assert export_row(airq, "杭州", "2024-05-01T09", "weather")["precipitation"] == "0.7"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("archive_in_mg.csv", "unit"),
        ("gases_mg", "unit"),
        ("five_cities_ShanghaiPM.csv", "'PM_US Post', which holds '51'"),
        ("tianqihoubao_weather_北京.csv", "'气温' holds '12℃/-1℃'"),
        ("stray_XFD5000_北京.xlsx", "stray cell"),
    ],
)
def test_invalid_files_are_refused_and_store_nothing(import_case, name, message):
    outcome = import_case(name)
    assert (outcome.status, message in outcome.messages, "Nothing was stored" in outcome.output) == (1, True, True)


def test_summary_reports_masked_values_and_unread_columns(import_case):
    assert "skipped" not in import_case("quotsoft_pair").output
    assert "Values set aside: 4" in import_case("flags_淄博.csv").output
    assert "24-hour mean, as its fractions show" in import_case("daily_mean_o3_stations_北京.csv").output


def test_audited_flag_outranks_the_archive(import_case, airq, shared, tmp_path):
    with zipfile.ZipFile(shared / "data" / "china_cities_2023.zip") as archive:
        airq("import", archive.extract("china_cities_20230408.csv", tmp_path))
    assert "0 new, 0 changed, 0 unchanged, 1 kept beside" in import_case("济南_审核后.csv").output
    assert export_row(airq, "济南", "2023-04-08")["pm25"] != "30"
    import_case("济南_审核后.csv", "--audited")
    assert export_row(airq, "济南", "2023-04-08")["pm25"] == "30"
