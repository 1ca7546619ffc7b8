"""The scene's cities as a group, and helpers to read its bulletin. 北京 and 天津 have ten days, and 保定 has none."""

import re
from html import unescape

from airq_core.clock import DAY, format_iso
from airq_core.domain.forecast import AQI_INDEX, Forecast
from airq_core.store.amendments import find_amendments
from airq_core.store.forecasts import save_forecast
from tests.web.scene import NOW, ORIGIN, TODAY

GROUPS = '{"京津保": ["北京", "天津", "保定"]}'
DAILY_AQI_BY_CITY = {
    "北京": [90, 143, 170, 130, 45, 70, 80, 120, 60, 40],
    "天津": [70, 120, 120, 90, 40, 60, 60, 80, 90, 90],
}


def save_region_issues(database, aqi_offset=0, newest_observation=ORIGIN):
    """Store a published daily issue for each city in `DAILY_AQI_BY_CITY`, with `aqi_offset` added."""
    forecast = Forecast.create_empty("daily", [ORIGIN], list(DAILY_AQI_BY_CITY))
    forecast.value[0, :, :, AQI_INDEX] = list(DAILY_AQI_BY_CITY.values())
    forecast.value[...] += aqi_offset
    forecast.q10[...] = forecast.value * 0.9
    forecast.q90[...] = forecast.value * 1.1
    forecast.primary[..., 0] = forecast.value[..., AQI_INDEX] > 50
    details = {
        city: {"weather": True, "newest_observation": format_iso(newest_observation)} for city in DAILY_AQI_BY_CITY
    }
    with database.write() as connection:
        save_forecast(connection, "published", forecast, NOW, details=details)


def load_amendment_log(database):
    with database.read() as connection:
        return find_amendments(connection, list(DAILY_AQI_BY_CITY), TODAY - 9 * DAY, TODAY + 9 * DAY)


def get_bulletin_text(response):
    """Return the plain text that a bulletin page offers for copying."""
    return unescape(re.search(r"<pre[^>]*>(.*)</pre>", response.text, re.S)[1])


def get_page_version(response):
    """Return the bulletin version that a page shows, as a string."""
    return re.search(r'data-version="([^"]*)"', response.text)[1]
