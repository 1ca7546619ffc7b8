"""Test what explains a forecast: the weather on the city page, and the city's stations."""

import pandas as pd
import pytest

from airq_core.alerts.wording import format_alert_text
from airq_core.clock import DAY, HOUR
from airq_core.domain.episode import Finding
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.domain.places import Place
from airq_core.store.batches import save_fetched_table
from airq_core.store.cities import record_places
from airq_core.store.forecasts import save_forecast
from airq_core.store.guidance.records import save_guidance
from airq_core.store.issues import IssueMode, find_issues
from airq_core.store.observations import save_observations
from tests.web.scene import MARKUP, NOW, OBSERVED, ORIGIN, TODAY, build_daily_forecast, get_visible_text


def test_city_page_explains_dispersion_from_weather_and_upwind_pm25(scene_database, create_client):
    wind = {"city": "北京", "source": "synthetic", "resolution": "daily", "valid_at": TODAY, "issued_at": TODAY}
    with scene_database.write() as connection:
        south_west = pd.DataFrame([wind | {"wind_speed": 2.0, "wind_direction": 220, "humidity": 80}])
        save_fetched_table(connection, save_guidance, south_west, "synthetic", NOW)
    mean_pm25 = OBSERVED[OBSERVED["observed_at"].between(ORIGIN - 23 * HOUR, ORIGIN)].groupby("city")["pm25"].mean()

    text, chinese = (
        get_visible_text(create_client(scene_database, language=language).get("/cities/北京"))
        for language in ("en", "zh")
    )

    assert "Today 3 Feb Poor SW wind, 2.0 m/s. Humid, 80%." in text
    assert f"PM2.5 was {mean_pm25['保定']:.0f} µg/m³ upwind and {mean_pm25['北京']:.0f} here." in text
    assert "Tomorrow 4 Feb Very favourable NW wind, 9.9 m/s." in text
    assert "好 西北风 9.9 m/s。" in chinese


@pytest.mark.parametrize(
    ("mode", "minutes_after_origin", "expected_speed"),
    [(IssueMode.LIVE, 35, 7.7), (IssueMode.LIVE, 55, 9.9), (IssueMode.LIVE, 65, 3.3), (IssueMode.REPLAY, 65, 7.7)],
)
def test_city_page_shows_only_the_weather_that_the_issue_could_read(
    scene_database, create_client, mode, minutes_after_origin, expected_speed
):
    # The wind speed was 7.7 before the origin and 9.9 from 50 minutes after it. This adds 3.3 from 60 minutes after.
    labels = {"city": "北京", "source": "synthetic", "resolution": "daily", "valid_at": TODAY + DAY}
    later_weather = pd.DataFrame([labels | {"issued_at": ORIGIN + HOUR, "wind_speed": 3.3, "wind_direction": 315}])
    issued_at = ORIGIN + minutes_after_origin * HOUR / 60
    with scene_database.write() as connection:
        save_fetched_table(connection, save_guidance, later_weather, "synthetic", ORIGIN + HOUR)
        save_forecast(connection, "published", build_daily_forecast(5), issued_at, modes={"北京": mode})
        issue_id = max(issue.id for issue in find_issues(connection, "北京", "daily", "published"))

    text = get_visible_text(create_client(scene_database, NOW + 3 * HOUR).get(f"/cities/北京?issue={issue_id}"))

    assert f"NW wind, {expected_speed} m/s." in text
    assert f"Wind speed m/s — {expected_speed} —" in text


def test_city_without_weather_has_no_dispersion_section(client):
    assert "Dispersion" not in get_visible_text(client.get("/cities/天津"))


@pytest.fixture
def stations(scene_database):
    """The scene with stations and counties added. PM2.5 of 35, 75, 115 and 150 is an AQI of 50, 100, 150 and 200."""
    hours = [("1001A", 0, 35), ("1002A", 0, 75), ("9001A", 1, 150), ("1003A", 24 * 9, 150), (f"北京·{MARKUP}", 0, 7)]
    rows = [(name, "hourly", ORIGIN - age_hours * HOUR, pm25) for name, age_hours, pm25 in hours]
    rows += [("北京·密云区", "daily", TODAY - DAY, 115), ("天津·武清区", "hourly", ORIGIN, 150)]
    table = pd.DataFrame(rows, columns=["city", "resolution", "observed_at", "pm25"])
    table = table.assign(source="file", pm10=table["pm25"] + 1.0, so2=5.0, no2=9.0, co=0.3, o3=10.0).astype(
        {"pm25": float}
    )
    forecast = Forecast.create_empty("daily", [ORIGIN], ["1001A"])
    forecast.value[..., AQI_INDEX] = 88
    with scene_database.write() as connection:
        record_places(connection, [Place("9001A", kind="station", parent="北京", label="新站")])
        save_fetched_table(connection, save_observations, table, "file", NOW)
        save_forecast(connection, "published", forecast, NOW)
    return scene_database


def test_stations_are_listed_by_descending_aqi(stations, create_client):
    page = create_client(stations, language="zh").get("/cities/北京")

    text = get_visible_text(page).partition("站点与区县")[2]
    rows = "新站 9001A 07:00 PM2.5 200 — 定陵 1002A 对照点 PM2.5 100 — 万寿西宫 1001A 50 — 88 › "
    assert f"{rows}{MARKUP} 10 — 密云区 — PM2.5 150" in text
    assert "东四" not in text and "武清" not in text and MARKUP not in page.text
    assert page.text.count('href="/cities/1001A"') == 2


def test_stations_match_displayed_time_and_are_marked_when_stale(stations, create_client):
    past = get_visible_text(create_client(stations).get("/cities/北京?at=2023-01-29T09:00"))
    later = get_visible_text(create_client(stations, NOW + 9 * HOUR).get("/cities/北京"))

    station_section = past.partition("Stations and counties")[2]
    assert station_section.startswith(" Old data") and "1003A" in station_section and "1002A" not in station_section
    assert "Stations and counties Old data" in later


def test_station_code_is_displayed_as_its_name_on_pages_and_in_alerts(stations, create_client):
    period = {"starts_at": TODAY + DAY, "ends_at": TODAY + DAY}
    finding = Finding(resolution="daily", variable="aqi", origin=ORIGIN, threshold=150, peak=220, chance=0.6, **period)
    client = create_client(stations, language="zh")

    assert "<h1>北京·万寿西宫</h1>" in client.get("/cities/1001A").text
    assert "<h1>北京·新站</h1>" in client.get("/cities/9001A").text
    assert "北京·万寿西宫" in format_alert_text("1001A", "opened", finding, "zh")[0]
    assert "<h1>北京·万寿西宫</h1>" in client.get("/cities?city=北京·万寿西宫").text
