"""Contributions, analogs and scenarios through the commands, the API and the pages, with a model of known form."""

import shutil
from io import StringIO
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from airq_core.aqi.dust import PM10_INDEX
from airq_core.clock import DAY, HOUR
from airq_core.domain.forecast import AQI_INDEX
from airq_core.forecasting.issuing import issue_forecasts
from airq_core.models.registry import MEMBERS
from airq_core.settings.root import Settings, load_settings
from airq_core.store.database import Database
from tests.operations.database_contents import read_all_rows
from tests.support.wind_model import (
    CITIES,
    ORIGIN,
    TODAY,
    WindModel,
    populate_wind_installation,
    register_wind_model,
    store_wind_forecast,
)
from tests.web.scene import MARKUP, get_visible_text

AS_OF = "2023-02-10T09:00"
ISSUED_PM25 = [80, 80, 120, 40, 80, 80, 80, 80, 80, 80]  # of 石家庄


@pytest.fixture(scope="module")
def installation_file(tmp_path_factory, migrated_file):
    path = shutil.copy(migrated_file, tmp_path_factory.mktemp("explanations"))
    with patch.dict(MEMBERS), pytest.MonkeyPatch.context() as monkeypatch, Database(f"sqlite:///{path}") as database:
        register_wind_model(monkeypatch)
        populate_wind_installation(database)
    return path


@pytest.fixture
def installation(installation_file, home, monkeypatch):
    register_wind_model(monkeypatch)
    home.mkdir()
    shutil.copy(installation_file, home)
    with Database(load_settings().database) as database:
        yield database


@pytest.fixture
def client(installation, create_client):
    return create_client(installation, ORIGIN + HOUR)


def read_csv(result):
    assert result.status == 0, result.messages
    return pd.read_csv(StringIO(result.output))


def run_scenario_command(airq, *options):
    """Return the daily PM2.5 of 石家庄 that `airq scenario` writes."""
    table = read_csv(airq("scenario", "--city", "石家庄", "--as-of", AS_OF, *options))
    return table.query("variable == 'pm25'")["value"].tolist()


def test_exported_contributions_match_the_formula_and_sum_to_the_published_values(installation, airq):
    table = read_csv(airq("export", "contributions", "--city", "河北"))
    published = read_csv(airq("export", "forecasts", "--model", "published"))

    assert list(table) == ["city", "origin", "valid_at", "lead", "variable", "factor", "value"]
    calm_day = table.query("city == '石家庄' and variable == 'pm25' and lead == 2").set_index("factor")["value"]
    assert calm_day[calm_day != 0].to_dict() == {"baseline": 60, "local": 20, "weather": 40}
    key = ["city", "origin", "valid_at", "variable"]
    sums = table.groupby(key)["value"].sum()
    pd.testing.assert_series_equal(sums, published.set_index(key)["value"].sort_index())


def test_fallback_is_attributed_to_the_usual_level_and_the_local_air(any_database, monkeypatch, airq):
    register_wind_model(monkeypatch)
    monkeypatch.setattr(WindModel, "predict", lambda *arguments: 1 / 0)
    populate_wind_installation(any_database)

    table = read_csv(airq("export", "contributions", "--city", "石家庄"))
    observed = read_csv(airq("export", "observations", "--city", "石家庄"))

    parts = table.query("variable == 'pm25' and lead == 1").set_index("factor")["value"]
    usual_pm25 = observed["pm25"].tail(30).mean()
    assert parts[parts != 0].to_dict() == pytest.approx({"baseline": usual_pm25, "local": 100 - usual_pm25}, abs=0.06)


def test_failed_attribution_does_not_stop_the_forecast(installation, monkeypatch, airq):
    monkeypatch.setattr(WindModel, "predict_ablated", lambda *arguments: 1 / 0)

    result = issue_forecasts(installation, Settings(), CITIES, "daily", ORIGIN + HOUR, ORIGIN + HOUR)

    assert (result.new_cities, result.fallbacks) == (CITIES, {})
    table = read_csv(airq("export", "contributions", "--city", "石家庄", "--start", AS_OF))
    parts = table.query("variable == 'pm25' and lead == 2").set_index("factor")["value"]
    assert parts["baseline"] + parts["other"] == pytest.approx(120)


def test_what_the_dust_model_adds_is_named_dust(installation, monkeypatch, airq):
    def add_dust_tomorrow(forecast, *arguments):
        forecast.value[:, :, 1, [PM10_INDEX, AQI_INDEX]] += 300, 150

    monkeypatch.setattr("airq_core.forecasting.publication.add_dust", add_dust_tomorrow)
    issue_forecasts(installation, Settings(), CITIES, "daily", ORIGIN + HOUR, ORIGIN + HOUR)

    table = read_csv(airq("export", "contributions", "--city", "石家庄", "--start", AS_OF))

    dust = table.query("factor == 'dust' and value != 0").set_index(["lead", "variable"])["value"]
    assert dust.to_dict() == {(1, "pm10"): 300, (1, "aqi"): 150}


def test_command_api_and_page_give_the_same_sentence_in_both_languages(client, airq):
    # The AQI of PM2.5 at 60, 80, 100 and 120 is 82, 107, 132 and 158, so the weather's Shapley value is 50.5.
    sentences = {
        "en": "AQI 158 is above the usual 82, mainly because of unfavourable weather (+50), then high levels",
        "zh": "预报 AQI 158，高于常态水平（82），主要原因是气象条件不利（+50），其次是本地前期浓度偏高",
    }
    for language, sentence in sentences.items():
        parameters = {"city": "石家庄", "lang": language}
        page = get_visible_text(client.get("/why", params=parameters))

        assert sentence in client.get("/api/v1/explanations", params=parameters).json()["items"][2]["sentence"]
        assert sentence in airq("explain", "--city", "石家庄", "--as-of", AS_OF, "--lang", language).output
        assert sentence in page
        assert sentence in get_visible_text(client.get("/cities/石家庄", params={"lang": language}))
        assert {"en": "not a source apportionment", "zh": "不是污染来源解析"}[language] in page


def test_region_is_the_mean_of_its_cities(client):
    items = client.get("/api/v1/explanations?city=河北&lang=en").json()["items"]

    assert items[2]["aqi"] == (158 + 132) / 2
    assert items[2]["sentence"].startswith("The cities' mean AQI of 145 is above the usual")
    assert "Each city on 12 Feb" in get_visible_text(client.get("/why?city=河北"))


@pytest.mark.parametrize("path", ["why", "analogs", "scenario"])
def test_pages_show_nothing_that_was_issued_after_at(client, path):
    assert 'class="chart' in client.get(f"/{path}?city=河北").text
    assert "None had been issued" in get_visible_text(client.get(f"/{path}?city=河北&at=2023-02-10T07:59"))


@pytest.mark.parametrize("path", ["contributions", "explanations", "analogs", "scenario"])
def test_api_rows_have_the_described_columns_and_honour_at(client, path):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    columns = schemas[f"{path.removesuffix('s').title()}Row"]["properties"]

    assert set(client.get(f"/api/v1/{path}?city=河北").json()["items"][0]) == set(columns)
    assert client.get(f"/api/v1/{path}?city=河北&at=2023-02-10T07:59").json() == {"items": [], "next": None}


def test_analogs_end_before_the_origin(client):
    items = client.get("/api/v1/analogs?city=河北").json()["items"]

    assert [item["rank"] for item in items] == [1, 2, 3]
    assert all(pd.Timestamp(item["start"]) + 7 * DAY <= TODAY for item in items)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], ISSUED_PM25),
        (["--shift-weather", "24h"], [80, 80, 80, 120, 40, 80, 80, 80, 80, 80]),
        (["--shift-weather", "-1d"], [80, 120, 40, 80, 80, 80, 80, 80, 80, 80]),
        (["--shift-weather", "12h"], [80, 80, 100, 80, 60, 80, 80, 80, 80, 80]),
        (["--scale-wind", "0.5"], [100, 110, 130, 90, 110, 110, 110, 110, 110, 110]),  # a third of today has passed
    ],
)
def test_scenario_alters_the_weather_after_the_origin(installation, airq, options, expected):
    np.testing.assert_allclose(run_scenario_command(airq, *options), expected)


@pytest.mark.parametrize(("past_day_count", "expected_today"), [(2, 50), (0, 60)])
def test_scenario_reads_only_the_named_source(installation, airq, past_day_count, expected_today):
    # A source without a past only replaces values, and so leaves the elapsed third of today.
    first_day = TODAY - past_day_count * DAY
    store_wind_forecast(installation, [4.5] * 12, "ecmwf", first_day - HOUR, first_day)

    assert run_scenario_command(airq, "--source", "ecmwf") == [expected_today, *[50] * 9]
    assert run_scenario_command(airq, "--source", "wrf") == ISSUED_PM25


def test_weather_imported_after_the_issue_changes_neither_its_dispersion_nor_its_scenarios(installation, client, airq):
    store_wind_forecast(installation, [9] * 11, issued_at=ORIGIN - HOUR)

    page = get_visible_text(client.get("/why?city=石家庄"))

    assert "Poor · Nearly calm, 1.0 m/s." in page
    assert "9.0" not in page + get_visible_text(client.get("/cities/石家庄"))
    assert run_scenario_command(airq) == ISSUED_PM25


def test_scenario_stands_beside_the_forecast_and_stores_nothing(installation, client, airq):
    rows_before = read_all_rows(installation)
    sentence = "With weather 24 h later, the AQI peaks at 158 on 02-13, against 158 on 02-12 as issued."

    table = read_csv(airq("scenario", "--city", "河北", "--shift-weather", "24h"))
    comparison = airq("scenario", "--city", "石家庄", "--shift-weather", "24h", "--compare").output
    page = get_visible_text(client.get("/scenario?city=石家庄"))
    items = client.get("/api/v1/scenario?city=石家庄&shift_weather=24h&variable=pm25").json()["items"]

    assert list(table) == list(read_csv(airq("export", "forecasts")))
    assert set(table["model"]) == {"scenario"}
    assert sentence in comparison and sentence in page
    assert (items[2]["published"], items[2]["value"]) == (120, 80)
    assert read_all_rows(installation) == rows_before


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("shift_weather", "tomorrow", "is not a duration"),
        ("shift_weather", "4d", "beyond the limit of 72 h"),
        ("scale_wind", "nan", "not between 0.25 and 2"),
        ("source", MARKUP, "Choose from wrf"),
    ],
)
def test_invalid_scenario_is_refused_with_its_cause(client, airq, name, value, message):
    parameters = {"city": "石家庄", name: value}
    page = client.get("/scenario", params=parameters)

    assert message in airq("scenario", "--city", "石家庄", f"--{name.replace('_', '-')}", value).messages
    assert message in client.get("/api/v1/scenario", params=parameters).json()["detail"]
    assert message in get_visible_text(page)
    assert MARKUP not in page.text


def test_scenario_is_refused_if_no_model_reads_the_weather(installation, monkeypatch, airq):
    monkeypatch.setattr(WindModel, "uses_weather", lambda *arguments: False)

    result = airq("scenario", "--city", "石家庄", "--shift-weather", "24h")

    assert result.status != 0
    assert "would change nothing" in result.messages
