"""Live responses get the same validation as files."""

import numpy as np
import pytest

from airq_core.errors import FeedError
from airq_core.sources.cnemc.parsing import parse_city_rows
from airq_core.sources.open_meteo.fetching import fetch_cams, fetch_weather
from tests.sources.open_meteo.helpers import NOW, load_stored_guidance, make_settings
from tests.support.mock_open_meteo import WEATHER_VALUES


def replace_values(service, **variables):
    """Make the mock service repeat these patterns of values over all hours."""

    def edit_response(_, content):
        hourly = content["hourly"]
        hourly.update({name: np.resize(values, len(hourly["time"])).tolist() for name, values in variables.items()})

    service.inject_fault = edit_response


def test_fill_values_in_weather_are_missing_and_not_zero(database, service):
    replace_values(service, precipitation=[-9999, 0.5], surface_pressure=[9.97e36, 1001])
    assert fetch_weather(database, make_settings(), ["济南"], NOW) == []
    rows = load_stored_guidance(database)[["precipitation", "pressure"]].to_numpy()
    np.testing.assert_equal(rows[:2], [[np.nan, np.nan], [0.5, 1001]])


def test_fill_values_in_cams_are_found_before_conversion(database, service):
    replace_values(service, carbon_monoxide=[850, 9999], pm10=[120, 9999])
    assert fetch_cams(database, make_settings(), ["济南"], NOW) == []
    table = load_stored_guidance(database)
    assert table["co"].dropna().unique().tolist() == [0.85]
    assert table["pm10"].max() == 120


def test_an_optional_variable_in_another_unit_is_dropped(database, service):
    replace_values(service, ozone=[0.03, 0.05])
    assert fetch_cams(database, make_settings(), ["济南"], NOW) == []
    assert load_stored_guidance(database)["o3"].isna().all()


@pytest.mark.parametrize("variables", [{"temperature_2m": [280, 281, 282]}, dict.fromkeys(WEATHER_VALUES, (0,))])
def test_a_response_with_invalid_required_values_is_rejected(database, service, variables):
    replace_values(service, **variables)
    (problem,) = fetch_weather(database, make_settings(), ["济南"], NOW)
    assert "sent invalid values: temperature_2m is" in problem
    assert load_stored_guidance(database).empty


def test_a_cnemc_response_in_another_unit_is_rejected():
    values = {"PM2_5": "40", "PM10": "64", "SO2": "4", "NO2": "0.03", "CO": "0.5", "O3": "9"}
    rows = [values | {"TimePoint": f"2026-11-09T{hour}:00:00"} for hour in range(10, 20)]
    with pytest.raises(FeedError, match=r"no2 is usually 0\.03"):
        parse_city_rows(rows, "济南", "hourly")
