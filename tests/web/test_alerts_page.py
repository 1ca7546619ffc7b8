"""Test the alerts page: ordering, replayed alerts and acknowledgement."""

from playwright.sync_api import expect

from airq_core.alerts.tracking import review_alerts
from airq_core.clock import DAY, HOUR
from airq_core.domain.episode import Finding
from airq_core.settings.root import Settings
from airq_core.store import alerts
from tests.alerts.synthetic_forecasts import make_daily_forecast, store_forecast
from tests.web.scene import NOW, ORIGIN, get_visible_text


def store_and_review_forecast(database, *days, origin=ORIGIN, now=NOW, notify=True):
    """Store a daily forecast for 淄博 with the AQI values `days`, and run the alert review on it."""
    store_forecast(database, make_daily_forecast(*days, origin=origin))
    review_alerts(database, Settings(), ["淄博"], origin, now, notify=notify)


def test_acknowledgement_is_rejected_if_severity_rose_since_page_load(page, scene_database):
    store_and_review_forecast(scene_database, 160, origin=ORIGIN - HOUR)
    page.goto("/alerts?city=淄博")
    store_and_review_forecast(scene_database, 230)

    for expected_text in ("It has risen; look again.", "· 值班员"):
        expect(page.locator(".timeline").first).not_to_contain_text("值班员")
        page.get_by_label("Your name").first.fill("值班员")
        page.keyboard.press("Enter")
        expect(page.locator("article").first).to_contain_text(expected_text)


def test_open_alert_is_listed_before_newer_closed_alerts(page, scene_database):
    finding = Finding(resolution="daily", variable="aqi", origin=ORIGIN, threshold=200)
    with scene_database.write() as connection:
        for _ in range(20):
            episode_id = alerts.open_episode(connection, "天津", finding, NOW)
            alerts.update_episode(connection, episode_id, finding, finding, None, closed_at=NOW)

    page.goto("/alerts")

    expect(page.locator("article").first).to_contain_text("Not acknowledged")


def test_replayed_alert_shows_replay_time(client, scene_database):
    store_and_review_forecast(scene_database, 160, origin=ORIGIN - 30 * DAY, notify=False)

    text = get_visible_text(client.get("/alerts?city=山东"))

    assert "Replayed" in text
    assert "Opened 2023-01-04 08:00" in text
    assert "From data up to 2023-01-04 07:00" in text
