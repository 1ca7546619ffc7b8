"""Tables with a numerical model's names, wind components and running totals, and with weather that is not read."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airq_core.errors import UnreadableFileError
from tests.sources.files.reading import extract_column_flags, read_fixture, read_values

ERA5_HEADER = "valid_time,latitude,longitude,number,t2m,tp\n"


def read_rain(content, kind="weather forecasts", **options):
    return [values.get("precipitation") for values in read_values(content, kind=kind, **options).values()]


def get_refusal(content):
    with pytest.raises(UnreadableFileError) as refusal:
        read_values(content)
    return str(refusal.value)


@pytest.mark.parametrize(
    "headings", ["U10,V10", "u,v", "u_wind,v_wind", "纬向风,经向风", "10m_u_component_of_wind,10v"]
)
def test_wind_components_are_read_under_their_usual_names(headings):
    weather = read_values(f"时间,{headings}\n2024-07-01 09:00,3,4\n2024-07-01 10:00,-9999,4\n", kind="weather")
    assert weather == {("北京", "2024-07-01T09"): {"wind_speed": 5, "wind_direction": 216.87}}


def test_wrf_table_is_in_utc_and_the_models_units():
    content = "# Source: our own\nTimes,T2,Q2,PSFC,PBLH,SWDOWN\n2024-07-01_03:00:00,301.15,0.012,98900,900,620\n"
    expected = {"temperature": 28, "dew_point": 16.5, "humidity": 49.5, "pressure": 989}
    expected |= {"boundary_layer_height": 900, "radiation": 620}
    assert read_values(content, kind="weather") == {("北京", "2024-07-01T11"): pytest.approx(expected, abs=0.15)}


def test_converted_values_under_a_models_names_are_not_converted_again():
    weather = read_values("time,T2,PSFC\n2024-07-01 11:00,28,989\n", kind="weather")
    assert weather == {("北京", "2024-07-01T11"): {"temperature": 28, "pressure": 989}}


def test_raw_values_under_a_plain_time_need_its_zone():
    assert "states no time zone" in get_refusal("time,T2,U10,V10\n2024-07-01 03:00,301.15,3,4\n")


def test_each_issue_of_a_running_total_starts_afresh():
    weather = read_fixture("forecast_rain_RAINNC.csv", kind="weather forecasts")
    rain = {time[8:]: values["precipitation"] for (_, time), values in weather.items() if values["precipitation"]}
    expected = {"01T11": 0.4, "01T12": 1.2, "01T13": 2.5, "01T14": 0.9, "01T15": 0.2}
    assert rain == expected | {"02T12": 0.8, "02T13": 1.2, "02T14": 0.5}


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), min_size=2, max_size=20), st.randoms())
def test_parts_of_a_total_in_any_row_order_give_each_steps_rain(amounts, random):
    totals = [map(sum, zip(*amounts[: step + 1], strict=True)) for step in range(len(amounts))]
    lines = [f"2024-07-01 08:00,{3 * step + 3},25,{','.join(map(str, total))}" for step, total in enumerate(totals)]
    random.shuffle(lines)
    assert read_rain("\n".join(["init_time,lead,T2,RAINC,RAINNC", *lines, ""])) == list(map(sum, amounts))


def test_total_at_a_late_first_lead_is_missing():
    content = "init_time,lead,T2,RAINNC\n2024-07-01 08:00,24,25,30\n2024-07-01 08:00,25,25,31\n"
    assert read_rain(content) == [None, 1]


def test_era5_precipitation_that_falls_is_hourly():
    content = ERA5_HEADER + "2024-07-01 01:00,40,116,0,299.65,0.002\n2024-07-01 02:00,40,116,0,299.65,0.001\n"
    assert read_rain(content, "weather") == [2, 1]


def test_era5_precipitation_that_may_be_a_total_offers_both_readings():
    content = ERA5_HEADER + "2024-07-01 01:00,40,116,0,299.65,0.002\n2024-07-01 02:00,40,116,0,299.65,0.003\n"
    flags = extract_column_flags(get_refusal(content))
    assert [read_rain(content, "weather", columns=dict([flag])) for flag in flags] == [[2, 3], [2, 1]]


def test_one_refusal_names_unread_wind_and_rain_and_a_wrong_unit():
    lines = [f"2024-07-0{day},30{day},4,12" for day in (1, 2, 3)]
    content = "\n".join(["date,temperature,wind_at_mast,rain_6h", *lines, ""])
    flags = extract_column_flags(get_refusal(content))
    assert {heading for heading, _ in flags} == {"temperature", "wind_at_mast", "rain_6h"}
    accepted = {heading: meaning for heading, meaning in flags if meaning != "MEANING"}
    assert read_values(content, kind="weather", columns=accepted)["北京", "2024-07-01"] == {"temperature": 27.85}


def test_one_wind_component_is_refused():
    assert "'U10' is one component" in get_refusal("时间,气温,U10\n2024-07-01 09:00,25,3\n")
