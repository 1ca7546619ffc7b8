"""Test that the pages, the API, the exports and the terminal agree about one store."""

import csv
import json
import re
import shlex
import subprocess
from datetime import datetime
from html import unescape
from itertools import product
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from fastapi.testclient import TestClient

from airq_app.web.app import create_app
from airq_app.web.server import create_dashboard_server
from airq_core.clock import DAY, HOUR
from airq_core.domain.variables import POLLUTANTS, RESOLUTIONS, VARIABLES
from airq_core.history import History
from airq_core.settings.root import load_settings
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.observations import save_observations
from airq_core.verification.live_scores import score_issues
from tests.support.synthetic_air import make_hourly_observations
from tests.support.synthetic_issues import save_synthetic_issues
from tests.web.scene import (
    NOW,
    ORIGIN,
    TODAY,
    build_daily_forecast,
    build_hourly_forecast,
    fetch_all_pages,
    get_visible_text,
)

START = datetime(2023, 12, 1)


def store_observations(database, table):
    with database.write() as connection:
        save_fetched_table(connection, save_observations, table, "synthetic", NOW)


def export_rows(airq, *arguments):
    """Run `airq export` with `arguments`, and return its CSV rows."""
    outcome = airq("export", *arguments)
    assert outcome.status == 0, outcome.messages
    return list(csv.DictReader(outcome.output.splitlines()))


def fetch_csv_rows(client, url):
    """Fetch every page of the API table at `url` as CSV, and return the rows."""
    rows = []
    url = f"/api/v1/{url}&format=csv"
    while url:
        response = client.get(url)
        rows += csv.DictReader(response.text.splitlines())
        url = response.links.get("next", {}).get("url")
    return rows


def parse_charts(response):
    """Return the JSON of each chart on a page, as figures by variable."""
    return [json.loads(text) for text in re.findall(r'<script type="application/json">(.*?)</script>', response.text)]


def get_plotted_values(chart, variable, name="Observed"):
    """Return the values of the trace `name`, keyed by time in the format of the exports."""
    trace = next(trace for trace in chart[variable]["data"] if trace["name"] == name)
    times = np.datetime64(trace["x0"]) + np.arange(len(trace["y"])) * np.timedelta64(trace["dx"] // 1000, "s")
    texts = [str(time)[:10] if trace["dx"] > 3_600_000 else f"{time}+08:00" for time in times]
    return {text: value for text, value in zip(texts, trace["y"], strict=True) if value is not None}


def get_unflagged_values(rows, variable):
    """Return the present and unflagged values of `variable` in exported `rows`, by time."""
    return {
        row["observed_at"]: float(row[variable]) for row in rows if row[variable] and variable not in row["flagged"]
    }


def follow_issue_link(client, response, card, rel):
    """Follow the link with `rel`, "prev" or "next", in the section `card` of a city page."""
    section = response.text.partition(f'id="{card}"')[2]
    return client.get(unescape(re.search(rf'rel="{rel}" href="([^"]*)"', section)[1]))


def populate_irregular_store(database, rng):
    """Store twelve days with gaps, faulty values, conflicting daily rows and repeated or replayed issues.

    Returns a current time near the end of those days.
    """
    hours = make_hourly_observations(days=12, cities=["北京"], start=f"{START + HOUR}")
    history = History.from_tables(hours)
    hours[list(POLLUTANTS)] = hours[list(POLLUTANTS)].mask(rng.random((len(hours), 6)) < 0.04)
    hours.loc[rng.choice(hours.index, 4), "pm25"] = 999
    is_missing = (hours["observed_at"].dt.hour == 0) & (rng.random(len(hours)) < 0.6)
    for gap_start in rng.choice(len(hours), 3):
        is_missing.iloc[gap_start : gap_start + rng.integers(1, 40)] = True
    is_missing.iloc[-rng.integers(1, 5) :] = True
    store_observations(database, hours[~is_missing])
    days = hours[hours["observed_at"].dt.hour == 0].sample(5, random_state=rng).assign(resolution="daily")
    store_observations(database, days.assign(source=rng.choice(["cnemc", "aqistudy"], 5)))
    for day in range(3, 11):
        origin = START + day * DAY + 17 * HOUR
        for seed in range(rng.integers(1, 3)):
            save_synthetic_issues(database, history, ["北京"], origin, seed=seed)
        if rng.random() < 0.3:
            save_synthetic_issues(database, history, ["北京"], origin, seed=9, replay=True)
    return START + 12 * DAY + int(rng.integers(-3, 9)) * HOUR


@pytest.mark.parametrize("seed", range(4))
def test_pages_api_and_exports_agree_at_any_page_size(database, create_client, airq, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    now = populate_irregular_store(database, rng)
    score_issues(database, now)
    monkeypatch.setattr("airq_core.clock.now", lambda: now)
    client = create_client(database, now)
    first, last = (f"{START + int(day) * DAY:%Y-%m-%d}" for day in sorted(rng.integers(12, size=2)))
    hours_chart, days_chart = parse_charts(client.get("/cities/北京?days=aqi"))

    tables = {}
    for kind, resolution in product(("observations", "forecasts"), RESOLUTIONS):
        options = [kind, "--resolution", resolution]
        if kind == "forecasts":
            options += ["--model", "published"]
        all_rows = export_rows(airq, *options)
        tables[kind, resolution] = all_rows
        period_rows = export_rows(airq, *options, "--start", first, "--end", last)
        assert period_rows == [
            row for row in all_rows if first <= row.get("origin", row.get("observed_at"))[:10] <= last
        ]
        limit_range = (20, 200) if (kind, resolution) == ("observations", "hourly") else (1, 9)
        for bounds, expected in (("", all_rows), (f"&start={first}&end={last}", period_rows)):
            limit = rng.integers(*limit_range)
            rows = fetch_csv_rows(client, f"{kind}?city=北京&resolution={resolution}&limit={limit}{bounds}")
            rows.sort(key=lambda row: (row.get("origin", ""), int(row.pop("issue", 0))))
            assert rows == expected

    days = tables["observations", "daily"]
    hours = tables["observations", "hourly"]
    for variable in VARIABLES:
        assert get_plotted_values(days_chart, variable) == get_unflagged_values(days, variable)
        plotted = get_plotted_values(hours_chart, variable)
        since = min(plotted)
        until = f"{now:%Y-%m-%dT%H:%M:%S}+08:00"
        assert plotted == {
            time: value for time, value in get_unflagged_values(hours, variable).items() if since <= time <= until
        }
    newest = {row["valid_at"]: float(row["value"]) for row in tables["forecasts", "hourly"] if row["variable"] == "co"}
    assert get_plotted_values(hours_chart, "co", "Forecast") == dict(list(newest.items())[-72:])
    observed = get_unflagged_values(days, "aqi")
    forecasts = tables["forecasts", "daily"]
    day_ahead_aqi = {
        row["valid_at"]: float(row["value"]) for row in forecasts if (row["variable"], row["lead"]) == ("aqi", "1")
    }
    errors = [abs(value - observed[day]) for day, value in day_ahead_aqi.items() if day in observed]
    assert f"Day +1 {len(errors)} {np.mean(errors):.1f}" in get_visible_text(client.get("/verification?month=2023-12"))


@pytest.mark.parametrize(
    ("hour_count", "now_hours", "expected_days"), [(23, 24, 1), (20, 24, 1), (19, 24, 0), (23, 23.9, 0)]
)
def test_day_is_served_once_complete_with_twenty_hours(database, create_client, hour_count, now_hours, expected_days):
    hours = make_hourly_observations(days=1, cities=["北京"], start=f"{START + HOUR}")
    store_observations(database, hours[:hour_count])
    client = create_client(database, START + now_hours * HOUR)

    rows = fetch_all_pages(client, "/api/v1/observations?city=北京&resolution=daily")

    assert len([row for row in rows if row["pm25"]]) == expected_days


def test_real_archive_days_match_between_api_and_export(shared, airq, tmp_path, database, create_client):
    with ZipFile(shared / "data" / "china_cities_2023.zip") as archive:
        names = [name for name in archive.namelist() if re.search("2023(012[89]|013|020[1-5]|123)", name)]
        archive.extractall(tmp_path / "days", names)
    assert airq("import", tmp_path / "days").status == 0

    days = export_rows(airq, "observations", "--city", "Zibo", "--resolution", "daily")

    assert {"2023-02-03", "2023-12-31"} <= {row["observed_at"] for row in days}
    client = create_client(database, datetime(2024, 6, 1))
    assert fetch_csv_rows(client, "observations?city=Zibo&resolution=daily&limit=7") == days


def test_page_and_terminal_show_same_issue_for_past_time(client, airq):
    for minute, expected_origin in (("08:29", "2023-02-02 08:00"), ("08:30", "2023-02-03 08:00")):
        page = client.get(f"/cities/北京?at=2023-02-03T{minute}")
        text = get_visible_text(page)
        output = airq("forecast", "北京", "--as-of", f"2023-02-03T{minute}").output

        assert f"known at 2023-02-03 {minute}" in text
        assert f'value="2023-02-03T{minute}"' in page.text
        assert set(re.findall(r"Data to (.*?) ·", text)) == {expected_origin}
        assert set(re.findall(r"forecast from 2023-02-0(.)", output)) == {expected_origin[9]}
        assert "Out of date" not in output or minute == "08:29"
        assert "alert" not in output


def test_terminal_prints_chinese_forecast_and_open_alerts(scene_database, airq):
    output = airq("forecast", "北京", "--as-of", f"{NOW}", "--language", "zh").output

    assert re.search(r"2023-02-04 周六 *\| 160 *\| 140–190 *\| 中度污染", output)
    assert "空气质量" in output.rpartition("## ")[2].splitlines()[0]
    assert not re.search(r"[a-z]{3}", output)
    assert airq("forecast", "北京", "--as-of", "2020-01-01").messages.count("2020-01-01") == 2
    assert airq("forecast", "北京", "--as-of", "soon").status == 2


@pytest.mark.parametrize("card", RESOLUTIONS)
def test_earlier_then_later_links_return_to_same_page(scene_database, create_client, card):
    with scene_database.write() as connection:
        for seconds, forecast in (
            (5, build_hourly_forecast()),
            (30, build_daily_forecast(5)),
            (70, build_daily_forecast(9)),
        ):
            forecast.value[...] += 1
            save_forecast(connection, "published", forecast, NOW + seconds * HOUR / 3600)
    client = create_client(scene_database, NOW + HOUR)
    newest = [
        fetch_all_pages(client, f"/api/v1/forecasts?city=北京&resolution={resolution}&start={TODAY}")
        for resolution in RESOLUTIONS
    ]
    other_card = next(resolution for resolution in RESOLUTIONS if resolution != card)
    starts = [client.get(f"/cities/北京?{query}") for query in ("", "at=2023-02-03T08:50", "at=2023-02-01T20:00")]
    starts += [client.get(f"/cities/北京?issue={rows[0]['issue']}") for rows in newest]
    starts += [follow_issue_link(client, starts[0], other_card, "prev")]

    for start in starts:
        page = start
        for rel in ("prev", "prev", "next", "next"):
            before = page
            page = follow_issue_link(client, page, card, rel)
            assert get_visible_text(page) != get_visible_text(before)
        assert get_visible_text(page) == get_visible_text(start), start.url


def test_city_with_only_daily_data_shows_all_observed_days(shared, airq, database, create_client):
    assert airq("import", shared / "data" / "daily" / "兰州.csv").status == 0
    days = export_rows(airq, "observations")

    page = create_client(database, datetime(2026, 1, 1)).get("/cities/兰州")

    assert f"{len(days):,} days, from {days[0]['observed_at']} to {days[-1]['observed_at']}" in get_visible_text(page)
    assert len(days) > 1800
    assert get_plotted_values(parse_charts(page)[0], "aqi") == get_unflagged_values(days, "aqi")
    assert "No hourly observation" not in get_visible_text(page)
    assert "The last days" in get_visible_text(page)


def test_export_filters_by_period(scene_database, airq):
    def count_rows(kind, *period):
        return len(export_rows(airq, kind, *period))

    assert [count_rows("alerts", "--end", day) for day in ("2023-02-02", "2023-02-03")] == [0, 1]
    assert count_rows("alerts", "--start", "2023-03-01") == 1  # it is still open
    assert [count_rows("weather", "--start", day) for day in ("2023-02-04", "2023-02-04T00:01")] == [2, 0]
    assert count_rows("observations", "--start", f"{ORIGIN}") == 2
    assert count_rows("observations", "--start", "0001-01-01", "--end", "9999-12-31") == count_rows("observations")
    for period in (["--start", "2023-02-02", "--end", "2023-02-01"], ["--end", "2023-02-30"], ["--start", ""]):
        assert airq("export", "observations", *period)[:2] == (2, "")


def test_search_suggests_stored_places_and_similar_names(scene_database, create_client):
    store_observations(scene_database, make_hourly_observations(days=1, cities=["1001A"]))
    client = create_client(scene_database)

    def get_suggested_urls(url):
        section = client.get(url).text.partition("Near names")[2].partition("</ul>")[0]
        return [client.get(unescape(link)).url for link in re.findall(r'href="([^"]*)"', section)]

    suggested = re.findall(r'<option value="(\w+)"', client.get("/cities/北京").text)
    assert suggested == ["北京", "天津", "保定", "河北", "1001A"]
    for query in ("保顶", "baodin", "Bao"):
        assert get_suggested_urls(f"/cities?city={query}")[0].path == "/cities/保定"
    assert [url.path for url in get_suggested_urls("/cities/Suzhou")[:2]] == ["/cities/苏州", "/cities/宿州"]
    verification_url = get_suggested_urls("/verification?city=beijng&resolution=hourly")[0]
    assert dict(verification_url.params) == {"city": "北京", "resolution": "hourly"}
    assert get_suggested_urls("/cities/qqqq") == get_suggested_urls("/cities/!") == []


@pytest.mark.parametrize(
    ("accept_language", "setting", "chosen", "expected"),
    [
        ("en-GB,en;q=0.9,zh;q=0.8", None, None, "en"),
        ("fr-FR, zh-TW;q=0.8, en;q=0.5", None, None, "zh-CN"),
        ("", None, None, "zh-CN"),
        ("en-US", "zh", None, "zh-CN"),
        ("zh-CN", "zh", "en", "en"),
    ],
)
def test_language_precedence_is_choice_then_setting_then_browser(
    database, monkeypatch, accept_language, setting, chosen, expected
):
    if setting:
        monkeypatch.setenv("AIRQ_DASHBOARD__LANGUAGE", setting)
    client = TestClient(
        create_app(load_settings(), database), "http://localhost", headers={"Accept-Language": accept_language}
    )
    if chosen:
        client.get(f"/alerts?lang={chosen}")

    assert f'<html lang="{expected}">' in client.get("/alerts").text


@pytest.mark.parametrize("secret", ["", "twelve letters"])
def test_documented_curl_examples_succeed(scene_database, monkeypatch, secret):
    monkeypatch.setenv("AIRQ_DASHBOARD__PORT", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    if secret:
        monkeypatch.setenv("AIRQ_DASHBOARD__SECRET", secret)

    def run_curl(command):
        process = subprocess.run(
            command.replace("curl", "curl -sS --fail", 1), shell=True, capture_output=True, text=True
        )
        assert process.returncode == 0, (command, process.stderr)
        return process.stdout

    with create_dashboard_server(load_settings(), scene_database, lambda: NOW) as server:
        page = run_curl(f"curl -u {shlex.quote(f'any:{secret}')} {server.url}/docs")
        commands = [unescape(command) for command in re.findall(r'<code id="example[^>]*>(.*?)</code>', page)]
        documented_commands = re.findall(
            r"(?m)^curl .*", (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
        )
        if not secret:
            commands += [line.replace("http://127.0.0.1:8050", server.url) for line in documented_commands]
        outputs = {command: run_curl(command) for command in commands}
        paths = json.loads(run_curl(f"curl -u {shlex.quote(f'any:{secret}')} {server.url}/openapi.json"))["paths"]

    assert [path for path in paths if not any(path in command for command in commands)] == []
    tables = [output for command, output in outputs.items() if re.search("observations|forecasts|scores", command)]
    assert all("北京" in output for output in tables[:5])
    assert "AQI 超过 150 的概率" in page
