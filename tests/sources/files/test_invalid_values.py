"""Files with fill values, placeholder zeros, other units and other pressure levels."""

import pytest

from airq_core.errors import UnreadableFileError
from airq_core.sources.files.diagnostics import ImportDiagnostics
from tests.sources.files.reading import (
    FIXTURE_DIRECTORY,
    extract_column_flags,
    load_stored_rows,
    read_fixture,
    read_values,
)

JULY_WEATHER = {"temperature": 27.5, "wind_speed": 5, "wind_direction": 190, "radiation": 250, "precipitation": 0}
JANUARY_WEATHER = {"temperature": 0, "temperature_max": 5, "dew_point": -10}


@pytest.mark.parametrize(
    ("name", "kind", "time", "expected"),
    [
        ("forecast_kmh_mj_in_heading.csv", "weather forecasts", "2024-07-02", JULY_WEATHER),
        ("observed_fahrenheit_in_title.csv", "weather", "2024-01-10", JANUARY_WEATHER | {"humidity": 48}),
    ],
)
def test_declared_units_are_converted(name, kind, time, expected):
    assert read_fixture(name, kind=kind)["济南", time] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "kind", "time", "expected"),
    [
        ("forecast_kmh_mj_unmarked.csv", "weather forecasts", "2024-07-02", JULY_WEATHER),
        ("forecast_o3_ppm_unmarked.csv", "pollutant forecasts", "2024-07-02T10", {"pm25": 38, "no2": 22, "o3": 60.8}),
        ("observed_fahrenheit_unmarked.csv", "weather", "2024-01-10", JANUARY_WEATHER | {"humidity": 48}),
        (
            "forecast_rain_running_total.csv",
            "weather forecasts",
            "2024-07-01T12",
            {"temperature": 25.9, "precipitation": 1.2},
        ),
    ],
)
def test_the_flags_of_one_refusal_give_the_right_values(name, kind, time, expected):
    with pytest.raises(UnreadableFileError) as refusal:
        read_fixture(name, kind=kind)
    rows = read_fixture(name, kind=kind, columns=dict(extract_column_flags(refusal.value)))
    assert rows["济南", time] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("forecast_weather_all_zero.csv", "Every value is zero"),
    ],
)
def test_values_that_no_unit_explains_are_refused_without_a_flag(name, message):
    with pytest.raises(UnreadableFileError, match=message) as refusal:
        read_fixture(name, kind="weather forecasts")
    assert extract_column_flags(refusal.value) == []


def test_one_refusal_names_pollutant_and_weather_columns():
    text = "\n".join(["date,so2,temperature", *(f"2024-01-1{day},0.01{day},27{day}" for day in range(4))])
    with pytest.raises(UnreadableFileError) as refusal:
        read_values(text)
    assert extract_column_flags(refusal.value) == [("so2", "so2 (mg/m3)"), ("temperature", "temperature (K)")]


def test_an_unknown_unit_is_not_replaced_by_a_guess():
    with pytest.raises(UnreadableFileError) as refusal:
        read_values("date,radiation (langley)\n2024-07-01,500")
    assert extract_column_flags(refusal.value) == [("radiation (langley)", "radiation (UNIT)")]


def test_forecast_fill_values_are_masked_and_counted():
    diagnostics = ImportDiagnostics()
    rows = read_fixture("forecast_fill_values.csv", kind="pollutant forecasts", diagnostics=diagnostics)
    assert [rows["济南", f"2024-01-11T0{hour}"] for hour in (2, 3, 4)] == [
        {"pm10": 134, "o3": 18, "no2": 53},
        {"pm25": 88, "o3": 17, "no2": 54},
        {"pm25": 91, "pm10": 141, "no2": 56},
    ]
    assert diagnostics.masked_values.total() == 3


@pytest.mark.parametrize("name", ["co_9999_in_ug.csv", "co_9999_in_ug_daily.csv"])
def test_fill_values_are_found_before_conversion(name):
    assert [row.get("co") for row in read_fixture(name, kind="observations").values()] == [0.8, 0.9, None, 0.8]


@pytest.mark.parametrize("directory", ["two_pressures_forecast", "two_pressures_observed"])
@pytest.mark.parametrize(
    "commands", [[["station", "sea_level"]], [["sea_level", "station"]], [["station"], ["sea_level"]]]
)
def test_sea_level_pressure_is_refused_beside_surface_pressure(airq, directory, commands):
    for names in commands:
        outcome = airq("import", *(FIXTURE_DIRECTORY / directory / f"{name}_pressure.csv" for name in names))
    assert outcome.status == 1
    assert "Refused sea_level_pressure.csv: Its column for pressure in 济南 is 21 hPa above" in outcome.messages
    exported = airq("export", "weather", "--city", "济南").output
    assert "1005.2" in exported
    assert "1026.2" not in exported


def test_stored_sea_level_pressure_is_named_and_can_be_undone(airq, database):
    directory = FIXTURE_DIRECTORY / "two_pressures_observed"
    airq("import", directory / "sea_level_pressure.csv")
    outcome = airq("import", directory / "station_pressure.csv")
    assert "21 hPa below what is stored" in outcome.messages
    assert "undo their import" in outcome.messages
    airq("imports", "undo", 1)
    assert airq("import", directory / "station_pressure.csv").status == 0
    assert load_stored_rows(database, "weather")["pressure"].tolist() == [1005.2, 1004.4, 1003.2, 1003.7, 1004.6]


@pytest.mark.parametrize(("heading", "flags"), [("气压 (hPa)", []), ("slp", ["--column", "slp=pressure"])])
def test_pressure_refusal_suggests_a_flag_with_the_original_heading(airq, tmp_path, heading, flags):
    directory = FIXTURE_DIRECTORY / "two_pressures_observed"
    path = tmp_path / "sea_level.csv"
    path.write_text((directory / "sea_level_pressure.csv").read_text("utf-8").replace("pressure", heading), "utf-8")
    airq("import", directory / "station_pressure.csv")

    outcome = airq("import", path, *flags)

    assert extract_column_flags(outcome.messages) == [(heading, "ignore")]
    assert airq("import", path, "--column", f"{heading}=ignore").status == 0
