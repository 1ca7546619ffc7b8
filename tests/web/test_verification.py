"""Test the verification page and its CSV download against scores computed from the API's rows."""

import io
from urllib.parse import unquote

import pandas as pd
import pytest

from tests.web.scene import TODAY, fetch_all_pages, get_visible_text


def download_scores(client, page_url):
    """Follow the CSV link on the page at `page_url`, and return the table and its Content-Disposition header."""
    query = client.get(page_url).text.partition('href="/verification.csv')[2].partition('"')[0]
    response = client.get("/verification.csv" + query.replace("&amp;", "&"))
    table = pd.read_csv(io.BytesIO(response.content), encoding="utf-8-sig")
    return table, unquote(response.headers["content-disposition"])


@pytest.fixture
def cases(client):
    """The published daily AQI forecasts of 北京 for elapsed days, joined to the observations through the API."""
    forecasts, observations = (
        pd.DataFrame(client.get(f"/api/v1/{name}&city=北京&resolution=daily").json()["items"])
        for name in ("forecasts?start=2023-01-01&limit=24", "observations?start=2023-01-21&limit=31")
    )
    cases = forecasts[forecasts["variable"] == "aqi"].merge(observations, left_on="valid_at", right_on="observed_at")
    return cases[pd.to_datetime(cases["valid_at"]) < TODAY].dropna(subset="aqi")


def test_headline_excludes_lead_zero_and_matches_cases(client, cases):
    headline_cases = cases[cases["lead"].between(1, 5)]
    error = headline_cases["value"] - headline_cases["aqi"]
    correlation = headline_cases["value"].corr(headline_cases["aqi"])
    nmb = error.sum() / headline_cases["aqi"].sum()

    text = get_visible_text(client.get("/verification?city=北京"))
    table, _ = download_scores(client, "/verification?city=北京")

    assert len(headline_cases) == 15
    assert f"Same day {(cases['lead'] == 0).sum()} " in text
    assert f"Mean error {error.abs().mean():.1f} Persistence" in text
    assert f"{nmb:+.0%}".replace("-", "−") in text.partition("Any 15")[2]
    assert f" {correlation:.2f} " in text
    headline_row = table.iloc[0]
    assert headline_row[["row", "first_lead", "last_lead", "n"]].tolist() == ["headline", 1, 5, 15]
    assert headline_row[["mae", "correlation", "nmb"]].tolist() == pytest.approx(
        [error.abs().mean(), correlation, nmb], abs=1e-4
    )


def test_each_observed_level_is_scored_on_page_and_in_api(client, cases):
    counts = cases[cases["lead"].between(1, 5)].groupby("level").size()
    rows = pd.DataFrame(client.get("/api/v1/scores?city=北京&resolution=daily&model=published&limit=2").json()["items"])

    text = get_visible_text(client.get("/verification?city=北京")).partition("By observed level")[2]

    by_level = rows[rows["first_lead"].between(1, 5)].groupby("subset")["n"].sum().filter(like="level_")
    assert by_level.to_dict() == {f"level_{level}": count for level, count in counts.items()}
    assert f"Good {counts.get(2, 0)} " in text
    assert f"Lightly polluted {counts.get(3, 0)} " in text
    assert rows[["nmb", "filed_range_accuracy", "persistence_filed_range_accuracy"]].notna().all(axis=None)


def test_download_matches_page_filters_and_names_them(client):
    page_url = "/verification?city=天津&model=regional&resolution=hourly&variable=pm25&month=2023-01"

    table, name = download_scores(client, page_url)
    text = get_visible_text(client.get(page_url))

    assert name.endswith("''scores-天津-regional-hourly-pm25-2023-01.csv")
    labels = table[["city", "model", "resolution", "variable", "month"]].drop_duplicates()
    assert labels.to_numpy().tolist() == [["天津", "regional", "hourly", "pm25", "2023-01"]]
    headline = table.iloc[0]
    assert f"{headline['mae']:.1f} Persistence {headline['persistence_mae']:.1f} · {headline['n']} cases" in text
    _, default_name = download_scores(client, "/verification?city=北京")
    assert default_name.endswith("北京-published-daily-aqi-2023-01_2023-02.csv")
    assert download_scores(client, "/verification?city=北京&month=2020-01")[0].empty


def test_group_scores_pool_all_its_cities(scene_database, create_client, home):
    (home / "airq.toml").write_text('[groups]\nnorth = ["北京", "天津", "保定"]', "utf-8")
    client = create_client(scene_database)

    *city_rows, group_row = (
        download_scores(client, f"/verification?city={name}")[0].iloc[0] for name in ("北京", "天津", "north")
    )

    assert group_row["n"] == sum(city_row["n"] for city_row in city_rows)
    weighted_mae = sum(city_row["n"] * city_row["mae"] for city_row in city_rows) / group_row["n"]
    assert group_row["mae"] == pytest.approx(weighted_mae, abs=1e-3)


def test_charts_plot_the_exported_forecasts_against_the_exported_observations(client):
    days = fetch_all_pages(client, "/api/v1/observations?city=北京&resolution=daily")
    observed = {day["observed_at"][:10]: day["aqi"] for day in days}
    rows = fetch_all_pages(client, "/api/v1/forecasts?city=北京&resolution=daily&variable=aqi")
    cases = [
        (row, observed[row["valid_at"][:10]]) for row in rows if row["valid_at"][:10] < "2023-02-03" and row["lead"]
    ]
    url = "/verification/figures?city=北京&first_month=2023-01&last_month=2023-02"

    figures = client.get(url).json()
    pm25_curve = client.get(f"{url}&variable=pm25").json()["reliability"]["data"][0]

    points = [point for trace in figures["scatter"]["data"] for point in zip(trace["x"], trace["y"], strict=True)]
    assert sorted(points) == sorted((aqi, row["value"]) for row, aqi in cases if row["lead"] == 1)
    assert len(points) == 5
    assert pm25_curve["x"] == [0.1, 0.5, 0.9]
    assert pm25_curve["text"] == 3 * [f"{len(cases)} cases"]
    assert client.get(f"{url}&at=2023-01-01").json()["scatter"]["data"] == []
