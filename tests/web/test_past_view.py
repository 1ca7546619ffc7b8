"""Test `at=`: pages show only what was known then, their links keep it, and `outcome=1` adds what happened."""

import re
from html import unescape
from urllib.parse import parse_qs, urlsplit

import pytest

from airq_core.clock import DAY, HOUR
from airq_core.domain.episode import Finding
from airq_core.store import alerts
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.observations import save_observations
from airq_core.verification.live_scores import score_issues
from tests.web.scene import NOW, OBSERVED, ORIGIN, build_amendment_form, build_daily_forecast, get_visible_text

AT = "2023-02-03T08:55"
PAGE_URLS = ["/?", "/?city=河北&", "/cities/北京?", "/alerts?", "/verification?city=北京&"]
DATA_URLS = [
    "/map/frames?",
    "/map/frames?resolution=hourly&",
    "/verification.csv?city=北京&",
    "/verification/figures?city=北京&first_month=2023-01&last_month=2023-02&",
]


def store_later_events(database, client, now):
    """Store observations, scores, a forecast, an amendment and alert changes, all at `now`."""
    finding = Finding(resolution="daily", variable="aqi", origin=now, threshold=200, peak=400)
    assert client.post("/bulletin", data=build_amendment_form(client, day="2023-02-07")).status_code == 200
    with database.write() as connection:
        later_rows = OBSERVED[OBSERVED["observed_at"].between(ORIGIN + HOUR, now)]
        save_fetched_table(connection, save_observations, later_rows, "synthetic", now)
        save_forecast(connection, "published", build_daily_forecast(77), now)
        alerts.add_alert_event(connection, 1, "raised", finding, now)
        alerts.update_episode(connection, 1, finding, finding, None)
        alerts.acknowledge_episode(connection, 1, "值班员", now)
        episode_id = alerts.open_episode(connection, "保定", finding, now)
        alerts.add_alert_event(connection, episode_id, "opened", finding, now)
    score_issues(database, now)


def test_later_data_changes_no_past_view_until_outcome_is_requested(scene_database, create_client):
    now = NOW + 3 * DAY
    client = create_client(scene_database, now)
    before = {url: client.get(f"{url}at={AT}") for url in PAGE_URLS + DATA_URLS}

    store_later_events(scene_database, client, now)

    for url, response in before.items():
        assert response.status_code == 200, url
        # The link to the next issue is the one trace of the future.
        assert re.sub(r'\s*<a rel="next" href="[^"]*step=.*?</a>', "", client.get(f"{url}at={AT}").text).split() == (
            response.text.split()
        ), url
    days = client.get("/api/v1/observations?city=北京&resolution=daily&start=2023-02-04").json()["items"]
    observed_aqi = days[0]["aqi"]
    city_text = get_visible_text(client.get(f"/cities/北京?at={AT}&outcome=1"))
    assert f"160 Moderately polluted 80% range 140–190 Primary PM2.5 Observed {observed_aqi}" in city_text
    assert f"◆ {observed_aqi}" in get_visible_text(client.get(f"/?at={AT}&outcome=1"))
    map_data = client.get(f"/map/frames?at={AT}&outcome=1").json()
    frame = next(frame for frame in map_data["frames"] if frame["time"] == "2023-02-04T00:00")
    index = [city["name"] for city in map_data["cities"]].index("北京")
    assert (frame["kind"], frame["values"][index], frame["forecasts"][index]) == ("outcome", observed_aqi, 160)


def test_links_and_search_keep_past_view(scene_database, create_client):
    client = create_client(scene_database, NOW + HOUR)

    for url in PAGE_URLS:
        html = client.get(f"{url}at={AT}&outcome=1").text
        navigation = re.search(r'<nav aria-label="Pages">.*?</nav>', html, re.S)[0]
        city_links = re.findall(r'href="(/cities/[^"]*)"', html.partition("<main")[2])
        links = re.findall(r'href="([^"]*)"', navigation) + [link for link in city_links if "issue=" not in link]

        assert all(parse_qs(urlsplit(unescape(link)).query)["at"] == [AT] for link in links), url
        assert f'name="at" value="{AT}"' in re.search(r'<form class="search".*?</form>', html, re.S)[0]
        assert 'method="post"' not in html
    for name, expected_path in (("Beijing", "/cities/北京"), ("Hebei", "/")):
        result_url = client.get(f"/cities?city={name}&at={AT}").url
        assert (result_url.path, result_url.params["at"]) == (expected_path, AT)


@pytest.mark.parametrize("at", ["", "2030-01-01"])
def test_blank_or_future_time_shows_present(client, at):
    assert get_visible_text(client.get(f"/alerts?at={at}")) == get_visible_text(client.get("/alerts"))
