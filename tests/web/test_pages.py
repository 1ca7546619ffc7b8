"""Test the content of the overview, city, verification and alerts pages."""

import json
import re

import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import DAY, HOUR
from airq_core.settings.root import load_settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.observations import save_observations
from tests.web.scene import (
    FALLBACK,
    MARKUP,
    NOW,
    OBSERVED,
    ORIGIN,
    build_amendment_form,
    get_visible_text,
    populate_scene,
)

PAGE_URLS = ["/", "/cities", "/cities/天津", "/cities/保定", "/bulletin", "/verification", "/alerts"]


def parse_figures(response):
    """Return the figures of the first chart on a page, by variable."""
    return json.loads(re.search(r'<script type="application/json">(.*?)</script>', response.text)[1])


def test_all_routes_succeed_on_either_database(any_database, create_client):
    populate_scene(any_database)
    client = create_client(any_database)
    table_urls = [f"/api/v1/{name}?city=北京" for name in ("observations", "forecasts", "scores", "alerts")]

    assert client.post("/bulletin", data=build_amendment_form(client)).status_code == 200
    for url in [*PAGE_URLS, *table_urls, "/api/v1/cities", "/cities/北京?at=2023-02-01", "/healthz", "/metrics"]:
        assert client.get(url).status_code == 200, url


@pytest.mark.parametrize("url", ["/", "/cities", "/bulletin", "/verification"])
def test_empty_database_shows_setup_commands(database, create_client, url):
    text = get_visible_text(create_client(database).get(url))

    assert "airq up --city" in text
    assert "airq demo" in text


def test_watched_city_without_data_has_pages(database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_CITIES", "Zibo")
    client = create_client(database)

    assert "airq up --city 淄博" in get_visible_text(client.get("/"))
    assert "No hourly observation" in get_visible_text(client.get("/cities"))
    assert "airq run daily --city 淄博" in get_visible_text(client.get("/bulletin"))
    assert "Nothing has been scored" in get_visible_text(client.get("/verification"))


def test_overview_shows_ages_days_alerts_gaps_and_fallbacks(client):
    text = get_visible_text(client.get("/"))

    assert "Beijing Observed 50 min ago · PM2.5 150 08:00 90 70–120" in text
    assert "160 140–190" in text
    assert re.search(r"Tianjin Old data Fallback No weather input Observed 6 h ago", text)
    assert "Open alerts 1 1 not acknowledged" in text
    assert "Tianjin · Missing: 2 Feb 10:00" in text


def test_overview_groups_cities_with_the_same_problem(scene_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_CITIES", "济南,青岛,淄博,枣庄,东营")

    text = get_visible_text(create_client(scene_database).get("/"))

    assert "Jinan Qingdao Zibo and 2 more · there is no data." in text
    assert text.count("there is no data.") == 1


def test_cities_setting_selects_watched_cities(scene_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_CITIES", "保定")

    text = get_visible_text(create_client(scene_database).get("/"))

    assert "Baoding Observed 50 min ago · PM2.5 150 08:00 No forecasts yet" in text
    assert "Beijing Observed" not in text


def test_city_page_shows_days_probabilities_changes_and_hourly_outlook(client):
    text = get_visible_text(client.get("/cities/Beijing"))

    assert "Tomorrow 4 Feb 160 Moderately polluted 80% range 140–190 Primary PM2.5 Sun" in text
    for row in ("AQI > 150" + 6 * " 62%", "at least orange" + 6 * " 21%", "Since last issue" + 6 * " ▲ +10"):
        assert row in text
    assert re.search(r"AQI passes 100 3 Feb 19:00 Peak AQI .* 300 · 4 Feb 05:00 Clears 4 Feb 15:00", text)
    assert "Where the models disagree" in text
    assert "No weather input" not in text


def test_hourly_chart_joins_observations_forecast_and_band(client):
    traces = {trace["name"]: trace for trace in parse_figures(client.get("/cities/北京"))["pm25"]["data"]}

    assert traces["Observed"]["x0"] == str(ORIGIN - 71 * HOUR)
    assert traces["Observed"]["y"][71:73] == [115, None]
    assert traces["Forecast"]["x0"] == str(ORIGIN + HOUR)
    assert [traces[name]["y"][20] for name in ("Lower end", "Forecast", "Upper end")] == [200, 250, 300]


def test_weather_table_shows_guidance_at_issue_time_with_credit(client):
    text = get_visible_text(client.get("/cities/北京"))

    assert "80% range Weather data by Open-Meteo" in text
    assert "Wind speed m/s — 9.9 —" in text
    assert "Wind from — NW —" in text


def test_fallback_stale_data_and_missing_weather_are_labelled(scene_database, create_client):
    english, chinese = (
        get_visible_text(create_client(scene_database, language=language).get("/cities/天津"))
        for language in ("en", "zh")
    )

    for phrase in (FALLBACK, "Old data", "cannot know that a cold front"):
        assert phrase in english
    for phrase in ("没有模型可用", "数据已过时", "未使用气象预报", "非官方"):
        assert phrase in chinese


def test_stale_forecast_is_marked_and_omits_elapsed_days(scene_database, create_client):
    client = create_client(scene_database, NOW + 2 * DAY)
    text = get_visible_text(client.get("/cities/北京"))

    assert "Old forecast Its data ends at 3 Feb 08:00, 2 days ago." in text
    assert "Today 5 Feb 220" in text
    assert "4 Feb 160" not in text
    assert "Old data Old forecast" in get_visible_text(client.get("/"))


def test_ended_forecast_is_shown_only_as_last_forecast(scene_database, create_client):
    client = create_client(scene_database, NOW + 400 * DAY)
    text = get_visible_text(client.get("/cities/北京"))

    assert "There is no current forecast. Below is the last one, from 2023-02-03 08:00" in text
    assert "Today" not in text
    assert "(Old forecast, 400 days ago) Acknowledge" in text
    assert "160" not in get_visible_text(client.get("/")).partition("Watched cities")[2].partition("Data and models")[0]


def test_earlier_issue_from_same_origin_is_shown_unchanged(client):
    earlier_url = re.search(r'href="([^"]*)">‹ Earlier', client.get("/cities/北京").text)[1]

    response = client.get(earlier_url)

    assert "Past view" in get_visible_text(response)
    assert "4 Feb 150 Lightly polluted 80% range 130–180" in get_visible_text(response)
    later_url = re.search(r'href="([^"]*)">Later', response.text)[1]
    assert "4 Feb 160 Moderately polluted" in get_visible_text(client.get(later_url))


def test_past_issue_is_shown_with_observed_aqi(client):
    days = client.get("/api/v1/observations?city=北京&resolution=daily&start=2023-01-30&limit=1").json()["items"]

    text = get_visible_text(client.get("/cities/北京?at=2023-01-30T12:00&outcome=1"))

    assert "known at 2023-01-30 12:00" in text
    assert re.search(r"Daily forecast Mon 30 Jan .*? Observed (\d+)", text)[1] == str(days[0]["aqi"])


def test_missing_pollutant_is_named_and_not_shown_as_zero(scene_database, create_client):
    hour = OBSERVED[OBSERVED["observed_at"] == ORIGIN + HOUR].assign(pm25=None, pm10=30.0)
    with scene_database.write() as connection:
        save_fetched_table(connection, save_observations, hour.astype({"pm25": float}), "synthetic", NOW)

    text = get_visible_text(create_client(scene_database, NOW + HOUR).get("/cities/北京"))

    assert "— No AQI Observed 3 Feb 09:00 · 50 min ago Missing: PM2.5" in text


def test_verification_shows_each_lead_with_persistence(client):
    score_rows = client.get("/api/v1/scores?city=北京&resolution=daily&model=published&month=2023-01").json()["items"]
    row = next(row for row in score_rows if (row["subset"], row["first_lead"]) == ("all", 1))

    text = get_visible_text(client.get("/verification?city=北京&month=2023-01"))

    assert row["n"] == 3
    assert f"Day +1 3 {row['mae']:.1f} {row['persistence_mae']:.1f}" in text
    assert "By month" in text
    assert "49–72 h" in get_visible_text(
        client.get("/verification?resolution=hourly&variable=co&model=regional&month=")
    )


def test_alert_shows_delivery_state_and_is_acknowledged_once(client):
    assert f"duty: failed · The robot said {MARKUP}" in get_visible_text(client.get("/alerts"))

    client.post("/alerts", data={"alert": 1, "name": MARKUP})
    response = client.post("/alerts", data={"alert": 1, "name": "someone else"})

    assert f"Acknowledged 2023-02-03 08:50 · {MARKUP}" in get_visible_text(response)
    assert "someone else" not in response.text
    assert MARKUP not in response.text
    assert client.post("/alerts", data={"alert": 7, "name": "x"}).status_code == 400


def test_replay_banner_appears_only_with_simulated_clock(scene_database, client):
    live_client = TestClient(create_app(load_settings(), scene_database), "http://localhost")

    assert "This is not today's air" in get_visible_text(client.get("/"))
    assert 'class="replay"' not in live_client.get("/").text


def test_years_old_data_shows_year_and_links_to_last_forecast(scene_database, create_client):
    client = create_client(scene_database, NOW + 1100 * DAY)
    overview = get_visible_text(client.get("/"))

    assert "No city has current data" in overview
    assert "airq up --city 北京" in overview
    assert "The last forecast, from 2023-02-03 08:00" in overview
    assert "Observed 2023-02-03 08:00 · 1100 days ago" in get_visible_text(client.get("/cities/110000"))


def test_all_cities_are_sorted_by_administrative_code(scene_database, create_client, monkeypatch):
    monkeypatch.setenv("AIRQ_CITIES", "all")

    assert re.findall(r'<option value="(\w+)"', create_client(scene_database).get("/").text) == [
        "北京",
        "天津",
        "保定",
        "河北",
    ]
