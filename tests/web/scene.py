"""The data that the dashboard's tests share, and helpers to read responses.

At `NOW`, 北京 has current data and forecasts, 天津 has stale data and a fallback, and 保定 has no forecast.
"""

import re
from datetime import datetime
from html import unescape

import pandas as pd

from airq_core.aqi.forecast import derive_aqi
from airq_core.clock import DAY, HOUR
from airq_core.domain.episode import Finding, Notice
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.history import History
from airq_core.i18n.messages import Message
from airq_core.store import alerts, outbox
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.guidance.records import save_guidance
from airq_core.store.observations import save_observations
from airq_core.verification.live_scores import score_issues
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_issues import save_synthetic_issues

TODAY = datetime(2023, 2, 3)
ORIGIN = TODAY + 8 * HOUR
NOW = ORIGIN.replace(minute=50)
FALLBACK = Message("label.persistence_only")
MARKUP = "<img src=x onerror=alert(1)>"
DAILY_AQI = [90, 160, 220, 130, 45, 70]
OBSERVED = make_hourly_observations(days=22, start="2023-01-20 01:00")
OBSERVED.loc[OBSERVED["observed_at"] == ORIGIN, "pm25"] = 115  # an AQI of exactly 150


def populate_scene(database):
    """Store observations, two weather forecasts, a week of issues, an open alert and the scores in `database`."""
    times = OBSERVED["observed_at"]
    in_tianjin = OBSERVED["city"] == "天津"
    is_missing = in_tianjin & ((times > ORIGIN - 6 * HOUR) | (times == TODAY - 14 * HOUR))
    weather = {
        "city": "北京",
        "source": "synthetic",
        "resolution": "daily",
        "valid_at": TODAY + DAY,
        "wind_direction": 315,
    }
    weather_issues = [
        weather | {"issued_at": TODAY, "wind_speed": 7.7},
        weather | {"issued_at": NOW, "wind_speed": 9.9},
    ]
    with database.write() as connection:
        save_fetched_table(connection, save_observations, OBSERVED[(times <= ORIGIN) & ~is_missing], "synthetic", NOW)
        save_fetched_table(connection, save_guidance, pd.DataFrame(weather_issues), "synthetic", NOW)
    history = History.from_tables(OBSERVED)
    labels = {"details": {"北京": {"weather": True}}}
    for days_ago in range(6, -1, -1):
        save_synthetic_issues(
            database, history, ["北京", "天津"], ORIGIN - days_ago * DAY, fallbacks={"天津": FALLBACK}, **labels
        )
    with database.write() as connection:
        for aqi_offset in (-10, 0):
            save_forecast(connection, "published", build_daily_forecast(aqi_offset), NOW, **labels)
        save_forecast(connection, "published", build_hourly_forecast(), NOW, **labels)
        _open_alert(connection)
    score_issues(database, NOW)


def build_daily_forecast(aqi_offset=0):
    """Build a daily forecast for 北京 from `ORIGIN`, with `DAILY_AQI` plus `aqi_offset`."""
    forecast = Forecast.create_empty("daily", [ORIGIN], ["北京"], range(len(DAILY_AQI)))
    forecast.value[0, 0, :, AQI_INDEX] = [aqi + aqi_offset for aqi in DAILY_AQI]
    forecast.q10[...] = forecast.value - 20
    forecast.q90[...] = forecast.value + 30
    forecast.exceedance[...] = [0.91, 0.62, 0.13]
    forecast.colours[...] = [0.55, 0.21, 0.04]
    forecast.primary[..., 0] = forecast.value[..., AQI_INDEX] > 50
    return forecast


def build_hourly_forecast():
    """Build an hourly forecast for 北京 whose PM2.5 is high at leads 11 to 30, and peaks at lead 21."""
    forecast = Forecast.create_empty("hourly", [ORIGIN], ["北京"])
    forecast.value[0, 0, :, :AQI_INDEX] = [30, 40, 5, 20, 0.5, 60]
    forecast.value[0, 0, 10:30, 0] = 100
    forecast.value[0, 0, 20, 0] = 250
    derive_aqi(forecast)
    forecast.q10[...] = forecast.value * 0.8
    forecast.q90[...] = forecast.value * 1.2
    return forecast


def _open_alert(connection):
    """Open an alert for 北京 whose message failed to send, with HTML markup in its error."""
    period = {"starts_at": TODAY + DAY, "ends_at": TODAY + 2 * DAY}
    finding = Finding(resolution="daily", variable="aqi", origin=ORIGIN, threshold=150, peak=220, chance=0.62, **period)
    episode_id = alerts.open_episode(connection, "北京", finding, NOW)
    event_id = alerts.add_alert_event(connection, episode_id, "opened", finding, NOW)
    outbox.enqueue_message(connection, event_id, "duty", Notice("title", "body"), NOW)
    message_ids = list(outbox.load_due_notices(connection, "duty", NOW))
    outbox.record_failure(connection, message_ids, f"The robot said {MARKUP}", None)


def get_visible_text(response):
    """Return the text of an HTML `response` on one line, without tags, scripts or styles."""
    without_scripts = re.sub(r"<(script|style).*?</\1>", "", response.text, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", without_scripts)).split())


def build_amendment_form(client, **overrides):
    """Build valid form data that amends tomorrow in the newest daily issue of 北京, with `overrides` applied."""
    issue_id = client.get("/api/v1/forecasts?city=北京&resolution=daily").json()["items"][0]["issue"]
    form = {"issue": issue_id, "day": "2023-02-04", "low": 60, "high": 110, "level": 2, "primary": ["pm10", "o3"]}
    return form | {"author": "值班员", "reason": "冷空气提前"} | overrides


def fetch_all_pages(client, url):
    """Follow an API table's `next` links from `url` and return all items, checking each page's Link header."""
    items = []
    while url:
        response = client.get(url)
        items += response.json()["items"]
        url = response.json()["next"]
        assert response.links.get("next", {}).get("url") == url
    return items
