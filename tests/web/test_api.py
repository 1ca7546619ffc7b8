"""Test the `/api/v1` tables, their pagination and validation, `/healthz` and `/metrics`."""

import csv

import pytest
from jsonschema import validate
from prometheus_client.parser import text_string_to_metric_families

from airq_app.web.charts import get_model_style
from airq_core.store.forecasts import save_forecast
from tests.web.scene import (
    DAILY_AQI,
    FALLBACK,
    NOW,
    OBSERVED,
    ORIGIN,
    build_amendment_form,
    build_daily_forecast,
    fetch_all_pages,
    get_visible_text,
)

TABLES = [
    "cities?",
    *(f"{name}?city=北京&" for name in ("observations", "forecasts", "scores", "comparison", "alerts", "amendments")),
]


def test_cities_include_code_and_newest_hour(client):
    cities = {row["city"]: row for row in fetch_all_pages(client, "/api/v1/cities?limit=2")}

    assert {name: row["watched"] for name, row in cities.items()} == {"北京": 1, "天津": 1, "保定": 0}
    expected = {"pinyin": "Beijing", "code": 110000, "observed_at": "2023-02-03T08:00:00+08:00", "aqi": 150}
    assert cities["北京"].items() >= expected.items()


def test_observation_pages_contain_every_hour_once(client):
    hours = fetch_all_pages(client, "/api/v1/observations?city=110000&limit=100")

    expected = OBSERVED[(OBSERVED["city"] == "北京") & (OBSERVED["observed_at"] <= ORIGIN)]
    assert [row["pm25"] for row in hours] == expected["pm25"].tolist()


@pytest.mark.parametrize(
    "start", ["2023-02-01T09:00", "2023-02-01T09:00+08:00", "2023-02-01T01:00Z", "2023-02-01 08:30"]
)
def test_start_and_end_are_inclusive_in_any_time_zone(client, start):
    hours = fetch_all_pages(client, f"/api/v1/observations?city=北京&limit=2&start={start}&end=2023-02-01T11:00")

    assert [row["observed_at"][11:13] for row in hours] == ["09", "10", "11"]


def test_daily_observations_are_averaged_from_hours_and_dated(client):
    days = fetch_all_pages(client, "/api/v1/observations?city=北京&resolution=daily&limit=5")

    assert [days[0]["observed_at"], days[-1]["observed_at"], len(days)] == ["2023-01-20", "2023-02-02", 14]
    assert days[0]["pm10"] == round(OBSERVED["pm10"][:24].mean())


def test_first_forecast_page_is_newest_issue(client):
    rows = client.get("/api/v1/forecasts?city=北京&resolution=daily").json()["items"]

    assert [row["value"] for row in rows] == DAILY_AQI
    assert (rows[1]["valid_at"], rows[1]["q10"], rows[1]["p_over_150"]) == ("2023-02-04", 140, 0.62)
    assert client.get("/api/v1/forecasts?city=天津").json()["items"][0]["fallback"] == FALLBACK


def test_forecast_pages_contain_every_issue_once_despite_equal_origins(client):
    rows = fetch_all_pages(client, "/api/v1/forecasts?city=北京&resolution=daily&variable=aqi&limit=2&start=2023-01-31")

    issues = [row["issue"] for row in rows if row["lead"] == 0]
    assert len(issues) == 6
    assert issues == sorted(set(issues), reverse=True)


def test_score_pages_are_ordered_by_descending_month(client):
    rows = fetch_all_pages(client, "/api/v1/scores?city=北京&variable=pm25&model=persistence")

    assert list(dict.fromkeys(row["month"] for row in rows)) == ["2023-02", "2023-01"]
    assert sum(row["n"] for row in rows if (row["subset"], row["last_lead"]) == ("all", 1)) == 6
    assert all(row["mae"] == row["persistence_mae"] and row["hits_100"] is None for row in rows)


@pytest.mark.parametrize("table", TABLES)
def test_json_and_csv_agree(client, table):
    client.post("/bulletin", data=build_amendment_form(client))
    items = client.get(f"/api/v1/{table}").json()["items"]
    rows = list(csv.DictReader(client.get(f"/api/v1/{table}format=csv").text.splitlines()))

    assert len(rows) == len(items) > 0
    assert list(rows[0]) == list(items[0])
    for name, value in items[0].items():
        csv_value = rows[0][name] if value is None else type(value)(rows[0][name])
        assert (value or "") == (csv_value or "")


@pytest.mark.parametrize("table", TABLES)
def test_empty_database_returns_empty_pages(database, create_client, table):
    client = create_client(database)

    assert client.get(f"/api/v1/{table}").json() == {"items": [], "next": None}
    assert client.get(f"/api/v1/{table}format=excel").content.count(b"\n") == 1


def test_invalid_parameter_returns_4xx_with_its_name(client):
    invalid_urls = {
        "city": ["observations", "observations?city=Atlantis", "forecasts?city=all", "alerts?city=%00", "/cities/a/b"],
        "variable": ["forecasts?city=北京&variable=aqi&variable=o3"],
        "resolution": ["observations?city=北京&resolution=weekly", "/verification?resolution=x"],
        "start": ["observations?city=北京&start=yesterday", "forecasts?city=北京&start=0001-01-01"],
        "end": ["observations?city=北京&start=2023-02-02&end=2023-02-01"],
        "limit": ["cities?limit=0", "forecasts?city=北京&limit=1000", "alerts?limit=many"],
        "offset": ["alerts?offset=-1", f"cities?offset={10**30}"],
        "before": ["forecasts?city=北京&before=99999"],
        "model": ["scores?city=北京&model=oracle"],
        "month": ["scores?city=北京&month=2023-13", "/verification?month=x"],
        "format": ["cities?format=xml"],
        "ctiy": ["alerts?ctiy=北京"],
        "issue": [f"/cities/北京?issue={10**30}", "/cities/保定?issue=1", "/bulletin?issue=99999"],
        "at": ["/cities/北京?at=9999-12-31"],
        "lang": ["/?lang=fr"],
        "page": ["/alerts?page=0"],
    }
    for name, urls in invalid_urls.items():
        for url in urls:
            response = client.get(url if url.startswith("/") else f"/api/v1/{url}")
            assert response.status_code in (404, 422), url
            assert f"{name}: " in get_visible_text(response), url


def test_date_as_end_includes_the_whole_day(client):
    day = "city=北京&start=2023-02-01&end=2023-02-01"

    assert len(fetch_all_pages(client, f"/api/v1/observations?{day}&limit=10")) == 24
    assert len(fetch_all_pages(client, f"/api/v1/observations?{day}T05:00")) == 6
    assert len(fetch_all_pages(client, f"/api/v1/observations?{day}&resolution=daily")) == 1
    assert {row["origin"] for row in fetch_all_pages(client, f"/api/v1/forecasts?{day}")} == {
        "2023-02-01T08:00:00+08:00"
    }


def test_amendments_are_ordered_and_formulas_are_escaped(client):
    reason = '=1+1, "冷空气"'
    form = build_amendment_form(client, reason=reason)
    client.post("/bulletin", data=form)
    client.post("/bulletin", data=build_amendment_form(client, day="2023-02-03"))

    first, second = fetch_all_pages(client, "/api/v1/amendments?city=Beijing&limit=1")
    table = client.get("/api/v1/amendments?city=Beijing&start=2023-02-04&format=excel").content.decode("utf-8-sig")

    generated_fields = {
        "dust": 0,
        "city": "北京",
        "primary": "pm10 o3",
        "amended_at": "2023-02-03T08:50:00+08:00",
        "action": "amended",
    }
    assert first == form | generated_fields
    assert second["day"] == "2023-02-03"
    assert [row["reason"] for row in csv.DictReader(table.splitlines())] == ["'" + reason]


def test_responses_match_openapi_schemas(client):
    client.post("/bulletin", data=build_amendment_form(client))
    openapi = client.get("/openapi.json").json()
    schemas = openapi["components"]["schemas"]
    daily_urls = [f"{name}?city=北京&resolution=daily" for name in ("observations", "forecasts", "scores")]
    for url in [*TABLES, *daily_urls, "alerts?", "forecasts?city=天津", "forecasts?city=北京&model=persistence"]:
        response = client.get(f"/api/v1/{url}")
        content = openapi["paths"][response.url.path]["get"]["responses"]["200"]["content"]
        page_schema_name = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
        row_schema_name = schemas[page_schema_name]["properties"]["items"]["items"]["$ref"].rpartition("/")[2]
        columns = schemas[row_schema_name]["properties"]

        validate(response.json(), content["application/json"]["schema"] | {"components": openapi["components"]})
        assert set(response.json()["items"][0]) == set(columns), url
        assert all(column["description"] for column in columns.values())
        assert "text/csv" in content


def test_external_source_is_served_exported_and_styled(client, scene_database, airq):
    with scene_database.write() as connection:
        save_forecast(connection, "cmaq", build_daily_forecast(7), NOW)

    rows = client.get("/api/v1/forecasts?city=北京&resolution=daily&model=cmaq").json()["items"]

    assert {row["model"] for row in rows} == {"cmaq"}
    assert airq("export", "forecasts", "--model", "cmaq").output.count(",cmaq,") == len(rows)
    assert airq("export", "forecasts").output.count(",cmaq,") == len(rows)
    assert "cmaq has no fitted version" in airq("models", "--model", "cmaq").output
    assert "cmaq" in airq("export", "forecasts", "--model", "cmac").messages
    assert "cmaq" in client.get("/api/v1/forecasts?city=北京&model=cmac").json()["detail"]
    models = client.app.state.context.list_models()
    assert len({str(get_model_style(model, models)["line"]) for model in models}) == len(models) > 8


def test_healthz_lists_problems(client):
    health = client.get("/healthz").json()

    assert health["ok"] is False
    assert "天津: the data is 6 h old." in health["problems"]


def test_metrics_report_ages_and_omit_stale_aqi(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}

    assert samples["airq_observation_age_seconds", "北京"] == 50 * 60
    assert samples["airq_aqi", "北京"] == 150
    assert ("airq_aqi", "天津") not in samples
    assert [samples["airq_forecast_fallback", city, "daily"] for city in ("北京", "天津")] == [0, 1]
    assert (samples["airq_missing_hours", "天津"], samples["airq_open_alerts", "北京"]) == (1, 1)
