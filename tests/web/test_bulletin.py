"""Test one city's bulletin: its text, its CSV, and the validation and scoring of amendments."""

import csv

import pytest

from airq_core.clock import DAY, HOUR
from airq_core.store.amendments import find_amendments
from airq_core.store.batches import save_fetched_table
from airq_core.store.forecasts import save_forecast
from airq_core.store.observations import save_observations
from airq_core.verification.live_scores import score_issues
from tests.web.scene import (
    FALLBACK,
    MARKUP,
    NOW,
    OBSERVED,
    TODAY,
    build_amendment_form,
    build_daily_forecast,
    get_visible_text,
)


def load_beijing_amendments(database):
    with database.read() as connection:
        return find_amendments(connection, ["北京"], TODAY - 9 * DAY, TODAY + 9 * DAY)


def test_text_gives_level_range_and_primary_pollutant_per_day(scene_database, create_client):
    text = create_client(scene_database, language="zh").get("/bulletin?city=北京").text

    assert "2月4日（周六）：轻至中度污染，AQI 135–185，首要污染物为 PM2.5。\n" in text
    assert "2月7日（周二）：优至良，AQI 30–60。\n" in text
    assert "2月5日健康提示：" in text
    assert "非官方预报，仅供参考；预警以主管部门发布为准。</pre>" in text


def test_dust_day_adds_dust_advice(scene_database, client):
    before = client.get("/bulletin?city=北京").text
    forecast = build_daily_forecast(5)
    forecast.value[0, 0, 2, :2] = (70, 370)
    forecast.primary[0, 0, 2, :2] = (False, True)
    with scene_database.write() as connection:
        save_forecast(connection, "published", forecast, NOW)

    assert "Dust gets no warning colour" not in before
    assert "Dust gets no warning colour" in client.get("/bulletin?city=北京").text


def test_cautions_appear_in_text_and_csv(scene_database, create_client):
    client = create_client(scene_database, NOW + DAY)

    bulletin_text = client.get("/bulletin?city=天津").text.partition("<pre")[2]

    for output in (bulletin_text, client.get("/bulletin.csv?city=天津").text):
        for caution in (FALLBACK, "out of date", "without a weather forecast", "Unofficial"):
            assert caution in output


def test_amendment_changes_bulletin_but_not_stored_forecast(scene_database, client):
    before = client.get("/api/v1/forecasts?city=北京&resolution=daily").json()

    for _ in range(2):
        text = get_visible_text(client.post("/bulletin", data=build_amendment_form(client, reason=MARKUP)))

    assert (
        "4 Feb (Sat): Good to lightly polluted, AQI 60–110, primary pollutant PM10, O3, 8-hour ozone 112–171 µg/m³"
        in text
    )
    assert f"值班员 {MARKUP} 3 Feb 08:50 In this text" in text
    assert len(load_beijing_amendments(scene_database)) == 1
    assert client.get("/api/v1/forecasts?city=北京&resolution=daily").json() == before
    assert "Amended to 60–110" in get_visible_text(client.get("/cities/北京"))


def test_csv_has_byte_order_mark_and_escapes_formulas(scene_database, create_client):
    client = create_client(scene_database, language="zh")
    client.post("/bulletin", data=build_amendment_form(client, author="=1+1", reason='@SUM(A1), "冷空气"'))

    body = client.get("/bulletin.csv?city=北京").content

    assert body.startswith(b"\xef\xbb\xbf")
    row = list(csv.DictReader(body.decode("utf-8-sig").splitlines()))[1]
    assert [row[name] for name in ("城市", "日期", "AQI 下限", "AQI 上限", "级别")] == [
        "北京",
        "2023-02-04",
        "60",
        "110",
        "良",
    ]
    assert (row["模型 AQI"], row["订正人"], row["订正理由"]) == ("160", "'=1+1", '\'@SUM(A1), "冷空气"')


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("low", 120),
        ("high", 501),
        ("level", 5),
        ("primary", "dust"),
        ("primary", []),
        ("author", "  "),
        ("author", "a\0b"),
        ("reason", "长" * 1001),
        ("day", "2023-02-20"),
        ("day", "2023-02-04T05:00"),
        ("issue", 99999),
    ],
)
def test_invalid_amendment_is_rejected_by_field_name_and_not_stored(scene_database, client, name, value):
    response = client.post("/bulletin", data=build_amendment_form(client, **{name: value}))

    assert 400 <= response.status_code < 500
    assert f"{name}: " in get_visible_text(response)
    assert not load_beijing_amendments(scene_database)


def test_elapsed_day_cannot_be_amended(scene_database, create_client):
    client = create_client(scene_database, TODAY + 2 * DAY)

    assert client.post("/bulletin", data=build_amendment_form(client)).status_code == 422


def test_form_for_superseded_issue_is_rejected_with_input_preserved(scene_database, client):
    form = build_amendment_form(client)
    client.post("/bulletin", data=form)
    with scene_database.write() as connection:
        save_forecast(connection, "published", build_daily_forecast(aqi_offset=5), NOW)

    response = client.post("/bulletin", data=form | {"reason": "typed with care"})

    assert "a newer forecast has arrived" in response.text
    assert 'value="typed with care"' in response.text
    assert "belong to an earlier issue" in response.text
    assert "AQI 140–190" in response.text
    assert len(load_beijing_amendments(scene_database)) == 1


def test_last_amendment_and_model_are_scored_on_same_day(scene_database, client, create_client):
    client.post("/bulletin", data=build_amendment_form(client, low=0, high=40, level=1))
    client.post("/bulletin", data=build_amendment_form(client, seen=1))
    day = OBSERVED[:1].assign(resolution="daily", observed_at=TODAY + DAY, source="cnemc", pm25=20, pm10=150, o3=50)
    later = TODAY + 2 * DAY + 9 * HOUR
    with scene_database.write() as connection:
        save_fetched_table(connection, save_observations, day, "synthetic", later)
    score_issues(scene_database, later)

    text = get_visible_text(create_client(scene_database, later).get("/verification?city=北京"))

    # The AQI was 100, from PM10. The forecaster said 60–110, Good, PM10; the model 160 (135–185), PM2.5.
    assert (
        "Forecaster Model Mean error 15.0 60.0 Range width 50.0 50.0 Filed range held 100% 0% "
        "Same level 100% 0% Primary right 100% 0%"
    ) in text


def test_level_at_range_boundary_is_rejected(scene_database, client):
    response = client.post("/bulletin", data=build_amendment_form(client, low=200, high=300, level=4))

    assert "level: a range from 200 to 300 does not reach into that level." in get_visible_text(response)
    assert not load_beijing_amendments(scene_database)


def test_withdrawn_amendment_disappears_from_other_pages(client):
    client.post("/bulletin", data=build_amendment_form(client))

    for _ in range(2):
        client.post("/bulletin/withdraw", data=build_amendment_form(client, seen=1))

    assert "60–110" not in client.get("/cities/北京").text + client.get("/").text
    assert [row["action"] for row in client.get("/api/v1/amendments?city=北京").json()["items"]] == [
        "amended",
        "withdrawn",
    ]
