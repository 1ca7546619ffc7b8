"""Exports of weather providers. The expected values are converted by hand from the providers' documented units."""

import math
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.options import ImportOptions
from airq_core.sources.imports.importer import import_paths
from tests.sources.files.reading import extract_column_flags, read_fixture, read_values

METEOSTAT_WITHOUT_ZONE = "time,temp,dwpt,rhum,pres,coco\n2024-07-01 01:00:00,26.0,19.3,67,1003.8,8\n"


def test_meteostat_has_no_pollutant_and_no_surface_pressure():
    weather = read_fixture("meteostat_hourly_济南.csv", kind="weather")
    assert read_fixture("meteostat_hourly_济南.csv") == {}
    assert weather["济南", "2024-07-01T09"] == {
        "temperature": 26.0,
        "dew_point": 19.3,
        "humidity": 67,
        "precipitation": 1.2,
        "wind_speed": 5.0,
        "wind_direction": 200,
    }


def test_meteostat_hours_need_a_time_zone():
    with pytest.raises(UnreadableFileError, match="states no time zone") as refusal:
        read_values(METEOSTAT_WITHOUT_ZONE, kind="weather")
    results = [
        read_values(METEOSTAT_WITHOUT_ZONE, kind="weather", columns=dict([flag]))
        for flag in extract_column_flags(refusal.value)
    ]
    assert [list(result) for result in results] == [[("北京", "2024-07-01T09")], [("北京", "2024-07-01T01")]]


def test_meteostat_days_need_no_time_zone():
    content = "date,tavg,wspd,wpgt,pres,tsun\n2024-07-01 00:00:00,26.0,7.2,,1003.8,90\n"
    expected = {"temperature": 26, "wind_speed": 2, "sunshine": 1.5}
    assert read_values(content, kind="weather") == {("北京", "2024-07-01"): expected}


@pytest.mark.parametrize(
    ("stored_month", "stored_pressure", "is_refused"),
    [
        pytest.param(1, 1005, True, id="lower on the same days"),
        pytest.param(1, 1024, False, id="equal on the same days"),
        pytest.param(7, 840, True, id="plateau in the current season"),
        pytest.param(7, 995, False, id="lowland in the current season"),
    ],
)
def test_trimmed_meteostat_pressure_is_compared_with_any_stored_source(
    database, home, tmp_path, stored_month, stored_pressure, is_refused
):
    def import_lines(lines, **columns):
        path = tmp_path / "济南.csv"
        path.write_text("\n".join(lines), "utf-8")
        return import_paths(database, home, [path], datetime(2024, 7, 10), ImportOptions(columns=columns))

    days = (11, 12, 13)
    forecast = [f"wrf,2024-{stored_month}-09 08:00,2024-{stored_month}-{day},{stored_pressure}" for day in days]
    import_lines(["model,issued_at,valid_at,pressure", *forecast])
    trimmed = ["time,temp,pres", *(f"2024-01-{day},1.5,1026" for day in days)]

    summary = import_lines(trimmed)

    assert bool(summary.refused_files) == is_refused
    message = "".join(summary.format_refusals()) if is_refused else summary.format_report()
    assert sorted(extract_column_flags(message)) == [("pres", "ignore"), ("pres", "pressure")]
    declared = import_lines(trimmed, pres="pressure")
    assert not declared.refused_files
    assert not declared.diagnostics.notes


@pytest.mark.parametrize("columns", [{}, {"t2m": "temperature (k)"}])
def test_era5_time_series_is_in_utc_and_si_units(columns):
    weather = read_fixture("era5_point_济南.csv", kind="weather", columns=columns)
    expected = {"temperature": 26.5, "wind_speed": 2, "wind_direction": 0, "precipitation": 1.2}
    assert weather["济南", "2024-07-01T09"] == expected | {"boundary_layer_height": 610}


def test_era5_is_detected_with_a_retyped_header_and_a_missing_first_value():
    content = "Valid Time,T2m,Latitude,Longitude\n2024-07-01 00:00,NaN,40,116\n2024-07-01 01:00,299.65,40,116\n"
    assert read_values(content, kind="weather") == {("北京", "2024-07-01T09"): {"temperature": 26.5}}


@given(st.integers(0, 359), st.integers(1, 30))
def test_wind_components_give_the_direction_of_origin(direction, speed):
    eastward = -speed * math.sin(math.radians(direction))
    northward = -speed * math.cos(math.radians(direction))
    content = f"valid_time,v10,u10,t2m\n2024-07-01 01:00,{northward:.9f},{eastward:.9f},300\n"
    (values,) = read_values(content, kind="weather").values()
    assert (values["wind_speed"], values["wind_direction"]) == (speed, direction)


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("valid_time,t2m,latitude,longitude\n2024-07-01 09:00,26.5,40,116\n", {}),
        ("time,temperature,blh,latitude,longitude\n2024-07-01 09:00,26.5,600,40,116\n", {}),
        ("valid_time,t2m\n2024-07-01 09:00,299.65\n", {"valid_time": "time (UTC+8)"}),
    ],
)
def test_converted_tables_with_ecmwf_names_stay_in_beijing_time(content, columns):
    assert read_values(content, kind="weather", columns=columns)["北京", "2024-07-01T09"]["temperature"] == 26.5


def test_isd_lite_is_in_utc_and_tenths():
    weather = read_fixture("noaa_isd_lite_济南.txt", kind="weather")
    expected = {"temperature": -2.5, "dew_point": -9.8, "wind_speed": 2, "wind_direction": 180}
    assert weather["济南", "2024-01-10T08"] == expected
    assert weather["济南", "2024-01-10T17"] == {"temperature": 2.1, "wind_speed": 1, "wind_direction": 20}


@pytest.mark.parametrize(("cell", "expected"), [(-1, 0), (12, 1.2)])
def test_isd_lite_precipitation_is_in_tenths_and_a_trace_is_zero(cell, expected):
    content = f"2024 01 10 00    -1   -98 10274   180    20     0{cell:6} -9999\n"
    (values,) = read_values(content, kind="weather").values()
    assert (values["temperature"], values["precipitation"]) == (-0.1, expected)


def test_isd_lite_precipitation_over_six_hours_is_spread():
    weather = read_fixture("noaa_isd_lite_济南.txt", kind="weather")
    assert [weather["济南", f"2024-01-10T{hour:02d}"]["precipitation"] for hour in range(9, 15)] == [0.2] * 6
    assert weather["济南", "2024-01-10T14"]["temperature"] == 4.4


def test_gsod_is_converted_from_us_units():
    weather = read_fixture("noaa_gsod_winter_济南.csv", kind="weather")
    expected = {"temperature": 0, "temperature_max": 5, "dew_point": -10, "wind_speed": 2, "pressure": 1006.1}
    assert weather["济南", "2024-01-10"] == pytest.approx(expected | {"precipitation": 0}, abs=0.01)
    assert weather["济南", "2024-01-11"]["precipitation"] == 2.54
    assert weather["济南", "2024-01-12"] == {"temperature": -2, "temperature_max": 3, "pressure": 998.5}


def test_open_meteo_daily_columns_give_means_and_sums():
    values = read_fixture("openmeteo_daily_济南.csv", kind="weather")["济南", "2024-07-03"]
    expected = {"temperature": 25.3, "temperature_max": 28.9, "humidity": 84, "precipitation": 12.4, "sunshine": 2.5}
    assert values == expected | {"wind_speed": 5, "wind_direction": 40, "radiation": 150}


@pytest.mark.parametrize("variant", ["quoted_semicolons", "no_comments", "resaved_commas", "resaved_semicolons"])
def test_rp5_variants_are_converted_to_stored_units(variant):
    weather = read_fixture(f"rp5_{variant}_北京.csv", kind="weather")
    expected = {"temperature": 3.5, "dew_point": -12.4, "humidity": 30, "pressure": 1019.9}
    expected |= {"wind_speed": 4, "wind_direction": 315}
    assert weather["北京", "2024-01-15T14"] == pytest.approx(expected, abs=0.05)


def test_rp5_dates_start_with_the_day():
    content = "Local time in Beijing (airport);T;P0;U;DD;Ff\n"
    content += "05.01.2024 14:00;3;765;30;Wind blowing from the east-northeast;4\n"
    assert read_values(content, kind="weather")["北京", "2024-01-05T14"]["wind_direction"] == 67.5
