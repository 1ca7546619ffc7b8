"""A station, a declared place and a group, from live runs through to the pages."""

import re

from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_core.clock import HOUR, floor_hour
from airq_core.settings.root import load_settings
from airq_core.store.alerts import list_episodes
from tests.support.mock_feeds import NOW

SETTINGS_TOML = """
cities = ["sites"]
[groups]
sites = ["北京", "site-A", "110000A"]
[places.site-A]
[places.110000A]
[[alerts.rules]]
cities = ["sites"]
"""


def test_station_and_declared_place_are_forecast_and_shown(feeds, airq, database, home, monkeypatch):
    feeds.station_retention_hours = 25  # the station needs a whole day
    monkeypatch.delenv("AIRQ_CITIES")
    (home / "airq.toml").write_text(SETTINGS_TOML, "utf-8")
    rows = "".join(
        f"site-A,{floor_hour(NOW) - hours_ago * HOUR},{200 + hours_ago % 5},{300 + hours_ago % 7}\n"
        for hours_ago in range(72)
    )
    path = home / "site.csv"
    path.write_text(f"city,time,pm25,pm10\n{rows}", "utf-8")

    for command in (("import", path), ("run", "hourly"), ("run", "daily"), ("forecast", "site a")):
        outcome = airq(*command)
        assert outcome.status == 0, outcome

    forecasts = airq("export", "forecasts", "--model", "published")[1].splitlines()[1:]
    assert {line.split(",")[0] for line in forecasts} == {"北京", "site-A", "110000A"}
    with database.read() as connection:
        assert list_episodes(connection, ["site-A"])
    client = TestClient(create_app(load_settings(), database, lambda: NOW), "http://localhost")
    for url_path in ("/", "/api/v1/cities"):
        text = re.sub(r"<datalist.*?</datalist>", "", client.get(url_path).text)  # the search suggests every place
        assert ("site-A" in text, "110000A" in text, "120000A" in text) == (True, True, False)
    assert [client.get(f"/cities/{name}").status_code for name in ("site-a", "110000A")] == [200, 200]
    assert client.get("/cities/sites").url.params["city"] == "sites"
