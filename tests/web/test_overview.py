"""Test a province's overview, and the map's data and controls."""

import json
from unittest.mock import Mock

import pandas as pd
from playwright.sync_api import expect

from airq_app.web import warning_days
from airq_core.clock import DAY
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.observations import save_observations
from tests.web.scene import NOW, OBSERVED, TODAY, build_daily_forecast, get_visible_text


def get_city_frames(client, city, query=""):
    """Return the map's frames by (time, kind), each with only the values of `city`."""
    data = client.get(f"/map/frames?{query}").json()
    index = [entry["name"] for entry in data["cities"]].index(city)
    return {
        (frame["time"], frame["kind"]): {name: value[index] for name, value in frame.items() if isinstance(value, list)}
        for frame in data["frames"]
    }


def test_province_overview_omits_other_cities_and_their_alerts(client):
    text = get_visible_text(client.get("/?city=Hebei")).partition("Provinces and groups")[0].rpartition(" Go ")[2]

    assert "Highest AQI observed: 150 in Baoding" in text
    assert "Shijiazhuang" in text
    assert "Open alerts 0" in text
    assert "Beijing" not in text and "Tianjin" not in text


def test_overview_shows_daily_observations_without_hourly_ones(database, create_client):
    # A daily PM2.5 of 115 is an AQI of 150.
    row = {"city": "郑州", "resolution": "daily", "observed_at": TODAY - DAY, "source": "file", "pm25": 115.0}
    table = pd.DataFrame([row | {"pm10": 130.0, "so2": 5.0, "no2": 9.0, "co": 0.3, "o3": 10.0}])
    with database.write() as connection:
        save_fetched_table(connection, save_observations, table, "file", NOW)
    client = create_client(database)

    assert "Zhengzhou Daily value of 2 Feb · PM2.5 150" in get_visible_text(client.get("/?city=河南"))
    assert get_city_frames(client, "郑州")["2023-02-02T00:00", "observed"]["values"] == 150


def test_frames_run_from_past_days_through_newest_hour_into_forecast(client):
    frames = get_city_frames(client, "北京")
    days = client.get("/api/v1/observations?city=北京&resolution=daily&start=2023-01-27").json()["items"]

    assert [kind for _, kind in frames][:9] == 7 * ["observed"] + ["now", "forecast"]
    assert [frame["values"] for frame in frames.values()][:10] == [*(day["aqi"] for day in days[:7]), 150, 90, 160]
    tomorrow = frames["2023-02-04T00:00", "forecast"]
    # 160 and then 220 meet yellow's condition, and 21% is too low for orange.
    assert (tomorrow["speeds"], tomorrow["directions"], tomorrow["warnings"]) == (9.9, 315, 1)
    assert get_city_frames(client, "天津")["2023-02-03T08:00", "now"]["values"] is None  # its data is stale
    peak = get_city_frames(client, "北京", "resolution=hourly&variable=pm25")["2023-02-04T05:00", "forecast"]
    assert (peak["values"], peak["indices"]) == (250, 300)


def test_frames_are_revalidated_until_a_forecast_is_stored(client, scene_database):
    headers = {"If-None-Match": client.get("/map/frames").headers["ETag"]}
    assert client.get("/map/frames", headers=headers).status_code == 304

    with scene_database.write() as connection:
        save_forecast(connection, "published", build_daily_forecast(5), NOW)

    assert client.get("/map/frames", headers=headers).status_code == 200
    assert get_city_frames(client, "北京")["2023-02-04T00:00", "forecast"]["values"] == 165


def test_observed_days_of_an_episode_keep_the_colour_that_they_met(database, create_client):
    # A daily PM2.5 of 350 is an AQI of 400, and 130 is 172. The forecast of 160 and 220 continues yellow.
    days = {"observed_at": pd.date_range(end=TODAY - DAY, periods=5), "pm25": [350.0, 351.0, 352.0, 130.0, 131.0]}
    row = {"city": "北京", "resolution": "daily", "source": "file", "so2": 5.0, "no2": 9.0, "co": 0.3, "o3": 10.0}
    table = pd.DataFrame(days | row).assign(pm10=lambda rows: rows["pm25"] + 10)
    with database.write() as connection:
        save_fetched_table(connection, save_observations, table, "file", NOW)
        save_forecast(connection, "published", build_daily_forecast(), NOW)

    frames = get_city_frames(create_client(database), "北京")

    assert frames["2023-01-30T00:00", "observed"]["warnings"] == 3
    assert frames["2023-02-04T00:00", "forecast"]["warnings"] == 1


def test_warnings_are_evaluated_again_only_if_their_observations_change(scene_database, create_client, monkeypatch):
    evaluate = Mock(wraps=warning_days.evaluate_filed_days)
    monkeypatch.setattr(warning_days, "evaluate_filed_days", evaluate)
    client = create_client(scene_database)
    client.get("/cities/北京")
    call_counts = []

    yesterday = OBSERVED[OBSERVED["observed_at"].between(TODAY - DAY, TODAY)]
    for city in ("天津", "北京"):
        table = yesterday[yesterday["city"] == city].assign(pm25=lambda rows: rows["pm25"] + 20)
        with scene_database.write() as connection:
            save_fetched_table(connection, save_observations, table, "synthetic", NOW)
        client.get("/cities/北京")
        call_counts.append(evaluate.call_count)

    assert call_counts == [1, 2]


def test_outlines_have_boundaries_only_if_supplied(scene_database, create_client, home, monkeypatch):
    assert create_client(scene_database).get("/map/outlines").json()["layers"]["boundaries"] == []
    monkeypatch.setenv("AIRQ_DASHBOARD__BOUNDARIES", "approved.json")
    client = create_client(scene_database)
    assert "approved.json cannot be read" in client.get("/map/outlines").json()["error"]

    (home / "approved.json").write_text(json.dumps({"type": "LineString", "coordinates": [[116, 40], [117, 39.5]]}))

    assert client.get("/map/outlines").json()["layers"]["boundaries"] == [[116, 40, 117, 39.5]]


def test_map_recovers_from_failed_request_and_works_by_keyboard(page):
    page.route("**/map/frames*", lambda route: route.fulfill(status=503), times=1)
    page.goto("/")
    page.get_by_role("button", name="Try again").click()
    beijing = page.locator(".map-list li", has_text="Beijing")
    expect(beijing).to_contain_text("150")

    page.get_by_role("slider").focus()
    for _ in range(2):
        page.keyboard.press("ArrowRight")

    expect(page.get_by_role("slider")).to_have_attribute("aria-valuetext", "Sat 4 Feb, Forecast")
    expect(beijing).to_have_attribute("title", "Beijing 160 Moderately polluted · yellow · NW wind, 9.9 m/s.")
    expect(page.locator(".markers .wind")).to_have_count(1)
    marker = page.locator(".markers a", has_text="160")
    position = marker.get_attribute("transform")
    page.locator(".map").press("ArrowLeft")
    expect(marker).not_to_have_attribute("transform", position)
    page.get_by_role("link", name="中文").click()
    expect(page.locator(".frame-label")).to_have_text("周六 2月4日")
